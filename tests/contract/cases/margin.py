import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status, classification, kernels
from tests.contract.case import Case, Units

_POINTS = np.array([[0.3, -0.2], [-1.0, 0.5]])
_GRAM = {"memory": "The kernel's matrix is that of all the rows, or of a working set."}


def _draw(classes, **numbers):
    def draw(rng, n):
        labels = np.arange(n) // 3 % classes * 1.0
        X = rng.normal(size=(n, 2)) + np.column_stack([labels, labels % 2])
        return {"X": X, "labels": labels} | {name: np.array(v) for name, v in numbers.items()}

    return draw


def _with_kernel(estimator, kernel, **fixed):
    def call(data, **options):
        given = {name: value for name, value in data.items() if name != "length"}
        return estimator(**given, kernel=kernel(data["length"]), **fixed, **options)

    return call


def _scores(fit):
    return fit.decision_function(_POINTS.astype(fit.intercept.dtype))


def _numbers(fit):
    return ravel_pytree([_scores(fit), fit.margin, fit.objective])[0]


def _one_class(data):
    return data | {"labels": 0 * data["labels"]}


def _scaled(**factors):
    return lambda data: data | {name: data[name] * factor for name, factor in factors.items()}


def _shift(data):
    return data | {"X": data["X"] + 2.0**20}


_COMMON = {"spoil": _one_class, "status": Status.DEGENERATE, "fixed": ("labels",)}

CASES = {
    "linear svm": Case(
        "svm",
        lambda data, **options: jstat.svm(**data, classes=2, **options),
        _draw(2, C=0.7),
        units=(
            Units(_scaled(X=1e-100, C=1e200), lambda fit: fit.coef, 1e100),
            Units(_shift, lambda fit: fit.coef),
        ),
        numbers=_numbers,
        **_COMMON,
    ),
    "kernel svm": Case(
        "svm",
        _with_kernel(jstat.svm, kernels.Gaussian, classes=3, tolerance=0),
        _draw(3, C=0.7, length=[0.9, 1.3]),
        units=(Units(_scaled(X=1e150, length=1e150), lambda fit: fit.intercept),),
        numbers=_numbers,
        exempt=_GRAM,
        **_COMMON,
    ),
    "least-squares svm": Case(
        "classification.least_squares",
        _with_kernel(classification.least_squares, kernels.Matern, classes=2),
        _draw(2, penalty=0.7, length=1.2),
        units=(Units(_shift, lambda fit: fit.intercept),),
        numbers=_scores,
        exempt=_GRAM,
        **_COMMON,
    ),
}
