"""Tests and summaries: a t-test study, and for each one call, a batch and a large input."""

import functools
import os
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from estimators import Task, close, rows, statsmodels
from harness import Contender, Row, on_gpu
from scipy import special, stats

import jstat
from jstat import dist, inference

SHIFT = 0.3
SMALL, LARGE = 30, 1_000_000


def t_study(options: Namespace) -> Row:
    """Draw n values and keep the p-value of their t test."""
    n, law = options.n or SMALL, dist.Normal(jnp.asarray(SHIFT, options.dtype))
    replicates = options.replicates or (2**23 if on_gpu() else 1_000_000)

    def run() -> jax.Array:
        methods, key = {"t": jstat.t_test}, jax.random.key(options.seed)
        done = jstat.study(lambda key: law.sample(key, n), methods, key=key, replicates=replicates)
        return done.outcomes["t"].pvalue

    def peers() -> dict[str, Contender]:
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


def _task(ours: Callable[..., Any], peers: dict[str, Callable[..., Any]], draw: Any) -> Task:
    """Functions of the data, each of which returns one array."""
    answers = {name: lambda *data, run=run: [run(*data)] for name, run in peers.items()}
    return Task(draw, lambda *data: (ours(*data),), answers, (SMALL, 0), (LARGE, 0), False)


def _normal(count: int) -> Callable[..., tuple[np.ndarray, ...]]:
    return lambda rng, n, _: tuple(rng.standard_normal((count, n)))


def _test(ours: Callable[..., Any], theirs: str, draw: Callable[..., Any], **options: Any) -> Task:
    peers = {"SciPy": lambda *data: getattr(stats, theirs)(*data, **options).pvalue}
    return _task(lambda *data: ours(*data).pvalue, peers, draw)


def _welch(x: np.ndarray, y: np.ndarray) -> float:
    return statsmodels().stats.ttest_ind(x, y, usevar="unequal")[1]


def _mann_whitney(x: np.ndarray, y: np.ndarray) -> float:
    return stats.mannwhitneyu(x, y, method="exact" if len(x) < 50 else "asymptotic").pvalue


def _variance_ratio(x: np.ndarray, y: np.ndarray) -> float:
    ratio, df = x.var(ddof=1) / y.var(ddof=1), (len(x) - 1, len(y) - 1)
    return 2 * min(stats.f.cdf(ratio, *df), stats.f.sf(ratio, *df))


TASKS = {
    "Welch test": _task(
        lambda x, y: jstat.t_test(x, y).pvalue,
        {
            "SciPy": lambda x, y: stats.ttest_ind(x, y, equal_var=False).pvalue,
            "statsmodels": _welch,
        },
        _normal(2),
    ),
    "variance test": _task(
        lambda x, y: inference.variance_test(x, y).pvalue,
        {"NumPy and SciPy": _variance_ratio},
        _normal(2),
    ),
    "binomial test": _test(
        lambda k, n: inference.binomial_test(k, n, p=0.3),
        "binomtest",
        lambda rng, n, _: (rng.binomial(n, 0.3), n),
        p=0.3,
    ),
    "χ² test": _test(
        inference.chi_squared_test,
        "chi2_contingency",
        lambda rng, n, _: (1.0 * rng.poisson(20, (n // 5, 5)),),
    ),
    "Pearson test": _test(inference.correlation_test, "pearsonr", _normal(2)),
    "Spearman test": _test(
        functools.partial(inference.correlation_test, method="spearman"), "spearmanr", _normal(2)
    ),
    "Mann-Whitney test": _task(
        lambda x, y: inference.mann_whitney_test(x, y).pvalue, {"SciPy": _mann_whitney}, _normal(2)
    ),
    "one-sample KS test": _test(
        functools.partial(inference.ks_test, y=dist.Normal()), "kstest", _normal(1), cdf="norm"
    ),
    "two-sample KS test": _test(inference.ks_test, "ks_2samp", _normal(2)),
    "Benjamini-Hochberg": _task(
        functools.partial(inference.adjust_pvalues, method="benjamini-hochberg"),
        {"SciPy": stats.false_discovery_control},
        lambda rng, n, _: (rng.random(n) ** 8,),
    ),
    "autocovariance": _task(
        inference.autocovariance,
        {"statsmodels": lambda y: statsmodels().tsa.acovf(y)},
        _normal(1),
    ),
}


def planning(options: Namespace) -> Row:
    def peers() -> dict[str, Contender]:
        from statsmodels.stats.power import TTestIndPower

        return {"statsmodels": Contender(lambda: TTestIndPower().solve_power(0.5, None, 0.05, 0.8))}

    effect = np.asarray(0.5, options.dtype)
    ours = Contender(lambda: inference.sample_size(effect, 0.8, test="two-sample t"))
    return Row("two-sample t", ours, peers, lambda a, b: close([a], [b]))


ROWS = {
    "t-test study": t_study,
    "sample size, eager": planning,
    **rows(TASKS),
}
