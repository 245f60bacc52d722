"""The standard units in which a network is trained."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.record import Record
from jstat.inference.sample import Sample


class Scaling(Record):
    """The map from each column x to z = (x − center − excess) · rate. Back is by `spread`.

    A constant column has a rate and a spread of 0, so the network neither sees nor moves it.
    """

    center: Array
    excess: Array
    rate: Array
    spread: Array

    @classmethod
    def of(cls, x: Array, counts: Array) -> Self:
        """To a weighted mean of 0 and a mean square of 1."""
        sample = Sample.of(x, counts)
        flat = sample.constant
        squares = jnp.where(flat, 1, sample.mean_square)
        rate, spread = lax.rsqrt(squares) * (1 / sample.unit), jnp.sqrt(squares) * sample.unit
        return cls(
            sample.center, sample.excess, jnp.where(flat, 0, rate), jnp.where(flat, 0, spread)
        )

    @classmethod
    def none(cls, x: Array) -> Self:
        zero = jnp.zeros(x.shape[1:], x.dtype)
        return cls(zero, zero, zero + 1, zero + 1)

    def apply(self, x: Array) -> Array:
        return (x - self.center - self.excess) * self.rate

    def undo(self, z: Array) -> Array:
        return self.center + (self.excess + z * self.spread)

    def inverse(self) -> "Scaling":
        """The same map from z to x."""
        zero = jnp.zeros_like(self.center)
        return Scaling(self.apply(zero), zero, self.spread, self.rate)
