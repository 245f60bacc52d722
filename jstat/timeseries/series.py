"""A series with its inputs, as the rows of a regression on the past."""

import numbers
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jstat.bases.lagged import lags
from jstat.core.inputs import as_floats, as_numeric, check_choice, check_per_row, check_vector
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.inference.faults import weight_checks
from jstat.regression.data import Data

_TOO_SHORT = Fault(
    Status.RANK_DEFICIENT,
    "The series is too short for its order, counting only the rows with a positive weight. Lower "
    "the order, or get more data.",
)
_PREDICTABLE = Fault(
    Status.RANK_DEFICIENT,
    "The lags of y are collinear: y is constant, or follows a recursion of lower order with no "
    "noise. Lower the order.",
)
_NOT_EXCITING = Fault(
    Status.RANK_DEFICIENT,
    "Input {index} does not excite the model: one of its lags is constant or a combination of the "
    "other regressors. Use a richer input (see timeseries.excitation), or lower the orders. Data "
    "with no noise, or an input that is fed back from y, can have the same effect.",
)


class Series(Record):
    """The rows y(t) on (y(t − 1), …, y(t − na), u(t − 1), …, u(t − nb)), for t from `start`.

    The input is a matrix. Each weight belongs to the row of one time, so the first few are unused.
    """

    y: Array
    u: Array | None
    weights: Array | None
    freq_weights: Array | None
    na: int = static()
    nb: int = static()
    start: int = static()
    intercept: bool = static()

    @classmethod
    def of(
        cls,
        y: Any,
        u: Any,
        na: int,
        nb: int,
        *,
        intercept: bool,
        start: int | None = None,
        weights: Any = None,
        freq_weights: Any = None,
    ) -> Self:
        """Convert the user's arguments and check their shapes. The orders have been checked."""
        check_choice("intercept", intercept, (True, False))
        y, u, weights, freq_weights = as_floats(
            y=y, u=u, weights=weights, freq_weights=freq_weights
        )
        y = as_series("y", y)
        check_per_row(len(y), {"weights": weights, "freq_weights": freq_weights})
        u = as_inputs("u", u, len(y)) if nb else None
        start = max(na, nb) if start is None else check_order("start", start, max(na, nb))
        return cls(y, u, weights, freq_weights, na, nb, start, bool(intercept))

    @property
    def inputs(self) -> int:
        return 0 if self.u is None else self.u.shape[-1]

    @property
    def width(self) -> int:
        """The number of coefficients of the regression."""
        return self.intercept + self.na + self.nb * self.inputs

    def require(self, parameters: int, rows: int | None = None) -> Self:
        """Raise unless there are `rows`, by default more than there are `parameters`."""
        if not parameters:
            raise ValueError("The model has no coefficients. Raise an order, or fit an intercept.")
        least = self.start + (parameters + 1 if rows is None else rows)
        if len(self.y) < least:
            raise ValueError(
                f"y is too short for its order: this model needs at least {least} values, and it "
                f"has {len(self.y)}. Lower the order, or get more data."
            )
        return self

    def regression(self) -> Data:
        pasts = [(self.y, self.na)] + [(self.u, self.nb)] * (self.u is not None)
        X = jnp.hstack([lags(x, order, start=self.start) for x, order in pasts])  # type: ignore[arg-type]
        y, weights, counts = (
            None if v is None else v[self.start :]
            for v in (self.y, self.weights, self.freq_weights)
        )
        return Data(X, y, weights, counts, None, None, None, self.intercept, False)  # type: ignore[arg-type]

    def value_checks(self) -> dict[Fault, Array]:
        """That the weights are valid, and that no row with a weight uses a missing value."""
        data = self.regression()
        weights = weight_checks(weights=data.weights, freq_weights=data.freq_weights)
        used = {"y": [self.y[self.start - self.na :]]}
        if data.weighted or self.u is not None:
            present = data.row_weights()[:, None] != 0
            parts = {"y": [data.y[:, None], data.X[:, : self.na]], "u": [data.X[:, self.na :]]}
            used = {k: [jnp.where(present, v, 0) for v in part] for k, part in parts.items()}
        return weights | {
            gaps(name, maskable=True): ~jnp.all(jnp.stack([jnp.isfinite(v).all() for v in part]))
            for name, part in used.items()
        }

    def rank_checks(self, aliased: Array) -> dict[Fault, Array]:
        """Why the regression is singular, given which of its columns are `aliased`."""
        own, driven = jnp.split(aliased, [self.intercept + self.na])
        data, checks = self.regression(), {_PREDICTABLE: jnp.any(own)}
        if data.weighted:
            short = (data.nobs() <= self.width) | (data.distinct_rows() < self.width)
            checks = {_TOO_SHORT: short} | checks
        if self.u is None:
            return checks
        return checks | {_NOT_EXCITING: jnp.any(driven.reshape(self.nb, -1), axis=0)}

    def coefficients(self, params: Array) -> dict[str, Array]:
        """The parameters of the regression, as arguments of `Process`."""
        level, a, b = jnp.split(params, [self.intercept, self.intercept + self.na])
        b = b.reshape(self.nb, -1) if self.inputs > 1 else b
        return {"a": a, "b": b, "intercept": jnp.sum(level)}

    def names(self) -> list[str]:
        """The labels of those parameters."""
        tags = [f", input {j}" for j in range(self.inputs)] if self.inputs > 1 else [""]
        driven = [f"b{k + 1}{tag}" for k in range(self.nb) for tag in tags]
        return ["intercept"] * self.intercept + [f"a{k + 1}" for k in range(self.na)] + driven


def gaps(name: str, maskable: bool = False) -> Fault:
    """The fault of a series with missing values."""
    mask = " In ar and arx, a freq_weights of 0 can leave out each row that uses one." * maskable
    return Fault(
        Status.NON_FINITE, f"{name} holds NaN or infinity. Fill in or cut out the gaps.{mask}"
    )


def check_order(name: str, value: Any, least: int = 0) -> int:
    """`value`, if it is an integer from `least` on."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
    return int(value)


def as_series(name: str, value: Any) -> Array:
    """`value` as one series."""
    value = as_numeric(name, value)
    check_vector(name, value)
    return value


def as_inputs(name: str, value: Any, n: int, m: int | None = None) -> Array:
    """`value` as a matrix with a row for each of n times, and if m is given, m columns."""
    wanted = f"({n},) or ({n}, {m or 'm'})" if m in (None, 1) else f"({n}, {m})"
    if value is None:
        raise ValueError(f"The model has an input, so it needs {name}, of shape {wanted}.")
    value = as_numeric(name, value)
    matrix = value[:, None] if value.ndim == 1 else value
    if matrix.ndim != 2 or not matrix.size or matrix.shape != (n, m or matrix.shape[1]):
        raise ValueError(
            f"{name} must have shape {wanted}, a row for each time, not {value.shape}."
        )
    return matrix
