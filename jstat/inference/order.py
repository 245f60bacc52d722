"""Sorting, and the weight that lies below each value of a sorted sample."""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import attach
from jstat.core.precision import eps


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


def median_rows(x: Array, freq_weights: Array | None) -> Array:
    """The positions of the lower and the upper median of a vector, `(2,)`."""
    if freq_weights is None:
        middle = sort(x)[jnp.array([(len(x) - 1) // 2, len(x) // 2])]
        return jnp.argmax(x == middle[:, None], axis=1).astype(jnp.int32)
    order = argsort(x)
    through = jnp.cumsum(freq_weights[order])
    # Fractional weights that split evenly do so only to within rounding.
    half, slack = through[-1] / 2, jnp.minimum(8 * eps(x) * through[-1], 0.25)
    return order[
        jnp.stack([jnp.argmax(through >= half - slack), jnp.argmax(through > half + slack)])
    ]


def tally(ordered: Array, weights: Array | None) -> tuple[Array, Array]:
    """For each of n sorted values, the weight of those less than it, and of those at most it.

    `weights` is `(n,)`, or `(n, k)` for k samples that share the values, or None for ones.
    """
    n = len(ordered)
    position, steps = jnp.arange(n, dtype=jnp.int32), ordered[1:] != ordered[:-1]
    first = lax.cummax(jnp.where(jnp.append(True, steps), position, 0))
    last = lax.cummin(jnp.where(jnp.append(steps, True), position, n), reverse=True)
    if weights is None:
        return first.astype(ordered.dtype), (last + 1).astype(ordered.dtype)
    totals = jnp.cumulative_sum(weights, axis=0, include_initial=True)
    return totals[first], totals[last + 1]


def count_below(ordered: Array, points: Array) -> Array:
    """How many of the sorted values are less than each point."""
    # A bisection on plain comparisons is several times faster than `jnp.searchsorted`.
    levels = len(ordered).bit_length()
    ordered, points = _keys(ordered), _keys(points)
    padded = jnp.pad(
        ordered, (0, 2**levels - len(ordered)), constant_values=jnp.iinfo(points.dtype).max
    )

    def halve(level: Array, count: Array) -> Array:
        step = jnp.int32(2 ** (levels - 1)) >> level
        middle = padded.at[count + step - 1].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return count + jnp.where(middle < points, step, 0)

    return lax.fori_loop(jnp.int32(0), jnp.int32(levels), halve, jnp.zeros(points.shape, jnp.int32))


def ranks(x: Array, freq_weights: Array | None) -> Array:
    """The rank of each value, less ½. Tied values share their mean rank."""
    if freq_weights is None:
        ordered, weights = sort(x), None
    else:
        order = argsort(x)
        ordered, weights = x[order], frequencies(x, freq_weights)[order]
    below, through = tally(ordered, weights)
    return ((below + through) / 2)[count_below(ordered, x)]


def pool(
    x: Array, y: Array, x_weights: Array | None, y_weights: Array | None
) -> tuple[Array, Array]:
    """Two samples as one sorted vector, `(n,)`, and each value's weight in each, `(n, 2)`."""
    if x_weights is None and y_weights is None:
        # To sort each alone and merge them is three times faster than to sort with the positions.
        x, y = sort(x), sort(y)
        places = jnp.arange(len(x), dtype=jnp.int32) + count_below(y, x)
        in_x = jnp.zeros(len(x) + len(y), bool).at[places].set(True)
        taken = jnp.cumsum(in_x, dtype=jnp.int32)
        values = jnp.where(in_x, x[taken - 1], y[jnp.arange(len(in_x), dtype=jnp.int32) - taken])
        return values, jnp.stack([in_x, ~in_x], axis=1).astype(x.dtype)
    values = jnp.concatenate([x, y])
    order = argsort(values)
    weights = jnp.concatenate([frequencies(x, x_weights), frequencies(y, y_weights)])[order]
    return values[order], jnp.stack([order < len(x), order >= len(x)], axis=1) * weights[:, None]


def frequencies(x: Array, freq_weights: Array | None) -> Array:
    """The weight of each entry of `x`. One that is NaN has no place in the order, so none."""
    return jnp.ones_like(x) if freq_weights is None else jnp.where(jnp.isnan(x), 0, freq_weights)
