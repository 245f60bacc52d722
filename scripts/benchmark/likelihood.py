"""Estimators for a model or a loss: one eager call, a batch, a large fit and its gradient."""

import functools
from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from fits import close
from harness import Contender, Row
from scipy import optimize, special, stats

import jstat
from jstat import dist, inference

_PEER_FITS = 10


class Task(NamedTuple):
    """A function of one sample, by jstat and by each peer. Each returns a vector."""

    ours: Callable[[Any], jax.Array]
    peers: dict[str, Callable[[np.ndarray], Any]]


def _gamma(p: Any) -> dist.Law:
    return dist.Gamma(p[0], p[1])


def _generic(y: np.ndarray) -> np.ndarray:
    from statsmodels.base.model import GenericLikelihoodModel

    class Gamma(GenericLikelihoodModel):
        def loglikeobs(self, params: np.ndarray) -> np.ndarray:
            return stats.gamma.logpdf(self.endog, params[0], scale=params[1])

    return Gamma(y).fit([1.0, 1.0], method="newton", disp=0).params


def _censored(y: Any) -> jax.Array:
    return jstat.mle(
        lambda p: dist.Weibull(*p), jnp.minimum(y, 9), [1.0, 5.0], censored=y > 9
    ).params


def _scipy_censored(y: np.ndarray) -> tuple[float, float]:
    data = stats.CensoredData.right_censored(np.minimum(y, 9), y > 9)
    tight = functools.partial(optimize.fmin, xtol=1e-7, ftol=np.inf)
    return stats.weibull_min.fit(data, 1.0, scale=5.0, floc=0, optimizer=tight)[::2]


def _huber(y: Any) -> jax.Array:
    return inference.m_estimate(lambda m, y: optax.huber_loss(y - m, delta=4.0), y, 5.0).params


def _scipy_huber(y: np.ndarray) -> np.ndarray:
    return optimize.brentq(lambda m: np.clip(y - m, -4, 4).sum(), y.min(), y.max(), xtol=1e-8)


def _scipy_robust(y: np.ndarray) -> np.ndarray:
    slope = np.ones((len(y), 1))
    return optimize.least_squares(
        lambda m: m - y, 5.0, lambda _: slope, loss="huber", f_scale=4, ftol=None
    ).x


def _scipy_profile(y: np.ndarray) -> list[float]:
    """The shape's interval alone, with the scale profiled out by hand."""
    mean, logs, peak = y.mean(), np.log(y).mean(), stats.gamma.fit(y, floc=0)[0]

    def loglik(a: float) -> float:
        return len(y) * ((a - 1) * logs - a - a * np.log(mean / a) - special.gammaln(a))

    mark = loglik(peak) - special.ndtri(0.975) ** 2 / 2
    return [optimize.brentq(lambda a: loglik(a) - mark, peak, end) for end in (1e-3, 1e3)]


def _scipy_moments(y: np.ndarray) -> tuple[float, float]:
    return stats.gamma.fit(y, floc=0, method="MM")[::2]


_SCIPY_GAMMA = {"SciPy's gamma-only solver, no errors": lambda y: stats.gamma.fit(y, floc=0)[::2]}

TASKS = {
    "gamma `mle`": Task(
        lambda y: jstat.mle(_gamma, y, [1.0, 1.0]).params,
        {"statsmodels, generic ML": _generic} | _SCIPY_GAMMA,
    ),
    "gamma `fit_law`": Task(
        lambda y: _listed(inference.fit_law(dist.Gamma, y).params), _SCIPY_GAMMA
    ),
    "censored Weibull `mle`": Task(_censored, {"SciPy, no errors": _scipy_censored}),
    "Huber `m_estimate`": Task(
        _huber,
        {"SciPy's `least_squares`, no errors": _scipy_robust, "`brentq`, by hand": _scipy_huber},
    ),
    "gamma `method_of_moments`": Task(
        lambda y: inference.method_of_moments(_gamma, y, [1.0, 1.0]).params,
        {"SciPy, no errors": _scipy_moments},
    ),
    "gamma `profile_intervals`": Task(
        lambda y: inference.profile_intervals(_gamma, y, [1.0, 1.0]).intervals[0],
        {"SciPy, by hand, one parameter": _scipy_profile},
    ),
}


def _listed(params: dict[str, jax.Array]) -> list[jax.Array]:
    return [params["shape"], params["scale"]]


def _sample(options: Namespace, n: int, *batch: int) -> np.ndarray:
    shape = (*batch, options.n or n)
    return np.random.default_rng(options.seed).gamma(2, 3, shape).astype(options.dtype)


def _agree(ours: Any, theirs: Any) -> bool:
    return close([np.ravel(ours)[: np.size(theirs)]], [np.ravel(theirs)])


def single(task: Task, n: int, options: Namespace) -> Row:
    y = _sample(options, n)
    peers = {name: Contender(functools.partial(fit, y)) for name, fit in task.peers.items()}
    return Row(f"n={len(y):,}", Contender(lambda: task.ours(y)), lambda: peers, _agree)


def batch(task: Task, options: Namespace) -> Row:
    y, fits = _sample(options, 100, 1000), jax.jit(jax.vmap(lambda y: jnp.array(task.ours(y))))
    peers = {
        name: Contender(lambda fit=fit: [*map(fit, y[:_PEER_FITS])], _PEER_FITS)
        for name, fit in task.peers.items()
    }
    return Row(f"n={y.shape[1]}", Contender(lambda: fits(y), len(y)), lambda: peers, _agree)


def gradient(task: Task, options: Namespace) -> Row:
    y = jnp.asarray(_sample(options, 100_000))

    def first(y: jax.Array) -> jax.Array:
        return jnp.array(task.ours(y)).ravel()[0]

    both, alone = jax.jit(jax.value_and_grad(first)), jax.jit(first)
    peers = {"the fit alone": Contender(lambda: alone(y))}
    return Row(
        f"n={len(y):,}", Contender(lambda: both(y)), lambda: peers, lambda a, b: _agree(a[0], b)
    )


ROWS = {
    f"{name}, {kind}": make
    for name, task in TASKS.items()
    for kind, make in {
        "eager": functools.partial(single, task, 100),
        "1,000 under `vmap`": functools.partial(batch, task),
        "large": functools.partial(single, task, 300_000),
        "gradient": functools.partial(gradient, task),
    }.items()
}
