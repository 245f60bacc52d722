"""A design matrix in standard units, visited in blocks of rows that fit the cache."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.core.record import Record, static
from jstat.linalg.products import sums

_CPU_BLOCK_ENTRIES = 24_576
_GPU_BLOCK_ENTRIES = 2**24
_MIN_BLOCK_ROWS, _MANY_BLOCKS = 480, 16


def usable(weights: Array, values: Array, limit: float | None = None) -> Array:
    """`values`, with zero in place of any entry of an absent row that would spoil a sum.

    Ordinary entries of absent rows stay, because the derivative in a zero weight needs them.
    """
    return jnp.where(harmless(weights, values, limit), values, 0)


def harmless(weights: Array, values: Array, limit: float | None = None) -> Array:
    """Which entries are in present rows, or are of an ordinary size."""
    return (weights != 0) | (
        jnp.abs(values) < (limit or float(jnp.finfo(values.dtype).max) ** 0.25)
    )


def substituted(weights: Array, *arrays: Array) -> tuple[Array, ...]:
    """The arrays, with a present row in place of each absent one that holds junk in any of them.

    That suits a user's function, for which zeros might not be valid.
    """
    n, spare = len(weights), jnp.argmax(weights)
    floats = (v.reshape(n, -1) for v in arrays if jnp.issubdtype(v.dtype, jnp.floating))
    flags = (jnp.all(harmless(weights[:, None], v), axis=1) for v in floats)
    keep = jnp.all(jnp.stack([jnp.ones(n, bool), *flags]), axis=0)
    return tuple(jnp.where(keep, v.T, v[spare].T[..., None]).T for v in arrays)


class Units(Record):
    """The change of variables z = (x − center) · scale, and what it does to coefficients.

    The scales are powers of two, and bring each column's uncentred size to about 1. Without an
    intercept the centre is zero.
    """

    center: Array
    scale: Array
    intercept: bool = static()
    has_absent_rows: bool = static()

    def standardize(self, X: Array, weights: Array) -> Array:
        """Z, `(k, n)`: a row of ones if there is an intercept, then the columns of X.

        Rows go on the last axis, where a sum over them vectorizes.
        """
        Z = ((X - self.center) * self.scale).T
        if self.has_absent_rows:
            Z = usable(weights, Z)
        return jnp.concatenate([jnp.ones((1, len(X)), X.dtype), Z]) if self.intercept else Z

    @property
    def scales(self) -> Array:
        """The scale of each row of Z."""
        return jnp.pad(self.scale, (int(self.intercept), 0), constant_values=1)

    @property
    def offsets(self) -> Array:
        """What centring took from each row of Z."""
        return jnp.pad(self.center * self.scale, (int(self.intercept), 0))

    def uncenter(self, theta: Array) -> Array:
        """Coefficients of Z, along the last axis, as coefficients of the uncentred columns."""
        shift = jnp.sum(theta * self.offsets, axis=-1, keepdims=True)
        return jnp.where(jnp.arange(theta.shape[-1]) == 0, theta - shift, theta)

    def restore(self, theta: Array) -> Array:
        """Coefficients of Z as coefficients of X."""
        return self.uncenter(theta) * self.scales


class Design(Record):
    """The rows of a weighted problem.

    Attributes:
        X: The matrix as given, `(n, p)`.
        weights: The weights of its rows, which sum to 1.
        units: Its centre and scale.
        Z: The standardized matrix if it fits in one block. A taller one is never formed whole.
    """

    X: Array
    weights: Array
    units: Units
    Z: Array | None

    @classmethod
    def of(cls, X: Array, weights: Array, *, intercept: bool, has_absent_rows: bool) -> Self:
        """Measure the columns of X. The scale of a column with non-finite entries is NaN."""

        def moments(rows: Array, weights: Array) -> list[Array]:
            if has_absent_rows:
                rows = jnp.where(weights[:, None] != 0, rows, 0)
            terms = [rows * weights[:, None], jnp.abs(rows) * weights[:, None]]
            # On a CPU, one pass is the faster for a small matrix, and two for a block of many.
            return sums(terms) if len(rows) == len(X) else [jnp.sum(t, axis=0) for t in terms]

        mean, size = _sum_blocks(moments, X, weights)
        scale = jnp.where(jnp.isfinite(size), 1 / power_of_two(size), jnp.nan)
        units = Units(
            mean if intercept else jnp.zeros_like(mean), scale, intercept, has_absent_rows
        )
        return cls.in_units(X, weights, units)

    @classmethod
    def in_units(cls, X: Array, weights: Array, units: Units) -> Self:
        whole = len(X) <= _block_rows(X)
        return cls(X, weights, units, units.standardize(X, weights) if whole else None)

    @property
    def width(self) -> int:
        """The number of coefficients, k."""
        return self.X.shape[1] + self.units.intercept

    def without(self, dropped: Array) -> Self:
        """This design with zeros in the columns of the `dropped` coefficients."""
        scale = jnp.where(dropped[int(self.units.intercept) :], 0, self.units.scale)
        return self.in_units(self.X, self.weights, dataclasses.replace(self.units, scale=scale))

    def deviations(self) -> Array:
        """The standard deviation of each row of Z, or without an intercept its root mean square.

        That of a constant column is 1, so that a penalty on standardized slopes keeps it out.
        """
        total = jnp.sum(self.weights)
        mean, square = self.sum(lambda Z, weights: (Z @ weights / total, Z**2 @ weights / total))
        variance = (square - mean**2).at[0].set(0) if self.units.intercept else square
        return jnp.sqrt(jnp.where(variance > (16 * eps(total)) ** 2, variance, 1))

    def times(self, theta: Array) -> Array:
        """θᵀZ, `(n,)`. A tall design reads X uncentred, so a large shift costs it digits."""
        if self.Z is not None:
            return theta @ self.Z
        beta = self.units.restore(theta)
        return (
            self._usable_X() @ beta[1:] + beta[0]
            if self.units.intercept
            else self._usable_X() @ beta
        )

    def cross(self, v: Array) -> Array:
        """Z v, `(k,)`: the transpose of `times`."""
        return jax.linear_transpose(self.times, self.units.scales)(v)[0]

    def _usable_X(self) -> Array:
        if not self.units.has_absent_rows:
            return self.X
        return jnp.where(harmless(self.weights[:, None], self.X * self.units.scale), self.X, 0)

    def sum(self, fn: Callable[..., Any], *per_row: Any) -> Any:
        """The sum of `fn(Z, weights, *per_row)` over blocks of rows.

        Rows of weight zero must add nothing: the last block uses them as padding.
        """
        if self.Z is not None:
            return fn(self.Z, self.weights, *per_row)

        def standardized(rows: Array, weights: Array, *per_row: Any) -> Any:
            return fn(self.units.standardize(rows, weights), weights, *per_row)

        return _sum_blocks(standardized, self.X, self.weights, *per_row)


def _block_rows(X: Array) -> int:
    entries = _CPU_BLOCK_ENTRIES if jax.default_backend() == "cpu" else _GPU_BLOCK_ENTRIES
    return max(entries // (X.shape[1] + 1), _MIN_BLOCK_ROWS, 2 * X.shape[1])


def _sum_blocks(fn: Callable[..., Any], X: Array, weights: Array, *per_row: Any) -> Any:
    n = len(X)
    blocks = -(-n // _block_rows(X))
    if blocks == 1:
        return fn(X, weights, *per_row)
    size = -(-n // blocks)

    def cut(array: Array, i: Array) -> Array:
        # The last block reaches back over its neighbour, so that one compiled body serves all.
        return lax.dynamic_slice_in_dim(array, jnp.minimum(i * size, n - size), size)

    def vectors(i: Array) -> tuple[Any, ...]:
        fresh = jnp.arange(size) >= (i + 1) * size - n
        return jnp.where(fresh, cut(weights, i), 0), *jax.tree.map(lambda v: cut(v, i), per_row)

    def add(carry: tuple[Any, ...], i: Array) -> tuple[tuple[Any, ...], None]:
        # A block's vectors are cut a turn ahead. Fused with the cutting, the arithmetic on each
        # row would not vectorize.
        total, lost, ready = carry
        term = block(cut(X, i), *ready)
        if blocks < _MANY_BLOCKS:
            return (jax.tree.map(jnp.add, total, term), lost, vectors(i + 1)), None
        # Kahan's summation, or thousands of blocks would cost float32 three digits.
        term = jax.tree.map(jnp.add, term, lost)
        new = jax.tree.map(jnp.add, total, term)
        lost = jax.tree.map(
            lambda t, n, o: jnp.where(jnp.isfinite(n), t - (n - o), 0), term, new, total
        )
        return (new, lost, vectors(i + 1)), None

    block, index = jax.jit(fn), jnp.arange(blocks)  # jitted so that it is traced only once
    first = vectors(index[0])
    zeros = jax.tree.map(jnp.zeros_like, block.eval_shape(X[:size], *first))
    return lax.scan(add, (zeros, zeros, first), index)[0][0]
