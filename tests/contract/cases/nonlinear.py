import jax.numpy as jnp
import numpy as np

import jstat
from jstat import Status
from tests.contract.case import Case, Units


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
}
