"""Samplers that are exact in law and vectorize on a CPU.

In float64, JAX's own normal and gamma samplers are 3 and 30 times slower than these. Its Poisson
sampler works in float32, and has the wrong variance above a rate of 10⁶.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.dist.quantiles import follow_shapes
from jstat.special.elementary import cos_sin, log, log1p_excess, log_of_normal
from jstat.special.gamma import gamma_log_tail
from jstat.special.noncentral import noncentral_gamma_log_tail
from jstat.special.stirling import log_poisson_term

Shape = tuple[int, ...]

_LARGE_RATE = 10


def _bits(key: Array, shape: Shape, dtype: Any) -> Array:
    return jax.random.bits(key, shape, f"uint{jnp.finfo(dtype).bits}")


def _open_unit(bits: Array, dtype: Any) -> Array:
    """A uniform number strictly between 0 and 1. Near 0 it uses all the bits, for the tails."""
    info = jnp.finfo(dtype)
    return jnp.minimum((bits.astype(dtype) + 0.5) * 2.0**-info.bits, 1 - info.epsneg)


def uniform(key: Array, shape: Shape, dtype: Any) -> Array:
    """Uniform draws strictly between 0 and 1."""
    return _open_unit(_bits(key, shape, dtype), dtype)


def normal(key: Array, shape: Shape, dtype: Any) -> Array:
    """Standard normal draws, by the Box-Muller transform."""
    size = math.prod(shape)
    radial, angular = _bits(key, (2, -(-size // 2)), dtype)
    radius = jnp.sqrt(-2 * log_of_normal(_open_unit(radial, dtype)))
    # The angle covers one quadrant. Its two lowest bits pick a reflection and an exchange of axes.
    cosine, sine = cos_sin((4 * _open_unit(angular >> 2, dtype) - 0.5) * (math.pi / 2))
    cosine = jnp.where(angular & 1 == 0, cosine, -cosine)
    exchange = angular & 2 == 0
    pair = radius * jnp.where(exchange, sine, cosine), radius * jnp.where(exchange, cosine, sine)
    return jnp.concatenate(pair)[:size].reshape(shape)


def _rejection(
    key: Array, propose: Callable[[Array], tuple[Array, Array]], draws: Array, pending: Array
) -> Array:
    """Replace the `pending` draws with the first proposals that are accepted."""

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        draws, pending, turn = state
        proposal, accepted = propose(jax.random.fold_in(key, turn))
        return jnp.where(pending, proposal, draws), pending & ~accepted, turn + 1

    return lax.while_loop(lambda state: jnp.any(state[1]), attempt, (draws, pending, jnp.array(0)))[
        0
    ]


def _gamma(key: Array, a: Array, shape: Shape) -> Array:
    """Gamma(a, 1) draws for a ≥ 1, by Marsaglia and Tsang's method. Not differentiable."""
    d = a - 1 / 3

    def propose(key: Array) -> tuple[Array, Array]:
        first, second = jax.random.split(key)
        y = normal(first, shape, a.dtype) * lax.rsqrt(9 * d)
        # This is x²/2 + d(1 − v + log v) for v = (1 + y)³, arranged so that a large d is harmless.
        log_ratio = d * (3 * log1p_excess(y) + y * y * (1.5 - y))
        return d * (1 + y) ** 3, log_of_normal(uniform(second, shape, a.dtype)) < log_ratio

    pending = jnp.broadcast_to((a >= 1) & (a < jnp.inf), shape)
    return _rejection(key, propose, jnp.ones(shape, a.dtype), pending)


def poisson(key: Array, rate: Array, shape: Shape) -> Array:
    """Poisson draws: by inversion at small rates, and by Hörmann's PTRS method at large ones."""
    first, second = jax.random.split(key)
    small = _poisson_inversion(first, jnp.where(rate < _LARGE_RATE, jnp.maximum(rate, 0), 0), shape)
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    a = 0.02483 * b - 0.059
    hat = 1.1239 + 1.1328 / (b - 3.4)
    whole = jnp.floor(rate)

    def propose(key: Array) -> tuple[Array, Array]:
        u, v = uniform(key, (2, *shape), rate.dtype)
        margin = jnp.minimum(u, 1 - u)
        k = whole + jnp.floor((2 * a / margin + b) * (u - 0.5) + (rate - whole) + 0.43)
        height = log(v * hat / (a / margin**2 + b))
        return k, (k >= 0) & (height <= log_poisson_term(jnp.maximum(k, 0), rate))

    pending = jnp.broadcast_to((rate >= _LARGE_RATE) & (rate < jnp.inf), shape)
    return _rejection(second, propose, small, pending)


def _poisson_inversion(key: Array, rate: Array, shape: Shape) -> Array:
    u = uniform(key, shape, rate.dtype)

    def unfinished(state: tuple[Array, ...]) -> Array:
        _, _, term, cdf = state
        # Rounding may leave the sum short of u. Then the terms run out.
        return jnp.any((u > cdf) & (term > eps(rate) / 16))

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, k, term, cdf = state
        for _ in range(8):
            count += (u > cdf) & (term > eps(rate) / 16)
            k += 1
            term *= rate / k
            cdf += term
        return count, k, term, cdf

    start: tuple[Array, ...] = (
        jnp.zeros_like(u),
        jnp.zeros((), u.dtype),
        jnp.exp(-rate),
        jnp.exp(-rate),
    )
    return lax.while_loop(unfinished, advance, start)[0]


def exponential(key: Array, shape: Shape, dtype: Any) -> Array:
    """Standard exponential draws."""
    return -log_of_normal(uniform(key, shape, dtype))


def laplace(key: Array, shape: Shape, dtype: Any) -> Array:
    """Standard Laplace draws."""
    bits = _bits(key, shape, dtype)
    return jnp.where(bits & 1 == 0, 1, -1) * log_of_normal(_open_unit(bits, dtype))


def gamma(key: Array, a: Array, shape: Shape) -> tuple[Array, Array]:
    """A Gamma(a, 1) draw as `base · exp(log_factor)`, since for a small `a` it underflows."""
    first, second = jax.random.split(key)
    raised = jnp.where(a < 1, a + 1, a)
    base = _gamma(first, lax.stop_gradient(raised), shape)
    base = follow_shapes(gamma_log_tail, base, base > raised, raised)
    return base, log(uniform(second, shape, a.dtype)) * jnp.where(a < 1, 1 / a, 0)


def noncentral_gamma(key: Array, a: Array, rate: Array, shape: Shape) -> Array:
    """Gamma(a + J, 1) draws, for J ~ Poisson(rate)."""
    first, second = jax.random.split(key)
    fixed_a, fixed_rate = lax.stop_gradient((a, rate))
    base, log_factor = gamma(second, fixed_a + poisson(first, fixed_rate, shape), shape)
    x = jnp.maximum(base * jnp.exp(log_factor), jnp.finfo(a.dtype).tiny)
    return follow_shapes(noncentral_gamma_log_tail, x, x > a + rate, a, rate)


def variance_ratio(
    key: Array, a: Array, b: Array, rate: Array | None = None, *, shape: Shape
) -> Array:
    """F draws."""
    first, second = jax.random.split(key)
    top, up = (
        gamma(first, a, shape) if rate is None else (noncentral_gamma(first, a, rate, shape), 0)
    )
    bottom, down = gamma(second, b, shape)
    return top / a * (b / bottom) * jnp.exp(up - down)


def beta(key: Array, a: Array, b: Array, shape: Shape) -> Array:
    """Beta draws."""
    info = jnp.finfo(a.dtype)
    odds = variance_ratio(key, b, a, shape=shape) * (b / a)
    return jnp.clip(1 / (1 + odds), info.tiny, 1 - info.epsneg)


def student(key: Array, df: Array, nc: Array | None, shape: Shape) -> Array:
    """Student t draws."""
    first, second = jax.random.split(key)
    base, log_factor = gamma(first, df / 2, shape)
    z = normal(second, shape, df.dtype)
    return jnp.sqrt(df / (2 * base)) * jnp.exp(-log_factor / 2) * (z if nc is None else z + nc)


def negative_binomial(key: Array, mean: Array, size: Array, shape: Shape) -> Array:
    """Poisson draws at gamma rates."""
    first, second = jax.random.split(key)
    base, log_factor = gamma(first, size, shape)
    return poisson(second, mean * (base / size) * jnp.exp(log_factor), shape)


def binomial(key: Array, n: Array, p: Array, q: Array, shape: Shape) -> Array:
    """Binomial draws."""
    return jax.random.binomial(key, n, p, shape, n.dtype)
