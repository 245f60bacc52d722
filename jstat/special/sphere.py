"""Integrals over the sphere in d dimensions, and functions of a vector's length."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.special.elementary import log
from jstat.special.quadrature import gauss_legendre, in_front

# A window of this many standard deviations each way leaves out e⁻⁴⁵ of a density.
REACH = 9.5
# Below this squared length, a function is written in the square, which is smooth at the origin.
SHORT = 0.25
_DEGREE = 9


def log_area(d: int) -> float:
    """The logarithm of the area of the unit sphere in Rᵈ."""
    return math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)


class Rings(NamedTuple):
    """Nodes in the angle θ from an axis, along a first axis of their own.

    Attributes:
        versine: 1 − cos θ, with all its digits near the axis.
        sine: sin θ.
        log_weights: The share of the sphere's area that each node stands for.
    """

    versine: Array
    sine: Array
    log_weights: Array


def rings(d: int, low: Array, high: Array, count: int = 64) -> Rings:
    """Gauss-Legendre nodes from angle `low` to `high`, in tan(θ/4), which spares each a sine."""
    low, high = jnp.broadcast_arrays(jnp.tan(low / 4), jnp.tan(high / 4))
    nodes, weights = (in_front(v, low) for v in gauss_legendre(count))
    t = low + (high - low) * nodes
    shrink = 1 / (1 + t * t)
    half = 2 * t * shrink
    sine = jnp.maximum(2 * half * (1 - t) * (1 + t) * shrink, jnp.finfo(t.dtype).tiny)
    widths = log(4 * (high - low) * weights * shrink) + (log_area(d - 1) - log_area(d))
    return Rings(2 * half * half, sine, widths + (d - 2) * log(sine) if d > 2 else widths)


def shares(log_terms: Array) -> tuple[Array, Array]:
    """Terms over their sum along the first axis, and the logarithm of that sum."""
    top = lax.stop_gradient(jnp.maximum(jnp.max(log_terms, axis=0), jnp.finfo(log_terms).min))
    terms = jnp.exp(log_terms - top)
    total = jnp.sum(terms, axis=0)
    return terms * (1 / total), top + log(total)


def even(fn: Callable[[Array], Any], square: Array) -> Any:
    """`fn(√square)` for an even analytic `fn`, with derivatives that hold at 0 too.

    There the root has none, so `fn` is interpolated in the square. It must broadcast.
    """
    short, (nodes, inverse) = square < SHORT, _chebyshev()
    # The barrier keeps XLA from evaluating `fn` at compile time, which is slow.
    known = fn(lax.optimization_barrier(in_front(np.sqrt(SHORT * (1 + nodes) / 2), square)))
    z = jnp.where(short, square, 0) * (2 / SHORT) - 1

    def choose(known: Array, direct: Array) -> Array:
        c = jnp.tensordot(inverse.astype(known.dtype), known - known[0], 1)
        this, last = c[-1], jnp.zeros_like(c[-1])
        for k in range(_DEGREE - 1, 0, -1):  # Clenshaw's recurrence
            this, last = c[k] + 2 * z * this - last, this
        return jnp.where(short, known[0] + (c[0] + z * this - last), direct)

    return jax.tree.map(choose, known, fn(jnp.sqrt(jnp.where(short, 1, square))))


@functools.cache
def _chebyshev() -> tuple[np.ndarray, np.ndarray]:
    """Nodes on (−1, 1), and the matrix that maps values there to Chebyshev coefficients."""
    nodes = np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
    return nodes, np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, _DEGREE))


def dot(a: Array, b: Array) -> Array:
    """The inner product along the last axis, in a form that XLA vectorizes and does not store."""
    products = a * b
    if products.shape[-1] <= 4:
        return functools.reduce(jnp.add, jnp.unstack(products, axis=-1))
    if jax.__version_info__ < (0, 11):
        return jnp.matmul(
            products, np.ones(products.shape[-1], products.dtype), precision="highest"
        )
    return jnp.sum(products, axis=-1)


def polar(vector: Array) -> tuple[Array, Array]:
    """The length of a vector and its direction. At 0 that is the first axis, with no derivative."""
    size = jnp.sqrt(dot(vector, vector))
    zero = (size == 0)[..., None]
    first = np.arange(vector.shape[-1]) == 0
    return size, jnp.where(zero, first, vector / jnp.where(zero, 1, size[..., None]))


def tangent_projector(axis: Array) -> Array:
    """I − μμᵀ for a unit vector μ, with a diagonal that keeps its digits where μᵢ is near 1."""
    squares = axis * axis
    rest = jnp.sum(jnp.where(squares > 0.75, 0, squares), axis=-1, keepdims=True)
    diagonal = jnp.where(squares > 0.75, rest, 1 - squares)
    identity = jnp.eye(axis.shape[-1], dtype=bool)
    return jnp.where(identity, diagonal[..., None], -axis[..., None] * axis[..., None, :])
