"""The QR factorization of a design with its responses beside it, which stands in for the rows."""

import dataclasses
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jstat.core.derivatives import attach
from jstat.linalg.basis import Basis
from jstat.linalg.design import Units


class Joint(NamedTuple):
    """The factor R of the standardized [Z, Y], with RᵀR their weighted products.

    Attributes:
        triangle: R, `(k + m, k + m)`. The row of a column that depends on earlier ones is 0.
        root: The inverse of its leading `(k, k)` block, as in `Basis`.
        aliased: Which of the k columns of Z depend on earlier ones.
        units: The units of Z.
        response: The units of Y.
    """

    triangle: Array
    root: Array
    aliased: Array
    units: Units
    response: Units

    @classmethod
    def of(cls, X: Array, Y: Array, weights: Array, **layout: bool) -> Self:
        """Factor X, `(n, p)`, and Y, `(n, m)`, with the options of `Basis`, differentiably."""
        columns, (p, m) = jnp.hstack([X, Y]), (X.shape[1], Y.shape[1])
        basis = Basis.of(columns, weights, responses=m, **layout)
        identity, units = jnp.eye(len(basis.root), dtype=X.dtype), basis.units
        value = jnp.where(basis.aliased[:, None], 0, solve_triangular(basis.complete, identity))
        triangle = attach(_triangle, value, basis.root, columns, weights, units)

        def part(which: slice) -> Units:
            return dataclasses.replace(units, center=units.center[which], scale=units.scale[which])

        root, aliased = basis.root[:-m, :-m], basis.aliased[:-m]
        return cls(triangle, root, aliased, part(slice(p)), part(slice(p, None)))

    @property
    def effects(self) -> Array:
        """The coordinates of each response on the orthonormal design, `(k, m)`."""
        return self.triangle[: len(self.root), len(self.root) :]

    @property
    def rest(self) -> Array:
        """The factor of the residuals' products, `(m, m)`."""
        return self.triangle[len(self.root) :, len(self.root) :]


def _triangle(root: Array, columns: Array, weights: Array, units: Units) -> Array:
    Z = units.standardize(columns, weights)
    return jnp.triu((root.T @ Z * weights) @ Z.T)
