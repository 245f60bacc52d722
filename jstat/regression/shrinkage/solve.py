"""From a ridge problem to the fields of its fit, by the way that suits its shape and its batch."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.batch.chunks import chunked_under_vmap
from jstat.core.control import replace_if
from jstat.core.derivatives import attach, guard
from jstat.core.precision import eps, full_precision
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Found, Solved
from jstat.optim.implicit import implicit
from jstat.regression.data import Data
from jstat.regression.shrinkage.fit import shrinkage_fields
from jstat.regression.shrinkage.penalty import Penalty, lengths, multiplier
from jstat.regression.shrinkage.rows import Rows, Scales, Shrunk
from jstat.regression.shrinkage.tall import ALIASED, Tall
from jstat.regression.shrinkage.wide import UNDETERMINED, Wide

_BAD_RADIUS = Fault(Status.INVALID_INPUT, "radius must be positive.")
_MISSED = Fault(
    Status.NOT_CONVERGED,
    "No penalty was found that meets the radius, because X is too ill-conditioned. Rescale its "
    "columns, pass standardize=True, or give a penalty.",
)
_LOST = Fault(
    Status.INVALID_INPUT,
    "The products of X and 1 / penalty are too large for this dtype. Rescale X, or use float64.",
)


class Problem(Record):
    """A ridge regression, whose `amount` is its radius if it is `bounded`, and else its penalty."""

    data: Data
    amount: Array
    bounded: bool = static()
    standardize: bool = static()

    @property
    def wide(self) -> bool:
        n, p = self.data.X.shape
        return p > n and self.amount.ndim < 2

    @property
    def most_free(self) -> int:
        """How many coefficients of a wide problem can go without a penalty."""
        return len(self.data.y) if self.amount.ndim else 1


class _Constants(NamedTuple):
    scales: Scales
    given: Array
    found: Shrunk


def ridge_fields(problem: Problem) -> dict[str, Any]:
    """The fields of a fit. This is `estimate`, but for how `_solved` treats a batch."""
    diagnosis, found, constants = _solved(lax.stop_gradient(problem))
    fields = guard(diagnosis.ok, lambda moving: attach(_formula, found, moving, constants), problem)
    return {"diagnosis": diagnosis, **fields}


def _solve_alone(problem: Problem) -> Solved:
    return _solve(problem, shared=False)


_solved = jax.custom_batching.custom_vmap(_solve_alone)


@_solved.def_vmap
@full_precision
def _solved_batch(size: int, batched: list[Problem], problem: Problem) -> tuple[Solved, Any]:
    axes = jax.tree.map(lambda flag: 0 if flag else None, batched[0])
    if any(jax.tree.leaves(batched[0].data)):
        solved = jax.vmap(chunked_under_vmap(_solve_alone), (axes,))(problem)
    else:  # each chunk would repeat the work on the rows
        solved = jax.vmap(lambda problem: _solve(problem, shared=True), (axes,))(problem)
    return solved, jax.tree.map(lambda _: True, solved)


def _solve(problem: Problem, *, shared: bool) -> Solved:
    data, rows = problem.data, Rows.of(problem.data)
    sizes = lengths(rows, problem.standardize)
    given = multiplier(rows, sizes, problem.amount) if problem.bounded else problem.amount
    penalty = Penalty.of(given, rows, sizes)
    method = Wide.of(rows, penalty.shape, problem.most_free) if problem.wide else Tall.of(rows)
    if not shared:
        found, undetermined = method.solve(penalty)
    elif given.ndim:
        found, undetermined = _carefully((method, penalty))
    else:
        quick, rough = method.sweep(penalty)
        found, undetermined = replace_if(rough, quick, _carefully, (method, penalty))

    constants = _Constants(rows.scales, given, found)
    last, fields = _fields(problem, constants)
    checks = data.value_checks(rows.design)
    if problem.bounded:
        checks[_BAD_RADIUS] = ~(problem.amount > 0)
    checks |= penalty.checks(given, rows)
    checks[UNDETERMINED if problem.wide else ALIASED] = undetermined
    checks[_LOST] = jnp.any(jnp.isnan(found.theta))
    if problem.bounded:
        excess = _excess(problem, rows, found.theta)
        checks[_MISSED] = ~(jnp.where(given > 0, jnp.abs(excess), excess) < eps(excess, 0.4))
    return Solved(diagnose(checks | last), fields, constants)


def _carefully(arguments: tuple[Any, Penalty]) -> tuple[Shrunk, Array]:
    return chunked_under_vmap(type(arguments[0]).solve)(*arguments)


def _fields(problem: Problem, constants: _Constants) -> Found:
    scales, given, found = constants
    checks, fields = shrinkage_fields(problem.data, scales, found, gives_bias=not problem.wide)
    return checks, fields | {"penalty": given}


def _excess(problem: Problem, rows: Rows, theta: Array) -> Array:
    """(‖θ‖ / radius)² − 1."""
    radius = problem.amount * rows.scales.response.scale[0]
    return jnp.sum((theta * lengths(rows, problem.standardize) / radius) ** 2) - 1


def _moving(given: Array, problem: Problem, constants: _Constants) -> tuple[Rows, Shrunk]:
    rows = Rows.on(constants.scales, problem.data)
    penalty = Penalty.of(given, rows, lengths(rows, problem.standardize))
    if problem.wide:
        return rows, Wide.formula(rows, penalty, constants.found, problem.most_free)
    return rows, Tall.formula(rows, penalty, constants.found)


def _binding(given: Array, problem: Problem, constants: _Constants) -> Array:
    """What stays 0 as the data move: the excess if the bound binds, and else the penalty."""
    binds = constants.given > 0
    problem = dataclasses.replace(problem, amount=jnp.where(binds, problem.amount, 1))
    rows, found = _moving(given, problem, constants)
    return jnp.where(binds, _excess(problem, rows, found.theta), given)


def _formula(problem: Problem, constants: _Constants) -> dict[str, Any]:
    given = problem.amount
    if problem.bounded:
        given = implicit(_binding, constants.given, None, problem, constants)
    found = _moving(given, problem, constants)[1]
    return _fields(problem, _Constants(constants.scales, given, found))[1]
