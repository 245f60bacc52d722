"""Measures of a method's performance, each with its Monte Carlo standard error."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.precision import full_precision
from jstat.inference.covariance import safe_sqrt
from jstat.montecarlo.moments import Measured, Moments
from jstat.montecarlo.outcomes import Outcomes
from jstat.montecarlo.studies.tally import columns

# These are means over the replicates, so their differences between two methods are too.
PAIRED = ("mean", "bias", "mse", "coverage", "interval_length", "rejection_rate")
STREAMED = (*PAIRED, "variance", "empirical_se", "model_se", "efficiency")
RANKED = ("median", "median_bias", "median_absolute_error", "iqr", "quantile")
MATRICES = ("covariance", "mse_matrix")

_AVERAGES = {"covered": "coverage", "length": "interval_length", "rejected": "rejection_rate"}
_REACH = 1.96  # the order statistics that give a quantile's error lie this many errors away


@jax.jit
def moments_of(outcomes: Sequence[Outcomes], truth: Any, level: Any) -> dict[str, Moments]:
    """Those of the quantities of one method, or of their differences between two."""
    return {name: Moments.of(*found) for name, found in columns(outcomes, truth, level).items()}


@functools.partial(jax.jit, static_argnums=(3, 4))
def from_moments(
    moments: dict[str, Moments], truth: Any, bound: Any, paired: bool, dtype: Any
) -> dict[str, Measured]:
    """Every measure that these moments allow."""
    return jax.tree.map(lambda v: v.astype(dtype), _measures(moments, truth, bound, paired))


def _measures(moments: dict[str, Moments], truth: Any, bound: Any, paired: bool) -> dict[str, Any]:
    found = {name: moments[of].average() for of, name in _AVERAGES.items() if of in moments}
    if "rejection_rate" in found:
        return {"rejection_rate": jax.tree.map(jnp.squeeze, found["rejection_rate"])}
    if "estimates" not in moments:
        return {}
    estimates = moments["estimates"]
    found["mean"] = mean, error = estimates.average()
    if paired:
        squares = {} if truth is None else {"mse": moments["squares"].average()}
        return found | squares | ({} if truth is None else {"bias": (mean, error)})
    found |= {"variance": estimates.variance(), "empirical_se": estimates.variance(1)}
    if "stderr" in moments:
        found["model_se"] = moments["stderr"].mean_square(power=1)
    if truth is not None:
        found |= {"bias": (mean - truth, error), "mse": estimates.mean_square(truth)}
    if bound is not None:
        spread, error = found["empirical_se"]
        found["efficiency"] = (bound / spread) ** 2, 2 * (bound / spread) ** 2 * error / spread
    return found


@functools.partial(jax.jit, static_argnums=0)
@full_precision
def from_replicates(name: str, outcomes: Outcomes, truth: Any, q: Any) -> Measured | None:
    """One of the measures that need every replicate, or None if these do not allow it."""
    estimates, ok = outcomes.estimates, outcomes.ok[:, None]
    about_truth = name in ("median_bias", "median_absolute_error", "mse_matrix")
    if estimates is None or (about_truth and truth is None):
        return None
    values = jnp.where(ok, estimates - truth if about_truth else estimates, 0)
    if name in MATRICES:
        return _products(values, ok, ddof=int(name == "covariance"))
    if name == "iqr":
        (low, high), (a, b) = _quantiles(values, ok, jnp.array([0.25, 0.75], values.dtype))
        return high - low, safe_sqrt(a**2 + b**2 - 2 / 3 * a * b)  # their correlation is 1/3
    values = jnp.abs(values) if name == "median_absolute_error" else values
    return _quantiles(values, ok, jnp.asarray(0.5 if q is None else q, values.dtype))


def _quantiles(values: Array, ok: Array, q: Array) -> Measured:
    """The error comes from a distribution-free interval, and is NaN if there is none."""
    reach = _REACH * jnp.sqrt(q * (1 - q) / jnp.sum(ok))
    levels = jnp.stack([q - reach, q, q + reach])
    found = jnp.nanquantile(jnp.where(ok, values, jnp.nan), levels.ravel(), axis=0)
    low, middle, high = found.reshape(*levels.shape, -1)
    inside = ((q > reach) & (q + reach < 1))[..., None]
    return middle, jnp.where(inside, (high - low) / (2 * _REACH), jnp.nan)


def _products(values: Array, ok: Array, ddof: int) -> Measured:
    """The mean of v vᵀ over the rows v, which for a `ddof` of 1 are centred first."""
    count, unit, center, *_ = Moments.of(values, ok)
    n, values = count[0].astype(values.dtype), jnp.where(ok, values / unit - ddof * center, 0)
    mean, fourth = values.T @ values / (n - ddof), (values**2).T @ values**2 / n
    squares = jnp.diagonal(mean)
    # At each i = j, these are the errors of `mse` and of `variance`.
    if ddof:
        spread = (fourth - (mean**2 * (n - 2) - jnp.outer(squares, squares)) / (n - 1)) / n
    else:
        spread = (fourth - mean**2) / (n - 1)
    scale = jnp.where(n > 0, unit, jnp.nan)
    return mean * scale * unit[:, None], safe_sqrt(jnp.maximum(spread, 0)) * scale * unit[:, None]
