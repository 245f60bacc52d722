"""A small study that the tests run whole, in pieces, and from other processes.

python example.py PATH KEEP [kill | RANK PORT]
"""

import os
import signal
import sys

import jax
import jax.numpy as jnp

import jstat
from jstat.montecarlo.studies import run as running

REPLICATES = 3000


def simulate(key, n, scale):
    return scale * jax.random.exponential(key, (n,))


METHODS = {
    "mean": lambda y: {"scale": y.mean()},
    "fragile": lambda y: {"scale": jnp.sqrt(y[1] * (y[0] - 0.1))},
}


def run(**changes):
    arguments = {
        "simulate": simulate,
        "methods": METHODS,
        "key": jax.random.key(7),
        "replicates": REPLICATES,
        "truth": lambda n, scale: {"scale": scale},
        "scenarios": {"n": [3], "scale": [1, 2.5]},
        "chunk": 4,
    }
    return jstat.study(**arguments | changes)


def stop_after(pieces, stop):
    """What takes the place of `Run._add`, to call `stop` in the middle of a run."""
    add, seen = running.Run._add, []

    def counted(self, *args):
        seen.append(add(self, *args))
        if len(seen) == pieces:
            stop(self)

    return counted


def _kill(run):
    run._save()
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)  # in the middle of the next write
    run.due = 0


if __name__ == "__main__":
    path, keeps, *rest = sys.argv[1:]
    if rest == ["kill"]:
        running.Run._add = stop_after(60, _kill)
    elif rest:
        address = f"127.0.0.1:{rest[1]}"
        jax.distributed.initialize(
            address,
            2,
            int(rest[0]),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    for keep in keeps.split(","):
        print(run(checkpoint=f"{path}.{keep}", keep=keep == "kept").summary())
    if len(rest) == 2:
        try:
            run(key=jax.random.key(int(rest[0])), keep=False)
        except ValueError as error:
            print(error)
