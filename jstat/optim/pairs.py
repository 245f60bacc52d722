"""The minimum in a `Box` with a kernel, by sequential minimal optimization.

Each step moves the worst violator against the partner that promises the greatest gain (Fan, Chen
and Lin's rule). Steps are cheap, but an ill-conditioned kernel can need millions. Once they have
found which rows are free, one Newton step does the work of all the rest.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.optim.box import Box, extremes, is_free, violation
from jstat.optim.quadratic import pick
from jstat.optim.support import largest

_STAGE = 0.02  # the fall in the violation between Newton's steps


def exchange_pairs(
    box: Box, a: Array, r: Array, tolerance: Array, most: Any
) -> tuple[Array, Array]:
    """Go on from a feasible `a`, with residuals `r`. It returns a, and whether that converged."""

    size = min(len(a), len(a) // 4 + 16)  # the most free rows that it pays to factor

    def stage(state: tuple[Any, ...]) -> tuple[Any, ...]:
        a, r, missed, steps = state
        a, r, left, used = _exchange(box, a, r, jnp.maximum(missed * _STAGE, tolerance), steps)
        cheap = jnp.sum(is_free(a, box.low, box.high)) <= size
        a, r = replace_if(
            cheap & (left > tolerance), (a, r), lambda at: _newton(box, size, *at), (a, r)
        )
        return a, r, violation(r, a, box.low, box.high), steps - used - 1

    first = a, r, violation(r, a, box.low, box.high), jnp.int32(most)
    a, _, left, _ = lax.while_loop(lambda now: (now[2] > tolerance) & (now[3] > 0), stage, first)
    return a, ~(left > tolerance)


def _newton(box: Box, size: int, a: Array, r: Array) -> tuple[Array, Array]:
    """A step toward the minimum over the free rows, of which there are at most `size`."""
    assert box.K is not None
    free = is_free(a, box.low, box.high)
    index = largest(free, size)
    rows, free, old, low, high = (pick(v, index) for v in (box.K, free, a, box.low, box.high))
    part = box._replace(K=pick(rows, index, 1), Z=box.Z[:, : len(index)])
    move = part.saddle(jnp.where(free, part.stiffness(a), 0)).step(r[index], 0 * box.J)[0]
    move -= free * (jnp.sum(move) / jnp.maximum(jnp.sum(free), 1))
    change, bound = move @ rows, jnp.where(move > 0, high, low)
    room = jnp.where(move == 0, jnp.inf, (bound - old) / move)
    length = jnp.minimum(jnp.min(room), move @ (r[index] - r[index[0]]) / (move @ change[index]))
    new = jnp.where(length >= room, bound, jnp.clip(old + length * move, low, high))
    gains = (length > 0) & (length < jnp.inf)
    return jnp.where(gains, a.at[index].set(new), a), jnp.where(gains, r - length * change, r)


def _exchange(box: Box, a: Array, r: Array, tolerance: Array, most: Array) -> tuple[Array, ...]:
    """The new a and r, their violation, and the steps taken."""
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

    a, r, (*_, left), steps = lax.while_loop(unfinished, exchange, (a, r, worst(a, r), 0 * most))
    return a, r, left, steps


def _at(values: Array, i: Array) -> Array:
    return lax.dynamic_index_in_dim(values, i, keepdims=False, allow_negative_indices=False)


def _highest(values: Array, index: Array) -> tuple[Array, Array]:
    """The maximum and its place. Two plain reductions vectorize, where `argmax` does not."""
    top = jnp.max(values)
    return top, jnp.min(jnp.where(values == top, index, len(index) - 1))
