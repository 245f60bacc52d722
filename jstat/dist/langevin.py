"""The von Mises-Fisher law, and the concentration that gives it a mean of a given length."""

import functools
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.control import stored
from jstat.core.result import FitError, is_known
from jstat.dist.axial import Axial, Profile
from jstat.dist.law import Shape
from jstat.dist.parameters import as_float, nan_unless, nonnegative
from jstat.dist.quantiles import follow_shapes
from jstat.dist.samplers.directions import about, langevin_tangent
from jstat.dist.spherical import as_unit, checked, not_unit
from jstat.optim.implicit import implicit
from jstat.special.elementary import log
from jstat.special.langevin import langevin, uniform_mgf, window
from jstat.special.sphere import Rings, dot, polar


class VonMisesFisher(Axial):
    """The von Mises-Fisher or Langevin law, with a density proportional to exp(κ μᵀx).

    Give the unit vector μ as `direction` `(..., d)` and κ ≥ 0 as `concentration`, or give their
    product η as `natural`. That is free to take any value, so it suits `mle`. The density, moments
    and information are smooth in it at 0, where the law is uniform.

    Raises:
        FitError: If `direction` is not a unit vector. Under `jit` or `vmap`, the law is invalid.

    >>> from jstat import dist
    >>> law = dist.VonMisesFisher([0, 0, 1], 2)
    >>> print(f"{law.log_prob([0, 0, 1]):.6f} {law.mean[2]:.6f} {law.entropy:.6f}")
    -1.126244 0.537315 2.051615
    """

    natural: Array
    _own_axes: ClassVar = {"natural": 1}

    def __init__(
        self,
        direction: ArrayLike | None = None,
        concentration: ArrayLike | None = None,
        *,
        natural: ArrayLike | None = None,
    ) -> None:
        if (direction is None, concentration is None) != (natural is not None,) * 2:
            raise ValueError("Give either direction and concentration, or natural alone.")
        if natural is None:
            natural = _natural(
                self._vectors("direction", direction), self._operand("concentration", concentration)
            )
        super().__init__(natural=self._vectors("natural", natural))

    @property
    def event_shape(self) -> Shape:
        """`(d,)`."""
        return self.natural.shape[-1:]

    @property
    def concentration(self) -> Array:
        """κ = ‖η‖."""
        return checked(self, "_concentration", 0)

    def _concentration(self) -> Array:
        return polar(self.natural)[0]

    def _vector(self) -> Array:
        return self.natural

    def _bowl(self) -> tuple[Array, Array, Array]:
        """The a, k and c with which the log density is a − k ‖x − c‖² / 2.

        They are the peak, κ and μ, so that a large κ cancels nothing, unless η is short.
        """
        (d,), (short, kappa, axis) = self.event_shape, self._split()
        square = jnp.where(short, self._square(), 0)
        top = (1 + square) / 2 - log(uniform_mgf(d, square))
        return (
            jnp.where(short, top, langevin(d, kappa).log_peak),
            jnp.where(short, 1, kappa),
            jnp.where(short[..., None], self.natural, axis),
        )

    def _log_prob(self, x: Array) -> Array:
        top, steepness, center = stored(self._bowl)
        return top - steepness / 2 * dot(x - center, x - center)

    def _averaged_over(self, law: Axial) -> Array:
        (top, steepness, center), (short, size, _), mean = self._bowl(), law._split(), law._mean()
        gap = law._profile(self.event_shape[0], size).gap
        spread = jnp.where(short, 1 - dot(mean, mean), gap * (2 - gap))
        return top - steepness / 2 * (spread + dot(mean - center, mean - center))

    def _draw(self, key: Array, shape: Shape) -> Array:
        (d,), (kappa, axis) = self.event_shape, polar(self.natural)
        tangent = langevin_tangent(key, d, kappa, shape)
        upper = tangent > jnp.tan(window(d, lax.stop_gradient(kappa))[1] / 2)
        return about(key, axis, follow_shapes(self._tangent_tail(), tangent, upper, kappa))

    @staticmethod
    def _profile(d: int, size: Array) -> Profile:
        log_peak, ratio, gap, slope = langevin(d, size)
        return Profile(ratio, gap, (slope, ratio), (slope, ratio), log_peak - size * gap)

    @staticmethod
    def _window(d: int, size: Array) -> tuple[Array, Array, Array]:
        return window(d, size)

    @staticmethod
    def _on_rings(d: int, size: Array, nodes: Rings) -> Array:
        return langevin(d, size).log_peak - size * nodes.versine


def concentration_for(d: int, length: Array, gap: Array) -> Array:
    """The κ at which the mean has this `length`. `gap` is 1 − `length`, with its own digits."""
    r, g = lax.stop_gradient((length, gap))

    def newton(_: Array, kappa: Array) -> Array:
        return kappa - _excess(d, kappa, r, g) / langevin(d, kappa).slope

    # The start of Banerjee and others is within 7%, and each step squares the error.
    kappa = lax.fori_loop(0, 4, newton, r * (d - r * r) / (g * (1 + r)))
    return implicit(functools.partial(_excess, d), kappa, None, length, gap)


def _excess(d: int, kappa: Array, length: Array, gap: Array) -> Array:
    at = langevin(d, kappa)
    return jnp.where(length < 0.5, kappa * at.ratio - length, gap - at.gap)


def _natural(direction: Any, concentration: Any) -> Array:
    try:
        np.broadcast_shapes(direction.shape[:-1], np.shape(concentration))
    except ValueError:
        raise ValueError(
            f"direction has the batch shape {direction.shape[:-1]}, which does not broadcast "
            f"against that of concentration, {np.shape(concentration)}."
        ) from None
    natural, wrong = _product(direction, concentration)
    if is_known(wrong) and wrong:
        fault = not_unit("direction")
        raise FitError(fault.message, fault.status)
    return natural


@compiled()
def _product(direction: Array, concentration: Array) -> tuple[Array, Array]:
    direction, kappa = as_float((direction, concentration))
    axis, unit = as_unit(direction)
    natural = nan_unless((unit & nonnegative(kappa))[..., None], kappa[..., None] * axis)
    return natural, jnp.any(~unit & ~jnp.isnan(direction).any(axis=-1))
