"""Whether a stored study is the start of the one that is asked for."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jstat.core.precision import eps
from jstat.core.tables import entry_names
from jstat.montecarlo.studies import checkpoint
from jstat.montecarlo.studies.cell import Cell
from jstat.montecarlo.studies.result import Study


def refusal(path: Path, cause: str) -> ValueError:
    """The error for a checkpoint that cannot be resumed."""
    return ValueError(
        f"Cannot resume {path}: {cause} The file was left as it is. jstat.montecarlo.load reads "
        "its results, and another path starts afresh."
    )


def resumed(path: Path, asked: Study, replicates: int) -> list[Cell]:
    """The empty cells of the study that is `asked` for, with what the file holds of each."""
    stored = checkpoint.read(path)
    cells = {cell.scenario.identity: cell for cell in asked.cells}
    found = [cell for cell in stored.cells if cell.count]
    differences = {
        "key": checkpoint.key_words(stored.key) != checkpoint.key_words(asked.key),
        f"list of methods, {list(stored.methods)}": stored.methods != asked.methods,
        f"level, {stored.level}": stored.level != float(asked.level),
    }
    for what, differs in differences.items():
        if differs and found:
            raise refusal(path, f"it belongs to a study with another {what}.")
    for old in found:
        where = f" for {old.scenario}" if old.scenario.names else ""
        if (new := cells.get(old.scenario.identity)) is None:
            raise refusal(path, f"it holds the scenario ({old.scenario}), which this study lacks.")
        if not (_same(old.flat_truth, new.flat_truth) and _names(old) == _names(new)):
            raise refusal(path, f"it belongs to a study with another truth{where}.")
        if old.count > replicates:
            raise refusal(
                path, f"it holds {old.count:,} replicates{where}. Ask for at least those."
            )
        results = {name: getattr(old, name) for name in ("outcomes", "tally", "witness", "count")}
        cells[old.scenario.identity] = dataclasses.replace(new, **results)
    return list(cells.values())


def _names(cell: Cell) -> list[str]:
    return entry_names(cell.truth)


def _same(old: Any, new: Any) -> bool:
    if old is None or new is None:
        return old is new
    return old.shape == new.shape and np.allclose(old, new, eps(old, 0.75), 0)
