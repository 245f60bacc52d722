"""The methods of one `Process`, on arguments that have been checked. An input is a matrix."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jstat import dist
from jstat.dist import samplers
from jstat.timeseries.polynomial import roots
from jstat.timeseries.polynomial.filters import delayed, monic, past_sum, recurse, resized
from jstat.timeseries.polynomial.innovations import Forecast, Innovations, Tracked, track
from jstat.timeseries.polynomial.levinson import predict
from jstat.timeseries.polynomial.stationary import state_root


def stable(model: Any) -> Array:
    return roots.inside(model.a)


def reflection_coefficients(model: Any) -> Array:
    return roots.reflections(model.a)


def mean(model: Any) -> Array:
    return model.intercept / (1 - jnp.sum(model.a))


def response(model: Any, n: int, to_input: bool) -> Array:
    pulse = delayed(resized(model.b.T, n), 1) if to_input else monic(model.c, n)
    return recurse(model.a, pulse).T


def autocovariance(model: Any, max_lag: int) -> Array:
    return _unit_autocovariance(model, max_lag) * model.sigma * model.sigma


def partial(model: Any, max_lag: int) -> Array:
    if not model.c.size:
        return resized(roots.reflections(model.a), max_lag)
    return predict(_unit_autocovariance(model, max_lag)).reflections


def spectrum(model: Any, frequencies: Array) -> Array:
    def power(c: Array) -> Array:
        gain = jnp.polyval(jnp.append(c[::-1], 1), jnp.exp(-1j * frequencies))
        return gain.real**2 + gain.imag**2

    return power(model.c) / power(-model.a) * model.sigma * model.sigma


def simulate(
    model: Any, noise: Array, u: Array | None, past_y: Any, past_noise: Any, past_u: Any
) -> Array:
    n = len(noise)
    forcing = past_sum(model.c, noise, noise) + model.intercept + _driven(model, u)
    forcing += _carried(model.a, past_y, n) + _carried(model.c, past_noise, n)
    if past_u is not None:
        forcing += jnp.sum(_carried(_by_input(model), past_u.T, n), axis=0)
    return recurse(model.a, forcing)


def sample(model: Any, key: Array, u: Array | None, n: int) -> Array:
    root = state_root(model.a, model.c)
    noise, before = jnp.split(samplers.normal(key, (n + len(root),), root.dtype), [n])
    forcing = past_sum(model.c, noise, noise) + resized(jnp.sum(root * before, axis=1), n)
    return mean(model) + recurse(model.a, model.sigma * forcing + _driven(model, u))


def innovations(
    model: Any, y: Array, u: Array | None, start: int | None, _: int = 0
) -> Innovations:
    found = _tracked(model, y, u, start)
    return Innovations(found.errors, model.sigma * jnp.sqrt(found.variances))


def log_prob(model: Any, y: Array, u: Array | None, start: int | None, _: int) -> Array:
    found = innovations(model, y, u, start)
    return dist.Normal(0.0, found.std).log_prob(found.errors)


def forecast(
    model: Any, y: Array, u: Array | None, level: Array, start: int | None, steps: int
) -> Forecast:
    n, forcing = len(y), jnp.zeros(steps, y.dtype)
    if start is not None:
        forcing += model.intercept + _carried(model.a, y, steps)
        forcing += 0 if u is None else _driven(model, u)[n:]
    known = _tracked(model, y, None if u is None else u[:n], start)
    center, variance = known.ahead(model.a, model.c, forcing)
    center, std = center + (mean(model) if start is None else 0), model.sigma * jnp.sqrt(variance)
    reach = dist.Normal().isf((1 - level) / 2) * std
    return Forecast(center, std, jnp.stack([center - reach, center + reach], axis=-1))


def _unit_autocovariance(model: Any, max_lag: int) -> Array:
    """The response to the covariances of y(0) = s₀ + w(0) with the right side, C w + s."""
    root, n = state_root(model.a, model.c), max_lag + 1
    return recurse(model.a, monic(model.c, n) + resized(root @ root[0], n))


def _tracked(model: Any, y: Array, u: Array | None, start: int | None) -> Tracked:
    if start is None:
        return track(model.a, model.c, y - mean(model))
    noise = past_sum(-model.a, y, y - model.intercept) - _driven(model, u)
    return track(model.a[:0], model.c, noise[start:])


def _by_input(model: Any) -> Array:
    return model.b.reshape(len(model.b), -1).T


def _driven(model: Any, u: Array | None) -> Any:
    """Σ bₖ u(t − k)."""
    return 0 if u is None else jnp.sum(past_sum(_by_input(model), u.T), axis=0)


def _carried(coefficients: Array, past: Array | None, n: int) -> Any:
    """What the lags that reach back into `past` add to the next n equations."""
    if past is None or not coefficients.size:
        return 0
    recent = past[..., -coefficients.shape[-1] :]
    count = recent.shape[-1]
    return past_sum(coefficients, resized(recent, count + n))[..., count:]
