import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jstat
from jstat import Status
from jstat.regression import diagnostics
from tests.regression.linear.examples import DESIGN, WEIGHTS, N, X, Y, assert_fails


def test_weighted_and_repeated_rows_match_statsmodels():
    counts, root = np.arange(N) % 3, np.sqrt(WEIGHTS)
    data = {"y": np.where(counts, Y, np.nan), "weights": WEIGHTS, "freq_weights": counts}
    found = diagnostics(jstat.ols(X, **data), X, **data)
    fit = sm.OLS((Y * root).repeat(counts), (DESIGN * root[:, None]).repeat(counts, axis=0)).fit()
    oracle = fit.get_influence()
    for ours, theirs in [
        (found.pearson, fit.resid),
        (found.residuals * root, fit.resid),
        (found.leverage, oracle.hat_matrix_diag),
        (found.standardized, oracle.resid_studentized_internal),
        (found.studentized, oracle.resid_studentized_external),
        (found.cooks_distance, oracle.cooks_distance[0]),
    ]:
        assert_allclose(np.repeat(ours, counts), theirs, 1e-9)
        assert np.isnan(ours[counts == 0]).all()


@pytest.mark.parametrize(("family", "oracle"), [("poisson", "Poisson"), ("gamma", "Gamma")])
def test_a_glm_matches_statsmodels(family, oracle):
    offset = np.log(WEIGHTS)
    full, small = (jstat.glm(v, Y, family=family, link="log", offset=offset) for v in (X, X[:, :1]))
    found, kind = diagnostics(full, X, Y, offset=offset), getattr(sm.families, oracle)
    fit, less = (
        sm.GLM(Y, v, kind(sm.families.links.Log()), offset).fit(tol=1e-14, tol_criterion="params")
        for v in (DESIGN, DESIGN[:, :2])
    )
    influence = fit.get_influence(observed=False)
    for ours, theirs in [
        (found.fitted, fit.fittedvalues),
        (found.deviance, fit.resid_deviance),
        (found.leverage, influence.hat_matrix_diag),
        (found.standardized, influence.resid_studentized),
        (found.cooks_distance, influence.cooks_distance[0]),
    ]:
        assert_allclose(ours, theirs, 1e-8)
    test, fall = (
        jstat.inference.nested_f_test(full, small),
        (less.deviance - fit.deviance) / fit.scale,
    )
    assert_allclose(test.statistic, fall / 2 if family == "gamma" else fall, 1e-8)


def test_the_derivative_in_a_zero_weight_is_the_effect_of_adding_the_row():
    def leverage(w):
        counts = jnp.where(np.arange(N) == 1, w, 1)
        fit = jstat.ols(X, Y, freq_weights=counts)
        return diagnostics(fit, X, Y, freq_weights=counts).leverage[0]

    others = np.delete(DESIGN, 1, axis=0)
    expected = -((DESIGN[0] @ np.linalg.solve(others.T @ others, DESIGN[1])) ** 2)
    assert_allclose(jax.jit(jax.grad(leverage))(0.0), expected, 1e-9)


def test_a_large_shift_costs_the_residuals_no_digits():
    found = diagnostics(jstat.ols(X + 1e11, Y), X + 1e11, Y)
    assert_allclose(found.residuals, sm.OLS(Y, DESIGN).fit().resid, 1e-10)


def test_rows_that_decide_the_fit():
    alone = np.column_stack([X[:, :2], np.arange(N) == 3])
    found = diagnostics(jstat.ols(alone, Y), alone, Y)
    assert_allclose(found.leverage[3], 1)
    assert np.isnan(found.cooks_distance).nonzero()[0].tolist() == [3]
    spoiled = X[:, 0] - (np.arange(N) == 5)
    found = diagnostics(jstat.ols(X, spoiled), X, spoiled)
    assert found.studentized[5] == -np.inf
    assert found.summary().splitlines()[4].startswith("row 5")


def test_other_data_and_other_fits_are_refused():
    assert_fails(Status.INVALID_INPUT, "same X, y", diagnostics, jstat.ols(X, Y), X, Y[::-1])
    assert_fails(Status.DEGENERATE, "exact", diagnostics, jstat.ols(X, X[:, 0]), X, X[:, 0])
    with pytest.raises(ValueError, match="by ols and glm"):
        diagnostics(jstat.gls(X, Y, np.eye(N)), X, Y)
