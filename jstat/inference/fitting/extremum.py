"""The estimates and covariance at the minimum of an objective, with their derivatives."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import covariance, unknown_where
from jstat.inference.estimate import Found, Solved, estimate
from jstat.inference.fitting.limits import marks
from jstat.inference.fitting.objective import Objective
from jstat.inference.fitting.search import Minimum, search
from jstat.inference.sandwich import Sandwich, errors_of
from jstat.linalg.cholesky import with_derivatives
from jstat.optim.implicit import implicit

_NO_LEVERAGE = Fault(
    Status.INVALID_INPUT,
    "HC2 and HC3 need each row's loss to depend on the free parameters through one linear "
    'predictor, or a row has no leverage. Use cov="HC1", or fix any scale or shape.',
)


def extremum(
    objective: Objective, max_steps: Array, optimizer: Any, sandwich: Sandwich | None
) -> tuple[dict[str, Any], Array]:
    """The fields of a `Limited` result, and the least value of the objective."""
    solve = functools.partial(_solve, optimizer)
    diagnosis, estimates, minimum = estimate(solve, _formula, (objective, sandwich), max_steps)
    value, fixed = estimates.pop("value"), fixed_entries(objective)
    return estimates | {
        "diagnosis": diagnosis,
        "at_bound": marks(objective.init, minimum.held & ~fixed & diagnosis.ok),
        "errors": errors_of(sandwich, objective.counts()),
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


def _solve(optimizer: Any, data: tuple[Objective, Sandwich | None], max_steps: Array) -> Solved:
    minimum, checks = search(data[0], optimizer, max_steps)
    degenerate, estimates = _estimates(*data, minimum, minimum.held)
    return Solved(diagnose(checks | degenerate), estimates, minimum)


def _formula(data: tuple[Objective, Sandwich | None], minimum: Minimum) -> dict[str, Any]:
    objective = data[0]
    x = follow(objective, minimum)
    root = with_derivatives(minimum.root, objective.hessian(x, minimum.root))
    return _estimates(*data, Minimum(x, root, objective.total(x)), minimum.held)[1]


def _estimates(
    objective: Objective, sandwich: Sandwich | None, minimum: Minimum, held: Array
) -> Found:
    (x, root, value), meat, checks = minimum, None, dict[Fault, Array]()
    if sandwich is not None:
        if sandwich.uses_leverage:
            leverage, meaningful = objective.leverage(x, root)
            checks[_NO_LEVERAGE] = ~meaningful
        scores, counts = objective.scores(x, root), objective.counts()
        meat, degenerate = sandwich.meat(root, scores, counts, lambda: leverage, jnp.sum(~held))
        checks |= degenerate
    stderr, cov = unknown_where(held & ~fixed_entries(objective), *covariance(root, meat=meat))
    unravel = objective.unravel
    return checks, {"params": unravel(x), "stderr": unravel(stderr), "cov": cov, "value": value}
