"""The products of a block Z, `(k, n)`, that the solvers spend their time in.

A CPU does them fastest as matrix products. A GPU, given a batch of narrow blocks, is bound by
memory, and does better with sums written out so that XLA fuses them into one pass.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_MAX_FUSED_WIDTH = 8


def fuses(width: int) -> bool:
    """Whether to write out the sums over this many coefficients."""
    return width <= _MAX_FUSED_WIDTH and jax.default_backend() != "cpu"


def combine(theta: Array, Z: Array) -> Array:
    """θᵀZ."""
    if not fuses(len(Z)):
        return theta @ Z
    return sum((theta[i] * Z[i] for i in range(1, len(Z))), start=theta[0] * Z[0])


def gram(Z: Array, W: Array) -> Array:
    """Z diag(W) Zᵀ."""
    return (Z * W) @ Z.T


def normal_equations(
    Z: Array, weights: Array, W: Array, v: Array, loss: Array
) -> tuple[Array, Array, Array]:
    """The weighted sums over rows of W z zᵀ, of v z and of `loss`, in one pass."""
    W, v = weights * W, weights * v
    if not fuses(len(Z)):
        product = Z @ jnp.vstack([Z * W, v]).T
        return product[:, :-1], product[:, -1], weights @ loss
    left, right = np.tril_indices(len(Z))
    position = np.empty((len(Z), len(Z)), int)
    position[left, right] = position[right, left] = np.arange(len(left))
    # No two terms share a product, which XLA would write out to memory.
    terms = [Z[i] * Z[j] * W for i, j in zip(left, right, strict=True)]
    totals = jnp.stack(sums([*terms, *(row * v for row in Z), weights * loss]))
    return totals[position], totals[len(left) : -1], totals[-1]


def irregular(like: Array) -> np.ndarray:
    """A vector from 1 to 2 with no pattern, whose product with a matrix stands for it."""
    return (1 + np.arange(len(like)) * 0.618034 % 1).astype(like.dtype)


def sums(terms: list[Array]) -> list[Array]:
    """The sum of each array over its first axis, all in one pass."""
    zeros = [jnp.zeros((), term.dtype) for term in terms]
    return lax.reduce(terms, zeros, lambda a, b: list(map(jnp.add, a, b)), (0,))
