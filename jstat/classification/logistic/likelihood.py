"""The multinomial logistic likelihood, as a problem for the optimizer.

x is θ, `(K − 1, k)`, flattened. Its rows give each later class's log odds against class 0.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.core.status import Status
from jstat.linalg.cholesky import diagonal
from jstat.linalg.design import Design
from jstat.linalg.factor import Factor, factor_of
from jstat.linalg.products import gram
from jstat.optim.driver import Point, Problem

_PAIRS_AT_ONCE = 8


class Likelihood(Record):
    """Sums over the rows of a design, each in one of `count` classes.

    Attributes:
        strength: The penalty on each coefficient of Z, per unit of weight, `(k,)`.
    """

    design: Design
    codes: Array
    strength: Array
    count: int = static()

    def sum(self, fn: Callable[..., Any], *xs: Array) -> Any:
        """The sum of `fn(Z, weights, members, *etas)` over blocks. The last are all `(K, n)`."""
        thetas = [jnp.pad(x.reshape(self.count - 1, -1), ((1, 0), (0, 0))) for x in xs]

        def block(Z: Array, weights: Array, codes: Array) -> Any:
            members = codes == jnp.arange(self.count)[:, None]
            return fn(Z, weights, members, *(theta @ Z for theta in thetas))

        return self.design.sum(block, self.codes)

    def misfit(self, x: Array) -> Array:
        """The mean negative log-likelihood."""
        return self.sum(lambda *block: _first_order(*block)[0], x)

    def loss(self, x: Array) -> Array:
        return self.misfit(x) + x @ self._pull(x) / 2

    def gradient(self, x: Array) -> Array:
        return self.sum(lambda *block: _first_order(*block)[1], x) + self._pull(x)

    def hessian(self, x: Array, basis: Array) -> Array:
        """The Hessian of `loss` in `basis`, which is accurate however ill-conditioned it is."""
        parts = jnp.pad(basis.reshape(self.count - 1, -1, len(x)), ((1, 0), (0, 0), (0, 0)))

        def block(Z: Array, weights: Array, _: Array, eta: Array) -> Array:
            chances, slopes = jax.nn.softmax(eta, axis=0), parts.mT @ Z
            deviations = slopes - jnp.sum(chances[:, None] * slopes, axis=0)
            return jnp.sum(jax.vmap(gram)(deviations, weights * chances), axis=0)

        return self.sum(block, x) + basis.T @ jax.vmap(self._pull, 1, 1)(basis)

    def expand(self, x: Array) -> tuple[Array, Array, Factor]:
        """The loss, its gradient, and the factor of its Hessian."""
        first, second = np.triu_indices(self.count, 1)

        def block(Z: Array, weights: Array, members: Array, eta: Array) -> tuple[Array, ...]:
            # diag p − p pᵀ is a sum over the pairs of classes, with no term that cancels.
            value, grad, chances = _first_order(Z, weights, members, eta)
            W = weights * chances[first] * chances[second]
            return value, grad, lax.map(lambda W: gram(Z, W), W, batch_size=_PAIRS_AT_ONCE)

        (value, grad, pairs), pull = self.sum(block, x), self._pull(x)
        position = np.full((self.count, self.count), len(first))
        position[first, second] = position[second, first] = np.arange(len(first))
        table = jnp.pad(pairs, ((0, 1), (0, 0), (0, 0)))[position[1:]]
        own, same = jnp.sum(table, axis=1), np.eye(self.count - 1, dtype=bool)[:, :, None, None]
        blocks = jnp.where(same, own, -table[:, 1:])
        blocks += self._coupling()[:, :, None, None] * jnp.diag(self.strength)
        hessian = blocks.swapaxes(1, 2).reshape(len(x), len(x))
        centring = jnp.outer(jax.vmap(diagonal)(own)[:, 0], self.design.units.offsets**2)
        found = factor_of(hessian, centring.ravel(), lambda basis: self.hessian(x, basis))
        return value + x @ pull / 2, grad + pull, found

    def move(self, step: Array) -> Array:
        """About the most that a step does to any row's log odds."""
        return self.sum(lambda _, *block: jnp.sum(_leads(*block) ** 8), step) ** 0.125

    def separated(self, x: Array, step: Array, move: Array, gains_nothing: Array) -> Array:
        """Whether x separates every row, or a step that gains nothing goes against no row."""

        def block(Z: Array, weights: Array, members: Array, eta: Array, change: Array) -> Any:
            wrong = (weights != 0) & ~members & ~(_leads(weights, members, eta) > 0)
            against = jnp.minimum(_leads(weights, members, change), 0)
            return jnp.sum(wrong, dtype=Z.dtype), jnp.sum(against**8)

        wrong, against = self.sum(block, x, step)
        return (wrong == 0) | (gains_nothing & (against**0.125 < 0.01 * move))

    def _coupling(self) -> np.ndarray:
        """C with θᵀCθ the sum of squares of all K slopes about their mean. For two, that of θ."""
        coupling = np.eye(self.count - 1) - (self.count > 2) / self.count
        return coupling.astype(self.strength.dtype)

    def _pull(self, x: Array) -> Array:
        """The gradient of the penalty."""
        return (self._coupling() @ x.reshape(self.count - 1, -1) * self.strength).ravel()


def problem(likelihood: Likelihood, penalized: Array) -> Problem:
    """Newton's method on the likelihood, which stops if that has no maximum."""

    def examine(x: Array, previous: Point) -> Point:
        value, grad, found = likelihood.expand(x)
        effects = grad @ found.root
        step = -found.root @ effects
        move, gains_nothing = likelihood.move(step), effects @ effects <= eps(x, 0.75) / 4
        # A move under ½ proves that the maximum exists: the probabilities that it predicts are
        # positive, and solve the likelihood equations. So under separation it never shrinks.
        separated = replace_if(
            ~penalized & (move > 0.4) & (move > 0.5 * previous.error),
            jnp.array(False),
            lambda pinned: likelihood.separated(pinned[0], pinned[1], move, gains_nothing),
            (x, step),
        )
        status = jnp.where(separated, Status.SEPARATED.value, jnp.int32(Status.OK.value))
        # After the first point, a singular Hessian means that the last step went much too far.
        singular = jnp.any(found.aliased)
        status = jnp.where(singular, Status.RANK_DEFICIENT.value, status)
        return Point(jnp.where(singular, jnp.inf, value), grad, found.root, move, status)

    return Problem(examine, likelihood.loss, lambda _, point: point.root)


def _first_order(Z: Array, weights: Array, members: Array, eta: Array) -> tuple[Array, ...]:
    """A block's share of the misfit and of its gradient, and its probabilities."""
    eta -= lax.stop_gradient(jnp.max(eta, axis=0))
    odds = jnp.exp(eta)
    total = jnp.sum(odds, axis=0)
    # The other classes' sum keeps the digits that 1 − p would lose.
    others = jnp.where(members, 0, odds / total)
    slopes = jnp.where(members, -jnp.sum(others, axis=0), others)[1:]
    losses = jnp.log(total) - jnp.sum(jnp.where(members, eta, 0), axis=0)
    return weights @ losses, ((weights * slopes) @ Z.T).ravel(), odds / total


def _leads(weights: Array, members: Array, eta: Array) -> Array:
    """How far each present row's own class is above each class."""
    return jnp.where(weights != 0, jnp.sum(jnp.where(members, eta, 0), axis=0) - eta, 0)
