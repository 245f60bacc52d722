"""From a series to the maximum of its likelihood, and on to the fields of a fit."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import covariance, unknown_where
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import not_converged
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Units
from jstat.linalg.least_squares import least_squares, response_units, restore, standardize
from jstat.optim.implicit import implicit
from jstat.regression.fit import uncentered
from jstat.regression.noise import is_exact
from jstat.timeseries.fit import SeriesFit
from jstat.timeseries.moving_average.likelihood import Likelihood
from jstat.timeseries.moving_average.search import SIGNIFICANT, Maximum, search
from jstat.timeseries.polynomial.process import Process
from jstat.timeseries.polynomial.roots import inside
from jstat.timeseries.series import Series

_NO_NOISE = Fault(
    Status.DEGENERATE,
    "y is constant or its regressors fit it exactly, so it has no noise to model. Use ar or arx.",
)
_ENDINGS = (
    Fault(
        Status.DEGENERATE,
        "The likelihood rises as an autoregressive root reaches the unit circle, so y has no "
        "stationary fit. Difference it, remove any trend or sinusoid, or lower the orders.",
    ),
    Fault(
        Status.NOT_POSITIVE_DEFINITE,
        "The data do not identify the model, as when roots of its polynomials cancel. Lower the "
        "orders.",
    ),
    not_converged("Raise it. If the orders are more than the data need, lower them."),
)


class MovingAverageFit(SeriesFit):
    """An ARMA or ARMAX fit. No root of its C is outside the unit circle.

    Attributes:
        at_bound: Whether a root of C is on that circle, as it often is after needless differencing.
            The c then have no standard errors.
        cancelling: Whether ARMA(p − 1, q − 1) fits about as well. A root of A then nearly cancels
            one of C, and the errors of a and c understate how little is known of them.
    """

    at_bound: Array
    cancelling: Array

    def _names(self, params: Any) -> list[str]:
        a, c = (range(1, v.shape[-1] + 1) for v in (self.process.a, self.process.c))
        own = ["mean"] * self.series.intercept + [f"a{k}" for k in a]
        return (own if self.stationary else self.series.names()) + [f"c{k}" for k in c]

    def _notes(self) -> list[str]:
        notes = {
            "A moving-average root is on the unit circle, so c has no errors.": self.at_bound,
            "Two roots nearly cancel, so the errors are too small. Lower p and q.": self.cancelling,
        }
        return super()._notes() + [note for note, applies in notes.items() if applies]


class _Model(NamedTuple):
    """The orders of the noise, and whether the regression is on the mean alone."""

    p: int
    q: int
    stationary: bool


class _Basis(NamedTuple):
    """The least-squares fit that sets the origin and the units of the search."""

    units: Units
    response: Units
    theta: Array
    root: Array
    spread: Array

    def likelihood(self, series: Series, model: _Model) -> Likelihood:
        data = series.regression()
        weights = data.shares()[0]
        Z, y = self.units.standardize(data.X, weights), standardize(self.response, data.y, weights)
        return Likelihood(self.root.T @ Z, (y - self.theta @ Z) / self.spread, model.p, model.q)


@compiled(static_argnums=(2, 3, 4, 5))
def maximize(
    series: Series, max_steps: Array, p: int, q: int, stationary: bool, optimizer: Any
) -> MovingAverageFit:
    """Fit the regression of `series` with ARMA(p, q) noise."""
    model, nobs = _Model(p, q, stationary), series.regression().nobs()
    solve, formula = functools.partial(_solve, model, optimizer), functools.partial(_formula, model)
    diagnosis, estimates, (_, found) = estimate(solve, formula, series, max_steps)
    gain = 2 * nobs * (found.reduced - found.point.value)
    armax = f"ARMAX({series.na}, {series.nb}, {q}) by prediction error"
    return MovingAverageFit(
        diagnosis=diagnosis,
        nobs=nobs,
        df_resid=nobs - len(found.x),
        series=series,
        title=f"ARMA({p}, {q}) by maximum likelihood" if stationary else armax,
        stationary=stationary,
        at_bound=diagnosis.ok & _at_bound(series, model, found.x),
        cancelling=diagnosis.ok & (gain < SIGNIFICANT) & (p * q > 0),
        **estimates,
    )


def _solve(model: _Model, optimizer: Any, series: Series, max_steps: Array) -> Solved:
    data, checks = series.regression(), series.value_checks()
    if series.width:
        design = data.design()[0]
        _, theta, mean_square, _, factor, response = least_squares(design, data.y)
        basis = _Basis(design.units, response, theta, factor.root, jnp.sqrt(mean_square))
        checks |= series.rank_checks(factor.aliased)
    else:
        none, weights = data.y[:0], data.shares()[0]
        units = Units(none, none, False, False)
        response = response_units(data.y, weights, units)
        mean_square = jnp.mean(standardize(response, data.y, weights) ** 2)
        basis = _Basis(units, response, none, jnp.outer(none, none), jnp.sqrt(mean_square))
    checks[_NO_NOISE] = is_exact(mean_square)
    found = search(basis.likelihood(series, model), optimizer, max_steps, diagnose(checks).ok)
    checks |= {fault: found.status == fault.status.value for fault in _ENDINGS}
    x, (value, _, root, _, _, variance) = found.x, found.point
    estimates = _estimates(model, series, basis, x, root, value, variance)
    return Solved(diagnose(checks), estimates, (basis, found))


def _gradient(x: Array, likelihood: Likelihood) -> Array:
    return jax.grad(likelihood.loss)(x)


def _formula(model: _Model, series: Series, constants: tuple[_Basis, Maximum]) -> dict[str, Any]:
    basis, found = constants
    likelihood, root = basis.likelihood(series, model), found.point.root
    x = implicit(_gradient, found.x, root, likelihood)
    root = with_derivatives(root, root.T @ jax.jacfwd(_gradient)(x, likelihood) @ root)
    return _estimates(model, series, basis, x, root, *likelihood.loss_and_variance(x))


def _at_bound(series: Series, model: _Model, x: Array) -> Array:
    """Whether a root of C is at the unit circle, beside its standard error there of about 1 / n."""
    margin = max(eps(x, 0.25) / len(series.y), 8 * eps(x))
    return ~inside(-x[len(x) - model.q :], 1 - margin)


def _estimates(
    model: _Model,
    series: Series,
    basis: _Basis,
    x: Array,
    root: Array,
    loss: Array,
    variance: Array,
) -> dict[str, Any]:
    n, (units, response) = len(series.y) - series.start, basis[:2]
    beta, a, c = jnp.split(x, [series.width, series.width + model.p])
    unit = basis.spread / response.scale[0]
    own = restore(units, response, basis.theta + basis.spread * (basis.root @ beta))
    change = block_diag(uncentered(units, basis.root), jnp.eye(model.p + model.q, dtype=x.dtype))
    scales = jnp.pad(unit * units.scales, (0, model.p + model.q), constant_values=1)
    unknown = _at_bound(series, model, x) & (np.arange(len(x)) >= len(x) - model.q)
    stderr, cov = unknown_where(unknown, *covariance(change @ root, scales / math.sqrt(n)))
    terms: Any = {"a": a, "mean": jnp.sum(own)} if model.stationary else series.coefficients(own)
    return {
        "params": jnp.concatenate([own, a, c]),
        "stderr": stderr,
        "cov": cov,
        "loglik": -n * (loss + jnp.log(unit) + (1 + math.log(2 * math.pi)) / 2),
        "process": Process(**terms, c=c, sigma=unit * jnp.sqrt(variance)),
    }
