import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.linear_model import Lasso

import jstat
from jstat import FitError, bayes, dist, inference

S, Y = np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([1.0, 2, 2])
LINE = [0.8, 0.6, 6 / 15, -3 / 15, -3 / 15, 4 / 15, -4.810841]


def line(params):
    return dist.Normal(S @ params)


def coin(a, b, successes=7.0):
    prior = dist.Beta(a, b)
    return bayes.quadrature(lambda p: dist.Binomial(10, p), successes, prior=prior)


def mean_of_ten(mean=0.5, scale=1.0, **options):
    prior = dist.Normal(0, scale)
    return bayes.quadrature(dist.Normal, np.full(10, mean), prior=prior, **options)


def shaped(a, b, power, **options):
    """The posterior exp(−(x² − a)² b) / (1 + x²)^power, with a likelihood of 1."""
    a, b, power = np.array([[a], [b], [power]], float)

    def prior(x):
        return -((x**2 - a) ** 2) * b - power * jnp.log1p(x**2)

    return bayes.quadrature(lambda x: dist.Uniform(0, 1), 0.5, prior=prior, **options)


def test_a_beta_posterior():
    found, law = coin(2, 2), stats.beta(9, 5)
    assert_allclose([np.exp(found.log_evidence), found.params], [16 / 143, 9 / 14], 1e-12)
    assert_allclose(found.stderr, law.std(), 1e-12)
    p = np.array([1e-4, 0.5, 0.975])
    assert_allclose(found.quantile(p), law.ppf(p), 1e-8)
    assert_allclose(found.cdf(p), law.cdf(p), atol=1e-9)
    mean, median = bayes.decide("squared", found), bayes.decide("absolute", found)
    assert_allclose([mean.choice, mean.risk], law.stats(), 1e-12)
    risk = integrate.quad(lambda x: abs(x - law.median()) * law.pdf(x), 0, 1, points=[law.median()])
    assert_allclose([median.choice, median.risk], [law.median(), risk[0]], 1e-8)


def test_a_density_that_is_infinite_at_an_end():
    p = np.array([0.01, 0.5, 0.99])
    assert_allclose(coin(0.5, 0.5, 0.0).quantile(p), stats.beta(0.5, 10.5).ppf(p), 1e-7)


@pytest.mark.parametrize(("mean", "scale"), [(0.5, 1), (3e5, 1e6), (1e-9, 1e-9)])
def test_a_normal_posterior_is_found_wherever_it_is(mean, scale):
    found, variance = mean_of_ten(mean, scale), 1 / (10 + scale**-2.0)
    assert_allclose(found.params, 10 * mean * variance, atol=1e-9 * variance**0.5)
    assert_allclose(found.stderr, variance**0.5, 1e-9)


def test_a_composite_hypothesis():
    found = mean_of_ten()
    assert_allclose(found.probability(0.2), 0.800730, atol=5e-7)
    assert_allclose(found.bayes_factor(0.2), 5.53227, atol=5e-6)
    assert np.isnan(found.bayes_factor(9.0))
    # The ratio of two evidences reaches any tail.
    ratio = float(mean_of_ten(lower=9.0).log_evidence) - float(found.log_evidence)
    assert_allclose(ratio, stats.norm(5 / 11, 11**-0.5).logsf(9), 1e-12)


def test_an_asymmetric_loss_moves_the_estimate():
    found = bayes.decide(lambda z, x: jnp.exp(2 * (z - x)) - 2 * (z - x) - 1, mean_of_ten())
    assert_allclose([found.choice, found.risk], [5 / 11 - 1 / 11, 2 / 11], 1e-10)


def test_a_second_narrow_mode_and_heavy_tails():
    found = shaped(25, 1e3, 0)
    assert_allclose([found.params, found.stderr], [0, (25 - 1 / 1e5) ** 0.5], atol=1e-8)
    cauchy = shaped(0, 0, 1)
    assert_allclose(cauchy.log_evidence, np.log(np.pi))
    assert np.isnan([cauchy.params, cauchy.stderr]).all()
    assert_allclose(shaped(0, 0, 3).stderr, 3**-0.5)
    assert np.isnan(shaped(0, 0, 1.5).stderr)
    with pytest.raises(FitError, match="may be improper"):
        shaped(0, 0, 0.5)
    with pytest.raises(FitError, match="no range"):
        shaped(0, 0, 1, lower=1.0, upper=0.0)


def test_a_mirrored_mode_is_found_at_any_distance():
    for a in np.geomspace(1e2, 1e8, 60):
        assert_allclose(shaped(a, 1, 0).cdf(0.0), 1 / 2, 1e-6)


@pytest.mark.parametrize("gap", [1.0, 10.0, 1000.0])
def test_two_narrow_modes_with_heavy_tails(gap):
    centers = np.array([-gap, 3 * gap])

    def prior(x):
        return -jnp.log1p(((x - centers) / 0.01) ** 2)

    found = bayes.quadrature(lambda x: dist.Uniform(0, 1), 0.5, prior=prior)
    evidence = (0.01 * np.pi) ** 2 * stats.cauchy(scale=0.02).pdf(4 * gap)
    assert_allclose([found.params, found.log_evidence], [gap, np.log(evidence)])


def test_two_parameters_in_a_window_that_must_fit():
    def within(start, stop):
        return bayes.quadrature(line, Y, prior=dist.Normal(), window=([start] * 2, [stop] * 2))

    found = within(-5, 6)
    assert_allclose(np.hstack([found.params, np.ravel(found.cov), found.log_evidence]), LINE, 1e-7)
    assert_allclose(found.quantile(0.9), stats.norm.ppf(0.9, LINE[:2], np.sqrt(LINE[2:6:3])))
    assert_allclose(found.expect(jnp.prod), 0.8 * 0.6 - 0.2)
    for window, message in (((-1, 2), "Widen"), ((20, 30), "Widen"), ((-200, 300), "not resolve")):
        with pytest.raises(FitError, match=message):
            within(*window)


def test_the_derivative_of_a_quantile():
    slope = jax.jit(jax.grad(lambda y: mean_of(y).quantile(0.3)))
    mean_of = lambda y: bayes.quadrature(dist.Normal, y, prior=lambda x: -(x**2) / 2)  # noqa: E731
    assert_allclose(slope(1.0), 1 / 2, 1e-7)


def test_the_mode_of_a_beta_and_of_a_flat_prior():
    for a, mode in ((2.0, 2 / 3), (1.0, 0.7)):
        prior = dist.Beta(a, a)
        fit = bayes.laplace(lambda p: dist.Binomial(10, p), 7, 0.5, prior=prior)
        assert_allclose([fit.params, fit.cov[0, 0]], [mode, mode * (1 - mode) / (8 + 2 * a)])


def test_laplace_is_exact_for_a_gaussian_model():
    prior = {"level": dist.Normal(), "slope": lambda slope: dist.Normal().log_prob(slope)}
    init = {"level": 0.0, "slope": 0.0}
    fit = bayes.laplace(lambda p: line(jnp.stack([p["level"], p["slope"]])), Y, init, prior=prior)
    found = np.hstack([fit.params["level"], fit.params["slope"], np.ravel(fit.cov)])
    assert_allclose([*found, fit.log_evidence], LINE, 1e-7)
    for bad, message in (
        (dist.Normal(np.zeros((3, 2))), "more than once"),
        (1.0, "continuous law"),
    ):
        with pytest.raises(ValueError, match=message):
            bayes.laplace(line, Y, [0, 0], prior=bad)


def test_the_mode_under_a_laplace_prior_is_a_lasso():
    s, noise, scale = S[:, 1:], 0.5, 0.25
    found = jstat.lasso(s, Y, noise / (scale * 3), intercept=False).params
    assert_allclose(found, (6 - noise / scale) / 5)
    assert_allclose(found, Lasso(noise / (scale * 3), fit_intercept=False).fit(s, Y).coef_)


def test_many_draws_and_nodes_keep_their_digits_in_float32():
    draws = np.random.default_rng(0).normal(1000, 1, 3_000_000).astype(np.float32)
    found = bayes.decide("squared", draws)
    assert_allclose(found.choice, draws.mean(dtype=float), 2e-7)
    assert_allclose(found.risk, draws.var(dtype=float), 1e-5)
    y = np.full((1, 3), 1000, np.float32)
    found = bayes.quadrature(dist.Normal, y, prior=None, window=(y[0] - 7, y[0] + 7))
    assert_allclose(found.params, 1000, 2e-7)
    assert_allclose(found.cov, np.eye(3), atol=1e-4)


def test_the_median_of_weighted_draws():
    found = bayes.decide("absolute", [5, np.nan, 1, 2], freq_weights=[1, 0, 1, 3])
    assert_allclose([found.choice, found.risk], [2, 4 / 5])


def test_an_alarm_pays_from_one_chance_in_eleven():
    cost = [[0, 10], [1, 0]]
    assert_allclose(bayes.decide(cost, [0.95, 0.05]).risks, [0.5, 0.95])
    assert [bayes.decide(cost, [10, 1 + h]).choice for h in (-1e-9, 1e-9)] == [0, 1]
    with pytest.raises(FitError, match="not negative"):
        bayes.decide(cost, [1.5, -0.5])


@jax.jit
def _bits(means, count, miss):
    def choose(mean):
        laws = [dist.Normal(level, count**-0.5) for level in (0, 1)]
        found = inference.hypothesis_posterior(laws, mean, prior=[0.7, 0.3])
        return found.choice, bayes.decide(jnp.array([[0, miss], [1, 0]]), found).choice

    return jax.vmap(choose)(means)


@pytest.mark.parametrize(
    ("count", "miss", "threshold", "cost"),
    [
        (1, 1, 1.347298, 0.253004),
        (4, 1, 0.711824, 0.138749),
        (16, 1, 0.552956, 0.020505),
        (4, 10, 0.136178, 0.400950),
    ],
)
def test_a_noisy_bit(count, miss, threshold, cost):
    rng = np.random.default_rng(0)
    bits = rng.uniform(size=100_000) < 0.3
    means = np.r_[threshold - 1e-6, threshold + 1e-6, rng.normal(bits, count**-0.5)]
    likeliest, choices = np.asarray(_bits(means, float(count), float(miss)))
    assert choices[:2].tolist() == [0, 1]
    assert np.array_equal(likeliest, choices) == (miss == 1)

    def costs(choices):
        return (choices[2:] != bits) * np.where(bits, miss, 1)

    assert abs(costs(choices).mean() - cost) < 3.5 * stats.sem(costs(choices))
    assert all(costs(means > threshold + h).mean() > costs(choices).mean() for h in (-0.2, 0.2))
