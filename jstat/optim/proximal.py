"""Proximal gradient and coordinate descent as optax transformations, and their stopping rule.

They minimize g(x) + h(x), where g is smooth. `update` takes the gradient of g alone, and knows h by
its proximal map, prox(z, s) = argmin ½‖z − x‖² + s h(x).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.precision import full_precision

Prox = Callable[[Any, Any], Any]


class Proximal(optax.GradientTransformationExtraArgs):
    """An optimizer whose `update` takes `prox`, and so can make exact zeros."""


class _State(NamedTuple):
    iterate: Array  # the last value of the proximal map
    point: Array  # where the last gradient was taken
    grad: Array
    step: Array
    age: Array  # the steps since the momentum was reset


def soft_threshold(z: Any, threshold: ArrayLike) -> Any:
    """sign(z) max(|z| − threshold, 0) on each leaf: the proximal map of threshold · ‖x‖₁.

    >>> import jax.numpy as jnp, jstat
    >>> print(jstat.optim.soft_threshold(jnp.array([3.0, -2.0, 0.5]), 1.0))
    [ 2. -1.  0.]
    """
    return jax.tree.map(lambda z: z - jnp.clip(z, -jnp.asarray(threshold), threshold), z)


def proximal_gradient(step: float | None = None, *, accelerate: bool = True) -> Proximal:
    """Proximal gradient, x ← prox(x − s∇g, s), by default with momentum (FISTA).

    The momentum restarts whenever it points uphill (O'Donoghue and Candès, 2015). With it, the
    parameters run ahead of the iterates, so an entry is 0 once it has been for two steps.

    Args:
        step: s, which must be at most 1/L, with L the Lipschitz constant of ∇g. By default it
            starts at 1, and shrinks whenever the last two gradients show that it is too long.
        accelerate: Whether to use momentum. Without it, a valid step never raises g + h.

    >>> import jax.numpy as jnp, optax, jstat
    >>> solver, x, target = jstat.optim.proximal_gradient(), jnp.ones(2), jnp.array([2.0, 0.1])
    >>> state = solver.init(x)
    >>> for _ in range(5):
    ...     grad = 4 * (x - target)
    ...     updates, state = solver.update(grad, state, x, prox=jstat.optim.soft_threshold)
    ...     x = optax.apply_updates(x, updates)
    >>> print(x)
    [1.75 0.  ]
    """
    if step is not None and not isinstance(step, jax.core.Tracer) and not step > 0:
        raise ValueError(f"step must be positive, not {step!r}.")

    def init(params: Any) -> _State:
        x = ravel_pytree(params)[0]
        length = jnp.asarray(1 if step is None else step, x.dtype)
        return _State(x, x, jnp.zeros_like(x), length, jnp.zeros_like(length))

    def update(grads: Any, state: _State, params: Any, *, prox: Prox, **_: Any) -> tuple:
        (x, unravel), grad, length = ravel_pytree(params), ravel_pytree(grads)[0], state.step
        if step is None:
            moved, turned = jnp.sum((x - state.point) ** 2), jnp.sum((grad - state.grad) ** 2)
            steep = (turned * length**2 > moved) & (moved > 0)
            length = jnp.where(steep, jnp.sqrt(moved / turned), length)
        iterate = ravel_pytree(prox(unravel(x - length * grad), length))[0]
        stride = iterate - state.iterate
        age = jnp.where(jnp.sum((x - iterate) * stride) > 0, 0, state.age) * accelerate
        ahead = iterate + age / (age + 3) * stride
        return unravel(ahead - x), _State(iterate, x, grad, length, age + 1)

    return Proximal(init, update)


def coordinate_descent() -> Proximal:
    """Cyclic coordinate descent: each update minimizes over every coordinate in turn.

    g must be quadratic, and `update` needs its `hessian`, by which the gradient is kept current.
    The parameters are a vector, and `prox` must act on each entry alone, with a step for each.

    >>> import jstat
    >>> x, y = [1, 1, -1, -1], [3, 1, -1, -3]
    >>> print(jstat.lasso(x, y, 0.5, optimizer=jstat.optim.coordinate_descent()).coef)
    [1.5]
    """

    def update(grads: Array, state: Any, params: Array, *, prox: Prox, **extra: Any) -> tuple:
        hessian = jnp.asarray(extra["hessian"])
        curvature = jnp.diagonal(hessian)
        steps = 1 / jnp.where(curvature > 0, curvature, 1)

        def visit(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            x, grad = state
            best = prox(x - steps * grad, steps)[j]
            return x.at[j].set(best), grad + (best - x[j]) * hessian[j]

        return lax.fori_loop(0, len(params), visit, (params, grads))[0] - params, state

    return Proximal(optax.init_empty_state, update)


@full_precision
def duality_gap(
    params: Array, grad: Array, loss: ArrayLike, l1: ArrayLike, l2: ArrayLike = 0
) -> Array:
    """A bound on how far g(x) + Σ l1 |x| + Σ l2 x²/2 is above its minimum. It is 0 there.

    Args:
        params: Any x, `(k,)`.
        grad: The gradient of g at x.
        loss: g(x), which must be half a weighted sum of squared residuals, linear in x.
        l1: A number, or one for each parameter.
        l2: Likewise.

    >>> import jax.numpy as jnp, jstat
    >>> x = jnp.array([1.0])  # (x − 2)²/2 + |x|/2 is least at 1.5, where it is 0.125 lower
    >>> print(jstat.optim.duality_gap(x, x - 2, 0.5, 0.5))
    0.125
    """
    excess = jnp.maximum(jnp.abs(grad) - l1, 0)
    penalties = l1 * jnp.abs(params) + l2 * params**2 / 2
    # One dual point is the residuals, shrunk until no column's product with them is above l1.
    shrink = jnp.min(jnp.where(excess > 0, l1 / jnp.abs(grad), 1))
    shrunk = (1 - shrink) ** 2 * loss + jnp.sum(penalties + shrink * grad * params)
    # The other is the residuals as they are, which a quadratic penalty allows at a price.
    price = jnp.where(excess > 0, excess**2 / (2 * jnp.asarray(l2)), 0)
    return jnp.maximum(jnp.minimum(shrunk, jnp.sum(penalties + grad * params + price)), 0)
