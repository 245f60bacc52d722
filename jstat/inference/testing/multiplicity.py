"""P-values adjusted for the number of tests."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, check_choice, check_vector
from jstat.core.result import Value, deliver
from jstat.core.status import Fault, Status
from jstat.inference.estimate import Found, evaluate
from jstat.inference.order import count_below, sort

_OUT_OF_RANGE = Fault(Status.INVALID_INPUT, "pvalues has an entry outside [0, 1]. Give p-values.")


def adjust_pvalues(pvalues: ArrayLike, *, method: str = "holm", check: bool = True) -> Array:
    """Adjust a family of m p-values, so that each can be compared with the size of the whole.

    With p₍₁₎ ≤ … ≤ p₍ₘ₎, Holm's is the largest (m + 1 − j) p₍ⱼ₎ over j ≤ i, Benjamini and
    Hochberg's the least m p₍ⱼ₎ / j over j ≥ i, and Bonferroni's m p. None exceeds 1. As in R, a
    NaN, such as that of a failed test, stays NaN and does not count toward m. It is differentiable.

    Args:
        pvalues: The family, `(m,)`.
        method: `"holm"` or `"bonferroni"` to bound the chance of any false rejection, or
            `"benjamini-hochberg"` to bound their expected share of the rejections.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise it gives NaN.

    Raises:
        FitError: With status `INVALID_INPUT`.

    >>> from jstat import inference
    >>> print(inference.adjust_pvalues([0.01, 0.04, 0.03]))
    [0.03 0.06 0.06]
    """
    check_choice("method", method, ("holm", "benjamini-hochberg", "bonferroni"))
    (pvalues,) = as_floats(pvalues=pvalues)
    check_vector("pvalues", pvalues)
    return deliver(_adjust(pvalues, method), check).value


@compiled(static_argnums=(1,))
def _adjust(pvalues: Array, method: str) -> Value:
    def formula(pvalues: Array) -> Found:
        missing = jnp.isnan(pvalues)
        m = jnp.sum(~missing).astype(pvalues.dtype)
        # This sorts a missing entry last, and above 1 it can lower no other.
        p = jnp.where(missing, jnp.inf, pvalues)
        if method == "bonferroni":
            adjusted = m * p
        else:
            ordered, rank = sort(p), jnp.arange(1, len(p) + 1, dtype=p.dtype)
            if method == "holm":
                stepped = lax.cummax(jnp.maximum(m + 1 - rank, 1) * ordered)
            else:
                stepped = lax.cummin(m / rank * ordered, reverse=True)
            adjusted = stepped[count_below(ordered, p)]
        value = jnp.where(missing, jnp.nan, jnp.where(adjusted > 1, 1, adjusted))
        return {_OUT_OF_RANGE: jnp.any((pvalues < 0) | (pvalues > 1))}, {"value": value}

    return Value(**evaluate(formula, pvalues))
