import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import jstat
from jstat import Status
from jstat.regression import diagnostics, stagewise
from tests.regression.linear.examples import assert_fails

_longley = sm.datasets.longley.load_pandas()
X, Y = np.array(_longley.exog), np.array(_longley.endog)
DESIGN = sm.add_constant(X)


def fresh(X, y, columns, weights=1.0):
    return sm.WLS(y, np.column_stack([np.ones(len(y)), X[:, columns]]), weights).fit()


def test_each_stage_equals_a_fresh_fit():
    weights = np.linspace(1, 2, len(Y))
    stages = stagewise(X, Y, weights=weights)
    for j in range(6):
        oracle = fresh(X, Y, range(j + 1), weights)
        assert_allclose(stages.params[j], np.pad(oracle.params, (0, 5 - j)), 1e-8)
        assert_allclose(
            [v[j] for v in (stages.rss, stages.statistic, stages.pvalues, stages.aic, stages.bic)],
            [oracle.ssr, oracle.tvalues[-1] ** 2, oracle.pvalues[-1], oracle.aic, oracle.bic],
            1e-8,
        )
    assert (np.diff(stages.rss) <= 0).all()


def test_collinearity_over_the_stages_of_the_longley_data():
    stages = stagewise(X, Y, weights=np.ones(len(Y)))
    values, conditions = np.asarray(stages.singular_values()), stages.condition_numbers()
    assert_allclose(values[2, :4], np.linalg.svd(DESIGN[:, :4], compute_uv=False), 1e-8)
    assert not (values[1:] < values[:-1]).any()
    assert not (values[1:, 1:] > values[:-1, :-1]).any()
    assert (np.diff(conditions) > 0).all()
    assert_allclose(conditions[-1], 4.859e9, 1e-4)
    vif = diagnostics(jstat.ols(X, Y), X, Y).vif
    assert_allclose(vif, [135.53, 1788.51, 33.62, 3.59, 399.15, 758.98], atol=0.005)
    assert_allclose(
        stages.vif, [1 / (1 - fresh(X, X[:, j], range(j)).rsquared) for j in range(6)], 1e-8
    )


def test_forward_selection_on_tall_and_wide_data():
    wide = np.random.default_rng(0).normal(size=(16, 30)).cumsum(axis=1)
    wide[:, 5] = wide[:, 6] = 3
    for columns in (X, wide):
        stages, chosen = stagewise(columns, Y, forward=True, stages=6), []
        for _ in range(6):
            left = [j for j in range(columns.shape[1]) if j not in chosen and columns[:, j].std()]
            chosen.append(min(left, key=lambda j: fresh(columns, Y, [*chosen, j]).ssr))
        assert_array_equal(stages.order, chosen)
        assert_allclose(
            stages.params[-1, 1 + stages.order], fresh(columns, Y, chosen).params[1:], 1e-8
        )
        assert stages.pvalues is None


def test_a_column_that_adds_nothing_is_flagged():
    assert_fails(
        Status.RANK_DEFICIENT, "fewer stages", stagewise, X[:, [0, 1, 2, 3, 4, 1]], Y, forward=True
    )
    assert_fails(
        Status.NON_FINITE, "column 2 of X", stagewise, X * [1, 1, np.nan, 1, 1, 1], Y, forward=True
    )
