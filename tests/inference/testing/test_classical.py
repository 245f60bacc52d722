"""The tests of variances, proportions, tables and correlations, and adjusted p-values."""

import itertools
import math
from fractions import Fraction

import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.stats.multitest import multipletests

from jstat import Status
from jstat.inference import (
    adjust_pvalues,
    binomial_test,
    chi_squared_test,
    correlation_test,
    variance_test,
)

X, Y = np.random.default_rng(0).normal(size=(2, 12)).cumsum(axis=0)
ROUNDED = np.resize([0.3, 0.1 + 0.2], 12)


def test_one_variance_follows_the_chi_squared_law():
    test, law, squares = variance_test(X, null=2), stats.chi2(11), 11 * X.var(ddof=1)
    assert_allclose([test.statistic, test.df, test.estimate], [squares / 2, 11, squares / 11])
    assert_allclose(test.pvalue, 2 * law.cdf(squares / 2), 1e-12)
    assert_allclose(test.conf_int(0.9), squares / law.ppf([0.95, 0.05]), 1e-11)
    assert variance_test(ROUNDED, check=False).status == Status.DEGENERATE
    assert variance_test(X, null=0, check=False).status == Status.INVALID_INPUT


def test_two_variances_follow_the_f_law():
    test, law = variance_test(X, Y[:7], null=0.5, alternative="greater"), stats.f(11, 6)
    ratio = X.var(ddof=1) / Y[:7].var(ddof=1)
    assert_allclose([test.statistic, test.pvalue], [2 * ratio, law.sf(2 * ratio)], 1e-12)
    assert_allclose(test.conf_int(), [ratio / law.isf(0.05), np.inf], 1e-11)
    assert "df 11 and 6" in test.summary()


def test_the_coin_test():
    assert_allclose(binomial_test(60, 100).pvalue, 0.056888, atol=5e-7)
    assert_allclose(binomial_test(60, 100, alternative="greater").pvalue, 0.028444, atol=5e-7)


def test_binomial_pvalues_and_intervals_match_scipy_at_any_size():
    cases = [(k, n, p) for n in (1, 9, 14) for k in range(n + 1) for p in (0, 0.2, 1 / 3, 0.5, 1)]
    cases += [(300_050_000, 10**9, 0.3), (499_998 * 10**6, 10**12, 0.5)]
    cases += [(900, 1000, 0.4)]
    for (k, n, p), oracle in ((case, stats.binomtest(*case)) for case in cases):
        test = binomial_test(k, n, p=p)
        assert_allclose(test.pvalue, oracle.pvalue, 1e-9, err_msg=f"{k, n, p}")
        lower, upper = stats.beta.ppf(0.025, k, n - k + 1), stats.beta.isf(0.025, k + 1, n - k)
        assert_allclose(test.conf_int(), [lower if k else 0, upper if k < n else 1], 1e-9)


def test_a_rare_event_in_a_billion_trials_matches_mpmath():
    # SciPy has only eight digits here.
    with mpmath.workdps(40):
        n, p = 10**9, mpmath.mpf(1e-8)
        masses = [mpmath.binomial(n, j) * p**j * (1 - p) ** (n - j) for j in range(150)]
        expected = float(sum(mass for mass in masses if mass <= masses[3]))
    assert_allclose(binomial_test(3, n, p=1e-8).pvalue, expected, 1e-13)


def test_equally_likely_outcomes_count_in_float32():
    k = np.arange(20, dtype=np.float32)
    for p in (Fraction(1, 2), Fraction(1, 4)):
        masses = [math.comb(19, j) * p**j * (1 - p) ** (19 - j) for j in range(20)]
        expected = [float(sum(other for other in masses if other <= mass)) for mass in masses]
        found = jax.vmap(lambda k, p=p: binomial_test(k, 19, p=float(p)).pvalue)(k)
        assert found.dtype == np.float32
        assert_allclose(found, expected, 2e-5)


def test_impossible_counts_are_flagged():
    for k, n, p in ((11, 10, 0.5), (-1, 10, 0.5), (2.5, 10, 0.5), (0, 0, 0.5), (2, 10, 1.5)):
        assert binomial_test(k, n, p=p, check=False).status == Status.INVALID_INPUT
    assert binomial_test(1, 2.0**60, check=False).status == Status.INVALID_INPUT
    assert binomial_test(1, np.inf, check=False).status == Status.NON_FINITE


def test_goodness_of_fit_matches_scipy():
    counts, shares = np.array([315, 108, 101, 32]), np.array([9, 3, 3, 1])
    test = chi_squared_test(counts, expected=shares, ddof=1)
    oracle = stats.chisquare(counts, shares / 16 * 556, ddof=1)
    assert_allclose([test.statistic, test.df, test.pvalue], [oracle[0], 2, oracle[1]], 1e-12)
    for bad in ({"expected": shares - 1}, {"expected": shares, "ddof": 3}):
        assert chi_squared_test(counts, **bad, check=False).status == Status.INVALID_INPUT


@pytest.mark.parametrize(
    ("counts", "correction"),
    [
        ([[30, 10], [20, 20]], True),
        ([[10, 10], [10, 11]], True),
        ([[30, 10], [20, 20]], False),
        ([[900, 3, 0], [4, 500, 2]], True),
    ],
)
def test_independence_matches_scipy(counts, correction):
    test = chi_squared_test(counts, correction=correction)
    oracle = stats.chi2_contingency(counts, correction)
    assert_allclose([test.statistic, test.pvalue, test.df], oracle[:3], 1e-11)
    assert_allclose(test.expected, oracle.expected_freq, 1e-14)
    assert ("below 5" in test.summary()) == (oracle.expected_freq.min() < 5)


def test_empty_margins_and_negative_counts_are_flagged():
    assert chi_squared_test([[3, 0], [4, 0]], check=False).status == Status.DEGENERATE
    assert chi_squared_test([[3, -1], [4, 5]], check=False).status == Status.INVALID_INPUT


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_pearsons_correlation_matches_scipy(alternative):
    test = correlation_test(X, Y, alternative=alternative)
    oracle = stats.pearsonr(X, Y, alternative=alternative)
    expected = [*oracle, *oracle.confidence_interval(0.9)]
    assert_allclose([test.estimate, test.pvalue, *test.conf_int(0.9)], expected, 1e-11)


def test_spearmans_correlation_matches_scipy_with_ties_and_weights():
    x, y, counts = X.round(), Y.round(), np.arange(12) % 3
    test = correlation_test(np.where(counts, x, np.nan), y, method="spearman", freq_weights=counts)
    r, pvalue = stats.spearmanr(x.repeat(counts), y.repeat(counts))
    assert_allclose([test.estimate, test.pvalue], [r, pvalue], 1e-11)
    reach = stats.norm.ppf([0.025, 0.975]) * np.sqrt((1 + r**2 / 2) / 9)
    assert_allclose(test.conf_int(), np.tanh(np.arctanh(r) + reach), 1e-11)


def test_spearmans_pvalue_is_exact_for_a_few_untied_pairs():
    for n, y in ((4, X), (7, Y), (9, Y)):
        first, second = stats.rankdata([X[:n], y[:n]], axis=1)
        products = np.array(list(itertools.permutations(first))) @ second
        tail = min(np.mean(products >= first @ second), np.mean(products <= first @ second))
        test = correlation_test(X, y, method="spearman", freq_weights=np.arange(12) < n)
        assert_allclose(test.pvalue, 2 * tail, 1e-13)
    rising = correlation_test([1, 2, 3, 4], [1, 2, 4, 3], method="spearman", alternative="greater")
    assert_allclose(rising.pvalue, 4 / 24)
    tied = correlation_test([1, 2, 3, 4], [1, 1, 4, 3], method="spearman", alternative="greater")
    assert_allclose(tied.pvalue, stats.spearmanr([1, 2, 3, 4], [1, 1, 4, 3]).pvalue / 2)


def test_correlations_near_one_keep_their_digits_and_constants_are_flagged():
    # With these orthogonal columns, r / √(1 − r²) is 2³⁰, though r rounds to 1.
    x, noise = np.resize([1.0, -1], 12), np.resize([1.0, 1, -1, -1], 12)
    assert_allclose(correlation_test(x, x + noise / 2**30).statistic, 2**30 * 10**0.5, 1e-12)
    perfect = correlation_test(x, -x)
    assert_array_equal([perfect.estimate, perfect.pvalue, *perfect.conf_int()], [-1, 0, -1, -1])
    assert correlation_test(X, ROUNDED, check=False).status == Status.DEGENERATE


@pytest.mark.parametrize(
    ("method", "theirs"),
    [("holm", "holm"), ("benjamini-hochberg", "fdr_bh"), ("bonferroni", "bonferroni")],
)
def test_adjusted_pvalues_match_statsmodels_and_pass_over_nan(method, theirs):
    p = np.array([0.04, np.nan, 0.01, 0.01, 1, 0, 0.03, np.nan, 0.6, 0.011, 1e-300])
    expected = p.copy()
    expected[~np.isnan(p)] = multipletests(p[~np.isnan(p)], method=theirs)[1]
    assert_allclose(adjust_pvalues(p, method=method), expected, 1e-14)
    assert np.isnan(adjust_pvalues(p * np.nan, method=method)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: binomial_test([1, 2], 5), "k must be one number"),
        (lambda: chi_squared_test([[1, 2, 3]]), "counts must be a vector or a matrix"),
        (lambda: chi_squared_test(np.eye(2), expected=[1, 1]), "expected needs a vector"),
        (lambda: correlation_test(X, Y, method="kendall"), "method must be one of"),
        (lambda: correlation_test(X, Y[1:]), "y must have one value for each"),
        (lambda: adjust_pvalues([0.1], method="BH"), "method must be one of"),
        (lambda: variance_test(X).conf_int(95), "level must be"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
