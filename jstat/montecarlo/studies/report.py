"""A study's measures as text, and as a long table."""

import csv
import html
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jstat.core.inputs import check_choice
from jstat.core.status import describe_counts
from jstat.core.tables import choose_names, entry_names, number, table, with_error
from jstat.montecarlo.studies.cell import Cell
from jstat.montecarlo.studies.measures import RANKED, STREAMED

_COLUMNS = ("method", "parameter", "measure", "value", "mcse", "replicates", "failures")
_TITLES = {"empirical_se": "empirical SE", "model_se": "model SE", "mse": "MSE", "iqr": "IQR"}
_USUAL = ("bias", "empirical_se", "model_se", "mse", "coverage", "efficiency", "rejection_rate")
_TABULAR = tuple(name for name in STREAMED + RANKED if name != "quantile")

Names = Sequence[str] | None


def summary(cells: Sequence[Cell], methods: Sequence[str], names: Names, wanted: Names) -> str:
    """A table for each scenario and method."""
    blocks = []
    for cell in cells:
        count = f"{cell.count:,} replicates"
        blocks.append(f"{cell.scenario}: {count}" if cell.scenario.names else count)
        usual = _USUAL if cell.truth is not None else ("mean", *_USUAL)
        titles = _TITLES | {"coverage": f"{100 * cell.level:.4g}% coverage"}
        for i, method in enumerate(methods):
            rows, found = _measured(cell, i, names, wanted or usual)
            columns = {titles.get(m, m.replace("_", " ")): with_error(*v) for m, v in found.items()}
            lines = [f"{method} (failures: {describe_counts(cell.failures(i))})"]
            lines.append(table([label for row in rows for label in (row, "")], columns))
            blocks.append("\n".join(lines + _boundary_note(cell, i, rows)))
    blocks[0] += ", with Monte Carlo standard errors in brackets"
    return "\n\n".join(blocks)


def long_table(
    cells: Sequence[Cell], methods: Sequence[str], names: Names, wanted: Names
) -> dict[str, np.ndarray]:
    """A row for each scenario, method, parameter and measure, and for each cause of failure."""

    def rows() -> Iterator[tuple[Any, ...]]:
        for cell in cells:
            levels = [str(v) if np.ndim(v) else v for v in cell.scenario.plain.values()]
            for i, method in enumerate(methods):
                failures = cell.failures(i)
                counts = cell.count, sum(failures.values())
                labels, found = _measured(cell, i, names, wanted or STREAMED)
                for name, (values, errors) in found.items():
                    for row in zip(labels, np.ravel(values), np.ravel(errors), strict=True):
                        yield *levels, method, row[0], name, *map(float, row[1:]), *counts
                for status, count in failures.items():
                    share = count / cell.count
                    error = (share * (1 - share) / max(cell.count - 1, 1)) ** 0.5
                    yield *levels, method, "", f"failure rate: {status}", share, error, *counts

    factors = [f"scenario.{n}" if n in _COLUMNS else n for n in cells[0].scenario.names]
    found = list(rows())
    return {
        title: _column([row[j] for row in found]) for j, title in enumerate([*factors, *_COLUMNS])
    }


def write_csv(columns: dict[str, np.ndarray], path: str | os.PathLike[str]) -> None:
    """Write a table with its text quoted, and marked where a spreadsheet would run it."""

    def inert(value: Any) -> Any:
        formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if formula else value

    with open(path, "w", newline="", encoding="utf-8") as file:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(inert, row) for row in [columns, *rows])


def as_html(columns: dict[str, np.ndarray]) -> str:
    """A table with all its text escaped."""

    def line(tag: str, values: Any) -> str:
        cells = (number(v) if isinstance(v, float) else str(v) for v in values)
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return "\n".join(["<table>", line("th", columns), *(line("td", r) for r in rows), "</table>"])


def _column(values: list[Any]) -> np.ndarray:
    return np.array(values, None if len(set(map(type, values))) == 1 else object)


def _measured(
    cell: Cell, method: int, names: Names, wanted: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """The labels of a method's estimates, and those of the `wanted` measures that it has."""
    for name in wanted:
        check_choice("Each of measures", name, _TABULAR)
    streamed = cell.streamed(method)
    found = {m: streamed.get(m) if m in STREAMED else cell.measure(m, method) for m in wanted}
    if "rejection_rate" in streamed:
        rates, size = streamed["rejection_rate"][0], f"size {1 - cell.level:.4g}"
        labels = [f"{size}, test {i}" for i in range(rates.size)] if rates.ndim else [size]
    else:
        own = (cell.outcomes or cell.witness or ())[method].names
        labels = choose_names(names, list(own) if cell.truth is None else entry_names(cell.truth))
    return labels, {name: value for name, value in found.items() if value is not None}


def _boundary_note(cell: Cell, method: int, labels: list[str]) -> list[str]:
    moments = cell.moments(method)
    if "stderr" not in moments:
        return []
    counts = np.asarray(moments["estimates"].count) - np.asarray(moments["stderr"].count)
    found = ", ".join(f"{n:,.0f} of {name}" for n, name in zip(counts, labels, strict=True) if n)
    return [f"On a boundary, and left out of model SE and coverage: {found}."] if found else []
