import jax.numpy as jnp
import numpy as np

import jstat
from jstat import Status, dist
from tests.contract.case import Case, Units
from tests.contract.cases.regression import (
    SCALES,
    collinear,
    column_units,
    gaussian,
    missing,
    rescale,
)


def _line(X):
    return lambda p: dist.Normal(p[0] + X @ p[1:3], p[3])


def _mle(data, **options):
    model, weights = _line(jnp.asarray(data["X"])), data.get("freq_weights")
    return jstat.mle(model, data["y"], [0.0, 0.0, 0.0, 1.0], freq_weights=weights, **options)


def _counts_model(X):
    return lambda p: dist.Poisson(jnp.exp(p[0] + jnp.asarray(X) @ p[1:]))


def _draw_design(rng, n):
    return {"X": rng.normal(size=(n, 2)), "params": np.array([0.3, 0.0, 0.0])}


def _information(function):
    return lambda data, **options: function(_counts_model(data["X"]), data["params"], **options)


_NO_ROWS = {"weights": "It takes a model and no data. `n` counts the copies."}

CASES = {
    # A user's model adds a shift back itself, and loses digits that jstat cannot restore.
    "mle": Case(
        "mle",
        _mle,
        gaussian,
        collinear,
        Status.NOT_POSITIVE_DEFINITE,
        column_units(64.0, 1e-7),
        unmasked=("X",),
        binary="X",
    ),
    "cramer_rao": Case(
        "cramer_rao",
        _information(jstat.cramer_rao),
        _draw_design,
        missing,
        Status.INVALID_INPUT,
        (
            Units(rescale, lambda bound: bound.stderr, [1, *1 / SCALES]),
            Units(lambda data: data | {"X": data["X"] + 2.0**20}, lambda bound: bound.stderr[1:]),
        ),
        exempt=_NO_ROWS,
    ),
    "fisher_information": Case(
        "fisher_information",
        _information(jstat.fisher_information),
        _draw_design,
        missing,
        Status.INVALID_INPUT,
        (Units(rescale, lambda matrix: matrix, np.outer([1, *SCALES], [1, *SCALES]), 1e-10),),
        exempt=_NO_ROWS | {"result": "It returns a bare matrix, which is NaN on failure."},
    ),
}
