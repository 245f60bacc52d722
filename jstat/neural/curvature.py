"""A trained network in standard units, and the curvature of its cost there."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.linalg.cholesky import moving_root
from jstat.linalg.products import gram
from jstat.neural.network import Layers, Network
from jstat.neural.scaling import Scaling
from jstat.optim.training import sum_over_rows

Outputs = Callable[[Layers, Array], Array]

_SINGULAR = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The data and the penalty leave some combination of the weights undetermined. Raise the "
    "penalty, let it act on the shifts, use fewer units, or use float64.",
)


class Model(Record):
    """The weights as they were trained, with the rows, penalties and mask that they met."""

    layers: Layers
    inputs: Scaling
    outputs: Scaling
    rows: tuple[Array, ...]
    counts: Array
    l2: Any
    mask: Any

    def flat(self, tree: Any) -> Array:
        """One entry for each weight, from one for each weight or for each array."""
        return ravel_pytree(jax.tree.map(lambda v, w: jnp.full(w.shape, v), tree, self.layers))[0]

    def among(self, network: Network, *roles: str) -> Array:
        """Which weights have one of these roles, and are not masked, `(D,)`."""
        chosen = self.flat(network.by_role(lambda role: role in roles))
        return chosen if self.mask is None else chosen & (self.flat(self.mask) != 0)

    def jacobian(self, f: Outputs, X: Array) -> Array:
        """The derivatives of f in all D weights at each row, `(n, m, D)`."""
        flat, unravel = ravel_pytree(self.layers)
        return jax.vmap(lambda x: jax.jacrev(lambda v: f(unravel(v), x[None]).ravel())(flat))(X)

    def products(self, f: Outputs) -> Array:
        """GᵀG over the training rows, for the Jacobian G of f, `(D, D)`."""

        def block(counts: Array, X: Array) -> Array:
            G = self.jacobian(f, X)
            return gram(G.reshape(-1, G.shape[2]).T, jnp.repeat(counts, G.shape[1]))

        return sum_over_rows(block, self.counts, self.rows[0])


def inverse_root_among(free: Array, H: Array) -> tuple[Array, dict[Fault, Array]]:
    """T with T Tᵀ the inverse of the `free` part of H, and 0 elsewhere. Then the check on it."""
    root, resolved = moving_root(jnp.where(free & free[:, None], H, 0), 0, eps(H, 0.4))
    return root, {_SINGULAR: jnp.any(free & ~resolved)}
