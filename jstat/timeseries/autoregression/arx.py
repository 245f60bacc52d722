"""Autoregressions, with and without inputs."""

from typing import Any

from jax.typing import ArrayLike

from jstat.core.inputs import as_floats, check_choice
from jstat.core.result import deliver
from jstat.timeseries.autoregression.instruments import instrumental
from jstat.timeseries.autoregression.squares import conditional
from jstat.timeseries.autoregression.yule_walker import yule_walker
from jstat.timeseries.fit import AutoregressionFit
from jstat.timeseries.series import Series, as_inputs, check_order


def ar(
    y: ArrayLike,
    order: int,
    *,
    method: str = "least-squares",
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    start: int | None = None,
    check: bool = True,
) -> AutoregressionFit:
    """Fit y(t) = intercept + Σ aₖ y(t − k) + w(t), with white noise w.

    Least squares is `arx` with no input. Yule-Walker runs `timeseries.levinson` on the sample
    autocovariances. Its fit is always stable, but is the more biased near a unit root. It has
    `nobs` = n and `loglik` = −n (log 2πσ² + 1) / 2. Both are differentiable in the data.

    Args:
        y: The series, `(n,)`.
        order: The number of lags, which may be 0.
        method: `"least-squares"` or `"yule-walker"`, which takes no weights or `start`.
        intercept: As for `arx`, like the remaining options.

    Raises:
        FitError: With the statuses of `arx`, or for Yule-Walker on a constant y, `DEGENERATE`.

    >>> import jstat
    >>> fit = jstat.ar([1, 3, 2, 5, 4, 6, 5, 8], 1)
    >>> print(fit.params.round(3), fit.stable)
    [2.721 0.537] True
    """
    check_choice("method", method, ("least-squares", "yule-walker"))
    options: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights, "start": start}
    series = Series.of(y, None, check_order("order", order), 0, intercept=intercept, **options)
    if method == "least-squares":
        return deliver(conditional(series.require(series.width)), check)
    if any(value is not None for value in options.values()):
        raise ValueError("weights, freq_weights and start are for the rows of least squares only.")
    return deliver(yule_walker(series.require(series.width)), check)


def arx(
    y: ArrayLike,
    u: ArrayLike,
    na: int,
    nb: int,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    start: int | None = None,
    instruments: ArrayLike | str | None = None,
    check: bool = True,
) -> Any:
    """Fit y(t) = intercept + Σ aₖ y(t − k) + Σ bₖ u(t − k) + w(t), over k from 1.

    Least squares on the N rows Φ of lags gives σ² = RSS / N and the covariance σ² (ΦᵀΦ)⁻¹. It is
    biased unless w is white. Instruments are consistent for coloured noise too, and their
    covariance allows for the colour. Every estimate is differentiable in the data and the weights.

    Args:
        y: The series, `(n,)`.
        u: The input, `(n,)`, or m of them, `(n, m)`.
        na: The number of lags of y.
        nb: The number of lags of each input.
        intercept: Whether to fit an intercept, as the first of the parameters.
        weights: Precisions, `(n,)`: w(t) has the variance σ² / weight.
        freq_weights: How often the row of each time counts, `(n,)`. A value that only rows of
            weight 0 use may be NaN.
        start: The first t to fit, by default max(na, nb). Give fits the same to compare them.
        instruments: `"inputs"` for u(t − 1) to u(t − na − nb), which must not be fed back from y.
            Or a matrix, `(n, k)`, whose row t goes with y(t). They take no weights.

    Returns:
        A fit with `process`, `stable`, `residuals`, `forecast` and `ljung_box`. With instruments it
        has no likelihood.

    Raises:
        ValueError: If the series is too short for its order.
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `RANK_DEFICIENT`, as for an input
            that does not excite the model.

    >>> import jstat
    >>> y, u = [0, 2, 1, 0.5, 2.25, 3.125], [1, 0, 0, 1, 1, 0]
    >>> print(jstat.arx(y, u, 1, 1, intercept=False).params.round(6))
    [0.5 2. ]
    """
    na, nb = check_order("na", na), check_order("nb", nb)
    if instruments is None:
        options: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights, "start": start}
        series = Series.of(y, u, na, nb, intercept=intercept, **options)
        return deliver(conditional(series.require(series.width)), check)
    if weights is not None or freq_weights is not None:
        raise ValueError(
            "instruments take no weights: the noise's colour needs an unbroken record."
        )
    given: Any = None
    if isinstance(instruments, str):
        check_choice("instruments", instruments, ("inputs",))
        check_order("nb", nb, 1)
        start = check_order("start", na + nb if start is None else start, na + nb)
    else:
        y, u, given = as_floats(y=y, u=u, instruments=instruments)
    series = Series.of(y, u, na, nb, intercept=intercept, start=start)
    count = (na + nb) * series.inputs
    if given is not None:
        given = as_inputs("instruments", given, len(series.y))
        if (count := given.shape[1]) < (least := series.width - series.intercept):
            raise ValueError(
                f"instruments needs {least} columns, one for each a and b, not {count}."
            )
    series.require(series.width, count + series.intercept + 1)
    return deliver(instrumental(series, given), check)
