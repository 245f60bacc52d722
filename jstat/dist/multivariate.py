"""Normal laws of vectors and of complex numbers."""

import math
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.law import Law, Shape, evaluate
from jstat.dist.parameters import leeway, positive
from jstat.special.elementary import divide, expm1_excess, log, log_ratio
from jstat.special.normal import bivariate_cdf, normal_log_density


class MultivariateNormal(Law):
    """The normal law of vectors with `mean` `(..., m)` and covariance `cov` `(..., m, m)`.

    `cov` must be symmetric and positive definite. The mean is kept as the attribute `loc`.

    >>> from jstat import dist
    >>> law = dist.MultivariateNormal([0, 0], [[2, 1], [1, 2]])
    >>> print(f"{law.log_prob([1, 0]):.6f} {law.cdf([0, 0]):.6f}")
    -2.720517 0.333333
    """

    loc: Array
    cov: Array
    _own_axes: ClassVar = {"loc": 1, "cov": 2}

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        mean, cov = self._operand("mean", mean), self._operand("cov", cov)
        if not np.ndim(mean) or np.shape(cov)[-2:] != 2 * np.shape(mean)[-1:]:
            raise ValueError(
                "mean must have shape (..., m) and cov (..., m, m), "
                f"but they have {np.shape(mean)} and {np.shape(cov)}."
            )
        super().__init__(loc=mean, cov=cov)

    @property
    def event_shape(self) -> Shape:
        """`(m,)`."""
        return self.loc.shape[-1:]

    def cdf(self, x: ArrayLike) -> Array:
        """The probability that no entry exceeds that of `x`, in one or two dimensions."""
        if self.event_shape[0] > 2:
            raise ValueError(
                f"cdf is exact in one or two dimensions, and this law has {self.event_shape[0]}. "
                "Estimate it from draws: (law.sample(key, n) <= x).all(-1).mean(0)."
            )
        return evaluate(self, "_cdf", (self._point("x", x),))

    def _root(self) -> Array:
        return jnp.linalg.cholesky(self.cov)

    def _decorrelate(self, columns: Array) -> Array:
        """L⁻¹ `columns`, for cov = LLᵀ. One inverse serves all that broadcast against it."""
        identity = jnp.broadcast_to(
            jnp.eye(self.event_shape[0], dtype=self.cov.dtype), self.cov.shape
        )
        inverse = lax.linalg.triangular_solve(self._root(), identity, left_side=True, lower=True)
        return jnp.einsum("...ij,...jk->...ik", inverse, columns)

    def _valid(self) -> Array:
        spread, pivots = jnp.sqrt(self._variance()), _diagonal(self._root())
        skew = jnp.abs(self.cov - self.cov.mT) / spread[..., None] / spread[..., None, :]
        # Cholesky's method often succeeds on a singular matrix, with a pivot of rounding error.
        definite = pivots > math.sqrt(4 * self.event_shape[0] * eps(spread)) * spread
        symmetric = jnp.all(skew <= leeway(self.cov, (-2, -1))[..., None, None], axis=-1)
        return jnp.all(jnp.isfinite(self.loc) & definite & symmetric, axis=-1)

    def _log_prob(self, x: Array) -> Array:
        z = self._decorrelate((x - self.loc)[..., None])[..., 0]
        value = jnp.sum(normal_log_density(z) - log(_diagonal(self._root())), axis=-1)
        return jnp.where(jnp.any(jnp.isinf(x), axis=-1), -jnp.inf, value)

    def _cdf(self, x: Array) -> Array:
        spread = jnp.sqrt(self._variance())
        z = divide(jnp.where(jnp.isinf(x), 0, x) - self.loc, spread)
        z = jnp.clip(jnp.where(jnp.isinf(x), x, z), -40, 40)  # beyond, the tail underflows
        if self.event_shape == (1,):
            return ndtr(z[..., 0])
        rho = (self.cov[..., 0, 1] + self.cov[..., 1, 0]) / 2 / spread[..., 0] / spread[..., 1]
        return bivariate_cdf(*jnp.broadcast_arrays(z[..., 0], z[..., 1], rho))

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return _diagonal(self.cov)

    def _draw(self, key: Array, shape: Shape) -> Array:
        z = samplers.normal(key, shape + self.event_shape, self.loc.dtype)
        return self.loc + jnp.einsum("...ij,...j->...i", self._root(), z)

    def _whiten(self, change: Self) -> Array:
        shift = self._decorrelate(change.loc[..., None])[..., 0]
        stretch = self._decorrelate(self._decorrelate((change.cov + change.cov.mT) / 2).mT)
        i, j = np.tril_indices(*self.event_shape)
        stretch = stretch[..., i, j] * jnp.where(i == j, 0.5**0.5, 1)
        parts = [jnp.broadcast_to(v, (*self.batch_shape, v.shape[-1])) for v in (shift, stretch)]
        return jnp.moveaxis(jnp.concatenate(parts, axis=-1), -1, 0)

    def _divergence(self, other: Any) -> Array:
        if not isinstance(other, MultivariateNormal):
            return jnp.full(self.batch_shape, jnp.inf, self.loc.dtype)
        shift = other._decorrelate((self.loc - other.loc)[..., None])[..., 0]
        ratio = other._decorrelate(self._root())
        across = jnp.sum(jnp.tril(ratio, -1) ** 2, axis=-1)
        return jnp.sum(shift**2 + across + expm1_excess(2 * log(_diagonal(ratio))), axis=-1) / 2


class ComplexNormal(Law):
    """The circular complex normal law, with mean `loc` and E |Z − loc|² = `scale`².

    Its density is exp(−|z − loc|² / scale²) / (π scale²).

    >>> from jstat import dist
    >>> print(f"{dist.ComplexNormal(1j, 1).log_prob(1 + 1j):.6f}")
    -2.144730
    """

    loc: Array
    scale: Array
    _complex = ("loc", "x")

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _valid(self) -> Array:
        return jnp.isfinite(self.loc) & positive(self.scale)

    def _squared_distance(self, x: Array) -> Array:
        gap = x - self.loc
        return divide(gap.real, self.scale) ** 2 + divide(gap.imag, self.scale) ** 2

    def _log_prob(self, x: Array) -> Array:
        return -self._squared_distance(x) - 2 * log(self.scale) - math.log(math.pi)

    def _mean(self) -> Array:
        return self.loc + 0j

    def _variance(self) -> Array:
        return self.scale**2

    def _draw(self, key: Array, shape: Shape) -> Array:
        real, imaginary = samplers.normal(key, (2, *shape), self.scale.dtype)
        return self.loc + lax.complex(real, imaginary) * (0.5**0.5 * self.scale)

    def _whiten(self, change: Self) -> list[Array]:
        parts = 2**0.5 * change.loc.real, 2**0.5 * change.loc.imag, 2 * change.scale
        return [divide(part, self.scale) for part in parts]

    def _divergence(self, other: Any) -> Array:
        if not isinstance(other, ComplexNormal):
            return jnp.full_like(self.scale, jnp.inf)
        spread = expm1_excess(2 * log_ratio(self.scale, other.scale))
        return other._squared_distance(self.loc) + spread


def _diagonal(matrix: Array) -> Array:
    return jnp.diagonal(matrix, axis1=-2, axis2=-1)
