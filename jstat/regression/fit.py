"""What the fits of all regressions share."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats, check_per_row
from jstat.core.record import static
from jstat.core.result import per_fit
from jstat.inference.covariance import covariance
from jstat.inference.fit import Fit
from jstat.linalg.design import Units
from jstat.regression.data import as_matrix


class RegressionFit(Fit):
    """A fit whose `params` are the intercept, if any, and then one slope for each column of X.

    Attributes:
        aliased: Which parameters were dropped under `aliased="drop"`, `(k,)`. They are NaN.
        has_intercept: Whether the first parameter is an intercept.
    """

    aliased: Array
    has_intercept: bool = static()

    @property
    def coef(self) -> Array:
        """The slopes, `(p,)`."""
        return self.params[..., int(self.has_intercept) :]

    @property
    def intercept(self) -> Array:
        """The intercept, which is 0 if the model has none."""
        if self.has_intercept:
            return self.params[..., 0]
        return jnp.where(self.ok, jnp.zeros_like(self.loglik), jnp.nan)

    @property
    def rank(self) -> Array:
        """The number of parameters that were not dropped."""
        return jnp.sum(~self.aliased, axis=-1)

    def _predict(self, X: Any, offset: Any = None) -> Array:
        X, offset = as_floats(X=X, offset=offset)
        X, columns = as_matrix(X), self.aliased.shape[-1] - self.has_intercept
        if X.shape[1] != columns:
            raise ValueError(
                f"X must have shape (n, {columns}), as in the fit, but has shape {X.shape}."
            )
        check_per_row(len(X), {"offset": offset})
        return self._mean_at(X, offset)

    def _inverse_link(self) -> Callable[[Array], Array]:
        return lambda eta: eta

    @per_fit
    def _mean_at(self, X: Array, offset: Array | None) -> Array:
        def mean(params: Array, X: Array, offset: Array | None) -> Array:
            params = jnp.where(self.aliased, 0, params)
            eta = X @ params[1:] + params[0] if self.has_intercept else X @ params
            return self._inverse_link()(eta if offset is None else eta + offset)

        return guard(self.ok, mean, self.params, X, offset)

    def _names(self, params: Any) -> list[str]:
        slopes = [f"x{j}" for j in range(len(params) - self.has_intercept)]
        return ["intercept", *slopes] if self.has_intercept else slopes

    def _notes(self) -> list[str]:
        dropped = int(jnp.sum(self.aliased))
        return [f"Dropped as aliased, and shown as nan: {dropped}."] if dropped else []


def coefficient_table(
    units: Units, params: Array, root: Array, spread: Array, aliased: Array
) -> dict[str, Array]:
    """The `params`, `stderr` and `cov` of a fit whose θ has covariance spread² · root rootᵀ."""
    stderr, cov = covariance(units.uncenter(root.T).T, spread * units.scales)
    return {
        "params": jnp.where(aliased, jnp.nan, params),
        "stderr": jnp.where(aliased, jnp.nan, stderr),
        "cov": jnp.where(aliased | aliased[:, None], jnp.nan, cov),
    }
