"""One-sided and two-sided alternatives: their p-values and their confidence intervals."""

import abc

import jax.numpy as jnp
from jax import Array

from jstat.core.derivatives import guard
from jstat.core.inputs import check_choice, check_level
from jstat.core.record import static
from jstat.core.result import per_fit
from jstat.core.tables import number
from jstat.dist import Law
from jstat.inference.testing.result import HypothesisTest


def check_alternative(alternative: str) -> None:
    """Raise unless `alternative` names the side or sides on which a test rejects."""
    check_choice("alternative", alternative, ("two-sided", "less", "greater"))


def symmetric_pvalue(law: Law, statistic: Array, alternative: str) -> Array:
    """The p-value of a statistic whose null `law` is symmetric about 0."""
    if alternative == "two-sided":
        return 2 * law.sf(jnp.abs(statistic))
    return law.sf(statistic if alternative == "greater" else -statistic)


def sided_pvalue(lower: Array, upper: Array, alternative: str) -> Array:
    """One of two tails, or for a two-sided test, twice the smaller."""
    if alternative == "two-sided":
        return jnp.minimum(2 * jnp.minimum(lower, upper), 1)
    return upper if alternative == "greater" else lower


class IntervalTest(HypothesisTest, abc.ABC):
    """A test about one quantity, with an estimate of it and a confidence interval.

    Attributes:
        estimate: The estimate.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
    """

    estimate: Array
    alternative: str = static()

    def conf_int(self, level: float = 0.95) -> Array:
        """(lower, upper) on the last axis. A one-sided test has a one-sided interval, as in R."""
        check_level(level)
        return self._conf_int(level)

    @per_fit
    def _conf_int(self, level: Array) -> Array:
        def interval(test: IntervalTest, level: Array) -> Array:
            tail = (1 - level) / (2 if test.alternative == "two-sided" else 1)
            limits = test._limits(tail.astype(test.estimate.dtype))
            unbounded = jnp.array([test.alternative == side for side in ("less", "greater")])
            return jnp.where(unbounded, jnp.array(test._range(), limits.dtype), limits)

        return guard(self.ok & (level > 0) & (level < 1), interval, self, level)

    @abc.abstractmethod
    def _limits(self, tail: Array) -> Array:
        """The lower and the upper confidence limit, each wrong with probability `tail`."""

    @abc.abstractmethod
    def _range(self) -> tuple[float, float]:
        """The least and the greatest value that the quantity can have."""

    def _notes(self, level: float) -> list[str]:
        lower, upper = map(number, self.conf_int(level).tolist())
        estimate = number(float(self.estimate))
        return [
            f"estimate {estimate}, {100 * level:.4g}% interval {lower} to {upper}",
            f"alternative: {self.alternative}",
        ]
