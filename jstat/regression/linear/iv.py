"""Instrumental variables and two-stage least squares."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats
from jstat.core.precision import eps
from jstat.core.result import deliver, per_fit
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.inference.faults import non_finite
from jstat.linalg.basis import Basis, whitener
from jstat.linalg.least_squares import response_units, restore, standardize
from jstat.linalg.spectrum import largest_eigenvalue
from jstat.regression.data import Data, as_matrix
from jstat.regression.linear.fit import LinearModel
from jstat.regression.linear.solution import Derivation, Solution, derive, linear_fields
from jstat.regression.noise import is_exact

_WEAK = 10  # Staiger and Stock's rule of thumb
_UNIDENTIFIED = Fault(
    Status.RANK_DEFICIENT,
    "The instruments do not identify the model: they predict nothing of column {index} of X beyond "
    "what they predict of the earlier ones. Add instruments, the exogenous columns of X included.",
)
_SATURATED = Fault(
    Status.DEGENERATE,
    "There are as many instruments as rows, so the first stage fits X exactly and the estimate "
    "would be that of least squares. Use fewer instruments.",
)


class IVFit(LinearModel):
    """A two-stage least-squares fit. It has no likelihood, and its R² can be negative.

    The statistics below assume independent rows of equal variance, whatever `cov` is.

    Attributes:
        cragg_donald: The weak-instrument statistic: the first-stage F of the combination of
            endogenous columns that is predicted worst. It is infinite if there is none.
        canonical_correlation: The smallest between X and the instruments. It is the least singular
            value of ZᵀX, once both are orthonormal.
        first_stage_f: The F statistic of the excluded instruments for each column of X, `(p,)`.
            It is NaN for an exogenous column, which is one that the instruments span.
        sargan: Sargan's statistic against all instruments being valid. NaN with none to spare.
        sargan_df: The number of spare instruments.
    """

    cragg_donald: Array
    canonical_correlation: Array
    first_stage_f: Array
    sargan: Array
    sargan_df: Array

    @property
    def sargan_pvalue(self) -> Array:
        """The χ² tail probability of `sargan`."""
        return self._sargan_pvalue()

    @per_fit
    def _sargan_pvalue(self) -> Array:
        known = ~jnp.isnan(self.sargan)
        return guard(known, lambda x, df: dist.ChiSquared(df).sf(x), self.sargan, self.sargan_df)

    def _title(self) -> str:
        return "Two-stage least squares"

    def _notes(self) -> list[str]:
        notes = [f"Cragg-Donald F {number(self.cragg_donald)}"]
        if not jnp.isnan(self.sargan):
            notes[0] += f", Sargan {number(self.sargan)}, p-value {number(self.sargan_pvalue, 3)}"
        if self.cragg_donald < _WEAK:
            notes.append("The instruments are weak, so the errors and tests are unreliable.")
        return super()._notes() + notes


def iv(
    X: ArrayLike,
    y: ArrayLike,
    instruments: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    aliased: str = "fail",
    check: bool = True,
) -> IVFit:
    """Solve X̂ᵀ(y − Xβ) = 0, where X̂ is the fit of X on the instruments Z.

    With as many instruments as regressors this is β = (ZᵀX)⁻¹Zᵀy. The covariance is s² (X̂ᵀX̂)⁻¹,
    with s² = ‖y − Xβ‖² / (n − k). Every estimate is differentiable in the data and the weights.

    Args:
        X: All the regressors, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        instruments: Z, `(n, m)` with m ≥ p. It must include each exogenous column of X. A column
            that is a combination of others adds nothing, and does no harm.
        intercept: Whether to add an intercept to both X and Z.
        weights: As for `ols`, like the remaining options. HC2 and HC3 use the leverages of X̂.

    Raises:
        FitError: With the statuses of `ols`. An unidentified model is `RANK_DEFICIENT`.

    >>> import jstat
    >>> fit = jstat.iv([1, 2, 2, 4, 5, 4], [2, 3, 5, 7, 9, 9], [0, 0, 0, 1, 1, 1])
    >>> print(f"{fit.coef[0]:.3f} {fit.cragg_donald:.1f}")
    1.875 32.0
    """
    X, y, Z, weights, freq_weights = as_floats(
        X=X, y=y, instruments=instruments, weights=weights, freq_weights=freq_weights
    )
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
    Z, (n, p) = as_matrix(Z, "instruments"), data.X.shape
    if len(Z) != n or (Z.shape[1] < p and not data.drop_aliased):
        raise ValueError(
            f"instruments must have {n} rows and at least {p} columns, as X has, not shape "
            f"{Z.shape}. Include the exogenous columns of X among them."
        )
    return deliver(_iv(data, Z), check)


@compiled()
def _iv(data: Data, instruments: Array) -> IVFit:
    return IVFit(**derive(_formula, data, instruments))


def _formula(data: Data, instruments: Array) -> Derivation:
    weights, total = data.shares()
    own, first = (Basis.of(columns, weights, **data.layout) for columns in (data.X, instruments))
    units, response = own.units, response_units(data.y, weights, own.units)
    Z, y = units.standardize(data.X, weights), standardize(response, data.y, weights)

    # The first stage, in the coordinates of the instruments' basis.
    predicted = (Z * weights) @ first.vectors.T
    cosines = own.root.T @ predicted
    T, lost = whitener(cosines)
    root, directions = own.root @ T, T.T @ cosines
    theta = jnp.zeros_like(root[0])
    for _ in range(2):  # the second step removes what rounding left
        theta += root @ (directions @ (first.vectors @ (weights * (y - theta @ Z))))
    residuals = y - theta @ Z
    found = Solution(
        units,
        unit=1 / response.scale[0],
        total=total,
        params=restore(units, response, theta),
        root=root,
        aliased=own.aliased,
        mean_square=weights @ residuals**2,
        variance=data.variance(y, weights),
        vectors=directions @ first.vectors,
        residuals=residuals,
    )
    degenerate, fields = linear_fields(data, found)
    del fields["loglik"]
    fields |= _strength(data, first, Z, predicted, T) | _sargan(data, first, found, residuals)

    lost = (lost | (jnp.max(jnp.abs(T), axis=0) > eps(T, -0.6))) & ~own.aliased
    checks = data.value_checks(own) | {
        non_finite("column {index} of instruments"): jnp.isnan(first.units.scale)
    }
    checks |= data.rank_checks(own.aliased) | {_UNIDENTIFIED: lost[int(data.intercept) :]}
    checks |= degenerate | {_SATURATED: data.distinct_rows() <= first.rank}
    return Derivation(checks, fields, found)


def _strength(data: Data, first: Basis, Z: Array, predicted: Array, T: Array) -> dict[str, Any]:
    """How well the instruments predict the columns Z, given their coordinates, `predicted`."""
    unexplained = (Z - predicted @ first.vectors) ** 2 @ first.weights
    size = jnp.sum(predicted**2, axis=1) + unexplained
    exogenous = lax.stop_gradient(unexplained <= eps(Z, 1.2) * size + eps(Z, 1.6))
    included = jnp.where(exogenous[:, None], predicted, 0)
    S, repeated = whitener(included)
    included = S.T @ included
    explained = jnp.sum((predicted - predicted @ included.T @ included) ** 2, axis=1)
    excluded = jnp.maximum(first.rank - jnp.sum(~repeated), 1).astype(Z.dtype)
    scale = (data.nobs() - first.rank.astype(Z.dtype)) / excluded
    statistics = scale * explained / jnp.where(exogenous, 1, unexplained)

    secant_squared = largest_eigenvalue(T @ T.T)
    perfect = jnp.all(exogenous) | (secant_squared <= 1)
    worst = jnp.where(perfect, jnp.inf, scale / jnp.where(perfect, 1, secant_squared - 1))
    return {
        "cragg_donald": worst,
        "canonical_correlation": jnp.where(perfect, 1, lax.rsqrt(secant_squared)),
        "first_stage_f": jnp.where(exogenous, jnp.nan, statistics)[int(data.intercept) :],
    }


def _sargan(data: Data, first: Basis, found: Solution, residuals: Array) -> dict[str, Any]:
    spare = (first.rank - jnp.sum(~found.aliased)).astype(residuals.dtype)
    undefined = (spare == 0) | is_exact(found.mean_square)
    explained = jnp.sum((first.vectors @ (first.weights * residuals)) ** 2)
    statistic = data.nobs() * explained / jnp.where(undefined, 1, found.mean_square)
    return {"sargan": jnp.where(undefined, jnp.nan, statistic), "sargan_df": spare}
