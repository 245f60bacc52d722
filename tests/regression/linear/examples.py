"""Data and checks that the tests of linear fits share. One shape means one compilation."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jstat

_stack_loss = sm.datasets.stackloss.load_pandas()
X, Y = np.array(_stack_loss.exog), np.array(_stack_loss.endog)
N, DESIGN, WEIGHTS = len(Y), sm.add_constant(X), np.linspace(0.5, 3, len(Y))
CLUSTERS = np.arange(N) // 3

X5, Y5 = np.arange(1.0, 6), np.array([2.0, 4, 5, 4, 5])

# Skull capacity against three lengths, in base-10 logarithms.
SKULL_SUMS = (
    [[0.0187, 0.0085, 0.0068], [0.0085, 0.029, 0.0088], [0.0068, 0.0088, 0.029]],
    [0.030, 0.044, 0.036],
    0.127,
    86,
)
SKULL_MEANS = [2.275, 2.15, 2.11], 3.17


def autoregressive(n, rho):
    return rho ** abs(np.arange(n) - np.arange(n)[:, None])


def assert_same_fit(fit, oracle, tolerance=1e-9):
    for ours, theirs in [
        (fit.params, oracle.params),
        (fit.cov, oracle.cov_params()),
        (fit.pvalues, oracle.pvalues),
        ([fit.df_resid, fit.rss], [oracle.df_resid, oracle.ssr]),
    ]:
        assert_allclose(ours, theirs, tolerance)


def assert_fails(status, message, call, *args, **options):
    with pytest.raises(jstat.FitError, match=message) as error:
        call(*args, **options)
    assert error.value.status == status
