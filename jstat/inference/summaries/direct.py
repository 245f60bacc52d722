"""The skeleton of a statistic that is a formula of its data, with nothing to solve."""

from collections.abc import Callable
from typing import Any

from jax import Array

from jstat.core.result import Result
from jstat.core.status import Fault, diagnose
from jstat.inference.estimate import Solved, estimate

# What can be wrong with the data, and the floating fields of the result.
Found = tuple[dict[Fault, Array], dict[str, Any]]


class Value(Result):
    """A bare array on its way to `deliver`, which raises if it is known to have failed."""

    value: Array


def evaluate(formula: Callable[..., Found], *data: Any) -> dict[str, Any]:
    """A result's fields from `formula(*data)`: the diagnosis, and numbers that are NaN on failure.

    `formula` must close over no traced value.
    """

    def solve(data: tuple[Any, ...]) -> Solved:
        checks, numbers = formula(*data)
        return Solved(diagnose(checks), numbers, None)

    diagnosis, numbers, _ = estimate(solve, lambda data, _: formula(*data)[1], data)
    return {"diagnosis": diagnosis, **numbers}
