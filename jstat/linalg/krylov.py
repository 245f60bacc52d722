"""A few leading eigenpairs of a large positive semidefinite matrix, from products with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.linalg.spectrum import Spectrum, gaps

_SPARE_VECTORS, _LANES = 4, 8
BLOCKS = 5


def block_size(k: int) -> int:
    """How many vectors each product takes."""
    return -(-(k + _SPARE_VECTORS) // _LANES) * _LANES


class _Search(NamedTuple):
    basis: Array  # orthonormal blocks: the best vectors, the way they last moved, their residuals
    image: Array
    values: Array
    unsettled: Array
    steps: Array


def leading_pairs(
    times: Callable[[Array], Array], p: int, k: int, dtype: Any, max_steps: int
) -> tuple[Spectrum, Array]:
    """k pairs of the matrix in `times`, B ↦ AB, a rough one more, and whether the steps ran out.

    Block Lanczos steps fill the basis, and then it is LOBPCG with a longer memory. JAX's own
    LOBPCG takes four products a step, where this takes one.
    """
    b = block_size(k)
    size, kept = BLOCKS * b, (BLOCKS - 1) * b

    def restart(search: _Search) -> tuple[_Search, Array]:
        values, turn, _ = Spectrum.of(search.basis.T @ search.image)
        turn = jnp.linalg.qr(jnp.hstack([turn[:, : kept - b], jnp.eye(size, b, dtype=dtype)]))[0]
        basis, image = (part @ jnp.pad(turn, ((0, 0), (0, b))) for part in search[:2])
        residuals = image[:, :b] - basis[:, :b] * values[:b]
        residuals -= basis @ (basis.T @ residuals)
        # A vector's error is its residual over the gap to its neighbours.
        allowed = jnp.minimum(eps(values, 2 / 3) * values[:k], eps(values, 0.5) * gaps(values, k))
        allowed += eps(values) * values[0]
        unsettled = jnp.any(jnp.linalg.norm(residuals[:, :k], axis=0) > allowed)
        return _Search(basis, image, values[: k + 1], unsettled, search.steps), residuals

    def step(state: tuple[_Search, Array]) -> tuple[_Search, Array]:
        search, new = state
        at = jnp.minimum(search.steps * b, kept)
        # Householder's QR completes the basis even where the residuals vanish.
        whole = jnp.linalg.qr(lax.dynamic_update_slice_in_dim(search.basis, new, at, 1))[0]
        new = lax.dynamic_slice_in_dim(whole, at, b, 1)
        product = times(new)
        search = search._replace(
            basis=lax.dynamic_update_slice_in_dim(search.basis, new, at, 1),
            image=lax.dynamic_update_slice_in_dim(search.image, product, at, 1),
            steps=search.steps + 1,
        )
        return replace_if(at == kept, (search, product), restart, search)

    blank = jnp.zeros((p, size), dtype)
    start = jnp.asarray(np.random.default_rng(0).uniform(-1, 1, (p, b)), dtype)
    end, _ = lax.while_loop(
        lambda state: state[0].unsettled & (state[0].steps < max_steps),
        step,
        (_Search(blank, blank, blank[0, : k + 1], jnp.array(True), jnp.int32(0)), start),
    )
    return Spectrum(
        end.values, end.basis[:, : k + 1], 4 * eps(blank, 2 / 3) * end.values
    ), end.unsettled
