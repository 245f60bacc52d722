import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, stats
from sklearn.datasets import load_linnerud

import jstat
from jstat import Status
from jstat.regression import multi_output
from tests.regression.linear.examples import assert_fails

X, Y = load_linnerud(return_X_y=True)
DESIGN, WEIGHTS = sm.add_constant(X), np.linspace(0.5, 3, 20)


def test_each_column_is_a_weighted_fit():
    fit = multi_output(X, Y, weights=WEIGHTS)
    oracles = [sm.WLS(y, DESIGN, WEIGHTS).fit() for y in Y.T]
    for ours, name in [
        (fit.params, "params"),
        (fit.pvalues, "pvalues"),
        (fit.r_squared, "rsquared"),
        (fit.predict(X), "fittedvalues"),
    ]:
        assert_allclose(ours.T, [getattr(oracle, name) for oracle in oracles], 1e-9)
    E = np.column_stack([oracle.wresid for oracle in oracles])
    assert_allclose(fit.cov, np.kron(oracles[0].normalized_cov_params, E.T @ E / 16), 1e-9)
    loglik = (
        stats.multivariate_normal(cov=E.T @ E / 20).logpdf(E).sum() + 1.5 * np.log(WEIGHTS).sum()
    )
    assert_allclose(fit.loglik, loglik, 1e-11)
    assert "y2 x1" in fit.summary()


def test_it_equals_gls_on_the_stacked_system():
    fit = multi_output(X, Y, weights=WEIGHTS)

    def stacked(covariances):
        R = linalg.block_diag(*covariances)
        return jstat.gls(np.kron(DESIGN, np.eye(3)), Y.ravel(), R, intercept=False, sigma=1)

    same = stacked(fit.noise_cov / WEIGHTS[:, None, None])
    assert_allclose(same.params, fit.params.ravel(), 1e-9)
    assert_allclose(same.cov, fit.cov, 1e-8)
    precisions = stats.wishart(5, np.eye(3), seed=0).rvs(20)
    M = np.einsum("ti,tj,tab->iajb", DESIGN, DESIGN, precisions).reshape(12, 12)
    expected = np.linalg.solve(M, np.einsum("ti,tab,tb->ia", DESIGN, precisions, Y).ravel())
    assert_allclose(stacked(np.linalg.inv(precisions)).params, expected, 1e-8)


def test_dependent_exact_and_missing_responses():
    assert multi_output(X, Y[:, [0, 1, 1]], weights=WEIGHTS).loglik == np.inf
    close = multi_output(
        X, np.column_stack([X[:, 0] / 7, 1e9 + X[:, 0] + 1e-5 * Y[:, 1], Y[:, 1]]), weights=WEIGHTS
    )
    assert close.exact.tolist() == [True, False, False]
    assert_allclose(close.stderr[:, 1], 1e-5 * close.stderr[:, 2], 0.01)
    bad = Y * [1, np.nan, 1]
    assert_fails(Status.NON_FINITE, "column 1 of Y", multi_output, X, bad, weights=WEIGHTS)


def test_a_state_space_model_with_observed_states():
    n, rng = 4000, np.random.default_rng(0)
    system, loadings = (
        np.array([[0.5, 0.2, 1], [-0.3, 0.6, 0], [1, 2, 0.5]]),
        rng.normal(size=(3, 2)),
    )

    def identify(noise, feedback=False):
        inputs, outputs = np.ones((n, 3)), np.ones((n + 1, 3))
        for t in range(n):
            inputs[t] = *outputs[t, :2], -0.1 * outputs[t, 0] if feedback else rng.normal()
            outputs[t + 1] = system @ inputs[t] + noise * loadings @ rng.normal(size=2)
        return multi_output(inputs, outputs[1:], intercept=False)

    assert_allclose(identify(0).params.T, system, atol=1e-13)
    fit = identify(1)
    assert np.abs(fit.params.T - system).max() < 4 / n**0.5
    assert_allclose(fit.noise_cov, loadings @ loadings.T, 0.08, 0.01)
    assert_fails(Status.RANK_DEFICIENT, "column 2", identify, 1, feedback=True)
