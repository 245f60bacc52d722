"""Support vector machines and least-squares classifiers. An answer is the scores of a few rows."""

import functools
from typing import Any

import numpy as np
from estimators import Task, rows

import jstat
from jstat import classification, kernels

_SCORED = 5


def _overlapping(rng: np.random.Generator, n: int, p: int, classes: int = 2) -> tuple[Any, ...]:
    """Classes with a curved boundary, which noise blurs."""
    X = rng.standard_normal((n, p))
    score = X.sum(axis=1) / p**0.5 + X[:, 0] * X[:, -1] / 2 + rng.standard_normal(n) / 2
    return X, np.argsort(np.argsort(score)) * classes // n


def _gaussian(X: Any) -> kernels.Kernel:
    return kernels.Gaussian((X.shape[1] / 2) ** 0.5)


def _svm(X: Any, labels: Any, linear: bool = False, classes: int = 2) -> tuple[Any]:
    fit = jstat.svm(X, labels, kernel=None if linear else _gaussian(X), classes=classes)
    return (fit.decision_function(X[:_SCORED]),)


def _svc(X: np.ndarray, labels: np.ndarray, **options: Any) -> list[np.ndarray]:
    from sklearn.svm import SVC

    return [SVC(gamma="auto", **options).fit(X, labels).decision_function(X[:_SCORED])]


def _liblinear(X: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """It penalizes the intercept, but slightly, if that is scaled and the rows are many."""
    from sklearn.svm import LinearSVC

    peer = LinearSVC(loss="hinge", intercept_scaling=3, max_iter=100_000, random_state=0)
    return [peer.fit(X, labels).decision_function(X[:_SCORED])]


def _ridge(X: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import RidgeClassifier

    return [RidgeClassifier().fit(X, labels).decision_function(X[:_SCORED])]


def _kernel_ridge(X: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The intercept follows from a second response of ones."""
    from sklearn.kernel_ridge import KernelRidge

    fit = KernelRidge(kernel="rbf").fit(X, np.column_stack([2 * labels - 1, np.ones(len(X))]))
    level = fit.dual_coef_[:, 0].sum() / fit.dual_coef_[:, 1].sum()
    return [fit.predict(X[:_SCORED]) @ [1, -level] + level]


def _least_squares(X: Any, labels: Any, linear: bool = False) -> tuple[Any]:
    kernel = None if linear else _gaussian(X)
    fit = classification.least_squares(X, labels, 1.0, kernel=kernel, classes=2)
    return (fit.decision_function(X[:_SCORED]),)


def _near(ours: Any, theirs: Any) -> bool:
    """At its default tolerance, `SVC` has about three digits."""
    return np.allclose(ours[0], theirs[0], rtol=0, atol=0.01)


def _peers(**options: Any) -> dict[str, Any]:
    return {
        f"`SVC`, to {name}": functools.partial(_svc, tol=float(name), **options)
        for name in ("1e-3", "1e-9")
    }


_KERNEL = Task(_overlapping, _svm, _peers(), small=(100, 5), large=(10_000, 20), agree=_near)
_LINEAR = _KERNEL._replace(ours=functools.partial(_svm, linear=True), peers=_peers(kernel="linear"))
_LARGEST = {
    "linear `svm`, 200,000": _LINEAR._replace(
        peers={"`LinearSVC`": _liblinear}, large=(200_000, 20)
    ),
    "Gaussian `svm`, 50,000": _KERNEL._replace(peers={"`SVC`, to 1e-3": _svc}, large=(50_000, 20)),
}

ROWS = rows(
    {
        "Gaussian `svm`": _KERNEL,
        "linear `svm`": _LINEAR,
        "Gaussian `svm` of 10 classes": _KERNEL._replace(
            draw=functools.partial(_overlapping, classes=10),
            ours=functools.partial(_svm, classes=10),
            large=(3000, 20),
        ),
        "least-squares classifier": Task(
            _overlapping, functools.partial(_least_squares, linear=True), {"scikit-learn": _ridge}
        ),
        "least-squares SVM": Task(
            _overlapping, _least_squares, {"`KernelRidge`": _kernel_ridge}, (100, 5), (4000, 20)
        ),
    }
) | {name: row for name, row in rows(_LARGEST).items() if name.endswith("large")}
