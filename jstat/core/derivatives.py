"""Derivatives for values that were found without autodiff, and for fits that failed.

An estimator solves its problem on `stop_gradient` data, by whatever loops are fastest. `attach`
then gives the answer the derivatives of its plain formula, and `guard` handles failure.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jstat.core.precision import full_precision
from jstat.core.rules import custom_jvp

T = TypeVar("T")


def attach(formula: Callable[..., T], value: T, *args: Any) -> T:
    """Return `value`, which equals `formula(*args)`, with the derivatives of `formula`.

    `formula` is traced only when a derivative is asked for, and must close over no traced value.
    """
    return _attach(formula, lax.stop_gradient(value), args)


def guard(ok: Array, fn: Callable[..., T], *args: Any) -> T:
    """`fn(*args)` where `ok`; elsewhere NaN, with NaN derivatives.

    A failed member of a batch adds nothing to a gradient that does not use it, even in an input
    that the whole batch shares.
    """
    gated = jax.tree.map(
        lambda x: jnp.where(ok, x, lax.stop_gradient(x)) if _inexact(x) else x, args
    )
    return _nan_unless(ok, fn(*gated), args)


def sparse_jvp(fn: Callable[..., T], primals: Any, tangents: Any) -> T:
    """The tangent of `fn(*primals)`, with no work spent on tangents that are symbolic zeros."""
    leaves, structure = jax.tree.flatten(primals)
    moving = _moving(tangents)

    def restricted(values: dict[int, Array]) -> T:
        merged = [values.get(i, leaf) for i, leaf in enumerate(leaves)]
        return fn(*jax.tree.unflatten(structure, merged))

    return jax.jvp(restricted, ({i: leaves[i] for i in moving},), (moving,))[1]


def _inexact(x: Any) -> bool:
    return jnp.issubdtype(jax.typeof(x).dtype, jnp.inexact)


def _moving(tangents: Any) -> dict[int, Array]:
    leaves = enumerate(jax.tree.leaves(tangents))
    return {i: dot for i, dot in leaves if not isinstance(dot, SymbolicZero) and _inexact(dot)}


@functools.partial(custom_jvp, nondiff_argnums=(0,))
def _attach(formula: Callable[..., T], value: T, args: Any) -> T:
    return value


@functools.partial(_attach.defjvp, symbolic_zeros=True)
@full_precision
def _attach_jvp(formula: Callable[..., T], primals: Any, tangents: Any) -> tuple[T, T]:
    value, args = primals
    # The checkpoint defers all work to the backward pass, which knows the outputs in use.
    deferred = jax.checkpoint(formula, prevent_cse=False)
    return _attach(formula, value, args), sparse_jvp(deferred, args, tangents[1])


@custom_jvp
def _nan_unless(ok: Array, value: T, args: Any) -> T:
    return jax.tree.map(lambda x: jnp.where(ok, x, jnp.nan), value)


@functools.partial(_nan_unless.defjvp, symbolic_zeros=True)
@full_precision
def _nan_unless_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    ok, value, args = primals

    def touch(*args: Any) -> Array:
        # The gate has cut a failed fit off from its inputs. This is the path by which NaN reaches
        # each of them; the square carries it to second derivatives.
        numbers = filter(_inexact, jax.tree.leaves(args))
        terms = (x + jnp.where(ok | ~jnp.isfinite(x), 0, x) ** 2 for x in numbers)
        return sum((jnp.sum(term).real for term in terms), jnp.array(0.0))

    link = sparse_jvp(touch, args, tangents[2])

    def spoil(x: Array, dot: Any) -> Array:
        dot = jnp.zeros_like(x) if isinstance(dot, SymbolicZero) else dot
        # An identity solve is the one linear map whose transpose may look at its argument.
        return lax.custom_linear_solve(
            lambda v: v,
            jnp.where(ok, dot, link.astype(x.dtype)),
            solve=lambda _, v: jnp.where(ok, v, jnp.nan),
            transpose_solve=lambda _, v: jnp.where(ok | (v == 0), v, jnp.nan),
        )

    return _nan_unless(ok, value, args), jax.tree.map(spoil, value, tangents[1])
