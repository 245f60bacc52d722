"""Ridge regression through the k × k matrix M = Z W Zᵀ + P."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import pin
from jstat.core.status import Fault, Status
from jstat.linalg.cholesky import plain_inverse_root
from jstat.linalg.design import Design
from jstat.linalg.least_squares import loss_gradient
from jstat.linalg.penalized import Spectrum, penalized_factor
from jstat.linalg.products import gram, normal_equations
from jstat.optim.implicit import implicit
from jstat.regression.shrinkage.penalty import Penalty
from jstat.regression.shrinkage.rows import Rows, Shrunk, pinned
from jstat.regression.smoother import Totals

_MAX_INFLATION = 100  # one solve loses about as many digits as the variance inflation has
_REFINEMENTS = 3

ALIASED = Fault(
    Status.RANK_DEFICIENT,
    "column {index} of X is constant or a linear combination of earlier columns, and the penalty "
    "is too small to make up for it. Raise the penalty, or lower the radius. For the solution of "
    "least norm, use regression.truncated_svd.",
)


class Tall(NamedTuple):
    """The rows, with the sums over them that no penalty changes: Z W Zᵀ and Z W y."""

    rows: Rows
    products: Array
    score: Array

    @classmethod
    def of(cls, rows: Rows) -> Self:
        def sums(Z: Array, weights: Array, y: Array) -> tuple[Array, ...]:
            return normal_equations(Z, weights, jnp.ones_like(y), y, y)[:2]

        return cls(rows, *rows.design.sum(sums, rows.y))

    def solve(self, penalty: Penalty) -> tuple[Shrunk, Array]:
        """The solution, and the columns that it cannot determine."""
        design, extra = self.rows.design, penalty.root()
        factor = penalized_factor(design, self.products + penalty.matrix(), extra)
        root = factor.root

        def refine(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            left, theta, _ = state
            axes, rows = pin((root, self.rows), left)

            def sums(Z: Array, weights: Array, y: Array) -> tuple[Array, Array]:
                return Z @ (weights * (y - theta @ Z)), gram(axes.T @ Z, weights)

            score, meat = rows.design.sum(sums, rows.y)
            return left - 1, theta + root @ ((score - extra @ (theta @ extra)) @ root), meat

        turns = jnp.where(factor.inflation > _MAX_INFLATION, _REFINEMENTS, 0)
        first = turns, root @ (self.score @ root), root.T @ self.products @ root
        _, theta, meat = lax.while_loop(lambda state: state[0] > 0, refine, first)

        def fit(Z: Array) -> tuple[Array, Array]:
            both = jnp.vstack([root.T, theta]) @ Z  # two products would take twice as long
            return both[-1], jnp.sum(both[:-1] ** 2, axis=0)

        totals = self._totals(fit)
        found = Shrunk(theta, root, meat, -penalty.times(root.T), totals)
        return found, factor.aliased[self.rows.first :]

    def sweep(self, penalty: Penalty) -> tuple[tuple[Shrunk, Array], Array]:
        """`solve` in a basis that serves every strength, and whether that is too inaccurate."""
        first = self.rows.first
        means = first * self.products[0, first:]  # what rounding left when the columns were centred
        scale = lax.rsqrt(penalty.shape[first:])
        centered = self.products[first:, first:] - jnp.outer(means, means)
        spectrum = Spectrum.of(centered * scale * scale[:, None])
        axes, (gains, rough) = scale[:, None] * spectrum.vectors, spectrum.gains(penalty.strength)
        kept = jnp.pad(spectrum.values * gains, (first, 0), constant_values=1)
        if first:
            axes = jnp.pad(axes, (1, 0)).at[0].set(jnp.append(1, -means @ axes))
            gains = jnp.append(1, gains)
        theta, root = axes @ (gains * (self.score @ axes)), axes * jnp.sqrt(gains)
        totals = self._totals(lambda Z: (theta @ Z, gains @ (axes.T @ Z) ** 2))
        found = Shrunk(theta, root, jnp.diag(kept), -penalty.times(root.T), totals)
        return (found, jnp.zeros(len(scale), bool)), rough

    def _totals(self, fit: Callable[[Array], tuple[Array, Array]]) -> Totals:
        """The `Totals`, where `fit` gives θᵀz and zᵀM⁻¹z for each z in a block."""

        def sums(Z: Array, weights: Array, y: Array, counts: Array, precisions: Array) -> Totals:
            fitted, reach = fit(Z)
            leverage = (reach if precisions is None else precisions * reach) / rows.scales.total
            return Totals.of(y - fitted, leverage, counts * (weights != 0), precisions)

        rows = self.rows
        return rows.design.sum(sums, rows.y, rows.data.frequencies(), rows.data.weights)

    @staticmethod
    def formula(rows: Rows, penalty: Penalty, found: Shrunk) -> Shrunk:
        """The solution that was `found`, as a smooth function of the rows and the penalty."""
        theta = implicit(_gradient, found.theta, found.root, rows.design, rows.y, penalty)
        vectors = found.root.T @ rows.Z
        products = gram(vectors, rows.weights)
        identity = jnp.eye(len(theta), dtype=theta.dtype)
        change = plain_inverse_root(
            pinned(identity, products + penalty.times(found.root.T) @ found.root)
        )
        root, meat = found.root @ change, change.T @ pinned(found.meat, products) @ change
        reach = jnp.sum((change.T @ vectors) ** 2, axis=0)
        totals = rows.totals(rows.y - theta @ rows.Z, reach)
        return Shrunk(theta, root, meat, -penalty.times(root.T), totals)


def _gradient(theta: Array, design: Design, y: Array, penalty: Penalty) -> Array:
    return loss_gradient(theta, design, y) + penalty.times(theta)
