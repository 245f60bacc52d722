"""The studies as one would write them without jstat. Each returns estimates and standard errors.

The logistic fits start at zero and take Newton steps until the last is below √eps, as jstat does.
They make no check for rank or separation.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from harness import Contender

MAX_STEPS = 25


class Task(NamedTuple):
    logistic: bool
    n: int
    truth: np.ndarray
    seed: int

    @property
    def tolerance(self) -> float:
        return float(np.finfo(self.truth.dtype).eps) ** 0.5


def _numpy_data(task: Task, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.ones((count, task.n, len(task.truth)), task.truth.dtype)
    X[..., 1:] = rng.standard_normal(X[..., 1:].shape, X.dtype)
    eta = X @ task.truth
    if task.logistic:
        return X, (rng.random(eta.shape, X.dtype) < 1 / (1 + np.exp(-eta))).astype(X.dtype)
    return X, eta + rng.standard_normal(eta.shape, X.dtype)


def _batched_fit(xp: Any, task: Task, X: Any, y: Any) -> tuple[Any, Any]:
    """A batch of fits, in NumPy or PyTorch."""
    y = y[..., None]
    if task.logistic:
        beta = xp.zeros_like(X[:, :1].mT)
        for _ in range(MAX_STEPS):
            mean = 1 / (1 + xp.exp(-(X @ beta)))
            information = X.mT @ (X * (mean * (1 - mean)))
            step = xp.linalg.solve(information, X.mT @ (y - mean))
            beta = beta + step
            if abs(step).max() < task.tolerance:
                break
        cov = xp.linalg.inv(information)
    else:
        inverse = xp.linalg.inv(X.mT @ X)
        beta = inverse @ (X.mT @ y)
        residual = y - X @ beta
        cov = inverse * (residual.mT @ residual) / (task.n - len(task.truth))
    return beta[..., 0], xp.sqrt(xp.linalg.diagonal(cov))


def batched_numpy(task: Task, replicates: int) -> Contender:
    """Batches that fit the cache, on one thread for each core."""
    from threadpoolctl import threadpool_limits

    batch = max(2**17 // (task.n * len(task.truth)), 1)
    batches = max(replicates // batch, 1)

    def fit(i: int) -> tuple[np.ndarray, np.ndarray]:
        return _batched_fit(
            np, task, *_numpy_data(task, np.random.default_rng([task.seed, i]), batch)
        )

    def run() -> list[np.ndarray]:
        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            return [
                np.concatenate(part) for part in zip(*pool.map(fit, range(batches)), strict=True)
            ]

    return Contender(run, batch * batches)


def batched_torch(task: Task, replicates: int, batch: int) -> Contender:
    import torch

    truth = torch.tensor(task.truth, device="cuda")
    batches = max(replicates // batch, 1)

    def fit() -> tuple[Any, Any]:
        X = torch.randn(batch, task.n, len(truth), dtype=truth.dtype, device="cuda")
        X[..., 0] = 1
        eta = X @ truth
        y = torch.bernoulli(torch.sigmoid(eta)) if task.logistic else eta + torch.randn_like(eta)
        return _batched_fit(torch, task, X, y)

    def run() -> list[Any]:
        torch.manual_seed(task.seed)
        parts = [torch.cat(part) for part in zip(*(fit() for _ in range(batches)), strict=True)]
        torch.cuda.synchronize()
        return parts

    return Contender(run, batch * batches)


def plain_vmap(task: Task, replicates: int, batch: int) -> Contender:
    """The textbook algorithm on JAX's own samplers and solvers."""
    truth, dtype = jnp.asarray(task.truth), task.truth.dtype

    def one(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        first, second = jax.random.split(key)
        X = jax.random.normal(first, (task.n, len(truth) - 1), dtype)
        X = jnp.column_stack([jnp.ones(task.n, dtype), X])
        if not task.logistic:
            y = X @ truth + jax.random.normal(second, (task.n,), dtype)
            inverse = jnp.linalg.inv(X.T @ X)
            beta = inverse @ (X.T @ y)
            variance = jnp.sum((y - X @ beta) ** 2) / (task.n - len(truth))
            return beta, jnp.sqrt(variance * jnp.diag(inverse))
        y = jax.random.bernoulli(second, jax.nn.sigmoid(X @ truth)).astype(dtype)

        def newton(state: tuple[Any, ...]) -> tuple[Any, ...]:
            beta, _, _, steps = state
            mean = jax.nn.sigmoid(X @ beta)
            information = (X.T * (mean * (1 - mean))) @ X
            step = jnp.linalg.solve(information, X.T @ (y - mean))
            return beta + step, information, jnp.abs(step).max(), steps + 1

        start = jnp.zeros_like(truth), jnp.eye(len(truth), dtype=dtype), jnp.ones((), dtype), 0
        beta, information, _, _ = jax.lax.while_loop(
            lambda state: (state[2] >= task.tolerance) & (state[3] < MAX_STEPS), newton, start
        )
        return beta, jnp.sqrt(jnp.diag(jnp.linalg.inv(information)))

    fit = jax.jit(lambda key: jax.vmap(one)(jax.random.split(key, batch)))
    keys = list(jax.random.split(jax.random.key(task.seed), max(replicates // batch, 1)))

    def run() -> list[jax.Array]:
        with jax.default_matmul_precision("highest"):
            return [jnp.concatenate(part) for part in zip(*map(fit, keys), strict=True)]

    return Contender(run, batch * len(keys))


def statsmodels_loop(task: Task, replicates: int) -> Contender:
    """One process, as such a loop is usually run."""
    import statsmodels.api as sm

    def run() -> tuple[np.ndarray, np.ndarray]:
        data = zip(*_numpy_data(task, np.random.default_rng(task.seed), replicates), strict=True)
        fits = [
            sm.Logit(y, X).fit(disp=0) if task.logistic else sm.OLS(y, X).fit() for X, y in data
        ]
        return np.array([fit.params for fit in fits]), np.array([fit.bse for fit in fits])

    return Contender(run, replicates)
