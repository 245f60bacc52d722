"""Linear filters that start at rest. Time is the last axis."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jstat.core.compilation import compiled

# Unrolling halves the cost of a step, which repays its compilation only on a long series.
_UNROLL, _LONG = 4, 128


def delayed(x: Array, lag: int) -> Array:
    """x(t − lag), which is 0 before the start."""
    lag = min(lag, x.shape[-1])
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0)] * (x.ndim - 1) + [(lag, -lag, 0)])


def delays(x: Array, count: int) -> Array:
    """x at the lags from 0 to `count` − 1, on a new last axis but one."""
    return jnp.stack([delayed(x, lag) for lag in range(count)], axis=-2)


def resized(x: Array, n: int) -> Array:
    """The first n values of x, with zeros after its end."""
    widths = [(0, 0, 0)] * (x.ndim - 1) + [(0, n - x.shape[-1], 0)]
    return lax.pad(x, jnp.zeros((), x.dtype), widths)


def monic(c: Array, n: int) -> Array:
    """The first n of (1, c₁, c₂, …, 0, …)."""
    return resized(jnp.concatenate([jnp.ones(1, c.dtype), c]), n)


def past_sum(b: Array, x: Array, start: Array | float = 0) -> Any:
    """`start` + Σ bₖ x(t − k), over k from 1."""
    lags = range(1, b.shape[-1] + 1)
    return sum((lax.slice_in_dim(b, k - 1, k, axis=-1) * delayed(x, k) for k in lags), start)


def recurse(a: Array, x: Array) -> Array:
    """The y with y(t) = x(t) + Σ aₖ y(t − k), over k from 1. `a` is a vector."""
    return _recursion.bind(lax.expand_dims(a, range(x.ndim - 1)), x) if a.size else x


# The recursion is a primitive because its derivatives are the same recursion, forward or backward
# in time. Autodiff of the loop would trace a larger loop at each order, and store every state.
# Both operands have the same rank, and the leading axes of `a` broadcast against those of `x`.
_recursion = Primitive("linear_recursion")


def _loop(a: Array, x: Array) -> Array:
    coefficients = jnp.unstack(a, axis=-1)

    def step(past: tuple[Array, ...], y: Array) -> tuple[tuple[Array, ...], Array]:
        for coefficient, value in zip(coefficients[::-1], past[::-1], strict=True):
            y += coefficient * value
        return (y, *past[:-1]), y

    rest = (jnp.zeros(x.shape[:-1], x.dtype),) * len(coefficients)
    unroll = _UNROLL if x.shape[-1] >= _LONG and len(rest) <= _UNROLL else 1
    return jnp.moveaxis(lax.scan(step, rest, jnp.moveaxis(x, -1, 0), unroll=unroll)[1], 0, -1)


def _jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    (a, x), (a_dot, x_dot) = primals, tangents
    y, push = _recursion.bind(a, x), 0 if isinstance(x_dot, ad.Zero) else x_dot
    return y, _recursion.bind(a, push if isinstance(a_dot, ad.Zero) else past_sum(a_dot, y, push))


def _transpose(cotangent: Any, a: Array, _: Any) -> tuple[None, Array | None]:
    if isinstance(cotangent, ad.Zero):
        return None, None
    time = [a.ndim - 1]
    return None, lax.rev(_recursion.bind(a, lax.rev(cotangent, time)), time)


def _batch(operands: Any, axes: Any) -> tuple[Array, int]:
    a, x = (
        v[None] if axis is None else jnp.moveaxis(v, axis, 0)
        for v, axis in zip(operands, axes, strict=True)
    )
    return _recursion.bind(
        a, jnp.broadcast_to(x, (len(a), *x.shape[1:])) if axes[1] is None else x
    ), 0


_recursion.def_impl(compiled()(_loop))
_recursion.def_abstract_eval(lambda _, x: ShapedArray(x.shape, x.dtype))
mlir.register_lowering(_recursion, mlir.lower_fun(_loop, multiple_results=False))
ad.primitive_jvps[_recursion] = _jvp
ad.primitive_transposes[_recursion] = _transpose
batching.primitive_batchers[_recursion] = _batch
