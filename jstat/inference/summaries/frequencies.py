"""The empirical distribution function and the histogram."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_options, check_vector
from jstat.core.result import Value, deliver
from jstat.core.status import Fault, Status
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import row_checks
from jstat.inference.order import argsort, count_below, frequencies
from jstat.special.elementary import divide

_BAD_EDGES = Fault(
    Status.INVALID_INPUT, "edges must increase strictly. Sort them, and remove repeats."
)


def ecdf(
    x: ArrayLike, at: ArrayLike, *, freq_weights: ArrayLike | None = None, check: bool = True
) -> Array:
    """The share of `x` that is at most each point of `at`.

    It is differentiable in `freq_weights`. Its derivative in `x` and `at` is zero.

    Args:
        x: The data, `(n,)`.
        at: The points, of any shape, which the result has too. A NaN gives NaN.
        freq_weights: How often each value occurs, `(n,)`. One with weight 0 may be NaN.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise it gives NaN.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> from jstat import inference
    >>> print(inference.ecdf([1, 2, 3, 4, 5], [0, 3, 3.5]))
    [0.  0.6 0.6]
    """
    if type(at) is float:  # a Python number takes the dtype of the data
        x, at = as_options(x=x, at=at)
    x, at, freq_weights = as_floats(x=x, at=at, freq_weights=freq_weights)
    check_vector("x", x, freq_weights)
    return deliver(_ecdf(x, at, freq_weights), check).value


@compiled()
def _ecdf(x: Array, at: Array, freq_weights: Array | None) -> Value:
    def formula(x: Array, at: Array, freq_weights: Array | None) -> Found:
        points = jnp.where(jnp.isnan(at), jnp.inf, at).ravel()
        order = argsort(points)
        totals = jnp.cumsum(_bin_totals(x, points[order], freq_weights)).astype(x.dtype)
        shares = jnp.zeros_like(points).at[order].set(totals[:-1] / totals[-1]).reshape(at.shape)
        return row_checks(freq_weights, x=x), {"value": jnp.where(jnp.isnan(at), jnp.nan, shares)}

    return Value(**evaluate(formula, x, at, freq_weights))


def histogram(
    x: ArrayLike,
    edges: ArrayLike,
    *,
    density: bool = False,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Array:
    """The share of `x` in each bin (edgeᵢ, edgeᵢ₊₁], `(k,)`.

    Bins are closed on the right, and the first on the left too, as in R. NumPy's are closed on the
    left. Values outside the edges count toward the total, so the shares may sum to less than 1.
    It is differentiable in `freq_weights`. Its derivative in `x` is zero.

    Args:
        x: The data, `(n,)`.
        edges: Increasing edges, `(k + 1,)`. The outer ones may be infinite.
        density: Whether to divide each share by the width of its bin.
        freq_weights: How often each value occurs, `(n,)`. One with weight 0 may be NaN.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise it gives NaN.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> from jstat import inference
    >>> print(inference.histogram([1, 2, 3, 4, 5], [1, 3, 5]))
    [0.6 0.4]
    """
    x, edges, freq_weights = as_floats(x=x, edges=edges, freq_weights=freq_weights)
    check_vector("x", x, freq_weights)
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(
            f"edges must be a vector of two or more, but has shape {edges.shape}. "
            "For k equal bins, use jnp.linspace(x.min(), x.max(), k + 1)."
        )
    return deliver(_histogram(x, edges, freq_weights, bool(density)), check).value


@compiled(static_argnums=(3,))
def _histogram(x: Array, edges: Array, freq_weights: Array | None, density: bool) -> Value:
    def formula(x: Array, edges: Array, freq_weights: Array | None) -> Found:
        totals = _bin_totals(jnp.where(x == edges[0], edges[1], x), edges, freq_weights)
        shares = totals[1:-1].astype(x.dtype) / jnp.sum(totals).astype(x.dtype)
        checks = row_checks(freq_weights, x=x) | {_BAD_EDGES: ~jnp.all(edges[1:] > edges[:-1])}
        return checks, {"value": divide(shares, jnp.diff(edges)) if density else shares}

    return Value(**evaluate(formula, x, edges, freq_weights))


def _bin_totals(x: Array, edges: Array, freq_weights: Array | None) -> Array:
    """The weight up to the first of k sorted edges, between each two, and past the last."""
    bins = count_below(edges, x)
    # Integers keep counting where float32 stops, at 2²⁴.
    weights = jnp.ones_like(bins) if freq_weights is None else frequencies(x, freq_weights)
    return jnp.zeros(len(edges) + 1, weights.dtype).at[bins].add(weights)
