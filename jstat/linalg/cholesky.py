"""Inverse Cholesky factors that say which columns they could not resolve."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jstat.core.control import replace_if
from jstat.core.derivatives import attach
from jstat.linalg.products import fuses

# Up to this size an elimination loop, vectorized over a batch, is as fast as LAPACK or faster.
_SMALL = 64


def inverse_root(gram: Array, floor: Array | float, margin: float) -> tuple[Array, Array]:
    """Orthonormalize, from left to right, the columns whose inner products are `gram`.

    A column is resolved when what the earlier ones leave of it stands clear of rounding error. An
    unresolved column is not normalized, and later ones are not projected on it.

    Args:
        gram: A symmetric matrix, `(k, k)`.
        floor: The length of the rounding noise in each column, `(k,)`.
        margin: How much shorter than its parts a resolved combination may be.

    Returns:
        An upper-triangular T, and which columns are resolved. If all are, T Tᵀ = gram⁻¹.
    """
    scale = unit_scale(gram)
    correlation = gram * scale * scale[:, None]
    noise = margin + floor * scale
    if len(gram) <= _SMALL:
        root, resolved = _eliminate(correlation, noise)
    else:
        empty = diagonal(gram) == 0
        root = plain_inverse_root(correlation + jnp.diag(empty))
        clear = noise @ jnp.abs(root) < 1
        root, resolved = replace_if(
            ~jnp.all(clear) & jnp.all(jnp.isfinite(gram)),
            (root, clear & ~empty),
            lambda correlation: _eliminate(correlation, noise),
            correlation,
        )
    return root * scale[:, None], resolved


def plain_inverse_root(gram: Array) -> Array:
    """The upper-triangular T with T Tᵀ = gram⁻¹, or NaN. This one is differentiable."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    return solve_triangular(jnp.linalg.cholesky(gram), identity, lower=True).T


def with_derivatives(root: Array, gram: Array) -> Array:
    """Rebuild an inverse root so that it can be differentiated.

    Args:
        root: A constant T with T Tᵀ = H⁻¹. Zero columns stand for dropped directions.
        gram: TᵀHT as a function of the inputs. Its value is the identity, so this is accurate
            however ill-conditioned H is.
    """
    return root @ plain_inverse_root(gram + jnp.diag(jnp.all(root == 0, axis=0)))


def moving_root(gram: Array, floor: float, margin: float) -> tuple[Array, Array]:
    """`inverse_root`, differentiable in `gram`, and with zeros in the unresolved columns."""
    root, resolved = inverse_root(lax.stop_gradient(gram), floor, margin)
    return following(jnp.where(resolved, root, 0), gram), resolved


def following(root: Array, gram: Array) -> Array:
    """A constant inverse `root` of `gram`, with the derivatives that keep it one."""
    return attach(_rebuilt, root, root, gram)


def _rebuilt(root: Array, gram: Array) -> Array:
    return with_derivatives(root, root.T @ gram @ root)


def unit_scale(gram: Array) -> Array:
    """The scaling that gives `gram` a diagonal of ±1, leaving zeros alone."""
    size = jnp.abs(diagonal(gram))
    return lax.rsqrt(jnp.where(size > 0, size, 1))


def _eliminate(correlation: Array, noise: Array) -> tuple[Array, Array]:
    """Gaussian elimination on [C | I], which leaves [R | R⁻ᵀ]."""
    k = len(correlation)
    index = jnp.arange(k)[:, None]

    def pivot_row(table: Array, j: Array | int) -> Array:
        row = lax.dynamic_index_in_dim(table, j, keepdims=False)
        pivot = lax.dynamic_index_in_dim(row, j, keepdims=False)
        resolved = pivot > jnp.sum(jnp.abs(row[k:]) * noise) ** 2
        factor = lax.rsqrt(jnp.where(resolved, pivot, 1))
        return row * jnp.where(resolved | (jnp.arange(2 * k) >= k), factor, 0)

    def step(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # The row is found a turn ahead, or XLA would find it again for each entry of the table.
        table, row = state
        table = jnp.where(index == j, row, table - jnp.where(index > j, row[:k, None], 0) * row)
        return table, pivot_row(table, j + 1)

    table = jnp.concatenate([correlation, jnp.eye(k, dtype=correlation.dtype)], axis=1)
    table, _ = lax.fori_loop(0, k, step, (table, pivot_row(table, 0)), unroll=fuses(k))
    return table[:, k:].T, diagonal(table[:, :k]) > 0


def diagonal(matrix: Array) -> Array:
    """The diagonal as a masked sum, which fuses, where `jnp.diagonal` gathers."""
    return jnp.sum(jnp.where(jnp.eye(len(matrix), dtype=bool), matrix, 0), axis=0)
