import operator

import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status, regression
from tests.contract.case import Case, Units
from tests.contract.cases.regression import SCALES, gaussian, missing


def _numbers(fit):
    return ravel_pytree([fit.params, fit.stderr, fit.edf, fit.loo])[0]


def _penalized(rng, n):
    return gaussian(rng, n) | {"penalty": rng.uniform(5, 10, 2)}


def _tied(rng, n):
    """The two leading singular values are equal."""
    data = gaussian(rng, n)
    return data | {"X": np.column_stack([data["X"], (-1.0) ** (np.arange(n) // 4) / 2])}


def _change(**changes):
    return lambda data: data | {name: change(data[name]) for name, change in changes.items()}


_coef, _loo = operator.attrgetter("coef"), operator.attrgetter("loo")
_shift = Units(_change(X=lambda X: X + 2.0**30), _coef, tolerance=1e-10)
_rescale = _change(X=lambda X: X * SCALES, penalty=lambda penalty: penalty * SCALES**2)

CASES = {
    "ridge": Case(
        "ridge",
        lambda data, **options: jstat.ridge(**data, **options),
        _penalized,
        missing,
        Status.NON_FINITE,
        (_shift, Units(_rescale, _coef, 1 / SCALES, 1e-10), Units(_rescale, _loo)),
        _numbers,
        binary="X",
    ),
    "truncated_svd": Case(
        "regression.truncated_svd",
        lambda data, **options: regression.truncated_svd(**data, rank=2, **options),
        _tied,
        _change(X=lambda X: X[:, [0, 0, 0]]),
        Status.RANK_DEFICIENT,
        (Units(_change(X=lambda X: X * 1e-150), lambda fit: fit.coef[:2], 1e150),),
        lambda fit: ravel_pytree([fit.params, fit.loo])[0],
    ),
}
