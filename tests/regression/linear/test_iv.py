import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats
from statsmodels.sandbox.regression.gmm import IV2SLS

import jstat
from jstat import Status
from tests.regression.linear.examples import assert_fails, assert_same_fit

# A consumption function, with income and the interest rate instrumented by their past.
MACRO = sm.datasets.macrodata.load_pandas().data
Y, X = np.array(MACRO.realcons[2:]), np.array(MACRO[["realdpi", "tbilrate", "pop"]][2:])
Z = np.column_stack([MACRO[["realdpi", "tbilrate", "unemp"]][:-2], X[:, 2]])
DESIGN, INSTRUMENTS = sm.add_constant(X), sm.add_constant(Z)


def residuals(columns, on):
    return columns - on @ np.linalg.lstsq(on, columns)[0]


def test_matches_statsmodels():
    fit, oracle = jstat.iv(X, Y, Z), IV2SLS(Y, DESIGN, INSTRUMENTS).fit()
    assert_same_fit(fit, oracle, 1e-8)
    assert_allclose(fit.r_squared, oracle.rsquared, 1e-10)
    sargan = len(Y) * sm.OLS(oracle.resid, INSTRUMENTS).fit().rsquared
    assert_allclose([fit.sargan, fit.sargan_pvalue], [sargan, stats.chi2.sf(sargan, 1)], 1e-7)


def test_the_strength_of_the_instruments():
    fit, included = jstat.iv(X, Y, Z), DESIGN[:, [0, 3]]
    tests = [
        sm.OLS(x, INSTRUMENTS).fit().compare_f_test(sm.OLS(x, included).fit()) for x in X.T[:2]
    ]
    assert_allclose(fit.first_stage_f, [tests[0][0], tests[1][0], np.nan], 1e-9)
    before, after = residuals(X[:, :2], included), residuals(X[:, :2], INSTRUMENTS)
    worst = linalg.eigvalsh(before.T @ before - after.T @ after, after.T @ after)[0]
    assert_allclose(fit.cragg_donald, worst * (len(Y) - 5) / 3, 1e-9)
    angle = linalg.subspace_angles(DESIGN, INSTRUMENTS).max()
    assert_allclose(fit.canonical_correlation, np.cos(angle), 1e-9)
    noise = np.column_stack([np.random.default_rng(0).normal(size=(len(Y), 3)), X[:, 2]])
    assert "weak" in jstat.iv(X, Y, noise).summary()
    assert "weak" not in fit.summary()


def test_exactly_identified_models():
    fit = jstat.iv(X, Y, Z[:, [0, 1, 3, 3]])
    assert_allclose(np.corrcoef(Y - fit.predict(X), Z[:, [0, 1, 3]].T)[0, 1:], 0, atol=1e-11)
    assert np.isnan([fit.sargan, fit.sargan_pvalue]).all()
    own = jstat.iv(X, Y, X[:, [0, 1, 2, 2]])
    assert_same_fit(own, sm.OLS(Y, DESIGN).fit())
    assert own.cragg_donald == np.inf


def test_a_weighted_sandwich_is_that_of_the_second_stage_with_the_true_residuals():
    weights = 1 / X[:, 0]
    fit = jstat.iv(X, Y, Z, weights=weights, cov="HC3")
    projected = np.column_stack(
        [sm.WLS(x, INSTRUMENTS, weights).fit().fittedvalues for x in DESIGN.T]
    )
    params = sm.WLS(Y, projected, weights).fit().params
    oracle = sm.WLS(Y + (projected - DESIGN) @ params, projected, weights).fit(
        cov_type="HC3", use_t=True
    )
    assert_same_fit(fit, oracle, 1e-8)


def test_an_unidentified_model_is_flagged_though_each_first_stage_is_strong():
    h = linalg.hadamard(8)[:, 1:5]
    columns = 10 * h[:, :1] + h[:, 2:]
    assert_fails(
        Status.RANK_DEFICIENT,
        "do not identify.*column 1",
        jstat.iv,
        columns,
        np.arange(8),
        h[:, :2],
        intercept=False,
    )
    unrelated = np.column_stack([X[:, 0], residuals(X[:, 1], INSTRUMENTS), X[:, 2]])
    assert_fails(Status.RANK_DEFICIENT, "do not identify", jstat.iv, unrelated, Y, Z)
    assert_fails(
        Status.NON_FINITE, "column 3 of instruments", jstat.iv, X, Y, Z * [1, 1, 1, np.nan]
    )
    with pytest.raises(ValueError, match="at least 3 columns"):
        jstat.iv(X, Y, Z[:, :2])


def test_delayed_inputs_remove_the_bias_of_coloured_noise():
    n, (u, e) = 1000, np.random.default_rng(0).normal(size=(2, 2000, 1100))
    y = signal.lfilter([0, 1], [1, -0.7], u) + signal.lfilter([1, 0.8], [1, -0.7], e)
    lagged, delayed = (
        np.stack([v, u[:, -n - 1 : -1]], -1) for v in (y[:, -n - 1 : -1], u[:, -n - 2 : -2])
    )

    def both(X, y, Z):
        return jstat.ols(X, y, intercept=False).params, jstat.iv(X, y, Z, intercept=False).params

    plain, instrumented = map(np.asarray, jax.jit(jax.vmap(both))(lagged, y[:, -n:], delayed))
    assert_allclose(np.median([plain, instrumented], axis=1), [[0.8085, 1], [0.7, 1]], atol=0.004)
    assert_allclose(n * np.cov(instrumented.T), [[1.64, 0.8], [0.8, 1.64]], atol=0.15)
