"""What the results that describe a posterior share."""

from collections.abc import Sequence

from jax.flatten_util import ravel_pytree

from jstat.core.inputs import check_level
from jstat.core.tables import choose_names, table
from jstat.inference.wald import Estimates


class Belief(Estimates):
    """A posterior. `params` is its centre, and `stderr` and `cov` are its spread.

    `conf_int` gives equal-tailed credible intervals. `pvalues` is twice the posterior probability
    that a parameter lies on its less likely side of 0.
    """

    def summary(self, *, names: Sequence[str] | None = None, level: float = 0.95) -> str:
        """A table of the posterior, or for a batch, of the estimates' mean and spread.

        Args:
            names: A label for each parameter.
            level: The probability of the intervals.
        """
        check_level(level)
        if self.status.ndim or not self.ok:
            return super().summary(names=names, level=level)
        intervals = ravel_pytree(self.conf_int(level))[0].reshape(-1, 2)
        columns = {
            "estimate": ravel_pytree(self.params)[0],
            "std. deviation": ravel_pytree(self.stderr)[0],
            f"{50 - 50 * level:.4g}%": intervals[:, 0],
            f"{50 + 50 * level:.4g}%": intervals[:, 1],
        }
        rows = table(choose_names(names, self._names(self.params)), columns)
        return "\n".join([self._heading(), "", rows, "", *self._footer(), *self._notes()]).rstrip()
