"""Normal probabilities. JAX's `log_ndtr` is 3% off at 8, and its derivatives fail far out."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr

from jstat.core.rules import custom_jvp
from jstat.special.elementary import divide, log, polynomial
from jstat.special.quadrature import integrate, unit_interval
from jstat.special.stirling import LOG_SQRT_2PI
from jstat.special.tails import Side, either_tail

# (z + 4) times Mills' ratio, in powers of (z − 4) / (z + 4): `mpmath.chebyfit` with 27 terms.
_MILLS = (
    1.8932190633084853, -1.523770910819983, 0.9704095548675873, -0.4675409629983779,
    0.1513917623125061, -0.018900450860311953, -0.00872229527563828, 0.00408785566120974,
    0.0003342446319918496, -0.0005792691447232553, -4.783371471739998e-06, 8.809494030210194e-05,
    1.796865152176993e-06, -1.4840722410591608e-05, -1.5801351591332873e-06, 2.5632066787271e-06,
    6.857014664746279e-07, -3.9233410955734085e-07, -2.215012046413035e-07, 3.671387648794802e-08,
    5.7194212560144374e-08, 3.5668177250187526e-09, -1.1432694669369258e-08,
    -2.1331575291950764e-09, 1.5771902324658132e-09, 2.9318850569829626e-10,
    -1.1142304468538598e-10,
)  # fmt: skip
_ANGLES = unit_interval(48, 1e-18)[::2]


def mills_ratio(z: Array) -> Array:
    """P(Z > z) over the density at z, for z ≥ 0. From `erfc` it would cost three times as much."""
    # XLA stores a quotient, where it would repeat a product inside each of its consumers.
    return divide(polynomial(_MILLS, 1 - 8 / (z + 4)), z + 4)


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
