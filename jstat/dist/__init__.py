"""Probability laws. Each is a pytree whose parameters broadcast against one another."""

from jstat.dist.angular import AngularGaussian
from jstat.dist.beta import Beta, F
from jstat.dist.categorical import Categorical
from jstat.dist.counts import NegativeBinomial, Poisson
from jstat.dist.gamma import ChiSquared, Exponential, Gamma, Maxwell
from jstat.dist.harmonic import SphericalExponential
from jstat.dist.langevin import VonMisesFisher
from jstat.dist.law import Law
from jstat.dist.lifetimes import LogNormal, Weibull
from jstat.dist.located import Laplace, Normal, Uniform
from jstat.dist.multivariate import ComplexNormal, MultivariateNormal
from jstat.dist.student import StudentT
from jstat.dist.trials import Bernoulli, Binomial

__all__ = [
    "AngularGaussian",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "ChiSquared",
    "ComplexNormal",
    "Exponential",
    "F",
    "Gamma",
    "Laplace",
    "Law",
    "LogNormal",
    "Maxwell",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "SphericalExponential",
    "StudentT",
    "Uniform",
    "VonMisesFisher",
    "Weibull",
]
