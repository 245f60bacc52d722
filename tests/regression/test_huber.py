import jax
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jstat
from jstat import Status
from jstat.regression import huber

STACKLOSS = sm.datasets.stackloss.load_pandas()
X, Y = np.array(STACKLOSS.exog), np.array(STACKLOSS.endog)


def statsmodels(X, y, threshold=1.345):
    return sm.RLM(y, X, sm.robust.norms.HuberT(threshold)).fit(conv="coefs", tol=1e-13, maxiter=500)


def assert_matches(fit, oracle, tolerance=1e-8):
    assert_allclose(fit.params, oracle.params, tolerance)
    assert_allclose([*fit.stderr, fit.scale], [*oracle.bse, oracle.scale], tolerance)


@pytest.mark.parametrize("threshold", [1.345, 0.8, 50])
def test_matches_statsmodels_on_the_stack_loss_data(threshold):
    fit, oracle = huber(X, Y, threshold=threshold), statsmodels(sm.add_constant(X), Y, threshold)
    assert_matches(fit, oracle)
    assert_allclose(fit.conf_int(), oracle.conf_int(), 1e-8)
    assert_allclose(fit.predict(X), oracle.fittedvalues, 1e-9)
    assert fit.outliers == np.sum(oracle.weights < 1)


def test_matches_statsmodels_on_heavy_tails_and_ties():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16, 30, 2))
    y = X.sum(axis=2) + rng.standard_cauchy((16, 30))
    X[::2], y[::2] = np.round(2 * X[::2]), np.round(2 * y[::2])
    fits = jax.vmap(huber)(X, y)
    for i in range(16):
        fit = jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], fits)
        assert_matches(fit, statsmodels(sm.add_constant(X[i]), y[i]))


def test_both_kinds_of_weight():
    weights, counts = 1e6 * (1 + np.arange(21) % 4), 1 + np.arange(21) % 2
    whitened = np.column_stack([np.ones(21), X, Y]) * np.sqrt(weights)[:, None]
    rows = np.repeat(whitened, counts, axis=0)
    fit = huber(X, Y, weights=weights, freq_weights=counts)
    assert_matches(fit, statsmodels(rows[:, :-1], rows[:, -1]))


def test_a_given_scale_gives_the_m_estimate_of_hubers_loss():
    def loss(beta, X, y):
        return optax.huber_loss((y - beta[0] - X @ beta[1:]) / 2, delta=1.345)

    oracle = jstat.inference.m_estimate(loss, (X, Y), jstat.ols(X, Y).params)
    fit = huber(X, Y, scale=2, cov="HC0")
    assert_allclose(fit.params, oracle.params, 1e-9)
    assert_allclose(fit.cov, oracle.cov, 1e-8)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 1e-3)])
def test_the_size_of_an_outlier_does_not_matter(dtype, tolerance):
    def spoiled(size):
        return np.where(np.arange(21) == 9, size, Y)

    fit = huber(X.astype(dtype), spoiled(1e25).astype(dtype))
    assert_matches(fit, statsmodels(sm.add_constant(X), spoiled(100)), tolerance)


@pytest.mark.parametrize(
    "y", [X @ [0.3, 1, -2], np.where(np.arange(21) == 9, 50, X[:, 0]), 1.0 * (np.arange(21) == 9)]
)
def test_a_zero_mad_is_flagged(y):
    with pytest.raises(jstat.FitError, match="median absolute residual is 0") as error:
        huber(X, y)
    assert error.value.status == Status.DEGENERATE


def test_an_exact_fit_at_a_given_scale_is_marked():
    assert huber(X, X @ [0.3, 1, -2], scale=2, cov="HC0").exact


def test_a_minimum_that_is_not_unique_is_flagged():
    pair = np.arange(21) < 2
    with pytest.raises(jstat.FitError, match="parameter 3, so the minimum is not unique") as error:
        huber(np.column_stack([X[:, :2], pair]), Y + 100 * (np.arange(21) == 0))
    assert error.value.status == Status.NOT_POSITIVE_DEFINITE


def test_bad_numbers():
    with pytest.raises(ValueError, match="scale must be a number"):
        huber(X, Y, scale=True)
    with pytest.raises(jstat.FitError, match="threshold must be positive"):
        huber(X, Y, threshold=0)
    with pytest.raises(jstat.FitError, match="scale must be positive"):
        huber(X, Y, scale=-1, cov="HC0")
    with pytest.raises(jstat.FitError, match="max_steps"):
        huber(X, Y, max_steps=1)
