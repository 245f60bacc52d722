"""Weighted linear least squares."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import pin
from jstat.core.precision import eps, power_of_two
from jstat.linalg.design import Design, Units, usable
from jstat.linalg.factor import Factor, factor
from jstat.linalg.products import normal_equations

_MAX_REFINEMENTS = 4
_MAX_INFLATION = 100  # one solve loses about as many digits as the variance inflation has


class LeastSquares(NamedTuple):
    """A solution.

    Attributes:
        params: The coefficients of X, with the intercept first. Aliased ones are 0.
        theta: The coefficients of the standardized response on Z.
        mean_square: The weighted mean square of the residuals, in standard units.
        variance: That of the standardized response itself.
        factor: The factor of the design.
        response: The units of the response.
    """

    params: Array
    theta: Array
    mean_square: Array
    variance: Array
    factor: Factor
    response: Units


class _Iterate(NamedTuple):
    scaled: Array  # coefficients of the uncentred columns: those of X, up to powers of two
    theta: Array
    mean_square: Array
    rough: Array
    number: Array


def project(design: Design, y: Array, W: Array | float = 1) -> tuple[Array, Array, Array, Factor]:
    """One solve of min Σ weights · W · (y − θᵀZ)², with no refinement.

    Returns:
        θ, the sum of squares of y, the part of it that θ explains, and the factor.
    """

    def sums(Z: Array, weights: Array, y: Array, W: Array) -> tuple[Array, ...]:
        return normal_equations(Z, weights, W, W * y, W * y * y)

    W = jnp.broadcast_to(W, y.shape)
    product, score, total = design.sum(sums, y, W)
    found = factor(design, product, lambda _, weights, W: weights * W, W)
    effects = score @ found.root
    return found.root @ effects, total, effects @ effects, found


def least_squares(design: Design, y: Array) -> LeastSquares:
    """Minimize Σ weights · (y − Xβ)². This finds values; it is not differentiable.

    If the design is ill-conditioned, or the fit so close that the residual sum of squares cancels,
    the solution is refined in extended precision against the data as given.
    """
    units = design.units
    response = response_units(y, design.weights, units)
    theta, total, explained, found = project(design, standardize(response, y, design.weights))
    scaled = _uncenter(units, response, theta)

    def refine(last: _Iterate) -> _Iterate:
        def sums(Z: Array, weights: Array, y: Array) -> tuple[Array, Array]:
            columns = jnp.vstack([Z, usable(weights, y * response.scale)])
            residual = _accurate_product(columns.T, jnp.append(-last.scaled, 1))
            return _accurate_product(Z, weights * residual), (weights * residual) @ residual

        uncentered = dataclasses.replace(units, center=jnp.zeros_like(units.center))
        X, weights = pin((design.X, design.weights), last.number)
        score, total = Design.in_units(X, weights, uncentered).sum(sums, y)
        effects = (score - score[0] * units.offsets) @ found.root
        step, explained = found.root @ effects, effects @ effects
        return _Iterate(
            scaled=last.scaled + units.uncenter(step),
            theta=last.theta + step,
            mean_square=total - explained,
            rough=(explained > eps(y, 0.5) * total) & (last.number < _MAX_REFINEMENTS),
            number=last.number + 1,
        )

    rough = is_rough(found.inflation, total - explained, total)
    first = _Iterate(
        scaled, theta, total - explained, rough & jnp.isfinite(explained), jnp.array(1)
    )
    last = lax.while_loop(lambda last: last.rough, refine, first)
    params = last.scaled * units.scales / response.scale
    mean_square = jnp.maximum(last.mean_square, 0)
    return LeastSquares(params, last.theta, mean_square, total, found, response)


def is_rough(inflation: Array, rest: Array, total: Array) -> Array:
    """Whether one solve loses digits, to collinear columns or to a `rest` that cancels."""
    return (inflation > _MAX_INFLATION) | (rest < eps(total, 0.25) * total)


def loss_gradient(theta: Array, design: Design, y: Array) -> Array:
    """The gradient in θ of half the weighted mean of (y − θᵀZ)²."""
    return design.cross(design.weights * (design.times(theta) - y))


def response_units(y: Array, weights: Array, like: Units) -> Units:
    """The units of a response, `(n,)` or `(n, m)`, beside columns in the units `like`."""
    columns, weights = lax.stop_gradient((y.reshape(len(y), -1), weights))
    return Design.of(
        columns, weights, intercept=like.intercept, has_absent_rows=like.has_absent_rows
    ).units


def restore(units: Units, response: Units, theta: Array) -> Array:
    """Coefficients of the standardized response on Z, as coefficients of y on X."""
    return _uncenter(units, response, theta) * units.scales / response.scale


def _uncenter(units: Units, response: Units, theta: Array) -> Array:
    level = (response.center * response.scale) * (jnp.arange(len(theta)) == 0)
    return units.uncenter(theta) + level


def standardize(response: Units, y: Array, weights: Array) -> Array:
    """The response in standard units."""
    return response.standardize(y[:, None], weights)[-1]


def _accurate_product(A: Array, v: Array) -> Array:
    """A v with half as many digits again as the dtype has, in any order of summation."""
    info = jnp.finfo(v.dtype)

    def split(x: Array) -> tuple[Array, Array]:
        high = lax.reduce_precision(x, info.nexp, (info.nmant - 1) // 2)
        return high, x - high

    # Products of the high halves are exact. So are their sums, once rounded to a common grid.
    (A_high, A_low), (v_high, v_low) = split(A), split(v)
    grid = jnp.maximum(8 * eps(v) * power_of_two(jnp.abs(A) @ jnp.abs(v)), info.tiny)[:, None]
    products = A_high * v_high
    on_grid = jnp.round(products * (1 / grid)) * grid
    rest = (products - on_grid) + A_high * v_low + A_low * v
    return jnp.sum(on_grid, axis=1) + jnp.sum(rest, axis=1)
