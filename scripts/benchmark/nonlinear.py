"""Nonlinear, recursive and errors-in-variables fits."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
from estimators import Task, answer, rows, statsmodels

import jstat

INIT = np.array([1.0, 1.0, 0.0])


def _decay(params: Any, t: Any, xp: Any = jnp) -> Any:
    return params[0] * xp.exp(-params[1] * t) + params[2]


def _draw_curve(rng: np.random.Generator, n: int, _: int) -> tuple[Any, Any]:
    t = rng.uniform(0, 4, n)
    return t, rng.normal(_decay([3, 0.8, 1], t, np), 0.1)


def _curve_fit(t: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    from scipy.optimize import curve_fit

    def jacobian(t: np.ndarray, size: float, rate: float, _: float) -> np.ndarray:
        shape = np.exp(-rate * t)
        return np.array([shape, -size * t * shape, np.ones_like(t)])

    params, cov = curve_fit(
        lambda t, *p: _decay(p, t, np), t, y, INIT, jac=jacobian, col_deriv=True, ftol=1e-13
    )
    return params, np.sqrt(cov.diagonal())


def _draw_linear(rng: np.random.Generator, n: int, p: int) -> tuple[Any, Any]:
    X = rng.normal(size=(n, p or 1))
    return rng.normal(X, 0.3), rng.normal(1 + X.sum(axis=1), 0.3)


def _path(X: Any, y: Any) -> tuple[Any, ...]:
    """The later half, since statsmodels gives numbers for the steps before full rank."""
    path = jstat.regression.recursive_ls(X, y).path
    return path.params[len(y) // 2 :], path.P


def _recursive_ls(X: np.ndarray, y: np.ndarray) -> tuple[Any]:
    fit = statsmodels().RecursiveLS(y, statsmodels().add_constant(X)).fit()
    return (fit.recursive_coefficients.filtered.T[len(y) // 2 :],)


def _deming(X: Any, y: Any) -> tuple[Any, Any]:
    return answer(jstat.regression.deming(X, y))


def _odr(X: np.ndarray, y: np.ndarray) -> tuple[Any]:
    with warnings.catch_warnings(action="ignore"):  # SciPy is handing it over to odrpack
        from scipy import odr

        run = odr.ODR(odr.Data(X.T, y), odr.multilinear, sstol=1e-14)
        return (run.run().beta,)


def _closed_form(X: np.ndarray, y: np.ndarray) -> tuple[Any]:
    """The least eigenvector of the covariance, with no standard errors."""
    normal = np.linalg.eigh(np.cov(X.T, y))[1][:, 0]
    slopes = -normal[:-1] / normal[-1]
    return (np.append(y.mean() - X.mean(axis=0) @ slopes, slopes),)


ROWS = rows(
    {
        "nls, three parameters": Task(
            _draw_curve,
            lambda t, y: answer(jstat.nls(_decay, t, y, INIT.astype(t.dtype))),
            {"SciPy's curve_fit": _curve_fit},
            small=(100, 0),
            large=(500_000, 0),
        ),
        "recursive least squares": Task(
            _draw_linear, _path, {"statsmodels": _recursive_ls}, large=(100_000, 5)
        ),
        "Deming regression": Task(
            _draw_linear,
            _deming,
            {"SciPy's ODR": _odr, "NumPy": _closed_form},
            small=(100, 0),
            large=(5_000, 0),  # ODR takes minutes on 200,000 rows
            differentiable=False,
        ),
        "total least squares": Task(_draw_linear, _deming, {"NumPy": _closed_form}),
    }
)
