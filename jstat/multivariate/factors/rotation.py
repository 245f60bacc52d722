"""The orthogonal rotations that make loadings unique."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.precision import eps
from jstat.linalg.spectrum import Spectrum
from jstat.multivariate.axes import leading_of
from jstat.optim.implicit import implicit

_MAX_SWEEPS = 1000


def canonical(white: Array, noiseless: Array) -> Array:
    """The rotation that makes AᵀΔ⁻¹A diagonal and decreasing, from the whitened loadings.

    The factors of variables without noise tie at infinity. They are the principal axes of the
    standardized loadings of those variables, which are the rows of `noiseless`.
    """
    matrix = white.T @ white + noiseless.T @ noiseless
    return leading_of(Spectrum.of(lax.stop_gradient(matrix)), len(matrix), matrix)[1]


def varimax(loadings: Array) -> tuple[Array, Array]:
    """The rotation that spreads the squares in each column most, and whether it was found.

    The rows are first brought to length 1, and the columns are ordered by their sums of squares.
    """
    k, squares = loadings.shape[1], jnp.sum(loadings**2, axis=1, keepdims=True)
    loaded = squares > eps(squares)
    rows = loadings * loaded / jnp.sqrt(jnp.where(loaded, squares, 1))
    rotation, found = _sweeps(lax.stop_gradient(rows))
    rotation = rotation[:, jnp.argsort(-jnp.sum(lax.stop_gradient(loadings @ rotation) ** 2, 0))]
    # Under vmap, JAX mishandles a rule whose value is not batched while its tangent is.
    angles = jnp.full(k * (k - 1) // 2, 0 * rotation[0, 0])
    angles = implicit(jax.grad(_spread), angles, _Dense(), rows @ rotation)
    return rotation @ _turn(angles, k), found


class _Dense(NamedTuple):
    def solve(self, product: Callable[[Array], Array], v: Array) -> Array:
        return jnp.linalg.solve(jax.vmap(product)(jnp.eye(len(v), dtype=v.dtype)), v)


def _turn(angles: Array, k: int) -> Array:
    """The exponential of a skew matrix near 0, to the order that derivatives need."""
    upper = jnp.zeros((k, k), angles.dtype).at[np.triu_indices(k, 1)].set(angles)
    S, identity = upper - upper.T, jnp.eye(k, dtype=angles.dtype)
    return identity + S @ (identity + S @ (identity + S @ (identity + S / 4) / 3) / 2)


def _spread(angles: Array, rows: Array) -> Array:
    return jnp.sum(jnp.var((rows @ _turn(angles, rows.shape[1])) ** 2, axis=0))


def _sweeps(rows: Array) -> tuple[Array, Array]:
    """Turn each plane to its best angle. Unlike a gradient method, this leaves a saddle."""
    p, k = rows.shape

    def turn(state: tuple[Array, Array], plane: Array) -> tuple[tuple[Array, Array], None]:
        table, moved = state
        x, y = table[plane[0]], table[plane[1]]
        u, v = (part - jnp.mean(part) for part in ((x**2 - y**2)[:p], (2 * x * y)[:p]))
        slope, curve = jnp.mean(2 * u * v), jnp.mean(u**2 - v**2)
        needed = (jnp.abs(slope) > eps(rows, 0.8)) | (curve < -eps(rows, 0.8))
        angle = jnp.where(needed, jnp.arctan2(slope, curve) / 4, 0)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        table = table.at[plane].set(jnp.stack([cos * x + sin * y, cos * y - sin * x]))
        return (table, moved | needed), None

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        planes = jnp.asarray(np.column_stack(np.triu_indices(k, 1)))
        return *lax.scan(turn, (state[0], jnp.array(False)), planes)[0], state[2] + 1

    start = jnp.hstack([rows.T, jnp.eye(k, dtype=rows.dtype)]), jnp.array(True), jnp.int32(0)
    table, moved, _ = lax.while_loop(lambda s: s[1] & (s[2] < _MAX_SWEEPS), sweep, start)
    return table[:, p:].T, ~moved
