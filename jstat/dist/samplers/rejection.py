"""Rejection sampling that spends its later proposals only on the draws that still need one."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import stored
from jstat.dist.samplers.lanes import Lanes

REJECTED = -1.0
_MOST_ATTEMPTS = 256  # every method here accepts more than half of its proposals


def rejection(propose: Callable[..., Array], lanes: Lanes, *params: Array) -> Array:
    """Each lane's first proposal that is not `REJECTED`, or NaN if it seems to accept none.

    After one proposal for all, the draws are dealt into columns. A column keeps its rejections as
    the bits of one integer, and at each turn makes a new proposal for the first of them.
    """
    (size,), rows = lanes.shape, jnp.finfo(lanes.dtype).bits
    unsigned = np.dtype(f"uint{rows}")
    columns = -(-size // rows)
    draws = jnp.pad(stored(lambda: propose(lanes, *params)), (0, rows * columns - size))
    flags = unsigned.type(1) << np.arange(rows, dtype=unsigned)[:, None]
    pending = jnp.sum(jnp.where(draws.reshape(rows, columns) == REJECTED, flags, 0), 0, unsigned)

    def turn(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        draws, pending, attempts = state
        first = pending & (~pending + 1)
        row = lax.population_count(first - 1).astype(int) % rows
        place = jnp.minimum(row * columns + jnp.arange(columns), size - 1)
        sources = *lanes.key, lanes.position, *params
        high, low, position, *own = (_take(v, place) for v in sources)
        again = Lanes((high, low), position, lanes.stream + 4 * attempts, lanes.dtype)
        proposal = stored(lambda: propose(again, *own))
        proposal = jnp.where(attempts > _MOST_ATTEMPTS, jnp.nan, proposal)
        accepted = (proposal != REJECTED) & (pending != 0)
        target = jnp.where(accepted, place, len(draws))
        return (
            draws.at[target].set(proposal, mode="drop"),
            jnp.where(accepted, pending ^ first, pending),
            jnp.where(accepted, 1, attempts + 1),
        )

    start = draws, pending, jnp.ones(columns, jnp.uint32)
    return lax.while_loop(lambda state: jnp.any(state[1] != 0), turn, start)[0][:size]


def _take(values: Array, place: Array) -> Array:
    return stored(lambda: values.at[place].get(mode="promise_in_bounds")) if values.ndim else values
