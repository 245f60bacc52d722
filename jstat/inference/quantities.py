"""Functions of the parameters, and their Jacobians."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import as_params
from jstat.core.program import Program, trace
from jstat.core.status import Fault, Status


def trace_quantities(name: str, fn: Callable[[Any], Any] | None, params: Any) -> Program | None:
    """Trace the argument `name`, which maps parameters to a pytree of numbers."""
    if fn is not None and not callable(fn):
        raise ValueError(f"{name} must be a function of the parameters, not {fn!r}.")
    return None if fn is None else trace(lambda params: as_params(name, fn(params)), params)


class Quantities(NamedTuple):
    """m quantities as a pytree, and their Jacobian G in the flat parameters, `(m, k)`."""

    value: Any
    slopes: Array

    @classmethod
    def of(cls, fn: Program | None, params: Any) -> Self:
        """The quantities `fn(params)`, or with no function, the parameters."""
        x, unravel = ravel_pytree(params)
        if fn is None:
            return cls(params, jnp.eye(len(x), dtype=x.dtype))

        def flat(x: Array) -> tuple[Array, Any]:
            value = jax.tree.map(lambda leaf: jnp.asarray(leaf, x.dtype), fn(unravel(x)))
            return ravel_pytree(value)[0], value

        slopes, value = jax.jacfwd(flat, has_aux=True)(x)
        return cls(value, slopes)

    @property
    def flat(self) -> Array:
        return ravel_pytree(self.value)[0]

    def unravel(self, flat: Array) -> Any:
        return ravel_pytree(self.value)[1](flat)

    def checks(self, name: str) -> dict[Fault, Array]:
        message = f"{name}, or its derivative, is not finite at the parameters. Check its domain."
        finite = jnp.all(jnp.isfinite(self.slopes)) & jnp.all(jnp.isfinite(self.flat))
        return {Fault(Status.NON_FINITE, message): ~finite}
