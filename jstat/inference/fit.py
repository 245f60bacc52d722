"""What all fitted models share, and what those with a likelihood add."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.result import per_fit
from jstat.core.status import Fault
from jstat.inference.criteria import akaike, schwarz
from jstat.inference.wald import Estimates


class Fitted(Estimates):
    """`Estimates` of the parameters of a model, from some rows.

    Attributes:
        nobs: The number of observations, counting frequency weights.
        df_resid: `nobs` less the number of estimated parameters.
    """

    nobs: Array
    df_resid: Array

    def _heading(self) -> str:
        return f"{self._title()}: {self.nobs:,.10g} observations, {self.df_resid:,.10g} residual df"

    def _nesting_checks(self, restricted: Self) -> dict[Fault, Array]:
        """What this kind of fit checks of a model that it is said to contain. It may raise."""
        return {}

    def _misfit(self) -> tuple[Array, Array]:
        """The deviance over the dispersion, and the root of the dispersion."""
        raise ValueError(f"This needs a fit with a deviance or a sum of squares: {self._title()}.")


class Fit(Fitted):
    """A fitted model: `Estimates` of its parameters, `nobs`, `df_resid`, and its likelihood.

    Attributes:
        loglik: The log-likelihood at the estimates.
    """

    loglik: Array

    @property
    def aic(self) -> Array:
        """2k − 2 loglik, where k counts the estimated parameters."""
        return akaike(self.loglik, self._estimated())

    @property
    def bic(self) -> Array:
        """k log(nobs) − 2 loglik."""
        return self._derive(schwarz, self.loglik, self._estimated(), self.nobs)

    def _ratio_checks(self, restricted: Self) -> dict[Fault, Array]:
        """What this kind of fit adds to the checks of a likelihood-ratio test. It may raise."""
        return self._nesting_checks(restricted)

    def _deviance_checks(self, restricted: Self) -> dict[Fault, Array]:
        """The same for a test on the deviances."""
        return self._nesting_checks(restricted)

    def _footer(self) -> list[str]:
        return [f"log-likelihood {self.loglik:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"]

    @per_fit
    def _estimated(self) -> Array:
        return jnp.sum(~jnp.isnan(ravel_pytree(self.params)[0])).astype(self.cov.dtype)
