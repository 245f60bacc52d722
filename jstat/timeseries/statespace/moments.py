"""The filter's means and covariances at every step."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.timeseries.statespace.leaks import Leak
from jstat.timeseries.statespace.recursion import Filter, Plan, each, loglik
from jstat.timeseries.statespace.spread import Spread, dot
from jstat.timeseries.statespace.update import Inputs, State, exposure


class _Moments(NamedTuple):
    """The mean and covariance of the state and of y − d, with the gain and the innovations."""

    predicted: tuple[Array, Array]
    filtered: tuple[Array, Array]
    observed: tuple[Array, Array]
    gain: Array
    innovations: Array


def filtering(model: Filter, y: Array) -> tuple[dict[str, Any], State, Plan]:
    """The `Pass` that finds the fields of a `Filtered`."""

    def record(now: Inputs, predicted: Spread, filtered: Spread, innovations: Spread) -> Any:
        identity = jnp.eye(len(model.mean) - model.tracked, len(model.mean), dtype=y.dtype)
        return (
            (predicted.cov, unknown(predicted, predicted, identity)),
            (filtered.cov, unknown(filtered, filtered, identity)),
            (innovations.cov, unknown(innovations, predicted, now.observation)),
        )

    def unknown(spread: Spread, state: Spread, loadings: Array) -> Array | None:
        if spread.vague is None or state.vague is None or model.visible is None:
            return None
        shares = jax.vmap(exposure, (0, None, 0, None))(
            spread.vague[: len(loadings)], state.vague, loadings, model.visible
        )
        return jnp.any(shares > 0, axis=1)

    last, updates, (before, after, observed), plan = model.gains(record)
    predicted, v = model.means(updates.gain, y)
    found = _Moments(
        (predicted, before[0]),
        (predicted + each(updates.gain, v), after[0]),
        (each(model.system.observation, predicted), observed[0]),
        updates.gain,
        v,
    )
    if updates.leak is not None:
        leaks = Leak.of(updates.leak, each(updates.whitener, v))
        so_far = jax.tree.map(functools.partial(jnp.cumsum, axis=0), leaks)
        earlier = jax.tree.map(jnp.subtract, so_far, leaks)
        Z = jnp.broadcast_to(model.system.observation, (*y.shape, len(model.mean)))
        found = jax.vmap(_with_leaks)(found, updates, Z, earlier, so_far)
    fields = {"loglik": loglik(updates, predicted, v, last), "gains": found.gain}
    fields["predicted_mean"], fields["predicted_cov"] = _marked(*found.predicted, before[1])
    fields["filtered_mean"], fields["filtered_cov"] = _marked(*found.filtered, after[1])
    fitted = found.observed[0] + model.system.observation_intercept
    fields["fitted"], fields["innovation_cov"] = _marked(fitted, found.observed[1], observed[1])
    fields["innovations"] = jnp.where(jnp.isnan(y + fields["fitted"]), jnp.nan, found.innovations)
    if after[1] is not None:
        fields["gains"] = jnp.where(after[1][..., None], jnp.nan, found.gain)
    return fields, last, plan


def _with_leaks(found: _Moments, update: Any, Z: Array, earlier: Leak, so_far: Leak) -> _Moments:
    """One step's moments of the model's own states, from those of a filter that tracks δ."""
    m = Z.shape[1] - len(earlier.score)
    (mean, cov), Z = found.predicted, Z[:, :m]
    predicted = earlier.applied(mean, cov)
    shift, added = dot(Z, predicted[0] - mean[:m]), dot(dot(Z, predicted[1] - cov[:m, :m]), Z.T)
    pull = dot(update.leak.T, update.whitener) - dot(so_far.precision, found.gain[m:])
    return _Moments(
        predicted,
        so_far.applied(*found.filtered),
        (found.observed[0] + shift, found.observed[1] + added),
        found.gain[:m] + dot(so_far.response(found.filtered[1]), pull),
        found.innovations - shift,
    )


def _marked(mean: Array, cov: Array, unknown: Array | None) -> tuple[Array, Array]:
    """With an infinite variance, and no mean or covariance, for what is still diffuse."""
    if unknown is None:
        return mean, cov
    marks = jnp.where(jnp.eye(mean.shape[1], dtype=bool), jnp.inf, jnp.nan)
    cov = jnp.where(unknown[:, None] | unknown[..., None], marks, cov)
    return jnp.where(unknown, jnp.nan, mean), cov
