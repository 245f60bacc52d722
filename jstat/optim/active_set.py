"""The exact minimum of a penalized quadratic, by Newton steps on a changing support.

Each round screens all coordinates by their optimality conditions, admits a block of the worst
violators, and takes the Newton step on the support with the signs held, dropping each coordinate
that reaches 0 on the way. This is Lawson and Hanson's method in blocks. The objective falls in
every round, and the number of rounds hardly depends on the conditioning.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.optim.quadratic import Quadratic
from jstat.optim.support import Border, Support, largest

RUNNING, SETTLED, FULL, SINGULAR = range(4)
_FIRST = 1e30  # the priority of a coordinate that must be in the support


class Iterate(NamedTuple):
    """A point, the gradient there, how the search stands, and the rounds that it has taken."""

    theta: Array
    grad: Array
    support: Support
    outcome: Array
    rounds: Array


def begin(problem: Quadratic, theta: Array, like: Support) -> Iterate:
    """A start at any θ, with zeros in what does not fit in the slots of a support."""
    priority = jnp.where(problem.l1 == 0, _FIRST, jnp.abs(theta) * problem.size)
    support = Support.of(problem, priority, like)
    theta = support.put(support.take(theta), jnp.zeros_like(theta))
    return Iterate(theta, problem.gradient(theta), support, jnp.int32(SETTLED), jnp.int32(0))


def settle(problem: Quadratic, start: Iterate, max_rounds: Any) -> Iterate:
    """Minimize from `start`, whose support may lack some nonzeros. This is not differentiable.

    It ends `SETTLED` when every optimality condition holds to rounding, `FULL` if it needs more
    slots, `SINGULAR` if the minimum is not determined, or still `RUNNING`.
    """
    size = jnp.where(problem.size > 0, problem.size, 1)

    def turn(state: tuple[Iterate, Array]) -> tuple[Iterate, Array]:
        at, priority = state
        signs = jnp.where(at.theta == 0, -jnp.sign(at.grad), jnp.sign(at.theta))
        at, signs, _ = lax.while_loop(
            lambda inner: jnp.any(inner[2] > 0),
            lambda inner: (*_admit(problem, *inner), jnp.zeros_like(priority)),
            (at, signs, priority),
        )
        theta, support = _descend(problem, at, signs)
        grad = problem.gradient(theta)
        excess = problem.violation(theta, grad) - problem.noise(theta)
        priority = jnp.where((theta != 0) | (problem.l1 == 0), _FIRST, excess / size)
        priority = support.put(jnp.zeros_like(support.used, priority.dtype), priority)
        done = jnp.all((excess <= 0) & (priority <= 0))
        outcome = jnp.where(done & (at.outcome == RUNNING), SETTLED, at.outcome)
        return Iterate(theta, grad, support, outcome, at.rounds + 1), priority

    def running(state: tuple[Iterate, Array]) -> Array:
        return (state[0].outcome == RUNNING) & (state[0].rounds < max_rounds)

    start = start._replace(outcome=jnp.int32(RUNNING), rounds=jnp.int32(0))
    # The first round admits none. After a change of penalty, most violators are only apparent.
    return lax.while_loop(running, turn, (start, jnp.zeros_like(size)))[0]


def _admit(problem: Quadratic, at: Iterate, signs: Array, priority: Array) -> tuple[Iterate, Array]:
    slots = len(at.support.used)
    index = largest(priority, min(max(slots // 16, 2), 32, slots))
    border = at.support.border(problem, index)
    support, independent, free = at.support.add(border, priority[index] > 0)
    outcome = jnp.where(independent[0] & ~free[0], FULL, at.outcome)
    theta, signs, outcome = replace_if(
        ~independent[0],
        (at.theta, signs, outcome),
        lambda border: _exchange(problem, at, signs, border),
        border,
    )
    return Iterate(theta, at.grad, support, outcome, at.rounds), signs


def _exchange(
    problem: Quadratic, at: Iterate, signs: Array, border: Border
) -> tuple[Array, Array, Array]:
    """Trade the first newcomer, a combination of the support, for a coordinate that is in it.

    The trade leaves the quadratic as it is, and lowers the penalty until some coordinate is 0.
    """
    j, support = border.members[0], at.support._replace(root=border.shadow[:0])
    way = support.put(-border.shadow[0], jnp.zeros_like(at.theta).at[j].set(1))
    slope = way @ (at.grad + problem.l1 * signs)
    way *= jnp.where(slope == 0, -signs[j], -jnp.sign(slope))
    # A coordinate whose part in the combination is rounding error blocks nothing.
    blocks = (way * signs * problem.size < -border.floor[0]) & (problem.l1 > 0)
    reach = jnp.where(blocks, -at.theta / way, jnp.inf)
    first = jnp.arange(len(way)) == jnp.argmin(reach)
    theta = jnp.where(first, 0, at.theta + jnp.min(reach) * way)
    stuck = ~jnp.any(blocks)
    return (
        jnp.where(stuck, at.theta, theta),
        jnp.where(first, 0, jnp.where(theta == 0, signs, jnp.sign(theta))),
        jnp.where(stuck, SINGULAR, at.outcome),
    )


def _descend(problem: Quadratic, at: Iterate, signs: Array) -> tuple[Array, Support]:
    """Go to the minimum on the support, or on what is left of it, without a change of sign."""
    support = at.support
    # A coordinate this near 0 would not violate its condition there.
    slack = problem.noise(at.theta) / (2 * problem.size**2)
    pull, theta, signs, slack, kinked = jax.tree.map(
        support.take, (at.grad + problem.l1 * signs, at.theta, signs, slack, problem.l1 > 0)
    )

    def blocked(theta: Array, step: Array, support: Support) -> Array:
        return support.used & kinked & (signs * (theta + step) <= slack)

    def drop(state: tuple[Array, Array, Support]) -> tuple[Array, Array, Support]:
        theta, step, support = state
        reach = jnp.where(signs * step < 0, jnp.clip(-theta / step, 0, 1), 1.0 * (theta != 0))
        reach = jnp.where(blocked(*state), reach, 2)
        slot, length = jnp.argmin(reach), jnp.min(reach)
        support, inverse = support.drop(slot)
        rest = (1 - length) * (step - inverse * (step[slot] / inverse[slot]))
        return jnp.where(support.used, theta + length * step, 0), rest * support.used, support

    first = theta, -support.solve(pull), support
    theta, step, left = lax.while_loop(lambda state: jnp.any(blocked(*state)), drop, first)
    return support.put(theta + step, at.theta), left
