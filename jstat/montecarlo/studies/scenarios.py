"""The scenarios of a study."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jstat.core.precision import eps
from jstat.core.record import Record, static


class Scenario(Record):
    """One level of each factor.

    Attributes:
        traced: Those that are floats or arrays, which share a compilation.
        fixed: The names and levels of the others.
        names: All the factors, in the user's order.
    """

    traced: dict[str, Any]
    fixed: tuple[tuple[str, Any], ...] = static()
    names: tuple[str, ...] = static()

    @classmethod
    def of(cls, levels: Mapping[str, Any]) -> Self:
        traced = {name: level for name, level in levels.items() if _is_traced(level)}
        fixed = tuple((name, level) for name, level in levels.items() if name not in traced)
        return cls(traced, fixed, tuple(levels))

    @property
    def levels(self) -> dict[str, Any]:
        """The keywords for `simulate`."""
        merged = self.traced | dict(self.fixed)
        return {name: merged[name] for name in self.names}

    @property
    def plain(self) -> dict[str, Any]:
        """`levels`, as Python numbers and lists."""
        return self.levels | {name: np.asarray(v).tolist() for name, v in self.traced.items()}

    @property
    def identity(self) -> str:
        """What two scenarios share only if they are the same."""
        return json.dumps(self.plain, sort_keys=True)

    def has(self, levels: Mapping[str, Any]) -> bool:
        """Whether it has these levels. Floats match to within rounding, as 0.3 does 3 · 0.1."""

        def matches(name: str, level: Any) -> bool:
            if name not in self.traced or level is None or isinstance(level, str):
                return name not in self.traced and as_level(name, level) == self.levels[name]
            own = 1.0 * np.asarray(self.traced[name])
            return own.shape == np.shape(level) and np.allclose(own, level, 4 * eps(own), 0)  # type: ignore[arg-type]

        return all(itertools.starmap(matches, levels.items()))

    def __str__(self) -> str:
        return ", ".join(f"{name}={level}" for name, level in self.plain.items())


def as_scenarios(scenarios: Any) -> list[Scenario]:
    """The argument `scenarios` of a study. With none, there is one that has no factors."""
    if scenarios is None:
        return [Scenario.of({})]
    grid = isinstance(scenarios, Mapping)
    if not grid:
        listed = isinstance(scenarios, Sequence) and all(isinstance(s, Mapping) for s in scenarios)
        if not (listed and scenarios and all(s.keys() == scenarios[0].keys() for s in scenarios)):
            raise ValueError(
                'scenarios must map each factor to its levels, as in {"n": [10, 100]}, or be a '
                "list of dicts that have the same factors."
            )
        scenarios = {name: [s[name] for s in scenarios] for name in scenarios[0]}
    columns = [_levels(name, levels) for name, levels in scenarios.items()]
    if not columns:
        raise ValueError("scenarios has no factors. Leave it out.")
    rows = itertools.product(*columns) if grid else zip(*columns, strict=True)
    found = [Scenario.of(dict(zip(scenarios, row, strict=True))) for row in rows]
    concrete = not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(found))
    if concrete and len({scenario.identity for scenario in found}) < len(found):
        raise ValueError("scenarios holds the same scenario twice. Remove the repeat.")
    return found


def _levels(name: Any, given: Any) -> list[Any]:
    """A factor's levels. If one is a float, so are the integers beside it."""
    listed = isinstance(given, list | tuple | range) or np.ndim(given)
    levels = [as_level(name, level) for level in (given if listed else [given])]
    if not isinstance(name, str) or not levels:
        raise ValueError(f"The factor {name!r} needs a string for a name, and at least one level.")
    if not any(map(_is_float, levels)):
        return levels
    return list(map(_as_float, levels))


def as_level(name: str, level: Any) -> Any:
    """One level of a factor. A list is an array if it holds a float, and otherwise a tuple."""
    if isinstance(level, jax.core.Tracer):
        return level
    if isinstance(level, np.generic | np.ndarray | jax.Array):
        if isinstance(level, np.float64):
            return float(level)
        if level.dtype.kind in "biuf" and (level.ndim or _is_float(level)):
            return jnp.array(level)
        level = level.tolist()
    if isinstance(level, list | tuple):
        entries = tuple(as_level(name, entry) for entry in level)
        return jnp.asarray(entries) if any(map(_is_traced, entries)) else entries
    if level is None or isinstance(level, str | int | float):
        return level
    raise ValueError(
        f"The levels of {name} must be numbers, arrays, strings or None, but one is {level!r}. "
        "Give it a string as a name, and look that up in simulate."
    )


def _as_float(level: Any) -> Any:
    if type(level) is int:
        return float(level)
    whole = isinstance(level, tuple | jax.Array) and not _is_float(level)
    return jnp.asarray(level, float) if whole else level


def _is_traced(level: Any) -> bool:
    return isinstance(level, float | jax.Array)


def _is_float(level: Any) -> bool:
    floating = hasattr(level, "dtype") and jnp.issubdtype(level.dtype, jnp.floating)
    return floating or isinstance(level, float)
