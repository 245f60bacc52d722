"""The factor of a design's products with a quadratic penalty added, Z W Zᵀ + L Lᵀ."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps, power_of_two
from jstat.linalg.cholesky import diagonal
from jstat.linalg.design import Design
from jstat.linalg.factor import Factor, factor


class _Stacked(Design):
    """A design with more rows, the columns of `extra`, each of weight 1."""

    extra: Array

    def sum(self, fn: Callable[..., Any], *per_row: Any) -> Any:
        return super().sum(fn) + fn(self.extra, jnp.ones_like(self.extra[0]))


def penalized_factor(design: Design, product: Array, extra: Array) -> Factor:
    """Factor `product`, which is Z W Zᵀ + L Lᵀ for L = `extra`, as accurately as QR of [Zᵀ; Lᵀ].

    The rows are read again only if that sum is ill-conditioned.
    """
    stacked = _Stacked(design.X, design.weights, design.units, design.Z, extra)
    return factor(stacked, product, lambda _, weights: weights)


def semidefinite_root(matrix: Array) -> tuple[Array, Array]:
    """L with L Lᵀ = `matrix`, and whether a negative eigenvalue rules that out.

    An eigenvalue that is only rounding counts as 0, or a large multiple of a singular matrix would
    penalize its null space.
    """
    size = power_of_two(jnp.sqrt(jnp.abs(diagonal(matrix))))
    values, vectors = jnp.linalg.eigh(matrix / size / size[:, None])
    lengths = jnp.sqrt(jnp.where(values > 8 * eps(matrix) * values[-1], values, 0))
    return size[:, None] * vectors * lengths, values[0] < -eps(matrix, 0.75) * values[-1]


class Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of G, which invert G + λI for every λ at once."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, products: Array) -> Self:
        values, vectors = jnp.linalg.eigh(products)
        return cls(jnp.maximum(values, 0), vectors)

    def gains(self, strength: Array) -> tuple[Array, Array]:
        """The eigenvalues of the inverse, and whether rounding in G has cost them many digits."""
        shifted = self.values + strength
        return 1 / shifted, ~(shifted[0] > eps(shifted, 1 / 3) * shifted[-1])
