"""NIST's certified linear regressions."""

import numpy as np
import pytest

import jstat
from tests.nist import digits, load, needs_nist, peers

NAMES = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
NAMES += [f"Wampler{i}" for i in range(1, 6)]


@needs_nist
@pytest.mark.parametrize("name", NAMES)
def test_certified_digits_in_any_order_of_rows(name):
    problem, scores = load("linear", name), peers("linear", name)
    best = max(score for peer, score in scores.items() if peer != "exact_on_float64")
    data = {column: np.array(values, float) for column, values in problem["data"].items()}
    terms = [term.partition("**") for term in problem["terms"] if term != "1"]
    X = np.column_stack([data[column] ** int(power or 1) for column, _, power in terms])

    rng = np.random.default_rng(0)
    for order in [np.arange(len(X)), *(rng.permutation(len(X)) for _ in range(5))]:
        fit = jstat.ols(X[order], data["y"][order], intercept=problem["intercept"])
        assert digits(fit.params, problem["certified"]["estimates"]) >= best - 0.5
        assert digits(fit.stderr, problem["certified"]["std_errors"]) >= 7
        assert digits(fit.sigma, problem["certified"]["residual_sd"]) >= 7
