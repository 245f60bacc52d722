"""The AR(2) study: draw a stationary series, fit it with an intercept, and keep the errors too."""

import os
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from estimators import answer, statsmodels
from harness import Contender, Row, on_gpu
from studies import same_means

import jstat

A1, A2 = 1.5, -0.7
# The stationary law of the first two values: a spread, a correlation, and the spread that remains.
RHO = A1 / (1 - A2)
REST = (1 - A2**2) ** -0.5
SPREAD = REST / (1 - RHO**2) ** 0.5


def _numba(n: int, replicates: int, seed: int) -> dict[str, Contender]:
    import numba
    from threadpoolctl import threadpool_limits

    threads, rows = numba.get_num_threads(), n - 2

    @numba.njit(fastmath=True)
    def one(found: np.ndarray) -> None:
        y, X = np.random.standard_normal(n), np.ones((rows, 3))
        y[0] *= SPREAD
        y[1] = RHO * y[0] + REST * y[1]
        for t in range(2, n):
            y[t] += A1 * y[t - 1] + A2 * y[t - 2]
        X[:, 1], X[:, 2] = y[1:-1], y[:-2]
        inverse = np.linalg.inv(X.T @ X)
        found[0] = params = inverse @ (y[2:] @ X)
        found[1] = np.sqrt(np.diag(inverse) * np.mean((y[2:] - X @ params) ** 2))

    @numba.njit(parallel=True)
    def plain(found: np.ndarray) -> np.ndarray:
        for replicate in numba.prange(len(found)):
            one(found[replicate])
        return found

    @numba.njit(parallel=True, fastmath=True)
    def tuned(rngs: list, found: np.ndarray) -> np.ndarray:
        """The series is never stored: each draw goes straight into the sums."""
        for thread in numba.prange(threads):
            rng = rngs[np.int64(thread)]
            for i in range(thread * len(found) // threads, (thread + 1) * len(found) // threads):
                z = SPREAD * rng.standard_normal()
                x = RHO * z + REST * rng.standard_normal()
                sy, yy, yx, yz = 0.0, 0.0, 0.0, 0.0
                x0, z0 = x, z
                for _ in range(rows):
                    y = rng.standard_normal() + A2 * z + A1 * x
                    sy, yy, yx, yz, z, x = sy + y, yy + y * y, yx + y * x, yz + y * z, x, y
                sx, xx, xz = sy + x0 - x, yy + x0 * x0 - x * x, yx + x0 * z0 - x * z
                sz, zz = sx + z0 - z, xx + z0 * z0 - z * z
                my, mx, mz = sy / rows, sx / rows, sz / rows
                yy, yx, yz = yy - sy * my, yx - sy * mx, yz - sy * mz
                xx, xz, zz = xx - sx * mx, xz - sx * mz, zz - sz * mz
                det = xx * zz - xz * xz
                a1, a2 = (zz * yx - xz * yz) / det, (xx * yz - xz * yx) / det
                scale = (yy - a1 * yx - a2 * yz) / rows / det
                level = det / rows + zz * mx * mx - 2 * xz * mx * mz + xx * mz * mz
                found[i, 0, 0], found[i, 0, 1], found[i, 0, 2] = my - a1 * mx - a2 * mz, a1, a2
                for j, variance in enumerate((level, zz, xx)):
                    found[i, 1, j] = np.sqrt(scale * variance)
        return found

    def run_plain() -> Any:
        with threadpool_limits(1, "blas"):
            return tuple(plain(np.empty((replicates // 4, 2, 3))).swapaxes(0, 1))

    def run_tuned() -> Any:
        return tuple(tuned(rngs, np.empty((replicates, 2, 3))).swapaxes(0, 1))

    rngs = numba.typed.List(np.random.default_rng(seed).spawn(threads))
    return {
        "numba, tuned": Contender(run_tuned, replicates),
        "numba, plain": Contender(run_plain, replicates // 4),
    }


def _simulate(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    from scipy.signal import lfilter

    w = rng.standard_normal(shape)
    w[..., 0] *= SPREAD
    w[..., 1] = (RHO - A1) * w[..., 0] + REST * w[..., 1]
    return lfilter([1], [1, -A1, -A2], w)


def _batched_numpy(n: int, replicates: int, seed: int) -> Contender:
    batch = 250
    batches = max(replicates // (2 * batch), 2)

    def fit(index: int) -> np.ndarray:
        y = _simulate(np.random.default_rng([seed, index]), (batch, n))
        columns = np.ones(n - 2), y[:, 1:-1], y[:, :-2], y[:, 2:]
        gram = np.empty((batch, 4, 4))
        for i, j in zip(*np.tril_indices(4), strict=True):
            gram[:, i, j] = gram[:, j, i] = np.vecdot(columns[i], columns[j])
        inverse, pull = np.linalg.inv(gram[:, :3, :3]), gram[:, 3, :3]
        params = np.vecdot(inverse, pull[:, None])
        variance = (gram[:, 3, 3] - np.vecdot(params, pull)) / (n - 2)
        return np.stack([params, np.sqrt(np.einsum("rii,r->ri", inverse, variance))])

    def run() -> Any:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return tuple(np.concatenate(list(pool.map(fit, range(batches))), axis=1))

    return Contender(run, batch * batches)


def _statsmodels(n: int, replicates: int, seed: int) -> Contender:
    def run() -> Any:
        series = _simulate(np.random.default_rng(seed), (replicates, n))
        return tuple(np.stack([answer(statsmodels().tsa.AutoReg(y, 2).fit()) for y in series], 1))

    return Contender(run, replicates)


def study(options: Namespace) -> Row:
    n, replicates = options.n or 500, options.replicates or (2**20 if on_gpu() else 200_000)
    truth = np.array([0, A1, A2], options.dtype)
    process = jstat.timeseries.Process(truth[1:])

    def run() -> tuple[Any, Any]:
        done = jstat.study(
            lambda key: process.sample(key, n),
            {"fit": lambda y: jstat.ar(y, 2)},
            key=jax.random.key(options.seed),
            replicates=replicates,
            truth=truth,
        )
        return done.outcomes["fit"].estimates, done.outcomes["fit"].stderr

    def peers() -> dict[str, Contender]:
        return _numba(n, replicates, options.seed) | {
            "batched NumPy": _batched_numpy(n, replicates, options.seed),
            "statsmodels loop": _statsmodels(n, 300, options.seed),
        }

    return Row(f"n={n}", Contender(run, replicates), peers, same_means)


ROWS = {"AR(2) study": study}
