"""Firth's penalized likelihood, ℓ + ½ log det I, under a canonical link."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.linalg.cholesky import diagonal, plain_inverse_root
from jstat.linalg.products import gram
from jstat.optim.driver import Point, Problem
from jstat.regression.generalized.scoring import Likelihood, flat_status, sharpen

_GRAMS_AT_ONCE = 16
# Up to this variance of every η, steps that ignore the penalty's Hessian gain two digits each.
_NEGLIGIBLE = 0.01


def problem(likelihood: Likelihood, aliased: Array, total: Array) -> Problem:
    """Newton's method on it. The penalty's Hessian costs n k³, so it is used only if it matters."""

    def examine(theta: Array, _: Point) -> Point:
        value, grad, root = likelihood.expand(theta, aliased)
        pull, variance = _penalty_gradient(likelihood, theta, root, total)
        value, grad = value + _half_log_det(root) / total, grad + pull
        root, definite = replace_if(
            variance > _NEGLIGIBLE,
            (root, jnp.array(True)),
            lambda pinned: hessian_root(likelihood, pinned[0], pinned[1], total),
            (theta, root),
        )
        move = likelihood.move(theta, -root @ (grad @ root))
        return Point(value, grad, root, move, flat_status(definite, move))

    def loss(theta: Array) -> Array:
        basis = jnp.diag(~aliased).astype(theta.dtype)
        return likelihood.loss(theta) + _penalty(theta, likelihood, basis) / total

    return Problem(examine, loss, lambda _, point: point.root)


def hessian_root(
    likelihood: Likelihood, theta: Array, root: Array, total: Array
) -> tuple[Array, Array]:
    """The inverse root of the penalized Hessian, from that of I, as `sharpen` gives it."""

    def block(Z: Array, weights: Array, _: Array, eta: Array) -> tuple[Array, Array]:
        slope = functools.partial(_weight_slope, likelihood)
        first, second = jax.jvp(slope, (eta,), (jnp.ones_like(eta),))
        U = root.T @ Z
        changes = lax.map(lambda u: gram(U, weights * first * u), U, batch_size=_GRAMS_AT_ONCE)
        return gram(U, weights * second * jnp.sum(U * U, axis=0)), changes.reshape(len(U), -1)

    bend, changes = likelihood.sum(block, theta)
    identity = jnp.diag(jnp.any(root != 0, axis=0))
    return sharpen(root, identity + (changes @ changes.T - bend) / (2 * total))


def gradient(theta: Array, likelihood: Likelihood, basis: Array, total: Array) -> Array:
    """The gradient of the penalized loss. It is accurate if `basis` nearly whitens I."""
    return likelihood.gradient(theta) + jax.grad(_penalty)(theta, likelihood, basis) / total


def _penalty(theta: Array, likelihood: Likelihood, basis: Array) -> Array:
    """−½ log det I, up to a constant that depends on `basis`."""
    dropped = jnp.diag(jnp.all(basis == 0, axis=0))
    return _half_log_det(plain_inverse_root(likelihood.information(theta, basis) + dropped))


def _half_log_det(root: Array) -> Array:
    """½ log det (T Tᵀ), over the columns of a triangular T that are not zero."""
    return jnp.sum(jnp.log(jnp.where(diagonal(root) == 0, 1, diagonal(root))))


def _penalty_gradient(
    likelihood: Likelihood, theta: Array, root: Array, total: Array
) -> tuple[Array, Array]:
    """The penalty's gradient per unit of weight, and about the largest variance of an η."""

    def block(Z: Array, weights: Array, _: Array, eta: Array) -> tuple[Array, Array]:
        variances = jnp.where(weights != 0, jnp.sum((root.T @ Z) ** 2, axis=0) / total, 0)
        slope = _weight_slope(likelihood, eta)
        return Z @ (weights * variances * slope), jnp.sum(jnp.minimum(variances, 1) ** 8)

    pull, powers = likelihood.sum(block, theta)
    return -pull / 2, powers ** (1 / 8)


def _weight_slope(likelihood: Likelihood, eta: Array) -> Array:
    return jax.jvp(likelihood.family.weight, (eta,), (jnp.ones_like(eta),))[1]
