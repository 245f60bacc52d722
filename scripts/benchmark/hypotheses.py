"""Tests and summaries: a t-test study, and for each one call, a batch and a large input."""

import functools
import importlib
import os
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from harness import Contender, Row, on_gpu

import jstat
from jstat import dist, inference

SHIFT = 0.3
SMALL, LARGE, BATCH = 30, 1_000_000, 1000


def t_study(options: Namespace) -> Row:
    """Draw n values and keep the p-value of their t test."""
    n, law = options.n or SMALL, dist.Normal(jnp.asarray(SHIFT, options.dtype))
    replicates = options.replicates or (2**23 if on_gpu() else 1_000_000)

    def run() -> jax.Array:
        methods, key = {"t": jstat.t_test}, jax.random.key(options.seed)
        done = jstat.study(lambda key: law.sample(key, n), methods, key=key, replicates=replicates)
        return done.outcomes["t"].pvalue

    def peers() -> dict[str, Contender]:
        from scipy import special, stats

        def draws(seed: int, count: int) -> np.ndarray:
            rng = np.random.default_rng([options.seed, seed])
            return SHIFT + rng.standard_normal((count, n), options.dtype)

        def batch(seed: int) -> np.ndarray:
            y = draws(seed, 2000)
            t = y.mean(axis=1) / y.std(axis=1, ddof=1) * n**0.5
            return 2 * special.stdtr(n - 1, -np.abs(t))

        def batched() -> np.ndarray:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return np.concatenate(list(pool.map(batch, range(100))))

        found = {
            "batched NumPy and SciPy": Contender(batched, 200_000),
            "SciPy loop": Contender(
                lambda: np.array([stats.ttest_1samp(y, 0).pvalue for y in draws(0, 500)]), 500
            ),
        }
        if on_gpu():
            return found
        import numba_t_test

        return {
            "numba, tuned": numba_t_test.tuned(n, SHIFT, replicates, options.seed),
            "numba, plain": numba_t_test.plain(n, SHIFT, replicates),
            **found,
        }

    def agree(ours: Any, theirs: Any) -> bool:
        error = np.sqrt(np.var(ours) / len(ours) + np.var(theirs) / len(theirs))
        return bool(abs(np.mean(ours) - np.mean(theirs)) < 5 * error)

    return Row(f"n={n}", Contender(run, replicates), peers, agree)


class Pair(NamedTuple):
    """jstat's function and the peers', of data whose last axes `draw(rng, *batch, n)` gives."""

    ours: Callable[..., Any]
    peers: Callable[[], dict[str, Callable[..., Any]]]
    draw: Callable[..., tuple[np.ndarray, ...]]


def _normal(count: int) -> Callable[..., tuple[np.ndarray, ...]]:
    return lambda rng, *shape: tuple(rng.standard_normal((count, *shape)))


def _test(ours: Callable[..., Any], theirs: str, draw: Callable[..., Any], **options: Any) -> Pair:
    def peers() -> dict[str, Callable[..., Any]]:
        from scipy import stats

        return {"SciPy": lambda *data: getattr(stats, theirs)(*data, **options).pvalue}

    return Pair(lambda *data: ours(*data).pvalue, peers, draw)


def _t_peers() -> dict[str, Callable[..., Any]]:
    from scipy import stats
    from statsmodels.stats.weightstats import ttest_ind

    return {
        "SciPy": lambda x, y: stats.ttest_ind(x, y, equal_var=False).pvalue,
        "statsmodels": lambda x, y: ttest_ind(x, y, usevar="unequal")[1],
    }


def _rank_peers() -> dict[str, Callable[..., Any]]:
    from scipy import stats

    def run(x: np.ndarray, y: np.ndarray) -> float:
        return stats.mannwhitneyu(x, y, method="exact" if len(x) < 50 else "asymptotic").pvalue

    return {"SciPy": run}


def _variance_peers() -> dict[str, Callable[..., Any]]:
    from scipy import stats

    def run(x: np.ndarray, y: np.ndarray) -> float:
        ratio, df = x.var(ddof=1) / y.var(ddof=1), (len(x) - 1, len(y) - 1)
        return 2 * min(stats.f.cdf(ratio, *df), stats.f.sf(ratio, *df))

    return {"NumPy and SciPy": run}


def _peer(label: str, module: str, function: str) -> Callable[[], dict[str, Any]]:
    return lambda: {label: getattr(importlib.import_module(module), function)}


PAIRS = {
    "Welch test": Pair(lambda x, y: jstat.t_test(x, y).pvalue, _t_peers, _normal(2)),
    "variance test": Pair(
        lambda x, y: inference.variance_test(x, y).pvalue, _variance_peers, _normal(2)
    ),
    "binomial test": _test(
        lambda k, n: inference.binomial_test(k, n, p=0.3),
        "binomtest",
        lambda rng, *shape: (
            rng.binomial(shape[-1], 0.3, shape[:-1]),
            np.full(shape[:-1], shape[-1]),
        ),
        p=0.3,
    ),
    "χ² test": _test(
        inference.chi_squared_test,
        "chi2_contingency",
        lambda rng, *shape: (1.0 * rng.poisson(20, (*shape[:-1], shape[-1] // 5, 5)),),
    ),
    "Pearson test": _test(inference.correlation_test, "pearsonr", _normal(2)),
    "Spearman test": _test(
        functools.partial(inference.correlation_test, method="spearman"), "spearmanr", _normal(2)
    ),
    "Mann-Whitney test": Pair(
        lambda x, y: inference.mann_whitney_test(x, y).pvalue, _rank_peers, _normal(2)
    ),
    "one-sample KS test": _test(
        functools.partial(inference.ks_test, y=dist.Normal()), "kstest", _normal(1), cdf="norm"
    ),
    "two-sample KS test": _test(inference.ks_test, "ks_2samp", _normal(2)),
    "Benjamini-Hochberg": Pair(
        functools.partial(inference.adjust_pvalues, method="benjamini-hochberg"),
        _peer("SciPy", "scipy.stats", "false_discovery_control"),
        lambda rng, *shape: (rng.random(shape) ** 8,),
    ),
    "autocovariance": Pair(
        inference.autocovariance,
        _peer("statsmodels", "statsmodels.tsa.stattools", "acovf"),
        _normal(1),
    ),
}


def _close(ours: Any, theirs: Any) -> bool:
    tolerance = 1e-6 if ours.dtype == np.float64 else 1e-2
    return np.allclose(
        ours[: len(theirs)] if ours.ndim else ours, theirs, tolerance, tolerance / 100
    )


def _data(name: str, options: Namespace, *shape: int) -> list[Any]:
    data = PAIRS[name].draw(np.random.default_rng(options.seed), *shape)
    return [v.astype(options.dtype) if v.dtype == float else v[()] for v in map(np.asarray, data)]


def single(name: str, size: int, options: Namespace) -> Row:
    n, pair = options.n or size, PAIRS[name]
    data = _data(name, options, n)

    def peers() -> dict[str, Contender]:
        return {k: Contender(functools.partial(run, *data)) for k, run in pair.peers().items()}

    return Row(f"n={n:,}", Contender(lambda: pair.ours(*data)), peers, _close)


def batch(name: str, options: Namespace) -> Row:
    n, pair, few = options.n or SMALL, PAIRS[name], 20
    data, mapped = _data(name, options, BATCH, n), jax.jit(jax.vmap(pair.ours))

    def loop(run: Callable[..., Any]) -> Contender:
        return Contender(lambda: np.array(list(map(run, *(v[:few] for v in data)))), few)

    def peers() -> dict[str, Contender]:
        return {f"{peer} loop": loop(run) for peer, run in pair.peers().items()}

    return Row(f"n={n:,}", Contender(lambda: mapped(*data), BATCH), peers, _close)


def planning(options: Namespace) -> Row:
    def peers() -> dict[str, Contender]:
        from statsmodels.stats.power import TTestIndPower

        return {"statsmodels": Contender(lambda: TTestIndPower().solve_power(0.5, None, 0.05, 0.8))}

    effect = np.asarray(0.5, options.dtype)
    ours = Contender(lambda: inference.sample_size(effect, 0.8, test="two-sample t"))
    return Row("two-sample t", ours, peers, _close)


ROWS = {
    "t-test study": t_study,
    **{f"eager {name}": functools.partial(single, name, SMALL) for name in PAIRS},
    "eager sample size": planning,
    **{f"{name}, 1,000 under `vmap`": functools.partial(batch, name) for name in PAIRS},
    **{f"large {name}": functools.partial(single, name, LARGE) for name in PAIRS},
}
