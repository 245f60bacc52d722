import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jstat import Status, neural
from tests.contract.case import Case, Units

_SCALES = np.array([1e-150, 1e150])


def _training():
    return {"key": jax.random.key(0), "network": neural.FeedForward(3), "epochs": 3}


def _regression(rng, n):
    X = rng.normal(size=(n, 2))
    return {"X": X, "y": rng.normal(np.sin(X[:, 0])), "penalty": np.array(0.7)}


def _classes(rng, n):
    labels = np.arange(n) // 3 % 3 * 1.0
    return {"X": rng.normal(size=(n, 2)) + labels[:, None], "labels": labels}


def _numbers(fit):
    return ravel_pytree([fit.params, fit.cost, fit.history])[0]


def _rescale(data):
    return data | {"X": data["X"] * _SCALES}


_UNITS = (
    Units(_rescale, lambda fit: fit.params[0][0], 1 / _SCALES[:, None]),
    Units(lambda data: data | {"X": data["X"] + 2.0**20}, lambda fit: fit.params[1][0]),
)


def _simulate(data):
    def predict(rows):
        return jnp.tanh(rows @ jnp.asarray(data["coef"], rows.dtype))

    return neural.simulate(predict, data["past"], len(data["inputs"]), inputs=data["inputs"])


def _series(rng, n):
    return {
        "past": rng.normal(size=2),
        "coef": rng.normal(size=3) / 3,
        "inputs": rng.normal(size=n),
    }


CASES = {
    "network regression": Case(
        "neural.regress",
        lambda data, **options: neural.regress(**data, **_training(), **options),
        _regression,
        lambda data: data | {"penalty": -data["penalty"]},
        Status.INVALID_INPUT,
        (
            *_UNITS,
            Units(
                lambda data: data | {"y": data["y"] * 1e200}, lambda fit: fit.params[1][0], 1e200
            ),
        ),
        _numbers,
        binary="X",
    ),
    "network classifier": Case(
        "neural.classify",
        lambda data, **options: neural.classify(**data, classes=3, **_training(), **options),
        _classes,
        lambda data: data | {"labels": 0 * data["labels"]},
        Status.DEGENERATE,
        _UNITS,
        _numbers,
        fixed=("labels",),
    ),
    "free run": Case(
        "neural.simulate",
        _simulate,
        _series,
        exempt={
            "result": "It returns a bare array.",
            "failure": "A run that overflows is an answer, and a NaN spreads from its own step on.",
            "units": "The units are those of the user's function.",
            "weights": "Each step depends on those before it.",
        },
    ),
}
