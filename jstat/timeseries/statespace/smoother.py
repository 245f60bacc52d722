"""The states given all the data.

The filter's error is W u + A δ, and each step writes its (u, δ) in terms of the innovations, the
next (u, δ) and noise that no later observation sees. Running that backward divides by nothing and
subtracts no covariance. A root has no derivative at a variance of 0, so the derivatives are those
of Durbin and Koopman's recursion, which gives the same values.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.timeseries.statespace.leaks import Leak
from jstat.timeseries.statespace.recursion import Filter, Plan, each, loglik
from jstat.timeseries.statespace.spread import Spread, dot, orthogonalize
from jstat.timeseries.statespace.system import over_time
from jstat.timeseries.statespace.update import (
    Inputs,
    State,
    Update,
    closed_loop,
    observe,
    predict,
)


def smoothing(model: Filter, y: Array) -> tuple[dict[str, Any], State, Plan]:
    """The `Pass` that finds the smoothed means and covariances."""
    m, plain = len(model.mean), model.state.spread.slack is None

    def step(state: State, now: Inputs) -> tuple[State, Any]:
        after, update, _ = observe(
            state, now, model.visible, model.tracked, _with_sources(state.spread)
        )
        joint = predict(after.spread, now)
        ahead, vague = joint.map(lambda v: v[:m]), _vague(joint)[m:]
        if not plain:
            return after._replace(spread=ahead.compressed()), (update, (joint.cov, vague))
        columns, rest, _ = orthogonalize(joint.root, m)
        basis = jnp.hstack([state.spread.root, _vague(state.spread)])
        link = jnp.hstack([columns[m:], vague]), rest, basis
        return after._replace(spread=ahead._replace(root=columns[:m])), (update, link)

    last, (updates, links) = over_time(step, model.state, model.inputs, len(y))
    predicted, v = model.means(updates.gain[:, :m], y)
    if plain:
        shift, cov = _by_roots(each(updates.gain[:, m:], v), *links)
    else:
        shift, cov = _by_scores(model.inputs, updates, v, *links)
    mean = predicted + shift
    if updates.leak is not None:
        leak = Leak.of(updates.leak, each(updates.whitener, v)).total()
        mean, cov = jax.vmap(leak.applied)(mean, cov)
    fields = {"mean": mean, "cov": cov, "loglik": loglik(updates, predicted, v, last)}
    return fields, last, model.plan


def _vague(spread: Spread) -> Array:
    return spread.root[:, :0] if spread.vague is None else spread.vague


def _with_sources(spread: Spread) -> Spread:
    """The spread of (x, u, δ), or of (x, x, δ) in a pass that is differentiated."""
    m, d = _vague(spread).shape
    root, slack, vague = spread.map(lambda v: jnp.pad(jnp.vstack([v, v]), ((0, d), (0, 0))))
    sources = jnp.eye(m + d, dtype=root.dtype)
    if slack is None:
        root = jnp.vstack([spread.root, sources[:, :m]])
    if vague is not None:
        vague = jnp.vstack(
            [vague[:m], sources[:, m:] + (0 if slack is None else vague[m:])],
        )
    return Spread(root, slack, vague)


def _by_roots(shifts: Array, links: Array, rests: Array, bases: Array) -> tuple[Array, Array]:
    def step(later: tuple[Array, Array], now: Any) -> tuple[Any, Any]:
        shift, link, rest, basis = now
        mean = shift + dot(link, later[0])
        root = Spread(jnp.hstack([dot(link, later[1]), rest])).compressed().root
        return (mean, root), (dot(basis, mean), Spread(dot(basis, root)).cov)

    m, size = bases.shape[1:]
    end = jnp.zeros_like(shifts[0]), jnp.diag(jnp.arange(size) < m).astype(shifts.dtype)
    return lax.scan(step, end, (shifts, links, rests, bases), reverse=True)[1]


def _by_scores(
    inputs: Inputs, updates: Update, v: Array, covs: Array, vagues: Array
) -> tuple[Array, Array]:
    """The recursion on b = (r, δ̂) and Ω = [[−N, −G], [−Gᵀ, Var δ]].

    Later data move what has covariance C with the next error, and loadings B on δ, by [C, B] b,
    and add [C, B] Ω [C, B]ᵀ to its covariance.
    """
    m, size = inputs.transition.shape[-1], vagues.shape[1]

    @jax.checkpoint
    def step(later: tuple[Array, Array], given: Any) -> tuple[Any, Any]:
        (score, omega), (now, update, v, cov, vague) = later, given
        gain, Z = update.gain[m:], now.observation
        link = jnp.hstack([cov[m:, :m], vague])
        back = jnp.pad(closed_loop(now, gain[:m]).T, ((0, 0), (0, size - m)))
        both = jnp.vstack([link, back])
        moved, added = dot(both, score), dot(dot(both, omega), both.T)
        mean, cov = dot(gain, v) + moved[:size], cov[m:, m:] + added[:size, :size]
        white = dot(update.whitener, Z)
        r = dot(white.T, dot(update.whitener, v)) + moved[size:]
        N = dot(white.T, white) - added[size:, size:]
        G = dot(gain[m:], Z).T - added[size:, m:size]
        omega = jnp.block([[-N, -G], [-G.T, cov[m:, m:]]])
        score = jnp.concatenate([r, mean[m:]])
        if update.leak is not None:  # the part of v that is due to δ says nothing of the error
            less = jnp.eye(size, dtype=v.dtype).at[:m, m:].set(-dot(white.T, update.leak))
            score, omega = dot(less, score), dot(dot(less, omega), less.T)
        return (score, omega), (mean[:m], cov[:m, :m])

    end = jnp.zeros(size, v.dtype), jnp.zeros((size, size), v.dtype)
    return over_time(step, end, (inputs, updates, v, covs, vagues), len(v), reverse=True)[1]
