import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jstat
from jstat import dist

KEY = jax.random.key(3)


def draws(key):
    laws = dist.Normal(), dist.Gamma(0.7), dist.Poisson(np.array([3.0, 50]))
    return {"law": [law.sample(key, 5) for law in laws], "bits": jax.random.bits(key)}


def assert_same(found, expected):
    jax.tree.map(lambda a, b: assert_allclose(a, b, 1e-14), found, expected)
    assert_array_equal(found["bits"], expected["bits"])


def test_replicate_i_is_the_same_whatever_the_chunks_threads_or_transform(monkeypatch):
    one = jax.jit(draws)
    each = [one(jax.random.fold_in(KEY, i)) for i in range(203)]
    expected = jax.tree.map(lambda *values: np.stack(values), *each)
    for chunk, threads in [(None, 2), (1, 1), (7, 1), (7, 5)]:
        monkeypatch.setattr(os, "cpu_count", lambda threads=threads: threads)
        assert_same(jstat.replicate(draws, KEY, 203, chunk=chunk), expected)
    assert_same(jax.jit(lambda key: jstat.replicate(draws, key, 203, chunk=7))(KEY), expected)
    assert_same(jstat.replicate(draws, KEY, 1), jax.tree.map(lambda v: v[:1], expected))


def test_one_compilation_serves_every_key_count_and_closed_over_array(compilations):
    def run(seed, replicates):
        shift = np.full(2, float(seed))
        return jstat.replicate(
            lambda key: shift + jax.random.uniform(key), jax.random.key(seed), replicates
        )

    # On a GPU, each new count compiles the small step that joins the results.
    run(0, 10 if jax.default_backend() == "cpu" else 40_001)
    compilations.clear()
    values = np.asarray(run(5, 40_001))
    assert not compilations
    assert values.shape == (40_001, 2)
    assert_allclose(values.mean(), 5.5, atol=0.01)


def test_a_changed_variable_is_seen_by_the_next_call():
    settings = {}

    def fn(key):
        return settings["scale"] * jnp.ones(settings["n"])

    for n, scale in [(2, 1.0), (2, 3.0), (4, 3.0)]:
        settings.update(n=n, scale=scale)
        assert_array_equal(jstat.replicate(fn, KEY, 3), np.full((3, n), scale))


def test_gradient_and_vmap_through_replicates():
    def mean_square(scale):
        return jnp.mean(jstat.replicate(dist.Normal(0, scale).sample, KEY, 1001) ** 2)

    unit = mean_square(1.0)
    assert_allclose(jax.grad(mean_square)(3.0), 6 * unit, 1e-12)
    assert_allclose(jax.vmap(mean_square)(jnp.array([1.0, 2])), [unit, 4 * unit], 1e-12)


def test_fits_and_keys_are_stacked():
    x = np.arange(4.0)
    fits = jstat.replicate(lambda key: jstat.ols(x, dist.Normal(x).sample(key)), KEY, 9)
    slope, intercept = np.polyfit(x, dist.Normal(x).sample(jax.random.fold_in(KEY, 8)), 1)
    assert_allclose(fits.params[8], [intercept, slope], 1e-12)
    assert jstat.replicate(lambda key: key, KEY, 3)[2] == jax.random.fold_in(KEY, 2)


def test_the_callers_jax_settings_reach_the_threads():
    with jax.enable_x64(False):
        assert jstat.replicate(dist.Normal().sample, KEY, 600).dtype == np.float32


def test_several_devices_give_the_same_draws():
    program = """
import jax, jstat
print(jstat.replicate(jax.random.bits, jax.random.key(3), 5000).sum() % 2**32)
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, timeout=200
    )
    expected = jax.vmap(lambda i: jax.random.bits(jax.random.fold_in(KEY, i)))(jnp.arange(5000))
    assert int(done.stdout) == expected.sum() % 2**32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replicates": 0}, "replicates must be a positive integer"),
        ({"replicates": 1e5}, "replicates must be a positive integer"),
        ({"replicates": 2**32}, "replicates must be at most"),
        ({"chunk": -1}, "chunk must be a positive integer"),
        ({"key": 0}, "key must be one key"),
        ({"key": jax.random.key(0, impl="rbg")}, "key must be a threefry key"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        jstat.replicate(**{"fn": draws, "key": KEY, "replicates": 3} | arguments)
