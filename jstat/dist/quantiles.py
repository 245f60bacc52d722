"""Quantiles that have no closed form: one search for continuous laws, and one for counts."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from jstat.core.precision import eps
from jstat.optim.implicit import implicit
from jstat.special.elementary import log
from jstat.special.stirling import log_poisson_term

_MAX_STEPS = 100


class _Search(NamedTuple):
    x: Array
    low: Array
    high: Array
    step: Array
    moving: Array


def positive_quantile(
    log_tail: Callable[..., Array], p: Array, upper: Array, start: Array, *shapes: Array
) -> Array:
    """The x > 0 at which `log_tail(*shapes, x, upper)` is log p, or 0 or inf beyond the floats.

    Newton's method runs on log x, in which these tails are concave or nearly so. A step that leaves
    the bracket or does not shrink gives way to bisection.
    """
    excess = functools.partial(_excess, log_tail)
    info = jnp.finfo(p.dtype)
    least, most = float(info.tiny), float(info.max) / 2
    args = p, upper, shapes
    size = jnp.broadcast_shapes(*(a.shape for a in jax.tree.leaves(args)))
    fixed = lax.stop_gradient(args)

    def advance(state: tuple[_Search, Array]) -> tuple[_Search, Array]:
        (x, low, high, last, moving), turns = state
        value, slope = jax.jvp(lambda x: excess(x, *fixed), (x,), (x,))
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        step = jnp.abs(value / slope)
        newton = jnp.clip(x * jnp.exp(-value / slope), least, most)
        close = (jnp.maximum(step, jnp.abs(value)) <= eps(x, 0.5)) | (step <= 2 * eps(x))
        shrinks = (step < 0.8 * last) | (newton == least) | (newton == most)
        middle = jnp.sqrt(jnp.maximum(low, least)) * jnp.sqrt(jnp.minimum(high, most))
        new = jnp.where(close | ((low < newton) & (newton < high) & shrinks), newton, middle)
        new = jnp.where(high <= least, 0, jnp.where(low >= most, jnp.inf, new))
        new = jnp.where(jnp.isnan(value), jnp.nan, new)
        unsettled = ~close & (new > 0) & (new < jnp.inf) & (high > low * (1 + 4 * eps(x)))
        moved = jnp.abs(log(new / x))
        return _Search(jnp.where(moving, new, x), low, high, moved, moving & unsettled), turns + 1

    x = jnp.broadcast_to(jnp.clip(lax.stop_gradient(start), least, most), size)
    unknown = jnp.full_like(x, jnp.inf)
    search = _Search(x, jnp.zeros_like(x), unknown, unknown, jnp.ones(size, bool))
    search, _ = lax.while_loop(
        lambda state: jnp.any(state[0].moving) & (state[1] < _MAX_STEPS),
        advance,
        (search, jnp.array(0)),
    )
    x = jnp.where(search.moving, jnp.nan, search.x)
    beyond = (x == 0) | (x == jnp.inf)
    return jnp.where(beyond, x, implicit(excess, jnp.where(beyond, 1, x), None, *args))


def _excess(log_tail: Callable[..., Array], x: Array, p: Array, upper: Array, shapes: Any) -> Array:
    """An increasing function of x that is zero at the quantile."""
    return jnp.where(upper, -1, 1) * (log_tail(*shapes, x, upper) - log(p))


def follow_shapes(log_tail: Callable[..., Array], x: Array, upper: Array, *shapes: Array) -> Array:
    """A draw `x`, with the derivatives in the `shapes` that hold its rank fixed."""
    return implicit(functools.partial(_excess, log_tail), x, None, jnp.ones_like(x), upper, shapes)


def gamma_guess(a: Array, p: Array, upper: Array) -> Array:
    """Roughly log(x / a) at a quantile of Gamma(a, 1): Wilson-Hilferty, or by P ≈ xᵃ / a!."""
    a, p = lax.stop_gradient((a, p))
    cube = 1 - 1 / (9 * a) - jnp.where(upper, 1, -1) * ndtri(p) / (3 * jnp.sqrt(a))
    power = (log(jnp.where(upper, 1 - p, p)) - log_poisson_term(a, a)) / a - 1
    return jnp.where((cube > 0) & (3 * log(cube) > power), 3 * log(cube), power)


def smaller_tail(p: Array, upper: bool) -> tuple[Array, Array]:
    """Whether the smaller tail at a discrete quantile is the upper one, and the level it must meet.

    The level has some slack, so that ppf(cdf(x)) returns x despite the error of that tail.
    """
    side, level = (p > 0.5) != upper, jnp.minimum(p, 1 - p)
    return side, level * (1 + jnp.where(side, 4, -4) * eps(p) * (1 - log(level)))


def count_quantile(
    log_tail: Callable[[Array, Array], Array],
    p: Array,
    upper: bool,
    support: tuple[Any, Any],
    mean: Array,
    variance: Array,
) -> Array:
    """The least count with cdf ≥ p, or if `upper` with sf ≤ p: by doubling leaps and bisection."""
    side, level = smaller_tail(p, upper)

    def advance(state: tuple[_Search, Array, Array]) -> tuple[_Search, Array, Array]:
        (k, low, high, step, moving), short, spare = state
        tail = jnp.exp(log_tail(k, side))
        enough, miss = jnp.where(side, tail <= level, tail >= level), jnp.abs(tail - level)
        below, above = moving & ~enough, moving & enough
        low, high = jnp.where(below, k, low), jnp.where(above, k, high)
        leap = jnp.where(enough, k - step, k + step)
        k = jnp.where((low < leap) & (leap < high), leap, jnp.floor(low / 2 + high / 2))
        search = _Search(k, low, high, 2 * step, moving & (low < k) & (k < high))
        return search, jnp.where(below, miss, short), jnp.where(above, miss, spare)

    guess = jnp.round(mean + jnp.sqrt(variance) * (-ndtri(p) if upper else ndtri(p)))
    k = jnp.clip(guess, *support)
    low, high, unknown = (jnp.full_like(k, end) for end in (support[0] - 1, support[1], jnp.inf))
    search = _Search(k, low, high, jnp.ceil(4 * eps(k) * (k + 1)), jnp.isfinite(k))
    search, short, spare = lax.while_loop(
        lambda state: jnp.any(state[0].moving), advance, (search, unknown, unknown)
    )
    # A p above ½ may be the rounded tail of the count before, if the dtype can tell the two apart.
    rounded = (p > 0.5) & (short <= eps(p) / 2) & (short < spare) & (short + spare > eps(p) / 4)
    return jnp.where(rounded, search.low, search.high)
