"""The exact prediction of a finite record, one step ahead and beyond its end."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.record import Record
from jstat.timeseries.polynomial.filters import delayed, delays, monic, recurse, resized
from jstat.timeseries.polynomial.stationary import inner, state_root


class Innovations(Record):
    """The errors of the best predictions one step ahead.

    Attributes:
        errors: y(t) less its prediction.
        std: Their standard deviations.
    """

    errors: Array
    std: Array


class Forecast(Record):
    """The law of the next values of a series, if the model's coefficients are right.

    Attributes:
        mean: The predictions, `(steps,)`.
        std: The standard deviations of their errors.
        interval: Normal prediction intervals, `(steps, 2)`.
    """

    mean: Array
    std: Array
    interval: Array


class Tracked(NamedTuple):
    """The innovations at unit noise, and what is then known of the state s of `stationary`."""

    errors: Array
    variances: Array
    state: Array
    cov: Array

    def ahead(self, a: Array, c: Array, forcing: Array) -> tuple[Array, Array]:
        """The mean and variance of what follows, when `forcing` is added to its equations."""
        steps, r = len(forcing), len(self.state)
        inputs = [forcing + resized(self.state, steps), monic(c, steps), monic(c[:0], steps)]
        mean, psi, h = recurse(a, jnp.stack(inputs))
        reach = delays(h, r)
        return mean, jnp.cumsum(psi**2) + jnp.sum(reach * (self.cov @ reach), axis=0)


def track(a: Array, c: Array, z: Array) -> Tracked:
    """Kalman's filter for a stationary series with A z = C w. C need not be invertible.

    Here z(t) = s₀ + w(t), and once z(t) is seen, the next state is a known function of this one.
    """
    root = state_root(a, c)
    r = len(root)
    if not a.size + c.size:
        return Tracked(z, jnp.ones_like(z), root[0], root)
    a, c = resized(a, r), resized(c, r)

    def advanced(v: Array) -> Array:
        return delayed(v[..., ::-1], 1)[..., ::-1] - v[..., :1] * c

    def step(known: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], Array]:
        state, cov = known
        error, variance = z - state[0], 1 + cov[0, 0]
        state = advanced(state + cov[0] * (error / variance)) + (a + c) * z
        cov = advanced(advanced(cov - cov[0] * cov[0][:, None] / variance).T)
        return (state, (cov + cov.T) / 2), jnp.stack([error, variance])

    known, path = lax.scan(step, (jnp.zeros_like(a), inner(root, root)), z)
    return Tracked(path[:, 0], path[:, 1], *known)
