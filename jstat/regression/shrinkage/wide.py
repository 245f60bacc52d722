"""Ridge regression with more columns than rows and a diagonal penalty, through an n × n matrix.

The free coefficients, which are the intercept and those with no penalty, are projected out. What
is left of the rows, times the roots of their weights, is A, and the matrix is Aᵀ shape⁻¹ A + λI.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.linalg.basis import Basis
from jstat.linalg.design import Design, Units
from jstat.linalg.penalized import Spectrum, penalized_factor
from jstat.linalg.products import gram
from jstat.regression.shrinkage.penalty import Penalty
from jstat.regression.shrinkage.rows import Rows, Shrunk
from jstat.regression.smoother import room_left

UNDETERMINED = Fault(
    Status.RANK_DEFICIENT,
    "X has more columns than rows, and the penalty is too small to make up for it, or is 0 for "
    "collinear columns. Raise the penalty, or lower the radius. For the solution of least norm, "
    "use regression.truncated_svd.",
)


class _Split(NamedTuple):
    """The free coefficients, gathered at `places` of which some are `used`, and 1 / the rest."""

    places: Array
    used: Array
    inverse: Array

    @classmethod
    def of(cls, shape: Array, most: int) -> Self:
        places = jnp.argsort(shape != 0, stable=True)[:most]
        return cls(places, shape[places] == 0, (shape != 0) / jnp.where(shape == 0, 1, shape))

    def free_rows(self, Z: Array) -> Array:
        return Z[self.places] * self.used[:, None]


class Wide(NamedTuple):
    """The rows, with the work on them that the penalty's strength does not change.

    Attributes:
        rows: The data.
        split: Which coefficients are free.
        basis: That of their columns.
        rest: What it leaves of Z, `(k, n)`.
        products: Aᵀ shape⁻¹ A, plus `filler` times the projector on what A cannot reach: the free
            columns and the absent rows. That changes no answer, and keeps it well conditioned.
        filler: A typical eigenvalue.
    """

    rows: Rows
    split: _Split
    basis: Basis
    rest: Array
    products: Array
    filler: Array

    @classmethod
    def of(cls, rows: Rows, shape: Array, most: int) -> Self:
        """Prepare for at `most` so many free coefficients."""
        split, Z, roots = _Split.of(shape, most), rows.Z, jnp.sqrt(rows.weights)
        basis = Basis.of(split.free_rows(Z).T, rows.weights, has_absent_rows=rows.data.weighted)
        rest, free = basis.project(Z)[1], basis.vectors * roots
        products = gram(rest.T, split.inverse) * roots * roots[:, None]
        filler = jnp.trace(products) / len(roots)
        products += filler * (free.T @ free + jnp.diag(roots == 0))
        return cls(rows, split, basis, rest, products, filler)

    def solve(self, penalty: Penalty) -> tuple[Shrunk, Array]:
        """The solution, and whether it is undetermined."""
        roots = jnp.sqrt(self.rows.weights)
        A, ones = self.rest * roots, jnp.ones_like(roots)
        design = Design(A, self.split.inverse, Units(0 * ones, ones, False, False), A.T)
        free = jnp.sqrt(self.filler) * self.basis.vectors * roots
        diagonal = jnp.sqrt(penalty.strength + self.filler * (roots == 0))
        factor = penalized_factor(
            design,
            self.products + jnp.diag(penalty.strength * ones),
            jnp.hstack([free.T, jnp.diag(diagonal)]),
        )
        found, undetermined = self._solution(penalty, factor.root, ones)
        return found, undetermined | jnp.any(factor.aliased)

    def sweep(self, penalty: Penalty) -> tuple[tuple[Shrunk, Array], Array]:
        """`solve` in a basis that serves every strength, and whether that is too inaccurate."""
        spectrum = Spectrum.of(self.products)
        gains, rough = spectrum.gains(penalty.strength)
        return self._solution(penalty, spectrum.vectors, gains), rough

    def _solution(self, penalty: Penalty, axes: Array, gains: Array) -> tuple[Shrunk, Array]:
        """From the inverse of the n × n matrix, which is axes · diag(gains) · axesᵀ."""
        rows, split, basis, strength = self.rows, self.split, self.basis, penalty.strength
        Z, weights, present = rows.Z, rows.weights, rows.weights != 0
        roots, safe = jnp.sqrt(weights), jnp.where(present, weights, 1)
        free = basis.vectors * roots
        axes = (axes - free.T @ (free @ axes)) * present[:, None]

        def penalized(duals: Array) -> Array:
            return split.inverse * ((duals * roots) @ self.rest.T)

        def completed(theta: Array, effects: Array) -> Array:
            # The free coefficients fit what the penalized ones leave.
            effects -= theta @ (Z @ (basis.vectors * weights).T)
            return theta.at[..., split.places].add(effects @ basis.raw_root.T)

        effects, y = basis.project(rows.y)
        duals = axes @ (gains * ((roots * y) @ axes))
        # Formed whole, the inverse would lose its small eigenvalues, and `bias` would show it.
        slopes = axes * gains / jnp.sqrt(safe)[:, None] @ penalized(axes.T)
        root = completed(slopes, basis.vectors.T).T
        if rows.data.weighted:  # an absent row's column enters the derivative in its weight
            alone = self.rest * split.inverse[:, None] / strength
            absent = alone + (root * weights) @ (basis.vectors.T @ basis.vectors - Z.T @ alone)
            root = jnp.where(present, root, absent)

        tied = room_left(jnp.sum(free**2, axis=0)) == 0  # a free column fits the row exactly
        left = jnp.where(tied, 0, strength * (axes**2 @ gains))
        reach = present * (1 - left) / safe
        totals = rows.totals(strength * duals / jnp.sqrt(safe), reach, _room(rows, left, reach))
        found = Shrunk(completed(penalized(duals), effects), root, *_factors(rows), totals)
        excess = jnp.sum(penalty.shape == 0) > jnp.sum(split.used & ~basis.aliased)
        return found, excess | (strength == 0)

    @staticmethod
    def formula(rows: Rows, penalty: Penalty, found: Shrunk, most: int) -> Shrunk:
        """The solution that was `found`, as a smooth function of the rows and the penalty.

        It takes no root of a weight, which has no derivative at 0, and keeps the free
        coefficients' penalties, which have one.
        """
        Z, weights, n = rows.Z, rows.weights, len(rows.y)
        split = _Split.of(penalty.shape, most)
        F, inverse = split.free_rows(Z), split.inverse / penalty.strength
        kernel = gram(Z.T, inverse)
        corner = jnp.where(split.used, penalty.strength * penalty.shape[split.places], 1)
        top = weights[:, None] * jnp.hstack([kernel, F.T]) + jnp.eye(n, n + most, dtype=Z.dtype)
        system = jnp.vstack([top, jnp.hstack([F, -jnp.diag(corner)])])
        duals, free = jnp.split(jnp.linalg.inv(system)[:, :n], [n])

        def coefficients(duals: Array, free: Array) -> Array:
            return (inverse * (duals @ Z.T)).at[..., split.places].add(free)

        theta = coefficients(duals @ (weights * rows.y), free @ (weights * rows.y))
        reach = jnp.sum(kernel * duals, axis=0) + jnp.sum(F * free, axis=0)
        totals = rows.totals(rows.y @ duals, reach, _room(rows, jnp.diagonal(duals), reach))
        moving = Shrunk(theta, coefficients(duals.T, free.T).T, *_factors(rows), totals)
        # The kernel squares the condition number. Where that spoils θ, no derivative is offered.
        size = jnp.max(jnp.abs(found.theta)) + eps(Z, 0.5)
        sound = jnp.max(jnp.abs(theta - found.theta)) <= eps(Z, 0.3) * size
        return jax.tree.map(lambda value: value * jnp.where(sound, 1, jnp.nan), moving)


def _room(rows: Rows, left: Array, reach: Array) -> Array:
    """1 less the leverage of one copy of each row, from what all its copies have `left`."""
    return left + (rows.data.frequencies() - 1) * rows.share * reach


def _factors(rows: Rows) -> tuple[Array, Array]:
    """The meat and the loadings that go with the root M⁻¹Z."""
    return jnp.diag(rows.weights), (rows.Z * rows.weights).T
