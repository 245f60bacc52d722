"""The skeleton of an estimator: solve for values, then attach derivatives and failure."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array, lax

from jstat.batch.chunks import chunked_under_vmap
from jstat.core.derivatives import attach, guard
from jstat.core.status import Diagnosis, Fault, diagnose

# What can be wrong with the data, and the floating fields of the result.
Found = tuple[dict[Fault, Array], dict[str, Any]]


class Solved(NamedTuple):
    """What a solver found.

    Attributes:
        diagnosis: Whether it succeeded.
        estimates: The floating fields of the result.
        constants: What else the formula needs, such as the solution and its factor.
    """

    diagnosis: Diagnosis
    estimates: dict[str, Any]
    constants: Any


def estimate(
    solve: Callable[..., Solved], formula: Callable[..., dict[str, Any]], data: Any, *options: Any
) -> Solved:
    """Run `solve(data, *options)`, with estimates that are differentiable, and NaN on failure.

    `solve` is never differentiated, so it may use any loop. `formula(data, constants)` is only
    ever differentiated: it states the same estimates as smooth functions of the data.
    """
    diagnosis, found, constants = chunked_under_vmap(solve)(*lax.stop_gradient((data, *options)))
    estimates = guard(diagnosis.ok, lambda data: attach(formula, found, data, constants), data)
    return Solved(diagnosis, estimates, constants)


def evaluate(formula: Callable[..., Found], *data: Any) -> dict[str, Any]:
    """`estimate` for a statistic with nothing to solve. It returns the fields of a result.

    `formula` must close over no traced value.
    """
    return evaluate_after(lambda *_: None, lambda _, *data: (*formula(*data), None), *data)[0]


def evaluate_after(
    prepare: Callable[..., Any], formula: Callable[..., Any], *data: Any
) -> tuple[dict[str, Any], Any]:
    """`evaluate`, for a formula that takes `prepare(*data)` first, which is never differentiated.

    The formula returns flags or counts too, after its fields, and they are passed on.
    """

    def solve(data: tuple[Any, ...]) -> Solved:
        constants = prepare(*data)
        checks, numbers, marks = formula(constants, *data)
        return Solved(diagnose(checks), numbers, (constants, marks))

    diagnosis, numbers, (_, marks) = estimate(
        solve, lambda data, found: formula(found[0], *data)[1], data
    )
    return {"diagnosis": diagnosis, **numbers}, marks
