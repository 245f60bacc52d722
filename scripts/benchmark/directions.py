"""Estimates of a direction, laws on the sphere, and a study of the von Mises-Fisher fit."""

import functools
import math
from argparse import Namespace
from typing import Any

import jax
import numpy as np
from estimators import Task, close, rows
from harness import Contender, Row
from studies import same_means

import jstat
from jstat import directional, dist

KAPPA, MOTION = 10.0, 500.0


def _scipy(*params: Any) -> Any:
    from scipy.stats import vonmises_fisher

    return vonmises_fisher(*params) if params else vonmises_fisher


def _cluster(rng: np.random.Generator, n: int, d: int) -> tuple[np.ndarray]:
    x = rng.normal(1, 0.5, (n, d))
    return (x / np.linalg.norm(x, axis=1, keepdims=True),)


def _mode(found: Any) -> tuple[Any, Any]:
    return found.direction, found.concentration


def _sum(y: np.ndarray) -> tuple[Any, Any]:
    natural = KAPPA * y.sum(axis=0)
    return natural / np.linalg.norm(natural), np.linalg.norm(natural)


def _track(y: np.ndarray) -> tuple[Any, Any]:
    """The filter in three dimensions, on Python's floats."""
    kept, (a, b, c) = 1 / math.tanh(MOTION) - 1 / MOTION, (KAPPA * y[0]).tolist()
    for u, v, w in (KAPPA * y[1:]).tolist():
        size = math.hypot(a, b, c)
        r = kept * (1 / math.tanh(size) - 1 / size)
        k = r * (3 - r * r) / (1 - r * r)
        for _ in range(3):
            coth = 1 / math.tanh(k)
            k -= (coth - 1 / k - r) / (1 / k**2 + 1 - coth**2)
        a, b, c = a * k / size + u, b * k / size + v, c * k / size + w
    return np.array([a, b, c]) / math.hypot(a, b, c), math.hypot(a, b, c)


def _rotation(p: np.ndarray) -> tuple[np.ndarray]:
    from scipy.spatial.transform import Rotation

    return (Rotation.from_rotvec(p).as_matrix(),)


_FIT = Task(
    _cluster,
    lambda x: _mode(directional.fit(x)),
    {"SciPy, no errors": lambda x: _scipy().fit(x)},
    small=(200, 3),
    large=(1_000_000, 3),
)

TASKS = {
    "`directional.fit`": _FIT,
    "`directional.fit` of embeddings": _FIT._replace(small=(100, 64), large=(200_000, 64)),
    "`directional.posterior`": _FIT._replace(
        ours=lambda y: _mode(directional.posterior(y, KAPPA)),
        peers={"a NumPy sum, no checks or evidence": _sum},
    ),
    "`directional.posterior` with motion": _FIT._replace(
        ours=lambda y: _mode(directional.posterior(y, KAPPA, motion=MOTION)),
        peers={"a Python loop, no evidence": _track},
        large=(100_000, 3),
    ),
    "`directional.rotation`": _FIT._replace(
        ours=lambda p: (directional.rotation(p),), peers={"SciPy": _rotation}
    ),
}


def _pair(d: int, options: Namespace) -> tuple[dist.Law, Any, int]:
    """jstat's law, SciPy's, and a number of points."""
    d = options.p or d
    axis, kappa = np.ones(d) / d**0.5, KAPPA * d / 3
    law = dist.VonMisesFisher(axis.astype(options.dtype), kappa)
    return law, _scipy(axis, kappa), options.n or 2**20 // d


def draws(d: int, options: Namespace) -> Row:
    """One call. Times are per draw."""
    law, oracle, n = _pair(d, options)
    key, rng = jax.random.key(options.seed), np.random.default_rng(options.seed)
    return Row(
        f"{n:,} points",
        Contender(lambda: [law.sample(key, n)], n),
        lambda: {"SciPy": Contender(lambda: [oracle.rvs(n, rng)], n)},
        same_means,
    )


def density(d: int, options: Namespace) -> Row:
    """One call. Times are per point."""
    law, oracle, n = _pair(d, options)
    x = oracle.rvs(n, options.seed).astype(options.dtype)
    peers = {"SciPy": Contender(lambda: [oracle.logpdf(x)], n)}
    return Row(f"{n:,} points", Contender(lambda: [law.log_prob(x)], n), lambda: peers, close)


def study(options: Namespace) -> Row:
    n, replicates = options.n or 50, options.replicates or 100_000
    axis = np.eye(3, dtype=options.dtype)[2]
    law, truth = dist.VonMisesFisher(axis, KAPPA), {"concentration": KAPPA, "direction": axis}

    def simulate(key: jax.Array) -> jax.Array:
        return law.sample(key, n)

    def run() -> list[jax.Array]:
        key, methods = jax.random.key(options.seed), {"fit": directional.fit}
        done = jstat.study(simulate, methods, key=key, replicates=replicates, truth=truth)
        return [done.outcomes["fit"].estimates[:, :1]]

    def loop() -> list[np.ndarray]:
        x = _scipy(axis, KAPPA).rvs((500, n), options.seed)
        return [np.array([_scipy().fit(sample)[1:] for sample in x])]

    def batched() -> list[np.ndarray]:
        x = _scipy(axis, KAPPA).rvs((5000, n), options.seed)
        r = np.linalg.norm(x.mean(axis=1), axis=1, keepdims=True)
        k = r * (3 - r * r) / (1 - r * r)
        for _ in range(4):
            coth = 1 / np.tanh(k)
            k -= (coth - 1 / k - r) / (1 / k**2 + 1 - coth**2)
        return [k]

    peers = {"SciPy loop": Contender(loop, 500), "batched NumPy": Contender(batched, 5000)}
    return Row(f"n={n}", Contender(run, replicates), lambda: peers, same_means)


ROWS = {
    **rows(TASKS),
    **{
        f"von Mises-Fisher {what.__name__}, d={d}": functools.partial(what, d)
        for what in (draws, density)
        for d in (3, 100)
    },
    "von Mises-Fisher ML study": study,
}
