import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.sandwich_covariance import cov_hac

import jstat
from jstat import Status, dist, inference
from tests.regression.linear.examples import (
    CLUSTERS,
    DESIGN,
    WEIGHTS,
    N,
    X,
    Y,
    assert_fails,
    assert_same_fit,
)

OPTIONS = {
    **{kind: ({"cov": kind}, kind, {}) for kind in ("HC0", "HC1", "HC2", "HC3")},
    "HAC": ({"cov": "HAC", "lags": 6}, "HAC", {"maxlags": 6}),
    "cluster": ({"clusters": CLUSTERS}, "cluster", {"groups": CLUSTERS}),
    "cluster, HC0": (
        {"clusters": CLUSTERS, "cov": "HC0"},
        "cluster",
        {"groups": CLUSTERS, "use_correction": False},
    ),
}


def oracle_for(name, weights=1.0):
    _, kind, options = OPTIONS[name]
    return sm.WLS(Y, DESIGN, weights).fit(cov_type=kind, cov_kwds=options, use_t=True)


@pytest.mark.parametrize("name", OPTIONS)
def test_matches_statsmodels(name):
    fit = jstat.ols(X, Y, weights=WEIGHTS, **OPTIONS[name][0])
    assert_same_fit(fit, oracle_for(name, WEIGHTS))


def test_joint_tests_and_summaries_use_the_sandwich():
    fit = jstat.ols(X, Y, weights=WEIGHTS, clusters=CLUSTERS)
    oracle = oracle_for("cluster", WEIGHTS).f_test(np.eye(4)[1:])
    assert_allclose([fit.f_statistic, fit.f_pvalue], [oracle.fvalue, oracle.pvalue], 1e-9)
    assert "over 7 clusters" in fit.summary()
    few = jstat.ols(X, Y, weights=WEIGHTS, clusters=CLUSTERS % 3)
    assert np.isnan(few.f_statistic)
    assert_fails(Status.RANK_DEFICIENT, "fewer restr", inference.linear_hypothesis, few, np.eye(4))


@pytest.mark.parametrize("name", ["HC3", "HAC", "cluster"])
def test_m_estimates_and_likelihoods_share_it(name):
    options = OPTIONS[name][0]
    if name == "HAC":
        fit = jstat.mle(lambda b: dist.Normal(DESIGN @ b, 7), Y, np.zeros(4), **options)
    else:
        fit = inference.m_estimate(lambda b, y: (y - DESIGN @ b) ** 2, Y, np.zeros(4), **options)
    assert_allclose(fit.cov, oracle_for(name).cov_params(), 1e-8)


def test_a_likelihood_with_a_free_scale_has_no_leverages():
    def model(p):
        return dist.Normal(p[0], p[1])

    assert_fails(
        Status.INVALID_INPUT, "one linear predictor", jstat.mle, model, Y, [9, 9], cov="HC3"
    )


def test_four_rows_by_hand():
    fits = (jstat.ols(range(4), [1, 3, 2, 5], cov=kind) for kind in ("HC0", "HC1", "HC3"))
    assert_allclose([fit.stderr[1] for fit in fits], [0.2379, 0.3365, 0.6462], atol=5e-5)


def test_hac_has_the_usual_default_and_keeps_the_place_of_an_absent_row():
    present = np.arange(N) != 7
    fit = jstat.ols(X, np.where(present, Y, np.nan), cov="HAC", freq_weights=present)
    gap = sm.OLS(Y * present, DESIGN * present[:, None]).fit()
    assert_allclose(fit.cov, cov_hac(gap, use_correction=False), 1e-9)


def test_any_numbers_will_do_as_labels():
    def fit(labels):
        return jstat.ols(X, Y, weights=WEIGHTS, clusters=labels).cov

    for labels in (2**62 + CLUSTERS, 2 * CLUSTERS + 1, -0.5 * CLUSTERS):
        assert_allclose(fit(labels), fit(CLUSTERS), 1e-11)
    assert_allclose(jax.jit(fit)(2**62 + CLUSTERS), fit(CLUSTERS), 1e-11)
    assert_fails(Status.NON_FINITE, "clusters holds NaN", fit, np.where(Y > 40, np.nan, CLUSTERS))


def test_a_sandwich_that_says_nothing_is_flagged():
    def fit(X, y=Y, **options):
        return jstat.ols(X, y, weights=WEIGHTS, **options)

    assert_fails(
        Status.DEGENERATE, "leverage 1", jstat.ols, [0, 0, 0, 0, 1], [1, 2, 3, 4, 9], cov="HC3"
    )
    assert_fails(
        Status.DEGENERATE, "leverage 1", fit, np.column_stack([X[:, :2], Y > 40]), cov="HC2"
    )
    treated = np.arange(N) // 11
    assert_fails(Status.DEGENERATE, "vanishes", fit, treated, clusters=treated)
    assert_fails(Status.DEGENERATE, "one cluster", fit, X, clusters=0 * CLUSTERS)
    exact = fit(X, X @ [0.1, 0.2, 0.3], clusters=CLUSTERS)
    assert exact.exact
    assert not exact.stderr.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC4"}, "cov must be one of"),
        ({"cov": "cluster"}, "needs clusters"),
        ({"cov": "classical", "clusters": CLUSTERS}, "With clusters, cov must be"),
        ({"cov": "HC3", "clusters": CLUSTERS}, "With clusters, cov must be"),
        ({"clusters": CLUSTERS[1:]}, "clusters must have one value for each row"),
        ({"clusters": ["a"] * N}, "Use integer codes"),
        ({"lags": 2}, "lags belongs to"),
        ({"cov": "HAC", "lags": N}, "lags must be an integer from 0 to 20"),
        ({"cov": "HC0", "sigma": 1}, "Give only one"),
    ],
)
def test_options(options, message):
    with pytest.raises(ValueError, match=message):
        jstat.ols(X, Y, **options)
