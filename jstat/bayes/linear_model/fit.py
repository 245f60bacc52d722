"""The result of `bayes.linear`."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.bayes.belief import Belief
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numeric, check_level
from jstat.core.record import static
from jstat.core.result import per_fit
from jstat.core.tables import number
from jstat.inference.covariance import Factored, hypot, safe_sqrt
from jstat.regression.fit import Coefficients


class LinearPosterior(Coefficients, Belief):
    """The Gaussian posterior of the intercept, if any, and the slopes.

    Attributes:
        log_evidence: The log marginal likelihood of y. A flat prior counts as a density of 1.
        noise: The variance of the noise, if it is one number, given or fitted. Otherwise None.
        prior_variance: That of each slope, if it was fitted. Otherwise None.
        at_bound: Whether the evidence is greatest where a fitted variance is 0.
        edf: The effective number of parameters, which is the trace of the hat matrix.
        nobs: The number of observations, counting frequency weights.
        factors: `cov` in factors, from which predictions and later updates are found.
        has_intercept: Whether the first parameter is an intercept.
    """

    log_evidence: Array
    noise: Array | None
    prior_variance: Array | None
    at_bound: Array
    edf: Array
    nobs: Array
    factors: Factored
    has_intercept: bool = static()

    def predict(self, X: ArrayLike) -> Array:
        """The posterior mean of the regression function at each row of X, `(m,)`."""
        return self._mean_at(*self._new_rows(X))

    def predict_variance(self, X: ArrayLike) -> Array:
        """Its variance, `(m,)`. That of a new observation has the noise's added."""
        return self._variance_at(*self._new_rows(X))

    def predict_cov(self, X: ArrayLike) -> Array:
        """Its covariance, `(m, m)`."""
        return self._cov_at(*self._new_rows(X))

    def mean_interval(self, X: ArrayLike, level: float = 0.95) -> Array:
        """A credible interval for the regression function at each row of X, `(m, 2)`."""
        return self.prediction_interval(X, level, noise=0.0)

    def prediction_interval(
        self, X: ArrayLike, level: float = 0.95, *, noise: ArrayLike | None = None
    ) -> Array:
        """One for a new observation, whose variance is `noise`, or by default that of the fit."""
        check_level(level)
        (rows,) = self._new_rows(X)
        if noise is None and self.noise is None:
            raise ValueError("The fit's rows had noises of their own, so give noise for these.")
        variance = None if noise is None else as_numeric("noise", noise).astype(self.cov.dtype)
        if variance is not None and variance.shape not in ((), (len(rows),)):
            raise ValueError(f"noise must be one number, or one for each of the {len(rows)} rows.")
        return self._interval_at(rows, variance, level)

    def _with_ones(self, X: Array) -> Array:
        return jnp.pad(X, ((0, 0), (int(self.has_intercept), 0)), constant_values=1)

    @per_fit
    def _mean_at(self, X: Array) -> Array:
        return guard(self.ok, self._linear, self.params, X)

    @per_fit
    def _variance_at(self, X: Array) -> Array:
        return guard(self.ok, lambda f, H: f.stderr(H) ** 2, self.factors, self._with_ones(X))

    @per_fit
    def _cov_at(self, X: Array) -> Array:
        def products(factors: Factored, H: Array) -> Array:
            half = factors.centered(H) @ factors.root
            return half @ half.T

        return guard(self.ok, products, self.factors, self._with_ones(X))

    @per_fit
    def _interval_at(self, X: Array, noise: Array | None, level: Array) -> Array:
        def ends(fit: LinearPosterior, X: Array, noise: Array) -> Array:
            spread = hypot(fit.factors.stderr(fit._with_ones(X)), safe_sqrt(noise))
            return fit._interval(fit._linear(fit.params, X), spread, level)

        return guard(self.ok, ends, self, X, self.noise if noise is None else noise)

    def _factors(self) -> Factored:
        return self.factors

    def _title(self) -> str:
        return "Bayesian linear model"

    def _heading(self) -> str:
        return f"{self._title()}: {self.nobs:,.10g} observations"

    def _names(self, params: Any) -> list[str]:
        return self._labels()

    def _footer(self) -> list[str]:
        named = {"noise variance": self.noise, "prior variance": self.prior_variance}
        parts = [f", {name} {number(value)}" for name, value in named.items() if value is not None]
        return [f"log evidence {self.log_evidence:.2f}{''.join(parts)}"]

    def _notes(self) -> list[str]:
        return ["The evidence is greatest at a variance of 0."] * bool(self.at_bound)
