"""A user's function as a value that compiled code can be cached on.

`jax.jit` caches on a function's identity. It recompiles for each new lambda, and silently keeps the
old values when a function reads a variable that has since changed. Users of jstat never asked for
`jit`, so their functions are traced on every call, and compared by what they compute.
"""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from jstat.core.inputs import owned
from jstat.core.precision import full_precision
from jstat.core.record import Record, static


class Code:
    """A jaxpr and the structure of its output, equal to any other that computes the same.

    The jaxpr's inputs are a program's constants, and then its arguments.
    """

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
        values = jax.core.eval_jaxpr(self.code.jaxpr, [], *self.constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(self.code.output), values)

    def bound(self, *args: Any) -> "Program":
        """This program with its first arguments given. Other values for them do not recompile."""
        return Program(self.constants + jax.tree.leaves(args), self.code)

    def only(self, index: int) -> "Program":
        """The program for one entry of a tuple that this one returns, with no other work in it."""
        parts = self.code.output
        used = [i == index for i, part in enumerate(parts) for _ in jax.tree.leaves(part)]
        jaxpr = dce_jaxpr(self.code.jaxpr, used, instantiate=True)[0]
        return Program(self.constants, Code(jaxpr, parts[index]))


@full_precision
def trace(fn: Callable[..., Any], *args: Any) -> Program:
    """Trace `fn` as it behaves now, for arguments shaped like `args`."""
    # The new lambda defeats the trace cache of make_jaxpr.
    closed, output = jax.make_jaxpr(lambda *args: fn(*args), return_shape=True)(*args)
    # From 0.12 a jaxpr holds its constants, and a cache would keep them, and any tracers, alive.
    jaxpr = closed.jaxpr.replace(
        constvars=[], invars=[*closed.jaxpr.constvars, *closed.jaxpr.invars]
    )
    return Program(list(map(owned, closed.consts)), Code(jaxpr, output))


@jax.jit
def call(program: Program) -> Any:
    """Run a program that has no arguments. It is compiled once for all that compute the same."""
    return program()


def _describe(value: Any, in_rule: bool = False) -> Hashable:
    """A key that two jaxprs, or two parameters of an equation, share only if they mean the same."""
    if isinstance(value, ClosedJaxpr | Jaxpr):
        constants = tuple(map(id, getattr(value, "consts", ())))
        return _describe_jaxpr(getattr(value, "jaxpr", value), in_rule), constants
    if isinstance(value, tuple | list):
        return tuple(_describe(entry, in_rule) for entry in value)
    return value if isinstance(value, Hashable) else id(value)


def _describe_jaxpr(jaxpr: Any, in_rule: bool = False) -> Hashable:
    numbers: dict[Any, int] = {}

    def atoms(*variables: Any) -> Hashable:
        return tuple(
            (v.aval, np.asarray(v.val).tobytes())
            if isinstance(v, Literal)
            else (v.aval, numbers.setdefault(v, len(numbers)))
            for v in variables
        )

    inputs = atoms(*jaxpr.constvars, *jaxpr.invars)
    equations = tuple(
        (eqn.primitive, atoms(*eqn.invars, *eqn.outvars), _describe_params(eqn, in_rule))
        for eqn in jaxpr.eqns
    )
    return inputs, equations, atoms(*jaxpr.outvars)


def _describe_params(eqn: Any, in_rule: bool) -> Hashable:
    params = dict(eqn.params)
    if eqn.primitive.name == "jit":
        # JAX returns the same object for the same jitted call, which spares us a walk through it.
        params["jaxpr"] = id(params["jaxpr"])
    elif eqn.primitive.name == "custom_jvp_call":
        # The rule is a new object in each trace, so it is traced too. It may call its own function,
        # so the rules inside a rule are not.
        rule = params.pop("jvp_jaxpr_fun")
        if not in_rule:
            params["rule"] = _describe_rule(rule, len(eqn.invars) - params["num_consts"])
    return tuple((name, _describe(value, in_rule)) for name, value in params.items())


def _describe_rule(rule: Any, inputs: int) -> Hashable:
    try:
        jaxpr, constants, _ = rule.call_wrapped(*[False] * inputs)
    except Exception:  # a rule may refuse to differentiate, and nobody has asked it to yet
        return rule
    return rule if constants else _describe(jaxpr, in_rule=True)
