"""The QR factorization of a design with its responses beside it, which stands in for the rows."""

import dataclasses
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.linalg.basis import Frame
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

    @staticmethod
    def frame(X: Array, Y: Array, weights: Array, **layout: bool) -> Frame:
        """Factor X, `(n, p)`, and Y, `(n, m)`, with the options of `Frame.of`."""
        return Frame.of(jnp.hstack([X, Y]), weights, responses=Y.shape[1], **layout)

    @classmethod
    def on(cls, frame: Frame, X: Array, Y: Array, weights: Array) -> Self:
        """The factor of the columns that gave this `frame`, as a smooth function of them."""
        (units, axes, aliased), p, m = frame, X.shape[1], Y.shape[1]
        products = frame.products(jnp.hstack([X, Y]), weights)
        change = frame.change(products)
        triangle = frame.triangle(products, change)

        def part(which: slice) -> Units:
            return dataclasses.replace(units, center=units.center[which], scale=units.scale[which])

        root = (axes @ change)[:-m, :-m]
        return cls(triangle, root, aliased[:-m], part(slice(p)), part(slice(p, None)))

    @property
    def effects(self) -> Array:
        """The coordinates of each response on the orthonormal design, `(k, m)`."""
        return self.triangle[: len(self.root), len(self.root) :]

    @property
    def rest(self) -> Array:
        """The factor of the residuals' products, `(m, m)`."""
        return self.triangle[len(self.root) :, len(self.root) :]
