"""The Gauss-Legendre rule on one panel, and the polynomial through its nodes.

Functions here take `masses`, whose last axis holds the integrand times the weights of one panel.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import chebyshev, legendre

from jstat.core.precision import eps
from jstat.optim.implicit import implicit

ORDER = 16
POINTS, WEIGHTS = legendre.leggauss(ORDER)

# From masses to the Chebyshev coefficients of the integrand, and of its integral from −1.
_SERIES = np.linalg.inv(chebyshev.chebvander(POINTS, ORDER - 1)) / WEIGHTS
_INTEGRAL = chebyshev.chebint(_SERIES, lbnd=-1)


def spread(edges: Array) -> tuple[Array, Array]:
    """The nodes and weights, `(..., panels, ORDER)`, of the panels between some edges."""
    half = jnp.diff(edges)[..., None] / 2
    nodes = edges[..., :-1, None] + half * (1 + POINTS).astype(edges.dtype)
    return nodes, half * WEIGHTS.astype(edges.dtype)


def error(masses: Array) -> Array:
    """About how far an integral over part of the panel is off. One over all of it is far better."""
    return jnp.sum(jnp.abs(masses @ _SERIES[-2:].T.astype(masses.dtype)), axis=-1)


def partial(masses: Array, s: Array) -> Array:
    """The integral from −1 to s, by Clenshaw's recurrence."""
    series = jnp.moveaxis(masses @ _INTEGRAL.T.astype(masses.dtype), -1, 0)

    def step(last: tuple[Array, Array], term: Array) -> tuple[tuple[Array, Array], None]:
        return (term + 2 * s * last[0] - last[1], last[0]), None

    zero = jnp.zeros(jnp.broadcast_shapes(s.shape, series.shape[1:]), s.dtype)
    (first, second), _ = lax.scan(step, (zero, zero), series, reverse=True)
    return first - s * second


def reach(masses: Array, target: Array) -> Array:
    """The s at which `partial` is `target`."""
    fixed = lax.stop_gradient((masses, target))

    def halve(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        s, step = state
        return s - step * jnp.sign(_excess(s, *fixed)), step / 2

    start = jnp.zeros_like(fixed[1]), jnp.asarray(0.5, target.dtype)
    s = lax.fori_loop(0, int(-np.log2(eps(target))), halve, start)[0]
    return implicit(_excess, s, None, masses, target)


def _excess(s: Array, masses: Array, target: Array) -> Array:
    return partial(masses, s) - target
