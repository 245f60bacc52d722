"""Quadrature nodes for densities of unknown location and scale."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.special.quadrature import in_front

_GRID = 65
_ZOOMS = 13  # each narrows the bracket 32 times
_HALVINGS = 14


def place_nodes(
    log_density: Callable[[Array], Array], low: Array, high: Array, count: int
) -> tuple[Array, Array]:
    """Nodes and their log weights, `(2 count, *shape)`, for each element of an array of densities.

    The support is mapped onto the line. There a double-exponential rule runs out from the mode in
    each direction. Every other node makes a coarser rule, which shows the error.
    """

    height = height_on_line(log_density, low, high)
    mode, log_width = locate(height, low, high)
    # The last term speeds up far out, to reach the end of a tail that falls like a power.
    t, step = np.linspace(-3.6, 9, count, retstep=True)
    log_distance = log_width[:, None] + in_front(t - np.exp(-t) + np.exp(t - 5), low)
    log_step = log_distance + in_front(np.log(step * (1 + np.exp(-t) + np.exp(t - 5))), low)
    sides = in_front(np.array([-1, 1]), low)
    u = (mode + sides[:, None] * jnp.exp(log_distance)).reshape(-1, *low.shape)
    log_step = log_step.reshape(u.shape)

    # Far out, a density may overflow or be undefined. Such a node gets no weight, at the mode.
    used = jax.vmap(height)(u) + log_step > 0.8 * math.log(jnp.finfo(low.dtype).tiny)
    values, log_slope = from_line(jnp.where(used, u, mode), low, high)
    return values, jnp.where(used, log_step + log_slope, -jnp.inf)


def height_on_line(
    log_density: Callable[[Array], Array], low: Array, high: Array
) -> Callable[[Array], Array]:
    """The log density of u, where `from_line(u)` has the given one. It is −∞ unless finite."""

    def height(u: Array) -> Array:
        value, log_slope = from_line(u, low, high)
        found = log_density(value) + log_slope
        return lax.stop_gradient(
            jnp.where((value > low) & (value < high) & jnp.isfinite(found), found, -jnp.inf)
        )

    return height


def locate(height: Callable[[Array], Array], low: Array, high: Array) -> tuple[Array, Array]:
    """A mode on the line, and the log distances to its left and right at which `height` falls 1."""
    largest = math.log(jnp.finfo(low.dtype).max) - 2
    unbounded = jnp.isinf(low) & jnp.isinf(high)
    reach = jnp.where(unbounded, largest, math.asinh(largest)).astype(low.dtype)

    def zoom(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        middle, half = state
        grid = middle + half * in_front(np.linspace(-1, 1, _GRID), low)
        best = jnp.argmax(jax.vmap(height)(jnp.sinh(grid)), axis=0)
        return jnp.take_along_axis(grid, best[None], axis=0)[0], half * (2 / (_GRID - 1))

    mode = jnp.sinh(lax.fori_loop(0, _ZOOMS, zoom, (jnp.zeros_like(reach), reach))[0])
    sides, peak = in_front(np.array([-1, 1]), low), height(mode)

    def halve(i: Array, log_width: Array) -> Array:
        within = jax.vmap(height)(mode + sides * jnp.exp(log_width)) > peak - 1
        return log_width + jnp.where(within, largest, -largest) * 0.5 ** (i + 1).astype(low.dtype)

    return mode, lax.fori_loop(0, _HALVINGS, halve, jnp.zeros((2, *low.shape), low.dtype))


def to_line(x: Array, low: Array, high: Array) -> Array:
    """The inverse of `from_line`, for x in (low, high)."""
    has_low, has_high = jnp.isfinite(low), jnp.isfinite(high)
    u = jnp.log(jnp.where(has_low, x - low, 1)) - jnp.log(jnp.where(has_high, high - x, 1))
    return jnp.where(has_low | has_high, u, x)


def from_line(u: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """A point of (low, high) that rises with each real u, and the logarithm of that map's slope."""
    has_low, has_high = jnp.isfinite(low), jnp.isfinite(high)
    both, either = has_low & has_high, has_low | has_high
    low, high = jnp.where(has_low, low, 0), jnp.where(has_high, high, 0)
    span, v = jnp.where(both, high - low, 1), jnp.where(has_low, u, jnp.where(has_high, -u, 0))
    gap = jnp.where(both, span * jax.nn.sigmoid(-jnp.abs(v)), jnp.exp(jnp.where(both, 0, v)))
    from_high = has_high & (~has_low | (v > 0))
    value = jnp.where(either, jnp.where(from_high, high - gap, low + gap), u)
    return value, jnp.where(both, jnp.log(span) + jax.nn.log_sigmoid(v) + jax.nn.log_sigmoid(-v), v)
