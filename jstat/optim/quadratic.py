"""A convex quadratic with an elastic-net penalty: the problem that an active set solves."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.optim.proximal import Proximal, duality_gap, soft_threshold


class Formed(NamedTuple):
    """A Hessian, `(k, k)`, and its diagonal."""

    diagonal: Array
    matrix: Array

    def times(self, v: Array) -> Array:
        return self.matrix @ v

    def block(self, rows: Array | None, columns: Array | None) -> Array:
        """The entries in these rows and columns. None stands for all."""
        if rows is None or columns is None:
            return pick(pick(self.matrix, rows), columns, axis=1)
        return self.matrix.at[rows[:, None], columns].get(mode="promise_in_bounds")


class Unformed(NamedTuple):
    """The Hessian Z diag(W) Zᵀ, of which only the parts in use are ever formed."""

    diagonal: Array
    Z: Array
    W: Array

    def times(self, v: Array) -> Array:
        return self.Z @ (self.W * (v @ self.Z))

    def block(self, rows: Array | None, columns: Array | None) -> Array:
        return (pick(self.Z, rows) * self.W) @ pick(self.Z, columns).T


class Quadratic(NamedTuple):
    """slopeᵀd + ½ dᵀHd + Σ l1 |θ| + ½ Σ l2 θ², where d = θ − origin.

    Attributes:
        spread: The size of the residuals behind `slope`, which sets its rounding error.
    """

    hessian: Formed | Unformed
    origin: Array
    slope: Array
    spread: Array
    l1: Array
    l2: Array

    @property
    def size(self) -> Array:
        """The root of the curvature in each coordinate."""
        return jnp.sqrt(self.hessian.diagonal + self.l2)

    def gradient(self, theta: Array) -> Array:
        """The gradient of all but the l1 penalty."""
        return self.slope + self.hessian.times(theta - self.origin) + self.l2 * theta

    def noise(self, theta: Array) -> Array:
        """A bound on the rounding error in `gradient`."""
        size = jnp.sqrt(self.hessian.diagonal)
        terms = self.spread + jnp.sum(size * (jnp.abs(theta) + jnp.abs(self.origin)))
        return 4 * eps(theta) * (size * terms + self.l2 * jnp.abs(theta))

    def violation(self, theta: Array, grad: Array) -> Array:
        """By how much each coordinate misses its optimality condition, where that is positive."""
        on_support = jnp.abs(grad + self.l1 * jnp.sign(theta))
        return jnp.where(theta == 0, jnp.abs(grad) - self.l1, on_support)

    def loss(self, theta: Array, grad: Array) -> tuple[Array, Array]:
        """Half the mean squared residual, and whether cancellation has cost it many digits."""
        step = theta - self.origin
        loss = (self.spread**2 + step @ (self.slope + grad - self.l2 * theta)) / 2
        return loss, loss < eps(loss, 0.2) * (self.spread**2 + step**2 @ self.hessian.diagonal)

    def gap(self, theta: Array, grad: Array) -> Array:
        """The duality gap, given the `gradient`, less what its rounding error accounts for."""
        loss, grad = self.loss(theta, grad)[0], grad - self.l2 * theta
        grad -= jnp.sign(grad) * jnp.clip(jnp.abs(grad) - self.l1, 0, self.noise(theta))
        # The second clip takes off what the subtraction above left in the last digit.
        near = jnp.abs(grad) <= self.l1 * (1 + 2 * eps(theta))
        grad = jnp.where(near, jnp.clip(grad, -self.l1, self.l1), grad)
        return duality_gap(theta, grad, jnp.maximum(loss, 0), self.l1, self.l2)

    def approach(self, theta: Array, optimizer: Proximal, steps: Any, run: Array | bool) -> Array:
        """Run a proximal optimizer, on coordinates of unit curvature, to find a likely support.

        With `run` True it makes all its steps. With an array it ends at an error of eps^¼.
        """
        unit = 1 / jnp.where(self.size > 0, self.size, 1)
        whole = self.hessian.block(None, None) + jnp.diag(self.l2)  # for those who need it

        def prox(z: Array, step: Array) -> Array:
            return soft_threshold(z, step * (self.l1 * unit))

        def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
            x, inner, count, _ = state
            grad = self.gradient(x * unit)
            error = jnp.max(self.violation(x, grad) * unit)
            updates, inner = optimizer.update(
                grad * unit, inner, x, prox=prox, hessian=whole * unit * unit[:, None]
            )
            far = True if run is True else error > eps(x, 0.25) * self.spread
            return x + updates, inner, count + 1, far

        first = theta / unit, optimizer.init(theta / unit), 0, run
        x = lax.while_loop(lambda state: state[3] & (state[2] < steps), advance, first)[0]
        return jnp.where(jnp.all(jnp.isfinite(x)), x * unit, theta)


def pick(array: Array, index: Array | None, axis: int = 0) -> Array:
    """The entries at valid positions along an axis, or all of them if `index` is None."""
    return array if index is None else jnp.take(array, index, axis, mode="clip")
