"""Probability laws. Each is a pytree whose parameters broadcast against one another."""

from jstat.dist.continuous import Gamma, Normal, StudentT, Uniform
from jstat.dist.discrete import Bernoulli, Poisson
from jstat.dist.law import Law

__all__ = ["Bernoulli", "Gamma", "Law", "Normal", "Poisson", "StudentT", "Uniform"]
