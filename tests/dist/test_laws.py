"""Densities, tails, quantiles and moments against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from jstat import dist

LAWS = [
    (dist.Normal(1.5, 2), stats.norm(1.5, 2)),
    (dist.Uniform(-1, 3), stats.uniform(-1, 4)),
    (dist.Gamma(0.4, 3), stats.gamma(0.4, scale=3)),
    (dist.Gamma(1, 2), stats.expon(scale=2)),
    (dist.Gamma(25, 0.1), stats.gamma(25, scale=0.1)),
    (dist.StudentT(4.5, loc=1, scale=2), stats.t(4.5, 1, 2)),
    (dist.StudentT(np.inf), stats.norm()),
    (dist.Bernoulli(0.35), stats.bernoulli(0.35)),
    (dist.Bernoulli(logits=1.2), stats.bernoulli(special.expit(1.2))),
    (dist.Poisson(3.5), stats.poisson(3.5)),
    (dist.Poisson(400), stats.poisson(400)),
    (dist.Laplace(1, 2), stats.laplace(1, 2)),
    (dist.LogNormal(0.5, 0.7, shift=-1), stats.lognorm(0.7, -1, np.exp(0.5))),
    (dist.Weibull(1.7, 2), stats.weibull_min(1.7, scale=2)),
    (dist.Exponential(3), stats.expon(scale=3)),
    (dist.ChiSquared(3), stats.chi2(3)),
    (dist.ChiSquared(3, nc=2), stats.ncx2(3, 2)),
    (dist.Maxwell(2), stats.maxwell(scale=2)),
    (dist.Beta(2, 0.7), stats.beta(2, 0.7)),
    (dist.F(3, 10), stats.f(3, 10)),
    (dist.Binomial(12, 0.3), stats.binom(12, 0.3)),
    (dist.NegativeBinomial(4, 2), stats.nbinom(2, 1 / 3)),
]
POINTS = np.array([-1e3, -7, -1, -0.2, 0, 0.5, 1, 2, 2.5, 3, 12, 380, 1e3])
each_law = pytest.mark.parametrize(("law", "oracle"), LAWS, ids=[repr(law) for law, _ in LAWS])


@each_law
def test_density_tails_and_moments(law, oracle):
    log_prob = oracle.logpdf if hasattr(oracle, "logpdf") else oracle.logpmf
    assert_allclose(law.log_prob(POINTS), log_prob(POINTS), 1e-12)
    assert_allclose(law.cdf(POINTS), oracle.cdf(POINTS), 1e-11, 1e-300)
    assert_allclose(law.sf(POINTS), oracle.sf(POINTS), 1e-11, 1e-300)
    assert_allclose([law.mean, law.variance], [oracle.mean(), oracle.var()], 1e-14)


@each_law
def test_quantiles(law, oracle):
    p = np.array([1e-9, 0.01, 0.3, 0.5, 0.8, 0.999])
    assert_allclose(law.ppf(p), oracle.ppf(p), 1e-11)
    # SciPy's isf for F goes through 1 − p, so it is given a p for which that is exact.
    assert_allclose(law.isf(1 - (1 - p)), oracle.isf(1 - (1 - p)), 1e-11)
    ends = np.array([0, 1, -0.1, 1.1, np.nan, np.inf])
    assert_array_equal(law.ppf(ends), [*oracle.support(), *[np.nan] * 4])
    assert_array_equal(law.isf(ends), [*oracle.support()[::-1], *[np.nan] * 4])


@each_law
def test_infinite_and_missing_arguments(law, oracle):
    x = np.array([-np.inf, np.inf, np.nan])
    assert_array_equal(law.cdf(x), [0, 1, np.nan])
    assert_array_equal(law.sf(x), [1, 0, np.nan])
    assert_array_equal(law.log_prob(x), [-np.inf, -np.inf, np.nan])


def test_poisson_quantiles_undo_its_tails():
    law, k = dist.Poisson(20), np.arange(45.0)
    assert_array_equal(law.ppf(law.cdf(k)), k)
    assert_array_equal(law.isf(law.sf(k)), k)


def test_degenerate_discrete_laws():
    assert_array_equal(dist.Poisson(0).log_prob([0, 1]), [0, -np.inf])
    assert_array_equal(dist.Bernoulli(1.0).log_prob([0, 1]), [-np.inf, 0])
    assert_array_equal(dist.Bernoulli(logits=-np.inf).log_prob([0, 1]), [0, -np.inf])


@pytest.mark.parametrize(
    "law",
    [
        dist.Normal([0, 0, np.nan], [0, -1, 1]),
        dist.Uniform([1, 2, 0], [1, 1, np.inf]),
        dist.Gamma([0, 1, np.inf], [1, -1, 1]),
        dist.StudentT([0, -2, np.nan]),
        dist.Bernoulli([-0.1, 1.1, np.nan]),
        dist.Poisson([-1, np.nan, np.inf]),
    ],
    ids=lambda law: type(law).__name__,
)
def test_invalid_parameters_give_nan(law):
    found = [method(0.5) for method in (law.log_prob, law.cdf, law.sf, law.ppf, law.isf)]
    assert np.isnan([*found, law.mean, law.variance, law.sample(jax.random.key(0))]).all()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="do not broadcast"):
        dist.Normal(np.zeros(3), np.ones(2))
    with pytest.raises(ValueError, match="exactly one of p and logits"):
        dist.Bernoulli(0.5, logits=0.0)
    with pytest.raises(ValueError, match="rate must hold real numbers"):
        dist.Poisson("3")
    with pytest.raises(AttributeError, match="cannot be changed"):
        dist.Normal().loc = 1


def test_shapes_and_dtypes():
    law = dist.Normal(jnp.zeros(3, jnp.float32), 2)
    assert law.sample(jax.random.key(0), (4, 2)).shape == (4, 2, 3)
    assert law.variance.shape == (3,)
    assert law.sample(jax.random.key(0)).dtype == law.cdf(1).dtype == np.float32
    assert dist.Poisson(2.0).log_prob(np.float32(1)).dtype == np.float32
    assert dist.Poisson(2).log_prob(np.arange(3)).dtype == np.float64


def test_a_law_keeps_its_values_when_the_callers_array_changes():
    loc = np.zeros(2)
    law = dist.Normal(loc)
    loc += 1
    assert_array_equal(law.mean, [0, 0])


def test_derivatives_at_the_edge_of_the_support():
    assert jax.grad(lambda rate: dist.Poisson(rate).cdf(0))(0.0) == -1
    assert jax.grad(dist.Gamma(1, 2).cdf)(0.0) == 0.5
    assert jax.grad(dist.Gamma(1, 2).log_prob)(0.0) == -0.5
    for law in (dist.Normal, dist.Uniform, dist.Gamma):
        assert jax.grad(lambda b, law=law: law(1, b).cdf([-np.inf, np.inf]).sum())(2.0) == 0
