"""The dual problem of a support vector machine: a convex quadratic in a box."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.linalg.saddle import Saddle


class Box(NamedTuple):
    """Minimize ½ aᵀKa + ½ θᵀJθ − targetᵀa, with low ≤ a ≤ high and Z a − J θ = balance.

    The first row of Z is ones, and the first entry of J is 0. So that constraint fixes Σa, and θ₀
    is its multiplier. K may be None.
    """

    K: Array | None
    Z: Array
    J: Array
    target: Array
    balance: Array
    low: Array
    high: Array

    def residuals(self, a: Array, theta: Array) -> tuple[Array, Array]:
        """target − Ka − Zᵀθ, which at the minimum is 0 inside the box, and the constraint's."""
        fitted = theta @ self.Z if self.K is None else theta @ self.Z + self.K @ a
        return self.target - fitted, self.balance - self.Z @ a + self.J * theta

    def stiffness(self, a: Array) -> Array:
        """A weight that holds a row's residual at 0, but for which `Saddle` is still accurate."""
        if self.K is not None:
            own = jnp.abs(jnp.diagonal(self.K))
            return eps(a, -0.75) / jnp.where(own > 0, own, jnp.max(own) + (jnp.max(own) == 0))
        widest = jnp.min(jnp.where(self.J > 0, self.J, jnp.inf))
        return eps(a, -0.5) * jnp.maximum(jnp.max(jnp.abs(a)), eps(a, 0.25) * widest)

    def saddle(self, W: Array) -> Saddle:
        return Saddle.of(self.K, self.Z, self.J, W)


def is_free(a: Array, low: Array, high: Array) -> Array:
    return (a > low) & (a < high)


def extremes(r: Array, a: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The residuals of the rows that may rise, and of those that may fall. Others get ∓∞.

    At the minimum none of the first is above any of the second, and θ₀ lies between them.
    """
    return jnp.where(a < high, r, -jnp.inf), jnp.where(a > low, r, jnp.inf)


def violation(r: Array, a: Array, low: Array, high: Array) -> Array:
    """By how much the residuals miss that condition, if it is positive."""
    rising, falling = extremes(r, a, low, high)
    return jnp.max(rising) - jnp.min(falling)
