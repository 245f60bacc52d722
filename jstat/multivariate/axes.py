"""Leading eigenvectors as smooth functions of their matrix, and the rule that fixes their signs."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.core.status import Fault, Status
from jstat.linalg import principal
from jstat.linalg.spectrum import Spectrum, pair_residuals
from jstat.optim.implicit import implicit

NO_VARIANCE = Fault(
    Status.RANK_DEFICIENT,
    "k is above the rank that the data allow: the variance of component {index} (from 0) is zero, "
    "or lost in rounding. Lower k, bring the columns to like scales, or use float64.",
)


def leading(
    spectrum: Spectrum, k: int, times: Callable[..., Array], *args: Any
) -> tuple[Array, Array]:
    """The first k values and vectors, moving as the matrix in `times(V, *args)` = AV does.

    `times` must close over no traced value.
    """
    pairs = jnp.vstack([spectrum.vectors[:, :k], spectrum.values[:k]])
    pairs = implicit(functools.partial(_condition, times), pairs, spectrum, *args)
    return pairs[-1], pairs[:-1]


def leading_of(spectrum: Spectrum, k: int, matrix: Array) -> tuple[Array, Array]:
    """`leading`, for a matrix that is at hand."""
    return leading(spectrum, k, lambda V, matrix: matrix @ V, matrix)


def of_covariance(matrix: Array, k: int) -> tuple[dict[Fault, Array], Array, Array]:
    """The check that a covariance has k components, and their values and vectors."""
    unit = power_of_two(lax.stop_gradient(jnp.max(jnp.abs(matrix))))
    spectrum = principal.of_matrix(lax.stop_gradient(matrix / unit), k)
    values, vectors = leading_of(spectrum, k, matrix / unit)
    return {NO_VARIANCE: values <= eps(matrix, 2 / 3) * values[0]}, values * unit, vectors


def signs(columns: Array) -> Array:
    """The ±1 that makes the largest entry of each column positive.

    Among entries of one size to within rounding, the first decides.
    """
    sizes = jnp.abs(lax.stop_gradient(columns))
    first = jnp.argmax(sizes >= (1 - eps(sizes, 0.5)) * jnp.max(sizes, axis=0), axis=0)
    negative = (jnp.arange(len(columns))[:, None] == first) & (columns < 0)
    return 1 - 2 * jnp.any(negative, axis=0).astype(columns.dtype)


def _condition(times: Callable[..., Array], pairs: Array, *args: Any) -> Array:
    return pair_residuals(pairs, times(pairs[:-1], *args))
