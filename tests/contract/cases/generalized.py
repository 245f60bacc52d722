import jax.numpy as jnp
import numpy as np

import jstat
from jstat import Status
from tests.contract.case import Case, Units, numbers, with_wald
from tests.contract.cases.regression import SCALES, _case, collinear, missing, regression, rescale


def _separated(data):
    return data | {"X": np.column_stack([data["X"][:, 0], data["y"] < 0.5]), "y": data["y"].round()}


def _negative(data):
    return data | {"y": -data["y"]}


# Responses stay off the edge of their range, which finite differences would step over.
_proportions = regression(lambda rng, eta: 0.1 + 0.8 * (rng.logistic(eta) > 0))

CASES = {
    "binomial glm": _case(
        "glm", _proportions, _separated, Status.SEPARATED, read=with_wald, family="binomial"
    ),
    "poisson glm": _case(
        "glm",
        regression(lambda rng, eta: 0.1 + rng.poisson(np.exp(eta)), weights=(1, 2), offset=(0, 1)),
        missing,
        Status.NON_FINITE,
        family="poisson",
    ),
    "gamma glm with a sandwich": _case(
        "glm",
        regression(lambda rng, eta: rng.gamma(4, np.exp(eta)), weights=(1, 2)),
        _negative,
        Status.INVALID_INPUT,
        family="gamma",
        link="identity",
        cov="HC3",
    ),
    "negative binomial glm": _case(
        "glm",
        regression(lambda rng, eta: 0.1 + rng.poisson(rng.gamma(2, 2 * np.exp(eta)))),
        _negative,
        Status.INVALID_INPUT,
        family="negative_binomial",
    ),
    "Firth's glm": _case(
        "glm", _proportions, collinear, Status.RANK_DEFICIENT, family="binomial", firth=True
    ),
    "huber": Case(
        "regression.huber",
        lambda data, **options: jstat.regression.huber(**data, **options),
        regression(lambda rng, eta: eta + rng.standard_t(3, len(eta))),
        collinear,
        Status.RANK_DEFICIENT,
        (
            Units(rescale, lambda fit: fit.params, [1, *1 / SCALES], 1e-10),
            Units(rescale, lambda fit: fit.stderr, [1, *1 / SCALES]),
            Units(lambda data: data | {"X": data["X"] + 2.0**30}, lambda fit: fit.stderr[1:]),
            Units(lambda data: data | {"y": data["y"] * 1e-200}, lambda fit: fit.stderr, 1e-200),
        ),
        numbers=lambda fit: jnp.append(numbers(fit), fit.scale),
        binary="X",
    ),
}
