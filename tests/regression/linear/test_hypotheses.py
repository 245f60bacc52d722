"""Constraints, linear hypotheses, their power and regions, and fits from sums."""

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import jstat
from jstat import Status, dist
from jstat.inference import confidence_region, linear_hypothesis, nested_f_test
from jstat.regression import ols_from_sums
from tests.regression.linear.examples import (
    DESIGN,
    SKULL_MEANS,
    SKULL_SUMS,
    N,
    X,
    Y,
    assert_fails,
    assert_same_fit,
)

H, B = np.array([[0.0, 1, -1, 0], [1, 10, 0, 2]]), np.array([0.0, -30])
ORACLE = sm.OLS(Y, DESIGN).fit()
C = ORACLE.normalized_cov_params
D, MISS = H @ C @ H.T, H @ ORACLE.params - B


def test_constrained_least_squares():
    fit, gain = jstat.ols(X, Y, constraints=(H, B)), C @ H.T @ np.linalg.inv(D)
    assert_allclose(H @ fit.params, B, atol=1e-12)
    assert_allclose(fit.params, ORACLE.params - gain @ MISS, 1e-10)
    assert_allclose(fit.cov, fit.sigma**2 * (C - gain @ H @ C), 1e-8)
    assert_allclose(fit.rss - ORACLE.ssr, np.sum((fit.predict(X) - ORACLE.fittedvalues) ** 2))
    free = sm.OLS(Y - DESIGN @ np.linalg.pinv(H) @ B, DESIGN @ linalg.null_space(H)).fit()
    assert_allclose([fit.rss, fit.df_resid, fit.aic], [free.ssr, free.df_resid, free.aic], 1e-10)
    multiplier = jax.jit(jax.grad(lambda b: -jstat.ols(X, Y, constraints=(H, b)).rss))(B)
    assert_allclose(multiplier, 2 * np.linalg.solve(D, MISS), 1e-9)


def test_constraints_can_fix_a_parameter_or_make_up_for_collinearity():
    dummies = np.eye(3)[np.arange(N) % 3]
    fit = jstat.ols(dummies, Y, constraints=([[0, 1, 1, 1], [0, 3, 0, 0]], [0, 1.5]))
    oracle = sm.OLS(Y - dummies @ [0.5, 0, -0.5], sm.add_constant(dummies @ [0, 1, -1])).fit()
    assert_allclose(
        fit.params, [oracle.params[0], 0.5, *[0, -0.5] + oracle.params[1] * np.array([1, -1])]
    )
    assert_allclose(fit.stderr, [oracle.bse[0], 0, oracle.bse[1], oracle.bse[1]], 1e-10)
    assert_array_equal(np.isnan(fit.pvalues), [False, True, False, False])
    for rows, status, message in [
        ([[0, 1, -1, 0], [0, 0, 1, -1]], Status.RANK_DEFICIENT, "do not make up"),
        ([[0, 1, 1, 1], [0, 0.1, 0.1, 0.1]], Status.RANK_DEFICIENT, "Row 1 of the constraints"),
        (H * np.nan, Status.NON_FINITE, "H or b holds NaN"),
    ]:
        assert_fails(status, message, jstat.ols, dummies, Y, constraints=(rows, B))


@pytest.mark.parametrize("ratio", [1, 1e15])
def test_constraints_hold_at_any_scales_and_cannot_be_tested(ratio):
    columns, rows = X * [1, ratio, 1], np.array([[0.0, 1, -1, 0], [0, 0, 0, 1]])
    fit = jstat.ols(columns, Y, constraints=(rows, [0, 0.3]))
    merged = (columns[:, 0] + columns[:, 1]) / ratio
    oracle = sm.OLS(Y - 0.3 * X[:, 2], sm.add_constant(merged)).fit()
    assert_allclose(fit.params[:3] * np.array([1, ratio, ratio]), oracle.params[[0, 1, 1]], 1e-11)
    assert_allclose(fit.stderr[:3] * np.array([1, ratio, ratio]), oracle.bse[[0, 1, 1]], 1e-11)
    assert (fit.params[3], fit.stderr[3]) == (0.3, 0)
    assert np.isnan(fit.f_statistic)
    assert not any(linear_hypothesis(fit, row, check=False).ok for row in rows)


def test_an_intercept_that_is_fixed_far_from_the_data():
    columns = X + np.array([1e7, 0, 0])
    fit = jstat.ols(columns, Y, constraints=(np.eye(4)[[0, 3]], [2, 0]))
    oracle = sm.OLS(Y - 2, columns[:, :2] / [1e7, 1]).fit()
    assert_allclose(fit.params, [2, *oracle.params / [1e7, 1], 0], 1e-11)
    assert_allclose(fit.stderr, [0, *oracle.bse / [1e7, 1], 0], 1e-11)


def test_the_f_test_in_three_forms():
    fit, oracle = jstat.ols(X, Y), ORACLE.f_test((H, B))
    mixing = np.array([[1e-9, 2e-9], [3e9, -1e9]])
    for test in (
        linear_hypothesis(fit, H, b=B),
        linear_hypothesis(fit, mixing @ H, b=mixing @ B),
        nested_f_test(fit, jstat.ols(X, Y, constraints=(H, B))),
    ):
        assert_allclose(
            [test.statistic, test.pvalue, *test.df], [oracle.fvalue, oracle.pvalue, 2, 17], 1e-9
        )
    one, oracle = linear_hypothesis(fit, H[0]), ORACLE.t_test(H[0])
    assert_allclose([one.statistic, *one.stderr], [oracle.tvalue.item() ** 2, oracle.sd.item()])
    nested = nested_f_test(fit, jstat.ols(X[:, :2], Y))
    expected = ORACLE.compare_f_test(sm.OLS(Y, DESIGN[:, :3]).fit())
    assert_allclose([nested.statistic, nested.pvalue], expected[:2], 1e-9)


def test_the_chi_squared_test_when_sigma_is_known():
    fit, merged = jstat.ols(X, Y, sigma=3), jstat.ols(X @ [[1, 0], [1, 0], [0, 1]], Y, sigma=3)
    oracle = ORACLE.wald_test(H[0], cov_p=9 * C, use_f=False, scalar=True)
    ratio = jstat.inference.likelihood_ratio_test(fit, merged)
    for test in (linear_hypothesis(fit, H[0]), nested_f_test(fit, merged), ratio):
        assert_allclose(
            [test.statistic, test.pvalue, test.df], [oracle.statistic, oracle.pvalue, 1], 1e-9
        )
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 1), 1, 0.25 / (9 * D[0, 0]))
    assert_allclose(linear_hypothesis(fit, H[0]).power(0.5), expected, 1e-9)
    assert_allclose(3 * dist.F(3, 1e9).isf(0.05), stats.chi2.isf(0.05, 3), 1e-7)
    assert_fails(
        Status.INVALID_INPUT, "same sigma", nested_f_test, jstat.ols(X, Y, sigma=2), merged
    )


def test_null_laws_and_coverage_by_simulation():
    count = 10_000
    fits = jax.vmap(jstat.ols, (None, 0))(X, np.random.default_rng(0).normal(size=(count, N)))
    tests = linear_hypothesis(fits, H)
    assert stats.kstest(tests.pvalue, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(tests.statistic * fits.rss, fits.rss)[0, 1]) < 3 / count**0.5
    assert_array_equal(confidence_region(fits, H=H, level=0.9).contains([0, 0]), tests.pvalue > 0.1)


@pytest.mark.parametrize(
    ("k", "df", "shift", "exact", "patnaik"),
    [(3, 20, 10, 0.667753, 0.666155), (1, 82, 5, 0.598668, 0.592118)],
)
def test_power(k, df, shift, exact, patnaik):
    fit = ols_from_sums(np.eye(3), np.zeros(3), df, df + 4, means=(np.zeros(3), 0))
    effects = np.outer([0, shift**0.5], np.eye(k)[0])
    assert_allclose(linear_hypothesis(fit, np.eye(4)[-k:]).power(effects), [0.05, exact], atol=5e-7)
    matched = dist.F((k + shift) ** 2 / (k + 2 * shift), df)
    assert_allclose(matched.sf(dist.F(k, df).isf(0.05) * k / (k + shift)), patnaik, atol=5e-7)


def test_confidence_regions():
    fit = jstat.ols(X, Y)
    region, rho = confidence_region(fit, H=H), 2 * ORACLE.scale * stats.f.isf(0.05, 2, 17)
    lengths, axes = np.linalg.eigh(rho * D)
    assert_allclose(region.semi_axes, np.sqrt(lengths)[::-1], 1e-9)
    edge = region.center + np.outer([1, 0.999, 1.001], axes[:, 0] * lengths[0] ** 0.5)
    assert_allclose(linear_hypothesis(fit, H, b=edge[0]).pvalue, 0.05, 1e-8)
    assert_array_equal(region.contains(edge[1:]), [True, False])
    a = np.array([3, -0.1])
    expected = a @ H @ ORACLE.params + np.sqrt(rho * a @ D @ a) * np.array([[-1, 1]])
    assert_allclose(region.intervals(a), expected, 1e-9)
    assert_allclose(
        confidence_region(fit, H=[0, 1, 0, 0]).intervals(), ORACLE.conf_int()[1:2], 1e-9
    )


def test_a_joint_test_keeps_its_digits_on_nearly_collinear_columns():
    t = np.linspace(1, 2, N)
    powers, orthogonal = (
        t[:, None] ** np.arange(1, 8),
        np.polynomial.legendre.legvander(2 * t - 3, 7),
    )
    assert_allclose(jstat.ols(powers, Y).f_statistic, sm.OLS(Y, orthogonal).fit().fvalue, 1e-7)


def test_hypotheses_that_cannot_be_tested():
    fit, small = jstat.ols(X, Y), jstat.ols(X[:, :2], Y)
    assert_fails(Status.RANK_DEFICIENT, "Restriction 1", linear_hypothesis, fit, H[[0, 0]], b=B)
    assert_fails(Status.INVALID_INPUT, "larger model first", nested_f_test, small, fit)
    assert_fails(Status.INVALID_INPUT, "not nested", nested_f_test, jstat.ols(X % 2, Y), small)
    assert_fails(Status.DEGENERATE, "exact", nested_f_test, jstat.ols(X, X[:, 2] / 7), small)
    with pytest.raises(ValueError, match="a column for each of the 4 parameters"):
        linear_hypothesis(fit, [1, 0, 0])
    with pytest.raises(ValueError, match="Use linear_hypothesis"):
        nested_f_test(jstat.ols(X, Y, cov="HC0"), small)


def test_a_fit_from_sums_equals_one_from_the_rows():
    Xc, yc = X - X.mean(axis=0), Y - Y.mean()
    fit = ols_from_sums(Xc.T @ Xc, Xc.T @ yc, yc @ yc, N, means=(X.mean(axis=0), Y.mean()))
    assert_same_fit(fit, ORACLE)
    assert_allclose([fit.loglik, fit.r_squared], [ORACLE.llf, ORACLE.rsquared], 1e-11)
    assert_same_fit(ols_from_sums(X.T @ X, X.T @ Y, Y @ Y, N), sm.OLS(Y, X).fit())
    y = X @ [0.1, 0.2, 0.3]
    assert ols_from_sums(X.T @ X, X.T @ y, y @ y, N).exact
    assert_fails(Status.INVALID_INPUT, "No data have", ols_from_sums, X.T @ X, X.T @ Y, yc @ yc, N)
    assert_fails(
        Status.NOT_POSITIVE_DEFINITE, "column 1", ols_from_sums, np.ones((3, 3)), [1] * 3, 9, N
    )


def test_five_hypotheses_on_a_power_law_from_sums():
    fit = ols_from_sums(*SKULL_SUMS, means=SKULL_MEANS)
    expected = [-2.569946, 0.867426, 1.044170, 0.721131, 0.029073, 0.002692]
    assert_allclose([*fit.params, fit.rss, 10**fit.intercept], expected, atol=5e-7)
    assert_allclose(fit.stderr[1:], [0.15109, 0.12178, 0.11854], atol=5e-6)
    for rows, b, statistic, pvalue in [
        (np.eye(4)[1:], 0, 92.067, 3.59e-26),
        ([[0, 1, -1, 0], [0, 1, 0, -1]], 0, 1.4800, 0.2337),
        (np.eye(4)[1:], 1, 2.6578, 0.0537),
        ([0, 1, 1, 1], 3, 5.0244, 0.0277),
        ([0, 0, 0, 1], 0, 37.007, 3.59e-8),
    ]:
        test = linear_hypothesis(fit, rows, b=b)
        assert_allclose(test.statistic, statistic, 4e-5)
        assert_allclose(test.pvalue, pvalue, 2e-3)
