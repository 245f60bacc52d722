from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from jstat import Status, selection
from tests.contract.case import Case, Units


class _Mean(NamedTuple):
    level: jax.Array
    gcv: jax.Array


def _shrunk_mean(y, penalty, freq_weights):
    """A tiny estimator, since these cases are about what is done with it."""
    n = jnp.sum(freq_weights)
    level = freq_weights @ y / (n + penalty)
    return _Mean(level, freq_weights @ (y - level) ** 2 / n / (1 - 1 / (n + penalty)) ** 2)


def _draw(rng, n):
    return {"y": rng.normal(0.5, 1, n), "penalty": rng.uniform([1, 100], [2, 200])}


def _case(name, call, read, draw=_draw, unit=1e20, **more):
    return Case(
        f"selection.{name}",
        lambda data, **options: call(
            data, _shrunk_mean, data["y"], freq_weights=data.get("freq_weights"), **options
        ),
        draw,
        lambda data: data | {"y": np.where(np.arange(len(data["y"])) == 1, np.nan, data["y"])},
        Status.NON_FINITE,
        (Units(lambda data: data | {"y": unit * data["y"]}, lambda found: found.fit.level, unit),),
        lambda found: ravel_pytree([read(found), found.fit.level])[0],
        **more,
    )


def _cross_validate(data, *args, **options):
    return selection.cross_validate(
        *args,
        candidates=data["penalty"],
        folds=2,
        labels=data["labels"],
        loss=lambda fit, y: (y - fit.level) ** 2,
        **options,
    )


def _choose(data, *args, **options):
    return selection.choose(*args, candidates=data["penalty"], criterion="gcv", **options)


def _tune(data, *args, **options):
    return selection.tune(
        *args, init=data["penalty"], criterion="gcv", optimizer=optax.sgd(9.0), steps=1, **options
    )


CASES = {
    "cross_validate": _case(
        "cross_validate",
        _cross_validate,
        lambda found: (found.scores, found.stderr),
        lambda rng, n: _draw(rng, n) | {"labels": 1.0 * (np.arange(n) % 2)},
        fixed=("labels",),
    ),
    "choose": _case("choose", _choose, lambda found: found.scores),
    "tune": _case(
        "tune",
        _tune,
        lambda found: (found.history, found.best),
        lambda rng, n: _draw(rng, n) | {"penalty": rng.uniform(20, 30)},
        unit=-1,  # the length of a plain gradient step follows the unit of the loss
    ),
}
