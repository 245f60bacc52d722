"""The normalizer and the mean map of the von Mises-Fisher law, for any dimension and concentration.

JAX has no Bessel function of general order, and a ratio of two would lose 1 − A and A′ at a large
concentration. Here each is an average of positive terms.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.special.elementary import log, polynomial
from jstat.special.sphere import REACH, rings, shares


class Langevin(NamedTuple):
    """Functions of the concentration κ, where A = E cos θ.

    Attributes:
        log_peak: The log density at the mode, over that of the uniform law.
        ratio: A / κ.
        gap: 1 − A.
        slope: A′, the variance of cos θ.
    """

    log_peak: Array
    ratio: Array
    gap: Array
    slope: Array


@functools.partial(jax.jit, static_argnums=0)
def langevin(d: int, kappa: Array) -> Langevin:
    """These functions at κ ≥ 0, in d dimensions."""
    if d == 3:
        return _in_space(kappa)
    versine, sine, log_weights = rings(d, *window(d, lax.stop_gradient(kappa))[::2])
    weights, log_total = shares(log_weights - kappa * versine)
    gap = jnp.sum(weights * versine, axis=0)
    ratio = jnp.sum(weights * sine**2, axis=0) / (d - 1)  # by parts, from E cos θ
    return Langevin(-log_total, ratio, gap, jnp.sum(weights * (versine - gap) ** 2, axis=0))


def uniform_mgf(d: int, square: Array) -> Array:
    """E exp(κ cos θ) under the uniform law, from κ² ≤ 1."""
    terms = [1.0]
    for k in range(1, 10 if square.dtype == jnp.float64 else 6):
        terms.append(terms[-1] / (2 * k * (d + 2 * k - 2)))
    return polynomial(terms, square)


def typical_cosine(d: int, kappa: Array) -> tuple[Array, Array]:
    """The root of κ sin² θ = (d − 1) cos θ, as cos θ and 1 − cos θ."""
    half = (d - 1) / 2
    root = jnp.hypot(half, kappa)
    return kappa / (half + root), (half + half**2 / (root + kappa)) / (half + root)


def window(d: int, kappa: Array) -> tuple[Array, Array, Array]:
    """The least, a typical and the greatest angle from the mode that has any weight."""
    middle = jnp.sqrt(typical_cosine(d, kappa)[1] / 2)
    # In sin(θ/2), the log density has at least this curvature.
    reach = REACH * lax.rsqrt(4 * kappa + 5 * max(d - 3, 0.01))
    low, middle, high = (2 * jnp.arcsin(jnp.clip(middle + k * reach, 0, 1)) for k in (-1, 0, 1))
    return low, middle, jnp.minimum(high, math.pi)


def _in_space(kappa: Array) -> Langevin:
    """The closed forms for d = 3, and their series where they cancel."""
    weak = kappa < 1
    k = jnp.where(weak, kappa, 0)
    mgf = uniform_mgf(3, k * k)
    ratio = uniform_mgf(5, k * k) / (3 * mgf)
    series = Langevin(k - log(mgf), ratio, 1 - k * ratio, 1 - (k * ratio) ** 2 - 2 * ratio)
    k = jnp.where(weak, 1, kappa)
    inverse, decay = 1 / k, jnp.exp(-2 * k)
    excess = 2 * decay / (1 - decay)  # coth κ − 1
    gap = inverse - excess
    slope = inverse * inverse - excess * (2 + excess)
    closed = Langevin(log(k * (2 + excess)), (1 - gap) * inverse, gap, slope)
    return jax.tree.map(functools.partial(jnp.where, weak), series, closed)
