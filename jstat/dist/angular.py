"""The law of the direction of a normal vector."""

import functools
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.axial import Axial, Profile
from jstat.dist.law import Shape
from jstat.dist.parameters import nan_unless, positive
from jstat.special.elementary import divide
from jstat.special.radial import log_ray_integral
from jstat.special.sphere import REACH, Rings, dot, even, log_area, polar, rings, shares
from jstat.special.stirling import LOG_SQRT_2PI


class AngularGaussian(Axial):
    """The law of ξ / ‖ξ‖, for a normal ξ with mean `loc` `(..., d)` and covariance `scale`² I.

    It depends only on m = `loc` / `scale`, so data cannot tell the two apart: fit `loc` alone. The
    density is (2π)^(−d/2) ∫₀^∞ rᵈ⁻¹ exp(−‖r x − m‖² / 2) dr. At m = 0 it is uniform.

    >>> from jstat import dist
    >>> law = dist.AngularGaussian([0, 0, 2])
    >>> print(f"{jnp.exp(law.log_prob([0, 0, 1])):.6f} {law.mean[2]:.6f}")
    0.794857 0.769866
    """

    loc: Array
    scale: Array
    _own_axes: ClassVar = {"loc": 1}

    def __init__(self, loc: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc=self._vectors("loc", loc), scale=scale)

    @property
    def event_shape(self) -> Shape:
        """`(d,)`."""
        return self.loc.shape[-1:]

    def _vector(self) -> Array:
        return divide(self.loc, self.scale[..., None])

    def _valid(self) -> Array:
        return super()._valid() & positive(self.scale)

    def _log_prob(self, x: Array) -> Array:
        along = dot(self._vector(), x)
        miss = self._vector() - along[..., None] * x
        return _log_density(x.shape[-1], along, dot(miss, miss))

    def _draw(self, key: Array, shape: Shape) -> Array:
        z = samplers.normal(key, shape + self.event_shape, self.loc.dtype)
        return polar(self._vector() + z)[1]

    def _averaged_over(self, law: Axial) -> Array:
        """A double integral, over the angle θ from the other's axis and the angle φ around it."""
        (d,), (size, axis) = self.event_shape, polar(law._vector())
        along = dot(self._vector(), axis)
        miss = self._vector() - along[..., None] * axis
        # One more axis in front is for the nodes of `even`.
        size, along = (v[None] for v in jnp.broadcast_arrays(size, along))

        def average(count: int, across: Array) -> Array:
            nodes = rings(d, *law._window(d, lax.stop_gradient(size))[::2], count)
            weights = shares(nodes.log_weights + law._on_rings(d, size, nodes))[0]
            cosine, sine = 1 - nodes.versine, nodes.sine
            ahead, aside, share = _around(d - 1, nodes.sine, 3 * count // 4)
            s = along * cosine + across * sine * ahead
            square = (along * sine * ahead - across * cosine) ** 2
            square += (along**2 + across**2) * (sine * aside) ** 2
            found = jnp.sum(share * weights * _log_density(d, s, square), axis=(0, 1))
            return found if across.ndim == size.ndim else found[0]

        fine, coarse = even(
            lambda across: (average(96, across), average(64, across)), dot(miss, miss)
        )
        return nan_unless(jnp.abs(fine - coarse) <= eps(fine, 0.5) * (1 + jnp.abs(fine)), fine)

    @staticmethod
    @functools.partial(jax.jit, static_argnums=0)
    def _profile(d: int, size: Array) -> Profile:
        versine, sine, log_weights = rings(d, *_window(d, lax.stop_gradient(size))[::2])
        s, squares = size * (1 - versine), sine * sine
        log_density, pull = jax.jvp(
            lambda s: _log_density(d, s, (size * sine) ** 2), (s,), (jnp.ones_like(s),)
        )
        weights = shares(log_weights + log_density)[0]

        def mean(values: Array) -> Array:
            return jnp.sum(weights * values, axis=0)

        # The score is r x − m, where r = s + pull is the expected ‖ξ‖ given x. By parts, the mean
        # follows from it as a sum of positive terms.
        gap, radius, radial = mean(versine), s + pull, pull * (1 - versine) - size * squares
        return Profile(
            mean(radius * squares) / (d - 1),
            gap,
            (mean((versine - gap) ** 2), mean(squares) / (d - 1)),
            (mean(radial**2), mean((radius * sine) ** 2) / (d - 1)),
            mean(log_density),
        )

    @staticmethod
    def _window(d: int, size: Array) -> tuple[Array, Array, Array]:
        return _window(d, size)

    @staticmethod
    def _on_rings(d: int, size: Array, nodes: Rings) -> Array:
        return _log_density(d, size * (1 - nodes.versine), (size * nodes.sine) ** 2)


def _log_density(d: int, along: Array, missed: Array) -> Array:
    """Over the uniform density, from mᵀx and the squared distance of m from the line through x."""
    return log_ray_integral(d, along) + (log_area(d) - d * LOG_SQRT_2PI) - missed / 2


def _window(d: int, size: Array) -> tuple[Array, Array, Array]:
    """The parts of ξ along the axis and across it lie in a disc about (‖m‖, √(d − 1))."""
    across = math.sqrt(d - 1)
    middle, sine = jnp.arctan2(across, size), REACH / jnp.hypot(across, size)
    reach = jnp.where(sine < 1, jnp.arcsin(jnp.minimum(sine, 1)), math.pi)
    return jnp.maximum(middle - reach, 0), middle, jnp.minimum(middle + reach, math.pi)


def _around(d: int, like: Array, count: int) -> tuple[Array, Array, Array]:
    """cos φ, sin φ and weights for the uniform law in Rᵈ, on an axis in front of `like`'s."""
    zero = jnp.zeros((1,) * like.ndim, like.dtype)
    if d == 1:
        return jnp.stack([zero + 1, zero - 1]), zero, zero + 0.5
    reach = math.acos(math.exp(-(REACH**2) / 2 / max(d - 2, 1)))  # where sinᵈ⁻² φ is negligible
    nodes = rings(d, zero + (math.pi / 2 - reach), zero + (math.pi / 2 + reach), count)
    return 1 - nodes.versine, nodes.sine, shares(nodes.log_weights)[0]
