"""The perceptron rule as an optax transformation."""

from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.core.precision import full_precision


def perceptron(
    learning_rate: ArrayLike = 1.0, margin: ArrayLike = 0.0
) -> optax.GradientTransformationExtraArgs:
    """The perceptron rule, a ← a + η Σ z, summed over the rows z that have aᵀz ≤ `margin`.

    In place of a gradient, `update` takes the rows z = y (1, x), with y = ±1: one, `(k,)`, for the
    online rule, or many, `(m, k)`, for the batch rule. It may be given their `weights`.

    >>> import jax.numpy as jnp, optax, jstat
    >>> rule, a, rows = jstat.optim.perceptron(), jnp.zeros(2), jnp.array([[1.0, 2], [-1, 1]])
    >>> updates, state = rule.update(rows, rule.init(a), a)
    >>> print(optax.apply_updates(a, updates))
    [0. 3.]
    """

    @full_precision
    def update(rows: Array, state: Any, params: Array, *, weights: Any = 1, **_: Any) -> tuple:
        steps = jnp.where(shortfall(rows, params, margin) < 0, 0, weights).astype(params.dtype)
        return learning_rate * jnp.dot(steps, rows), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)


def shortfall(rows: Array, params: Array, margin: ArrayLike) -> Array:
    """margin − aᵀz. A row is right only where this is negative, or a = 0 would never move."""
    return jnp.subtract(margin, jnp.sum(rows * params, axis=-1))
