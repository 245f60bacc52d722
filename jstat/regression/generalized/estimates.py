"""What a generalized linear model reports, as smooth functions of its coefficients."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.inference.covariance import safe_sqrt
from jstat.linalg.design import Units
from jstat.regression.fit import coefficient_table
from jstat.regression.generalized import size
from jstat.regression.generalized.model import Inputs, Model
from jstat.regression.generalized.scoring import Likelihood


class Constants(NamedTuple):
    """What the solver found.

    Attributes:
        units: Those of the design.
        total: The sum of the rows' weights.
        aliased: Which coefficients were dropped.
        x: θ, and then the overdispersion if it was estimated.
        root: The inverse root of the Hessian in x.
    """

    units: Units
    total: Array
    aliased: Array
    x: Array
    root: Array


def estimates(
    model: Model,
    inputs: Inputs,
    likelihood: Likelihood,
    unit: Array,
    constants: Constants,
    root: Array,
) -> dict[str, Array]:
    """The floating fields of a fit. `root` is the inverse root of the expected information."""
    family, data = likelihood.family, inputs.data
    units, total, aliased, x, _ = constants
    theta, power = x[: len(aliased)], family.dispersion_power or 0

    def total_of(term: Any) -> Array:
        return total * likelihood.sum(lambda _, weights, *row: weights @ term(*row), theta)

    dispersion = None if inputs.dispersion is None else inputs.dispersion * unit**-power
    if model.pearson:
        squares = total_of(lambda y, eta: family.pearson(y, eta) ** 2)
        dispersion = squares / data.df_resid(aliased)
    # Least squares has its likelihood at the maximum over the dispersion too.
    at = squares / data.nobs() if model.pearson and model.least_squares else dispersion
    loglik, deviance = _loglik_and_deviance(likelihood, inputs, theta, total, at)
    if family.dispersion_power is not None:
        loglik -= data.nobs() * jnp.log(unit)
    elif dispersion is not None:
        loglik = jnp.where(model.pearson | (dispersion != 1), jnp.nan, loglik)

    eta_unit = unit ** (family.link.power or 0)
    spread = safe_sqrt((1 if dispersion is None else dispersion) / total) * eta_unit
    fields = coefficient_table(units, units.restore(theta) * eta_unit, root, spread, aliased) | {
        "loglik": loglik,
        "deviance": deviance * unit**power,
        "dispersion": jnp.ones_like(total) if dispersion is None else dispersion * unit**power,
    }
    if model.free_size:
        held = x[-1] <= size.floor(x)
        information = jnp.where(held, 1, total * size.information(likelihood, theta))
        found = likelihood.family.size  # type: ignore[attr-defined]
        fields["size"] = jnp.where(held, jnp.inf, found)
        fields["size_stderr"] = jnp.where(held, jnp.nan, found / jnp.sqrt(information))
    elif inputs.size is not None:
        fields["size"] = inputs.size
    return fields


def exact(likelihood: Likelihood, theta: Array) -> Array:
    """Whether the residuals are all rounding error."""

    def sums(_: Array, weights: Array, y: Array, eta: Array) -> tuple[Array, Array]:
        size = likelihood.family.reach(y, eta) + jnp.abs(eta)
        noise = (16 * eps(eta) * size) ** 2 * likelihood.family.weight(eta)
        return weights @ likelihood.family.pearson(y, eta) ** 2, weights @ noise

    return jnp.less_equal(*likelihood.sum(sums, theta))


def _loglik_and_deviance(
    likelihood: Likelihood, inputs: Inputs, theta: Array, total: Array, dispersion: Array | None
) -> tuple[Array, Array]:
    family = likelihood.family
    dispersion = None if family.dispersion_power is None else dispersion

    def sums(_: Array, weights: Array, y: Array, eta: Array, precision: Any) -> tuple[Array, Array]:
        counts = weights * total
        deviance = counts @ family.deviance(y, eta)
        if precision is not None:
            precision = jnp.where(precision == 0, 1, precision)
            counts /= precision
        if dispersion is not None:
            precision = (1 if precision is None else precision) / jnp.where(perfect, 1, dispersion)
        return counts @ family.loglik(y, eta, precision), deviance

    perfect = dispersion is not None and dispersion == 0
    loglik, deviance = likelihood.sum(sums, theta, inputs.data.weights)
    return loglik if dispersion is None else jnp.where(perfect, jnp.inf, loglik), deviance
