"""The result of recursive least squares."""

from jax import Array

from jstat.core.record import Record
from jstat.inference.criteria import adjusted_r_squared
from jstat.regression.linear.fit import LinearModel
from jstat.regression.recursive.start import State


class Path(Record):
    """One entry for each row. An entry is NaN while the rows up to it cannot determine it.

    Attributes:
        params: The estimates θ after the row, `(n, k)`.
        stderr: Their standard errors, `(n, k)`.
        P: Their covariance over σ², `(n, k, k)`.
        error: The prediction error e = y − xᵀθ, with θ from before the row, `(n,)`. It is NaN for
            an absent row.
        beta: Its variance over σ²: β = 1 / weight + xᵀPx / forgetting, `(n,)`.
        rss: The residual sum of squares, which grows by e² / β, `(n,)`.
        variance: The estimate of σ²: `rss` over its degrees of freedom, `(n,)`.
    """

    params: Array
    stderr: Array
    P: Array
    error: Array
    beta: Array
    rss: Array
    variance: Array


class RecursiveFit(LinearModel):
    """The fit after the last row. Its sums of squares include the prior's, and are discounted.

    Attributes:
        path: The fits after every row of this call.
        state: What a call with `start=` goes on from.
    """

    path: Path
    state: State

    @property
    def adjusted_r_squared(self) -> Array:
        """R², with each sum of squares divided by its degrees of freedom."""
        df_total = self.df_resid + self.coef.shape[-1]
        return self._derive(adjusted_r_squared, self.r_squared, df_total, self.df_resid)

    def _title(self) -> str:
        return "Recursive least squares"
