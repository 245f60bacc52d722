"""Log-likelihoods of identically distributed data, from their sufficient statistics.

A solver then reads the data once, and not at every step.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jstat import dist
from jstat.inference.sample import Sample
from jstat.special.elementary import divide, log
from jstat.special.stirling import poisson_divergence

# Maps a law to the mean of its `log_prob` over the data.
Average = Callable[[Any], Array]


def weighted_mean(values: Array, weights: Array | None) -> Array:
    """The mean, to which an absent row adds nothing even if it is not finite."""
    if weights is None:
        return jnp.mean(values)
    return weights @ jnp.where((weights != 0) | jnp.isfinite(values), values, 0) / jnp.sum(weights)


def gamma_statistics(y: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """The mean, its logarithm less the mean of log y, and the least y.

    The second has no meaning unless the third is positive.
    """
    mean = weighted_mean(y, weights)
    unit = jnp.where(mean > 0, mean, 1)
    positive = jnp.where(y > 0, y, unit)
    ratio = divide(positive, unit)
    tiny = ratio < jnp.finfo(y.dtype).tiny ** 0.5
    logarithm = log(jnp.where(tiny, positive, ratio)) - jnp.where(tiny, log(unit), 0)
    least = jnp.min(y if weights is None else jnp.where(weights != 0, y, jnp.inf))
    return mean, weighted_mean(ratio - 1 - logarithm, weights), least


def _normal(y: Array, weights: Array | None) -> Average:
    sample = Sample.of(y, weights)
    mean, square = sample.mean, sample.mean_square  # whose root has no derivative for constant data
    return lambda law: law.log_prob(mean) - square * divide(sample.unit, law.scale) ** 2 / 2


def _gamma(y: Array, weights: Array | None) -> Average:
    mean, gap, least = gamma_statistics(y, weights)

    def average(law: dist.Gamma) -> Array:
        # A shape of 1 is the only one that allows zeros.
        outside = (least < 0) | ((least == 0) & (law.shape != 1))
        return jnp.where(outside, -jnp.inf, law.log_prob(mean) - (law.shape - 1) * gap)

    return average


def _poisson(y: Array, weights: Array | None) -> Average:
    mean = weighted_mean(y, weights)
    peak = weighted_mean(dist.Poisson(mean).log_prob(y), weights)
    return lambda law: peak - poisson_divergence(mean, law.mean)


SUFFICIENT: dict[type, Callable[[Array, Array | None], Average]] = {
    dist.Normal: _normal,
    dist.Gamma: _gamma,
    dist.Poisson: _poisson,
}
