"""What all models fitted by their likelihood share."""

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.result import per_fit
from jstat.inference.wald import Estimates


class Fit(Estimates):
    """A fitted model: `Estimates` of its parameters, and its likelihood.

    Attributes:
        loglik: The log-likelihood at the estimates.
        nobs: The number of observations, counting frequency weights.
        df_resid: `nobs` less the number of estimated parameters.
    """

    loglik: Array
    nobs: Array
    df_resid: Array

    @property
    def aic(self) -> Array:
        """2k − 2 loglik, where k counts the estimated parameters."""
        return 2 * self._estimated() - 2 * self.loglik

    @property
    def bic(self) -> Array:
        """k log(nobs) − 2 loglik."""
        return jnp.log(self.nobs) * self._estimated() - 2 * self.loglik

    def _heading(self) -> str:
        return f"{self._title()}: {self.nobs:,.10g} observations, {self.df_resid:,.10g} residual df"

    def _footer(self) -> list[str]:
        return [f"log-likelihood {self.loglik:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"]

    @per_fit
    def _estimated(self) -> Array:
        return jnp.sum(~jnp.isnan(ravel_pytree(self.params)[0])).astype(self.cov.dtype)
