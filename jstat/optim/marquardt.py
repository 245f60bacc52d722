"""The Levenberg-Marquardt method as an optax transformation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat.core.control import pin
from jstat.core.precision import full_precision, power_of_two
from jstat.linalg.design import Design, Units
from jstat.linalg.factor import factor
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
    solution. The first step is undamped, which solves a linear problem. Unless it goes as
    predicted, the radius starts at ‖Dx‖, and then follows how well each gain was predicted.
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
    accepted, radius = _judge(state, new)
    anchor, linear, metric = jax.tree.map(
        lambda a, b: jnp.where(accepted | first, a, b),
        (flat, new, jnp.maximum(state.metric, new.columns)),
        (state.anchor, state.linear, state.metric),
    )
    radius = jnp.where(first, length(metric * flat), radius)
    radius = jnp.where(radius > 0, radius, linear.norm)

    # From here on, the unit of length is the norm of the residuals.
    unit = jnp.where(linear.norm > 0, linear.norm, 1)
    stretch, cosines = metric[:, None] * linear.basis, linear.cosines
    step = _confined_step(cosines, linear.aliased, stretch * jnp.where(first, 0, unit / radius))
    promise = -jnp.sum(jnp.where(linear.aliased, 0, step * (2 * cosines + step)))
    state = _State(anchor, linear, metric, radius, length(stretch @ step) * unit, promise)
    return unravel((anchor - flat) + linear.basis @ step * unit), state


def _judge(state: _State, new: Linearization) -> tuple[Array, Array]:
    """Whether to accept the step on trial, which led to `new`, and the next trust radius."""
    old = state.linear
    # A step too short to show through the rounding counts as well predicted, so it will grow.
    blur = 2 * old.rounding / old.norm
    ratio = (1 - (new.norm / old.norm) ** 2 + blur) / (state.promise + blur)
    longer = jnp.where(jnp.abs(ratio - 1) < 0.01, 10, 2) * state.reach
    shorter = jnp.fmin(state.reach, state.radius) / jnp.where(new.norm < 10 * old.norm, 3, 10)
    radius = jnp.where(ratio > 0.75, jnp.maximum(state.radius, longer), state.radius)
    radius = jnp.where(ratio > 0.25, radius, shorter)
    # A long step can gain much and yet land on a plateau, where some parameter has lost its effect.
    sound = (ratio > 0.5) & jnp.all(new.columns >= old.columns / 10)
    rash = (state.reach > 2 * state.radius) & ~sound
    return (new.norm <= old.norm + old.rounding) & ~rash, jnp.where(rash, state.radius, radius)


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
        root = _normal_root(jnp.vstack([identity, damping * A]))
        return _Trial(-root @ (cosines @ root), root, damping, trial.solves + 1)

    undamped = _Trial(-cosines, identity, jnp.zeros_like(cosines[0]), jnp.int32(0))
    return lax.while_loop(too_long, damp, undamped).step


def _normal_root(rows: Array) -> Array:
    """T with T Tᵀ the inverse of rowsᵀrows, for a matrix too small to repay a matrix product."""
    scale = 1 / power_of_two(jnp.max(jnp.abs(rows), axis=0))
    design = Design.in_units(rows, jnp.ones_like(rows[:, 0]), Units(0 * scale, scale, False, False))
    product = design.sum(lambda Z, weights: jnp.sum(Z[:, None] * (Z * weights), axis=-1))
    return factor(design, product, lambda _, weights: weights).root * scale[:, None]
