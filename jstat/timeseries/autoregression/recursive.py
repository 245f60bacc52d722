"""The posterior of an ARX model's coefficients, after each value in turn."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, as_numeric
from jstat.core.record import Record
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.regression.noise import noise_checks
from jstat.regression.recursive import recursive_ls
from jstat.regression.recursive.start import Prior
from jstat.regression.recursive.stream import Stream
from jstat.special.normal import normal_log_density
from jstat.timeseries.fit import SeriesModel
from jstat.timeseries.polynomial.process import Process
from jstat.timeseries.series import Series, check_order

_WOUND_UP = Fault(
    Status.RANK_DEFICIENT,
    "The data do not excite the model, and the posterior grew too wide in some direction for this "
    "dtype. Use a richer input, forget less, or give a tighter prior_cov.",
)


class Path(Record):
    """One entry for each of the N times that were fitted.

    Attributes:
        params: The posterior mean θ after that time, `(N, k)`.
        cov: The posterior covariance P, `(N, k, k)`.
        error: e = y − φᵀθ, with θ from before that time, `(N,)`. It is NaN for an absent row.
        variance: Its variance s = φᵀPφ / λ + σ², `(N,)`.
    """

    params: Array
    cov: Array
    error: Array
    variance: Array


class RecursiveARX(SeriesModel):
    """The posterior after the last value. `residuals` and `forecast` use its mean.

    Attributes:
        path: The posteriors on the way.
        log_evidence: The log density of the data, −½ Σ (log 2πs + e² / s).
    """

    path: Path
    log_evidence: Array

    def _footer(self) -> list[str]:
        return [f"log evidence {self.log_evidence:.2f}"]


def recursive_arx(
    y: ArrayLike,
    u: ArrayLike | None,
    na: int,
    nb: int,
    *,
    sigma: ArrayLike,
    prior_cov: ArrayLike,
    prior_mean: ArrayLike | None = None,
    forgetting: ArrayLike = 1.0,
    intercept: bool = True,
    mask: ArrayLike | None = None,
    check: bool = True,
) -> RecursiveARX:
    """Update θ ~ N(θ₀, P₀) by each row φ of `arx` in turn, for noise of a known size.

    Before each update P is divided by λ. With λ = 1 the posterior is exact, even if the rows do not
    have full rank. Every result is differentiable in the data, σ, the prior and λ.

    Args:
        y: The series, `(n,)`.
        u: The input, `(n,)` or `(n, m)`, or None if `nb` is 0.
        na: The number of lags of y.
        nb: The number of lags of each input.
        sigma: The noise's standard deviation.
        prior_cov: P₀ itself, not over σ²: a number α for αI, a diagonal `(k,)`, or `(k, k)`.
        prior_mean: θ₀, `(k,)`. It is 0 by default.
        forgetting: λ, in (0, 1]. The estimate remembers about 1 / (1 − λ) values.
        intercept: Whether θ starts with an intercept.
        mask: Whether to use the row of each time, `(n,)`. A value that none uses may be NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE` for a bad
            prior, or `RANK_DEFICIENT` if P outgrows the dtype for lack of excitation.

    >>> from jstat import timeseries
    >>> options = dict(sigma=1, prior_cov=1, intercept=False)
    >>> fit = timeseries.recursive_arx([1, 2, 3], None, 1, 0, **options)
    >>> print(fit.path.params[:, 0].round(4), f"{fit.log_evidence:.4f}")
    [1.     1.3333] -3.9004
    """
    na, nb = check_order("na", na), check_order("nb", nb)
    mask = None if mask is None else as_numeric("mask", mask) != 0
    series = Series.of(y, u, na, nb, intercept=intercept, freq_weights=mask)
    dtype = series.require(series.width, 1).y.dtype
    if prior_cov is None:
        raise ValueError("prior_cov must be given. With no prior, use regression.recursive_ls.")
    prior = Prior.of(prior_mean, prior_cov, series.width, dtype)
    numbers = as_numbers(dtype, sigma=sigma, forgetting=forgetting)
    return deliver(_recursive_arx(_Problem(series, prior, *numbers)), check)


class _Problem(Record):
    series: Series
    prior: Any
    sigma: Array
    forgetting: Array

    def stream(self) -> Stream:
        """The rows in units of σ, with any intercept as an ordinary column."""
        data = self.series.regression()
        X = jnp.pad(data.X, ((0, 0), (int(data.intercept), 0)), constant_values=1)
        data = dataclasses.replace(data, X=X / self.sigma, y=data.y / self.sigma, intercept=False)
        return Stream(data, self.forgetting, self.prior, None)


@compiled()
def _recursive_arx(problem: _Problem) -> RecursiveARX:
    diagnosis, estimates, _ = estimate(_solve, _formula, problem)
    series = problem.series
    nobs = series.regression().nobs()
    return RecursiveARX(
        diagnosis=diagnosis,
        nobs=nobs,
        df_resid=nobs - series.width,
        series=series,
        title=f"Recursive ARX({series.na}, {series.nb})",
        stationary=False,
        **estimates,
    )


def _solve(problem: _Problem) -> Solved:
    stream = problem.stream()
    diagnosis, fields, constants = recursive_ls.solve(stream)
    checks = problem.series.value_checks() | noise_checks(problem.sigma, problem.sigma)
    checks |= stream.setting_checks() | {_WOUND_UP: ~diagnosis.ok | ~constants.full_rank.all()}
    return Solved(diagnose(checks), _estimates(problem, fields), constants)


def _formula(problem: _Problem, constants: Any) -> dict[str, Any]:
    return _estimates(problem, recursive_ls.formula(problem.stream(), constants))


def _estimates(problem: _Problem, fields: dict[str, Any]) -> dict[str, Any]:
    path, sigma, params = fields["path"], problem.sigma, fields["params"]
    present = problem.series.regression().row_weights() != 0
    error, beta = jnp.where(present, path.error, 0), jnp.where(present, path.beta, 1)
    terms = normal_log_density(error / jnp.sqrt(beta)) - jnp.log(beta) / 2 - jnp.log(sigma)
    error, variance = (jnp.where(present, v, jnp.nan) for v in (error * sigma, beta * sigma**2))
    return {
        "params": params,
        "stderr": jnp.sqrt(jnp.diagonal(path.P[-1])),
        "cov": path.P[-1],
        "path": Path(path.params, path.P, error, variance),
        "log_evidence": jnp.sum(jnp.where(present, terms, 0)),
        "process": Process(**problem.series.coefficients(params), sigma=sigma),
    }
