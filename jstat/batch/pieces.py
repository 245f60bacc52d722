"""Replicates in pieces, from calls that are sharded over the local devices.

Host threads make the calls, since XLA's own leave a quarter of the cores idle on small arrays.
"""

import collections
import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jstat.batch.chunks import blank, store
from jstat.batch.replicates import default_chunk, map_traced, run_chunk
from jstat.core.compilation import OPTIONS, is_eager
from jstat.core.program import Code, Program

# A piece is several chunks, to spread the cost of dispatch, within a bound on its output. Small
# chunks are those of slow replicates, so they get fewer.
_CHUNKS_PER_PIECE, _CHUNKS_PER_MEMBER = 64, 4
_BYTES_PER_PIECE = 2**22
_CALLS_AHEAD = 4
# Every core has a thread of its own, so XLA must not spread an operation over them too.
_OPTIONS = OPTIONS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}

Piece = tuple[int, Any]  # how many replicates it has, and their values, which are padded


class Plan(NamedTuple):
    """How to cut the replicates: the number in a chunk, in a piece, and in a padded piece."""

    chunk: int
    span: int
    size: int

    @classmethod
    def of(cls, code: Code, count: int, chunk: int | None, hosts: int = 1) -> Self:
        """The plan that gives every core of the `hosts` some of `count` replicates."""
        chunk, most = _sizes(code, jax.local_devices()[0], chunk)
        lanes = hosts * _workers() * jax.local_device_count()
        return cls(chunk, chunk * min(most, -(-count // (chunk * lanes))), chunk * most)


def map_replicates(program: Program, key: Array | None, count: int, chunk: int | None) -> Any:
    """The stacked values: from every core or device if the call is eager, or else by one map."""
    # Pieces are joined in NumPy arrays, which cannot hold keys.
    dtypes = (leaf.dtype for leaf in jax.tree.leaves(program.code.output))
    if not is_eager() or any(jax.dtypes.issubdtype(t, jax.dtypes.prng_key) for t in dtypes):
        return map_traced(program, key, count, chunk)
    plan = Plan.of(program.code, count, chunk)
    return join(list(pieces(program, key, range(0, count, plan.span), plan)))


def pieces(
    program: Program, key: Array | None, starts: range, plan: Plan, reduce: Any = None
) -> Iterator[Piece]:
    """The piece at each of `starts`, in order. Only a few are in memory at once.

    `reduce`, a `jax.tree_util.Partial`, maps a piece's values and their number to what is kept of
    them, on the device. Each of its results must have an axis.
    """
    devices, workers = tuple(jax.local_devices()), _workers()
    jitted, placement = _jitted_call(program.code, plan.chunk, plan.size, devices)
    shared = jax.device_put((program, key, reduce), placement)
    # Compiling here, not in the workers, keeps the caller's thread-local JAX settings.
    compiled = jitted.lower(*shared, np.zeros(2 * len(devices), np.uint32)).compile()

    def run(first: int) -> list[Piece]:
        own = [(i, min(i + plan.span, starts.stop)) for i in starts[first : first + len(devices)]]
        limits = np.array(own + [(0, 0)] * (len(devices) - len(own)), np.uint32)
        values = jax.block_until_ready(compiled(*shared, limits.ravel()))
        parts = [values] if len(devices) == 1 else [_shard(values, d) for d in range(len(own))]
        return [(stop - start, part) for (start, stop), part in zip(own, parts, strict=True)]

    pool, pending = ThreadPoolExecutor(workers), collections.deque[Any]()
    try:
        for first in range(0, len(starts), len(devices)):
            pending.append(pool.submit(run, first))
            if len(pending) > _CALLS_AHEAD * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def join(found: Sequence[Piece]) -> Any:
    """The values of the pieces, end to end."""
    (counts, values), device = zip(*found, strict=True), jax.local_devices()[0]
    # On a CPU, NumPy joins thousands of pieces without compiling. Elsewhere they stay on device.
    if device.platform == "cpu":
        return jax.device_put(_join(np, jax.device_get(values), counts))
    return _join_on_device(jax.device_put(values, device), counts)


def _join(xp: Any, values: Sequence[Any], counts: tuple[int, ...]) -> Any:
    def concatenate(*parts: Any) -> Any:
        return xp.concatenate([part[:count] for part, count in zip(parts, counts, strict=True)])

    return jax.tree.map(concatenate, *values)


_join_on_device = jax.jit(functools.partial(_join, jnp), static_argnums=1)


def _shard(values: Any, device: int) -> Any:
    return jax.tree.map(lambda v: v.addressable_shards[device].data, values)


def _workers() -> int:
    if jax.default_backend() == "cpu":
        return -(-(os.cpu_count() or 1) // jax.local_device_count())
    return 2  # one keeps the devices busy while the other waits on a loop's condition


@functools.lru_cache(maxsize=64)
def _sizes(code: Code, device: Any, chunk: int | None) -> tuple[int, int]:
    """The replicates in a chunk, and the most chunks in a piece."""
    chunk = chunk or default_chunk(code, device)
    size = sum(shape.size * shape.dtype.itemsize for shape in jax.tree.leaves(code.output))
    most = min(_CHUNKS_PER_PIECE, _CHUNKS_PER_MEMBER * chunk)
    return chunk, int(np.clip(_BYTES_PER_PIECE // max(size * chunk, 1), 1, most))


@functools.lru_cache(maxsize=64)
def _jitted_call(code: Code, chunk: int, size: int, devices: tuple[Any, ...]) -> tuple[Any, Any]:
    """A function for a piece on each device, and where its shared arguments go.

    The pieces' limits are an argument, so that no count recompiles it.
    """

    def call(program: Program, key: Array | None, reduce: Any, limits: Array) -> Any:
        start, stop = limits

        def fill(i: Array, stacked: Any) -> Any:
            values = run_chunk(program, key, start + i * chunk, stop, chunk)
            return store(stacked, values, i * chunk)

        chunks = (stop - start + (chunk - 1)) // chunk
        values = lax.fori_loop(np.uint32(0), chunks, fill, blank(code.output, size))
        return values if reduce is None else reduce(values, stop - start)

    if len(devices) == 1:
        return jax.jit(call, compiler_options=_OPTIONS), devices[0]
    mesh, whole, split = Mesh(np.array(devices), "pieces"), PartitionSpec(), PartitionSpec("pieces")
    specs = whole, whole, whole, split
    sharded = jax.shard_map(call, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return jax.jit(sharded, compiler_options=_OPTIONS), NamedSharding(mesh, whole)
