"""Logarithms and circular functions as polynomials, which XLA vectorizes.

On CPU in float64, XLA may call the C library for `log`, `sin` and `cos` one number at a time. That
is four to twenty times slower than these, which are as accurate to within two or three ulps.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.rules import custom_jvp

# The largest |s| for which `atanh_excess` has full precision: (1 + s) / (1 - s) is within √2 of 1.
ATANH_RANGE = 0.1716


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Σ cᵢxⁱ, unrolled so that it fuses. `jnp.polyval` is a loop."""
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def atanh_excess(s: Array) -> Array:
    """atanh(s) − s, for |s| ≤ `ATANH_RANGE`."""
    terms = 10 if s.dtype == jnp.float64 else 5
    return s * (s * s) * polynomial([1 / (2 * i + 3) for i in range(terms)], s * s)


@custom_jvp
def divide(a: Array, b: Array) -> Array:
    """a / b. JAX's derivative goes through b⁻², which overflows or vanishes too soon."""
    return a / b


@divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    (a, b), (a_dot, b_dot) = primals, tangents
    quotient = divide(a, b)
    return quotient, (a_dot - quotient * b_dot) * divide(jnp.ones_like(b), b)


def log_of_normal(x: Array, shift: Array | int = 0) -> Array:
    """log(x / 2^shift), for a positive normal float x. It has no checks and no derivative."""
    info, integer = jnp.finfo(x.dtype), f"int{8 * x.dtype.itemsize}"
    bits = lax.bitcast_convert_type(x, integer)
    exponent = (bits - info.dtype.type(math.sqrt(0.5)).view(integer)) >> info.nmant
    mantissa = lax.bitcast_convert_type(bits - (exponent << info.nmant), x.dtype)
    s = (mantissa - 1) / (mantissa + 1)
    octaves = (exponent.astype(jnp.int32) - shift).astype(x.dtype)
    return octaves * math.log(2) + 2 * (s + atanh_excess(s))


@custom_jvp
def log(x: Array) -> Array:
    """The natural logarithm."""
    info, integer = jnp.finfo(x.dtype), f"int{8 * x.dtype.itemsize}"
    bits = lax.bitcast_convert_type(x, integer)
    # A subnormal number is its bits, read as an integer, times a power of two. Reading it so needs
    # no arithmetic on it, which a GPU would do and a CPU would flush to zero.
    subnormal, base = bits < 2**info.nmant, info.dtype.type(2**info.nmant)
    whole = lax.bitcast_convert_type(bits | base.view(integer), x.dtype) - base
    shift = jnp.where(subnormal, info.nmant - info.minexp, 0)
    value = log_of_normal(jnp.where(subnormal, whole, x), shift)
    edge = jnp.where(x >= 0, jnp.where(x < 1, -jnp.inf, x), jnp.nan)
    return jnp.where((bits > 0) & (x < jnp.inf), value, edge)


log.defjvps(lambda dot, _, x: dot * divide(jnp.ones_like(x), x))


@custom_jvp
def log1p(x: Array) -> Array:
    """log(1 + x)."""
    s = x / (2 + x)
    return jnp.where(jnp.abs(s) < ATANH_RANGE, 2 * (s + atanh_excess(s)), log(1 + x))


log1p.defjvps(lambda dot, _, x: dot * divide(jnp.ones_like(x), 1 + x))


@custom_jvp
def log1p_excess(x: Array) -> Array:
    """log(1 + x) − x, without cancellation near zero."""
    s = x / (2 + x)
    return jnp.where(jnp.abs(s) < ATANH_RANGE, 2 * atanh_excess(s) - s * x, log(1 + x) - x)


log1p_excess.defjvps(lambda dot, _, x: dot * divide(-x, 1 + x))


@custom_jvp
def expm1_excess(x: Array) -> Array:
    """eˣ − 1 − x, without cancellation near zero."""
    terms = range(14 if x.dtype == jnp.float64 else 8)
    series = x * x * polynomial([1 / math.factorial(i + 2) for i in terms], x)
    return jnp.where(jnp.abs(x) < 0.5, series, jnp.exp(x) - 1 - x)


expm1_excess.defjvps(lambda dot, _, x: dot * jnp.expm1(x))


@custom_jvp
def log_complement(log_p: Array) -> Array:
    """log(1 − p), from log p."""
    likely = log_p > -math.log(2)
    return jnp.where(likely, log(-jnp.expm1(log_p)), log1p(-jnp.exp(log_p)))


log_complement.defjvps(lambda dot, log_q, log_p: -dot * jnp.exp(log_p - log_q))


@custom_jvp
def log_ratio(a: Array, b: Array) -> Array:
    """log(a / b) for positive a and b, to full relative accuracy however near or far they are."""
    rough = log(a) - log(b)
    near, extreme = jnp.abs(rough) < 0.5, jnp.abs(rough) > 20
    b = jnp.where(extreme, a, b)
    moderate = jnp.where(near, log1p(divide(jnp.where(near, a - b, 0), b)), log(divide(a, b)))
    return jnp.where(extreme, rough, moderate)


log_ratio.defjvps(
    lambda dot, value, a, _: dot * divide(jnp.ones_like(value), a),
    lambda dot, value, _, b: -dot * divide(jnp.ones_like(value), b),
)


@custom_jvp
def sigmoids(x: Array) -> tuple[Array, Array]:
    """1 / (1 + e⁻ˣ) and its complement. Values and derivatives keep their digits in the tails."""
    decay = jnp.exp(-jnp.abs(x))
    larger = 1 / (1 + decay)
    return jnp.where(x < 0, decay, 1) * larger, jnp.where(x < 0, 1, decay) * larger


@sigmoids.defjvp
def _sigmoids_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    p, q = sigmoids(*primals)
    return (p, q), (p * q * tangents[0], -p * q * tangents[0])


@custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + eˣ)."""
    decay = jnp.exp(-jnp.abs(x))
    halved = decay > math.sqrt(2) - 1
    s = jnp.where(halved, decay - 1, decay) / jnp.where(halved, decay + 3, decay + 2)
    return jnp.maximum(x, 0) + (halved * math.log(2) + 2 * (s + atanh_excess(s)))


softplus.defjvps(lambda dot, _, x: dot * sigmoids(x)[0])


def cos_sin(angle: Array) -> tuple[Array, Array]:
    """The cosine and sine of an angle within π/4 of zero."""
    terms = range(9 if angle.dtype == jnp.float64 else 5)
    cosine = polynomial([(-1) ** i / math.factorial(2 * i) for i in terms], angle * angle)
    sine = polynomial([(-1) ** i / math.factorial(2 * i + 1) for i in terms], angle * angle)
    return cosine, angle * sine
