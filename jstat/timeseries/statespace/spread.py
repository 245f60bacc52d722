"""The uncertainty in a normal vector, in a form that rounding cannot make indefinite.

A square root of the covariance keeps twice the digits, but has no derivative at a variance of 0.
So in a pass that is differentiated, the covariance is W Wᵀ + E, where E is always 0 and carries
the derivatives that W cannot.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.precision import eps
from jstat.linalg.cholesky import diagonal, unit_scale

# Up to this many rows, sums that XLA can fuse beat calls to BLAS and LAPACK.
_SMALL = 6


class Spread(NamedTuple):
    """The error W u + e + A δ, for u standard normal, e of covariance E, and δ with a flat prior.

    Attributes:
        root: W.
        slack: E, or None in a pass that is not differentiated.
        vague: A, or None if nothing is diffuse.
    """

    root: Array
    slack: Array | None = None
    vague: Array | None = None

    @property
    def cov(self) -> Array:
        """The covariance, apart from δ."""
        return dot(self.root, self.root.T) + (0 if self.slack is None else self.slack)

    def covariances(self, i: Array) -> Array:
        """Column i of `cov`."""
        column = dot(self.root, row(self.root, i))
        return column if self.slack is None else column + row(self.slack, i)

    def map(self, fn: Callable[[Array], Array]) -> "Spread":
        """The spread of M x, where `fn` multiplies by M from the left."""
        root, slack, vague = self
        return Spread(
            fn(root),
            None if slack is None else fn(fn(slack).T),
            None if vague is None else fn(vague),
        )

    def plus(self, noise: "Spread") -> "Spread":
        """With independent `noise` added to the first entries."""
        noise = noise.map(lambda v: jnp.pad(v, ((0, len(self.root) - len(v)), (0, 0))))
        slack = None if self.slack is None or noise.slack is None else self.slack + noise.slack
        return Spread(jnp.concatenate([self.root, noise.root], axis=1), slack, self.vague)

    def compressed(self) -> "Spread":
        """The same spread, with a square root that is square."""
        wide = lax.stop_gradient(self.root)
        if len(wide) <= _SMALL:
            root, _, basis = orthogonalize(wide, len(wide))
        else:
            basis, root = (v.T for v in jnp.linalg.qr(wide.T))
        if self.slack is None:
            return self._replace(root=root)
        # The basis is held still, so nothing is divided by a pivot. E takes what that leaves out.
        change = self.root - wide
        kept = dot(change, basis.T)
        slack = self.slack + dot(change, change.T) - dot(kept, kept.T)
        return Spread(root + kept, slack, self.vague)


def dot(a: Array, b: Array) -> Array:
    """A matrix times a matrix or a vector."""
    if b.ndim == 1:
        return jnp.sum(a * b, axis=-1)
    return jnp.sum(a[:, :, None] * b, axis=1) if min(a.shape) <= _SMALL else a @ b


def row(matrix: Array, i: Array | int) -> Array:
    if isinstance(i, int):
        return matrix[i]
    return lax.dynamic_index_in_dim(matrix, i, keepdims=False, allow_negative_indices=False)


def orthogonalize(rows: Array, count: int, floor: float = 0) -> tuple[Array, Array, Array]:
    """Modified Gram-Schmidt on the first `count` rows, with all rows projected on each in turn.

    Returns:
        The coefficients of all rows, what is left of those after `count`, and the basis. A row that
        is left with no more than `floor` of its length gives a basis vector of zeros.
    """
    least = floor**2 * jnp.sum(rows[:count] ** 2, axis=1) if floor else np.zeros(count, rows.dtype)

    def project(rest: Array, turn: Any) -> tuple[Array, Any]:
        pivot = row(rest, turn[0])
        products = dot(rest, pivot)
        square = row(products, turn[0])
        scale = lax.rsqrt(jnp.where(square <= turn[1], jnp.inf, square))
        column, unit = products * scale, pivot * scale
        return rest - column[:, None] * unit, (column, unit)

    if count > _SMALL:
        rest, found = lax.scan(project, rows, (jnp.arange(count), least))
        return found[0].T, rest[count:], found[1]
    columns: list[Array] = []
    basis: list[Array] = []
    for i in range(count):
        rows, (column, unit) = project(rows, (0, least[i]))
        rows = rows[1:]
        columns.append(jnp.pad(column, (i, 0)))
        basis.append(unit)
    return jnp.stack(columns, axis=1), rows, jnp.stack(basis)


def pivoted_root(cov: Array) -> tuple[Array, Array]:
    """W with W Wᵀ = `cov`, by Cholesky's method with pivoting, and whether there is one.

    Unlike a root from eigenvectors, it is quick for a long stack of small matrices, and has
    derivatives where variances are equal.
    """
    m, scale = len(cov), unit_scale(cov)
    if m == 1:
        return jnp.where(cov > 0, jnp.sqrt(jnp.where(cov > 0, cov, 1)), 0), cov[0, 0] >= 0

    def eliminate(rest: Array, _: None) -> tuple[Array, Array]:
        variances = diagonal(rest)
        pivot = jnp.max(variances)
        column = row(rest, jnp.argmax(variances))
        column *= lax.rsqrt(jnp.where(pivot > m * eps(cov), pivot, jnp.inf))
        return rest - column * column[:, None], column

    rest, columns = lax.scan(eliminate, cov * scale * scale[:, None], length=m)
    still = diagonal(cov) == 0
    allowed = jnp.where(still | still[:, None], 0, m * eps(cov, 0.7))
    return columns.T / scale[:, None], jnp.all(jnp.abs(rest) <= allowed)
