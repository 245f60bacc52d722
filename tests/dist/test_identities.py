"""Textbook values and relations between the laws."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats

from jstat import dist
from tests.dist.cases import NAN, once

KEY, LEVEL = jax.random.key(11), 1e-4


def test_gaussian_vector():
    law = dist.MultivariateNormal([0, 0], [[2, 1], [1, 2]])
    A, b = np.array([[1, 2], [0, -3.0]]), np.array([1, -1.0])

    def everything():
        y, image = law.sample(KEY, 9), dist.MultivariateNormal(b, A @ law.cov @ A.T)
        return law.log_prob([1, 0]), law.cdf([0, 0]), law.log_prob(y) - image.log_prob(y @ A.T + b)

    density, cdf, jacobian = once(everything)
    assert_allclose(density, -2.720517, atol=5e-7)
    assert_allclose([cdf, *jacobian], [1 / 3, *[np.log(3)] * 9], 1e-13)


def test_chi_squared_point_moments_and_characteristic_function():
    t, law = np.array([0.1, 1]), dist.ChiSquared(10)

    def functions(x):
        return jnp.r_[(x - 10) ** np.arange(2, 5), jnp.exp(1j * t * x)]

    point, found = once(lambda: (law.isf(0.05), law.expect(functions)))
    assert_allclose(point, 18.307038, atol=5e-7)
    assert_allclose(found, [20, 80, 1680, *(1 - 2j * t) ** -5], 1e-10)


def test_quadratic_forms_are_chi_squared():
    cov = np.array([[2, 1, 0], [1, 2, 0.5], [0, 0.5, 1]])

    def draws():
        vectors = dist.MultivariateNormal(np.ones(3), cov).sample(KEY, 20_000)
        return vectors - 1, dist.Normal(5, 2).sample(jax.random.fold_in(KEY, 1), (20_000, 6))

    centred, y = once(draws)
    distances = np.sum(centred * np.linalg.solve(cov, centred.T).T, axis=1)
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > LEVEL
    ranks = once(dist.ChiSquared(5).cdf, 6 * y.var(1) / 4), stats.norm(5, 2 / 6**0.5).cdf(y.mean(1))
    # Uniform cells show both margins, and their independence.
    cells = np.histogram2d(*ranks, bins=8, range=[[0, 1]] * 2)[0]
    assert stats.chisquare(cells.ravel()).pvalue > LEVEL


def test_student_point_moments_and_cauchy():
    x, r, n = np.array([-30, -1, 0, 0.4, 1e8]), np.array([[1], [2], [4]]), np.array([1, 2.2, 9])

    def everything():
        moments = dist.StudentT(n).expect(lambda t: t**r)
        return dist.StudentT(9).isf(0.025), dist.StudentT(1).sf(x), moments

    point, cauchy, moments = once(everything)
    assert_allclose(point, 2.262157, atol=5e-7)
    assert_allclose(cauchy, np.arctan2(1, x) / np.pi, 1e-13)
    even = n ** (r / 2) * special.beta((r + 1) / 2, (n - r) / 2) / special.beta(0.5, n / 2)
    assert_allclose(moments, np.where(r < n, np.where(r % 2, 0, even), NAN), 1e-10, 1e-13)


def test_noncentral_t_value_and_reflection():
    found = once(dist.StudentT(9, nc=np.array([1, -1])).cdf, np.array([2, -2]))
    assert_allclose([found[0], 1 - found[1]], 0.804144, atol=5e-7)


def test_f_point_mode_and_relations():
    def everything():
        law = dist.F(np.array([3, 10, 1]), np.array([10, 3, 9]))
        mode = 10 * (3 - 2) / (3 * (10 + 2))
        return law.isf(np.array([0.05, 0.95, 0.05])), jax.grad(dist.F(3, 10).log_prob)(mode)

    (point, mirrored, square), slope = once(everything)
    assert_allclose(point, 3.708265, atol=5e-7)
    assert_allclose([point * mirrored, square], [1, stats.t(9).isf(0.025) ** 2], 1e-12)
    assert_allclose(slope, 0, atol=1e-13)


def test_maxwell_mode_mean_and_energy():
    kT, mass = 1.5, 6.0
    law = dist.Maxwell(0.5)  # √(kT / mass)
    slope, mean, energy = once(
        lambda: (jax.grad(law.log_prob)(0.5**0.5), law.mean, law.expect(lambda v: mass * v**2 / 2))
    )
    assert_allclose([slope, energy], [0, 1.5 * kT], atol=1e-11)
    assert_allclose(mean / 0.5, 1.595769, atol=5e-7)


def test_log_normal_moments_and_products():
    law = dist.LogNormal(0, 1)
    moments, y = once(
        lambda: ((law.mean, law.variance), dist.LogNormal([1, -1], [0.5, 2]).sample(KEY, 20_000))
    )
    assert_allclose(moments, [1.648721, 4.670774], atol=5e-7)
    ranks = once(dist.LogNormal(2 + 0.5, (1 + 1) ** 0.5).cdf, y[:, 0] ** 2 * y[:, 1] ** -0.5)
    assert stats.kstest(ranks, "uniform").pvalue > LEVEL


def test_finite_table_and_laplace():
    table, laplace = dist.Categorical([0.6, 0.3, 0.1], values=[0, 1, 2]), dist.Laplace(0, 1 / 4)
    found = once(lambda: (table.mean, table.expect(jnp.square), laplace.expect(jnp.square)))
    assert_allclose(found, [0.5, 0.7, 2 / 4**2], 1e-13)


def test_gaussian_divergence_is_the_limit_of_the_log_likelihood_ratio():
    p, q = dist.Normal(0, 1), dist.Normal(0, 2)

    def everything():
        y = p.sample(KEY, 200_000)
        return (p.kl_divergence(q), q.kl_divergence(p)), p.log_prob(y) - q.log_prob(y)

    divergences, ratios = once(everything)
    assert_allclose(divergences, [0.318147, 0.806853], atol=5e-7)
    assert_allclose(ratios.mean(), divergences[0], atol=4 * stats.sem(ratios))
