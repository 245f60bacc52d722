import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status, dist, inference
from tests.contract.case import Case, Units, with_wald
from tests.contract.cases.regression import collinear, column_units, gaussian


def _mle(data, **options):
    X, weights = jnp.asarray(data["X"]), data.get("freq_weights")

    def line(p):
        return dist.Normal(p[0] + X @ p[1:3], p[3])

    return jstat.mle(line, data["y"], [0.0, 0.0, 0.0, 1.0], freq_weights=weights, **options)


def _m_estimate(data, **options):
    def loss(b, X, y):
        return jnp.sqrt(1 + (y - b[0] - X @ b[1:]) ** 2)

    rows, weights = (data["X"], data["y"]), data.get("freq_weights")

    return inference.m_estimate(
        loss, rows, [0, 0, 0], freq_weights=weights, fixed=[None, None, 0], **options
    )


def _normal(p):
    return dist.Normal(p[0], p[1])


def _on_sample(function, *args, **fixed):
    """For a function of a model, a sample and a start."""

    def call(data, **options):
        weights = data.get("freq_weights")
        return function(_normal, data["y"], *args, freq_weights=weights, **fixed, **options)

    return call


def _fit_law(family, **fixed):
    return lambda data, **options: inference.fit_law(family, **data, **fixed, **options)


def _after_fit(function):
    """For a function of a fit, which fails if the fit has."""

    def call(data, **options):
        return function(
            lambda **given: _fit_law(dist.Normal, **given)(data, check=False), **options
        )

    return call


def _sample(rng, n):
    return {"y": rng.gamma(4, 0.5, n)}


def _nan(data):
    return data | {"y": np.where(np.arange(len(data["y"])) == 1, np.nan, data["y"])}


def _constant(data):
    return data | {"y": np.full_like(data["y"], 0.3)}


def _scaled(read, factor=1e5):
    return (Units(lambda data: data | {"y": data["y"] * 1e5}, read, factor),)


def _flat(name):
    return lambda result: ravel_pytree(getattr(result, name))[0]


CASES = {
    # A user's model adds a shift back itself, and loses digits that jstat cannot restore.
    "mle": Case(
        "mle",
        _mle,
        gaussian,
        collinear,
        Status.NOT_POSITIVE_DEFINITE,
        column_units(64.0, 1e-7),
        with_wald,
        unmasked=("X",),
        binary="X",
    ),
    "m_estimate": Case(
        "inference.m_estimate",
        _m_estimate,
        gaussian,
        lambda data: data | {"X": np.ones_like(data["X"])},
        Status.NOT_POSITIVE_DEFINITE,
        column_units(64.0, 1e-7)[:2],
        numbers=lambda fit: ravel_pytree([fit.params, fit.stderr, fit.cov, fit.loss])[0],
        binary="X",
    ),
    "fit_law": Case(
        "inference.fit_law",
        _fit_law(dist.Gamma),
        _sample,
        _constant,
        Status.DEGENERATE,
        _scaled(_flat("stderr"), [1e5, 1]),
    ),
    "method_of_moments": Case(
        "inference.method_of_moments",
        _on_sample(inference.method_of_moments, [1, 1]),
        _sample,
        _constant,
        Status.DEGENERATE,
        _scaled(_flat("stderr")),
    ),
    "profile_intervals": Case(
        "inference.profile_intervals",
        _on_sample(inference.profile_intervals, [1, 1]),
        _sample,
        _nan,
        Status.NON_FINITE,
        _scaled(_flat("intervals")),
    ),
    "observed_information": Case(
        "inference.observed_information",
        _on_sample(inference.observed_information, [0, 1]),
        _sample,
        _nan,
        Status.NON_FINITE,
        _scaled(lambda matrix: matrix[0], [1, 1e5]),
        exempt={"result": "It returns a bare matrix, which is NaN on failure."},
    ),
    "score_test": Case(
        "inference.score_test",
        _on_sample(inference.score_test, [1, 1], fixed=[0, None]),
        lambda rng, n: {"y": rng.normal(0.2, 1, n)},
        _nan,
        Status.NON_FINITE,
        _scaled(_flat("pvalue"), 1),
    ),
    "delta_method": Case(
        "inference.delta_method",
        _after_fit(
            lambda fit, **options: inference.delta_method(
                fit(), lambda p: p["scale"] / p["loc"], **options
            )
        ),
        _sample,
        _constant,
        Status.DEGENERATE,
        _scaled(_flat("stderr"), 1),
    ),
    "wald_test": Case(
        "inference.wald_test",
        _after_fit(
            lambda fit, **options: inference.wald_test(
                fit(), lambda p: p["loc"] - 2 * p["scale"], **options
            )
        ),
        _sample,
        _constant,
        Status.DEGENERATE,
        _scaled(_flat("pvalue"), 1),
    ),
    "likelihood_ratio_test": Case(
        "inference.likelihood_ratio_test",
        _after_fit(
            lambda fit, **options: inference.likelihood_ratio_test(
                fit(), fit(fixed={"loc": 0}), **options
            )
        ),
        lambda rng, n: {"y": rng.normal(0.2, 1, n)},
        _constant,
        Status.DEGENERATE,
        _scaled(_flat("pvalue"), 1),
    ),
}
