"""Estimates that minimize a loss of the user's own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numeric, as_params
from jstat.core.program import trace
from jstat.core.result import deliver
from jstat.core.tables import number
from jstat.inference.fitting.extremum import extremum
from jstat.inference.fitting.limits import Limited, Limits
from jstat.inference.fitting.objective import Objective, as_row_weights
from jstat.inference.sandwich import Sandwich
from jstat.optim.driver import check_solver


class MEstimates(Limited):
    """The minimum of a loss.

    Attributes:
        loss: The weighted sum of the rows' losses there.
        nobs: The number of rows, counting frequency weights.
    """

    loss: Array
    nobs: Array

    def _title(self) -> str:
        return "M-estimate"

    def _heading(self) -> str:
        return f"{self._title()}: {self.nobs:,.10g} observations"

    def _footer(self) -> list[str]:
        return [f"loss {number(self.loss)}"]


def m_estimate(
    loss: Callable[..., Array],
    data: Any,
    init: Any,
    *,
    freq_weights: ArrayLike | None = None,
    lower: Any = None,
    upper: Any = None,
    fixed: Any = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 200,
    check: bool = True,
) -> MEstimates:
    """Minimize Σ `loss(params, data)`, with the sandwich covariance H⁻¹ (Σ s sᵀ) H⁻¹.

    H is the Hessian of the sum and s the gradient of one row's loss, so by default the rows must
    be independent, and the units of the loss do not matter. The loss needs a continuous slope, as
    Huber's has. The result is differentiable as that of `jstat.mle` is.

    Args:
        loss: Maps the parameters and the data to the loss of each row, `(n,)`.
        data: An array with n rows, or a tuple of them, which is unpacked into `loss`'s arguments.
        init: The starting parameters, as any pytree. A list of numbers becomes an array.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        lower: The least value of each parameter, as for `jstat.mle`.
        upper: The greatest value of each.
        fixed: The values of those that are not to be estimated.
        cov: `"HC0"`, the default without clusters, or another sandwich of `jstat.mle`.
        clusters: As for `jstat.ols`.
        lags: As for `jstat.ols`.
        optimizer: An optax optimizer to use in place of Newton's method.
        max_steps: The most evaluations of the loss.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the statuses of `jstat.mle`.

    >>> import optax, jstat
    >>> huber = lambda center, y: optax.huber_loss(y - center, delta=1.5)
    >>> print(f"{jstat.inference.m_estimate(huber, [1, 2, 2, 3, 40], 0.0).params:.3f}")
    2.375
    """
    check_solver(optimizer, max_steps)
    arrays = tuple(
        as_numeric("data", v, real=False) for v in (data if isinstance(data, tuple) else (data,))
    )
    rows = {array.shape[:1] for array in arrays}
    if len(rows) != 1 or not all(array.ndim and array.size for array in arrays):
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(
            f"data must be arrays with the same, positive number of rows, not {shapes}."
        )
    init = as_params("init", init, *arrays)
    program = trace(lambda params, arrays: (jnp.asarray(loss(params, *arrays)),), init, arrays)
    shape = jax.tree.leaves(program.code.output)[0].shape
    if shape not in rows:
        raise ValueError(
            f"loss must return one value for each row, so shape {rows.pop()}, not {shape}."
        )
    weights = as_row_weights(freq_weights, shape, shape)
    objective = Objective(program, arrays, weights, init, Limits.of(init, lower, upper, fixed))
    sandwich = Sandwich.of("HC0" if cov is clusters is None else cov, clusters, lags, shape[0])
    if sandwich is None:
        raise ValueError('cov cannot be "classical" for a loss that is not a likelihood. Use mle.')
    return deliver(_m_estimate(objective, max_steps, optimizer, sandwich), check)


@compiled(static_argnums=(2,))
def _m_estimate(
    objective: Objective, max_steps: Array, optimizer: Any, sandwich: Sandwich
) -> MEstimates:
    fields, value = extremum(objective, max_steps, optimizer, sandwich)
    return MEstimates(**fields, loss=value, nobs=objective.nobs())
