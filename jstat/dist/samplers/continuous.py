"""Continuous draws, and what is built from gamma draws.

A draw by rejection is differentiated as the quantile at its own rank.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import stored
from jstat.dist.quantiles import follow_shapes
from jstat.dist.samplers.counts import poisson
from jstat.dist.samplers.lanes import Lanes, Shape, draw, open_unit
from jstat.dist.samplers.rejection import REJECTED, rejection
from jstat.special.elementary import log1p_excess, log_of_normal
from jstat.special.gamma import gamma_log_tail
from jstat.special.noncentral import noncentral_gamma_log_tail

# The ingredients of one draw use different parts of its key. Others have part 0; a gamma takes two.
_FIRST, _SECOND, _SQUARE = 1, 3, 5


def uniform(key: Array, shape: Shape, dtype: Any) -> Array:
    """Uniform draws strictly between 0 and 1."""
    return draw(_uniform, key, shape, dtype, 0)


def normal(key: Array, shape: Shape, dtype: Any) -> Array:
    """Standard normal draws."""
    return draw(Lanes.normal, key, shape, dtype, 0)


def exponential(key: Array, shape: Shape, dtype: Any) -> Array:
    """Standard exponential draws."""
    return draw(_exponential, key, shape, dtype, 0)


def laplace(key: Array, shape: Shape, dtype: Any) -> Array:
    """Standard Laplace draws."""
    return draw(_laplace, key, shape, dtype, 0)


def gamma(key: Array, a: Array, shape: Shape, part: int = _FIRST) -> tuple[Array, Array]:
    """A Gamma(a, 1) draw as `base · exp(log_factor)`, since for a small `a` it underflows."""
    small = a < 1
    raised = jnp.where(small, a + 1, a)
    base = draw(_gamma, key, shape, a.dtype, part, raised)
    boost = draw(_exponential_if, key, shape, a.dtype, part + 1, small)
    base = follow_shapes(gamma_log_tail, base, base > raised, raised)
    return base, jnp.where(small, boost * (-1 / a), 0)


def noncentral_gamma(key: Array, a: Array, rate: Array, shape: Shape) -> Array:
    """Gamma(a + J, 1) draws, for J ~ Poisson(rate)."""
    fixed_a, fixed_rate = lax.stop_gradient((a, rate))
    # From a = ½ on, one squared normal can carry the noncentrality, which is cheaper than J.
    spare = fixed_a >= 0.5
    square = (draw(Lanes.normal, key, shape, a.dtype, _SQUARE) + jnp.sqrt(2 * fixed_rate)) ** 2 / 2
    count = poisson(key, jnp.where(spare, 0, fixed_rate), shape)
    base, log_factor = gamma(key, jnp.where(spare, fixed_a - 0.5, fixed_a + count), shape)
    x = jnp.where(fixed_a == 0.5, 0, base * jnp.exp(log_factor)) + jnp.where(spare, square, 0)
    x = jnp.maximum(x, jnp.finfo(a.dtype).tiny)
    return follow_shapes(noncentral_gamma_log_tail, x, x > a + rate, a, rate)


def variance_ratio(
    key: Array, a: Array, b: Array, rate: Array | None = None, *, shape: Shape
) -> Array:
    """(X / a) / (Y / b) for gamma draws of shapes a and b. With a `rate`, X is noncentral."""
    if rate is None:
        top, up = gamma(key, a, shape)
    else:
        top, up = noncentral_gamma(key, a, rate, shape), jnp.zeros((), a.dtype)
    bottom, down = gamma(key, b, shape, _SECOND)
    return jnp.maximum(top / bottom * (b / a) * jnp.exp(up - down), jnp.finfo(a.dtype).tiny)


def beta(key: Array, a: Array, b: Array, shape: Shape) -> Array:
    """Beta draws strictly between 0 and 1."""
    (top, up), (bottom, down) = gamma(key, a, shape), gamma(key, b, shape, _SECOND)
    larger, info = lax.stop_gradient(jnp.maximum(up, down)), jnp.finfo(a.dtype)
    top, bottom = top * jnp.exp(up - larger), bottom * jnp.exp(down - larger)
    return jnp.clip(top / (top + bottom), info.tiny, 1 - info.epsneg)


def student(key: Array, df: Array, nc: Array | None, shape: Shape) -> Array:
    """Student t draws."""
    (base, log_factor), z = gamma(key, df / 2, shape), normal(key, shape, df.dtype)
    return jnp.sqrt(df / (2 * base)) * jnp.exp(-log_factor / 2) * (z if nc is None else z + nc)


def negative_binomial(key: Array, mean: Array, size: Array, shape: Shape) -> Array:
    """Poisson draws at gamma rates."""
    base, log_factor = gamma(key, size, shape)
    rate = mean * (base * jnp.exp(log_factor) / size)
    return jnp.where(rate < jnp.inf, poisson(key, rate, shape), rate)


def _uniform(lanes: Lanes) -> Array:
    return lanes.uniform(0)


def _exponential(lanes: Lanes) -> Array:
    return stored(lambda: -log_of_normal(lanes.uniform(0)))


def _exponential_if(lanes: Lanes, needed: Array) -> Array:
    zeros = jnp.zeros(lanes.shape, lanes.dtype)
    return lax.cond(jnp.any(needed), lambda: _exponential(lanes), lambda: zeros)


def _laplace(lanes: Lanes) -> Array:
    bits = lanes.bits(0)
    size = log_of_normal(open_unit(bits | 1, lanes.dtype))
    return stored(lambda: jnp.where(bits & 1 == 0, size, -size))


def _gamma(lanes: Lanes, a: Array) -> Array:
    """Marsaglia and Tsang's method, for a ≥ 1."""
    d = jnp.where((a >= 1) & (a < jnp.inf), a, 1) - 1 / 3
    return rejection(_propose_gamma, lanes, d)


def _propose_gamma(lanes: Lanes, d: Array) -> Array:
    y = stored(lambda: lanes.normal() * lax.rsqrt(9 * d))
    # This is x²/2 + d(1 − v + log v) for v = (1 + y)³, arranged so that a large d is harmless.
    log_ratio = stored(lambda: d * (3 * log1p_excess(y) + y * y * (1.5 - y)))
    accepted = open_unit(lanes.bits(2, jnp.float32), d.dtype) < jnp.exp(log_ratio)
    # At a large d, 1 + y would round away the last digits of the draw.
    x = jnp.where(d > 100, d + d * y * (3 + y * (3 + y)), d * (1 + y) ** 3)
    return jnp.where(accepted, x, REJECTED)
