"""The integral of a normal density along a ray from the origin."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.rules import custom_jvp
from jstat.special.elementary import log, log1p_excess
from jstat.special.quadrature import gauss_legendre, integrate
from jstat.special.sphere import REACH


@functools.partial(jax.jit, static_argnums=0)
def log_ray_integral(d: int, s: Array) -> Array:
    """log ∫₀^∞ rᵈ⁻¹ exp(−(r − s)² / 2) dr.

    The recurrence in d cancels for a negative s, and takes d steps. This is Laplace's approximation
    about the root ρ of ρ (ρ − s) = d, times a correction of order 1.
    """
    larger = (jnp.sqrt(s * s + 4 * d) + jnp.where(s < 0, -s, s)) / 2
    peak, beyond = jnp.where(s < 0, d / larger, larger), jnp.where(s < 0, larger, d / larger)
    correction = _moment(d, 0, peak) * lax.rsqrt(peak * peak + d)
    return d * log(peak) - beyond * beyond / 2 + log(correction)


@functools.partial(custom_jvp, nondiff_argnums=(0, 1))
def _moment(d: int, power: int, peak: Array) -> Array:
    """∫ yᵖ (1 + x)ᵈ⁻¹ exp(−dx − ρ²x² / 2) dy over x > −1, for y = x √(ρ² + d)."""
    square, drop = peak * peak, REACH**2
    scale = jnp.sqrt(square + d)
    low = -jnp.minimum(REACH / scale, 1)
    # To the right, the exponent is below −(ρ² + d / (1 + x)) x² / 2.
    high = jnp.minimum((drop + (drop**2 + 4 * d * drop) ** 0.5) / (2 * d), REACH / peak)
    width = REACH * lax.rsqrt(square + d / (1 + high)) - low

    def integrand(share: Array) -> Array:
        x = low + width * share
        if d <= 8:
            value = (1 + x) ** (d - 1) * jnp.exp(-x * (d + square / 2 * x))
        else:
            value = jnp.exp((d - 1) * log1p_excess(x) - x * (1 + square / 2 * x))
        return value * (scale * x) ** power

    rule = gauss_legendre(48 if peak.dtype == jnp.float64 else 32)
    return scale * width * integrate(integrand, rule, peak)


@_moment.defjvp
def _moment_jvp(d: int, power: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    # Autodiff would store the integrand at every node.
    (peak,), (peak_dot,) = primals, tangents
    value = _moment(d, power, peak)
    slope = peak / (peak * peak + d) * ((power + 1) * value - _moment(d, power + 2, peak))
    return value, slope * peak_dot
