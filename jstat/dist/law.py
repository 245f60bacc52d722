"""The methods that all laws share."""

import abc
import functools
import numbers
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.inputs import as_numeric, float_dtype


class Law(abc.ABC):
    """An array of independent random variables.

    Every method acts elementwise, and can be differentiated in its argument and in the parameters.
    Where a parameter is invalid, the result is NaN.
    """

    def __init__(self, **params: Any) -> None:
        vars(self).update({name: _operand(name, value) for name, value in params.items()})
        shapes = {name: np.shape(value) for name, value in vars(self).items()}
        try:
            np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise ValueError(f"The parameters' shapes do not broadcast: {shapes}.") from None

    def __init_subclass__(cls) -> None:
        def unflatten(names: Sequence[str], values: Any) -> Any:
            law = object.__new__(cls)
            vars(law).update(zip(names, values, strict=True))
            return law

        jax.tree_util.register_pytree_node(
            cls, lambda law: (tuple(vars(law).values()), tuple(vars(law))), unflatten
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A law cannot be changed. Make a new one with the {name} you want.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v}' for k, v in vars(self).items())})"

    def log_prob(self, x: ArrayLike) -> Array:
        """The log density, or log probability, at `x`. It is −inf outside the support."""
        return _evaluate(self, "_log_prob", (_operand("x", x),))

    def cdf(self, x: ArrayLike) -> Array:
        """P(X ≤ x)."""
        return _evaluate(self, "_checked_tail", (_operand("x", x),), upper=False)

    def sf(self, x: ArrayLike) -> Array:
        """P(X > x), with full relative accuracy where it is tiny."""
        return _evaluate(self, "_checked_tail", (_operand("x", x),), upper=True)

    def ppf(self, p: ArrayLike) -> Array:
        """The least x in the support with `cdf(x) ≥ p`. It is NaN unless 0 ≤ p ≤ 1."""
        return _evaluate(self, "_checked_quantile", (_operand("p", p),), upper=False)

    def isf(self, p: ArrayLike) -> Array:
        """The least x in the support with `sf(x) ≤ p`. It is NaN unless 0 ≤ p ≤ 1."""
        return _evaluate(self, "_checked_quantile", (_operand("p", p),), upper=True)

    @property
    def mean(self) -> Array:
        """The expected value."""
        return _evaluate(self, "_mean", ())

    @property
    def variance(self) -> Array:
        """The variance."""
        return _evaluate(self, "_variance", ())

    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Independent draws, with `shape` in front of the parameters' shape.

        Draws are floats, counts too. Continuous draws are differentiable in the parameters.
        Discrete draws are step functions of them, so their derivative is zero.
        """
        return _sample(self, key, tuple(np.ravel(shape).astype(int).tolist()))

    def whiten(self, change: Self) -> Array:
        """A vector whose squared length is the Fisher information along `change`.

        `change` is a tangent of this law, as from `jax.jvp`. The vector is linear in it, so the
        information matrix is the Gram matrix of such vectors. It is not finite where there is no
        regular information: at invalid parameters, or where the support moves.
        """
        law, change = _as_float((self, change))
        invalid = jnp.where(law._valid(), 0, jnp.nan)
        return jnp.concatenate([jnp.ravel(part + invalid) for part in law._whiten(change)])

    def _checked_tail(self, x: Array, upper: bool) -> Array:
        # An infinite x would give the parameters a NaN derivative.
        finite = jnp.isfinite(x)
        return jnp.where(finite, self._tail(jnp.where(finite, x, 0), upper), (x > 0) != upper)

    def _checked_quantile(self, p: Array, upper: bool) -> Array:
        return self._quantile(p, upper) * jnp.where((p >= 0) & (p <= 1), 1, jnp.nan)

    @abc.abstractmethod
    def _valid(self) -> Array: ...
    @abc.abstractmethod
    def _log_prob(self, x: Array) -> Array: ...
    @abc.abstractmethod
    def _tail(self, x: Array, upper: bool) -> Array: ...
    @abc.abstractmethod
    def _quantile(self, p: Array, upper: bool) -> Array: ...
    @abc.abstractmethod
    def _mean(self) -> Array: ...
    @abc.abstractmethod
    def _variance(self) -> Array: ...
    @abc.abstractmethod
    def _draw(self, key: Array, shape: tuple[int, ...]) -> Array: ...
    @abc.abstractmethod
    def _whiten(self, change: Self) -> list[Array]: ...


def positive(x: Array) -> Array:
    """Whether `x` is positive and finite."""
    return (x > 0) & (x < jnp.inf)


def _operand(name: str, value: Any) -> Any:
    # A Python number stays one, so that it takes the dtype of the arrays it meets.
    if isinstance(value, numbers.Real) and not isinstance(value, np.generic):
        return float(value)
    return as_numeric(name, value)


def _as_float(tree: Any) -> Any:
    dtype = float_dtype(*jax.tree.leaves(tree))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)


@functools.partial(jax.jit, static_argnames=("method", "upper"))
def _evaluate(law: Law, method: str, args: tuple[Array, ...], **upper: bool) -> Array:
    law, args = _as_float((law, args))
    valid = functools.reduce(jnp.logical_and, (~jnp.isnan(x) for x in args), law._valid())
    return getattr(law, method)(*args, **upper) * jnp.where(valid, 1, jnp.nan)


@functools.partial(jax.jit, static_argnums=2)
def _sample(law: Law, key: Array, shape: tuple[int, ...]) -> Array:
    law = _as_float(law)
    valid = law._valid()
    return law._draw(key, shape + valid.shape) * jnp.where(valid, 1, jnp.nan)
