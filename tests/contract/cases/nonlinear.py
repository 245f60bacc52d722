import jax.numpy as jnp
import numpy as np

import jstat
from jstat import Status
from tests.contract.case import Case, Units, numbers
from tests.contract.cases.regression import SCALES, collinear, gaussian, rescale


def _decay(params, x):
    return params[0] * jnp.exp(-params[1] * x)


def _curve(rng, n):
    x = rng.uniform(-1, 2, n)
    return {"X": x, "y": rng.normal(2 * np.exp(-0.7 * x), 0.8), "init": np.array([1.0, 1.0])}


def _nls(data, **options):
    rest = {name: value for name, value in data.items() if name != "X"}
    return jstat.nls(_decay, data["X"], **rest, **options)


def _rescale_curve(data):
    return {"X": data["X"] * 1e-9, "y": data["y"] * 1e30, "init": data["init"] * [1e30, 1e9]}


def _shift(data):
    return data | {"X": data["X"] + 2.0**30}


def _recursive_ls(data, **options):
    return jstat.regression.recursive_ls(**data, **options)


def _deming(data, **options):
    return jstat.regression.deming(**data, **options)


def _rescale_with_ratio(data):
    return rescale(data) | {"ratio": data["ratio"] / SCALES**2}


def _slope_units(rescale):
    return (
        Units(rescale, lambda fit: fit.params, [1, *1 / SCALES], 1e-10),
        Units(rescale, lambda fit: fit.stderr, [1, *1 / SCALES], 1e-10),
        Units(_shift, lambda fit: fit.coef, tolerance=1e-10),
        Units(_shift, lambda fit: fit.stderr[1:], tolerance=1e-10),
    )


CASES = {
    "nls": Case(
        "nls",
        _nls,
        _curve,
        lambda data: data | {"X": 0 * data["X"] + 1},
        Status.RANK_DEFICIENT,
        (
            Units(_rescale_curve, lambda fit: fit.params, [1e30, 1e9], 1e-12),
            Units(_rescale_curve, lambda fit: fit.stderr, [1e30, 1e9]),
        ),
        binary="X",
    ),
    "recursive_ls": Case(
        "regression.recursive_ls",
        _recursive_ls,
        lambda rng, n: gaussian(rng, n) | {"forgetting": 0.97},
        collinear,
        Status.RANK_DEFICIENT,
        _slope_units(rescale),
        binary="X",
    ),
    "deming": Case(
        "regression.deming",
        _deming,
        lambda rng, n: gaussian(rng, n) | {"ratio": np.array([4.0, 4.0])},
        collinear,
        Status.RANK_DEFICIENT,
        _slope_units(_rescale_with_ratio),
        lambda fit: jnp.hstack([numbers(fit), fit.x_noise, fit.y_noise]),
        binary="X",
    ),
}
