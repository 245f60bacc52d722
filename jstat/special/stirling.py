"""Factorials and Poisson terms in Stirling's form, which does not cancel at large arguments.

The textbook `k log λ − λ − lgamma(k + 1)` is off by 0.8 at λ = 10⁶ in float32.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jstat.core.rules import custom_jvp
from jstat.special.elementary import (
    ATANH_RANGE,
    atanh_excess,
    divide,
    expm1_excess,
    log,
    log_of_normal,
    log_ratio,
    polynomial,
)
from jstat.special.quadrature import in_front

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_LARGE = 10  # from here on, Stirling's series has full float64 precision
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _series(k: Array) -> Array:
    return polynomial(_STIRLING, (1 / k) ** 2) / k


def zeta(k: int) -> float:
    """Riemann's ζ(k), by Euler and Maclaurin."""
    n = 1000.0
    return math.fsum(np.arange(1, n) ** -k) + n**-k * (n / (k - 1) + 0.5 + k / (12 * n))


def log_factorial_excess(k: Array) -> Array:
    """log Γ(k + 1) + γk for |k| ≤ 0.1, to full relative accuracy."""
    orders = range(2, 18 if k.dtype == jnp.float64 else 10)
    return k * k * polynomial([(-1) ** j * zeta(j) / j for j in orders], k)


def small_log_factorial(k: Array) -> Array:
    """log Γ(k + 1) for 0 ≤ k ≤ 10, by Stirling's series ten steps up. It is exactly 0 at 0."""
    rising = math.prod(((k + j) / j for j in range(1, _LARGE + 1)), start=jnp.ones_like(k))
    # Both ends go through the same arithmetic, which constant folding would round differently.
    remainder = _series(k + _LARGE) - _series(jnp.minimum(k + _LARGE, _LARGE))
    value = (_LARGE + 0.5) * log(1 + k / _LARGE) + k * (log(k + _LARGE) - 1) - log(rising)
    return value + remainder


@jax.jit
def stirling_error(k: Array) -> Array:
    """log Γ(k + 1) − log(√(2πk) (k/e)ᵏ), for k > 0."""
    large = k >= _LARGE
    small = jnp.where(large, 1, k)
    direct = small_log_factorial(small) - (small + 0.5) * log(small) + small - LOG_SQRT_2PI
    return jnp.where(large, _series(jnp.where(large, k, _LARGE)), direct)


def poisson_divergence(k: Array, rate: Array) -> Array:
    """k log(k / rate) − k + rate: half the Poisson deviance, for k ≥ 0."""
    count, mean = jnp.where(k == 0, 1, k), jnp.where(k == 0, 1, rate)
    s = divide((count - mean) / 2, count / 2 + mean / 2)  # the whole sum may overflow
    near = (count - mean) * s + count * (2 * atanh_excess(s))
    far = count * log_ratio(count, mean) - count + mean
    return jnp.where(k == 0, rate, jnp.where(jnp.abs(s) < ATANH_RANGE, near, far))


@custom_jvp
def log_poisson_term(k: Array, rate: Array) -> Array:
    """log(rateᵏ e^(−rate) / Γ(k + 1)), for real k ≥ 0."""
    large = k >= _LARGE
    big, small = jnp.where(large, k, _LARGE), jnp.where(large, 0, k)
    mean = jnp.where(large, rate, _LARGE)
    stirling = -poisson_divergence(big, mean) - _series(big) - 0.5 * log(big) - LOG_SQRT_2PI
    power = small * log(jnp.where(small == 0, 1, rate))
    return jnp.where(large, stirling, power - rate - small_log_factorial(small))


@functools.partial(log_poisson_term.defjvp, symbolic_zeros=True)
def _log_poisson_term_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple:
    # Autodiff is right too, but it makes a program much longer.
    (k, rate), (k_dot, rate_dot) = primals, tangents
    value = log_poisson_term(k, rate)
    vanishing = (k == 0) & (rate < jnp.finfo(value.dtype).tiny)  # where 1 / rate overflows
    mean, dot = jnp.where(vanishing, 1, rate), jnp.zeros_like(value)
    if not isinstance(rate_dot, SymbolicZero):
        dot += rate_dot * divide(k - mean, mean)
    if not isinstance(k_dot, SymbolicZero):
        dot += k_dot * (log_ratio(mean, k + 1) + digamma_deficit(k + 1))
    return value, dot


def poisson_term(k: Array, rate: Array) -> Array:
    """rateᵏ e^(−rate) / k! for a whole k and rate ≥ 1: the quick form, which has no derivatives."""
    count = jnp.maximum(k, 1)
    error = _series(count)
    for j in range(1, _LARGE):
        exact = math.lgamma(j + 1) - (j + 0.5) * math.log(j) + j - LOG_SQRT_2PI
        error = jnp.where(count == j, exact, error)
    s = (count - rate) / 2 / (count / 2 + rate / 2)  # the whole sum may overflow
    near = (count - rate) * s + count * (2 * atanh_excess(s))
    far = count * log_of_normal(count / rate) - count + rate
    divergence = jnp.where(jnp.abs(s) < ATANH_RANGE, near, far)
    value = jnp.exp(-jnp.where(k == 0, rate, divergence + error))
    return jnp.where(k == 0, value, value * jax.lax.rsqrt(count) * (2 * math.pi) ** -0.5)


@custom_jvp
def digamma_deficit(a: Array) -> Array:
    """log a − ψ(a)."""
    steps, r = sum(1 / (a + j) for j in range(_LARGE)), 1 / (a + _LARGE)
    series = polynomial([b / (2 * i + 2) for i, b in enumerate(_BERNOULLI)], r * r)
    return steps - jnp.log1p(_LARGE / a) + r * (0.5 + r * series)


digamma_deficit.defjvps(lambda dot, _, a: -dot * trigamma_excess(a))


def trigamma_excess(a: Array) -> Array:
    """ψ′(a) − 1/a, summed in positive terms."""
    steps = sum(1 / ((a + j) ** 2 * (a + j + 1)) for j in range(_LARGE))
    r = 1 / (a + _LARGE)
    return steps + r * r * (0.5 + r * polynomial(_BERNOULLI, r * r))


def shape_divergence(a: Array, b: Array) -> Array:
    """The Kullback-Leibler divergence of Gamma(b) from Gamma(a), when their means are equal."""
    error, slope = jax.jvp(stirling_error, (a,), (jnp.ones_like(a),))
    far = expm1_excess(log_ratio(b, a)) / 2 + stirling_error(b) - error - (b - a) * slope
    # That cancels for nearby shapes. It equals ∫ (b − s) (ψ′(s) − 1/s) ds from a to b.
    near = jnp.abs(b - a) < 0.2 * a
    gap = jnp.where(near, b - a, 0)
    nodes, weights = (in_front(v, gap) for v in np.polynomial.legendre.leggauss(6))
    terms = weights * (1 - nodes) * trigamma_excess(a + gap * (1 + nodes) / 2)
    return jnp.where(near, gap * (gap * jnp.sum(terms, axis=0)) / 4, far)
