"""Information as the data show it."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import Value, deliver
from jstat.core.status import Fault, Status
from jstat.inference.estimate import Found, evaluate
from jstat.inference.fitting.likelihood import Likelihood

_IMPOSSIBLE = Fault(
    Status.INVALID_INPUT,
    "The log-likelihood or its derivatives are not finite at params. Check that y lies in the "
    "law's support, and that params gives valid parameters.",
)


def observed_information(
    model: Callable[[Any], Any],
    y: ArrayLike,
    params: Any,
    *,
    outer: bool = False,
    check: bool = True,
    **options: Any,
) -> Array:
    """Minus the Hessian of the log-likelihood at `params`, or the outer product of its scores.

    It is differentiable in the data, in `params` and in any array that `model` closes over.

    Args:
        model: As for `jstat.mle`.
        y: The data.
        params: The k parameters, as any pytree.
        outer: Whether to return Σ s sᵀ over the scores of the rows.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise the matrix is NaN.
        **options: `freq_weights`, `censored` and `until`, as for `mle`.

    Returns:
        A `(k, k)` matrix, in the order of `jax.flatten_util.ravel_pytree`.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> import jstat
    >>> print(jstat.inference.observed_information(jstat.dist.Poisson, [1, 5], 2.0))
    [[1.5]]
    """
    limits = dict.fromkeys(("lower", "upper", "fixed"))
    likelihood = Likelihood.of(model, y, params, name="params", **limits, **options)
    if outer:
        likelihood.need_rows("outer=True")
    return deliver(_observed(likelihood, bool(outer)), check).value


@compiled(static_argnums=(1,))
def _observed(likelihood: Likelihood, outer: bool) -> Value:
    def formula(likelihood: Likelihood) -> Found:
        x, form = likelihood.start, likelihood.meat if outer else likelihood.hessian
        matrix = form(x, jnp.eye(len(x), dtype=x.dtype))
        finite = jnp.isfinite(likelihood.total(x)) & jnp.all(jnp.isfinite(matrix))
        return likelihood.checks("params") | {_IMPOSSIBLE: ~finite}, {"value": matrix}

    return Value(**evaluate(formula, likelihood))
