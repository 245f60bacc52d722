"""The result of `study`."""

import collections
import dataclasses
import numbers
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import check_choice, check_level
from jstat.core.record import Record, static
from jstat.core.status import Status
from jstat.montecarlo.outcomes import Outcomes
from jstat.montecarlo.studies import measures, report
from jstat.montecarlo.studies.cell import NOT_KEPT, Cell
from jstat.montecarlo.studies.protocol import Protocol

Names = Sequence[str] | None


class Replay(NamedTuple):
    """One replicate: what `simulate` drew, and each method's whole result, by name."""

    data: Any
    results: dict[str, Any]


class Study(Record):
    """The outcomes of a study. Measures use the replicates on which a method succeeded.

    With scenarios, every array that it gives has a first axis with an entry for each.

    Attributes:
        cells: The results of each scenario.
        key: The study's key.
        methods: The methods' names, in the order given.
        stacked: Whether there is an axis of scenarios.
        protocol: The user's functions, unless the study was pickled or loaded.
    """

    cells: tuple[Cell, ...]
    key: Array
    methods: tuple[str, ...] = static()
    stacked: bool = static()
    protocol: Protocol | None = static()

    @property
    def scenarios(self) -> list[dict[str, Any]]:
        """The factors of each scenario. In a grid, the last factor varies fastest."""
        return [cell.scenario.plain for cell in self.cells]

    @property
    def replicates(self) -> Any:
        """The number of replicates. In an unfinished checkpoint it may differ between scenarios."""
        counts = [cell.count for cell in self.cells]
        return np.array(counts) if self.stacked else counts[0]

    @property
    def truth(self) -> Any:
        """The true values, if they were given."""
        return self._each(lambda cell: cell.truth)

    @property
    def level(self) -> Any:
        """The confidence level of the intervals, and 1 less the size of the tests."""
        return self.cells[0].level

    @property
    def outcomes(self) -> dict[str, Outcomes]:
        """For each method, its results by replicate, if they were kept."""
        if any(cell.outcomes is None for cell in self.cells):
            raise ValueError(f"outcomes {NOT_KEPT}")
        return dict(zip(self.methods, self._each(lambda cell: cell.outcomes), strict=True))

    def at(self, **levels: Any) -> Self:
        """The study of the scenarios that have these levels. If all are given, it has no axis."""
        for name in levels:
            check_choice("Each factor", name, self.cells[0].scenario.names)
        cells = tuple(cell for cell in self.cells if cell.scenario.has(levels))
        if not cells:
            raise ValueError(f"No scenario has {levels}. They are {self.scenarios}.")
        stacked = self.stacked and len(levels) < len(cells[0].scenario.names)
        return dataclasses.replace(self, cells=cells, stacked=stacked)

    def measure(self, name: str, method: str | None = None, *, q: Any = None) -> tuple[Any, Any]:
        """A measure of each estimate and its Monte Carlo standard error, in the form of `truth`.

        Args:
            name: `"mean"`, `"bias"`, `"variance"`, `"empirical_se"`, `"model_se"`, `"mse"`,
                `"coverage"`, `"interval_length"` or `"efficiency"`. A test has one
                `"rejection_rate"`, and an ANOVA table one for each term. If the replicates were
                kept, also `"median"`, `"median_bias"`, `"median_absolute_error"`, `"iqr"`,
                `"quantile"`, and `"covariance"` and `"mse_matrix"`, which are `(k, k)`.
            method: The method's name, which may be left out if there is only one.
            q: The probability of a `"quantile"`.
        """
        check_choice("name", name, measures.STREAMED + measures.RANKED + measures.MATRICES)
        if (q is None) == (name == "quantile"):
            raise ValueError('q goes with the measure "quantile", which needs it.')
        if q is not None:
            check_level(q, "q")
        position = self._position(method)
        return self._each(lambda cell: _formed(cell, name, cell.measure(name, position, q)))

    def difference(self, name: str, first: str, second: str) -> tuple[Any, Any]:
        """A measure of the `first` method less that of the `second`, and its Monte Carlo error.

        It pairs the replicates on which both succeeded, so the error is often far below theirs.
        `name` is `"mean"`, `"bias"`, `"mse"`, `"coverage"`, `"interval_length"` or
        `"rejection_rate"`.
        """
        check_choice("name", name, measures.PAIRED)
        i, j = self._position(first), self._position(second)
        if i == j:
            raise ValueError(f"first and second are both {first!r}. Give two methods.")

        def paired(cell: Cell) -> tuple[Any, Any]:
            found = cell.streamed(min(i, j), max(i, j)).get(name)
            return _formed(cell, name, found and (found[0] if i < j else -found[0], found[1]))

        return self._each(paired)

    def failures(self, method: str | None = None) -> dict[Status, int]:
        """How many replicates failed, by status, over all scenarios. None is ever redrawn."""
        counts = (collections.Counter(cell.failures(self._position(method))) for cell in self.cells)
        return dict(sum(counts, collections.Counter[Status]()))

    def replay(self, replicate: int, /, **levels: Any) -> Replay:
        """Draw one replicate again, in the scenario with these `levels`, and apply the methods.

        A method that fails does not raise: `jstat.check` of its result gives the cause.
        """
        cell, *others = self.at(**levels).cells
        if others:
            raise ValueError(f"Choose one scenario by its levels, as in {self.scenarios[0]}.")
        if not (isinstance(replicate, numbers.Integral) and 0 <= replicate < cell.count):
            raise ValueError(f"replicate must be from 0 to {cell.count - 1}, not {replicate!r}.")
        if self.protocol is None:
            raise ValueError(
                "A study that was pickled or loaded has no functions to replay. Call study again: "
                "with its checkpoint, it repeats no work."
            )
        data, results, found = self.protocol.replay(cell, jax.random.fold_in(self.key, replicate))
        if cell.contradicts(replicate, found):
            raise ValueError(
                f"Replicate {replicate} no longer gives its stored outcome. simulate or a method "
                "reads a variable that has changed since the study."
            )
        return Replay(data, results)

    def summary(self, *, names: Names = None, measures: Names = None) -> str:
        """A table of the usual `measures`, with a label from `names` for each estimate."""
        return report.summary(self.cells, self.methods, names, measures)

    def to_dict(self, *, names: Names = None, measures: Names = None) -> dict[str, np.ndarray]:
        """A long table, by default of all measures that need no replicates kept.

        Its columns are the factors, `method`, `parameter`, `measure`, `value`, `mcse`, `replicates`
        and `failures`. Each cause of failure has a row of its own, with its rate.
        """
        return report.long_table(self.cells, self.methods, names, measures)

    def to_pandas(self, *, names: Names = None, measures: Names = None) -> Any:
        """`to_dict`, as a data frame."""
        import pandas  # type: ignore[import-untyped]

        return pandas.DataFrame(self.to_dict(names=names, measures=measures))

    def to_csv(
        self, path: str | os.PathLike[str], *, names: Names = None, measures: Names = None
    ) -> None:
        """Write `to_dict`. Text that a spreadsheet would take for a formula gets a leading '."""
        report.write_csv(self.to_dict(names=names, measures=measures), path)

    def _repr_html_(self) -> str:
        return report.as_html(self.to_dict())

    def _position(self, method: str | None) -> int:
        name = self.methods[0] if method is None and len(self.methods) == 1 else method
        check_choice("method", name, self.methods)
        return self.methods.index(str(name))

    def _each(self, read: Callable[[Cell], Any]) -> Any:
        values = list(map(read, self.cells))
        if not self.stacked:
            return values[0]
        if len({(jax.tree.structure(v), *map(np.shape, jax.tree.leaves(v))) for v in values}) > 1:
            raise ValueError(
                "The scenarios differ in shape. Choose some by study.at(factor=level)."
            )
        return jax.tree.map(lambda *parts: jnp.stack(parts), *values)


def _formed(cell: Cell, name: str, found: Any) -> tuple[Any, Any]:
    if not found:
        raise ValueError(
            f"This study has no {name!r}. Bias, MSE and coverage need truth=, and efficiency needs "
            "bound=. Model standard errors and intervals need a method that returns a fit. A "
            "method that returns a test has a rejection rate, and nothing else."
        )
    if cell.truth is None or name in (*measures.MATRICES, "rejection_rate"):
        return found
    unravel = ravel_pytree(cell.truth)[1]
    return unravel(found[0]), unravel(found[1])
