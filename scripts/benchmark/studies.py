"""Whole studies: draw X and y, fit, and keep the estimates and standard errors."""

import functools
from argparse import Namespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import study_peers
from harness import Contender, Row, on_gpu

import jstat
from jstat import dist


def coefficients(p: int, dtype: str) -> np.ndarray:
    """An intercept, and slopes that give the linear predictor a standard deviation of 0.8."""
    slopes = np.linspace(1, 0.2, p) * (-1) ** np.arange(p)
    return np.append(0.2, 0.8 * slopes / np.linalg.norm(slopes)).astype(dtype)


def study(logistic: bool, options: Namespace) -> Row:
    n, p = options.n or (200 if logistic else 100), options.p or 5
    replicates = options.replicates or (2**21 if on_gpu() else 50_000)
    truth = coefficients(p, options.dtype)

    def simulate(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        first, second = jax.random.split(key)
        X = dist.Normal(jnp.zeros((), truth.dtype)).sample(first, (n, p))
        eta = truth[0] + X @ truth[1:]
        return X, (dist.Bernoulli(logits=eta) if logistic else dist.Normal(eta)).sample(second)

    def run() -> tuple[jax.Array, jax.Array]:
        method = functools.partial(jstat.glm, family="binomial") if logistic else jstat.ols
        key = jax.random.key(options.seed)
        settings = {"key": key, "replicates": replicates, "truth": truth, "keep": True}
        done = jstat.study(simulate, {"fit": method}, **settings)
        return done.outcomes["fit"].estimates, done.outcomes["fit"].stderr

    def peers() -> dict[str, Contender]:
        task = study_peers.Task(logistic, n, truth, options.seed)
        if on_gpu():
            return {
                "plain `jax.vmap`": study_peers.plain_vmap(task, replicates // 4, batch=2**16),
                "batched PyTorch": study_peers.batched_torch(task, replicates // 4, batch=2**16),
            }
        import numba_peer

        return {
            "numba, tuned": numba_peer.tuned(task, replicates),
            "numba, plain": numba_peer.plain(task, replicates // 2),
            "batched NumPy": study_peers.batched_numpy(task, replicates // 5),
            "plain `jax.vmap`": study_peers.plain_vmap(
                task, replicates // 5, batch=replicates // 5
            ),
            "statsmodels loop": study_peers.statsmodels_loop(task, max(replicates // 50, 100)),
        }

    return Row(f"n={n}, p={p}", Contender(run, replicates), peers, same_means)


def same_means(ours: Any, theirs: Any) -> bool:
    """Whether mean estimates and mean standard errors agree to five Monte Carlo errors."""
    a, b = (
        np.hstack([np.array(part[:100_000].tolist()) for part in answer])
        for answer in (ours, theirs)
    )
    error = np.sqrt(np.nanvar(a, axis=0) / len(a) + np.nanvar(b, axis=0) / len(b))
    return bool(np.all(np.abs(np.nanmean(a, axis=0) - np.nanmean(b, axis=0)) < 5 * error))


ROWS = {
    "logistic study": functools.partial(study, True),
    "OLS study": functools.partial(study, False),
}
