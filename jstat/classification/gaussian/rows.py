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
            Z = units.standardize(self.X.at[index].get(mode="clip"), weights)
            return fn(Z.T - centers[code], weights, code)

        def add(total: Any, block: tuple[Array, Array]) -> tuple[Any, Any]:
            own, shared = terms(*block)
            return jax.tree.map(jnp.add, total, shared), own

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(terms, blocks[0], owners[0])[1])
        total, own = lax.scan(add, zeros, (blocks, owners))
        return jax.tree.map(lambda v: jax.ops.segment_sum(v, owners, len(centers)), own), total

    def moments(self, pooling: Array | None = None) -> tuple[Array, Array, Array]:
        """The means and variances of R in each class, `(K, p)`, and its covariances, `(K, p, p)`.

        Given `pooling`, `(K,)`, the last is their sum with those weights, `(1, p, p)`.
        """

        def block(R: Array, weights: Array, code: Array) -> tuple[Any, Any]:
            # The squares stand apart so that a gradient need not form the products again.
            sums, products = (weights @ R, weights @ R**2), _products(R, weights)
            if pooling is None:
                return (*sums, products), None
            return (*sums, None), pooling[code] * products

        (excess, squares, own), pooled = self.sum(block)
        if pooling is None:
            return excess, squares - excess**2, own - excess[:, None] * excess[:, :, None]
        return excess, squares - excess**2, (pooled - gram(excess.T, pooling))[None]


@custom_jvp
def _products(R: Array, weights: Array) -> Array:
    return gram(R.T, weights)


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
