"""The leading eigenpairs of a sum of squares and products, as accurately as an SVD gives them."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.linalg import krylov
from jstat.linalg.cholesky import unit_scale
from jstat.linalg.spectrum import Spectrum, gaps

_FEWEST_STEPS = 24


def of_products(first: Array, products: Callable[[Array], Array], k: int) -> Spectrum:
    """The whole spectrum of a sum of products H, which is `first`, with k pairs that are accurate.

    Forming H loses the small eigenvalues. If some of those are wanted, `products(T)` forms TᵀHT
    afresh from the rows, on axes that separate them from the large ones.
    """

    def refine(axes: Array) -> Spectrum:
        graded = products(axes)
        scale = unit_scale(graded)
        sizes, turn = jnp.linalg.eigh(graded * scale * scale[:, None])
        root = jnp.sqrt(jnp.maximum(sizes, 0))[:, None] * turn.T * jnp.sqrt(jnp.diagonal(graded))
        _, singular, right = jnp.linalg.svd(root)
        return Spectrum.of_squares(singular, axes @ right.T)

    rough = Spectrum.of(first)
    return replace_if(_blurred(rough.values, k), rough, refine, rough.vectors)


def iterates(n: int, p: int, k: int) -> bool:
    """Whether k pairs for n rows are likely to cost less by iteration than all of them do."""
    return _affordable_steps(n, p, k) >= _FEWEST_STEPS


def of_rows(rows: Array, k: int) -> Spectrum:
    """At least k leading pairs of RᵀR, for `rows` R, `(n, p)`."""
    return _leading(rows, k, lambda B: ((rows @ B).T @ rows).T, lambda rows: _direct(rows, k))


def of_matrix(matrix: Array, k: int) -> Spectrum:
    """At least k leading pairs of a positive semidefinite matrix."""
    return _leading(matrix, k, lambda B: matrix @ B, Spectrum.of)


def _leading(
    A: Array, k: int, times: Callable[[Array], Array], direct: Callable[[Array], Spectrum]
) -> Spectrum:
    n, p = A.shape
    if not iterates(n, p, k):
        return direct(A)
    found, unsettled = krylov.leading_pairs(times, p, k, A.dtype, _affordable_steps(n, p, k))

    def first(spectrum: Spectrum) -> Spectrum:
        return Spectrum(*(part[..., :k] for part in spectrum))

    poor = unsettled | _blurred(found.values, k)
    return replace_if(poor, first(found), lambda A: first(direct(A)), A)


def _blurred(values: Array, k: int) -> Array:
    """Whether one of k pairs is `_buried`, or is small and lies as near to another."""
    crowded = gaps(values, k) < eps(values, 2 / 3) * values[0]
    return jnp.any(_buried(values)[:k] | (crowded & (16 * values[:k] < values[0])))


def _buried(values: Array) -> Array:
    """Which eigenvalues lose over a third of their digits to the rounding of the first."""
    return values < eps(values, 1 / 3) * values[0]


def _direct(rows: Array, k: int) -> Spectrum:
    wide = len(rows) < rows.shape[1]
    A = rows if wide else rows.T
    found = of_products(A @ A.T, lambda axes: (axes.T @ A) @ (axes.T @ A).T, k)
    if not wide:
        return found

    def across(left: Array) -> Array:
        right = left.T @ rows
        return right.T / jnp.linalg.norm(right, axis=1)

    # Only derivatives use the others, so they are a product of their own, which XLA can drop.
    others = jnp.where(_buried(found.values)[k:], 0, across(found.vectors[:, k:]))
    return found._replace(vectors=jnp.hstack([across(found.vectors[:, :k]), others]))


def _affordable_steps(n: int, p: int, k: int) -> int:
    """How many steps of the iteration take as long as `_direct`."""
    least, block = min(n, p), krylov.block_size(k)
    steps = (2 * n * p * least + 15 * least**3) // (6 * n * p * block)
    return steps if 2 * krylov.BLOCKS * block <= least else 0
