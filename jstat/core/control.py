"""Control flow that stays cheap under `vmap`."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def replace_if(needed: Array, compute: Callable[[T], T], value: T) -> T:
    """`compute(value)` if `needed`, else `value`.

    Under `vmap`, `lax.cond` runs both branches. This loop of zero or one turns costs nothing unless
    some member of the batch needs it. `compute` should depend on its argument, or XLA may hoist it.
    """
    return lax.while_loop(
        lambda carry: carry[0], lambda carry: (jnp.array(False), compute(carry[1])), (needed, value)
    )[1]
