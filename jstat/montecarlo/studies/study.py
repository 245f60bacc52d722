"""`study` and `load`, the public face of this package."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from jax import Array

from jstat.batch.replicates import map_traced
from jstat.core.compilation import is_eager
from jstat.core.inputs import check_choice, check_level
from jstat.core.program import Program
from jstat.montecarlo.replicate import check_replicates
from jstat.montecarlo.studies.cell import Cell
from jstat.montecarlo.studies.checkpoint import read
from jstat.montecarlo.studies.protocol import as_protocol, empty_cell
from jstat.montecarlo.studies.result import Study
from jstat.montecarlo.studies.resume import refusal, resumed
from jstat.montecarlo.studies.run import Run
from jstat.montecarlo.studies.scenarios import as_scenarios

_KEPT_BYTES = 2**28


def study(
    simulate: Callable[..., Any],
    methods: Mapping[str, Callable[..., Any]],
    *,
    key: Array,
    replicates: int,
    truth: Any = None,
    scenarios: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    bound: Any = None,
    level: float = 0.95,
    checkpoint: str | os.PathLike[str] | None = None,
    keep: bool | None = None,
    progress: bool = True,
    chunk: int | None = None,
) -> Study:
    """Apply each method to the same simulated data sets, and measure how it performs.

    Replicate i of every scenario has the data `simulate(jax.random.fold_in(key, i), **scenario)`.
    An eager call uses every core or device, of every process that `jax.distributed` has joined.
    Under a transform it uses one device, and its measures are differentiable.

    Args:
        simulate: Maps a key, and the factors as keywords, to a data set. A tuple is unpacked into
            each method's arguments.
        methods: Functions of the data, by name. Each returns a fit, a test, or bare estimates as
            an array or pytree. A replicate whose estimates are not all finite counts as a failure.
        key: A key from `jax.random.key`.
        replicates: How many data sets in each scenario.
        truth: The values being estimated, in the form of the estimates, or a function from the
            factors to those.
        scenarios: The levels of each factor, to be crossed, or a list with a dict for each
            scenario. Floats and arrays are traced, and share one compilation. Integers and
            strings are static, and each combination of them is compiled.
        bound: A result of `cramer_rao`, or a function from the factors to one, for the efficiency.
        level: The confidence level of the intervals whose coverage is measured. A test rejects
            when its p-value is at most 1 − `level`.
        checkpoint: A file in which to save the work as it goes, and from which to resume it.
        keep: Whether to keep each replicate's results, and not only their moments. By default they
            are kept if they fit in 256 MiB.
        progress: Whether a run of over five seconds shows a progress bar.
        chunk: How many replicates to vectorize at once. The default suits the device's memory.

    >>> import jax, jax.numpy as jnp, jstat
    >>> simulate = lambda key, n: jstat.dist.Normal(3, 1).sample(key, n)
    >>> options = {"key": jax.random.key(0), "replicates": 10_000, "scenarios": {"n": [4, 25]}}
    >>> study = jstat.study(simulate, {"mean": jnp.mean}, truth=3, **options)
    >>> print(study.measure("empirical_se", "mean")[0].round(1))
    [0.5 0.2]
    """
    protocol = as_protocol(simulate, methods)
    check_replicates("replicates", replicates, key, chunk)
    check_level(level)
    check_choice("keep", keep, (None, True, False))
    cells = [empty_cell(scenario, truth, bound, level) for scenario in as_scenarios(scenarios)]
    asked = Study(tuple(cells), key, tuple(methods), scenarios is not None, protocol)
    programs, count = protocol.programs(cells, key), int(replicates)
    if not is_eager():
        if checkpoint is not None or keep is False:
            raise ValueError("checkpoint and keep=False need an eager call, outside jit and grad.")
        outcomes = (map_traced(program, key, count, chunk) for program in programs)
        cells = [dataclasses.replace(c, outcomes=next(outcomes), count=count) for c in cells]
        return dataclasses.replace(asked, cells=tuple(cells))
    path = None if checkpoint is None else Path(checkpoint).resolve()
    if path is not None and not path.parent.is_dir():
        raise FileNotFoundError(f"The checkpoint's folder, {path.parent}, does not exist.")
    if path is not None and path.exists():
        cells = resumed(path, asked, count)
    keep = _keeps(keep, programs, count, cells, path)
    started = dataclasses.replace(asked, cells=tuple(cells))
    return Run(started, programs, count, keep, chunk, path).finish(progress)


def load(checkpoint: str | os.PathLike[str]) -> Study:
    """The results in a study's checkpoint, finished or not. It runs none of the study's code.

    Scenarios that had not begun are left out, and `replicates` says how far the others had got.
    """
    stored = read(Path(checkpoint))
    cells = tuple(cell for cell in stored.cells if cell.count)
    if not cells:
        raise ValueError(f"{checkpoint} holds no replicates yet.")
    return dataclasses.replace(stored, cells=cells)


def _keeps(
    keep: bool | None, programs: list[Program], count: int, cells: list[Cell], path: Any
) -> bool:
    """Whether to keep the replicates. Those in a checkpoint are dropped only on request."""
    if any(cell.count and cell.outcomes is None for cell in cells):
        if keep:
            raise refusal(path, "it holds only the moments of its replicates. Leave out keep=True.")
        return False
    if keep is not None:
        return keep
    shapes = jax.tree.leaves([program.code.output for program in programs])
    size = count * sum(shape.size * shape.dtype.itemsize for shape in shapes)
    if size <= _KEPT_BYTES or all(cell.count == count for cell in cells):
        return True
    if any(cell.count for cell in cells):
        raise refusal(
            path,
            f"it holds each replicate's results, which would grow to {size / 1e6:,.0f} MB. Pass "
            "keep=True to go on keeping them, or keep=False to reduce them to their moments.",
        )
    return False
