"""Samples of directions, and what can be wrong with them."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import stored
from jstat.core.inputs import check_per_row
from jstat.core.status import Fault
from jstat.dist.spherical import is_unit, not_unit, unit_scale
from jstat.inference.faults import non_finite, weight_checks
from jstat.special.sphere import dot


def check_directions(name: str, x: Array, freq_weights: Array | None) -> None:
    """Raise unless `x` has a direction in each row, and any weights match it."""
    if x is None or x.ndim != 2 or x.shape[0] < 1 or x.shape[1] < 2:
        raise ValueError(
            f"{name} must have shape (n, d), with a unit vector of d ≥ 2 entries in each row, but "
            f"has {getattr(x, 'shape', None)}. For angles, stack their cosines and sines."
        )
    check_per_row(len(x), {"freq_weights": freq_weights})


class Directions(NamedTuple):
    """Unit vectors as `rows` times a `scale` near 1. The product is never stored."""

    rows: Array
    scale: Array

    @classmethod
    def of(cls, name: str, x: Array, freq_weights: Array | None) -> tuple[Self, dict[Fault, Array]]:
        """The rows of `x`, with zeros for junk in the absent ones, and the checks on them."""
        square = stored(lambda: dot(*lax.stop_gradient((x, x))))
        if freq_weights is not None:
            x = jnp.where(is_unit(square)[:, None], x, 0)
            square = jnp.where(freq_weights != 0, square, 1)
        checks = {
            non_finite(name): ~jnp.isfinite(jnp.sum(square)),
            not_unit(name): ~(is_unit(jnp.min(square)) & is_unit(jnp.max(square))),
        }
        return cls(x, unit_scale(x)), weight_checks(freq_weights=freq_weights) | checks

    def less(self, center: Array | float) -> Array:
        """The unit vectors less a `center`, `(n, d)`."""
        return self.rows * self.scale[:, None] - center

    def total(self, weights: Array, center: Array | None = None) -> Array:
        """The weighted sum of the unit vectors, less any `center`."""
        weights, terms = (
            (weights * self.scale, self.rows) if center is None else (weights, self.less(center))
        )
        if terms.dtype == jnp.float64:
            return weights @ terms
        # A product may add its terms one by one, and lose 3% over millions of rows. This is a tree.
        return jnp.sum(weights[:, None] * terms, axis=0)

    def distances(self, center: Array) -> Array:
        """Their squared distances from a `center`, `(n,)`."""
        return dot(self.less(center), self.less(center))
