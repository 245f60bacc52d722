import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jstat
from jstat import FitError, Status
from jstat.montecarlo import bootstrap, jackknife, permutation_test

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X, SKEWED = RNG.normal(size=30), RNG.lognormal(size=30)
Y = 1 + 2 * X + SKEWED * X
GROUPS = np.repeat([40, 7, 9, 11, 2, 3], [2, 3, 4, 6, 7, 8])


def weighted_mean(y, freq_weights):
    return {"mean": freq_weights @ y / freq_weights.sum()}


@pytest.mark.parametrize("interval", ["percentile", "bca"])
def test_intervals_equal_scipys_on_the_same_draws(interval):
    found = bootstrap(jnp.mean, SKEWED, key=KEY, resamples=20_000, interval=interval)
    earlier = types.SimpleNamespace(bootstrap_distribution=np.asarray(found.draws))
    options = {"n_resamples": 0, "bootstrap_result": earlier, "confidence_level": 0.9}
    peer = stats.bootstrap((SKEWED,), np.mean, method=interval, **options)
    assert_allclose(found.conf_int(0.9), peer.confidence_interval, 1e-12)
    assert_allclose(found.stderr, peer.standard_error, 1e-12)
    assert_allclose(found.stderr, SKEWED.std() / np.sqrt(30), 0.02)
    assert_allclose(found.bias, np.mean(earlier.bootstrap_distribution) - SKEWED.mean())
    assert "20,000 resamples" in found.summary()


def test_pairs_stay_together_and_failures_are_counted_or_refused():
    found = bootstrap(jstat.ols, X, 1 + 2 * X, key=KEY, resamples=200)
    assert_allclose(found.draws, np.tile([1, 2], (200, 1)), 1e-12)
    rare = np.arange(30.0) < 2
    with pytest.raises(FitError, match="over max_failures"):
        bootstrap(jstat.ols, rare, Y, key=KEY, resamples=200)
    found = bootstrap(jstat.ols, rare, Y, key=KEY, resamples=200, max_failures=0.5)
    failed, draws = np.asarray(found.statuses) == Status.RANK_DEFICIENT, np.asarray(found.draws)
    assert abs(failed.mean() - (28 / 30) ** 30) < 0.08
    assert np.isnan(draws[failed]).all()
    assert_allclose(found.cov, np.cov(draws[~failed].T))
    with pytest.raises(FitError, match="column 0 of X is constant"):
        bootstrap(jstat.ols, np.ones(30), Y, key=KEY, resamples=200)


def test_whole_clusters_are_drawn_and_left_out():
    def total(y, freq_weights):
        return freq_weights @ y

    sums = np.array([Y[label == GROUPS].sum() for label in np.unique(GROUPS)])

    def both(groups):
        found = bootstrap(total, Y, key=KEY, resamples=20_000, clusters=groups)
        return found, jackknife(weighted_mean, Y, clusters=groups)

    means = np.array([Y[label != GROUPS].mean() for label in np.unique(GROUPS)])
    for drawn, deleted in both(GROUPS), jax.jit(both)(GROUPS):
        assert_allclose(drawn.stderr, np.sqrt(6) * sums.std(), 0.02)
        assert_allclose(deleted.values["mean"][:6], means)
        assert_allclose(deleted.stderr["mean"], np.sqrt(5) * means.std())
    assert_allclose(
        np.diff(deleted.conf_int()["mean"]), 2 * stats.t(5).isf(0.025) * 5**0.5 * means.std()
    )


def test_the_parametric_bootstrap_of_an_exponential_mean_is_gamma():
    def simulate(key, scale):
        return scale * jax.random.exponential(key, (30,))

    found = bootstrap(jnp.mean, SKEWED, key=KEY, resamples=20_000, simulate=simulate)
    assert stats.kstest(found.draws, stats.gamma(30, scale=SKEWED.mean() / 30).cdf).pvalue > 0.001


def test_the_jackknife_of_a_regression_and_of_a_variance():
    refits = np.array([np.polyfit(np.delete(X, i), np.delete(Y, i), 1)[::-1] for i in range(30)])
    assert_allclose(jackknife(jstat.ols, X, Y).cov, 29 * np.cov(refits.T, ddof=0))
    with pytest.raises(FitError, match="without row or cluster 4 "):
        jackknife(jstat.ols, np.arange(30.0) == 4, Y)
    found = jackknife(jnp.var, SKEWED)
    assert_allclose(found.params - found.bias, SKEWED.var(ddof=1))


def test_a_study_measures_the_coverage_of_a_bootstrap():
    def simulate(key):
        first, second = jax.random.split(key)
        return jax.random.normal(first, (30,)), second

    methods = {"mean": lambda y, key: bootstrap(jnp.mean, y, key=key, resamples=199)}
    value, error = jstat.study(simulate, methods, key=KEY, replicates=500, truth=0).measure(
        "coverage"
    )
    # The interval is about z times the standard error with divisor n.
    assert abs(value - (1 - 2 * stats.t(29).sf(1.96 * np.sqrt(29 / 30)))) < 4 * error


def within_error(test, exact):
    assert abs(test.pvalue - exact) < 8 * np.sqrt(exact * (1 - exact) / len(test.null))


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_permutations_with_ties_approach_the_exact_test(alternative):
    y, groups = np.array([0.1, 0.2, 0.3, 0.3, 0.1, 0.4, 0.6, 0.2]), np.arange(8.0) >= 5
    exact = stats.permutation_test((y[5:], y[:5]), lambda a, _: a.sum(), alternative=alternative)
    options = {"key": KEY, "permutations": 50_000, "alternative": alternative}
    within_error(permutation_test(jnp.dot, y, groups, **options), exact.pvalue)


def test_a_shift_breaks_no_tie_and_too_coarse_a_statistic_fails():
    def gap(y, groups):
        return y @ groups / 3 - y @ (1 - groups) / 3

    y, groups = np.array([0.1, 0.2, 0.5, 0.3, 0.4, 0.7]) + 1e5, np.arange(6.0) // 3
    within_error(permutation_test(gap, y, groups, key=KEY, alternative="greater"), 0.2)
    coarse = np.float32(1e4 + np.random.default_rng(0).normal(size=2000))
    with pytest.raises(FitError, match="rounding error"):
        permutation_test(jnp.dot, coarse, np.arange(2000) < 1000, key=KEY, permutations=99)
    with pytest.raises(FitError, match="rounding error"):
        jackknife(jnp.mean, coarse)


def test_flipped_signs_rank_a_test_by_its_own_pvalue():
    gaps = np.array([1.2, -0.4, 0.7, 2.0, 0.3, -0.9, 1.1])
    exact = stats.permutation_test((gaps,), np.mean, permutation_type="samples")
    test = permutation_test(jstat.t_test, gaps, key=KEY, permutations=50_000, flip=True)
    within_error(test, exact.pvalue)
    assert_allclose(test.statistic, stats.ttest_1samp(gaps, 0).statistic)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bootstrap(jnp.dot, X, Y[1:], key=KEY), "a row for each observation"),
        (lambda: bootstrap(jnp.mean, X, key=KEY, interval="t"), "interval must be"),
        (lambda: bootstrap(jnp.mean, X, key=KEY, resamples=1), "2 or more"),
        (lambda: jackknife(jnp.mean, [1.0]), "only one row"),
        (lambda: jackknife(jstat.t_test, X), "returns a test"),
        (lambda: permutation_test(jnp.mean, X, key=KEY), "two or more arrays"),
        (lambda: permutation_test(jnp.add, X, Y, key=KEY), "one real number"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
