"""The likelihood of a generalized linear model, as a problem for the optimizer."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jstat.core.control import replace_if, stored
from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.core.status import Status
from jstat.linalg.cholesky import inverse_root
from jstat.linalg.design import Design
from jstat.linalg.factor import factor
from jstat.linalg.products import combine, gram, normal_equations
from jstat.optim.driver import Point, Problem
from jstat.regression.generalized.family import Family
from jstat.regression.generalized.model import Rows


class Likelihood(Record):
    """Sums over the rows of a design, as functions of its coefficients θ."""

    family: Family
    design: Design
    rows: Rows

    def sum(self, fn: Callable[..., Any], theta: Array, *per_row: Any) -> Any:
        """The sum of `fn(Z, weights, y, eta, *per_row)` over blocks of rows."""
        return self.design.sum(self._at(fn, theta), self.rows, *per_row)

    def _at(self, fn: Callable[..., Any], theta: Array) -> Callable[..., Any]:
        def block(Z: Array, weights: Array, rows: Rows, *rest: Any) -> Any:
            eta = rows.predictor(self.family, combine(theta, Z), weights)
            return fn(Z, weights, rows.y, eta, *rest)

        return block

    def loss(self, theta: Array) -> Array:
        """The mean negative log-likelihood, up to a constant."""
        return self.sum(lambda _, weights, y, eta: weights @ self.family.terms(y, eta).loss, theta)

    def gradient(self, theta: Array) -> Array:
        """The gradient of `loss`, in a form that is cheap to differentiate."""
        design, rows = self.design, self.rows
        eta = rows.predictor(self.family, design.times(theta), design.weights)
        return design.cross(design.weights * self.family.slope(rows.y, eta))

    def information(self, theta: Array, basis: Array | None) -> Array:
        """The expected Hessian of `loss`, in `basis` if there is one."""
        return self._gram(theta, basis, lambda _, eta: self.family.weight(eta))

    def hessian(self, theta: Array, basis: Array | None) -> Array:
        """The observed Hessian of `loss`, in `basis` if there is one."""
        return self._gram(theta, basis, lambda y, eta: self.family.terms(y, eta).curvature)

    def _gram(self, theta: Array, basis: Array | None, weigh: Callable[..., Array]) -> Array:
        def block(Z: Array, weights: Array, y: Array, eta: Array) -> Array:
            return gram(Z if basis is None else basis.T @ Z, weights * weigh(y, eta))

        return self.sum(block, theta)

    def typical_weight(self) -> Array:
        return self.design.weights @ self.family.weight(self.family.start(self.rows.y))

    def expand(self, theta: Array, aliased: Array) -> tuple[Array, Array, Array]:
        """The loss, its gradient, and the inverse root of the sum of the family's `metric`."""
        family = self.family

        def sums(Z: Array, weights: Array, y: Array, eta: Array) -> tuple[Array, Array, Array]:
            def terms() -> tuple[Array, Array, Array]:
                loss, slope, _ = family.terms(y, eta)
                return family.metric(y, eta), slope, loss

            # Off the canonical link they are long, and would be found again for each column.
            return normal_equations(Z, weights, *(terms() if family.canonical else stored(terms)))

        product, grad, value = self.sum(sums, theta)
        weigh = self._at(lambda _, weights, y, eta: weights * family.metric(y, eta), theta)
        found = factor(self.design, product, weigh, self.rows)
        # Weights that underflow mean that the last step went much too far.
        collapsed = jnp.any(found.aliased & ~aliased)
        return jnp.where(collapsed, jnp.inf, value), grad, found.root

    def move(self, theta: Array, step: Array) -> Array:
        """About the most that a step does to any η, in units of its reach."""
        return _root(self.sum(lambda *block: jnp.sum(self._moves(step, *block) ** 8), theta))

    def _moves(self, step: Array, Z: Array, weights: Array, y: Array, eta: Array) -> Array:
        return jnp.where(weights != 0, combine(step, Z) / self.family.reach(y, eta), 0)

    def separated(self, theta: Array, step: Array, move: Array, gains_nothing: Array) -> Array:
        """Whether θ separates every row, or a step that gains nothing goes against no row."""

        def block(Z: Array, weights: Array, y: Array, eta: Array) -> tuple[Array, Array]:
            edge, moves = self.family.edge(y), self._moves(step, Z, weights, y, eta)
            unseparated = (weights != 0) & ~(edge * combine(theta, Z) > 0)
            against = jnp.where(edge * moves > 0, 0, moves)
            return jnp.sum(unseparated, dtype=Z.dtype), jnp.sum(against**8)

        unseparated, against = self.sum(block, theta)
        return (unseparated == 0) | (gains_nothing & (_root(against) < 0.01 * move))

    def outside(self, theta: Array) -> Array:
        """Whether some row's η is on an end of its range, or past it."""

        def count(_: Array, weights: Array, y: Array, eta: Array) -> Array:
            return jnp.sum((weights != 0) & (eta != self.family.inside(y, eta)), dtype=eta.dtype)

        return self.sum(count, theta) > 0


def problem(likelihood: Likelihood, aliased: Array) -> Problem:
    """Newton's method on the likelihood, given a design with zeros in its aliased columns.

    Where the Hessian is not positive definite, the steps are those of Fisher scoring.
    """
    family, typical_weight = likelihood.family, likelihood.typical_weight()

    def examine(theta: Array, previous: Point) -> Point:
        value, grad, root = likelihood.expand(theta, aliased)
        if not family.convex:
            root, definite = sharpen(root, likelihood.hessian(theta, root))
        effects = grad @ root
        step = -root @ effects
        move, status = likelihood.move(theta, step), jnp.int32(Status.OK.value)
        if not family.convex:
            status = flat_status(definite, move)
        if family.link.power is None:
            # A move under 1 proves that the maximum exists: the residuals that it predicts keep
            # their signs, and are orthogonal to X. So under separation the moves never shrink.
            gains_nothing = effects @ effects <= eps(theta, 0.75) * typical_weight
            separated = replace_if(
                (move > 0.5) & (move > 0.5 * previous.error),
                jnp.array(False),
                lambda pinned: likelihood.separated(pinned[0], pinned[1], move, gains_nothing),
                (theta, step),
            )
            status = jnp.where(separated, Status.SEPARATED.value, status)
        return Point(value, grad, root, move, status)

    def information_root(theta: Array, point: Point) -> Array:
        if family.canonical:
            return point.root
        return sharpen(point.root, likelihood.information(theta, point.root))[0]

    return Problem(examine, likelihood.loss, information_root)


def sharpen(root: Array, product: Array) -> tuple[Array, Array]:
    """The inverse root of H, from `product` = rootᵀ H root, and whether H is positive definite.

    If it is not, `root` is returned as it is.
    """
    dropped, noise = jnp.all(root == 0, axis=0), eps(root, 1 / 3)
    change, resolved = inverse_root(product + jnp.diag(dropped), noise, noise)
    return jnp.where(jnp.all(resolved), root @ change, root), jnp.all(resolved)


def flat_status(definite: Array, move: Array) -> Array:
    """The status of a point, which fails if the steps end there though it is no strict minimum."""
    flat = ~definite & (move <= eps(move, 0.25))
    return jnp.where(flat, Status.NOT_POSITIVE_DEFINITE.value, Status.OK.value).astype(jnp.int32)


def _root(eighth_powers: Array) -> Array:
    """An 8-norm bounds the largest entry closely and, being a sum, is cheaper to find."""
    return jnp.sqrt(jnp.sqrt(jnp.sqrt(eighth_powers)))
