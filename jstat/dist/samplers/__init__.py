"""Samplers that are exact in law and vectorize on a CPU.

In float64, JAX's own normal and gamma samplers are several times slower than these. Its Poisson
and binomial samplers have the wrong variance at large means.
"""

from jstat.dist.samplers.continuous import (
    beta,
    exponential,
    gamma,
    laplace,
    negative_binomial,
    noncentral_gamma,
    normal,
    student,
    uniform,
    variance_ratio,
)
from jstat.dist.samplers.counts import binomial, poisson

__all__ = [
    "beta",
    "binomial",
    "exponential",
    "gamma",
    "laplace",
    "negative_binomial",
    "noncentral_gamma",
    "normal",
    "poisson",
    "student",
    "uniform",
    "variance_ratio",
]
