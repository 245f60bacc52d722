import operator

import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.signal import lfilter

import jstat
from jstat import Status
from tests.contract.case import Case, Units

_ORDERED = {"weights": "To repeat or remove a value would change the lags of the next ones."}


def _series(rng, n):
    return {"y": 1 + lfilter([1, 0.4], [1, -0.6], rng.normal(size=n))}


def _driven(rng, n):
    u = rng.normal(size=n)
    return {"y": _series(rng, n)["y"] + lfilter([0, 2], [1, -0.6], u), "u": u}


def _gap(data):
    name = next(iter(data))
    return data | {name: np.where(np.arange(len(data[name])) == 2, np.nan, data[name])}


def _times(factor):
    return lambda data: {name: value * factor for name, value in data.items()}


def _shifted(data):
    return {name: value + 1e6 for name, value in data.items()}


def _slopes(fit):
    return ravel_pytree([fit.params[1:], fit.stderr[1:]])[0]


def _case(estimator, draw, *orders, units=None, numbers=None, exempt=(), spoil=None, **settings):
    def call(data, **options):
        return operator.attrgetter(estimator)(jstat)(
            *map(data.get, draw(_RNG, 4)), *orders, **settings, **options
        )

    return Case(
        estimator,
        call,
        draw,
        *spoil or (_gap, Status.NON_FINITE),
        units or (Units(_times(1e-150), _slopes), Units(_shifted, _slopes, tolerance=1e-7)),
        numbers or (lambda fit: ravel_pytree([fit.params, fit.stderr, fit.sigma, fit.loglik])[0]),
        exempt=_ORDERED | dict(exempt),
    )


_RNG = np.random.default_rng(0)  # only to list a draw's names in order
_statistic, _order = operator.attrgetter("statistic"), operator.attrgetter("order")

CASES = {
    "ar": _case("ar", _series, 2),
    "arx": _case(
        "arx",
        _driven,
        1,
        1,
        spoil=(lambda data: data | {"u": 0 * data["u"]}, Status.RANK_DEFICIENT),
    ),
    "arma": _case("arma", _series, 1, 1),
    "armax": _case("timeseries.armax", _driven, 1, 1, 1),
    "select_order": _case(
        "timeseries.select_order",
        _series,
        2,
        units=(Units(_times(1e-150), lambda found: np.diff(found.bic)),),
        numbers=operator.attrgetter("bic"),
    ),
    "recursive_arx": _case(
        "timeseries.recursive_arx",
        _driven,
        0,
        1,
        units=(Units(_times(-1), operator.attrgetter("params")),),
        numbers=lambda fit: ravel_pytree([fit.params, fit.stderr, fit.log_evidence])[0],
        sigma=1.5,
        prior_cov=2.0,
        forgetting=0.99,
        intercept=False,
    ),
    "levinson": _case(
        "timeseries.levinson",
        lambda rng, n: {"r": np.append(4, rng.uniform(-1, 1, 3))},
        units=(Units(_times(1e-300), operator.attrgetter("a")),),
        numbers=lambda found: jnp.concatenate([found.a, found.variances]),
        spoil=(lambda data: {"r": data["r"][::-1]}, Status.NOT_POSITIVE_DEFINITE),
        exempt={"memory": "It has no rows."},
    ),
    "periodogram": _case(
        "timeseries.periodogram",
        _series,
        units=(Units(_times(1e-100), np.asarray, 1e-200),),
        numbers=lambda power: power,
        exempt={"result": "It returns a bare array."},
    ),
    "ljung_box": _case(
        "timeseries.ljung_box",
        _series,
        2,
        units=(Units(_times(1e-150), _statistic), Units(_shifted, _statistic)),
        numbers=lambda test: test.statistic[None],
    ),
    "excitation": _case(
        "timeseries.excitation",
        lambda rng, n: {"u": rng.normal(size=n)},
        3,
        units=(Units(_times(1e-150), _order),),
        numbers=lambda found: jnp.where(found.ok, found.order[None], np.float32(np.nan)),
        exempt={"derivatives": "The order is an integer."},
    ),
}
