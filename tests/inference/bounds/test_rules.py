"""Information of laws that have only a log density, and identifiability."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import jstat
from jstat import dist, inference
from jstat.inference import Enumeration, Quadrature, Simulation

KEY = jax.random.key(0)


class Own:
    """Hides a law's closed-form information."""

    def __init__(self, law):
        self.log_prob, self.sample = law.log_prob, law.sample


def hidden(model):
    return lambda p: Own(model(p))


def gamma(p):
    return dist.Gamma(p[0], p[1])


def gamma_information(a, b):
    return np.array([[special.polygamma(1, a), 1 / b], [1 / b, a / b**2]])


def test_quadrature_on_the_line_in_any_units_and_with_heavy_tails():
    class Cauchy:
        def __init__(self, p):
            self.log_prob = lambda x: -jnp.log(jnp.pi * p[1] * (1 + ((x - p[0]) / p[1]) ** 2))

    for loc, scale in [(0, 1), (1e4, 1e-3), (-3e20, 1e19), (0, 1e-25)]:
        found = inference.information(Cauchy, [loc, scale], by=Quadrature())
        assert_allclose(found.matrix * scale**2, np.eye(2) / 2, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "params", "rule", "expected"),
    [
        (gamma, [0.3, 2e5], Quadrature(0), gamma_information(0.3, 2e5)),
        (gamma, [400, 2], Quadrature(0), gamma_information(400, 2)),
        (lambda a: dist.Beta(a, 2), 3, Quadrature(0, 1), [[1 / 9 + 1 / 16]]),
        (
            lambda p: dist.Laplace(p[0] * np.arange(3), p[1]),
            [5, 2],
            Quadrature(),
            np.diag([5, 3]) / 4,
        ),
        (lambda p: dist.Poisson(p * np.arange(1, 3)), 4, Enumeration(np.arange(80)), [[3 / 4]]),
        (dist.Bernoulli, 0.2, Enumeration([0, 1, 2]), [[1 / 0.16]]),
    ],
)
@pytest.mark.sweep
def test_deterministic_rules_match_closed_forms(model, params, rule, expected):
    found = inference.information(hidden(model), params, n=3, by=rule)
    assert_allclose(found.matrix, 3 * np.array(expected), 1e-9, 1e-14)
    assert found.mcse is None


def test_the_two_forms_of_the_information_agree_and_the_score_averages_to_zero():
    law, truth = dist.Gamma(2.0, 3.0), np.array([2.0, 3.0])
    y = law.ppf((np.arange(200_000) + 0.5) / 200_000)
    assert_allclose(jax.grad(lambda p: gamma(p).log_prob(y).mean())(truth), 0, atol=1e-5)
    for outer in (False, True):
        found = inference.observed_information(gamma, y, truth, outer=outer) / len(y)
        assert_allclose(found, gamma_information(2, 3), 1e-4)


def test_simulation_reports_errors_of_the_right_size():
    def run(key):
        rule = Simulation(key, draws=1000)
        found = inference.information(hidden(gamma), [2, 3], by=rule)
        bound = jstat.cramer_rao(hidden(gamma), [2, 3], by=rule)
        return jnp.append(found.matrix, bound.stderr), jnp.append(found.mcse, bound.mcse)

    values, errors = jstat.replicate(run, KEY, 400)
    exact = gamma_information(2, 3)
    expected = np.append(exact, np.sqrt(np.diag(np.linalg.inv(exact))))
    assert_allclose(values.mean(axis=0), expected, 0.015)
    assert_allclose(np.sqrt(np.mean(errors**2, axis=0)), values.std(axis=0), 0.12)


def test_the_derivative_of_a_simulated_information_of_counts():
    def found(rate):
        return inference.information(hidden(dist.Poisson), rate, by=Simulation(KEY, 200_000)).matrix

    assert_allclose(jax.jacfwd(found)(2.0), [[-1 / 4]], 0.1)


@pytest.mark.parametrize(
    ("model", "rule", "message"),
    [
        (lambda p: dist.Uniform(0, p), Quadrature(0, 2), "does not average to zero"),
        (lambda p: dist.Uniform(0, p), Simulation(KEY, 100), "does not average to zero"),
        (lambda p: dist.Uniform(p, p + 1), Quadrature(2, 3), "moves the law's support"),
        (lambda p: dist.Uniform(p, p + 1), Simulation(KEY, 100), "moves the law's support"),
        (dist.Normal, Quadrature(0, 3), "does not add up to 1"),
        (dist.Poisson, Enumeration(np.arange(6)), "does not add up to 1"),
        (dist.Normal, Quadrature(nodes=40), "has not converged|does not add up"),
        (dist.Normal, "quadrature", "by must be a Quadrature"),
        (dist.Normal, None, "pass by="),
    ],
)
def test_rules_that_cannot_be_trusted_fail(model, rule, message):
    with pytest.raises(ValueError, match=message):
        inference.information(hidden(model), 2.0, by=rule)


def test_gaussian_information_with_a_moving_mean_and_covariance():
    def moments(p):
        lags = np.abs(np.arange(3) - np.arange(3)[:, None])
        return p[0] * jnp.exp(p[1] * np.arange(3)), p[0] * p[1] ** lags

    truth = np.array([2, 0.4])
    (_, cov), (mean_slopes, cov_slopes) = moments(truth), jax.jacfwd(moments)(truth)
    relative = np.einsum("ab,bci->iac", np.linalg.inv(cov), cov_slopes)
    expected = mean_slopes.T @ np.linalg.solve(cov, mean_slopes)
    expected += np.einsum("iab,jba->ij", relative, relative) / 2

    def model(p):
        return dist.MultivariateNormal(*moments(p))

    assert_allclose(jstat.fisher_information(model, truth), expected, 1e-12)
    simulated = inference.information(hidden(model), truth, by=Simulation(KEY))
    assert (abs(simulated.matrix - expected) < 4 * simulated.mcse).all()


def test_null_directions_are_named():
    def model(p):
        return dist.Normal(p["a"] * p["b"], p["sd"])

    found = inference.information(model, {"a": 3, "b": 4, "sd": 1})
    assert found.rank == 2
    assert_allclose(found.null_space, np.outer([0.6, -0.8, 0], [1, 0, 0]), 1e-14)
    assert_allclose(found.eigenvalues, [0, 2, 25], 1e-14)
    assert found.identified.tolist() == [False, False, True]
    assert "moving a by 0.6000, b by -0.8000." in found.summary()


def test_the_rank_of_a_sum_a_cube_and_a_factor_model():
    total = inference.information(lambda p: dist.Normal(p[0] + p[1]), [1, 2])
    assert_allclose(total.null_space[:, 0], np.array([1, -1]) / 2**0.5)
    assert inference.information(lambda p: dist.Normal(p**3), 0).rank == 0

    def one_factor(p):
        return dist.MultivariateNormal(0 * p[0], jnp.outer(p[0], p[0]) + jnp.diag(p[1]))

    for m, rank in [(2, 3), (3, 6)]:
        assert (
            inference.information(one_factor, np.linspace(0.5, 2, 2 * m).reshape(2, m)).rank == rank
        )
