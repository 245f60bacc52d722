"""The beta and F laws."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.edges import at_zero, beta_onset, onset
from jstat.dist.gamma import matching_shape
from jstat.dist.law import Shape
from jstat.dist.parameters import capped, nonnegative, optional, positive
from jstat.dist.quantiles import gamma_guess, positive_quantile
from jstat.dist.univariate import Continuous, Support, at_edge
from jstat.special.beta import beta_log_density, beta_log_tail, beta_point
from jstat.special.elementary import divide, expm1_excess, log, log_ratio
from jstat.special.noncentral import noncentral_beta_log_density, noncentral_beta_log_tail
from jstat.special.stirling import shape_divergence, trigamma_excess
from jstat.special.tails import Side


class Beta(Continuous):
    """The beta law, with density x^(a−1) (1 − x)^(b−1) / B(a, b) for `a`, `b` > 0.

    A draw that would round to 0 or 1 is returned as the nearest normal number inside.

    >>> from jstat import dist
    >>> print(f"{dist.Beta(2, 3).cdf(0.5):.6f}")
    0.687500
    """

    a: Array
    b: Array

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(a=a, b=b)

    def _valid(self) -> Array:
        return positive(self.a) & positive(self.b)

    def _support(self) -> Support:
        return 0.0, 1.0

    def _log_prob(self, x: Array) -> Array:
        return beta_log_density(self.a, self.b, beta_point(self.a, self.b, x)) - log(x * (1 - x))

    def _outer_log_prob(self, x: Array) -> Array:
        near, far = jnp.where(x == 0, self.a, self.b), jnp.where(x == 0, self.b, self.a)
        return at_edge((x == 0) | (x == 1), near - 1, log(far))

    def _onset(self, x: Array) -> Array:
        return beta_onset(self.a, self.b, x) - beta_onset(self.b, self.a, 1 - x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return beta_log_tail(self.a, self.b, beta_point(self.a, self.b, x), upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        start = _guess(self.a, self.b, p, upper) * (self.a / self.b)
        odds = positive_quantile(_odds_log_tail, p, upper, start, self.a, self.b)
        odds = jnp.minimum(odds, jnp.finfo(p.dtype).max / 8)
        return jnp.where(
            odds < 1, divide(odds, 1 + odds), 1 - divide(jnp.ones_like(odds), 1 + odds)
        )

    def _mean(self) -> Array:
        return self.a / (self.a + self.b)

    def _variance(self) -> Array:
        return self._mean() * (self.b / (self.a + self.b)) / (self.a + self.b + 1)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return samplers.beta(key, self.a, self.b, shape)

    def _whiten(self, change: Self) -> list[Array]:
        # The information is Σ ψ′(s) ṡ² over s = a, b, less that term for s = a + b. The parts 1/s
        # of ψ′ cancel to the first row, and the rest is factored as it stands.
        a, b, total = self.a, self.b, self.a + self.b
        first, second, both = map(trigamma_excess, (a, b, total))
        swap = a > b  # the pivot is the smaller shape, whose difference does not cancel
        first, second = jnp.where(swap, second, first), jnp.where(swap, first, second)
        u, v = jnp.where(swap, change.b, change.a), jnp.where(swap, change.a, change.b)
        rest = _excess_drop(jnp.where(swap, a, b), jnp.where(swap, b, a))
        return [
            jnp.sqrt(a * (b / total)) * (change.a / a - change.b / b),
            jnp.sqrt(first - both) * (u - both / (first - both) * v),
            jnp.sqrt(rest - both * (both / (first - both))) * v,
        ]

    def _closed_divergence(self, other: Self) -> Array:
        total, other_total = self.a + self.b, other.a + other.b
        divergence = -shape_divergence(total, other_total)
        for mine, theirs in ((self.a, other.a), (self.b, other.b)):
            means = log_ratio(mine, theirs) - log_ratio(total, other_total)
            divergence += theirs * expm1_excess(means) + shape_divergence(mine, theirs)
        return divergence


class F(Continuous):
    """The law of (U / df1) / (V / df2), for independent χ² variables on `df1` and `df2` > 0.

    `df2` may be infinite. With `nc` ≥ 0, U has that noncentrality.

    >>> from jstat import dist
    >>> print(f"{dist.F(3, 10).isf(0.05):.6f}")
    3.708265
    """

    df1: Array
    df2: Array
    nc: Array | None = None

    def __init__(self, df1: ArrayLike, df2: ArrayLike, *, nc: ArrayLike | None = None) -> None:
        super().__init__(df1=df1, df2=df2, **optional(nc=nc))

    @property
    def _shapes(self) -> tuple[Array, ...]:
        """The two gamma shapes, and if noncentral the rate of the Poisson count in the first."""
        return self.df1 / 2, capped(self.df2) / 2, *(() if self.nc is None else (self.nc / 2,))

    @property
    def _rate(self) -> Array:
        return jnp.zeros((), self.df1.dtype) if self.nc is None else self.nc / 2

    def _valid(self) -> Array:
        return positive(self.df1) & (self.df2 > 0) & nonnegative(self._rate)

    def _log_prob(self, x: Array) -> Array:
        density: Any = beta_log_density if self.nc is None else noncentral_beta_log_density
        return density(*self._shapes, log(x)) - log(x)

    def _outer_log_prob(self, x: Array) -> Array:
        return at_edge(x == 0, self.df1 / 2 - 1, -self._rate)

    def _onset(self, x: Array) -> Array:
        (a, b, *_), rate = self._shapes, self._rate
        return jnp.exp(-rate) * onset(a, a * at_zero(x), (rate - 1) * (1 + 1 / b), 1 + 1 / b)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return _f_log_tail(*self._shapes, x, upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        a, b, *_ = self._shapes
        start = (1 + self._rate / a) * _guess(matching_shape(a, self._rate), b, p, upper)
        return positive_quantile(_f_log_tail, p, upper, start, *self._shapes)

    def _mean(self) -> Array:
        a, b, *_ = self._shapes
        return jnp.where(b > 1, (1 + self._rate / a) / (1 - 1 / jnp.where(b > 1, b, 2)), jnp.inf)

    def _variance(self) -> Array:
        a, b, *_ = self._shapes
        finite = jnp.where(b > 2, b, 3)
        spread = 1 / matching_shape(a, self._rate)
        relative = spread + (1 + spread) / (finite - 2)
        value = ((1 + self._rate / a) / (1 - 1 / finite)) ** 2 * relative
        return jnp.where(b > 2, value, jnp.where(b > 1, jnp.inf, jnp.nan))

    def _draw(self, key: Array, shape: Shape) -> Array:
        return samplers.variance_ratio(key, *self._shapes, shape=shape)

    def _whiten(self, change: Self) -> Array:
        return self._summed_whiten(change)


def _f_log_tail(*args: Any) -> Array:
    *shapes, x, upper = args
    tail: Any = beta_log_tail if len(shapes) == 2 else noncentral_beta_log_tail
    return tail(*shapes, log(x), upper)


def _odds_log_tail(a: Array, b: Array, odds: Array, upper: Side) -> Array:
    return beta_log_tail(a, b, log_ratio(odds, a / b), upper)


def _guess(a: Array, b: Array, p: Array, upper: Array) -> Array:
    """Roughly a quantile of F: the deviations of its two logarithms add like normal ones."""
    deviations = gamma_guess(a, p, upper), gamma_guess(b, p, ~upper)
    return jnp.exp(jnp.where(upper, 1, -1) * jnp.hypot(*deviations))


def _excess_drop(large: Array, small: Array) -> Array:
    """g(large) − g(large + small) for g(s) = ψ′(s) − 1/s, which cancels if small ≪ large."""
    share = small / large
    near = share < eps(share, 0.2)
    # Two-point Gaussian quadrature of −g′.
    points = (large + small * (0.5 + side / 12**0.5) for side in (-1, 1))
    slopes = (jax.jvp(trigamma_excess, (s,), (-small / 2 + 0 * s,))[1] for s in points)
    return jnp.where(near, sum(slopes), trigamma_excess(large) - trigamma_excess(large + small))
