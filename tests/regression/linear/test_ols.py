import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import jstat

X4, Y4, W4 = np.arange(4.0), np.array([1.0, 3, 2, 5]), np.array([1.0, 2, 3, 4])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_matches_statsmodels_on_stack_loss(intercept, weighted):
    data = sm.datasets.stackloss.load_pandas()
    weights = np.linspace(0.5, 3, 21) if weighted else None
    fit = jstat.ols(data.exog, data.endog, intercept=intercept, weights=weights)
    design = sm.add_constant(data.exog) if intercept else data.exog
    oracle = sm.WLS(data.endog, design, weights if weighted else 1.0).fit()
    for ours, theirs in [
        (fit.params, oracle.params),
        (fit.stderr, oracle.bse),
        (fit.cov, oracle.cov_params()),
        (fit.statistic, oracle.tvalues),
        (fit.pvalues, oracle.pvalues),
        (fit.conf_int(0.9), oracle.conf_int(0.1)),
        ([fit.loglik, fit.aic, fit.bic], [oracle.llf, oracle.aic, oracle.bic]),
        ([fit.df_resid, fit.rss, fit.sigma**2], [oracle.df_resid, oracle.ssr, oracle.scale]),
        (fit.predict(data.exog), oracle.fittedvalues),
        (fit.coef, oracle.params.iloc[-3:]),
        (fit.intercept, oracle.params.get("const", 0)),
    ]:
        assert_allclose(ours, theirs, 1e-10)


def test_the_two_kinds_of_weight():
    frequencies, precisions = jstat.ols(X4, Y4, freq_weights=W4), jstat.ols(X4, Y4, weights=W4)
    assert_allclose([frequencies.coef, precisions.coef], 1.2)
    assert_allclose([frequencies.stderr[1], precisions.stderr[1]], [0.3102, 0.6205], atol=5e-5)
    assert jstat.ols(X4, Y4, freq_weights=W4 / 4).df_resid == 0.5


def test_a_row_of_precision_zero_does_not_count():
    fit = jstat.ols([*X4, 9], [*Y4, np.nan], weights=[*W4, 0])
    oracle = sm.WLS(Y4, sm.add_constant(X4), W4).fit()
    assert_allclose([*fit.stderr, fit.loglik], [*oracle.bse, oracle.llf])


def test_collinear_dummies_are_flagged_or_dropped():
    X, y = np.repeat(np.eye(2), 3, axis=0), [1, 2, 3, 5, 6, 7]
    with pytest.raises(jstat.FitError, match="column 1 of X"):
        jstat.ols(X, y)
    fit = jstat.ols(X, y, aliased="drop")
    assert (fit.rank, fit.df_resid) == (2, 4)
    assert_allclose(fit.params, [6, -4, np.nan])
    assert_allclose(fit.stderr[1], 0.8165, atol=5e-5)
    assert_allclose(fit.predict(X), [2, 2, 2, 6, 6, 6])
    assert_allclose(fit.aic, sm.OLS(y, X).fit().aic)
    assert "Dropped as aliased" in fit.summary()
    dropped = jax.grad(lambda y: jstat.ols(X, y, aliased="drop").pvalues[1])(np.array(y, float))
    kept = jax.grad(lambda y: jstat.ols(X[:, :1], y).pvalues[1])(np.array(y, float))
    assert_allclose(dropped, kept, 1e-9, equal_nan=False)


def test_an_intercept_alone():
    fit = jstat.ols(np.empty((4, 0)), Y4)
    assert_allclose([fit.intercept, fit.stderr[0]], [Y4.mean(), Y4.std(ddof=1) / 2])


@pytest.mark.parametrize("y", [1 + 0.1 * X4, np.zeros(4)])
def test_an_exact_fit_is_marked_and_differentiable(y):
    fit = jstat.ols(X4, y)
    assert fit.ok
    assert fit.exact
    assert "exact" in fit.summary()
    assert_allclose(fit.stderr, 0, atol=1e-15)
    jacobian = jax.jacrev(lambda y: (jstat.ols(X4, y).coef, jstat.ols(X4, y).stderr))(y)
    assert_allclose(jacobian[0][0], (X4 - 1.5) / 5)
    assert not jstat.ols(X4, y + 1e-10 * Y4).exact


def test_gradient_on_a_balanced_design():
    X = np.repeat(np.eye(2), 2, axis=0)
    gradient = jax.grad(lambda X: jstat.ols(X, [1, 3, 4, 6], intercept=False).params[1])(X)
    assert_allclose(gradient[0, 1], -0.5)


def test_gradient_beside_a_failed_fit():
    xs, y = np.array([[0.0, 1, 2], [0, 0, 0]]), np.array([1.0, 2, 4])
    fits = jax.vmap(jstat.ols, (0, None))
    assert_array_equal(fits(xs, y).status, [jstat.Status.OK, jstat.Status.RANK_DEFICIENT])
    assert_allclose(jax.grad(lambda y: fits(xs, y).coef[0, 0])(y), [-0.5, 0, 0.5], atol=1e-15)
    hessian = jax.jit(jax.hessian(lambda x: jstat.ols(x, y).coef[0]))(xs[1])
    assert np.isnan(hessian).all()


def test_masking_by_ok_gives_the_gradient_of_a_whole_batch():
    xs, y = np.array([[0.0, 1, 2], [0, 0, 0]]), np.array([1.0, 2, 4])

    def loss(y):
        fits = jax.vmap(jstat.ols, (0, None))(xs, y)
        return jnp.sum(jnp.where(fits.ok, fits.coef[:, 0], 0) ** 2)

    assert_allclose(jax.grad(loss)(y), [-1.5, 0, 1.5], atol=1e-14)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_limits_of_float32(scale):
    x, y = np.float32(X4), np.float32(Y4)
    slope = jax.jit(jax.grad(lambda y: jstat.ols(x, y).statistic[1]))
    assert_allclose(slope(y * np.float32(scale)) * scale, slope(y), 1e-4, 1e-5)
    with pytest.raises(jstat.FitError, match="Parameter 1 is too large or too small"):
        jstat.ols(x / np.float32(scale), y * np.float32(scale))
