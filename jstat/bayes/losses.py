"""The estimate of least risk, from weighted draws or from the nodes of a quadrature."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.bayes.panels.marginal import Marginal, average, rough
from jstat.bayes.panels.posterior import NodePosterior
from jstat.core.derivatives import guard
from jstat.core.program import Program
from jstat.core.result import inherited
from jstat.core.status import Diagnosis, Fault, Status, diagnose
from jstat.inference.faults import row_checks
from jstat.inference.fitting.extremum import extremum
from jstat.inference.fitting.objective import Objective
from jstat.inference.order import median_rows
from jstat.linalg.design import substituted

NAMED = ("squared", "absolute")
_MAX_STEPS = 200

_UNSURE = Fault(
    Status.DEGENERATE,
    "The risk is infinite, or the nodes do not resolve the cost. For a cost with a kink at the "
    'truth, use "absolute" or the posterior\'s quantile.',
)


class Draws(NamedTuple):
    """Draws from a posterior, with any weights."""

    nodes: Array
    masses: Array | None


def least_risk(
    source: NodePosterior | Draws, loss: Program | None, name: str | None
) -> tuple[Diagnosis, dict[str, Array]]:
    """The `choice` and its `risk`, under a traced `loss` or the one with this `name`."""
    if isinstance(source, Draws):
        checks, marginals = row_checks(source.masses, posterior=source.nodes), None
    else:
        checks, marginals = inherited("posterior", source), source.marginals
    nodes, masses = source.nodes, source.masses
    if loss is not None:
        searched, found = _minimum(nodes, masses, loss)
        checks |= searched
    else:
        found = None

    def formula(nodes: Array, masses: Any, marginals: Any, found: Any) -> dict[str, Array]:
        return found or _closed_form(nodes, masses, marginals, name == "squared")

    # The faults must be known before the derivatives are guarded.
    fixed = jax.lax.stop_gradient(formula(nodes, masses, marginals, found))
    unsure = ~jnp.isfinite(fixed["risk"])
    if isinstance(source, NodePosterior):
        if loss is None:
            unsure |= jnp.any(jnp.isnan(source.stderr if name == "squared" else source.params))
        else:
            terms = loss(fixed["choice"], nodes)[0] * masses
            unsure |= rough(terms, len(source.marginals.low))
    diagnosis = diagnose(checks | {_UNSURE: unsure})
    return diagnosis, guard(diagnosis.ok, formula, nodes, masses, marginals, found)


def _present(nodes: Array, masses: Array | None) -> tuple[Array, Array]:
    """The nodes with no junk among them, and masses that sum to 1."""
    if masses is None:
        return nodes, jnp.full(len(nodes), 1 / len(nodes), nodes.dtype)
    return substituted(masses, nodes)[0], masses / jnp.sum(masses)


def _minimum(
    nodes: Array, masses: Array | None, loss: Program
) -> tuple[dict[Fault, Array], dict[str, Array]]:
    present, shares = _present(nodes, masses)
    start, count = jax.lax.stop_gradient(average(present.T, shares)), len(nodes)
    weights = None if masses is None else shares * count
    objective = Objective(loss, nodes, weights, start, None)
    fields, value = extremum(objective, jnp.array(_MAX_STEPS), None, None)
    return fields["diagnosis"].checks(), {"choice": fields["params"], "risk": value / count}


def _closed_form(
    nodes: Array, masses: Array | None, marginals: Marginal | None, squared: bool
) -> dict[str, Array]:
    shape, (nodes, shares) = nodes.shape[1:], _present(nodes, masses)
    columns = nodes.reshape(len(nodes), -1).T
    if squared:
        choice = average(columns, shares)
        risks = average((columns - choice[:, None]) ** 2, shares)
    elif marginals is None:
        weights = None if masses is None else shares
        choice = jax.vmap(lambda x: jnp.mean(x[median_rows(x, weights)]))(columns)
        risks = average(jnp.abs(columns - choice[:, None]), shares)
    else:
        choice = jax.vmap(Marginal.quantile)(marginals, jnp.full_like(marginals.low, 0.5))
        risks = jax.vmap(Marginal.distance)(marginals, choice)
    return {"choice": choice.reshape(shape), "risk": jnp.sum(risks)}
