"""Minimum-norm and truncated-SVD regression, and what it shows about conditioning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

import jstat
from jstat import Status, regression

rng = np.random.default_rng(0)
N, P = 9, 4
U, V = (linalg.qr(rng.normal(size=(n, P)), mode="economic")[0] for n in (N, P))
y, ONES = rng.normal(size=N), np.ones(N)


def with_values(*d):
    return U * d @ V.T


def fit(X, y, weights=ONES, **cut):
    return regression.truncated_svd(X, y, weights=weights, intercept=False, sigma=1, **cut)


def pseudoinverse(X, weights=ONES, **cut):
    return np.column_stack([fit(X, e, weights, **cut).params for e in np.eye(N)])


def test_the_least_norm_solution_is_the_pseudoinverse():
    X = with_values(3, 1, 0.1, 0)
    inverse = pseudoinverse(X)
    assert_allclose(inverse, linalg.pinv(X), 0, 1e-13)
    for A, B in ((X, inverse), (inverse, X)):  # Penrose's four identities
        assert_allclose(A @ B @ A, A, 0, 1e-13)
        assert_allclose(A @ B, (A @ B).T, 0, 1e-13)
    found = fit(X, y)
    assert found.rank == 3
    assert_allclose(found.edf, 3)
    assert_allclose(found.bias(V[:, 3]), -V[:, 3])  # the null space is lost, and nothing else
    assert_allclose(found.bias(V[:, 1]), 0, 0, 1e-14)
    assert "rank 3" in found.summary()


def test_a_rank_or_a_tolerance_gives_the_best_approximation_of_that_rank():
    X = with_values(3, 1, 0.4, 0.3)
    assert_allclose(fit(X, y, tolerance=0.2).params, np.linalg.lstsq(X, y, rcond=0.2)[0])
    error = X - X @ pseudoinverse(X, rank=2) @ X
    assert_allclose([linalg.norm(error, 2), linalg.norm(error)], [0.4, 0.5])
    assert_allclose(np.sum(1 / linalg.eigvalsh(fit(X, y).cov)), np.sum(X**2))
    assert not np.any(fit(X, y, rank=0).params)


def test_variances_follow_the_singular_values():
    d = np.array([30, 1, 0.5, 0.1])
    assert_allclose(V.T @ np.asarray(fit(with_values(*d), y).cov) @ V, np.diag(d**-2), 1e-11, 1e-11)
    assert_allclose(np.square(fit(U * [1, 2, 3, 1e-6], y).stderr), [1, 1 / 4, 1 / 9, 1e12], 1e-8)


def test_inner_products_on_both_sides_are_a_change_of_variables():
    A, Q, W = with_values(3, 1, 0.5, 0), rng.uniform(1, 2, N), linalg.toeplitz(0.5 ** np.arange(P))
    back = linalg.inv(linalg.cholesky(W))
    inverse = back @ pseudoinverse(A @ back, Q)
    assert_allclose(A @ inverse @ A, A, 0, 1e-13)
    assert_allclose(inverse @ A @ inverse, inverse, 0, 1e-13)
    for projector, metric in ((A @ inverse, np.diag(Q)), (inverse @ A, W)):  # self-adjoint
        assert_allclose(linalg.solve(metric, projector.T @ metric), projector, 0, 1e-13)


def test_with_an_intercept_a_wide_fit_is_principal_component_regression():
    X = rng.normal(3, 1, (N, 12))
    scores = PCA(3).fit_transform(X)
    found = regression.truncated_svd(X, y, rank=3)
    assert_allclose(found.predict(X), LinearRegression().fit(scores, y).predict(scores))
    S = np.column_stack([ONES, scores])
    hat = S @ linalg.pinv(S)
    assert_allclose(found.loo, np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2))
    truth, S = np.arange(13.0), np.column_stack([ONES, X])
    gain = np.column_stack([regression.truncated_svd(X, e, rank=3).params for e in np.eye(N)])
    assert_allclose(found.bias(truth), gain @ S @ truth - truth)
    assert_allclose(found.cov, found.sigma**2 * gain @ gain.T)


def test_derivatives_at_ties_on_both_sides_of_the_cut():
    along, response = rng.normal(size=(P, N)), y[:P]

    @jax.jit
    def twice(X):
        def once(X):
            params = lambda X: regression.truncated_svd(X, response, rank=2, intercept=False).params  # noqa: E731
            return jax.jvp(params, (X,), (along,))[1]

        return jax.jvp(once, (X,), (along,))

    def oracle(X):
        left, d, right = linalg.svd(X)
        return response @ left[:, :2] / d[:2] @ right[:2]

    for X in (with_values(2, 2, 1, 1).T, with_values(2, 1, 0, 0).T):
        a, b, c, d, e = (oracle(X + 1e-3 * step * along) for step in range(-2, 3))
        first, second = twice(X)
        assert_allclose(first, (a - 8 * b + 8 * d - e) / 12e-3, 1e-7)
        assert_allclose(second, (16 * (b + d) - 30 * c - a - e) / 12e-6, 1e-6)


def test_float32_keeps_a_short_column_however_many_rows():
    signs = (-1.0) ** (np.arange(200_000)[:, None] // [1, 2])
    X = (signs * [1, 0.01]).astype(np.float32)
    found = regression.truncated_svd(X, X @ np.float32([1, 100]), intercept=False)
    assert_allclose(found.params, [1, 100], 1e-5)


@pytest.mark.parametrize(
    ("cut", "status", "message"),
    [
        ({"rank": 2}, Status.DEGENERATE, "between equal"),
        ({"rank": 4}, Status.RANK_DEFICIENT, "Lower rank"),
        ({"rank": 9}, Status.RANK_DEFICIENT, "Lower rank"),
        ({"rank": 1.5}, Status.INVALID_INPUT, "whole number"),
        ({"tolerance": -1}, Status.INVALID_INPUT, "tolerance must"),
    ],
)
def test_a_bad_cut_fails_with_its_cause(cut, status, message):
    with pytest.raises(jstat.FitError, match=message) as error:
        fit(with_values(3, 1, 1, 0), y, **cut)
    assert error.value.status == status


def padded(A, b):
    """A small system beside an identity, in the shape that the other tests have compiled."""
    X = np.zeros((N, P))
    X[: len(A), :2], X[-2:, 2:] = A, np.eye(2)
    return X, np.pad(b, (0, N - len(b)))


def test_the_condition_number_bounds_the_change_in_a_solution():
    A = np.array([[1, 1], [1, 1.0001]])
    near, far = (fit(*padded(A, b)) for b in ([2, 2.0001], [2, 2.0002]))
    assert_allclose([near.params[:2], far.params[:2]], [[1, 1], [0, 2]], 0, 1e-10)
    condition = np.sqrt(np.linalg.cond(near.cov))
    assert round(condition) == 40002
    weak, strong = linalg.eigh(A)[1].T
    x, change = (linalg.norm(fit(*padded(A, b)).params) for b in (strong, weak))
    assert_allclose(change / x, condition, 1e-6)


def test_a_matrix_whose_products_are_singular_in_floating_point():
    X, b = padded([[1, 1], [1e-8, 0], [0, 1e-8]], [2, 1e-8, 1e-8])
    assert np.linalg.matrix_rank(X.T @ X) < P
    for found in (fit(X, b), jstat.ridge(X, b, 0, intercept=False)):
        assert_allclose(found.params, [1, 1, 0, 0], 0, 1e-7)


def test_the_triangle_of_a_weighted_design():
    X, weights = with_values(3, 1, 0.5, 0.1), rng.uniform(1, 2, N)
    R = np.asarray(regression.stagewise(X, y, intercept=False, weights=weights).triangle)
    theirs = linalg.qr(np.sqrt(weights)[:, None] * X, mode="economic")[1]
    assert_allclose(R, theirs * np.sign(np.diag(theirs))[:, None], 0, 1e-13)
    assert_allclose(R.T @ R, X.T * weights @ X)


def test_discretized_integration_is_ill_conditioned():
    A, odd = 0.01 * np.tri(100), 2 * np.arange(1, 101) - 1
    found = regression.truncated_svd(A, A @ odd, intercept=False, sigma=1)
    assert_allclose(found.params, odd)
    d = linalg.eigvalsh(found.cov) ** -0.5
    assert_allclose(d, 0.01 / (2 * np.sin(odd * np.pi / 402)))
    assert_allclose([d[0] / d[-1], jnp.linalg.cond(A)], 127.946, 0, 5e-4)
