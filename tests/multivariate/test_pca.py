import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

import jstat
from jstat import FitError, Status
from jstat.linalg.principal import iterates
from jstat.multivariate import Covariance, karhunen_loeve


def planted(n, p, singular, seed=0):
    """Centred rows with these singular values, and their right vectors."""
    rng, r = np.random.default_rng(seed), len(singular)
    U = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, r))]))[0][:, 1:]
    V = np.linalg.qr(rng.normal(size=(p, r)))[0]
    V *= np.sign(V[np.abs(V).argmax(axis=0), np.arange(r)])
    return U * singular @ V.T, V.T


def test_iris_matches_scikit_learn_and_its_scores_are_uncorrelated():
    X = datasets.load_iris().data
    fit, peer = jstat.pca(X, 4), PCA().fit(X)
    assert_allclose(fit.variances, [4.228242, 0.242671, 0.078210, 0.023835], atol=5e-7)
    assert_allclose(fit.components, peer.components_, atol=1e-12)
    scores = np.asarray(fit.transform(X))
    assert_allclose(np.cov(scores.T), np.diag(fit.variances), atol=1e-13)
    assert_allclose(np.cov(fit.transform(X, whiten=True).T), np.eye(4), atol=1e-13)
    assert_allclose(np.linalg.norm(scores, axis=1), np.linalg.norm(X - X.mean(0), axis=1))
    assert_allclose(fit.inverse_transform(scores), X, 1e-13)
    assert fit.needed_for(1.0) == 4


def test_digits_truncate_and_classify_as_with_scikit_learn():
    X, labels = datasets.load_digits(return_X_y=True)
    fit, cov = jstat.pca(X, 30, freq_weights=np.ones(len(X))), np.cov(X.T)
    assert_allclose(fit.explained[:3], [0.1489, 0.1362, 0.1179], atol=5e-5)
    assert [fit.needed_for(share) for share in (0.9, 0.95, 0.99)] == [21, 29, -1]
    dropped, A = np.linalg.eigvalsh(cov)[::-1][30:], np.asarray(fit.loadings)
    assert_allclose(np.linalg.norm(cov - A @ A.T, 2), dropped[0])
    assert_allclose(np.sum((cov - A @ A.T) ** 2), np.sum(dropped**2))
    kept = np.asarray(fit.inverse_transform(fit.transform(X)))
    assert_allclose(np.sum((X - kept) ** 2) / (len(X) - 1), dropped.sum())
    assert_allclose((X - kept).T @ kept, 0, atol=1e-7)
    assert_allclose(fit.noise_variance, PCA(30, svd_solver="full").fit(X).noise_variance_)

    scores = np.asarray(jstat.pca(X, 30, freq_weights=np.arange(len(X)) < 1000).transform(X))
    for k, accuracy in {2: 0.527, 5: 0.863, 10: 0.936, 20: 0.957}.items():
        nearest = KNeighborsClassifier(1).fit(scores[:1000, :k], labels[:1000])
        assert_allclose(nearest.score(scores[1000:, :k], labels[1000:]), accuracy, atol=5e-4)


def test_scaling_changes_the_components_of_wine_and_names_a_constant_column():
    X = datasets.load_wine().data
    fit = jstat.pca(X, 1, scale=True)
    assert_allclose(fit.variances, np.linalg.eigvalsh(np.corrcoef(X.T))[-1])
    assert_allclose(np.var(fit.transform(X), ddof=1), fit.variances)
    assert_allclose(fit.explained, 0.362, atol=5e-4)
    X[:, 5] = 0.1
    with pytest.raises(FitError, match="column 5 of X is constant"):
        jstat.pca(X, 1, scale=True)


@pytest.mark.parametrize("shape", [(150, 4), (9, 40), (420, 400)])
def test_each_way_resolves_small_components_and_refuses_absent_ones(shape):
    assert iterates(*shape, 4) == (shape == (420, 400))
    tail = np.linspace(0.9, 0.1, min(shape[0] - 1, shape[1]) - 4)
    for singular, tolerance in [([4, 3, 2, 1], 1e-9), ([1, 1e-3, 1e-6, 1e-9], 1e-6)]:
        X, axes = planted(*shape, np.append(singular, singular[-1] * tail))
        fit = jstat.pca(X, 4)
        assert_allclose(fit.variances, np.square(singular) / (len(X) - 1), tolerance)
        assert_allclose(fit.components, axes[:4], atol=tolerance)
    with pytest.raises(FitError, match=r"above the rank .* component 2, 3 "):
        jstat.pca(planted(*shape, [2, 1])[0] + 1e6, 4)


def test_float32_resolves_small_components_that_lie_close_together():
    X, axes = planted(420, 400, np.append(14, np.linspace(1.05, 1, 399)))
    found = np.asarray(jstat.pca(np.float32(X), 4).components)
    assert_allclose(np.abs(np.sum(found * axes[:4], axis=1)), 1, atol=1e-4)


@pytest.mark.parametrize("shape", [(9, 40), (420, 400)])
def test_derivatives_of_wide_and_large_fits_when_discarded_variances_tie(shape):
    X = planted(*shape, [4, 3, 2, 1.5, 1, 1, 1])[0]
    rng = np.random.default_rng(1)
    step, weights = rng.normal(size=shape) / np.sqrt(X.size), rng.normal(size=(4, shape[1]))

    def total(fit):
        return (fit.components * weights).sum() + fit.variances[3]

    gradient = jax.jit(jax.grad(lambda X: total(jstat.pca(X, 4))))(X)
    ahead, behind = (PCA(4, svd_solver="full").fit(X + h * step) for h in (1e-5, -1e-5))
    change = np.sum((ahead.components_ - behind.components_) * weights)
    change += ahead.explained_variance_[3] - behind.explained_variance_[3]
    assert_allclose(np.vdot(gradient, step), change / 2e-5, 1e-6)


def test_the_top_vector_is_differentiable_over_a_tie_and_a_tied_one_is_not():
    def product(t, which):
        cov = jnp.diag(jnp.array([3.0, 1, 1])).at[[0, 1], [1, 0]].set(t)
        v = jstat.pca(Covariance(cov), 2).components[which]
        return v[0] * v[1] + v[1] * v[2] * which

    gradient = jax.jit(jax.grad(product))
    assert_allclose(gradient(0.0, 0), 0.5, 1e-14)
    assert np.isnan(gradient(0.0, 1))


def test_equal_noise_and_given_noise_follow_from_a_covariance():
    fit = jstat.pca(Covariance([[2, 1], [1, 2]]), 1)
    assert_allclose(fit.noise_variance, 1)
    assert_allclose(fit.components * np.sqrt(fit.variances - fit.noise_variance), [[1, 1]])

    A, noise = np.random.default_rng(0).normal(size=(4, 2)), np.diag([1.0, 2, 3, 4])
    cov = A @ A.T + noise
    found = np.asarray(jstat.pca(Covariance(cov - noise), 2).loadings)
    assert_allclose(found @ found.T + noise, cov, 1e-12)
    relations = np.linalg.svd(found.T)[2][2:]
    assert_allclose(relations @ cov @ relations.T, relations @ noise @ relations.T, 1e-12)
    with pytest.raises(FitError, match="not positive semi-definite") as error:
        jstat.pca(Covariance(cov - 1.01 * noise), 2)
    assert error.value.status == Status.NOT_POSITIVE_DEFINITE
    with pytest.raises(FitError, match="not symmetric"):
        jstat.pca(Covariance(np.triu(cov)), 2)


def test_descent_finds_the_principal_subspace():
    cov, solver = np.diag([5, 3, 1, 0.5]), optax.sgd(0.02)

    def loss(W):
        rest = jnp.eye(4) - W @ W.T
        return jnp.trace(rest @ cov @ rest)

    def step(_, W):
        return W + solver.update(jax.grad(loss)(W), solver.init(W))[0]

    W = jax.lax.fori_loop(0, 1000, step, np.random.default_rng(0).normal(size=(4, 2)) / 3)
    W, fit = np.asarray(W), jstat.pca(Covariance(cov), 2)
    assert_allclose(W @ W.T, np.diag([1, 1, 0, 0]), atol=1e-10)
    assert_allclose(fit.components.T @ fit.components, W @ W.T, atol=1e-10)
    assert_allclose(2 * fit.noise_variance, 1.5)


def test_signs_do_not_follow_rounding():
    for r in np.linspace(-0.9, -0.1, 9):
        fit = jstat.pca(Covariance([[1, r], [r, 1 + 1e-15]]), 1)
        assert_allclose(fit.components, np.array([[1, -1]]) / np.sqrt(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jstat.pca(np.eye(3), 4), "above the rank"),
        (lambda: jstat.pca(np.eye(3), 0), "k must be a positive integer"),
        (lambda: jstat.pca(np.ones((2, 3, 3)), 1), "use jax.vmap"),
        (lambda: jstat.pca(Covariance(np.ones((2, 3))), 1), "square"),
        (lambda: jstat.pca(Covariance(np.eye(2)), 1, freq_weights=[1, 1]), "needs rows"),
        (lambda: karhunen_loeve(jnp.minimum, [1, 2], [1, 1], 3), "above the rank"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def midpoints(kernel, low, high, k):
    t = low + (np.arange(400) + 0.5) * (high - low) / 400
    return t, karhunen_loeve(kernel, t, np.full(400, (high - low) / 400), k)


def test_brownian_motion_expands_as_in_closed_form():
    t, found = midpoints(jnp.minimum, 0, 1, 25)
    rates, modes = (np.arange(4) + 0.5) * np.pi, np.asarray(found.modes)
    assert_allclose(found.variances[:4], rates**-2, atol=1e-5)
    assert_allclose(found.total_variance, 0.5)
    assert_allclose(np.cumsum(found.explained)[:2], [0.8106, 0.9006], atol=5e-5)
    assert found.needed_for(0.99) == 21
    new = np.array([0.1234, 0.777])
    exact = np.sqrt(2) * np.sin(np.outer(rates, new))
    assert_allclose(np.abs(found.modes_at(new))[:4], np.abs(exact), atol=1e-4)
    rest = np.minimum.outer(t, t) - modes[:3].T * np.asarray(found.variances)[:3] @ modes[:3]
    assert_allclose(np.linalg.eigvalsh(rest / 400)[-1], found.variances[3])

    steps = np.random.default_rng(0).normal(size=(4000, 400)) * np.sqrt(np.diff(t, prepend=0))
    paths = steps.cumsum(axis=1)
    coefficients = found.transform(paths)
    assert_allclose(np.cov(coefficients.T), np.eye(25), atol=0.08)
    energy = np.mean((paths - np.asarray(found.inverse_transform(coefficients))) ** 2)
    assert_allclose(energy, 0.5 - np.sum(np.asarray(found.variances)), 0.01)


def test_periodic_and_exponential_covariances_have_their_closed_forms():
    def periodic(t, s):
        angle = (t - s) * np.pi / 3
        return 1 + 0.5 * jnp.cos(angle) + 0.2 * jnp.cos(2 * angle)

    nodes = np.linspace(-3, 3, 12, endpoint=False)
    found = karhunen_loeve(periodic, nodes, np.full(12, 0.5), 5)
    assert_allclose(found.variances, [6, 1.5, 1.5, 0.6, 0.6])
    with pytest.raises(FitError, match="above the rank"):
        karhunen_loeve(periodic, np.resize(nodes[:4], 12), np.full(12, 0.5), 5)

    def condition(w, j):
        return w * np.sin(w - j * np.pi / 2) - np.cos(w - j * np.pi / 2)

    w = np.array([brentq(condition, j * np.pi / 2, (j + 1) * np.pi / 2, j) for j in range(4)])
    found = midpoints(jstat.kernels.Matern(1.0, 0.5), -1, 1, 4)[1]
    assert_allclose(found.variances[:4], 2 / (1 + w**2), atol=1e-5)
    with pytest.raises(FitError, match="not positive semi-definite"):
        midpoints(jnp.minimum, -0.1, 1, 4)
