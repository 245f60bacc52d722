"""Derivative rules that survive a loop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax


class custom_jvp(jax.custom_jvp):  # noqa: TID251
    """`jax.custom_jvp`, with a rule that is right to second order inside `lax.scan` and `lax.map`.

    Before 0.12, reverse mode replaces each call in such a loop by the function's body. A second
    derivative then goes through that body, and is silently zero if the body works on bits or
    returns a stored value. So the body here is the same call again, in a checkpoint, which JAX
    leaves closed.
    """

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        inner = jax.custom_jvp(fun, nondiff_argnums)  # noqa: TID251
        closed = jax.checkpoint(inner, prevent_cse=False, static_argnums=tuple(nondiff_argnums))
        super().__init__(functools.wraps(fun)(closed), nondiff_argnums)
        self._inner = inner

    def defjvp(self, jvp: Any, symbolic_zeros: bool = False) -> Any:
        self._inner.defjvp(jvp, symbolic_zeros)
        return super().defjvp(jvp, symbolic_zeros)
