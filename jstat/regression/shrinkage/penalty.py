"""A ridge penalty in standard units, and the one that a bound on the coefficients implies."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.inference.faults import matrix_checks
from jstat.linalg.penalized import semidefinite_root
from jstat.linalg.singular import Singular
from jstat.regression.shrinkage.rows import Rows

_MAX_STEPS = 100
_NON_FINITE = Fault(
    Status.NON_FINITE, "penalty holds NaN or infinity. To leave a column out, remove it from X."
)
_NEGATIVE = Fault(Status.INVALID_INPUT, "penalty must be 0 or more.")
_INDEFINITE = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "penalty has a negative eigenvalue. To penalize ‖Dθ‖², pass D.T @ D.",
)
_OVERFLOW = Fault(
    Status.INVALID_INPUT,
    "The penalty is too large beside column {index} of X for this dtype. Rescale X.",
)


def lengths(rows: Rows, standardize: bool) -> Array:
    """What turns each coefficient on Z into the one that is penalized, `(k,)`."""
    sizes = rows.design.deviations() if standardize else rows.scales.units.scales
    return sizes.at[: rows.first].set(0)


class Penalty(NamedTuple):
    """P = strength · shape, on the coefficients of Z under weights that sum to 1.

    Attributes:
        strength: A single number as given, and else 1. Work on `shape` serves all such numbers.
        shape: The diagonal, `(k,)`, or the matrix, `(k, k)`. It is 0 for an intercept.
    """

    strength: Array
    shape: Array

    @classmethod
    def of(cls, given: Array, rows: Rows, lengths: Array) -> Self:
        scale = lengths / jnp.sqrt(rows.scales.total)
        if given.ndim == 0:
            return cls(given, scale**2)
        given, one = jnp.pad(given, (rows.first, 0)), jnp.ones((), given.dtype)
        if given.ndim == 1:
            return cls(one, given * scale * scale)
        return cls(one, (given + given.T) / 2 * scale * scale[:, None])

    def times(self, theta: Array) -> Array:
        """θP, along the last axis."""
        return self.strength * (theta * self.shape if self.shape.ndim == 1 else theta @ self.shape)

    def matrix(self) -> Array:
        return self.strength * (jnp.diag(self.shape) if self.shape.ndim == 1 else self.shape)

    def root(self) -> Array:
        """L with L Lᵀ = P."""
        if self.shape.ndim == 1:
            return jnp.diag(jnp.sqrt(self.strength * self.shape))
        return semidefinite_root(self.shape)[0]

    def checks(self, given: Array, rows: Rows) -> dict[Fault, Array]:
        """What can be wrong with the penalty that was `given`."""
        checks = {_NON_FINITE: ~jnp.all(jnp.isfinite(given))}
        if given.ndim == 2:
            checks |= matrix_checks("penalty", given)
            checks[_INDEFINITE] = semidefinite_root(self.shape)[1]
        else:
            checks[_NEGATIVE] = jnp.any(given < 0)
        sizes = self.times(jnp.ones(len(self.shape), given.dtype))
        return checks | {_OVERFLOW: ~jnp.isfinite(sizes)[rows.first :]}


def multiplier(rows: Rows, lengths: Array, radius: Array) -> Array:
    """The penalty at which the penalized coefficients have length `radius`, or else 0."""
    roots, first = jnp.sqrt(rows.weights), rows.first
    A = (rows.centered(rows.Z[first:])[0] * roots).T / lengths[first:]
    d, _, effects = Singular.of(A, rows.centered(rows.y)[0] * roots)
    unit = jnp.where(d[0] > 0, d[0], 1)
    pulls = jnp.where(d > eps(d) * unit, d / unit * effects, 0)
    pulls /= radius * rows.scales.response.scale[0] * unit
    values = jnp.where(pulls == 0, 1, (d / unit) ** 2)

    def advance(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        # 1/‖θ‖ is concave in the penalty, so Newton's steps from below rise to the root.
        strength, _, steps = state
        squares = (pulls / (values + strength)) ** 2
        size = jnp.sum(squares)
        step = (jnp.sqrt(size) - 1) * size / jnp.sum(squares / (values + strength))
        step = jnp.where(size > 1, step, 0)
        return strength + step, (step > eps(d) * strength) & (steps < _MAX_STEPS), steps + 1

    below = jnp.maximum(jnp.max(jnp.abs(pulls) - values), 0)
    strength = lax.while_loop(lambda state: state[1], advance, (below, True, 0))[0]
    return strength * unit * unit * rows.scales.total
