"""Tail probabilities of the gamma and Student t laws, in logarithms.

JAX's `betainc` and `gammainc` lose all their digits at large degrees of freedom, and have few or no
derivatives in them. Here each tail is a known factor times a smooth integral, taken on fixed nodes.
So there is no loop, the error is uniform, and autodiff works to any order in every argument.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.special.elementary import log, log1p_excess, polynomial
from jstat.special.stirling import (
    LOG_SQRT_2PI,
    log_poisson_term,
    small_log_factorial,
    stirling_error,
)

# The double-exponential rule on (0, ∞), for integrands that decay at least like e⁻ˢ.
_STEP = 1 / 10
_GRID = np.arange(-35, 45) * _STEP
_NODES = np.exp(_GRID - np.exp(-_GRID))
_HALF_LINE = _NODES, _STEP * _NODES * (1 + np.exp(-_GRID))
_LEGENDRE = np.polynomial.legendre.leggauss(14)
_UNIT_INTERVAL = (_LEGENDRE[0] + 1) / 2, _LEGENDRE[1] / 2


def _integrate(fn: Callable[[Array], Array], rule: tuple, like: Array) -> Array:
    nodes, weights = (jnp.asarray(v, like.dtype).reshape(-1, *[1] * like.ndim) for v in rule)
    return jnp.sum(weights * fn(nodes), axis=0)


def _expm1_excess(v: Array) -> Array:
    """eᵛ − 1 − v."""
    near = jnp.abs(v) < 0.5
    small = jnp.where(near, v, 0)
    series = small * small * polynomial([1 / math.factorial(i + 2) for i in range(14)], small)
    return jnp.where(near, series, jnp.exp(v) - 1 - v)


def gamma_tail(a: Array, x: Array, upper: bool) -> Array:
    """P(X > x) if `upper`, else P(X ≤ x), for X ~ Gamma(a, 1) and any x."""
    inside = (x > 0) & (x < jnp.inf)
    tail = jnp.exp(gamma_log_tail(a, jnp.where(inside, x, 1), jnp.array(upper)))
    # These are 0 at x = 0, and are the shapes whose first two derivatives there are not.
    zero = jnp.where(x == 0, x, 0)
    onset = jnp.where(a == 1, -jnp.expm1(-zero), jnp.where(a == 2, zero**2 / 2, 0))
    lower = jnp.where(x > 0, 1, onset)
    return jnp.where(inside, tail, 1 - lower if upper else lower)


def gamma_log_tail(a: Array, x: Array, upper: Array) -> Array:
    """log P(X > x) where `upper`, else log P(X ≤ x), for X ~ Gamma(a, 1) and finite x > 0."""
    a, x = jnp.broadcast_arrays(a, x)
    near_zero = (x < 1) & (a < 2)
    direct_upper = ~near_zero & (x >= a)
    direct = jnp.where(
        near_zero,
        _gamma_series(jnp.where(near_zero, a, 1), jnp.where(near_zero, x, 0.5)),
        _gamma_integral(jnp.where(near_zero, 1, a), jnp.where(near_zero, 1, x)),
    )
    return jnp.where(upper == direct_upper, direct, _log_complement(direct))


def _log_complement(log_p: Array) -> Array:
    """log(1 − p) from log p. Each branch is fed only values at which it is smooth."""
    likely = log_p > -math.log(2)
    near_one = jnp.log(-jnp.expm1(jnp.where(likely, log_p, -1)))
    return jnp.where(likely, near_one, jnp.log1p(-jnp.exp(jnp.where(likely, -1, log_p))))


def _gamma_series(a: Array, x: Array) -> Array:
    """The lower tail for x < 1: xᵃ/a! · (1 + a Σ (−x)ᵏ / (k! (a + k)))."""
    terms = sum((-x) ** k * (1 / math.factorial(k)) / (a + k) for k in range(1, 19))
    return a * log(x) - small_log_factorial(a) + jnp.log1p(a * terms)


def _gamma_integral(a: Array, x: Array) -> Array:
    """The tail on the far side of x from a, integrated over t = x·e^(±v)."""
    side = jnp.where(x >= a, 1, -1).astype(x.dtype)
    gap = side * (x - a)
    width = 1 / (gap + 3 * jnp.sqrt(x))

    def integrand(s: Array) -> Array:
        v = s * width
        return jnp.exp(-gap * v - x * _expm1_excess(side * v))

    return log_poisson_term(a, x) + log(a * width * _integrate(integrand, _HALF_LINE, x))


def student_log_density(df: Array, t: Array) -> Array:
    """The log density of Student's t."""
    return _student_log_peak(df) - (df + 1) / 2 * _log1p_square(t / jnp.sqrt(df))


def _student_log_peak(df: Array) -> Array:
    a = df / 2
    return a * log1p_excess(1 / df) + stirling_error(a + 0.5) - stirling_error(a) - LOG_SQRT_2PI


def _log1p_square(r: Array) -> Array:
    """log(1 + r²), also where r² overflows."""
    huge = jnp.abs(r) > 1e10
    moderate = jnp.log1p(jnp.where(huge, 0, r) ** 2)
    return jnp.where(huge, 2 * log(jnp.abs(jnp.where(huge, r, 1))), moderate)


def student_log_tail(df: Array, t: Array) -> Array:
    """log P(T > t) for Student's t and finite t ≥ 0."""
    df, t = jnp.broadcast_arrays(df, t)
    a, root, peak = df / 2, jnp.sqrt(df), _student_log_peak(df)
    central = t < jnp.minimum(1, root)

    near = jnp.where(central, t, 0)
    area = near * _integrate(
        lambda s: jnp.exp(peak - (a + 0.5) * jnp.log1p((s * near) ** 2 / df)), _UNIT_INTERVAL, t
    )

    # In u = log(1 + t²/df), the tail is proportional to ∫ e^(−au) (1 − e⁻ᵘ)^(−½) du.
    u = _log1p_square(jnp.where(central, 1, t) / root)
    integral = _integrate(
        lambda s: jnp.exp(-s) / jnp.sqrt(-df * jnp.expm1(-u - s / a)), _HALF_LINE, t
    )
    return jnp.where(central, log(0.5 - area), peak - a * u + log(integral))
