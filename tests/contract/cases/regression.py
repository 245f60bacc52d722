import numpy as np

import jstat
from jstat import Status
from tests.contract.case import Case, Units, numbers, with_wald

SCALES = np.array([1e-9, 3e7])


def regression(response, **vectors):
    def draw(rng, n):
        # Orthogonal ±1 columns give repeated singular values, which break derivatives of an SVD.
        X = np.column_stack([(-1.0) ** np.arange(n), (-1.0) ** (np.arange(n) // 2)])
        extra = {name: rng.uniform(*limits, n) for name, limits in vectors.items()}
        return {"X": X, "y": response(rng, 0.3 + X @ [0.4, -0.3]), **extra}

    return draw


def rescale(data):
    return data | {"X": data["X"] * SCALES}


def column_units(shift, tolerance):
    """For a fit whose parameters 1 and 2 are the slopes of X."""

    def move(data):
        return data | {"X": data["X"] + shift}

    return (
        Units(rescale, lambda fit: fit.params[:3], [1, *1 / SCALES], 1e-10),
        Units(rescale, lambda fit: fit.stderr[:3], [1, *1 / SCALES]),
        Units(rescale, lambda fit: fit.loglik, tolerance=1e-12),
        Units(move, lambda fit: fit.params[1:], tolerance=1e-10),
        Units(move, lambda fit: fit.stderr[1:], tolerance=tolerance),
        Units(move, lambda fit: fit.loglik, tolerance=1e-12),
    )


def collinear(data):
    return data | {"X": data["X"][:, [0, 0]]}


def missing(data):
    return data | {"X": np.where(np.arange(2) == 1, np.nan, data["X"])}


def _case(estimator, draw, spoil, status, read=numbers, **fixed):
    def call(data, **options):
        return getattr(jstat, estimator)(**data, **fixed, **options)

    units = column_units(2.0**30, 1e-6)
    return Case(estimator, call, draw, spoil, status, units, read, binary="X")


gaussian = regression(lambda rng, eta: rng.normal(eta))

CASES = {
    "ols": _case("ols", gaussian, collinear, Status.RANK_DEFICIENT, read=with_wald),
}
