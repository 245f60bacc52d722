"""The result of an errors-in-variables fit, and the other lines that its data allow."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.inputs import as_numeric, check_level
from jstat.core.precision import eps
from jstat.core.result import per_fit
from jstat.core.tables import number
from jstat.regression.fit import RegressionFit


class Split(NamedTuple):
    """The variances into which a slope a splits those of x and y.

    Attributes:
        signal: That of the true x. The loadings of x and y on one factor are ±√signal · (1, a).
        x_noise: That of the noise in x.
        y_noise: That of the noise in y.
    """

    signal: Array
    x_noise: Array
    y_noise: Array


class DemingFit(RegressionFit):
    """A linear relation between variables that are all noisy. Inference uses Student's t.

    Variances have the divisor n − 1, or n with no intercept, as the sample covariance does.

    Attributes:
        x_noise: The variance of the noise in each column of X, `(p,)`.
        y_noise: The variance of the noise in y.
        scatter: For one regressor, the standard deviations of x and y, and their correlation.
    """

    x_noise: Array
    y_noise: Array
    scatter: tuple[Array, Array, Array] | None

    def predict(self, X: ArrayLike) -> Array:
        """The true y for each row of true `X`, `(n, p)`. From a noisy X, `ols` predicts better."""
        return self._mean_at(*self._new_rows(X), None)

    def mean_interval(self, X: ArrayLike, level: float = 0.95) -> Array:
        """The confidence interval of the true y at each row of true `X`, `(n, 2)`."""
        check_level(level)
        return self._mean_interval(*self._new_rows(X), None, level)

    def slope_range(self) -> Array:
        """The least and the greatest slope that some `ratio` gives, `(2,)`, for one regressor.

        They are those of the regressions of y on x and of x on y. The data cannot choose within.
        """
        self._need_one_regressor()
        return self._slope_range()

    def split(self, slope: ArrayLike) -> Split:
        """The variances with which each `slope` fits the sample covariance exactly.

        They are NaN for a slope outside `slope_range`, which would need a negative one.
        """
        self._need_one_regressor()
        return self._split(as_numeric("slope", slope).astype(self.cov.dtype))

    def _need_one_regressor(self) -> None:
        if self.scatter is None:
            raise ValueError(f"This needs a fit with one regressor, not {self.coef.shape[-1]}.")

    @per_fit
    def _slope_range(self) -> Array:
        def ends(sx: Array, sy: Array, r: Array) -> Array:
            return jnp.sort(sy / sx * jnp.stack([r, 1 / r]))

        return guard(self.ok, ends, *self.scatter or ())

    @per_fit
    def _split(self, slope: Array) -> Split:
        def variances(slope: Array, sx: Array, sy: Array, r: Array) -> Split:
            standard = slope * sx / sy
            true = jnp.stack([r / standard, r * standard])  # the shares of signal in x and in y
            allowed = jnp.all((true > 0) & (true <= 1 + 16 * eps(r)), axis=0)
            x_share, y_share = jnp.where(allowed, jnp.minimum(true, 1), jnp.nan)
            return Split(sx**2 * x_share, sx**2 * (1 - x_share), sy**2 * (1 - y_share))

        return guard(self.ok, variances, slope, *self.scatter or ())

    def _title(self) -> str:
        return "Errors in variables"

    def _wald_df(self) -> Array:
        return self.errors.df(self.df_resid)

    def _notes(self) -> list[str]:
        x_noise = ", ".join(map(number, self.x_noise.tolist()))
        notes = [f"noise variance {x_noise} in x, {number(self.y_noise)} in y"]
        if self.scatter is not None:
            low, high = map(number, self.slope_range().tolist())
            notes.append(f"Other ratios give slopes from {low} to {high}.")
        return notes + super()._notes()
