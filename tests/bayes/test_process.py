import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.interpolate import make_smoothing_spline
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score

from jstat import FitError, bayes, kernels, regression, selection

X = np.sort(np.random.default_rng(0).uniform(0, 5, 10))[:, None]
Y = np.random.default_rng(1).normal(np.sin(X[:, 0]) + 2, 0.2)
NEW = np.array([[0.5], [2.2], [4.0]])


def process(noise, length=1.0, variance=1.0, X=X):
    kernel = kernels.Gaussian(length)
    return bayes.gaussian_process(X, Y, kernel=kernel, noise=noise, prior_variance=variance)


def test_three_points():
    fit = bayes.gaussian_process([0, 1, 2], [1, 3, 2], kernel=kernels.Gaussian(), noise=0.1)
    assert_allclose(fit.dual_coef, [-0.790485, 3.027417, 0.246145], atol=5e-7)
    found = np.append(fit.predict([0.5]), fit.predict_variance([0.5]))
    assert_allclose(found, [2.053997, 0.082395], atol=5e-7)


def test_the_posterior_and_the_evidences_gradient_agree_with_scikit_learn():
    logs = np.log([2.0, 0.7, 0.1])
    kernel = ConstantKernel(2) * RBF(0.7) + WhiteKernel(0.1)
    peer = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, Y)
    fit, (mean, cov) = process(0.1, 0.7, 2.0), peer.predict(NEW, return_cov=True)
    cov -= 0.1 * np.eye(3)
    assert_allclose(fit.predict_cov(NEW), cov, atol=1e-13)
    ends = stats.norm.interval(0.9, mean, np.diag(cov) ** 0.5)
    assert_allclose(fit.mean_interval(NEW, 0.9), np.transpose(ends))

    def both(logs):
        fit = process(*jnp.exp(logs[::-1]))
        return jnp.stack([fit.log_evidence, fit.predict_variance(NEW)[0]])

    value, gradient = peer.log_marginal_likelihood(logs, eval_gradient=True)
    slopes = np.asarray(jax.jit(jax.jacrev(both))(logs))
    assert_allclose([fit.log_evidence, *slopes[0]], [value, *gradient])
    up, down = (process(0.1, 0.7 * np.exp(h), 2.0).predict_cov(NEW) for h in (1e-5, -1e-5))
    assert_allclose(slopes[1, 1], (np.asarray(up) - np.asarray(down))[0, 0] / 2e-5, 1e-7)


def test_no_noise_interpolates_or_is_flagged():
    assert_allclose(process(0.0, 0.2).predict(X[:3]), Y[:3])
    assert_allclose(process(0.0, 0.2).predict_cov(X[:3]), 0, atol=1e-14)
    for bad in ({"length": 20.0}, {"X": X[[0, *range(9)]]}):
        with pytest.raises(FitError, match="noise is too small"):
            process(0.0, **bad)
    with pytest.raises(FitError, match="noise must be finite, and 0 or more"):
        process(-0.1)


def test_kernel_ridge_with_precisions_and_under_cross_validation():
    q, kernel = np.linspace(1, 3, 10), kernels.Gaussian()
    peer = KernelRidge(0.3, kernel="rbf", gamma=0.5)
    fit = regression.kernel_ridge(X, Y, 0.3 / q, kernel=kernel)
    assert_allclose(fit.dual_coef, peer.fit(X, Y, sample_weight=q).dual_coef_)
    cost = q @ (Y - peer.predict(X)) ** 2 + 0.3 * float(fit.squared_norm)
    assert_allclose(cost, 0.3 * Y @ peer.dual_coef_)
    found = selection.cross_validate(
        lambda *args, **options: regression.kernel_ridge(*args, kernel=kernel, **options),
        X,
        Y,
        candidates=[0.3],
    )
    assert_allclose(found.scores, [-cross_val_score(peer, X, Y, scoring="neg_mean_squared_error")])


def test_the_norm_under_brownian_motion_is_the_energy_of_the_slope():
    def kernel(sign):
        sign = np.array([sign])
        return lambda x, z: jnp.minimum(x, z) @ sign

    fit = regression.kernel_ridge(X, Y, 0, kernel=kernel(1.0))
    steps = np.diff(Y, prepend=0) ** 2 / np.diff(X[:, 0], prepend=0)
    assert_allclose(fit.squared_norm, steps.sum())
    # The inner product with k(·, s) is the value at s.
    products = np.asarray(fit.dual_coef) @ np.minimum(X, NEW.T)
    assert_allclose(products, np.interp(NEW[:, 0], X[:, 0], Y))
    with pytest.raises(FitError, match="kernel's matrix is not positive semi-definite"):
        regression.kernel_ridge(X, Y, 100, kernel=kernel(-1.0))


def test_a_cubic_kernel_with_a_linear_trend_is_the_smoothing_spline():
    def cubic(x, z, np=jnp):
        u, v = np.minimum(x, z)[..., 0], np.maximum(x, z)[..., 0]
        return u**2 * (3 * v - u) / 6

    fit = bayes.gaussian_process(X, Y, kernel=cubic, noise=0.2, prior_variance=2, trend="linear")
    assert_allclose(fit.predict(NEW), make_smoothing_spline(X[:, 0], Y, lam=0.1)(NEW[:, 0]))

    T, rows = np.c_[np.ones(13), np.r_[X, NEW]], np.r_[X, NEW]
    K = 2 * cubic(rows[:, None], rows, np)
    V = K[:10, :10] + 0.2 * np.eye(10)
    system, sides = (
        np.block([[V, T[:10]], [T[:10].T, np.zeros((2, 2))]]),
        np.c_[K[10:, :10], T[10:]],
    )
    solved = linalg.solve(system, np.r_[Y, 0, 0])
    assert_allclose(fit.trend_coef, solved[10:])
    assert_allclose(fit.predict_cov(NEW), K[10:, 10:] - sides @ linalg.solve(system, sides.T))
    deviance = 8 * np.log(2 * np.pi) + np.linalg.slogdet(system)[1] + Y @ solved[:10]
    assert_allclose(fit.log_evidence, -deviance / 2)
    with pytest.raises(FitError, match="column 0 of X is constant"):
        bayes.gaussian_process(0 * X + 1, Y, kernel=cubic, noise=0.2, trend="linear")
