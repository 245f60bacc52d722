"""Gradient descent on a validation loss, through the fit."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_params, check_count
from jstat.core.precision import full_precision
from jstat.core.program import Program, trace
from jstat.core.record import Record, static
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.inference.faults import weight_checks
from jstat.optim.driver import check_solver
from jstat.selection.arguments import as_weighted_rows, criterion_of, row_losses
from jstat.selection.contest import Checks, Contest
from jstat.selection.outcome import NO_SCORE, blame, refit_checks, settle
from jstat.selection.splits import Splits

_ADAM = optax.adam(0.1, eps_root=1e-16)  # with no eps_root, a slope of 0 has a NaN derivative
_BAD_INIT = Fault(
    Status.INVALID_INPUT,
    "init must be finite, and above 0 where it is to stay positive. For values of either sign, "
    "pass positive=False.",
)
_FLAT = Fault(
    Status.DEGENERATE,
    "The loss has no slope at init, as when a lasso's penalty leaves no coefficients, or the loss "
    "counts errors. Start elsewhere, or give a smooth loss.",
)
_NO_SLOPE = Fault(
    Status.NON_FINITE, "Its gradient is NaN or infinite. The estimator and the loss must be smooth."
)


class Tuned(Result):
    """The outcome of a descent of fixed length. It need not have converged: see `history`.

    Attributes:
        best: The hyperparameters with the least loss on the way, in the form of `init`.
        score: That loss. It was minimized, so it understates the loss on new data.
        history: The loss at the start and after each step, `(steps + 1,)`.
        fit: The fit of `best` to all rows.
    """

    best: Any
    score: Array
    history: Array
    fit: Any

    def summary(self) -> str:
        """How far the loss fell, and when."""
        if outline := self._outline("Tuning"):
            return outline
        steps, step = len(self.history) - 1, int(jnp.argmin(self.history))
        fall = f"loss {number(self.history[0])} at the start, {number(self.score)} at step {step:,}"
        return f"Tuning for {steps:,} steps: {fall}" + (step == steps) * ". It was still falling."


class _Objective(Record):
    """The loss as a function of free values, which are the logarithms of the positive ones."""

    contest: Contest
    splits: Splits | None
    positive: tuple[bool, ...] = static()

    def convert(self, fn: Callable[[Array], Array], tree: Any) -> Any:
        leaves, structure = jax.tree.flatten(tree)
        pairs = zip(leaves, self.positive, strict=True)
        return jax.tree.unflatten(structure, [fn(v) if positive else v for v, positive in pairs])

    def at(self, free: Any) -> Contest:
        # In 64-bit mode, optax's line search widens float32 points.
        free = jax.tree.map(lambda v: v.astype(self.contest.counts.dtype), free)
        return dataclasses.replace(self.contest, candidates=self.convert(jnp.exp, free)).cleaned()


def tune(
    estimator: Callable[..., Any],
    *data: ArrayLike,
    init: Any,
    positive: Any = True,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 100,
    criterion: str | None = None,
    folds: int | float | str | None = None,
    labels: ArrayLike | None = None,
    key: Array | None = None,
    ordered: bool = False,
    loss: Callable[..., ArrayLike] | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Tuned:
    """Minimize the cross-validated loss of `estimator(*data, h, freq_weights=w)` over h.

    A step costs about the same for one hyperparameter as for hundreds. The result is
    differentiable through the steps, if the optimizer is.

    Args:
        estimator: Differentiable in h.
        *data: Its arrays, each with n rows.
        init: The first h: a number, an array, or any pytree of them.
        positive: Whether to descend in log h, which keeps h above 0 and makes each step a ratio.
            For some parts of h alone, give a pytree of booleans like `init`.
        optimizer: Any optax optimizer. The default is `optax.adam(0.1)`. It sees the loss in units
            in which the steepest slope at `init` is 1.
        steps: How many steps to take.
        criterion: One of those of `choose`, to minimize in place of a cross-validated loss.
        folds: As for `cross_validate`, like the remaining options.

    Raises:
        FitError: With the status of the first fit on the way that failed, `NON_FINITE` for a loss
            or a gradient that is, `INVALID_INPUT` for bad weights, folds or `init`, or `DEGENERATE`
            if the loss is flat there.

    >>> import jstat
    >>> x, y = [1, 2, 3, 4, 5, 6], [2, 4, 5, 4, 3, 6]
    >>> print(jstat.selection.tune(jstat.ridge, x, y, init=1.0, criterion="gcv").best.round())
    13.0
    """
    check_count("steps", steps)
    check_solver(optimizer, steps)
    rows = as_weighted_rows(data, freq_weights)
    init = jax.tree.map(lambda leaf: leaf.astype(rows[1].dtype), as_params("init", init))
    if criterion is None:
        judge, splits = row_losses(loss), Splits.of(rows[1], folds, labels, key, ordered)
    elif ordered or any(option is not None for option in (folds, labels, key, loss)):
        raise ValueError("criterion cannot go with folds, labels, key, ordered or loss.")
    else:
        judge, splits = criterion_of(criterion), None
    contest = Contest.of(estimator, judge, rows, init, whole=True)
    objective = _Objective(contest, splits, _as_flags(positive, init))
    solver = optax.with_extra_args_support(_ADAM if optimizer is None else optimizer)

    def update(objective: _Objective, unit: Array, free: Any, state: Any, found: Any) -> Any:
        value, grad = jax.tree.map(lambda v: v / unit, found)
        changes, state = solver.update(
            grad,
            state,
            free,
            value=value,
            grad=grad,
            value_fn=lambda at: _loss(at, objective)[0] / unit,
        )
        return optax.apply_updates(free, changes), state

    start = trace(solver.init, init)
    value = jax.ShapeDtypeStruct((), rows[1].dtype)
    step = trace(update, objective, value, init, start.code.output, (value, init))
    return deliver(_tune(objective, start, step, int(steps)), check)


def _as_flags(positive: Any, init: Any) -> tuple[bool, ...]:
    try:
        flags = jax.tree.leaves(jax.tree.broadcast(positive, init))
    except ValueError:
        flags = [None]
    if len(flags) != len(jax.tree.leaves(init)) or not all(isinstance(f, bool) for f in flags):
        raise ValueError(f"positive must be a boolean, or a pytree of them like init: {positive}.")
    return tuple(flags)


@jax.jit  # so that a line search traces it once, however often `tune` is called
@full_precision
def _loss(free: Any, objective: _Objective) -> tuple[Array, tuple[Checks, Checks]]:
    """The loss, the faults of the weights and folds, and those of the fits."""
    contest = objective.at(free)
    if objective.splits is None:
        scores, failures, _ = contest.scores(contest.counts, lambda value: value)
        checks = weight_checks(freq_weights=contest.counts)
    else:
        found = objective.splits.validate(contest)
        scores, failures, checks = found.mean, found.failures, found.checks
    return scores[0], (checks, jax.tree.map(jnp.any, failures))


@compiled(static_argnums=(3,))
def _tune(objective: _Objective, start: Program, step: Program, steps: int) -> Tuned:
    fields = settle(functools.partial(_descend, steps=steps), objective, start, step)
    (fit,) = fields.pop("fits")
    return Tuned(**fields, fit=fit)


def _descend(
    objective: _Objective, start: Program, step: Program, steps: int
) -> tuple[Checks, dict[str, Any]]:
    @jax.checkpoint
    def advance(carry: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], Any]:
        free, state, unit, best, least = carry
        (value, faults), grad = jax.value_and_grad(_loss, has_aux=True)(free, objective)
        best = jax.tree.map(lambda new, old: jnp.where(value < least, new, old), free, best)
        steepest = jnp.max(jnp.abs(ravel_pytree(grad)[0]))
        unit = jnp.where(unit > 0, unit, jnp.where(steepest > 0, steepest, 1))
        carry = (
            *step(objective, unit, free, state, (value, grad)),
            unit,
            best,
            jnp.where(value < least, value, least),
        )
        return carry, (value, faults, steepest)

    free = objective.convert(jnp.log, objective.contest.candidates)
    zero = jnp.zeros((), objective.contest.counts.dtype)
    first = free, start(free), zero, free, zero + jnp.inf
    (*_, best, least), (history, faults, slopes) = lax.scan(advance, first, length=steps + 1)

    checks = jax.tree.map(lambda flags: flags[0], faults[0])
    checks = weight_checks(freq_weights=objective.contest.counts) | checks  # in their own order
    checks[_BAD_INIT] = ~jnp.all(jnp.isfinite(ravel_pytree(free)[0]))
    # All that follows the first failure fails too, and says nothing about the cause.
    failures = faults[1] | {NO_SCORE: ~jnp.isfinite(history), _NO_SLOPE: ~jnp.isfinite(slopes)}
    earliest = jnp.arange(steps + 1) == jnp.argmax(jnp.any(jnp.stack([*failures.values()]), axis=0))
    checks |= blame("The fit at step {index}", {f: at & earliest for f, at in failures.items()})
    checks[_FLAT] = slopes[0] == 0
    contest = objective.at(best)
    fits = contest.refit(jnp.array(0))
    fields = {"best": contest.candidates, "score": least, "history": history, "fits": fits}
    return checks | refit_checks(fits), fields
