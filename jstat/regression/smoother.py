"""What the fits of linear smoothers, ŷ = Ay, share: the criteria by which one is chosen."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.core.result import Result
from jstat.core.tables import number
from jstat.inference.criteria import akaike, final_prediction_error, generalized_cv, schwarz
from jstat.regression.noise import log_precision, noise_fields


class Smoother(Result):
    """A fit whose values ŷ = Ay are linear in the response.

    A criterion is infinite where the fit leaves it nothing to go on: `loo` if a row has leverage 1,
    and `gcv` and `fpe` if `df_resid` is 0.

    Attributes:
        nobs: The number of observations n, counting frequency weights.
        edf: The effective degrees of freedom, tr A.
        df_resid: n − `edf`.
        rss: The weighted sum of squared residuals.
        loglik: The Gaussian log-likelihood, at the variance `rss` / n.
        loo: The weighted mean square of the errors in predicting each row from the others, under
            the same penalty. Of a repeated row, one copy is left out.
    """

    nobs: Array
    edf: Array
    df_resid: Array
    rss: Array
    loglik: Array
    loo: Array

    @property
    def gcv(self) -> Array:
        """Generalized cross-validation, (rss / n) / (1 − edf / n)²."""
        return self._derive(generalized_cv, self.rss, self.nobs, self.df_resid)

    @property
    def fpe(self) -> Array:
        """The final prediction error, (rss / n) (n + edf) / (n − edf)."""
        return self._derive(final_prediction_error, self.rss, self.nobs, self.df_resid)

    @property
    def aic(self) -> Array:
        """2 edf − 2 loglik."""
        return akaike(self.loglik, self.edf)

    @property
    def bic(self) -> Array:
        """edf log n − 2 loglik."""
        return self._derive(schwarz, self.loglik, self.edf, self.nobs)

    def _criteria(self) -> str:
        """The last line of a summary."""
        errors = f"leave-one-out {number(self.loo)}, GCV {number(self.gcv)}"
        return f"effective df {number(self.edf)}, {errors}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"


def smoother_fields(
    residuals: Array,
    leverage: Array,
    counts: Array,
    precisions: Array | None = None,
    *,
    unit: Array | float = 1,
    room: Array | None = None,
) -> dict[str, Any]:
    """The fields of a `Smoother`, from vectors with a finite entry for every row, absent or not.

    Args:
        residuals: y − ŷ, in multiples of `unit`.
        leverage: The diagonal of A for one copy of each row, its precision included.
        counts: How often each row occurs.
        precisions: The rows' precisions, if they have any.
        unit: The unit of the residuals.
        room: 1 − `leverage`, if it is known without that subtraction. Only 0 then counts as none.
    """
    return Totals.of(residuals, leverage, counts, precisions, room).fields(counts, precisions, unit)


def room_left(leverage: Array) -> Array:
    """1 − `leverage`, or 0 where that is lost in rounding."""
    return jnp.where(jnp.abs(1 - leverage) < eps(leverage, 0.6), 0, 1 - leverage)


class Totals(NamedTuple):
    """The sums over rows behind `smoother_fields`. Those of blocks of rows add up.

    Attributes:
        squares: Of the weighted squared residuals.
        deleted: Of the same for each row's residual when it is left out.
        stuck: Of the rows that have no such residual.
        leverage: Of the leverages.
        room: Of 1 less the leverages.
    """

    squares: Array
    deleted: Array
    stuck: Array
    leverage: Array
    room: Array

    @classmethod
    def of(
        cls,
        residuals: Array,
        leverage: Array,
        counts: Array,
        precisions: Array | None = None,
        room: Array | None = None,
    ) -> Self:
        room = room_left(leverage) if room is None else room
        squares = residuals**2 if precisions is None else precisions * residuals**2
        deleted = squares / jnp.where(room == 0, 1, room) ** 2
        stuck = (room <= 0).astype(room.dtype)
        return cls(*(counts @ term for term in (squares, deleted, stuck, leverage, room)))

    def loo(self, nobs: Array) -> Array:
        return jnp.where(self.stuck > 0, jnp.inf, self.deleted / nobs)

    def fields(
        self, counts: Array, precisions: Array | None, unit: Array | float
    ) -> dict[str, Any]:
        nobs, unit = jnp.sum(counts), jnp.asarray(unit, counts.dtype)
        loglik = noise_fields(self.squares / nobs, unit, nobs, nobs, nobs, None)["loglik"]
        return {
            "nobs": nobs,
            "edf": self.leverage,
            "df_resid": self.room,
            "rss": self.squares * unit * unit,
            "loglik": loglik + log_precision(precisions, counts),
            "loo": self.loo(nobs) * unit * unit,
        }
