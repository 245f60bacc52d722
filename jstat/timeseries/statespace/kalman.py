"""The Kalman filter, and the smoother and forecasts that follow from it."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import check_count
from jstat.core.result import Result, deliver, over_batch
from jstat.core.tables import entry_names, number, table
from jstat.dist.parameters import as_float
from jstat.timeseries.statespace.model import StateSpace
from jstat.timeseries.statespace.moments import filtering
from jstat.timeseries.statespace.running import run
from jstat.timeseries.statespace.smoother import smoothing


class Smoothed(NamedTuple):
    """The `mean` `(n, m)` and `cov` `(n, m, m)` of each state, given the whole series."""

    mean: Array
    cov: Array


class Forecast(NamedTuple):
    """The law of the next h steps.

    Attributes:
        mean: That of the observations, `(h, p)`.
        cov: `(h, p, p)`.
        state_mean: `(h, m)`.
        state_cov: `(h, m, m)`.
    """

    mean: Array
    cov: Array
    state_mean: Array
    state_cov: Array


class Filtered(Result):
    """What each step of a series says about the state.

    What a diffuse start has left undetermined so far has an infinite variance, and NaN for its
    mean, covariances, innovation and gain.

    Attributes:
        filtered_mean: E x(t) given y up to t, `(n, m)`.
        filtered_cov: `(n, m, m)`.
        predicted_mean: E x(t) given y before t, `(n, m)`.
        predicted_cov: `(n, m, m)`.
        fitted: E y(t) given y before t, `(n, p)`.
        innovations: y − `fitted`, `(n, p)`, which is NaN where y is missing.
        innovation_cov: `(n, p, p)`, for missing entries too.
        gains: K, `(n, m, p)`, with `filtered_mean` = `predicted_mean` + K `innovations`. The column
            of a missing entry is 0.
        loglik: The log-likelihood.
        model: The model.
        y: The series, `(n, p)`.
    """

    filtered_mean: Array
    filtered_cov: Array
    predicted_mean: Array
    predicted_cov: Array
    fitted: Array
    innovations: Array
    innovation_cov: Array
    gains: Array
    loglik: Array
    model: StateSpace
    y: Array

    def smooth(self) -> Smoothed:
        """The states given the whole series."""
        return _smooth(self)

    def forecast(self, steps: int) -> Forecast:
        """The next `steps` steps of a model that does not vary in time."""
        check_count("steps", steps)
        return _forecast(self, int(steps))

    def summary(self) -> str:
        """The log-likelihood, and a table of the last filtered state."""
        if outline := self._outline("Kalman filter"):
            return outline
        mean, std = self.filtered_mean[-1], jnp.sqrt(jnp.diagonal(self.filtered_cov[-1]))
        rows = table(entry_names(mean, "x"), {"last state": mean, "std. deviation": std})
        title = f"Kalman filter: {len(self.y):,} steps, log-likelihood {number(self.loglik)}"
        return f"{title}\n\n{rows}"


def kalman_filter(model: StateSpace, y: ArrayLike, *, check: bool = True) -> Filtered:
    """Track the hidden state of a linear Gaussian model through a series.

    It is a square-root filter, so covariances stay positive semidefinite in any precision. All
    results are differentiable in `y` and in the model's arrays, also at a variance of 0. For the
    likelihood alone, `model.log_prob(y)` is faster.

    Args:
        model: A `jstat.timeseries.StateSpace`.
        y: The series, `(n,)` or `(n, p)`, with NaN for a missing entry.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`; `NOT_POSITIVE_DEFINITE` for an invalid covariance or a
            singular innovation; `INVALID_INPUT` for a stationary start that does not exist;
            `RANK_DEFICIENT` for a diffuse state that stays undetermined; or `DEGENERATE` on
            overflow.

    >>> import jstat
    >>> level = jstat.timeseries.StateSpace(1, 1, 1, 1, diffuse=True)
    >>> print(jstat.kalman_filter(level, [1, 4, 3]).filtered_mean[:, 0])
    [1. 3. 3.]
    """
    if not isinstance(model, StateSpace):
        raise ValueError(f"model must be a jstat.timeseries.StateSpace, not {model!r}.")
    series = model.series("y", y)
    if series.ndim > 2:
        raise ValueError(
            f"y must be one series, with {series.shape[-1]} observation(s) a step, but holds a "
            f"batch of shape {series.shape[:-2]}. Use jax.vmap for many."
        )
    return deliver(_filter(model, series), check)


@compiled()
def _filter(model: StateSpace, y: Array) -> Filtered:
    model, y = as_float((model, y))
    diagnosis, fields, _ = run(filtering, model.system.shaped(), y)
    return Filtered(diagnosis, **fields, model=model, y=y)


@compiled()
def _smooth(result: Filtered) -> Smoothed:
    def one(result: Filtered) -> Smoothed:
        fields = run(smoothing, result.model.system.shaped(), result.y).estimates
        return Smoothed(fields["mean"], fields["cov"])

    return over_batch(one, result)


@compiled(static_argnums=(1,))
def _forecast(result: Filtered, steps: int) -> Forecast:
    return over_batch(functools.partial(_continued, steps), result)


def _continued(steps: int, result: Filtered) -> Forecast:
    system = result.model.system.shaped()
    if any(len(v) > 1 for v in system[:6]):
        raise ValueError(
            "The model varies in time, so its future is not known. Extend its arrays, append NaN "
            "to y, and read fitted and innovation_cov."
        )
    y = jnp.pad(result.y, ((0, steps), (0, 0)), constant_values=jnp.nan)
    fields = run(filtering, system, y).estimates
    names = "fitted", "innovation_cov", "predicted_mean", "predicted_cov"
    return Forecast(*(fields[name][-steps:] for name in names))
