"""The arguments of recursive least squares, as a series of weighted and discounted rows."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.inference.faults import row_checks, weight_checks
from jstat.linalg.design import harmless
from jstat.regression.data import Data
from jstat.regression.recursive.factors import Series
from jstat.regression.recursive.start import Prior, State
from jstat.special.elementary import polynomial

_BAD_FORGETTING = Fault(Status.INVALID_INPUT, "forgetting must be above 0 and at most 1.")
_FAILED_START = Fault(Status.INVALID_INPUT, "start had failed. jstat.check(start) gives the cause.")


class Stream(Record):
    """New rows, and what came before them: a `prior`, an `earlier` state, or neither."""

    data: Data
    forgetting: Array
    prior: Prior | None
    earlier: State | None

    @property
    def width(self) -> int:
        """The number of coefficients, k."""
        return self.data.X.shape[1] + self.data.intercept

    @property
    def exact_start(self) -> bool:
        return self.prior is None and self.earlier is None

    def before(self) -> State:
        if self.prior is not None:
            return self.prior.state(self.width)[0]
        return self.earlier or State.of(jnp.zeros((self.width + 1,) * 2, self.data.y.dtype))

    def columns(self) -> Array:
        """[x, y], `(n, k + 1)`, with zeros for any junk in absent rows."""
        data, weights = self.data, self.data.row_weights()[:, None]
        columns = jnp.column_stack([jnp.ones_like(data.y)] * data.intercept + [data.X, data.y])
        if not data.weighted:
            return columns
        size = jnp.max(jnp.where(weights != 0, jnp.abs(columns), 0), axis=0)
        return jnp.where(harmless(weights, columns / jnp.where(size > 0, size, 1)), columns, 0)

    def center(self) -> Array:
        """The smallest entry of each column. Unlike the mean, it costs no row any digits."""
        columns = jnp.where(self.data.row_weights()[:, None] != 0, self.columns(), jnp.inf)
        if self.earlier is not None:
            columns = jnp.vstack([columns, self.earlier.center])
        least = jnp.take_along_axis(columns, jnp.argmin(jnp.abs(columns), axis=0)[None], 0)[0]
        moves = self.data.intercept & (jnp.arange(len(least)) > 0) & jnp.isfinite(least)
        return lax.stop_gradient(jnp.where(moves, least, 0))

    def series(self, center: Array) -> Series:
        data, counts = self.data, self.data.frequencies()
        # Of a row's copies, the earlier ones are already discounted when the last arrives.
        weights = counts if data.freq_weights is None else _discounted(self.forgetting, counts)
        weights = weights if data.weights is None else weights * data.weights
        decay = jnp.exp(counts * jnp.log(self.forgetting))
        return Series(self.before().about(center), self.columns() - center, weights, decay)

    def df(self) -> Array:
        """The discounted number of prediction errors after each row, `(n,)`."""
        counts = self.data.frequencies()
        # XLA would take seconds to sum a long constant while it compiles.
        plain = not self.data.weighted
        seen = jnp.arange(1, len(counts) + 1, dtype=counts.dtype) if plain else jnp.cumsum(counts)
        if self.exact_start:
            return _discounted(self.forgetting, jnp.maximum(seen - self.width, 0))
        kept = self.before().df * jnp.exp(seen * jnp.log(self.forgetting))
        return kept + _discounted(self.forgetting, seen)

    def checks(self) -> dict[Fault, Array]:
        """The faults that show before anything is solved."""
        data, weights = self.data, self.data.row_weights()
        checks = weight_checks(weights=data.weights, freq_weights=data.freq_weights)
        rows = row_checks(weights if checks else None, X=data.X, y=data.y)
        checks |= {fault: found for fault, found in rows.items() if fault not in checks}
        if self.earlier is not None:  # a gap in a stream is no fault
            checks = {fault: found & jnp.any(weights != 0) for fault, found in checks.items()}
        checks[_FAILED_START] = jnp.isnan(self.before().df)
        return checks | self.setting_checks()

    def setting_checks(self) -> dict[Fault, Array]:
        """The faults of the forgetting factor and the prior."""
        checks = {_BAD_FORGETTING: ~((self.forgetting > 0) & (self.forgetting <= 1))}
        return checks | ({} if self.prior is None else self.prior.state(self.width)[1])


def _discounted(forgetting: Array, count: Array) -> Array:
    """1 + λ + … + λ^(count − 1), for any real count, and smooth at λ = 1."""

    def slope(x: Array) -> Array:  # (eˣ − 1) / x
        near = jnp.abs(x) < 0.1
        series = polynomial([1 / math.factorial(i + 1) for i in range(10)], jnp.where(near, x, 0))
        return jnp.where(near, series, jnp.expm1(x) / jnp.where(near, 1, x))

    rate = jnp.log(forgetting)
    return count * slope(count * rate) / slope(rate)
