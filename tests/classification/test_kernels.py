"""The kernels, against scikit-learn's and against explicit feature maps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as theirs
from sklearn.metrics import pairwise

from jstat import kernels

rng = np.random.default_rng(0)


@pytest.mark.parametrize("p", [3, 40])
def test_the_matrices_match_scikit_learn_far_from_the_origin_too(p):
    X, Z, length = rng.normal(size=(7, p)), rng.normal(size=(5, p)), rng.uniform(2, 5, p)
    assert_allclose(kernels.Linear()(X, Z), X @ Z.T, 1e-12)
    expected = pairwise.polynomial_kernel(X, Z, 3, 0.5, 2)
    assert_allclose(kernels.Polynomial(3, 0.5, 2)(X, Z), expected, 1e-12)
    pairs = [(kernels.Gaussian(length), theirs.RBF(length))]
    pairs += [(kernels.Matern(length, nu), theirs.Matern(length, nu=nu)) for nu in (0.5, 1.5, 2.5)]
    for kernel, peer in pairs:
        assert_allclose(kernel(X, Z), peer(X, Z), 1e-12)
        assert_allclose(kernel(X + 1e6), peer(X), 1e-8)


def test_the_quadratic_kernel_is_that_of_its_features():
    X = rng.normal(size=(9, 2))
    features = np.column_stack([np.ones(9), 2**0.5 * X, X**2, 2**0.5 * X.prod(axis=1)])
    K = kernels.Polynomial(2)(X)
    assert_allclose(K, features @ features.T, 1e-12)
    values, vectors = np.linalg.eigh(K)
    finite = vectors[:, -6:] * np.sqrt(values[-6:])
    assert_allclose(finite @ finite.T, K, 1e-10)


@pytest.mark.parametrize(("nu", "curvature"), [(1.5, -3), (2.5, -5 / 3)])
def test_a_matern_kernel_has_its_derivatives_where_rows_coincide(nu, curvature):
    def at(x):
        return kernels.Matern(1.0, nu)(x[None], [0.0])[0, 0]

    assert_allclose(jax.jit(jax.value_and_grad(jax.grad(at)))(0.0), [0, curvature], 1e-14)


def test_a_product_in_blocks_and_a_users_function():
    X, coef = rng.normal(size=(701, 2)), rng.normal(size=701)
    sigmoid = kernels.as_kernel(lambda x, z: jnp.tanh(0.3 * x @ z - 1), X)
    expected = pairwise.sigmoid_kernel(X, X, 0.3, -1) @ coef
    assert_allclose(jax.jit(sigmoid.times)(X, X, coef), expected, 1e-10)


def test_bad_kernels_are_named():
    X = np.ones((2, 2))
    assert np.isnan(kernels.Gaussian(-1.0)(X)).all()
    for call, message in [
        (lambda: kernels.Gaussian([1, 2, 3])(X), "each of the 2 columns"),
        (lambda: kernels.Matern(1, 2)(X), "nu must be one of"),
        (lambda: kernels.Polynomial(1.5)(X), "degree must be"),
        (lambda: kernels.Linear()(X, np.ones((2, 3))), "same columns"),
        (lambda: kernels.as_kernel("rbf", X), "such as kernels.Gaussian"),
        (lambda: kernels.as_kernel(jnp.multiply, X), "to one number"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
