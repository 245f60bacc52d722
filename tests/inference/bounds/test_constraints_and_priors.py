import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import jstat
from jstat import dist, inference

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(9, 3))


def linear(b):
    return dist.Normal(X @ b)


def test_a_complex_tone_with_unknown_phase_and_amplitude():
    def tone(p):
        phase = 2 * jnp.pi * p["frequency"] * jnp.arange(16) + p["phase"]
        return dist.ComplexNormal(p["amplitude"] * jnp.exp(1j * phase), 1)

    truth = {"frequency": 0.1, "phase": 0.3, "amplitude": 1.0}
    bound = jstat.cramer_rao(tone, truth, of=lambda p: p["frequency"])
    assert_allclose(bound.cov, 3.725e-5, atol=5e-9)
    known = jstat.cramer_rao(
        tone, truth, of=lambda p: p["frequency"], constraint=lambda p: p["phase"]
    )
    assert_allclose(known.cov, 1 / (8 * np.pi**2 * np.sum(np.arange(16) ** 2)), 1e-12)
    fit = jstat.mle(tone, tone(truth).mean, truth | {"phase": 0.2})  # complex data, with no noise
    assert_allclose(fit.stderr["frequency"], bound.stderr, 1e-7)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_unit_vector_with_its_constraint_repeated(copies):
    def bound(b):
        return jstat.cramer_rao(
            linear, b, constraint=lambda b: (b @ b - 1) * np.arange(1, copies + 1) / 7
        ).cov

    def exact(b):
        inverse = np.linalg.inv(X.T @ X)
        return inverse - jnp.outer(inverse @ b, inverse @ b) / (b @ inverse @ b)

    for b in (np.array([0.6, 0.8, 0]), np.array([1.0, 0, 0])):
        assert_allclose(bound(b), exact(b), atol=1e-14)
        if copies == 1:
            assert_allclose(jax.jacfwd(bound)(b), jax.jacfwd(exact)(b), atol=1e-13)


def test_a_constraint_identifies_what_the_data_do_not():
    def effects(p):
        return dist.Normal(p[0] + p[1:])

    A = np.column_stack([np.ones(3), np.eye(3)])
    U = linalg.null_space([[0, 1, 1, 1]])
    bound = jstat.cramer_rao(effects, np.zeros(4), constraint=lambda p: p[1:].sum())
    assert_allclose(bound.cov, U @ np.linalg.inv(U.T @ A.T @ A @ U) @ U.T, atol=1e-14)
    useless = jstat.cramer_rao(
        effects,
        np.zeros(4),
        constraint=lambda p: 0.1 * p[1] - 0.1 * p[2],
        of=lambda p: [p[0], p[1] - p[2], p[1] - p[3]],
    )
    assert_allclose(useless.stderr, [np.inf, 0, 1.5**0.5], 1e-14)
    with pytest.raises(jstat.FitError, match="no slope"):
        jstat.cramer_rao(effects, np.zeros(4), constraint=lambda p: p[1] ** 2)


def test_van_trees_is_the_posterior_covariance_of_a_linear_model():
    cov = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 1]])
    bound = inference.van_trees(
        linear, dist.MultivariateNormal(np.ones(3), cov), key=KEY, draws=100, n=2
    )
    assert_allclose(bound.cov, np.linalg.inv(2 * X.T @ X + np.linalg.inv(cov)), 1e-12)
    assert_allclose(bound.mcse, 0, atol=1e-15)


def test_van_trees_averages_the_information_over_the_prior():
    def run(key):
        prior = {"rate": dist.Gamma(6, 2)}
        return inference.van_trees(
            lambda p: dist.Poisson(p["rate"]),
            prior,
            key=key,
            draws=500,
            n=4,
            of=lambda p: p["rate"] ** 2,
        )

    bounds = jstat.replicate(run, KEY, 400)
    # The prior has mean 12, E(1/rate) = 1/10 and information 1/(2² · 4).
    assert_allclose(bounds.stderr.mean(), 24 / np.sqrt(4 / 10 + 1 / 16), 0.005)
    assert_allclose(bounds.mcse.mean(), bounds.stderr.std(), 0.12)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (dist.Uniform(1, 2), "no finite information"),
        (dist.Normal(1, 1), "stays within the parameters' range"),
        (1.0, "prior must be a law"),
    ],
)
def test_unusable_priors_are_named(prior, message):
    with pytest.raises(ValueError, match=message):
        inference.van_trees(dist.Poisson, prior, key=KEY, draws=100)


def test_probabilities_that_sum_to_one():
    p = np.array([0.2, 0.3, 0.5])
    bound = jstat.cramer_rao(dist.Categorical, p, constraint=jnp.sum)
    assert_allclose(bound.cov, np.diag(p) - np.outer(p, p), 1e-13)
