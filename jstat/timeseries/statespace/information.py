"""The exact Fisher information of a series, in rows whose number is linear in its length.

With whitened innovations w of variance s, it is Σ E (dw)² + ½ (ds / s)². The predicted state is
S α for a white α, and its change is X α plus remainders that are uncorrelated with α, and so with
all that follows. Each remainder adds a term of its own, through the filter's backward information.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.status import diagnose
from jstat.dist.parameters import unmoved
from jstat.timeseries.statespace.recursion import Filter
from jstat.timeseries.statespace.spread import dot, orthogonalize
from jstat.timeseries.statespace.system import System, over_time
from jstat.timeseries.statespace.update import Inputs, Update, closed_loop


def whitened(system: System, change: System, n: int) -> Array:
    """The vector whose squares sum to the information along `change`, in n complete steps."""
    p, m = system.observation.shape[1:]
    seen = lax.optimization_barrier(jnp.ones((n, p), bool))  # XLA is slow to fold long constants
    plain, checks = Filter.plain(lax.stop_gradient(system), seen)
    last, *_, plan = plain.gains()
    floor = eps(plain.mean, 0.75)

    def pieces(system: System) -> Any:
        model = Filter.smooth(system, seen, plan)
        updates = model.gains()[1]
        maps = *system[:2], *system[4:6], updates.gain, updates.whitener
        return (model.mean, maps), updates

    (mean, maps), (mean_change, changes), updates = jax.jvp(
        pieces, (system,), (change,), has_aux=True
    )

    def backward(root: Array, given: tuple[Inputs, Update]) -> tuple[Array, Array]:
        now, update = given
        parts = dot(closed_loop(now, update.gain).T, root), dot(update.whitener, now.observation).T
        return orthogonalize(jnp.hstack(parts), m, floor)[0], root

    inputs = plain.inputs._replace(transition=system.transition, observation=system.observation)
    blank = jnp.zeros((m, m), mean.dtype)
    weights = over_time(backward, blank, (inputs, updates), n, reverse=True)[1]

    def forward(carry: Any, given: Any) -> tuple[Any, Array]:
        # The columns stand for the constant 1, for α and for this step's w.
        (state, moved, _), (maps, changes, color, weight) = carry, given
        state, moved = (jnp.pad(v, ((0, 0), (0, p))) for v in (state, moved))
        (T, Z, c, _, K, whitener), (dT, dZ, dc, dd, dK, dwhitener) = maps, changes
        one, v = np.arange(1 + m + p) == 0, jnp.pad(color, ((0, 0), (1 + m, 0)))
        dv = -dot(Z, moved) - dot(dZ, state) - dd[:, None] * one
        filtered = state + dot(K, v)
        moved = dot(T, moved + dot(dK, v) + dot(K, dv)) + dot(dT, filtered) + dc[:, None] * one
        both = jnp.vstack([dot(T, filtered) + c[:, None] * one, moved])
        columns, rest, basis = orthogonalize(both[:, 1:], m, floor)
        # A whitened innovation's own coefficient changes by −ds / 2s, which counts twice.
        dw = (dot(whitener, dv) + dot(dwhitener, v)) * twice
        both = jnp.hstack([both[:, :1], columns])
        rows = jnp.concatenate([dw.ravel(), dot(weight.T, rest).ravel()])
        return (both[:m], both[m:], jnp.all(jnp.any(basis != 0, axis=1))), rows

    twice = np.where(np.eye(p, 1 + m + p, 1 + m), 2**0.5, 1).astype(mean.dtype)
    first = *(jnp.column_stack([v, blank]) for v in (mean, mean_change)), jnp.array(False)
    (*_, full), rows = over_time(forward, first, (maps, changes, updates.color, weights), n)
    rows = rows.ravel() + _underivable(~full, system) + _diffuse_part_unmoved(system, change)
    return rows + jnp.where(diagnose(checks | plain.checks(last)).ok, 0, jnp.nan)


def _underivable(singular: Array, system: System) -> Array:
    """0, with no derivative if S is `singular`, since α then jumps as the model changes."""
    total = sum(jnp.sum(v) for v in jax.tree.leaves(system))
    return jnp.sqrt(jnp.where(singular, total - lax.stop_gradient(total), 1)) - ~singular


def _diffuse_part_unmoved(system: System, change: System) -> Any:
    """0, or NaN if the information would depend on the values of the diffuse states."""
    if not any(system.layout.diffuse):
        return 0
    links = jnp.any(system.transition != 0, axis=0)
    reached = lax.fori_loop(
        0, len(links), lambda _, v: v | jnp.any(links & v, axis=1), np.array(system.layout.diffuse)
    )
    return unmoved(*(jnp.sum(jnp.abs(jnp.where(reached, v, 0))) for v in change[:2]))
