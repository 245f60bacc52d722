"""The lasso study: draw X and y, fit at one penalty, and keep the coefficients.

The hand-written peers run coordinate descent on the Gram matrix until no step exceeds 1e-7.
"""

import os
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from estimators import coefficients
from harness import Contender, Row, on_gpu
from studies import same_means

import jstat
from jstat import dist

PENALTY, TOLERANCE = 0.1, 1e-7


def _numba(n: int, truth: np.ndarray, replicates: int, seed: int) -> dict[str, Contender]:
    import numba
    from threadpoolctl import threadpool_limits

    p, threads = len(truth), numba.get_num_threads()

    @numba.njit(fastmath=True)
    def descend(gram: np.ndarray, pull: np.ndarray, beta: np.ndarray) -> None:
        largest = 1.0
        while largest > TOLERANCE:
            largest = 0.0
            for j in range(p):
                z = gram[j, j] * beta[j] + pull[j]
                step = np.sign(z) * max(abs(z) - n * PENALTY, 0) / gram[j, j] - beta[j]
                if step != 0:
                    beta[j] += step
                    largest = max(largest, abs(step))
                    for m in range(p):
                        pull[m] -= step * gram[j, m]

    @numba.njit(fastmath=True)
    def one(beta: np.ndarray) -> None:
        X = np.random.standard_normal((n, p))
        y = X @ truth + np.random.standard_normal(n)
        X -= X.sum(axis=0) / n
        descend(X.T @ X, y @ X, beta)

    @numba.njit(parallel=True)
    def plain(found: np.ndarray) -> np.ndarray:
        for replicate in numba.prange(len(found)):
            one(found[replicate])
        return found

    @numba.njit(parallel=True, fastmath=True)
    def tuned(rngs: list, found: np.ndarray) -> np.ndarray:
        for thread in numba.prange(threads):
            rng, gram, pull = rngs[np.int64(thread)], np.empty((p, p)), np.empty(p)
            for replicate in range(thread, len(found), threads):
                X, y = rng.standard_normal((p, n)), rng.standard_normal(n)
                for j in range(p):
                    mean = X[j].sum() / n
                    for i in range(n):
                        y[i] += truth[j] * X[j, i]
                        X[j, i] -= mean
                for j in range(p):
                    for m in range(j + 1):
                        total = 0.0
                        for i in range(n):
                            total += X[j, i] * X[m, i]
                        gram[j, m] = gram[m, j] = total
                    total = 0.0
                    for i in range(n):
                        total += X[j, i] * y[i]
                    pull[j] = total
                descend(gram, pull, found[replicate])
        return found

    def run_plain() -> tuple[np.ndarray]:
        with threadpool_limits(1, "blas"):
            return (plain(np.zeros((replicates // 2, p))),)

    rngs = numba.typed.List(np.random.default_rng(seed).spawn(threads))
    return {
        "numba, tuned": Contender(lambda: (tuned(rngs, np.zeros((replicates, p))),), replicates),
        "numba, plain": Contender(run_plain, replicates // 2),
    }


def _batched_numpy(n: int, truth: np.ndarray, replicates: int, seed: int) -> Contender:
    batch, p = 500, len(truth)
    batches = max(replicates // (4 * batch), 2)

    def fit(index: int) -> np.ndarray:
        rng = np.random.default_rng([seed, index])
        X = rng.standard_normal((batch, p, n))
        y = truth @ X + rng.standard_normal((batch, n))
        X -= X.mean(axis=2, keepdims=True)
        gram = (X @ X.mT).transpose(1, 2, 0).copy()
        pull, beta, before = (X @ y[..., None])[..., 0].T.copy(), np.zeros((p, batch)), np.inf
        while np.abs(beta - before).max() > TOLERANCE:
            before = beta.copy()
            for j in range(p):
                z = gram[j, j] * beta[j] + pull[j]
                beta[j] = (z - np.clip(z, -n * PENALTY, n * PENALTY)) / gram[j, j]
                pull -= (beta[j] - before[j]) * gram[j]
        return beta.T

    def run() -> tuple[np.ndarray]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return (np.concatenate(list(pool.map(fit, range(batches)))),)

    return Contender(run, batch * batches)


def _scikit_learn(n: int, truth: np.ndarray, replicates: int, seed: int) -> Contender:
    from sklearn.linear_model import Lasso

    def one(rng: np.random.Generator) -> np.ndarray:
        X = rng.standard_normal((n, len(truth)))
        return coefficients(Lasso(PENALTY, tol=TOLERANCE), X, rng.normal(X @ truth))[0][1:]

    rng = np.random.default_rng(seed)
    return Contender(lambda: (np.array([one(rng) for _ in range(replicates)]),), replicates)


def study(options: Namespace) -> Row:
    n, p = options.n or 100, options.p or 20
    replicates = options.replicates or (2**20 if on_gpu() else 20_000)
    slopes = np.where(np.arange(p) < p / 4, (-1.0) ** np.arange(p), 0)
    truth = slopes.astype(options.dtype)

    def simulate(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        first, second = jax.random.split(key)
        X = dist.Normal(jnp.zeros((), truth.dtype)).sample(first, (n, p))
        return X, dist.Normal(X @ truth).sample(second)

    def run() -> tuple[Any]:
        methods = {"fit": lambda X, y: jstat.lasso(X, y, PENALTY).coef}
        key = jax.random.key(options.seed)
        done = jstat.study(simulate, methods, key=key, replicates=replicates, truth=truth)
        return (done.outcomes["fit"].estimates,)

    def peers() -> dict[str, Contender]:
        return _numba(n, slopes, replicates, options.seed) | {
            "batched NumPy": _batched_numpy(n, slopes, replicates, options.seed),
            "scikit-learn loop": _scikit_learn(n, slopes, 500, options.seed),
        }

    return Row(f"n={n}, p={p}", Contender(run, replicates), peers, same_means)


ROWS = {"lasso study": study}
