"""An orthonormal basis for the columns of a matrix, which plain autodiff can differentiate.

`least_squares` is the fast way to one solution. This is for estimators that go on to work with the
projection itself.
"""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import attach
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design, Units
from jstat.linalg.factor import factor
from jstat.linalg.products import gram


class Basis(NamedTuple):
    """Gram-Schmidt on the standardized columns Z, from left to right.

    Attributes:
        vectors: U = rootᵀZ, `(k, n)`, with U W Uᵀ = I. An aliased column gives a row of zeros.
        root: Upper triangular, `(k, k)`, with root rootᵀ = (Z W Zᵀ)⁻¹.
        aliased: Which columns are combinations of earlier ones.
        weights: The diagonal of W, which sums to 1.
        units: How Z follows from the columns. They are constants to autodiff.
        complete: A constant, invertible `root`, which has a null vector for each aliased column.
    """

    vectors: Array
    root: Array
    aliased: Array
    weights: Array
    units: Units
    complete: Array

    @classmethod
    def of(
        cls,
        X: Array,
        weights: Array | None = None,
        *,
        intercept: bool = False,
        has_absent_rows: bool = False,
        responses: int = 0,
    ) -> Self:
        """The basis for the columns of X, `(n, p)`, under `weights` that sum to 1. See `factor`."""
        weights = jnp.full(len(X), 1 / len(X), X.dtype) if weights is None else weights
        design = Design.of(
            *lax.stop_gradient((X, weights)), intercept=intercept, has_absent_rows=has_absent_rows
        )
        found = factor(design, design.sum(gram), lambda _, weights: weights, responses=responses)
        Z = design.units.standardize(X, weights)
        root = attach(_root, found.root, found.root, Z, weights)
        lengths = jnp.where(found.aliased, jnp.max(jnp.abs(found.basis), axis=0), 1)
        return cls(root.T @ Z, root, found.aliased, weights, design.units, found.basis / lengths)

    @property
    def rank(self) -> Array:
        return jnp.sum(~self.aliased)

    @property
    def raw_root(self) -> Array:
        """`root` for the columns as they were given, if there is no intercept."""
        return self.units.scales[:, None] * self.root

    def project(self, v: Array) -> tuple[Array, Array]:
        """The coordinates of v, `(..., n)`, on the `vectors`, and what they leave of it."""
        effects = (v * self.weights) @ self.vectors.T
        rest = v - effects @ self.vectors
        # A second pass removes what rounding left, however small the rest is beside v.
        more = (rest * self.weights) @ self.vectors.T
        return effects + more, rest - more @ self.vectors


def whitener(G: Array) -> tuple[Array, Array]:
    """T with Tᵀ G Gᵀ T = I, and which rows of G depend on earlier ones. Their columns are 0."""
    basis = Basis.of(G.T)
    return basis.raw_root / math.sqrt(G.shape[1]), basis.aliased


def _root(root: Array, Z: Array, weights: Array) -> Array:
    return with_derivatives(root, gram(root.T @ Z, weights))
