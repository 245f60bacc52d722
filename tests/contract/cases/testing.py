import operator

import jax.numpy as jnp

import jstat
from jstat import Status
from tests.contract.case import Case, Units, numbers
from tests.contract.cases.summaries import on_grid, scaled, shifted

pvalue = operator.attrgetter("pvalue")


def _with_interval(test):
    return jnp.append(numbers(test), test.conf_int())


def _two_samples(rng, n):
    x, noise = rng.normal(size=(2, n))
    return {"x": on_grid(x), "y": on_grid(0.3 + 0.2 * x + 1.2 * noise)}


def _constant(data):
    return data | {"x": 0 * data["x"] + 0.1, "y": 0 * data["y"] + 0.1}


def _on_two_samples(estimator, *, independent=True, **fields):
    def call(data, **options):
        if independent and "freq_weights" in data:
            data = data | {"freq_weights": (data["freq_weights"],) * 2}
        return operator.attrgetter(estimator)(jstat)(**data, **options)

    changes = scaled(1e-200, "x", "y"), scaled(1e200, "x", "y"), shifted("x", "y")
    units = tuple(Units(change, pvalue, tolerance=1e-12) for change in changes)
    return Case(
        estimator, call, _two_samples, _constant, Status.DEGENERATE, units, binary="x", **fields
    )


CASES = {
    "t_test": _on_two_samples("t_test", numbers=_with_interval),
}
