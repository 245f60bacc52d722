"""Huber's regression."""

import functools
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, check_level
from jstat.core.result import deliver
from jstat.core.tables import number
from jstat.inference.estimate import estimate
from jstat.optim.driver import check_solver
from jstat.regression.data import Data
from jstat.regression.fit import RegressionFit
from jstat.regression.robust.solve import Inputs, formula, solve


class HuberFit(RegressionFit):
    """A robust fit of y = β₀ + xᵀβ + noise. Its tests and intervals use the normal law.

    Attributes:
        scale: The scale of the noise at precision 1, as given or estimated.
        outliers: How many rows lie beyond the threshold, counting frequency weights.
        exact: Whether the residuals are all rounding error, which needs a given scale.
    """

    scale: Array
    outliers: Array
    exact: Array

    def predict(self, X: ArrayLike) -> Array:
        """The fitted value for each row of `X`, `(n, p)`."""
        return self._mean_at(*self._new_rows(X), None)

    def mean_interval(self, X: ArrayLike, level: float = 0.95) -> Array:
        """The confidence interval of the fitted value at each row of `X`, `(n, 2)`."""
        check_level(level)
        return self._mean_interval(*self._new_rows(X), None, level)

    def _title(self) -> str:
        return "Huber regression"

    def _notes(self) -> list[str]:
        notes = [f"scale {number(self.scale)}, rows beyond the threshold: {self.outliers:,.10g}"]
        if self.exact:
            notes.append("The fit is exact, so its errors and tests show only rounding.")
        return notes + super()._notes()


def huber(
    X: ArrayLike,
    y: ArrayLike,
    *,
    threshold: ArrayLike = 1.345,
    scale: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    aliased: str = "fail",
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 100,
    check: bool = True,
) -> HuberFit:
    """Solve Σ ψ(r / s) x = 0, for the residuals r, where ψ clips at ± `threshold`.

    That minimizes Huber's loss, which is quadratic near 0 and linear beyond. It resists outliers
    in y, but not in X. Unless the scale s is given, it is median |r| / 0.6745 at the solution.

    The classical covariance is Huber's K² s² Σψ² / (n − k) / m² · (XᵀX)⁻¹, where m is the share of
    rows within the threshold and K = 1 + (k / n)(1 − m) / m. It is statsmodels' H1.

    Every estimate is differentiable in `X`, `y`, `threshold`, `scale` and both kinds of weight. An
    estimated scale moves with them, as long as the same rows are at the median.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        threshold: In units of the scale. The default is 95% efficient under normal noise.
        scale: s, if it is known.
        intercept: Whether to add an intercept, as the first of the k parameters.
        weights: Precisions, `(n,)`: a row's scale is s / √weight.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        cov: As for `ols`. A sandwich takes the scale as known, and its bread and leverages from
            the rows within the threshold.
        clusters: As for `ols`.
        lags: As for `ols`.
        aliased: What to do with a column that is a combination of earlier ones: `"fail"`, or
            `"drop"` it as R does.
        optimizer: An optax optimizer to use in place of Newton's method.
        max_steps: The most scales to try, and the most evaluations of the loss at each.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` or `NOT_CONVERGED`;
            `NOT_POSITIVE_DEFINITE` if the minimum is not unique; or `DEGENERATE` if the estimated
            scale is 0, or the rows are too few for the covariance.

    >>> import jstat
    >>> fit = jstat.regression.huber([1, 2, 3, 4, 5, 6, 7], [1.1, 1.8, 3.2, 40, 4.9, 6.3, 6.8])
    >>> print(fit.params.round(4), fit.stderr.round(4))
    [0.1195 0.9929] [0.3128 0.0699]
    """
    check_solver(optimizer, max_steps)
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
    )
    [threshold] = as_numbers(data.y.dtype, threshold=threshold)
    known = None if scale is None else as_numbers(data.y.dtype, scale=scale)[0]
    return deliver(_huber(Inputs(data, threshold, known), max_steps, optimizer), check)


@compiled(static_argnums=(2,))
def _huber(inputs: Inputs, max_steps: Array, optimizer: Any) -> HuberFit:
    diagnosis, estimates, constants = estimate(
        functools.partial(solve, optimizer), formula, inputs, max_steps
    )
    return HuberFit(
        diagnosis=diagnosis,
        exact=jnp.logical_and(constants.exact, diagnosis.ok),
        **inputs.data.shape_fields(constants.aliased),
        **estimates,
    )
