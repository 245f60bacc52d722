"""The rows of a support vector machine, in the form in which its model is Ka + Zᵀθ."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import power_of_two
from jstat.kernels import Kernel
from jstat.linalg.design import Design, Units
from jstat.optim.box import Box
from jstat.optim.quadratic import pick
from jstat.regression.labelled import Labelled


class Space(NamedTuple):
    """A linear model on few columns is all Z, with a penalty J. For any other, Z is only ones.

    Attributes:
        X: The rows. Under the linear kernel they are centred, and have `units`.
    """

    X: Array
    kernel: Kernel | None
    Z: Array
    J: Array
    units: Units | None

    @staticmethod
    def measure(data: Labelled) -> Units:
        """The centres of the columns, and the powers of two that bring their spreads near 1."""
        shares = data.counts() / jnp.sum(data.counts())
        design = Design.of(data.cleaned(), shares, intercept=True, has_absent_rows=False)
        scale = design.units.scale / power_of_two(design.deviations()[1:])
        return Units(design.units.center, scale, True, False)

    @classmethod
    def of(cls, data: Labelled, kernel: Kernel, units: Units | None) -> Self:
        X, counts = data.cleaned(), data.counts()
        if units is not None and X.shape[1] < len(X):
            return cls(
                X, None, units.standardize(X, counts), jnp.pad(units.scale**2, (1, 0)), units
            )
        X = X if units is None else X - units.center
        return cls(X, kernel, jnp.ones_like(counts)[None], jnp.zeros(1, X.dtype), units)

    def box(self, index: Array | None, target: Array, balance: Array, bounds: Array) -> Box:
        """The problem in some of the rows. Their `target` and `bounds` have been picked already."""
        rows = pick(self.X, index)
        K = None if self.kernel is None else self.kernel.matrix(rows, rows)
        return Box(K, pick(self.Z, index, axis=1), self.J, target, balance, *bounds)

    def expansion(self, index: Array | None, a: Array) -> Array | float:
        """Ka, in some of the rows."""
        return 0 if self.kernel is None else self.kernel.times(pick(self.X, index), self.X, a)

    def lengths(self) -> Array:
        """√k(x, x) for each row, or with no kernel, about the spread of the narrowest column."""
        if self.kernel is None:
            return lax.rsqrt(jnp.max(self.J))[None]
        return jnp.sqrt(jnp.abs(self.kernel.diagonal(self.X)))

    def model(self, a: Array, theta: Array) -> dict[str, Any]:
        """`intercept`, and under the linear kernel `coef`, in the user's units."""
        if self.units is None:
            return {"intercept": theta[0], "coef": None}
        coef = theta[1:] * self.units.scale if self.kernel is None else a @ self.X
        return {"intercept": theta[0] - coef @ self.units.center, "coef": coef}
