"""Measures of an estimator's performance, each with its Monte Carlo standard error."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.inputs import float_dtype
from jstat.core.precision import full_precision, power_of_two
from jstat.core.record import Record
from jstat.core.status import Status
from jstat.inference.covariance import safe_sqrt
from jstat.inference.testing.result import rejects

Measured = tuple[Array, Array]


class Outcomes(Record):
    """What one method gave on each of R replicates, for k flattened estimates.

    Attributes:
        estimates: `(R, k)`, unless the method returned a test.
        stderr: `(R, k)`, if the method returned a fit.
        covered: Whether the interval held the truth, `(R, k)`, if there are both.
        status: `(R,)`.
        pvalue: `(R,)`, if the method returned a test, or `(R, t)` for a table of them.
    """

    estimates: Array | None
    stderr: Array | None
    covered: Array | None
    status: Array
    pvalue: Array | None = None


class _Sample:
    """Values from the replicates that succeeded, scaled so that their powers cannot overflow."""

    def __init__(self, values: Array, ok: Array) -> None:
        self.ok = ok
        self.count = jnp.sum(ok, axis=0).astype(values.dtype)
        values = jnp.where(self.ok, values, 0)
        self.unit = power_of_two(jax.lax.stop_gradient(jnp.max(jnp.abs(values), axis=0)))
        self.values = values / self.unit

    def average(self, values: Array) -> Array:
        return jnp.sum(jnp.where(self.ok, values, 0), axis=0) / self.count

    def centered(self, values: Array) -> Array:
        rough = values - self.average(values)
        return rough - self.average(rough)

    def mean(self, values: Array) -> Measured:
        spread = self.average(self.centered(values) ** 2)
        return self.average(values), safe_sqrt(spread / (self.count - 1))

    def variance(self) -> Measured:
        # The error uses the fourth moment. The normal-theory one is far too small for skewed data.
        n, squares = self.count, self.centered(self.values) ** 2
        variance = self.average(squares) * n / (n - 1)
        return variance, safe_sqrt((self.average(squares**2) - variance**2 * (n - 3) / (n - 1)) / n)

    def products(self, values: Array, ddof: int) -> Measured:
        """The mean of v vᵀ over the rows v, with divisor `count − ddof`, in the original units."""
        n, values = self.count, jnp.where(self.ok, values, 0)
        mean = values.T @ values / (n - ddof)
        fourth = (values**2).T @ values**2 / n
        squares = jnp.diagonal(mean)
        # At each i = j, these are the errors of `mean` and of `variance`.
        if ddof:
            spread = (fourth - (mean**2 * (n - 2) - jnp.outer(squares, squares)) / (n - 1)) / n
        else:
            spread = (fourth - mean**2) / (n - 1)
        error = safe_sqrt(jnp.maximum(spread, 0))
        return mean * self.unit * self.unit[:, None], error * self.unit * self.unit[:, None]

    def restore(self, measured: Measured, power: int = 1) -> Measured:
        return measured[0] * self.unit**power, measured[1] * self.unit**power


def _root(measured: Measured) -> Measured:
    value = safe_sqrt(measured[0])
    return value, measured[1] / (2 * jnp.where(value == 0, 1, value))


def _mean(s: _Sample) -> Measured:
    return s.restore(s.mean(s.values))


# Each measure is a statistic of one quantity.
MEASURES: dict[str, tuple[str, Callable[[_Sample], Measured]]] = {
    "mean": ("estimates", _mean),
    "bias": ("errors", _mean),
    "variance": ("estimates", lambda s: s.restore(s.variance(), 2)),
    "empirical_se": ("estimates", lambda s: s.restore(_root(s.variance()))),
    "model_se": ("stderr", lambda s: s.restore(_root(s.mean(s.values**2)))),
    "mse": ("errors", lambda s: s.restore(s.mean(s.values**2), 2)),
    "coverage": ("covered", _mean),
    "rejection_rate": ("rejected", lambda s: jax.tree.map(jnp.squeeze, _mean(s))),
}
# These have an entry for each pair of estimates, so they are found only on request.
MATRICES: dict[str, tuple[str, Callable[[_Sample], Measured]]] = {
    "covariance": ("estimates", lambda s: s.products(s.centered(s.values), 1)),
    "mse_matrix": ("errors", lambda s: s.products(s.values, 0)),
}


@functools.partial(jax.jit, static_argnames="matrices")
@full_precision
def measure_all(
    outcomes: Outcomes, truth: Array | None, level: float, *, matrices: bool = False
) -> dict[str, Measured]:
    """Every measure that these outcomes allow, over the replicates that succeeded."""
    estimates, pvalue = outcomes.estimates, outcomes.pvalue
    ok, dtype = (outcomes.status == Status.OK.value)[:, None], float_dtype(estimates, pvalue)
    quantities = {
        "estimates": estimates,
        "errors": None if truth is None or estimates is None else estimates - truth,
        "stderr": outcomes.stderr,
        "covered": outcomes.covered,
        "rejected": None if pvalue is None else rejects(pvalue, level).reshape(len(pvalue), -1),
    }
    # An estimate on a boundary has no standard error, and so no interval.
    regular = ok if outcomes.stderr is None else ok & ~jnp.isnan(outcomes.stderr)
    samples = {
        name: _Sample(values.astype(dtype), regular if name in ("stderr", "covered") else ok)
        for name, values in quantities.items()
        if values is not None
    }
    wanted = MATRICES if matrices else MEASURES
    return {name: fn(samples[of]) for name, (of, fn) in wanted.items() if of in samples}
