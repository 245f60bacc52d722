"""The normal laws of vectors and of complex numbers."""

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jstat import dist
from tests.dist.cases import INF, information, once

KEY = jax.random.key(3)
MEAN, COV = np.array([1.0, -2, 0.5]), np.array([[4, 1, -0.5], [1, 2, 0.3], [-0.5, 0.3, 1]])


def test_density_and_invalid_covariances():
    singular = np.array([[0.1, 0.2], [0.3, 0.7], [0.4, 0.9]])
    covs = np.array([COV, singular @ singular.T, -COV, np.triu(COV)])
    x = np.array([[0.3, 1, 2], [9, -9, 0], [INF, INF, 0]])
    found = once(dist.MultivariateNormal(MEAN, covs).log_prob, x[:, None])
    assert_allclose(found[:, 0], [*stats.multivariate_normal(MEAN, COV).logpdf(x[:2]), -INF], 1e-13)
    assert np.isnan(found[:, 1:]).all()


def test_bad_shapes_and_a_cdf_in_three_dimensions_are_refused():
    with pytest.raises(ValueError, match="mean must have shape"):
        dist.MultivariateNormal(MEAN, np.eye(2))
    with pytest.raises(ValueError, match="shape of x must end in"):
        dist.MultivariateNormal(MEAN, COV).log_prob([1.0])
    with pytest.raises(ValueError, match="one or two dimensions"):
        dist.MultivariateNormal(MEAN, COV).cdf(MEAN)


def test_bivariate_cdf_and_its_gradient():
    def exact(h, k, rho):
        def integrand(x):
            return mp.npdf(x) / mp.npdf(h) * mp.ncdf((k - rho * x) / mp.sqrt(1 - rho**2))

        scale = integrand(mp.mpf(h))
        pieces = h - np.array([40, 8, 2, 0.5, 0.1, 0.02, 0])
        return float(mp.quad(lambda x: integrand(x) / scale, pieces) * scale * mp.npdf(h))

    def cdf(v):
        return dist.MultivariateNormal([0, 1], [[1, 2 * v[2]], [2 * v[2], 4]]).cdf(
            [v[0], 1 + 2 * v[1]]
        )

    rows = [(1, -1, 0.3), (-3, -2, -0.9), (-20, -20, 0.6), (0.5, 0.501, 0.9999), (-1, 1.001, -0.99)]
    values, gradients = once(jax.vmap(jax.value_and_grad(cdf)), np.array([*rows, (1, INF, 0.5)]))
    with mp.workdps(18):
        assert_allclose(values, [*(exact(*row) for row in rows), stats.norm.cdf(1)], 1e-11)
        slopes = [(exact(*rows[0] + h) - exact(*rows[0] - h)) / 2e-5 for h in 1e-5 * np.eye(3)]
    assert_allclose(gradients[[0, -1]], [slopes, [stats.norm.pdf(1), 0, 0]], 1e-8)


def test_information_and_divergence():
    def model(v):
        return dist.MultivariateNormal(v[0] * MEAN, COV + v[1] * np.diag([1.0, 2, 3]))

    def everything(v):
        hessian = jax.hessian(lambda w: model(v).kl_divergence(model(w)))(v)
        return information(model, v), hessian, model(v).kl_divergence(model(v + 1))

    found, hessian, divergence = once(everything, np.zeros(2))
    stretch, wider = np.linalg.solve(COV, np.diag([1, 2, 3])), COV + np.diag([1, 2, 3])
    expected = np.diag([MEAN @ np.linalg.solve(COV, MEAN), np.trace(stretch @ stretch) / 2])
    assert_allclose([found, hessian], [expected] * 2, 1e-12, 1e-14)
    ratio = np.linalg.solve(wider, COV)
    twice = np.trace(ratio) + MEAN @ np.linalg.solve(wider, MEAN) - 3 - np.linalg.slogdet(ratio)[1]
    assert_allclose(divergence, twice / 2, 1e-13)


def test_products_ask_for_full_precision_on_a_gpu():
    def fn(cov):
        law = dist.MultivariateNormal(MEAN.astype(np.float32), cov)
        return law.log_prob(law.sample(KEY, 5)).sum()

    traced = jax.jit(jax.grad(fn)).trace(COV.astype(np.float32))
    lines = traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
    products = [line for line in lines if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_complex_normal_is_a_pair_of_real_ones(dtype):
    def model(v):
        return dist.ComplexNormal(v[0] + 1j * v[1], v[2])

    def everything(v):
        z = model(v).sample(KEY, 50_000)
        return z, model(v).log_prob(z), information(model, v), model(v).kl_divergence(model(2 * v))

    with jax.enable_x64(dtype == np.float64):
        z, density, found, divergence = once(everything, np.array([1, -2, 3], dtype))
    assert z.real.dtype == density.dtype == dtype
    pair = stats.multivariate_normal([1, -2], 4.5)
    assert_allclose(density, pair.logpdf(np.c_[z.real, z.imag]), 50 * np.finfo(dtype).eps)
    assert stats.kstest(abs(z - (1 - 2j)) ** 2 / 9, "expon").pvalue > 1e-4
    assert stats.kstest(np.angle(z - (1 - 2j)), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-4
    assert_allclose(found, np.diag([2, 2, 4]) / 9, 1e-6)
    assert_allclose(divergence, 5 / 36 + 0.25 - 1 + np.log(4), 1e-6)
