import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status
from tests.contract.case import Case, Units
from tests.contract.cases.regression import SCALES, missing, regression, rescale


def _with(draw, **numbers):
    return lambda rng, n: draw(rng, n) | {name: np.array(v) for name, v in numbers.items()}


def _shift(data):
    return data | {"X": data["X"] + 2.0**30}


def _shrink(data):
    return data | {"y": data["y"] * 1e-100}


def _numbers(fit):
    return ravel_pytree([fit.params, fit.penalty, fit.edf, fit.deviance, fit.bic])[0]


_strong = regression(lambda rng, eta: rng.normal(3 * eta), weights=(1, 2))

CASES = {
    "elastic net": Case(
        "lasso",
        lambda data, **options: jstat.lasso(**data, standardize=True, **options),
        _with(_strong, penalty=0.3, l1_ratio=0.6, factors=[1.0, 20.0]),
        lambda data: data | {"penalty": -data["penalty"]},
        Status.INVALID_INPUT,
        (
            Units(rescale, lambda fit: fit.params, [1, *1 / SCALES], 1e-10),
            Units(_shift, lambda fit: fit.coef, tolerance=1e-10),
        ),
        _numbers,
        binary="X",
    ),
    "lasso path": Case(
        "lasso_path",
        lambda data, **options: jstat.lasso_path(**data, count=2, ratio=0.1, **options),
        regression(lambda rng, eta: rng.normal(3 * eta)),
        missing,
        Status.NON_FINITE,
        (
            Units(_shrink, lambda fit: fit.params, 1e-100, 1e-10),
            Units(_shift, lambda fit: fit.coef, tolerance=1e-10),
            Units(_shift, lambda fit: fit.deviance),
        ),
        _numbers,
        binary="X",
    ),
}
