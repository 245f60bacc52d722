"""Derivatives in coefficients of 0, through which an observation would see a diffuse state.

An observation that determines no entry of δ is taken as if those still pending were 0. If it has
loadings b on them and the innovation e, both in units of its standard deviation, that leaves the
factor exp(e bᵀδ − ½ (bᵀδ)²) out of the joint density. Every b is 0, but its derivatives in T and Z
are not. So a pass that finds those tracks δ as further states, and puts the factor back.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.rules import custom_jvp
from jstat.timeseries.statespace.spread import dot


class Leak(NamedTuple):
    """The factor exp(sᵀδ − ½ δᵀSδ), by its `score` s and its `precision` S."""

    score: Array
    precision: Array

    @classmethod
    def of(cls, loadings: Array, errors: Array) -> Self:
        """That of each step, from b, `(n, p, d)`, and e, `(n, p)`."""
        squares = loadings[..., None] * loadings[..., None, :]
        return cls(jnp.sum(loadings * errors[..., None], axis=1), jnp.sum(squares, axis=1))

    def total(self) -> "Leak":
        return jax.tree.map(lambda v: jnp.sum(v, axis=0), self)

    def log_mean(self, mean: Array, cov: Array) -> Array:
        """The log of the factor's mean, under a normal law whose last entries are δ."""
        d = len(self.score)
        mean, cov = mean[-d:], cov[-d:, -d:]
        pull = self.score - dot(self.precision, mean)
        shift = dot(cov, jnp.linalg.solve(self._widening(cov), pull))
        exponent = dot(self.score + pull, mean) + dot(pull, shift)
        return (exponent - jnp.linalg.slogdet(self._widening(cov))[1]) / 2

    def response(self, cov: Array) -> Array:
        """The matrix that maps s − S E δ to the change in that law's mean."""
        d = len(self.score)
        return jnp.linalg.solve(self._widening(cov[-d:, -d:]).T, cov[-d:, :-d]).T

    def applied(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        """The moments of the entries before δ, once their law is multiplied by the factor."""
        d, response = len(self.score), self.response(cov)
        return (
            mean[:-d] + dot(response, self.score - dot(self.precision, mean[-d:])),
            cov[:-d, :-d] - dot(dot(response, self.precision), cov[-d:, :-d]),
        )

    def _widening(self, cov: Array) -> Array:
        return jnp.eye(len(cov), dtype=cov.dtype) + dot(self.precision, cov)


@custom_jvp
def no_derivative_if(flag: Array, value: Array) -> Array:
    """`value`, with NaN for any change in it where `flag` holds."""
    return value


@no_derivative_if.defjvp
def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
    def spoil(_: Any, change: Array) -> Array:
        return jnp.where(primals[0] & (change != 0), jnp.nan, change)

    change = lax.custom_linear_solve(lambda v: v, tangents[1], spoil, symmetric=True)
    return no_derivative_if(*primals), change
