"""Ridge and truncated-SVD regression, and the choice of a penalty."""

from typing import Any

import numpy as np
from estimators import Task, rows

import jstat
from jstat import regression, selection

_PENALTY, _PENALTIES = 10.0, np.logspace(-1, 4, 30)


def _linear(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    X = rng.standard_normal((n, p))
    return X, rng.normal(1 + X @ np.linspace(-1, 1, p))


def _params(fit: Any) -> np.ndarray:
    return np.append(fit.intercept_, fit.coef_)


def _ridge(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import Ridge

    return [_params(Ridge(_PENALTY).fit(X, y))]


def _ridge_cv(X: np.ndarray, y: np.ndarray) -> list[Any]:
    from sklearn.linear_model import RidgeCV

    fit = RidgeCV(_PENALTIES).fit(X, y)
    return [_params(fit), fit.alpha_]


def _choose(X: Any, y: Any) -> tuple[Any, Any]:
    found = selection.choose(jstat.ridge, X, y, candidates=_PENALTIES)
    return found.fit.params, found.best


def _cross_val_score(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_score

    scoring = "neg_mean_squared_error"
    return [-np.array([cross_val_score(Ridge(a), X, y, scoring=scoring) for a in _PENALTIES[::3]])]


def _cross_validate(X: Any, y: Any) -> tuple[Any]:
    return (selection.cross_validate(jstat.ridge, X, y, candidates=_PENALTIES[::3]).scores,)


_RIDGE = Task(
    _linear,
    lambda X, y: (jstat.ridge(X, y, _PENALTY).params,),
    {"scikit-learn, no errors or criteria": _ridge},
)
_CHOICE = Task(
    _linear, _choose, {"`RidgeCV`": _ridge_cv}, large=(100_000, 50), differentiable=False
)
_WIDE = {"small": (20, 100), "large": (500, 10_000)}

TASKS = {
    "`ridge`": _RIDGE,
    "wide `ridge`": _RIDGE._replace(**_WIDE),
    "`choose` among 30 ridges": _CHOICE,
    "`choose` among 30 wide ridges": _CHOICE._replace(**_WIDE),
    "`cross_validate` of 10 ridges": _CHOICE._replace(
        ours=_cross_validate, peers={"`cross_val_score`": _cross_val_score}
    ),
    "`truncated_svd`": Task(
        _linear,
        lambda X, y: (regression.truncated_svd(X, y, intercept=False).params,),
        {"NumPy's `lstsq`": lambda X, y: np.linalg.lstsq(X, y)[:1]},
    ),
}

ROWS = rows(TASKS)
