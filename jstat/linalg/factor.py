"""Rank-revealing Cholesky QR of a weighted design.

A well-conditioned design takes one pass over the data. Otherwise the columns are transformed by the
factor found so far and factored again, until they are orthonormal. This is as accurate as
Householder QR, and is all matrix products.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.linalg.cholesky import diagonal, inverse_root
from jstat.linalg.design import Design
from jstat.linalg.products import gram

_MAX_PASSES = 8


class Factor(NamedTuple):
    """The factorization of H = Z W Zᵀ.

    Attributes:
        basis: `(k, k)`, upper triangular. Its aliased columns are null vectors of H, and the
            others make Z orthonormal under W.
        aliased: Which columns are, to within rounding, combinations of earlier ones.
        inflation: The largest variance inflation factor among the other columns.
    """

    basis: Array
    aliased: Array
    inflation: Array

    @property
    def root(self) -> Array:
        """T with T Tᵀ = H⁻¹ on the columns that are not aliased, and zero elsewhere."""
        return jnp.where(self.aliased, 0, self.basis)


class _Pass(NamedTuple):
    basis: Array
    aliased: Array
    rough: Array
    number: Array


def factor(
    design: Design, first: Array, weigh: Callable[..., Array], *per_row: Any, responses: int = 0
) -> Factor:
    """Factor Z W Zᵀ, where W is `weigh(Z, weights, *per_row)` in each block.

    `first` is that matrix, which the caller forms in the same pass as its other sums. The last
    few columns may be `responses`, whose remainders count unless they are rounding error itself.
    """

    def products(basis: Array) -> Array:
        return design.sum(lambda Z, *rest: gram(basis.T @ Z, weigh(Z, *rest)), *per_row)

    return factor_of(first, design.units.offsets**2 * first[0, 0], products, responses)


def factor_of(
    first: Array, centring: Array, products: Callable[[Array], Array], responses: int = 0
) -> Factor:
    """`factor` for any sum of products H, which is `first`.

    `products(T)` forms TᵀHT afresh from the rows, and `centring` is what centring took from the
    diagonal of H.
    """
    # A column's rounding noise follows its size before centring.
    noise = eps(first, 0.8) * jnp.sqrt(diagonal(first) + centring)
    caution = jnp.where(jnp.arange(len(first)) < len(first) - responses, 1, 4 * eps(first, 0.2))

    def orthonormalize(product: Array, floor: Array) -> _Pass:
        floor = floor * caution if responses else floor
        root, resolved = inverse_root(product, floor, margin=eps(first, 0.25))
        squares = diagonal(product)
        accurate = _inflation(squares, root, ~resolved) < eps(first, -0.25)
        settled = (resolved | (squares <= floor**2)) & accurate
        return _Pass(root, ~resolved, ~jnp.all(settled | ~jnp.isfinite(squares)), jnp.array(1))

    def again(last: _Pass) -> _Pass:
        new = orthonormalize(products(last.basis), noise @ jnp.abs(last.basis))
        number = last.number + 1
        return _Pass(
            last.basis @ new.basis, new.aliased, new.rough & (number < _MAX_PASSES), number
        )

    basis, aliased, _, _ = lax.while_loop(
        lambda last: last.rough, again, orthonormalize(first, noise)
    )
    return Factor(basis, aliased, jnp.max(_inflation(diagonal(first), basis, aliased)))


def _inflation(squares: Array, basis: Array, aliased: Array) -> Array:
    return squares * jnp.sum(jnp.where(aliased, 0, basis) ** 2, axis=1)
