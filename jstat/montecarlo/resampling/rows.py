"""An estimator with its data, and the units in which those are resampled."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.batch.pieces import map_replicates
from jstat.core.compilation import is_eager
from jstat.core.inputs import as_rows, float_dtype
from jstat.core.labels import MISSING, as_labels, encode
from jstat.core.program import call, trace
from jstat.core.result import Result
from jstat.core.status import Diagnosis, Fault, Status
from jstat.montecarlo.outcomes import Outcomes, params_of, spared
from jstat.montecarlo.resampling.indices import below

_NO_ESTIMATE = Fault(
    Status.NON_FINITE,
    "The estimate from all the data is NaN or infinite. Call the estimator alone for the cause.",
)
_NO_CLUSTER = Fault(Status.NON_FINITE, "clusters holds NaN. Give every row a cluster.")
_ONE_UNIT = Fault(Status.DEGENERATE, "There is only one row or cluster to resample. Get more.")


class Original(NamedTuple):
    """What the estimator gives on all the data.

    Attributes:
        params: The estimates, as floats.
        diagnosis: That of the fit, if it has one.
        units: The number of rows, or of clusters.
        labelled: Whether every row has a cluster.
    """

    params: Any
    diagnosis: Diagnosis | None
    units: Array
    labelled: Array

    def checks(self) -> dict[Fault, Array]:
        own = {} if self.diagnosis is None else self.diagnosis.checks()
        finite = jnp.all(jnp.isfinite(ravel_pytree(self.params)[0]))
        return (
            {_NO_CLUSTER: ~self.labelled} | own | {_NO_ESTIMATE: ~finite, _ONE_UNIT: self.units < 2}
        )


class Resampler(NamedTuple):
    """An estimator and its arrays.

    Attributes:
        estimator: A function of the arrays.
        arrays: Each has a row for each observation.
        codes: The cluster of each row, if there are any.
        most: The number of rows or clusters, or for traced clusters, a bound on it.
    """

    estimator: Callable[..., Any]
    arrays: tuple[Array, ...]
    codes: Array | None
    most: int

    @classmethod
    def of(cls, estimator: Any, data: tuple[Any, ...], clusters: Any = None) -> Self:
        if not callable(estimator):
            raise ValueError(f"The first argument must be a function of the data: {estimator!r}.")
        arrays = as_rows(data)
        n = len(arrays[0])
        codes, count = (None, n) if clusters is None else encode(as_labels("clusters", clusters, n))

        def sparing(*arrays: Any, **weights: Any) -> Any:
            return spared(lambda: estimator(*arrays, **weights))

        return cls(estimator if is_eager() else sparing, arrays, codes, count or n)

    def original(self) -> Original:
        """The fit to all the data, which does not raise if it fails."""

        def fit() -> Original:
            result = self._weighted(None if self.codes is None else 1)
            estimates = self._outcome(result).estimates
            params = jax.tree.map(lambda v: jnp.asarray(v, estimates.dtype), params_of(result))  # type: ignore[union-attr]
            labelled = jnp.array(True) if self.codes is None else jnp.all(self.codes != MISSING)
            diagnosis = result.diagnosis if isinstance(result, Result) else None
            return Original(params, diagnosis, self._ranks()[1], labelled)

        return call(trace(fit))

    def drawn(self, key: Array) -> Outcomes:
        """The outcome on rows, or whole clusters, drawn with replacement."""
        n, (ranks, units) = len(self.arrays[0]), self._ranks()
        picks = below(key, n, units)
        if ranks is None:
            return self.on(self.rows(picks))
        counts = jnp.zeros(n, jnp.int32).at[picks].add((jnp.arange(n) < units).astype(jnp.int32))
        return self._outcome(self._weighted(counts[ranks]))

    def each_left_out(self) -> Outcomes:
        """The outcomes without each row or cluster in turn. Any beyond the last lack none."""

        def without(i: Array) -> Outcomes:
            ranks = self._ranks()[0]
            if ranks is not None:
                return self._outcome(self._weighted(ranks != i))
            kept = jnp.arange(max(self.most - 1, 1), dtype=i.dtype)
            return self.on(self.rows(kept + (kept >= i)))

        return map_replicates(
            trace(without, jax.ShapeDtypeStruct((), "uint32")), None, self.most, None
        )

    def rows(self, index: Array) -> list[Array]:
        """These rows of each array."""
        return [jnp.take(array, index, axis=0, mode="clip") for array in self.arrays]

    def on(self, arrays: Sequence[Any]) -> Outcomes:
        """The outcome on other data."""
        return self._outcome(self.estimator(*arrays))

    def _outcome(self, result: Any) -> Outcomes:
        outcome = Outcomes.bare("estimator", result)
        if outcome.estimates is None:
            raise ValueError(
                "estimator returns a test. Have it return the statistic or an estimate."
            )
        return outcome

    def _weighted(self, counts: Any) -> Any:
        arrays = map(jnp.asarray, self.arrays)
        if counts is None:
            return self.estimator(*arrays)
        weights = jnp.broadcast_to(counts, len(self.arrays[0])).astype(float_dtype(*self.arrays))
        try:
            return self.estimator(*arrays, freq_weights=weights)
        except TypeError as error:
            error.add_note("With clusters, the estimator must take the keyword freq_weights.")
            raise

    def _ranks(self) -> tuple[Array | None, Array]:
        """The position of each row's cluster among those that occur, and the number of units."""
        n = len(self.arrays[0])
        if self.codes is None:
            return None, jnp.int32(n)
        seen = jnp.cumsum(jnp.zeros(n, jnp.int32).at[self.codes].set(1))
        return seen[self.codes] - 1, seen[-1]
