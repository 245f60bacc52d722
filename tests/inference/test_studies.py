"""Estimators' sampling distributions against theory, to four Monte Carlo errors."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

import jstat
from jstat import dist, inference

KEY = jax.random.key(3)


def run(law, n, methods, truth, replicates=40_000):
    simulate = functools.partial(law.sample, shape=n)
    return jstat.study(simulate, methods, key=KEY, replicates=replicates, truth=truth)


def agrees(study, measure, method, expected, slack=0):
    value, error = map(np.asarray, study.measure(measure, method))
    assert not study.failures(method)
    assert (abs(value - expected) <= 4 * error + slack * np.abs(expected)).all(), (value, expected)


def test_which_normal_estimators_attain_the_bound():
    def estimates(y):
        known = inference.fit_law(dist.Normal, y, fixed={"loc": 1}).params["scale"] ** 2
        return jnp.stack([y.mean(), known, y.var(ddof=1)])

    bound = jstat.cramer_rao(lambda p: dist.Normal(p[0], jnp.sqrt(p[1])), [1, 4], n=10)
    assert_allclose(bound.stderr**2, [4 / 10, 32 / 10], 1e-13)
    study = run(dist.Normal(1, 2), 10, {"all": estimates}, [1, 4, 4])
    agrees(study, "bias", "all", 0)
    agrees(study, "variance", "all", [*bound.stderr**2, 32 / 9])


def test_bernoulli_and_exponential_means_are_efficient():
    for family, name, truth in [(dist.Bernoulli, "p", 0.3), (dist.Exponential, "scale", 2.0)]:
        methods = {"ml": lambda y, f=family, name=name: inference.fit_law(f, y).params[name]}
        study = run(family(truth), 20, methods, truth)
        agrees(study, "bias", "ml", 0)
        agrees(study, "variance", "ml", jstat.cramer_rao(family, truth, n=20).cov[0, 0])


def test_gamma_by_moments_and_by_maximum_likelihood():
    def gamma(p):
        return dist.Gamma(p[0], p[1])

    truth = [2, 3]
    methods = {
        "moments": lambda y: inference.method_of_moments(gamma, y, truth),
        "ml": lambda y: jstat.mle(gamma, y, truth),
    }
    study, bound = run(gamma(truth), 1000, methods, truth, 10_000), jstat.cramer_rao(gamma, truth)
    assert_allclose(bound.stderr**2, [6.90, 20.02], atol=0.005)
    # The limits hold up to terms of order 1/n.
    agrees(study, "variance", "moments", np.array([12, 31.5]) / 1000, slack=0.02)
    agrees(study, "variance", "ml", bound.stderr**2 / 1000, slack=0.01)
    agrees(study, "coverage", "ml", 0.95)


def test_taxi_numbers_beat_the_rate_of_regular_estimators():
    def largest(y):
        return inference.fit_law(dist.Uniform, jnp.abs(y), fixed={"low": 0}).params["high"]

    for n in (10, 40):
        methods = {
            "max": largest,
            "unbiased": lambda y, n=n: largest(y) * (n + 1) / n,
            "2 mean": lambda y: 2 * jnp.abs(y).mean(),
        }
        study = run(dist.Uniform(0 if n == 10 else -1, 1), n, methods, 1)
        agrees(study, "mean", "max", n / (n + 1))
        agrees(study, "mse", "max", 2 / ((n + 1) * (n + 2)))
        agrees(study, "bias", "unbiased", 0)
        agrees(study, "mse", "unbiased", 1 / (n * (n + 2)))
        agrees(study, "mse", "2 mean", 1 / (3 * n))


def test_the_true_size_of_the_likelihood_ratio_test_in_a_small_sample():
    def test(y):
        fits = (inference.fit_law(dist.Normal, y, fixed=fixed) for fixed in (None, {"loc": 0}))
        return inference.likelihood_ratio_test(*fits)

    agrees(run(dist.Normal(), 10, {"lr": test}, None), "rejection_rate", "lr", 0.0703)
