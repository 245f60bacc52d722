"""The triangular factor of a growing matrix, by Givens rotations.

For the rows [x, y], the factor is [[R, Rθ], [0, √rss]], with RᵀR = P⁻¹. Nothing is squared, and
nothing is subtracted from a covariance, so P stays positive definite in any precision.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

_MAX_RUN = 32


def add_row(factor: Array, row: Array) -> Array:
    """The upper-triangular F with FᵀF = factorᵀfactor + row rowᵀ, in O(m²) for m columns."""
    columns = jnp.arange(len(row))

    def rotate(row: Array, pivot: tuple[Array, Array]) -> tuple[Array, Array]:
        j, top = pivot
        a, b = (lax.dynamic_index_in_dim(v, j, keepdims=False) for v in (top, row))
        radius = jnp.hypot(a, b)
        empty = radius == 0
        cos, sin = jnp.stack([a + empty, b]) / (radius + empty)
        return jnp.where(columns > j, cos * row - sin * top, 0), cos * top + sin * row

    return lax.scan(rotate, row, (columns, factor))[1]


def running_factors(start: Array, rows: Array, decay: Array) -> Array:
    """The factor after each row, `(n, m, m)`. It is multiplied by `decay` before a row is added.

    A long series is cut into √n runs, each of which starts from the sum of those before it.
    Rounding then builds up over √n steps in place of n, and the runs are vectorized.
    """
    n, m = rows.shape
    if n <= _MAX_RUN:
        return _run(start, rows, decay)[1]
    length = math.isqrt(n - 1) + 1
    padding = -n % length
    rows = jnp.pad(rows, ((0, padding), (0, 0))).reshape(-1, length, m)
    decay = jnp.pad(decay, (0, padding), constant_values=1).reshape(-1, length)
    alone = jax.vmap(_run, (None, 0, 0))(jnp.zeros_like(start), rows, decay)[0]

    def add_run(factor: Array, run: tuple[Array, Array]) -> tuple[Array, Array]:
        return _run(factor * run[1], run[0], jnp.ones_like(factor[0]))[0], factor

    starts = lax.scan(add_run, start, (alone, jnp.prod(decay, axis=1)))[1]
    return jax.vmap(_run)(starts, rows, decay)[1].reshape(-1, m, m)[:n]


def _run(start: Array, rows: Array, decay: Array) -> tuple[Array, Array]:
    def step(factor: Array, new: tuple[Array, Array]) -> tuple[Array, Array]:
        factor = add_row(factor * new[1], new[0])
        return factor, factor

    return lax.scan(step, start, (rows, decay))
