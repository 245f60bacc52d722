"""Box constraints on parameters, and estimates that may lie on them."""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import as_numeric
from jstat.core.record import Record
from jstat.core.result import per_fit
from jstat.core.status import Fault, Status
from jstat.inference.fit import Fit
from jstat.inference.wald import Estimates

_CROSSED = Fault(
    Status.INVALID_INPUT,
    "No finite value of entry {index} is allowed. Its lower must be at most its upper, and a fixed "
    "value must lie between them.",
)


class Limits(Record):
    """The range of each entry of a flat vector. A fixed entry has equal ends."""

    lower: Array
    upper: Array

    @classmethod
    def of(cls, like: Any, lower: Any, upper: Any, fixed: Any = None) -> Self | None:
        """The limits on a pytree, from the user's arguments. None if there are none."""
        if lower is None and upper is None and fixed is None:
            return None
        low = [_spread(name, v, like, -np.inf) for name, v in (("lower", lower), ("fixed", fixed))]
        high = [_spread(name, v, like, np.inf) for name, v in (("upper", upper), ("fixed", fixed))]
        return cls(
            jnp.where(low[0] <= low[1], low[1], jnp.maximum(*low)),
            jnp.where(high[0] >= high[1], high[1], jnp.minimum(*high)),
        )

    @classmethod
    def none(cls, x: Array) -> Self:
        return cls(jnp.full_like(x, -jnp.inf), jnp.full_like(x, jnp.inf))

    @property
    def fixed(self) -> Array:
        return self.lower == self.upper

    def clip(self, x: Array) -> Array:
        """The nearest allowed point. On a limit, its derivative is the one from inside."""
        return jnp.where(x < self.lower, self.lower, jnp.where(x > self.upper, self.upper, x))

    def holds(self, x: Array, grad: Array) -> Array:
        """Which entries of `x` are fixed, or pressed against a limit by a loss's gradient."""
        return self.fixed | ((x == self.lower) & (grad > 0)) | ((x == self.upper) & (grad < 0))

    def nearest(self, x: Array) -> Array:
        """For each entry of `x` that is on a limit, that limit."""
        return jnp.where(x <= self.lower, self.lower, self.upper)

    def checks(self) -> dict[Fault, Array]:
        allowed = (self.lower <= self.upper) & (self.lower < jnp.inf) & (self.upper > -jnp.inf)
        return {_CROSSED: ~allowed}


class Limited(Estimates):
    """Estimates under constraints.

    Attributes:
        at_bound: Which estimates a limit holds back, in the form of `params`. Such an estimate is
            not asymptotically normal, so its standard error is NaN. The others' standard errors
            take it as known.
        fixed: Which parameters were not estimated. Their standard errors are 0.
    """

    at_bound: Any
    fixed: Any

    def _tested_stderr(self) -> Any:
        return jax.tree.map(lambda fixed, s: jnp.where(fixed, jnp.nan, s), self.fixed, self.stderr)

    def _notes(self) -> list[str]:
        names = np.array(self._names(self.params))
        marks = {"On a boundary, so with no standard error": self.at_bound, "Fixed": self.fixed}
        found = {title: names[np.asarray(ravel_pytree(mark)[0])] for title, mark in marks.items()}
        notes = [f"{title}: {', '.join(which)}." for title, which in found.items() if len(which)]
        return notes + super()._notes()


class LikelihoodFit(Limited, Fit):
    """A maximum of a likelihood."""

    def _title(self) -> str:
        return "Maximum likelihood"

    @per_fit
    def _estimated(self) -> Array:
        return jnp.sum(~ravel_pytree(self.fixed)[0]).astype(self.cov.dtype)


def marks(params: Any, flags: Array) -> Any:
    """A flat vector of flags, in the form of `params`."""
    return ravel_pytree(jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, bool), params))[1](flags)


def _spread(name: str, given: Any, like: Any, default: float) -> Array:
    """One number for each entry of `like`. A number covers a whole branch, and so does None."""
    if jax.tree_util.all_leaves([like]):
        return _spread_over_array(name, given, like, default)
    branches = _branches(like)
    if given is None or jnp.isscalar(given):
        parts = dict.fromkeys(branches, given)
    elif isinstance(given, Mapping):
        if unknown := [key for key in given if key not in branches]:
            raise ValueError(f"{name} names {unknown}, but there are only {list(branches)}.")
        parts = dict(given)
    elif type(given) is type(like) and len(_branches(given)) == len(branches):
        parts = _branches(given)
    elif (
        type(given) in (list, tuple) and isinstance(like, list | tuple) and len(given) == len(like)
    ):
        parts = dict(zip(branches, given, strict=True))
    else:
        raise ValueError(f"{name} must be a number, or have the form of the parameters.")
    found = [
        _spread(f"{name}[{key!r}]", parts.get(key), branch, default)
        for key, branch in branches.items()
    ]
    return ravel_pytree(found)[0]


def _branches(tree: Any) -> dict[Any, Any]:
    """The children of a pytree, in order, by their keys, names or positions."""
    children = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree)
    labels = (
        getattr(key, "key", getattr(key, "name", i)) for i, ((key,), _) in enumerate(children)
    )
    return dict(zip(labels, (child for _, child in children), strict=True))


def _spread_over_array(name: str, given: Any, like: Array, default: float) -> Array:
    entries, structure = jax.tree.flatten(given, is_leaf=lambda v: v is None)
    if any(isinstance(v, bool) or getattr(v, "dtype", None) == np.bool_ for v in entries):
        raise ValueError(
            f"{name} must hold the parameters' values, not flags. None leaves one free."
        )
    values = as_numeric(
        name, jax.tree.unflatten(structure, [default if v is None else v for v in entries])
    )
    if values.shape != like.shape[max(like.ndim - values.ndim, 0) :]:
        raise ValueError(f"{name} must be a number or have shape {like.shape}, not {values.shape}.")
    return jnp.broadcast_to(jnp.asarray(values, like.dtype), like.shape).ravel()
