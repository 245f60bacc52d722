"""Optimal brain damage, and the optimal brain surgeon."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat.core.result import Result
from jstat.core.status import Fault, Status
from jstat.neural.curvature import Model, Outputs, inverse_root_among
from jstat.neural.network import Layers, Network

_BAD_COUNT = Fault(
    Status.INVALID_INPUT, "count must be a whole number, from 0 to that of the connections left."
)


class Pruned(Result):
    """A network with its cheapest connections cut. Each field has the form of the fit's `params`.

    Attributes:
        saliency: The rise in the cost from cutting each connection alone. It is infinite for what
            cannot be cut: shifts, centres, lengths, and connections that were masked already.
        mask: Which weights are left.
        params: The weights after the cut, with the surgeon's adjustment if there was one.
    """

    saliency: Layers
    mask: Layers
    params: Layers

    def summary(self) -> str:
        """How many weights are left."""
        if outline := self._outline("Pruning"):
            return outline
        mask = ravel_pytree(self.mask)[0]
        return f"Pruning: {int(mask.sum()):,} of {mask.size:,} weights are left"


def prune(
    network: Network, model: Model, f: Outputs, free: Array, count: Array, adjust: bool
) -> tuple[dict[Fault, Array], dict[str, Any], dict[str, Any]]:
    """The checks, numbers and mask of a `Pruned`, where the `free` weights may adjust.

    The Hessian is GᵀG + λM, for the Jacobian G of `f`.
    """
    (theta, unravel), candidates = ravel_pytree(model.layers), model.among(network, "weight")
    H = model.products(f) + jnp.diag(model.flat(model.l2))
    checks = {_BAD_COUNT: ~((count >= 0) & (count <= jnp.sum(candidates)) & (count % 1 == 0))}
    stiffness = jnp.diagonal(H)
    if adjust:
        root, singular = inverse_root_among(free, H)
        stiffness, checks = 1 / jnp.where(free, jnp.sum(root**2, axis=1), 1), checks | singular
    saliency = jnp.where(candidates, stiffness * theta**2 / 2, jnp.inf)
    cut = jnp.argsort(jnp.argsort(lax.stop_gradient(saliency))) < count
    after = jnp.where(cut, 0, theta)
    if adjust:
        root = inverse_root_among(free & ~cut, H)[0]
        after += root @ (H @ (theta - after) @ root)
    left = ~cut & model.among(network, "weight", "shift", "offset", "shape")
    params = network.rescaled(unravel(after), model.inputs, model.outputs)
    mask = [(a != 0, b != 0) for a, b in unravel(left.astype(theta.dtype))]
    return checks, {"saliency": unravel(saliency), "params": params}, {"mask": mask}
