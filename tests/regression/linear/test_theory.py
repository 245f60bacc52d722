"""The theory of the linear model, reproduced through `ols` and `gls`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import jstat
from jstat import Status, dist
from tests.regression.linear.examples import (
    DESIGN,
    WEIGHTS,
    X5,
    Y5,
    N,
    X,
    Y,
    assert_fails,
    assert_same_fit,
    autoregressive,
)

R = autoregressive(N, 0.6) / np.sqrt(WEIGHTS * WEIGHTS[:, None])


def estimator(fit, n):
    """The matrix A of a linear estimator Ay."""
    return np.asarray(jax.jit(jax.vmap(lambda y: fit(y).params))(np.eye(n))).T


def test_the_normal_equations_and_the_noise_variance():
    fit, weighted = jstat.ols(X5, Y5), jstat.ols(X5, Y5, weights=X5)
    assert_allclose([*fit.params, fit.rss, fit.sigma**2], [2.2, 0.6, 2.4, 0.8])
    assert_allclose([*fit.stderr, fit.loglik], [0.938083, 0.282843, -5.259770], atol=5e-7)
    assert_allclose((Y5 - fit.predict(X5)) @ sm.add_constant(X5), 0, atol=1e-13)
    assert_allclose(weighted.params, [2.828571, 0.428571], atol=5e-7)
    assert_allclose((X5 * (Y5 - weighted.predict(X5))) @ sm.add_constant(X5), 0, atol=1e-13)
    assert_allclose(jstat.ols(X5, Y5, weights=1e9 * X5).cov, weighted.cov, 1e-13)


def test_gls_matches_its_closed_form_and_statsmodels():
    fit = jstat.gls(X5, Y5, autoregressive(5, 0.5))
    expected = [1.780220, 0.692308, 1.421453, 0.398645, -6.042558]
    assert_allclose([*fit.params, *fit.stderr, fit.loglik], expected, atol=5e-7)
    fit, oracle = jstat.gls(X, Y, R), sm.GLS(Y, DESIGN, R).fit()
    assert_same_fit(fit, oracle)
    assert_allclose([fit.loglik, fit.r_squared], [oracle.llf, oracle.rsquared], 1e-10)
    assert_allclose(DESIGN.T @ np.linalg.solve(R, Y - fit.predict(X)), 0, atol=1e-9)
    assert_allclose(jstat.gls(X, Y, 1e-200 * R).stderr, fit.stderr, 1e-10)


def test_gls_names_a_bad_covariance():
    for matrix, status, message in [
        (np.ones((N, N)), Status.NOT_POSITIVE_DEFINITE, "not positive definite"),
        (R - 0.2 * np.eye(N), Status.NOT_POSITIVE_DEFINITE, "not positive definite"),
        (np.triu(R), Status.INVALID_INPUT, "not symmetric"),
        (np.where(R < 1e-3, np.nan, R), Status.NON_FINITE, "noise_cov holds NaN"),
    ]:
        assert_fails(status, message, jstat.gls, X, Y, matrix)
    assert_fails(Status.RANK_DEFICIENT, "column 2", jstat.gls, X[:, [0, 1, 1]] + [0, 0, 1e9], Y, R)
    with pytest.raises(ValueError, match="weights=1 / variances"):
        jstat.gls(X, Y, WEIGHTS)


def test_the_projector_and_the_gauss_markov_theorem():
    A, Q = estimator(lambda y: jstat.ols(X, y, weights=WEIGHTS), N), np.diag(WEIGHTS)
    P = DESIGN @ A
    assert_allclose(A @ DESIGN, np.eye(4), atol=1e-10)
    assert_allclose([P @ P, P.T @ Q], [P, Q @ P], atol=1e-12)
    assert_allclose(np.trace(P), 4)
    best = jstat.gls(X, Y, R, sigma=1).cov
    assert_allclose(best, np.linalg.inv(DESIGN.T @ np.linalg.solve(R, DESIGN)), 1e-9)
    assert np.linalg.eigvalsh(A @ R @ A.T - best).min() > 0


def test_the_inverse_variance_mean_with_a_known_sigma():
    fit = jstat.ols(np.empty((2, 0)), [1, 3], weights=[1, 1 / 4], sigma=1)
    assert_allclose([fit.intercept, fit.cov[0, 0], fit.chi_squared], [1.4, 0.8, 0.8])
    assert_allclose(fit.pvalues, 2 * stats.norm.sf(1.4 / 0.8**0.5))
    assert_allclose(fit.loglik, stats.norm.logpdf([1, 3], 1.4, [1, 2]).sum())
    assert "known σ" in fit.summary()
    assert_fails(
        Status.INVALID_INPUT, "sigma must", jstat.ols, [[]] * 2, [1, 3], weights=[1, 1], sigma=0
    )


def test_the_estimate_attains_the_cramer_rao_bound():
    def model(p):
        return dist.MultivariateNormal(DESIGN @ p[:4], p[4] * R)

    information = jstat.fisher_information(model, [1, 2, 3, 4, 4.0])
    assert_allclose(information[4], [0, 0, 0, 0, N / (2 * 4**2)], atol=1e-12)
    assert_allclose(information[:4, :4] @ jstat.gls(X, Y, R, sigma=2).cov, np.eye(4), atol=1e-9)


def test_sampling_laws_under_fixed_and_random_regressors():
    rng, count = np.random.default_rng(0), 20_000
    V = np.array([[2, 1, 0], [1, 1, 0], [0, 0, 3.0]])
    designs, noise = rng.multivariate_normal([0] * 3, V, (count, N)), rng.normal(0, 2, (count, N))
    fit = jax.jit(jax.vmap(lambda X, y: jstat.ols(X, y, intercept=False)))
    assert_allclose(
        np.cov(fit(designs, noise).params.T), 4 * np.linalg.inv(V) / (N - 4), 0.04, 0.005
    )
    fits = fit(np.broadcast_to(X, designs.shape), noise)
    variances = np.asarray(fits.sigma) ** 2
    assert_allclose([variances.mean(), variances.var()], [4, 2 * 4**2 / (N - 3)], 0.04)
    contrast = jstat.inference.delta_method(fits, lambda b: b[0] - 2 * b[2]).conf_int(0.9)
    assert abs(np.mean(contrast[:, 0] * contrast[:, 1] < 0) - 0.9) < 0.007


def test_prediction_intervals():
    assert_allclose(jstat.ols(X5, Y5).prediction_interval([6]), [[1.675078, 9.924922]], atol=5e-7)
    fit, oracle = (
        jstat.ols(X, Y, weights=WEIGHTS),
        sm.WLS(Y, DESIGN, WEIGHTS).fit().get_prediction(),
    )
    assert_allclose(fit.mean_interval(X, 0.9), oracle.conf_int(alpha=0.1), 1e-10)
    expected = oracle.conf_int(obs=True)
    assert_allclose(fit.prediction_interval(X, weights=WEIGHTS), expected, 1e-10)
    far = jstat.ols(X + 1e9, Y, weights=WEIGHTS).prediction_interval(X + 1e9, weights=WEIGHTS)
    assert_allclose(np.diff(far), np.diff(expected), 1e-7)


def test_prediction_of_a_row_whose_noise_is_correlated_with_the_others():
    """It is the coefficient of a column that singles out that row, entered with a y of 0."""
    last = np.arange(N) == N - 1
    fit = jstat.gls(np.column_stack([X[:, :2], -1.0 * last]), np.where(last, 0, Y), R)
    seen, x, c, inverse = DESIGN[:-1, :3], DESIGN[-1, :3], R[-1, :-1], np.linalg.inv(R[:-1, :-1])
    oracle, g = sm.GLS(Y[:-1], seen, R[:-1, :-1]).fit(), x - seen.T @ inverse @ c
    assert_allclose(fit.params[-1], x @ oracle.params + c @ inverse @ oracle.resid, 1e-10)
    variance = oracle.scale * (R[-1, -1] - c @ inverse @ c) + g @ oracle.cov_params() @ g
    assert_allclose(fit.cov[-1, -1], variance, 1e-9)


def test_orthogonal_columns():
    columns = np.linalg.qr(DESIGN)[0][:, 1:] * [2, 3, 4]
    fit = jstat.ols(columns, Y)
    assert_allclose(fit.coef, Y @ columns / [4, 9, 16])
    assert_allclose(fit.cov / fit.sigma**2, np.diag(1 / np.array([N, 4, 9, 16])), atol=1e-14)
    assert_allclose(jstat.ols(columns[:, :2], Y).params, fit.params[:3])


def test_five_slopes_of_a_linear_trend():
    n, t, y = 10, np.arange(1.0, 11), Y[:10]
    fit = jstat.ols(t, y, sigma=1)
    cov = np.array([[2 * (2 * n + 1), -6], [-6, 12 / (n + 1)]]) / (n * (n - 1))
    assert_allclose([*fit.cov.ravel(), *fit.coef], [*cov.ravel(), stats.linregress(t, y).slope])
    band = 2 * np.eye(9) - np.eye(9, k=1) - np.eye(9, k=-1)
    steps = jstat.gls(np.empty((9, 0)), np.diff(y), band, sigma=1)
    assert_allclose([steps.intercept, steps.cov[0, 0]], [*fit.coef, 0.012121], atol=5e-7)
    plain = estimator(lambda y: jstat.ols(np.empty((9, 0)), jnp.diff(y)), n)[0]
    origin = estimator(lambda y: jstat.ols(t, y, intercept=False), n)[0]
    assert_allclose([plain @ plain, origin @ origin], [0.024691, 0.002597], atol=5e-7)
    assert_allclose([origin.sum(), origin @ (t - t.mean())], [1 / 7, (n - 1) / (4 * n + 2)])


def test_a_trend_in_coloured_noise():
    t, noise = np.arange(50.0), autoregressive(50, 0.9)
    slope, best = estimator(lambda y: jstat.ols(t, y), 50)[1], jstat.gls(t, t, noise, sigma=1)
    variances = [slope @ noise @ slope, best.cov[1, 1], slope @ slope]
    assert_allclose(variances, [9.27e-4, 7.41e-4, 0.96e-4], atol=5e-7)


def test_omitted_added_and_obliquely_projected_columns():
    small, big, added = jstat.ols(X[:, :2], Y), jstat.ols(X, Y), X[:, 2]
    onto = jstat.ols(X[:, :2], added)
    rest, residuals = added - onto.predict(X[:, :2]), Y - small.predict(X[:, :2])
    assert_allclose(small.params, big.params[:3] + onto.params * big.params[3])
    assert_allclose(residuals @ rest / (rest @ rest), big.params[3])
    assert_allclose(residuals @ added / (added @ added), big.params[3] * onto.rss / (added @ added))
    assert_allclose(small.rss - big.rss, big.params[3] ** 2 * onto.rss)
    assert_allclose(big.cov[3] / big.sigma**2, np.append(-onto.params, 1) / onto.rss)

    A, first = estimator(lambda y: jstat.ols(X, y), N), DESIGN[:, :3]
    P1, P12, P21 = first @ np.linalg.pinv(first), first @ A[:3], np.outer(added, A[3])
    assert_allclose(np.linalg.pinv(first) @ A[3], 0, atol=1e-14)
    assert_allclose(P21 @ DESIGN, DESIGN * [0, 0, 0, 1], atol=1e-10)
    P = DESIGN @ np.linalg.pinv(DESIGN)
    assert_allclose([P21 @ P21, P12 + P21, P21 - P1 @ P21], [P21, P, P - P1], atol=1e-12)


def test_a_power_law_in_any_base():
    response = 0.3 * np.prod(X ** [0.5, -1.4, 2], axis=1)
    for log, base in ((np.log, np.e), (np.log10, 10)):
        fit = jstat.ols(log(X), log(response))
        assert_allclose([base**fit.intercept, *fit.coef], [0.3, 0.5, -1.4, 2], 1e-11)


def test_r_squared_and_the_overall_f_test():
    for intercept, design in ((True, DESIGN), (False, X)):
        fit = jstat.ols(X, Y, weights=WEIGHTS, intercept=intercept)
        oracle = sm.WLS(Y, design, WEIGHTS).fit()
        assert_allclose(
            [fit.r_squared, fit.adjusted_r_squared, fit.f_statistic, fit.f_pvalue],
            [oracle.rsquared, oracle.rsquared_adj, oracle.fvalue, oracle.f_pvalue],
            1e-10,
        )
    dropped = jstat.ols(X[:, [0, 0, 1]], Y, aliased="drop")
    assert_allclose(dropped.f_pvalue, sm.OLS(Y, DESIGN[:, :3]).fit().f_pvalue, 1e-9)
    assert np.isnan(jstat.ols(X, np.full(N, 0.1)).r_squared)
