"""The results of a study in one scenario."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import float_dtype
from jstat.core.record import Record, static
from jstat.core.status import Status, count_failures
from jstat.montecarlo.moments import Measured, Moments
from jstat.montecarlo.outcomes import Outcomes
from jstat.montecarlo.studies import measures
from jstat.montecarlo.studies.scenarios import Scenario
from jstat.montecarlo.studies.tally import Tally

NOT_KEPT = "needs each replicate's results, which this study did not keep. Run it with keep=True."


class Cell(Record):
    """A scenario, and what its replicates gave.

    Attributes:
        scenario: Its factors.
        truth: The true values, if they were given.
        bound: The standard errors of the Cramér-Rao bound, flattened, if it was given.
        level: The confidence level of the intervals, and 1 less the size of the tests.
        outcomes: Those of each method, if they are kept.
        tally: Their moments, after an eager run. Pairs are left out if the outcomes are kept.
        witness: The outcomes of the first few replicates, by which a replay is judged.
        count: The number of replicates.
    """

    scenario: Scenario
    truth: Any
    bound: Array | None
    level: Any
    outcomes: tuple[Outcomes, ...] | None = None
    tally: Tally | None = None
    witness: tuple[Outcomes, ...] | None = None
    count: int = static(default=0)

    @property
    def flat_truth(self) -> Array | None:
        return None if self.truth is None else ravel_pytree(self.truth)[0]

    def moments(self, *which: int) -> dict[str, Moments]:
        """Those of one method, or of the differences between two, which are in ascending order."""
        if self.outcomes is None or (self.tally is not None and len(which) == 1):
            assert self.tally is not None
            return self.tally.of_methods(which)
        return measures.moments_of([self.outcomes[i] for i in which], self.flat_truth, self.level)

    def streamed(self, *which: int) -> dict[str, Measured]:
        """All measures that follow from `moments`."""
        moments, paired = self.moments(*which), len(which) > 1
        kept = self.outcomes or self.witness or ()
        dtype = float_dtype(*jax.tree.leaves([kept[i] for i in which]))  # a tally is in float64
        return measures.from_moments(moments, self.flat_truth, self.bound, paired, dtype)

    def measure(self, name: str, method: int, q: Any = None) -> Measured | None:
        """One measure of the flattened estimates, or None if the method does not have it."""
        if name in measures.STREAMED:
            return self.streamed(method).get(name)
        if self.outcomes is None:
            raise ValueError(f"{name!r} {NOT_KEPT}")
        return measures.from_replicates(name, self.outcomes[method], self.flat_truth, q)

    def tallied(self) -> Self:
        """This cell with the moments of any replicates in their place."""
        if self.outcomes is None:
            return self
        tally = jax.jit(Tally.of)(self.outcomes, self.count, self.flat_truth, self.level)
        return dataclasses.replace(self, outcomes=None, tally=tally)

    def contradicts(self, replicate: int, found: tuple[Outcomes, ...]) -> bool:
        """Whether this replicate is on record with other outcomes than those `found`."""
        stored = self.outcomes or self.witness
        if stored is None or replicate >= len(stored[0].status):
            return False
        pairs = zip(found, stored, strict=True)
        return not all(new.agrees_with(old, replicate) for new, old in pairs)

    def failures(self, method: int) -> dict[Status, int]:
        """How many replicates failed, by status."""
        if self.outcomes is not None:
            return count_failures(self.outcomes[method].status)
        assert self.tally is not None
        counts = np.asarray(self.tally.statuses)[method]
        return {Status(code): int(count) for code, count in enumerate(counts) if code and count}
