from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status
from jstat.timeseries import StateSpace
from tests.contract.case import Case, Units


def _filter(data, **options):
    model = StateSpace(**{name: v for name, v in data.items() if name != "y"}, initial_cov=1)
    return jstat.kalman_filter(model, data["y"], **options)


def _draw(rng, n):
    return {
        "y": rng.normal(size=n),
        "transition": rng.normal(0, 0.3, (2, 2)),
        "observation": rng.normal(size=2),
        "state_cov": rng.uniform(1, 2, 2),
        "observation_cov": rng.uniform(1, 2),
    }


def _rescale(data):
    factors = {"y": 1e100, "observation": 1e100, "observation_cov": 1e200}
    return {name: value * factors.get(name, 1) for name, value in data.items()}


CASES = {
    "kalman_filter": Case(
        "kalman_filter",
        _filter,
        _draw,
        lambda data: data | {"state_cov": -data["state_cov"]},
        Status.NOT_POSITIVE_DEFINITE,
        (Units(_rescale, lambda found: found.gains, 1e-100),),
        lambda found: ravel_pytree([found.loglik, found.filtered_mean, found.filtered_cov])[0],
        binary="y",
        exempt={"weights": "A step of a series cannot be repeated. NaN marks an absent one."},
    ),
}
