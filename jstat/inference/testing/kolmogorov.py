"""The null laws of the Kolmogorov-Smirnov distances, as upper tails.

A small tail is always a sum of positive terms, so it keeps its relative accuracy. Sample sizes are
traced. Each method is a loop that makes no turn unless it is the one in use.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat import dist
from jstat.core.precision import eps, full_precision
from jstat.core.rules import custom_jvp

# The largest samples for which each tail is exact. They are SciPy's.
_MAX_TWO_SIDED = 140
_MAX_ONE_SIDED = 10**6
MAX_TWO_SAMPLES = 10_000
_MAX_BLOCK = 2048


def one_sample_tail(d: Array, n: Array, two_sided: bool, most: int | None) -> tuple[Array, Array]:
    """P(D ≥ d) for a sample of n, and whether it is exact. `most` is a bound on n, if known."""

    def tail(d: Array, n: Array) -> Array:
        block = min(most or _MAX_TWO_SIDED, _MAX_BLOCK)
        if not two_sided:
            return _one_sided(d, n, block, jnp.array(True))
        # Crossing both boundaries is e^(−6nd²) times as likely as crossing one. Far out, to ignore
        # it costs less than the error of taking the distribution function from 1.
        small, reach = n <= _MAX_TWO_SIDED, -math.log(eps(d)) / 8
        far = (n * d * d >= jnp.where(small, reach, 2.2)) | (d >= 0.5)
        width = 2 * math.ceil(math.sqrt(reach * min(block, _MAX_TWO_SIDED))) - 1
        inside = jnp.where(small, _durbin(d, n, width, small & ~far), _pelz_good(d, n))
        return jnp.where(far, 2 * _one_sided(d, n, block, far), 1 - inside)

    value = jnp.clip(_by_forward_mode(tail)(d, n), 0, 1)
    return value, n <= (_MAX_TWO_SIDED if two_sided else _MAX_ONE_SIDED)


def _by_forward_mode(fn: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """`fn(d, n)`, differentiable in d to any order, though reverse mode cannot pass its loops."""

    def slope(d: Array, n: Array) -> Array:
        return jax.jvp(lambda d: fn(d, n), (d,), (jnp.ones_like(d),))[1]

    wrapped = custom_jvp(full_precision(fn))
    wrapped.defjvps(lambda dot, _, d, n: dot * _by_forward_mode(slope)(d, n), None)
    return wrapped


def _one_sided(d: Array, n: Array, block: int, run: Array) -> Array:
    """The sum of Birnbaum and Tingey: Σⱼ (d/p) P(Binomial(n, p) = j), with p = d + j/n < 1."""
    summed = (n <= _MAX_ONE_SIDED) & (d > 0)

    def add(i: Array, total: Array) -> Array:
        j = (i * block + jnp.arange(block, dtype=jnp.int32)).astype(d.dtype)
        inside = d + j / n < 1
        p = jnp.where(inside, d + j / n, 0.5)
        return total + jnp.sum(
            jnp.where(inside, d / p * jnp.exp(dist.Binomial(n, p).log_prob(j)), 0)
        )

    blocks = jnp.where(run & summed, jnp.floor(n * (1 - d) / block) + 1, 0).astype(jnp.int32)
    total = lax.fori_loop(jnp.int32(0), blocks, add, jnp.zeros_like(d))
    square = n * d * d
    expansion = jnp.exp(-2 * square - 2 * d / 3 + 4 * d * d * (1 - square) / 9)
    return jnp.where(summed, total, expansion)


def _durbin(d: Array, n: Array, width: int, run: Array) -> Array:
    """P(D < d), from the nth power of Durbin's matrix, whose order 2⌈nd⌉ − 1 is at most `width`."""
    k = jnp.ceil(n * d).astype(jnp.int32)
    h, order = k - n * d, 2 * k - 1
    row, column = np.indices((width, width), np.int32)
    jump = np.maximum(row - column + 1, 0)
    poisson = np.array([1 / (math.e * math.factorial(j)) for j in range(width + 1)])
    powers = jnp.stack([h**j for j in range(width + 1)])
    # Part of each jump that starts or ends in an outermost state crosses a boundary.
    first, last = column == 0, row == order - 1
    crossing = (first.astype(d.dtype) + last) * powers[jump]
    share = 1 - crossing + jnp.where(first & last, jnp.maximum(2 * h - 1, 0) ** order, 0)
    possible = (row < order) & (column < order) & (row + 1 >= column)
    matrix = jnp.where(possible, share * poisson[jump].astype(d.dtype), 0)

    start = (jnp.arange(width) == k - 1).astype(d.dtype)
    steps = jnp.where(run, n, 0).astype(jnp.int32)
    end = lax.fori_loop(jnp.int32(0), steps, lambda _, v: matrix @ v, start)
    return jnp.sum(start * end) * jnp.exp(-dist.Poisson(n).log_prob(n))


def _pelz_good(d: Array, n: Array) -> Array:
    """P(D < d), by the expansion of Pelz and Good in n^(−½), for nd² up to 2.2."""
    z2 = jnp.maximum(n * d * d, 1e-3)
    z, k = jnp.sqrt(z2), np.arange(1, 9, dtype=d.dtype)
    a, b = (math.pi * (k - 0.5)) ** 2 / z2, (math.pi * k) ** 2 / z2
    odd = [
        jnp.ones_like(a),
        (a - 1) / (6 * z),
        (6 * z2 + 2 + (2 * z2 - 5) * a + (1 - 2 * z2) * a**2) / (72 * z2),
        (((5 - 30 * z2) * a + 212 * z2 - 60) * a**2 + (135 - 96 * z2) * a - 30 - 90 * z2)
        / (6480 * z * z2),
    ]
    even = -b / 36 + (3 - b) * b / (216 * z * jnp.sqrt(n))
    terms = sum(term * n ** (-i / 2) for i, term in enumerate(odd)) * jnp.exp(-a / 2)
    return math.sqrt(2 * math.pi) / z * jnp.sum(terms + even / n * jnp.exp(-b / 2))


def two_sample_tail(
    gap: Array, n: Array, m: Array, stops: Array, sides: tuple[int, ...], width: int, like: Array
) -> Array:
    """The chance that a random order of n + m values reaches a distance of `gap` / nm.

    The state is the law of how many of the first s values come from the first sample, on the paths
    that have not yet reached it. With n = m = 0 there is no work.

    Args:
        gap: The observed distance times nm, a whole number like `n` and `m`.
        n: The size of the first sample, which must be below `width`.
        m: The size of the second.
        stops: Whether the distance counts after s values. Inside a run of ties it does not.
        sides: The signs of the differences that count.
        width: The length of the state.
        like: An array of the floating dtype to use.
    """
    taken = jnp.arange(width, dtype=jnp.int32)

    def advance(s: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        law, reached = state
        left = (n + m - s).astype(like.dtype)
        stay = law * (m - s + taken).astype(like.dtype)
        move = jnp.append(0, law[:-1]) * (n + 1 - taken).astype(like.dtype)
        law = (stay + move) / left
        difference = taken * (n + m) - (s + 1) * n
        hit = stops[s + 1] & functools.reduce(
            jnp.logical_or, (k * difference >= gap for k in sides)
        )
        return jnp.where(hit, 0, law), reached + jnp.where(hit, law, 0)

    start = (taken == 0).astype(like.dtype), jnp.zeros(width, like.dtype)
    reached = lax.fori_loop(jnp.int32(0), n + m, advance, start)[1]
    return jnp.minimum(jnp.sum(reached), 1)
