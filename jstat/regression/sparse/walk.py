"""The descent through the penalties, each solution being the start for the next."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.optim.active_set import FULL, SETTLED, Iterate, begin
from jstat.optim.proximal import Proximal, proximal_gradient
from jstat.optim.support import Support
from jstat.regression.sparse.objective import Objective, Terms
from jstat.regression.sparse.schedule import Schedule
from jstat.regression.sparse.visit import Progress, Visitor, damp

# Up to this many coefficients, a few steps of proximal gradient find most supports.
_SMALL, _WARM_UP = 64, 10
# The cost of a round is the square of the slots, so they are added only as they are needed.
_GROWTH, _MIN_SLOTS = 4, 100


class Options(NamedTuple):
    """What shapes the computation: the most slots, whether to form the Hessian, who begins."""

    slots: int
    formed: bool
    optimizer: Proximal | None


class Found(NamedTuple):
    """The wanted solutions, with a row for each. A loss is the model's, or NaN if that is rough."""

    thetas: Array
    penalties: Array
    gaps: Array
    edf: Array
    losses: Array


class Walk(NamedTuple):
    """How far a descent has come. It is `cramped` if it stopped for want of slots."""

    schedule: Schedule
    found: Found
    progress: Progress
    cramped: Array


def walk(terms: Terms, objective: Objective, options: Options, max_steps: Any, run: Array) -> Walk:
    """Solve at each of `terms.penalties`, which descend, or at its radius."""
    theta, count = objective.start(), 1 if terms.penalties is None else len(terms.penalties)
    exact, first = terms.model.least_squares, objective.expand(theta)
    lasting = exact and terms.l1_ratio is None and options.optimizer is None
    if exact:
        scale = jnp.sqrt(first.hessian.diagonal) / first.spread.clip(eps(theta, 4))
    else:
        scale = objective.likelihood.design.deviations()
    visitor = Visitor(objective, first, scale, exact, lasting, options.optimizer, max_steps)
    ladder = _ladder(options.slots, len(terms.data.y))

    zero = jnp.zeros_like(theta[0])
    penalty, support = zero + jnp.inf, Support.empty(theta, ladder[0])
    at = Iterate(theta, first.slope, support, jnp.int32(SETTLED), jnp.int32(0))
    one = terms.penalties is not None and count == 1 and not terms.relative
    if one and terms.penalties is not None and len(theta) <= min(_SMALL, options.slots):
        penalty = terms.penalties[0]
        if options.optimizer is None:
            problem = objective.penalized(first, penalty)
            theta = problem.approach(theta, proximal_gradient(), _WARM_UP, True)
            theta = theta if exact else damp(objective, problem, theta, False)
            at = begin(problem, theta, support) if lasting else at._replace(theta=theta)
    found = Found(jnp.zeros((count, len(theta)), zero.dtype), *jnp.zeros((4, count), zero.dtype))
    progress = Progress(jnp.int32(0), zero + jnp.inf, jnp.int32(0))
    state = Walk(Schedule.at(penalty, theta), found, progress, ~run)
    return _climb(terms, visitor, ladder, state, at, run)


def _ladder(slots: int, rows: int) -> list[int]:
    """The numbers of slots to try. One is just above `rows`, where an elastic net often ends."""
    rungs = (int(min(slots, 1.25 * rows) * _GROWTH**power) for power in range(-4, 4))
    return [*(rung for rung in rungs if _MIN_SLOTS <= rung <= slots / 1.5), slots]


def _climb(
    terms: Terms, visitor: Visitor, ladder: list[int], state: Walk, at: Iterate, run: Array
) -> Walk:
    """Go on with the first number of slots in `ladder`, and with the next if they are too few."""

    def advance(carry: tuple[Walk, Iterate]) -> tuple[Walk, Iterate]:
        (schedule, found, progress, _), at = carry
        problem, at, progress = visitor.visit(schedule.penalty, at, progress)
        edf = jnp.sum(at.support.used, dtype=at.theta.dtype)
        if terms.l1_ratio is not None:
            edf -= jnp.sum(at.support.root**2 @ at.support.take(problem.l2))
        gap, (loss, rough) = problem.gap(at.theta, at.grad), problem.loss(at.theta, at.grad)
        row = Found(at.theta, schedule.penalty, gap, edf, jnp.where(rough, jnp.nan, loss))
        found = jax.tree.map(lambda rows, new: rows.at[schedule.done].set(new), found, row)
        later = schedule.after(terms, visitor.objective, problem, at)
        schedule = jax.tree.map(lambda a, b: jnp.where(progress.rounds > 0, a, b), schedule, later)
        return Walk(schedule, found, progress, at.outcome == FULL), at

    def unfinished(carry: tuple[Walk, Iterate]) -> Array:
        schedule, found, progress, cramped = carry[0]
        return run & ~cramped & (progress.status == 0) & (schedule.done < len(found.edf))

    def wider(carry: tuple[Walk, Iterate]) -> Walk:
        state, at = carry
        at = at._replace(support=at.support.widened(ladder[1]))
        return _climb(terms, visitor, ladder[1:], state, at, run)

    state, at = lax.while_loop(unfinished, advance, (state._replace(cramped=run & False), at))
    return state if len(ladder) == 1 else replace_if(state.cramped, state, wider, (state, at))
