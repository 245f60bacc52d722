"""The data of a test on one sample or two, and what can be wrong with them."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.inputs import as_floats, check_vector
from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.inference.faults import weight_checks
from jstat.inference.order import pool, tally
from jstat.inference.sample import Sample

CONSTANT = Fault(
    Status.DEGENERATE,
    "The data are constant, at least to within rounding, so there is no spread to test against. "
    "If they have a large offset, subtract it before they are rounded.",
)
TOO_FEW = Fault(
    Status.DEGENERATE, "There are too few observations to estimate the spread. Get more rows."
)


class Samples(Record):
    """One sample, or two, with their frequency weights. Paired samples share `x_weights`."""

    x: Array
    y: Array | None
    x_weights: Array | None
    y_weights: Array | None

    @classmethod
    def of(
        cls,
        x: Any,
        y: Any,
        freq_weights: Any,
        *,
        paired: bool = False,
        names: tuple[str, str] = ("x", "y"),
    ) -> Self:
        """Convert and check a test's arguments. Independent samples take a pair of weights."""
        pair = freq_weights, None
        if y is not None and not paired and freq_weights is not None:
            if not isinstance(freq_weights, tuple | list) or len(freq_weights) != 2:
                raise ValueError(
                    "freq_weights must be a pair for two independent samples: a vector, or None, "
                    "for each."
                )
            pair = freq_weights[0], freq_weights[1]
        labels = *names, "freq_weights", "freq_weights[1]"
        x, y, x_weights, y_weights = as_floats(**dict(zip(labels, (x, y, *pair), strict=True)))
        check_vector(names[0], x, x_weights)
        if paired and (y is None or y.shape != x.shape):
            raise ValueError(f"y must have one value for each of x, so shape {x.shape}.")
        if y is not None:
            check_vector(names[1], y, y_weights)
        return cls(x, y, x_weights, y_weights)

    def each(self) -> list[Sample]:
        """Each of the independent samples, standardized."""
        pairs = (self.x, self.x_weights), (self.y, self.y_weights)
        return [Sample.of(values, weights) for values, weights in pairs if values is not None]

    def checks(self, names: tuple[str, str] = ("x", "y")) -> dict[Fault, Array]:
        """The checks on the weights and the values of independent samples."""
        checks = weight_checks(freq_weights=self.x_weights)
        for fault, found in weight_checks(freq_weights=self.y_weights).items():
            checks[fault] = checks.get(fault, False) | found
        for name, sample in zip(names, self.each(), strict=False):
            checks |= sample.checks(name)
        return checks


class Pooled(Record):
    """Two samples in one sorted vector. Every other field has a last axis for the two samples.

    Attributes:
        values: `(n,)`.
        weights: How often each value occurs.
        below: The weight of the values that are less than it.
        through: The weight of those that are at most it.
    """

    values: Array
    weights: Array
    below: Array
    through: Array

    @classmethod
    def of(cls, data: Samples) -> Self:
        assert data.y is not None
        values, weights = pool(data.x, data.y, data.x_weights, data.y_weights)
        return cls(values, weights, *tally(values, weights))

    @property
    def counts(self) -> Array:
        """The size of each sample."""
        return self.through[-1]

    @property
    def whole(self) -> Array:
        """Whether every weight is a whole number."""
        return jnp.all(self.weights == jnp.floor(self.weights))

    def checks(self, data: Samples) -> dict[Fault, Array]:
        """The checks of a test on the order of these `data`."""
        return data.checks() | {CONSTANT: Sample.of(self.values, self.weights.sum(axis=1)).constant}
