"""The cubic smoothing spline."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numbers, check_per_row, check_vector
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import non_finite, weight_checks
from jstat.regression.data import Data
from jstat.regression.smoother import smoother_fields
from jstat.regression.smoothing import choice
from jstat.regression.smoothing.fit import Curve, SplineFit
from jstat.regression.smoothing.series import Layout, Series

_ONE_X = Fault(
    Status.RANK_DEFICIENT, "x needs at least two different values in rows of positive weight."
)
_BAD_PENALTY = Fault(
    Status.INVALID_INPUT, "penalty must be positive. To interpolate, give a very small one."
)
_BAD_DF = Fault(
    Status.INVALID_INPUT,
    "df must be at least 2, for a straight line, and less than the number of different x.",
)
_TWO_ROWS = Fault(
    Status.DEGENERATE, "A smoothing spline needs more than two rows, counting freq_weights."
)
_SATURATED = Fault(
    Status.DEGENERATE,
    "The spline has as many degrees of freedom as there are rows, counting freq_weights, which "
    "leaves none to estimate the noise. Get more rows or smooth more.",
)
_NOT_FOUND = Fault(
    Status.NOT_CONVERGED,
    "No penalty that this dtype can hold gives the df, or lets GCV search its whole range. Some x "
    "are too close, or some weights too small. Use float64, or give a penalty or a smaller df.",
)
_OUT_OF_RANGE = Fault(
    Status.INVALID_INPUT,
    "The penalty is too small or too large for this dtype, beside the cube of the gaps in x. "
    "Rescale x, change the penalty, or use float64.",
)


def smoothing_spline(
    x: ArrayLike,
    y: ArrayLike,
    penalty: ArrayLike | None = None,
    *,
    df: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> SplineFit:
    """Minimize Σ w (y − f(x))² + λ ∫ f″², by the natural cubic spline with a knot at each x.

    With neither `penalty` nor `df`, λ is the minimum of GCV, between the straight line and 99% of
    the way to interpolation, in degrees of freedom. A minimum at an end sets `boundary`. Of several
    it is the lowest, where none counts as less than 3/4 of its leave-one-out error.
    After a sort, time and memory are O(n).

    Every estimate is differentiable in `x`, `y`, both kinds of weight, `penalty` and `df`. The
    derivatives follow a λ that was chosen, by `df` or by GCV, as it moves with the data.

    Args:
        x: The positions, `(n,)`, in any order and with any ties. Integers count as float64.
        y: The response, `(n,)`.
        penalty: λ > 0, which is SciPy's `lam`. Infinity gives the least-squares line.
        df: The trace of the smoother matrix, from 2 up to, but not, the number of different x.
        weights: Precisions, `(n,)`: a row's variance is σ² / weight.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` if x is constant,
            `DEGENERATE` if there are no residual degrees of freedom, or `NOT_CONVERGED`.

    >>> import jstat
    >>> fit = jstat.smoothing_spline([0, 1, 2, 3, 4], [0, 1, 0, 1, 0], penalty=1)
    >>> print((23 * fit.predict([0, 1, 2])).round(6))
    [ 6. 11. 12.]
    """
    if penalty is not None and df is not None:
        raise ValueError("penalty and df each fix the smoothness. Give only one.")
    if x is None or y is None:
        raise ValueError(f"{'x' if x is None else 'y'} must be an array, not None.")
    (x,) = as_floats(x=x)  # or integer times would be rounded to a float32 y's precision
    x, y, weights, freq_weights = as_floats(x=x, y=y, weights=weights, freq_weights=freq_weights)
    check_vector("x", x)
    check_per_row(len(x), {"y": y, "weights": weights, "freq_weights": freq_weights})
    data = Data(x[:, None], y, weights, freq_weights, None, None, None, True, False)
    penalty = None if penalty is None else as_numbers(x.dtype, penalty=penalty)[0]
    df = None if df is None else as_numbers(x.dtype, df=df)[0]
    return deliver(_smoothing_spline(_Problem(data, penalty, df)), check)


class _Problem(NamedTuple):
    data: Data
    penalty: Array | None
    df: Array | None


@compiled()
def _smoothing_spline(problem: _Problem) -> SplineFit:
    diagnosis, estimates, (_, chosen) = estimate(_solve, _formula, problem)
    how = "penalty" if chosen is None else "GCV" if problem.df is None else "df"
    boundary = diagnosis.ok & (how == "GCV" and ~chosen.stationary)
    return SplineFit(diagnosis=diagnosis, **estimates, boundary=boundary, chosen_by=how)


def _solve(problem: _Problem) -> Solved:
    data, penalty, df = problem
    layout = Layout.of(data)
    series = Series.of(data, layout)
    checks = weight_checks(weights=data.weights, freq_weights=data.freq_weights)
    for name, values in (("x", data.X[:, 0]), ("y", data.y)):
        checks[non_finite(name)] = jnp.any((data.row_weights() != 0) & ~jnp.isfinite(values))
    checks |= {_ONE_X: layout.distinct < 2, _TWO_ROWS: data.nobs() <= 2}

    if penalty is not None:
        chosen, freedom = None, layout.reciprocal(penalty)
        checks[_BAD_PENALTY] = ~(penalty > 0)
    else:
        chosen = choice.by_gcv(series, layout) if df is None else choice.by_df(series, layout, df)
        if df is not None:
            checks[_BAD_DF] = ~((df == 2) | ((df > 2) & (df < layout.distinct)))
        freedom, checks[_NOT_FOUND] = chosen.freedom, ~chosen.found

    found = _estimates(problem, layout, series, freedom)
    held = (freedom == 0) | ((found["penalty"] > 0) & (found["penalty"] < jnp.inf))
    computed = jnp.isfinite(found["edf"] + found["sigma"]) | (found["df_resid"] <= 0)
    checks[_OUT_OF_RANGE] = ~(held & computed & (freedom <= choice.most_freedom(freedom)))
    checks[_SATURATED] = found["df_resid"] <= 0
    return Solved(diagnose(checks), found, (layout, chosen))


def _formula(problem: _Problem, constants: tuple[Layout, Any]) -> dict[str, Any]:
    layout, chosen = constants
    series = Series.of(problem.data, layout)
    if problem.penalty is not None:
        freedom = layout.reciprocal(problem.penalty)
    elif problem.df is not None:
        freedom = choice.following_df(chosen, series, problem.df)
    else:
        freedom = choice.following_gcv(chosen, series, layout)
    return _estimates(problem, layout, series, freedom)


def _estimates(problem: _Problem, layout: Layout, series: Series, freedom: Array) -> dict[str, Any]:
    others = series.others(freedom)
    residuals, leverage, room = series.fitted(others)
    fields = smoother_fields(residuals, leverage, series.counts, series.precisions, room=room)
    fields |= series.totals(residuals, leverage, room)
    sigma = series.unit * safe_sqrt(fields["rss"] / fields["df_resid"])
    scales = jnp.stack([freedom, layout.x_unit, series.center, series.unit, sigma])
    penalty = problem.penalty
    if penalty is None:
        bent = freedom != 0
        penalty = jnp.where(bent, layout.reciprocal(jnp.where(bent, freedom, 1)), jnp.inf)
    # The unit of the weights cancels from the log-likelihood.
    unit = series.unit * jnp.sqrt(layout.weight_unit)
    return fields | {
        "rss": fields["rss"] * unit * unit,
        "loo": fields["loo"] * unit * unit,
        "loglik": fields["loglik"] - fields["nobs"] * jnp.log(series.unit),
        "penalty": penalty,
        "sigma": sigma * jnp.sqrt(layout.weight_unit),
        "curve": Curve(series.knots, series.sides(others), scales),
    }
