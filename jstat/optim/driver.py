"""The loop that runs an optax optimizer to convergence."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array, lax

from jstat.core.inputs import check_count
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.optim.linearization import Linearization
from jstat.optim.marquardt import levenberg_marquardt
from jstat.optim.second_order import newton, no_worse


class Point(NamedTuple):
    """What a problem reports about one value of the parameters.

    Attributes:
        value: The loss, per unit of weight.
        grad: Its gradient, `(k,)`.
        root: T with T Tᵀ the inverse Hessian, `(k, k)`.
        error: The distance to the solution, in a measure that is free of units.
        status: `Status.OK`, or why there is no point in going on.
        memory: Anything else that the problem wants back, with the next point or at the end.
    """

    value: Array
    grad: Array
    root: Array
    error: Array
    status: Array
    memory: Any = None

    @property
    def step(self) -> Array:
        """The Newton step."""
        return -self.root @ (self.grad @ self.root)


class Problem(NamedTuple):
    """A smooth loss over a flat vector of parameters.

    Attributes:
        examine: Maps the parameters and the previous `Point` (at first, zeros) to a `Point`.
        loss: Maps the parameters to the loss alone, for optimizers that search along a line.
        information_root: Maps the parameters and their `Point` to the inverse root of the expected
            information, if the problem has one.
        project: Maps the parameters to the nearest that are allowed.
        memory: The `memory` of the blank `Point` that comes before the first.
        linearization: Maps a `Point` to its residuals, if the loss is a sum of their squares.
    """

    examine: Callable[[Array, Point], Point]
    loss: Any = None
    information_root: Callable[[Array, Point], Array] | None = None
    project: Callable[[Array], Array] = lambda x: x
    memory: Any = None
    linearization: Callable[[Point], Linearization] | None = None


class Solution(NamedTuple):
    """Where the loop ended. `x` is one Newton step beyond `point`."""

    x: Array
    point: Point
    status: Array

    def checks(self, *faults: Fault) -> dict[Fault, Array]:
        """Which of `faults`, each with a status of its own, ended the loop."""
        return {fault: self.status == fault.status.value for fault in faults}


class _State(NamedTuple):
    x: Array
    optimizer: Any
    point: Point
    best: Array
    status: Array
    steps: Array
    running: Array


def check_solver(optimizer: Any, max_steps: Any) -> None:
    """Raise unless these are valid arguments for `minimize`."""
    if not isinstance(max_steps, Array):
        check_count("max_steps", max_steps)
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(
            f"optimizer must be an optax optimizer, such as optax.lbfgs(), not {optimizer!r}."
        )


def minimize(
    problem: Problem,
    init: Array,
    *,
    optimizer: optax.GradientTransformation | None,
    max_steps: Array | int,
    run: Array,
) -> Solution:
    """Minimize to an error of √eps, or as far as rounding allows. This is not differentiable.

    The optimizer brings the error down to eps^¼, and plain Newton steps take it from there, so
    that every optimizer ends with the same accuracy.

    Args:
        problem: What to minimize.
        init: Where to start.
        optimizer: Any optax optimizer, or None for `newton`. For a problem with residuals,
            None is `levenberg_marquardt`.
        max_steps: How many evaluations to allow.
        run: False for input already known to be bad, so that it does not hold up its batch.
    """
    tight, loose = eps(init, 0.5), eps(init, 0.25)
    zero, k = jnp.zeros((), init.dtype), len(init)
    unfinished = jnp.int32(Status.NOT_CONVERGED.value)
    no_root = jnp.zeros((k, k), init.dtype)
    blank = Point(zero, jnp.zeros_like(init), no_root, zero + jnp.inf, unfinished, problem.memory)
    if optimizer is None:
        solver = newton() if problem.linearization is None else levenberg_marquardt()
        unit = jnp.ones_like(init)
    else:
        # Those two ignore units. Other optimizers see each parameter in units of the
        # standard error that one observation would give it.
        solver = optax.with_extra_args_support(optimizer)
        unit = jnp.linalg.norm(problem.examine(init, blank).root, axis=1)
        unit = jnp.where(jnp.isfinite(unit) & (unit > 0), unit, 1)

    def scaled_loss(
        u: Array, hessian_root: Any = None, information_root: Any = None, linearization: Any = None
    ) -> Array:
        # Optax's line search rejects any extra argument that the loss does not name, and in
        # 64-bit mode it widens float32 points.
        return problem.loss(problem.project((u * unit).astype(unit.dtype)))

    def advance(state: _State) -> _State:
        x, previous = state.x, state.point
        point = problem.examine(x, previous)
        extras: dict[str, Any] = {"hessian_root": point.root / unit[:, None]}
        if optimizer is not None and problem.information_root is not None:
            extras["information_root"] = problem.information_root(x, point) / unit[:, None]
        if problem.linearization is not None:
            extras["linearization"] = problem.linearization(point).in_units(unit)
        updates, optimizer_state = solver.update(
            point.grad * unit,
            state.optimizer,
            x / unit,
            value=point.value,
            grad=point.grad * unit,
            value_fn=scaled_loss,
            **extras,
        )

        # A trial point that is worse than the best says nothing about the solution.
        trusted = no_worse(point.value, state.best)
        close = trusted & (point.error <= loose)
        stalled = (previous.error <= loose) & (point.error >= previous.error)
        converged = close & ((point.error <= tight) | stalled)
        failed = (point.status != Status.OK.value) & (trusted | (state.steps == 0))
        status = jnp.where(failed, point.status, jnp.where(converged, Status.OK.value, unfinished))
        return _State(
            x=problem.project(x + jnp.where(close, point.step, updates * unit)),
            optimizer=optimizer_state,
            point=point,
            best=jnp.where(trusted, point.value, state.best),
            status=status,
            steps=state.steps + 1,
            running=(status == unfinished) & (state.steps + 1 < max_steps),
        )

    start = _State(
        init, solver.init(init / unit), blank, zero + jnp.inf, unfinished, jnp.int32(0), run
    )
    end = lax.while_loop(lambda state: state.running, advance, start)
    return Solution(end.x, end.point, end.status)
