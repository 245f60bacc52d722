"""Plain-text tables for `summary()`."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np


def table(labels: Sequence[str], columns: Mapping[str, Any]) -> str:
    """A table with one labelled row for each entry of the columns, which hold numbers or text."""
    cells = [["", *labels]]
    cells += [[title, *map(number, np.ravel(values))] for title, values in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    lines = [
        "  ".join([label.ljust(widths[0]), *map(str.rjust, row, widths[1:])]).rstrip()
        for label, *row in zip(*cells, strict=True)
    ]
    return "\n".join([lines[0], "-" * max(map(len, lines)), *lines[1:]])


def number(value: Any, digits: int = 4) -> str:
    """A number to `digits` significant digits, trailing zeros kept. Text passes through."""
    if isinstance(value, str):
        return value
    if 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def with_error(values: Any, errors: Any) -> list[str]:
    """Cells that take turns: a value, and below it its error in brackets."""
    pairs = zip(np.ravel(values), np.ravel(errors), strict=True)
    return [cell for value, error in pairs for cell in (number(value), f"({number(error, 2)})")]


def entry_names(tree: Any, root: str = "params") -> list[str]:
    """A name for each number in a pytree, in the order of `ravel_pytree`."""
    names = []
    for path, leaf in jax.tree.leaves_with_path(tree):
        stem = jax.tree_util.keystr(path, simple=True, separator=".")
        if not path or isinstance(path[0], jax.tree_util.SequenceKey):
            stem = root + jax.tree_util.keystr(path)
        names += [stem + str(list(index) or "") for index in np.ndindex(np.shape(leaf))]
    return names


def choose_names(names: Sequence[str] | None, default: list[str]) -> list[str]:
    """The user's row labels if given, else `default`."""
    if names is None:
        return default
    if len(names) != len(default):
        raise ValueError(f"names needs one entry for each of {default}, but has {len(names)}.")
    return list(map(str, names))
