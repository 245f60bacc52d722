"""The methods that all laws share."""

import abc
import numbers
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numeric, check_key
from jstat.core.precision import full_precision
from jstat.core.status import Fault
from jstat.dist.parameters import as_float, nan_unless

Shape = tuple[int, ...]


class Law(abc.ABC):
    """An array of independent random variables, or of independent random vectors.

    Every method acts elementwise, and can be differentiated in its argument and in the parameters.
    Where a parameter is invalid, the result is NaN. Tails, quantiles and `expect` are for laws of
    one real number.
    """

    # The parameters that have axes of their own behind the batch's, and how many.
    _own_axes: ClassVar[dict[str, int]] = {}
    # The parameters and arguments that may be complex.
    _complex: ClassVar[tuple[str, ...]] = ()
    # For `mle`: whether NaN is a missing value, and what to try if the search does not converge.
    _allows_gaps: ClassVar[bool] = False
    _search_advice: ClassVar[str | None] = None

    def __init__(self, **params: Any) -> None:
        vars(self).update({name: self._operand(name, value) for name, value in params.items()})
        try:
            _ = self.batch_shape
        except ValueError:
            shapes = {name: np.shape(value) for name, value in vars(self).items()}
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

    @property
    def batch_shape(self) -> Shape:
        """The shape of the array of independent variables."""
        shapes = ((np.shape(v), self._own_axes.get(name, 0)) for name, v in vars(self).items())
        return np.broadcast_shapes(*(shape[: len(shape) - own] for shape, own in shapes))

    @property
    def event_shape(self) -> Shape:
        """The shape of one variable: `(m,)` for a vector, and `()` for a number."""
        return ()

    def log_prob(self, x: ArrayLike) -> Array:
        """The log density, or log probability, at `x`. It is −inf outside the support."""
        return evaluate(self, "_checked_log_prob", (self._point("x", x),))

    def cdf(self, x: ArrayLike) -> Array:
        """P(X ≤ x)."""
        return evaluate(self, "_tail", (self._point("x", x),), upper=False)

    def sf(self, x: ArrayLike) -> Array:
        """P(X > x), with full relative accuracy where it is tiny."""
        return evaluate(self, "_tail", (self._point("x", x),), upper=True)

    def log_cdf(self, x: ArrayLike) -> Array:
        """log P(X ≤ x), also where that probability underflows or rounds to 1."""
        return evaluate(self, "_checked_log_tail", (self._point("x", x),), upper=False)

    def log_sf(self, x: ArrayLike) -> Array:
        """log P(X > x), also where that probability underflows or rounds to 1."""
        return evaluate(self, "_checked_log_tail", (self._point("x", x),), upper=True)

    def ppf(self, p: ArrayLike) -> Array:
        """The least x in the support with `cdf(x) ≥ p`. It is NaN unless 0 ≤ p ≤ 1."""
        return evaluate(self, "_checked_quantile", (self._point("p", p),), upper=False)

    def isf(self, p: ArrayLike) -> Array:
        """The least x in the support with `sf(x) ≤ p`. It is NaN unless 0 ≤ p ≤ 1."""
        return evaluate(self, "_checked_quantile", (self._point("p", p),), upper=True)

    @full_precision
    def expect(self, fn: Callable[[Array], Any]) -> Array:
        """E fn(X), by quadrature or summation.

        `fn` gets an array of the batch's shape, and acts on each element alone. Its result may be
        complex, and may have more axes in front. The expectation is differentiable in the
        parameters and in whatever `fn` closes over.

        It is NaN unless the grid resolves `fn` to half the digits and the far tails add nothing:
        so for a divergent moment, and for a kink, a jump or an oscillation that matters. A spike
        that lies between the nodes goes unseen, and so does a divergence that begins beyond them.

        >>> from jstat import dist
        >>> print(dist.StudentT(5).expect(lambda x: x ** jnp.array([2, 4, 6])).round(6))
        [ 1.666667 25.            nan]
        """
        return self._expect(fn)

    @property
    def mean(self) -> Array:
        """The expected value."""
        return evaluate(self, "_mean", (), per_entry=True)

    @property
    def variance(self) -> Array:
        """The variance. For a vector, that of each entry."""
        return evaluate(self, "_variance", (), per_entry=True)

    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Independent draws, of shape `(*shape, *batch_shape, *event_shape)`.

        Draws are floats, counts too. Continuous draws are differentiable in the parameters.
        Discrete draws are step functions of them, so their derivative is zero.
        """
        if not _is_one_key(key):
            check_key(key)
        sizes = np.ravel(shape)
        if sizes.dtype.kind not in "iuf" or not np.all(
            np.isfinite(sizes) & (sizes >= 0) & (sizes == np.floor(sizes))
        ):
            raise ValueError(f"shape must hold whole numbers, none negative, not {shape!r}.")
        return _sample(self, key, tuple(sizes.astype(int).tolist()))

    def whiten(self, change: Self) -> Array:
        """An array `(r, *batch_shape)` whose r squares sum to the information along `change`.

        `change` is a tangent of this law, as from `jax.jvp`. The result is linear in it, so the
        Fisher information is the Gram matrix of such arrays. It is not finite where there is no
        regular information: at invalid parameters, or where the support moves.
        """
        return _whiten(self, change)

    def kl_divergence(self, other: "Law") -> Array:
        """The Kullback-Leibler divergence E log(p(X) / q(X)), for X from this law p and `other` q.

        It is +inf if q rules out what p allows. Pairs with no closed form go through `expect`.

        >>> from jstat import dist
        >>> print(f"{dist.Normal(0, 1).kl_divergence(dist.Normal(0, 2)):.6f}")
        0.318147
        """
        if not isinstance(other, Law) or other.event_shape != self.event_shape:
            raise ValueError(
                f"other must be a law of jstat.dist with event shape {self.event_shape}, "
                f"not {other!r}."
            )
        self._check_batch("other", other.batch_shape)
        return _kl_divergence(self, other)

    def _operand(self, name: str, value: Any) -> Any:
        # A Python number stays one, so that it takes the dtype of the arrays it meets.
        if isinstance(value, numbers.Real) and not isinstance(value, np.generic):
            return float(value)
        if type(value) is complex and name in self._complex:
            return value
        return as_numeric(name, value, real=name not in self._complex)

    def _point(self, name: str, value: Any) -> Any:
        """`value` as an operand whose last axes are an event's."""
        value = self._operand(name, value)
        split = max(np.ndim(value) - len(self.event_shape), 0)
        if np.shape(value)[split:] != self.event_shape:
            raise ValueError(
                f"The shape of {name} must end in {self.event_shape}, but is {np.shape(value)}."
            )
        self._check_batch(name, np.shape(value)[:split])
        return value

    def _check_batch(self, name: str, shape: Shape) -> None:
        try:
            np.broadcast_shapes(shape, self.batch_shape)
        except ValueError:
            raise ValueError(
                f"{name} has the batch shape {shape}, which does not broadcast against the law's, "
                f"{self.batch_shape}."
            ) from None

    def _checked_log_prob(self, x: Array) -> Array:
        return self._log_prob(x)

    def _unordered(self, *args: Any, **options: Any) -> Array:
        raise ValueError(
            f"Only laws of one real number have this method, and {type(self).__name__} is not one. "
            "Use the law of one entry, or average over draws from sample."
        )

    _tail: Callable[..., Array] = _unordered
    _checked_log_tail: Callable[..., Array] = _unordered
    _checked_quantile: Callable[..., Array] = _unordered
    _expect: Callable[..., Array] = _unordered

    @abc.abstractmethod
    def _valid(self) -> Array: ...
    @abc.abstractmethod
    def _log_prob(self, x: Array) -> Array: ...
    @abc.abstractmethod
    def _mean(self) -> Array: ...
    @abc.abstractmethod
    def _variance(self) -> Array: ...
    @abc.abstractmethod
    def _draw(self, key: Array, shape: Shape) -> Array: ...
    @abc.abstractmethod
    def _whiten(self, change: Self) -> Sequence[Array] | Array: ...
    @abc.abstractmethod
    def _divergence(self, other: Any) -> Array: ...

    def _data_faults(self, y: Array, present: Array) -> dict[Fault, Array]:
        """What `mle` should name as wrong with the entries of y that are `present`."""
        return {}

    def _observed(self, y: Array) -> Array:
        """For a law that allows gaps, how many observations each term of `log_prob` counts as."""
        return jnp.ones_like(self.log_prob(y))


def evaluate(
    law: Law, method: str, args: tuple[Array, ...], per_entry: bool = False, **upper: bool
) -> Array:
    """A private method of `law`, compiled, and NaN where the parameters or `args` are invalid."""
    return _evaluate(law, (method, per_entry, tuple(upper.values())), args)


@compiled(static_argnums=(1,))
def _evaluate(law: Law, call: tuple[str, bool, tuple[bool, ...]], args: tuple[Array, ...]) -> Array:
    method, per_entry, side = call
    law, args = as_float((law, args))
    valid, event = _validity(law), tuple(range(-len(law.event_shape), 0))
    for x in args:
        valid &= ~jnp.any(jnp.isnan(x), event)
    value = getattr(law, method)(*args, *side)
    return nan_unless(jnp.expand_dims(valid, event) if per_entry else valid, value)


def _is_one_key(key: Any) -> bool:
    """A test of the type alone, which unlike `check_key` traces and runs nothing."""
    if not isinstance(key, jax.Array):
        return False
    if jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        return key.shape == ()
    return key.shape == (2,) and key.dtype == np.uint32


def _validity(law: Law) -> Array:
    return jnp.broadcast_to(law._valid(), law.batch_shape)


@compiled(static_argnums=(2,))
def _sample(law: Law, key: Array, shape: Shape) -> Array:
    law = as_float(law)
    valid = jnp.expand_dims(_validity(law), range(-len(law.event_shape), 0))
    return nan_unless(valid, law._draw(key, shape + law.batch_shape))


@compiled()
def _whiten(law: Law, change: Law) -> Array:
    law, change = as_float((law, change))
    rows = law._whiten(change)
    if isinstance(rows, Sequence):
        rows = jnp.stack([jnp.broadcast_to(row, law.batch_shape) for row in rows])
    return rows + jnp.where(_validity(law), 0, jnp.nan)


@compiled()
def _kl_divergence(law: Law, other: Law) -> Array:
    law, other = as_float((law, other))
    return nan_unless(_validity(law) & _validity(other), law._divergence(other))
