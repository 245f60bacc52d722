"""Rows measured from the centres of their classes, and the sums over them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import sparse_jvp
from jstat.core.precision import full_precision, power_of_two
from jstat.core.record import Record
from jstat.core.rules import custom_jvp
from jstat.linalg.cholesky import diagonal
from jstat.linalg.design import Design, Units
from jstat.linalg.products import gram
from jstat.regression.labelled import Labelled

_BLOCK_ROWS = 512


class Origin(NamedTuple):
    """Where the rows are measured from, and the order in which to visit them. It is constant.

    Attributes:
        classes: The labels, `(K,)`.
        units: A power of two for each column, or NaN if it is not finite. There is no centre.
        centers: The mean of each class to within rounding, in those units, `(K, p)`.
        blocks: Row numbers, padded with n, in blocks that each hold one class.
        owners: That class, for each block.
    """

    classes: Array
    units: Units
    centers: Array
    blocks: Array
    owners: Array

    @classmethod
    def of(cls, data: Labelled) -> Self:
        classes, zeros = data.classes(), jnp.zeros_like(data.X[0])

        def block(Z: Array, weights: Array, codes: Array) -> tuple[Array, Array]:
            members = jnp.where(codes == jnp.arange(data.count)[:, None], weights, 0)
            return members @ Z.T, (weights / data.count) @ jnp.abs(Z.T)

        units = Units(zeros, zeros + 1, False, data.freq_weights is not None)
        weights, codes = _weigh(data, classes)[0], data.codes(classes)
        means, size = Design(data.X, weights, units, None).sum(block, codes)
        scale = jnp.where(jnp.isfinite(size), 1 / power_of_two(size), jnp.nan)
        units = dataclasses.replace(units, scale=scale)
        return cls(classes, units, means * scale, *_blocks(codes, data.count, len(zeros)))


class Sums(NamedTuple):
    """The weighted means of the residuals in each class, of their squares and of their products."""

    excess: Array
    squares: Array
    products: Array
    pooling: Array | None

    def variances(self) -> Array:
        """`(K, p)`."""
        return self.squares - self.excess**2

    def covariances(self) -> Array:
        """`(K, p, p)`, or if they were pooled, `(1, p, p)`."""
        if self.pooling is None:
            return self.products - self.excess[:, None] * self.excess[:, :, None]
        return self.products - gram(self.excess.T, self.pooling)


class Rows(Record):
    """The residuals R, `(n, p)`, of the rows about an `Origin`.

    Attributes:
        X: The rows as given.
        weights: Their weights, which sum to 1 in each class.
        sizes: What those were divided by, `(K,)`.
        origin: The centres.
    """

    X: Array
    weights: Array
    sizes: Array
    origin: Origin

    @classmethod
    def of(cls, data: Labelled, origin: Origin) -> Self:
        return cls(data.X, *_weigh(data, origin.classes), origin)

    @property
    def shares(self) -> Array:
        return self.sizes / jnp.sum(self.sizes)

    def sum(self, fn: Callable[[Array, Array, Array], tuple[Any, Any]]) -> tuple[Any, Any]:
        """The sums of the pair `fn(R, weights, code)` over blocks of rows of one class.

        The first is summed for each class, and the second over all. Masking the other classes'
        rows would multiply the work by their number. R is never formed whole, even for a gradient.
        """
        _, units, centers, blocks, owners = self.origin

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def terms(index: Array, code: Array) -> tuple[Any, Any]:
            weights = self.weights.at[index].get(mode="fill", fill_value=0)
            # A gather, not a slice, since XLA then adds each block's gradient in place.
            Z = units.standardize(self.X.at[index].get(mode="clip"), weights)
            return fn(Z.T - centers[code], weights, code)

        def add(total: Any, block: tuple[Array, Array]) -> tuple[Any, Any]:
            own, shared = terms(*block)
            return jax.tree.map(jnp.add, total, shared), own

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(terms, blocks[0], owners[0])[1])
        total, own = lax.scan(add, zeros, (blocks, owners))
        return jax.tree.map(lambda v: jax.ops.segment_sum(v, owners, len(centers)), own), total

    def sums(self, pooling: Array | None = None) -> Sums:
        """Each class's sums. Their products are added up, if given the weights `pooling`."""

        def block(R: Array, weights: Array, code: Array) -> tuple[Any, Any]:
            products = _products(R, weights)
            own = weights @ R, diagonal(products)
            if pooling is None:
                return (*own, products), None
            return (*own, None), pooling[code] * products[None]

        (excess, squares, own), pooled = self.sum(block)
        return Sums(excess, squares, own if pooling is None else pooled, pooling)


@custom_jvp
def _products(R: Array, weights: Array) -> Array:
    # A CPU is faster with the rows on the last axis, and XLA would undo the transpose.
    return gram(lax.optimization_barrier(R.T), weights)


@functools.partial(_products.defjvp, symbolic_zeros=True)
@full_precision
def _products_jvp(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    # One product with R, where autodiff would take two.
    R, weights = primals
    half = (
        sparse_jvp(lambda S, v: S * weights[:, None] + R * v[:, None] / 2, primals, tangents).T @ R
    )
    return _products(R, weights), half + half.T


def _blocks(codes: Array, count: int, columns: int) -> tuple[Array, Array]:
    n = len(codes)
    size = min(max(_BLOCK_ROWS, 4 * columns), -(-n // (2 * count)))
    members = codes[:, None] == jnp.arange(count)
    seen = jnp.cumsum(members, axis=0, dtype=jnp.int32)
    needed = -(-seen[-1] // size)
    ends, total = jnp.cumsum(needed), n // size + count
    slots = jnp.sum(jnp.where(members, (ends - needed) * size + seen - 1, 0), axis=1)
    index = jnp.full(total * size, n).at[slots].set(jnp.arange(n), unique_indices=True)
    return index.reshape(total, size), jnp.sum(jnp.arange(total)[:, None] >= ends[:-1], axis=1)


def _weigh(data: Labelled, classes: Array) -> tuple[Array, Array]:
    """The weights over their sum in each class, and those sums."""
    sizes = data.sizes(classes)
    return data.counts() / jnp.where(sizes == 0, 1, sizes)[data.codes(classes)], sizes
