"""The loop for losses whose Hessian is too large, or too singular, for Newton's method."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jstat.core.precision import eps

_PATIENCE = 30


class Descent(NamedTuple):
    """The best point that a descent has seen, and its loss and slope."""

    x: Array
    value: Array
    error: Array


class _State(NamedTuple):
    x: Array
    optimizer: Any
    best: Descent
    idle: Array  # the steps since the best point was found
    steps: Array


def descend(
    loss: Callable[[Array], Array],
    init: Array,
    *,
    optimizer: optax.GradientTransformation,
    tolerances: tuple[float, float],
    max_steps: Array | int,
    run: Array,
) -> Descent:
    """Run an optax optimizer until the gradient is small. This is not differentiable.

    Args:
        loss: A function of a flat vector. Both must be free of units.
        init: Where to start.
        optimizer: Any optax optimizer.
        tolerances: A largest slope at which to stop, and one below which to stop on a stall.
        max_steps: How many steps to allow.
        run: False for input already known to be bad.
    """
    solver, (tight, loose) = optax.with_extra_args_support(optimizer), tolerances

    def advance(state: _State) -> _State:
        value, grad = jax.value_and_grad(loss)(state.x)
        # In 64-bit mode, optax's line search widens float32 points.
        updates, optimizer_state = solver.update(
            grad,
            state.optimizer,
            state.x,
            value=value,
            grad=grad,
            value_fn=lambda x: loss(x.astype(init.dtype)),
        )
        # A loss that falls for ever, as a logarithm does, has a small slope far out.
        error = jnp.max(jnp.abs(grad) * jnp.maximum(jnp.abs(state.x), 1))
        gain, rounding = state.best.value - value, eps(init, 0.8) * (1 + jnp.abs(value))
        better = (gain > rounding) | ((gain >= -rounding) & (error < state.best.error))
        better &= jnp.isfinite(value + error)
        best = jax.tree.map(
            lambda a, b: jnp.where(better, a, b), Descent(state.x, value, error), state.best
        )
        idle = jnp.where(better, 0, state.idle + 1)
        return _State(
            state.x + updates.astype(init.dtype), optimizer_state, best, idle, state.steps + 1
        )

    def running(state: _State) -> Array:
        error = state.best.error
        done = (error <= tight) | ((error <= loose) & (state.idle >= _PATIENCE))
        return run & ~done & (state.steps < max_steps) & jnp.all(jnp.isfinite(state.x))

    best = Descent(init, *jnp.full(2, jnp.inf, init.dtype))
    start = _State(init, solver.init(init), best, jnp.int32(0), jnp.int32(0))
    return lax.while_loop(running, advance, start).best
