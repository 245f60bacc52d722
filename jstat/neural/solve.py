"""Training a network, and judging how it went."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.special import entr

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.inference.estimate import evaluate_after
from jstat.neural.curvature import Model
from jstat.neural.plan import Plan
from jstat.neural.problem import Problem, Responses, part_of, pose
from jstat.optim.driver import check_solver
from jstat.optim.training import Cost, Trainer, train
from jstat.regression.labelled import Labelled

Rows = Responses | Labelled

_RATE, _SMALL_BATCH_RATE = 0.03, 0.01
_BAD_START = Fault(
    Status.NON_FINITE,
    "The cost is NaN or infinite at the first weights. Check init and the activation, or pass "
    "standardize=True.",
)
_DIVERGED = Fault(
    Status.NOT_CONVERGED,
    "Training diverged: it ended far worse than both its start and a constant prediction. Lower "
    "the optimizer's learning rate, or pass standardize=True.",
)
_OUT_OF_RANGE = Fault(
    Status.NON_FINITE, "The weights overflow in the units of the data. Rescale X or y."
)


def fields_of(data: Rows, plan: Plan, optimizer: Any) -> dict[str, Any]:
    """The fields of a fit."""
    check_solver(optimizer, 1)
    if optimizer is None:
        return _fields(data, plan, None)
    cost, start = _outline.eval_shape(data, plan)
    return _fields(data, plan, Trainer.of(optimizer, cost, start, plan.batches))


def _classes(data: Rows, *_: Any) -> Array | None:
    return data.classes() if isinstance(data, Labelled) else None


@jax.jit  # so that it is traced once for each shape
def _outline(data: Rows, plan: Plan) -> tuple[Cost, Any]:
    return pose(data, plan, _classes(data))[:2]


@compiled()
def _fields(data: Rows, plan: Plan, trainer: Trainer | None) -> dict[str, Any]:
    fields, marks = evaluate_after(_classes, _formula, data, plan, trainer)
    return fields | marks | {"network": plan.network}


def _adam(plan: Plan) -> optax.GradientTransformation:
    rate = _RATE if plan.batches == 1 else _SMALL_BATCH_RATE
    schedule = optax.cosine_decay_schedule(rate, max(plan.epochs * plan.batches, 1))
    # Without eps_root, a gradient of 0 would give the whole fit NaN derivatives.
    return optax.adam(schedule, eps_root=1e-10)


def _formula(classes: Any, data: Rows, plan: Plan, trainer: Trainer | None) -> tuple[Any, ...]:
    problem = pose(data, plan, classes)
    cost, start, inputs, outputs, count, penalty, held_out, checks = problem
    trained = train(
        trainer or Trainer.of(_adam(plan), cost, start, plan.batches),
        cost,
        start,
        epochs=plan.epochs,
        batches=plan.batches,
        key=part_of(plan.key, "batches"),
        held_out=held_out,
    )
    value, grad = cost.slope(trained.x)
    params = plan.network.rescaled(trained.x, inputs, outputs)
    first, null = cost.misfit(start, cost.shares) + cost.penalty(start), _null(problem)
    limit = 2 * jnp.maximum(first, null) + eps(value)
    checks[_BAD_START] = ~jnp.isfinite(first)
    checks[_DIVERGED] = ~((value <= limit) & jnp.all(jnp.isfinite(trained.history)))
    checks[_OUT_OF_RANGE] = ~jnp.all(jnp.isfinite(ravel_pytree(params)[0]))
    l2 = jax.tree.map(lambda v: v * count, cost.l2)
    numbers = {
        "params": params,
        "penalty": penalty,
        "cost": value * count,
        "history": trained.history * count,
        "held_out_loss": trained.held_out,
        "model": Model(trained.x, inputs, outputs, cost.rows, cost.shares * count, l2, cost.mask),
    }
    # Unstandardized data may be small throughout, and so may every slope.
    level = jnp.max(jnp.abs(ravel_pytree(grad)[0])) <= eps(value, 0.25) * jnp.minimum(null, 1)
    marks = {"epoch": trained.epoch, "used_budget": (trained.epoch == plan.epochs) & ~level}
    return checks, numbers, marks | ({} if classes is None else {"classes": classes})


def _null(problem: Problem) -> Array:
    """The mean loss of the best constant prediction."""
    y, shares = problem.cost.rows[1], problem.cost.shares
    mean = shares @ y
    if not problem.cost.losses.labelled:
        return jnp.sum(shares @ (y - mean) ** 2) / 2
    return jnp.sum(entr(mean if mean.ndim else jnp.stack([mean, 1 - mean])))
