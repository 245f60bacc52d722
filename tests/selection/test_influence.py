import re
import runpy
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jstat
from jstat import Status
from jstat.selection import influence

N = 40
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 2))
Y = X @ [0.4, -1] + rng.standard_t(3, N)


def on_slope(X, y, **options):
    return influence(jstat.ols, X, y, of=lambda fit: fit.params[1], **options)


def mean(values, freq_weights):
    return freq_weights @ values / jnp.sum(freq_weights)


def test_least_squares_effects_are_dfbeta_times_one_less_the_leverage():
    found, oracle = on_slope(X, Y), sm.OLS(Y, sm.add_constant(X)).fit()
    deletion = oracle.get_influence()
    expected = (deletion.params_not_obsi[:, 1] - oracle.params[1]) * (1 - deletion.hat_matrix_diag)
    assert_allclose(found.value, oracle.params[1], 1e-12)
    assert_allclose(found.effects, expected, 1e-9)
    assert_allclose(found.stderr, oracle.HC0_se[1], 1e-12)
    assert_array_equal(found.ranking, np.argsort(-abs(expected)))
    assert re.findall(r"row (\d+)", found.summary(rows=2)) == [*map(str, found.ranking[:2])]


def test_weights_repeat_and_remove_rows_and_nothing_recompiles(compilations):
    on_slope(X, Y)
    counts = np.arange(N) % 3
    compilations.clear()
    found = on_slope(X, np.where(counts == 0, np.nan, Y), freq_weights=counts)
    assert not compilations
    oracle = sm.OLS(Y.repeat(counts), sm.add_constant(X.repeat(counts, axis=0))).fit()
    expected = -oracle.model.pinv_wexog[1] * oracle.resid
    assert_allclose(np.repeat(np.asarray(found.effects), counts), expected, 1e-9)
    assert not np.asarray(found.effects)[counts == 0].any()
    assert_allclose(found.stderr, oracle.HC0_se[1], 1e-12)


def test_the_effects_on_a_p_value_match_differences_of_an_oracle():
    def pvalue(w):
        center = np.average(Y, weights=w)
        stderr = np.sqrt(w @ (Y - center) ** 2 / (w.sum() - 1) / w.sum())
        return 2 * stats.t.sf(abs(center / stderr), w.sum() - 1)

    found = influence(jstat.t_test, Y, of=lambda test: test.pvalue)
    expected = np.array([pvalue(1 - step) - pvalue(1 + step) for step in 1e-4 * np.eye(N)]) / 2e-4
    assert_allclose(found.effects, expected, 1e-6, 1e-10)
    assert_allclose(found.stderr, np.sqrt(N) * expected.std(), 1e-6)


def test_an_own_estimator_needs_no_result():
    found = influence(mean, Y.tolist())
    assert_allclose(found.effects, (Y.mean() - Y) / N, 1e-12)
    assert_allclose(found.stderr, Y.std() / np.sqrt(N), 1e-12)


def test_a_value_with_no_slope_is_said_to_have_none():
    assert "no slope" in influence(lambda y, freq_weights: y[0], Y).summary()


def test_a_failed_fit_passes_on_its_cause():
    with pytest.raises(jstat.FitError, match="column 1 of X is constant") as error:
        on_slope(X[:, [0, 0]], Y)
    assert error.value.status == Status.RANK_DEFICIENT
    found = on_slope(X[:, [0, 0]], Y, check=False)
    assert np.isnan(found.effects).all()
    assert_array_equal(found.ranking, -1)


def test_an_own_estimator_fails_by_its_value_its_slope_or_the_weights():
    weights = np.stack([np.ones(N), np.ones(N), np.linspace(-1, 2, N)])
    values = np.stack([Y, np.append(Y[1:], np.nan), Y])
    found = jax.jit(jax.vmap(lambda y, w: influence(mean, y, freq_weights=w)))(values, weights)
    assert_array_equal(found.status, [Status.OK, Status.NON_FINITE, Status.INVALID_INPUT])
    with pytest.raises(jstat.FitError, match="derivative in freq_weights"):
        influence(mean, np.zeros(N), of=jnp.sqrt)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: influence(jstat.ols, X, Y), "one floating-point number.*LinearFit"),
        (lambda: influence(mean, X), r"shape \(2,\)"),
        (lambda: influence(mean, Y, of=lambda value: value > 0), "bool"),
        (lambda: influence(mean, Y, of=1), "of must be a function"),
        (lambda: influence(Y, Y), "estimator must be a function"),
        (lambda: influence(mean), "data must be arrays"),
        (lambda: influence(mean, Y, freq_weights=[1, 2]), "freq_weights must have one value"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_script_finds_the_planted_rows_and_refits_confirm_them(monkeypatch, capsys):
    script = Path(__file__).parents[2] / "scripts" / "logistic_influence.py"
    monkeypatch.setattr(sys, "argv", [script.name, "--rows", "2000", "--columns", "2"])
    runpy.run_path(str(script))
    output = capsys.readouterr().out
    table = np.array(re.findall(r"^ +\d+ +(\S+) +(\S+)", output, re.M), float)
    assert table.shape == (10, 2)
    assert_allclose(table[:, 0], table[:, 1], 0.02)
    assert "5 of 5" in output
