"""Weighted linear least squares."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.linalg.design import Design, Units, usable
from jstat.linalg.factor import Factor, factor, gram

_MAX_REFINEMENTS = 4


class LeastSquares(NamedTuple):
    """A solution.

    Attributes:
        params: The coefficients of X, with the intercept first. Aliased ones are 0.
        theta: The coefficients of the standardized response on Z.
        mean_square: The weighted mean square of the residuals, in standard units.
        factor: The factor of the design.
        response: The units of the response.
    """

    params: Array
    theta: Array
    mean_square: Array
    factor: Factor
    response: Units


def project(design: Design, y: Array, W: Array | float = 1) -> tuple[Array, Array, Array, Factor]:
    """One solve of min Σ weights · W · (y − θᵀZ)², with no refinement.

    Returns:
        θ, the sum of squares of y, the part of it that θ explains, and the factor.
    """
    W = jnp.broadcast_to(W, y.shape)

    def sums(Z: Array, weights: Array, y: Array, W: Array) -> tuple[Array, ...]:
        return gram(Z, weights * W), *_cross_products(Z, weights * W, y)

    product, score, total = design.sum(sums, y, W)
    found = factor(design, product, lambda _, weights, W: weights * W, W)
    effects = score @ found.root
    return found.root @ effects, total, effects @ effects, found


def least_squares(design: Design, y: Array) -> LeastSquares:
    """Minimize Σ weights · (y − Xβ)². This finds values; it is not differentiable.

    If the design is ill-conditioned, or the fit so close that the residual sum of squares cancels,
    the solution is refined with residuals taken in extended precision.
    """
    units = design.units
    response = Design.of(
        y[:, None], design.weights, intercept=units.intercept, has_absent_rows=units.has_absent_rows
    ).units
    center, scale = response.center[0], response.scale[0]
    theta, total, explained, found = project(design, standardize(response, y, design.weights))
    params = (
        units.restore(theta) / scale
        + units.per_coefficient(jnp.zeros_like(units.scale), 1) * center
    )

    def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
        params, theta, _, _, count = state
        residual = _accurate_residual(design.X, y, params, units.intercept) * scale
        score, total = design.sum(_cross_products, usable(design.weights, residual))
        effects = score @ found.root
        step, explained = found.root @ effects, effects @ effects
        rough = (explained > eps(y, 0.5) * total) & (count < _MAX_REFINEMENTS)
        return (
            params + units.restore(step) / scale,
            theta + step,
            total - explained,
            rough,
            count + 1,
        )

    rough = found.refined | (total - explained < eps(y, 0.25) * total)
    state = (params, theta, total - explained, rough & jnp.isfinite(explained), jnp.array(1))
    params, theta, mean_square, _, _ = lax.while_loop(lambda state: state[3], refine, state)
    return LeastSquares(params, theta, jnp.maximum(mean_square, 0), found, response)


def standardize(response: Units, y: Array, weights: Array) -> Array:
    """The response in standard units."""
    return response.standardize(y[:, None], weights)[-1]


def _cross_products(Z: Array, weights: Array, y: Array) -> tuple[Array, Array]:
    return Z @ (weights * y), (weights * y) @ y


def _accurate_residual(X: Array, y: Array, params: Array, intercept: bool) -> Array:
    """y − Xβ with half as many digits again as the dtype has, in any order of summation."""
    info = jnp.finfo(y.dtype)
    constant, slopes = (params[0], params[1:]) if intercept else (jnp.zeros_like(y[0]), params)

    def split(v: Array) -> tuple[Array, Array]:
        high = lax.reduce_precision(v, info.nexp, (info.nmant - 1) // 2)
        return high, v - high

    # Products of the high halves are exact. So are their sums, once rounded to a common grid.
    (X_high, X_low), (high, low) = split(X), split(slopes)
    products = X_high * high
    grid = 8 * eps(y) * power_of_two(jnp.abs(X) @ jnp.abs(slopes) + jnp.abs(y) + jnp.abs(constant))
    grid = jnp.maximum(grid, info.tiny)

    def coarse(v: Array, grid: Array) -> Array:
        return lax.round(v / grid, lax.RoundingMethod.TO_NEAREST_EVEN) * grid

    y_on, constant_on, on = coarse(y, grid), coarse(constant, grid), coarse(products, grid[:, None])
    off = jnp.sum((products - on) + X_high * low + X_low * slopes, axis=1)
    return (y_on - constant_on - jnp.sum(on, axis=1)) + (
        (y - y_on) - (constant - constant_on) - off
    )
