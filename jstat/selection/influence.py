"""The effect of each row on a number that is computed from a fit."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import check_count
from jstat.core.precision import power_of_two
from jstat.core.program import Program, trace
from jstat.core.result import Result, deliver
from jstat.core.status import Diagnosis, Fault, Status
from jstat.core.tables import number, table
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import weight_checks
from jstat.linalg.design import usable
from jstat.selection.arguments import as_weighted_rows

_NO_VALUE = Fault(
    Status.NON_FINITE,
    "The number whose influence is wanted is NaN or infinite. Check the data, and call the "
    "estimator and `of` alone to find the cause.",
)
_NO_SLOPE = Fault(
    Status.NON_FINITE,
    "The derivative in freq_weights is NaN or infinite. The estimator and `of` must be smooth at "
    "these weights, and must mask any NaN before they multiply it by a weight.",
)


class Influence(Result):
    """How a number θ depends on each of n rows.

    Attributes:
        value: θ, from all the rows.
        effects: −∂θ/∂wᵢ, `(n,)`: to first order, θ without row i less θ with it. Of a repeated row
            one copy is deleted, and the effect of an absent row is 0.
        stderr: The infinitesimal-jackknife standard error of θ, √Σ wᵢ (effectᵢ − their mean)². For
            a regression coefficient it is the HC0 error.
    """

    value: Array
    effects: Array
    stderr: Array

    @property
    def ranking(self) -> Array:
        """The rows from the largest effect in size to the least, `(n,)`. All −1 after a failure."""
        return jnp.where(self.ok[..., None], jnp.argsort(-jnp.abs(self.effects)), -1)

    def summary(self, *, rows: int = 5) -> str:
        """The value, its error, and a table of the `rows` that matter most."""
        check_count("rows", rows)
        if outline := self._outline("Influence"):
            return outline
        heading = f"Influence on the value {number(self.value)}, std. error {number(self.stderr)}"
        top = np.asarray(self.ranking)[:rows]
        effects = np.asarray(self.effects)[top]
        if not effects.any():
            return f"{heading}\nNo row has an effect: the value has no slope in freq_weights."
        columns = {"effect of deleting": effects, "value without": float(self.value) + effects}
        return f"{heading}\n\n{table([f'row {i}' for i in top], columns)}"


def influence(
    estimator: Callable[..., Any],
    *data: ArrayLike,
    of: Callable[[Any], Any] | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Influence:
    """How θ = `of(estimator(*data, freq_weights=w))` would change without each row.

    One backward pass in w gives all n effects, for the time and memory of a few fits. They are
    first-order: in least squares, the exact change in a coefficient is the effect over 1 − the
    row's leverage. Confirm a large one by a refit with that row's weight lowered by 1.

    The result is differentiable in the data, the weights, and any array that the two functions
    close over. A repeated call compiles nothing, even with a new `lambda`.

    Args:
        estimator: Any function of the data that is differentiable in its keyword `freq_weights`.
            Bind other options by `functools.partial`.
        *data: Its arrays. Each has one row for each observation.
        of: Maps what the estimator returns to one number. It is not needed if that is a number.
        freq_weights: How often each row occurs, `(n,)`. The default is once.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status and cause of a failed fit, `INVALID_INPUT` for bad weights, or
            `NON_FINITE` if θ or its derivative is.

    >>> import jstat
    >>> x, y = [0, 1, 2, 3, 4], [1, 3, 2, 5, 9]
    >>> found = jstat.selection.influence(jstat.ols, x, y, of=lambda fit: fit.coef[0])
    >>> print(found.ranking[0], found.effects[4].round(2))
    4 -0.28
    """
    if not callable(estimator):
        raise ValueError(f"estimator must be a function, such as jstat.ols, not {estimator!r}.")
    if of is not None and not callable(of):
        raise ValueError(f"of must be a function of the fit, not {of!r}.")
    arrays, weights = as_weighted_rows(data, freq_weights)

    def measure(weights: Array, arrays: Sequence[Array]) -> tuple[Array, Diagnosis | None]:
        fit = estimator(*arrays, freq_weights=weights)
        # Any other failure, as of one fit among several, shows as a NaN in the number.
        single = isinstance(fit, Result) and not fit.status.ndim
        return _one_number(fit if of is None else of(fit)), fit.diagnosis if single else None

    return deliver(_influence(trace(measure, weights, arrays), weights, arrays), check)


def _one_number(value: Any) -> Array:
    is_array = isinstance(value, jax.Array)
    if not is_array or value.size != 1 or not jnp.issubdtype(value.dtype, jnp.floating):
        kind = f"{value.dtype} of shape {value.shape}" if is_array else type(value).__name__
        raise ValueError(
            "of must give one floating-point number that is computed from the fit, as "
            f"`lambda fit: fit.params[1]` does, but the result is {kind}."
        )
    return value.reshape(())


@compiled()
def _influence(measure: Program, weights: Array, arrays: Sequence[Array]) -> Influence:
    return Influence(**evaluate(_formula, measure, weights, arrays))


def _formula(measure: Program, weights: Array, arrays: Sequence[Array]) -> Found:
    (value, diagnosis), slopes = jax.value_and_grad(measure, has_aux=True)(weights, arrays)
    present = weights != 0
    size = power_of_two(jax.lax.stop_gradient(jnp.max(jnp.where(present, jnp.abs(slopes), 0))))
    # An absent row's slope stays if it can, for the derivative of the error in a weight of 0.
    scaled = usable(weights, slopes / size)
    # Only the centred part is sampling error: a p-value also moves with the sum of the weights.
    centred = scaled - weights @ scaled / jnp.sum(weights)
    checks = weight_checks(freq_weights=weights)
    if diagnosis is not None:
        for fault, failed in diagnosis.checks().items():
            checks.setdefault(fault, failed)
    checks[_NO_VALUE] = ~jnp.isfinite(value)
    checks[_NO_SLOPE] = jnp.any(present & ~jnp.isfinite(slopes))
    effects = jnp.where(present, -slopes, 0)
    stderr = size * safe_sqrt(weights @ centred**2)
    return checks, {"value": value, "effects": effects, "stderr": stderr}
