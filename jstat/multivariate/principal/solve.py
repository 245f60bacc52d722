"""Principal components of rows of data."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved
from jstat.inference.faults import non_finite
from jstat.inference.sample import rounding
from jstat.linalg import principal
from jstat.linalg.cholesky import diagonal
from jstat.linalg.design import Design, Units, usable
from jstat.linalg.products import gram, sums
from jstat.linalg.spectrum import Spectrum
from jstat.multivariate.axes import NO_VARIANCE, leading, signs
from jstat.multivariate.data import OUT_OF_RANGE, Rows

CONSTANT = Fault(
    Status.RANK_DEFICIENT,
    "column {index} of X is constant, so it cannot be scaled. Remove it, or pass scale=False.",
)


class _Columns(NamedTuple):
    """The columns z in standard `units`, and the u = (z − mean) · stretch that are analysed.

    Attributes:
        mean: That of z, which is rounding error.
        squares: The variance of z, with divisor n.
        stretch: It brings the largest variance of u to about 1.
        size: The unit of u, in those of the data.
    """

    units: Units
    mean: Array
    squares: Array
    stretch: Array
    size: Array

    @classmethod
    def of(cls, units: Units, mean: Array, squares: Array, scale: bool) -> "_Columns":
        if scale:
            return cls(units, mean, squares, lax.rsqrt(squares), jnp.ones_like(mean[0]))
        size = power_of_two(lax.stop_gradient(jnp.max(jnp.sqrt(squares) / units.scale)))
        return cls(units, mean, squares, 1 / (units.scale * size), size)


def solve(k: int, scale: bool, data: Rows) -> Solved:
    """The first k components, by the way that suits the shape of the data."""
    design, (n, p) = Design.of(data.matrix, data.shares, **data.layout), data.matrix.shape
    if n > p and not principal.iterates(n, p, k):
        columns, spectrum = _in_blocks(design, k, scale)
    else:
        columns, centred = _centre(data, design.units, scale, sums)
        spectrum = principal.of_rows(centred * jnp.sqrt(data.shares)[:, None], k)
    values, vectors = spectrum.values[:k], spectrum.vectors[:, :k]
    fields = _fields(data, columns, scale, values, vectors)

    # In standard units an entry is rounded by about eps, however little its column varies.
    noise = rounding(columns.stretch) @ jnp.abs(vectors) + eps(values, 0.75) * jnp.sqrt(values[0])
    checks = data.checks() | {non_finite("column {index} of X"): jnp.isnan(design.units.scale)}
    if scale:
        checks[CONSTANT] = columns.squares <= (4 * eps(values)) ** 2
    checks[NO_VARIANCE] = ~(values > noise**2)
    checks[OUT_OF_RANGE] = ~((fields["variances"][-1] > 0) & (fields["total_variance"] < jnp.inf))
    return Solved(diagnose(checks), fields, (design.units, spectrum))


def formula(k: int, scale: bool, data: Rows, found: tuple[Units, Spectrum]) -> dict[str, Any]:
    """The same fields, as smooth functions of the data."""
    units, spectrum = found
    columns, centred = _centre(data, units, scale, lambda terms: [t.sum(axis=0) for t in terms])
    return _fields(data, columns, scale, *leading(spectrum, k, _times, centred, data.shares))


def _times(vectors: Array, centred: Array, shares: Array) -> Array:
    return ((centred @ vectors).T * shares @ centred).T


def _centre(
    data: Rows, units: Units, scale: bool, add_up: Callable[[list[Array]], list[Array]]
) -> tuple[_Columns, Array]:
    z, shares = (data.matrix - units.center) * units.scale, data.shares[:, None]
    z = usable(shares, z) if units.has_absent_rows else z
    mean, square = add_up([shares * z, shares * z * z])
    columns = _Columns.of(units, mean, jnp.maximum(square - mean**2, 0), scale)
    return columns, (z - mean) * columns.stretch


def _in_blocks(design: Design, k: int, scale: bool) -> tuple[_Columns, Spectrum]:
    """For tall data, which are never centred whole."""
    moments = design.sum(gram)
    mean = moments[0, 1:]
    cov = moments[1:, 1:] - jnp.outer(mean, mean)
    columns = _Columns.of(design.units, mean, jnp.maximum(diagonal(cov), 0), scale)

    def products(axes: Array) -> Array:
        axes = axes.T * columns.stretch
        basis = jnp.column_stack([-axes @ mean, axes])
        return design.sum(functools.partial(_turned_gram, basis))

    first = cov * columns.stretch * columns.stretch[:, None]
    return columns, principal.of_products(first, products, k)


def _turned_gram(basis: Array, Z: Array, weights: Array) -> Array:
    return gram(basis @ Z, weights)


def _fields(
    data: Rows, columns: _Columns, scale: bool, values: Array, vectors: Array
) -> dict[str, Array]:
    (units, mean, squares, stretch, size), unbiased = columns, data.nobs / (data.nobs - 1)
    factor = size if scale else size * unbiased
    return {
        "variances": values * factor * size,
        "total_variance": jnp.sum(squares * stretch * stretch) * factor * size,
        "components": (vectors * signs(vectors)).T,
        "mean": units.center + mean / units.scale,
        "scale": jnp.sqrt(squares * unbiased) / units.scale if scale else jnp.ones_like(mean),
        "nobs": data.nobs,
    }
