"""Laplace's approximation to the predictive law of a network."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jstat.core.inputs import check_level
from jstat.core.precision import eps
from jstat.core.result import Result
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.inference.covariance import hypot, safe_sqrt
from jstat.inference.estimate import Found
from jstat.neural.curvature import Model, inverse_root_among
from jstat.neural.network import Network

_BAD_SIGMA = Fault(Status.INVALID_INPUT, "sigma must be positive and finite.")
_NO_ROOM = Fault(
    Status.DEGENERATE,
    "The network has as many effective weights as rows, so the noise cannot be estimated. Give "
    "sigma, or raise the penalty.",
)


class Predictive(Result):
    """A normal law for each output at each new row. With one output there is no axis of m.

    Attributes:
        mean: f, `(n, m)`.
        mean_stderr: The posterior standard deviation of f, `(n, m)`.
        stderr: That of a new y, which adds the noise, `(n, m)`.
        sigma: The noise's standard deviation, `(m,)`.
        edf: The effective number of weights that each output uses, `(m,)`.
    """

    mean: Array
    mean_stderr: Array
    stderr: Array
    sigma: Array
    edf: Array

    def interval(self, level: float = 0.95) -> Array:
        """The interval for a new y, on a last axis of length 2."""
        check_level(level)
        reach = -ndtri(jnp.asarray((1 - level) / 2, self.mean.dtype)) * self.stderr
        return jnp.stack([self.mean - reach, self.mean + reach], axis=-1)

    def summary(self) -> str:
        """The noise and the effective number of weights."""
        return self._outline("Laplace prediction") or (
            f"Laplace prediction: {number(jnp.sum(self.edf))} effective weights, noise standard "
            f"deviation {', '.join(map(number, jnp.ravel(self.sigma)))}"
        )


def laplace(network: Network, model: Model, X: Array, sigma: Array | None) -> Found:
    """The checks and the fields of a `Predictive`.

    The weights have the covariance H⁻¹(Σ σₖ² GₖᵀGₖ + mean(σₖ²) λM)H⁻¹, over the outputs k. For
    equal σₖ that is σ²H⁻¹. For others it allows for the cost having treated them as equal.
    """
    (rows, y), outputs, shape = model.rows, model.outputs, model.rows[1].shape[1:]

    def products(pick: Array) -> Array:
        return model.products(lambda layers, X: network.forward(layers, X).ravel() @ pick)

    grams = jax.vmap(products)(jnp.eye(y[0].size, dtype=y.dtype))
    prior = jnp.diag(model.flat(model.l2))
    free = model.among(network, "weight", "shift", "offset")
    root, checks = inverse_root_among(free, jnp.sum(grams, axis=0) + prior)
    grams, prior = root.T @ grams @ root, root.T @ prior @ root
    edf = jnp.trace(grams, axis1=1, axis2=2).reshape(shape)
    if sigma is None:
        room = jnp.sum(model.counts) - edf
        checks[_NO_ROOM] = jnp.any(room <= eps(room, 0.25) * edf)
        variance = model.counts @ (y - network.forward(model.layers, rows)) ** 2 / room
        sigma = safe_sqrt(variance) * outputs.spread
    else:
        checks[_BAD_SIGMA] = ~jnp.all((sigma > 0) & (sigma < jnp.inf))
        variance = (sigma * outputs.rate) ** 2
    meat = jnp.tensordot(variance.ravel(), grams, 1) + jnp.mean(variance) * prior
    Z = model.inputs.apply(X)
    slopes = model.jacobian(network.forward, Z) @ root
    squares = jnp.abs(jnp.sum(slopes @ meat * slopes, axis=2)).reshape(-1, *shape)
    spread = safe_sqrt(squares) * outputs.spread
    fields: dict[str, Any] = {"mean": outputs.undo(network.forward(model.layers, Z)), "edf": edf}
    return checks, fields | {"mean_stderr": spread, "stderr": hypot(spread, sigma), "sigma": sigma}
