"""The negative binomial likelihood in the coefficients and the size together.

The parameters are θ and then u = log(1 + ȳ / size), the log of a typical row's overdispersion. The
loss is nearly quadratic in u, and Poisson's law is the end of its range, not a limit at infinity.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.dist.parameters import capped
from jstat.optim.driver import Point, Problem
from jstat.regression.generalized import scoring
from jstat.regression.generalized.scoring import Likelihood

_MAX_STEP = 2  # in u


def at(likelihood: Likelihood, u: Array) -> Likelihood:
    """The likelihood in θ at this u, which is Poisson's at the floor."""
    size = jnp.where(u <= _floor(u), _endless(u), _size(likelihood, u))
    return dataclasses.replace(likelihood, family=_sized(likelihood, size))


def start(likelihood: Likelihood, theta: Array) -> Array:
    """θ, and a u from the moments of its residuals.

    It is kept off the floor, which may be a lesser local maximum.
    """

    def moments(_: Array, weights: Array, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = likelihood.family.link.mean(eta) / level
        return weights @ (y / level - mean) ** 2, weights @ mean**2

    level = likelihood.family.level
    spread, square = likelihood.sum(moments, theta)
    excess = spread - 1 / level
    return jnp.append(theta, jnp.log1p(level * jnp.clip(excess / square, 0.1, 3)))


def loss(x: Array, likelihood: Likelihood) -> Array:
    """The mean negative log-likelihood, up to a constant."""
    family = at(likelihood, x[-1]).family
    return likelihood.sum(lambda _, weights, y, eta: weights @ _surprise(family, y, eta), x[:-1])


def problem(likelihood: Likelihood, aliased: Array) -> Problem:
    """Newton's method on both, which holds u at its floor while the loss rises from there."""

    def examine(x: Array, previous: Point) -> Point:
        theta, u = x[:-1], x[-1]
        point = scoring.problem(at(likelihood, u), aliased).examine(theta, previous)

        def sums(Z: Array, weights: Array, y: Array, eta: Array) -> tuple[Array, ...]:
            def family(u: Array) -> Any:
                return _sized(likelihood, _size(likelihood, u))

            terms = _two_derivatives(lambda u: _surprise(family(u), y, eta), u)
            mixed = jax.jvp(lambda u: family(u).terms(y, eta).slope, (u,), (jnp.ones_like(u),))[1]
            return Z @ (weights * mixed), *(weights @ term for term in terms)

        mixed, value, slope, curvature = likelihood.sum(sums, theta)
        # The slope and curvature in u, when θ follows it.
        coupling = mixed @ point.root
        net_slope = slope - coupling @ (point.grad @ point.root)
        net_curvature = jnp.maximum(curvature - coupling @ coupling, jnp.abs(net_slope) / _MAX_STEP)
        held = (u <= _floor(u)) & (net_slope >= 0)
        spread = jnp.where(held, 0, lax.rsqrt(net_curvature))
        column = jnp.append(-point.root @ coupling, 1) * spread
        return Point(
            jnp.where(jnp.isfinite(point.value), value, jnp.inf),
            jnp.append(point.grad, jnp.where(held, 0, slope)),
            jnp.column_stack([jnp.pad(point.root, ((0, 1), (0, 0))), column]),
            point.error + 4 * jnp.abs(net_slope) * spread * (1 + spread),
            point.status,
        )

    return Problem(
        examine,
        lambda x: loss(x, likelihood),
        lambda _, point: point.root,
        lambda x: x.at[-1].max(_floor(x)),
    )


def fields(likelihood: Likelihood, theta: Array, total: Array) -> dict[str, Array]:
    """The estimated size, and its standard error from the observed information at fixed means."""
    size = likelihood.family.size  # type: ignore[attr-defined]

    def block(_: Array, weights: Array, y: Array, eta: Array) -> Array:
        def surprise(change: Array) -> Array:
            return _sized(likelihood, size * (1 + change)).surprise(y, eta)

        return weights @ _two_derivatives(surprise, jnp.zeros_like(size))[2]

    poisson = size == _endless(size)
    information = jnp.where(poisson, 1, total * likelihood.sum(block, theta))
    return {
        "size": jnp.where(poisson, jnp.inf, size),
        "size_stderr": jnp.where(poisson, jnp.nan, size * lax.rsqrt(information)),
    }


def _floor(like: Array) -> float:
    """The least u that is told apart from 0. Below it, second derivatives cancel."""
    return eps(like, 2 / 3)


def _endless(like: Array) -> Array:
    return capped(jnp.full_like(like, jnp.inf))


def _size(likelihood: Likelihood, u: Array) -> Array:
    return likelihood.family.level / jnp.expm1(u)


def _sized(likelihood: Likelihood, size: Array) -> Any:
    return dataclasses.replace(likelihood.family, size=size)  # type: ignore[call-arg]


def _surprise(family: Any, y: Array, eta: Array) -> Array:
    """`family.surprise`, continued past the range of η as its loss is."""
    if family.range(y) is None:
        return family.surprise(y, eta)
    near = family.inside(y, eta)
    return family.surprise(y, near) + (family.terms(y, eta).loss - family.loss(y, near))


def _two_derivatives(fn: Callable[[Array], Array], x: Array) -> tuple[Array, Array, Array]:
    one = jnp.ones_like(x)
    (value, slope), (_, curvature) = jax.jvp(lambda x: jax.jvp(fn, (x,), (one,)), (x,), (one,))
    return value, slope, curvature
