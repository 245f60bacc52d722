"""The families of counts and proportions."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jstat.core.status import Fault, Status
from jstat.regression.generalized.family import Family, Range
from jstat.regression.generalized.links import Sigmoid, exponent_limit
from jstat.special.elementary import divide, log, log1p, log1p_excess, polynomial
from jstat.special.stirling import log_poisson_term, poisson_divergence, stirling_error

# −log(Γ(1 + y) Γ(2 − y)) / t, in powers of t = y(1 − y): `mpmath.chebyfit` with 10 terms.
_ONE_TRIAL = (
    1.0, -0.1449340668481891, 0.04346519963193713, -0.015831950842218716, 0.006276590028492974,
    -0.0026076966199536653, 0.001115649461079593, -0.0004829192295185939, 0.0001975103923603117,
    -5.6681094702116464e-05,
)  # fmt: skip


def _floored(mean: Array) -> Array:
    """A mean kept from underflow."""
    return jnp.maximum(mean, math.exp(-exponent_limit(mean)))


def _shortfall(log_mean: Array) -> Array:
    """What `_floored` adds to the logarithm."""
    return jnp.maximum(-exponent_limit(log_mean) - log_mean, 0)


class Binomial(Family):
    links = ("logit", "probit", "cloglog", "log", "identity")
    canonical_link = "logit"
    convex_links = ("logit", "probit", "cloglog")
    out_of_range = Fault(
        Status.INVALID_INPUT,
        "For the binomial family, y must be between 0 and 1. Code classes as 0 and 1. For counts, "
        "pass the proportions as y and the trials as weights.",
    )
    separated = Fault(
        Status.SEPARATED,
        "The classes are separated: a combination of the columns predicts some y to within "
        "rounding, so the estimates run to infinity. Remove or merge those columns, get more "
        "data, or pass firth=True with the logit link.",
    )

    @staticmethod
    def allows(y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def range(self, y: Array) -> Range | None:
        if isinstance(self.link, Sigmoid):
            return None
        return Range(0, 1, y == 0, y == 1) if self.link.power else Range(None, 0, soft_high=y == 1)

    def edge(self, y: Array) -> Array:
        return super().edge(y) + ((y == 1) & isinstance(self.link, Sigmoid))

    def first_mean(self, y: Array) -> Array:
        center = 0.5 if isinstance(self.link, Sigmoid) else jnp.minimum(self.level, 0.9)
        return (y + center) / 2

    def loss(self, y: Array, eta: Array) -> Array:
        log_p, log_q = self.link.logs(eta)
        return -log_q - y * eta if self.canonical else -y * log_p - (1 - y) * log_q

    def slope(self, y: Array, eta: Array) -> Array:
        rise, fall = self.link.rates(eta)
        return (1 - y) * fall - y * rise

    def weight(self, eta: Array) -> Array:
        return jnp.multiply(*self.link.rates(eta))

    def pearson(self, y: Array, eta: Array) -> Array:
        p, q = self.link.tails(eta)
        return divide(y * q - (1 - y) * p, jnp.sqrt(_floored(p * q)))

    def deviance(self, y: Array, eta: Array) -> Array:
        p, q, lost = self._probabilities(y, eta)
        return 2 * (poisson_divergence(y, p) + poisson_divergence(1 - y, q) + lost)

    def loglik(self, y: Array, eta: Array, precision: Array | None) -> Array:
        if precision is None:
            # The binomial coefficient of one trial, which is 1 unless y is a fraction. The general
            # form below would slow every logistic fit.
            t = y * (1 - y)
            return t * polynomial(_ONE_TRIAL, t) - self.loss(y, eta)
        # A binomial probability is a ratio of Poisson ones, and those do not cancel.
        (p, q, lost), trials = self._probabilities(y, eta), precision
        successes = log_poisson_term(trials * y, trials * p)
        failures = log_poisson_term(trials * (1 - y), trials * q)
        return successes + failures - log_poisson_term(trials, trials) - trials * lost

    def _probabilities(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        (p, q), (log_p, log_q) = self.link.tails(eta), self.link.logs(eta)
        return _floored(p), _floored(q), y * _shortfall(log_p) + (1 - y) * _shortfall(log_q)


class Poisson(Family):
    links = ("log", "identity")
    canonical_link: ClassVar[str | None] = "log"
    convex_links = ("log",)
    out_of_range = Fault(
        Status.INVALID_INPUT,
        "For counts, y must be 0 or more. Correct or remove the negative rows.",
    )

    @staticmethod
    def allows(y: Array) -> Array:
        return (y >= 0) & (y < jnp.inf)

    def first_mean(self, y: Array) -> Array:
        return y + 0.1 if self.link.power is None else (y + self.level) / 2

    def loss(self, y: Array, eta: Array) -> Array:
        return self.link.mean(eta) - y * self.link.log_mean(eta)

    def slope(self, y: Array, eta: Array) -> Array:
        return self.link.growth(eta) * (self.link.mean(eta) - y)

    def weight(self, eta: Array) -> Array:
        return self.link.growth(eta) * (self.link.growth(eta) * self.link.mean(eta))

    def pearson(self, y: Array, eta: Array) -> Array:
        mean = self.link.mean(eta)
        return divide(y - mean, jnp.sqrt(_floored(mean)))

    def deviance(self, y: Array, eta: Array) -> Array:
        mean, lost = self._mean(y, eta)
        return 2 * (poisson_divergence(y, mean) + lost)

    def loglik(self, y: Array, eta: Array, precision: Array | None) -> Array:
        return self._log_prob(y, eta) * (1 if precision is None else precision)

    def _log_prob(self, y: Array, eta: Array) -> Array:
        mean, lost = self._mean(y, eta)
        return log_poisson_term(y, mean) - lost

    def _mean(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return _floored(self.link.mean(eta)), y * _shortfall(self.link.log_mean(eta))


class NegativeBinomial(Poisson):
    """Counts with variance μ + μ² / size. Every form here keeps its digits as the size grows."""

    size: Array

    canonical_link = None

    def loss(self, y: Array, eta: Array) -> Array:
        log_inflation = log1p(divide(self.link.mean(eta), self.size))
        return (y + self.size) * log_inflation - y * self.link.log_mean(eta)

    def slope(self, y: Array, eta: Array) -> Array:
        return divide(super().slope(y, eta), self._inflation(eta))

    def weight(self, eta: Array) -> Array:
        return divide(super().weight(eta), self._inflation(eta))

    def pearson(self, y: Array, eta: Array) -> Array:
        return super().pearson(y, eta) / jnp.sqrt(self._inflation(eta))

    def deviance(self, y: Array, eta: Array) -> Array:
        # That of y successes and `size` failures, each against its share of their sum.
        mean, lost = self._mean(y, eta)
        ratio, excess = divide(y + self.size, mean + self.size), divide(y - mean, mean + self.size)
        near = log1p_excess(jnp.where(ratio < 0.5, 0, excess))
        failures = -self.size * jnp.where(ratio < 0.5, log(ratio) - excess, near)
        return 2 * (poisson_divergence(y, mean * ratio) + failures + lost)

    def surprise(self, y: Array, eta: Array) -> Array:
        """−log-likelihood, less a term in y alone."""
        stirling = stirling_error(self.size) - stirling_error(self.size + y)
        return (self.deviance(y, eta) + log1p(divide(y, self.size))) / 2 + stirling

    def _log_prob(self, y: Array, eta: Array) -> Array:
        return log_poisson_term(y, y) - self.surprise(y, eta)

    def _inflation(self, eta: Array) -> Array:
        return 1 + divide(self.link.mean(eta), self.size)
