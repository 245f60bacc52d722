"""How many members of a batch to vectorize at once."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr

from jstat.core.precision import full_precision

T = TypeVar("T")

# On a CPU, a chunk's few largest arrays should stay in one core's cache.
_CPU_BYTES = 2**18
_CPU_MAX_CHUNK = 256
# On a GPU, a chunk should be long enough to hide the launches and the loops' trips to the host.
_GPU_MEMORY_SHARE = 1 / 64
_GPU_MAX_CHUNK = 2**16
_GPU_UNKNOWN_MEMORY = 2**33  # some allocators report no limit


def chunk_size(jaxpr: Jaxpr, device: Any, own: Sequence[bool] | None = None) -> int:
    """A power of two that suits `device`, judged by the `largest_array` that one member makes."""
    if device.platform == "cpu":
        budget, most = _CPU_BYTES, _CPU_MAX_CHUNK
    else:
        memory = (device.memory_stats() or {}).get("bytes_limit", _GPU_UNKNOWN_MEMORY)
        budget, most = memory * _GPU_MEMORY_SHARE, _GPU_MAX_CHUNK
    return min(2 ** int(math.log2(max(budget / largest_array(jaxpr, own), 1))), most)


def chunked_under_vmap(fn: Callable[..., T]) -> Callable[..., T]:
    """Make `vmap` of `fn` run a chunk at a time. The result cannot be differentiated.

    A whole batch at once would stream every intermediate array through main memory.
    """
    jitted = jax.jit(fn)
    wrapped = jax.custom_batching.custom_vmap(jitted)

    @wrapped.def_vmap
    @full_precision
    def _(size: int, batched: list[Any], *args: Any) -> tuple[T, Any]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
        mapped = jax.vmap(jitted, axes)

        def each(take: Callable[[Array], Any]) -> tuple[Any, ...]:
            return jax.tree.map(lambda flag, v: take(v) if flag else v, tuple(batched), args)

        one = jitted.trace(*each(lambda v: _member(v)))
        chunk = chunk_size(one.jaxpr.jaxpr, jax.local_devices()[0], jax.tree.leaves(batched))

        def fill(i: Array, stacked: T) -> T:
            # Slices are clamped, so the last chunk reaches back over its neighbour.
            values = mapped(*each(lambda v: lax.dynamic_slice_in_dim(v, i * chunk, chunk)))
            return store(stacked, values, i * chunk)

        if size <= chunk:
            stacked = mapped(*args)
        else:
            stacked = lax.fori_loop(0, -(-size // chunk), fill, blank(one.out_info, size))
        return stacked, jax.tree.map(lambda _: True, stacked)

    return wrapped


def blank(shapes: Any, size: int) -> Any:
    """Room for `size` values of these shapes."""
    return jax.tree.map(lambda v: jnp.zeros((size, *v.shape), v.dtype), shapes)


def store(stacked: T, values: T, start: Array) -> T:
    """`stacked`, with a chunk of values written from position `start`."""
    return jax.tree.map(
        lambda a, v: lax.dynamic_update_slice_in_dim(a, v, start, 0), stacked, values
    )


def _member(batch: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(batch.shape[1:], batch.dtype, weak_type=jax.typeof(batch).weak_type)


def largest_array(jaxpr: Jaxpr, own: Sequence[bool] | None = None) -> int:
    """The bytes in the largest array that `jaxpr` makes from its inputs, or from its `own` ones.

    What follows from constants and the other inputs alone is made once for a whole batch.
    """
    flags = [True] * len(jaxpr.invars) if own is None else own
    varying, sizes = {id(var) for var in itertools.compress(jaxpr.invars, flags)}, [1]
    for eqn in jaxpr.eqns:
        flags = [id(var) in varying for var in eqn.invars]
        if not any(flags):
            continue
        varying.update(map(id, eqn.outvars))
        arrays = (var.aval for var in eqn.outvars if isinstance(var.aval, jax.core.ShapedArray))
        sizes += [array.size * array.dtype.itemsize for array in arrays]
        for part in jax.tree.leaves(eqn.params):
            if isinstance(part, ClosedJaxpr | Jaxpr):
                # A loop's carry may come to vary, so only a plain call passes the flags on.
                plain = eqn.primitive.name in ("jit", "custom_vmap_call")
                inner = part.jaxpr if isinstance(part, ClosedJaxpr) else part
                sizes.append(largest_array(inner, flags if plain else None))
    return max(sizes)
