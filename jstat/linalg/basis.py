"""An orthonormal basis for the columns of a matrix, which plain autodiff can differentiate.

`least_squares` is the fast way to one solution. This is for estimators that go on to work with the
projection itself.
"""

import functools
import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.scipy.linalg import solve_triangular

from jstat.core.derivatives import attach
from jstat.core.precision import full_precision
from jstat.core.rules import custom_jvp
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design, Units
from jstat.linalg.factor import factor
from jstat.linalg.products import gram


class Frame(NamedTuple):
    """What factoring some columns found. It is a constant to autodiff.

    Attributes:
        units: How the standardized columns Z follow from the given ones.
        axes: `(k, k)`, upper triangular and invertible. Its aliased columns are null vectors of Z,
            and the others make Z orthonormal.
        aliased: Which columns are combinations of earlier ones.
    """

    units: Units
    axes: Array
    aliased: Array

    @classmethod
    def of(
        cls,
        X: Array,
        weights: Array,
        *,
        intercept: bool = False,
        has_absent_rows: bool = False,
        responses: int = 0,
    ) -> Self:
        """Factor X, `(n, p)`, under `weights` that sum to 1. See `factor` for `responses`."""
        design = Design.of(
            *lax.stop_gradient((X, weights)), intercept=intercept, has_absent_rows=has_absent_rows
        )
        found = factor(design, design.sum(gram), lambda _, weights: weights, responses=responses)
        lengths = jnp.where(found.aliased, jnp.max(jnp.abs(found.basis), axis=0), 1)
        return cls(design.units, found.basis / lengths, found.aliased)

    @property
    def root(self) -> Array:
        return jnp.where(self.aliased, 0, self.axes)

    def products(self, X: Array, weights: Array) -> Array:
        """axesᵀ Z W Zᵀ axes. Its value is known, so only its derivatives take a pass over X."""
        value = jnp.diag(~self.aliased).astype(X.dtype)
        return _products(value, self.axes, self.units.standardize(X, weights), weights)

    def change(self, products: Array) -> Array:
        """T, the identity on the columns kept, with axes T a root as the `products` move."""
        value = jnp.diag(~self.aliased).astype(products.dtype)
        return attach(_change, value, value, products)

    def triangle(self, products: Array, change: Array) -> Array:
        """R with RᵀR = Z W Zᵀ, from the `products` and their `change`. An aliased row is 0."""
        identity = jnp.eye(len(self.axes), dtype=products.dtype)
        return jnp.triu(change.T @ products @ solve_triangular(self.axes, identity))

    def root_for(self, X: Array, weights: Array) -> Array:
        """`root`, as a smooth function of the columns and the weights."""
        return self.axes @ self.change(self.products(X, weights))


class Basis(NamedTuple):
    """Gram-Schmidt on the standardized columns Z, from left to right.

    Attributes:
        vectors: U = rootᵀZ, `(k, n)`, with U W Uᵀ = I. An aliased column gives a row of zeros.
        root: Upper triangular, `(k, k)`, with root rootᵀ = (Z W Zᵀ)⁻¹.
        aliased: Which columns are combinations of earlier ones.
        weights: The diagonal of W, which sums to 1.
        units: How Z follows from the columns.
    """

    vectors: Array
    root: Array
    aliased: Array
    weights: Array
    units: Units

    @classmethod
    def of(cls, X: Array, weights: Array | None = None, **options: Any) -> Self:
        """The basis for the columns of X, with the arguments of `Frame.of`."""
        weights = jnp.full(len(X), 1 / len(X), X.dtype) if weights is None else weights
        return cls.on(Frame.of(X, weights, **options), X, weights)

    @classmethod
    def on(cls, frame: Frame, X: Array, weights: Array) -> Self:
        """The same, for columns that have been factored."""
        root = frame.root_for(X, weights)
        vectors = root.T @ frame.units.standardize(X, weights)
        return cls(vectors, root, frame.aliased, weights, frame.units)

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


def _change(kept: Array, products: Array) -> Array:
    return with_derivatives(kept, kept @ products @ kept)


@custom_jvp
def _products(value: Array, axes: Array, Z: Array, weights: Array) -> Array:
    return value


@functools.partial(_products.defjvp, symbolic_zeros=True)
@full_precision
def _products_jvp(primals: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    (value, axes, Z, weights), (_, _, Z_dot, weights_dot) = primals, tangents
    dot = jnp.zeros_like(value)
    if not isinstance(Z_dot, SymbolicZero):
        # One product with Z, where autodiff would take four.
        half = axes.T @ ((Z_dot * weights) @ Z.T) @ axes
        dot += half + half.T
    if not isinstance(weights_dot, SymbolicZero):
        dot += gram(axes.T @ Z, weights_dot)
    return _products(*primals), dot
