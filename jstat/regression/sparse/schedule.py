"""Which penalty to solve at next, on the way down from the null model."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.optim.active_set import Iterate
from jstat.optim.quadratic import Quadratic
from jstat.regression.sparse.objective import Objective, Terms

# After a longer fall than this, most of the coefficients that came in would have to go out again.
_FALL = 0.6
# A ridge has no penalty that leaves it no slopes. Its default path starts as this mixture's does.
_LEAST_L1_RATIO = 1e-3


class Schedule(NamedTuple):
    """Where a descent stands.

    Attributes:
        penalty: The one to solve at. An infinite one gives the null model.
        done: How many of the wanted solutions have been found.
        null: The null model's solution.
        top: The least penalty that gives it.
        low, high: Penalties between which the solution meets its radius.
    """

    penalty: Array
    done: Array
    null: Array
    top: Array
    low: Array
    high: Array

    @classmethod
    def at(cls, penalty: Array, theta: Array) -> Self:
        zero = jnp.zeros_like(penalty)
        return cls(penalty, jnp.int32(0), theta, zero, zero - 1, zero + jnp.inf)

    def after(self, terms: Terms, objective: Objective, problem: Quadratic, at: Iterate) -> Self:
        """The schedule, once `at` is the solution at its penalty. `terms.penalties` descend."""
        first, rates = jnp.isinf(self.penalty), reach_rates(terms, objective)
        pull = jnp.abs(at.grad) * (jnp.abs(at.grad) > problem.noise(at.theta))
        entry = jnp.max(jnp.where((at.theta == 0) & (problem.l1 > 0), pull / rates, 0))
        new = self._replace(
            null=jnp.where(first, at.theta, self.null), top=jnp.where(first, entry, self.top)
        )
        if terms.penalties is None:
            new, goal = new._toward_radius(terms, objective, problem, at)
        else:
            # Where the null model fits exactly, every penalty gives it.
            unit = jnp.where(new.top > 0, new.top, 1) if terms.relative else 1
            goals = terms.penalties * unit
            new = new._replace(done=self.done + (self.penalty == goals[self.done]))
            goal = goals[new.done]
        return new._replace(penalty=jnp.maximum(goal, _FALL * jnp.minimum(entry, self.penalty)))

    def _toward_radius(
        self, terms: Terms, objective: Objective, problem: Quadratic, at: Iterate
    ) -> tuple[Self, Array]:
        """Newton's method in a bracket. For a lasso it is exact, once the support is right."""
        assert terms.radius is not None
        penalty, support = self.penalty, at.support
        excess = objective.norm(at.theta) - terms.radius / objective.unit / objective.unit
        push = support.take(problem.l1 * jnp.sign(at.theta) + problem.l2 * at.theta)
        drift = support.solve(push)  # how θ falls with the logarithm of the penalty
        low = jnp.where(excess > 0, penalty, self.low)
        high = jnp.where(excess > 0, self.high, penalty)
        newton = jnp.where(push @ drift > 0, penalty * (1 + penalty * excess / (push @ drift)), 0)
        newton = jnp.maximum(newton, 0)
        if not terms.model.least_squares:  # with no penalty at all, the data may be separated
            least = 0.01 * jnp.minimum(penalty, self.top)
            newton = jnp.maximum(newton, jnp.where(least > eps(least) * self.top, least, 0))
        middle = jnp.where(jnp.isinf(high), 2 * low, (jnp.maximum(low, 0) + high) / 2)
        rounding = jnp.abs(drift) @ support.take(problem.noise(at.theta))
        met = jnp.where(penalty == 0, excess <= 0, jnp.abs(penalty * excess) <= rounding)
        met = (met | (low >= high * (1 - 4 * eps(low)))) & jnp.isfinite(penalty)
        goal = jnp.where((newton > low) & (newton < high), newton, middle)
        return self._replace(done=self.done + met, low=low, high=high), goal


def reach_rates(terms: Terms, objective: Objective) -> Array:
    """What a slope of the loss is divided by, to give the penalty at which its column enters."""
    ratio = 1 if terms.l1_ratio is None else jnp.maximum(terms.l1_ratio, _LEAST_L1_RATIO)
    return objective.rates * ratio
