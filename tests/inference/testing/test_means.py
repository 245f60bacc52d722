import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jstat
from jstat import Status, t_test

X, Y = np.random.default_rng(0).normal([0.5, 0], [1, 2], (6, 2)).T


def assert_matches(test, oracle):
    found = [test.statistic, test.df, test.pvalue]
    assert_allclose(found, [oracle.statistic, oracle.df, oracle.pvalue], 1e-11)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_one_sample_matches_scipy(alternative):
    oracle = stats.ttest_1samp(X, 0.2, alternative=alternative)
    test = t_test(X, mu=0.2, alternative=alternative)
    assert_matches(test, oracle)
    assert_allclose(test.conf_int(0.9), oracle.confidence_interval(0.9), 1e-11)


def test_two_samples_match_scipy():
    assert_matches(t_test(X, Y, paired=True), stats.ttest_rel(X, Y))
    assert_matches(t_test(X, Y[:4], equal_var=True), stats.ttest_ind(X, Y[:4]))
    assert_matches(t_test(X, Y), stats.ttest_ind(X, Y, equal_var=False))
    test, oracle = t_test(X, Y, mu=2), stats.ttest_ind(X - 2, Y, equal_var=False)
    assert_matches(test, oracle)
    assert_allclose(
        [test.estimate, test.stderr], [X.mean() - Y.mean(), np.hypot(*stats.sem([X, Y], 1))]
    )


def test_a_worked_example_and_its_summary():
    test = t_test([5.1, 4.9, 5.6, 5.8, 6.0, 5.3], mu=5)
    assert_allclose([test.statistic, test.pvalue], [2.605323, 0.047940], atol=5e-7)
    assert "statistic 2.605, df 5, p-value 0.0479" in test.summary()
    assert "95% interval 5.006 to 5.894" in test.summary()


def test_welchs_pvalue_differentiates_through_its_degrees_of_freedom():
    def oracle(x):
        return stats.ttest_ind(x, Y, equal_var=False).pvalue

    differences = [(oracle(X + h) - oracle(X - h)) / 2e-6 for h in 1e-6 * np.eye(6)]
    assert_allclose(jax.grad(lambda x: t_test(x, Y).pvalue)(X), differences, 1e-7)


def test_weights_repeat_and_mask_the_rows_of_one_sample_or_of_pairs():
    counts = np.array([2, 0, 1, 3, 1, 1])
    masked, x, y = np.where(counts, X, np.nan), X.repeat(counts), Y.repeat(counts)
    assert_matches(t_test(masked, Y, paired=True, freq_weights=counts), stats.ttest_rel(x, y))
    found = t_test(masked, Y, equal_var=True, freq_weights=(counts, None))
    assert_matches(found, stats.ttest_ind(x, Y))


def test_extreme_scales_and_offsets_in_float32():
    x = np.float32([1, 2, 6])
    for scale in np.float32([1e-25, 1, 1e25]):
        test = t_test(x * scale)
        assert test.pvalue.dtype == np.float32
        assert_allclose([test.pvalue, test.stderr / scale], [0.188497, (7 / 3) ** 0.5], 1e-5)
        assert_allclose(t_test(x * scale, 0 * x).pvalue, 0.188497, 1e-5)
    # The mean, 2²⁰ + 10/3, is rounded by 0.04. The statistic must not be.
    offset = t_test(np.float32([1, 2, 7]) + 2**20, mu=2**20)
    assert_allclose(offset.statistic, stats.ttest_1samp([1, 2, 7], 0).statistic, 1e-6)


def test_the_tail_in_float32_on_a_million_degrees_of_freedom():
    weights = np.float32([500_000, 1, 500_000])
    test = t_test(np.float32([-1, 0, 1]), mu=-0.002, freq_weights=weights)
    assert_allclose([test.statistic, test.df, test.pvalue], [2, 1e6, 0.04550], 2e-5)


def test_constant_data_are_flagged_even_if_rounding_makes_them_differ():
    rounded = np.array([0.3, 0.1 + 0.2, 0.3, 0.7 - 0.4, 0.3, 0.3])
    assert np.ptp(rounded) > 0
    assert np.ptp(1e3 * X + 0.1 - 1e3 * X) > 0
    for test in (
        t_test(np.zeros(6), check=False),
        t_test(rounded, check=False),
        t_test(rounded, 2 * rounded, check=False),
        t_test(1e3 * X + 0.1, 1e3 * X, paired=True, check=False),
        t_test([1.0], check=False),
    ):
        assert test.status == Status.DEGENERATE
        assert np.isnan([test.statistic, test.pvalue]).all()
    # One sample may be constant if the other has a spread.
    assert_allclose(t_test(X, rounded).pvalue, stats.ttest_1samp(X, 0.3).pvalue)


def test_a_batch_reports_its_failures_and_its_rejection_rate():
    batch = jax.vmap(t_test)(np.stack([X + 9, X - X.mean(), 0 * X, X * np.inf]))
    assert "4 tests, failures: 1 non finite, 1 degenerate" in batch.summary()
    assert "rejection rate 0.5000 at size 0.05" in batch.summary()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alternative": "two.sided"}, "alternative must be one of"),
        ({"paired": True}, "y must have one value for each of x"),
        ({"y": Y[:4], "paired": True}, "y must have one value for each of x"),
        ({"y": Y, "freq_weights": np.ones(6)}, "freq_weights must be a pair"),
        ({"y": np.ones((2, 3))}, "y must be a vector"),
        ({"mu": [0, 1]}, "mu must be one number"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        t_test(X, **arguments)


def test_a_missing_null_value_is_flagged():
    with pytest.raises(jstat.FitError, match="mu is NaN"):
        t_test(X, mu=np.nan)


def test_a_null_value_that_float32_cannot_hold():
    x, mu = np.float32(1e6 + np.array([5.1, 4.9, 5.6, 5.8, 6.0, 5.3])), 1e6 + 5.03
    assert_allclose(
        jstat.t_test(x, mu=mu).pvalue, stats.ttest_1samp(x.astype(float), mu).pvalue, 1e-5
    )
