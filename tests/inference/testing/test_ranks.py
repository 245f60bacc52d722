"""The Mann-Whitney and Kolmogorov-Smirnov tests."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jstat import Status, dist
from jstat.inference import ks_test, mann_whitney_test

X, Y = np.random.default_rng(0).normal(size=(2, 60))
UNIT = dist.Uniform(0, 1)
SIDES = ["two-sided", "less", "greater"]


def first(count):
    return 1.0 * (np.arange(60) < count)


def assert_matches(test, oracle, exact, tolerance=1e-11):
    assert_allclose([test.statistic, test.pvalue], [oracle.statistic, oracle.pvalue], tolerance)
    assert test.exact == exact


def exactly(statistic, x, y, alternative):
    return stats.permutation_test((x, y), statistic, n_resamples=np.inf, alternative=alternative)


@pytest.mark.parametrize("alternative", SIDES)
def test_mann_whitney_is_exact_for_small_untied_samples_and_else_normal(alternative):
    for n, m, shift in ((1, 1, 0), (3, 8, 1), (20, 9, -0.5), (49, 49, 3), (49, 49, 9), (50, 7, 1)):
        test = mann_whitney_test(
            X + shift, Y, alternative=alternative, freq_weights=(first(n), first(m))
        )
        method = "exact" if n < 50 else "asymptotic"
        oracle = stats.mannwhitneyu(X[:n] + shift, Y[:m], alternative=alternative, method=method)
        assert_matches(test, oracle, n < 50)


def test_mann_whitney_without_weights_with_ties_and_on_request():
    x, y = X[:9], Y[:14] + 1
    assert_matches(mann_whitney_test(x, y), stats.mannwhitneyu(x, y, method="exact"), True)
    rough = stats.mannwhitneyu(x, y, method="asymptotic")
    assert_matches(mann_whitney_test(x, y, exact=False), rough, False)
    x, y = x.round(), y.round()
    assert_matches(mann_whitney_test(x, y), stats.mannwhitneyu(x, y), False)
    assert "approximation" in mann_whitney_test(x, y).summary()
    assert (
        mann_whitney_test(0 * x + 0.3, 0 * y + 0.1 + 0.2, check=False).status == Status.DEGENERATE
    )


def at_distance(d, n, alternative):
    """The test of n values at this distance from the uniform law: ⌈1/d⌉ heaps, the last at 1."""
    size = min(int(n * d + 1e-9), n)
    counts = np.diff(np.minimum(np.arange(201) * size, n))
    x = np.clip(np.cumsum(counts) / n - d, 1e-300, None)
    return ks_test(x, UNIT, alternative=alternative, freq_weights=counts)


def test_the_two_sided_law_matches_scipy_from_the_centre_to_the_far_tail():
    for n in (5, 30, 140, 141, 2000):
        for z in (0.5, 0.8, 1.2, 1.45, 1.5, 2.1, 2.15, 4, 5.4, 11):
            if z < n**0.5:
                test = at_distance(z / n**0.5, n, "two-sided")
                assert_allclose(test.statistic, z / n**0.5, 1e-12)
                # Near the centre SciPy is still exact, which shows the expansion's error.
                error = 0.1 / n**2 if n > 140 and z < 1 else 0
                assert_allclose(test.pvalue, stats.kstwo.sf(test.statistic, n), 1e-9, error)
                assert test.exact == (n <= 140)


def test_the_one_sided_law_is_exact_and_then_an_accurate_expansion():
    for n, z, tolerance in ((5, 1, 1e-13), (900, 17, 1e-11), (10**4, 0.6, 1e-11)):
        test = at_distance(z / n**0.5, n, "greater")
        assert_allclose(test.pvalue, special.smirnov(n, test.statistic), tolerance)
    # The sum for a million values, and the expansion for one more, at the same √n · D.
    summed, expanded = (at_distance(6 / n**0.5, n, "greater") for n in (10**6, 10**6 + 1))
    assert summed.exact
    assert not expanded.exact
    assert_allclose(expanded.pvalue, summed.pvalue, 1e-6)


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_one_sample_matches_scipy(alternative):
    for loc in (0, -0.5, -2):
        oracle = stats.kstest(X, stats.norm(loc, 1.2).cdf, alternative=alternative)
        assert_matches(ks_test(X, dist.Normal(loc, 1.2), alternative=alternative), oracle, True)


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_two_samples_match_scipy_to_the_far_tail(alternative):
    for shift in (0, -0.7, -9):
        test = ks_test(X + shift, Y[:35], alternative=alternative)
        assert_matches(test, stats.ks_2samp(X + shift, Y[:35], alternative=alternative), True)
    assert_allclose(test.pvalue, (1 + (alternative == "two-sided")) / math.comb(95, 35), 1e-12)


def test_two_samples_with_ties_get_their_permutation_pvalue_and_large_ones_an_expansion():
    x, y = np.arange(4.0), np.array([1.0, 3, 4])

    def distance(x, y):
        return max(abs(np.mean(x <= v) - np.mean(y <= v)) for v in range(5))

    counts = np.array([3, 2, 0, 1]), np.array([1, 2, 2])
    oracle = exactly(distance, x.repeat(counts[0]), y.repeat(counts[1]), "greater")
    assert_matches(ks_test(x, y, freq_weights=counts), oracle, True)
    counts = np.array([1, 1, 1, 0]), np.array([0, 1, 1])
    assert_matches(ks_test(x, y, freq_weights=counts), stats.ks_2samp(x[:3], y[1:]), True)
    counts = np.array([100, 9000, 100, 3000]), np.array([20, 170, 83])
    oracle = stats.ks_2samp(x.repeat(counts[0]), y.repeat(counts[1]))
    assert_matches(ks_test(x, y, freq_weights=counts), oracle, False, 1e-9)


def test_what_would_make_the_pvalue_wrong_is_refused():
    with pytest.raises(ValueError, match="Poisson is discrete"):
        ks_test(X, dist.Poisson(3))
    with pytest.raises(ValueError, match="the law of one real number"):
        ks_test(X, dist.Normal(Y))
    assert ks_test(X, dist.Normal(0, -1), check=False).status == Status.INVALID_INPUT
    assert ks_test(0 * X + 0.1, dist.Normal(), check=False).status == Status.DEGENERATE
