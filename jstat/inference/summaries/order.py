"""Sorting, and the weight that lies below each value of a sorted sample."""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import attach


def _flip(bits: Array) -> Array:
    return jnp.where(bits < 0, jnp.iinfo(bits.dtype).min - bits, bits)


def _keys(x: Array) -> Array:
    """Integers in the order of `x`. XLA sorts them up to six times faster than floats."""
    return _flip(lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}"))


def argsort(x: Array) -> Array:
    """The positions that sort a vector. A NaN goes to either end."""
    positions = jnp.arange(len(x), dtype=jnp.int32)
    return lax.sort((_keys(x), positions), num_keys=1, is_stable=False)[1]


def sort(x: Array) -> Array:
    """`x[argsort(x)]`, but faster."""
    keys = lax.sort(_keys(x), is_stable=False)
    return attach(lambda x: x[argsort(x)], lax.bitcast_convert_type(_flip(keys), x.dtype), x)


def tally(ordered: Array, weights: Array) -> tuple[Array, Array]:
    """For each of n sorted values, the weight of those less than it, and of those at most it.

    `weights` is `(n,)`, or `(n, k)` for k samples that share the values.
    """
    n = len(ordered)
    position, steps = jnp.arange(n, dtype=jnp.int32), ordered[1:] != ordered[:-1]
    first = lax.cummax(jnp.where(jnp.append(True, steps), position, 0))
    last = lax.cummin(jnp.where(jnp.append(steps, True), position, n), reverse=True)
    totals = jnp.cumulative_sum(weights, axis=0, include_initial=True)
    return totals[first], totals[last + 1]


def ranks(x: Array, freq_weights: Array | None) -> Array:
    """The rank of each value, less ½. Tied values share their mean rank."""
    order = argsort(x)
    below, through = tally(x[order], frequencies(x, freq_weights)[order])
    return jnp.zeros_like(x).at[order].set((below + through) / 2, unique_indices=True)


def pool(
    x: Array, y: Array, x_weights: Array | None, y_weights: Array | None
) -> tuple[Array, Array]:
    """Two samples as one sorted vector, `(n,)`, and each value's weight in each, `(n, 2)`."""
    values = jnp.concatenate([x, y])
    order = argsort(values)
    in_x = order < len(x)
    weights = jnp.ones_like(values)
    if x_weights is not None or y_weights is not None:
        weights = jnp.concatenate([frequencies(x, x_weights), frequencies(y, y_weights)])[order]
    return values[order], jnp.stack([in_x, ~in_x], axis=1) * weights[:, None]


def frequencies(x: Array, freq_weights: Array | None) -> Array:
    """The weight of each entry of `x`. One that is NaN has no place in the order, so none."""
    return jnp.ones_like(x) if freq_weights is None else jnp.where(jnp.isnan(x), 0, freq_weights)
