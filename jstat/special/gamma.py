"""The incomplete gamma function, as the tails of Gamma(a, 1)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.special.elementary import expm1_excess, log, log1p
from jstat.special.quadrature import half_line, integrate
from jstat.special.stirling import log_factorial_excess, log_poisson_term
from jstat.special.tails import Side, log_tail

_RULE = half_line(10)


def gamma_log_density(a: Array, x: Array) -> Array:
    """The log density of log X at log x."""
    return log_poisson_term(a, x) + log(a)


def gamma_log_tail(a: Array, x: Array, upper: Side) -> Array:
    """log P(X > x) where `upper`, else log P(X ≤ x), for any x."""
    inside = (x > 0) & (x < jnp.inf)
    tail = log_tail(_far_tail, _motion, upper, jnp.where(inside, x, 1), a)
    return jnp.where(inside, tail, jnp.where((x > 0) == upper, -jnp.inf, 0))


def _motion(x: Array, a: Array) -> tuple[Array, Array]:
    return x, a - x


@jax.jit
def _far_tail(x: Array, a: Array) -> tuple[Array, Array, Array]:
    near_zero = (x < 1) & (a < 2)
    shape, point = jnp.where(near_zero, a, 1), jnp.where(near_zero, x, 0.5)
    series = _series(shape, point)
    integral = _integral(jnp.where(near_zero, 1, a), jnp.where(near_zero, 1, x))
    ratio = jnp.where(near_zero, x + series, log(a * integral))
    # At a small shape the upper tail is of the size of a, so every term here must be so too.
    small = jnp.minimum(shape, 0.1)
    slight = small * (log(point) + np.euler_gamma) - log_factorial_excess(small) + series
    tail = jnp.where(shape < 0.1, slight, log_poisson_term(a, x) + ratio)
    return tail, log(a) - ratio, ~near_zero & (x >= a)


def _series(a: Array, x: Array) -> Array:
    """log(1 + a Σ (−x)ᵏ / (k! (a + k))): the lower tail over xᵃ/a!, for x < 1."""
    total = jnp.zeros_like(x)
    for k in range(18 if x.dtype == jnp.float64 else 11, 0, -1):
        total = -x * (total + (1 / math.factorial(k)) / (a + k))
    return log1p(a * total)


def _integral(a: Array, x: Array) -> Array:
    """The tail on the far side of x from a, over the density, integrated over t = x·e^(±v)."""
    side = jnp.where(x >= a, 1, -1).astype(x.dtype)
    gap = side * (x - a)
    width = jax.lax.stop_gradient(1 / (gap + 3 * jnp.sqrt(x)))

    def integrand(s: Array) -> Array:
        v = s * width
        return jnp.exp(-gap * v - x * expm1_excess(side * v))

    return width * integrate(integrand, _RULE, width)
