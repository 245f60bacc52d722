"""The order in which forward selection takes the columns."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.linalg.design import Design
from jstat.linalg.joint import Joint
from jstat.regression.data import Data


def greedy_order(data: Data, stages: int) -> Array:
    """The first `stages` columns to take, by Gram-Schmidt with the largest gain as its pivot."""
    first, weights = int(data.intercept), data.shares()[0]
    if len(data.X) > 2 * data.X.shape[1]:  # a factor has the same products, and is shorter
        columns = Joint.on(data.frame(), data.X, data.y[:, None], weights).triangle.T
    else:
        both = jnp.column_stack([data.X, data.y])
        columns = Design.of(both, weights, **data.layout).units.standardize(both, weights)
        columns *= jnp.sqrt(weights)
    Z, y = columns[:-1], columns[-1]

    def remove(state: Any, j: Any) -> Any:
        Z, y, taken = state
        length = jnp.linalg.norm(Z[j])
        q = Z[j] / jnp.where(length > 0, length, 1)
        return Z - jnp.outer(Z @ q, q), y - (y @ q) * q, taken.at[j].set(True)

    def choose(state: Any, _: None) -> tuple[Any, Array]:
        Z, y, taken = state
        squares = jnp.sum(Z**2, axis=1)
        gains = jnp.where(squares > noise, (Z @ y) ** 2 / squares, -1)
        j = jnp.argmax(jnp.where(taken, -2, jnp.nan_to_num(gains)))
        return remove(state, j), j - first

    noise = eps(y, 1.2) * jnp.sum(Z**2, axis=1) + eps(y, 1.6)
    state = Z, y, jnp.zeros(len(Z), bool)
    return lax.scan(choose, remove(state, 0) if first else state, length=stages)[1]
