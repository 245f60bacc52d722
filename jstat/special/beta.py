"""The incomplete beta function, as the tails of z = log F.

For X ~ Beta(a, b), F = bX / (a(1 − X)) has the F law on 2a and 2b degrees of freedom. One number,
z, holds a point to full accuracy near 0, near 1, and near the mean a / (a + b), where z = 0.
Exchanging a and b changes the sign of z.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.special.elementary import divide, expm1_excess, log, log1p, log1p_excess
from jstat.special.quadrature import half_line, integrate
from jstat.special.stirling import LOG_SQRT_2PI, stirling_error
from jstat.special.tails import Side, log_tail

_RULE = half_line(12)


@jax.jit
def beta_log_density(a: Array, b: Array, z: Array) -> Array:
    """The log density of z, which is log(xᵃ (1 − x)ᵇ / B(a, b)), in Stirling's form."""
    small, large = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    errors = stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    peak = 0.5 * log(small / (1 + divide(small, large))) - LOG_SQRT_2PI + errors
    a, b, z = _reflect(a, b, z)
    d = _deviation(a, b, z)
    rise, fall, near = divide(d, a), divide(d, b), d < b / 2
    shrink = jnp.where(near, log1p_excess(-jnp.where(near, fall, 0)), log1p(rise) - z + fall)
    return peak + a * log1p_excess(rise) + b * shrink


def beta_log_tail(a: Array, b: Array, z: Array, upper: Side) -> Array:
    """log P(Z > z) where `upper`, else log P(Z ≤ z), for finite z."""
    return log_tail(_far_tail, _motion, upper, z, a, b)


def beta_point(a: Array, b: Array, x: Array) -> Array:
    """The z of a point 0 < x < 1."""
    y = 1 - x
    rough = log(x) - log(y) + log(divide(b, a))
    near, extreme = jnp.abs(rough) < 0.5, jnp.abs(rough) > 20
    ratio = divide(b * jnp.where(extreme, 1, x), a * y)
    # bx − ay cancels. The products of the leading halves of the digits are exact.
    a0, b0, x0, y0 = map(_leading_half, (a, b, x, y))
    rest = (b0 * (x - x0) + (b - b0) * x) - (a0 * ((1 - y0) - x) + (a - a0) * y)
    excess = divide(jnp.where(near, (b0 * x0 - a0 * y0) + rest, 0), a * y)
    return jnp.where(near, log1p(excess), jnp.where(extreme, rough, log(ratio)))


def _leading_half(x: Array) -> Array:
    info = jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), f"int{info.bits}")
    return lax.bitcast_convert_type(bits & -(2 ** (info.nmant // 2 + 1)), x.dtype)


def _reflect(a: Array, b: Array, z: Array) -> tuple[Array, Array, Array]:
    """The mirror image where z < 0."""
    return jnp.where(z < 0, b, a), jnp.where(z < 0, a, b), jnp.where(z < 0, -z, z)


def _deviation(a: Array, b: Array, z: Array) -> Array:
    """(a + b)x − a, for z ≥ 0."""
    return divide(-jnp.expm1(-z), 1 / b + jnp.exp(-z) / a)


def _motion(z: Array, a: Array, b: Array) -> tuple[Array, Array]:
    return jnp.ones_like(z), jnp.where(z < 0, 1, -1) * _deviation(*_reflect(a, b, z))


@jax.jit
def _far_tail(z: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    ratio = log(_integral(*_reflect(a, b, z)))
    return beta_log_density(a, b, z) + ratio, -ratio, z >= 0


def _integral(a: Array, b: Array, z: Array) -> Array:
    """The upper tail over the density, for z ≥ 0, integrated over 1 − t = (1 − x)e⁻ᵛ."""
    gap, pull = -b * jnp.expm1(-z), b * jnp.exp(-z)
    odds = divide(pull, a)  # (1 − x) / x
    # The integrand falls by its slope and its curvature at first, and like e^(−bv) in the end.
    width = lax.stop_gradient(1 / jnp.minimum(gap + 3 * jnp.sqrt(pull) * jnp.sqrt(1 + odds), 2 * b))

    def integrand(s: Array) -> Array:
        v = s * width
        bend = expm1_excess(-v)
        growth = odds * jnp.where(v < 1, v - bend, 1 - jnp.exp(-v))
        return jnp.exp(a * log1p_excess(growth) - gap * v - pull * bend) / (1 + growth)

    return (1 + odds) * width * integrate(integrand, _RULE, width)
