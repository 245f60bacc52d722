"""Seeded goodness-of-fit tests. No test depends on particular draws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jstat import dist
from jstat.dist.samplers.lanes import threefry
from tests.dist.cases import each, once

KEY, DRAWS, LEVEL = jax.random.key(7), 100_000, 1e-4
CUTS = np.array([1e-4, 1e-3, *np.linspace(0.01, 0.99, 30), 0.999, 0.9999])
both_dtypes = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def fit(draws, oracle):
    """The p-value of a χ² test, on cells that reach into both tails."""
    info = np.finfo(draws.dtype)
    edges = np.unique(oracle.ppf(CUTS).astype(draws.dtype))
    edges = edges[
        (edges < oracle.support()[1] * (1 - 99 * info.eps)) & (abs(edges) > 9 * info.tiny)
        | (edges == 0) & hasattr(oracle, "pmf")
    ]
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    expected = len(draws) * np.diff([0, *oracle.cdf(edges.astype(float)), 1])
    return stats.chisquare(observed, expected).pvalue


@both_dtypes
@each(apart_from=["ChiSquared", "Binomial by logits"])
@pytest.mark.sweep
def test_draws_follow_their_law(case, dtype):
    rows = np.array([*case.valid, *case.extreme, *case.invalid], dtype)
    with jax.enable_x64(dtype == np.float64):
        draws = once(lambda v: case.law(*v).sample(KEY, DRAWS), rows.T)
    assert draws.dtype == dtype
    assert np.isnan(draws[:, -len(case.invalid) :]).all()
    for params, column in zip(rows[: -len(case.invalid)], draws.T, strict=False):
        assert np.isfinite(column).all()
        assert fit(column, case.oracle(*params.astype(float))) > LEVEL, params


@both_dtypes
def test_poisson_variance_at_a_huge_rate(dtype):
    draws = once(lambda v: dist.Poisson(v).sample(KEY, 200_000), dtype(1e8)).astype(float)
    assert abs(draws.var() / draws.mean() - 1) < 0.01


@both_dtypes
@pytest.mark.parametrize("outcomes", [5, 70])
def test_categorical_draws(outcomes, dtype):
    p = np.random.default_rng(0).uniform(size=(2, outcomes)) * (np.arange(outcomes) % 4 > 0)
    p /= p.sum(1, keepdims=True)
    law = dist.Categorical(p.astype(dtype), values=-np.arange(outcomes))
    for chances, draws in zip(p, once(lambda: law.sample(KEY, DRAWS)).T, strict=True):
        counts = np.bincount(-draws.astype(int), minlength=outcomes)
        assert stats.chisquare(counts[chances > 0], DRAWS * chances[chances > 0]).pvalue > LEVEL


@both_dtypes
def test_normal_tails_and_pairs(dtype):
    draws = np.asarray(dist.Normal(dtype(0)).sample(KEY, (2, 2_500_000)), float)
    edges = np.array([-np.inf, -4.5, -4, -3.5, -3, 0, 3, 3.5, 4, 4.5, np.inf])
    expected = draws.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > LEVEL
    # The two rows are the two halves of each Box-Muller pair.
    cells = np.histogram2d(*stats.norm.cdf(draws[:, :500_000]), bins=12, range=[[0, 1]] * 2)[0]
    assert stats.chisquare(cells.ravel()).pvalue > LEVEL


def test_draws_do_not_depend_on_the_batch():
    def draws(key, mean):
        return dist.NegativeBinomial(mean, 0.8).sample(key, 45)

    keys, means = jax.random.split(KEY, 3), np.array([2.0, 30.0])
    nested = jax.vmap(jax.vmap(draws, (None, 0)), (0, None))
    alone = jax.vmap(lambda mean: jax.lax.map(lambda key: draws(key, mean), keys), out_axes=1)
    assert_array_equal(once(nested, keys, means), once(alone, means))


def test_the_cipher_is_threefry():
    words, counters = jax.random.key_data(KEY), jnp.arange(10, dtype=jnp.uint32)
    found = once(lambda: threefry((words[0], words[1]), counters[:5], counters[5:]))
    assert_array_equal(np.ravel(found), threefry_2x32(words, counters))


def test_other_keys_and_empty_samples():
    law = dist.Uniform()
    for key in (jax.random.PRNGKey(0), jax.random.key(0, impl="rbg")):
        assert_allclose(once(lambda key: law.sample(key, DRAWS), key).mean(), 0.5, atol=0.004)
    assert dist.Gamma(2).sample(KEY, (0, 3)).shape == (0, 3)


def test_tiny_draws_stay_in_the_support():
    law = dist.Beta(np.float32(0.01), 0.01)
    assert np.isfinite(once(lambda: law.log_prob(law.sample(KEY, 1000)))).all()
