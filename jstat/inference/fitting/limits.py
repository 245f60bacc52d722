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
        return [f"{title}: {', '.join(which)}." for title, which in found.items() if len(which)]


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

    def walk(given: Any, like: Any, path: str) -> Any:
        if isinstance(given, Mapping) and isinstance(like, Mapping):
            if unknown := given.keys() - like.keys():
                raise ValueError(
                    f"{path} names {sorted(unknown)}, but there are only {list(like)}."
                )
            return jax.tree.map_with_path(
                lambda key, branch: walk(given.get(key[0].key), branch, f"{path}{key[0]}"),
                like,
                is_leaf=lambda node: node is not like,
            )
        if given is None or (jnp.isscalar(given) and not jax.tree_util.all_leaves([like])):
            value = default if given is None else given
            return jax.tree.map(lambda leaf: walk(value, leaf, path), like)
        if not jax.tree_util.all_leaves([like]):
            branches = jax.tree.leaves(like, is_leaf=lambda node: node is not like)
            entries = jax.tree.leaves(given, is_leaf=lambda node: node is not given)
            if isinstance(like, Mapping) or len(entries) != len(branches):
                raise ValueError(f"{path} must be a number, or have the form of the parameters.")
            return [
                walk(*pair, f"{path}[{i}]")
                for i, pair in enumerate(zip(entries, branches, strict=True))
            ]
        filled = jax.tree.map(
            lambda v: default if v is None else v, given, is_leaf=lambda v: v is None
        )
        values = as_numeric(path, filled)
        if values.shape != like.shape[max(like.ndim - values.ndim, 0) :]:
            raise ValueError(
                f"{path} must be a number or have shape {like.shape}, not {values.shape}."
            )
        return jnp.broadcast_to(jnp.asarray(values, like.dtype), like.shape)

    return ravel_pytree(walk(given, like, name))[0]
