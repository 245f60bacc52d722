"""What the logarithms of tail probabilities share: the choice of a side, and the derivatives.

JAX's `betainc` and `gammainc` lose all their digits at large degrees of freedom, underflow, and
have few or no derivatives in their shapes. Here the tail on the far side of a point from the bulk
is a known factor times a smooth sum of fixed length, and the other tail is its complement.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jstat.core.derivatives import sparse_jvp
from jstat.core.rules import custom_jvp
from jstat.special.elementary import divide, log_complement

Side = Array | bool
FarTail = Callable[..., tuple[Array, Array, Array]]
Motion = Callable[..., tuple[Array, Array]]


def either_tail(log_tail: Array, wanted: Array) -> Array:
    """`log_tail` where it is the `wanted` one, and elsewhere the logarithm of its complement."""
    return jnp.where(wanted, log_tail, log_complement(jnp.where(wanted, -1, log_tail)))


def log_tail(far_tail: FarTail, motion: Motion, upper: Side, x: Array, *shapes: Array) -> Array:
    """log P(X > x) where `upper`, else log P(X ≤ x).

    Derivatives in x come from the density, to any order. `far_tail` is differentiated only when a
    shape moves.

    Args:
        far_tail: Maps `(x, *shapes)` to the logarithm of one tail, the logarithm of its hazard
            (the density over that tail, per unit), and whether it is the upper one.
        motion: Maps `(x, *shapes)` to that unit of x, and the slope of the log density per unit.
        upper: The side.
        x: The point.
        *shapes: The parameters.
    """
    return _with_hazard(far_tail, motion, jnp.asarray(upper), x, shapes)[0]


def _both(far_tail: FarTail, upper: Array, x: Array, shapes: Any) -> tuple[Array, Array]:
    far, log_hazard, far_is_upper = far_tail(x, *shapes)
    wanted = upper == far_is_upper
    tail = either_tail(far, wanted)
    return tail, log_hazard + jnp.where(wanted, 0, far - tail)


@functools.partial(custom_jvp, nondiff_argnums=(0, 1))
def _with_hazard(
    far_tail: FarTail, motion: Motion, upper: Array, x: Array, shapes: Any
) -> tuple[Array, Array]:
    return _both(far_tail, upper, x, shapes)


@functools.partial(_with_hazard.defjvp, symbolic_zeros=True)
def _with_hazard_jvp(far_tail: FarTail, motion: Motion, primals: Any, tangents: Any) -> tuple:
    (upper, x, shapes), (_, x_dot, shapes_dot) = primals, tangents
    tail, log_hazard = _with_hazard(far_tail, motion, upper, x, shapes)
    parts = []
    if not isinstance(x_dot, SymbolicZero):
        unit, slope = motion(x, *shapes)
        step, hazard = divide(x_dot, unit), jnp.where(upper, -1, 1) * jnp.exp(log_hazard)
        parts.append((hazard * step, (slope - hazard) * step))
    if not all(isinstance(dot, SymbolicZero) for dot in shapes_dot):
        parts.append(sparse_jvp(lambda *s: _both(far_tail, upper, x, s), shapes, shapes_dot))
    return (tail, log_hazard), tuple(sum(terms) for terms in zip(*parts, strict=True))
