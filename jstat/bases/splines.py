"""B-splines."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.bases.columns import arguments, tabulate
from jstat.core.compilation import compiled
from jstat.core.inputs import check_choice
from jstat.core.result import Value, deliver
from jstat.core.status import Fault, Status

_UNSORTED = Fault(Status.INVALID_INPUT, "knots must be finite and in increasing order.")
_REPEATED = Fault(
    Status.INVALID_INPUT,
    "knots repeats a value too often. Give each end once, and an interior knot at most degree + 1 "
    "times.",
)
_OUTSIDE = Fault(
    Status.INVALID_INPUT,
    'x has a value outside the knots. Widen the knots, or pass outside="extrapolate".',
)


def bspline(
    x: ArrayLike,
    knots: ArrayLike,
    *,
    degree: int = 3,
    derivative: int = 0,
    outside: str = "fail",
    constant: bool = False,
    check: bool = True,
) -> Array:
    """The B-splines on K intervals: K + `degree` of them, or K if periodic, less the first.

    All of them sum to 1, so the first is left out for the intercept to stand in. Each interval
    holds its left knot, and the last one both. They are differentiable in `x` and `knots`.

    Args:
        x: The positions, of any shape. NaN gives a row of NaN.
        knots: The K + 1 ends of the intervals, in order. Give the two outer ones once each. Each
            repeat of an interior knot gives up one continuous derivative there.
        degree: The degree of the pieces.
        derivative: The order of the derivative in x to return.
        outside: What to do beyond the outer knots: `"fail"`, `"extrapolate"` the end pieces, or be
            `"periodic"`, which also joins the two ends smoothly.
        constant: Whether to keep the first B-spline, for a fit with no intercept.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise an x beyond the knots
            gives a row of NaN, and bad knots give all NaN.

    Raises:
        FitError: With status `INVALID_INPUT`.

    >>> from jstat import bases
    >>> print((6 * bases.bspline(3, range(7), constant=True)).round(6))
    [0. 0. 0. 1. 4. 1. 0. 0. 0.]
    """
    x, breaks = arguments(x, "knots", knots, constant, degree=degree, derivative=derivative)
    check_choice("outside", outside, ("fail", "extrapolate", "periodic"))
    if breaks.ndim != 1 or len(breaks) < 2:
        raise ValueError(
            f"knots must be a vector that holds both ends, but has shape {breaks.shape}. "
            "For evenly spaced ones, pass numpy.linspace(low, high, count)."
        )
    found = _bspline(x, breaks, int(degree), int(derivative), outside, constant)
    return deliver(found, check).value


@compiled(static_argnums=(2, 3, 4, 5))
def _bspline(
    x: Array, knots: Array, degree: int, derivative: int, outside: str, constant: bool
) -> Value:
    gaps = jnp.diff(knots)
    unsorted = ~jnp.all((gaps >= 0) & (gaps < jnp.inf))
    repeated = jnp.any(knots[degree + 1 :] == knots[: -degree - 1])
    repeated |= (gaps[0] == 0) | (gaps[-1] == 0)
    beyond = (outside == "fail") & ((x < knots[0]) | (x > knots[-1]))
    checks = {_UNSORTED: unsorted, _REPEATED: repeated, _OUTSIDE: jnp.any(beyond)}

    def row(x: Array, knots: Array) -> Array:
        return _row(x, knots, degree, outside == "periodic")

    return tabulate(row, x, knots, checks, ~(unsorted | repeated | beyond), derivative, constant)


def _row(x: Array, knots: Array, degree: int, periodic: bool) -> Array:
    """The Cox-de Boor recursion, on only those B-splines that are not 0 at x."""
    intervals = len(knots) - 1
    places = jnp.arange(-degree, intervals + degree + 1)
    if periodic:
        period = knots[-1] - knots[0]
        x -= period * lax.stop_gradient(jnp.floor((x - knots[0]) / period))
        extended = knots[places % intervals] + period * (places // intervals).astype(x.dtype)
    else:
        extended = knots[jnp.clip(places, 0, intervals)]
    first = jnp.sum(knots[1:-1] <= x)
    near = [extended[first + j] for j in range(2 * degree + 1)]

    values = [jnp.ones_like(x)]
    for order in range(1, degree + 1):
        raised = [jnp.zeros_like(x)]
        for j, value in enumerate(values):
            low, high = near[degree + 1 + j - order], near[degree + 1 + j]
            share = value / (high - low)
            raised[-1] += share * (high - x)
            raised.append(share * (x - low))
        values = raised

    columns = jnp.arange(intervals if periodic else intervals + degree)
    offsets = columns - first
    if periodic:  # with few intervals, several of the values fall in one column
        offsets = jnp.where(offsets < 0, offsets + intervals, offsets)
    terms = (jnp.where(offsets == j % len(columns), v, 0) for j, v in enumerate(values))
    return sum(terms, start=jnp.zeros_like(columns, x.dtype))
