"""Exponential families of any order on the sphere in three dimensions."""

import functools
import math
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.inputs import check_count
from jstat.core.rules import custom_jvp
from jstat.dist.angular import AngularGaussian
from jstat.dist.law import Shape
from jstat.dist.parameters import nan_unless
from jstat.dist.samplers.directions import harmonic_exponential
from jstat.dist.spherical import Spherical, agreed, as_unit, checked
from jstat.special.harmonics import curvature_bound, harmonics, on_grid
from jstat.special.quadrature import gauss_legendre, in_front
from jstat.special.sphere import dot, shares


@jax.tree_util.register_static
class _Count(int):
    """A number that is part of a law's structure, and is never traced."""


class SphericalExponential(Spherical):
    """The law on the sphere in R³ with density exp(βᵀT(x) − ψ(β)), for `coef` β `(..., ℓ² + 2ℓ)`.

    T lists the orthonormal real spherical harmonics of degrees l = 1 to ℓ, each with orders −l to
    l and no Condon-Shortley sign, so it starts with √(3 / 4π) (y, z, x). Degree 1 gives the von
    Mises-Fisher laws, and degree 2 the Fisher-Bingham laws.

    ψ is a sum over `nodes` latitudes and twice as many longitudes. If a coarser grid disagrees, the
    law counts as invalid and gives NaN. A peak of concentration κ needs about 4√κ nodes.
    Draws have no derivative in β.

    >>> from jstat import dist
    >>> law = dist.SphericalExponential([0, 2 * (4 * math.pi / 3) ** 0.5, 0])
    >>> print(f"{law.log_prob([0, 0, 1]):.6f}")
    -1.126244
    """

    coef: Array
    nodes: int
    _own_axes: ClassVar = {"coef": 1}
    _search_advice = (
        "The density may be too peaked for the law's grid, so raise its nodes. If the points are "
        "repeated, few, or all on one curve, there is no finite fit: lower the degree."
    )

    def __init__(self, coef: ArrayLike, *, nodes: int = 64) -> None:
        coef = self._operand("coef", coef)
        size = np.shape(coef)[-1] if np.ndim(coef) else 0
        degree = math.isqrt(size)
        if not size or size != degree * (degree + 2):
            raise ValueError(
                "coef must have ℓ² + 2ℓ entries on its last axis (3, 8, 15, …) for a degree ℓ, "
                f"but has shape {np.shape(coef)}."
            )
        check_count("nodes", nodes)
        if nodes < 4 * degree + 4:
            raise ValueError(f"nodes must be at least {4 * degree + 4} for degree {degree}.")
        super().__init__(coef=coef)
        vars(self)["nodes"] = _Count(nodes)

    @property
    def event_shape(self) -> Shape:
        """`(3,)`."""
        return (3,)

    def statistics(self, x: ArrayLike) -> Array:
        """T(x), `(..., ℓ² + 2ℓ)`. It is NaN where `x` is not a unit vector."""
        return checked(self, "_checked_statistics", 1, self._point("x", x))

    def _checked_statistics(self, x: Array) -> Array:
        x, unit = as_unit(x)
        return nan_unless(unit[..., None], harmonics(x, math.isqrt(self.coef.shape[-1])))

    def _grids(self) -> tuple[int, int]:
        return int(self.nodes), 3 * self.nodes // 4

    def _valid(self) -> Array:
        coef = lax.stop_gradient(self.coef)
        # Within this bound no peak can hide between the nodes, where both grids would miss it.
        smooth = curvature_bound(coef) <= 4 * self.nodes**2
        return smooth & agreed(*(_masses(coef, nodes)[1] for nodes in self._grids()))

    def _log_prob(self, x: Array) -> Array:
        exponent = dot(harmonics(x, math.isqrt(self.coef.shape[-1])), self.coef)
        return exponent - _masses(self.coef, self.nodes)[1]

    def _mean(self) -> Array:
        points = _grid(self.nodes).points.astype(self.coef.dtype)
        return jnp.tensordot(_masses(self.coef, self.nodes)[0], points, (0, 0))

    def _cov(self) -> Array:
        deviations = _grid(self.nodes).points.astype(self.coef.dtype) - self._mean()[..., None, :]
        masses = _masses(self.coef, self.nodes)[0]
        return jnp.einsum("g...,...gi,...gj->...ij", masses, deviations, deviations)

    def _mean_log_prob(self, other: Spherical) -> Array:
        def average(nodes: int) -> Array:
            axes = max(len(self.batch_shape), len(other.batch_shape))
            points = _grid(nodes).points.astype(self.coef.dtype).reshape(-1, *[1] * axes, 3)
            masses = _masses(self.coef, nodes)[0]
            values = other._log_prob(jnp.asarray(points))
            return jnp.sum(jnp.moveaxis(masses, 0, -1) * jnp.moveaxis(values, 0, -1), axis=-1)

        fine = average(self.nodes)
        if not isinstance(other, AngularGaussian):  # the others' log densities are polynomials
            return fine
        return nan_unless(agreed(fine, average(self._grids()[1])), fine)

    def _whiten(self, change: Self) -> Array:
        log_terms = _log_terms(self.coef, self.nodes)
        masses, total = shares(log_terms)
        score = _exponents(change.coef, self.nodes)
        return jnp.exp((log_terms - total) / 2) * (score - jnp.sum(masses * score, axis=0))

    def _draw(self, key: Array, shape: Shape) -> Array:
        coef = jnp.where(self._valid()[..., None], lax.stop_gradient(self.coef), 0)
        coef, count = (
            coef.reshape(-1, coef.shape[-1]),
            math.prod(shape[: len(shape) - coef.ndim + 1]),
        )
        each = functools.partial(harmonic_exponential, count=count, bands=2 * self.nodes)
        x = jax.vmap(each, out_axes=1)(jax.random.split(key, len(coef)), coef)
        return x.reshape(*shape, 3) + _no_derivative(self.coef)[..., None]


@custom_jvp
def _no_derivative(coef: Array) -> Array:
    """Zero, with a derivative of NaN. A derivative of zero would pass for the right one."""
    return jnp.zeros(coef.shape[:-1], coef.dtype)


_no_derivative.defjvps(lambda change, _, __: jnp.sum(change * jnp.nan, axis=-1))


class _Grid(NamedTuple):
    angles: np.ndarray
    azimuths: np.ndarray
    points: np.ndarray
    log_weights: np.ndarray


@functools.cache
def _grid(nodes: int) -> _Grid:
    """Gauss-Legendre nodes in z, times evenly spaced azimuths. The weights sum to 1."""
    heights, weights = gauss_legendre(nodes)
    angles, azimuths = np.arccos(2 * heights - 1), np.arange(2 * nodes) * (math.pi / nodes)
    down, around = (v.ravel() for v in np.meshgrid(angles, azimuths, indexing="ij"))
    points = np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)
    log_weights = np.repeat(np.log(weights / (2 * nodes)), 2 * nodes)
    return _Grid(angles, azimuths, np.stack(points, axis=-1), log_weights)


def _exponents(coef: Array, nodes: int) -> Array:
    """βᵀT at each point of the grid, along a first axis."""
    values = on_grid(coef, *_grid(nodes)[:2])
    return jnp.moveaxis(values.reshape(*coef.shape[:-1], 2 * nodes**2), -1, 0)


def _log_terms(coef: Array, nodes: int) -> Array:
    exponents = _exponents(coef, nodes)
    return exponents + in_front(_grid(nodes).log_weights, exponents[0])


def _masses(coef: Array, nodes: int) -> tuple[Array, Array]:
    """The probability of each point of the grid, and ψ less its value at β = 0."""
    return shares(_log_terms(coef, nodes))
