"""Derivatives at the edge of a support or of a parameter's range.

There a tail is 0, and its logarithm cannot carry a derivative. An onset is the tail's Taylor series
to second order, in a distance `d` that is 0: it adds nothing to a value, only to its derivatives.
"""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.rules import custom_jvp


def at_zero(x: Array) -> Array:
    """0, with the derivative of `x` where that is 0."""
    return jnp.where(x == 0, x, 0)


def onset(power: Array, d: Array, bend: Array | float, square: Array | float) -> Array:
    """d + bend · d²/2 for a tail that starts like d, and square · d²/2 for one like d²."""
    return jnp.where(power == 1, d + bend * d * d / 2, jnp.where(power == 2, square * d * d / 2, 0))


def beta_onset(a: Array, b: Array, x: Array) -> Array:
    """The onset of the lower tail of Beta(a, b) at `x`."""
    return onset(a, b * at_zero(x), 1 / b - 1, 1 / b + 1)


@custom_jvp
def steep_at_zero(x: Array) -> Array:
    """0, whose derivative is NaN along any change that moves an `x` of 0."""
    return jnp.zeros_like(x)


@steep_at_zero.defjvp
def _steep_at_zero_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    def spoil(_: object, v: Array) -> Array:
        return jnp.where(v == 0, v, jnp.nan)

    # An identity solve is the one linear map that may look at its argument. The factor carries the
    # NaN to second derivatives.
    moved = jnp.where(primals[0] == 0, tangents[0], 0) * (1 + at_zero(primals[0]))
    return steep_at_zero(*primals), lax.custom_linear_solve(lambda v: v, moved, spoil, spoil)
