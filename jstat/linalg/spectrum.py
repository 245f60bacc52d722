"""Eigenpairs of a symmetric matrix, with derivatives that survive ties among the others.

JAX differentiates every eigenvector, and so divides by every gap.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse.linalg import cg

from jstat.core.precision import eps

_ORDER = 3  # each correction of a subspace makes one more order of its derivatives right
_MAX_CG_STEPS = 2000


class Spectrum(NamedTuple):
    """The r leading eigenpairs of a matrix A, `(p, p)`. They are constants to autodiff.

    Attributes:
        values: Largest first, `(r,)`.
        vectors: `(p, r)`. A column of zeros stands for a vector that is not known.
        noise: A bound on the error in each value.
    """

    values: Array
    vectors: Array
    noise: Array

    @classmethod
    def of(cls, matrix: Array) -> Self:
        values, vectors = jnp.linalg.eigh(matrix)
        noise = eps(values, 0.75) * jnp.abs(values) + 8 * eps(values) * jnp.max(jnp.abs(values))
        return cls(values[::-1], vectors[:, ::-1], noise[::-1])

    @classmethod
    def of_squares(cls, singular: Array, vectors: Array) -> Self:
        """That of BᵀB, from the singular values and right vectors of B."""
        error = eps(singular, 0.75) * singular + 4 * eps(singular) * singular[0]
        return cls(singular**2, vectors, error * (2 * singular + error))

    def subspace(self, kept: Array, times: Callable[[Array], Array]) -> Array:
        """The `kept` vectors, and zeros for the others, moving as `times`, B ↦ AB, does.

        The span of the columns follows the invariant subspace, but they do not stay orthonormal.
        This needs a gap only at its edge. Eigenvalues that are not listed must be 0.
        """
        V, d = self.vectors, self.values
        across = kept & ~kept[:, None]
        inverse_gaps = across / jnp.where(across, d - d[:, None], 1)
        start = V * kept

        def correct(basis: Array, _: None) -> tuple[Array, None]:
            image = times(basis)
            rest = image - basis @ (start.T @ image)
            rest -= lax.stop_gradient(rest)  # its value is rounding error
            inside = V.T @ rest
            basis += V @ (inside * inverse_gaps)
            if len(V) > len(d):
                basis += (rest - V @ inside) * (kept / jnp.where(kept, d, 1))
            return basis, None

        return lax.scan(correct, start, length=_ORDER)[0]

    def solve(self, product: Callable[[Array], Array], push: Array) -> Array:
        """Invert `product`, the Jacobian of `pair_residuals` at the first k pairs.

        A vector whose value is tied has no derivative, and gets NaN if it is pushed.
        """
        V, k = self.vectors, push.shape[1]
        apart, inside = self.values[:, None] - self.values[:k], V.T @ push[:-1]
        own = jnp.eye(len(apart), k, dtype=bool)
        tied = jnp.abs(apart) <= self.noise[:k]
        turn = jnp.where(tied, jnp.where(inside == 0, inside, jnp.nan), inside / apart)
        vectors = V @ jnp.where(own, -push[-1], turn)
        if V.shape[1] < len(V):
            vectors += self._solve_outside(product, push[:-1])
        return jnp.vstack([vectors, -jnp.sum(jnp.where(own, inside, 0), axis=0)])

    def _solve_outside(self, product: Callable[[Array], Array], push: Array) -> Array:
        """The part that is orthogonal to the known vectors, where λ − A is positive definite."""

        def outside(B: Array) -> Array:
            return B - self.vectors @ (self.vectors.T @ B)

        def operator(B: Array) -> Array:
            shifted = product(jnp.pad(outside(B), ((0, 1), (0, 0))))[:-1]
            return B - outside(B + shifted / values)

        values, size = self.values[: push.shape[1]], jnp.max(jnp.abs(push), axis=0)
        target = outside(push / jnp.where(size > 0, size, 1))
        found = cg(operator, target, tol=0, atol=eps(push, 0.7), maxiter=_MAX_CG_STEPS)[0]
        missed = jnp.linalg.norm(operator(found) - target, axis=0) > eps(push, 0.4)
        return jnp.where(missed, jnp.nan, -found * (size / values))


def gaps(values: Array, k: int) -> Array:
    """The distance from each of the first k of some falling values to the nearest other."""
    steps = jnp.pad(-jnp.diff(values), 1, constant_values=jnp.inf)
    return jnp.minimum(steps[:k], steps[1 : k + 1])


def pair_residuals(pairs: Array, image: Array) -> Array:
    """What is 0 at eigenpairs, given as vectors V above their values, when `image` is AV."""
    vectors, values = pairs[:-1], pairs[-1]
    return jnp.vstack([image - vectors * values, (1 - jnp.sum(vectors**2, axis=0)) / 2])


def largest_eigenvalue(matrix: Array) -> Array:
    """The largest eigenvalue, with derivatives that are right to third order if it is simple."""
    fixed = lax.stop_gradient(matrix)
    values, vectors = jnp.linalg.eigh(fixed)
    below, leading = values[-1] - values, vectors[:, -1]
    apart = below > eps(matrix, 0.75) * jnp.abs(values[-1])
    # A Rayleigh quotient's error is the square of its vector's, which here is of second order.
    push = (matrix - fixed) @ leading @ vectors
    leading += vectors @ jnp.where(apart, push / jnp.where(apart, below, 1), 0)
    return leading @ matrix @ leading / (leading @ leading)
