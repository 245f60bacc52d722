"""A user's function as a value that compiled code can be cached on.

`jax.jit` caches on a function's identity. It recompiles for each new lambda, and silently keeps the
old values when a function reads a variable that has since changed. Users of jstat never asked for
`jit`, so their functions are traced on every call, and compared by what they compute.
"""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jstat.core.precision import full_precision
from jstat.core.record import Record, static

_JAX_SOURCE = str(Path(jax.__file__).parent)


class Code:
    """A jaxpr and the structure of its output, equal to any other that computes the same."""

    def __init__(self, jaxpr: Jaxpr, output: Any) -> None:
        self.jaxpr = jaxpr
        self.output = output
        self._key = (_describe_jaxpr(jaxpr), jax.tree.structure(output))
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self._key == other._key


class Program(Record):
    """A traced function. The arrays that it closed over, tracers included, are its leaves."""

    constants: list[Any]
    code: Code = static()

    def __call__(self, *args: Any) -> Any:
        values = jax.core.eval_jaxpr(self.code.jaxpr, self.constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(self.code.output), values)


@full_precision
def trace(fn: Callable[..., Any], *args: Any) -> Program:
    """Trace `fn` as it behaves now, for arguments shaped like `args`."""
    # The new lambda defeats the trace cache of make_jaxpr.
    closed, output = jax.make_jaxpr(lambda *args: fn(*args), return_shape=True)(*args)
    return Program(list(closed.consts), Code(closed.jaxpr, output))


def _describe_jaxpr(jaxpr: Jaxpr) -> Hashable:
    numbers: dict[Any, int] = {}

    def atom(var: Any) -> Hashable:
        if isinstance(var, Literal):
            return var.aval, np.asarray(var.val).tobytes()
        return var.aval, numbers.setdefault(var, len(numbers))

    inputs = tuple(map(atom, [*jaxpr.constvars, *jaxpr.invars]))
    equations = tuple(
        (eqn.primitive, tuple(map(atom, [*eqn.invars, *eqn.outvars])), _describe_params(eqn))
        for eqn in jaxpr.eqns
    )
    return inputs, equations, tuple(map(atom, jaxpr.outvars))


def _describe_params(eqn: Any) -> Hashable:
    params = dict(eqn.params)
    if eqn.primitive.name == "jit":
        # JAX returns the same object for the same jitted call, which spares us a walk through it.
        params["jaxpr"] = id(params["jaxpr"])
    elif eqn.primitive.name == "custom_jvp_call":
        # The rule is wrapped anew in each trace. JAX's own rules never change, but a user's may.
        source = params["call_jaxpr"].jaxpr.debug_info.func_src_info
        if _JAX_SOURCE in source:
            params["jvp_jaxpr_fun"] = source
    return tuple((name, _describe(value)) for name, value in params.items())


def _describe(value: Any) -> Hashable:
    if isinstance(value, ClosedJaxpr):
        return _describe_jaxpr(value.jaxpr), tuple(map(id, value.consts))
    if isinstance(value, Jaxpr):
        return _describe_jaxpr(value)
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    return value if isinstance(value, Hashable) else id(value)
