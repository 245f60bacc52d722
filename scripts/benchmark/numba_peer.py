"""The studies as hand-written numba `prange` loops, in two forms.

The plain form is NumPy code under `njit`. The tuned form has its own vectorized loops in place of
BLAS and LAPACK, allocates almost nothing, and gives each thread a ziggurat generator.
"""

import numba
import numpy as np
from harness import Contender
from study_peers import MAX_STEPS, Task
from threadpoolctl import threadpool_limits


@numba.njit(parallel=True, fastmath=True)
def _plain(
    replicates: int, logistic: bool, n: int, truth: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    k = len(truth)
    params, stderr = np.empty((replicates, k)), np.empty((replicates, k))
    for replicate in numba.prange(replicates):
        params[replicate], stderr[replicate] = _plain_replicate(logistic, n, truth, tolerance)
    return params, stderr


@numba.njit(fastmath=True)
def _plain_replicate(
    logistic: bool, n: int, truth: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    k = len(truth)
    X = np.ones((k, n))
    X[1:] = np.random.standard_normal((k - 1, n))
    if not logistic:
        y = truth @ X + np.random.standard_normal(n)
        inverse = np.linalg.inv(X @ X.T)
        beta = inverse @ (X @ y)
        return beta, np.sqrt(np.diag(inverse) * np.sum((y - beta @ X) ** 2) / (n - k))
    y = 1.0 * (np.random.random(n) < 1 / (1 + np.exp(-(truth @ X))))
    beta, information = np.zeros(k), np.eye(k)
    for _ in range(MAX_STEPS):
        mean = 1 / (1 + np.exp(-(beta @ X)))
        information = (X * (mean * (1 - mean))) @ X.T
        step = np.linalg.solve(information, X @ (y - mean))
        beta = beta + step
        if np.abs(step).max() < tolerance:
            break
    return beta, np.sqrt(np.diag(np.linalg.inv(information)))


def plain(task: Task, replicates: int) -> Contender:
    def run() -> tuple[np.ndarray, np.ndarray]:
        with threadpool_limits(1, "blas"):
            return _plain(
                replicates, task.logistic, task.n, task.truth.astype(float), task.tolerance
            )

    return Contender(run, replicates)


@numba.njit(fastmath=True)
def _invert(matrix: np.ndarray) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
    k = len(matrix)
    for j in range(k):
        pivot = 1 / matrix[j, j]
        matrix[j, j] = 1
        for m in range(k):
            matrix[j, m] *= pivot
        for i in range(k):
            if i != j:
                factor = matrix[i, j]
                matrix[i, j] = 0
                for m in range(k):
                    matrix[i, m] -= factor * matrix[j, m]


@numba.njit(fastmath=True)
def _predict(X: np.ndarray, beta: np.ndarray, eta: np.ndarray) -> None:
    eta[:] = 0
    for j in range(X.shape[0]):
        for i in range(X.shape[1]):
            eta[i] += beta[j] * X[j, i]


@numba.njit(fastmath=True)
def _step(X: np.ndarray, w: np.ndarray, r: np.ndarray, cov: np.ndarray, beta: np.ndarray) -> float:
    """Add (X W Xᵀ)⁻¹ X r to beta, leave that inverse in cov, and return the step's size."""
    k, n = X.shape
    score = np.empty(k)
    for j in range(k):
        total = 0.0
        for i in range(n):
            total += X[j, i] * r[i]
        score[j] = total
        for m in range(j + 1):
            total = 0.0
            for i in range(n):
                total += X[j, i] * w[i] * X[m, i]
            cov[j, m] = cov[m, j] = total
    _invert(cov)
    largest = 0.0
    for j in range(k):
        step = 0.0
        for m in range(k):
            step += cov[j, m] * score[m]
        beta[j] += step
        largest = max(largest, abs(step))
    return largest


@numba.njit(parallel=True, fastmath=True)
def _tuned(
    rngs: list, each: int, logistic: bool, n: int, truth: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    k = len(truth)
    params, stderr = np.zeros((len(rngs) * each, k)), np.empty((len(rngs) * each, k))
    for thread in numba.prange(len(rngs)):
        rng = rngs[np.int64(thread)]
        X, cov = np.ones((k, n)), np.empty((k, k))
        y, eta, w, r = np.empty(n), np.empty(n), np.ones(n), np.empty(n)
        for replicate in range(thread * each, (thread + 1) * each):
            beta, variance = params[replicate], 1.0
            X[1:] = rng.standard_normal((k - 1, n))
            _predict(X, truth, eta)
            if logistic:
                for i in range(n):
                    y[i] = rng.random() < 1 / (1 + np.exp(-eta[i]))
                for _ in range(MAX_STEPS):
                    _predict(X, beta, eta)
                    for i in range(n):
                        mean = 1 / (1 + np.exp(-eta[i]))
                        w[i], r[i] = mean * (1 - mean), y[i] - mean
                    if _step(X, w, r, cov, beta) < tolerance:
                        break
            else:
                for i in range(n):
                    y[i] = eta[i] + rng.standard_normal()
                _step(X, w, y, cov, beta)
                _predict(X, beta, eta)
                variance = 0.0
                for i in range(n):
                    variance += (y[i] - eta[i]) ** 2 / (n - k)
            for j in range(k):
                stderr[replicate, j] = np.sqrt(variance * cov[j, j])
    return params, stderr


def tuned(task: Task, replicates: int) -> Contender:
    threads = numba.get_num_threads()
    rngs = numba.typed.List(np.random.default_rng(task.seed).spawn(threads))
    each, truth = replicates // threads, task.truth.astype(float)
    return Contender(
        lambda: _tuned(rngs, each, task.logistic, task.n, truth, task.tolerance), each * threads
    )
