"""Choosing a smoothing spline's freedom, by its degrees of freedom or by GCV."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.optim.implicit import implicit
from jstat.regression.noise import is_exact
from jstat.regression.smoothing.series import Layout, Series

# GCV is searched from the straight line to this share of the way to interpolation, in df.
_REACH = 0.99
# The step in log freedom. Each term of GCV is a sigmoid in it, about 4 wide.
_SPACING = 1.25
_AT_AN_END = 1e-3
_MAX_GRID, _MAX_STEPS = 320, 100
# A short series is tried at several freedoms at once, as many as make this many rows.
_ROWS_AT_ONCE, _MAX_AT_ONCE = 2**12, 8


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
    return float(jnp.finfo(like.dtype).max) ** (1 / 3)


def by_df(series: Series, layout: Layout, df: Array) -> Choice:
    """The freedom at which the smoother's trace is `df`."""

    def odds(df: Array) -> Array:
        return jnp.log(jnp.maximum(df - 2, eps(df)) / jnp.maximum(layout.distinct - df, eps(df)))

    def excess(log_freedom: Array) -> Array:
        return odds(_measures(series, jnp.exp(log_freedom))[0]) - odds(df)

    line = _nearly_a_line(series, layout)
    low, high = line + math.log(eps(df)), jnp.full_like(df, math.log(most_freedom(df)))
    # On even x, the df grow as the fourth root of the freedom.
    guess = jnp.clip(line + 7 + 4 * jnp.log(df - 1), low, high)
    bent = (df > 2) & (df < layout.distinct)
    root, found = _root(excess, guess, 0.3, low, jnp.where(bent, high, low), jnp.inf)
    unit = jnp.exp(jnp.where(bent, root, line))
    found = ~bent | (found & (root < high - _AT_AN_END))
    return Choice(jnp.where(bent, unit, 0), unit, df, jnp.array(False), found)


def by_gcv(series: Series, layout: Layout) -> Choice:
    """The freedom with the least GCV: the best of a grid, and then a root of the slope."""

    def criterion(log_freedom: Array) -> Array:
        _, rss, df_resid = _measures(series, jnp.exp(log_freedom))
        return rss / total * (nobs / df_resid) ** 2

    def slope(log_freedom: Array) -> Array:
        return jax.jvp(criterion, (log_freedom,), (jnp.ones_like(log_freedom),))[1]

    nobs, total = jnp.sum(series.counts), jnp.sum(series.weights)
    roughest = by_df(series, layout, 2 + _REACH * (jnp.minimum(layout.distinct, nobs) - 2))
    low = _nearly_a_line(series, layout)
    high = jnp.maximum(jnp.log(roughest.unit), low)
    steps = jnp.clip(jnp.nan_to_num(jnp.ceil((high - low) / _SPACING)), 2, _MAX_GRID - 1)
    spacing = (high - low) / steps
    values = _scan_grid(lambda i: criterion(low + i * spacing), steps, len(series.y))
    place, curvature = _lowest(values)
    start = jnp.where(place == steps, high, low + place * spacing)
    root, found = _root(slope, start, curvature / spacing**2, low, high, spacing / 2)

    straight = is_exact(values[0]) | (root < low + _AT_AN_END) | (roughest.freedom == 0)
    rough = ~straight & (root > high - _AT_AN_END)
    unit = jnp.exp(jnp.select([straight, rough], [low, high], root))
    found = straight | (found & (roughest.found | ~rough))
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
        (edf, rss, df_resid), (_, fall, loss) = jax.jvp(
            lambda ratio: _measures(series, ratio * choice.unit), (ratio,), (jnp.ones_like(ratio),)
        )
        nobs = jnp.sum(series.counts)
        most = jnp.where(nobs < distinct, nobs, distinct)
        at_an_end = jnp.where(choice.freedom == 0, ratio, edf - _REACH * most)
        return jnp.where(choice.stationary, fall - 2 * rss * loss / df_resid, at_an_end)

    ratio = choice.freedom / choice.unit
    return choice.unit * implicit(condition, ratio, None, choice, series, layout.distinct)


@jax.jit
def _measures(series: Series, freedom: Array) -> tuple[Array, Array, Array]:
    fields = series.totals(*series.fitted(series.others(freedom)))
    return fields["edf"], fields["rss"], fields["df_resid"]


def _nearly_a_line(series: Series, layout: Layout) -> Array:
    """A log freedom at which the df are within 0.001 of 2: df − 2 ≤ freedom · Σw · span³ / 48."""
    return -3 - jnp.log(jnp.sum(series.weights)) - 3 * jnp.log(layout.span / layout.x_unit)


def _scan_grid(fn: Callable[[Array], Array], last: Array, rows: int) -> Array:
    """`fn` at 0, 1, …, `last`, and NaN from there on."""
    width = min(max(_ROWS_AT_ONCE // rows, 1), _MAX_AT_ONCE)

    def fill(turn: Array, values: Array) -> Array:
        places = turn * width + jnp.arange(width)
        found = jax.vmap(fn)(jnp.minimum(places, last).astype(last.dtype))
        return values.at[places].set(jnp.where(places <= last, found, jnp.nan), mode="drop")

    blank = jnp.full(_MAX_GRID, jnp.nan, last.dtype)
    return lax.fori_loop(0, last.astype(int) // width + 1, fill, blank)


def _lowest(values: Array) -> tuple[Array, Array]:
    """Where on a grid the least value is, and the curvature, by a parabola through each dip."""
    padded = jnp.pad(values, 1, constant_values=jnp.nan)
    fall, rise = padded[:-2] - values, padded[2:] - values
    curvature = fall + rise
    shift = jnp.where((fall >= 0) & (rise > 0), (fall - rise) / (2 * curvature), 0)
    depth = values - jnp.where(shift == 0, 0, curvature * shift**2 / 2)
    best = jnp.argmin(jnp.where(jnp.isnan(depth), jnp.inf, depth))
    return best + shift[best], curvature[best]


def _root(
    fn: Callable[[Array], Array], start: Array, rate: Any, low: Array, high: Array, longest: Any
) -> tuple[Array, Array]:
    """Where `fn` rises through 0, or the end of the bracket beyond which it does; and if found.

    Secant steps, the first at the given `rate`, give way to bisection if they leave the bracket or
    stop shrinking. None is longer than `longest`, which keeps to the root nearest the start.
    """
    tolerance = eps(start, 0.7) + eps(start) * jnp.maximum(jnp.abs(low), jnp.abs(high))

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, last, before, stride, low, high, turns = state
        value = fn(x)
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        step = -value / jnp.where(turns == 0, rate, (value - before) / (x - last))
        inside = (low <= x + step) & (x + step <= high) & (jnp.abs(step) < stride / 2)
        new = jnp.where(value == 0, x, jnp.where(inside, x + step, (low + high) / 2))
        new = jnp.clip(new, x - longest, x + longest)
        stride = jnp.where(turns == 0, jnp.inf, jnp.abs(x - last))
        return jnp.where(jnp.isnan(value), value, new), x, value, stride, low, high, turns + 1

    def moving(state: tuple[Array, ...]) -> Array:
        return (jnp.abs(state[0] - state[1]) > tolerance) & (state[-1] < _MAX_STEPS)

    far = jnp.full_like(start, jnp.inf)
    state = start, jnp.where(high > low, far, start), far, far, low, high, jnp.array(0)
    x, last, *_ = lax.while_loop(moving, advance, state)
    return x, jnp.abs(x - last) <= tolerance
