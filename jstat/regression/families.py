"""Exponential families under their canonical links.

A row's log-likelihood is y·η − b(η) up to a constant, so its mean is b′(η) and its variance b″(η).
"""

import abc

import jax.numpy as jnp
from jax import Array

from jstat.core.status import Fault, Status
from jstat.special.elementary import log, sigmoids, softplus
from jstat.special.stirling import log_poisson_term, poisson_divergence


class Family(abc.ABC):
    """Everything that `glm` needs to know about the response, row by row."""

    link: str
    bounded: bool  # whether the mean is
    out_of_range: Fault
    separated: Fault

    @abc.abstractmethod
    def allows(self, y: Array) -> Array:
        """Whether y is in the family's range."""

    @abc.abstractmethod
    def edge(self, y: Array) -> Array:
        """+1 or −1 where the row's likelihood only improves as η runs to ±∞, and else 0."""

    @abc.abstractmethod
    def start(self, y: Array) -> Array:
        """A finite η whose mean is near y."""

    @abc.abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse link."""

    @abc.abstractmethod
    def variance(self, eta: Array) -> Array:
        """b″(η)."""

    @abc.abstractmethod
    def residual(self, y: Array, eta: Array) -> Array:
        """y less its mean."""

    @abc.abstractmethod
    def loss(self, y: Array, eta: Array) -> Array:
        """b(η) − y·η."""

    @abc.abstractmethod
    def loglik(self, y: Array, eta: Array, weights: Array | None) -> Array:
        """The log-likelihood with its constants, under precision weights."""

    @abc.abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array:
        """Twice the log-likelihood ratio against a mean of y."""


class Binomial(Family):
    link = "logit"
    bounded = True
    out_of_range = Fault(
        Status.INVALID_INPUT,
        "For the binomial family, y must be between 0 and 1. Code classes as 0 and 1. For counts, "
        "pass the proportions as y and the trials as weights.",
    )
    separated = Fault(
        Status.SEPARATED,
        "The classes are separated: a combination of the columns predicts some y to within "
        "rounding, so the estimates run to infinity. Remove or merge those columns, or get "
        "more data.",
    )

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def edge(self, y: Array) -> Array:
        return (y == 1).astype(y.dtype) - (y == 0)

    def start(self, y: Array) -> Array:
        return (2 * y - 1) * 1.1

    def mean(self, eta: Array) -> Array:
        return sigmoids(eta)[0]

    def variance(self, eta: Array) -> Array:
        return jnp.multiply(*sigmoids(eta))

    def residual(self, y: Array, eta: Array) -> Array:
        p, q = sigmoids(eta)
        return y * q - (1 - y) * p

    def loss(self, y: Array, eta: Array) -> Array:
        return softplus(eta) - y * eta

    def loglik(self, y: Array, eta: Array, weights: Array | None) -> Array:
        if weights is None:
            return -self.loss(y, eta)
        # A binomial probability is a ratio of Poisson ones, and those do not cancel.
        p, q = sigmoids(eta)
        successes = log_poisson_term(weights * y, weights * p)
        failures = log_poisson_term(weights * (1 - y), weights * q)
        return successes + failures - log_poisson_term(weights, weights)

    def deviance(self, y: Array, eta: Array) -> Array:
        p, q = sigmoids(eta)
        return 2 * (poisson_divergence(y, p) + poisson_divergence(1 - y, q))


class Poisson(Family):
    link = "log"
    bounded = False
    out_of_range = Fault(
        Status.INVALID_INPUT,
        "For the Poisson family, y must be 0 or more. Correct or remove the negative rows.",
    )
    separated = Fault(
        Status.SEPARATED,
        "The zeros are separated: a combination of the columns picks out rows where y is 0, so the "
        "estimates run to infinity. Remove or merge those columns, or get more data.",
    )

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y < jnp.inf)

    def edge(self, y: Array) -> Array:
        return -(y == 0).astype(y.dtype)

    def start(self, y: Array) -> Array:
        return log(y + 0.1)

    def mean(self, eta: Array) -> Array:
        return jnp.exp(eta)

    def variance(self, eta: Array) -> Array:
        return jnp.exp(eta)

    def residual(self, y: Array, eta: Array) -> Array:
        return y - jnp.exp(eta)

    def loss(self, y: Array, eta: Array) -> Array:
        return jnp.exp(eta) - y * eta

    def loglik(self, y: Array, eta: Array, weights: Array | None) -> Array:
        return log_poisson_term(y, jnp.exp(eta)) * (1 if weights is None else weights)

    def deviance(self, y: Array, eta: Array) -> Array:
        return 2 * poisson_divergence(y, jnp.exp(eta))


FAMILIES: dict[str, Family] = {"binomial": Binomial(), "poisson": Poisson()}
