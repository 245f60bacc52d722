"""The result of a linear least-squares fit, and its fields from a solution in standard units."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.inputs import check_level
from jstat.core.record import static
from jstat.core.result import per_fit
from jstat.core.status import Fault
from jstat.core.tables import number
from jstat.inference.covariance import hypot
from jstat.inference.criteria import adjusted_r_squared, final_prediction_error, generalized_cv
from jstat.inference.fit import Fit
from jstat.inference.propagation import joint_test, propagate
from jstat.regression.fit import RegressionFit, RowFit
from jstat.regression.noise import NoisyFit

ORDINARY = "Least squares"
GENERALIZED = "Generalized least squares"


class LinearModel(NoisyFit, RegressionFit):
    """A fit of y = β₀ + xᵀβ + noise.

    Attributes:
        r_squared: 1 − rss / tss. The total is about the mean, or with no intercept, about 0. It is
            NaN for a constant y.
    """

    r_squared: Array

    @property
    def adjusted_r_squared(self) -> Array:
        """R², with each sum of squares divided by its degrees of freedom."""
        df_total = self.nobs - self.has_intercept
        return self._derive(adjusted_r_squared, self.r_squared, df_total, self.df_resid)

    @property
    def f_statistic(self) -> Array:
        """The Wald F statistic against all slopes being 0, under the fit's own covariance."""
        return self._overall()[0]

    @property
    def f_pvalue(self) -> Array:
        """Its p-value. Both are NaN if the covariance of the slopes is singular."""
        return self._overall()[1]

    def predict(self, X: ArrayLike) -> Array:
        """The fitted mean for each row of `X`, `(n, p)`."""
        return self._mean_at(*self._new_rows(X), None)

    def mean_interval(self, X: ArrayLike, level: float = 0.95) -> Array:
        """The confidence interval of the mean at each row of `X`, `(n, 2)`."""
        check_level(level)
        return self._mean_interval(*self._new_rows(X), None, level)

    def prediction_interval(
        self, X: ArrayLike, level: float = 0.95, *, weights: ArrayLike | None = None
    ) -> Array:
        """The interval for a new y at each row of `X`, `(n, 2)`.

        Its noise is independent of the fitted rows', with variance σ² / `weights`, by default σ².
        """
        check_level(level)
        return self._prediction_interval(*self._new_rows(X, weights=weights), level)

    @per_fit
    def _prediction_interval(self, X: Array, weights: Array | None, level: Array) -> Array:
        def ends(fit: LinearModel, X: Array, weights: Array | None) -> Array:
            noise = fit.sigma if weights is None else fit.sigma / jnp.sqrt(weights)
            return fit._interval(
                fit._predictor(X, None), hypot(fit._predictor_stderr(X), noise), level
            )

        return guard(self.ok, ends, self, X, weights)

    @per_fit
    def _overall(self) -> tuple[Array, Array]:
        first, k = int(self.has_intercept), len(self.aliased)
        if first == k:
            return self.sigma * jnp.nan, self.sigma * jnp.nan
        slopes, dropped = jnp.eye(k, dtype=self.sigma.dtype)[first:], self.aliased[first:]
        singular = propagate(jax.lax.stop_gradient(self), slopes).whitener()[1]

        def test(fit: LinearModel) -> tuple[Array, Array]:
            white = jnp.where(dropped, 0, fit.coef) @ propagate(fit, slopes).whitener()[0]
            count = jnp.sum(~dropped, dtype=white.dtype)
            return white @ white / count, joint_test(white @ white, count, fit._wald_df())["pvalue"]

        return guard(self.ok & jnp.all(singular == dropped) & ~jnp.all(dropped), test, self)

    def _notes(self) -> list[str]:
        line = f"R² {number(self.r_squared)}, adjusted {number(self.adjusted_r_squared)}"
        if not jnp.isnan(self.f_statistic):
            line += f", F {number(self.f_statistic)}, p-value {number(self.f_pvalue, 3)}"
        return [line, *super()._notes()]


class LinearFit(LinearModel, Fit):
    """A least-squares fit, with its Gaussian likelihood.

    Attributes:
        title: The kind of least squares.
        constraints: The number of linear constraints on the parameters.
    """

    title: str = static(default=ORDINARY)
    constraints: int = static(default=0)

    @property
    def gcv(self) -> Array:
        """Generalized cross-validation, (rss / n) / (1 − k / n)². `diagnostics` has `loo`."""
        return self._derive(generalized_cv, self.rss, self.nobs, self.df_resid)

    @property
    def fpe(self) -> Array:
        """The final prediction error, (rss / n) (n + k) / (n − k)."""
        return self._derive(final_prediction_error, self.rss, self.nobs, self.df_resid)

    def _title(self) -> str:
        return self.title

    def _estimated(self) -> Array:
        return super()._estimated() - self.constraints

    def _nesting_checks(self, restricted: Any) -> dict[Fault, Array]:
        if (self.title == GENERALIZED) != (restricted.title == GENERALIZED):
            raise ValueError("Fits by gls and ols are not nested. Give both the same noise_cov.")
        return super()._nesting_checks(restricted)

    def _tested_stderr(self) -> Array:
        fixed = (self.stderr == 0) & (self.constraints > 0)
        return jnp.where(fixed, jnp.nan, self.stderr)

    def _row_fit(self, y: Array, eta: Array) -> RowFit:
        if self.title != ORDINARY:
            return super()._row_fit(y, eta)
        return RowFit(jnp.ones_like(y), y - eta, y - eta)
