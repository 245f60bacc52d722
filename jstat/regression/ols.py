"""Ordinary and weighted least squares."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.core.tables import number
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Solved, estimate
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design, Units
from jstat.linalg.least_squares import LeastSquares, least_squares, standardize
from jstat.linalg.products import gram
from jstat.optim.implicit import implicit
from jstat.regression.data import Data
from jstat.regression.fit import RegressionFit, coefficient_table

_SATURATED = Fault(
    Status.DEGENERATE,
    "There are only as many rows as coefficients, which leaves none to estimate the noise. "
    "Get more rows or remove columns.",
)


class LinearFit(RegressionFit):
    """A least-squares fit. Its tests and intervals use Student's t on `df_resid`.

    Attributes:
        sigma: The residual standard deviation, √(rss / df_resid).
        exact: Whether the residuals are all rounding error. The standard errors are then about 0.
    """

    sigma: Array
    exact: Array

    @property
    def rss(self) -> Array:
        """The weighted sum of squared residuals."""
        return self.sigma**2 * self.df_resid

    def predict(self, X: ArrayLike) -> Array:
        """The fitted mean for each row of `X`, `(n, p)`."""
        return self._predict(X)

    def _title(self) -> str:
        return "Least squares"

    def _wald_df(self) -> Array:
        return self.df_resid

    def _notes(self) -> list[str]:
        exact = ["The fit is exact, so its errors and tests show only rounding."] * bool(self.exact)
        return [f"residual standard deviation {number(self.sigma)}", *exact, *super()._notes()]


def ols(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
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
        aliased: What to do with a column that is a combination of earlier ones: `"fail"`, or
            `"drop"` it as R does.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT`, or `DEGENERATE` if
            there are no residual degrees of freedom.

    >>> import jstat
    >>> fit = jstat.ols([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> print(fit.params.round(4), fit.stderr.round(4))
    [2.2 0.6] [0.9381 0.2828]
    """
    data = Data.of(
        X, y, intercept=intercept, aliased=aliased, weights=weights, freq_weights=freq_weights
    )
    return deliver(_ols(data), check)


class _Constants(NamedTuple):
    units: Units
    total: Array
    solution: LeastSquares


@compiled()
def _ols(data: Data) -> LinearFit:
    diagnosis, estimates, (_, total, solution) = estimate(_solve, _formula, data)
    return LinearFit(
        diagnosis=diagnosis,
        exact=diagnosis.ok & (solution.mean_square <= (16 * eps(total)) ** 2),
        **data.shape_fields(solution.factor.aliased),
        **estimates,
    )


def _solve(data: Data) -> Solved:
    design, total = data.design()
    solution = least_squares(design, data.y)
    aliased, constants = solution.factor.aliased, _Constants(design.units, total, solution)
    checks = data.value_checks(design) | data.rank_checks(aliased)
    return Solved(
        diagnose(checks | {_SATURATED: data.df_resid(aliased) <= 0}),
        _estimates(data, constants, solution.params, solution.factor.root, solution.mean_square),
        constants,
    )


def _estimates(
    data: Data, constants: _Constants, params: Array, root: Array, mean_square: Array
) -> dict[str, Array]:
    units, total, solution = constants
    aliased, nobs, unit = solution.factor.aliased, data.nobs(), 1 / solution.response.scale[0]
    spread = unit * safe_sqrt(mean_square / data.df_resid(aliased))
    perfect = mean_square == 0
    log_variance = jnp.log(jnp.where(perfect, 1, mean_square) * (total / nobs)) + 2 * jnp.log(unit)
    loglik = -nobs / 2 * (log_variance + math.log(2 * math.pi) + 1)
    if data.weights is not None:
        loglik += data.frequencies() @ jnp.log(jnp.where(data.weights == 0, 1, data.weights)) / 2
    return coefficient_table(units, params, root, spread, aliased) | {
        "sigma": spread * jnp.sqrt(total),
        "loglik": jnp.where(perfect, jnp.inf, loglik),
    }


def _gradient(theta: Array, design: Design, y: Array) -> Array:
    return design.cross(design.weights * (design.times(theta) - y))


def _formula(data: Data, constants: _Constants) -> dict[str, Array]:
    units, total, solution = constants
    weights, root = data.row_weights() / total, solution.factor.root
    design, y = (
        Design.in_units(data.X, weights, units),
        standardize(solution.response, data.y, weights),
    )
    theta = implicit(_gradient, solution.theta, root, design, y)
    params = units.restore(theta) / solution.response.scale[0]  # up to a constant
    root = with_derivatives(root, gram(root.T @ units.standardize(data.X, weights), weights))
    return _estimates(data, constants, params, root, weights @ (y - design.times(theta)) ** 2)
