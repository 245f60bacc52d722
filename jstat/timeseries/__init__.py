"""Models of time series: their properties, estimates and forecasts."""

from jstat.timeseries.autoregression.order import select_order
from jstat.timeseries.autoregression.recursive import recursive_arx
from jstat.timeseries.diagnostics import excitation, ljung_box, periodogram
from jstat.timeseries.moving_average.arma import armax
from jstat.timeseries.polynomial.levinson import levinson
from jstat.timeseries.polynomial.process import Process
from jstat.timeseries.statespace.model import StateSpace

__all__ = [
    "Process",
    "StateSpace",
    "armax",
    "excitation",
    "levinson",
    "ljung_box",
    "periodogram",
    "recursive_arx",
    "select_order",
]
