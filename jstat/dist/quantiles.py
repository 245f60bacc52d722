"""Quantiles of the gamma and Student t laws, by Newton's method on the logarithm of a tail.

In the variables used here that logarithm is concave, so the iteration converges from any start.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from jstat.core.precision import eps
from jstat.optim.implicit import implicit
from jstat.special.elementary import log
from jstat.special.stirling import log_poisson_term
from jstat.special.tails import gamma_log_tail, student_log_tail

_MAX_STEPS = 60


def _newton(excess: Callable[[Array], Array], u: Array, low: Array | float, high: Array | float) -> Array:
    """The root of `excess` in each element, or the end of the range that it lies beyond."""

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, moving, steps = state
        value, slope = jax.jvp(excess, (u,), (jnp.ones_like(u),))
        new = jnp.clip(u - value / slope, low, high)
        progress = jnp.abs(new - u) > 2 * eps(u) * jnp.maximum(1, jnp.abs(u))
        far = jnp.abs(value) > 0.1 * eps(u, 0.5)
        return jnp.where(moving, new, u), moving & far & progress, steps + 1

    start = jnp.clip(u, low, high), jnp.ones(u.shape, bool), jnp.array(0)
    return lax.while_loop(lambda s: jnp.any(s[1]) & (s[2] < _MAX_STEPS), advance, start)[0]


def _gamma_excess(x: Array, a: Array, tail: Array, upper: Array) -> Array:
    return gamma_log_tail(a, x, upper) - log(tail)


def _student_excess(t: Array, df: Array, tail: Array) -> Array:
    return student_log_tail(df, t) - log(tail)


def gamma_quantile(a: Array, tail: Array, upper: Array) -> Array:
    """The point of Gamma(a, 1) whose upper or lower tail is `tail`, for 0 < tail ≤ ½."""
    a, tail, upper = jnp.broadcast_arrays(a, tail, upper)
    shape, p = lax.stop_gradient((a, tail))
    # The variable is u = log(x / a). Start from Wilson and Hilferty, or else from P ≈ xᵃ / a!.
    cube = 1 - 1 / (9 * shape) - jnp.where(upper, 1, -1) * ndtri(p) / (3 * jnp.sqrt(shape))
    power = (jnp.where(upper, jnp.log1p(-p), log(p)) - log_poisson_term(shape, shape)) / shape - 1
    start = jnp.where((cube > 0) & (3 * log(cube) > power), 3 * log(cube), power)
    low = math.log(4 * jnp.finfo(a.dtype).tiny) - jnp.minimum(log(shape), 0)
    high = log(2 * (shape + 1 - log(p)) / shape)
    u = _newton(lambda u: _gamma_excess(shape * jnp.exp(u), shape, p, upper), start, low, high)
    return jnp.where(u <= low, 0, implicit(_gamma_excess, shape * jnp.exp(u), None, a, tail, upper))


def student_quantile(df: Array, tail: Array) -> Array:
    """The point of Student's t whose upper tail is `tail`, for 0 < tail ≤ ½."""
    df, tail = jnp.broadcast_arrays(df, tail)
    nu, p = lax.stop_gradient((df, tail))
    # The variable is u = asinh t. Start from Wallace's approximation.
    z = ndtri(p) * (8 * nu + 3) / (8 * nu + 1)
    start = jnp.arcsinh(jnp.sqrt(nu * jnp.expm1(z * z / nu)))
    high = math.log(jnp.finfo(df.dtype).max / 8) + jnp.minimum(log(nu), 0) / 2
    u = _newton(lambda u: _student_excess(jnp.sinh(u), nu, p), start, 0, high)
    t = jnp.where(p == 0.5, 0, jnp.sinh(u))
    return jnp.where(u >= high, jnp.inf, implicit(_student_excess, t, None, df, tail))


def follow_gamma_shape(x: Array, a: Array) -> Array:
    """A Gamma(a, 1) draw, with the derivative in `a` that holds its rank fixed."""
    return implicit(_gamma_excess, x, None, a, jnp.ones_like(x), x > a)
