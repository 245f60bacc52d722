"""Feed-forward networks: the same layers, optimizer and steps, compared by their objective."""

import functools
import warnings
from argparse import Namespace
from typing import Any

import jax
import numpy as np
import optax
from estimators import Task, rows
from harness import Row

from jstat import neural

_RATE, _PENALTY = 0.003, 0.01
_ADAM = optax.adam(_RATE, eps_root=1e-16)


def _draw(classes: int, rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    X = rng.standard_normal((n, p))
    y = rng.normal(np.tanh(X @ np.linspace(-1, 1, p) / p**0.5) + np.sin(X[:, 0]), 0.5)
    return X, np.argsort(np.argsort(y)) * classes // n if classes else y


def _schedule(n: int) -> tuple[int, int, int]:
    """The hidden units, the rows in a batch and the epochs."""
    return (16, n, 500) if n <= 1000 else (64, 200, 10)


def _ours(classes: int, X: Any, y: Any) -> tuple[Any]:
    units, size, epochs = _schedule(len(X))
    train = functools.partial(neural.classify, classes=classes) if classes else neural.regress
    fit = train(
        X,
        y,
        key=jax.random.key(0),
        network=neural.FeedForward(units, "relu"),
        penalty=_PENALTY * len(X) / size,  # scikit-learn charges alpha to every batch
        unpenalized="shifts",
        standardize=False,
        optimizer=_ADAM,
        epochs=epochs,
        batch_size=size,
    )
    return (fit.history[-1] / len(X),)


def _peer(classes: int, X: np.ndarray, y: np.ndarray) -> tuple[float]:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    units, size, epochs = _schedule(len(X))
    network = (MLPClassifier if classes else MLPRegressor)(
        hidden_layer_sizes=units,
        alpha=_PENALTY,
        batch_size=size,
        learning_rate_init=_RATE,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):  # that it used all its epochs
        return (network.fit(X, y).loss_,)


def _as_low(ours: Any, theirs: Any) -> bool:
    """Whether jstat's mean objective, over the fits that both made, is at most 10% higher."""
    theirs = np.ravel(theirs)
    return np.mean(np.ravel(ours[0])[: len(theirs)]) <= 1.1 * np.mean(theirs)


def _by_objective(make: Any, options: Namespace) -> Row:
    return make(options)._replace(agree=_as_low)


TASKS = {
    name: Task(
        functools.partial(_draw, classes),
        functools.partial(_ours, classes),
        {"scikit-learn's MLP": functools.partial(_peer, classes)},
        large=(50_000, 50),
    )
    for name, classes in (("`neural.regress`", 0), ("`neural.classify`", 3))
}

ROWS = {name: functools.partial(_by_objective, make) for name, make in rows(TASKS).items()}
