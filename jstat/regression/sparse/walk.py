"""The descent through the penalties, each solution being the start for the next.

A visit minimizes a quadratic model of the loss exactly. That is all of least squares, unless it is
ill-conditioned. Otherwise visits are repeated about the new point, which is Newton's method.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.core.status import Status
from jstat.optim.active_set import FULL, RUNNING, SETTLED, SINGULAR, Iterate, begin, settle
from jstat.optim.proximal import Proximal, proximal_gradient
from jstat.optim.quadratic import Quadratic
from jstat.optim.second_order import no_worse
from jstat.optim.support import Support
from jstat.regression.sparse.objective import Objective, Terms
from jstat.regression.sparse.schedule import Schedule

_WARM_UP = 10  # steps of proximal gradient, which find the support of most small problems
_SMALL = 64
_PATIENCE = 30  # rounds, after which a factor may have drifted and is made afresh
_GROWTH = 4
_MIN_SLOTS = 100


class Walk(NamedTuple):
    """The state of a descent.

    Attributes:
        theta: The current point.
        schedule: The penalties.
        found: For each wanted solution, `(m, ...)`: its θ, penalty, duality gap and effective df.
        status: `Status.OK`, or why it gave up.
        cramped: Whether it needs more slots.
        rounds: How many the active set has taken at this penalty.
        move: The size of the last step.
    """

    theta: Array
    schedule: Schedule
    found: tuple[Array, ...]
    status: Array
    cramped: Array
    rounds: Array
    move: Array


class Options(NamedTuple):
    """What shapes the computation: the most slots, whether to form the Hessian, who begins."""

    slots: int
    formed: bool
    optimizer: Proximal | None


def walk(terms: Terms, objective: Objective, options: Options, max_steps: Any, run: Array) -> Walk:
    """Solve at each of `terms.penalties`, which descend, or at its radius."""
    theta, count = _start(objective), 1 if terms.penalties is None else len(terms.penalties)
    zero = jnp.zeros_like(theta[0])
    model = objective.expand(theta, options.formed)
    direct = count == 1 and terms.radius is None and not terms.relative
    direct &= len(theta) <= min(_SMALL, options.slots) or options.optimizer is not None
    if direct and terms.penalties is not None:
        schedule = Schedule.at(terms.penalties[0], theta)
        if options.optimizer is None:
            problem = _penalized(model, objective, schedule.penalty)
            theta = problem.approach(theta, proximal_gradient(), _WARM_UP, True)
    else:
        schedule = Schedule.at(zero + jnp.inf, theta)
    found = jnp.zeros((count, len(theta)), theta.dtype), *jnp.zeros((3, count), theta.dtype)
    state = Walk(theta, schedule, found, jnp.int32(0), run, jnp.int32(0), zero + jnp.inf)

    # The cost of a round is the square of the slots, so they are added only as they are needed.
    ladder = [options.slots]
    while ladder[0] // _GROWTH >= _MIN_SLOTS:
        ladder.insert(0, ladder[0] // _GROWTH)
    for slots in ladder:
        stage = functools.partial(
            _stage, terms, objective, options._replace(slots=slots), max_steps
        )
        if slots == ladder[0]:
            state = stage((model, state))
        else:
            state = replace_if(state.cramped, state, stage, (model, state))
    return state


def _start(objective: Objective) -> Array:
    family, design = objective.likelihood.family, objective.likelihood.design
    theta, offset = jnp.zeros_like(objective.l1), objective.likelihood.rows.offset
    if family.link.power is not None or not design.units.intercept:
        return theta
    level = family.start(family.level) - (0 if offset is None else design.weights @ offset)
    return theta.at[0].set(level)


def _penalized(model: Quadratic, objective: Objective, penalty: Array) -> Quadratic:
    l1, l2 = objective.weights_at(penalty)
    return model._replace(l1=l1, l2=l2)


def _stage(
    terms: Terms,
    objective: Objective,
    options: Options,
    max_steps: Any,
    start: tuple[Quadratic, Walk],
) -> Walk:
    """Go on, if `cramped`, until every solution is found or these slots are too few."""
    first, state = start
    quadratic, count = terms.model.least_squares, len(state.found[0])
    # In a plain lasso the Hessian never changes, so one factor is updated all the way.
    lasting = quadratic and terms.l1_ratio is None and options.optimizer is None
    scale = jnp.sqrt(first.hessian.diagonal) / first.spread.clip(jnp.finfo(first.spread).tiny)

    def visit(carry: tuple[Walk, Any]) -> tuple[Walk, Any]:
        state, kept = carry
        origin, penalty = state.theta, state.schedule.penalty
        model = _model(objective, first, state, options.formed, quadratic)
        problem, theta = _penalized(model, objective, penalty), origin
        if options.optimizer is not None:
            theta = problem.approach(theta, options.optimizer, max_steps, jnp.array(True))
        fresh = functools.partial(begin, problem, slots=options.slots)
        theta, support = (
            replace_if(kept[1], (theta, kept[0]), fresh, theta) if lasting else fresh(theta)
        )
        at = settle(problem, theta, support, jnp.minimum(_PATIENCE, max_steps - state.rounds))

        variances = jnp.sum(at.support.root**2, axis=0)
        move = jnp.abs(at.theta - origin) @ scale / (1 + jnp.abs(at.theta) @ scale)
        stalled = (move <= eps(move, 0.25)) & (move >= state.move)
        converged = (move <= eps(move, 0.5)) | stalled
        status = state.status
        if quadratic:
            inflation = jnp.max(variances * at.support.take(problem.size) ** 2)
            converged, theta = converged | (inflation < eps(move, -0.25)), at.theta
        else:
            theta, separated = _damp(objective, problem, at.theta), _runs_away(problem, at, scale)
            status = jnp.where(separated, Status.SEPARATED.value, status)
        gap = problem.gap(at.theta, at.grad)
        converged &= (at.outcome == SETTLED) & (gap <= eps(gap, 0.5) * first.spread**2)
        rounds = jnp.where(converged, 0, state.rounds + at.rounds)
        status = jnp.where(rounds >= max_steps, Status.NOT_CONVERGED.value, status)
        status = jnp.where(at.outcome == SINGULAR, Status.RANK_DEFICIENT.value, status)

        edf = jnp.sum(at.support.used) - variances @ at.support.take(problem.l2)
        found = jax.tree.map(
            lambda all, new: all.at[state.schedule.done].set(new),
            state.found,
            (at.theta, penalty, gap, edf),
        )
        schedule = jax.tree.map(
            lambda new, old: jnp.where(converged, new, old),
            state.schedule.after(terms, objective, problem, at),
            state.schedule,
        )
        theta, move = jnp.where(converged, at.theta, theta), jnp.where(converged, jnp.inf, move)
        state = Walk(theta, schedule, found, status, at.outcome == FULL, rounds, move)
        return state, (at.support, at.outcome == RUNNING) if lasting else None

    def unfinished(carry: tuple[Walk, Any]) -> Array:
        now = carry[0]
        return state.cramped & (now.status == 0) & ~now.cramped & (now.schedule.done < count)

    kept = (Support.empty(state.theta, options.slots), jnp.array(True)) if lasting else None
    return lax.while_loop(unfinished, visit, (state._replace(cramped=jnp.array(False)), kept))[0]


def _model(
    objective: Objective, first: Quadratic, state: Walk, formed: bool, quadratic: bool
) -> Quadratic:
    """The loss to second order. In least squares, a second visit takes its slope from the rows."""
    if not quadratic:
        return objective.expand(state.theta, formed)

    def refined(theta: Array) -> tuple[Array, Array, Array]:
        model = objective.expand(theta, formed)
        return theta, model.slope, model.spread

    usual = first.origin, first.slope, first.spread
    origin, slope, spread = replace_if(state.rounds > 0, usual, refined, state.theta)
    return first._replace(origin=origin, slope=slope, spread=spread)


def _damp(objective: Objective, problem: Quadratic, theta: Array) -> Array:
    """Halve the step to θ until it does no harm."""

    def value(theta: Array) -> Array:
        penalties = problem.l1 @ jnp.abs(theta) + problem.l2 @ theta**2 / 2
        return objective.likelihood.loss(theta) + penalties

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        length = state[0] / 2
        return length, no_worse(value(problem.origin + length * step), before)

    step, before = theta - problem.origin, value(problem.origin)
    first = jnp.array(2, theta.dtype), jnp.array(False)
    length, _ = lax.while_loop(lambda state: ~state[1] & (state[0] > 0), halve, first)
    return problem.origin + length * step


def _runs_away(problem: Quadratic, at: Iterate, scale: Array) -> Array:
    """Whether a long step, in unpenalized coefficients alone, gained nothing."""
    step, free = at.theta - problem.origin, problem.l1 + problem.l2 == 0
    moves, gain = jnp.abs(step) * scale, step @ problem.hessian.times(step)
    unchecked = moves @ free > jnp.maximum(0.1, 1e3 * moves @ ~free)
    return unchecked & (gain < eps(gain, 0.75))
