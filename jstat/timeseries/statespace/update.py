"""One step of the covariance recursion, which does not depend on the values observed.

The observations and the state form one normal vector, which is conditioned on one observation at a
time. That serves for correlated or zero noise, missing entries and diffuse states alike.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.timeseries.statespace.spread import Spread, dot, row

# A cancellation leaves rounding error behind, which each later observation wears down by this much.
_MEMORY = 0.8


class Inputs(NamedTuple):
    """What one step needs of the model, and which entries of y it has."""

    transition: Array
    observation: Array
    state_noise: Spread
    observation_noise: Spread
    seen: Array


class State(NamedTuple):
    """What the recursion carries.

    Attributes:
        spread: The error of the predicted state.
        peak: Each state's largest variance of late, which sets the size of its rounding error.
        lost: Whether an innovation's variance has been no more than that error.
        pending: Which entries of δ are not yet determined, or None if there are none.
        leaky: Whether an observation has determined none of them while some were pending.
    """

    spread: Spread
    peak: Array
    lost: Array
    pending: Array | None
    leaky: Array


class Update(NamedTuple):
    """What to do with the innovations v of one step.

    Attributes:
        gain: K, such that K v corrects the state.
        whitener: Maps v to independent standard normals, and to 0 for missing or diffuse entries.
        color: Maps those back to v.
        cost: Minus the log-likelihood where v = 0.
        leak: The loadings of those normals on the pending δ, which are 0 but have derivatives. It
            is None unless δ is tracked.
    """

    gain: Array
    whitener: Array
    color: Array
    cost: Array
    leak: Array | None


def observe(
    state: State, now: Inputs, visible: Array | None, tracked: int, target: Spread | None = None
) -> tuple[State, Update, Spread]:
    """Condition on one step's observations, whose own spread comes last.

    `target` is the state with more entries below it, if those are to be conditioned too.
    """
    Z, (p, m) = now.observation, now.observation.shape
    prior = state.spread if target is None else target
    joint = prior.map(lambda v: jnp.concatenate([dot(Z, v[:m]), v])).plus(now.observation_noise)
    peak = state.peak * jnp.where(jnp.any(now.seen), _MEMORY, 1).astype(Z.dtype)
    peak = jnp.maximum(peak, jnp.sum(lax.stop_gradient(state.spread.root) ** 2, axis=1))
    own = jnp.sum(now.observation_noise.root**2, axis=1)
    floors = (16 * eps(Z)) ** 2 * (dot(Z**2, peak) + own)

    def condition(carry: Any, entry: Any) -> tuple[Any, Any]:
        (joint, mixture, lost, pending, leaky), (i, seen, floor, loadings) = carry, entry
        covariances, regular = joint.covariances(i), seen
        variance = row(covariances, i)
        if visible is not None:
            chosen = seen & _pivot(row(joint.vague, i), joint.vague[p : p + m], loadings, visible)
            column = jnp.sum(jnp.where(chosen, joint.vague, 0), axis=1)
            regular &= ~jnp.any(chosen)
            covariances = jnp.where(regular, covariances, column)
            pending &= ~chosen
            leaky |= regular & jnp.any(pending)
        lost |= regular & ~(variance > floor)
        pivot = jnp.where(seen, row(covariances, i), 1)
        slopes = jnp.where(seen, covariances / pivot, 0)

        def eliminate(v: Array) -> Array:
            return v - slopes[:, None] * row(v, i)

        after = joint.map(eliminate)
        if after.vague is not None:
            after = after._replace(vague=_cleaned(after.vague, joint.vague, pending))
        scale = jnp.where(regular, lax.rsqrt(jnp.abs(pivot)), 0)
        # A diffuse entry's pivot is a standard deviation, and a regular one's a variance.
        cost = jnp.log(jnp.abs(pivot)) / (1 + regular).astype(Z.dtype) + math.log(2 * math.pi) / 2
        found = row(mixture, i) * scale, covariances[:p] * scale, jnp.where(seen, cost, 0)
        leak = row(joint.vague - lax.stop_gradient(joint.vague), i) * scale if tracked else None
        return (after, eliminate(mixture), lost, pending, leaky), (*found, leak)

    carry = (
        joint,
        jnp.eye(len(joint.root), p, dtype=Z.dtype),
        state.lost,
        state.pending,
        state.leaky,
    )
    entries = jnp.arange(p), now.seen, floors, Z
    (after, mixture, lost, pending, leaky), (whitener, color, costs, leak) = lax.scan(
        condition, carry, entries, unroll=p == 1
    )
    return (
        State(after.map(lambda v: v[p:]), peak, lost, pending, leaky),
        Update(-mixture[p:], whitener, color.T, jnp.sum(costs), leak),
        joint.map(lambda v: v[:p]),
    )


def predict(spread: Spread, now: Inputs) -> Spread:
    """The spread of the next state, with a wide root. Any entries below the state are kept."""
    T, m = now.transition, len(now.transition)
    ahead = spread.map(lambda v: jnp.concatenate([dot(T, v[:m]), v[m:]]))
    if spread.vague is not None and ahead.vague is not None:
        sizes = jnp.concatenate([dot(jnp.abs(T), jnp.abs(spread.vague[:m])), spread.vague[m:]])
        ahead = ahead._replace(vague=_cleaned(ahead.vague, sizes, True))
    return ahead.plus(now.state_noise)


def closed_loop(now: Inputs, gain: Array) -> Array:
    """T (I − K Z), which carries one error of prediction to the next."""
    return now.transition - dot(dot(now.transition, gain), now.observation)


def exposure(slopes: Array, vague: Array, loadings: Array, visible: Array) -> Array:
    """How far `slopes` = `loadings` · `vague` stand above rounding error, and 0 if they do not."""
    extent = jnp.max(visible[:, None] * jnp.abs(vague), axis=0)
    reach = jnp.max(jnp.abs(loadings) / jnp.where(visible > 0, visible, jnp.inf))
    shares = jnp.abs(slopes) / (reach * extent)
    return jnp.where(shares > eps(vague, 0.7), shares, 0)


def _pivot(slopes: Array, vague: Array, loadings: Array, visible: Array) -> Array:
    """Which entry of δ an observation determines, if any."""
    shares = exposure(*lax.stop_gradient((slopes, vague, loadings)), visible)
    return (jnp.arange(len(shares)) == jnp.argmax(shares)) & (shares > 0)


def _cleaned(vague: Array, sizes: Array, pending: Any) -> Array:
    """With zeros in the columns that are spent, and for what is left where terms cancelled."""
    residue = jnp.where(jnp.abs(vague) <= eps(vague, 0.7) * jnp.abs(sizes), vague, 0)
    return jnp.where(pending, vague - lax.stop_gradient(residue), 0)
