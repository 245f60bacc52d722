"""The solution of one two-class machine. Nothing here is differentiable."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.classification.margin.space import Space
from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.optim.box import Box, extremes, is_free, violation
from jstat.optim.interior import interior_point
from jstat.optim.pairs import exchange_pairs
from jstat.optim.quadratic import pick
from jstat.optim.support import largest


class Task(NamedTuple):
    """A machine to find.

    Attributes:
        y: ±1, or 0 for a row of another class.
        bounds: The least and the greatest a = λy of each row, `(2, n)`.
        ceiling: The Σλ at which to give up on a hard margin.
        lengths: `Space.lengths`.
    """

    y: Array
    bounds: Array
    ceiling: Array
    lengths: Array
    tolerance: Array


class Machine(NamedTuple):
    """The coefficients, the residuals y − g(x), and their KKT violation and its allowance."""

    a: Array
    theta: Array
    residuals: Array
    violation: Array
    allowed: Array


def search(space: Space, task: Task, slots: int, max_steps: Any, run: Array) -> Machine:
    """Solve, on at most `slots` rows at a time if there is a kernel."""
    if space.kernel is None:
        box = space.box(None, task.y, jnp.zeros_like(space.J), task.bounds)
        a, theta, missed = interior_point(box, task.tolerance, run)
        r, terms = box.residuals(a, theta)[0], jnp.sum(jnp.abs(theta))
        allowed = jnp.maximum(task.tolerance, 16 * eps(a) * terms)
    else:
        a, r = _decompose(space, task, slots, max_steps, run)
        theta, missed, allowed = space.J, violation(r, a, *task.bounds), _allowed(task, a)
    a = _snapped(a, *task.bounds)
    level = _level(r, a, task.bounds)
    return Machine(a, theta.at[0].add(level), r - level, jnp.maximum(missed, 0), allowed)


def _snapped(a: Array, low: Array, high: Array) -> Array:
    """a, with a lone free row put on its bound if that is only the rounding error in Σa away."""
    nearest, free = jnp.where(a - low < high - a, low, high), is_free(a, low, high)
    stray = (jnp.sum(free) == 1) & (jnp.abs(a - nearest) <= 4 * eps(a) * jnp.sum(jnp.abs(a)))
    return jnp.where(stray, nearest, a)


def _level(r: Array, a: Array, bounds: Array) -> Array:
    """The best intercept. If no row is free, it is the middle of those that are as good."""
    rising, falling = extremes(r, a, *bounds)
    return (jnp.max(rising) + jnp.min(falling)) / 2


def _allowed(task: Task, a: Array) -> Array:
    """The tolerance, or the rounding error in Ka if that is larger."""
    terms = jnp.linalg.norm(a * task.lengths) * jnp.max(task.lengths * (a != 0))
    return jnp.maximum(task.tolerance, 16 * eps(a) * terms)


def _decompose(space: Space, task: Task, slots: int, max_steps: Any, run: Array) -> tuple[Any, ...]:
    """Minimize over the worst violators with the others held, until there are none."""
    kernel = space.kernel
    assert kernel is not None
    fits = jnp.sum(task.bounds[1] > task.bounds[0]) <= slots

    def improve(state: tuple[Any, ...]) -> tuple[Any, ...]:
        a, r, missed, rounds, _, last = state
        index = None if last is None else _working_set(r, a, task, last, rounds)
        old, own = pick(a, index), pick(r, index)
        box = space.box(index, own, jnp.sum(old)[None] - jnp.sum(a), pick(task.bounds, index, 1))
        assert box.K is not None
        # While the rows outside are still to move, an exact minimum would be wasted.
        crowded = jnp.sum(is_free(a, *task.bounds)) > 0.9 * slots
        goal = jnp.where(fits, 0, missed * jnp.where(crowded, 0.05, jnp.minimum(missed, 0.1)))
        goal = jnp.maximum(goal, _allowed(task, a) / 2)
        new, going = _minimize(box, old, goal, task._replace(lengths=pick(task.lengths, index)))
        if index is None:
            a, r = new, task.y - box.K @ new
        else:
            a, r = (
                a.at[index].set(new),
                replace_if(
                    jnp.sum(task.y != 0) > slots,  # other classes' residuals do not matter
                    r.at[index].set(own - box.K @ (new - old)),
                    lambda moved: r - kernel.times(space.X, *moved),
                    (space.X[index], new - old),
                ),
            )
        going &= jnp.sum(jnp.abs(a)) < task.ceiling
        return a, r, violation(r, a, *task.bounds), rounds + 1, going, index

    def unfinished(state: tuple[Any, ...]) -> Array:
        a, _, missed, rounds, going, _ = state
        return going & (missed > _allowed(task, a)) & (rounds < max_steps)

    index = None if slots == len(task.y) else jnp.zeros(slots, jnp.int32)
    first = jnp.zeros_like(task.y), task.y, jnp.array(2, task.y.dtype), jnp.int32(0), run, index
    return lax.while_loop(unfinished, improve, first)[:2]


def _minimize(box: Box, a: Array, goal: Array, task: Task) -> tuple[Array, Array]:
    """Go on from `a`, whose residuals are the box's target. It also says if it met the goal."""

    def factored(box: Box) -> tuple[Array, Array]:
        assert box.K is not None
        exact, _, missed = interior_point(box._replace(target=box.target + box.K @ a), goal, True)
        met = missed <= jnp.maximum(goal, _allowed(task, exact))
        return jnp.where(jnp.isfinite(missed), exact, quick[0]), met

    # By then the pairs have cost about as much as the interior point will.
    quick = exchange_pairs(box, a, box.target, goal, 10 * len(a) + len(a) ** 2 // 50)
    return replace_if(~quick[1], quick, factored, box)


def _working_set(r: Array, a: Array, task: Task, last: Array, turn: Array) -> Array:
    """The rows that most want to rise, and as many that most want to fall.

    A random half of the `last` set's free rows stay. Otherwise, if the free rows do not all fit,
    two sets take turns to undo each other's work.
    """
    bounds = task.bounds
    rising, falling = extremes(r - _level(r, a, bounds), a, *bounds)
    least = jnp.select([bounds[1] > bounds[0], task.y != 0], [-1e30, -1e31], -1e32)
    coin = jax.random.bernoulli(jax.random.fold_in(jax.random.key(0), turn), shape=last.shape)
    stay, half = jnp.where(coin & is_free(a, *bounds)[last], 1e30, -jnp.inf), len(last) // 2
    ups = largest(jnp.maximum(rising, least).at[last[:half]].max(stay[:half]), half)
    downs = jnp.maximum(-falling, least).at[last[half:]].max(stay[half:]).at[ups].set(-jnp.inf)
    return jnp.concatenate([ups, largest(downs, len(last) - half)])
