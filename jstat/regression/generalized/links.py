"""Links: how a mean μ follows from the linear predictor η."""

import abc
import math

import jax.numpy as jnp
from jax import Array

from jstat.special.elementary import log, log1p, log_complement, polynomial, sigmoids, softplus
from jstat.special.normal import mills_ratio, normal_log_density

Pair = tuple[Array, Array]

_BERNOULLI = (1, 1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)


def exponent_limit(like: Array) -> float:
    """The size of x up to which eˣ, its inverse and their squares are all finite."""
    return math.log(jnp.finfo(like.dtype).max) / 2


class Link(abc.ABC):
    """A link. The methods that return pairs are for a mean that is a probability."""

    name: str
    # η = μ^power, or None for a link under which η runs to infinity as μ nears its edge.
    power: int | None = None

    @abc.abstractmethod
    def mean(self, eta: Array) -> Array:
        """μ."""

    @abc.abstractmethod
    def near(self, mean: Array) -> Array:
        """An η whose mean is about `mean`, for starting values."""

    def log_mean(self, eta: Array) -> Array:
        return log(self.mean(eta))

    def growth(self, eta: Array) -> Array:
        """The derivative of log μ."""
        return self.rates(eta)[0]

    def tails(self, eta: Array) -> Pair:
        """μ and 1 − μ."""
        return self.mean(eta), 1 - self.mean(eta)

    def logs(self, eta: Array) -> Pair:
        """log μ and log(1 − μ)."""
        return self.log_mean(eta), log1p(-self.mean(eta))

    def rates(self, eta: Array) -> Pair:
        """The derivatives of log μ and of −log(1 − μ)."""
        mean, rest = self.tails(eta)
        return self.growth(eta), self.growth(eta) * mean / rest

    def reach(self, eta: Array) -> Array:
        """A change in η that changes μ, or 1 − μ, by a factor of about e.

        That of a far outlier grows with η, whose last digits are only rounding.
        """
        return 1 + 0.01 * jnp.abs(eta)


class Power(Link):
    def __init__(self, name: str, power: int) -> None:
        self.name, self.power, self._root = name, power, 1 / power

    def mean(self, eta: Array) -> Array:
        return eta if self.power == 1 else 1 / (eta if self.power == -1 else jnp.sqrt(eta))

    def near(self, mean: Array) -> Array:
        return mean ** round(1 / self._root)

    def growth(self, eta: Array) -> Array:
        return self._root / eta

    def reach(self, eta: Array) -> Array:
        return jnp.abs(eta)


class Log(Link):
    name = "log"

    def mean(self, eta: Array) -> Array:
        return jnp.exp(eta)

    def near(self, mean: Array) -> Array:
        return log(mean)

    def log_mean(self, eta: Array) -> Array:
        return eta

    def growth(self, eta: Array) -> Array:
        return jnp.ones_like(eta)

    def tails(self, eta: Array) -> Pair:
        return jnp.exp(eta), -jnp.expm1(eta)

    def logs(self, eta: Array) -> Pair:
        return eta, log_complement(eta)


class Sigmoid(Link):
    """A distribution function: every η gives a probability."""

    def mean(self, eta: Array) -> Array:
        return self.tails(eta)[0]


class Logit(Sigmoid):
    name = "logit"

    def near(self, mean: Array) -> Array:
        return (mean - 0.5) * 4.4

    def tails(self, eta: Array) -> Pair:
        return sigmoids(eta)

    def logs(self, eta: Array) -> Pair:
        log_rest = -softplus(eta)
        return eta + log_rest, log_rest

    def rates(self, eta: Array) -> Pair:
        mean, rest = sigmoids(eta)
        return rest, mean


class Probit(Sigmoid):
    name = "probit"

    def near(self, mean: Array) -> Array:
        return (mean - 0.5) * 2.7

    def tails(self, eta: Array) -> Pair:
        log_density, ratio = self._smaller_tail(eta)
        smaller = jnp.exp(log_density) * ratio
        return self._in_order(eta, smaller, 1 - smaller)

    def logs(self, eta: Array) -> Pair:
        log_density, ratio = self._smaller_tail(eta)
        return self._in_order(eta, log_density + log(ratio), log1p(-jnp.exp(log_density) * ratio))

    def rates(self, eta: Array) -> Pair:
        log_density, ratio = self._smaller_tail(eta)
        density = jnp.exp(log_density)
        return self._in_order(eta, 1 / ratio, density / (1 - density * ratio))

    def reach(self, eta: Array) -> Array:
        return 1 / (1 + jnp.abs(eta)) + 0.002 * jnp.abs(eta)

    def _smaller_tail(self, eta: Array) -> Pair:
        return normal_log_density(eta), mills_ratio(jnp.where(eta < 0, -eta, eta))

    def _in_order(self, eta: Array, smaller: Array, larger: Array) -> Pair:
        return jnp.where(eta < 0, smaller, larger), jnp.where(eta < 0, larger, smaller)


class Cloglog(Sigmoid):
    """μ = 1 − e⁻ᵗ, for the hazard t = e^η."""

    name = "cloglog"

    def near(self, mean: Array) -> Array:
        return log(-log1p(-mean))

    def tails(self, eta: Array) -> Pair:
        hazard = self._hazard(eta)
        return -jnp.expm1(-hazard), jnp.exp(-hazard)

    def logs(self, eta: Array) -> Pair:
        hazard, floor = self._hazard(eta), -exponent_limit(eta) / 2
        rare = eta < floor  # where the hazard may underflow
        return jnp.where(
            rare, eta - hazard / 2, log_complement(-jnp.where(rare, 1, hazard))
        ), -hazard

    def rates(self, eta: Array) -> Pair:
        hazard = self._hazard(eta)
        # t / (eᵗ − 1), whose derivatives cancel for a small t.
        small, large = jnp.where(hazard < 0.1, hazard, 0), jnp.where(hazard < 0.1, 1, hazard)
        series = polynomial(_BERNOULLI, small * small) - small / 2
        return jnp.where(hazard < 0.1, series, large * jnp.exp(-large) / -jnp.expm1(-large)), hazard

    def reach(self, eta: Array) -> Array:
        return 1 / (1 + self._hazard(eta)) + 0.002 * jnp.abs(eta)

    def _hazard(self, eta: Array) -> Array:
        return jnp.exp(jnp.minimum(eta, exponent_limit(eta) / 2))


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Power("identity", 1),
        Power("inverse", -1),
        Power("inverse_squared", -2),
        Log(),
        Logit(),
        Probit(),
        Cloglog(),
    )
}
