"""A joint density on the nodes of its panels: the masses, the moments and the faults."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.bayes.joint import Joint
from jstat.bayes.panels.marginal import Marginal, average, by_axis, rough
from jstat.bayes.panels.placement import hidden, place
from jstat.bayes.panels.rule import ORDER, error, spread
from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.bounds.nodes import from_line, height_on_line
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Solved

_BAD_RANGE = Fault(
    Status.INVALID_INPUT,
    "Parameter {index} has no range. lower must be below upper, and a window must be finite and "
    "overlap them and the prior's support.",
)
_NOWHERE = Fault(
    Status.DEGENERATE,
    "The posterior density is 0 or undefined wherever it was tried. Check that the data lie in the "
    "model's support, and give the parameters' range as lower and upper.",
)
_CUT_OFF = Fault(
    Status.DEGENERATE,
    "The posterior of parameter {index} has mass up to where the nodes end, or where the density "
    "becomes 0 or undefined. It may be improper. Widen any window, or give the end of the "
    "parameter's range as lower or upper.",
)
_UNRESOLVED = Fault(
    Status.NOT_CONVERGED,
    "The nodes do not resolve the posterior of parameter {index}. Raise panels, narrow any window, "
    "or use float64.",
)


class Integral(Record):
    """A joint density, the range of its d parameters, and any `window`, `(2, d)`, to keep to."""

    joint: Joint
    low: Array
    high: Array
    window: Array | None
    panels: int = static()

    def ends(self) -> tuple[Array, Array]:
        """The range onto which the line is mapped. A window lies on the parameters' own scale."""
        far = jnp.full_like(self.low, jnp.inf)
        return (self.low, self.high) if self.window is None else (-far, far)

    def even_edges(self) -> Array:
        """The edges in a window, `(d, panels + 1)`."""
        assert self.window is not None
        low, high = jnp.maximum(self.window[0], self.low), jnp.minimum(self.window[1], self.high)
        return jnp.linspace(low, high, self.panels + 1, axis=1)


class Layout(NamedTuple):
    """The edges, which of the N nodes have mass, and the node that stands in for the others."""

    edges: Array
    used: Array
    best: Array


def solve(integral: Integral) -> Solved:
    """Place the nodes, and check them."""
    (low, high), total = integral.ends(), integral.joint.prepared()
    empty = ~(integral.low < integral.high)
    if integral.window is None:
        height = height_on_line(lambda x: -total(x[None]), low[0], high[0])
        edges, heights = place(height, low[0], high[0], integral.panels)
        edges, heights = edges[None], heights.ravel()
    else:
        edges = integral.even_edges()
        empty |= ~((edges[:, 0] < edges[:, -1]) & jnp.all(jnp.isfinite(edges), axis=1))
        heights = -_at_nodes(total, _product(edges)[0])
        heights = jnp.where(jnp.isfinite(heights), heights, -jnp.inf)
    nodes, weights = _product(edges)
    level = jax.nn.logsumexp(heights, b=weights)
    used = heights + jnp.log(weights) - level > 0.8 * jnp.log(jnp.finfo(level.dtype).tiny)
    layout = Layout(edges, used, jnp.argmax(heights + jnp.log(weights)))
    fields = _fields(integral, edges, _points(integral, nodes, layout)[0], weights, heights, used)

    masses, logs = by_axis(fields["masses"], len(low)), by_axis(heights - level, len(low))
    errors = jnp.stack([jnp.sum(error(each)) for each in masses])
    if len(low) == 1:
        errors += jnp.sum(hidden(*spread(edges[0]), logs[0][0]))
    beyond = jnp.stack(
        [_beyond(integral, i, edges[i], masses[i], logs[i]) for i in range(len(low))]
    )
    checks = integral.joint.checks() | {
        _BAD_RANGE: empty,
        _NOWHERE: ~jnp.isfinite(level),
        _CUT_OFF: ~(beyond <= eps(level, 0.375)),
        _UNRESOLVED: ~(errors <= eps(level, 0.375)),
    }
    return Solved(diagnose(checks), fields, layout)


def formula(integral: Integral, layout: Layout) -> dict[str, Any]:
    """The same fields, with the nodes held still on the line."""
    edges = layout.edges if integral.window is None else integral.even_edges()
    nodes, weights = _product(edges)
    points, log_slopes = _points(integral, nodes, layout)
    heights = log_slopes - _at_nodes(integral.joint.prepared(), points)
    return _fields(integral, edges, points, weights, heights, layout.used)


def _product(edges: Array) -> tuple[Array, Array]:
    """Every combination of the parameters' nodes, `(N, d)`, and its weight."""
    nodes, weights = (
        jnp.stack(jnp.meshgrid(*part.reshape(len(edges), -1), indexing="ij"), axis=-1)
        for part in spread(edges)
    )
    return nodes.reshape(-1, len(edges)), jnp.prod(weights, axis=-1).ravel()


def _points(integral: Integral, nodes: Array, layout: Layout) -> tuple[Array, Array]:
    """The parameters at the nodes, and the log Jacobians. Far out, a density may be undefined."""
    nodes = jnp.where(layout.used[:, None], nodes, nodes[layout.best])
    points, log_slopes = from_line(nodes, *integral.ends())
    return points, jnp.sum(log_slopes, axis=1)


def _at_nodes(fn: Callable[[Array], Array], points: Array) -> Array:
    """A panel at a time, so that no derivative keeps an array of nodes by rows."""
    panel = jax.checkpoint(jax.vmap(fn), prevent_cse=False)
    return lax.map(panel, points.reshape(-1, ORDER, points.shape[1])).ravel()


def _fields(
    integral: Integral, edges: Array, points: Array, weights: Array, heights: Array, used: Array
) -> dict[str, Any]:
    top = lax.stop_gradient(jnp.max(heights, where=used, initial=-jnp.inf))
    masses = jnp.where(used, weights * jnp.exp(jnp.where(used, heights - top, 0)), 0)
    total, d = jnp.sum(masses), len(edges)
    masses /= total
    mean = average(points.T, masses)
    gaps = (points - mean).T
    cov = average(gaps[:, None] * gaps, masses)
    heavy = rough(jnp.stack([gaps, gaps**2]) * masses, d)
    heavy = heavy.at[1].set(heavy[0] | heavy[1])
    unravel = integral.joint.unravel
    marginals = jnp.stack([jnp.sum(each, axis=0) for each in by_axis(masses, d)])
    return {
        "params": unravel(jnp.where(heavy[0], jnp.nan, mean)),
        "stderr": unravel(jnp.where(heavy[1], jnp.nan, safe_sqrt(jnp.diagonal(cov)))),
        "cov": jnp.where(heavy[1] | heavy[1][:, None], jnp.nan, cov),
        "nodes": points.reshape(-1, *integral.joint.init.shape),
        "masses": masses,
        "log_evidence": top + jnp.log(total),
        "marginals": Marginal(edges, marginals, *integral.ends()),
    }


def _beyond(integral: Integral, axis: int, edges: Array, masses: Array, logs: Array) -> Array:
    """About how much mass would lie past the density's ends, if it went on as it does there."""
    nodes, weights = (part.ravel() for part in spread(edges))
    masses, alive = masses.reshape(len(masses), -1), logs.reshape(len(logs), -1) > -jnp.inf
    closed = jnp.zeros(2, bool)
    if integral.window is not None:
        (start, stop), low, high = integral.window[:, axis], integral.low, integral.high
        closed = jnp.stack([start <= low[axis], stop >= high[axis]])
    padded = jnp.pad(alive, ((0, 0), (1, 1))).at[:, 0].set(closed[0]).at[:, -1].set(closed[1])
    last = ~(padded[:, :-2] & padded[:, 2:]) & (weights > 0)
    distances = jnp.abs(nodes - masses.sum(axis=0) @ nodes)
    return jnp.sum(jnp.where(last, masses / weights * distances, 0))
