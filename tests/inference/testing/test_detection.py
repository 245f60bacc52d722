import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score, roc_curve

import jstat
from jstat import Status, dist
from jstat.inference import (
    hypothesis_posterior,
    matched_filter,
    neyman_pearson,
    roc,
    sample_size,
)

KEY = jax.random.key(0)
Z = stats.norm.isf(0.05)


def assert_rate(events, expected):
    assert abs(np.mean(events) - expected) < 4 * stats.sem(events)


def most_power(null, alternative, size):
    """The most power of any randomized test on these outcomes, as a linear program."""
    found = optimize.linprog(-np.ravel(alternative), [np.ravel(null)], [size], bounds=(0, 1))
    return -found.fun


def test_a_coin_needs_a_randomized_test():
    test = neyman_pearson(dist.Bernoulli(0.5), dist.Bernoulli(0.8), n=10)
    assert_allclose([test.gamma, test.size, test.power], [0.893333, 0.05, 0.645587], atol=5e-7)
    tosses = np.array(list(itertools.product([0, 1], repeat=10)))
    heads = tosses.sum(axis=1)
    assert_array_equal(
        jax.vmap(test.reject)(tosses), np.select([heads > 8, heads == 8], [1, test.gamma])
    )
    assert "with probability 0.8933 if equal" in test.summary()
    with pytest.raises(ValueError, match="y must have the shape"):
        test.reject([1, 0])
    assert np.isnan(test.reject(tosses[0] + 2))


def test_enumeration_attains_the_most_power_with_ties_and_impossible_outcomes():
    null, alternative = np.array([0.4, 0.2, 0.3, 0.1, 0]), np.array([0.2, 0.1, 0, 0.4, 0.3])
    for size in (0.01, 0.2, 0.9):
        test = neyman_pearson(dist.Categorical(null), dist.Categorical(alternative), n=2, size=size)
        expected = most_power(np.outer(null, null), np.outer(alternative, alternative), size)
        assert_allclose([test.power, test.size], [expected, min(size, 0.49)], 1e-9)
    p, outcomes = np.array([0.6, 0.7, 0.2]), np.array(list(itertools.product([0, 1], repeat=3)))
    test = neyman_pearson(dist.Bernoulli(0.5), dist.Bernoulli(p), size=0.2)
    masses = stats.bernoulli.pmf(outcomes, p).prod(axis=1)
    assert_allclose(test.power, most_power(np.full(8, 1 / 8), masses, 0.2), 1e-9)


def test_poisson_counts_are_tested_on_their_total():
    for rates in ((2.0, 1.0), (5000.0, 5040.0)):
        test = neyman_pearson(*map(dist.Poisson, rates), n=6)
        null, alternative = (stats.poisson(6 * rate) for rate in rates)
        tail = "cdf" if rates[1] < rates[0] else "sf"
        edge = null.ppf(0.05) if tail == "cdf" else null.isf(0.05)
        beyond = [getattr(law, tail)(edge - (tail == "cdf")) for law in (null, alternative)]
        gamma = (0.05 - beyond[0]) / null.pmf(edge)
        assert_allclose(
            [test.gamma, test.power], [gamma, beyond[1] + gamma * alternative.pmf(edge)]
        )
        assert test.reject((edge + np.arange(6)) // 6) == test.gamma
    wide = neyman_pearson(dist.Poisson(1e8), dist.Poisson(1.1e8), n=6, check=False)
    assert "Give key=" in wide.summary()


def test_disjoint_supports_give_no_errors_and_nested_ones_a_randomized_test():
    test = neyman_pearson(dist.Uniform(0, 1), dist.Uniform(2, 3), n=2)
    assert_array_equal([test.size, test.power], [0, 1])
    assert_array_equal([test.reject([0.5, 0.1]), test.reject([2.5, 2.1])], [0, 1])
    test = neyman_pearson(dist.Uniform(0, 1), dist.Uniform(0, 2), n=2)
    assert_allclose([test.gamma, test.size, test.power], [0.05, 0.05, 1 - 0.95 / 4])


def test_two_gaussian_means():
    n = sample_size(0.8, 0.99, test="z", size=0.01, alternative="greater")
    assert_allclose(n, (2 * stats.norm.isf(0.01) / 0.8) ** 2, 1e-12)
    assert np.ceil(n) == 34
    test = neyman_pearson(dist.Normal(2, 10), dist.Normal(10, 10), n=34, size=0.01)
    assert_allclose([6 + test.threshold * 100 / (34 * 8), test.power], [5.989654, 0.990317], 1e-6)
    assert [test.reject(np.full(34, mean)) for mean in (5.98965, 5.98966)] == [0, 1]
    mirrored = neyman_pearson(dist.Normal(10, 10), dist.Normal(2, 10), n=34, size=0.01)
    assert [mirrored.reject(np.full(34, 12 - mean)) for mean in (5.98965, 5.98966)] == [0, 1]
    same = neyman_pearson(dist.Normal(2, 10), dist.Normal(2, 10), n=34)
    assert_allclose([same.power, same.reject(np.ones(34))], 0.05)


def test_gaussian_vectors_and_variances():
    cov, gap = np.array([[2.0, 1], [1, 2]]), np.array([1.0, -0.5])
    null = dist.MultivariateNormal(np.ones(2), cov)
    test = neyman_pearson(null, dist.MultivariateNormal(1 + gap, cov), n=5)
    d = np.sqrt(5 * gap @ np.linalg.solve(cov, gap))
    assert_allclose([test.threshold, test.power], [d * Z - d**2 / 2, stats.norm.cdf(d - Z)], 1e-12)
    test = neyman_pearson(null, dist.MultivariateNormal(np.ones(2), 2 * cov), n=5)
    assert_allclose(test.power, 0.517599, atol=5e-7)

    test = neyman_pearson(dist.Normal(0, 3), dist.Normal(0, 3 * 2**0.5), n=34)
    q = stats.chi2.isf(0.05, 34)
    assert_allclose(
        [test.threshold, test.power], [q / 4 - 17 * np.log(2), stats.chi2.sf(q / 2, 34)]
    )
    test = neyman_pearson(dist.Normal(0, 2), dist.Normal(0, 1), n=34)
    assert_allclose(test.power, stats.chi2.cdf(4 * stats.chi2.ppf(0.05, 34), 34), 1e-12)
    with pytest.raises(jstat.FitError, match="Give key="):
        neyman_pearson(dist.Normal(0, 1), dist.Normal(1, 2), n=34)


def test_a_shift_in_laplace_noise_is_calibrated_by_simulation():
    null, shifted = dist.Laplace(0, 1), dist.Laplace(1, 1)
    tests = [
        neyman_pearson(null, shifted, n=10, key=jax.random.key(seed), replicates=4000)
        for seed in range(1000)
    ]
    powers, errors = np.array([[test.power, test.power_error] for test in tests]).T
    assert_allclose(powers.mean(), 0.87, atol=0.005)
    assert_allclose(errors.mean(), powers.std(), 4 / 2000**0.5)
    assert_allclose(tests[0].size_error, (0.05 * 0.95 / 4000) ** 0.5, 0.01)
    y = np.random.default_rng(0).laplace(size=(100_000, 10))
    assert_allclose(tests[0].log_ratio(y[0]), np.clip(2 * y[0] - 1, -1, 1).sum())
    ratios = np.clip(2 * y - 1, -1, 1).sum(axis=1)
    assert_rate(ratios > np.mean([test.threshold for test in tests]), 0.05)
    by_mean = roc(y.mean(axis=1), y.mean(axis=1) + 1)
    assert_allclose(np.interp(0.05, by_mean.size, by_mean.power), 0.73, atol=0.01)

    rare = neyman_pearson(null, shifted, n=10, size=1e-3, key=KEY, replicates=4000, check=False)
    assert rare.status == Status.INVALID_INPUT
    with pytest.raises(ValueError, match="Give key="):
        neyman_pearson(null, shifted)
    with pytest.raises(ValueError, match="has no derivative"):
        jax.grad(lambda a: neyman_pearson(null, dist.Laplace(a, 1), key=KEY).power)(1.0)


def test_simulation_finds_the_atom_of_a_discrete_ratio():
    test = neyman_pearson(dist.Bernoulli(0.5), dist.Bernoulli(np.full(10, 0.8)), key=KEY)
    assert_allclose(test.threshold, 8 * np.log(1.6) + 2 * np.log(0.4))
    assert abs(test.power - 0.645587) < 4 * test.power_error < 0.03


def test_the_roc_of_draws_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    null, alternative = rng.normal(size=40).round(1), rng.normal(1, size=25).round(1)
    curve, labels, scores = (
        roc(null, alternative),
        np.arange(65) >= 40,
        np.append(null, alternative),
    )
    points = np.unique(np.stack([curve.size, curve.power, curve.thresholds]), axis=1)
    assert_allclose(points, roc_curve(labels, scores, drop_intermediate=False), 1e-14)
    assert_allclose(curve.area, roc_auc_score(labels, scores), 1e-14)
    assert roc(null - np.inf, alternative).area == 1


def test_the_roc_of_two_laws_is_exact():
    for d in (0, 1, -3):
        curve = roc(dist.Normal(0, 1), dist.Normal(d, 1))
        assert_allclose(curve.area, stats.norm.cdf(d / 2**0.5), atol=1e-8)
        assert_allclose([curve.size, curve.power], stats.norm.sf(curve.thresholds, [[0], [d]]))
    narrow = roc(dist.Normal(0, 1), dist.Normal(1, 1e-3))
    assert_allclose(narrow.area, stats.norm.cdf(1 / np.hypot(1, 1e-3)), atol=1e-8)
    counts = np.arange(60)
    null, other = stats.poisson(3), stats.poisson(5)
    area = null.pmf(counts) @ (other.sf(counts) + other.pmf(counts) / 2)
    assert_allclose(roc(dist.Poisson(3), dist.Poisson(5)).area, area, 1e-12)


def test_the_matched_filter_is_a_convolution_and_a_test_of_means():
    y, signal = np.random.default_rng(0).normal(size=(2, 34))
    found = matched_filter(y, signal, sigma=2, step=0.1)
    assert_allclose(found.statistic, 0.1 * np.convolve(y, signal[::-1])[33], 1e-13)
    noise = stats.norm(0, 2 / 0.1**0.5)
    assert_allclose(found.log_ratio, np.sum(noise.logpdf(y - signal) - noise.logpdf(y)), 1e-11)
    assert_allclose(found.pvalue, stats.norm.sf(found.statistic, 0, 2 * found.energy**0.5), 1e-13)
    assert_allclose(
        matched_filter(np.full(34, 5.989654 - 2), np.full(34, 8), sigma=10).pvalue, 0.01, 1e-5
    )
    assert matched_filter(y, 0 * signal, check=False).status == Status.DEGENERATE


def test_the_simulated_roc_of_a_matched_filter():
    pulse = np.hanning(16) / np.sqrt(0.25 * np.sum(np.hanning(16) ** 2))
    deflections, count = np.array([0, 0.5, 1, 2, 3]), 100_000

    def run(key):
        y = dist.Normal(deflections[:, None] * pulse, 2).sample(key)
        return jax.vmap(lambda y: matched_filter(y, pulse, step=0.25))(y)

    found = jstat.replicate(run, KEY, count)
    statistics, pvalues = np.asarray(found.statistic).T, np.asarray(found.pvalue).T
    for i, power in enumerate([0.1261, 0.2595, 0.6388, 0.9123], 1):
        assert_rate(pvalues[i] <= 0.05, power)
        curve = roc(statistics[0], statistics[i])
        assert_allclose(np.interp(0.05, curve.size, curve.power), power, atol=0.01)


def test_the_posterior_of_several_hypotheses():
    y, prior = np.array([0.2, 1.5, 0.7]), np.array([2.0, 1, 1])
    laws = [dist.Normal(0, 1), dist.Laplace(1, 1), dist.Uniform(0, 1)]
    joint = prior * [law.pdf(y).prod() for law in (stats.norm, stats.laplace(1), stats.uniform)]
    found = hypothesis_posterior(laws, y, prior=prior)
    assert_allclose(found.probabilities, joint / joint.sum(), 1e-13)
    assert found.choice == joint.argmax()
    far = hypothesis_posterior(laws, 100 + y, prior=prior).log_probabilities
    odds = stats.norm.logpdf(100 + y) - stats.laplace.logpdf(99 + y)
    assert_allclose(far, [np.log(2) + odds.sum(), 0, -np.inf], 1e-13)
    impossible = hypothesis_posterior(laws, y, prior=[0.0, 0, 1], check=False)
    assert (impossible.status, impossible.choice) == (Status.DEGENERATE, -1)


def test_the_most_probable_of_two_means_errs_as_often_as_theory_says():
    laws = [dist.Normal(2, 10), dist.Normal(10, 10)]
    choices = jstat.replicate(
        lambda key: hypothesis_posterior(laws, laws[0].sample(key, 9)).choice, KEY, 100_000
    )
    assert_rate(np.asarray(choices), stats.norm.cdf(-2.4 / 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: neyman_pearson(stats.norm(), dist.Normal()), "null must be a law"),
        (lambda: neyman_pearson(dist.Poisson(1), dist.Normal()), "both be discrete"),
        (lambda: neyman_pearson(dist.Normal([0, 0]), dist.Normal([1, 1, 1])), "does not broadcast"),
        (lambda: neyman_pearson(dist.Normal(), dist.Normal(1), n=2.5), "n must be a positive"),
        (lambda: neyman_pearson(dist.Normal(), dist.Normal(1), n=34, size=5), "size must be"),
        (lambda: neyman_pearson(dist.Normal(), dist.Normal(1), key=0), "key must be one key"),
        (lambda: roc(dist.Normal(), [1, 2]), "both be draws"),
        (lambda: matched_filter([1, 2], [1]), "signal must have the shape"),
        (lambda: hypothesis_posterior([dist.Normal([0, 1])], [[1], [2]]), "y has shape"),
        (lambda: hypothesis_posterior([dist.Normal()], [1], prior=[1, 1]), "prior must have"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
