"""What all laws of unit vectors share."""

import abc
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.dist.law import Law
from jstat.dist.parameters import as_float, nan_unless
from jstat.special.elementary import polynomial
from jstat.special.sphere import dot, log_area

# It admits vectors that were normalized in float32, and is SciPy's too.
_TOLERANCE = 1e-5


class Spherical(Law):
    """A law of unit vectors in Rᵈ, with a density per unit of the sphere's area.

    Inside, log densities and entropies are taken relative to the uniform law, whose own are large
    in many dimensions and would round away the differences.
    """

    @property
    def cov(self) -> Array:
        """The covariance matrix, `(..., d, d)`."""
        return checked(self, "_cov", 2)

    @property
    def entropy(self) -> Array:
        """−E log p(X)."""
        return checked(self, "_entropy", 0)

    def _vectors(self, name: str, value: Any) -> Any:
        value = self._operand(name, value)
        if not np.ndim(value) or value.shape[-1] < 2:
            raise ValueError(
                f"{name} must have shape (..., d) with d ≥ 2, but has {np.shape(value)}. "
                "For an angle, give its cosine and sine."
            )
        return value

    def _checked_log_prob(self, x: Array) -> Array:
        x, on_sphere = as_unit(x)
        return jnp.where(on_sphere, self._log_prob(x) - log_area(x.shape[-1]), -jnp.inf)

    def _data_faults(self, y: Array, present: Array) -> dict[Fault, Array]:
        return {not_unit("y"): jnp.any(present & ~as_unit(as_float(y))[1][..., None])}

    def _variance(self) -> Array:
        return jnp.diagonal(self._cov(), axis1=-2, axis2=-1)

    def _entropy(self) -> Array:
        return log_area(*self.event_shape) - self._mean_log_prob(self)

    def _divergence(self, other: Any) -> Array:
        own = self._mean_log_prob(self)
        if not isinstance(other, Spherical):
            return jnp.full_like(own, jnp.inf)
        value = own - self._mean_log_prob(other)
        return value - lax.stop_gradient(jnp.minimum(value, 0))  # rounding may take it below 0

    @abc.abstractmethod
    def _cov(self) -> Array: ...
    @abc.abstractmethod
    def _mean_log_prob(self, other: "Spherical") -> Array: ...


def checked(law: Law, method: str, axes: int, *args: Any) -> Array:
    """A private method whose result has `axes` axes behind the batch's. It is NaN if invalid."""
    return _checked(law, method, axes, args)


@compiled(static_argnums=(1, 2))
def _checked(law: Law, method: str, axes: int, args: tuple[Array, ...]) -> Array:
    law, args = as_float((law, args))
    return nan_unless(jnp.expand_dims(law._valid(), range(-axes, 0)), getattr(law, method)(*args))


def is_unit(square: Array) -> Array:
    """Whether a squared length is near enough to 1."""
    return jnp.abs(square - 1) <= 2 * _TOLERANCE


def unit_scale(x: Array) -> Array:
    """1 / ‖x‖ for vectors that pass `is_unit`. So near 1, a series has it to the last digit."""
    return polynomial([1, -1 / 2, 3 / 8, -5 / 16], dot(x, x) - 1)


def as_unit(x: Array) -> tuple[Array, Array]:
    """Vectors scaled to length 1, and whether each was a unit vector.

    Any other is replaced by zero, so that it spoils no sum or derivative.
    """
    unit = is_unit(dot(*lax.stop_gradient((x, x))))
    x = jnp.where(unit[..., None], x, 0)
    return x * unit_scale(x)[..., None], unit


def not_unit(name: str) -> Fault:
    """The fault of a direction whose length is not 1."""
    return Fault(
        Status.INVALID_INPUT,
        f"{name} holds a vector that is not a unit vector. Divide each by its length: "
        f"{name} / jnp.linalg.norm({name}, axis=-1, keepdims=True).",
    )


def agreed(fine: Array, coarse: Array) -> Array:
    """Whether two quadrature rules give the same logarithm, to half the digits."""
    return jnp.abs(fine - coarse) <= eps(fine, 0.5) + 64 * eps(fine) * jnp.abs(fine)
