"""Ordinary and weighted least squares."""

from typing import Any, NamedTuple

from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import deliver
from jstat.core.status import diagnose
from jstat.inference.contrasts import as_restrictions
from jstat.inference.estimate import Found, Solved, estimate
from jstat.linalg.basis import Frame
from jstat.linalg.design import Design, Units
from jstat.linalg.least_squares import (
    LeastSquares,
    least_squares,
    loss_gradient,
    restore,
    standardize,
)
from jstat.optim.implicit import implicit
from jstat.regression.data import Data
from jstat.regression.linear.constrained import constrained
from jstat.regression.linear.fit import LinearFit
from jstat.regression.linear.solution import Solution, linear_fields
from jstat.regression.noise import is_exact


def ols(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    sigma: ArrayLike | None = None,
    constraints: tuple[ArrayLike, ArrayLike] | None = None,
    aliased: str = "fail",
    check: bool = True,
) -> LinearFit:
    """Minimize Σ w (y − β₀ − xᵀβ)², with covariance s² (XᵀWX)⁻¹ and s² = RSS / (n − k).

    Every estimate is differentiable in `X`, `y` and both kinds of weight.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        intercept: Whether to add an intercept, as the first of the k parameters.
        weights: Precisions, `(n,)`: a row's variance is σ² / weight.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        cov: `"classical"`, the default; `"HC0"` to `"HC3"`, which allow unequal variances; or
            `"HAC"`, which allows serial correlation too.
        clusters: An integer label for each row, `(n,)`, for errors that allow any correlation
            within a cluster. `cov` is then `"HC1"`, the default, or `"HC0"`.
        lags: The lags of the HAC covariance. The default is ⌊4 (n/100)^(2/9)⌋.
        sigma: σ, if it is known. It takes the place of s, and inference is then normal.
        constraints: A pair (H, b), to fit under Hθ = b. H is `(q, k)`, with the intercept's column
            first. X may be collinear if the constraints make up for it.
        aliased: What to do with a column that is a combination of earlier ones: `"fail"`, or
            `"drop"` it as R does.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT`, or `DEGENERATE` if
            there are no residual degrees of freedom or the sandwich is undefined.

    >>> import jstat
    >>> fit = jstat.ols([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> print(fit.params.round(4), fit.stderr.round(4))
    [2.2 0.6] [0.9381 0.2828]
    """
    data = Data.of(
        X,
        y,
        intercept=intercept,
        aliased=aliased,
        weights=weights,
        freq_weights=freq_weights,
        cov=cov,
        clusters=clusters,
        lags=lags,
        sigma=sigma,
    )
    if constraints is None:
        return deliver(_ols(data), check)
    if not isinstance(constraints, tuple | list) or len(constraints) != 2 or data.drop_aliased:
        raise ValueError('constraints must be a pair (H, b), and cannot go with aliased="drop".')
    H, b = as_restrictions(*constraints, data.X.shape[1] + data.intercept, data.y.dtype)
    return deliver(constrained(data, H, b), check)


class Constants(NamedTuple):
    """A solution, with the units of the columns and the total of the weights."""

    units: Units
    total: Array
    solution: LeastSquares


@compiled()
def _ols(data: Data) -> LinearFit:
    diagnosis, estimates, (_, _, solution) = estimate(_solve, formula, data)
    return LinearFit(
        diagnosis=diagnosis,
        exact=diagnosis.ok & is_exact(solution.mean_square),
        **data.shape_fields(solution.factor.aliased),
        **estimates,
    )


def _solve(data: Data) -> Solved:
    design, total = data.design()
    solution = least_squares(design, data.y)
    constants = Constants(design.units, total, solution)
    degenerate, estimates = estimates_at(data, constants, solution.factor.root)
    checks = data.value_checks(design) | data.rank_checks(solution.factor.aliased)
    return Solved(diagnose(checks | degenerate), estimates, constants)


def estimates_at(data: Data, constants: Constants, root: Array) -> Found:
    """The checks and the fields of a fit, for this inverse `root` of the products."""
    units, total, (params, theta, mean_square, variance, factor, response) = constants
    found = Solution(
        units, 1 / response.scale[0], total, params, root, factor.aliased, mean_square, variance
    )
    return linear_fields(data, found.with_rows(data, response, theta))


def formula(data: Data, constants: Constants) -> dict[str, Any]:
    """Those fields as smooth functions of the data."""
    units, total, solution = constants
    weights, root = data.row_weights() / total, solution.factor.root
    design, y = (
        Design.in_units(data.X, weights, units),
        standardize(solution.response, data.y, weights),
    )
    theta = implicit(loss_gradient, solution.theta, root, design, y)
    moving = solution._replace(
        params=restore(units, solution.response, theta),
        theta=theta,
        mean_square=weights @ (y - design.times(theta)) ** 2,
        variance=data.variance(y, weights),
    )
    root = Frame(units, root, solution.factor.aliased).root_for(data.X, weights)
    return estimates_at(data, constants._replace(solution=moving), root)[1]
