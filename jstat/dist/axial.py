"""Laws of directions that are symmetric about an axis. One vector gives the axis and the spread."""

import abc
import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.dist.parameters import nan_unless
from jstat.dist.quantiles import positive_quantile
from jstat.dist.spherical import Spherical, checked
from jstat.special.sphere import SHORT, Rings, dot, even, polar, rings, shares, tangent_projector
from jstat.special.tails import either_tail

Pair = tuple[Array, Array]  # the eigenvalues of a matrix along the axis and across it


class Profile(NamedTuple):
    """What depends only on the length of a law's vector.

    Attributes:
        ratio: E cos θ over that length.
        gap: 1 − E cos θ.
        variance: The covariance of a draw.
        information: The Fisher information on the vector.
        negentropy: The divergence from the uniform law.
    """

    ratio: Array
    gap: Array
    variance: Pair
    information: Pair
    negentropy: Array


class Axial(Spherical):
    """A law whose density depends only on the angle θ from its mode."""

    @property
    def direction(self) -> Array:
        """The mode, `(..., d)`. It is NaN for the uniform law."""
        return checked(self, "_direction", 1)

    def cap_probability(self, angle: ArrayLike) -> Array:
        """The probability of lying within `angle` radians of the mode."""
        return checked(self, "_cap_probability", 0, self._number("angle", angle))

    def cap_angle(self, p: ArrayLike) -> Array:
        """The half-angle, in radians, of the cap about the mode that has probability `p`."""
        return checked(self, "_cap_angle", 0, self._number("p", p))

    def _number(self, name: str, value: ArrayLike) -> Array:
        number = self._operand(name, value)
        self._check_batch(name, jnp.shape(number))
        return number

    def _square(self) -> Array:
        return dot(self._vector(), self._vector())

    def _valid(self) -> Array:
        return self._square() < jnp.inf

    def _direction(self) -> Array:
        size, axis = polar(self._vector())
        return jnp.where(size[..., None] > 0, axis, jnp.nan)

    def _split(self) -> tuple[Array, Array, Array]:
        """Where the vector is short, and elsewhere its length and direction."""
        short = self._square() < SHORT
        return short, *polar(jnp.where(short[..., None], 1, self._vector()))

    def _even(self, pick: Callable[[Profile], Array]) -> Array:
        return even(lambda size: pick(self._profile(self.event_shape[0], size)), self._square())

    def _eigenvalues(self, pick: Callable[[Profile], Pair]) -> list[Array]:
        """A pair, and its difference over the squared length, each with one more axis."""

        def three(size: Array) -> list[Array]:
            along, across = pick(self._profile(self.event_shape[0], size))
            return [along, across, (along - across) / size / size]

        return [value[..., None] for value in even(three, self._square())]

    def _mean(self) -> Array:
        return self._even(lambda profile: profile.ratio)[..., None] * self._vector()

    def _cov(self) -> Array:
        along, across, bend = (v[..., None] for v in self._eigenvalues(lambda p: p.variance))
        (short, _, axis), vector = self._split(), self._vector()
        identity = jnp.eye(vector.shape[-1], dtype=vector.dtype)
        return jnp.where(
            short[..., None, None],
            across * identity + bend * vector[..., None] * vector[..., None, :],
            across * tangent_projector(axis) + along * axis[..., None] * axis[..., None, :],
        )

    def _whiten(self, change: Self) -> Array:
        vector, step = jax.jvp(lambda law: law._vector(), (self,), (change,))
        along, across, bend = self._eigenvalues(lambda p: jax.tree.map(jnp.sqrt, p.information))
        short, _, axis = self._split()
        radial = dot(axis, step)[..., None] * axis
        rows = jnp.where(
            short[..., None],
            across * step + bend * dot(vector, step)[..., None] * vector,
            across * (step - radial) + along * radial,
        )
        return jnp.moveaxis(rows, -1, 0)

    def _mean_log_prob(self, other: Spherical) -> Array:
        if other is self:
            return self._even(lambda profile: profile.negentropy)
        if not isinstance(other, Axial):
            raise ValueError(
                f"The divergence from a {type(self).__name__} to a {type(other).__name__} is not "
                "available. Average the difference of log_prob over draws from sample."
            )
        return other._averaged_over(self)

    def _cap_probability(self, angle: Array) -> Array:
        inside, size = (angle > 0) & (angle < math.pi), polar(self._vector())[0]
        tail = self._log_tail(self.event_shape[0], size, jnp.where(inside, angle, 1), False)
        return nan_unless(~jnp.isnan(angle), jnp.where(inside, jnp.exp(tail), angle > 0))

    def _cap_angle(self, p: Array) -> Array:
        (d,), size = self.event_shape, polar(self._vector())[0]
        level = jnp.where((p > 0) & (p < 1), jnp.where(p > 0.5, 1 - p, p), 0.25)
        start = jnp.tan(self._window(d, lax.stop_gradient(size))[1] / 2)
        tangent = positive_quantile(self._tangent_tail(), level, p > 0.5, start, size)
        angle = jnp.where((p > 0) & (p < 1), 2 * jnp.arctan(tangent), math.pi * (p > 0))
        return nan_unless((p >= 0) & (p <= 1), angle)

    def _tangent_tail(self) -> Callable[..., Array]:
        """The log tail of tan(θ/2), which unlike θ ranges over all positive numbers."""
        tail = functools.partial(self._log_tail, self.event_shape[0])
        return lambda size, tangent, upper: tail(size, 2 * jnp.arctan(tangent), upper)

    @classmethod
    def _log_tail(cls, d: int, size: Array, angle: Array, upper: Array | bool) -> Array:
        """log P(θ > angle) where `upper`, else log P(θ ≤ angle), from the tail beyond the bulk."""
        low, middle, high = cls._window(d, lax.stop_gradient(size))
        reach, outer = jnp.maximum(high - middle, middle - low), angle > middle
        end = jnp.clip(lax.stop_gradient(angle) + jnp.where(outer, reach, -reach), 0, math.pi)
        nodes = rings(d, jnp.where(outer, angle, end), jnp.where(outer, end, angle))
        far = shares(nodes.log_weights + cls._on_rings(d, size, nodes))[1]
        return either_tail(far, outer == upper)

    @abc.abstractmethod
    def _vector(self) -> Array: ...
    @abc.abstractmethod
    def _averaged_over(self, law: "Axial") -> Array:
        """The mean of this law's `_log_prob` under another."""

    @staticmethod
    @abc.abstractmethod
    def _profile(d: int, size: Array) -> Profile: ...
    @staticmethod
    @abc.abstractmethod
    def _window(d: int, size: Array) -> tuple[Array, Array, Array]:
        """The least, a typical and the greatest θ that has any weight."""

    @staticmethod
    @abc.abstractmethod
    def _on_rings(d: int, size: Array, nodes: Rings) -> Array:
        """`_log_prob` at those angles."""
