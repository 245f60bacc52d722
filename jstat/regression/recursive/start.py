"""What a recursion knows before its first row: nothing, a prior, or an earlier fit."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.inputs import as_numeric
from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.inference.faults import matrix_checks
from jstat.regression.recursive.factors import inverse

_BAD_MEAN = Fault(Status.NON_FINITE, "prior_mean holds NaN or infinity. Give finite values.")
_BAD_COV = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "prior_cov must be positive definite. For no prior, leave it out.",
)


class State(Record):
    """All that the next rows need.

    Attributes:
        factor: The triangular factor of the rows [x, y] so far, less `center`, `(k + 1, k + 1)`.
        center: The origin of each column. It is 0 for an intercept, and everywhere without one.
        nobs: The number of those rows.
        df: The residual degrees of freedom.
    """

    factor: Array
    center: Array
    nobs: Array
    df: Array

    @classmethod
    def of(cls, factor: Array) -> Self:
        """The state before any row."""
        zeros = jnp.zeros_like(factor[0])
        return cls(factor, zeros, zeros[0], zeros[0])

    def about(self, center: Array) -> Array:
        """The factor for another origin."""
        return self.factor + self.factor[:, :1] * (self.center - center)


class Prior(Record):
    """θ ~ N(mean, σ² cov). `cov` may be a number or a diagonal."""

    mean: Array
    cov: Array

    @classmethod
    def of(cls, mean: Any, cov: Any, k: int, dtype: Any) -> Self | None:
        """Check the user's arguments, for k parameters."""
        if cov is None:
            if mean is not None:
                raise ValueError("prior_mean needs prior_cov, which says how far to trust it.")
            return None
        mean = as_numeric("prior_mean", 0 if mean is None else mean)
        cov = as_numeric("prior_cov", cov)
        for name, value, shapes in (("mean", mean, [(k,)]), ("cov", cov, [(k,), (k, k)])):
            if value.shape not in [(), *shapes]:
                raise ValueError(
                    f"prior_{name} must be a number or have shape {' or '.join(map(str, shapes))}, "
                    f"with any intercept first, but has shape {value.shape}."
                )
        return cls(mean.astype(dtype), cov.astype(dtype))

    def state(self, k: int) -> tuple[State, dict[Fault, Array]]:
        """The prior as k rows, and the checks on it."""
        cov = self.cov if self.cov.ndim == 2 else jnp.diag(jnp.broadcast_to(self.cov, k))
        factor = inverse(jnp.linalg.cholesky(cov[::-1, ::-1])[::-1, ::-1])
        checks = matrix_checks("prior_cov", cov) | {
            _BAD_MEAN: ~jnp.all(jnp.isfinite(self.mean)),
            _BAD_COV: ~jnp.all(jnp.isfinite(factor)),
        }
        rows = jnp.column_stack([factor, factor @ jnp.broadcast_to(self.mean, k)])
        return State.of(jnp.pad(rows, ((0, 1), (0, 0)))), checks
