"""The data of a nonlinear regression, and its sum of squares."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import as_numeric, as_params, float_dtype
from jstat.core.precision import eps
from jstat.core.program import Program
from jstat.core.record import Record
from jstat.core.status import Fault
from jstat.inference.faults import row_checks, weight_checks
from jstat.inference.fitting.limits import Limits
from jstat.inference.fitting.objective import Objective
from jstat.regression.data import Data
from jstat.regression.noise import noise_checks
from jstat.regression.nonlinear.model import as_inputs, input_arrays, trace_mean


class Squares(Objective):
    """Half the weighted mean of squared residuals. Its terms are the residuals, f − y.

    Attributes:
        freq_weights: The product of both kinds of weight, over its sum. None if there are neither.
        unit: The unit in which the residuals are squared.
    """

    unit: Array | float

    def shares(self) -> Array:
        if self.freq_weights is not None:
            return self.freq_weights
        return jnp.full(self.shape, 1 / self.rows(), self.start.dtype)

    def prepared(self) -> Callable[[Array], Array]:
        return lambda x: self.shares() @ self.residuals(x) ** 2 / 2

    def outputs(self, params: Any, data: Any) -> Array:
        x, y = data
        return super().outputs(params, x) - y

    def residuals(self, x: Array) -> Array:
        """f − y, in `unit`s."""
        return self.terms(x) / self.unit

    def size(self) -> Array:
        """The size of y, and at least that below which its digits would underflow."""
        y = self.present()[1]
        return self.shares() @ jnp.abs(y) + jnp.finfo(y.dtype).tiny / eps(y)

    def data_checks(self) -> dict[Fault, Array]:
        x, y = self.data
        return row_checks(self.freq_weights, y=y, **input_arrays(x))


class Curve(Record):
    """The arguments of `nls`.

    Attributes:
        program: Maps the parameters and `x` to a tuple that holds the means.
        x: The inputs.
        rows: The response, the weights and the choice of covariance. Its X has no columns.
        init: The starting parameters.
        limits: Their range, if they have one.
    """

    program: Program
    x: Any
    rows: Data
    init: Any
    limits: Limits | None

    @classmethod
    def of(cls, f: Any, x: Any, y: Any, init: Any, limits: tuple[Any, ...], **options: Any) -> Self:
        """Convert and check the user's arguments, and trace `f`."""
        x, y = as_inputs(x), as_numeric("y", y)
        init = as_params("init", init, y, *jax.tree.leaves(x))
        dtype = float_dtype(*jax.tree.leaves(init))
        empty = np.empty((len(jax.tree.leaves(x)[0]), 0), dtype)
        rows = Data.of(empty, y, intercept=True, aliased="fail", **options)
        if rows.y.dtype != dtype:  # the weights are wider
            init = as_params("init", init, rows.y)
        x = as_inputs(x, rows.y.dtype)
        return cls(trace_mean(f, init, x), x, rows, init, Limits.of(init, *limits))

    def squares(self, unit: Array | float = 1) -> Squares:
        shares = self.rows.shares()[0] if self.rows.weighted else None
        return Squares(self.program, (self.x, self.rows.y), shares, self.init, self.limits, unit)

    def df_resid(self) -> Array:
        size = sum(leaf.size for leaf in jax.tree.leaves(self.init))
        fixed = 0 if self.limits is None else jnp.sum(self.limits.fixed, dtype=self.rows.y.dtype)
        return self.rows.nobs() - size + fixed

    def checks(self) -> dict[Fault, Array]:
        """The faults that show before any fitting."""
        rows = self.rows
        given = weight_checks(weights=rows.weights, freq_weights=rows.freq_weights)
        # The shares go by the name of freq_weights, but the user's own say what is wrong.
        rest = {k: v for k, v in self.squares().checks().items() if k not in given}
        return given | rest | noise_checks(rows.sigma, self.df_resid())
