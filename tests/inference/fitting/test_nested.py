"""The likelihood-ratio, Wald and score tests, the delta method, and observed information."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import jstat
from jstat import Status, dist, inference

SIX = np.array([5.1, 4.9, 5.6, 5.8, 6.0, 5.3])
DATA = sm.datasets.spector.load_pandas()
X, Y = sm.add_constant(DATA.exog).to_numpy(), DATA.endog.to_numpy()
NULL = [None, None, 0, 0]


def normal(p):
    return dist.Normal(p[0], p[1])


def logistic(b):
    return dist.Bernoulli(logits=X @ b)


def test_the_likelihood_ratio_of_a_normal_mean_is_a_function_of_t():
    fits = [jstat.mle(normal, SIX, [0, 1], fixed=fixed) for fixed in (None, [5, None])]
    test, t = inference.likelihood_ratio_test(*fits), stats.ttest_1samp(SIX, 5).statistic
    assert_allclose(np.exp(test.statistic / 2), (1 + t**2 / 5) ** 3, 1e-12)
    assert test.df == 1
    with pytest.raises(jstat.FitError, match="Give the larger model first"):
        inference.likelihood_ratio_test(*fits[::-1])


def test_the_three_tests_of_a_logistic_model():
    full, small = (sm.GLM(Y, A, sm.families.Binomial()).fit(tol=1e-14) for A in (X, X[:, :2]))
    fit, restricted = (jstat.mle(logistic, Y, np.zeros(4), fixed=fixed) for fixed in (None, NULL))
    for test, statistic in [
        (inference.likelihood_ratio_test(fit, restricted), 2 * (full.llf - small.llf)),
        (
            inference.wald_test(fit, lambda b: b[2:]),
            full.wald_test(np.eye(4)[2:], scalar=True).statistic,
        ),
        (
            inference.score_test(logistic, Y, np.zeros(4), fixed=NULL),
            small.score_test(X[:, 2:])[0].item(),
        ),
    ]:
        assert_allclose(
            [test.statistic, test.df, test.pvalue],
            [statistic, 2, stats.chi2.sf(statistic, 2)],
            1e-6,
        )


def test_the_score_test_uses_expected_information_where_it_can():
    test = inference.score_test(normal, SIX, [0, 1], fixed=[5, None])
    assert_allclose(test.statistic, 6 * (SIX.mean() - 5) ** 2 / np.mean((SIX - 5) ** 2), 1e-9)
    censored = inference.score_test(dist.Exponential, SIX, 1.0, fixed=4, censored=SIX > 5.9)
    score, curvature = SIX.sum() / 16 - 5 / 4, 2 * SIX.sum() / 64 - 5 / 16
    assert_allclose(censored.statistic, score**2 / curvature, 1e-12)


def test_least_squares_gets_an_f_test_and_t_intervals():
    fit, oracle = jstat.ols(X[:, 1:], Y), sm.OLS(Y, X).fit()
    test, expected = (
        inference.wald_test(fit, lambda b: b[2:] - 0.1),
        oracle.f_test((np.eye(4)[2:], [0.1, 0.1])),
    )
    assert_allclose(
        [test.statistic, *test.df, test.pvalue], [expected.fvalue, 2, 28, expected.pvalue], 1e-9
    )
    contrast = inference.delta_method(fit, lambda b: b[1] - b[3])
    assert_allclose(contrast.conf_int(), oracle.t_test([0, 1, 0, -1]).conf_int()[0], 1e-10)
    with pytest.raises(jstat.FitError, match="Restriction 1 has no variance"):
        inference.wald_test(fit, lambda b: [b[1] + b[2], 3 * b[1] + 3 * b[2]])


def test_refitting_in_new_coordinates_gives_the_delta_method():
    def moments(p):
        return {"mean": jnp.exp(p[0] + p[1] ** 2 / 2), "variance": dist.LogNormal(*p).variance}

    def by_moments(q):
        spread = jnp.log1p(q["variance"] / q["mean"] ** 2)
        return dist.LogNormal(jnp.log(q["mean"]) - spread / 2, jnp.sqrt(spread))

    derived = inference.delta_method(jstat.mle(lambda p: dist.LogNormal(*p), SIX, [0, 1]), moments)
    refit = jstat.mle(by_moments, SIX, {"mean": 5, "variance": 1})
    oracle = stats.lognorm(*stats.lognorm.fit(SIX, floc=0))
    assert_allclose([*derived.params.values()], [oracle.mean(), oracle.var()], 1e-11)
    assert_allclose([*refit.params.values()], [oracle.mean(), oracle.var()], 1e-11)
    assert_allclose(derived.cov, refit.cov, 1e-6)


def test_a_batch_of_fits_with_a_failure_among_them():
    fits = jax.vmap(lambda y: inference.fit_law(dist.Normal, y))(np.stack([SIX, 0 * SIX]))
    variance = inference.delta_method(fits, lambda p: p["scale"] ** 2)
    assert_allclose(variance.stderr, [np.sqrt(2 * SIX.var() ** 2 / 6), np.nan], 1e-12)
    assert variance.status.tolist() == [Status.OK, Status.DEGENERATE]


def test_functions_whose_variance_is_unknown():
    fit = jstat.mle(normal, SIX, [0, 1], upper=[5, None])
    assert_allclose(inference.delta_method(fit, lambda p: 2 * p[1]).stderr, 2 * fit.stderr[1])
    with pytest.raises(jstat.FitError, match="parameter 0, which has no standard error"):
        inference.delta_method(fit, lambda p: p[0] + p[1])
    assert np.isnan(inference.delta_method(fit, lambda p: 1.0 * (p[1] > 0)).pvalues)
    shifted = jstat.ols(1e9 + np.arange(6), SIX)
    level = inference.delta_method(shifted, lambda b: b[0] + 1e9 * b[1])
    assert_allclose(level.stderr, sm.OLS(SIX, sm.add_constant(np.arange(6))).fit().bse[0], 1e-12)
    unfactored = inference.delta_method(shifted, lambda b: b)
    with pytest.raises(jstat.FitError, match="lost to rounding"):
        inference.delta_method(unfactored, lambda b: b[0] + 1e9 * b[1])


def test_observed_and_outer_product_information():
    b, oracle = np.array([-3, 1, 0, 1.0]), sm.Logit(Y, X)
    assert_allclose(inference.observed_information(logistic, Y, b), -oracle.hessian(b), 1e-12)
    outer = inference.observed_information(logistic, Y, b, outer=True)
    assert_allclose(outer, oracle.score_obs(b).T @ oracle.score_obs(b), 1e-12)


def test_a_difference_of_log_likelihoods_that_float32_cannot_hold():
    y, counts = np.float32([-1000, 1002]), np.float32([1e6, 1e6])
    fits = (
        inference.fit_law(dist.Normal, y, freq_weights=counts, fixed=v) for v in (None, {"loc": 0})
    )
    with pytest.raises(jstat.FitError, match="Use float64"):
        inference.likelihood_ratio_test(*fits)
    with pytest.raises(jstat.FitError, match="Use float64"):
        inference.profile_intervals(lambda m: dist.Normal(m, 1000), y, 0, freq_weights=counts)
