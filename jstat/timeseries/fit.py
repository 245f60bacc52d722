"""What the fits of all polynomial models share."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.inputs import check_count, check_level
from jstat.core.record import static
from jstat.core.result import deliver, over_batch, per_fit
from jstat.core.tables import number
from jstat.inference.fit import Fit, Fitted
from jstat.inference.testing.result import HypothesisTest
from jstat.timeseries.diagnostics import whiteness
from jstat.timeseries.polynomial.innovations import Forecast, Innovations
from jstat.timeseries.polynomial.process import Process
from jstat.timeseries.series import Series, as_inputs, check_order


class SeriesModel(Fitted):
    """A fitted polynomial model. Its tests and intervals are normal, as for a long series.

    Attributes:
        process: The model at the estimates.
        series: The data, for residuals and forecasts.
        title: The model and the method.
        stationary: Whether the fit takes y as stationary, in place of conditioning on its start.
    """

    process: Process
    series: Series
    title: str = static()
    stationary: bool = static()

    @property
    def sigma(self) -> Array:
        """The noise's standard deviation. Its divisor is `nobs`."""
        return self.process.sigma

    @property
    def stable(self) -> Array:
        """Whether the fitted model is stable. An unstable one is an answer too."""
        return self.process.stable

    @property
    def residuals(self) -> Array:
        """The errors of the predictions one step ahead, at the times that were fitted."""
        return self._innovations().errors

    def forecast(self, steps: int, u: ArrayLike | None = None, *, level: float = 0.95) -> Forecast:
        """The next `steps` values. Their errors leave out that of the estimates.

        Args:
            steps: How many.
            u: The input at those times, `(steps,)` or `(steps, m)`. The last has no effect yet.
            level: The probability of each interval.
        """
        check_count("steps", steps)
        check_level(level)
        if self.series.inputs:
            u = as_inputs("u", u, steps, self.series.inputs)
        elif u is not None:
            raise ValueError("The model has no input, so leave out u.")
        return self._forecast(jnp.empty((steps, 0), self.cov.dtype) if u is None else u, level)

    def ljung_box(self, lags: int, *, check: bool = True) -> HypothesisTest:
        """`timeseries.ljung_box` of the standardized residuals, less a df for each a and c.

        Rows of weight 0 are gaps, and every other row counts once.
        """
        check_order("lags", lags, self._dynamic_terms() + 1)

        def test(fit: SeriesModel) -> HypothesisTest:
            data = fit.series.regression()
            present = data.row_weights() != 0 if data.weighted else None
            return whiteness(fit._standardized(), present, lags, fit._dynamic_terms())

        return deliver(over_batch(test, self), check and not self.status.ndim)

    def _dynamic_terms(self) -> int:
        return self.process.a.shape[-1] + self.process.c.shape[-1]

    def _start(self) -> int | None:
        return None if self.stationary else self.series.start

    @per_fit
    def _innovations(self) -> Innovations:
        def find(process: Process, series: Series) -> Innovations:
            return process.innovations(series.y, series.u, start=self._start())

        return guard(self.ok, find, self.process, self.series)

    @per_fit
    def _standardized(self) -> Array:
        data, fit = self.series.regression(), self
        if data.weighted:  # a missing value that no row uses would still spoil the derivatives
            filled = jax.tree.map(lambda v: jnp.where(jnp.isfinite(v), v, 0), self.series)
            fit = dataclasses.replace(self, series=filled)
        found = fit._innovations()
        errors = found.errors / found.std
        if data.weights is None:
            return errors
        return errors * jnp.sqrt(jnp.where(data.row_weights() != 0, data.weights, 1))

    @per_fit
    def _forecast(self, future: Array, level: Any) -> Forecast:
        def find(process: Process, series: Series, future: Array) -> Forecast:
            u = None if series.u is None else jnp.vstack([series.u, future.astype(series.u.dtype)])
            return process.forecast(series.y, len(future), u, level=level, start=self._start())

        return guard(self.ok, find, self.process, self.series, future)

    def _title(self) -> str:
        return self.title

    def _names(self, params: Any) -> list[str]:
        return self.series.names()

    def _notes(self) -> list[str]:
        notes = [f"noise standard deviation {number(self.sigma)}"]
        if not self.stable:
            notes.append("The fitted model is unstable, so its tests and intervals are unreliable.")
        return notes + super()._notes()


class SeriesFit(SeriesModel, Fit):
    """A fitted polynomial model with a Gaussian likelihood. `aic` and `bic` count σ too."""

    def _estimated(self) -> Array:
        return super()._estimated() + 1


class AutoregressionFit(SeriesFit):
    """An AR or ARX fit. `params` holds any intercept, then a, then b, with all inputs at each lag.

    Attributes:
        exact: Whether the residuals are all rounding error.
    """

    exact: Array

    def _notes(self) -> list[str]:
        note = "The fit is exact, so its errors and tests show only rounding."
        return super()._notes() + [note] * bool(self.exact)
