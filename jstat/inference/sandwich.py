"""Sandwich covariances, for any estimator that sets a sum of rows' scores to zero."""

import numbers
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.inputs import check_choice
from jstat.core.labels import MISSING, as_labels, encode
from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.inference.covariance import covariance
from jstat.inference.faults import non_finite
from jstat.linalg.products import gram

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster")

_TOO_FEW_ROWS = Fault(
    Status.DEGENERATE,
    "A sandwich covariance needs more rows than estimated parameters. Get more rows, or simplify "
    "the model.",
)
_ONE_CLUSTER = Fault(
    Status.DEGENERATE, "All rows are in one cluster. A clustered covariance needs many."
)
_FULL_LEVERAGE = Fault(
    Status.DEGENERATE,
    "A row has leverage 1: it is fitted exactly whatever its noise, so HC2 and HC3 divide 0 by 0. "
    "Remove that row, and the column that singles it out.",
)
_VANISHES = Fault(
    Status.DEGENERATE,
    "The sandwich variance of parameter {index} vanishes, at least to within the rounding of the "
    "others: the rows or clusters that determine it are fitted exactly, or nearly so. Get more of "
    "them, or use float64 or the classical covariance.",
)


class Errors(Record):
    """Which covariance a fit reports.

    Attributes:
        kind: The `cov` option.
        lags: The lags of a HAC covariance.
        clusters: The number of clusters, if there are any.
    """

    kind: str = static(default="classical")
    lags: int = static(default=0)
    clusters: Array | None = None

    def df(self, df_resid: Array) -> Array:
        """The degrees of freedom of a t statistic."""
        return df_resid if self.clusters is None else self.clusters - 1

    def notes(self) -> list[str]:
        if self.clusters is not None:
            return [f"{self.kind} standard errors, over {self.clusters:,.0f} clusters"]
        lags = f", with {self.lags} lags" * (self.kind == "HAC")
        return [f"{self.kind} standard errors{lags}"] * (self.kind != "classical")


class Sandwich(Record):
    """A choice of sandwich: the options `cov`, `lags` and, as codes, `clusters`."""

    clusters: Array | None
    kind: str = static()
    lags: int = static()

    @classmethod
    def of(cls, cov: str | None, clusters: Any, lags: int | None, rows: int) -> Self | None:
        """Check the user's options. None stands for the classical covariance."""
        if cov is None:
            cov = "classical" if clusters is None else "cluster"
        check_choice("cov", cov, KINDS)
        if lags is not None and cov != "HAC":
            raise ValueError(f'lags belongs to cov="HAC", not to cov={cov!r}.')
        if clusters is not None:
            if cov not in ("cluster", "HC0", "HC1"):
                raise ValueError(f'With clusters, cov must be "HC1" or "HC0", not {cov!r}.')
            codes = encode(as_labels("clusters", clusters, rows))[0]
            return cls(codes, "HC0" if cov == "HC0" else "HC1", 0)
        if cov == "cluster":
            raise ValueError('cov="cluster" needs clusters, a label for each row.')
        if cov == "HAC" and lags is None:
            lags = min(int(4 * (rows / 100) ** (2 / 9)), rows - 1)  # Newey and West's rule
        if lags is not None and not (isinstance(lags, numbers.Integral) and 0 <= lags < rows):
            raise ValueError(f"lags must be an integer from 0 to {rows - 1}, not {lags!r}.")
        return None if cov == "classical" else cls(None, cov, int(lags or 0))

    @property
    def uses_leverage(self) -> bool:
        return self.kind in ("HC2", "HC3")

    def errors(self, counts: Array) -> Errors:
        """What a fit keeps of this choice. `counts` is how often each row occurs."""
        if self.clusters is None:
            return Errors(self.kind, self.lags)
        used = self._by_cluster((counts != 0).astype(counts.dtype)) > 0
        return Errors(self.kind, 0, jnp.sum(used, dtype=counts.dtype))

    def meat(
        self, root: Array, scores: Array, counts: Array, leverage: Callable[[], Array], rank: Any
    ) -> tuple[Array, dict[Fault, Array]]:
        """M such that root M rootᵀ is the covariance, and the checks on it.

        Args:
            root: T, `(k, k)`, with T Tᵀ the inverse Hessian. Its rows may be in any units.
            scores: The slope of one copy of each row's loss along the columns of T, `(k, n)`.
            counts: How often each row occurs, `(n,)`.
            leverage: Gives the leverage of one copy of each row. Only HC2 and HC3 call it.
            rank: The number of estimated parameters.
        """
        nobs, present = jnp.sum(counts), counts != 0
        checks = {_TOO_FEW_ROWS: jnp.minimum(nobs, jnp.sum(present)) <= rank}
        if self.clusters is not None:
            count = self.errors(counts).clusters
            assert count is not None
            checks[non_finite("clusters")] = jnp.any(present & (self.clusters == MISSING))
            checks[_ONE_CLUSTER] = count < 2
            totals = self._by_cluster((scores * counts).T)
            meat, correction = totals.T @ totals, count / (count - 1) * (nobs - 1)
        elif self.kind == "HAC":
            # Each pair of rows shares as many windows as Bartlett's weight says.
            totals = _window_sums((scores * counts).T, self.lags + 1)
            meat = totals.T @ totals / (self.lags + 1)
        elif self.uses_leverage:
            room = 1 - leverage()
            full = room < eps(room, 0.6)
            checks[_FULL_LEVERAGE] = jnp.any(present & full)
            meat = gram(scores, counts / jnp.where(full, 1, room) ** (1 + (self.kind == "HC3")))
        else:
            meat, correction = gram(scores, counts), nobs
        if self.kind == "HC1":
            meat *= correction / (nobs - rank)
        typical = jnp.sqrt(jnp.sum(scores**2 * counts) / rank) * covariance(root)[0]
        checks[_VANISHES] = covariance(root, meat=meat)[0] < eps(meat, 0.4) * typical
        return meat, checks

    def _by_cluster(self, values: Array) -> Array:
        # There are at most as many clusters as rows, so their number need not be known.
        assert self.clusters is not None
        return jax.ops.segment_sum(values, self.clusters, len(values))


def errors_of(sandwich: Sandwich | None, counts: Array) -> Errors:
    """`sandwich.errors`, or the classical ones."""
    return Errors() if sandwich is None else sandwich.errors(counts)


def _window_sums(rows: Array, width: int) -> Array:
    """The sum of each run of `width` rows, with zeros beyond both ends, by doubling."""
    if width == 1:
        return rows

    def shifted(values: Array, by: int, length: int) -> Array:
        return jnp.pad(values, ((by, length - len(values) - by), (0, 0)))

    half, length = _window_sums(rows, width // 2), len(rows) + width - 1
    sums = shifted(half, 0, length) + shifted(half, width // 2, length)
    return sums + shifted(rows, width - 1, length) if width % 2 else sums
