"""Where to put the panels of one parameter. Nothing here is differentiable."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.bayes.panels.rule import ORDER, error, spread
from jstat.core.precision import eps
from jstat.inference.bounds.nodes import locate

# The first edges, as multiples of the distance at which the density falls by a factor e.
# None is over 20 times the last, so no node is much over 1.5 times as far out as its neighbour,
# and the valley before a second mode shows.
_DISTANCES = np.array([1.5, 3, 5, 8, 16, 40, 150, 2e3, 4e4, 8e5, 1.5e7, 3e8, 6e9, 1e11])
FEWEST = 2 * len(_DISTANCES)


def place(
    height: Callable[[Array], Array], low: Array, high: Array, count: int
) -> tuple[Array, Array]:
    """Edges on the line for `count` panels, and the heights at their nodes.

    The panels run out from a mode. Then the one with the greatest error is halved, for as long as
    that matters. Those left over have no width.
    """
    mode, log_widths = locate(height, low, high)
    distances = jnp.exp(log_widths)[:, None] * _DISTANCES.astype(mode.dtype)
    edges = jnp.concatenate([mode - distances[0, ::-1], mode[None], mode + distances[1]])
    heights = lax.map(jax.vmap(height), spread(edges)[0])
    spare, index = count - FEWEST, jnp.arange(count + 1)

    def doubts(edges: Array, heights: Array) -> Array:
        nodes, weights = spread(edges)
        level = jax.nn.logsumexp(heights, b=weights)
        masses = jnp.exp(heights - level) * weights
        return error(masses) + hidden(nodes, weights, heights - level)

    def halve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        edges, heights, errors, turns = state
        worst = jnp.argmax(errors)
        ends = lax.dynamic_slice_in_dim(edges, worst, 2)
        middle = ends[0] / 2 + ends[1] / 2
        new = lax.map(jax.vmap(height), spread(jnp.insert(ends, 1, middle))[0])
        source = index - (index > worst)
        edges = edges[source].at[worst + 1].set(middle)
        heights = lax.dynamic_update_slice_in_dim(heights[source[:-1]], new, worst, 0)
        return edges, heights, doubts(edges, heights), turns + 1

    edges = jnp.pad(edges, (0, spare), "edge")
    heights = jnp.pad(heights, ((0, spare), (0, 0)), constant_values=-jnp.inf)
    start: tuple[Array, ...] = edges, heights, doubts(edges, heights), jnp.array(0)
    found = lax.while_loop(
        lambda state: (jnp.sum(state[2]) > eps(mode, 0.55)) & (state[3] < spare), halve, start
    )
    return found[0], found[1]


def hidden(nodes: Array, weights: Array, heights: Array) -> Array:
    """For each panel, a cautious guess at the mass of any peak between its nodes, `(panels,)`.

    Such a peak leaves no mass on the nodes, but one of them has a log density well above its
    neighbours'. The top is taken to be at most twice as far above it.
    """
    gaps, h = jnp.diff(nodes.ravel()), heights.ravel()
    left, right = h[1:-1] - h[:-2], h[1:-1] - h[2:]
    fall = jnp.maximum(left, right)
    peak = (left > 0) & (right >= 0) & (fall > 2) & (fall < jnp.inf)
    masses = jnp.where(peak, jnp.exp(jnp.minimum(h[1:-1] + 2 * fall, 0)), 0)
    # It counts for the panel of the farther neighbour, which is the one to halve.
    before = gaps[:-1] > gaps[1:]
    masses = jnp.pad(masses * before, (0, 2)) + jnp.pad(masses * ~before, (2, 0))
    return jnp.sum(jnp.where(weights > 0, masses.reshape(-1, ORDER), 0), axis=-1)
