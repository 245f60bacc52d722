"""Discriminant analysis, multinomial logistic regression and the perceptron."""

from typing import Any

import numpy as np
from estimators import Task, rows, statsmodels, with_ones

import jstat
from jstat import classification

_CLASSES, _POINTS, _PASSES = 3, 10, 10


def _gaussian(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    """Correlated columns, and classes that overlap."""
    labels = rng.integers(_CLASSES, size=n)
    X = rng.standard_normal((n, p)) + rng.normal(0, p**-0.5, (_CLASSES, p))[labels]
    return X + 0.5 * np.roll(X, 1, axis=1), labels


def _chances(estimator: Any, *penalty: float) -> Any:
    def ours(X: Any, labels: Any) -> tuple[Any]:
        return (estimator(X, labels, *penalty, classes=_CLASSES).predict_proba(X[:_POINTS]),)

    return ours


def _peer(name: str, **options: Any) -> Any:
    def chances(X: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        from sklearn import discriminant_analysis, linear_model

        estimator = getattr(discriminant_analysis, name, None) or getattr(linear_model, name)
        return [estimator(**options).fit(X, labels).predict_proba(X[:_POINTS])]

    return chances


def _multinomial(X: Any, labels: Any) -> tuple[Any, Any]:
    fit = classification.multinomial(X, labels, classes=_CLASSES)
    return fit.params, fit.stderr


def _mnlogit(X: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    fit = statsmodels().MNLogit(labels, with_ones(X)).fit(disp=0)
    return [fit.params.T, fit.bse.T]


def _perceptron(X: Any, labels: Any) -> tuple[Any]:
    options = {"classes": _CLASSES, "max_steps": _PASSES, "unfinished": "keep"}
    return (classification.perceptron(X, labels, **options).coef,)


def _peer_perceptron(X: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import Perceptron

    return [Perceptron(shuffle=False, tol=None, max_iter=_PASSES).fit(X, labels).coef_]


TASKS = {
    "`lda`": Task(
        _gaussian,
        _chances(jstat.lda),
        {"scikit-learn, `lsqr`": _peer("LinearDiscriminantAnalysis", solver="lsqr")},
    ),
    "`qda`": Task(
        _gaussian,
        _chances(classification.qda),
        {"scikit-learn, `eigen`": _peer("QuadraticDiscriminantAnalysis", solver="eigen")},
    ),
    "`multinomial`": Task(_gaussian, _multinomial, {"statsmodels": _mnlogit}, large=(200_000, 50)),
    "penalized `multinomial`": Task(
        _gaussian,
        _chances(classification.multinomial, 1.0),
        {
            f"scikit-learn, `{solver}`": _peer("LogisticRegression", solver=solver, tol=1e-9)
            for solver in ("lbfgs", "newton-cholesky")
        },
        large=(200_000, 50),
    ),
    "`perceptron`": Task(
        _gaussian, _perceptron, {"scikit-learn": _peer_perceptron}, large=(100_000, 50)
    ),
}

ROWS = rows(TASKS)
