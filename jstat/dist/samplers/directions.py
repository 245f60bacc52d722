"""Draws on the sphere."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import stored
from jstat.core.precision import eps
from jstat.dist.samplers.continuous import normal, uniform
from jstat.dist.samplers.lanes import Lanes, Shape, draw, open_unit
from jstat.dist.samplers.rejection import REJECTED, rejection
from jstat.special.elementary import cos_sin, log1p, log1p_excess, log_of_normal
from jstat.special.harmonics import curvature_bound, harmonics, on_grid
from jstat.special.langevin import typical_cosine
from jstat.special.sphere import dot


def langevin_tangent(key: Array, d: int, kappa: Array, shape: Shape) -> Array:
    """tan(θ/2), for the angle θ of von Mises-Fisher draws from their mode. It has no derivative."""
    return draw(_kernel(d), key, shape, kappa.dtype, 1, jnp.where(kappa < jnp.inf, kappa, 0))


def about(key: Array, axis: Array, tangent: Array) -> Array:
    """Unit vectors at an angle 2 arctan(`tangent`) from `axis`, and uniform around it."""
    d, shrink = axis.shape[-1], 2 / (1 + tangent * tangent)
    z = normal(key, (*tangent.shape, d - 1), tangent.dtype)
    z = jnp.where(z < 0, -1, jnp.ones_like(z)) if d == 2 else z
    # A reflection carries the other axes to those across `axis`. Projecting a vector of d normals
    # would cancel when it falls near the axis.
    first, rest = axis[..., 0], axis[..., 1:]
    sign, length = jnp.where(first < 0, -1, 1), tangent * shrink * lax.rsqrt(dot(z, z))
    overlap, cosine = length * dot(rest, z), shrink - 1
    head, pull = cosine * first - sign * overlap, cosine - overlap / (1 + sign * first)
    return jnp.concatenate([head[..., None], pull[..., None] * rest + length[..., None] * z], -1)


def harmonic_exponential(key: Array, coef: Array, count: int, bands: int) -> Array:
    """`count` draws from exp(Σ βₖYₖ), by rejection under a bound on each cell of a grid."""
    step, dtype = math.pi / bands, coef.dtype
    angles = step * np.arange(bands + 1)
    corners = on_grid(coef, angles, step * np.arange(2 * bands))
    edges = jnp.maximum(corners[1:], corners[:-1])
    # The margin is the most by which a function can exceed its bilinear interpolant.
    bounds = jnp.maximum(edges, jnp.roll(edges, -1, 1)) + curvature_bound(coef) * step**2 / 4
    heights = jnp.asarray(np.cos(angles), dtype)
    masses = jnp.cumsum(jnp.exp(bounds - jnp.max(bounds)) * -jnp.diff(heights)[:, None])

    def turn(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, pending, attempt = state
        pick, down, around, level = uniform(jax.random.fold_in(key, attempt), (4, count), dtype)
        cell = jnp.searchsorted(masses[:-1], pick * masses[-1])
        row, column = jnp.divmod(cell, 2 * bands)
        z = heights[row] + down * (heights[row + 1] - heights[row])
        sine, azimuth = jnp.sqrt((1 - z) * (1 + z)), step * (column + around)
        new = jnp.stack([sine * jnp.cos(azimuth), sine * jnp.sin(azimuth), z], axis=-1)
        excess = harmonics(new, math.isqrt(len(coef))) @ coef - bounds[row, column]
        return jnp.where(pending[:, None], new, x), pending & (level > jnp.exp(excess)), attempt + 1

    start = jnp.zeros((count, 3), dtype), jnp.ones(count, bool), jnp.uint32(0)
    return lax.while_loop(lambda state: jnp.any(state[1]), turn, start)[0]


@functools.cache
def _kernel(d: int) -> Callable[[Lanes, Array], Array]:
    def wood(lanes: Lanes, kappa: Array) -> Array:
        return rejection(functools.partial(_propose, d), lanes, *typical_cosine(d, kappa))

    return _invert if d == 3 else wood


def _invert(lanes: Lanes, kappa: Array) -> Array:
    """For d = 3, sin²(θ/2) is an exponential variable cut off at 1."""
    rate = 2 * jnp.maximum(kappa, eps(kappa))
    square = stored(lambda: log1p(lanes.uniform(0) * jnp.expm1(-rate)) * (-1 / rate))
    return jnp.sqrt(square / jnp.maximum(1 - square, eps(kappa) / 4))


def _propose(d: int, lanes: Lanes, cosine: Array, versine: Array) -> Array:
    """Wood's method: a Möbius map of c, one entry of a uniform direction. Nothing cancels."""
    # Ulrich's formula gives c as one coordinate of a point in a disc.
    outside = 0 if d == 2 else jnp.exp(log_of_normal(lanes.uniform(0)) * (2 / (d - 2)))
    a, b = cos_sin((lanes.uniform(1) - 0.5) * (math.pi / 2))
    c = stored(lambda: jnp.sqrt(1 - outside) * (2 * a * b))
    rest = jnp.maximum(outside + (1 - outside) * ((a - b) * (a + b)) ** 2, eps(c, 2))  # 1 − c²
    below = stored(lambda: jnp.where(c > 0, rest / (1 + c), 1 - c))
    y = cosine * c / (versine + cosine * below)
    accepted = open_unit(lanes.bits(2, jnp.float32), c.dtype) < jnp.exp((d - 1) * log1p_excess(y))
    return jnp.where(accepted, jnp.sqrt(versine / (1 + cosine) * rest) / below, REJECTED)
