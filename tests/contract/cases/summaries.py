import numpy as np

from jstat import Status, inference
from tests.contract.case import Case, Units

BARE = {"result": "It returns a bare array, which is NaN on failure."}


def scaled(factor, *names):
    return lambda data: data | {name: data[name] * factor for name in names}


def shifted(*names):
    return lambda data: data | {name: data[name] + 2.0**30 for name in names}


def on_grid(values):
    """Values to which `shifted` adds without rounding."""
    return np.round(values * 2**20) / 2**20


def missing(name):
    return lambda data: data | {name: data[name] * np.nan}


def whole(value):
    return value


def _binned(name, points):
    return Case(
        f"inference.{name}",
        lambda data, **options: getattr(inference, name)(**data, **options),
        lambda rng, n: {"x": on_grid(rng.normal(size=n)), points: np.array([-1.5, 0.25, 0.5, 2])},
        missing("x"),
        Status.NON_FINITE,
        (Units(scaled(1e-200, "x", points), whole), Units(shifted("x", points), whole)),
        binary="x",
        exempt=BARE,
    )


CASES = {
    "moments": Case(
        "inference.moments",
        lambda data, **options: inference.moments(**data, **options),
        lambda rng, n: {"x": on_grid(rng.normal(size=(n, 2)))},
        missing("x"),
        Status.NON_FINITE,
        (
            Units(scaled(np.array([1e-200, 1e200]), "x"), lambda r: r.std, [1e-200, 1e200], 1e-14),
            Units(shifted("x"), lambda r: r.cov, tolerance=1e-14),
        ),
        binary="x",
    ),
    "ecdf": _binned("ecdf", "at"),
    "histogram": _binned("histogram", "edges"),
    "autocovariance": Case(
        "inference.autocovariance",
        lambda data, **options: inference.autocovariance(**data, **options),
        lambda rng, n: {"x": on_grid(rng.normal(size=n))},
        missing("x"),
        Status.NON_FINITE,
        (Units(scaled(1e100, "x"), whole, 1e200), Units(shifted("x"), whole, tolerance=1e-11)),
        binary="x",
        exempt=BARE | {"weights": "A row of a time series cannot be repeated or left out."},
    ),
}
