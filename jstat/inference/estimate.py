"""The skeleton of an estimator: solve for values, then attach derivatives and failure."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import lax

from jstat.batch.chunks import chunked_under_vmap
from jstat.core.derivatives import attach, guard
from jstat.core.status import Diagnosis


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
