"""The forward maps, their derivatives and symmetries, and the bounds that follow from them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator
from scipy.optimize import least_squares
from scipy.special import expit

import jstat
from jstat import dist, kernels, neural
from jstat.neural import FeedForward, RadialBasis

U = np.linspace(-3, 3, 200)
PAIR = FeedForward(2)
TRUTH = [(np.array([[2, 1.5]]), np.array([2, -1.5])), (np.array([1.0, -1]), np.array(0.5))]
FLAT, UNRAVEL = ravel_pytree(TRUTH)


def curve(v):
    return np.tanh(U[:, None] * v[:2] + v[2:4]) @ v[4:6] + v[6]


@pytest.mark.parametrize(
    ("activation", "value", "slope"),
    [
        (lambda x: jax.nn.sigmoid(3 * x), 0.890903, 0.291584),
        ("logistic", expit(0.7), expit(0.7) * expit(-0.7)),
        ("tanh", np.tanh(0.7), 1 - np.tanh(0.7) ** 2),
        ("gaussian", np.exp(-0.49), -1.4 * np.exp(-0.49)),
        ("relu", 0.7, 1),
    ],
)
def test_activations(activation, value, slope):
    def unit(x):
        return FeedForward(1, activation)([(1, 0), (1, 0)], x[None])[0]

    assert_allclose(jax.jit(jax.value_and_grad(unit))(0.7), (value, slope), atol=5e-7)


def test_the_forward_map_and_back_propagation():
    params = [([[1, -2]], [0, 0.5]), ([1, 0.5], 0.25)]
    assert_allclose(PAIR(params, [0.5]), 0.481059, atol=5e-7)
    options = {"penalty": 0, "standardize": False, "optimizer": optax.sgd(0.1), "epochs": 1}
    fit = neural.regress([0.5], [1], network=PAIR, init=params, **options)
    gradient = (np.array([1, -2, 0, 0.5, 1, 0.5, 0.25]) - ravel_pytree(fit.params)[0]) / 0.1
    expected = [-0.204060, -0.102030, -0.408120, -0.204060, -0.239812, 0.239812, -0.518941]
    assert_allclose(gradient, expected, atol=5e-7)
    assert_allclose(fit.history, 0.518941**2 / 2, 2e-6)


def test_symmetries_leave_the_map_unchanged():
    (B, b), (C, c) = TRUTH
    flip, grow = np.array([-1, 1]), np.array([3, 0.2])
    for activation, same in (
        ("tanh", [(B[:, ::-1], b[::-1]), (C[::-1], c)]),
        ("tanh", [(B * flip, b * flip), (C * flip, c)]),
        ("logistic", [(B * flip, b * flip), (C * flip, c + C[0])]),
        ("relu", [(B * grow, b * grow), (C / grow, c)]),
    ):
        network = FeedForward(2, activation)
        assert_allclose(network(same, U), network(TRUTH, U), atol=1e-14)


def test_the_rank_of_the_information():
    def rank(network, params):
        return jstat.inference.information(lambda p: dist.Normal(network(p, U), 0.1), params).rank

    assert rank(PAIR, TRUTH) == 7
    assert rank(PAIR, UNRAVEL(FLAT.at[5].set(0))) == 5
    assert rank(FeedForward(2, "relu"), TRUTH) == 5


def test_a_small_network_attains_the_bound():
    bound = jstat.cramer_rao(lambda p: dist.Normal(PAIR(p, U), 0.1), TRUTH)
    bound = np.asarray(ravel_pytree(bound.stderr)[0])
    assert_allclose(bound, [0.119, 0.091, 0.137, 0.110, 0.0259, 0.0278, 0.0137], 6e-3)

    def replicate(y):
        fit = jstat.nls(PAIR, U, y, TRUTH)
        options = {"standardize": False, "penalty": 0.1**2 / 10**2, "epochs": 0}
        law = neural.regress(U, y, network=PAIR, init=fit.params, **options).predictive(
            U, sigma=0.1
        )
        return ravel_pytree(fit.params)[0], law.mean, law.interval()

    mean = curve(np.asarray(FLAT))
    y, new = np.random.default_rng(0).normal(mean, 0.1, (2, 2000, 200))
    params, fitted, ends = map(np.asarray, jax.jit(jax.vmap(replicate))(y))
    oracle = least_squares(lambda v: curve(v) - y[0], FLAT, xtol=1e-14, ftol=1e-14, gtol=1e-14)
    assert_allclose(params[0], oracle.x, 1e-6)
    assert_allclose(params.std(axis=0), bound, 0.06)
    assert_allclose(np.mean((fitted - mean) ** 2), 3.5e-4, 0.04)
    assert_allclose(np.mean((ends[..., 0] < new) & (new < ends[..., 1])), 0.95, atol=0.002)


def test_one_gauss_newton_step_solves_a_linear_network():
    y, options = np.sin(U) + 1, {"optimizer": jstat.optim.fisher_scoring(), "max_steps": 2}
    fit = jstat.nls(FeedForward(()), U, y, [(np.ones(1), 0.0)], **options)  # the second verifies
    coef, (rss,), *_ = np.polyfit(U, y, 1, full=True)
    assert_allclose(ravel_pytree(fit.params)[0], coef)
    assert_allclose(fit.loglik, -100 * np.log(2 * np.pi * rss / 200) - 100)


def test_bumps_at_the_data_interpolate():
    u, y = np.arange(3.0), [0, 1, 0]
    options = {"penalty": 0, "epochs": 0, "standardize": False, "mask": [(1, 1), (1, 0)]}
    fit = neural.regress(u, y, network=RadialBasis(u, kernels.Gaussian(0.5**0.5)), **options)
    assert_allclose(fit.params[1][0], [-0.492051, 1.362031, -0.492051], atol=5e-7)
    oracle = RBFInterpolator(u[:, None], y, kernel="gaussian", epsilon=1, degree=-1)
    assert_allclose(fit.predict([0.5]), oracle([[0.5]]), 1e-12)
    with pytest.raises(jstat.FitError, match="collinear"):
        neural.regress(u, y, network=RadialBasis([0, 1, 1], kernels.Gaussian(0.7)), **options)


@pytest.mark.parametrize(
    ("activation", "errors"),
    [
        ("gaussian", [0.51, 0.0117, 1.3e-5]),
        ("tanh", [0.023, 1.7e-4, 1.4e-5]),
        ("relu", [0.52, 0.056, 0.011]),
        (lambda x: x**3, [0.559] * 3),
    ],
)
def test_which_shifted_activations_approximate(activation, errors):
    u = np.linspace(-3, 3, 201)
    for count, error in zip((5, 10, 20), errors, strict=True):
        centers = np.resize(np.linspace(-3, 3, count), 20)  # repeats change nothing but the shape
        params = [(np.ones(20), -centers), (np.eye(20), np.zeros(20))]
        design = FeedForward(20, activation)(params, u)
        fit = jstat.regression.truncated_svd(design, np.sin(2 * u))
        assert_allclose(np.sqrt(np.mean((fit.predict(design) - np.sin(2 * u)) ** 2)), error, 0.04)
        assert not callable(activation) or np.linalg.matrix_rank(design) == 4


def test_training_finds_a_bumps_centre_and_width_in_the_units_of_the_data():
    x, y = 1e3 * U + 5e4, 7 * np.exp(-((U - 0.8) ** 2) / 0.5) + 2
    network = RadialBasis([5e4], kernels.Gaussian(1e3))
    fit = neural.regress(x, y, network=network, penalty=0, epochs=1000)
    assert_allclose(ravel_pytree(fit.params)[0], [50_800, 1 / 500, 7, 2], 1e-4)
    assert_allclose(network(fit.params, x), fit.predict(x), 1e-12)


def test_bad_networks_are_refused():
    for network, match in (
        (FeedForward((3, 0)), "sizes"),
        (FeedForward(2, "sigmoid"), "activation"),
        (FeedForward(2, lambda x: jnp.ones(2)), "activation"),
        (FeedForward(3), "params must have the shapes"),
        (RadialBasis(2.5), "centers"),
        (RadialBasis(np.ones((2, 3))), "centers"),
        (RadialBasis(2, kernels.Linear()), "kernel"),
    ):
        with pytest.raises(ValueError, match=match):
            network(TRUTH, U)
