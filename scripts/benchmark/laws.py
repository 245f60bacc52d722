"""Samplers inside `replicate` against NumPy's, and tails and quantiles against SciPy's."""

import functools
import os
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from harness import Contender, Row

import jstat
from jstat import dist

DRAWS, POINTS = 2**23, 20_000
CHANCES, COV = np.array([0.1, 0.2, 0.3, 0.25, 0.15]), np.eye(3) + 1


def _complex_normal(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    return rng.normal(0, 0.5**0.5, (*size, 2)).view(complex)[..., 0]


def _numpy(name: str, *params: Any, **options: Any) -> Callable[..., np.ndarray]:
    return lambda rng, size: getattr(rng, name)(*params, size=size, **options)


SAMPLERS: dict[str, tuple[dist.Law, Callable[..., np.ndarray]]] = {
    "uniform": (dist.Uniform(1, 3), _numpy("uniform", 1, 3)),
    "normal": (dist.Normal(1, 2), _numpy("normal", 1, 2)),
    "exponential": (dist.Exponential(2), _numpy("exponential", 2)),
    "Laplace": (dist.Laplace(1, 2), _numpy("laplace", 1, 2)),
    "log-normal": (dist.LogNormal(0, 0.5), _numpy("lognormal", 0, 0.5)),
    "Weibull": (dist.Weibull(1.5), _numpy("weibull", 1.5)),
    "gamma(2)": (dist.Gamma(2, 3), _numpy("gamma", 2, 3)),
    "gamma(0.5)": (dist.Gamma(0.5, 3), _numpy("gamma", 0.5, 3)),
    "χ²": (dist.ChiSquared(7), _numpy("chisquare", 7)),
    "Maxwell": (dist.Maxwell(1), lambda rng, size: np.sqrt(rng.chisquare(3, size))),
    "beta": (dist.Beta(2, 3), _numpy("beta", 2, 3)),
    "t": (dist.StudentT(5), _numpy("standard_t", 5)),
    "F": (dist.F(4, 12), _numpy("f", 4, 12)),
    "noncentral χ²": (dist.ChiSquared(3, nc=2), _numpy("noncentral_chisquare", 3, 2)),
    "noncentral F": (dist.F(3, 12, nc=2), _numpy("noncentral_f", 3, 12, 2)),
    "Bernoulli": (dist.Bernoulli(0.3), _numpy("binomial", 1, 0.3)),
    "binomial(10)": (dist.Binomial(10, 0.3), _numpy("binomial", 10, 0.3)),
    "binomial(1000)": (dist.Binomial(1000, 0.3), _numpy("binomial", 1000, 0.3)),
    "Poisson(3)": (dist.Poisson(3), _numpy("poisson", 3)),
    "Poisson(300)": (dist.Poisson(300), _numpy("poisson", 300)),
    "negative binomial": (dist.NegativeBinomial(8, 2), _numpy("negative_binomial", 2, 0.2)),
    "categorical": (dist.Categorical(CHANCES), _numpy("choice", 5, p=CHANCES)),
    "multivariate normal": (
        dist.MultivariateNormal(np.ones(3), COV),
        _numpy("multivariate_normal", np.ones(3), COV, method="cholesky"),
    ),
    "complex normal": (dist.ComplexNormal(0, 1), _complex_normal),
}
# The law, and the name and parameters of SciPy's.
TAILS = {
    "t": (dist.StudentT(29), "t", (29,)),
    "χ²": (dist.ChiSquared(7), "chi2", (7,)),
    "F": (dist.F(4, 12), "f", (4, 12)),
    "noncentral t": (dist.StudentT(29, nc=2), "nct", (29, 2)),
}


def _in_dtype(law: dist.Law, options: Namespace) -> dist.Law:
    return jax.tree.map(lambda leaf: np.asarray(leaf, options.dtype), law)


def sampler(name: str, options: Namespace) -> Row:
    """The mean of each replicate's draws. Times are per draw."""
    (law, numpy), n = SAMPLERS[name], options.n or 100
    law, replicates = _in_dtype(law, options), options.replicates or max(DRAWS // n, 64)
    block = max(2**15 // n, 1)  # replicates that stay in the cache
    blocks = -(-replicates // block)

    def mean(key: jax.Array) -> jax.Array:
        return law.sample(key, n).mean(0)

    def share(rng: np.random.Generator, count: int) -> list[np.ndarray]:
        return [numpy(rng, (block, n)).mean(1) for _ in range(count)]

    cores = os.cpu_count() or 1
    each = -(-blocks // cores)

    def threaded() -> np.ndarray:
        with ThreadPoolExecutor(cores) as pool:
            generators = np.random.default_rng(options.seed).spawn(cores)
            shares = pool.map(share, generators, [each] * cores)
            return np.concatenate([means for part in shares for means in part])

    def agree(ours: Any, theirs: Any) -> bool:
        error = np.hypot(*(np.std(v, 0) / len(v) ** 0.5 for v in (ours, theirs)))
        return bool(np.all(abs(np.mean(ours, 0) - np.mean(theirs, 0)) < 5 * error))

    ours = functools.partial(jstat.replicate, mean, jax.random.key(options.seed), replicates)
    peer = Contender(threaded, cores * each * block * n)
    return Row(
        f"n={n:,}", Contender(ours, replicates * n), lambda: {"NumPy, a thread a core": peer}, agree
    )


def tail(name: str, method: str, options: Namespace) -> Row:
    """One call on an array. Times are per point."""
    from scipy import stats

    (law, family, params), n = TAILS[name], options.n or POINTS
    law, oracle = _in_dtype(law, options), getattr(stats, family)(*params)
    p = np.random.default_rng(options.seed).uniform(1e-4, 0.45, n)
    x = (p if method == "isf" else oracle.isf(p)).astype(options.dtype)
    tolerance = 1e-8 if options.dtype == "float64" else 1e-4
    return Row(
        f"{n:,} points",
        Contender(functools.partial(getattr(law, method), x), n),
        lambda: {"SciPy": Contender(functools.partial(getattr(oracle, method), x), n)},
        lambda ours, theirs: np.allclose(ours, theirs, rtol=tolerance, atol=0),
    )


ROWS = {
    **{f"{name} draw": functools.partial(sampler, name) for name in SAMPLERS},
    **{
        f"{name} {what}": functools.partial(tail, name, method)
        for name in TAILS
        for what, method in (("tail", "sf"), ("quantile", "isf"))
    },
}
