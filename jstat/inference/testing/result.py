"""What all hypothesis tests return."""

from typing import Any, Self

import numpy as np
from jax import Array

from jstat.core.inputs import check_level
from jstat.core.precision import eps
from jstat.core.record import static
from jstat.core.result import Result
from jstat.core.tables import number


class HypothesisTest(Result):
    """The outcome of a test. If it failed, every number is NaN.

    Attributes:
        statistic: The test statistic.
        df: The degrees of freedom of its null law: one number, two for an F statistic, or None
            where the law has none.
        pvalue: The null probability of a statistic at least as extreme.
        title: The test's name.
    """

    statistic: Array
    df: Array | None
    pvalue: Array
    title: str = static()

    def summary(self, *, level: float = 0.95) -> str:
        """The outcome in words, or for a batch, how often it rejects at size 1 − `level`."""
        check_level(level)
        if outline := self._outline(self.title, "tests"):
            return outline + self._rejections(level) if self.ok.any() else outline
        parts = [f"statistic {number(float(self.statistic))}"]
        if self.df is not None:
            parts.append("df " + " and ".join(f"{df:,.6g}" for df in np.ravel(self.df)))
        parts.append(f"p-value {number(float(self.pvalue), 3)}")
        return "\n".join([self.title, ", ".join(parts), *self._notes(level)])

    def _rejections(self, level: float) -> str:
        rate = np.mean(rejects(np.asarray(self.pvalue)[np.asarray(self.ok)], level))
        return f"\nrejection rate {number(rate)} at size {1 - level:.4g}"

    def _notes(self, level: float) -> list[str]:
        """More lines for the summary of one test that succeeded."""
        return []


class RankTest(HypothesisTest):
    """A test on the order of the data, whose null law may be exact or approximate.

    Attributes:
        exact: Whether the p-value is exact.
    """

    exact: Array

    @classmethod
    def of(cls, title: str, fields: dict[str, Any]) -> Self:
        """From fields in which `exact` is a number, so that it can be NaN on failure."""
        return cls(title=title, df=None, **fields | {"exact": fields["exact"] == 1})

    def _notes(self, level: float) -> list[str]:
        return [f"The p-value is {'exact' if self.exact else 'a large-sample approximation'}."]


def rejects(pvalue: Any, level: Any) -> Any:
    """Whether `pvalue` is at most 1 − `level`.

    An exact test can give just that size, as 1/10 at level 0.9, so rounding must not decide.
    """
    return pvalue <= (1 - level) * (1 + eps(pvalue, 0.75))
