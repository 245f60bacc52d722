import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.formula.api import ols

import jstat
from jstat import Status, dist
from tests.nist import digits, load, needs_nist, peers
from tests.regression.linear.examples import assert_fails

Y9, G9 = np.array([1.0, 2, 3, 2, 3, 4, 6, 7, 8]), np.repeat([0, 1, 2], 3)
_survey = sm.datasets.anes96.load_pandas().data
FACTORS = pd.DataFrame(
    {"A": _survey.vote, "B": _survey.educ.clip(3, 6), "C": _survey.age // 35 > 0}
)
INCOME = np.array(_survey.income)


def test_one_way():
    test = jstat.anova(Y9, G9)
    assert_allclose([test.sum_squares, test.rss, test.statistic, test.pvalue], [42, 6, 21, 1 / 512])
    assert_allclose(test.df, [2, 6])
    assert_allclose(jstat.ols(np.eye(3)[G9, 1:], Y9).f_pvalue, 1 / 512)
    assert_allclose(jstat.anova(Y9, 10 - 7 * G9).statistic, 21)
    oracle = stats.f_oneway(*(INCOME[_survey.educ == level] for level in range(1, 8)))
    assert_allclose(jstat.anova(INCOME, _survey.educ).pvalue, oracle.pvalue, 1e-10)


def test_a_borderline_table_from_group_summaries_and_its_power():
    sizes, pattern = np.array([83, 51, 8]), np.array([51.0, -83, 0])
    pattern /= np.sqrt(sizes @ pattern**2)
    variances = np.full(3, (4616.64 - 238.59) / 139)
    test = jstat.anova(238.59**0.5 * pattern, range(3), freq_weights=sizes, variances=variances)
    assert_allclose([test.statistic, test.pvalue, *test.df], [3.78753, 0.02502, 2, 139], atol=5e-6)
    critical = dist.F(2, 139).isf(np.array([0.1, 0.05, 0.025, 0.01]))
    assert_allclose(critical, [2.3412, 3.0612, 3.7885, 4.7612], atol=5e-5)
    assert_allclose(
        jstat.inference.power((7.5 / 142) ** 0.5, 142, test="F", df=2), 0.67758, atol=5e-6
    )

    groups = np.repeat(range(3), sizes)
    study = jstat.study(
        dist.Normal(7.5**0.5 * pattern[groups]).sample,
        {"F": lambda y: jstat.anova(y, groups)},
        key=jax.random.key(0),
        replicates=20_000,
    )
    rate, error = study.measure("rejection_rate", "F")
    assert abs(rate - 0.67758) < 3 * error


@pytest.mark.parametrize(("ss_type", "order"), [(1, 3), (2, 3), (3, 3), (2, 1)])
def test_three_unbalanced_factors_match_statsmodels(ss_type, order):
    test = jstat.anova(INCOME, FACTORS, ss_type=ss_type, order=order)
    model = ols(
        f"y ~ (C(a, Sum) + C(b, Sum) + C(c, Sum)) ** {order}",
        FACTORS.rename(columns=str.lower).assign(y=INCOME),
    )
    oracle = sm.stats.anova_lm(model.fit(), typ=ss_type).drop("Intercept", errors="ignore")
    assert test.terms == ("A", "B", "C", "A:B", "A:C", "B:C", "A:B:C")[: len(oracle) - 1]
    assert_allclose([*test.sum_squares, test.rss], oracle.sum_sq, 1e-9)
    assert_allclose([*test.df[:, 0], test.df[0, 1]], oracle.df)
    assert_allclose(test.pvalue, oracle["PR(>F)"].iloc[:-1], 1e-8)


def test_type_three_under_any_coding():
    y, a, b = (
        [1, 2, 3, 6, 8, 4, 6, 5, 6, 7],
        np.repeat([0, 1], 5),
        np.repeat([0, 1, 0, 1], [3, 2, 2, 3]),
    )
    for groups in ((a, b), (5 - 3 * a, 1 - b), np.column_stack([a, b])):
        test = jstat.anova(y, groups, ss_type=3)
        assert_allclose([test.statistic[0], test.pvalue[0]], [1.8, stats.f.sf(1.8, 1, 6)])
    present = np.arange(12) < 10
    padded = (np.append(a, [-99, 7]), np.append(b, [0, 0]))
    test = jstat.anova([*y, np.nan, 1], padded, ss_type=3, freq_weights=present)
    assert_allclose(test.statistic[0], 1.8)
    assert_fails(Status.RANK_DEFICIENT, "cells are empty", jstat.anova, y, (a, a * b), ss_type=3)


def test_a_study_has_a_rejection_rate_for_each_term():
    groups = jax.numpy.stack([np.arange(12) % 2, np.arange(12) // 6], axis=1)
    study = jstat.study(
        dist.Normal(9.0 * groups[:, 0]).sample,
        {"table": lambda y: jstat.anova(y, groups, order=1)},
        key=jax.random.key(0),
        replicates=4000,
    )
    assert_allclose(study.measure("rejection_rate")[0], [1, 0.05], atol=0.011)
    assert "size 0.05, test 1" in study.summary()


def test_a_grid_that_is_mostly_empty():
    a, b = np.arange(21) // 3, (np.arange(21) // 3 + np.tile([0, 1, 3], 7)) % 7  # a Fano plane
    y = INCOME[:21]
    test = jstat.anova(y, {"block": a, "treatment": b}, order=1)
    oracle = sm.stats.anova_lm(
        ols("y ~ C(a) + C(b)", pd.DataFrame({"y": y, "a": a, "b": b})).fit(), typ=2
    )
    assert_allclose(test.pvalue, oracle["PR(>F)"].iloc[:-1], 1e-9)
    assert_fails(
        Status.RANK_DEFICIENT,
        "Term 0, 1 has",
        jstat.anova,
        y,
        {"block": a, "treatment": a},
        order=1,
    )


def test_float32_keeps_its_digits_over_millions_of_rows():
    groups = np.arange(2_000_000) % 2
    y = np.float32(np.random.default_rng(0).normal(100 + 5 * groups))
    oracle = stats.f_oneway(np.float64(y[::2]), np.float64(y[1::2]))
    assert_allclose(jstat.anova(y, groups).statistic, oracle.statistic, 2e-5)


def test_tables_that_say_nothing_are_flagged():
    assert_fails(Status.RANK_DEFICIENT, "one level", jstat.anova, Y9, 0 * G9)
    assert_fails(Status.DEGENERATE, "no residual degrees", jstat.anova, Y9, range(9))
    assert_fails(Status.DEGENERATE, "fits y exactly", jstat.anova, 0.1 * G9 + 0.7, G9)
    assert_fails(Status.INVALID_INPUT, "groups holds NaN", jstat.anova, Y9, [np.nan, *G9[1:]])
    assert_fails(Status.INVALID_INPUT, "levels − 1", jstat.anova, Y9, G9 + 1, levels=3)
    with pytest.raises(ValueError, match="levels must give their number"):
        jax.jit(jstat.anova)(Y9, G9)


@needs_nist
@pytest.mark.parametrize("name", ["AtmWtAg", "SiRstv", *(f"SmLs0{i}" for i in "1234578")])
def test_nist(name):
    problem = load("anova", name)
    test = jstat.anova(np.array(problem["data"]["y"], float), problem["data"]["group"])
    best = peers("anova", name)["scipy_f_oneway"]
    assert digits(test.statistic, problem["certified"]["f_statistic"]) >= best - 0.5
