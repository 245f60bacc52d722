"""The density and tails of Student's t, which are in most p-values and so have a short formula.

With a = df/2 and x = e⁻ᵘ = 1 / (1 + t²/df), twice the tail is ∫ e^(−av) (1 − e⁻ᵛ)^(−½) dv / B(a, ½)
from u on. A recurrence raises a to A, where the integrand is e^(−(A − ¼)v) v^(−½) times an even
series in v. Its terms integrate to normal tails, and a few are enough for every df and t.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.special.elementary import ATANH_RANGE, divide, log, log1p, polynomial
from jstat.special.normal import mills_ratio
from jstat.special.tails import Side, log_tail

_RAISE = 16
# The coefficients of v⁰, v², v⁴, … in (sinh(v/2) / (v/2))^(−½).
_SERIES = (1, -1 / 48, 1 / 2560, -61 / 7741440, 1261 / 7431782400, -79 / 20761804800)
_MOMENTS = [(m - 0.5, 0 if m % 2 else _SERIES[m // 2]) for m in range(1, 2 * len(_SERIES) - 1)]
_AT_ZERO = [c * math.gamma(2 * k + 0.5) for k, c in enumerate(_SERIES)]


def student_log_density(df: Array, t: Array) -> Array:
    """The log density of Student's t."""
    return _log_peak(df) - (df + 1) / 2 * _log1p_square(df, t)[0]


def student_log_tail(df: Array, t: Array, upper: Side) -> Array:
    """log P(T > t) where `upper`, else log P(T ≤ t), for finite t."""
    return log_tail(_far_tail, _motion, upper, t, df)


@jax.jit
def _log_peak(df: Array) -> Array:
    """log(1 / (√df B(a, ½))), from the same series: at t = 0 the tail is ½."""
    a = df / 2
    rate = a + (_RAISE - 0.25)
    total = _lower(a, 1, 0, polynomial(_AT_ZERO, (1 / rate) ** 2))
    return -log(total * jnp.sqrt(divide(df, rate)))


def _lower(a: Array, x: Array | int, sine: Array | int, total: Array) -> Array:
    """The recurrence from A down to a. Unrolled, its derivatives would take long to compile."""

    def step(total: Array, j: Array) -> tuple[Array, None]:
        return (sine + x * total * (a + (j + 0.5))) * (1 / (a + j)), None

    return lax.scan(step, total, jnp.arange(_RAISE, dtype=a.dtype), reverse=True)[0]


def _log1p_square(df: Array, t: Array) -> tuple[Array, Array]:
    """u = log(1 + t²/df), also where t² overflows, and a root of it that is smooth at t = 0."""
    size = jnp.where(t < 0, -t, t)
    huge = size > 1e9 * jnp.sqrt(df)
    r = jnp.where(huge, 0, size) / jnp.sqrt(df)
    u = jnp.where(huge, 2 * log(jnp.where(huge, size, 1)) - log(df), log1p(r * r))
    s = r * r / (2 + r * r)
    near = ~huge & (s < ATANH_RANGE)
    share = 2 / (2 + r * r) * polynomial([1 / (2 * i + 1) for i in range(11)], s * s)  # u / r²
    return u, jnp.where(near, r, 1) * jnp.sqrt(jnp.where(near, share, u))


def _motion(t: Array, df: Array) -> tuple[Array, Array]:
    length = jnp.hypot(jnp.sqrt(df), t)
    return jnp.ones_like(t), -divide(df + 1, length) * divide(t, length)


@jax.jit
def _far_tail(t: Array, df: Array) -> tuple[Array, Array, Array]:
    a, (u, root) = df / 2, _log1p_square(df, t)
    rate = a + (_RAISE - 0.25)

    # Where u is large, the recurrence multiplies this part by a negligible power of x.
    v, w = jnp.minimum(u, 9), jnp.sqrt(rate) * jnp.minimum(root, 3)

    def next_moment(state: Any, step: Array) -> tuple[Any, None]:
        (total, moment, power), (order, coefficient) = state, step
        moment = (order * moment + power) * (1 / rate)
        return (total + coefficient * moment, moment, power * v), None

    first = 2**0.5 * mills_ratio(2**0.5 * w)
    total = lax.scan(next_moment, (first, first, w), jnp.asarray(_MOMENTS, t.dtype))[0][0]

    x, sine = jnp.exp(-u), divide(jnp.where(t < 0, -t, t), jnp.hypot(jnp.sqrt(df), t))
    total = _lower(a, x, sine, total * jnp.exp(v / 4) / jnp.sqrt(rate))
    ratio = log(total * jnp.sqrt(df) / 2)
    return _log_peak(df) - a * u + ratio, -u / 2 - ratio, t >= 0
