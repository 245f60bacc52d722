"""NIST's certified nonlinear regressions, from both starts, with default settings."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

import jstat
from tests.nist import REFERENCE, digits, needs_nist

FILES = sorted((REFERENCE / "nist" / "nonlinear").glob("*.json"))
FUNCTIONS = {name: getattr(jnp, name) for name in ("exp", "sin", "cos", "arctan", "pi")}


@needs_nist
@pytest.mark.parametrize("path", FILES or [REFERENCE], ids=lambda path: path.stem)
@pytest.mark.sweep
def test_certified_digits_from_both_starts(path):
    problem = json.loads(path.read_text())
    certified, (response, formula) = problem["certified"], problem["model"].split(" = ")
    data = {column: np.array(values, float) for column, values in problem["data"].items()}
    y = eval(response, {"log": np.log, "y": data.pop("y")})

    def f(params, x):
        names = zip([*problem["params"], *data], [*params, *x], strict=True)
        return eval(formula, FUNCTIONS | dict(names))

    # Rounding y to float64 leaves few digits in residuals as small as Lanczos1's, 1e-13.
    noise_digits = min(7, np.log10(float(certified["residual_sd"]) / np.abs(y).max()) + 16)
    for start in ("start1", "start2"):
        fit = jstat.nls(f, tuple(data.values()), y, np.array(problem[start], float))
        assert digits(fit.params, certified["estimates"]) >= 10
        assert digits(fit.stderr, certified["std_errors"]) >= noise_digits
        assert digits(fit.sigma, certified["residual_sd"]) >= noise_digits
