"""The law of a series from a linear Gaussian state-space model."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numeric
from jstat.core.status import Diagnosis, Fault, Status, diagnose
from jstat.dist import Law, samplers
from jstat.dist.law import Shape
from jstat.dist.parameters import as_float
from jstat.linalg.cholesky import diagonal
from jstat.timeseries.statespace.information import whitened
from jstat.timeseries.statespace.moments import filtering
from jstat.timeseries.statespace.recursion import each, likelihood
from jstat.timeseries.statespace.running import run
from jstat.timeseries.statespace.spread import dot, pivoted_root
from jstat.timeseries.statespace.start import examine, start
from jstat.timeseries.statespace.system import System, over_time

_ALL_MISSING = Fault(Status.INVALID_INPUT, "y is all NaN. Give at least one observation.")


class StateSpace(Law):
    """The law of a whole series y, from m hidden states x and p observations a step.

        y(t) = Z x(t) + d + noise of covariance R
        x(t + 1) = T x(t) + c + noise of covariance Q

    A series has shape `(n,)` if p = 1, and `(n, p)` otherwise. NaN marks a missing entry. Each of
    T, Z, Q, R, c and d may have a time axis of length n in front. `log_prob` is differentiable in
    them all, also at a variance of 0. It is NaN where `jstat.kalman_filter` would fail.

    Args:
        transition: T, `(m, m)`, or a number for one state.
        observation: Z, `(p, m)`, or `(m,)` or a number for one observation.
        state_cov: Q, `(m, m)`, or its diagonal, or one variance for all. It may be singular.
        observation_cov: R, `(p, p)`, in the same forms.
        state_intercept: c, `(m,)`. For known inputs, give `u @ B.T`, `(n, m)`.
        observation_intercept: d, `(p,)`.
        initial_mean: The mean of x(0), `(m,)`. By default it is the stationary mean for a
            stationary start, and otherwise 0.
        initial_cov: The covariance of x(0), in the forms of Q. By default the states that are not
            diffuse start from the stationary law of the first step's T, c and Q.
        diffuse: Whether x(0) has a flat prior: one flag for all states, or one for each. The
            likelihood is the limit of log p(y) + ½ log κ for each such state, as their prior
            variance κ grows. `sample` starts them at `initial_mean`.
        length: n. Only `sample`, the moments and the information need it, and a time axis gives it.

    >>> from jstat import timeseries
    >>> law = timeseries.StateSpace(0.5, 1, 0.75, 1)  # an AR(1) of variance 1, seen in noise
    >>> print(f"{law.log_prob([1.0, float('nan'), 2.0]):.6f}")
    -3.666007
    """

    system: System
    _allows_gaps = True

    def __init__(
        self,
        transition: ArrayLike,
        observation: ArrayLike,
        state_cov: ArrayLike,
        observation_cov: ArrayLike,
        *,
        state_intercept: ArrayLike = 0,
        observation_intercept: ArrayLike = 0,
        initial_mean: ArrayLike | None = None,
        initial_cov: ArrayLike | None = None,
        diffuse: bool | Sequence[bool] = False,
        length: int | None = None,
    ) -> None:
        given = {
            "transition": transition,
            "observation": observation,
            "state_cov": state_cov,
            "observation_cov": observation_cov,
            "state_intercept": state_intercept,
            "observation_intercept": observation_intercept,
            "initial_mean": initial_mean,
            "initial_cov": initial_cov,
        }
        arrays = [None if v is None else self._operand(name, v) for name, v in given.items()]
        vars(self)["system"] = System.of(arrays, diffuse, length)

    @property
    def batch_shape(self) -> Shape:
        """`()`. For many models, use `jax.vmap`."""
        return ()

    @property
    def event_shape(self) -> Shape:
        """`(n,)` or `(n, p)`, without the n if that is not known."""
        n, p = self.system.layout.length, self.system.layout.observations
        return (*([] if n is None else [n]), *([p] if p > 1 else []))

    def log_prob(self, x: ArrayLike) -> Array:
        """The log-likelihood of a series. Any axes in front hold independent series."""
        return _likelihood(self.system, self.series("x", x))[1]

    def _data_faults(self, x: Array, present: Array) -> dict[Fault, Array]:
        found = _likelihood(*lax.stop_gradient((self.system, self.series("x", x))))[0]
        stack = range(found.status.ndim)
        checks = {fault: jnp.any(flags, axis=stack) for fault, flags in found.checks().items()}
        return checks | {_ALL_MISSING: jnp.all(jnp.isnan(x))}

    def _observed(self, x: Array) -> Array:
        """How many observations each term of `log_prob(x)` counts as, for `mle`.

        One series counts its steps that are not wholly missing. In a stack, each series that is not
        wholly missing counts once.
        """
        seen = jnp.any(~jnp.isnan(self.series("x", x)), axis=-1)
        return jnp.sum(seen) if seen.ndim == 1 else jnp.any(seen, axis=-1)

    def series(self, name: str, value: ArrayLike) -> Array:
        """`value` with shape `(..., n, p)`."""
        y, layout = as_numeric(name, value), self.system.layout
        given, n, p = y.shape, layout.length, layout.observations
        if p == 1 and not (y.ndim > 1 and given[-1] == 1 and n != 1):
            y = y[..., None]
        if y.ndim < 2 or not y.size or y.shape[-2:] != (n or y.shape[-2], p):
            shape = f"({n or 'n'},{f' {p}' if p > 1 else ''})"
            raise ValueError(f"The model's series have shape {shape}, but {name} has {given}.")
        return y

    def _shaped(self) -> tuple[System, int]:
        if self.system.layout.length is None:
            raise ValueError("This needs the number of steps. Give StateSpace a length.")
        return self.system.shaped(), self.system.layout.length

    def _valid(self) -> Array:
        return diagnose(examine(lax.stop_gradient(self.system.shaped()))[2]).ok

    def _log_prob(self, x: Array) -> Array:
        return self.log_prob(x)

    def _unobserved(self) -> dict[str, Array]:
        system, n = self._shaped()
        y = jnp.full((n, system.layout.observations), jnp.nan, system.transition.dtype)
        return run(filtering, system, y, determined=False).estimates

    def _mean(self) -> Array:
        return self._unobserved()["fitted"].reshape(self.event_shape)

    def _variance(self) -> Array:
        return jax.vmap(diagonal)(self._unobserved()["innovation_cov"]).reshape(self.event_shape)

    def _draw(self, key: Array, shape: Shape) -> Array:
        system, n = self._shaped()
        mean, cov, _ = start(system)
        Q, R, P = (jax.vmap(pivoted_root)(v)[0] for v in (*system[2:4], cov[None]))
        m, p = len(mean), system.layout.observations
        z = samplers.normal(key, (math.prod(shape), n + 1, m + p), mean.dtype)

        def step(x: Array, now: Any) -> tuple[Array, Array]:
            T, Z, c, d, shock, error = now
            return dot(T, x) + c + shock, dot(Z, x) + d + error

        def series(z: Array) -> Array:
            inputs = *system[:2], *system[4:6], each(Q, z[1:, :m]), each(R, z[1:, m:])
            return over_time(step, mean + dot(P[0], z[0, :m]), inputs, n)[1]

        return jax.vmap(series)(z).reshape(shape + self.event_shape)

    def _whiten(self, change: Self) -> Array:
        system, n = self._shaped()
        return whitened(system, change.system.shaped(), n)

    def _divergence(self, other: Any) -> Array:
        raise ValueError(
            "StateSpace has no kl_divergence. Average the difference in log_prob over draws."
        )


@compiled()
def _likelihood(system: System, y: Array) -> tuple[Diagnosis, Array]:
    system, y = as_float((system, y))

    def one(y: Array) -> tuple[Diagnosis, Array]:
        diagnosis, fields, _ = run(likelihood, system.shaped(), y)
        return diagnosis, fields["loglik"]

    return functools.reduce(lambda fn, _: jax.vmap(fn), y.shape[:-2], one)(y)
