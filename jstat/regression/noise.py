"""What least-squares fits share, linear or not: the noise level and its Gaussian likelihood."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jstat.core.inputs import as_numbers
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.inference.covariance import safe_sqrt
from jstat.inference.fit import Fitted
from jstat.inference.sandwich import Sandwich

_SATURATED = Fault(
    Status.DEGENERATE,
    "There are only as many rows as coefficients, which leaves none to estimate the noise. "
    "Get more rows or remove columns.",
)
_OTHER_SIGMA = Fault(Status.INVALID_INPUT, "Give both fits the same sigma, or give neither one.")
_BAD_SIGMA = Fault(Status.INVALID_INPUT, "sigma must be positive and finite.")


class NoisyFit(Fitted):
    """A fit with additive noise. Its inference uses Student's t, or if σ was given, the normal law.

    Attributes:
        sigma: The noise's standard deviation at precision 1: √(rss / df_resid), unless given.
        chi_squared: rss / σ² if σ was given, and else None.
        exact: Whether the residuals are all rounding error. Estimated errors are then about 0.
    """

    sigma: Array
    chi_squared: Array | None
    exact: Array

    @property
    def rss(self) -> Array:
        """The weighted sum of squared residuals."""
        return self._derive(_rescaled, *self._misfit())

    def _misfit(self) -> tuple[Array, Array]:
        return self.df_resid if self.chi_squared is None else self.chi_squared, self.sigma

    def _nesting_checks(self, restricted: Any) -> dict[Fault, Array]:
        if (self.chi_squared is None) != (restricted.chi_squared is None):
            raise ValueError(_OTHER_SIGMA.message)
        return {_OTHER_SIGMA: (self.chi_squared is not None) & (self.sigma != restricted.sigma)}

    def _wald_df(self) -> Array | None:
        return self.errors.df(self.df_resid) if self.chi_squared is None else None

    def _notes(self) -> list[str]:
        if self.chi_squared is not None:
            notes = [f"known σ {number(self.sigma)}, χ² {number(self.chi_squared)}"]
        else:
            notes = [f"residual standard deviation {number(self.sigma)}"]
            if self.exact:
                notes.append("The fit is exact, so its errors and tests show only rounding.")
        return notes + super()._notes()


def as_sigma(sigma: Any, dtype: Any, sandwich: Sandwich | None) -> Any:
    """The option `sigma` as a number of the data's `dtype`, or None."""
    if sigma is not None and sandwich is not None:
        raise ValueError("sigma fixes the noise level, which a sandwich estimates. Give only one.")
    return None if sigma is None else as_numbers(dtype, sigma=sigma)[0]


def noise_checks(known: Array | None, df_resid: Array) -> dict[Fault, Array]:
    """That σ is valid if it is `known`, and can be estimated if it is not."""
    if known is None:
        return {_SATURATED: df_resid <= 0}
    return {_BAD_SIGMA: ~((known > 0) & (known < jnp.inf))}


def is_exact(mean_square: Array) -> Array:
    """Whether a mean squared residual, in units of the response's size, is rounding error."""
    return mean_square <= (16 * eps(mean_square)) ** 2


def noise_fields(
    mean_square: Array, unit: Array, total: Array, nobs: Array, df_resid: Array, known: Array | None
) -> dict[str, Any]:
    """`sigma`, `chi_squared` and `loglik`, from a residual sum of total · mean_square · unit².

    No square of `unit` is formed, since it may overflow. `loglik` lacks `log_precision`.
    """
    chi_squared = None
    if known is None:
        sigma = unit * safe_sqrt(mean_square / df_resid) * jnp.sqrt(total)
        perfect = mean_square == 0
        log_variance = jnp.log(jnp.where(perfect, 1, mean_square) * (total / nobs))
        loglik = jnp.where(perfect, jnp.inf, -nobs * ((log_variance + 1) / 2 + jnp.log(unit)))
    else:
        sigma, chi_squared = known, total * mean_square * (unit / known) ** 2
        loglik = -nobs * jnp.log(known) - chi_squared / 2
    loglik -= nobs * (math.log(2 * math.pi) / 2)
    return {"sigma": sigma, "chi_squared": chi_squared, "loglik": loglik}


def log_precision(weights: Array | None, counts: Array) -> Array | float:
    """What precision `weights` add to a Gaussian log-likelihood."""
    return 0 if weights is None else counts @ jnp.log(jnp.where(weights == 0, 1, weights)) / 2


def _rescaled(squares: Array, sigma: Array) -> Array:
    return sigma**2 * squares
