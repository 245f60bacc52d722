"""The Kalman likelihood, smoother and fit. A row's columns are the states."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from estimators import Task, rows, statsmodels

import jstat
from jstat.timeseries import StateSpace


def _draw(rng: np.random.Generator, n: int, m: int) -> tuple[np.ndarray, ...]:
    T, root = 0.9 * np.linalg.qr(rng.standard_normal((m, m)))[0], rng.standard_normal((m, m))
    return rng.standard_normal(n), T, rng.standard_normal((1, m)), root @ root.T / m


def _gappy(rng: np.random.Generator, n: int, m: int) -> tuple[np.ndarray, ...]:
    y, *matrices = _draw(rng, n, m)
    return np.where(rng.random(n) < 0.1, np.nan, y), *matrices


def _varying(rng: np.random.Generator, n: int, m: int) -> tuple[np.ndarray, ...]:
    y, T, _, Q = _draw(rng, n, m)
    return y, T, rng.standard_normal((n, 1, m)), Q


def _ours(T: Any, Z: Any, Q: Any) -> StateSpace:
    return StateSpace(T, Z, Q, 1, initial_cov=1)


def _theirs(y: np.ndarray, T: np.ndarray, Z: np.ndarray, Q: np.ndarray) -> Any:
    """The bare filter, which is faster than a model class."""
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

    peer, identity = KalmanSmoother(1, len(T)), np.eye(len(T))
    peer.bind(y)
    peer["design"] = Z if Z.ndim == 2 else np.moveaxis(Z, 0, -1)
    peer["transition"], peer["state_cov"], peer["selection"], peer["obs_cov"] = (
        T,
        Q,
        identity,
        [[1]],
    )
    peer.initialize_known(np.zeros(len(T)), identity)
    return peer


def _smooth(y: Any, *matrices: Any) -> tuple[Any, Any]:
    return jstat.kalman_filter(_ours(*matrices), y).smooth()


def _their_smooth(*data: np.ndarray) -> tuple[Any, Any]:
    from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV

    found = _theirs(*data).smooth(SMOOTHER_STATE | SMOOTHER_STATE_COV)
    return found.smoothed_state.T, found.smoothed_state_cov.T


def _walk(rng: np.random.Generator, n: int, _: int) -> tuple[np.ndarray]:
    return (rng.normal(rng.normal(0, 0.5, n).cumsum()),)


def _level(variances: Any) -> StateSpace:
    return StateSpace(1, 1, variances[1], variances[0], diffuse=True)


def _fit(y: Any) -> tuple[Any, Any]:
    fit = jstat.mle(_level, y, jnp.ones(2, y.dtype), lower=0)
    return fit.loglik, fit.stderr


def _their_fit(y: np.ndarray) -> tuple[Any]:
    model = statsmodels().tsa.UnobservedComponents(y, "llevel", use_exact_diffuse=True)
    return (model.fit([1, 1], disp=False).llf,)


_LIKELIHOOD = Task(
    _draw,
    lambda y, *matrices: (_ours(*matrices).log_prob(y),),
    {"statsmodels": lambda *data: (_theirs(*data).loglike(),)},
    small=(500, 4),
    large=(100_000, 4),
)

TASKS = {
    "Kalman likelihood": _LIKELIHOOD,
    "Kalman likelihood with gaps": _LIKELIHOOD._replace(draw=_gappy, differentiable=False),
    "time-varying Kalman likelihood": _LIKELIHOOD._replace(draw=_varying),
    "Kalman smoother": _LIKELIHOOD._replace(
        ours=_smooth, peers={"statsmodels": _their_smooth}, differentiable=False
    ),
    "`mle` of a local level": Task(
        _walk, _fit, {"statsmodels": _their_fit}, (200, 0), (100_000, 0), differentiable=False
    ),
}

ROWS = rows(TASKS)
