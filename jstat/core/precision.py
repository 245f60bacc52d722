"""Tolerances that follow the dtype, and full-precision matrix products."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

P = ParamSpec("P")
T = TypeVar("T")


def full_precision(fn: Callable[P, T]) -> Callable[P, T]:
    """Trace `fn` with matrix products at full precision, where a GPU would use TF32.

    A derivative rule is traced later than its function, so it needs this decorator too.
    """

    @functools.wraps(fn)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return fn(*args, **kwargs)

    return wrapped


def eps(like: Array, power: float = 1) -> float:
    """The machine epsilon of `like`'s dtype, raised to `power`."""
    return float(jnp.finfo(like.dtype).eps) ** power


def power_of_two(x: Array) -> Array:
    """The largest power of two that is at most `|x|`, or 1 for 0. Scaling by it is exact."""
    info = jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(x, f"int{info.bits}")
    power = lax.bitcast_convert_type(bits & ((2**info.nexp - 1) << info.nmant), x.dtype)
    return jnp.where(power > 0, power, 1)
