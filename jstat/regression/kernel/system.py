"""The matrix N + W K of a kernel regression, with the rows' noises N and frequencies W.

Its factor is that of the symmetric N + √W K √W. Derivatives go through the first form, since a root
has none at a weight of 0.
"""

import functools
from typing import Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular

from jstat.core.derivatives import attach
from jstat.core.precision import full_precision
from jstat.core.record import Record
from jstat.core.rules import custom_jvp


def factorize(K: Array, noise: Array, weights: Array | None) -> Array:
    """The lower Cholesky factor of N + √W K √W."""
    scaled = K if weights is None else K * jnp.sqrt(weights) * jnp.sqrt(weights)[:, None]
    return lax.linalg.cholesky(_plus_diagonal(scaled, noise).T, symmetrize_input=False)


class System(Record):
    """K, `(n, n)`, the diagonals of N and W, and their factor, which is a constant to autodiff."""

    K: Array
    noise: Array
    weights: Array | None
    lower: Array

    def weigh(self, V: Array) -> Array:
        """W V."""
        return V if self.weights is None else self.weights[:, None] * V

    def solve(self, V: Array) -> Array:
        """(N + W K)⁻¹ V, for V of shape `(n, m)`."""
        fixed = lax.stop_gradient(self)
        return lax.custom_linear_solve(
            lambda V: self.noise[:, None] * V + self.weigh(self.K @ V),
            V,
            lambda _, V: fixed._solve(V),
            lambda _, V: fixed._solve_transposed(V),
        )

    def explained(self, V: Array, *, whole: bool) -> Array:
        """Vᵀ (N + W K)⁻¹ W V if `whole`, or else its diagonal. The value takes half a solve."""
        half = solve_triangular(self.lower, self._roots() * V, lower=True)
        return attach(functools.partial(_explained, whole), _inner(whole, half, half), self, V)

    def log_det(self) -> Array:
        """log det(N + W K)."""
        return _log_det(self)

    def _roots(self) -> Array:
        return jnp.sqrt(self.weigh(jnp.ones_like(self.noise)[:, None]))

    def _solve(self: Self, V: Array) -> Array:
        if self.weights is None:
            return cho_solve((self.lower, True), V)
        roots = self._roots()
        roots, absent = jnp.where(roots == 0, 1, roots), roots == 0
        alone = jnp.where(absent, V / jnp.where(absent, self.noise[:, None], 1), 0)
        return roots * cho_solve((self.lower, True), (V - self.weigh(self.K @ alone)) / roots)

    def _solve_transposed(self, V: Array) -> Array:
        if self.weights is None:
            return self._solve(V)
        roots = self._roots()
        roots, absent = jnp.where(roots == 0, 1, roots), roots == 0
        found = cho_solve((self.lower, True), roots * V) / roots
        reached = (self.K @ self.weigh(found)) / jnp.where(absent, self.noise[:, None], 1)
        return jnp.where(absent, found - reached, found)


def _plus_diagonal(matrix: Array, values: Array) -> Array:
    return jnp.where(jnp.eye(len(matrix), dtype=bool), matrix + values, matrix)


def _inner(whole: bool, A: Array, B: Array) -> Array:
    return A.T @ B if whole else jnp.sum(A * B, axis=0)


def _explained(whole: bool, system: System, V: Array) -> Array:
    return _inner(whole, V, system.solve(system.weigh(V)))


@custom_jvp
def _log_det(system: System) -> Array:
    return 2 * jnp.sum(jnp.log(jnp.diagonal(system.lower)))


@_log_det.defjvp
@full_precision
def _log_det_jvp(primals: tuple[System], tangents: tuple[System]) -> tuple[Array, Array]:
    (system,), (dot,) = primals, tangents
    change = system.weigh(dot.K) + (0 if dot.weights is None else dot.weigh(system.K))
    inverse = system.solve(jnp.eye(len(change), dtype=change.dtype))
    return _log_det(system), jnp.sum(inverse.T * _plus_diagonal(change, dot.noise))
