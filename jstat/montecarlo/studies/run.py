"""An eager study: its progress, its checkpoints, and the processes that share it."""

import contextlib
import dataclasses
import hashlib
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial
from tqdm import tqdm  # type: ignore[import-untyped]

from jstat.batch.hosts import from_all, shared_pieces, shared_plan
from jstat.batch.pieces import Plan, join, pieces
from jstat.core.program import Program
from jstat.montecarlo.outcomes import Outcomes
from jstat.montecarlo.studies import checkpoint
from jstat.montecarlo.studies.cell import Cell
from jstat.montecarlo.studies.result import Study
from jstat.montecarlo.studies.resume import refusal
from jstat.montecarlo.studies.tally import Tally

_WITNESSES = 32
_QUIET_SECONDS = 5
# A checkpoint follows the last after this share of the time so far, within these seconds. Writing
# takes at most that share too.
_SHARE, _SOONEST, _LATEST = 0.05, 1, 60


class _Stage(NamedTuple):
    """A cell, and the pieces that its outcomes still lack, as (the last, those before it)."""

    cell: Cell
    waiting: Any = None


@dataclasses.dataclass
class Run:
    """The work of bringing each cell of a `study` to the same number of `replicates`."""

    study: Study
    programs: list[Program]
    replicates: int
    keep: bool
    chunk: int | None
    path: Path | None

    def __post_init__(self) -> None:
        self.stages = [_Stage(cell) for cell in self.study.cells]
        self.plans = [shared_plan(p, self.replicates, self.chunk) for p in self.programs]
        self.began = self.due = time.monotonic()

    @property
    def cells(self) -> list[Cell]:
        return [stage.cell for stage in self.stages]

    def finish(self, progress: bool) -> Study:
        """Run what is missing. An interrupted run leaves its work in the checkpoint."""
        if jax.process_count() > 1:
            self._check_processes()
        self._check_witnesses()
        self.stages = [_Stage(cell if self.keep else cell.tallied()) for cell in self.cells]
        missing = [i for i, cell in enumerate(self.cells) if cell.count < self.replicates]
        if not missing:
            return self._so_far()
        self._save()  # a path that cannot be written fails before the work
        bar = tqdm(
            total=self.replicates * len(self.cells),
            initial=sum(cell.count for cell in self.cells),
            unit=" replicates",
            unit_scale=True,
            delay=_QUIET_SECONDS,
            leave=False,
            disable=not progress or jax.process_index() > 0,
        )
        try:
            for i in missing:
                self._fill(i, bar)
        finally:
            bar.close()
            self._save()
        return self._so_far()

    def _fill(self, i: int, bar: Any) -> None:
        plan, program, key = self.plans[i], self.programs[i], self.study.key
        starts = range(self.cells[i].count, self.replicates, plan.span)
        stream: Any = shared_pieces(program, key, starts, plan, self._reduction(i))
        with contextlib.closing(stream):
            for count, values in stream:
                self._add(i, count, values)
                if not bar.disable and bar.n == bar.initial:
                    bar.unpause()  # the wait so far was for the compiler
                bar.update(count)
                if self.path is not None and time.monotonic() > self.due:
                    self._save()
        self._join(i)

    def _reduction(self, i: int) -> Partial:
        cell = self.cells[i]
        return Partial(_whole if self.keep else _reduced, cell.flat_truth, cell.level)

    def _add(self, i: int, count: int, values: Any) -> None:
        """It ends in one assignment, so that an interruption leaves a consistent cell."""
        (outcomes, new), (cell, waiting) = values, self.stages[i]
        cell = dataclasses.replace(
            cell,
            tally=(cell.tally or jax.tree.map(np.zeros_like, new)).pooled(new),
            witness=cell.witness or _head(outcomes, count),
            count=cell.count + count,
        )
        self.stages[i] = _Stage(cell, ((count, outcomes), waiting) if self.keep else None)

    def _join(self, i: int) -> None:
        (cell, waiting), found = self.stages[i], []
        while waiting:
            piece, waiting = waiting
            found.append(piece)
        if found:
            found += [(len(cell.outcomes[0].status), cell.outcomes)] if cell.outcomes else []
            self.stages[i] = _Stage(dataclasses.replace(cell, outcomes=join(found[::-1])))

    def _so_far(self) -> Study:
        for i in range(len(self.stages)):
            self._join(i)
        return dataclasses.replace(self.study, cells=tuple(self.cells))

    def _save(self) -> None:
        if self.path is not None and jax.process_index() == 0:
            start = time.monotonic()
            checkpoint.write(self.path, self._so_far())
            now = time.monotonic()
            wait = np.clip(_SHARE * (now - self.began), _SOONEST, _LATEST)
            self.due = now + max(wait, (now - start) / _SHARE)

    def _first(self, i: int, count: int) -> tuple[Outcomes, ...]:
        """The outcomes of the first `count` replicates, from this process alone."""
        plan = Plan(self.plans[i].chunk, self.plans[i].size, self.plans[i].size)
        starts = range(0, min(count, plan.size), plan.span)
        ((count, values),) = pieces(
            self.programs[i], self.study.key, starts, plan, self._reduction(i)
        )
        return _head(values[0], count)

    def _check_witnesses(self) -> None:
        for i, cell in enumerate(self.cells):
            if self.path is not None and cell.witness is not None:
                found = self._first(i, len(cell.witness[0].status))
                stored = _head(cell.witness, len(found[0].status))
                for method, new, old in zip(self.study.methods, found, stored, strict=True):
                    if not new.agrees_with(old):
                        where = f" for {cell.scenario}" if cell.scenario.names else ""
                        raise refusal(
                            self.path,
                            f"a replayed replicate no longer gives the stored outcome of "
                            f"{method!r}{where}, so the code or its inputs have changed.",
                        )

    def _check_processes(self) -> None:
        stages = [(cell.scenario.identity, cell.count) for cell in self.cells]
        shapes = [str(program.code.output) for program in self.programs]
        asked = checkpoint.key_words(self.study.key), self.study.methods, self.replicates, self.keep
        digest = hashlib.sha256(repr((asked, stages, shapes)).encode()).digest()
        digests = from_all(np.frombuffer(digest, np.uint8))
        if all(np.array_equal(other, digests[0]) for other in digests):
            firsts = (from_all(self._first(i, _WITNESSES)) for i in range(len(self.cells)))
            pairs = (zip(other, found[0], strict=True) for found in firsts for other in found)
            if all(a.agrees_with(b) for pair in pairs for a, b in pair):
                return
        raise ValueError(
            "The processes of jax.distributed are not running the same study. Give each the same "
            "key, functions and options, and a checkpoint on a file system that they share."
        )


def _whole(truth: Array | None, level: Array, outcomes: Any, count: Array) -> tuple[Any, Tally]:
    # The moments cost far less here, while the piece is in the cache, than from the whole later.
    return outcomes, Tally.of(outcomes, count, truth, level, pairs=False)


def _reduced(truth: Array | None, level: Array, outcomes: Any, count: Array) -> tuple[Any, Tally]:
    head = jax.tree.map(lambda v: v[:_WITNESSES], outcomes)
    return head, Tally.of(outcomes, count, truth, level)


def _head(outcomes: Any, count: int) -> Any:
    return jax.tree.map(lambda v: np.array(np.asarray(v)[: min(count, _WITNESSES)]), outcomes)
