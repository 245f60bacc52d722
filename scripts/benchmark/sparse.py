"""The lasso and the elastic net: single fits, and paths of 50 penalties."""

import functools
import importlib
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from estimators import Task, close, coefficients, rows
from harness import Contender, Row

import jstat

_TIGHT = {"tol": 1e-9, "max_iter": 100_000}


def sparse_data(
    rng: np.random.Generator, n: int, p: int, correlation: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Equally correlated columns, of which a quarter matter, or at most 20."""
    shared = np.sqrt(correlation) * rng.standard_normal((n, 1))
    X, count = np.sqrt(1 - correlation) * rng.standard_normal((n, p)) + shared, min(-(-p // 4), 20)
    return X, X[:, :count] @ rng.standard_normal(count) + rng.standard_normal(n)


def _classes(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = sparse_data(rng, n, p)
    return X, 1.0 * (rng.logistic(y / y.std()) > 0)


def _sklearn() -> Any:
    return importlib.import_module("sklearn.linear_model")


def _net(l1_ratio: float, **options: Any) -> Any:
    return lambda X, y: coefficients(
        _sklearn().ElasticNet(0.1, l1_ratio=l1_ratio, **_TIGHT, **options), X, y
    )


def _glum(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    from glum import GeneralizedLinearRegressor

    options = {"family": "binomial", "alpha": 0.02, "l1_ratio": 1, "gradient_tol": 1e-8}
    return coefficients(GeneralizedLinearRegressor(**options), X, y)


def _saga(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    options = {"C": 1 / (0.02 * len(y)), "l1_ratio": 1, "solver": "saga", "tol": 1e-7}
    return coefficients(_sklearn().LogisticRegression(**options, max_iter=10_000), X, y)


def _path(n: int, p: int, correlation: float, l1_ratio: float | None, options: Namespace) -> Row:
    n, p = options.n or n, options.p or p
    drawn = sparse_data(np.random.default_rng(options.seed), n, p, correlation)
    X, y = (array.astype(options.dtype) for array in drawn)

    def ours() -> Any:
        return jstat.lasso_path(X, y, count=50, l1_ratio=l1_ratio).coef

    def descent(**settings: Any) -> tuple[np.ndarray, float]:
        with warnings.catch_warnings(action="ignore"):  # a default path may stop short
            found = _sklearn().enet_path(
                X - X.mean(axis=0), y - y.mean(), l1_ratio=l1_ratio or 1, alphas=50, **settings
            )
        return found[1].T, 1e-6 if settings else 0.05

    def homotopy(penalties: np.ndarray) -> tuple[np.ndarray, float]:
        settings = {"alpha_min": penalties[-1], "max_iter": 100_000, "Gram": "auto"}
        knots, _, corners = _sklearn().lars_path(
            X - X.mean(axis=0), y - y.mean(), method="lasso", **settings
        )
        return np.array([np.interp(-penalties, -knots, row) for row in corners]).T, 1e-6

    def peers() -> dict[str, Contender]:
        found = {"scikit-learn, default tolerance": Contender(descent)}
        if not correlation and (n > p or l1_ratio):  # elsewhere this takes minutes
            found["scikit-learn, to 1e-6"] = Contender(functools.partial(descent, **_TIGHT))
        if l1_ratio is None:
            penalties = np.asarray(jstat.lasso_path(X, y, count=50).penalty)
            found["scikit-learn's LARS"] = Contender(functools.partial(homotopy, penalties))
        return found

    def agree(ours: Any, theirs: tuple[np.ndarray, float]) -> bool:
        coef, tolerance = theirs
        return close([ours], [coef]) or np.abs(ours - coef).max() < tolerance * np.abs(coef).max()

    return Row(f"{n:,} × {p:,}", Contender(ours), peers, agree)


_SMALL = 100, 20

ROWS = {
    "`lasso_path`, tall": functools.partial(_path, 5000, 500, 0, None),
    "`lasso_path`, wide": functools.partial(_path, 500, 2000, 0, None),
    "`lasso_path`, tall and correlated": functools.partial(_path, 5000, 500, 0.5, None),
    "`lasso_path`, wide and correlated": functools.partial(_path, 500, 2000, 0.5, None),
    "elastic-net path, tall": functools.partial(_path, 5000, 500, 0, 0.5),
    "elastic-net path, wide": functools.partial(_path, 500, 2000, 0, 0.5),
    **rows(
        {
            "`lasso`": Task(
                sparse_data,
                lambda X, y: (jstat.lasso(X, y, 0.1).params,),
                {"scikit-learn": _net(1), "scikit-learn, Gram": _net(1, precompute=True)},
                small=_SMALL,
            ),
            "elastic net": Task(
                sparse_data,
                lambda X, y: (jstat.lasso(X, y, 0.1, l1_ratio=0.5).params,),
                {"scikit-learn": _net(0.5)},
                small=_SMALL,
                large=(1000, 10_000),
            ),
            "logistic `lasso`": Task(
                _classes,
                lambda X, y: (jstat.lasso(X, y, 0.02, family="binomial").params,),
                {"scikit-learn": _saga, "glum": _glum},
                small=(200, 20),
                large=(100_000, 50),
            ),
        }
    ),
}
