import operator

import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status, kernels, multivariate
from tests.contract.case import Case, Units
from tests.contract.cases.summaries import missing, on_grid, scaled, shifted

_SCALES = np.array([1e-30, 1.0, 1e30, 3.0, 1e10])
_PATTERN = np.array([[0.9, 0.8, 0.7, 0.1, 0.2], [0.1, 0.3, -0.3, 0.9, 0.8]])


def _factors(rng, n):
    """Rows whose own covariance is near that of two factors, so that no noise is at its bound."""
    white = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, 7))]))[0][:, 1:]
    white = white * np.sqrt(n) + 0.1 * rng.normal(size=(n, 7))
    return {"X": on_grid(white[:, :2] @ _PATTERN + 0.6 * white[:, 2:])}


def _two_sets(rng, n):
    both = _factors(rng, n)["X"]
    return {"X": both[:, [0, 1, 3]], "Y": both[:, [2, 4]]}


def _repeated(data):
    return data | {"X": data["X"][:, [0] * data["X"].shape[1]]}


def _call(estimator, **fixed):
    return lambda data, **options: estimator(**data, **fixed, **options)


_read = operator.attrgetter

CASES = {
    "pca": Case(
        "pca",
        _call(jstat.pca, k=2),
        _factors,
        _repeated,
        Status.RANK_DEFICIENT,
        (
            Units(scaled(1e-100, "X"), _read("variances"), 1e-200, 1e-13),
            Units(shifted("X"), _read("components"), tolerance=1e-12),
        ),
    ),
    "cca": Case(
        "cca",
        _call(jstat.cca),
        _two_sets,
        _repeated,
        Status.RANK_DEFICIENT,
        (
            Units(scaled(_SCALES[:3], "X"), _read("x_weights"), 1 / _SCALES[:3, None], 1e-12),
            Units(shifted("X", "Y"), _read("correlations"), tolerance=1e-12),
        ),
    ),
    "reduced_rank": Case(
        "multivariate.reduced_rank",
        _call(multivariate.reduced_rank, rank=1),
        _two_sets,
        missing("Y"),
        Status.NON_FINITE,
        (
            Units(scaled(_SCALES[:3], "X"), _read("coef"), 1 / _SCALES[:3, None], 1e-12),
            Units(shifted("X", "Y"), _read("coef"), tolerance=1e-12),
        ),
    ),
    "factor_analysis": Case(
        "factor_analysis",
        _call(jstat.factor_analysis, k=2, rotate="varimax"),
        _factors,
        _repeated,
        Status.RANK_DEFICIENT,
        (
            Units(scaled(_SCALES, "X"), _read("loadings"), _SCALES[:, None], 1e-11),
            Units(shifted("X"), _read("noise_variances"), tolerance=1e-11),
        ),
    ),
    "karhunen_loeve": Case(
        "multivariate.karhunen_loeve",
        lambda data, **options: multivariate.karhunen_loeve(
            kernels.Gaussian(data["length"]), data["nodes"], data["weights"], 2, **options
        ),
        lambda rng, n: {
            "nodes": rng.normal(size=7),
            "weights": rng.uniform(1, 2, 7),
            "length": rng.uniform(1, 2),
        },
        scaled(-1, "weights"),
        Status.INVALID_INPUT,
        (Units(scaled(1e50, "nodes", "weights", "length"), _read("variances"), 1e50),),
        lambda fit: ravel_pytree([fit.variances, fit.total_variance, fit.modes])[0],
        exempt={"weights": "It has nodes, not rows.", "memory": "It is about a kernel's matrix."},
    ),
}
