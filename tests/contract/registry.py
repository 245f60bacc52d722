"""Every public estimator, with what the contract suite needs to exercise it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status, dist

NOT_ESTIMATORS = {"check", "replicate", "study"}


@dataclass(frozen=True)
class Case:
    """One way to call an estimator.

    Attributes:
        estimator: Its public name.
        call: Maps a dict of arrays, and the estimator's options, to the result.
        draw: Maps a NumPy generator and a number of rows to such a dict.
        spoil: Makes such a dict unusable, by changing only `X`.
        status: What the spoiled data give.
        shifts: Whether a shift of `X` changes only the first parameter.
        exempt: The points of the contract that have no meaning here, with the reasons.
    """

    estimator: str
    call: Callable
    draw: Callable
    spoil: Callable
    status: Status
    shifts: bool = True
    exempt: dict = field(default_factory=dict)


def numbers(result):
    """Everything that a result estimates, as one vector."""
    if isinstance(result, jstat.Fit):
        extras = [getattr(result, name) for name in ("sigma", "deviance") if hasattr(result, name)]
        parts = [result.params, result.stderr, result.cov, result.pvalues, result.conf_int()]
        return ravel_pytree([parts, result.loglik, result.bic, extras])[0]
    if isinstance(result, jstat.Result):
        return ravel_pytree([result.stderr, result.cov])[0]
    return result.ravel()


def _regression(response, **vectors):
    def draw(rng, n):
        # Orthogonal ±1 columns give repeated singular values, which break derivatives of an SVD.
        X = np.column_stack([(-1.0) ** np.arange(n), (-1.0) ** (np.arange(n) // 2)])
        extra = {name: rng.uniform(*limits, n) for name, limits in vectors.items()}
        return {"X": X, "y": response(rng, 0.3 + X @ [0.4, -0.3]), **extra}

    return draw


def _glm(family):
    return lambda data, **options: jstat.glm(**data, family=family, **options)


def _line(X):
    return lambda p: dist.Normal(p[0] + X @ p[1:3], p[3])


def _mle(data, **options):
    X, y = jnp.asarray(data["X"]), data["y"]
    weights = data.get("freq_weights")
    if weights is not None:  # the model's own data are the user's to mask
        X = jnp.where(jnp.isnan(X) & (jnp.asarray(weights)[:, None] == 0), 0, X)
    return jstat.mle(_line(X), y, [0.0, 0.0, 0.0, 1.0], freq_weights=weights, **options)


def _counts_model(X):
    return lambda p: dist.Poisson(jnp.exp(p[0] + jnp.asarray(X) @ p[1:]))


def _draw_design(rng, n):
    return {"X": rng.normal(size=(n, 2)), "y": np.array([0.3, 0.0, 0.0])}


def _information(function):
    return lambda data, **options: function(_counts_model(data["X"]), data["y"], **options)


def _collinear(data):
    return data | {"X": data["X"][:, [0, 0]]}


def _missing(data):
    return data | {"X": np.where(np.arange(2) == 1, np.nan, data["X"])}


def _separated(data):
    return data | {"X": np.column_stack([data["X"][:, 0], data["y"] == 0])}


_NO_ROWS = {"weights": "It takes a model and no data. `n` counts the copies."}
_gaussian = _regression(lambda rng, eta: rng.normal(eta))

CASES = {
    "ols": Case(
        "ols",
        lambda data, **options: jstat.ols(**data, **options),
        _gaussian,
        _collinear,
        Status.RANK_DEFICIENT,
    ),
    "weighted ols": Case(
        "ols",
        lambda data, **options: jstat.ols(**data, **options),
        _regression(lambda rng, eta: rng.normal(eta), weights=(0.5, 2)),
        _missing,
        Status.NON_FINITE,
    ),
    "binomial glm": Case(
        "glm",
        _glm("binomial"),
        _regression(lambda rng, eta: 1.0 * (rng.logistic(eta) > 0)),
        _separated,
        Status.SEPARATED,
    ),
    "poisson glm": Case(
        "glm",
        _glm("poisson"),
        _regression(lambda rng, eta: 1.0 * rng.poisson(np.exp(eta)), weights=(1, 2), offset=(0, 1)),
        _missing,
        Status.NON_FINITE,
    ),
    "mle": Case("mle", _mle, _gaussian, _collinear, Status.NOT_POSITIVE_DEFINITE, shifts=False),
    "cramer_rao": Case(
        "cramer_rao",
        _information(jstat.cramer_rao),
        _draw_design,
        _missing,
        Status.INVALID_INPUT,
        exempt=_NO_ROWS,
    ),
    "fisher_information": Case(
        "fisher_information",
        _information(jstat.fisher_information),
        _draw_design,
        _missing,
        Status.INVALID_INPUT,
        exempt=_NO_ROWS | {"result": "It returns a bare matrix, which is NaN on failure."},
    ),
}
