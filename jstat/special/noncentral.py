"""Densities and tails of the noncentral gamma, beta and t laws, in logarithms.

Each is a sum of positive terms, of fixed length, placed around its largest term. So it is as
accurate far out in either tail as in the bulk, and costs the same at any noncentrality.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln, logsumexp

from jstat.special.beta import beta_log_density, beta_log_tail
from jstat.special.elementary import expm1_excess, log, log1p, sigmoids
from jstat.special.gamma import gamma_log_density, gamma_log_tail
from jstat.special.normal import normal_log_density, normal_log_tail
from jstat.special.quadrature import in_front
from jstat.special.stirling import log_poisson_term
from jstat.special.tails import Side, either_tail

Terms = Callable[[Array], Array]

_TERMS = np.arange(64)
_NODES = np.linspace(0, 1, 192)


def noncentral_gamma_log_density(a: Array, rate: Array, x: Array) -> Array:
    """As `gamma_log_density`, for the shape a + J with J ~ Poisson(rate)."""
    return _poisson_mixture(lambda j: gamma_log_density(a + j, x), rate, _gamma_peak(a, rate, x))


def noncentral_gamma_log_tail(a: Array, rate: Array, x: Array, upper: Side) -> Array:
    """As `gamma_log_tail`, for the shape a + J with J ~ Poisson(rate)."""
    side = x >= a + rate
    far = _poisson_mixture(lambda j: gamma_log_tail(a + j, x, side), rate, _gamma_peak(a, rate, x))
    return either_tail(far, side == upper)


def noncentral_beta_log_density(a: Array, b: Array, rate: Array, z: Array) -> Array:
    """As `beta_log_density`, for z = log F with J ~ Poisson(rate) added to the upper shape."""
    peak = _beta_peak(a, b, rate, z)
    return _poisson_mixture(lambda j: beta_log_density(a + j, b, z - log1p(j / a)), rate, peak)


def noncentral_beta_log_tail(a: Array, b: Array, rate: Array, z: Array, upper: Side) -> Array:
    """The tails that go with `noncentral_beta_log_density`."""
    side, peak = z >= log1p(rate / a), _beta_peak(a, b, rate, z)
    far = _poisson_mixture(lambda j: beta_log_tail(a + j, b, z - log1p(j / a), side), rate, peak)
    return either_tail(far, side == upper)


def noncentral_student_log_density(df: Array, nc: Array, t: Array) -> Array:
    """The log density of (Z + nc) / S, where df · S² is χ² on df degrees of freedom."""
    return _scale_mixture(lambda v, z: v + normal_log_density(z), df, nc, t)


def noncentral_student_log_tail(df: Array, nc: Array, t: Array, upper: Side) -> Array:
    """The tails that go with `noncentral_student_log_density`."""
    side = t >= nc
    far = _scale_mixture(lambda _, z: normal_log_tail(z, side), df, nc, t)
    return either_tail(far, side == upper)


def _positive_root(b: Array, root_c: Array) -> Array:
    """The positive root of j² + bj = c."""
    larger = jnp.abs(b) / 2 + jnp.hypot(b / 2, root_c)
    return jnp.where(b > 0, root_c * (root_c / larger), larger)


def _gamma_peak(a: Array, rate: Array, x: Array) -> Array:
    a, rate, x = lax.stop_gradient((a, rate, x))
    return _positive_root(a, jnp.sqrt(rate) * jnp.sqrt(x))


def _beta_peak(a: Array, b: Array, rate: Array, z: Array) -> Array:
    a, b, rate, z = lax.stop_gradient((a, b, rate, z))
    pull = rate * sigmoids(z + log(a / b))[0]
    return _positive_root(a - pull, jnp.sqrt(pull * (a + b)))


def _poisson_mixture(log_terms: Terms, rate: Array, peak: Array) -> Array:
    """log E exp(log_terms(J)) for J ~ Poisson(rate), where the largest term is near `peak`."""
    # The terms form a smooth bump about √peak wide. If it is wide, any even grid has the same sum.
    first = jnp.maximum(peak - 8 * jnp.sqrt(peak), 0)
    stride = jnp.maximum((jnp.minimum(peak, 8 * jnp.sqrt(peak)) + 8 * jnp.sqrt(peak) + 8) / 63, 1)
    j = first + stride * in_front(_TERMS, peak)

    # Up to three factors of a small rate stay outside the logarithm, for the derivatives at zero.
    small = (rate < 1) & (peak < 1)
    count, floor = in_front(_TERMS, peak), jnp.finfo(rate.dtype).tiny ** 0.25
    power = np.minimum(_TERMS, 3)
    inside = in_front(_TERMS - power, peak) * log(jnp.where(rate > floor, rate, floor))
    inside = jnp.where((rate == 0) & (count > 3), -jnp.inf, inside - rate - gammaln(count + 1))
    outside = sum(in_front(power == k, peak) * jnp.where(small, rate, 1) ** k for k in range(4))

    weights = jnp.where(small, inside, log_poisson_term(j, jnp.where(small, 1, rate)))
    logs = weights + log_terms(j)
    top = lax.stop_gradient(jnp.max(logs + log(outside), axis=0))
    terms = outside * jnp.exp(jnp.minimum(logs - top, -3 * np.log(floor).item()))
    return top + log(stride * jnp.sum(terms, axis=0))


def _scale_mixture(fn: Callable[[Array, Array], Array], df: Array, nc: Array, t: Array) -> Array:
    """log E exp(fn(log S, tS − nc)), by the trapezoidal rule on a grid that widens like sinh."""
    nu, shift, point = lax.stop_gradient(jnp.broadcast_arrays(df, nc, t))
    # The centre and the width are those of the density's integrand, in v = log S.
    length = jnp.hypot(jnp.sqrt(nu), point)
    mode = _positive_root(-shift * (point / length), jnp.sqrt(nu + 1))
    width = 1 / jnp.hypot(mode, jnp.sqrt(nu + 1))
    # At large df, the centre is found as a step from 0, which keeps it within a tiny width.
    slope = 1 + point * (shift - point)
    step = slope / (length * (mode + length) - point * shift)
    centre = jnp.where(jnp.abs(step) < 1e-3, log1p(step), log(mode) - log(length))

    left = jnp.arcsinh((36 / nu + 7 / jnp.sqrt(nu)) / width)
    right = jnp.arcsinh(log1p(10 / jnp.sqrt(nu)) / width)
    grid = (left + right) * in_front(_NODES, point) - left
    v = centre + width * jnp.sinh(grid)
    weights = width * jnp.cosh(grid) * (left + right) * (2 / (len(_NODES) - 1))

    a, root = df / 2, jnp.exp(v / 2)  # S itself may underflow where tS does not
    log_density = gamma_log_density(a, a) - a * expm1_excess(2 * v)
    return logsumexp(log(weights) + log_density + fn(v, t * root * root - nc), axis=0)
