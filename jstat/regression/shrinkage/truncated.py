"""Least squares of least norm, and on the leading singular vectors alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.linalg.basis import Frame
from jstat.linalg.cholesky import plain_inverse_root
from jstat.linalg.singular import Singular
from jstat.regression.data import Data
from jstat.regression.shrinkage.fit import ShrinkageFit, shrinkage_fields
from jstat.regression.shrinkage.rows import Rows, Scales, Shrunk, pinned

_BAD_RANK = Fault(Status.INVALID_INPUT, "rank must be a whole number, 0 or more.")
_BAD_TOLERANCE = Fault(Status.INVALID_INPUT, "tolerance must be at least 0, and below 1.")
_TOO_HIGH = Fault(
    Status.RANK_DEFICIENT,
    "The cut keeps singular values that X lacks, or that are rounding error. Lower rank, raise "
    "tolerance, or give neither.",
)
_TIED = Fault(
    Status.DEGENERATE,
    "The cut falls between equal singular values, so the fit is not unique. Keep all of them or "
    "none, by another rank or tolerance.",
)


class TruncatedFit(ShrinkageFit):
    """A regression on some singular vectors.

    Attributes:
        rank: How many were kept. The intercept is not among them.
    """

    rank: Array

    def _title(self) -> str:
        return "Truncated-SVD regression"

    def _setting(self) -> str:
        return f"rank {self.rank}"


def truncated_svd(
    X: ArrayLike,
    y: ArrayLike,
    *,
    rank: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    check: bool = True,
) -> TruncatedFit:
    """θ = Σ vᵢ (uᵢᵀy) / dᵢ over the largest singular values dᵢ of the weighted X.

    By default it keeps all that stand clear of rounding, which gives the least-squares solution of
    least norm, X⁺y. With an intercept X is centred first, so a `rank` gives principal-component
    regression. The criteria hold the vectors fixed. The fit is differentiable, to third order and
    at a fixed rank, in the data and the weights, even at ties on either side of the cut.

    Args:
        X: The regressors, `(n, p)`. It may be collinear or wide. Its columns' scales matter.
        y: The response, `(n,)`.
        rank: How many singular values to keep. It may be traced.
        tolerance: In place of `rank`, keep those above this multiple of the largest, as NumPy's
            `rcond` does. The default is eps^0.8: 3e-13, or 3e-6 in float32.
        intercept: As for `ridge`, like the remaining options.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` if a kept value is
            rounding error, or `DEGENERATE` if the cut splits a tie.

    >>> from jstat import regression
    >>> fit = regression.truncated_svd([[1, 1], [2, 2]], [2, 4], intercept=False)
    >>> print(fit.params.round(4), fit.rank)
    [1. 1.] 1
    """
    if rank is not None and tolerance is not None:
        raise ValueError("Give rank or tolerance, not both.")
    vectors: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights}
    data = Data.of(X, y, intercept=intercept, aliased="fail", sigma=sigma, **vectors)
    if data.X.shape[1] == 0:
        raise ValueError("X has no columns. Give at least one.")
    if rank is not None:
        cut = {"rank": rank}
    else:
        cut = {"tolerance": eps(data.X, 0.8) if tolerance is None else tolerance}
    cut = dict(zip(cut, as_numbers(data.X.dtype, **cut), strict=True))
    return deliver(_truncated(data, cut), check)


class _Constants(NamedTuple):
    scales: Scales
    singular: Singular
    kept: Array
    means: Array


@compiled()
def _truncated(data: Data, cut: dict[str, Array]) -> TruncatedFit:
    diagnosis, fields, constants = estimate(_solve, _formula, data, cut)
    rank = jnp.where(diagnosis.ok, jnp.sum(constants.kept, dtype=jnp.int32), -1)
    return TruncatedFit(diagnosis, **fields, has_intercept=data.intercept, rank=rank)


def _sizes(scales: Scales) -> Array:
    """What takes the rows of Z to those of X, all in the unit of the largest."""
    return jnp.min(scales.units.scale) / scales.units.scale


def _columns(rows: Rows) -> tuple[Array, Array]:
    """The centred columns in one unit, `(p, n)`, and their means."""
    return rows.centered(rows.Z[rows.first :] * _sizes(rows.scales)[:, None])


def _solve(data: Data, cut: dict[str, Array]) -> Solved:
    rows = Rows.of(data)
    (columns, means), roots = _columns(rows), jnp.sqrt(rows.weights)
    singular = Singular.of((columns * roots).T, rows.centered(rows.y)[0] * roots)
    d, checks = singular.values, data.value_checks(rows.design)
    # A column's rounding error follows its size before centring.
    offsets = jnp.abs(rows.scales.units.offsets[rows.first :]) * _sizes(rows.scales)
    real = d > 4 * eps(d) * (offsets @ jnp.abs(singular.vectors))
    if "rank" in cut:
        rank = cut["rank"]
        kept = jnp.arange(len(d)) < rank
        checks[_BAD_RANK] = ~((rank >= 0) & (rank == jnp.floor(rank)))
        checks[_TOO_HIGH] = (rank > len(d)) | jnp.any(kept & ~(real & (d > eps(d, 0.9) * d[0])))
    else:
        kept = real & (d > cut["tolerance"] * d[0])
        checks[_BAD_TOLERANCE] = ~((cut["tolerance"] >= 0) & (cut["tolerance"] < 1))
        checks[_TOO_HIGH] = jnp.any(kept & (d <= 4 * eps(d) * d[0]))
    checks[_TIED] = singular.splits_a_tie(kept)

    axes = singular.vectors * (kept / jnp.where(kept, d, 1))
    found = _solution(rows, means, axes, kept * singular.effects, (singular.vectors * d * kept).T)
    last, fields = shrinkage_fields(data, rows.scales, found, gives_bias=False)
    return Solved(diagnose(checks | last), fields, _Constants(rows.scales, singular, kept, means))


def _solution(rows: Rows, means: Array, axes: Array, effects: Array, loadings: Array) -> Shrunk:
    """From `axes` that make the centred columns orthonormal, and y and the columns along them."""
    columns, (y, level) = _columns(rows)[0], rows.centered(rows.y)
    sizes, total = _sizes(rows.scales), jnp.sum(rows.weights)
    reach = jnp.sum((axes.T @ columns) ** 2, axis=0) + rows.first / total
    totals = rows.totals(y - (axes @ effects) @ columns, reach)
    root, loadings = sizes[:, None] * axes, loadings / sizes
    if rows.first:
        unit = jnp.sqrt(total)
        root = jnp.pad(root, (1, 0)).at[0].set(jnp.append(1 / unit, -means @ axes))
        loadings = jnp.pad(loadings, (1, 0)).at[0].set(unit * jnp.append(1, means / sizes))
        effects = jnp.append(unit * level, effects)
    return Shrunk(root @ effects, root, jnp.eye(len(effects), dtype=y.dtype), loadings, totals)


def _products(rows: Rows, singular: Singular, means: Array) -> Callable[[Array], Array]:
    """What multiplies by the weighted products of the centred columns, as they move."""
    V, first, weights = singular.vectors, rows.first, rows.weights
    if len(V) > len(weights):
        columns = _columns(rows)[0]
        return lambda basis: columns @ (weights * (basis.T @ columns)).T
    # On the singular vectors their value is known, and their derivatives take one pass over X.
    axes = jnp.pad(_sizes(rows.scales)[:, None] * V, (first, 0))
    frame = Frame(rows.scales.units, axes, jnp.pad(singular.values == 0, (first, 0)))
    moved = frame.products(rows.data.X, weights)[first:, first:]
    shift = jnp.sum(weights) * jnp.outer(means @ V, means @ V)
    products = pinned(jnp.diag(singular.values**2), moved - shift)
    return lambda basis: V @ (products @ (V.T @ basis))


def _formula(data: Data, constants: _Constants) -> dict[str, Any]:
    scales, singular, kept, means = constants
    rows = Rows.on(scales, data)

    def weighted_sums(values: Array) -> Array:
        return rows.design.cross(rows.weights * values)[rows.first :] * _sizes(scales)

    if rows.first:
        means = pinned(means, weighted_sums(jnp.ones_like(rows.y) / jnp.sum(rows.weights)))
    times = _products(rows, singular, means)
    axes = singular.subspace(kept, times) / jnp.where(kept, singular.values, 1)
    axes @= plain_inverse_root(pinned(jnp.eye(len(kept), dtype=axes.dtype), axes.T @ times(axes)))
    effects = pinned(kept * singular.effects, weighted_sums(rows.centered(rows.y)[0]) @ axes)
    found = _solution(rows, means, axes, effects, times(axes).T)
    return shrinkage_fields(data, scales, found, gives_bias=False)[1]
