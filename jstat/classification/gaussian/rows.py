"""Rows measured from the centres of their classes, and the sums over them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import power_of_two
from jstat.core.record import Record, static
from jstat.linalg.design import Design, Units
from jstat.linalg.products import gram
from jstat.regression.labelled import Labelled

_BLOCK_ROWS = 512


class Origin(NamedTuple):
    """Where the rows are measured from. It is a constant to autodiff.

    Attributes:
        classes: The labels, `(K,)`.
        units: A power of two for each column, and no centre.
        centers: The mean of each class to within rounding, in those units, `(K, p)`.
    """

    classes: Array
    units: Units
    centers: Array

    @classmethod
    def of(cls, data: Labelled) -> Self:
        classes, zeros = data.classes(), jnp.zeros_like(data.X[0])

        def block(Z: Array, weights: Array, codes: Array) -> tuple[Array, Array]:
            return spread(weights, codes, data.count) @ Z.T, jnp.abs(Z) @ (weights / data.count)

        units = Units(zeros, zeros + 1, False, data.freq_weights is not None)
        weights, codes = _weigh(data, classes)[0], data.codes(classes)
        means, size = Design(data.X, weights, units, None).sum(block, codes)
        scale = 1 / power_of_two(size)
        return cls(classes, Units(zeros, scale, False, units.has_absent_rows), means * scale)


class Rows(Record):
    """The residuals R, `(p, n)`, of the rows about an `Origin`.

    Attributes:
        X: The rows as given.
        weights: Their weights, which sum to 1 in each class.
        codes: Their classes.
        shares: The share of each class in the total weight, `(K,)`.
        origin: The centres.
        whole: Whether to form R whole, as autodiff needs, and not a block at a time.
    """

    X: Array
    weights: Array
    codes: Array
    shares: Array
    origin: Origin
    whole: bool = static()

    @classmethod
    def of(cls, data: Labelled, origin: Origin, *, whole: bool) -> Self:
        weights, sizes = _weigh(data, origin.classes)
        return cls(data.X, weights, data.codes(origin.classes), sizes / sizes.sum(), origin, whole)

    def sum(self, fn: Callable[[Array, Array, Array], Any]) -> Any:
        """The sum of `fn(R, weights, codes)` over blocks of rows."""
        _, units, centers = self.origin
        Z = units.standardize(self.X, self.weights) if self.whole else None
        return Design(self.X, self.weights, units, Z).sum(
            lambda Z, weights, codes: fn(Z - centers[codes].T, weights, codes), self.codes
        )

    def sum_by_class(self, fn: Callable[[Array, Array, Array], Any]) -> Any:
        """For each class, the sum of `fn(R, weights, code)` over blocks of its own rows.

        Masking the other rows would multiply the work by the number of classes.
        """
        _, units, centers = self.origin

        def block(where: tuple[Array, Array]) -> Any:
            index, code = where
            weights = self.weights.at[index].get(mode="fill", fill_value=0)
            Z = units.standardize(self.X.at[index].get(mode="clip"), weights)
            return fn(Z - centers[code][:, None], weights, code)

        blocks = self._blocks()
        terms = jax.vmap(block)(blocks) if self.whole else lax.map(block, blocks)
        return jax.tree.map(lambda v: jax.ops.segment_sum(v, blocks[1], len(centers)), terms)

    def moments(self) -> tuple[Array, Array]:
        """The mean of R in each class, `(K, p)`, and its covariance, `(K, p, p)`."""
        excess, products = self.sum_by_class(lambda R, weights, _: (R @ weights, gram(R, weights)))
        return excess, products - excess[:, None] * excess[:, :, None]

    def _blocks(self) -> tuple[Array, Array]:
        """Row numbers in blocks that each hold one class, padded with n, and those classes."""
        (n, p), count = self.X.shape, len(self.shares)
        size = min(max(_BLOCK_ROWS, 4 * p), -(-n // (2 * count)))
        members = self.codes[:, None] == jnp.arange(count)
        seen = jnp.cumsum(members, axis=0, dtype=jnp.int32)
        needed = -(-seen[-1] // size)
        ends, total = jnp.cumsum(needed), n // size + count
        slots = jnp.sum(jnp.where(members, (ends - needed) * size + seen - 1, 0), axis=1)
        index = jnp.full(total * size, n).at[slots].set(jnp.arange(n), unique_indices=True)
        owners = jnp.sum(jnp.arange(total)[:, None] >= ends[:-1], axis=1)
        return index.reshape(total, size), owners


def spread(weights: Array, codes: Array, count: int) -> Array:
    """Each weight in the row of its class, and 0 in the others, `(K, n)`."""
    return jnp.where(codes == jnp.arange(count)[:, None], weights, 0)


def _weigh(data: Labelled, classes: Array) -> tuple[Array, Array]:
    """The weights over their sum in each class, and those sums."""
    sizes = data.sizes(classes)
    return data.counts() / sizes[data.codes(classes)], sizes
