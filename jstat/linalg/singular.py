"""Singular values and subspaces, with derivatives that need a gap only at the subspace's edge.

JAX differentiates every singular vector, and so divides by every gap.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.linalg.spectrum import Spectrum

_BLOCK_ROWS = 1024


class Singular(NamedTuple):
    """The thin SVD U diag(d) Vᵀ of a matrix A, `(n, p)`. It is not differentiable.

    Attributes:
        values: d, largest first, `(r,)` with r = min(n, p).
        vectors: V, `(p, r)`.
        effects: Uᵀy for one vector y.
    """

    values: Array
    vectors: Array
    effects: Array

    @classmethod
    def of(cls, A: Array, y: Array) -> Self:
        n, p = A.shape
        if n > p + 1:
            triangle = _triangle(jnp.column_stack([A, y]))
            A, y = triangle[:p, :p], triangle[:p, p]
        left, values, right = jnp.linalg.svd(A, full_matrices=False)
        return cls(values, right.T, y @ left)

    def splits_a_tie(self, kept: Array) -> Array:
        """Whether rounding cannot tell a value that is `kept` from one that is not."""
        gaps = jnp.abs(self.values - self.values[:, None])
        noise = eps(gaps, 0.75) * self.values + 4 * eps(gaps) * self.values[0]
        return jnp.any(kept & ~kept[:, None] & (gaps <= noise))

    def subspace(self, kept: Array, times: Callable[[Array], Array]) -> Array:
        """`Spectrum.subspace` of AᵀA, by which `times` multiplies."""
        return Spectrum.of_squares(self.values, self.vectors).subspace(kept, times)


def _triangle(A: Array) -> Array:
    """R of a Householder QR, from those of blocks of rows that fit the cache."""
    n, p = A.shape
    size = max(_BLOCK_ROWS, 16 * p)
    if n >= 2 * size:
        blocks = jnp.pad(A, ((0, -n % size), (0, 0))).reshape(-1, size, p)
        A = lax.map(lambda block: jnp.linalg.qr(block, mode="r"), blocks).reshape(-1, p)
    return jnp.linalg.qr(A, mode="r")
