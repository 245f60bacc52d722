"""The order of an autoregression, by a criterion on rows that all orders share."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import check_choice
from jstat.core.record import static
from jstat.core.result import Result, deliver
from jstat.core.tables import table
from jstat.inference.criteria import akaike, schwarz
from jstat.inference.estimate import evaluate_after
from jstat.linalg.basis import Frame
from jstat.linalg.joint import Joint
from jstat.regression.data import Data
from jstat.regression.noise import log_precision, noise_fields
from jstat.timeseries.series import Series, check_order


class Orders(Result):
    """The criteria of the orders from 0 to the largest.

    Attributes:
        order: The best. It is −1 after a failure.
        aic: As for a fit with `start=max_order`, `(max_order + 1,)`.
        bic: Likewise.
        criterion: Which of them chose.
    """

    order: Array
    aic: Array
    bic: Array
    criterion: str = static()

    def summary(self) -> str:
        """A row for each order."""
        heading = f"Order by {self.criterion.upper()}"
        if outline := self._outline(heading):
            return outline
        orders = np.arange(len(self.aic))
        columns = {"AIC": self.aic, "BIC": self.bic, "": np.where(orders == self.order, "best", "")}
        return f"{heading}\n\n{table(list(map(str, orders)), columns)}"


def select_order(
    y: ArrayLike,
    max_order: int,
    *,
    u: ArrayLike | None = None,
    criterion: str = "bic",
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Orders:
    """Compare `ar(y, k)`, or `arx(y, u, k, k)`, for k from 0 to `max_order`, in one factorization.

    Every order is fitted to `y[max_order:]`, since likelihoods of different rows do not compare.
    The criteria are differentiable in the data and the weights.

    Args:
        y: The series, `(n,)`.
        max_order: The largest k.
        u: Any input, `(n,)` or `(n, m)`.
        criterion: `"bic"` or `"aic"`.
        intercept: As for `arx`, like the remaining options.

    Raises:
        FitError: With the statuses of `arx` at the largest order.

    >>> import jax, jstat
    >>> y = jstat.timeseries.Process(a=[1.5, -0.7]).sample(jax.random.key(0), 500)
    >>> print(jstat.timeseries.select_order(y, 6).order)
    2
    """
    check_choice("criterion", criterion, ("aic", "bic"))
    k = check_order("max_order", max_order, 1)
    options: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights}
    series = Series.of(y, u, k, 0 if u is None else k, intercept=intercept, **options)
    return deliver(_select_order(series.require(series.width), criterion), check)


@compiled(static_argnums=(1,))
def _select_order(series: Series, criterion: str) -> Orders:
    fields = evaluate_after(lambda series: _by_lag(series).frame(), _formula, series)[0]
    order = jnp.where(fields["diagnosis"].ok, jnp.argmin(fields[criterion]), -1).astype(jnp.int32)
    return Orders(**fields, order=order, criterion=criterion)


def _places(series: Series) -> np.ndarray:
    """The regression's columns of lags, in order of the lag."""
    lags = np.arange(series.na)
    return np.argsort(np.append(lags, np.repeat(lags, series.inputs)), kind="stable")


def _by_lag(series: Series) -> Data:
    data = series.regression()
    return dataclasses.replace(data, X=data.X[:, _places(series)]) if series.inputs else data


def _formula(frame: Frame, series: Series) -> tuple[Any, ...]:
    data, first, stride = _by_lag(series), int(series.intercept), 1 + series.inputs
    (weights, total), nobs = data.shares(), data.nobs()
    joint = Joint.on(frame, data.X, data.y[:, None], weights)
    gains = jnp.append(joint.effects[first:, 0], joint.rest[0]) ** 2
    squares = lax.cumsum(gains, reverse=True)[::stride]
    loglik = noise_fields(squares, 1 / joint.response.scale[0], total, nobs, nobs, None)["loglik"]
    loglik += log_precision(data.weights, data.frequencies())
    count = first + 1 + stride * jnp.arange(len(squares), dtype=nobs.dtype)
    aliased = joint.aliased[np.append(np.arange(first), first + np.argsort(_places(series)))]
    checks = series.value_checks() | series.rank_checks(aliased)
    return checks, {"aic": akaike(loglik, count), "bic": schwarz(loglik, count, nobs)}, None
