"""The triangular factor of the variables' covariance, found without forming that from the rows."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.inference.faults import non_finite
from jstat.linalg.basis import Frame
from jstat.linalg.cholesky import moving_root, unit_scale, with_derivatives
from jstat.linalg.factor import Factor, factor_of
from jstat.multivariate.data import Covariance, Variables


class Triangle(NamedTuple):
    """R with RᵀR the covariance, by divisor n − 1, of p variables x / `unit`. It is smooth.

    Attributes:
        factor: R, upper triangular. The row of an aliased variable is 0.
        mean: `(p,)`.
        unit: `(p,)`, a constant. It is NaN for a column that is not finite.
        aliased: Which variables are constant, or combinations of earlier ones.
        checks: What else can be wrong.
    """

    factor: Array
    mean: Array
    unit: Array
    aliased: Array
    checks: dict[Fault, Array]

    @staticmethod
    def frame(data: Variables, responses: int = 0) -> Frame | None:
        """The pass over the rows, which is not differentiated. See `factor` for `responses`."""
        if isinstance(data, Covariance):
            return None
        return Frame.of(data.matrix, data.shares, responses=responses, **data.layout)

    @classmethod
    def on(cls, frame: Frame | None, data: Variables) -> Self:
        if isinstance(data, Covariance):
            return cls._of_covariance(data)
        assert frame is not None
        products = frame.products(data.matrix, data.shares)
        whole, unit = frame.triangle(products, frame.change(products)), 1 / frame.units.scale
        factor = whole[1:, 1:] * jnp.sqrt(data.nobs / (data.nobs - 1))
        mean = frame.units.center + whole[0, 1:] * unit
        return cls(factor, mean, unit, frame.aliased[1:], data.checks())

    @classmethod
    def _of_covariance(cls, data: Covariance) -> Self:
        scale = lax.stop_gradient(unit_scale(data.matrix))
        correlation = data.symmetric * scale * scale[:, None]
        root, resolved = moving_root(correlation, 0, eps(scale, 0.4))
        factor = jnp.triu(root.T @ correlation)
        return cls(factor, jnp.zeros_like(scale), 1 / scale, ~resolved, data.checks())

    def finite(self, name: str, which: slice = slice(None)) -> dict[Fault, Array]:
        """The check on these columns, which the user knows by `name`."""
        return {non_finite(f"column {{index}} of {name}"): jnp.isnan(self.unit[which])}

    def root(self, p: int) -> Array:
        """T with T Tᵀ the inverse covariance of the first p variables."""
        return solve_triangular(self.factor[:p, :p], jnp.eye(p, dtype=self.factor.dtype))

    def last_set(self, m: int) -> Factor:
        """The factorization of the last m variables by themselves, which is a constant."""
        columns, offsets = lax.stop_gradient((self.factor[:, -m:], (self.mean / self.unit)[-m:]))
        return factor_of(columns.T @ columns, offsets**2, lambda T: (columns @ T).T @ (columns @ T))

    def last_root(self, found: Factor) -> Array:
        """`root` for those variables, from their `last_set`."""
        white = self.factor[:, -len(found.root) :] @ found.root
        return with_derivatives(found.root, white.T @ white)


def dependent(name: str) -> Fault:
    """The fault of variables whose covariance is singular."""
    return Fault(
        Status.RANK_DEFICIENT,
        f"column {{index}} of {name} is constant or a linear combination of earlier ones, so the "
        "covariance is singular. Remove it, or get more rows.",
    )
