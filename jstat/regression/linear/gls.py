"""Generalized least squares."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from jstat.batch.chunks import chunked_under_vmap
from jstat.core.compilation import compiled
from jstat.core.derivatives import attach
from jstat.core.inputs import as_floats
from jstat.core.precision import eps, power_of_two
from jstat.core.result import deliver
from jstat.core.status import Diagnosis, Fault, Status, diagnose
from jstat.inference.faults import matrix_checks
from jstat.linalg.basis import Basis
from jstat.linalg.least_squares import response_units, restore, standardize
from jstat.regression.data import Data
from jstat.regression.linear.fit import GENERALIZED, LinearFit
from jstat.regression.linear.solution import Derivation, Solution, derive, linear_fields

_NOT_DEFINITE = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "noise_cov is not positive definite, to within rounding: some combination of the rows would "
    "have no variance. Correct it, or remove the rows that repeat others.",
)


def gls(
    X: ArrayLike,
    y: ArrayLike,
    noise_cov: ArrayLike,
    *,
    intercept: bool = True,
    sigma: ArrayLike | None = None,
    aliased: str = "fail",
    check: bool = True,
) -> LinearFit:
    """Minimize rᵀR⁻¹r for noise of covariance σ²R, with covariance s² (XᵀR⁻¹X)⁻¹.

    This is the best linear unbiased estimator. It is differentiable in `X`, `y` and R.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        noise_cov: R, `(n, n)`. If it is diagonal, give its reciprocal to `ols` as `weights`.
        intercept: Whether to add an intercept, as the first parameter.
        sigma: σ, if it is known: 1 if R is the covariance itself. Inference is then normal.
        aliased: As for `ols`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the statuses of `ols`, or `NOT_POSITIVE_DEFINITE`.

    >>> import jax.numpy as jnp, jstat
    >>> t = jnp.arange(1, 6)
    >>> fit = jstat.gls(t, [2, 4, 5, 4, 5], 0.5 ** abs(t - t[:, None]))
    >>> print(fit.params.round(4), fit.stderr.round(4))
    [1.7802 0.6923] [1.4215 0.3986]
    """
    X, y, R = as_floats(X=X, y=y, noise_cov=noise_cov)
    data = Data.of(X, y, intercept=intercept, aliased=aliased, sigma=sigma)
    if R is None or R.shape != 2 * data.y.shape:
        raise ValueError(
            f"noise_cov must have shape {2 * data.y.shape}, not {jnp.shape(R)}. For unequal "
            "variances alone, use ols with weights=1 / variances."
        )
    return deliver(_gls(data, R), check)


@compiled()
def _gls(data: Data, R: Array) -> LinearFit:
    # R is factored and checked out here, so that a batch which shares it does so once.
    lower, diagnosis = chunked_under_vmap(_factor)(lax.stop_gradient(R))
    return LinearFit(**derive(_formula, data, R, lower, diagnosis), title=GENERALIZED)


def _factor(R: Array) -> tuple[Array, Diagnosis]:
    lower = jnp.linalg.cholesky(R.T, symmetrize_input=False)  # as LAPACK lays it out
    definite = jnp.all(jnp.diagonal(lower) > eps(R, 0.375) * jnp.sqrt(jnp.diagonal(R)))
    return lower, diagnose(matrix_checks("noise_cov", R) | {_NOT_DEFINITE: ~definite})


def _formula(data: Data, R: Array, lower: Array, diagnosis: Diagnosis) -> Derivation:
    lower = attach(jnp.linalg.cholesky, lower, R)
    # Rank is judged on the columns as given, since that is where their rounding errors are.
    raw = Basis.of(data.X, intercept=data.intercept)
    response = response_units(data.y, raw.weights, raw.units)
    columns = jnp.vstack([raw.vectors, standardize(response, data.y, raw.weights)])
    size = power_of_two(lax.stop_gradient(jnp.min(jnp.diagonal(lower))))
    white = solve_triangular(lower, columns.T, lower=True) * size
    basis = Basis.of(white[:, :-1])
    effects, residuals = basis.project(white[:, -1])
    root, mean_square = raw.root @ basis.raw_root, basis.weights @ residuals**2
    found = Solution(
        raw.units,
        unit=1 / response.scale[0],
        total=data.nobs() / size / size,
        params=restore(raw.units, response, root @ effects),
        root=root,
        aliased=basis.aliased,
        mean_square=mean_square,
        variance=mean_square + jnp.sum(effects[int(data.intercept) :] ** 2),
    )
    degenerate, fields = linear_fields(data, found)
    fields["loglik"] -= jnp.sum(jnp.log(jnp.diagonal(lower)))
    checks = diagnosis.checks() | data.value_checks(raw)
    checks |= data.rank_checks(basis.aliased) | degenerate
    return Derivation(checks, fields, found)
