import jax
import jax.numpy as jnp
import numpy as np

import jstat
from jstat import Status, dist, inference
from tests.contract.case import Case, Units
from tests.contract.cases.regression import SCALES, missing, rescale


def _counts_model(X):
    return lambda p: dist.Poisson(jnp.exp(p[0] + jnp.asarray(X) @ p[1:]))


def _draw_design(rng, n):
    return {"X": rng.normal(size=(n, 2)), "params": np.array([0.3, 0.0, 0.0])}


def _at_params(function, **fixed):
    return lambda data, **options: function(
        _counts_model(data["X"]), data["params"], **fixed, **options
    )


def _by_quadrature(data, **options):
    def model(p):
        return dist.Normal(p[0], jnp.exp(p[1]) * jnp.asarray(data["scale"]))

    return inference.information(model, data["params"], by=inference.Quadrature(), **options)


def _van_trees(data, **options):
    def model(b):
        return dist.Normal(jnp.asarray(data["X"]) @ b)

    prior = dist.MultivariateNormal(
        np.zeros(2, np.float32), jnp.diag(jnp.asarray(data["variances"]))
    )
    return inference.van_trees(model, prior, key=jax.random.key(0), draws=100, **options)


def _optimal_design(data, **options):
    def logistic(p, x):
        return dist.Bernoulli(logits=p[0] + p[1] * x)

    return inference.optimal_design(logistic, **data, criterion="A", over="both", **options)


_NO_ROWS = {"weights": "It takes a model and no data. `n` counts the copies."}

CASES = {
    "cramer_rao": Case(
        "cramer_rao",
        _at_params(jstat.cramer_rao),
        _draw_design,
        missing,
        Status.INVALID_INPUT,
        (
            Units(rescale, lambda bound: bound.stderr, [1, *1 / SCALES]),
            Units(lambda data: data | {"X": data["X"] + 2.0**20}, lambda bound: bound.stderr[1:]),
        ),
        exempt=_NO_ROWS,
    ),
    "fisher_information": Case(
        "fisher_information",
        _at_params(jstat.fisher_information),
        _draw_design,
        missing,
        Status.INVALID_INPUT,
        (Units(rescale, lambda matrix: matrix, np.outer([1, *SCALES], [1, *SCALES]), 1e-10),),
        exempt=_NO_ROWS | {"result": "It returns a bare matrix, which is NaN on failure."},
    ),
    "information": Case(
        "inference.information",
        _by_quadrature,
        lambda rng, n: {"params": rng.normal(size=2), "scale": rng.uniform(1, 2, 3)},
        lambda data: data | {"scale": -data["scale"]},
        Status.INVALID_INPUT,
        (
            Units(
                lambda data: data | {"scale": data["scale"] * 1e6},
                lambda found: np.diag(found.matrix),
                [1e-12, 1],
            ),
        ),
        numbers=lambda found: jnp.append(jnp.diag(found.matrix), found.eigenvalues),
        exempt=_NO_ROWS
        | {"memory": "It takes no rows. Each element of the law has its own nodes."},
    ),
    "van_trees": Case(
        "inference.van_trees",
        _van_trees,
        lambda rng, n: {"X": rng.normal(size=(n, 2)), "variances": rng.uniform(1, 2, 2)},
        missing,
        Status.INVALID_INPUT,
        (
            Units(
                lambda data: rescale(data) | {"variances": data["variances"] / SCALES**2},
                lambda bound: bound.stderr,
                1 / SCALES,
            ),
        ),
        numbers=lambda bound: jnp.append(bound.stderr, bound.cov),
        exempt=_NO_ROWS,
    ),
    "optimal_design": Case(
        "inference.optimal_design",
        _optimal_design,
        lambda rng, n: {"params": rng.uniform(0.5, 1, 2), "points": np.array([-3.0, 1])},
        lambda data: data | {"params": data["params"] * [1, np.nan]},
        Status.NON_FINITE,
        exempt=_NO_ROWS
        | {
            "units": "The A criterion depends on the parameters' units. Other tests rescale D.",
            "memory": "It takes no rows.",
        },
    ),
}
