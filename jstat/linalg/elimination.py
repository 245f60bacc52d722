"""All solutions of a few linear equations, with some unknowns written in terms of the others."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps


class Solutions(NamedTuple):
    """The x with Hx = b are `point` + `directions` η, for any η.

    Attributes:
        point: `(k,)`, with 0 for each free unknown.
        directions: `(k, k)`. The row of an unknown that the equations fix is exactly 0.
        pivots: Which unknowns follow from the others. Their columns of `directions` are 0.
        redundant: Which equations are combinations of earlier ones, `(q,)`.
    """

    point: Array
    directions: Array
    pivots: Array
    redundant: Array


def solutions(H: Array, b: Array) -> Solutions:
    """Gauss-Jordan elimination, which solves each equation for its largest term.

    It is differentiable. An orthogonal projection would meet the equations only to within the
    rounding error of the largest unknown.
    """
    q, k = H.shape

    def eliminate(state: tuple[Array, Array], i: Array) -> tuple[tuple[Array, Array], Array]:
        table, sizes = state  # `sizes` is what the entries would be if nothing cancelled
        j = jnp.argmax(jnp.abs(table[i, :k]))
        empty, own = table[i, j] == 0, (jnp.arange(q) == i)[:, None]
        pivot = jnp.where(empty, 1, table[i, j])
        row, row_sizes = table[i] / pivot, sizes[i] / jnp.abs(pivot)
        column = jnp.where(empty, 0, table[:, j, None])
        table = jnp.where(own, row, table - column * row)
        sizes = lax.stop_gradient(jnp.where(own, row_sizes, sizes + jnp.abs(column) * row_sizes))
        table -= lax.stop_gradient(jnp.where(jnp.abs(table) <= eps(H, 0.8) * sizes, table, 0))
        return (table, sizes), (jnp.arange(k) == j) & ~empty

    table = jnp.column_stack([H, jnp.broadcast_to(b, q)])
    (table, _), chosen = lax.scan(eliminate, (table, jnp.abs(table)), jnp.arange(q))
    pivots, solved = jnp.any(chosen, axis=0), chosen.T.astype(H.dtype) @ table
    directions = jnp.where(pivots, 0, jnp.eye(k, dtype=H.dtype) - solved[:, :k])
    return Solutions(solved[:, k], directions, pivots, ~jnp.any(chosen, axis=1))
