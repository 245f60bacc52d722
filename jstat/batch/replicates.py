"""Evaluate a program on the keys `fold_in(key, i)`, a chunk at a time."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.batch.chunks import blank, chunk_size, store
from jstat.core.compilation import OPTIONS
from jstat.core.program import Code, Program

# One call runs several chunks, to spread the cost of dispatch, within a bound on its output.
_CHUNKS_PER_CALL = 64
_BYTES_PER_CALL = 2**22
# Every core has a thread of its own, so XLA must not spread an operation over them too.
_OPTIONS = OPTIONS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def map_traced(program: Program, key: Array, count: int, chunk: int | None) -> Any:
    """The stacked values, by one `lax.map` that can be compiled and differentiated."""
    chunk = min(chunk or _chunk_size(program.code, jax.local_devices()[0]), count)
    return _map_traced(program, key, count, chunk)


def map_threaded(program: Program, key: Array, count: int, chunk: int | None) -> Any:
    """The stacked values, from host threads that keep every core or device busy.

    XLA's own threads leave a quarter of the cores idle on small arrays.
    """
    devices = jax.local_devices()
    on_cpu = devices[0].platform == "cpu"
    # On a GPU, one thread keeps the device busy while the other waits on a loop's condition.
    workers = (os.cpu_count() or 1) if on_cpu else 2 * len(devices)
    chunk, most = _plan(program.code, devices[0], chunk)
    chunks = -(-count // chunk)
    span = chunk * min(most, -(-chunks // workers))  # the replicates in one call
    placed = [jax.device_put((program, key), device) for device in devices[:chunks]]
    # Compiling here, not in the workers, keeps the caller's thread-local JAX settings.
    jitted = _jitted_call(program.code, chunk, most)
    compiled = [jitted.lower(*args, np.uint32(0), np.uint32(0)).compile() for args in placed]

    def run(call: int) -> Any:
        start, slot = call * span, call % len(placed)
        limits = np.uint32(start), np.uint32(min(start + span, count))
        return jax.block_until_ready(compiled[slot](*placed[slot], *limits))

    with ThreadPoolExecutor(workers) as pool:
        pieces = list(pool.map(run, range(-(-count // span))))
    # On a CPU, NumPy joins thousands of pieces without compiling. Elsewhere they stay on device.
    if on_cpu:
        return jax.device_put(_join(np, jax.device_get(pieces), span, count))
    return _join_on_device(jax.device_put(pieces, devices[0]), span, count)


def _join(xp: Any, pieces: list[Any], span: int, count: int) -> Any:
    return jax.tree.map(lambda *parts: xp.concatenate([v[:span] for v in parts])[:count], *pieces)


_join_on_device = jax.jit(functools.partial(_join, jnp), static_argnums=(1, 2))


def _chunk(program: Program, key: Array, start: Array, stop: Array | int, chunk: int) -> Any:
    # Padding repeats the last replicate, so it can neither fail nor spoil a gradient.
    index = jnp.minimum(start + jnp.arange(chunk, dtype=jnp.uint32), stop - 1)
    return jax.vmap(lambda i: program(jax.random.fold_in(key, i)))(index)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _map_traced(program: Program, key: Array, count: int, chunk: int) -> Any:
    # With the checkpoint, a gradient keeps one chunk's intermediate values, not all replicates'.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def body(start: Array) -> Any:
        return _chunk(program, key, start, count, chunk)

    values = lax.map(body, jnp.arange(0, count, chunk, dtype=jnp.uint32))
    return jax.tree.map(lambda v: lax.collapse(v, 0, 2)[:count], values)


def _chunk_size(code: Code, device: Any) -> int:
    constants = len(code.jaxpr.invars) - 1
    return chunk_size(code.jaxpr, device, [False] * constants + [True])


@functools.lru_cache(maxsize=64)
def _plan(code: Code, device: Any, chunk: int | None) -> tuple[int, int]:
    """The replicates in a chunk, and the most chunks in a call."""
    chunk = chunk or _chunk_size(code, device)
    size = sum(shape.size * shape.dtype.itemsize for shape in jax.tree.leaves(code.output))
    return chunk, int(np.clip(_BYTES_PER_CALL // max(size * chunk, 1), 1, _CHUNKS_PER_CALL))


@functools.lru_cache(maxsize=64)
def _jitted_call(code: Code, chunk: int, most: int) -> Any:
    """A function for the replicates from `start` to `stop`, so that no count recompiles it."""

    def call(program: Program, key: Array, start: Array, stop: Array) -> Any:
        def fill(i: Array, stacked: Any) -> Any:
            return store(stacked, _chunk(program, key, start + i * chunk, stop, chunk), i * chunk)

        chunks = (stop - start - 1) // chunk + 1
        return lax.fori_loop(np.uint32(0), chunks, fill, blank(code.output, most * chunk))

    return jax.jit(call, compiler_options=_OPTIONS)
