import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.cross_decomposition import PLSSVD
from sklearn.datasets import load_linnerud

import jstat
from jstat import FitError
from jstat.multivariate import Covariance, reduced_rank

X, Y = load_linnerud(return_X_y=True)
COV = np.cov(X.T, Y.T)
SX, SXY, SY = COV[:3, :3], COV[:3, 3:], COV[3:, 3:]


def test_linnerud_has_its_correlations_variates_and_tests():
    fit = jax.tree.map(np.asarray, jstat.cca(X, Y))
    kappa = fit.correlations
    assert_allclose(kappa, [0.795608, 0.200556, 0.072570], atol=5e-7)
    assert_allclose(kappa, np.cos(subspace_angles(X - X.mean(0), Y - Y.mean(0)))[::-1])
    expected = np.block([[np.eye(3), np.diag(kappa)], [np.diag(kappa), np.eye(3)]])
    assert_allclose(np.cov(np.hstack(fit.transform(X, Y)).T), expected, atol=1e-13)
    assert_allclose(fit.x_loadings * kappa @ fit.y_loadings.T, SXY)
    test = fit.rank_test()
    assert_allclose(test.statistic, [16.255, 0.718, 0.082], atol=5e-4)
    assert_allclose(test.df, [9, 4, 1])
    assert_allclose(test.pvalue, [0.0617, 0.949, 0.775], atol=5e-4)
    assert (test.rank(), test.rank(0.9)) == (0, 1)
    assert "Rank 0 at size 0.05" in test.summary()

    maps = np.random.default_rng(0).normal(size=(2, 3, 3))
    assert_allclose(jstat.cca(X @ maps[0], Y @ maps[1]).correlations, kappa)
    moments = jstat.cca(Covariance(COV), 3)
    assert_allclose(moments.x_weights, fit.x_weights)
    assert_allclose(moments.y_weights, fit.y_weights)
    with pytest.raises(ValueError, match="needs the sample size"):
        moments.rank_test()


def test_alternating_regressions_find_the_same_pairs():
    fit, C = jstat.cca(X, Y), SXY.copy()
    for kappa, weights in zip(fit.correlations, np.transpose(fit.x_weights), strict=True):
        b = np.ones(3)
        for _ in range(100):
            a = np.linalg.solve(SX, C @ b)
            a /= np.sqrt(a @ SX @ a)
            b = np.linalg.solve(SY, C.T @ a)
            b /= np.sqrt(b @ SY @ b)
        assert_allclose(kappa, a @ C @ b)
        assert_allclose(np.abs(weights), np.abs(a))
        C -= a @ C @ b * np.outer(SX @ a, SY @ b)


def test_the_svd_of_the_moments_maximizes_covariance():
    cross = np.asarray(jstat.inference.moments(np.hstack([X, Y])).cov)[:3, 3:]
    U, sigma, _ = np.linalg.svd(cross)
    peer = PLSSVD(3, scale=False).fit(X, Y)
    assert_allclose(np.abs(U), np.abs(peer.x_weights_))
    assert_allclose(np.cov(np.hstack(peer.transform(X, Y)).T)[:3, 3:], np.diag(sigma), atol=1e-9)


def test_a_shared_variable_gives_a_correlation_of_one_and_no_test():
    shared = np.column_stack([Y[:, :2], X @ [1, 2, 3] - Y[:, 0]])
    for fit in jstat.cca(Covariance(np.cov(X.T, shared.T)), 3), jstat.cca(X, shared):
        assert np.sum(np.asarray(fit.correlations) > 1 - 1e-12) == 1
    with pytest.raises(FitError, match="no correlation of 1"):
        fit.rank_test()


def test_bad_columns_and_covariances_are_named():
    for bad in (np.full(20, 0.1), Y[:, 0] / 3 + 1e6):
        with pytest.raises(FitError, match="column 2 of Y is constant or a linear comb"):
            jstat.cca(X, np.column_stack([Y[:, :2], bad]))
    with pytest.raises(FitError, match="column 1 of Y holds NaN"):
        jstat.cca(X, Y * [1, np.nan, 1])
    with pytest.raises(FitError, match="not positive semi-definite"):
        jstat.cca(Covariance(np.block([[SX, 2 * SXY], [2 * SXY.T, SY]])), 3)
    with pytest.raises(ValueError, match="same rows"):
        jstat.cca(X, Y[1:])
    with pytest.raises(ValueError, match="number of its last variables"):
        jstat.cca(Covariance(COV), [3, 4])


def test_the_rank_test_has_its_size_and_power():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2000, 200, 3)), rng.normal(size=(2000, 200, 4))
    kappa = np.array([0.8, 0.5, 0])
    y[..., :3] = kappa * x + np.sqrt(1 - kappa**2) * y[..., :3]
    pvalues = np.asarray(jax.vmap(jstat.cca)(x, y).rank_test().pvalue)
    assert_allclose(np.mean(pvalues <= 0.05, axis=0), [1, 1, 0.05], atol=0.015)


def test_the_determinant_loss_keeps_the_canonical_pairs():
    fit, pairs = reduced_rank(X, Y, 2, loss="determinant"), jstat.cca(X, Y)
    kappa, error = np.asarray(pairs.correlations)[:2], np.asarray(fit.error_cov)
    weights, loadings = np.asarray(pairs.x_weights)[:, :2], np.asarray(pairs.y_loadings)[:, :2]
    assert_allclose(fit.coef, weights * kappa @ loadings.T)
    assert_allclose(error, np.cov((Y - np.asarray(fit.predict(X))).T))
    assert_allclose(np.trace(np.linalg.solve(SY, error)), 3 - np.sum(kappa**2))
    assert_allclose(np.linalg.det(error), np.linalg.det(SY) * np.prod(1 - kappa**2))


def test_the_trace_loss_projects_least_squares():
    full = np.linalg.lstsq(np.column_stack([np.ones(20), X]), Y)[0]
    assert_allclose(reduced_rank(X, Y, 3).params, full)
    assert_allclose(jstat.regression.multi_output(X, Y).params, full)
    values, W = np.linalg.eigh(SXY.T @ full[1:])
    fit = reduced_rank(X, Y, 1)
    assert_allclose(fit.coef, full[1:] @ W[:, 2:] @ W[:, 2:].T)
    assert_allclose(np.trace(fit.error_cov), np.trace(SY) - values[2])
    axis = np.linalg.eigh(SX)[1][:, 2]
    assert_allclose(reduced_rank(X, X, 1).coef, np.outer(axis, axis))


def test_a_rank_that_the_data_lack_or_that_splits_a_tie_fails():
    with pytest.raises(FitError, match="rank is above what the data allow: direction 1, 2"):
        reduced_rank(X, np.outer(X[:, 0], [1, 2, 3]), 3)
    white = np.linalg.qr(X - X.mean(0))[0]
    with pytest.raises(FitError, match="not unique"):
        reduced_rank(white, white, 1)
    with pytest.raises(ValueError, match="rank is 4"):
        reduced_rank(X, Y, 4)
