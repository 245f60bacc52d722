"""Instrumental variables and two-stage least squares."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats
from jstat.core.result import deliver, per_fit
from jstat.core.tables import number
from jstat.regression.data import Data, as_matrix
from jstat.regression.linear.fit import LinearModel
from jstat.regression.linear.solution import derive
from jstat.regression.linear.two_stage import formula, prepare

_WEAK = 10  # Staiger and Stock's rule of thumb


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
        return super()._notes() + notes + weakness_notes(self.cragg_donald)


def weakness_notes(cragg_donald: Array) -> list[str]:
    """A line for the summary if the instruments are weak."""
    note = "The instruments are weak, so the errors and tests are unreliable."
    return [note] if cragg_donald < _WEAK else []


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
    return IVFit(**derive(prepare, formula, data, instruments))
