"""The default weight decay. No fixed one suits both clean and noisy data."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.linalg.cholesky import plain_inverse_root
from jstat.linalg.design import usable
from jstat.linalg.products import gram
from jstat.neural.scaling import Scaling

_PRIOR_VARIANCE = 0.1
_FEATURES, _MOST_COLUMNS = 32, 256
_RIDGES = (1e-6, 1e-4, 1e-2, 1.0)  # per row and column. Even float32 can factor the first.
_LEAST_NOISE = 1e-4  # as a share of y's variance


def default_penalty(X: Array, y: Array, counts: Array) -> Array:
    """σ² / 0.1, which stands for a normal prior of variance 0.1 on each weight.

    σ² is the least GCV of a few ridge regressions on X and on fixed tanh features, averaged over
    the outputs. It depends on the data alone, so that restarts have costs that can be compared.
    A rough figure will do, and `ridge` would take longer to compile than the whole training.
    """
    Z, p = usable(counts, Scaling.of(X, counts).apply(X).T).T, X.shape[1]
    draws = np.random.RandomState(0).standard_normal((p + 1, _FEATURES)).astype(X.dtype)
    design = jnp.tanh(Z @ draws[1:] / p**0.5 + draws[0])
    design = jnp.hstack([Z, design]) if p <= _MOST_COLUMNS else design
    total, width = jnp.sum(counts), design.shape[1]
    shares, y = counts / total, y.reshape(len(y), -1)
    design, y = design - shares @ design, y - shares @ y
    products, cross, variance = gram(design.T, shares), (design.T * shares) @ y, shares @ y**2

    def noise(ridge: Array) -> Array:
        root = plain_inverse_root(products + ridge * jnp.eye(width, dtype=X.dtype))
        residuals = y - design @ (root @ (root.T @ cross))
        room = 1 - (1 + width - ridge * jnp.sum(root**2)) / total
        # The GCV of a fit that nearly interpolates can be small by chance.
        gcv = shares @ residuals**2 / jnp.maximum(room, 1 / 3) ** 2
        return jnp.where(room > 1 / 3, gcv, variance)

    least = jnp.min(jax.vmap(noise)(width * jnp.array(_RIDGES, X.dtype)), axis=0)
    return jnp.mean(least + _LEAST_NOISE * variance) / _PRIOR_VARIANCE
