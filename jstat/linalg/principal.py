"""The leading eigenpairs of a sum of squares and products, as accurately as an SVD gives them."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.linalg.cholesky import unit_scale
from jstat.linalg.spectrum import Spectrum

_SPARE_VECTORS, _LANES = 4, 8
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
    return replace_if(_buried(rough.values)[k - 1], rough, refine, rough.vectors)


def iterates(n: int, p: int, k: int) -> bool:
    """Whether k pairs are likely to cost less by iteration than all of them do."""
    return _affordable_steps(n, p, k) >= _FEWEST_STEPS


def of_rows(rows: Array, k: int) -> Spectrum:
    """At least k leading pairs of RᵀR, for `rows` R, `(n, p)`."""
    if not iterates(len(rows), rows.shape[1], k):
        return _direct(rows, k)

    def direct(rows: Array) -> Spectrum:
        return Spectrum(*(part[..., :k] for part in _direct(rows, k)))

    found, unsettled = _iterate(rows, k)
    return replace_if(unsettled | _buried(found.values)[-1], found, direct, rows)


def _buried(values: Array) -> Array:
    """Which eigenvalues lose over a third of their digits to the rounding of the first."""
    return values < eps(values, 1 / 3) * values[0]


def _direct(rows: Array, k: int) -> Spectrum:
    wide = len(rows) < rows.shape[1]
    A = rows if wide else rows.T
    found = of_products(A @ A.T, lambda axes: (axes.T @ A) @ (axes.T @ A).T, k)
    if not wide:
        return found
    vectors = found.vectors.T @ rows
    vectors /= jnp.linalg.norm(vectors, axis=1, keepdims=True)
    known = (jnp.arange(len(rows)) < k) | ~_buried(found.values)
    return found._replace(vectors=jnp.where(known, vectors.T, 0))


def _block(k: int) -> int:
    return -(-(k + _SPARE_VECTORS) // _LANES) * _LANES


def _affordable_steps(n: int, p: int, k: int) -> int:
    """How many steps of `_iterate` take as long as `_direct`."""
    least = min(n, p)
    steps = (2 * n * p * least + 15 * least**3) // (6 * n * p * _block(k))
    return steps if 8 * _block(k) <= least else 0


class _Search(NamedTuple):
    basis: Array  # orthonormal: the best vectors, the way they last moved, and their residuals
    image: Array
    values: Array
    unsettled: Array
    steps: Array


def _iterate(rows: Array, k: int) -> tuple[Spectrum, Array]:
    """LOBPCG, and whether it ran out of steps. JAX's own takes four products a step, not one."""
    (n, p), b = rows.shape, _block(k)

    def times(B: Array) -> Array:
        return ((rows @ B).T @ rows).T

    def step(search: _Search) -> _Search:
        values, turn, _ = Spectrum.of(search.basis.T @ search.image)
        kept = jnp.linalg.qr(jnp.hstack([turn[:, :b], jnp.eye(3 * b, b, dtype=rows.dtype)]))[0]
        basis, image = search.basis @ kept, search.image @ kept
        residuals = image[:, :b] - basis[:, :b] * values[:b]
        allowed = eps(rows, 2 / 3) * values[:k] + 32 * eps(rows) * values[0]
        unsettled = jnp.any(jnp.linalg.norm(residuals[:, :k], axis=0) > allowed)
        # Householder's QR completes the basis even where the residuals vanish.
        new = jnp.linalg.qr(jnp.hstack([basis, residuals]))[0][:, 2 * b :]
        image = jnp.hstack([image, replace_if(unsettled, new, times, new)])
        return _Search(jnp.hstack([basis, new]), image, values[:k], unsettled, search.steps + 1)

    start = jnp.linalg.qr(np.random.default_rng(0).uniform(-1, 1, (p, 3 * b)).astype(rows.dtype))[0]
    end = lax.while_loop(
        lambda search: search.unsettled & (search.steps < _affordable_steps(n, p, k)),
        step,
        _Search(start, times(start), start[0, :k], jnp.array(True), jnp.int32(0)),
    )
    return Spectrum(end.values, end.basis[:, :k], 4 * eps(rows, 2 / 3) * end.values), end.unsettled
