"""Ridge regression and Tikhonov regularization."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numbers, as_numeric, check_choice
from jstat.core.result import deliver
from jstat.core.tables import number
from jstat.regression.data import Data
from jstat.regression.shrinkage.fit import Sampling, ShrinkageFit
from jstat.regression.shrinkage.solve import Problem, ridge_fields


class RidgeFit(ShrinkageFit):
    """A ridge regression.

    Attributes:
        penalty: The penalty as given, or the one that gives the same fit as `radius`.
    """

    penalty: Array

    def _factors(self, sampling: Sampling | Problem) -> Sampling:
        return ridge_fields(sampling)["sampling"] if isinstance(sampling, Problem) else sampling

    def _title(self) -> str:
        return "Ridge regression"

    def _setting(self) -> str:
        if self.penalty.ndim == 0:
            return f"penalty {number(self.penalty)}"
        if self.penalty.ndim == 2:
            return "a matrix of penalties"
        return f"penalties from {number(jnp.min(self.penalty))} to {number(jnp.max(self.penalty))}"


def ridge(
    X: ArrayLike,
    y: ArrayLike,
    penalty: ArrayLike | None = None,
    *,
    radius: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    standardize: bool = False,
    sigma: ArrayLike | None = None,
    check: bool = True,
) -> RidgeFit:
    """Minimize Σ w (y − β₀ − xᵀθ)² + θᵀPθ, or that sum alone under ‖θ‖ ≤ `radius`.

    The intercept is not penalized. With M = XᵀWX + P, the covariance is σ² M⁻¹XᵀWX M⁻¹ and the
    bias is −M⁻¹Pθ. Those and the criteria hold P fixed, even where `radius` or `standardize` made
    it depend on the data. Everything is differentiable in the data, both kinds of weight, the
    penalty and the radius. Under `vmap` over the penalty alone, X is factored once.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one. If p > n, and `penalty` is not a matrix, no
            p × p matrix is formed.
        y: The response, `(n,)`.
        penalty: P, as a number (scikit-learn's `alpha`), its diagonal, `(p,)`, or a symmetric
            positive semi-definite matrix, `(p, p)`. It may be 0 wherever X determines θ.
        radius: A positive bound on ‖θ‖, in place of `penalty`.
        intercept: Whether to add an intercept, as the first of the k parameters.
        weights: Precisions, `(n,)`: a row's variance is σ² / weight.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        standardize: Whether θ, in the penalty or the bound, is for columns scaled to a weighted
            mean square of 1, about their mean if there is an intercept. `params` are for X anyway.
        sigma: σ, if it is known.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE`,
            `RANK_DEFICIENT` if the solution is not unique, or `NOT_CONVERGED` if no penalty was
            found for the radius.

    >>> import jstat
    >>> fit = jstat.ridge([1, 2, 3, 4, 5], [2, 4, 5, 4, 5], 2.0)
    >>> print(fit.params.round(4), f"{fit.edf:.4f}")
    [2.5 0.5] 1.8333
    """
    check_choice("standardize", standardize, (True, False))
    if (penalty is None) == (radius is None):
        raise ValueError("Give one of penalty and radius.")
    vectors: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights}
    data = Data.of(X, y, intercept=intercept, aliased="fail", sigma=sigma, **vectors)
    p, dtype = data.X.shape[1], data.X.dtype
    if p == 0:
        raise ValueError("X has no columns. Give at least one.")
    if radius is not None:
        (amount,) = as_numbers(dtype, radius=radius)
    elif (amount := as_numeric("penalty", penalty).astype(dtype)).shape not in ((), (p,), (p, p)):
        raise ValueError(
            f"penalty must be a number, or have shape ({p},) or ({p}, {p}) for the columns of X, "
            f"but has shape {amount.shape}. To fit many penalties, use jax.vmap."
        )
    return deliver(_ridge(Problem(data, amount, radius is not None, bool(standardize))), check)


@compiled()
def _ridge(problem: Problem) -> RidgeFit:
    fields = ridge_fields(problem)
    if problem.wide:  # the factors are twice the size of X, and would double the fit's time
        fields["sampling"] = guard(fields["diagnosis"].ok, lambda same: same, problem)
    return RidgeFit(**fields, has_intercept=problem.data.intercept)
