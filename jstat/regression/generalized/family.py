"""What a generalized linear model needs to know about its response, row by row."""

import abc
import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.regression.generalized.links import Link, exponent_limit


class Terms(NamedTuple):
    """Each row's loss, and its first two derivatives in η."""

    loss: Array
    slope: Array
    curvature: Array


class Range(NamedTuple):
    """The values of η that give a valid mean.

    Attributes:
        low, high: The ends, or None where there is none.
        soft_low, soft_high: The rows whose likelihood does not vanish at that end, so that nothing
            holds the fit back from it.
    """

    low: float | None
    high: float | None = None
    soft_low: Array | bool = False
    soft_high: Array | bool = False


class Family(Record, abc.ABC):
    """A family under one link.

    A row's loss is its negative log-likelihood at dispersion 1, up to a constant.

    Attributes:
        link: The link.
        level: The typical size of y, as a constant.
    """

    link: Link = static()
    level: Array

    links: ClassVar[tuple[str, ...]]  # the default is first
    canonical_link: ClassVar[str | None]
    convex_links: ClassVar[tuple[str, ...]]  # under which every row's curvature is positive
    # The dispersion has the units of y to this power. It is None for counts, which have neither.
    dispersion_power: ClassVar[int | None] = None
    out_of_range: ClassVar[Fault]
    separated: ClassVar[Fault] = Fault(
        Status.SEPARATED,
        "The zeros are separated: a combination of the columns picks out rows where y is 0 or "
        "less, so the estimates run to infinity. Remove or merge those columns, or get more data.",
    )

    @staticmethod
    @abc.abstractmethod
    def allows(y: Array) -> Array:
        """Whether y is in the family's range. Every range includes 1."""

    @abc.abstractmethod
    def first_mean(self, y: Array) -> Array:
        """A valid mean near y."""

    @abc.abstractmethod
    def loss(self, y: Array, eta: Array) -> Array:
        """The loss, for η in its range."""

    @abc.abstractmethod
    def slope(self, y: Array, eta: Array) -> Array:
        """The derivative of the loss in η."""

    @abc.abstractmethod
    def weight(self, eta: Array) -> Array:
        """The expected curvature: the working weight μ′² / V(μ)."""

    @abc.abstractmethod
    def pearson(self, y: Array, eta: Array) -> Array:
        """(y − μ) / √V(μ)."""

    @abc.abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array:
        """Twice the log-likelihood ratio against a mean of y, at dispersion 1."""

    @abc.abstractmethod
    def loglik(self, y: Array, eta: Array, precision: Array | None) -> Array:
        """The log-likelihood with its constants. `precision` is the weight over the dispersion."""

    @property
    def canonical(self) -> bool:
        return self.link.name == self.canonical_link

    @property
    def convex(self) -> bool:
        return self.link.name in self.convex_links

    def range(self, y: Array) -> Range | None:
        """The range of η, or None if every η is valid."""
        return None if self.link.power is None else Range(0, soft_low=y == 0)

    def edge(self, y: Array) -> Array:
        """+1 or −1 where the row's likelihood only improves as η runs to ±∞, and else 0."""
        return -((y <= 0) & (self.link.power is None)).astype(y.dtype)

    def start(self, y: Array) -> Array:
        """A valid η whose mean is near y."""
        return self.link.near(self.first_mean(y))

    def tame(self, y: Array, eta: Array, present: Array) -> Array:
        """η, with a harmless value in any absent row where it is invalid or might overflow."""
        limit = exponent_limit(eta) / (1 if self.dispersion_power is None else 4)
        if self.link.power is None:
            ordinary = jnp.abs(eta) < limit
        else:
            ordinary = (jnp.abs(eta) < math.exp(limit) * self.level) & (
                (eta != 0) | (self.link.power > 0)
            )
        if self.link.power is None and self.range(y) is None:
            return jnp.where(present | ordinary, eta, 0)
        ordinary &= eta == self.inside(y, eta)
        return jnp.where(present | ordinary, eta, self.start(jnp.ones_like(y)))

    def inside(self, y: Array, eta: Array, soft_margin: float = 0) -> Array:
        """η, moved into its range: by rounding error, or by `soft_margin` from a soft end."""
        if (ends := self.range(y)) is None:
            return eta

        def margin(soft: Array | bool) -> Array:
            return (eps(eta, 0.8) + soft_margin * jnp.asarray(soft)).astype(eta.dtype)

        # Not `clip`, which would halve the derivative at the very end.
        if ends.low is not None:
            low = ends.low + margin(ends.soft_low) * self.link.near(self.level)
            eta = jnp.where(eta < low, low, eta)
        if ends.high is not None:
            high = ends.high - margin(ends.soft_high)
            eta = jnp.where(eta > high, high, eta)
        return eta

    def reach(self, y: Array, eta: Array) -> Array:
        """A change in η that alters the row's part in the fit by about its own size."""
        eta, ends = self.inside(y, eta, 0.1), self.range(y)
        reach = self.link.reach(eta)
        return reach if ends is None or ends.high is None else jnp.minimum(reach, ends.high - eta)

    def curvature(self, y: Array, eta: Array) -> Array:
        """The second derivative of the loss in η."""
        if self.canonical:
            return self.weight(eta)
        return jax.jvp(lambda eta: self.slope(y, eta), (eta,), (jnp.ones_like(eta),))[1]

    @jax.jit  # so that it is traced once
    def terms(self, y: Array, eta: Array) -> Terms:
        """The loss at any η: infinite past a hard end of the range, and a parabola past a soft one.

        Steps that were cut short at a soft end would jam there. With the parabola they pass through
        it, and the minimum is inside the range just when the likelihood has its maximum there.
        """
        near = self.inside(y, eta)
        loss, slope, curvature = self.loss(y, near), self.slope(y, near), self.curvature(y, near)
        if (ends := self.range(y)) is None:
            return Terms(loss, slope, curvature)
        past = eta - near
        stiffness = jnp.where(past == 0, 0, self.weight(self.inside(y, eta, 0.1)) + slope**2)
        allowed = (past == 0) | jnp.where(past < 0, ends.soft_low, ends.soft_high)
        return Terms(
            jnp.where(allowed, loss + past * (slope + stiffness * past / 2), jnp.inf),
            slope + stiffness * past,
            jnp.where(past == 0, curvature, stiffness),
        )

    def metric(self, y: Array, eta: Array) -> Array:
        """A positive weight for each row: the curvature if that is sure to be positive."""
        if not self.convex:
            return self.weight(self.inside(y, eta, 0.1))
        return self.curvature(y, eta) if self.range(y) is None else self.terms(y, eta).curvature
