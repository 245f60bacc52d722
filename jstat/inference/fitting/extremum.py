"""The estimates and covariance at the minimum of an objective, with their derivatives."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import covariance, unknown_where
from jstat.inference.estimate import Solved, estimate
from jstat.inference.fitting.limits import marks
from jstat.inference.fitting.objective import Objective
from jstat.inference.fitting.search import Minimum, search
from jstat.linalg.cholesky import with_derivatives
from jstat.optim.implicit import implicit

_TOO_FEW_ROWS = Fault(
    Status.DEGENERATE,
    "A sandwich covariance needs more rows than estimated parameters. Get more rows, or simplify "
    "the model.",
)


def extremum(
    objective: Objective, max_steps: Array, optimizer: Any, sandwich: bool
) -> tuple[dict[str, Any], Array]:
    """The fields of a `Limited` result, and the least value of the objective."""
    solve = functools.partial(_solve, optimizer, sandwich)
    formula = functools.partial(_formula, sandwich)
    diagnosis, estimates, minimum = estimate(solve, formula, objective, max_steps)
    value, fixed = estimates.pop("value"), fixed_entries(objective)
    return estimates | {
        "diagnosis": diagnosis,
        "at_bound": marks(objective.init, minimum.held & ~fixed & diagnosis.ok),
        "fixed": marks(objective.init, fixed),
    }, value


def fixed_entries(objective: Objective) -> Array:
    """Which entries of the flat parameters are not estimated."""
    limits = objective.limits
    return jnp.zeros(objective.start.shape, bool) if limits is None else limits.fixed


def follow(objective: Objective, minimum: Minimum) -> Array:
    """`minimum.x`, with the derivatives that keep it the minimum as the objective changes."""
    x, held = minimum.x, minimum.held
    if objective.limits is None:
        return implicit(_gradient, x, minimum.root, objective, held, x)
    limit = jnp.where(held, objective.limits.nearest(x), 0)
    return jnp.where(held, limit, implicit(_gradient, x, minimum.root, objective, held, limit))


def _gradient(x: Array, objective: Objective, held: Array, limit: Array) -> Array:
    return jax.grad(lambda x: objective.total(jnp.where(held, limit, x)))(x)


def _solve(optimizer: Any, sandwich: bool, objective: Objective, max_steps: Array) -> Solved:
    minimum, checks = search(objective, optimizer, max_steps)
    if sandwich:
        rows = jnp.sum(jnp.broadcast_to(objective.weights(1), objective.rows()))
        checks[_TOO_FEW_ROWS] = rows <= jnp.sum(~minimum.held)
    return Solved(diagnose(checks), _estimates(sandwich, objective, minimum, minimum.held), minimum)


def _formula(sandwich: bool, objective: Objective, minimum: Minimum) -> dict[str, Any]:
    x = follow(objective, minimum)
    root = with_derivatives(minimum.root, objective.hessian(x, minimum.root))
    return _estimates(sandwich, objective, Minimum(x, root, objective.total(x)), minimum.held)


def _estimates(
    sandwich: bool, objective: Objective, minimum: Minimum, held: Array
) -> dict[str, Any]:
    x, root, value = minimum
    stderr, cov = covariance(root, meat=objective.meat(x, root) if sandwich else None)
    stderr, cov = unknown_where(held & ~fixed_entries(objective), stderr, cov)
    unravel = objective.unravel
    return {"params": unravel(x), "stderr": unravel(stderr), "cov": cov, "value": value}
