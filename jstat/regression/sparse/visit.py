"""One visit to a penalty: the exact minimum of a quadratic model of the loss.

That is all of least squares, unless it is ill-conditioned. Otherwise visits are repeated about the
new point, which is Newton's method.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.core.status import Status
from jstat.optim.active_set import FULL, RUNNING, SETTLED, SINGULAR, Iterate, begin, settle
from jstat.optim.proximal import Proximal
from jstat.optim.quadratic import Quadratic
from jstat.optim.second_order import no_worse
from jstat.optim.support import Support
from jstat.regression.sparse.objective import Objective

_PATIENCE = 40  # rounds, after which a factor may have drifted and is made afresh


class Progress(NamedTuple):
    """How the search at one penalty stands.

    Attributes:
        rounds: How many the active set has taken at it. They are 0 again once it has converged.
        move: The size of the last step.
        status: `Status.OK`, or why there is no point in going on.
    """

    rounds: Array
    move: Array
    status: Array


class Visitor(NamedTuple):
    """What all visits share.

    Attributes:
        first: The model about the start.
        scale: What a unit of each coefficient does to the linear predictor, free of units.
        exact: Whether `first` is the loss itself, as in least squares.
        lasting: Whether the penalty leaves its Hessian alone too, so one factor serves all visits.
    """

    objective: Objective
    first: Quadratic
    scale: Array
    exact: bool
    lasting: bool
    optimizer: Proximal | None
    max_steps: Any

    def visit(
        self, penalty: Array, last: Iterate, progress: Progress
    ) -> tuple[Quadratic, Iterate, Progress]:
        """The model, the point reached, and the progress."""
        problem, start = self._prepare(penalty, last, progress.rounds > 0)
        at = settle(problem, start, jnp.minimum(_PATIENCE, self.max_steps - progress.rounds))

        moves = jnp.abs(at.theta - last.theta) * self.scale
        move = jnp.sum(moves) / (1 + jnp.abs(at.theta) @ self.scale)
        # Newton's steps shrink until rounding stops them.
        near = (move <= eps(move, 0.5)) | ((move <= eps(move, 0.25)) & (move >= progress.move))
        if self.exact:
            near |= at.support.inflation(problem) < eps(move, -0.4)
        size = (self.first if self.exact else problem).spread ** 2 + problem.l1 @ jnp.abs(at.theta)
        rounding = 2 * problem.noise(at.theta) @ jnp.abs(at.theta)
        certified = problem.gap(at.theta, at.grad) <= eps(move, 0.5) * size + rounding
        converged = near & certified & (at.outcome == SETTLED)

        rounds = jnp.where(converged, 0, progress.rounds + at.rounds)
        status = jnp.where(rounds >= self.max_steps, Status.NOT_CONVERGED.value, progress.status)
        status = jnp.where(at.outcome == SINGULAR, Status.RANK_DEFICIENT.value, status)
        if not self.exact:
            status = jnp.where(_runs_away(problem, at, moves), Status.SEPARATED.value, status)
            at = at._replace(theta=damp(self.objective, problem, at.theta, converged))
        return problem, at, Progress(rounds, jnp.where(converged, jnp.inf, move), status)

    def _prepare(self, penalty: Array, last: Iterate, again: Array) -> tuple[Quadratic, Iterate]:
        model, theta, grad = self.first, last.theta, last.grad
        if not self.exact:
            model = self.objective.expand(theta)
        else:
            # A second visit takes its slope from the rows, which undoes the Hessian's rounding.
            def refined(theta: Array) -> tuple[Array, Array, Array, Array]:
                there = self.objective.expand(theta)
                return theta, there.slope, there.spread, there.slope

            usual = model.origin, model.slope, model.spread, grad
            origin, slope, spread, grad = replace_if(
                again & (last.outcome != FULL), usual, refined, theta
            )
            model = model._replace(origin=origin, slope=slope, spread=spread)
        problem = self.objective.penalized(model, penalty)
        if self.lasting:
            support = lax.while_loop(
                lambda now: (last.outcome == RUNNING) & jnp.any(now.used),
                Support.emptied,
                last.support,
            )
            return problem, last._replace(grad=grad, support=support)
        if self.optimizer is not None:
            theta = problem.approach(theta, self.optimizer, self.max_steps, jnp.array(True))
        return problem, begin(problem, theta, last.support)


def damp(objective: Objective, problem: Quadratic, theta: Array, converged: Any) -> Array:
    """Halve the step to θ until it does no harm."""

    def value(theta: Array) -> Array:
        penalties = problem.l1 @ jnp.abs(theta) + problem.l2 @ theta**2 / 2
        return objective.likelihood.loss(theta) + penalties

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        length = state[0] / 2
        return length, no_worse(value(problem.origin + length * step), before)

    step, before = theta - problem.origin, value(problem.origin)
    first = jnp.array(2, theta.dtype), converged
    length, _ = lax.while_loop(lambda state: ~state[1] & (state[0] > 0), halve, first)
    return jnp.where(length >= 1, theta, problem.origin + length * step)


def _runs_away(problem: Quadratic, at: Iterate, moves: Array) -> Array:
    """Whether a long step, in unpenalized coefficients alone, gained nothing."""
    step, free = at.theta - problem.origin, problem.l1 + problem.l2 == 0
    unchecked = moves @ free > jnp.maximum(0.1, 1e3 * moves @ ~free)
    return unchecked & (step @ problem.hessian.times(step) < eps(step, 0.75))
