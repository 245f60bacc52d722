"""A planned test: its power as a formula, and the search that inverts it."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from jstat import dist
from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.dist.parameters import positive

TESTS = ("z", "t", "two-sample z", "two-sample t", "chi-squared", "F")
_BAD_OPTIONS = Fault(
    Status.INVALID_INPUT, "size must be between 0 and 1, and ratio and df positive and finite."
)
_MAX_STEPS = 100


class Plan(Record):
    """A test, apart from its effect and its sample size n. Every number is a scalar."""

    size: Array
    ratio: Array
    df: Array
    test: str = static()
    alternative: str = static()

    @property
    def squared(self) -> bool:
        """Whether the statistic is a sum of squares, which knows no sign."""
        return self.test in ("chi-squared", "F")

    @property
    def precision(self) -> Array:
        """The squared noncentrality of one observation at an effect of 1."""
        return self.ratio / (1 + self.ratio) if "two" in self.test else jnp.ones_like(self.size)

    def residual_df(self, n: Array) -> Array:
        """The degrees of freedom of the estimated variance, or n if it is known."""
        by_test = {"t": n - 1, "two-sample t": n * (1 + self.ratio) - 2, "F": n - self.df - 1}
        return by_test.get(self.test, n)

    @property
    def least_n(self) -> Array:
        """The n that leaves one degree of freedom for the variance, or 0 if it is known."""
        by_test = {"t": 2, "two-sample t": 3 / (1 + self.ratio), "F": self.df + 2}
        return jnp.asarray(by_test.get(self.test, 0), self.size.dtype)

    def checks(self) -> dict[Fault, Array]:
        valid = (self.size > 0) & (self.size < 1) & positive(self.ratio) & positive(self.df)
        return {_BAD_OPTIONS: ~valid}

    def power(self, effect: Array, n: Array) -> Array:
        shift, df = effect * jnp.sqrt(n * self.precision), self.residual_df(n)
        if self.test == "chi-squared":
            return dist.ChiSquared(self.df, nc=shift**2).sf(dist.ChiSquared(self.df).isf(self.size))
        if self.test == "F":
            return dist.F(self.df, df, nc=shift**2).sf(dist.F(self.df, df).isf(self.size))
        # The lower tail is the upper one of the opposite effect.
        signs = {"two-sided": [1, -1], "greater": [1], "less": [-1]}[self.alternative]
        shifts, tail = jnp.array(signs, shift.dtype) * shift, self.size / len(signs)
        if self.test.endswith("z"):
            return jnp.sum(dist.Normal(shifts).sf(dist.Normal().isf(tail)))
        return jnp.sum(dist.StudentT(df, nc=shifts).sf(dist.StudentT(df).isf(tail)))


class _Search(NamedTuple):
    u: Array
    previous: Array
    previous_excess: Array
    low: Array
    high: Array
    power: Array
    steps: Array


def find_shift(
    power: Callable[[Array], Array], target: Array, size: Array, least: Array, run: Array
) -> tuple[Array, Array]:
    """The least noncentrality from `least` on whose `power` reaches `target`, and if it was found.

    It is the secant method in a bracket, on scales where the power of a one-sided z test is a line
    of slope 1, and that of any other is close to one.
    """

    def straighten(power: Array) -> Array:
        return jnp.log(jnp.maximum(ndtri(jnp.minimum(power, 1)) - ndtri(size), 0))

    def advance(s: _Search) -> _Search:
        reached = power(jnp.exp(s.u))
        excess = straighten(reached) - goal
        low, high = jnp.where(excess < 0, s.u, s.low), jnp.where(excess > 0, s.u, s.high)
        slope = (excess - s.previous_excess) / (s.u - s.previous)
        u = s.u - jnp.clip(excess / jnp.where(positive(slope), slope, 1), -1, 1)
        u = jnp.where(((low < u) & (u < high)) | (u == s.u), u, (low + high) / 2)
        return _Search(jnp.maximum(u, floor), s.u, excess, low, high, reached, s.steps + 1)

    def unfinished(s: _Search) -> Array:
        return run & (jnp.abs(s.u - s.previous) > eps(size, 0.8)) & (s.steps < _MAX_STEPS)

    goal, floor, far = straighten(target), jnp.log(least), jnp.full_like(size, jnp.inf)
    start = _Search(jnp.maximum(goal, floor), far, far, -far, far, far, jnp.int32(0))
    end = lax.while_loop(unfinished, advance, start)
    at_floor = (end.u == floor) & (end.power >= target)
    close = jnp.abs(end.power - target) <= eps(size, 0.5) * target
    return jnp.where(at_floor, least, jnp.exp(end.u)), at_floor | close
