"""Quadrature rules. Their nodes are fixed, so autodiff goes through them."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Rule = tuple[np.ndarray, np.ndarray]

_MANY = 1024  # from this many integrals on, all nodes at once would not fit in the cache


def half_line(density: int) -> Rule:
    """8 · `density` nodes and weights on (0, ∞), for integrands that decay like e^(−s/2)."""
    grid = np.arange(-3.5 * density, 4.5 * density) / density
    nodes = np.exp(grid - np.exp(-grid))
    return nodes, nodes * (1 + np.exp(-grid)) / density


def unit_interval(density: int, smallest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes on (0, 1) that come as near 0 as `smallest`, their distances from 1, and weights."""
    reach = int(density * np.arcsinh(-np.log(smallest) / np.pi))
    grid = np.arange(-reach, 3.25 * density) / density
    logit = np.pi * np.sinh(grid)
    nodes, rest = 1 / (1 + np.exp(-logit)), 1 / (1 + np.exp(logit))
    return nodes, rest, np.pi * np.cosh(grid) * nodes * rest / density


def in_front(values: np.ndarray, like: Array) -> Array:
    """`values` in the dtype of `like`, along a new axis in front of its axes."""
    return jnp.asarray(values, like.dtype).reshape(-1, *[1] * like.ndim)


def integrate(fn: Callable[[Array], Array], rule: Rule, like: Array) -> Array:
    """The integral of `fn`, for each element of an array like `like`."""
    nodes, weights = (in_front(values, like) for values in rule)
    if like.size < _MANY:
        return jnp.sum(weights * fn(nodes), axis=0)

    def add(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
        return total + node[1] * fn(node[0]), None

    return lax.scan(add, jnp.zeros_like(like), (nodes, weights))[0]


@functools.cache
def gauss_legendre(count: int) -> Rule:
    """`count` nodes and weights on (0, 1), for integrands that are smooth up to both ends."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (1 + nodes) / 2, weights / 2
