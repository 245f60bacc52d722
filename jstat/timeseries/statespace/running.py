"""Running a pass of the filter, with its diagnosis and its derivatives."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jstat.core.control import anywhere
from jstat.core.derivatives import sparse_jvp
from jstat.core.precision import full_precision
from jstat.core.rules import custom_jvp
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.timeseries.statespace.leaks import no_derivative_if
from jstat.timeseries.statespace.recursion import UNDETERMINED, Filter, Plan
from jstat.timeseries.statespace.spread import Spread
from jstat.timeseries.statespace.system import System
from jstat.timeseries.statespace.update import (
    Inputs,
    State,
)

_INFINITE = Fault(Status.NON_FINITE, "y holds infinity. Use NaN for a missing observation.")
_OVERFLOW = Fault(
    Status.DEGENERATE, "The state or its variance overflows. Check transition, or rescale the data."
)

# Maps a filter and y to the floating fields of a result, the last state and the plan.
Pass = Callable[[Filter, Array], tuple[dict[str, Any], State, Plan]]


def run(compute: Pass, system: System, y: Array, *, determined: bool = True) -> Solved:
    """The fields that `compute` finds, with their derivatives and their diagnosis."""

    def solve(system: System, y: Array, seen: Array) -> Solved:
        plain, checks = Filter.plain(system, seen)
        fields, last, plan = compute(plain, y)
        checks |= {_INFINITE: jnp.any(jnp.isinf(y))} | plain.checks(last)
        if not determined:
            checks.pop(UNDETERMINED, None)
        checks[_OVERFLOW] = ~jnp.isfinite(fields["loglik"])
        return Solved(diagnose(checks), fields, (fields, plan, last.leaky))

    return estimate(_sharing(solve), functools.partial(_attached, compute), (system, y))


def _sharing(solve: Callable[[System, Array, Array], Solved]) -> Callable[..., Solved]:
    """A solver that finds the gains once for a batch of complete series from one model."""

    @jax.jit
    def alone(data: tuple[System, Array]) -> Solved:
        return solve(*data, ~jnp.isnan(data[1]))

    def complete(data: tuple[System, Array]) -> Solved:
        return solve(*data, jnp.ones(data[1].shape, bool))

    wrapped = jax.custom_batching.custom_vmap(alone)

    @wrapped.def_vmap
    @full_precision
    def _(size: int, batched: list[Any], data: tuple[System, Array]) -> tuple[Solved, Any]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
        apart, together = jax.vmap(alone, axes), jax.vmap(complete, axes)
        if any(jax.tree.leaves(batched[0][0])):
            found = apart(data)
        else:
            found = lax.cond(anywhere(jnp.any(jnp.isnan(data[1]))), apart, together, data)
        return found, jax.tree.map(lambda _: True, found)

    return wrapped


@functools.partial(custom_jvp, nondiff_argnums=(0,))
def _attached(compute: Pass, data: tuple[System, Array], constants: Any) -> dict[str, Any]:
    """The fields. Only derivatives in T or Z pay for tracking δ."""
    return constants[0]


@functools.partial(_attached.defjvp, symbolic_zeros=True)
@full_precision
def _(compute: Pass, primals: Any, tangents: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    (system, _), (_, plan, leaky) = primals
    # A lone state that is always seen alike is determined by the first observation, or never.
    can_leak = any(system.layout.diffuse) and system.observation.size > 1
    moving = not all(isinstance(v, SymbolicZero) for v in tangents[0][0][:2])

    def formula(system: System, y: Array) -> dict[str, Any]:
        if (
            can_leak and not moving
        ):  # a later derivative of this one, in T or Z, would miss the leak
            T, Z = (no_derivative_if(leaky, v) for v in system[:2])
            system = system._replace(transition=T, observation=Z)
        model = Filter.smooth(system, ~jnp.isnan(y), plan)
        return compute(_tracking(model, leaky) if can_leak and moving else model, y)[0]

    return _attached(compute, *primals), sparse_jvp(formula, primals[0], tangents[0])


def _tracking(model: Filter, leaky: Array) -> Filter:
    """The filter with δ as further states, which are constant and unseen."""
    system, plan, mean, state, (T, Z, Q, R, seen), visible = model
    m, d = len(mean), sum(system.layout.diffuse)

    def wider(v: Any, axes: int = 1) -> Array:
        return jnp.pad(v, [(0, 0)] * (v.ndim - axes) + [(0, d)] * axes)

    sources = np.eye(m + d, dtype=T.dtype)[:, m:]
    T, Z, c = wider(T, 2) + sources @ sources.T, wider(Z), wider(system.state_intercept)
    root, slack, vague = state.spread
    first = Spread(wider(root, 2), wider(slack, 2), wider(vague, 2)[:, :d] + sources)
    return Filter(
        system._replace(transition=T, observation=Z, state_intercept=c),
        # That the gain of x is steady does not make that of δ so.
        plan if plan.active is None else plan._replace(active=plan.active | leaky),
        wider(mean),
        state._replace(spread=first, peak=wider(state.peak)),
        Inputs(T, Z, Spread(wider(Q.root, 2), wider(Q.slack, 2)), R, seen),
        wider(visible),
    )
