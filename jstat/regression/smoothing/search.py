"""Roots and global minima of a smooth function of a logarithm, in few evaluations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps

# The step of the grid. Each term of GCV is a sigmoid in the log penalty, about 4 wide.
_SPACING = 1.0
_MAX_GRID, _MAX_STEPS = 384, 100


class Point(NamedTuple):
    """Where a search ended, the height there, and whether it had settled."""

    x: Array
    height: Array
    found: Array


def root(
    fn: Callable[[Array], tuple[Array, Array]],
    start: Array,
    rate: Any,
    bracket: tuple[Array, Array],
    longest: Any = jnp.inf,
) -> Point:
    """Where a value rises through 0, or the end of the bracket beyond which it does.

    `fn` gives a height, which is only passed on, and that value. Secant steps, the first at the
    given `rate`, give way to bisection if they leave the bracket or stop shrinking. None is longer
    than `longest`, which keeps to the root nearest the start.
    """
    low, high = bracket
    tolerance = eps(start, 0.55) + eps(start) * jnp.maximum(jnp.abs(low), jnp.abs(high))

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, last, _, before, stride, low, high, turns = state
        height, value = fn(x)
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        step = -value / jnp.where(turns == 0, rate, (value - before) / (x - last))
        inside = (low <= x + step) & (x + step <= high) & (jnp.abs(step) < stride / 2)
        new = jnp.where(value == 0, x, jnp.where(inside, x + step, (low + high) / 2))
        new = jnp.where(jnp.isnan(value), value, jnp.clip(new, x - longest, x + longest))
        return new, x, height, value, jnp.abs(x - last), low, high, turns + 1

    def moving(state: tuple[Array, ...]) -> Array:
        return (jnp.abs(state[0] - state[1]) > tolerance) & (state[-1] < _MAX_STEPS)

    far = jnp.full_like(start, jnp.inf)
    last = jnp.where(high > low, far, start)  # an empty bracket takes no step
    state: tuple[Array, ...] = start, last, far, far, far, low, high, jnp.array(0)
    x, last, height, *_ = lax.while_loop(moving, advance, state)
    return Point(x, height, jnp.abs(x - last) <= tolerance)


def minimum(
    fn: Callable[[Array], tuple[Array, Array]],
    low: Array,
    high: Array,
    negligible: Callable[[Array], Array],
) -> Point:
    """Of the local minima of a positive value, the one with the least height.

    `fn` gives a height, which is at least the value, and the value. Each dip in a grid of values is
    followed to a root of the slope, unless it cannot be the lowest. If the value at `low` is
    `negligible`, the answer is that, with a height of −∞.
    """
    steps = jnp.clip(jnp.nan_to_num(jnp.ceil((high - low) / _SPACING)), 2, _MAX_GRID - 1)
    spacing = (high - low) / steps

    def fill(i: Array, values: Array) -> Array:
        return values.at[i].set(fn(low + i.astype(low.dtype) * spacing)[1])

    blank = jnp.full(_MAX_GRID, jnp.nan, low.dtype)
    values = lax.fori_loop(0, steps.astype(int) + 1, fill, blank)
    shift, curvature, bounds = _dips(values)

    def with_slope(x: Array) -> tuple[Array, Array]:
        (height, _), (_, slope) = jax.jvp(fn, (x,), (jnp.ones_like(x),))
        return height, slope

    def follow(state: tuple[Point, Array]) -> tuple[Point, Array]:
        best, bounds = state
        i = jnp.argmin(bounds)
        start = jnp.where(i == steps, high, low + (i + shift[i]) * spacing)
        new = root(with_slope, start, curvature[i] / spacing**2, (low, high), spacing / 2)
        best = jax.tree.map(lambda a, b: jnp.where(new.height < best.height, a, b), new, best)
        return best, bounds.at[i].set(jnp.inf)

    def promising(state: tuple[Point, Array]) -> Array:
        return jnp.min(state[1]) < state[0].height * (1 - 8 * eps(low))

    flat = negligible(values[0])
    first = Point(low, jnp.where(flat, -jnp.inf, jnp.full_like(low, jnp.inf)), flat)
    return lax.while_loop(promising, follow, (first, bounds))[0]


def _dips(values: Array) -> tuple[Array, Array, Array]:
    """The vertex and curvature of a parabola through each dip, and a cautious bound on its depth.

    The bound is infinite where there is no dip. NaN marks the points beyond the ends.
    """
    padded = jnp.pad(values, 1, constant_values=jnp.nan)
    fall, rise = padded[:-2] - values, padded[2:] - values
    dip = ~(fall <= 0) & ~(rise < 0) & ~jnp.isnan(values)
    shift = jnp.where(fall + rise > 0, (fall - rise) / (2 * (fall + rise)), 0)
    return shift, fall + rise, jnp.where(dip, values - jnp.fmax(fall, rise) / 2, jnp.inf)
