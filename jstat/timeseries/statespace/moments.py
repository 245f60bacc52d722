"""The filter's means and covariances at every step."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jstat.timeseries.statespace.recursion import Filter, Plan, each, loglik
from jstat.timeseries.statespace.spread import Spread
from jstat.timeseries.statespace.update import Inputs, State, exposure


def filtering(model: Filter, y: Array) -> tuple[dict[str, Any], State, Plan]:
    """The `Pass` that finds the fields of a `Filtered`."""

    def record(now: Inputs, predicted: Spread, filtered: Spread, innovations: Spread) -> Any:
        identity = jnp.eye(len(now.transition), dtype=y.dtype)
        return (
            (predicted.cov, unknown(predicted, predicted, identity)),
            (filtered.cov, unknown(filtered, filtered, identity)),
            (innovations.cov, unknown(innovations, predicted, now.observation)),
        )

    def unknown(spread: Spread, state: Spread, loadings: Array) -> Array | None:
        if spread.vague is None or state.vague is None or model.visible is None:
            return None
        shares = jax.vmap(exposure, (0, None, 0, None))(
            spread.vague, state.vague, loadings, model.visible
        )
        return jnp.any(shares > 0, axis=1)

    last, updates, (before, after, observed), plan = model.gains(record)
    predicted, v = model.means(updates.gain, y)
    fitted = each(model.system.observation, predicted) + model.system.observation_intercept
    fields = {"loglik": loglik(updates, v), "gains": updates.gain}
    fields["predicted_mean"], fields["predicted_cov"] = _marked(predicted, *before)
    fields["filtered_mean"], fields["filtered_cov"] = _marked(
        predicted + each(updates.gain, v), *after
    )
    fields["fitted"], fields["innovation_cov"] = _marked(fitted, *observed)
    fields["innovations"] = jnp.where(jnp.isnan(y + fields["fitted"]), jnp.nan, v)
    if after[1] is not None:
        fields["gains"] = jnp.where(after[1][..., None], jnp.nan, updates.gain)
    return fields, last, plan


def _marked(mean: Array, cov: Array, unknown: Array | None) -> tuple[Array, Array]:
    """With an infinite variance, and no mean or covariance, for what is still diffuse."""
    if unknown is None:
        return mean, cov
    marks = jnp.where(jnp.eye(mean.shape[1], dtype=bool), jnp.inf, jnp.nan)
    cov = jnp.where(unknown[:, None] | unknown[..., None], marks, cov)
    return jnp.where(unknown, jnp.nan, mean), cov
