import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_wine
from sklearn.decomposition import FactorAnalysis
from statsmodels.multivariate.factor_rotation import rotate_factors

import jstat
from jstat import FitError
from jstat.multivariate import Covariance

WINE = stats.zscore(load_wine().data)


def unit_diagonal(a):
    return np.outer(a, a) + np.diag(1 - np.square(a))


def fit(cov, k, **options):
    return jax.tree.map(np.asarray, jstat.factor_analysis(Covariance(cov), k, **options))


@pytest.mark.parametrize("method", ["ml", "min_trace"])
def test_one_factor_is_spearmans_and_not_the_first_component(method):
    a = np.array([0.9, 0.8, 0.7, 0.6])
    cov = unit_diagonal(a)
    found = fit(cov, 1, method=method)
    assert_allclose(found.loadings[0] ** 2, cov[0, 1] * cov[0, 2] / cov[1, 2], 1e-6)
    assert_allclose(found.noise_variances, [0.19, 0.36, 0.51, 0.64], 1e-6)
    assert np.all(found.noise_variances < 1 / np.diag(np.linalg.inv(cov)))
    assert_allclose(found.communalities, a**2, 1e-6)
    assert_allclose(found.score_cov, 0.116765, atol=5e-7)
    assert found.rank == 1
    inflated = jstat.pca(Covariance(cov), 1).loadings
    assert_allclose(np.ravel(inflated), [0.8935, 0.8522, 0.7971, 0.7266], atol=5e-5)


def test_wine_reaches_the_maximum_that_em_climbs_to():
    found = jax.tree.map(np.asarray, jstat.factor_analysis(WINE, 2))
    peer = FactorAnalysis(2, tol=1e-12, max_iter=5000, svd_method="lapack").fit(WINE)
    A, noise = found.loadings, found.noise_variances
    assert_allclose(found.loglik / len(WINE), -15.433658, atol=5e-7)
    assert (
        found.loglik
        >= stats.multivariate_normal(cov=peer.get_covariance()).logpdf(WINE).sum() - 1e-9
    )
    assert_allclose(noise, peer.noise_variance_, atol=1e-5)
    assert_allclose(np.abs(found.transform(WINE)), np.abs(peer.transform(WINE)), atol=1e-4)
    assert_allclose(found.communalities + noise, 1, 1e-12)
    signal = A.T / noise @ A
    assert signal[0, 0] > signal[1, 1] > 1e10 * abs(signal[0, 1])
    assert_allclose(found.score_cov, np.linalg.inv(np.eye(2) + signal), atol=1e-13)
    assert_allclose(found.aic, 2 * (13 + 13 + 25) - 2 * found.loglik)

    saturated = stats.multivariate_normal(cov=np.corrcoef(WINE.T)).logpdf(WINE).sum()
    statistic = (177 - 31 / 6 - 4 / 3) * 2 * (saturated - found.loglik) / 178
    test = found.fit_test()
    assert_allclose([test.statistic, test.pvalue], [statistic, stats.chi2(53).sf(statistic)])


def test_varimax_matches_statsmodels_and_leaves_the_model_alone():
    found = np.asarray(jstat.factor_analysis(WINE, 3, rotate="varimax").loadings)
    peer = FactorAnalysis(3, tol=1e-12, max_iter=20_000, svd_method="lapack").fit(WINE)
    lengths = np.linalg.norm(peer.components_, axis=0)[:, None]
    expected = rotate_factors(peer.components_.T / lengths, "varimax", tol=1e-9)[0] * lengths
    expected = expected[:, np.argsort(-np.sum(expected**2, axis=0))]
    expected *= np.sign(expected[np.abs(expected).argmax(axis=0), range(3)])
    assert_allclose(found, expected, atol=1e-4)


def test_varimax_leaves_a_symmetric_saddle_and_is_differentiable_at_a_tie():
    @jax.jit
    def derivative(cov, step):
        def rotated(cov):
            return jstat.factor_analysis(Covariance(cov), 2, rotate="varimax").loadings

        return jax.jvp(rotated, (cov,), (step,))

    for cross in (0.2, 0.0):
        A = np.kron([[1, cross], [cross, 1]], np.full((3, 1), 0.8))
        cov = A @ A.T + 0.3 * np.eye(6)
        found, change = derivative(cov, cov)
        assert_allclose(np.sort(found, axis=1), np.sort(A, axis=1), atol=1e-12)
        assert_allclose(change, found / 2, atol=1e-12)


def test_a_heywood_case_is_a_boundary_solution():
    found = fit([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]], 1)
    assert found.ok
    assert found.noise_variances[0] == 0
    assert found.at_bound.tolist() == [True, False, False]
    assert_allclose(found.loadings[:, 0], [1, 0.8, 0.8])
    assert "Heywood case): x[0]" in found.summary()


def test_small_samples_all_reach_a_maximum_on_or_off_the_boundary():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 30, 2)) @ rng.normal(size=(2, 7)) + rng.normal(size=(300, 30, 7))
    fits = jax.vmap(lambda X: jstat.factor_analysis(X, 3))(X)
    assert np.all(fits.ok)
    A, noise, at_bound = map(np.asarray, (fits.loadings, fits.noise_variances, fits.at_bound))
    assert {0, 1, 2} <= set(at_bound.sum(axis=1))
    W = np.linalg.inv(A @ A.mT + noise[..., None] * np.eye(7))
    slope = W @ np.array([np.cov(rows.T, ddof=0) for rows in X]) @ W - W
    assert_allclose(slope @ A, 0, atol=1e-9)
    in_noise = np.einsum("bii->bi", slope)
    assert_allclose(in_noise[~at_bound], 0, atol=1e-9)
    assert np.all(in_noise[at_bound] < 0)


def test_minimum_trace_recovers_planted_noise_and_can_overshoot_the_rank():
    rng = np.random.default_rng(0)
    A, noise = rng.normal(size=(30, 3)), rng.uniform(0.5, 2, 30)
    found = fit(A @ A.T + np.diag(noise), 3, method="min_trace")
    assert_allclose(found.noise_variances, noise, atol=1e-6)
    assert found.rank == 3
    found = fit(unit_diagonal([0.9, 0.3, 0.2]), 1, method="min_trace")
    assert_allclose(found.noise_variances, [0.55, 0.79, 0.88], 1e-6)
    assert "rank 2" in found.summary()


def test_minimum_trace_has_first_and_second_derivatives():
    rng = np.random.default_rng(0)
    cov, step = np.corrcoef(WINE[:, :6].T), np.cov(rng.normal(size=(6, 9))) - np.eye(6)

    def noise(t):
        data = Covariance(cov + t * step)
        return jstat.factor_analysis(data, 2, method="min_trace").noise_variances

    def twice(t):
        return jax.jvp(lambda t: jax.jvp(noise, (t,), (1.0,)), (t,), (1.0,))

    behind, here, ahead = (np.array(jax.jit(twice)(t)) for t in (-1e-4, 0.0, 1e-4))
    assert_allclose(here[1], (ahead[0] - behind[0]) / 2e-4, 1e-4, 1e-4)


@pytest.mark.parametrize(("p", "most"), [(3, 1), (4, 1), (5, 2), (6, 3), (10, 6)])
def test_more_factors_than_ledermanns_bound_are_refused(p, most):
    with pytest.raises(ValueError, match=f"at most {most} factors"):
        fit(np.eye(p), most + 1)


def test_models_that_the_data_do_not_identify_are_named():
    with pytest.raises(FitError, match="Lower k"):
        fit(np.eye(4), 1)
    with pytest.raises(FitError, match="touches only two"):
        fit(unit_diagonal([0.8, 0.7, 0, 0]), 1)
    with pytest.raises(FitError, match="not positive semi-definite"):
        fit(unit_diagonal([1.5, 1.5, 0.5, 0.5]), 1)
    with pytest.raises(FitError, match="column 4 of X is constant"):
        jstat.factor_analysis(np.where(np.arange(13) == 4, 0.1, WINE), 2)
    scales = np.array([1, 1, 1e-5, 1])
    with pytest.raises(FitError, match="column 2 of X varies too little"):
        fit(unit_diagonal([0.5] * 4) * scales * scales[:, None], 1, method="min_trace")
