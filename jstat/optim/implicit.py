"""The derivative of a solution, by the implicit function theorem."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import sparse_jvp
from jstat.core.precision import full_precision
from jstat.core.rules import custom_jvp


def implicit(condition: Callable[..., Array], x: Array, root: Any, *args: Any) -> Array:
    """Return `x`, with the derivatives that keep `condition(x, *args)` constant.

    That is dx = −H⁻¹ (∂condition/∂args) d(args), with H = ∂condition/∂x. It holds in forward and
    reverse mode and to any order, and its memory is independent of how `x` was found.
    `lax.custom_root` would do as much, but traces the rule even when no derivative is wanted.

    Args:
        condition: The gradient of the loss, say. It must close over no traced value.
        x: The solution.
        root: T with T Tᵀ = H⁻¹ at the solution, or None if `condition` acts elementwise. For an
            indefinite H it is a pytree whose `solve(product, v)` is H⁻¹v, given v ↦ Hv.
        *args: What the solution depends on.
    """
    return _implicit(condition, *lax.stop_gradient((x, root)), args)


@functools.partial(custom_jvp, nondiff_argnums=(0,))
def _implicit(condition: Callable[..., Array], x: Array, root: Any, args: Any) -> Array:
    return x


@functools.partial(_implicit.defjvp, symbolic_zeros=True)
@full_precision
def _implicit_jvp(condition: Callable[..., Array], primals: Any, tangents: Any) -> tuple:
    x, root, args = primals
    x = _implicit(condition, x, root, args)
    push = sparse_jvp(functools.partial(condition, x), args, tangents[2])

    def hessian_times(v: Array) -> Array:
        return jax.jvp(lambda x: condition(x, *args), (x,), (v,))[1]

    def solve(product: Callable[[Array], Array], v: Array) -> Array:
        if root is None:
            return v / product(jnp.ones_like(v))
        return root.solve(product, v) if hasattr(root, "solve") else root @ (v @ root)

    # Higher derivatives see H move through `hessian_times`, though `root` is a constant.
    return x, -lax.custom_linear_solve(hessian_times, push, solve, symmetric=True)
