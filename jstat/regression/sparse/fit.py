"""The result of `lasso` and of `lasso_path`."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.record import static
from jstat.core.result import Result, per_fit
from jstat.core.tables import choose_names, number, table
from jstat.inference.criteria import akaike, schwarz
from jstat.regression.fit import Coefficients
from jstat.regression.generalized.links import LINKS


class SparseFit(Coefficients, Result):
    """A fitted lasso or elastic net. In a path, each field but `nobs` has a row for each penalty.

    There are no standard errors: the usual ones do not hold for coefficients that were selected.

    Attributes:
        params: The intercept, if any, and then the slopes, `(k,)`.
        penalty: The penalty. Under a radius, it is the one that gives the same fit.
        edf: The effective degrees of freedom. For a lasso, these are the nonzero parameters.
        deviance: As for `glm`. In least squares it is the weighted sum of squared residuals.
        loglik: The log-likelihood. A dispersion, if the family has one, is `deviance` / `nobs`.
        duality_gap: A bound on how far the objective is above its minimum.
        nobs: The number of observations, counting frequency weights.
    """

    params: Array
    penalty: Array
    edf: Array
    deviance: Array
    loglik: Array
    duality_gap: Array
    nobs: Array
    family: str = static()
    link: str = static()
    has_intercept: bool = static()
    has_offset: bool = static()

    @property
    def support(self) -> Array:
        """Which slopes are not 0. In a failed fit, none."""
        return jnp.abs(self.coef) > 0

    @property
    def aic(self) -> Array:
        """2 edf − 2 loglik."""
        return akaike(self.loglik, self.edf)

    @property
    def bic(self) -> Array:
        """edf log(nobs) − 2 loglik."""
        return self._derive(schwarz, self.loglik, self.edf, self.nobs)

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Array:
        """The fitted mean for each row of `X`: `(n,)`, or for a path, `(m, n)`."""
        return self._mean_at(*self._new_rows(X, self.has_offset, offset=offset))

    def summary(self, *, names: Sequence[str] | None = None) -> str:
        """The nonzero parameters as a table, or for a path, a line for each penalty."""
        title = "Lasso path" if self._is_path else "Lasso"
        if self.link != "identity":
            title += f", {self.family} family, {self.link} link"
        if outline := self._outline(title, "fits"):
            return outline
        heading = f"{title}: {self.nobs:,.10g} observations"
        if self._is_path:
            counts = [str(count) for count in np.sum(self.support, axis=1)]
            columns = {"nonzero": counts, "deviance": self.deviance, "AIC": self.aic}
            rows = [f"penalty {number(penalty)}" for penalty in np.asarray(self.penalty)]
            return f"{heading}\n\n{table(rows, columns | {'BIC': self.bic})}"
        labels = choose_names(names, self._labels())
        shown = np.flatnonzero(self.params)
        return "\n".join(
            [
                f"{heading}, penalty {number(self.penalty)}",
                "",
                table([labels[j] for j in shown], {"estimate": np.asarray(self.params)[shown]}),
                "",
                f"{np.count_nonzero(self.coef == 0):,} of {len(self.coef):,} slopes are 0",
                f"effective df {number(self.edf)}, deviance {number(self.deviance)}, "
                f"AIC {self.aic:.2f}, BIC {self.bic:.2f}",
            ]
        )

    @property
    def _is_path(self) -> bool:
        return self.penalty.ndim > self.nobs.ndim

    @per_fit
    def _mean_at(self, X: Array, offset: Array | None) -> Array:
        def mean(params: Array, X: Array, offset: Array | None) -> Array:
            return LINKS[self.link].mean(self._linear(params, X, offset))

        return guard(self.ok, mean, self.params, X, offset)
