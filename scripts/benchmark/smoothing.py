"""Smoothing splines, B-splines and influence."""

from typing import Any

import numpy as np
from estimators import Task, rows, statsmodels

import jstat

PENALTY, KNOTS = 10.0, np.linspace(0, 1, 18)


def _draw_curve(rng: np.random.Generator, n: int, _: int) -> tuple[Any, Any]:
    """Sorted x with gaps near 1. SciPy needs that: it loses digits to close x, and its search for
    the penalty has a fixed range and tolerance."""
    x = np.arange(n) + rng.uniform(-0.3, 0.3, n)
    return x, rng.normal(np.sin(x / 3), 0.3)


def _spline(x: Any, y: Any, penalty: float | None = None) -> tuple[Any]:
    return (jstat.smoothing_spline(x, y, penalty=penalty).predict(x),)


def _scipy_spline(x: np.ndarray, y: np.ndarray, penalty: float | None = None) -> tuple[Any]:
    from scipy.interpolate import make_smoothing_spline

    return (make_smoothing_spline(x, y, lam=penalty)(x),)


def _design_matrix(x: np.ndarray) -> tuple[Any]:
    from scipy.interpolate import BSpline

    return (BSpline.design_matrix(x, np.pad(KNOTS, 3, mode="edge"), 3).toarray(),)


def _draw_binary(rng: np.random.Generator, n: int, p: int) -> tuple[Any, Any]:
    X = rng.normal(size=(n, p))
    return X, (X.sum(axis=1) / np.sqrt(p) > rng.logistic(size=n)).astype(float)


def _logistic(X: Any, y: Any, freq_weights: Any) -> Any:
    return jstat.glm(X, y, family="binomial", freq_weights=freq_weights)


def _influence(X: Any, y: Any) -> tuple[Any]:
    return (jstat.selection.influence(_logistic, X, y, of=lambda fit: fit.coef[0]).effects,)


def _one_step(X: np.ndarray, y: np.ndarray) -> tuple[Any]:
    """statsmodels' change in each coefficient has the other sign, and is over 1 − the leverage."""
    sm = statsmodels()
    fit = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-10)
    found = fit.get_influence()
    return (found.d_params[:, 1] * (found.hat_matrix_diag - 1),)


ROWS = rows(
    {
        "smoothing spline by GCV": Task(
            _draw_curve, _spline, {"SciPy": _scipy_spline}, small=(100, 0), large=(10_000, 0)
        ),
        "smoothing spline, given penalty": Task(
            _draw_curve,
            lambda x, y: _spline(x, y, PENALTY),
            {"SciPy": lambda x, y: _scipy_spline(x, y, PENALTY)},
            small=(100, 0),
            large=(10_000, 0),
        ),
        "20 cubic B-splines": Task(
            lambda rng, n, _: (rng.uniform(size=n),),
            lambda x: (jstat.bases.bspline(x, KNOTS, constant=True),),
            {"SciPy's design_matrix": _design_matrix},
            small=(200, 0),
            large=(500_000, 0),
            differentiable=False,
        ),
        "influence in a logistic fit": Task(
            _draw_binary,
            _influence,
            {"statsmodels": _one_step},
            large=(100_000, 10),
            differentiable=False,
        ),
    }
)
