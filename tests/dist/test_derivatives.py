"""Derivatives of tails, quantiles and draws, in the point and in the parameters."""

import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jstat import dist
from tests.dist import oracles
from tests.dist.cases import CASES, INF, each, once

TAILS = {
    "t": (
        lambda df, t: dist.StudentT(df).sf(t),
        lambda df, t: oracles.student_tail(df, t, True),
        [(3, 0), (3, 0.4), (0.7, -2), (40, 3)],
    ),
    "χ²": (
        lambda df, x: dist.ChiSquared(df).log_sf(x),
        lambda df, x: mp.log(oracles.chi_squared_tail(df, x, True)),
        [(1, 0.4), (6, 6), (6, 2), (2, 18), (120, 3000)],
    ),
    "F": (
        lambda m, n, x: dist.F(m, n).cdf(x),
        lambda m, n, x: oracles.f_tail(m, n, x, False),
        [(3, 10, 1), (4, 4, 0.1), (0.7, 50, 9)],
    ),
    "noncentral t": (
        lambda df, nc: dist.StudentT(df, nc=nc).sf(2),
        lambda df, nc: oracles.student_tail(df, mp.mpf(2), True, nc),
        [(9, 0), (2.5, 3)],
    ),
    "noncentral χ²": (
        lambda nc, x: dist.ChiSquared(3, nc=nc).sf(x),
        lambda nc, x: oracles.chi_squared_tail(mp.mpf(3), x, True, nc),
        [(0, 7), (1e-9, 2), (70, 60)],
    ),
}


def forward_differences(fn, point):
    """The gradient and Hessian. The steps are one-sided, for a noncentrality of 0."""
    h, axes = mp.mpf(10) ** -11, range(len(point))

    def at(*steps):
        return fn(*(x + h * steps.count(i) for i, x in enumerate(oracles.exact(*point))))

    centre, moved = at(), [at(i) for i in axes]
    pairs = itertools.product(axes, axes)
    curvature = [(at(i, j) - moved[i] - moved[j] + centre) / h**2 for i, j in pairs]
    return np.array([(value - centre) / h for value in moved] + curvature, float)


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.sweep
def test_first_and_second_derivatives_of_tails(name):
    ours, exact, points = TAILS[name]
    gradient = jax.grad(lambda v: ours(*v))
    both = jax.vmap(jax.jacfwd(lambda v: (gradient(v),) * 2, has_aux=True))
    hessians, gradients = once(both, np.array(points, float))
    with mp.workdps(oracles.DIGITS):
        expected = [forward_differences(exact, point) for point in points]
    assert_allclose(np.c_[gradients, hessians.reshape(len(points), -1)], expected, 1e-8, 1e-10)


@each("Gamma", "StudentT", "Beta", "noncentral StudentT")
@pytest.mark.sweep
def test_derivatives_of_quantiles(case):
    points = np.array([(*case.valid[0], p) for p in (0.05, 0.5, 0.975)])
    found = once(jax.vmap(jax.grad(lambda v: case.law(*v[:-1]).ppf(v[-1]))), points)

    def ppf(v):
        return case.oracle(*v.T[:-1]).ppf(v.T[-1])

    steps = 1e-6 * np.eye(points.shape[1])
    expected = np.transpose([(ppf(points + h) - ppf(points - h)) / 2e-6 for h in steps])
    assert_allclose(found, expected, 1e-6, 1e-7)


@pytest.mark.parametrize("name", ["Gamma", "Beta", "noncentral ChiSquared"])
@pytest.mark.sweep
def test_draws_carry_the_derivative_of_an_expectation(name):
    case = CASES[name]
    params, direction = np.array(case.valid[0], float), np.array([1.0, -2.0])

    def logs(v):
        return jnp.log(case.law(*v).sample(jax.random.key(7), 500))

    slopes = once(lambda v: jax.jvp(logs, (v,), (direction,))[1], params)
    ends = [case.oracle(*params + h * direction).expect(np.log) for h in (-1e-3, 1e-3)]
    error = slopes.std() / np.sqrt(len(slopes))
    assert_allclose(slopes.mean(), np.diff(ends) / 2e-3, atol=4 * error)
    assert error < 0.2 * abs(slopes.mean())


def test_the_normal_log_tail_keeps_its_curvature_in_float32():
    found = once(jax.grad(jax.grad(dist.Normal().log_cdf)), np.float32(-100))
    assert_allclose(found, -1 + 1e-4, 1e-6)


def test_derivatives_at_the_edge_of_the_support():
    def slopes(zero):
        laws = dist.Normal, dist.Uniform, dist.Gamma
        return [
            jax.grad(lambda rate: dist.Poisson(rate).cdf(0))(zero),
            jax.grad(lambda p: dist.Binomial(7, p).cdf(0))(zero),
            jax.grad(dist.Gamma(1, 2).cdf)(zero),
            jax.grad(dist.Gamma(1, 2).log_prob)(zero),
            jax.grad(lambda b: sum(law(1, b).cdf([-INF, INF]).sum() for law in laws))(zero + 2),
        ]

    assert_array_equal(once(slopes, 0.0), [-1, -7, 0.5, -0.5, 0])


def test_the_score_of_a_negative_binomial_at_the_poisson_limit():
    k = np.arange(12.0)
    found = once(jax.jacfwd(lambda a: dist.NegativeBinomial(3, 1 / a).log_prob(k)), 1e-9)
    assert_allclose(found, ((k - 3) ** 2 - k) / 2, 1e-5)
