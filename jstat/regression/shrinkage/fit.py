"""The result of a biased linear regression."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats
from jstat.core.record import Record, static
from jstat.core.result import per_fit
from jstat.core.tables import choose_names, number, table
from jstat.inference.covariance import covariance, safe_sqrt
from jstat.inference.estimate import Found
from jstat.linalg.least_squares import restore
from jstat.regression.data import Data
from jstat.regression.fit import OUT_OF_RANGE, Coefficients, out_of_range, uncentered
from jstat.regression.noise import noise_checks
from jstat.regression.shrinkage.rows import Scales, Shrunk
from jstat.regression.smoother import Smoother


class Sampling(Record):
    """The mean and covariance of the estimates, in factors no larger than X.

    Attributes:
        root: `(k, r)`.
        meat: `(r, r)`. The covariance is σ² root · meat · rootᵀ.
        loadings: `(r, k)`.
        gives_bias: Whether root · loadings maps the truth to the bias, and not to the mean.
    """

    root: Array
    meat: Array
    loadings: Array
    gives_bias: bool = static()


class ShrinkageFit(Coefficients, Smoother):
    """A linear fit that is biased on purpose, and so has no p-values or intervals.

    Attributes:
        params: The intercept, if any, and then one slope for each column of X, `(k,)`.
        sigma: The noise's standard deviation at precision 1: √(rss / df_resid), unless given. It
            is NaN, like `cov` and `stderr`, if the fit interpolates and it was not given.
        sampling: What `cov`, `stderr` and `bias` are computed from, when they are read.
        has_intercept: Whether the first parameter is an intercept.
    """

    params: Array
    sigma: Array
    sampling: Any
    has_intercept: bool = static()

    @property
    def cov(self) -> Array:
        """The covariance of `params` about their own mean, over draws of the noise, `(k, k)`."""
        return self._cov()

    @property
    def stderr(self) -> Array:
        """The roots of its diagonal, found without that matrix. They leave out the bias."""
        return self._stderr()

    def bias(self, truth: ArrayLike) -> Array:
        """The mean of `params` less `truth`, `(k,)`, if y follows the model at that truth."""
        (truth,) = as_floats(truth=truth)
        if truth.shape != self.params.shape[-1:]:
            raise ValueError(
                f"truth must have shape {self.params.shape[-1:]}, like params with any intercept "
                f"first, but has shape {truth.shape}."
            )
        return self._bias(truth.astype(self.params.dtype))

    def predict(self, X: ArrayLike) -> Array:
        """The fitted mean for each row of `X`, `(n, p)`."""
        return self._predict(*self._new_rows(X))

    def summary(self, *, names: Sequence[str] | None = None) -> str:
        """A table of the estimates, with a label from `names` for each, and the criteria."""
        if outline := self._outline(self._title(), "fits"):
            return outline
        labels = choose_names(names, self._labels())
        rows = table(labels, {"estimate": self.params, "std. error": self.stderr})
        noise = f"noise standard deviation {number(self.sigma)}; the errors leave out the bias"
        if jnp.isnan(self.sigma):
            noise = "The fit interpolates, so it has standard errors only if sigma is given."
        heading = f"{self._title()}: {self.nobs:,.10g} observations, {self._setting()}"
        return "\n".join([heading, "", rows, "", self._criteria(), noise])

    def _title(self) -> str:
        raise NotImplementedError

    def _setting(self) -> str:
        raise NotImplementedError

    def _factors(self, sampling: Any) -> Sampling:
        return sampling

    def _spread(self, part: int) -> Array:
        def spread(sampling: Any, sigma: Array) -> Array:
            factors = self._factors(sampling)
            return covariance(factors.root, sigma, factors.meat)[part]

        return guard(self.ok, spread, self.sampling, self.sigma)

    @per_fit
    def _stderr(self) -> Array:
        return self._spread(0)

    @per_fit
    def _cov(self) -> Array:
        return self._spread(1)

    @per_fit
    def _bias(self, truth: Array) -> Array:
        def bias(sampling: Any, truth: Array) -> Array:
            factors = self._factors(sampling)
            image = factors.root @ (factors.loadings @ truth)
            return image if factors.gives_bias else image - truth

        return guard(self.ok, bias, self.sampling, truth)

    @per_fit
    def _predict(self, X: Array) -> Array:
        return guard(self.ok, self._linear, self.params, X)


def shrinkage_fields(data: Data, scales: Scales, found: Shrunk, *, gives_bias: bool) -> Found:
    """The last checks, and the floating fields of a `ShrinkageFit`."""
    (units, response, total), totals = scales, found.totals
    unit, params = 1 / response.scale[0], restore(units, response, found.theta)
    fields: dict[str, Any] = totals.fields(data.frequencies(), data.weights, unit)
    checks, sigma = {OUT_OF_RANGE: out_of_range(params, units.scales, unit)}, data.sigma
    if sigma is None:
        spare = totals.room > 0
        variance = totals.squares / jnp.where(spare, totals.room, 1)
        sigma = jnp.where(spare, unit * safe_sqrt(variance), jnp.nan)
    else:
        checks |= noise_checks(sigma, totals.room)
    # Neither factor may hold a square of the units, which could overflow.
    root = units.scales[:, None] * uncentered(units, found.root)
    loadings = (found.loadings + found.loadings[:, :1] * units.offsets) / units.scales
    sampling = Sampling(root, found.meat / total, loadings, gives_bias)
    return checks, fields | {"params": params, "sigma": sigma, "sampling": sampling}
