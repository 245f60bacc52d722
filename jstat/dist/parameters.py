"""Small rules for the parameters of laws."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.inputs import float_dtype
from jstat.core.precision import eps
from jstat.special.elementary import divide, log1p_excess


def optional(**params: Any) -> dict[str, Any]:
    """Those of the optional `params` that were given."""
    return {name: value for name, value in params.items() if value is not None}


def positive(x: Array) -> Array:
    """Whether `x` is positive and finite."""
    return (x > 0) & (x < jnp.inf)


def nonnegative(x: Array) -> Array:
    """Whether `x` is finite and not negative."""
    return (x >= 0) & (x < jnp.inf)


def capped(size: Array) -> Array:
    """Degrees of freedom, capped where the law equals its limit to the last digit."""
    return jnp.minimum(size, eps(size, -2))


def leeway(values: Array, axis: int | tuple[int, ...]) -> Array:
    """Half the digits that `values` were given in, even if they have been widened since."""
    values, single = lax.stop_gradient(values), jnp.finfo(jnp.float32)
    narrow = lax.reduce_precision(values, jnp.finfo(values.dtype).nexp, single.nmant) == values
    return jnp.where(jnp.all(narrow, axis), float(single.eps) ** 0.5, eps(values, 0.5))


def divergence_term(p: Array, gap: Array, log_ratio: Array) -> Array:
    """p log(p / q) − p + q ≥ 0, from `gap` = q − p and that logarithm.

    This is `poisson_divergence` for probabilities that underflow, or are known better than 1 − p.
    """
    near = jnp.abs(gap) < p / 2
    share = divide(jnp.where(near, gap, 0), jnp.where(near, p, 1))
    return jnp.where(near, -p * log1p_excess(share), p * jnp.where(p > 0, log_ratio, 0) + gap)


def unmoved(*changes: Array) -> Array:
    """0 where all `changes` are 0, else NaN: the row of `whiten` for what must stay fixed."""
    return jnp.where(sum(jnp.abs(change) for change in changes) == 0, 0, jnp.nan)


def nan_unless(valid: Array, value: Array) -> Array:
    """`value` where `valid`. Elsewhere it is NaN, and so are its derivatives."""
    # A product alone is not enough: XLA takes False times NaN for 0.
    return (value + jnp.where(valid, 0, jnp.nan)) * jnp.where(valid, 1, jnp.nan)


def as_float(tree: Any) -> Any:
    """`tree` with leaves of one precision. Complex ones stay complex."""
    real = float_dtype(*jax.tree.leaves(tree))
    dtypes = {False: real, True: np.result_type(real, np.complex64)}
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtypes[jnp.iscomplexobj(leaf)]), tree)


def standardized(change: Array, variance: Array, rounded: bool = True) -> Array:
    """change / √variance, where a variable that is constant and stays so carries no information.

    A probability may round to 0 or 1 far out in a tail while its derivative does not. Beside the
    changes of the other elements that is negligible, unlike a change at the true edge of the range.
    A rate is not `rounded` so: it reaches 0 by underflow, and its derivative is then as small.
    """
    negligible = jnp.abs(change) <= eps(change, 0.5) * jnp.max(jnp.abs(change), initial=0)
    if not rounded:
        negligible = jnp.abs(change) <= jnp.finfo(change.dtype).tiny ** 0.5
    constant = (variance == 0) & negligible
    return jnp.where(constant, 0, divide(change, jnp.sqrt(jnp.where(constant, 1, variance))))
