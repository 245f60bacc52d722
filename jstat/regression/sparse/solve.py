"""The solutions of a lasso: their values, their faults and their derivatives."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved
from jstat.inference.faults import not_converged
from jstat.linalg.cholesky import moving_root
from jstat.linalg.design import Design, Units
from jstat.optim.implicit import implicit
from jstat.optim.quadratic import pick
from jstat.optim.support import largest, restricted
from jstat.regression.fit import OUT_OF_RANGE
from jstat.regression.sparse.fields import path_fields
from jstat.regression.sparse.objective import Objective, Terms
from jstat.regression.sparse.schedule import reach_rates
from jstat.regression.sparse.walk import Options, walk

_ENDS = (
    Fault(
        Status.RANK_DEFICIENT,
        "The coefficients are not determined: columns with little or no penalty are collinear, or "
        "outnumber the rows. Raise the penalty, lower the radius, remove columns, or use float64.",
    ),
    Fault(
        Status.SEPARATED,
        "The response is separated by the intercept or by columns with little or no penalty, so "
        "the estimates run to infinity. Check that y varies, and raise the penalty or lower the "
        "radius.",
    ),
    not_converged("The columns may be too nearly collinear for this dtype and so small a penalty."),
)
_CRAMPED = Fault(
    Status.NOT_CONVERGED,
    "More coefficients are nonzero than max_nonzero allows. Raise it, the penalty or l1_ratio.",
)


class Constants(NamedTuple):
    """What the solver found: the units, each solution and its penalty, and the null model's."""

    units: Units
    thetas: Array
    penalties: Array
    null: Array
    top: Array


def solve(options: Options, terms: Terms, max_steps: Array) -> Solved:
    """Check the data, and descend through the penalties."""
    data, (design, total) = terms.data, terms.data.design()
    objective = Objective.of(terms, design, options.formed)
    family, rows = objective.likelihood.family, objective.likelihood.rows
    checks = data.value_checks(design) | {family.out_of_range: ~jnp.all(family.allows(rows.y))}
    checks |= _number_checks(terms, objective)
    order = None
    if terms.penalties is not None and len(terms.penalties) > 1 and not terms.relative:
        order = jnp.argsort(terms.penalties, descending=True)
        terms = dataclasses.replace(terms, penalties=terms.penalties[order])
    end = walk(terms, objective, options, max_steps, diagnose(checks).ok)
    back = None if order is None else jnp.argsort(order)
    thetas, penalties, gaps, edf, losses = (pick(values, back) for values in end.found)
    fields = path_fields(terms, objective, total, thetas, losses)
    checks |= {fault: end.progress.status == fault.status.value for fault in _ENDS} | {
        _CRAMPED: end.cramped
    }
    lost = ~jnp.isfinite(fields["params"]) | ((fields["params"] == 0) & (thetas != 0))
    checks[OUT_OF_RANGE] = jnp.any(lost, axis=0) & (objective.rates > 0)
    return Solved(
        diagnose(checks),
        fields
        | {"penalty": penalties, "edf": edf, "duality_gap": gaps * objective.unit * objective.unit},
        Constants(design.units, thetas, penalties, end.schedule.null, end.schedule.top),
    )


def formula(options: Options, terms: Terms, constants: Constants) -> dict[str, Array]:
    """The same estimates, for their derivatives, which hold each support and its signs fixed."""
    units, thetas, penalties, null, _ = constants
    shares, total = terms.data.shares()
    design = Design.in_units(terms.data.X, shares, units)
    objective = Objective.of(terms, design, options.formed)
    if terms.penalties is not None:
        penalties = terms.penalties
    if terms.relative:
        slope = objective.likelihood.gradient(_moving(options, objective, null, None)[0])
        free, rates = objective.rates == 0, reach_rates(terms, objective)
        top = jnp.max(jnp.where(free, 0, jnp.abs(slope) / jnp.where(free, 1, rates)))
        penalties *= jnp.where(constants.top > 0, top, 1)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def one(found: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        return _moving(options, objective, *found, terms.radius)

    if len(thetas) == 1:
        thetas, penalties, edf = (v[None] for v in one((thetas[0], penalties[0])))
    else:
        thetas, penalties, edf = lax.map(one, (thetas, penalties))
    fields = path_fields(terms, objective, total, thetas)
    return fields | {"penalty": penalties, "edf": edf, "duality_gap": jnp.zeros_like(edf)}


def _moving(
    options: Options,
    objective: Objective,
    theta: Array,
    penalty: Array | None,
    radius: Array | None = None,
) -> tuple[Array, Array, Array]:
    """A solution, its penalty and its effective df. A penalty of None is the null model's."""
    null, penalty = penalty is None, jnp.zeros_like(theta[0]) if penalty is None else penalty
    active = (theta != 0) | ((objective.rates if null else penalty * objective.l1) == 0)
    index = None if options.slots == len(theta) else largest(active, options.slots)
    used = pick(active, index)

    def factor(objective: Objective, theta: Array, penalty: Array) -> Array:
        problem = objective.expand(theta)._replace(l2=penalty * objective.l2)
        return moving_root(restricted(problem, index, used), 0, 0)[0]

    root = factor(*lax.stop_gradient((objective, theta, penalty)))
    if index is not None:
        root = jnp.zeros((len(theta), len(index)), root.dtype).at[index].set(root)
    if radius is not None:
        slack = penalty == 0
        bound = radius / objective.unit / objective.unit
        penalty = implicit(_excess, penalty, None, theta, root, objective, bound, slack)
    theta = implicit(_stationary, theta, root, objective, penalty, jnp.sign(theta))
    ridge = jnp.sum(factor(objective, theta, penalty) ** 2, axis=1) @ pick(objective.l2, index)
    return theta, penalty, jnp.sum(used) - penalty * ridge


def _stationary(theta: Array, objective: Objective, penalty: Array, signs: Array) -> Array:
    pull = objective.l1 * signs + objective.l2 * theta
    return objective.likelihood.gradient(theta) + penalty * pull


def _excess(
    penalty: Array, theta: Array, root: Array, objective: Objective, bound: Array, slack: Array
) -> Array:
    theta = implicit(_stationary, theta, root, objective, penalty, jnp.sign(theta))
    return jnp.where(slack, penalty, objective.norm(theta) - bound)


def _number_checks(terms: Terms, objective: Objective) -> dict[Fault, Array]:
    def invalid(message: str, valid: Array) -> dict[Fault, Array]:
        return {Fault(Status.INVALID_INPUT, message): ~jnp.all(valid)}

    checks: dict[Fault, Array] = {}
    for name, values in (("A penalty", terms.penalties), ("Each of factors", terms.factors)):
        if values is not None:
            checks |= invalid(f"{name} must be 0 or more, and finite.", _in(values, jnp.inf))
    if terms.radius is not None:
        positive = _in(terms.radius, jnp.inf) & (terms.radius > 0)
        checks |= invalid("radius must be positive and finite.", positive)
    if terms.l1_ratio is not None:
        valid = _in(terms.l1_ratio, 1) | (terms.l1_ratio == 1)
        checks |= invalid("l1_ratio must be between 0 and 1.", valid)
    return checks | invalid(
        "X and y are too small for their penalty to be held in this dtype. Rescale them.",
        jnp.isfinite(objective.rates + objective.l2),
    )


def _in(values: Array, limit: float) -> Array:
    return (values >= 0) & (values < limit)
