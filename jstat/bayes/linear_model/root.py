"""The root of a posterior's covariance, from the rows of the data and of the prior."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jstat.core.precision import eps
from jstat.linalg.basis import whitener

_FEW_COLUMNS = 32


def stacked_root(data: Array, prior: Array) -> tuple[Array, Array]:
    """The upper-triangular T that makes [data; prior] T orthonormal, and the dependent columns.

    Wide data with little noise leave the products of the columns nearly singular, and `whitener`
    would then eliminate them one by one. Householder's QR takes the same time whatever the noise.
    It names only the first dependent column.
    """
    stacked, k = jnp.vstack([data, prior]), len(prior)
    if k <= max(len(data), _FEW_COLUMNS):
        return whitener(stacked.T)
    sizes = jnp.max(jnp.abs(stacked), axis=0)
    sizes = jnp.where(sizes > 0, sizes, 1)
    triangle = jnp.linalg.qr(stacked / sizes, mode="r")
    pivots = jnp.diagonal(triangle)
    triangle += jnp.diag(jnp.where(pivots == 0, eps(pivots, 2), 0))
    root = solve_triangular(triangle, jnp.diag(jnp.where(pivots < 0, -1, 1).astype(data.dtype)))
    aliased = ~(eps(root, 0.8) * jnp.linalg.norm(triangle, axis=0) @ jnp.abs(root) < 1)
    return root / sizes[:, None], aliased & (jnp.cumsum(aliased) == 1)
