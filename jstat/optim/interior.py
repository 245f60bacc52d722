"""The minimum in a `Box`, by Mehrotra's interior-point method and a last step to its face.

It takes a few dozen factorizations, whatever the conditioning.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.optim.box import Box, is_free, violation

_MAX_STEPS, _TRIES = 200, 6
_TO_BOUNDARY = 0.995


class _Point(NamedTuple):
    """Each row's distances from its two bounds, as shares of their gap, and their multipliers."""

    slack: Array
    force: Array
    theta: Array


def interior_point(box: Box, tolerance: Any, run: Any) -> tuple[Array, Array, Array]:
    """a, θ and their `violation`, which is infinite if they are not feasible."""
    width = box.high - box.low
    middle, theta = box.low + width / 2, jnp.zeros_like(box.J)
    r = box.residuals(middle, theta)[0]
    force = jnp.maximum(jnp.stack([-r, r]), 0) + jnp.max(jnp.abs(r) * (width > 0))
    start = _Point(jnp.full_like(force, 0.5), force, theta)

    def near_the_face(state: tuple[Any, ...]) -> tuple[Any, ...]:
        point, held, steps, goal, best = state

        def far(inner: tuple[_Point, Array, Array]) -> Array:
            point, _, steps = inner
            size = jnp.sum(jnp.abs(_position(box, point)))
            return (_gap(width, point) > goal * size) & (steps < _MAX_STEPS)

        point, held, steps = lax.while_loop(
            far, lambda inner: (*_advance(box, inner[0]), inner[2] + 1), (point, held, steps)
        )
        found = _land(box, point, held)
        best = jax.tree.map(lambda new, old: jnp.where(found[2] < best[2], new, old), found, best)
        return point, held, steps, goal / 30, best

    def unfinished(state: tuple[Any, ...]) -> Array:
        return run & (state[4][2] > tolerance) & (state[3] > eps(r, 1.25))

    unknown = middle, theta, jnp.array(jnp.inf, r.dtype)
    first = start, force < 0, jnp.int32(0), jnp.array(eps(r, 0.4), r.dtype), unknown
    return lax.while_loop(unfinished, near_the_face, first)[4]


def _position(box: Box, point: _Point) -> Array:
    below, above = point.slack * (box.high - box.low)
    return jnp.where(below < above, box.low + below, box.high - above)


def _gap(width: Array, point: _Point) -> Array:
    products = point.slack * point.force
    return width @ (products[0] + products[1])


def _advance(box: Box, point: _Point) -> tuple[_Point, Array]:
    """The next point, and which bounds the rows are heading for, `(2, n)`."""
    (slack, force, theta), width, a = point, box.high - box.low, _position(box, point)
    ratio, sides = force / slack, jnp.array([[1], [-1]], a.dtype)
    saddle = box.saddle(jnp.minimum(width / (ratio[0] + ratio[1]), box.stiffness(a)))
    r, s = box.residuals(a, theta)

    def direction(goal: Array) -> tuple[_Point, Array]:
        """Newton's step toward slack · force = goal, and the longest that stays inside."""
        pull = goal / slack
        move, turn = saddle.step(r + pull[0] - pull[1], s)
        move = sides * (move / jnp.where(width > 0, width, 1))
        step = _Point(move, jnp.where(width > 0, pull - force - ratio * move, 0), turn)
        return step, 1 / jnp.max(jnp.maximum(-move / slack, -step.force / force)).clip(_TO_BOUNDARY)

    def moved(step: _Point, length: Array) -> _Point:
        return jax.tree.map(lambda now, change: now + length * change, point, step)

    probe, length = direction(jnp.zeros_like(slack))
    gap = _gap(width, point)
    centring = (_gap(width, moved(probe, jnp.minimum(length, 1))) / gap) ** 3
    step, length = direction(centring * gap / (2 * jnp.sum(width)) - probe.slack * probe.force)
    # Of a slack and its force, the one that falls faster is going to 0.
    held = (probe.slack / slack < probe.force / force) & (slack < 0.5)
    return moved(step, _TO_BOUNDARY * length), held


def _land(box: Box, point: _Point, held: Array) -> tuple[Array, Array, Array]:
    """Put the `held` rows on their bounds, and solve for the others."""
    free = ~held[0] & ~held[1] & (box.high > box.low)
    a = jnp.where(free, _position(box, point), jnp.where(held[0], box.low, box.high))

    def solve(state: tuple[Any, ...]) -> tuple[Any, ...]:
        a, theta, _, tries = state
        saddle = box.saddle(jnp.where(is_free(a, box.low, box.high), box.stiffness(a), 0))

        def refine(_: Array, at: tuple[Array, Array]) -> tuple[Array, Array]:
            return jax.tree.map(jnp.add, at, saddle.step(*box.residuals(*at)))

        a, theta = lax.fori_loop(0, 3, refine, (a, theta))
        clipped = jnp.clip(a, box.low, box.high)
        return clipped, theta, jnp.any((a < box.low) | (a > box.high)), tries + 1

    # With ties, a row can be on its bound and on the margin too, and look free until it is solved.
    first = a, point.theta, True, 0
    a, theta, *_ = lax.while_loop(lambda state: state[2] & (state[3] < _TRIES), solve, first)
    r, s = box.residuals(a, theta)
    feasible = jnp.abs(s) <= eps(a, 0.75) * (jnp.abs(box.Z) @ jnp.abs(a) + jnp.abs(box.balance))
    return a, theta, jnp.where(jnp.all(feasible), violation(r, a, box.low, box.high), jnp.inf)
