"""The solutions of a lasso in the user's units, and how well each fits."""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.regression.noise import log_precision, noise_fields
from jstat.regression.sparse.objective import Objective, Terms

_PREDICTORS_AT_ONCE = 2**20  # entries of the path's linear predictors


def path_fields(
    terms: Terms, objective: Objective, total: Array, thetas: Array, losses: Array | None = None
) -> dict[str, Array]:
    """`nobs`, `params`, `deviance` and `loglik`, for weights that were divided by `total`.

    In least squares, the solver's `losses` save a pass over the rows, unless one is NaN.
    """
    data, design, nobs = terms.data, objective.likelihood.design, terms.data.nobs()
    if losses is None or not terms.model.least_squares:
        deviance, loglik = _misfits(terms, objective, total, thetas)
    else:
        loglik = noise_fields(2 * losses, objective.y_unit, total, nobs, nobs, None)["loglik"]
        deviance, loglik = replace_if(
            jnp.any(jnp.isnan(losses)),
            (
                2 * losses * total * objective.y_unit**2,
                loglik + log_precision(data.weights, data.frequencies()),
            ),
            lambda arguments: _misfits(*arguments),
            (terms, objective, total, thetas),
        )
    shifted = design.units.restore(thetas) + objective.level * (jnp.arange(design.width) == 0)
    params = shifted * objective.unit
    return {"nobs": nobs, "params": params, "deviance": deviance, "loglik": loglik}


def _misfits(
    terms: Terms, objective: Objective, total: Array, thetas: Array
) -> tuple[Array, Array]:
    data, likelihood = terms.data, objective.likelihood
    family, design, rows = likelihood.family, likelihood.design, likelihood.rows
    power, counts = family.dispersion_power, data.frequencies()
    precision = None if data.weights is None else jnp.where(data.weights == 0, 1, data.weights)

    def misfit(theta: Array) -> tuple[Array, Array]:
        eta = rows.predictor(family, design.times(theta), design.weights)
        deviance = total * (design.weights @ family.deviance(rows.y, eta))
        if power is None:
            return deviance, counts @ family.loglik(rows.y, eta, precision)
        sharpness = data.nobs() / jnp.where(deviance == 0, 1, deviance)
        each = family.loglik(rows.y, eta, sharpness * (1 if precision is None else precision))
        loglik = counts @ each - data.nobs() * jnp.log(objective.y_unit)
        return deviance * objective.y_unit**power, jnp.where(deviance == 0, jnp.inf, loglik)

    return lax.map(misfit, thetas, batch_size=max(_PREDICTORS_AT_ONCE // len(counts), 1))
