"""Optimal designs that are known in closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import jstat
from jstat import dist, inference

LOGIT = optimize.brentq(lambda x: x * np.tanh(x / 2) - 1, 1, 2)


def logistic(p, x):
    return dist.Bernoulli(logits=p[0] + p[1] * x)


def quadratic(p, x):
    return dist.Normal(p[0] + p[1] * x + p[2] * x**2)


def mass_at(design, places, radius=1e-3):
    return [design.weights[abs(design.points - place) < radius].sum() for place in places]


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.02)])
def test_the_d_optimal_logistic_design(optimizer):
    for slope in (2, 1e-6):
        design = inference.optimal_design(
            logistic, [1, slope], np.array([-2, 3]) / slope, optimizer=optimizer
        )
        assert_allclose(1 + slope * design.points, [-LOGIT, LOGIT], 1e-5)
    assert_allclose(LOGIT, 1.5434, atol=5e-5)
    bound = jstat.cramer_rao(lambda p: logistic(p, design.points), [1, slope], n=0.5)
    assert_allclose(design.cov, bound.cov, 1e-10)
    assert_allclose(design.criterion, np.linalg.det(bound.cov) ** 0.5, 1e-10)


@pytest.mark.parametrize(
    ("options", "weights", "criterion"),
    [
        ({}, [1 / 3] * 3, (27 / 4) ** (1 / 3)),
        ({"criterion": "A"}, [0.25, 0.5, 0.25], 8),
        ({"of": lambda p: p[1:]}, [1 / 3] * 3, (27 / 4) ** 0.5),
        ({"criterion": "c", "of": lambda p: p[0] + 2 * p[1] + 4 * p[2]}, [1 / 7, 3 / 7, 3 / 7], 49),
        ({"criterion": "c", "of": lambda p: p[1]}, [0.5, 0, 0.5], 1),
    ],
    ids=["D", "A", "D for a subset", "c", "singular c"],
)
def test_weights_on_a_grid_for_a_quadratic(options, weights, criterion):
    design = inference.optimal_design(
        quadratic, np.zeros(3), np.linspace(-1, 1, 41), over="weights", **options
    )
    assert_allclose(mass_at(design, [-1, 0, 1]), weights, atol=1e-5)
    assert_allclose(design.criterion, criterion, 1e-6)


def test_points_and_weights_from_too_many_points_some_on_the_limits():
    design = inference.optimal_design(
        quadratic, np.zeros(3), np.linspace(-1, 1, 6), criterion="A", over="both", lower=-1, upper=1
    )
    assert_allclose(mass_at(design, [-1, 0, 1]), [0.25, 0.5, 0.25], atol=1e-6)


def test_points_in_a_square():
    def plane(p, x):
        return dist.Normal(p[0] + x @ p[1:3] + p[3] * x[:, 0] * x[:, 1])

    start = np.random.default_rng(0).uniform(0, 1, (4, 2))
    design = inference.optimal_design(plane, np.zeros(4), start, lower=0, upper=[1, 5])
    assert sorted(design.points.round(6).tolist()) == [[0, 0], [0, 5], [1, 0], [1, 5]]


def test_the_derivative_of_a_design_in_the_parameters_and_a_limit():
    def times(rate, first):
        def decay(p, t):
            return dist.Normal(p[0] * jnp.exp(-p[1] * t))

        return inference.optimal_design(decay, [3, rate], [1, 4], lower=first).points

    # The best times are the first allowed, and 1/rate later.
    assert_allclose(jax.jacrev(times, (0, 1))(0.5, 0.2), [[0, -4], [1, 1]], atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": [0, 1]}, "does not identify parameter"),
        ({"lower": 0}, "between lower and upper"),
        ({"max_steps": 100}, "may be at infinity"),
        ({"criterion": "c"}, "needs an of that gives one quantity"),
        ({"criterion": "E"}, "criterion must be one of"),
    ],
)
def test_bad_designs_are_named(options, message):
    arguments = {"points": [-1, 0, 1]} | options
    with pytest.raises(ValueError, match=message):
        inference.optimal_design(quadratic, np.zeros(3), **arguments)


def test_limits_far_from_a_good_start():
    design = inference.optimal_design(logistic, [0, 1], [-1, 2], lower=-1e4, upper=1e4)
    assert_allclose(design.points, [-LOGIT, LOGIT], 1e-8)


@pytest.mark.parametrize(
    ("mean", "options"),
    [
        (lambda p, x: p[0] + p[1] * x, {}),
        (lambda p, x: p[0] + p[1] * x, {"criterion": "A"}),
        (lambda p, x: p[0] * x / (p[1] + x), {"lower": 0}),
    ],
)
def test_points_that_run_to_infinity_fail(mean, options):
    with pytest.raises(jstat.FitError, match="may be at infinity"):
        inference.optimal_design(lambda p, x: dist.Normal(mean(p, x)), [1, 2], [1, 5], **options)
