"""Each univariate law beside SciPy's, and a cheap way to compile what a test calls once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from conftest import QUICK
from jstat import dist

NAN, INF = np.nan, np.inf


def once(fn, *args):
    """`fn(*args)` as NumPy arrays, from one program that is compiled with few optimizations."""
    options = QUICK | {"xla_disable_hlo_passes": "constant_folding,cpu-parallel-task-assigner"}
    return jax.device_get(jax.jit(fn, compiler_options=options)(*args))


class Case(NamedTuple):
    """Rows of parameters: ordinary, invalid, and extreme ones for the sampler."""

    law: Callable
    oracle: Callable
    valid: list
    invalid: list
    extreme: tuple = ()


def log_prob(oracle, x):
    return oracle.logpdf(x) if hasattr(oracle, "logpdf") else oracle.logpmf(x)


CASES = {
    "Normal": Case(dist.Normal, stats.norm, [(1.5, 2)], [(0, 0), (0, -1), (NAN, 1)]),
    "Laplace": Case(dist.Laplace, stats.laplace, [(1, 2)], [(0, 0), (INF, 1)]),
    "Uniform": Case(
        dist.Uniform, lambda a, b: stats.uniform(a, b - a), [(-1, 3)], [(1, 1), (2, 1), (0, INF)]
    ),
    "LogNormal": Case(
        lambda mu, sigma: dist.LogNormal(mu, sigma, shift=-1),
        lambda mu, sigma: stats.lognorm(sigma, -1, np.exp(mu)),
        [(0.5, 0.7)],
        [(0, 0), (NAN, 1)],
    ),
    "Weibull": Case(
        dist.Weibull,
        lambda k, s: stats.weibull_min(k, scale=s),
        [(1.7, 2), (0.6, 1), (1, 3), (12, 1e3)],
        [(0, 1), (1, -1)],
        [(0.15, 1), (1e3, 1)],
    ),
    "Exponential": Case(dist.Exponential, lambda s: stats.expon(scale=s), [(3,)], [(0,), (INF,)]),
    "Gamma": Case(
        dist.Gamma,
        lambda a, b: stats.gamma(a, scale=b),
        [(0.4, 3), (1, 2), (25, 0.1)],
        [(0, 1), (1, -1), (INF, 1)],
        [(0.1, 2), (0.9, 2), (1e7, 2)],
    ),
    "ChiSquared": Case(dist.ChiSquared, stats.chi2, [(3,)], [(0,), (NAN,)]),
    "Maxwell": Case(dist.Maxwell, lambda s: stats.maxwell(scale=s), [(2,)], [(-1,)]),
    "Beta": Case(
        dist.Beta,
        stats.beta,
        [(2, 0.7), (1, 3), (400, 0.8)],
        [(0, 1), (1, INF)],
        [(0.1, 5), (1e6, 3e6), (0.3, 1e7)],
    ),
    "F": Case(dist.F, stats.f, [(3, 10), (2, 4.5)], [(0, 1), (1, -1)], [(0.5, 0.5), (1e6, 1e7)]),
    "StudentT": Case(
        lambda df, loc, scale: dist.StudentT(df, loc=loc, scale=scale),
        stats.t,
        [(4.5, 1, 2)],
        [(0, 0, 1), (NAN, 0, 1), (3, 0, 0)],
        [(0.3, 0, 1), (1, 0, 1), (1e9, 0, 1), (INF, 0, 1)],
    ),
    "noncentral ChiSquared": Case(
        lambda df, nc: dist.ChiSquared(df, nc=nc),
        stats.ncx2,
        [(3, 2)],
        [(3, -1), (0, 1)],
        [(0.5, 3), (0.5, 60), (1, 4), (1.5, 0), (2, 1e5)],
    ),
    "noncentral F": Case(
        lambda m, n, nc: dist.F(m, n, nc=nc),
        stats.ncf,
        [(3, 12, 2.5)],
        [(3, 12, -1)],
        [(0.7, 1, 300)],
    ),
    "noncentral StudentT": Case(
        lambda df, nc: dist.StudentT(df, nc=nc),
        stats.nct,
        [(6, 1.2)],
        [(0, 1), (3, INF)],
        [(1, -30)],
    ),
    "Bernoulli": Case(dist.Bernoulli, stats.bernoulli, [(0.35,)], [(-0.1,), (1.1,)], [(1e-3,)]),
    "Bernoulli by logits": Case(
        lambda z: dist.Bernoulli(logits=z),
        lambda z: stats.bernoulli(special.expit(z)),
        [(1.2,)],
        [(NAN,)],
    ),
    "Binomial": Case(
        dist.Binomial,
        stats.binom,
        [(12, 0.3), (1000, 0.4)],
        [(2.5, 0.5), (-1, 0.5), (3, 1.1)],
        [(20, 0.5), (19, 0.52), (1e8, 1e-6), (1e9, 3e-9), (1e4, 0.999), (1e7, 0.5)],
    ),
    "Binomial by logits": Case(
        lambda z: dist.Binomial(12, logits=z),
        lambda z: stats.binom(12, special.expit(z)),
        [(-0.7,)],
        [(NAN,)],
    ),
    "Poisson": Case(
        dist.Poisson,
        stats.poisson,
        [(3.5,), (400,)],
        [(-1,), (NAN,), (INF,)],
        [(0.01,), (9.99,), (10,), (1e6 + 0.5,)],
    ),
    "NegativeBinomial": Case(
        dist.NegativeBinomial,
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
        [(4, 2), (300, 0.4), (20, 90)],
        [(-1, 1), (1, 0), (INF, 1)],
        [(5, 0.01), (1e5, 1e7)],
    ),
}


def each(*names, apart_from=()):
    names = [name for name in names or CASES if name not in apart_from]
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


def information(make, params):
    """The Fisher information of the law `make(params)`, from its `whiten`."""
    rows = jax.vmap(lambda v: dist.Law.whiten(*jax.jvp(make, (params,), (v,))))(
        jnp.eye(len(params), dtype=params.dtype)
    )
    return rows @ rows.T
