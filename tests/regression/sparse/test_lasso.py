"""The lasso and the elastic net, against closed forms, scikit-learn and their own conditions."""

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import jstat
from jstat import Status, optim

DIABETES = load_diabetes()
X, y = DIABETES.data / DIABETES.data.std(axis=0), DIABETES.target
N, NAMES = len(y), np.array(DIABETES.feature_names)
TIGHT = {"tol": 1e-15, "max_iter": 1_000_000}


def violation(X, slopes, fit, l1_ratio=1.0, factors=1.0):
    """The worst miss of an optimality condition, given each row's slope of the loss."""
    penalty, coef = np.asarray(fit.penalty)[..., None] * factors, np.asarray(fit.coef)
    grad = slopes @ (X - X.mean(axis=0)) / len(X) + penalty * (1 - l1_ratio) * coef
    l1 = penalty * l1_ratio
    misses = np.where(coef == 0, np.abs(grad) - l1, np.abs(grad + l1 * np.sign(coef)))
    return max(np.max(misses / (X.std(axis=0) + 1e-9)), np.abs(slopes.mean(axis=-1)).max())


def predictor(X, fit):
    return np.asarray(fit.coef) @ X.T + np.asarray(fit.intercept)[..., None]


def test_diabetes():
    fit = jstat.lasso(X, y, 5.0)
    assert list(NAMES[np.asarray(fit.support)]) == ["sex", "bmi", "bp", "s3", "s5"]
    expected = [152.1335, -2.1554, 24.2156, 10.3315, -7.0272, 21.2293]
    assert_allclose(np.extract(fit.params, fit.params), expected, atol=5e-5)
    peer = linear_model.Lasso(5.0, **TIGHT).fit(X, y)
    assert_allclose(fit.coef, peer.coef_, 1e-12)
    assert_allclose(fit.predict(X), peer.predict(X), 1e-12)
    residuals = y - peer.predict(X)
    loglik = stats.norm(0, residuals.std()).logpdf(residuals).sum()
    assert_allclose([fit.deviance, fit.edf], [residuals @ residuals, 6], 1e-12)
    assert_allclose([fit.aic, fit.bic], np.array([12, 6 * np.log(N)]) - 2 * loglik, 1e-12)
    assert 0 <= fit.duality_gap < 1e-10
    assert "5 of 10 slopes are 0" in fit.summary()


def test_orthogonal_columns_are_soft_thresholded():
    Q = np.sqrt(N) * np.linalg.qr(X)[0]
    z = Q.T @ y / N
    assert_allclose(jstat.lasso(Q, y, 8.0).coef, np.sign(z) * np.maximum(abs(z) - 8, 0), 1e-12)


def test_copies_of_a_column_share_one_fit():
    single, copied = (np.column_stack([X[:, :9], last]) for last in (np.ones(N), X[:, 2]))
    expected, fit = jstat.lasso(single, y, 1.0), jstat.lasso(copied, y, 1.0)
    assert_allclose(fit.params, expected.params, 1e-12)
    assert fit.edf == expected.edf


def test_no_penalty_is_least_squares_even_when_ill_conditioned():
    powers = np.linspace(0, 1, N)[:, None] ** np.arange(1, 11)
    powers[:, 8:] = X[:, :2]
    for columns, tolerance in (X, 1e-11), (powers, 1e-8):
        expected = linalg.lstsq(sm.add_constant(columns), y)[0]
        assert_allclose(jstat.lasso(columns, y, 0.0).params, expected, tolerance)


def test_a_nearly_exact_fit_has_an_accurate_deviance():
    close = X[:, 0] + 1e-7 * y / y.std()
    expected = sm.OLS(close, sm.add_constant(X)).fit()
    fit = jstat.lasso(X, close, 0.0)
    assert_allclose([fit.deviance, fit.loglik], [expected.ssr, expected.llf], 1e-7)


def test_the_path():
    path = jstat.lasso_path(X, y)
    penalties = linear_model.lasso_path(X, y - y.mean())[0]
    knots, _, corners = linear_model.lars_path(X, y - y.mean(), method="lasso")
    coef = np.array([np.interp(-penalties, -knots, row) for row in corners])
    assert_allclose(path.penalty[0], 45.1600, atol=5e-5)
    assert_allclose(path.penalty, penalties, 1e-12)
    assert not np.asarray(path.coef)[0].any()
    assert_allclose(path.coef, coef.T, 1e-8, 1e-12)
    order = np.argsort(np.argmax(path.support, axis=0))
    assert list(NAMES[order[:5]]) == ["bmi", "s5", "bp", "s3", "sex"]
    assert_allclose(path.predict(X), coef.T @ X.T + y.mean(), 1e-10)
    assert len(path.summary().splitlines()) == 104
    assert not np.asarray(jstat.lasso_path(X, np.full(N, 0.1)).coef).any()


def awkward(kind, rng, n, p):
    X, half = rng.normal(size=(n, p)), p // 2
    return {
        "plain": X,
        "correlated": 0.03 * X + X[:, :1],
        "copies": np.hstack([X[:, :half], -X[:, :half]]),
        "near copies": np.hstack([X[:, :half], X[:, :half] + 1e-9 * X[:, half:]]),
        "dummies": np.eye(4)[rng.integers(4, size=(n, p // 4))].reshape(n, p),
        "powers": rng.uniform(size=(n, 1)) ** np.arange(1, p + 1),
        "scales": X * 10 ** rng.uniform(-4, 4, p),
        "low rank": X[:, :5] @ rng.normal(size=(5, p)),
    }[kind]


KINDS = "plain", "correlated", "copies", "near copies", "dummies", "powers", "scales", "low rank"


@pytest.mark.parametrize("kind", KINDS)
def test_wide_paths_are_optimal_in_any_order(kind):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = awkward(kind, rng, 30, 100)
        y = X[:, 0] / X[:, 0].std() + rng.normal(size=30)
        penalties = (
            rng.permutation([1, 0.3, 0.3, 1e-2, 1e-6]) * np.abs(X.T @ (y - y.mean())).max() / 30
        )
        path = jstat.lasso_path(X, y, penalties)
        assert_array_equal(path.penalty, penalties)
        assert violation(X, predictor(X, path) - y, path) < 1e-11
        assert np.max(path.edf) <= np.linalg.matrix_rank(sm.add_constant(X))


def test_a_support_that_outgrows_its_slots():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 400)), rng.normal(size=500)
    fit = jstat.lasso(X, y, 0.002)
    assert fit.edf > 300
    assert violation(X, predictor(X, fit) - y, fit) < 1e-13


def test_the_elastic_net_with_weights_factors_and_standardization():
    rng = np.random.default_rng(0)
    w, raw = rng.uniform(0.5, 2, N), X * rng.uniform(0.1, 10, 10) + 3
    sd = np.sqrt(np.diag(np.cov(raw.T, aweights=w, ddof=0)))

    def net(penalty, l1_ratio, factors):
        options = {"l1_ratio": l1_ratio, "factors": factors, "weights": w, "standardize": True}
        return jstat.lasso(raw, y, penalty, **options)

    peer = linear_model.ElasticNet(4.0, l1_ratio=0.7, **TIGHT).fit(raw / sd, y, w)
    fit = net(2.0, 0.7, np.full(10, 2.0))
    assert_allclose(fit.params, [peer.intercept_, *peer.coef_ / sd], 1e-10)
    gram = np.cov((raw / sd)[:, peer.coef_ != 0].T, aweights=w, ddof=0)
    spectrum = np.linalg.eigvalsh(gram)
    assert_allclose(fit.edf, 1 + np.sum(spectrum / (spectrum + 4 * 0.3)), 1e-12)
    free = sm.WLS(y, sm.add_constant(raw[:, :2]), w).fit()
    fit = net(1e3, 0.7, 1.0 * (np.arange(10) >= 2))
    assert_allclose(fit.params, np.pad(free.params, (0, 8)), 1e-11)
    assert_allclose(fit.loglik, free.llf, 1e-12)
    for bad, cause in ((1.0, 1.5, np.ones(10)), "l1_ratio"), ((1.0, 0.5, -np.ones(10)), "factors"):
        with pytest.raises(jstat.FitError, match=cause):
            net(*bad)


def test_the_derivative_in_the_penalty_and_the_ridge_end():
    @jax.jit
    @jax.value_and_grad
    def slope(penalty, l1_ratio):
        return jstat.lasso([1, 1, -1, -1], [3, 1, -1, -3], penalty, l1_ratio=l1_ratio).coef[0]

    assert_allclose(slope(0.5, 1.0), [1.5, -1], 1e-14)
    assert_array_equal(slope(3.0, 1.0), [0, 0])
    assert_allclose(slope(1.0, 0.0), [1, -0.5], 1e-14)


def test_the_constrained_form_and_its_derivative():
    @jax.jit
    def constrained(radius):
        return jax.jvp(lambda t: jstat.lasso(X, y, radius=t).coef, (radius,), (1.0,))

    for penalty in 40.0, 5.0, 0.05:
        coef = linear_model.Lasso(penalty, **TIGHT).fit(X, y).coef_
        found, slope = constrained(np.abs(coef).sum())
        assert_allclose(found, coef, 1e-9)
        on, signs = coef != 0, np.sign(coef[coef != 0])
        way = np.linalg.solve(X[:, on].T @ X[:, on], signs)
        assert_allclose(np.asarray(slope)[on], way / (signs @ way), 1e-9)
    found, slope = constrained(1e4)
    assert_allclose(found, sm.OLS(y, sm.add_constant(X)).fit().params[1:], 1e-10)
    assert not np.asarray(slope).any()


@pytest.mark.parametrize("optimizer", [optim.proximal_gradient(), optim.coordinate_descent()])
def test_a_chosen_optimizer_ends_as_exactly(optimizer):
    expected = linear_model.Lasso(0.5, **TIGHT).fit(X, y).coef_
    assert_allclose(jstat.lasso(X, y, 0.5, optimizer=optimizer).coef, expected, 1e-10)


def test_logistic_fits_and_their_derivatives():
    high = 1.0 * (y > 140)

    @jax.jit
    def fitted(y, penalty, factors):
        def fit(penalty):
            return jstat.lasso(X, y, penalty, family="binomial", factors=factors)

        found, slope = jax.jvp(fit, (penalty,), (1.0,))
        return found, slope.params

    fit, slope = fitted(high, 0.02, np.ones(10))
    mean = special.expit(predictor(X, fit))
    assert violation(X, mean - high, fit) < 1e-14
    assert 0 < np.count_nonzero(fit.coef) < 10
    assert_allclose(fit.loglik, stats.bernoulli(mean).logpmf(high).sum(), 1e-12)
    up, down = (fitted(high, 0.02 + h, np.ones(10))[0].params for h in (1e-6, -1e-6))
    assert_allclose(slope, np.subtract(up, down) / 2e-6, 1e-6)

    separable = 1.0 * (X[:, 2] > 0)
    fit = fitted(separable, 1e-7, np.ones(10))[0]
    assert violation(X, special.expit(predictor(X, fit)) - separable, fit) < 1e-14
    assert fitted(separable, 0.02, 1.0 * (np.arange(10) != 2))[0].status == Status.SEPARATED
    assert fitted(np.zeros(N), 0.02, np.ones(10))[0].status == Status.SEPARATED
    assert fitted(2 * high, 0.02, np.ones(10))[0].status == Status.INVALID_INPUT


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_wide_log_linear_paths(family):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(30, 50)), rng.normal(size=30)
    y = 1 + rng.poisson(20 * np.exp(X[:, 0] + offset))
    options = {"family": family, "link": "log", "offset": offset, "l1_ratio": 0.5}
    path = jstat.lasso_path(X, y, count=5, **options)
    mean = np.exp(predictor(X, path) + offset)
    assert violation(X, mean - y if family == "poisson" else 1 - y / mean, path, 0.5) < 1e-11
    assert_array_equal(np.count_nonzero(path.coef, axis=1) > 0, [0, 1, 1, 1, 1])
    assert_allclose(path.predict(X, offset=offset), mean, 1e-12)
    law = (
        sm.families.Poisson() if family == "poisson" else sm.families.Gamma(sm.families.links.Log())
    )
    deviance = law.deviance(y, mean[2])
    assert_allclose(path.deviance[2], deviance, 1e-10)
    scale = 1 if family == "poisson" else deviance / 30
    assert_allclose(path.loglik[2], law.loglike(y, mean[2], scale=scale), 1e-10)


@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_log_linear_fits_that_start_far_away(dtype, mean):
    rare = np.column_stack([np.ones(200), np.arange(200) == 0]).astype(dtype)
    counts, options = rare @ np.array([mean, 200 * mean], dtype), {"intercept": False}
    fit = jstat.lasso(rare, counts, 0.01, family="poisson", **options)
    assert_allclose(fit.coef, np.log([mean, (201 * mean - 2) / mean]), 100 * np.finfo(dtype).eps)


def test_a_radius_binds_on_separated_data_and_on_a_ridge_in_any_units():
    fit = jstat.lasso([-2, -1, 1, 2], [0, 0, 1, 1], radius=5.0, family="binomial")
    assert_allclose(fit.params, [0, 5], atol=1e-10)
    for unit in 1e-6, 1, 1e6:
        fit = jstat.lasso(X, y * unit, radius=unit**2, l1_ratio=0.0)
        assert_allclose(np.sum(np.square(fit.coef)) / 2, unit**2, 1e-10)


def test_the_derivative_of_a_default_path_follows_its_penalties():
    def slope(y):
        return jstat.lasso_path([1, 1, -1, -1], y, count=2, ratio=0.5).coef[1, 0]

    assert_allclose(8 * jax.jit(jax.grad(slope))(np.array([2.0, 0, 0, -2])), [1, 1, -1, -1])


def test_failures_are_named():
    with pytest.raises(jstat.FitError, match="not determined"):
        jstat.lasso(X[:, [0, *range(9)]], y, 0.0)
    with pytest.raises(jstat.FitError, match="did not converge"):
        jstat.lasso_path(X, y, max_steps=1)
    with pytest.raises(jstat.FitError, match="max_nonzero"):
        jstat.lasso(X, y, 1.0, max_nonzero=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a penalty or a radius"),
        ({"penalty": np.ones(10)}, "use factors"),
        ({"penalty": 1, "factors": [1, 2]}, "factors must have"),
        ({"penalty": 1, "family": "gamma"}, "link must be one of 'log'"),
        ({"penalty": 1, "optimizer": optim.newton()}, "cannot make the zeros"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        jstat.lasso(X, y, **options)
