"""A Gaussian prior, as θ = mean + root · u, where each entry of u is standard normal or flat."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import attach
from jstat.core.inputs import as_numeric
from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.inference.covariance import safe_sqrt
from jstat.inference.faults import semidefinite_checks
from jstat.linalg.cholesky import diagonal, following, inverse_root

_BAD_MEAN = Fault(Status.NON_FINITE, "prior_mean holds NaN or infinity. Give finite values.")


class Standard(NamedTuple):
    """A prior in the form above.

    Attributes:
        mean: `(k,)`.
        root: `(k, k)`.
        flat: Which entries of u have a density of 1 everywhere.
        precision: That of u. Its value is 0 or 1 on the diagonal, but a 0 has a derivative.
    """

    mean: Array
    root: Array
    flat: Array
    precision: Array

    @classmethod
    def proper(cls, mean: Array, root: Array) -> Self:
        return cls(mean, root, jnp.zeros(len(mean), bool), jnp.eye(len(mean), dtype=mean.dtype))

    def with_flat_first(self) -> Self:
        """This prior, after one more parameter of which nothing is known."""
        mean, root, flat, precision = (jnp.pad(part, (1, 0)) for part in self)
        return type(self)(mean, root.at[0, 0].set(1), flat.at[0].set(True), precision)


class Prior(Record):
    """The user's mean, and a covariance or a precision: a number, a diagonal or a matrix."""

    mean: Array
    cov: Array | None
    precision: Array | None

    @classmethod
    def of(cls, mean: Any, cov: Any, precision: Any, dtype: Any) -> Self:
        if cov is not None and precision is not None:
            raise ValueError("Give prior_cov or prior_precision, not both.")
        named = {"mean": 0 if mean is None else mean, "cov": cov, "precision": precision}
        arrays: list[Any] = [
            None if value is None else as_numeric(f"prior_{name}", value).astype(dtype)
            for name, value in named.items()
        ]
        return cls(*arrays)

    @property
    def name(self) -> str:
        return "prior_cov" if self.precision is None else "prior_precision"

    @property
    def spread(self) -> Array:
        """Whichever was given, or a variance of 1."""
        given = self.cov if self.precision is None else self.precision
        return jnp.ones((), self.mean.dtype) if given is None else given

    def check_size(self, size: int, advice: str = "") -> None:
        """Raise unless this is a prior for `size` parameters."""
        given = self.cov if self.precision is None else self.precision
        shapes = (), (size,), (size, size)
        if self.mean.shape not in shapes[:2] or (given is not None and given.shape not in shapes):
            raise ValueError(
                f"prior_mean must be a number or have shape ({size},), and {self.name} may also "
                f"have shape ({size}, {size}), but they have the shapes {self.mean.shape} and "
                f"{self.spread.shape}.{advice}"
            )

    def checks(self) -> dict[Fault, Array]:
        checks, spread = {_BAD_MEAN: ~jnp.all(jnp.isfinite(self.mean))}, self.spread
        if spread.ndim == 2:
            return checks | semidefinite_checks(self.name, spread)
        advice = "For a flat prior, give a prior_precision of 0."
        unbounded = Fault(Status.NON_FINITE, f"{self.name} holds NaN or infinity. {advice}")
        negative = Fault(Status.NOT_POSITIVE_DEFINITE, f"{self.name} must not be negative.")
        return checks | {unbounded: ~jnp.all(jnp.isfinite(spread)), negative: jnp.any(spread < 0)}

    def standard(self, size: int) -> Standard:
        """The standard form, for `size` parameters."""
        mean, spread = jnp.broadcast_to(self.mean, size), self.spread
        if spread.ndim < 2:
            spread = jnp.broadcast_to(spread, size)
            if self.precision is None:
                return Standard.proper(mean, jnp.diag(safe_sqrt(spread)))
            flat = spread == 0
            root = lax.rsqrt(jnp.where(flat, 1, spread))
            return Standard(mean, jnp.diag(root), flat, jnp.diag(jnp.where(flat, spread, 1)))
        spread = (spread + spread.T) / 2
        axes, resolved = inverse_root(lax.stop_gradient(spread), 0, 4 * eps(spread, 0.5))
        root = following(jnp.where(resolved, axes, 0), spread)
        if self.precision is None:
            return Standard.proper(mean, spread @ root)
        root = jnp.where(resolved, root, axes / diagonal(axes))
        exact = jnp.diag(resolved).astype(root.dtype)
        return Standard(mean, root, ~resolved, attach(_congruence, exact, root, spread))


def _congruence(root: Array, matrix: Array) -> Array:
    return root.T @ matrix @ root
