"""Choosing a smoothing spline's freedom, by its degrees of freedom or by GCV."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.optim.implicit import implicit
from jstat.regression.noise import is_exact
from jstat.regression.smoothing import search
from jstat.regression.smoothing.series import Layout, Series

# GCV is searched from the straight line to this share of the way to interpolation, in df.
_REACH = 0.99
# GCV stands in for the leave-one-out error, and falls far below it where a few rows hold all the
# residual df. So in choosing among minima, none counts as less than this share of that error.
_TRUST = 0.75
# A log freedom that is this near an end of its range is taken to be at it.
_AT_AN_END = 1e-3


class Choice(NamedTuple):
    """A freedom and how it was found.

    Attributes:
        freedom: The freedom.
        unit: The freedom, or if that is 0, one that makes the spline nearly a line.
        df: The degrees of freedom that it has, if it is not `stationary`.
        stationary: Whether it is a minimum of GCV inside the range.
        found: Whether the search succeeded.
    """

    freedom: Array
    unit: Array
    df: Array
    stationary: Array
    found: Array


def most_freedom(like: Array) -> float:
    """The freedom beyond which the evidence may underflow."""
    return float(jnp.finfo(like.dtype).max) ** 0.45


def by_df(series: Series, layout: Layout, df: Array) -> Choice:
    """The freedom at which the smoother's trace is `df`."""

    def odds(df: Array) -> Array:
        return jnp.log(jnp.maximum(df - 2, eps(df)) / jnp.maximum(layout.distinct - df, eps(df)))

    def excess(log_freedom: Array) -> tuple[Array, Array]:
        edf = _measures(series, jnp.exp(log_freedom))[0]
        return edf, odds(edf) - odds(df)

    line = _nearly_a_line(series, layout)
    low, high = line + math.log(eps(df)), jnp.full_like(df, math.log(most_freedom(df)))
    # On even x, the df grow as the fourth root of the freedom.
    guess = jnp.clip(line + 7 + 4 * jnp.log(df - 1), low, high)
    bent = (df > 2) & (df < layout.distinct)
    root, _, found = search.root(excess, guess, 0.3, (low, jnp.where(bent, high, low)))
    unit = jnp.exp(jnp.where(bent, root, line))
    found = ~bent | (found & (root < high - _AT_AN_END))
    return Choice(jnp.where(bent, unit, 0), unit, df, jnp.array(False), found)


def by_gcv(series: Series, layout: Layout) -> Choice:
    """The freedom with the least GCV, between the line and near interpolation."""

    def criterion(log_freedom: Array) -> tuple[Array, Array]:
        _, rss, df_resid, deleted = _measures(series, jnp.exp(log_freedom))
        gcv = rss / total * (nobs / df_resid) ** 2
        return jnp.maximum(gcv, _TRUST * deleted / total), gcv

    nobs, total = jnp.sum(series.counts), jnp.sum(series.weights)
    roughest = by_df(series, layout, 2 + _REACH * (jnp.minimum(layout.distinct, nobs) - 2))
    low = _nearly_a_line(series, layout)
    high = jnp.maximum(jnp.log(roughest.unit), low)
    three_rows = (nobs == 3) & (layout.distinct == 3)
    root, least, found = search.minimum(criterion, low, high, is_exact)
    # There is nothing to choose if a line fits exactly, on two x, or on three rows: GCV is flat.
    settled = (least == -jnp.inf) | (roughest.freedom == 0) | three_rows
    straight = settled | (root < low + _AT_AN_END)
    rough = ~straight & (root > high - _AT_AN_END)
    unit = jnp.exp(jnp.select([straight, rough], [low, high], root))
    found = settled | (found & roughest.found)
    df = jnp.where(straight, 2, roughest.df)
    return Choice(jnp.where(straight, 0, unit), unit, df, ~straight & ~rough, found)


def following_df(choice: Choice, series: Series, df: Array) -> Array:
    """The chosen freedom, as a smooth function of the series and of its `df`."""

    def condition(ratio: Array, unit: Array, series: Series, df: Array) -> Array:
        return _measures(series, ratio * unit)[0] - df

    ratio = choice.freedom / choice.unit
    return choice.unit * implicit(condition, ratio, None, choice.unit, series, df)


def following_gcv(choice: Choice, series: Series, layout: Layout) -> Array:
    """The chosen freedom, as a smooth function of the series. At either end, it stays there."""

    def condition(ratio: Array, choice: Choice, series: Series, distinct: Array) -> Array:
        (edf, rss, df_resid, _), (_, fall, loss, _) = jax.jvp(
            lambda ratio: _measures(series, ratio * choice.unit), (ratio,), (jnp.ones_like(ratio),)
        )
        nobs = jnp.sum(series.counts)
        most = jnp.where(nobs < distinct, nobs, distinct)
        at_an_end = jnp.where(choice.freedom == 0, ratio, edf - _REACH * most)
        return jnp.where(choice.stationary, fall - 2 * rss * loss / df_resid, at_an_end)

    ratio = choice.freedom / choice.unit
    return choice.unit * implicit(condition, ratio, None, choice, series, layout.distinct)


@jax.jit
def _measures(series: Series, freedom: Array) -> tuple[Array, Array, Array, Array]:
    """`edf`, `rss`, `df_resid`, and the sum of the squared leave-one-out errors."""
    residuals, leverage, room = series.fitted(series.others(freedom))
    fields = series.totals(residuals, leverage, room)
    deleted = series.weights @ (residuals / jnp.where(room > 0, room, 1)) ** 2
    return fields["edf"], fields["rss"], fields["df_resid"], deleted


def _nearly_a_line(series: Series, layout: Layout) -> Array:
    """A log freedom at which the df are within 0.001 of 2: df − 2 ≤ freedom · Σw · span³ / 48."""
    return -3 - jnp.log(jnp.sum(series.weights)) - 3 * jnp.log(layout.span / layout.x_unit)
