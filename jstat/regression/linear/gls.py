"""Generalized least squares."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.typing import ArrayLike

from jstat.batch.chunks import chunked_under_vmap
from jstat.core.compilation import compiled
from jstat.core.derivatives import attach
from jstat.core.inputs import as_floats
from jstat.core.precision import eps, power_of_two
from jstat.core.result import deliver
from jstat.core.status import Diagnosis, Fault, Status, diagnose
from jstat.inference.faults import matrix_checks
from jstat.linalg.basis import Basis, Frame
from jstat.linalg.design import Units
from jstat.linalg.least_squares import response_units, restore, standardize
from jstat.regression.data import Data
from jstat.regression.linear.fit import GENERALIZED, LinearFit
from jstat.regression.linear.solution import Derivation, Solution, derive, linear_fields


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
    lower, diagnosis = chunked_under_vmap(lambda R: noise_factor(R, "noise_cov"))(
        lax.stop_gradient(R)
    )
    return LinearFit(**derive(_whiten, _formula, data, R, lower, diagnosis), title=GENERALIZED)


def noise_factor(R: Array, name: str) -> tuple[Array, Diagnosis]:
    """The Cholesky factor of the rows' covariance, and whether that is positive definite."""
    lower = jnp.linalg.cholesky(R.T, symmetrize_input=False)  # as LAPACK lays it out
    definite = jnp.all(jnp.diagonal(lower) > eps(R, 0.375) * jnp.sqrt(jnp.diagonal(R)))
    fault = Fault(
        Status.NOT_POSITIVE_DEFINITE,
        f"{name} is not positive definite, to within rounding: some combination of the rows would "
        "have no variance. Correct it, or remove the rows that repeat others.",
    )
    return lower, diagnose(matrix_checks(name, R) | {fault: ~definite})


class _Constants(NamedTuple):
    """The solution in standard units, for the covariance R / `size`², whose root is near 1."""

    frame: Frame
    response: Units
    size: Array
    effects: Array
    mean_square: Array


def _whiten(data: Data, _: Array, lower: Array, __: Diagnosis) -> _Constants:
    # Rank is judged on the columns as given, since that is where their rounding errors are.
    raw = Basis.of(data.X, intercept=data.intercept)
    response = response_units(data.y, raw.weights, raw.units)
    columns = jnp.vstack([raw.vectors, standardize(response, data.y, raw.weights)])
    size = power_of_two(jnp.min(jnp.diagonal(lower)))
    white = solve_triangular(lower, columns.T, lower=True) * size
    basis = Basis.of(white[:, :-1])
    effects, residuals = basis.project(white[:, -1])
    frame = Frame(raw.units, raw.root @ basis.raw_root, basis.aliased)
    return _Constants(frame, response, size, effects, basis.weights @ residuals**2)


def _products(constants: _Constants, data: Data, R: Array, lower: Array) -> Array:
    """The products under R⁻¹ of the orthonormal columns and the residuals.

    Their derivatives take solves with the factor of R, where those of the factor would take n³.
    """
    (frame, response, size, effects, _), weights = constants, data.shares()[0]
    vectors = frame.root.T @ frame.units.standardize(data.X, weights)
    columns = jnp.vstack([vectors, standardize(response, data.y, weights) - effects @ vectors]).T
    solved = lax.custom_linear_solve(
        lambda v: (R @ v + R.T @ v) / 2,
        columns * size,
        lambda _, v: cho_solve((lower, True), v),
        symmetric=True,
    )
    return columns.T @ (solved * size) / len(columns)


def _formula(
    constants: _Constants, data: Data, R: Array, lower: Array, diagnosis: Diagnosis
) -> Derivation:
    (frame, response, size, effects, mean_square), lower = constants, lax.stop_gradient(lower)
    value = jnp.diag(jnp.append(~frame.aliased, mean_square))
    products = attach(_products, value, constants, data, R, lower)
    change = frame.change(products[:-1, :-1])
    missed = products[-1, :-1] @ change
    effects, root = effects @ products[:-1, :-1] @ change + missed, frame.root @ change
    mean_square = products[-1, -1] - missed @ missed
    found = Solution(
        frame.units,
        unit=1 / response.scale[0],
        total=data.nobs() / size / size,
        params=restore(frame.units, response, root @ effects),
        root=root,
        aliased=frame.aliased,
        mean_square=mean_square,
        variance=mean_square + jnp.sum(effects[int(data.intercept) :] ** 2),
    )
    degenerate, fields = linear_fields(data, found)
    fields["loglik"] -= jnp.sum(jnp.log(jnp.diagonal(attach(jnp.linalg.cholesky, lower, R))))
    checks = diagnosis.checks() | data.value_checks(frame) | data.rank_checks(frame.aliased)
    return Derivation(checks | degenerate, fields, found)
