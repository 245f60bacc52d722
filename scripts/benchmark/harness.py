"""Timing, agreement and the table."""

import os
import resource
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

import jax
import numpy as np

HEADER = (
    "| Work | jstat | First call | Peak memory | Peer | Peer's time | Peer / jstat |\n"
    "|---|--:|--:|--:|---|--:|--:|"
)
_SECONDS_PER_TIMING = 0.2


class Contender(NamedTuple):
    """`run` does `units` fits or replicates, and returns their answers."""

    run: Callable[[], Any]
    units: int = 1


class Row(NamedTuple):
    """A piece of work. The peers are made on demand, after jstat's memory has been read."""

    size: str
    jstat: Contender
    peers: Callable[[], dict[str, Contender]]
    agree: Callable[[Any, Any], bool]


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def run_row(name: str, make: Callable[[Namespace], Row], options: Namespace) -> str:
    """The table's lines for one row. A peer whose answer differs gets no ratio."""
    jax.block_until_ready(jax.numpy.zeros(1))  # starting the backend is not part of a first call
    row = make(options)
    start = time.perf_counter()
    answer = jax.block_until_ready(row.jstat.run())
    first, memory = time.perf_counter() - start, _peak_bytes()

    peers = row.peers()
    agrees = {peer: row.agree(answer, contender.run()) for peer, contender in peers.items()}
    # Taking turns lets a change in the machine's load hit every contender alike.
    times = np.array(
        [[_time(c) for c in (row.jstat, *peers.values())] for _ in range(options.rounds)]
    )
    ours = _format(np.median(times[:, 0]))
    lead = f"{name}, {row.size} | {ours} | {first:.1f} s | {memory / 1e9:.1f} GB"
    lines = []
    for peer, seconds in zip(peers, times.T[1:], strict=True):
        ratio = f"{np.median(seconds / times[:, 0]):.3g}" if agrees[peer] else "answers differ"
        lines.append(f"| {lead} | {peer} | {_format(np.median(seconds))} | {ratio} |")
        lead = " | | |"
    return "\n".join(lines)


def describe_machine() -> str:
    device = jax.devices()[0].device_kind if on_gpu() else f"{os.cpu_count()} CPU cores"
    return f"{device}, Python {sys.version.split()[0]}, jax {version('jax')}"


def _time(contender: Contender) -> float:
    """The median seconds per unit, over as many calls as fill one timing, and at least three."""
    time.sleep(0.1)  # the last contender's threads spin for a while
    calls: list[float] = []
    while sum(calls) < _SECONDS_PER_TIMING or len(calls) < 3:
        start = time.perf_counter()
        jax.block_until_ready(contender.run())
        calls.append(time.perf_counter() - start)
    return float(np.median(calls)) / contender.units


def _peak_bytes() -> int:
    if on_gpu():
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _format(seconds: float) -> str:
    unit, size = next(
        ((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= s), ("ns", 1e-9)
    )
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"
