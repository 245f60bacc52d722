"""The best linear predictors of each order, from autocovariances."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, check_vector
from jstat.core.precision import eps
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import table
from jstat.inference.estimate import Found, evaluate
from jstat.inference.summaries.covariances import lagged_sums
from jstat.special.elementary import divide
from jstat.timeseries.polynomial.filters import delayed, monic

_NOT_FINITE = Fault(Status.NON_FINITE, "r holds NaN or infinity. Give finite autocovariances.")
_INDEFINITE = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "r is not the autocovariance of any series: a prediction error would have a negative variance. "
    "Estimate it with the same divisor at every lag, as inference.autocovariance does.",
)


class Predictor(Result):
    """The best linear prediction of y(t) from its last p values.

    Attributes:
        a: Their coefficients, `(p,)`.
        reflections: The last coefficient of each order, `(p,)`: the partial autocorrelations.
        variances: The variance of the error at the orders from 0 to p, `(p + 1,)`.
    """

    a: Array
    reflections: Array
    variances: Array

    def summary(self) -> str:
        """A row for each lag."""
        if outline := self._outline("Linear predictor"):
            return outline
        columns = {"a": self.a, "reflection": self.reflections, "variance": self.variances[1:]}
        return f"Linear predictor\n\n{table([f'lag {k + 1}' for k in range(len(self.a))], columns)}"


def levinson(r: ArrayLike, *, check: bool = True) -> Predictor:
    """Solve Σ aₖ r(|j − k|) = r(j) for j from 1 to p, by Levinson's recursion, in O(p²).

    Once a variance is 0 to within rounding, as for a sum of sinusoids, it stays 0 and the later
    coefficients are 0. The result is differentiable in `r`.

    Args:
        r: The autocovariances at the lags from 0 to p, `(p + 1,)`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE` or `NOT_POSITIVE_DEFINITE`.

    >>> from jstat import timeseries
    >>> found = timeseries.levinson([4, 2, 1])
    >>> print(found.a, found.variances)
    [0.5 0. ] [4. 3. 3.]
    """
    (r,) = as_floats(r=r)
    check_vector("r", r)
    return deliver(_levinson(r), check)


@compiled()
def _levinson(r: Array) -> Predictor:
    def formula(r: Array) -> Found:
        fields = predict(r)._asdict()
        return {_NOT_FINITE: ~jnp.all(jnp.isfinite(r)), _INDEFINITE: ~fields.pop("valid")}, fields

    return Predictor(**evaluate(formula, r))


class Recursion(NamedTuple):
    """The fields of a `Predictor`, and whether r was positive semidefinite."""

    a: Array
    reflections: Array
    variances: Array
    valid: Array


def predict(r: Array) -> Recursion:
    """`levinson`, on the filters of the forward and the backward error, which keep their shapes."""
    unit = lax.stop_gradient(jnp.where(r[0] > 0, r[0], 1))
    r = divide(r, unit)

    def step(state: tuple, _: None) -> tuple[tuple, tuple]:
        forward, backward, variance = state
        backward = delayed(backward, 1)
        overlap, noise = jnp.sum(backward * r), 4 * eps(r) * jnp.sum(jnp.abs(forward)) ** 2
        kappa = jnp.where(variance > 0, overlap / jnp.where(variance > 0, variance, 1), 0)
        valid = jnp.abs(overlap) <= jnp.where(variance > 0, variance + noise, jnp.sqrt(noise))
        variance = jnp.where(jnp.abs(overlap) < variance - noise, variance - kappa * overlap, 0)
        state = forward - kappa * backward, backward - kappa * forward, variance
        return state, (kappa, variance, valid)

    one = monic(r[:0], len(r))
    (forward, _, _), (kappas, variances, valid) = lax.scan(step, (one, one, r[0]), None, len(r) - 1)
    possible = (r[0] > 0) | jnp.all(r == 0)
    return Recursion(
        0 - forward[1:], kappas, jnp.append(r[0], variances) * unit, valid.all() & possible
    )


def long_autoregression(z: Array, least: int = 0) -> tuple[Array, Recursion]:
    """The autocovariances of z about 0, and a predictor long enough to leave nearly white noise."""
    order = max(min(int(2 * len(z) ** (1 / 3)), len(z) // 4, 30) + 1, least)
    r = lagged_sums(z, None, order) / len(z)
    return r, predict(r)
