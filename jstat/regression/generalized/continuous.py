"""The families of measurements. They see y in units in which its typical size is about 1."""

import jax.numpy as jnp
from jax import Array

from jstat.core.status import Fault, Status
from jstat.regression.generalized.family import Family, Range
from jstat.special.elementary import divide, log
from jstat.special.stirling import LOG_SQRT_2PI, poisson_divergence, stirling_error


class Measured(Family):
    """A family with a dispersion, whose density is the exponential of its deviance."""

    def loglik(self, y: Array, eta: Array, precision: Array | None) -> Array:
        assert precision is not None
        return (log(precision) - precision * self.deviance(y, eta)) / 2 - LOG_SQRT_2PI


class Gaussian(Measured):
    links = ("identity", "log", "inverse")
    canonical_link = "identity"
    convex_links = ("identity",)
    dispersion_power = 2
    out_of_range = Fault(Status.INVALID_INPUT, "y must be finite.")

    @staticmethod
    def allows(y: Array) -> Array:
        return jnp.isfinite(y)

    def range(self, y: Array) -> None:
        return None

    def reach(self, y: Array, eta: Array) -> Array:
        return jnp.abs(eta) + self.level if self.canonical else super().reach(y, eta)

    def first_mean(self, y: Array) -> Array:
        if self.canonical:
            return y
        sign = 1 if self.link.power is None else jnp.where(y < 0, -1, 1)
        return sign * jnp.maximum(sign * y, 0.1 * self.level)

    def loss(self, y: Array, eta: Array) -> Array:
        return self.deviance(y, eta) / 2

    def slope(self, y: Array, eta: Array) -> Array:
        return -self.pearson(y, eta) * self._derivative(eta)

    def weight(self, eta: Array) -> Array:
        return self._derivative(eta) ** 2

    def pearson(self, y: Array, eta: Array) -> Array:
        return y - self.link.mean(eta)

    def deviance(self, y: Array, eta: Array) -> Array:
        return self.pearson(y, eta) ** 2

    def _derivative(self, eta: Array) -> Array:
        return jnp.ones_like(eta) if self.canonical else self.link.growth(eta) * self.link.mean(eta)


class Positive(Measured):
    out_of_range = Fault(
        Status.INVALID_INPUT,
        "For this family, y must be positive. Correct or remove the other rows, or for a response "
        'with zeros use family="poisson" with dispersion="pearson".',
    )

    @staticmethod
    def allows(y: Array) -> Array:
        return (y > 0) & (y < jnp.inf)

    def first_mean(self, y: Array) -> Array:
        return y if self.link.power is None else (y + self.level) / 2

    def _ratio(self, y: Array, eta: Array) -> Array:
        return divide(y, self.link.mean(eta))


class Gamma(Positive):
    links = ("inverse", "log", "identity")
    canonical_link = "inverse"
    convex_links = ("inverse", "log")
    dispersion_power = 0

    def loss(self, y: Array, eta: Array) -> Array:
        return self._ratio(y, eta) + self.link.log_mean(eta)

    def slope(self, y: Array, eta: Array) -> Array:
        return -self.link.growth(eta) * self.pearson(y, eta)

    def weight(self, eta: Array) -> Array:
        return self.link.growth(eta) ** 2

    def pearson(self, y: Array, eta: Array) -> Array:
        return self._ratio(y, eta) - 1

    def deviance(self, y: Array, eta: Array) -> Array:
        return 2 * poisson_divergence(jnp.ones_like(y), self._ratio(y, eta))

    def loglik(self, y: Array, eta: Array, precision: Array | None) -> Array:
        return super().loglik(y, eta, precision) - log(y) - stirling_error(precision)


class InverseGaussian(Positive):
    links = ("inverse_squared", "inverse", "log", "identity")
    canonical_link = "inverse_squared"
    convex_links = ("inverse_squared", "inverse")
    dispersion_power = -1

    def range(self, y: Array) -> Range | None:
        # An infinite mean has a finite likelihood. Only the canonical link meets it at a cliff.
        return Range(0, soft_low=True) if self.link.power == -1 else super().range(y)

    def loss(self, y: Array, eta: Array) -> Array:
        return divide(self._ratio(y, eta) / 2 - 1, self.link.mean(eta))

    def slope(self, y: Array, eta: Array) -> Array:
        if self.link.power == -1:
            return y * eta - 1  # the general form's derivative cancels near 0
        return divide(self.link.growth(eta) * (1 - self._ratio(y, eta)), self.link.mean(eta))

    def weight(self, eta: Array) -> Array:
        return divide(self.link.growth(eta) ** 2, self.link.mean(eta))

    def pearson(self, y: Array, eta: Array) -> Array:
        return (self._ratio(y, eta) - 1) / jnp.sqrt(self.link.mean(eta))

    def deviance(self, y: Array, eta: Array) -> Array:
        return divide((self._ratio(y, eta) - 1) ** 2, y)

    def loglik(self, y: Array, eta: Array, precision: Array | None) -> Array:
        return super().loglik(y, eta, precision) - 1.5 * log(y)
