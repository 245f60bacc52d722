"""The user's functions, and the programs that they become."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.compilation import is_eager
from jstat.core.inputs import as_params
from jstat.core.program import Program, call, trace
from jstat.core.result import Result, deliver
from jstat.core.tables import entry_names
from jstat.inference.testing.result import HypothesisTest
from jstat.montecarlo.outcomes import Outcomes, as_arguments, params_of, spared
from jstat.montecarlo.studies.cell import Cell
from jstat.montecarlo.studies.scenarios import Scenario


@dataclasses.dataclass(frozen=True, eq=False)
class Protocol:
    """How to draw a data set, and what to do with it. It is left out of a pickle."""

    simulate: Callable[..., Any]
    methods: dict[str, Callable[..., Any]]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def programs(self, cells: list[Cell], key: Array) -> list[Program]:
        """For each cell, the map from a key to its outcomes, traced once for each kind of cell."""
        traced: dict[Any, Program] = {}

        def program(cell: Cell) -> Program:
            leaves, form = jax.tree.flatten((cell.scenario, cell.truth))
            kind = form, repr(cell.scenario.fixed), tuple(map(jax.typeof, leaves))
            if kind not in traced:
                run = functools.partial(self._outcomes, cell.level, is_eager())
                traced[kind] = trace(run, cell.scenario, cell.truth, key)
            return traced[kind].bound(leaves)

        return list(map(program, cells))

    def replay(self, cell: Cell, key: Array) -> tuple[Any, dict[str, Any], tuple[Outcomes, ...]]:
        """The data of one replicate, each method's whole result, and their outcomes."""
        traced = {name: jnp.asarray(level) for name, level in cell.scenario.traced.items()}
        data = self.simulate(key, **cell.scenario.levels | traced)

        def run() -> tuple[list[Any], tuple[Outcomes, ...]]:
            results = self._results(data)
            return results, self._kept(results, cell.truth, cell.level)

        results, outcomes = call(trace(run))
        return data, dict(zip(self.methods, results, strict=True)), outcomes

    def _outcomes(self, level: Any, eager: bool, scenario: Scenario, truth: Any, key: Array) -> Any:
        return self._kept(self._results(self.simulate(key, **scenario.levels), eager), truth, level)

    def _results(self, data: Any, eager: bool = True) -> list[Any]:
        calls = (functools.partial(method, *as_arguments(data)) for method in self.methods.values())
        return [run() if eager else spared(run) for run in calls]

    def _kept(self, results: list[Any], truth: Any, level: Any) -> tuple[Outcomes, ...]:
        flat = None if truth is None else ravel_pytree(truth)[0]

        def outcome(method: str, result: Any) -> Outcomes:
            name = f"methods[{method!r}]"
            Outcomes.bare(name, result)
            if truth is not None and not isinstance(result, HypothesisTest):
                _check_alike(name, params_of(result), truth)
            return Outcomes.of(name, result, flat, level)

        return tuple(map(outcome, self.methods, results))


def as_protocol(simulate: Any, methods: Any) -> Protocol:
    """The first two arguments of a study."""
    if not callable(simulate):
        raise ValueError(f"simulate must be a function of a key, not {simulate!r}.")
    if not (
        isinstance(methods, Mapping)
        and methods
        and all(isinstance(name, str) and callable(fn) for name, fn in methods.items())
    ):
        raise ValueError('methods must map names to functions, as in {"ols": jstat.ols}.')
    return Protocol(simulate, dict(methods))


def empty_cell(scenario: Scenario, truth: Any, bound: Any, level: Any) -> Cell:
    """A scenario with its truth and bound, either of which may be a function of its factors."""
    truth, bound = (v(**scenario.levels) if callable(v) else v for v in (truth, bound))
    if truth is not None:
        truth = as_params("truth", truth)
        known = (leaf for leaf in jax.tree.leaves(truth) if not isinstance(leaf, jax.core.Tracer))
        if not all(np.isfinite(leaf).all() for leaf in known):
            raise ValueError("truth holds NaN or infinity. If it comes from a fit, check that fit.")
    if bound is not None:
        if truth is None or not (isinstance(bound, Result) and hasattr(bound, "stderr")):
            raise ValueError("bound must be a result of cramer_rao, and needs truth beside it.")
        _check_alike("bound", deliver(bound, True).stderr, truth)  # type: ignore[attr-defined]
        bound = ravel_pytree(bound.stderr)[0]
    return Cell(scenario, truth, bound, level)


def _check_alike(name: str, params: Any, truth: Any) -> None:
    """Raise unless estimates and truth line up. Only plain sequences are matched by order alone."""

    def layout(tree: Any) -> list[str] | int:
        names = entry_names(tree)
        plain = all(
            np.ndim(leaf) <= 1 and all(isinstance(s, jax.tree_util.SequenceKey) for s in path)
            for path, leaf in jax.tree.leaves_with_path(tree)
        )
        return len(names) if plain else names

    if layout(params) != layout(truth):
        raise ValueError(
            f"truth has the entries {entry_names(truth, 'truth')}, but {name} estimates "
            f"{entry_names(params)}. A regression's intercept comes first."
        )
