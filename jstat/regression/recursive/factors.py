"""The path of triangular factors: where it has full rank, and its derivatives.

A rotation has no derivative while a pivot is 0, as it is before the rows reach full rank, nor in a
weight of 0. The matrix FᵀF has both, so the derivatives come from its recursion.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jstat.core.precision import eps, power_of_two
from jstat.inference.covariance import safe_sqrt
from jstat.linalg.cholesky import diagonal
from jstat.regression.recursive.update import running_factors


class Series(NamedTuple):
    """The recursion FᵀF ← decay · FᵀF + weight · row rowᵀ, over n rows [x, y], from `start`."""

    start: Array
    rows: Array
    weights: Array
    decay: Array

    def factors(self) -> Array:
        """F at the start and after each row, `(n + 1, m, m)`. This is not differentiable."""
        rows = self.rows * jnp.sqrt(self.weights)[:, None]
        path = running_factors(self.start, rows, jnp.sqrt(self.decay))
        return jnp.concatenate([self.start[None], path])

    def with_derivatives(self, factors: Array, full_rank: Array) -> Array:
        """The constant `factors`, as smooth functions of the series where they have `full_rank`.

        Each FᵀF is carried in the basis that makes it nearly the identity, so no digit is lost. A
        step without full rank borrows the basis of the next that has it.
        """
        steps, k = jnp.arange(len(factors)), len(self.start) - 1
        borrowed = lax.cummin(jnp.where(full_rank, steps, steps[-1]), reverse=True)
        unit = power_of_two(jnp.max(jnp.abs(factors[:, :, k])))
        frames = factors[borrowed].at[:, k, k].set(unit)
        bases = jax.vmap(inverse)(frames)

        def add(product: Array, new: tuple[Array, ...]) -> tuple[Array, Array]:
            change, decay, term = new
            product = decay * (change.T @ product @ change) + term
            return product, product

        rows, first = jnp.einsum("ti,tij->tj", self.rows, bases[1:]), self.start @ bases[0]
        terms = self.weights[:, None, None] * rows[:, :, None] * rows[:, None]
        products = lax.scan(add, first.T @ first, (frames[:-1] @ bases[1:], self.decay, terms))[1]
        products = jnp.concatenate([(first.T @ first)[None], products])
        products = jnp.where(full_rank[:, None, None], products, jnp.eye(k + 1, dtype=unit.dtype))
        return jax.vmap(_triangle)(products) @ frames


def inverse(factor: Array) -> Array:
    """The inverse of an upper-triangular matrix. A pivot of 0 is taken as 1."""
    identity = jnp.eye(len(factor), dtype=factor.dtype)
    return solve_triangular(jnp.where(factor == 0, identity, 0) + factor, identity)


def unresolved(factor: Array, root: Array, center: Array) -> Array:
    """Which columns are, to within rounding, combinations of earlier ones, by the kernel's rule.

    Args:
        factor: R, `(k, k)`.
        root: Its inverse.
        center: What was taken from each column, as a multiple of the first.
    """
    size = jnp.max(jnp.abs(factor), axis=0) + jnp.abs(factor[0, 0] * center)
    noise = jnp.sum(eps(factor, 0.8) * size[:, None] * jnp.abs(root), axis=0)
    return ~(noise < 1) | (diagonal(factor) == 0)


def _triangle(product: Array) -> Array:
    """The Cholesky factor of a matrix whose last pivot, the residual sum of squares, may be 0."""
    lower = jnp.linalg.cholesky(product[:-1, :-1])
    effects = solve_triangular(lower, product[:-1, -1], lower=True)
    rest = safe_sqrt(jnp.maximum(product[-1, -1] - effects @ effects, 0))
    return jnp.block([[lower.T, effects[:, None]], [jnp.zeros_like(effects), rest]])
