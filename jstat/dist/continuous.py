"""Continuous laws."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.law import Law, positive
from jstat.dist.quantiles import follow_gamma_shape, gamma_quantile, student_quantile
from jstat.special.elementary import divide, log, polynomial
from jstat.special.stirling import LOG_SQRT_2PI, log_poisson_term, trigamma_excess
from jstat.special.tails import gamma_tail, student_log_density, student_log_tail


class Normal(Law):
    """The normal law with mean `loc` and standard deviation `scale` > 0.

    >>> from jstat import dist
    >>> print(f"{dist.Normal(0, 1).isf(0.025):.6f}")
    1.959964
    """

    loc: Array
    scale: Array

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _valid(self) -> Array:
        return jnp.isfinite(self.loc) & positive(self.scale)

    def _log_prob(self, x: Array) -> Array:
        return -0.5 * divide(x - self.loc, self.scale) ** 2 - log(self.scale) - LOG_SQRT_2PI

    def _tail(self, x: Array, upper: bool) -> Array:
        return ndtr(divide(self.loc - x if upper else x - self.loc, self.scale))

    def _quantile(self, p: Array, upper: bool) -> Array:
        return self.loc + self.scale * (-ndtri(p) if upper else ndtri(p))

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return self.scale**2

    def _draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.loc + self.scale * samplers.normal(key, shape, self.loc.dtype)

    def _whiten(self, change: Self) -> list[Array]:
        return [divide(change.loc, self.scale), 2**0.5 * divide(change.scale, self.scale)]


class Uniform(Law):
    """The uniform law between `low` and `high` > `low`.

    >>> from jstat import dist
    >>> print(dist.Uniform(2, 6).cdf(3))
    0.25
    """

    low: Array
    high: Array

    def __init__(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> None:
        super().__init__(low=low, high=high)

    def _valid(self) -> Array:
        return positive(self.high - self.low)

    def _log_prob(self, x: Array) -> Array:
        return jnp.where((x >= self.low) & (x <= self.high), -log(self.high - self.low), -jnp.inf)

    def _tail(self, x: Array, upper: bool) -> Array:
        share = divide(self.high - x if upper else x - self.low, self.high - self.low)
        return jnp.where(share < 0, 0, jnp.where(share > 1, 1, share))

    def _quantile(self, p: Array, upper: bool) -> Array:
        span = p * (self.high - self.low)
        return self.high - span if upper else self.low + span

    def _mean(self) -> Array:
        return (self.low + self.high) / 2

    def _variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12

    def _draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self._quantile(samplers.uniform(key, shape, self.low.dtype), upper=False)

    def _whiten(self, change: Self) -> list[Array]:
        return [jnp.where((change.low == 0) & (change.high == 0), 0 * self.low, jnp.nan)]


class Gamma(Law):
    """The gamma law, with density x^(a−1) e^(−x/b) / (bᵃ Γ(a)) for `shape` a and `scale` b.

    A draw too small for the dtype is returned as its smallest positive normal number.

    >>> from jstat import dist
    >>> print(f"{dist.Gamma(5, 2).isf(0.05):.6f}")  # χ² with 10 degrees of freedom
    18.307038
    """

    shape: Array
    scale: Array

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape=shape, scale=scale)

    def _valid(self) -> Array:
        return positive(self.shape) & positive(self.scale)

    def _log_prob(self, x: Array) -> Array:
        inside = jnp.where(positive(x), x, self.scale)
        value = log_poisson_term(self.shape, divide(inside, self.scale)) + log(self.shape) - log(inside)
        exponential = -divide(jnp.where(x == 0, x, 0), self.scale) - log(self.scale)
        at_zero = jnp.where(self.shape == 1, exponential, jnp.where(self.shape < 1, jnp.inf, -jnp.inf))
        return jnp.where(positive(x), value, jnp.where(x == 0, at_zero, -jnp.inf))

    def _tail(self, x: Array, upper: bool) -> Array:
        return gamma_tail(self.shape, divide(x, self.scale), upper)

    def _quantile(self, p: Array, upper: bool) -> Array:
        tail, upper_side = _smaller_tail(p, upper)
        x = gamma_quantile(self.shape, jnp.where(tail > 0, tail, 0.5), upper_side)
        return jnp.where(tail > 0, self.scale * x, jnp.where(upper_side, jnp.inf, 0))

    def _mean(self) -> Array:
        return self.shape * self.scale

    def _variance(self) -> Array:
        return self.shape * self.scale**2

    def _draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        base, log_factor = _gamma_factors(key, self.shape, shape)
        return jnp.maximum(self.scale * base * jnp.exp(log_factor), jnp.finfo(base.dtype).tiny)

    def _whiten(self, change: Self) -> list[Array]:
        relative_mean = change.shape / self.shape + divide(change.scale, self.scale)
        return [
            jnp.sqrt(self.shape) * relative_mean,
            jnp.sqrt(trigamma_excess(self.shape)) * change.shape,
        ]


class StudentT(Law):
    """The law of `loc + scale · T`, where T is Student's t on `df` > 0 degrees of freedom.

    `df` may be fractional or infinite.

    >>> from jstat import dist
    >>> print(f"{dist.StudentT(9).isf(0.025):.6f}")
    2.262157
    """

    df: Array
    loc: Array
    scale: Array

    def __init__(self, df: ArrayLike, *, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(df=df, loc=loc, scale=scale)

    @property
    def _df(self) -> Array:
        """`df`, capped where the law is normal to the last digit."""
        return jnp.minimum(self.df, eps(self.df, -2))

    def _valid(self) -> Array:
        return (self.df > 0) & jnp.isfinite(self.loc) & positive(self.scale)

    def _log_prob(self, x: Array) -> Array:
        return student_log_density(self._df, divide(x - self.loc, self.scale)) - log(self.scale)

    def _tail(self, x: Array, upper: bool) -> Array:
        t = divide(x - self.loc if upper else self.loc - x, self.scale)
        size = jnp.where(jnp.isfinite(t), jnp.where(t >= 0, t, -t), 0)
        tail = jnp.where(jnp.isfinite(t), jnp.exp(student_log_tail(self._df, size)), 0)
        return jnp.where(t >= 0, tail, 1 - tail)

    def _quantile(self, p: Array, upper: bool) -> Array:
        tail, upper_side = _smaller_tail(p, upper)
        t = jnp.where(tail > 0, student_quantile(self._df, jnp.where(tail > 0, tail, 0.5)), jnp.inf)
        return self.loc + self.scale * jnp.where(upper_side, t, -t)

    def _mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def _variance(self) -> Array:
        missing = jnp.where(self.df > 1, jnp.inf, jnp.nan)
        return jnp.where(self.df > 2, self.scale**2 / (1 - 2 / self.df), missing)

    def _draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        first, second = jax.random.split(key)
        base, log_factor = _gamma_factors(first, self._df / 2, shape)
        spread = jnp.sqrt(self._df / (2 * base)) * jnp.exp(-log_factor / 2)
        return self.loc + self.scale * spread * samplers.normal(second, shape, base.dtype)

    def _whiten(self, change: Self) -> list[Array]:
        df = self._df
        return [
            jnp.sqrt((df + 1) / (df + 3)) * divide(change.loc, self.scale),
            jnp.sqrt(2 * df / (df + 3)) * (divide(change.scale, self.scale) - change.df / (df * (df + 1))),
            _root_df_information(df) * change.df,
        ]


def _smaller_tail(p: Array, upper: bool) -> tuple[Array, Array]:
    """The same point, given by a tail of at most ½, and whether that tail is the upper one."""
    return jnp.where(p > 0.5, 1 - p, p), (p > 0.5) != upper


def _gamma_factors(key: Array, a: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """A Gamma(a, 1) draw as `base · exp(log_factor)`, since for a small `a` it underflows."""
    first, second = jax.random.split(key)
    raised = jnp.where(a < 1, a + 1, a)
    base = follow_gamma_shape(samplers.gamma(first, lax.stop_gradient(raised), shape), raised)
    return base, log(samplers.uniform(second, shape, a.dtype)) * jnp.where(a < 1, 1 / a, 0)


def _root_df_information(df: Array) -> Array:
    """The root of the information on ν when the scale is unknown.

    That information is (ψ′(ν/2) − ψ′((ν + 1)/2))/4 − (ν + 3)/(2ν(ν + 1)²), which cancels to
    1.5/ν⁴. So it is summed by its recurrence, and then by its asymptotic series.
    """
    series = (1.5, -3, 3.5, -3, 5.5, -15, 7.5, 69, 9.5, -1047, 11.5, 19101, 13.5, -464799)
    total = (df / (df + 40)) ** 4 * polynomial(series, 1 / (df + 40))
    for v in (df + step for step in range(0, 40, 2)):
        total += (df / v) ** 2 * (df / (v + 3)) ** 2 * (6 / (v + 1) + 6 / (v + 2))
    return jnp.sqrt(total) / df**2
