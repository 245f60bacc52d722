"""Pieces of replicates from all the processes that `jax.distributed` has joined."""

import contextlib
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils

from jstat.batch.pieces import Piece, Plan, pieces
from jstat.core.program import Program

_PIECES_PER_EXCHANGE = 16


def from_all(values: Any) -> list[Any]:
    """The `values` of each process, which must have the same shapes, in NumPy arrays."""
    gathered = multihost_utils.process_allgather(jax.device_get(values))
    return [jax.tree.map(operator.itemgetter(i), gathered) for i in range(jax.process_count())]


def shared_plan(program: Program, count: int, chunk: int | None) -> Plan:
    """The first process's plan, which the others follow whatever their hardware."""
    plan = Plan.of(program.code, count, chunk, jax.process_count())
    if jax.process_count() == 1:
        return plan
    return Plan(*from_all(np.array(plan, np.int32))[0].tolist())


def shared_pieces(
    program: Program, key: Array, starts: range, plan: Plan, reduce: Any
) -> Iterator[Piece]:
    """`pieces`, which the processes take turns to compute, and which each gets in full."""
    hosts, rank = jax.process_count(), jax.process_index()
    if hosts == 1:
        yield from pieces(program, key, starts, plan, reduce)
        return
    # A process with no piece of its own repeats the first, to have something of the same shape.
    own = range(starts[rank if rank < len(starts) else 0], starts.stop, starts.step * hosts)
    batch: list[Any] = []
    with contextlib.closing(pieces(program, key, own, plan, reduce)) as stream:  # type: ignore[type-var]
        for first in range(0, len(starts), hosts * _PIECES_PER_EXCHANGE):
            new = [values for _, values in itertools.islice(stream, _PIECES_PER_EXCHANGE)]
            batch = (new + (new or batch)[:1] * _PIECES_PER_EXCHANGE)[:_PIECES_PER_EXCHANGE]
            found = from_all(jax.tree.map(lambda *v: np.stack(v), *jax.device_get(batch)))
            for i, start in enumerate(starts[first : first + hosts * _PIECES_PER_EXCHANGE]):
                values = jax.tree.map(operator.itemgetter(i // hosts), found[i % hosts])
                yield min(plan.span, starts.stop - start), values
