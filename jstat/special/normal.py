"""Normal probabilities. JAX's `log_ndtr` is 3% off at 8, and its derivatives fail far out."""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr

from jstat.core.rules import custom_jvp
from jstat.special.elementary import log, polynomial
from jstat.special.quadrature import integrate, unit_interval
from jstat.special.stirling import LOG_SQRT_2PI
from jstat.special.tails import Side, either_tail

_ASYMPTOTIC = [(-1.0) ** k * math.prod(range(1, 2 * k, 2)) for k in range(15)]
_ANGLES = unit_interval(48, 1e-18)[::2]


def mills_ratio(z: Array) -> Array:
    """P(Z > z) over the density at z, for z ≥ 0."""
    large = z > (12 if z.dtype == jnp.float64 else 6)
    w, r = jnp.where(large, 0, z) * 0.5**0.5, 1 / jnp.where(large, z, 12)
    direct = (math.pi / 2) ** 0.5 * lax.erfc(w) * jnp.exp(w * w)
    return jnp.where(large, r * polynomial(_ASYMPTOTIC, r * r), direct)


def normal_log_density(z: Array) -> Array:
    """The log density of the standard normal law."""
    return -0.5 * z * z - LOG_SQRT_2PI


def normal_log_tail(z: Array, upper: Side) -> Array:
    """log P(Z > z) where `upper`, else log P(Z ≤ z)."""
    size = jnp.where(z >= 0, z, -z)
    return either_tail(normal_log_density(z) + log(mills_ratio(size)), (z >= 0) == upper)


@custom_jvp
def bivariate_cdf(h: Array, k: Array, rho: Array) -> Array:
    """P(X ≤ h, Y ≤ k) for standard normals of correlation `rho`. The arguments have one shape.

    The derivative in the correlation is the density. Integrating it from −1 adds only positive
    terms, so small probabilities keep their digits.
    """
    end = jnp.arccos(-rho)

    def integrand(share: Array) -> Array:
        half = share * end / 2
        return jnp.exp(-(((h + k) / jnp.sin(half)) ** 2 + ((h - k) / jnp.cos(half)) ** 2) / 8)

    opposed = jnp.maximum(ndtr(jnp.minimum(h, k)) - ndtr(-jnp.maximum(h, k)), 0)
    return jnp.minimum(opposed + end / (2 * math.pi) * integrate(integrand, _ANGLES, h), 1)


@bivariate_cdf.defjvp
def _bivariate_cdf_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple:
    h, k, rho = primals
    spread = jnp.sqrt((1 - rho) * (1 + rho))
    given_h, given_k = (k - rho * h) / spread, (h - rho * k) / spread
    slopes = (
        jnp.exp(normal_log_density(h)) * ndtr(given_h),
        jnp.exp(normal_log_density(k)) * ndtr(given_k),
        jnp.exp(normal_log_density(h) + normal_log_density(given_h)) / spread,
    )
    return bivariate_cdf(*primals), sum(s * dot for s, dot in zip(slopes, tangents, strict=True))
