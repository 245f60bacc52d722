"""An ARX model with coloured noise, by instrumental variables."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jstat.bases.lagged import lags
from jstat.core.compilation import compiled
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import evaluate_after
from jstat.regression.fit import coefficient_table
from jstat.regression.linear import two_stage
from jstat.regression.linear.iv import weakness_notes
from jstat.timeseries.fit import SeriesModel
from jstat.timeseries.polynomial.filters import monic, recurse, resized
from jstat.timeseries.polynomial.levinson import long_autoregression
from jstat.timeseries.polynomial.process import Process
from jstat.timeseries.series import Series, gaps

_UNIDENTIFIED = Fault(
    Status.RANK_DEFICIENT,
    "The instruments do not identify the model. If they are the inputs, those do not excite it: "
    "they must be exciting of order na + nb (see timeseries.excitation). Use a richer input, or "
    "lower the orders.",
)


class InstrumentalFit(SeriesModel):
    """An ARX fit by instruments. The c of its `process` describes the colour of the residuals.

    Attributes:
        cragg_donald: The weak-instrument statistic, as for `jstat.iv`.
    """

    cragg_donald: Array

    def _notes(self) -> list[str]:
        strength = f"Cragg-Donald F {number(self.cragg_donald)}"
        return [*super()._notes(), strength, *weakness_notes(self.cragg_donald)]


@compiled()
def instrumental(series: Series, given: Array | None) -> InstrumentalFit:
    """Two-stage least squares on the `given` instruments, or on the lags of the inputs."""
    nobs = series.regression().nobs()
    return InstrumentalFit(
        nobs=nobs,
        df_resid=nobs - series.width,
        series=series,
        title=f"ARX({series.na}, {series.nb}) by instrumental variables",
        stationary=False,
        **evaluate_after(_prepare, _formula, series, given)[0],
    )


def _instruments(series: Series, given: Array | None) -> Array:
    if given is not None:
        return given[series.start :]
    assert series.u is not None
    return lags(series.u, series.na + series.nb, start=series.start)


def _prepare(series: Series, given: Array | None) -> Any:
    return two_stage.prepare(series.regression(), _instruments(series, given))


def _formula(constants: Any, series: Series, given: Array | None) -> tuple[Any, ...]:
    Z = _instruments(series, given)
    faults, fields, found = two_stage.formula(constants, series.regression(), Z)

    # The error is Σ z(t) v(t) / N. If v is white noise through a filter, that is the same noise
    # against z filtered backward in time. An autoregression of the residuals gives the filter.
    colour, rows = long_autoregression(found.residuals)[1], len(Z)
    scores = recurse(colour.a, resized(found.vectors[:, ::-1], rows + 4 * len(colour.a)))
    sigma = found.unit * safe_sqrt(colour.variances[-1])
    lost, table = coefficient_table(
        found.units, found.params, found.root, sigma / rows, found.aliased, scores @ scores.T
    )
    del table["factors"]
    c = recurse(colour.a, monic(colour.a[:0], len(colour.a) + 1))[1:]
    checks = series.value_checks()
    checks[gaps("u" if given is None else "instruments")] = ~jnp.all(jnp.isfinite(Z))
    checks |= series.rank_checks(found.aliased)
    checks |= {_UNIDENTIFIED: jnp.any(faults[two_stage.UNIDENTIFIED])} | lost
    process = Process(**series.coefficients(found.params), c=c, sigma=sigma)
    return checks, table | {"process": process, "cragg_donald": fields["cragg_donald"]}, None
