"""What all bases share: their arguments, their derivatives in x, and failure."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats, as_numeric, check_choice
from jstat.core.result import Value
from jstat.core.status import Fault, diagnose

# The columns at one x, given the numbers that define the basis. The first is dropped by default.
Row = Callable[[Array, Array], Array]


def arguments(x: Any, name: str, defining: Any, constant: bool, **orders: Any) -> tuple[Any, Any]:
    """Check the options, and convert x and the numbers that define the basis to its dtype."""
    check_choice("constant", constant, (True, False))
    for option, value in orders.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
            raise ValueError(f"{option} must be an integer, 0 or more, not {value!r}.")
    if x is None or defining is None:
        raise ValueError(f"{'x' if x is None else name} must be given, not None.")
    (x,) = as_floats(x=x)
    return x, as_numeric(name, defining).astype(x.dtype)


def tabulate(
    row: Row,
    x: Array,
    defining: Array,
    checks: dict[Fault, Array],
    valid: Array,
    derivative: int,
    constant: bool,
) -> Value:
    """A derivative of `row` at each x. It is NaN unless that x is finite and `valid`."""
    for _ in range(derivative):
        row = functools.partial(_slope, row)

    # A guard around `row` would copy `defining` for each x. So a bad x is swapped for a harmless
    # one, and the guard only spoils its row afterwards.
    ok, fixed = (valid & jnp.isfinite(x)).ravel(), lax.stop_gradient(defining)
    harmless = jnp.where(ok, x.ravel(), fixed.ravel()[0])
    table = jax.vmap(row, (0, None))(harmless, jnp.where(jnp.any(ok), defining, fixed))

    def spoiled(ok: Array, values: Array, x: Array) -> Array:
        return guard(ok, lambda values, *_: values, values, x, defining)

    table = jax.vmap(spoiled)(ok, table[:, 0 if constant else 1 :], x.ravel())
    return Value(diagnose(checks), table.reshape(*x.shape, table.shape[-1]))


def _slope(row: Row, x: Array, defining: Array) -> Array:
    return jax.jvp(lambda x: row(x, defining), (x,), (jnp.ones_like(x),))[1]
