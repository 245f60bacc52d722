"""Proximal optimizers on a lasso, against scikit-learn's solution and the textbook rates."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso

from jstat import optim

X, y = load_diabetes(return_X_y=True)
X, y = X / X.std(axis=0), y - y.mean()
H, b = X.T @ X / len(y), X.T @ y / len(y)
LOW, L = np.linalg.eigvalsh(H)[[0, -1]]
BEST = Lasso(1.0, fit_intercept=False, tol=1e-15, max_iter=100_000).fit(X, y).coef_


def loss(x):
    return np.mean((y - x @ X.T) ** 2, axis=-1) / 2


def objective(x):
    return loss(x) + np.abs(x).sum(axis=-1)


def iterates(solver, steps, prox=optim.soft_threshold):
    def step(state, _):
        x, inner = state
        updates, inner = solver.update(H @ x - b, inner, x, prox=prox, hessian=H)
        return (optax.apply_updates(x, updates), inner), x

    start = jnp.zeros(len(b))
    return np.asarray(jax.lax.scan(step, (start, solver.init(start)), length=steps)[1])


def test_proximal_maps():
    z = jnp.array([3, -2, 0.5])
    assert_array_equal(optim.soft_threshold({"z": z}, 1)["z"], [2, -1, 0])
    assert_allclose(jax.jit(optax.projections.projection_l1_ball)(z, 3), [2, -1, 0])


def test_plain_steps_descend_at_the_known_rates():
    assert_allclose(L, 4.0242, 1e-4)
    path = iterates(optim.proximal_gradient(1 / L, accelerate=False), 200)
    excess, distance = objective(path) - objective(BEST), np.linalg.norm(path - BEST, axis=1)
    assert (np.diff(excess) <= 1e-11).all()
    assert (excess[1:] <= L * (BEST @ BEST) / (2 * np.arange(1, 200))).all()
    assert (distance[1:] <= (1 - LOW / L) * distance[:-1]).all()


def test_a_step_of_one_diverges_on_standardized_columns():
    assert objective(iterates(optim.proximal_gradient(1.0, accelerate=False), 50)[-1]) > 1e30


@pytest.mark.parametrize("solver", [optim.proximal_gradient(), optim.coordinate_descent()])
def test_the_solution_has_exact_zeros(solver):
    found = iterates(solver, 300)[-1]
    assert_allclose(found, BEST, 1e-9)
    assert_array_equal(found == 0, BEST == 0)


def test_a_projection_solves_the_constrained_form():
    def project(z, step):
        return optax.projections.projection_l1_ball(z, np.abs(BEST).sum())

    assert_allclose(iterates(optim.proximal_gradient(), 300, project)[-1], BEST, 1e-9, 1e-12)


@pytest.mark.parametrize("l2", [0.0, 0.5])
def test_the_duality_gap_bounds_the_excess_and_vanishes_at_the_solution(l2):
    stacked = np.vstack([X, np.sqrt(l2 * len(y)) * np.eye(10)])  # a ridge is ten more rows
    peer = Lasso(len(y) / len(stacked), fit_intercept=False, tol=1e-15, max_iter=100_000)
    best = peer.fit(stacked, np.pad(y, (0, 10))).coef_
    points = best + np.logspace(-4, 2, 50)[:, None] * np.random.default_rng(0).normal(size=(50, 10))
    points = np.vstack([best, points])
    values = objective(points) + l2 / 2 * np.sum(points**2, axis=1)
    gap = jax.jit(jax.vmap(functools.partial(optim.duality_gap, l1=1.0, l2=l2)))
    gaps = np.asarray(gap(points, points @ H - b, loss(points)))
    assert gaps[0] < 1e-10
    assert (gaps >= values - values[0]).all()
    if not l2:
        residuals = y - points @ X.T
        shrink = np.minimum(1, len(y) / np.abs(residuals @ X).max(axis=1, keepdims=True))
        dual = np.mean(y**2 - (y - shrink * residuals) ** 2, axis=1) / 2
        assert_allclose(gaps, values - dual, 1e-9, 1e-10)


def test_a_step_must_be_positive():
    with pytest.raises(ValueError, match="step must be positive"):
        optim.proximal_gradient(0.0)
