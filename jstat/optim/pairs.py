"""The minimum in a `Box` with a kernel, by sequential minimal optimization.

Each step moves the worst violator against the partner that promises the greatest gain (Fan, Chen
and Lin's rule). Steps are cheap, but an ill-conditioned kernel can need millions.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.optim.box import Box, extremes


def exchange_pairs(
    box: Box, a: Array, r: Array, tolerance: Array, most: Any
) -> tuple[Array, Array]:
    """Go on from a feasible `a`, with residuals `r`. It returns a, and whether that converged."""
    K, low, high, index = box.K, box.low, box.high, jnp.arange(len(a), dtype=jnp.int32)
    assert K is not None
    own = jnp.diagonal(K)

    def worst(a: Array, r: Array) -> tuple[Array, Array, Array]:
        rising, falling = extremes(r, a, low, high)
        top, i = _highest(rising, index)
        return top, i, top - jnp.min(falling)

    def exchange(state: tuple[Any, ...]) -> tuple[Any, ...]:
        a, r, (top, i, _), steps = state
        slope = jnp.maximum(top - extremes(r, a, low, high)[1], 0)
        both = _at(own, i) + own
        curvature = jnp.maximum(
            both - 2 * _at(K, i), eps(a) * jnp.abs(both) + jnp.finfo(a.dtype).tiny
        )
        j = _highest(slope * slope / curvature, index)[1]
        rise, fall = _at(high - a, i), _at(a - low, j)
        step = jnp.minimum(_at(slope / curvature, j), jnp.minimum(rise, fall))
        # A row that rounding leaves just short of its bound would count as free.
        near = step * (1 + 16 * eps(a))
        a = jnp.where(index == i, jnp.where(near >= rise, high, a + step), a)
        a = jnp.where(index == j, jnp.where(near >= fall, low, a - step), a)
        r -= step * (_at(K, i) - _at(K, j))
        return a, r, worst(a, r), steps + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[2][2] > tolerance) & (state[3] < most)

    a, _, (_, _, left), _ = lax.while_loop(unfinished, exchange, (a, r, worst(a, r), jnp.int32(0)))
    return a, ~(left > tolerance)


def _at(values: Array, i: Array) -> Array:
    return lax.dynamic_index_in_dim(values, i, keepdims=False, allow_negative_indices=False)


def _highest(values: Array, index: Array) -> tuple[Array, Array]:
    """The maximum and its place. Two plain reductions vectorize, where `argmax` does not."""
    top = jnp.max(values)
    return top, jnp.min(jnp.where(values == top, index, len(index) - 1))
