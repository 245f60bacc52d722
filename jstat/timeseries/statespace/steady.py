"""Skipping the covariance recursion where it has reached its limit, to rounding."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import anywhere
from jstat.core.precision import eps
from jstat.timeseries.statespace.spread import Spread, dot
from jstat.timeseries.statespace.update import Inputs, State, closed_loop

_BLOCK = 16


def in_blocks(
    step: Any, state: State, inputs: Inputs, plan: Array | None
) -> tuple[State, Any, Array]:
    """The scan of `step` for a constant model, which repeats its last output once that is steady.

    The plain pass finds which blocks must run, and one that is differentiated follows that `plan`.
    """
    step, (n, p) = jax.jit(step), inputs.seen.shape
    now = jax.tree.map(lambda v: v[0], inputs)
    blocks = jnp.pad(inputs.seen, ((0, -n % _BLOCK), (0, 0))).reshape(-1, _BLOCK, p)
    complete = jnp.pad(jnp.all(inputs.seen, axis=1), (0, -n % _BLOCK), constant_values=True)
    complete = jnp.all(complete.reshape(-1, _BLOCK), axis=1)

    def work(carry: Any, seen: Array) -> Any:
        state, _, age, _ = carry
        after, found = lax.scan(lambda s, seen: step(s, now._replace(seen=seen)), state, seen)
        last, steady = jax.tree.map(lambda v: v[-1], found), jnp.array(False)
        if plan is None:
            regular = jnp.all(seen) & (state.pending is None or ~jnp.any(state.pending))
            age = jnp.where(regular, age + _BLOCK, 0)
            steady = _forgotten(closed_loop(now, last[0].gain), after.spread, age)
        return (after, last, age, steady), found

    def rest(carry: Any, _: Array) -> Any:
        return carry, jax.tree.map(lambda v: jnp.broadcast_to(v, (_BLOCK, *v.shape)), carry[1])

    def block(carry: Any, given: Any) -> Any:
        seen, complete, active = given
        active = ~(complete & carry[3]) if active is None else active
        carry, found = lax.cond(anywhere(active), work, rest, carry, seen)
        return carry, (found, active)

    blank = jax.tree.map(lambda v: jnp.zeros(v.shape, v.dtype), step.eval_shape(state, now)[1])
    carry = state, blank, jnp.int32(0), jnp.array(False)
    block = jax.checkpoint(block, prevent_cse=False)
    carry, (found, active) = lax.scan(block, carry, (blocks, complete, plan))
    return carry[0], jax.tree.map(lambda v: v.reshape(-1, *v.shape[2:])[:n], found), active


def _forgotten(loop: Array, spread: Spread, age: Array) -> Array:
    """Whether `age` steps of the closed `loop` L leave nothing of the covariance they began with.

    What is left is Lᵗ (P − P∞) Lᵗᵀ. That P has stopped changing would not do as a test, since its
    derivatives may not have. Where Lᵐ = 0, those of Lᵗ take 2m steps to vanish.
    """

    def raise_by_bit(i: Array, power: Array) -> Array:
        square = dot(power, power)
        return jnp.where((age >> (bits - 1 - i)) & 1, dot(square, loop), square)

    bits = 31 - lax.clz(age)
    power = lax.fori_loop(jnp.int32(0), bits, raise_by_bit, loop)
    sizes = jnp.sqrt(jnp.sum(spread.root**2, axis=1))
    sizes += dot(jnp.abs(loop), sizes)
    sizes = jnp.where(sizes > 0, sizes, 1)
    return (age > 2 * len(loop)) & jnp.all(dot(jnp.abs(power), sizes) <= eps(loop, 0.55) * sizes)
