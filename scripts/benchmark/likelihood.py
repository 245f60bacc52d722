"""Estimators for a model or a loss."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from estimators import Task, rows
from scipy import optimize, special, stats

import jstat
from jstat import dist, inference


def _task(ours: Callable[[Any], Any], peers: dict[str, Callable[[np.ndarray], Any]]) -> Task:
    """Functions of one gamma sample, each of which returns a vector."""
    answers = {name: lambda y, fit=fit: [fit(y)] for name, fit in peers.items()}
    return Task(
        lambda rng, n, _: (rng.gamma(2, 3, n),),
        lambda y: (ours(y),),
        answers,
        (100, 0),
        (300_000, 0),
    )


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


def _scipy_gamma(y: np.ndarray) -> tuple[float, float]:
    return stats.gamma.fit(y, floc=0)[::2]


_SCIPY_GAMMA = "SciPy's gamma-only solver, no errors"

TASKS = {
    "gamma `mle`": _task(
        lambda y: jstat.mle(_gamma, y, [1.0, 1.0]).params,
        {"statsmodels, generic ML": _generic, _SCIPY_GAMMA: _scipy_gamma},
    ),
    "gamma `fit_law`": _task(
        lambda y: inference.fit_law(dist.Gamma, y).params["shape"],
        {_SCIPY_GAMMA: lambda y: _scipy_gamma(y)[0]},
    ),
    "censored Weibull `mle`": _task(_censored, {"SciPy, no errors": _scipy_censored}),
    "Huber `m_estimate`": _task(
        _huber,
        {"SciPy's `least_squares`, no errors": _scipy_robust, "`brentq`, by hand": _scipy_huber},
    ),
    "gamma `method_of_moments`": _task(
        lambda y: inference.method_of_moments(_gamma, y, [1.0, 1.0]).params,
        {"SciPy, no errors": _scipy_moments},
    ),
    "gamma `profile_intervals`": _task(
        lambda y: inference.profile_intervals(_gamma, y, [1.0, 1.0]).intervals[0],
        {"SciPy, by hand, one parameter": _scipy_profile},
    ),
}


ROWS = rows(TASKS)
