"""Evaluate a program on the keys `fold_in(key, i)`, a chunk at a time."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.batch.chunks import chunk_size
from jstat.core.program import Code, Program

# One call runs several chunks, to spread the cost of dispatch, within a bound on its output.
_CHUNKS_PER_CALL = 64
_BYTES_PER_CALL = 2**22
# By default, XLA leaves half of each AVX-512 register unused.
_COMPILER_OPTIONS = {"cpu": {"xla_cpu_prefer_vector_width": 512}}


def map_traced(program: Program, key: Array, count: int, chunk: int | None) -> Any:
    """The stacked values, by one `lax.map` that can be compiled and differentiated."""
    chunk = min(chunk or chunk_size(program.code.jaxpr, jax.local_devices()[0]), count)
    return _map_traced(program, key, count, chunk)


def map_threaded(program: Program, key: Array, count: int, chunk: int | None) -> Any:
    """The stacked values, from host threads that keep every core or device busy.

    XLA's own threads leave a quarter of the cores idle on small arrays.
    """
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        devices, workers = devices[:1], os.cpu_count() or 1
    else:
        workers = 2 * len(devices)  # one computes while the other copies results back
    chunk, most = _plan(program.code, devices[0], chunk)
    chunks = -(-count // chunk)
    per_call = min(most, -(-chunks // workers))
    placed = [jax.device_put((program, key), device) for device in devices[:chunks]]
    # Compiling here, not in the workers, keeps the caller's thread-local JAX settings.
    jitted = _jitted_call(program.code, chunk, most, devices[0].platform)
    compiled = [jitted.lower(*args, np.uint32(0), np.uint32(0)).compile() for args in placed]

    shapes, structure = jax.tree.flatten(program.code.output)
    stacked = [np.empty((count, *shape.shape), shape.dtype) for shape in shapes]

    def run(call: int) -> None:
        start, slot = call * per_call * chunk, call % len(placed)
        stop = min(start + per_call * chunk, count)
        values = compiled[slot](*placed[slot], np.uint32(start), np.uint32(stop))
        for target, value in zip(stacked, jax.device_get(values), strict=True):
            target[start:stop] = value.reshape(most * chunk, *target.shape[1:])[: stop - start]

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(run, range(-(-chunks // per_call))))
    return jax.tree.unflatten(structure, jax.device_put(stacked))


def _chunk(program: Program, key: Array, start: Array, stop: Array | int, chunk: int) -> Any:
    # Padding repeats the last replicate, so it can neither fail nor spoil a gradient.
    index = jnp.minimum(start + jnp.arange(chunk, dtype=jnp.uint32), stop - 1)
    return jax.vmap(lambda i: program(jax.random.fold_in(key, i)))(index)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _map_traced(program: Program, key: Array, count: int, chunk: int) -> Any:
    # With the checkpoint, a gradient keeps one chunk's intermediate values, not all replicates'.
    body = jax.checkpoint(
        lambda start: _chunk(program, key, start, count, chunk), prevent_cse=False
    )
    values = lax.map(body, jnp.arange(0, count, chunk, dtype=jnp.uint32))
    return jax.tree.map(lambda v: lax.collapse(v, 0, 2)[:count], values)


@functools.lru_cache(maxsize=64)
def _plan(code: Code, device: Any, chunk: int | None) -> tuple[int, int]:
    """The replicates in a chunk, and the most chunks in a call."""
    chunk = chunk or chunk_size(code.jaxpr, device)
    size = sum(shape.size * shape.dtype.itemsize for shape in jax.tree.leaves(code.output))
    return chunk, int(np.clip(_BYTES_PER_CALL // max(size * chunk, 1), 1, _CHUNKS_PER_CALL))


@functools.lru_cache(maxsize=64)
def _jitted_call(code: Code, chunk: int, most: int, platform: str) -> Any:
    """A function for the replicates from `start` to `stop`, so that no count recompiles it."""

    def call(program: Program, key: Array, start: Array, stop: Array) -> list[Array]:
        def fill(i: Array, buffers: list[Array]) -> list[Array]:
            values = jax.tree.leaves(_chunk(program, key, start + i * chunk, stop, chunk))
            pairs = zip(buffers, values, strict=True)
            return [lax.dynamic_update_index_in_dim(into, v, i, 0) for into, v in pairs]

        shapes = jax.tree.leaves(code.output)
        buffers = [jnp.zeros((most, chunk, *v.shape), v.dtype) for v in shapes]
        return lax.fori_loop(np.uint32(0), (stop - start - 1) // chunk + 1, fill, buffers)

    return jax.jit(call, compiler_options=_COMPILER_OPTIONS.get(platform))
