"""Residuals to first order in the parameters, factored by the least-squares kernel."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps, power_of_two
from jstat.linalg.cholesky import diagonal
from jstat.linalg.design import Design
from jstat.linalg.factor import factor
from jstat.linalg.products import normal_equations


class Linearization(NamedTuple):
    """The residuals r + J d after a step d. A length is a weighted root mean square over rows.

    Attributes:
        norm: The length of r. It is NaN if r or J is not finite.
        size: The length of the terms that cancel in r, which sets its rounding error.
        slope: The gradient of `norm`, `(k,)`.
        columns: The length of each column of J, `(k,)`.
        basis: B, `(k, k)`. A column of J B is zero if it is aliased, and the rest are orthonormal.
        aliased: Which columns of J are held, or are combinations of earlier ones, `(k,)`.
        held: Which parameters may not move, `(k,)`.
    """

    norm: Array
    size: Array
    slope: Array
    columns: Array
    basis: Array
    aliased: Array
    held: Array

    @classmethod
    def blank(cls, x: Array) -> Self:
        """A placeholder that any real one improves on."""
        zeros, flags = jnp.zeros_like(x), jnp.zeros(x.shape, bool)
        return cls(zeros[0] + jnp.inf, zeros[0], zeros, zeros, jnp.diag(zeros), flags, flags)

    @property
    def root(self) -> Array:
        """T with T Tᵀ = (JᵀWJ)⁻¹ on the columns that are not aliased, and zero elsewhere."""
        return jnp.where(self.aliased, 0, self.basis)

    @property
    def cosines(self) -> Array:
        """The cosines between r and the columns of J B. Their length is the relative offset."""
        return self.slope @ self.root

    @property
    def rounding(self) -> Array:
        """A change in `norm` that says nothing."""
        return 4 * eps(self.norm) * self.size + eps(self.norm, 0.75) * self.norm

    def in_units(self, unit: Array) -> Self:
        """The same, for the parameters divided by `unit`."""
        return self._replace(
            slope=self.slope * unit, columns=self.columns * unit, basis=self.basis / unit[:, None]
        )


def linearize(
    residual: Callable[[Array], Array],
    x: Array,
    shares: Array | None = None,
    size: Array | float = 0,
    hold: Callable[[Array], Array] | None = None,
) -> Linearization:
    """Linearize `residual` at the flat parameters `x`. This is not differentiable.

    Args:
        residual: Maps the parameters to the residuals, `(n,)`.
        x: The parameters, `(k,)`.
        shares: The weights of the rows, which sum to 1. By default they are equal.
        size: The size of the data from which the residuals are taken.
        hold: Maps the gradient to the flags of the parameters that may not move.
    """
    J, r = jax.jacfwd(lambda x: (residual(x),) * 2, has_aux=True)(x)
    weighted = shares is not None
    if shares is None:
        shares = jnp.full_like(r, 1 / len(r))
    r = jnp.where(shares != 0, r, 0)
    unit = power_of_two(shares @ jnp.abs(r))
    design = Design.of(J, shares, intercept=False, has_absent_rows=weighted)
    product, score, total = design.sum(
        lambda Z, shares, r: normal_equations(Z, shares, jnp.ones_like(r), r, r * r), r / unit
    )
    scale, norm = design.units.scale, jnp.sqrt(total)
    slope = score / jnp.where(norm > 0, norm, 1) / scale
    columns = jnp.sqrt(diagonal(product)) / scale
    held = jnp.zeros(x.shape, bool)
    if hold is not None:
        held = hold(slope)
        design, product = design.without(held), jnp.where(held | held[:, None], 0, product)
    found = factor(design, product, lambda _, shares: shares)
    return Linearization(
        norm=jnp.where(jnp.all(jnp.isfinite(columns)), norm * unit, jnp.nan),
        size=size + jnp.abs(x) @ columns,
        slope=jnp.where(held, 0, slope),
        columns=columns,
        basis=found.basis * scale[:, None],
        aliased=found.aliased,
        held=held,
    )


def length(v: Array) -> Array:
    """The Euclidean norm of a vector whose squares may overflow or vanish."""
    unit = power_of_two(jnp.max(jnp.abs(v)))
    return jnp.linalg.norm(v / unit) * unit
