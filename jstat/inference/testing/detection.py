"""The most powerful test between two simple hypotheses."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numbers, as_numeric, check_count, check_key, float_dtype
from jstat.core.result import Result, deliver, per_fit
from jstat.core.rules import custom_jvp
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.dist import Law
from jstat.dist.parameters import as_float
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.calibration import Hypotheses, exactly, rejection, simulated
from jstat.inference.testing.laws import BAD_LAW, check_comparable, check_law, invalid

_BAD_SIZE = Fault(Status.INVALID_INPUT, "size must be between 0 and 1, such as 0.05.")


class Detector(Result):
    """A rule: reject if log Λ is above `threshold`, and with probability `gamma` if it equals it.

    Attributes:
        threshold: On the scale of log Λ.
        gamma: The probability of rejecting at the threshold.
        size: The probability of rejecting under the null.
        power: That under the alternative.
        size_error: The Monte Carlo standard error of `size`, or 0 if it is exact.
        power_error: That of `power`, with the error of the threshold included.
        tolerance: How close to the threshold counts as equal, to allow for rounding.
        hypotheses: The two laws, as `null` and `alternative`, and `n`.
    """

    threshold: Array
    gamma: Array
    size: Array
    power: Array
    size_error: Array
    power_error: Array
    tolerance: Array
    hypotheses: Hypotheses

    def log_ratio(self, y: ArrayLike) -> Array:
        """log Λ for one data set. It is NaN if neither hypothesis allows the data."""
        return self._log_ratio(as_numeric("y", y, real=False))

    def reject(self, y: ArrayLike) -> Array:
        """The probability of rejecting: 0, `gamma` or 1. It is NaN where `log_ratio` is."""
        ratio = self.log_ratio(y)
        chance = rejection(ratio, self.threshold, self.gamma, self.tolerance)
        return jnp.where(jnp.isnan(ratio), jnp.nan, chance)

    def summary(self) -> str:
        """The rule and its error rates, in words."""
        if outline := self._outline("Neyman-Pearson test"):
            return outline
        rule = f"Neyman-Pearson test: reject if log Λ > {number(float(self.threshold))}"
        if self.gamma > 0:
            rule += f", and with probability {number(float(self.gamma))} if equal"
        rates = (
            f"{name} {number(float(value))}" + f" ± {number(float(error), 2)}" * bool(error > 0)
            for name, value, error in (
                ("size", self.size, self.size_error),
                ("power", self.power, self.power_error),
            )
        )
        return f"{rule}\n{', '.join(rates)}"

    @per_fit
    def _log_ratio(self, y: Array) -> Array:
        shape = self.hypotheses.shape
        if y.shape != shape and (1, *y.shape) != shape:
            raise ValueError(
                f"y must have the shape {shape} that the test was calibrated for, but has "
                f"{y.shape}. Set n= to the number of rows, and use jax.vmap for a batch."
            )
        return guard(self.ok, Hypotheses.log_ratio, self.hypotheses, y)


def neyman_pearson(
    null: Law,
    alternative: Law,
    *,
    n: int = 1,
    size: ArrayLike = 0.05,
    key: Array | None = None,
    replicates: int = 100_000,
    check: bool = True,
) -> Detector:
    """The most powerful test of this `size`, which rejects for large log Λ = ℓ₁ − ℓ₀.

    Without a key the test is exact, and differentiable in `size` and the parameters. That needs:

    - normal or multivariate normal laws that differ only in their means, or only by one factor in
      their spread; or uniform laws;
    - Bernoulli or categorical laws, with up to 2²⁰ outcomes, ignoring the order of the copies;
    - a Poisson or binomial total, or one count from any law, with a standard deviation up to 500.

    With a key, any two laws are calibrated by simulation, and asking for a derivative raises. Data
    that the alternative rules out are never rejected, so the size can be below the one asked for.

    Args:
        null: The law of one observation, or of an array of them, under the null hypothesis.
        alternative: That under the alternative.
        n: How many independent copies of it the data hold, along their first axis.
        size: The probability of a false alarm.
        key: A key from `jax.random.key`, to simulate.
        replicates: How many data sets to simulate from each law.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A detector with `threshold`, `gamma`, `size` and `power`. `reject(y)` applies it.

    Raises:
        FitError: With status `INVALID_INPUT` or `NON_FINITE`.

    >>> from jstat import dist, inference
    >>> test = inference.neyman_pearson(dist.Bernoulli(0.5), dist.Bernoulli(0.8), n=10)
    >>> print(f"{test.power:.6f} {test.reject([1] * 8 + [0] * 2):.6f}")
    0.645587 0.893333
    """
    check_law("null", null)
    check_law("alternative", alternative)
    check_comparable(null, alternative)
    check_count("n", n)
    check_count("replicates", replicates)
    if key is not None:
        check_key(key)
    (size,) = as_numbers(float_dtype(*jax.tree.leaves((null, alternative, size))), size=size)
    pair = Hypotheses(null, alternative, int(n))
    return deliver(_neyman_pearson(pair, size, key, int(replicates)), check)


@compiled(static_argnums=(3,))
def _neyman_pearson(pair: Hypotheses, size: Array, key: Array | None, replicates: int) -> Detector:
    def formula(pair: Hypotheses, size: Array, key: Array | None) -> Found:
        checks, test = (
            exactly(pair, size) if key is None else simulated(pair, size, key, replicates)
        )
        first = {
            BAD_LAW: invalid(pair.null, pair.alternative),
            _BAD_SIZE: ~((size > 0) & (size < 1)),
        }
        return first | checks, test

    pair, size = as_float((pair, size))
    inputs = (pair, size) if key is None else _fixed((pair, size))
    return Detector(hypotheses=pair, **evaluate(formula, *inputs, key))


@custom_jvp
def _fixed(inputs: Any) -> Any:
    return inputs


@_fixed.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    raise ValueError(
        "A test that is calibrated by simulation has no derivative, since it counts rejections. "
        "Leave out key= for an exact test, or put the laws under jax.lax.stop_gradient."
    )
