"""Poisson and binomial draws: by inversion at small means, by Hörmann's rejection at large ones."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.dist.samplers.lanes import Lanes, Shape, draw
from jstat.dist.samplers.rejection import REJECTED, rejection
from jstat.special.elementary import log1p
from jstat.special.stirling import poisson_term

_LARGE_MEAN = 10


def poisson(key: Array, rate: Array, shape: Shape) -> Array:
    """Poisson draws."""
    return draw(_poisson, key, shape, rate.dtype, 0, rate)


def binomial(key: Array, n: Array, p: Array, q: Array, shape: Shape) -> Array:
    """Binomial draws, where q = 1 − p."""
    rarer = draw(_binomial, key, shape, n.dtype, 0, n, jnp.minimum(p, q))
    return jnp.where(p <= q, rarer, n - rarer)


def _poisson(lanes: Lanes, rate: Array) -> Array:
    def small(where: Array) -> Array:
        mean = jnp.where(where, rate, 0)
        return _inversion(lanes, jnp.exp(-mean), lambda k: mean * (1 / (k + 1)))

    def large(where: Array) -> Array:
        return rejection(_propose_poisson, lanes, jnp.where(where, rate, 1e4))

    return _by_mean(lanes, rate, small, large)


def _binomial(lanes: Lanes, n: Array, p: Array) -> Array:
    def small(where: Array) -> Array:
        count, chance = jnp.where(where, n, 0), jnp.where(where, p, 0)
        odds, first = chance / (1 - chance), jnp.exp(count * log1p(-chance))
        return _inversion(lanes, first, lambda k: odds * (count - k) * (1 / (k + 1)))

    def large(where: Array) -> Array:
        count, chance = jnp.where(where, n, 1e4), jnp.where(where, p, 0.5)
        peak = _binomial_term(jnp.floor((count + 1) * chance), count, chance)
        return rejection(_propose_binomial, lanes, count, chance, peak)

    return _by_mean(lanes, jnp.where(p >= 0, n * p, 0), small, large)


def _by_mean(
    lanes: Lanes, mean: Array, small: Callable[[Array], Array], large: Callable[[Array], Array]
) -> Array:
    """Each lane's draw by the method for its mean. A method that no lane needs is not run."""

    def run(method: Callable[[Array], Array], where: Array) -> Array:
        zeros = jnp.zeros(lanes.shape, lanes.dtype)
        return jnp.where(where, lax.cond(jnp.any(where), lambda: method(where), lambda: zeros), 0)

    below, above = (mean > 0) & (mean < _LARGE_MEAN), (mean >= _LARGE_MEAN) & (mean < jnp.inf)
    return run(small, below) + run(large, above)


def _inversion(lanes: Lanes, first: Array, ratio: Callable[[Array], Array]) -> Array:
    """Draws from the probabilities `first` at 0, and `ratio(k)` times that of k at k + 1."""
    u = lanes.uniform(3)

    def beyond(term: Array, cdf: Array) -> Array:
        # Rounding may leave the sum short of u. Then the terms run out.
        return jnp.where((term > eps(u) / 16) | (cdf < 0.5), cdf, 1)

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, k, term, cdf = state
        for _ in range(16):
            count += u > beyond(term, cdf)
            term, k = term * ratio(k), k + 1
            cdf += term
        return count, k, term, cdf

    start: tuple[Array, ...] = jnp.zeros_like(u), jnp.zeros((), u.dtype), first, first
    return lax.while_loop(lambda state: jnp.any(u > beyond(*state[2:])), advance, start)[0]


def _transformed(
    lanes: Lanes, a: Array, b: Array, mean: Array, shift: float
) -> tuple[Array, Array]:
    """A count from Hörmann's hat, and a uniform height under the hat there."""
    u, whole = lanes.uniform(0), jnp.floor(mean)
    inverse = 1 / jnp.minimum(u, 1 - u)
    k = whole + jnp.floor((2 * a * inverse + b) * (u - 0.5) + (mean - whole) + shift)
    return k, lanes.uniform(1) / (a * inverse**2 + b)


def _propose_poisson(lanes: Lanes, rate: Array) -> Array:
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    k, height = _transformed(lanes, 0.02483 * b - 0.059, b, rate, 0.43)
    accepted = height * (1.1239 + 1.1328 / (b - 3.4)) <= poisson_term(k, rate)
    return jnp.where(accepted & (k >= 0), k, REJECTED)


def _propose_binomial(lanes: Lanes, n: Array, p: Array, peak: Array) -> Array:
    spread = jnp.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    k, height = _transformed(lanes, 0.0248 * b + 0.01 * p - 0.0873, b, n * p, 0.5)
    accepted = height * ((2.83 + 5.1 / b) * spread * peak) <= _binomial_term(k, n, p)
    return jnp.where(accepted & (k >= 0) & (k <= n), k, REJECTED)


def _binomial_term(k: Array, n: Array, p: Array) -> Array:
    """The probability of k, up to a factor: two Poisson counts, given their sum."""
    return poisson_term(k, n * p) * poisson_term(n - k, n - n * p)
