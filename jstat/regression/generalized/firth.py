"""Firth's penalized likelihood, ℓ + ½ log det I, under a canonical link."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.linalg.cholesky import diagonal, plain_inverse_root
from jstat.linalg.products import gram
from jstat.optim.driver import Point, Problem
from jstat.regression.generalized.scoring import Likelihood, flat_status, sharpen

_GRAMS_AT_ONCE = 16


def problem(likelihood: Likelihood, aliased: Array, total: Array) -> Problem:
    """Newton's method on it. The penalty's Hessian costs n k³, and its gradient only n k²."""

    def examine(theta: Array, _: Point) -> Point:
        value, grad, root = likelihood.expand(theta, aliased)
        pull, bend = _penalty_derivatives(likelihood, theta, root)
        value += _half_log_det(root) / total
        grad += pull / total
        root, definite = sharpen(root, jnp.diag(~aliased) + bend / total)
        move = likelihood.move(theta, -root @ (grad @ root))
        return Point(value, grad, root, move, flat_status(definite, move))

    def loss(theta: Array) -> Array:
        basis = jnp.diag(~aliased).astype(theta.dtype)
        return likelihood.loss(theta) + _penalty(theta, likelihood, basis) / total

    return Problem(examine, loss, lambda _, point: point.root)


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


def _penalty_derivatives(likelihood: Likelihood, theta: Array, root: Array) -> tuple[Array, Array]:
    """The penalty's gradient, and its Hessian in the basis `root`, in which I is the identity."""

    def block(Z: Array, weights: Array, _: Array, eta: Array) -> tuple[Array, Array, Array]:
        def slope(eta: Array) -> Array:
            return jax.jvp(likelihood.family.weight, (eta,), (jnp.ones_like(eta),))[1]

        first, second = jax.jvp(slope, (eta,), (jnp.ones_like(eta),))
        U = root.T @ Z
        lengths = weights * jnp.sum(U * U, axis=0)
        changes = lax.map(lambda u: gram(U, weights * first * u), U, batch_size=_GRAMS_AT_ONCE)
        return Z @ (lengths * first), gram(U, lengths * second), changes.reshape(len(U), -1)

    pull, bend, changes = likelihood.sum(block, theta)
    return -pull / 2, (changes @ changes.T - bend) / 2
