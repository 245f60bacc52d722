"""A whole study of maximum likelihood for the gamma law, with standard errors.

The peers know the law. They solve one equation in its sufficient statistics.
"""

import functools
import math
import os
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from harness import Contender, Row, on_gpu
from studies import same_means

import jstat
from jstat import dist

SHAPE, SCALE, STEPS = 2.0, 3.0, 3


def _solve(xp: Any, digamma: Any, trigamma: Any, mean: Any, gap: Any, n: int) -> tuple[Any, ...]:
    """The shape, the scale and their standard errors, from the mean and log(mean) − mean log."""
    a = (3 - gap + xp.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(STEPS):
        a = a / (1 - (xp.log(a) - digamma(a) - gap) / (a * trigamma(a) - 1))
    b, curvature = mean / a, trigamma(a)
    spread = n * (a * curvature - 1)
    return a, b, xp.sqrt(a / spread), b * xp.sqrt(curvature / spread)


def _split(found: Any) -> tuple[Any, Any]:
    return found[:, :2], found[:, 2:]


def _numba(n: int, replicates: int, seed: int) -> dict[str, Contender]:
    import numba

    @numba.njit(fastmath=True)
    def polygammas(a: float) -> tuple[float, float]:
        first = second = 0.0
        while a < 10:
            first, second, a = first - 1 / a, second + 1 / a**2, a + 1
        r = 1 / a**2
        first += math.log(a) - 0.5 / a - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))
        return first, second + r / 2 + (1 + r * (1 / 6 - r * (1 / 30 - r / 42))) / a

    @numba.njit(fastmath=True)
    def fit(y: np.ndarray, out: np.ndarray) -> None:
        mean = y.mean()
        gap = math.log(mean) - np.log(y).mean()
        a = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(STEPS):
            first, second = polygammas(a)
            a /= 1 - (math.log(a) - first - gap) / (a * second - 1)
        second = polygammas(a)[1]
        spread = len(y) * (a * second - 1)
        out[:] = a, mean / a, math.sqrt(a / spread), mean / a * math.sqrt(second / spread)

    @numba.njit(parallel=True, fastmath=True)
    def plain() -> np.ndarray:
        found = np.empty((replicates, 4))
        for i in numba.prange(replicates):
            fit(np.random.gamma(SHAPE, SCALE, n), found[i])
        return found

    @numba.njit(parallel=True, fastmath=True)
    def tuned(rngs: list) -> np.ndarray:
        found = np.empty((replicates, 4))
        for thread in numba.prange(len(rngs)):
            rng = rngs[np.int64(thread)]
            for i in range(
                thread * replicates // len(rngs), (thread + 1) * replicates // len(rngs)
            ):
                fit(rng.gamma(SHAPE, SCALE, n), found[i])
        return found

    rngs = numba.typed.List(np.random.default_rng(seed).spawn(numba.get_num_threads()))
    return {
        "numba, tuned": Contender(lambda: _split(tuned(rngs)), replicates),
        "numba, plain": Contender(lambda: _split(plain()), replicates),
    }


def _batched_numpy(n: int, replicates: int, seed: int) -> Contender:
    from scipy import special

    batch = max(2**17 // n, 1)
    batches = max(replicates // batch, 1)

    def fit(i: int) -> np.ndarray:
        y = np.random.default_rng([seed, i]).gamma(SHAPE, SCALE, (batch, n))
        mean = y.mean(axis=1)
        gap = np.log(mean) - np.log(y).mean(axis=1)
        return np.stack(
            _solve(np, special.digamma, functools.partial(special.zeta, 2), mean, gap, n), 1
        )

    def run() -> tuple[np.ndarray, np.ndarray]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return _split(np.concatenate(list(pool.map(fit, range(batches)))))

    return Contender(run, batch * batches)


def _plain_vmap(n: int, replicates: int, seed: int, dtype: str) -> Contender:
    jnp, special = jax.numpy, jax.scipy.special

    def one(key: jax.Array) -> jax.Array:
        y = SCALE * jax.random.gamma(key, SHAPE, (n,), dtype)
        gap = jnp.log(y.mean()) - jnp.log(y).mean()
        trigamma = functools.partial(special.polygamma, 1)
        return jnp.stack(_solve(jnp, special.digamma, trigamma, y.mean(), gap, n))

    run = jax.jit(lambda key: _split(jax.vmap(one)(jax.random.split(key, replicates))))
    return Contender(lambda: run(jax.random.key(seed)), replicates)


def study(options: Namespace) -> Row:
    n, replicates = options.n or 100, options.replicates or (2**21 if on_gpu() else 200_000)
    truth = np.array([SHAPE, SCALE], options.dtype)

    def model(p: Any) -> dist.Law:
        return dist.Gamma(p[0], p[1])

    def run() -> tuple[jax.Array, jax.Array]:
        done = jstat.study(
            lambda key: model(truth).sample(key, n),
            {"fit": lambda y: jstat.mle(model, y, truth)},
            key=jax.random.key(options.seed),
            replicates=replicates,
            truth=truth,
        )
        return done.outcomes["fit"].estimates, done.outcomes["fit"].stderr

    def peers() -> dict[str, Contender]:
        few = replicates // (8 if on_gpu() else 100)
        found = {"plain `jax.vmap`": _plain_vmap(n, few, options.seed, options.dtype)}
        if on_gpu():
            return found
        numpy = {"batched NumPy": _batched_numpy(n, replicates, options.seed)}
        return _numba(n, replicates, options.seed) | numpy | found

    return Row(f"n={n}", Contender(run, replicates), peers, same_means)


ROWS = {"gamma ML study": study}
