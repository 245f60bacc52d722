"""Seeded goodness-of-fit tests. No test depends on particular draws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jstat import dist

KEY, DRAWS, LEVEL = jax.random.key(7), 200_000, 1e-4
both_dtypes = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@both_dtypes
@pytest.mark.parametrize(
    ("law", "params", "oracle"),
    [
        (dist.Normal, (1, 2), stats.norm(1, 2)),
        (dist.Uniform, (-1, 3), stats.uniform(-1, 4)),
        *[(dist.Gamma, (a, 2), stats.gamma(a, scale=2)) for a in (0.1, 0.9, 1, 3.5, 1e7)],
        *[(dist.StudentT, (df,), stats.t(df)) for df in (0.3, 1, 6, 1e9)],
        (dist.StudentT, (np.inf,), stats.norm()),
    ],
)
def test_continuous_draws_follow_their_law(law, params, oracle, dtype):
    draws = np.asarray(law(*map(dtype, params)).sample(KEY, DRAWS))
    assert draws.dtype == dtype
    assert stats.kstest(draws.astype(float), oracle.cdf).pvalue > LEVEL


@both_dtypes
@pytest.mark.parametrize("rate", [0.01, 2.5, 9.99, 10, 37.2, 3e4, 1e6 + 0.5])
def test_poisson_draws_follow_their_law(rate, dtype):
    draws, oracle = np.asarray(dist.Poisson(dtype(rate)).sample(KEY, DRAWS)), stats.poisson(rate)
    edges = np.unique(oracle.ppf([1e-4, 1e-3, *np.linspace(0.01, 0.99, 30), 0.999]))
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    assert stats.chisquare(observed, DRAWS * np.diff([0, *oracle.cdf(edges), 1])).pvalue > LEVEL


@both_dtypes
def test_poisson_variance_at_a_huge_rate(dtype):
    draws = np.asarray(dist.Poisson(dtype(1e8)).sample(KEY, DRAWS), float)
    assert abs(draws.var() / draws.mean() - 1) < 0.01


def test_each_element_follows_its_own_parameter():
    rates, p = np.array([0, 0.5, 9, 11, 500]), np.array([0, 1e-3, 0.3, 1])
    for law, mean, variance in [
        (dist.Poisson(rates), rates, rates),
        (dist.Gamma(rates[1:]), rates[1:], rates[1:]),
        (dist.Bernoulli(p), p, p * (1 - p)),
        (dist.Bernoulli(logits=stats.logistic.ppf(p)), p, p * (1 - p)),
    ]:
        assert (abs(law.sample(KEY, DRAWS).mean(0) - mean) <= 4 * np.sqrt(variance / DRAWS)).all()


@both_dtypes
def test_normal_tails_and_pairs(dtype):
    draws = np.asarray(dist.Normal(dtype(0)).sample(KEY, (2, 5_000_000)), float)
    edges = np.array([-np.inf, -4.5, -4, -3.5, -3, 0, 3, 3.5, 4, 4.5, np.inf])
    expected = draws.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > LEVEL
    # The two rows are the two halves of each Box-Muller pair.
    cells = np.histogram2d(*stats.norm.cdf(draws[:, :500_000]), bins=12, range=[[0, 1]] * 2)[0]
    assert stats.chisquare(cells.ravel()).pvalue > LEVEL


def test_tiny_gamma_draws_stay_in_the_support():
    law = dist.Gamma(np.float32(0.01))
    assert np.isfinite(law.log_prob(law.sample(KEY, 1000))).all()


@pytest.mark.parametrize("shape", [0.4, 3.0])
def test_gamma_draws_are_differentiable_in_the_shape(shape):
    slopes = jax.jacfwd(lambda a: jnp.log(dist.Gamma(a).sample(KEY, 50_000)))(shape)
    exact = stats.loggamma(shape).var()  # d/da E log X = ψ′(a), which is also Var log X
    assert_allclose(slopes.mean(), exact, atol=4 * slopes.std() / np.sqrt(len(slopes)))
