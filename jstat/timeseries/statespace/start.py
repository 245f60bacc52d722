"""What the filter needs before its first step: the first state's law, and the model's faults."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.linalg.cholesky import diagonal
from jstat.timeseries.statespace.spread import Spread, dot, pivoted_root
from jstat.timeseries.statespace.system import System

_NOT_STATIONARY = Fault(
    Status.INVALID_INPUT,
    "The start is stationary, but the model is not: transition has an eigenvalue on or outside the "
    "unit circle, up to rounding, or lets a diffuse state drive a stationary one. Mark those "
    "states in diffuse, or give initial_cov.",
)


class Roots(NamedTuple):
    """Square roots of the covariances, which are not differentiable."""

    state_cov: Array
    observation_cov: Array
    initial_cov: Array


def start(system: System) -> tuple[Array, Array, Array]:
    """The first state's mean, its covariance apart from diffuse states, and whether they exist."""
    proper = ~np.array(system.layout.diffuse)
    block, T = proper & proper[:, None], system.transition[0]
    mean, cov, exists = jnp.zeros_like(T[0]), system.initial_cov, jnp.array(True)
    if cov is None and proper.any():
        mean, cov, exists = _stationary(
            jnp.where(block, T, 0),
            jnp.where(proper, system.state_intercept[0], 0),
            jnp.where(block, system.state_cov[0], 0),
        )
        exists &= jnp.all((T == 0) | proper | ~proper[:, None])
    cov = jnp.zeros_like(T) if cov is None else jnp.where(block, cov, 0)
    return mean if system.initial_mean is None else system.initial_mean, cov, exists


def _stationary(T: Array, intercept: Array, cov: Array) -> tuple[Array, Array, Array]:
    """Σ Tᵏ c and Σ Tᵏ Q Tᵏᵀ, by doubling the number of terms, and whether they converge."""

    def double(sums: tuple[Array, Array, Array], _: None) -> tuple[Any, Array]:
        power, mean, cov = sums
        more = dot(dot(power, cov), power.T)
        size = jnp.max(jnp.abs(power * power.T))  # which does not depend on the states' units
        return (dot(power, power), mean + dot(power, mean), cov + more), size

    turns = jnp.finfo(T.dtype).nmant - 2
    (_, mean, cov), sizes = lax.scan(double, (T, intercept, cov), length=turns)
    # Rounding in Tᵏ grows with k and with cancellation, and can make a unit root's powers die out.
    drift = eps(T) * (2.0 ** np.arange(turns)).astype(T.dtype) * sizes * jnp.sqrt(sizes[0])
    return mean, (cov + cov.T) / 2, (sizes[-1] <= eps(T, 2)) & jnp.all(drift < 1 / 64)


def examine(system: System) -> tuple[Array, Roots, dict[Fault, Array]]:
    """The first state's mean, the roots and the checks on the model. It is not differentiable."""
    mean, cov, exists = start(system)
    checks = {
        Fault(Status.NON_FINITE, f"{name} holds NaN or infinity. Give finite values."): ~jnp.all(
            jnp.isfinite(value)
        )
        for name, value in zip(system._fields, system[:-1], strict=False)
        if value is not None
    }
    roots = []
    for name, value in zip(Roots._fields, (*system[2:4], cov[None]), strict=True):
        root, valid = jax.vmap(pivoted_root)(value)
        roots.append(root)
        if name == "initial_cov" and system.initial_cov is None:
            checks[_NOT_STATIONARY] = ~exists
        else:
            message = f"{name} is not symmetric and positive semidefinite. Correct it."
            checks[Fault(Status.NOT_POSITIVE_DEFINITE, message)] = ~jnp.all(valid)
    return mean, Roots(*roots), checks


def noise(root: Array, cov: Array, smooth: bool) -> Spread:
    """Noise of covariance `cov`, whose derivatives are kept if it is to be `smooth`."""
    change = cov - lax.stop_gradient(cov)
    return Spread(root, (change + change.mT) / 2 if smooth else None)


def visibility(system: System) -> Array:
    """The most that a unit of each state moves an observation, in units of that one's noise."""
    T, Z, Q, R = (jnp.max(jnp.abs(v), axis=0) for v in lax.stop_gradient(system[:4]))
    variances = diagonal(R) + dot(Z**2, diagonal(Q))
    direct = jnp.max(Z * lax.rsqrt(jnp.where(variances > 0, variances, 1))[:, None], axis=0)

    def spread(_: Array, seen: Array) -> Array:
        return jnp.maximum(seen, jnp.max(seen[:, None] * T / growth, axis=0))

    growth = jnp.maximum(jnp.max(diagonal(T)), 1)
    return lax.fori_loop(0, len(T) - 1, spread, direct)
