"""Evaluate a program on the keys `fold_in(key, i)`, or with no key on i, a chunk at a time."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.batch.chunks import chunk_size
from jstat.core.program import Code, Program


def map_traced(program: Program, key: Array | None, count: int, chunk: int | None) -> Any:
    """The stacked values, by one `lax.map` that can be compiled and differentiated."""
    chunk = min(chunk or default_chunk(program.code, jax.local_devices()[0]), count)
    return _map_traced(program, key, count, chunk)


def run_chunk(
    program: Program, key: Array | None, start: Array, stop: Array | int, chunk: int
) -> Any:
    """The values of the replicates from `start` on."""
    # Padding repeats the last replicate, so it can neither fail nor spoil a gradient.
    index = jnp.minimum(start + jnp.arange(chunk, dtype=jnp.uint32), stop - 1)
    return jax.vmap(lambda i: program(i if key is None else jax.random.fold_in(key, i)))(index)


def default_chunk(code: Code, device: Any) -> int:
    """How many replicates to vectorize at once."""
    constants = len(code.jaxpr.invars) - 1
    return chunk_size(code.jaxpr, device, [False] * constants + [True])


@functools.partial(jax.jit, static_argnums=(2, 3))
def _map_traced(program: Program, key: Array | None, count: int, chunk: int) -> Any:
    # With the checkpoint, a gradient keeps one chunk's intermediate values, not all replicates'.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def body(start: Array) -> Any:
        return run_chunk(program, key, start, count, chunk)

    values = lax.map(body, jnp.arange(0, count, chunk, dtype=jnp.uint32))
    return jax.tree.map(lambda v: lax.collapse(v, 0, 2)[:count], values)
