import operator

import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jstat import Status, bayes, kernels, regression
from tests.contract.case import Case, Units
from tests.contract.cases.regression import SCALES, gaussian, missing

_NO_ROWS = {"weights": "There are no rows.", "memory": "There are no rows."}
_GRAM = {"memory": "The method is about the n × n matrix of a kernel."}
_params, _evidence = operator.attrgetter("params"), operator.attrgetter("log_evidence")


def _change(**changes):
    return lambda data: data | {name: change(data[name]) for name, change in changes.items()}


def _read(*names):
    return lambda result: ravel_pytree([getattr(result, name) for name in names])[0]


def _plus(draw, **numbers):
    return lambda rng, n: draw(rng, n) | {k: v * rng.uniform(1, 1.2) for k, v in numbers.items()}


def _moments(rng, n):
    return {"root": np.eye(3) + rng.normal(size=(3, 3)) / 4, "y": rng.normal(size=2)}


def _condition(data, **options):
    root = jnp.asarray(data["root"])
    return bayes.condition(0, jnp.sum(root[:, None] * root, axis=2), data["y"], **options)


def _sample(rng, n):
    return {"y": rng.normal(1, 1, n), "scale": rng.uniform(1, 2)}


def _located(estimator, *init):
    def call(data, **options):
        data = dict(data)
        scale = jnp.asarray(data.pop("scale"))
        prior = lambda center: -((center / scale) ** 2)  # noqa: E731
        return estimator(_Located, data.pop("y"), *init, prior=prior, **data, **options)

    return call


class _Located:
    """A law that is quick to compile."""

    def __init__(self, center):
        self.center = center

    def log_prob(self, y):
        return -jnp.sqrt(1 + (y - self.center) ** 2)


def _with_kernel(estimator):
    def call(data, **options):
        data = dict(data)
        return estimator(kernel=kernels.Gaussian(data.pop("length")), **data, **options)

    return call


_lost = _change(y=lambda y: y * np.nan)
_mirror = Units(_change(y=np.negative), _params, -1)
_stretch = _change(X=lambda X: X * 1e9, length=lambda length: length * 1e9)

CASES = {
    "condition": Case(
        "bayes.condition",
        _condition,
        _moments,
        _lost,
        Status.NON_FINITE,
        (Units(_change(root=lambda r: r * np.c_[[1, *SCALES]], y=lambda y: y * SCALES), _params),),
        _read("params", "stderr", "gain", "log_evidence"),
        exempt=_NO_ROWS,
    ),
    "fuse": Case(
        "bayes.fuse",
        lambda data, **options: bayes.fuse(**data, **options),
        lambda rng, n: {"means": rng.normal(size=3), "covs": rng.uniform(1, 2, 3)},
        _change(covs=np.negative),
        Status.NOT_POSITIVE_DEFINITE,
        (Units(_change(covs=lambda covs: covs * 1e-30), _params),),
        exempt=_NO_ROWS,
    ),
    "bayesian linear": Case(
        "bayes.linear",
        lambda data, **options: bayes.linear(**data, **options),
        _plus(gaussian, noise=0.8, prior_cov=np.array([0.3, 2])),
        missing,
        Status.NON_FINITE,
        (
            Units(_change(X=lambda X: X + 2.0**30), _read("coef", "log_evidence"), 1, 1e-10),
            Units(_change(X=lambda X: X * SCALES, prior_cov=lambda P: P / SCALES**2), _evidence),
        ),
        _read("params", "stderr", "log_evidence"),
        binary="X",
    ),
    "laplace": Case(
        "bayes.laplace",
        _located(bayes.laplace, 0.0),
        _sample,
        _lost,
        Status.NON_FINITE,
        (_mirror,),
        _read("params", "log_evidence"),
    ),
    "quadrature": Case(
        "bayes.quadrature",
        _located(bayes.quadrature),
        _sample,
        _lost,
        Status.NON_FINITE,
        (_mirror,),
        _read("params", "stderr", "log_evidence"),
    ),
    "decide": Case(
        "bayes.decide",
        lambda data, **options: bayes.decide("squared", **data, **options),
        lambda rng, n: {"posterior": rng.normal(size=n)},
        _change(posterior=lambda draws: draws * np.nan),
        Status.NON_FINITE,
        (Units(_change(posterior=lambda draws: draws * 1e9), lambda found: found.risk, 1e18),),
    ),
    "gaussian_process": Case(
        "bayes.gaussian_process",
        _with_kernel(bayes.gaussian_process),
        _plus(gaussian, noise=0.8, length=1.5),
        missing,
        Status.NON_FINITE,
        (Units(_stretch, _evidence),),
        _read("log_evidence"),
        exempt=_GRAM,
    ),
    "kernel_ridge": Case(
        "regression.kernel_ridge",
        _with_kernel(regression.kernel_ridge),
        _plus(gaussian, penalty=0.8, length=1.5),
        missing,
        Status.NON_FINITE,
        (Units(_stretch, _read("squared_norm")),),
        _read("squared_norm"),
        exempt=_GRAM,
    ),
}
