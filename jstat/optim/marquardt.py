"""The Levenberg-Marquardt method as an optax transformation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat.core.control import pin
from jstat.core.precision import full_precision
from jstat.linalg.design import Design
from jstat.linalg.least_squares import project
from jstat.optim.linearization import Linearization, length, linearize

_MAX_SOLVES = 20


class _State(NamedTuple):
    anchor: Array  # the last accepted point
    linear: Linearization  # the residuals there
    metric: Array  # D
    radius: Array  # how long a step may be, in that metric
    reach: Array  # how long the step on trial is
    promise: Array  # the share of the sum of squares that it should remove


class _Trial(NamedTuple):
    step: Array  # in the basis of the linearization
    root: Array  # of the damped normal matrix
    damping: Array  # √λ
    solves: Array


def levenberg_marquardt() -> optax.GradientTransformationExtraArgs:
    """Minimize ‖r‖² by steps x ← x − (JᵀJ + λD²)⁻¹Jᵀr, with J the Jacobian of the residuals r.

    This is Moré's (1978) form. D holds the greatest length that each column of J has had, so units
    do not matter. λ is the least that keeps ‖D · step‖ within a trust radius, and is 0 near a
    solution. The radius starts at ‖Dx‖, and follows how well the last step's gain was predicted.
    A step that raises the loss, or makes it NaN, is taken back by the next update, so each update
    takes one evaluation.

    `update` needs `residual_fn`, which maps the parameters to the residuals, and ignores the
    gradient. `jstat.nls` supplies its own `linearization` instead.

    >>> import jax, jax.numpy as jnp, optax, jstat
    >>> rosenbrock = lambda x: jnp.stack([1 - x[0], 10 * (x[1] - x[0] ** 2)])
    >>> solver, x = jstat.optim.levenberg_marquardt(), jnp.array([-1.2, 1.0])
    >>> state, update = solver.init(x), jax.jit(solver.update, static_argnames="residual_fn")
    >>> for _ in range(25):
    ...     updates, state = update(None, state, x, residual_fn=rosenbrock)
    ...     x = optax.apply_updates(x, updates)
    >>> print(x.round(8))
    [1. 1.]
    """
    return optax.GradientTransformationExtraArgs(_init, _update)


def _init(params: Any) -> _State:
    flat = ravel_pytree(params)[0]
    zero = jnp.zeros((), flat.dtype)
    return _State(flat, Linearization.blank(flat), jnp.zeros_like(flat), zero, zero, zero)


@full_precision
def _update(
    grads: Any,
    state: _State,
    params: Any,
    *,
    residual_fn: Any = None,
    linearization: Linearization | None = None,
    **_: Any,
) -> tuple[Any, _State]:
    flat, unravel = ravel_pytree(params)
    if linearization is not None:
        new = linearization
    elif residual_fn is not None:
        new = linearize(lambda x: ravel_pytree(residual_fn(unravel(x)))[0].astype(x.dtype), flat)
    else:
        raise ValueError(
            "levenberg_marquardt() needs residuals. Use it in jstat.nls, or give its update a "
            "residual_fn. For any other loss, use newton()."
        )
    first = jnp.isinf(state.linear.norm)
    accepted = new.norm <= state.linear.norm + state.linear.rounding
    anchor, linear, metric = jax.tree.map(
        lambda a, b: jnp.where(accepted | first, a, b),
        (flat, new, jnp.maximum(state.metric, new.columns)),
        (state.anchor, state.linear, state.metric),
    )
    radius = jnp.where(first, length(metric * flat), _next_radius(state, new.norm))
    radius = jnp.where(radius > 0, radius, linear.norm)

    # From here on, the unit of length is the norm of the residuals.
    unit = jnp.where(linear.norm > 0, linear.norm, 1)
    stretch, cosines = metric[:, None] * linear.basis, linear.cosines
    step = _confined_step(cosines, linear.aliased, stretch * (unit / radius))
    promise = -jnp.sum(jnp.where(linear.aliased, 0, step * (2 * cosines + step)))
    state = _State(anchor, linear, metric, radius, length(stretch @ step) * unit, promise)
    return unravel((anchor - flat) + linear.basis @ step * unit), state


def _next_radius(state: _State, norm: Array) -> Array:
    """The trust radius, given the `norm` of the residuals after the step on trial."""
    # A step too short to show through the rounding counts as well predicted, so it will grow.
    before, blur = state.linear.norm, 2 * state.linear.rounding / state.linear.norm
    ratio = (1 - (norm / before) ** 2 + blur) / (state.promise + blur)
    longer = jnp.where(jnp.abs(ratio - 1) < 0.01, 10, 2) * state.reach
    shorter = jnp.where(norm < 10 * before, 1 / 3, 0.1) * jnp.fmin(state.reach, state.radius)
    kept = jnp.where(ratio > 0.75, jnp.maximum(state.radius, longer), state.radius)
    return jnp.where(ratio > 0.25, kept, shorter.astype(norm.dtype))


def _confined_step(cosines: Array, aliased: Array, stretch: Array) -> Array:
    """The u that brings its entries that are not `aliased` closest to −`cosines`, with ‖A u‖ ≲ 1.

    A is `stretch`. Newton's method on 1/‖A u‖ raises λ from 0, and does not overshoot.
    """
    identity = jnp.diag(~aliased).astype(cosines.dtype)

    def too_long(trial: _Trial) -> Array:
        return (length(stretch @ trial.step) > 1.1) & (trial.solves < _MAX_SOLVES)

    def damp(trial: _Trial) -> _Trial:
        A = pin(stretch, trial.solves)
        reach = length(A @ trial.step)
        rate = length((A @ trial.step / reach) @ (A @ trial.root))
        damping = jnp.hypot(trial.damping, jnp.sqrt(reach - 1) / rate)
        rows = jnp.vstack([identity, damping * A])
        design = Design.of(rows, jnp.ones_like(rows[:, 0]), intercept=False, has_absent_rows=False)
        theta, _, _, found = project(design, jnp.pad(-cosines, (0, len(cosines))))
        scale = design.units.scale
        return _Trial(theta * scale, found.root * scale[:, None], damping, trial.solves + 1)

    undamped = _Trial(-cosines, identity, jnp.zeros_like(cosines[0]), jnp.int32(0))
    return lax.while_loop(too_long, damp, undamped).step
