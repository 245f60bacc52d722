"""Polynomial models of time series."""

import warnings
from typing import Any

import numpy as np
from estimators import Task, answer, rows, statsmodels

import jstat
from jstat import timeseries


def _filtered(b: list[float], x: np.ndarray) -> np.ndarray:
    from scipy.signal import lfilter

    return lfilter(b, [1, -0.7], x)


def _series(rng: np.random.Generator, n: int, _: int) -> tuple[np.ndarray]:
    return (1 + _filtered([1, 0.4], rng.standard_normal(n)),)


def _driven(rng: np.random.Generator, n: int, _: int) -> tuple[np.ndarray, np.ndarray]:
    u = rng.standard_normal(n)
    return _series(rng, n, 0)[0] + _filtered([0, 1], u), u


def _lagged(*series: np.ndarray) -> np.ndarray:
    return np.column_stack([x[:-1] for x in series])


def _arima(y: np.ndarray, order: tuple[int, int, int], exog: Any = None, **options: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = statsmodels().tsa.ARIMA(y, exog, order=order).fit(**options)
    return (fit.llf,)


def _likelihood(fit: Any) -> tuple[Any, ...]:
    return fit.loglik, fit.params, fit.stderr


def _no_worse(ours: Any, theirs: Any) -> bool:
    slack = 1e-9 if ours[0].dtype == np.float64 else 1e-5
    return bool(ours[0] >= theirs[0] - slack * abs(theirs[0]))


def _select(y: np.ndarray) -> tuple[Any]:
    from statsmodels.tsa.ar_model import ar_select_order

    return (len(ar_select_order(y, 8).ar_lags or ()),)


def _recursive(y: Any, u: Any) -> tuple[Any]:
    return (timeseries.recursive_arx(y, u, 1, 1, sigma=1, prior_cov=1e8).path.params[-2],)


def _recursive_ls(y: np.ndarray, u: np.ndarray) -> tuple[Any]:
    fit = statsmodels().RecursiveLS(y[1:], _lagged(np.ones_like(y), y, u)).fit()
    return (fit.recursive_coefficients.filtered[:, -2],)


def _periodogram(y: np.ndarray) -> tuple[Any]:
    from scipy.signal import periodogram

    return (periodogram(y, return_onesided=False)[1],)


_LONG: dict[str, Any] = {"small": (500, 0), "large": (1_000_000, 0)}
_ITERATIVE: dict[str, Any] = {"small": (500, 0), "large": (100_000, 0), "agree": _no_worse}
_PROCESS = {"a": [0.7], "c": [0.4]}

TASKS = {
    "`ar`, order 5": Task(
        _series,
        lambda y: answer(jstat.ar(y, 5)),
        {"statsmodels": lambda y: answer(statsmodels().tsa.AutoReg(y, 5).fit())},
        **_LONG,
    ),
    "`arx`": Task(
        _driven,
        lambda y, u: answer(jstat.arx(y, u, 1, 1)),
        {
            "statsmodels": lambda y, u: answer(
                statsmodels().tsa.AutoReg(y, 1, exog=np.roll(u, 1)).fit()
            )
        },
        **_LONG,
    ),
    "`arma`": Task(
        _series,
        lambda y: _likelihood(jstat.arma(y, 1, 1)),
        {
            "statsmodels": lambda y: _arima(y, (1, 0, 1)),
            "statsmodels, by innovations": lambda y: _arima(y, (1, 0, 1), method="innovations_mle"),
        },
        **_ITERATIVE,
    ),
    "`armax`": Task(
        _driven,
        lambda y, u: _likelihood(timeseries.armax(y, u, 1, 1, 1)),
        {"statsmodels": lambda y, u: _arima(y[1:], (0, 0, 1), _lagged(y, u))},
        **_ITERATIVE,
    ),
    "`select_order`": Task(
        _series,
        lambda y: (timeseries.select_order(y, 8).order,),
        {"statsmodels": _select},
        differentiable=False,
        **_LONG,
    ),
    "`recursive_arx`": Task(
        _driven, _recursive, {"`RecursiveLS`": _recursive_ls}, (500, 0), (100_000, 0)
    ),
    "`ljung_box`": Task(
        _series,
        lambda y: (timeseries.ljung_box(y, 10).statistic,),
        {"statsmodels": lambda y: (statsmodels().stats.acorr_ljungbox(y, [10]).iloc[0, 0],)},
        (500, 0),
        (100_000, 0),
    ),
    "`periodogram`": Task(
        _series, lambda y: (timeseries.periodogram(y),), {"SciPy": _periodogram}, **_LONG
    ),
    "`Process.simulate`": Task(
        _series,
        lambda w: (timeseries.Process(**_PROCESS).simulate(w),),
        {"SciPy's `lfilter`": lambda w: (_filtered([1, 0.4], w),)},
        **_LONG,
    ),
}

ROWS = rows(TASKS)
