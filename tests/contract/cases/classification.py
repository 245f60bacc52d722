import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status, classification
from tests.contract.case import Case, Units

_POINTS = np.array([[0.3, -0.2], [-1.0, 0.5]])


def _draw(gap=1.0, **options):
    def draw(rng, n):
        labels = np.arange(n) // 3 % 3 * 1.0
        X = rng.normal(size=(n, 2)) @ [[1, 0.8], [0, 0.6]]
        X += gap * np.column_stack([labels - 1, labels % 2 - 0.5])
        return {"X": X, "labels": labels} | {name: np.array(v) for name, v in options.items()}

    return draw


def _guesses(rng, n):
    return {"labels": np.arange(n) // 3 % 3 * 1.0, "predicted": rng.integers(3, size=n) * 1.0}


def _call(estimator, **fixed):
    return lambda data, **options: estimator(**data, classes=3, **fixed, **options)


def _discriminant(fit):
    chances = fit.predict_proba(_POINTS.astype(fit.means.dtype))
    return ravel_pytree([chances, fit.priors, fit.means, fit.covariance, fit.shrinkage])[0]


def _times(**factors):
    return lambda data: data | {name: data[name] * factor for name, factor in factors.items()}


def _shift(data):
    return data | {"X": data["X"] + 2.0**20}


def _slopes(read):
    scales = np.array([1e-150, 1e150])
    return Units(_times(X=scales), read, 1 / scales), Units(_shift, read)


_ONE_CLASS = {"spoil": _times(labels=0), "status": Status.DEGENERATE, "fixed": ("labels",)}

CASES = {
    "lda": Case(
        "lda",
        _call(jstat.lda),
        _draw(priors=[1.0, 2, 3], shrinkage=0.2),
        units=_slopes(lambda fit: fit.coef),
        numbers=_discriminant,
        **_ONE_CLASS,
    ),
    "qda": Case(
        "classification.qda",
        _call(classification.qda, shrinkage="auto"),
        _draw(),
        units=_slopes(lambda fit: fit.root.mT),
        numbers=_discriminant,
        **_ONE_CLASS,
    ),
    "multinomial": Case(
        "classification.multinomial",
        _call(classification.multinomial),
        _draw(0.5),
        spoil=lambda data: data | {"X": data["X"] + 100.0 * (data["labels"][:, None] == [1, 5])},
        status=Status.SEPARATED,
        units=_slopes(lambda fit: fit.coef),
        fixed=("labels",),
    ),
    "perceptron": Case(
        "classification.perceptron",
        _call(classification.perceptron, margin=0.1),
        _draw(12.0, learning_rate=0.5),
        numbers=lambda fit: ravel_pytree([fit.coef, fit.intercept])[0],
        exempt={"units": "The rule adds rows as they are, so its path depends on their units."},
        **_ONE_CLASS,
    ),
    "confusion": Case(
        "classification.confusion",
        _call(classification.confusion),
        _guesses,
        spoil=_times(predicted=np.nan),
        status=Status.NON_FINITE,
        fixed=("labels", "predicted"),
        exempt={"units": "Labels have none."},
    ),
}
