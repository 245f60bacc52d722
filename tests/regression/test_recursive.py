import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jstat
from jstat import Status
from jstat.regression import recursive_ls

RNG = np.random.default_rng(0)
N = 30
X = RNG.normal(size=(N, 2))
Y = RNG.normal(1 + X @ [2, -1])
WEIGHTS = RNG.uniform(0.5, 2, N)
LATE = np.column_stack([X[:, 0], np.arange(N) >= 10])  # a dummy that starts late


def batch(X, y, weights, forgetting=1.0, mean=0, cov=None, xp=np):
    """θ, P and the least sum of squares, by the normal equations."""
    Z, w = xp.column_stack([xp.ones(len(X)), X]), weights * forgetting ** np.arange(len(X))[::-1]
    prior = np.zeros((3, 3)) if cov is None else xp.linalg.inv(cov) * forgetting ** len(X)
    P = xp.linalg.inv(Z.T * w @ Z + prior)
    theta = P @ (Z.T * w @ y + prior @ (mean * np.ones(3)))
    return theta, P, w @ (y - Z @ theta) ** 2 + (theta - mean) @ prior @ (theta - mean)


def test_the_exact_start_is_least_squares_at_every_step():
    fit, Z = recursive_ls(X, Y), sm.add_constant(X)
    path = fit.path
    assert np.isnan(path.params[:2]).all()
    assert np.isnan([path.error[:3], path.beta[:3], path.variance[:3]]).all()
    for t in range(3, N):
        ols = sm.OLS(Y[: t + 1], Z[: t + 1]).fit()
        assert_allclose([path.params[t], path.stderr[t]], [ols.params, ols.bse], 1e-11)
        assert_allclose([path.rss[t], path.variance[t]], [ols.ssr, ols.scale], 1e-11)
        assert_allclose(path.error[t] / path.beta[t], ols.resid[-1], 1e-9)
    assert np.linalg.eigvalsh(-np.diff(path.P[2:], axis=0)).min() > -1e-12
    assert_allclose(np.diff(path.rss[2:]), (path.error**2 / path.beta)[3:], 1e-9)
    theirs = sm.RecursiveLS(Y, Z).fit().resid_recursive
    assert_allclose((path.error / np.sqrt(path.beta))[3:], theirs[3:], 1e-9)
    assert_allclose(fit.conf_int(), ols.conf_int())
    assert_allclose(fit.prediction_interval(X), ols.get_prediction(Z).conf_int(obs=True))
    assert_allclose([fit.r_squared, fit.adjusted_r_squared], [ols.rsquared, ols.rsquared_adj])


@pytest.mark.parametrize("forgetting", [1.0, 0.8])
@pytest.mark.parametrize(
    ("mean", "cov"), [(np.zeros(3), 100 * np.eye(3)), (np.arange(3.0), np.eye(3) + 0.5)]
)
def test_a_prior_gives_the_textbook_recursion_and_ridge(mean, cov, forgetting):
    options = {"weights": WEIGHTS, "forgetting": forgetting, "prior_mean": mean, "prior_cov": cov}
    path, theta, P, df = recursive_ls(X, Y, **options).path, mean, cov, 0
    for t, x in enumerate(sm.add_constant(X)):
        expected = Y[t] - x @ theta, 1 / WEIGHTS[t] + x @ P @ x / forgetting
        assert_allclose([path.error[t], path.beta[t]], expected, 1e-9)
        theta, P, rss = batch(X[: t + 1], Y[: t + 1], WEIGHTS[: t + 1], forgetting, mean, cov)
        df = forgetting * df + 1
        assert_allclose(path.params[t], theta, 1e-9)
        assert_allclose(path.P[t], P, 1e-9)
        assert_allclose([path.rss[t], path.variance[t]], [rss, rss / df], 1e-9)


def test_going_on_from_an_earlier_fit_is_one_long_fit():
    options = {"forgetting": 0.9, "prior_cov": 100}
    whole = recursive_ls(X, Y, **options)
    assert_allclose(whole.params, batch(X, Y, 1, 0.9, 0, 100 * np.eye(3))[0])
    fit = recursive_ls(X[:1], Y[:1], **options)
    for t in range(1, N):
        for x, count in ((X[t : t + 1] * np.nan, 0), (X[t : t + 1], 1)):
            fit = recursive_ls(x, Y[t : t + 1], freq_weights=[count], forgetting=0.9, start=fit)
        assert_allclose(fit.path.error[0], whole.path.error[t], 1e-10)
    assert_allclose([fit.params, fit.stderr], [whole.params, whole.stderr], 1e-11)
    assert fit.nobs == N


def test_derivatives_along_the_path_reach_the_rows_before_full_rank_and_an_earlier_fit():
    def ours(X, y, weights, forgetting):
        first = recursive_ls(X[:15], y[:15], weights=weights[:15], forgetting=forgetting)
        rest = recursive_ls(
            X[15:], y[15:], weights=weights[15:], forgetting=forgetting, start=first
        )
        paths = (first.path, 10), (rest.path, 5)
        return sum(p.params[t].sum() + p.P[t].sum() + p.rss[t] for p, t in paths)

    def theirs(X, y, weights, forgetting):
        fits = (batch(X[:t], y[:t], weights[:t], forgetting, xp=jnp) for t in (11, 21))
        return sum(part.sum() for fit in fits for part in fit)

    found, expected = (
        jax.jit(jax.grad(fn, (0, 1, 2, 3)))(LATE, Y, WEIGHTS, 0.9) for fn in (ours, theirs)
    )
    assert np.all(expected[0][:10, 1] != 0)
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, 1e-9, 1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e4)])
def test_a_long_series_in_float32_converges_to_the_truth(scale, shift):
    rng, n = np.random.default_rng(1), 100_000
    X = np.float32(rng.normal(size=(n, 2)) * [scale, 1] + shift)
    Z = sm.add_constant((np.float64(X) - shift) / [scale, 1])
    y = np.float32(rng.normal(Z @ [1, 2, -1]))
    path = recursive_ls(X, y).path
    for t in (9, 999, n - 1):
        ols = sm.OLS(np.float64(y[: t + 1]), Z[: t + 1]).fit()
        assert_allclose(path.params[t, 1:] * np.array([scale, 1]), ols.params[1:], 2e-5)
        assert_allclose(path.stderr[t, 1:] * np.array([scale, 1]), ols.bse[1:], 2e-5)
    assert_allclose([n * path.P[-1, 2, 2], path.params[-1, 2], path.beta[-1]], [1, -1, 1], 0.02)
    twice = np.column_stack([X[:, 0], np.float32(0.3) * X[:, 0]])
    assert recursive_ls(twice, y, check=False).status == Status.RANK_DEFICIENT


def test_a_long_series_forgets_across_its_runs():
    rng, n = np.random.default_rng(2), 100_000
    X, y = np.float32(rng.normal(size=(n, 2))), np.float32(rng.normal(size=n))
    path = recursive_ls(X, y, forgetting=np.float32(0.998)).path
    for t in (500, 50_000):
        expected = batch(np.float64(X[:t]), y[:t], 1, float(np.float32(0.998)))
        assert_allclose(path.params[t - 1], expected[0], atol=1e-5)
        assert_allclose(path.rss[t - 1], expected[2], 1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forgetting": 1.1}, "forgetting must be"),
        ({"X": X * [1, 0]}, "column 1 of X is constant"),
        ({"y": np.append(Y[1:], np.inf)}, "y holds NaN"),
        ({"prior_cov": -1}, "positive definite"),
        ({"prior_cov": np.ones(2)}, "prior_cov must be a number or have shape"),
        ({"prior_mean": np.ones(3)}, "needs prior_cov"),
        ({"start": 1}, "start must be a result"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        jstat.regression.recursive_ls(**{"X": X, "y": Y} | change)
