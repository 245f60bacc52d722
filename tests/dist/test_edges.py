"""Where a quotient underflows, a sum cancels or a parameter is at the end of its range."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from jstat import dist
from tests.dist.cases import INF, NAN, once

f32, KEY = np.float32, jax.random.key(0)


def test_quantiles_of_a_table_with_rare_outcomes():
    def found():
        law, rare = dist.Categorical([1e-4, 1 - 2e-4, 1e-4]), dist.Categorical([1e-20, 1, 1e-20])
        k = np.arange(2)
        ends = rare.ppf(1e-30), rare.isf(1 - 2**-53), rare.isf(1e-30)
        return *law.ppf(law.cdf(k)), *law.isf(law.sf(k)), *ends

    assert_array_equal(once(found), [0, 1, 0, 1, 0, 1, 2])


def test_count_quantiles_near_one():
    found = once(dist.Poisson(f32(1e6)).ppf, f32(1 - 1e-7))
    assert_array_equal(found, stats.poisson(1e6).isf(2.0**-23))
    # The sf of 29 rounds to this level, and that of 30 is the first below it.
    assert once(dist.Poisson(100.0).isf, 1 - 2**-53) in (29, 30)


def test_a_quotient_that_underflows():
    def found(x):
        gamma, maxwell = dist.Gamma(0.001, 2), dist.Maxwell(1e170)
        tails = gamma.cdf(x), dist.Exponential(1e170).log_cdf(x), maxwell.log_cdf(1.0)
        return gamma.log_prob(x), *tails

    x, ten = 2.3e-308, np.log(1e170)
    lower = 0.001 * (np.log(x) - np.log(2)) - special.gammaln(1.001)
    cube = np.log(2 / np.pi) / 2 - np.log(3) - 3 * ten
    expected = lower + np.log(0.001) - np.log(x), np.exp(lower), np.log(x) - ten, cube
    assert_allclose(once(found, x), expected, 1e-13)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (f32, 1e-5)])
def test_the_upper_tail_of_a_tiny_shape(dtype, tolerance):
    a = np.array([1e-17, 1e-5, 0.09, 0.11], dtype)
    assert_allclose(once(dist.Gamma(a).sf, 0.5), special.gammaincc(a.astype(float), 0.5), tolerance)


def test_float32_parameters_stay_valid_when_widened():
    def found(x):
        table, rough = dist.Categorical(f32([0.6, 0.3, 0.1])), dist.Categorical(f32([0.5, 0.5003]))
        pair = dist.MultivariateNormal([0, 0], f32([[1, 0.6], [0.6000001, 1]]))
        return table.log_prob(x[0]), rough.cdf(0) + rough.sf(0), pair.log_prob(x)

    assert_allclose(once(found, np.zeros(2)), [np.log(0.6), 1, -np.log(1.6 * np.pi)], 1e-6)
    assert np.isnan(once(lambda: dist.Categorical([0.5, 0.5003]).mean))


def test_counts_at_the_top_of_the_range():
    rate = f32([1e38, 3e38])
    assert_allclose(once(lambda: dist.Poisson(rate).sample(KEY)), rate, 1e-6)
    draws = once(lambda: dist.NegativeBinomial(rate[1], 1).sample(KEY, 50))
    assert 1e30 < draws.min() < draws.max() == INF


def test_two_derivatives_at_an_edge():
    rows = [
        (lambda r: dist.Poisson(r).log_cdf(0), -1, 0),
        (lambda p: dist.Binomial(10, p).log_cdf(0), -10, -10),
        (lambda p: dist.Binomial(10, 1 - p).cdf(8), 0, 90),
        (lambda p: dist.Bernoulli(p).log_cdf(0), -1, -1),
        (lambda p: dist.Categorical([1 - p, p]).log_cdf(0), -1, -1),
        (lambda m: dist.NegativeBinomial(m, 2).sf(0), 1, -1.5),
        (lambda m: dist.NegativeBinomial(m, 2).expect(jnp.square), 1, 3),
        (dist.Exponential(2).cdf, 0.5, -0.25),
        (dist.Weibull(2, 1).log_sf, 0, -2),
        (dist.Beta(1, 3).cdf, 3, -6),
        (dist.F(2, 4).cdf, 1, -1.5),
        (dist.Uniform(0, 2).log_sf, -0.5, -0.25),
        (lambda r: dist.Poisson(r).kl_divergence(dist.Poisson(1)), NAN, NAN),
        (lambda p: dist.Bernoulli(p).kl_divergence(dist.Bernoulli(0.5)), NAN, NAN),
        (lambda p: _from_fair([1 - p, p, 0]), NAN, NAN),
        (lambda p: _from_fair([0.5 - p, 0.5 + p, 0]), 0, 4),
        (lambda s: dist.Weibull(200 + s, 1).sf(100.0), 0, 0),
    ]

    def both(x):
        return [jax.jvp(jax.grad(fn), (x,), (1.0,)) for fn, *_ in rows]

    assert_allclose(once(both, 0.0), [row[1:] for row in rows], 1e-12, 1e-14)


def _from_fair(p):
    return dist.Categorical(p).kl_divergence(dist.Categorical(logits=np.zeros(3)))


def test_divergences_of_nearby_laws():
    def found(p, q, a, b):
        return [
            dist.Bernoulli(p).kl_divergence(dist.Bernoulli(q)),
            dist.Binomial(1000, p).kl_divergence(dist.Binomial(1000, q)) / 1000,
            dist.Categorical([p, 1 - p]).kl_divergence(dist.Categorical([q, 1 - q])),
            dist.Bernoulli(logits=a).kl_divergence(dist.Bernoulli(logits=b)),
            dist.Weibull(a).kl_divergence(dist.Weibull(b)),
            dist.Gamma(a).kl_divergence(dist.Gamma(b)),
        ]

    args = 0.25, 0.25 + 2**-30, 2.0, 2 + 1e-8
    with mp.workdps(50):
        p, q, a, b = map(mp.mpf, args)
        coin = p * mp.log(p / q) + (1 - p) * mp.log((1 - p) / (1 - q))
        odds = mp.log((1 + mp.e**b) / (1 + mp.e**a)) - (b - a) / (1 + mp.e**-a)
        weibull = mp.gamma(1 + b / a) - 1 - mp.log(b / a) + mp.euler * (b / a - 1)
        gamma = (a - b) * mp.psi(0, a) + mp.loggamma(b) - mp.loggamma(a)
    assert_allclose(once(found, *args), np.array([*[coin] * 3, odds, weibull, gamma], float), 1e-12)


def test_a_law_narrower_than_the_floats_has_no_expectation():
    scale = f32([1e-5, 1e-4, 2e-4, 3e-4, 1e-3])
    assert np.isnan(once(dist.Normal(1e4, scale).kl_divergence, dist.Laplace(1e4, scale))).all()


def test_a_rate_of_zero_has_no_finite_information_beside_a_large_one():
    def rows(rate):
        law, change = jax.jvp(dist.Poisson, (rate,), (f32([1, 1e4]),))
        return law.whiten(change)[0]

    assert_array_equal(once(rows, f32([0, 0.25])), [INF, 2e4])


def test_values_far_outside_the_usual_range():
    def found(t):
        law = dist.StudentT(INF)
        return dist.LogNormal(-500, 27).variance, law.log_sf(t), law.log_prob(t), law.cdf(t)

    assert_allclose(once(found, 1e20), [np.exp(458), -5e39, -5e39, 1], 1e-12)
    assert np.isnan(once(dist.StudentT(5, nc=1e20).log_prob, 2e20))


def test_bad_keys_and_shapes_are_named():
    for key in (0, jax.random.split(KEY)):
        with pytest.raises(ValueError, match="key must be one key"):
            dist.Normal().sample(key, 3)
    with pytest.raises(ValueError, match="shape must hold whole numbers"):
        dist.Normal().sample(KEY, None)
