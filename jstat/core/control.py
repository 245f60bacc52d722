"""Control flow that stays cheap under `vmap`.

There `lax.cond` runs both branches. A loop that usually makes no turn costs nothing unless some
member of the batch needs it, so that is how jstat keeps its careful paths off its fast ones.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def pin(value: T, state: Any) -> T:
    """`value`, tied to a loop's `state`, so that XLA cannot hoist work on it out of the loop."""
    return lax.optimization_barrier((value, state))[0]


def replace_if(needed: Array, value: T, compute: Callable[[Any], T], operand: Any) -> T:
    """`compute(operand)` if `needed`, else `value`."""

    def turn(state: tuple[Array, T]) -> tuple[Array, T]:
        return jnp.array(False), compute(pin(operand, state[0]))

    return lax.while_loop(lambda state: state[0], turn, (needed, value))[1]


@jax.custom_batching.custom_vmap
def anywhere(flag: Array) -> Array:
    """`flag`, or under `vmap`, whether it holds for any member. A `cond` on it runs one branch."""
    return flag


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return anywhere(jnp.any(flags)), False


def stored(compute: Callable[..., T]) -> T:
    """`compute()`, once and for all. On a CPU, XLA would repeat it inside each of its consumers.

    It fuses across an optimization barrier, but not across a branch that it cannot decide.
    """
    traced = jax.jit(lambda: compute())

    def blank() -> Any:
        return jax.tree.map(lambda v: jnp.zeros(v.shape, v.dtype), traced.eval_shape())

    def behind_a_branch() -> Any:
        return lax.cond(lax.optimization_barrier(jnp.array(True)), traced, blank)

    return lax.platform_dependent(cpu=behind_a_branch, default=traced)
