"""Newton's method and Fisher scoring as optax transformations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat.core.precision import eps, full_precision
from jstat.linalg.cholesky import diagonal, inverse_root


class _State(NamedTuple):
    anchor: Array  # the last accepted point
    value: Array  # the loss there
    step: Array  # the full step from it
    length: Array  # the fraction of that step being tried
    failures: Array  # how many trials in a row were rejected


class _Attempt(NamedTuple):
    root: Array
    works: Array
    definite: Array
    next_shift: Array
    done: Array


def newton() -> optax.GradientTransformationExtraArgs:
    """Newton's method, x ← x − H⁻¹g, with H the Hessian, shifted if it is not positive definite.

    A step that raises the loss, or makes it NaN, is cut back by the next update. So each update
    takes one evaluation, and there is no inner loop.

    `update` needs `value`, and either `value_fn`, which it differentiates twice, or
    `hessian_root`, a matrix T with T Tᵀ = H⁻¹ over the flattened parameters.

    >>> import jax, jax.numpy as jnp, optax, jstat
    >>> loss = lambda x: jnp.cosh(x - 2)
    >>> solver, x = jstat.optim.newton(), jnp.array(0.0)
    >>> state = solver.init(x)
    >>> for _ in range(6):
    ...     value, grad = jax.value_and_grad(loss)(x)
    ...     updates, state = solver.update(grad, state, x, value=value, value_fn=loss)
    ...     x = optax.apply_updates(x, updates)
    >>> print(f"{x:.6f}")
    2.000000
    """

    def root(params: Any, *, value_fn: Any = None, hessian_root: Any = None, **_: Any) -> Array:
        if hessian_root is not None:
            return hessian_root
        flat, unravel = ravel_pytree(params)
        return positive_root(jax.hessian(lambda x: value_fn(unravel(x)))(flat))[0]

    return _safeguarded(root)


def fisher_scoring() -> optax.GradientTransformationExtraArgs:
    """Fisher scoring, x ← x − I⁻¹g, with I the expected information. For a GLM this is IRLS.

    Steps are safeguarded as in `newton`. `update` needs `value` and `information_root`, a matrix T
    with T Tᵀ = I⁻¹, which jstat's estimators supply.

    >>> import jstat
    >>> y = [3, 1, 4, 1, 6]
    >>> fit = jstat.mle(jstat.dist.Poisson, y, 1.0, optimizer=jstat.optim.fisher_scoring())
    >>> print(f"{fit.params:.4f}")
    3.0000
    """

    def root(params: Any, *, information_root: Any = None, **_: Any) -> Array:
        if information_root is None:
            raise ValueError(
                "optimizer=fisher_scoring() needs the expected information, which only the laws "
                "of jstat.dist have. Use newton()."
            )
        return information_root

    return _safeguarded(root)


def no_worse(value: Array, best: Array) -> Array:
    """Whether a loss is finite and, to within rounding, at most `best`."""
    return jnp.isfinite(value) & (value <= best + eps(value, 2 / 3) * (1 + jnp.abs(best)))


def positive_root(hessian: Array) -> tuple[Array, Array]:
    """T with T Tᵀ = H⁻¹, after raising the diagonal of H as far as that takes.

    Returns:
        T, and whether H was safely positive definite as it stood.
    """
    size = jnp.abs(diagonal(hessian))
    ridge = jnp.diag(jnp.where(size > 0, size, 1))

    def attempt(last: _Attempt) -> _Attempt:
        root, resolved = inverse_root(hessian + last.next_shift * ridge, 0, eps(hessian, 1 / 3))
        works = jnp.all(resolved)
        definite = works & (last.next_shift == 0)
        # The first shift that works may barely do so, and give a huge step. Go one further.
        done = definite | (works & last.works) | jnp.isinf(last.next_shift)
        shift = jnp.maximum(3 * last.next_shift, eps(hessian, 0.5))
        return _Attempt(root, works, definite, shift, done)

    no, hopeless = jnp.array(False), ~jnp.all(jnp.isfinite(hessian))
    first = _Attempt(jnp.full_like(hessian, jnp.nan), no, no, jnp.zeros_like(size[0]), hopeless)
    last = lax.while_loop(lambda last: ~last.done, attempt, first)
    return last.root, last.definite


def _safeguarded(find_root: Callable[..., Array]) -> optax.GradientTransformationExtraArgs:
    def init(params: Any) -> _State:
        flat = ravel_pytree(params)[0]
        zero = jnp.zeros((), flat.dtype)
        return _State(flat, zero + jnp.inf, jnp.zeros_like(flat), zero + 1, zero)

    @full_precision
    def update(grads: Any, state: _State, params: Any, *, value: Array, **extra: Any) -> tuple:
        flat, unravel = ravel_pytree(params)
        root = find_root(params, **extra)
        step = -root @ (ravel_pytree(grads)[0] @ root)
        accepted = no_worse(value, state.value) & jnp.all(jnp.isfinite(step))
        # The length is remembered, since a step that had to be cut is often followed by another.
        longer, shorter = 4 * state.length, state.length * jnp.where(state.failures < 3, 0.5, 0.1)
        forward = _State(
            flat, value.astype(flat.dtype), step, jnp.clip(longer, 1e-3, 1), 0 * longer
        )
        back = state._replace(length=shorter, failures=state.failures + 1)
        state = jax.tree.map(lambda a, b: jnp.where(accepted, a, b), forward, back)
        return unravel((state.anchor - flat) + state.length * state.step), state

    return optax.GradientTransformationExtraArgs(init, update)
