"""Crossed factors: their cells, and the columns of their main effects and interactions."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import check_count
from jstat.core.labels import as_labels, encode
from jstat.core.record import Record, static

Term = tuple[int, ...]  # the factors in a main effect or an interaction


class Factors(Record):
    """A code for each row on each factor, with the factors' names and numbers of levels."""

    codes: tuple[Array, ...]
    names: tuple[str, ...] = static()
    levels: tuple[int, ...] = static()

    @classmethod
    def of(cls, groups: Any, levels: Any, rows: int) -> Self:
        """From one vector of labels, a matrix or tuple with one for each factor, or a dict."""
        named = _named(groups, rows)
        given = levels if isinstance(levels, tuple | list) else [levels] * len(named)
        if not named or len(given) != len(named):
            raise ValueError("groups needs at least one factor, and levels an entry for each.")
        codes, counts = [], []
        for labels, count in zip(named.values(), given, strict=True):
            labels = as_labels("groups", labels, rows)
            if count is not None:
                check_count("levels", count)
                labels = jnp.where(labels == labels.astype(jnp.int32), labels, -1)
            elif isinstance(labels, jax.core.Tracer):
                raise ValueError(
                    "Under jit or vmap, groups must be codes from 0, and levels must give their "
                    "number."
                )
            else:
                labels, count = encode(labels)
            codes.append(labels.astype(np.int32))
            counts.append(int(count))
        return cls(tuple(codes), tuple(map(str, named)), tuple(counts))

    def invalid(self) -> Array:
        """Which rows have a label that is missing or out of range."""
        pairs = zip(self.codes, self.levels, strict=True)
        return functools.reduce(jnp.logical_or, ((c < 0) | (c >= count) for c, count in pairs))

    def cells(self) -> tuple[Array, tuple[Any, ...]]:
        """The cell of each row, and the codes of each cell.

        A grid with more cells than there are rows is mostly empty, so each row is then its own.
        """
        rows = len(self.codes[0])
        if len(self.levels) > 1 and math.prod(self.levels) > rows:
            return jnp.arange(rows), self.codes
        grid = np.indices(self.levels).reshape(len(self.levels), -1)
        return jnp.ravel_multi_index(self.codes, self.levels, mode="clip"), tuple(grid)

    def terms(self, order: int) -> list[Term]:
        """The main effects, and then the interactions of up to `order` factors."""
        each = range(len(self.levels))
        return [term for size in range(order) for term in itertools.combinations(each, size + 1)]

    def name(self, term: Term) -> str:
        return ":".join(self.names[i] for i in term)

    def columns(self, term: Term, codes: Any, weights: Array) -> tuple[Array, Array]:
        """The term's columns for cells with these `codes` and `weights`, and how many are not 0.

        They are products of contrasts that sum to zero over the levels that have any weight.
        """
        found, count = jnp.ones_like(weights)[:, None], jnp.array(1)
        for i in term:
            indicators = jax.nn.one_hot(codes[i], self.levels[i], dtype=weights.dtype)
            used = jnp.any((indicators != 0) & (weights[:, None] != 0), axis=0)
            last = jnp.max(jnp.where(used, jnp.arange(len(used)), 0))
            active = used[:-1] & (jnp.arange(len(used) - 1) != last)
            contrasts = (indicators[:, :-1] - indicators[:, last, None]) * active
            found = (found[:, :, None] * contrasts[:, None]).reshape(len(found), -1)
            count *= jnp.sum(active)
        return found, count


def _named(groups: Any, rows: int) -> dict[Any, Any]:
    if isinstance(groups, Mapping) or hasattr(groups, "columns"):
        return {name: groups[name] for name in getattr(groups, "columns", groups)}
    if not (isinstance(groups, tuple) and groups and np.ndim(groups[0])):
        groups = as_labels("groups", groups)
        if groups.ndim != 2:
            return {"groups": groups}
        if len(groups) != rows:
            raise ValueError(
                f"groups must have a row for each y, so shape ({rows}, f), not {groups.shape}. "
                "Give separate vectors as a tuple or a dict."
            )
        groups = (groups if isinstance(groups, jax.core.Tracer) else np.asarray(groups)).T
    return {chr(ord("A") + i): labels for i, labels in enumerate(groups)}
