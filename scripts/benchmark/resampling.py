"""The bootstrap, the jackknife and permutation tests, and what a study adds to its replicates."""

import functools
from argparse import Namespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from estimators import close, statsmodels, with_ones
from harness import Contender, Row
from scipy import stats

import jstat
from jstat import dist, montecarlo

_RESAMPLES, _LOOPED = 10_000, 1000


def _data(options: Namespace) -> tuple[np.random.Generator, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(options.seed)
    X = rng.standard_normal((options.n or 200, options.p or 5))
    return rng, X.astype(options.dtype), rng.normal(X.sum(axis=1)).astype(options.dtype)


def _roughly(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours, theirs, 0.15)


def _bootstrap(options: Namespace) -> Row:
    (rng, X, y), key = _data(options), jax.random.key(options.seed)
    A, n = with_ones(X), len(y)

    def loop() -> np.ndarray:
        picks = rng.integers(n, size=(_LOOPED, n))
        return np.std([statsmodels().OLS(y[i], A[i]).fit().params for i in picks], axis=0)

    def batched() -> np.ndarray:
        def solve(i: np.ndarray) -> np.ndarray:
            rows = A[i]
            return np.linalg.solve(rows.mT @ rows, rows.mT @ y[i, None])[..., 0]

        picks = rng.integers(n, size=(_RESAMPLES // 100, 100, n))
        return np.concatenate(list(map(solve, picks))).std(axis=0)

    def ours() -> Any:
        return montecarlo.bootstrap(jstat.ols, X, y, key=key, resamples=_RESAMPLES).stderr

    peers = {
        "statsmodels loop": Contender(loop, _LOOPED),
        "batched NumPy": Contender(batched, _RESAMPLES),
    }
    return Row(f"{n:,} × {X.shape[1]}", Contender(ours, _RESAMPLES), lambda: peers, _roughly)


def _jackknife(options: Namespace) -> Row:
    _, X, y = _data(options)
    A, n = with_ones(X), len(y)

    def loop() -> list[np.ndarray]:
        fits = (statsmodels().OLS(np.delete(y, i), np.delete(A, i, 0)).fit() for i in range(n))
        return [np.std([fit.params for fit in fits], axis=0) * (n - 1) ** 0.5]

    ours = Contender(lambda: [montecarlo.jackknife(jstat.ols, X, y).stderr], n)
    return Row(
        f"{n:,} × {X.shape[1]}", ours, lambda: {"statsmodels loop": Contender(loop, n)}, close
    )


def _permutations(options: Namespace) -> Row:
    (rng, X, _), key = _data(options), jax.random.key(options.seed)
    x, z = X[:, 0].copy(), X[:, -1].copy()

    def scipy() -> float:
        settings = {"permutation_type": "pairings", "batch": 500, "rng": rng}
        return stats.permutation_test(
            (z,), lambda z, axis: z @ x, **settings
        ).null_distribution.std()

    ours = Contender(lambda: montecarlo.permutation_test(jnp.dot, x, z, key=key).null.std(), 9999)
    return Row(
        f"n={len(x):,}", ours, lambda: {"SciPy, vectorized": Contender(scipy, 9999)}, _roughly
    )


def _overhead(tested: bool, keep: bool, options: Namespace) -> Row:
    """A study with its measures, against a `replicate` that returns what a study keeps."""
    key, count = jax.random.key(options.seed), options.replicates or (10**7 if tested else 500_000)
    n, truth = options.n or (30 if tested else 100), np.arange(6.0)

    def simulate(key: jax.Array) -> tuple[jax.Array, ...]:
        first, second = jax.random.split(key)
        if tested:
            return (dist.Normal(0.3).sample(key, n),)
        X = dist.Normal().sample(first, (n, 5))
        return X, dist.Normal(truth[0] + X @ truth[1:]).sample(second)

    def bare(key: jax.Array) -> tuple[jax.Array, ...]:
        if tested:
            test = jstat.t_test(*simulate(key))
            return test.pvalue, test.status
        fit = jstat.ols(*simulate(key))
        return fit.params, fit.stderr, fit.conf_int(), fit.status

    def study() -> Any:
        methods = {"m": jstat.t_test if tested else jstat.ols}
        done = jstat.study(simulate, methods, key=key, replicates=count, truth=truth, keep=keep)
        return done.measure("rejection_rate" if tested else "mean")[0]

    def agree(ours: Any, theirs: Any) -> bool:
        values = np.asarray(theirs[0])
        return np.allclose(ours, np.mean(values <= 0.05 if tested else values, axis=0), atol=1e-6)

    peer = Contender(lambda: jstat.replicate(bare, key, count), count)
    return Row(f"{count:,} of n={n}", Contender(study, count), lambda: {"`replicate`": peer}, agree)


ROWS = {
    "`bootstrap` of OLS": _bootstrap,
    "`jackknife` of OLS": _jackknife,
    "`permutation_test`": _permutations,
} | {
    f"{kind} `study` of {work}": functools.partial(_overhead, work == "t tests", kind == "kept")
    for work in ("OLS", "t tests")
    for kind in ("kept", "streamed")
}
