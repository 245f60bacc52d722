"""NIST's certified linear regressions."""

import json
from pathlib import Path

import numpy as np
import pytest

import jstat

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
NAMES = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
NAMES += [f"Wampler{i}" for i in range(1, 6)]


def digits(found, certified):
    certified = np.array(certified, float)
    error = np.abs(np.asarray(found) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(error.max(), 1e-15))


@pytest.mark.skipif(not REFERENCE.is_dir(), reason=f"NIST's data sets are not in {REFERENCE}")
@pytest.mark.parametrize("name", NAMES)
def test_certified_digits_in_any_order_of_rows(name):
    problem = json.loads((REFERENCE / "nist" / "linear" / f"{name}.json").read_text())
    peers = json.loads((REFERENCE / "peers.json").read_text())["linear"][name]
    best = max(score for peer, score in peers.items() if peer != "exact_on_float64")
    data = {column: np.array(values, float) for column, values in problem["data"].items()}
    terms = [term.partition("**") for term in problem["terms"] if term != "1"]
    X = np.column_stack([data[column] ** int(power or 1) for column, _, power in terms])

    rng = np.random.default_rng(0)
    for order in [np.arange(len(X)), *(rng.permutation(len(X)) for _ in range(5))]:
        fit = jstat.ols(X[order], data["y"][order], intercept=problem["intercept"])
        assert digits(fit.params, problem["certified"]["estimates"]) >= best - 0.5
        assert digits(fit.stderr, problem["certified"]["std_errors"]) >= 7
        assert digits(fit.sigma, problem["certified"]["residual_sd"]) >= 7
