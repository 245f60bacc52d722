"""The moments behind a study's measures, which take the place of its replicates."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.record import Record, static
from jstat.core.status import Status
from jstat.inference.testing.result import rejects
from jstat.montecarlo.moments import Moments
from jstat.montecarlo.outcomes import Outcomes

Columns = dict[str, tuple[Array, Array]]  # for each quantity, its values and which of them count


def columns(outcomes: Sequence[Outcomes], truth: Array | None, level: Array) -> Columns:
    """The quantities of one method, or the differences of two where both succeeded."""
    if len(outcomes) == 1:
        return _own(outcomes[0], level)
    first, second = (_own(one, level) for one in outcomes)
    found = {}
    for name in sorted(first.keys() & second.keys() - {"stderr"}):
        (a, a_counts), (b, b_counts) = first[name], second[name]
        if a.shape == b.shape:
            counts = a_counts & b_counts
            a, b = jnp.where(counts, a, 0), jnp.where(counts, b, 0)
            found[name] = a - b, counts
            if name == "estimates" and truth is not None:
                found["squares"] = (a - b) * ((a - truth) + (b - truth)), counts
    return found


def _own(outcomes: Outcomes, level: Array) -> Columns:
    ok = outcomes.ok[:, None]
    if outcomes.pvalue is not None:
        rejected = rejects(outcomes.pvalue, level).reshape(len(ok), -1)
        return {"rejected": (rejected.astype(outcomes.pvalue.dtype), ok)}
    assert outcomes.estimates is not None
    found = {"estimates": (outcomes.estimates, ok)}
    for name in ("stderr", "length", "covered"):
        if (values := getattr(outcomes, name)) is not None:
            # An estimate on a boundary has no standard error, and so no interval.
            regular = ok & ~jnp.isnan(outcomes.stderr)  # type: ignore[arg-type]
            found[name] = values.astype(outcomes.estimates.dtype), regular
    return found


class Tally(Record):
    """What is left of some replicates, whatever their number.

    Attributes:
        statuses: How often each method had each status, `(methods, statuses)`.
        moments: Those of all the columns, side by side.
        layout: For each quantity in turn: the positions of its one or two methods, its name, and
            its number of columns.
    """

    statuses: Any
    moments: Moments
    layout: tuple[tuple[tuple[int, ...], str, int], ...] = static()

    @classmethod
    def of(
        cls, outcomes: Sequence[Outcomes], count: Any, truth: Any, level: Any, pairs: bool = True
    ) -> Self:
        """From the first `count` replicates of each method's `outcomes`, and of their `pairs`."""
        present, positions = jnp.arange(len(outcomes[0].status)) < count, range(len(outcomes))
        moments = {
            (which, name, values.shape[1]): Moments.of(values, counts & present[:, None])
            for size in ((1, 2) if pairs else (1,))
            for which in itertools.combinations(positions, size)
            for name, (values, counts) in columns(
                [outcomes[i] for i in which], truth, level
            ).items()
        }
        statuses = jnp.where(present, jnp.stack([one.status for one in outcomes]), -1)
        kinds = jnp.arange(len(Status), dtype=jnp.int32)[:, None]
        return cls(
            jnp.sum(statuses[:, None] == kinds, axis=2, dtype=jnp.int32),
            jax.tree.map(lambda *parts: jnp.concatenate(parts), *moments.values()),
            tuple(moments),
        )

    def pooled(self, other: Self) -> Self:
        """The tally of both sets of replicates."""
        statuses = np.add(np.asarray(self.statuses), np.asarray(other.statuses))
        return type(self)(statuses, self.moments.pooled(other.moments), self.layout)

    def of_methods(self, wanted: tuple[int, ...]) -> dict[str, Moments]:
        """The moments of the quantities of one method, or of two in ascending order."""
        ends = itertools.accumulate(size for *_, size in self.layout)
        return {
            name: Moments(*(part[end - size : end] for part in self.moments))
            for (which, name, size), end in zip(self.layout, ends, strict=True)
            if which == wanted
        }
