"""The symmetric system of a model Ka + Zᵀθ, which is part kernel and part linear:

    (K + W⁻¹) a + Zᵀθ = r
            Z a − J θ = s

W and J are diagonal. A row with W = 0 has a = 0, and K may be left out.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jstat.linalg.cholesky import inverse_root
from jstat.linalg.factor import factor_of
from jstat.linalg.products import gram

_PASSES = 3


class Saddle(NamedTuple):
    """The system, factored.

    Attributes:
        W: `(n,)`.
        lower: The Cholesky factor of I + √W K √W, if there is a K.
        Z: `(k, n)`.
        reach: Z (K + W⁻¹)⁻¹, if there is a K.
        root: The inverse root of J + Z (K + W⁻¹)⁻¹ Zᵀ, with zeros for what that leaves open.
    """

    W: Array
    lower: Array | None
    Z: Array
    reach: Array | None
    root: Array

    @classmethod
    def of(cls, K: Array | None, Z: Array, J: Array, W: Array) -> Self:
        if K is None:
            # Large weights on a few rows bury J, and it takes a second pass to recover.
            def products(basis: Array) -> Array:
                return gram(basis.T @ Z, W) + gram(basis.T, J)

            found = factor_of(gram(Z, W) + jnp.diag(J), jnp.zeros_like(J), products)
            return cls(W, None, Z, None, found.root)
        whitened = K * jnp.sqrt(W) * jnp.sqrt(W)[:, None] + jnp.eye(len(W), dtype=W.dtype)
        lower = lax.linalg.cholesky(whitened.T, symmetrize_input=False)
        reach = _divide(lower, W, Z)
        root, resolved = inverse_root(reach @ Z.T + jnp.diag(J), 0, 0)
        return cls(W, lower, Z, reach, jnp.where(resolved, root, 0))

    def step(self, r: Array, s: Array) -> tuple[Array, Array]:
        """a and θ."""
        pull = self.Z @ (self.W * r) if self.reach is None else self.reach @ r
        theta = self.root @ ((pull - s) @ self.root)
        return _divide(self.lower, self.W, r - theta @ self.Z), theta

    def solve(self, product: Callable[[Array], Array], v: Array) -> Array:
        """Solve a system near this one, such as its limit for a large W, given its `product`.

        The vectors hold both parts, end to end.
        """

        def refine(_: Array, x: Array) -> Array:
            return x + jnp.concatenate(self.step(*jnp.split(v - product(x), [len(self.W)])))

        return lax.fori_loop(0, _PASSES, refine, jnp.zeros_like(v))


def _divide(lower: Array | None, W: Array, v: Array) -> Array:
    """v (K + W⁻¹)⁻¹, along the last axis."""
    if lower is None:
        return W * v
    return jnp.sqrt(W) * cho_solve((lower, True), (jnp.sqrt(W) * v).T).T
