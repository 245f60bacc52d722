"""A machine's solution as a smooth function, with each row kept at its bound or free."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.classification.margin.search import Machine
from jstat.classification.margin.space import Space
from jstat.core.control import anywhere
from jstat.optim.box import Box, extremes, is_free
from jstat.optim.implicit import implicit
from jstat.optim.quadratic import pick
from jstat.optim.support import largest

_MOST_SETS = 3  # the free rows that a derivative has room for, in working sets


def moving(
    space: Space, limits: Array, slots: int, y: Array, machine: Machine, bounds: Array
) -> tuple[Array, Array]:
    """a and θ, as functions of the rows and of the `limits` on λ."""
    a, r, free = machine.a, machine.residuals, is_free(machine.a, *bounds)
    # An absent row inside the margin would be at its limit, if it had any weight.
    held = jnp.where(~free & ((a != 0) | ((limits == 0) & (y * r > 0))), y * limits, 0)
    # With no free row, two rows bound the intercept, which is midway. One of them keeps Σa at 0 as
    # a weight rises, and the other as it falls, so each is given half of that.
    rising, falling = extremes(r, a, *bounds)
    ends = jnp.stack([jnp.argmax(rising), jnp.argmin(falling)])
    held = held.at[ends].add(jnp.where(jnp.any(free), 0, -jnp.sum(held) / 2))
    arguments = space, y, machine, bounds, held
    if space.kernel is None or slots == len(y):
        a, theta = _on_the_margin(len(y), *arguments)
    else:
        sizes = slots, min(_MOST_SETS * slots, len(y))
        narrow, wide = (jax.checkpoint(functools.partial(_on_the_margin, size)) for size in sizes)
        a, theta = lax.cond(anywhere(jnp.sum(free) > slots), wide, narrow, *arguments)
    level = jnp.mean(y[ends] - space.expansion(ends, a) - theta @ space.Z[:, ends])
    return a, theta.at[0].add(jnp.where(jnp.any(free), 0, level))


def _on_the_margin(
    slots: int, space: Space, y: Array, machine: Machine, bounds: Array, held: Array
) -> tuple[Array, Array]:
    """The solution given the `held` rows' a, or NaN if the others do not fit in the slots."""
    free = is_free(machine.a, *bounds)
    index = None if slots == len(y) else largest(free, slots)
    used, target = pick(free, index), pick(y, index) - space.expansion(index, held)
    box = space.box(index, target, -space.Z @ held, pick(bounds, index, 1))
    fixed = lax.stop_gradient(box)
    saddle = fixed.saddle(jnp.where(used, fixed.stiffness(machine.a), 0))
    x = jnp.append(pick(machine.a, index) * used, machine.theta)
    x = implicit(_conditions, x, saddle, box, used)
    a, theta = jnp.split(x * jnp.where(jnp.sum(free) > slots, jnp.nan, 1).astype(x.dtype), [slots])
    return held + a if index is None else held.at[index].add(a), theta


def _conditions(x: Array, box: Box, free: Array) -> Array:
    """The free rows lie on the margin, and the constraints hold."""
    a, theta = jnp.split(x, [len(free)])
    r, s = box.residuals(jnp.where(free, a, 0), theta)
    return -jnp.append(jnp.where(free, r, 0), s)
