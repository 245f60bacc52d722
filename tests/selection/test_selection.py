"""Cross-validation, choice by a criterion, and tuning, against scikit-learn and explicit refits."""

import runpy
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import model_selection as sk
from sklearn.linear_model import LassoCV, Ridge, RidgeCV

import jstat
from jstat import Status, regression
from jstat.selection import choose, cross_validate, tune

rng = np.random.default_rng(0)
N = 23
X = rng.normal(size=(N, 3))
y = rng.normal(X @ [1, 0.5, 0])
x, PENALTIES, COUNTS = X[:, 0], np.array([0.1, 3, 10, 300]), np.arange(N) % 3 * 1.0


class Line(NamedTuple):
    """A user's own fit, which compiles in no time: a ridge through the origin."""

    slope: jax.Array
    ok: jax.Array

    def predict(self, x):
        return self.slope[..., None] * x


def line(x, y, penalty=1.0, *, freq_weights):
    slope = freq_weights @ (x * y) / (freq_weights @ x**2 + penalty)
    return Line(slope, jnp.all(penalty >= 0))


def by_scikit_learn(splitter, X=X[:, :1], y=y, intercept=False):
    models = (Ridge(penalty, fit_intercept=intercept) for penalty in PENALTIES)
    options = {"cv": splitter, "scoring": "neg_mean_squared_error"}
    return -np.array([sk.cross_val_score(model, X, y, **options) for model in models])


def test_ridge_on_five_folds():
    found = cross_validate(jstat.ridge, X, y, candidates=PENALTIES)
    scores = by_scikit_learn(sk.KFold(5), X, intercept=True)
    mean, error = scores.mean(axis=1), stats.sem(scores, axis=1)
    assert_allclose(found.scores, scores, 1e-11)
    assert_allclose([found.mean, found.stderr], [mean, error], 1e-11)
    assert found.best == PENALTIES[mean.argmin()]
    assert found.near_best.tolist() == (mean <= (mean + error)[mean.argmin()]).tolist()
    assert_allclose(found.fit.coef, Ridge(float(found.best)).fit(X, y).coef_, 1e-11)
    assert "best" in found.summary()

    lone = np.column_stack([X[:, :2], np.arange(N) == 0])  # constant without the first fold
    with pytest.raises(jstat.FitError, match="candidate 1 in some fold failed: column j of X"):
        cross_validate(jstat.ridge, lone, y, candidates=[1.0, 0, 2, 3])
    failed = cross_validate(jstat.ridge, lone, y, candidates=[1.0, 0, 2, 3], check=False)
    assert failed.status == failed.fit.status == Status.RANK_DEFICIENT
    assert failed.index == -1
    assert np.isnan([failed.best, *failed.mean, *failed.fit.params]).all()


def test_a_lasso_path_on_five_folds():
    penalties, theirs = PENALTIES[::-1] / 100, LassoCV(alphas=PENALTIES / 100, tol=1e-14).fit(X, y)
    found = cross_validate(jstat.lasso_path, X, y, candidates=penalties, path=True)
    assert_allclose(found.scores, theirs.mse_path_, 1e-10)
    assert found.best == theirs.alpha_
    assert_allclose(found.fit.coef[found.index], theirs.coef_, 1e-10)


LABELS = 10 * rng.integers(-1, 3, N)
SPLITS = {
    "leave one out": ({"folds": "loo"}, sk.LeaveOneOut()),
    "time series": ({"folds": 4, "ordered": True}, sk.TimeSeriesSplit(4)),
    "labels": ({"labels": LABELS}, sk.PredefinedSplit(np.maximum(LABELS, -1))),
    "mask": ({"labels": LABELS > 0}, sk.PredefinedSplit((LABELS > 0) - 1)),
    "share": ({"folds": 0.3}, [(np.arange(16), np.arange(16, N))]),
    "path": ({"path": True}, sk.KFold(5)),
    "chunks": ({"chunk": 3}, sk.KFold(5)),
    "static": ({"static": True}, sk.KFold(5)),
}


@pytest.mark.parametrize(("options", "splitter"), SPLITS.values(), ids=SPLITS)
def test_each_kind_of_split_and_of_candidate(options, splitter):
    found = cross_validate(line, x, y, candidates=PENALTIES, **options)
    scores = by_scikit_learn(splitter)
    assert_allclose(found.scores, scores, 1e-10)
    assert found.best == PENALTIES[scores.mean(axis=1).argmin()]
    assert (found.stderr is None) == (scores.shape[1] == 1)


def test_a_key_shuffles_the_folds():
    order = np.asarray(jax.random.permutation(jax.random.key(3), N))
    found = cross_validate(line, x, y, candidates=PENALTIES, key=jax.random.key(3))
    assert_allclose(found.scores, by_scikit_learn(sk.KFold(5), X[order, :1], y[order]))


def test_absent_rows_take_no_place_and_leave_one_out_takes_one_copy():
    junk, there = np.where(COUNTS == 0, np.nan, x), COUNTS > 0
    found = cross_validate(line, junk, y, candidates=PENALTIES, freq_weights=there, chunk=3)
    assert_allclose(found.scores, by_scikit_learn(sk.KFold(5), X[there, :1], y[there]))
    found = cross_validate(line, junk, y, candidates=PENALTIES, freq_weights=COUNTS, folds="loo")
    rows = np.repeat(np.arange(N), COUNTS.astype(int))
    scores = by_scikit_learn(sk.LeaveOneOut(), X[rows, :1], y[rows])
    assert_allclose([found.mean, found.stderr], [scores.mean(axis=1), stats.sem(scores, axis=1)])


def test_candidates_in_a_pytree_and_another_loss():
    found = cross_validate(
        lambda x, y, c, freq_weights: line(x, y, c["a"] * c["b"], freq_weights=freq_weights),
        *(x, y),
        candidates={"a": PENALTIES / 2, "b": [2, 2, 2, 2]},
        loss=lambda fit, x, y: 3 * (y - fit.predict(x)) ** 2,
    )
    mean = by_scikit_learn(sk.KFold(5)).mean(axis=1)
    assert_allclose(found.mean, 3 * mean)
    assert found.best == {"a": PENALTIES[mean.argmin()] / 2, "b": 2}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.where(np.arange(N) == 0, np.inf, y)}, "Fold 0, 1, 2, 3, 4 failed: Its score"),
        ({"freq_weights": 1.0 * (np.arange(N) < 4)}, "Fold 4 has no rows"),
        ({"freq_weights": COUNTS - 1}, "negative"),
        ({"labels": np.where(COUNTS == 0, np.nan, COUNTS)}, "labels holds NaN"),
        ({"labels": np.zeros(N), "folds": 2}, "Fold 1 has no rows"),
    ],
)
def test_no_fold_fails_silently(changes, message):
    options = {"y": y} | changes
    with pytest.raises(jstat.FitError, match=message):
        cross_validate(line, x, options.pop("y"), **options)


def test_a_users_own_flag_is_heeded():
    with pytest.raises(jstat.FitError, match="candidate 2 in some fold failed: The estimator's"):
        cross_validate(line, x, y, candidates=[1.0, 2, -1, 3], chunk=3)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (cross_validate, {"folds": 1}, "folds must be an integer from 2 to 23"),
        (cross_validate, {"folds": LABELS}, "pass labels"),
        (cross_validate, {"key": jax.random.key(0), "ordered": True}, "cannot go with ordered"),
        (cross_validate, {"loss": lambda fit, x, y: fit.slope}, "a value for each row"),
        (cross_validate, {"path": True}, "needs candidates"),
        (cross_validate, {"candidates": (1.0, 2.0)}, "a list or an array"),
        (cross_validate, {"candidates": np.ones((2, 4))}, "under path=True"),
        (choose, {"candidates": PENALTIES}, "'loo' is not one that a Line has"),
        (choose, {"candidates": PENALTIES, "criterion": "r2"}, "criterion must be one of"),
        (tune, {"init": 1.0, "criterion": "gcv", "folds": 3}, "cannot go with folds"),
        (tune, {"init": 1.0, "positive": [True, False]}, "positive must be"),
    ],
)
def test_bad_arguments_are_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(line, x, y, **options)


def test_leave_one_out_chooses_as_ridge_cv_does():
    found = choose(jstat.ridge, X, y, candidates=PENALTIES)
    theirs = RidgeCV(PENALTIES, store_cv_results=True).fit(X, y)
    assert_allclose(found.scores, theirs.cv_results_.mean(axis=0), 1e-11)
    assert found.best == theirs.alpha_
    assert_allclose(found.fit.coef, theirs.coef_, 1e-11)


def test_the_criteria_of_least_squares():
    both = jax.jit(lambda X: (fit := jstat.ols(X, y), regression.diagnostics(fit, X, y).loo))
    (fit, loo), theirs = both(X), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(loo, np.mean(theirs.get_influence().resid_press ** 2))
    assert_allclose(fit.gcv, theirs.ssr / N / (1 - 4 / N) ** 2)
    assert_allclose(fit.fpe, theirs.ssr / N * (N + 4) / (N - 4))
    assert abs(N * np.log(fit.fpe * N / theirs.ssr) - 2 * 4) < 4**3 / N**2
    mean, loo = both(X[:, :0])  # every row has the same leverage
    assert_allclose([loo, mean.gcv], N * y.var(ddof=1) / (N - 1))


def test_candidates_that_change_the_shapes():
    def polynomial(x, y, degree, freq_weights):
        return jstat.ols(x[:, None] ** np.arange(1, degree + 1), y, freq_weights=freq_weights)

    found = choose(polynomial, x, y + x**2, candidates=[1, 2], criterion="bic", static=True)
    theirs = [sm.OLS(y + x**2, np.vander(x, k, increasing=True)).fit() for k in (2, 3)]
    assert_allclose(found.scores, [fit.bic for fit in theirs])
    assert found.best == 2
    assert_allclose(found.fit.params, theirs[1].params)
    with pytest.raises(jax.errors.JAXTypeError, match="static=True"):
        choose(polynomial, x, y, candidates=[1, 2], criterion="bic")


def test_how_often_each_criterion_finds_a_polynomials_order():
    t, runs = np.linspace(-1, 1, 100), 2000
    powers = t[:, None] ** np.arange(1, 10)
    responses = np.random.default_rng(1).normal(1 + 2 * t - 3 * t**2, 0.5, (runs, 100))

    def polynomial(powers, y, degree, freq_weights):
        used = np.arange(9) < degree  # the others are 0, and any penalty settles them
        return jstat.ridge(powers * used, y, 1.0 - used)

    def run(y):
        stages = choose(regression.stagewise, powers, y, criterion="fpe", path=True)
        loo = choose(polynomial, powers, y, candidates=np.arange(10)).best
        return stages.index + 1, stages.fit, loo

    fpe, stages, loo = jax.device_get(jax.jit(lambda ys: jax.lax.map(run, ys))(responses))
    degrees = np.array([fpe, stages.aic.argmin(axis=1) + 1, loo, stages.bic.argmin(axis=1) + 1])
    rates = np.array([0.70, 0.69, 0.70, 0.96])
    errors = 3 * np.sqrt(rates * (1 - rates) / runs) + 0.005
    assert np.all(np.abs(np.mean(degrees == 2, axis=1) - rates) < errors)
    assert degrees.min() == 2
    assert abs(stages.fpe[:, 1].mean() - 0.2575) < 3 * stats.sem(stages.fpe[:, 1])
    admitted = np.mean(stages.aic[:, 2] < stages.aic[:, 1])
    expected = stats.f.sf(96 * np.expm1(2 / 100), 1, 96)  # which tends to 0.1573
    assert abs(admitted - expected) < 3 * np.sqrt(expected * (1 - expected) / runs)
    assert_allclose(stages.gcv, stages.rss * 100 / stages.df_resid**2)


def held_out_error(penalty, shift=0.0):
    slope = x[:16] @ y[:16] / (x[:16] @ x[:16] + penalty)
    return np.mean((2 * y[16:] / 3 - shift - slope * x[16:]) ** 2)


SHRUNK = np.where(np.arange(N) < 16, y, 2 * y / 3)  # so that the best penalty is well above 0


def test_tuning_with_a_line_search_reaches_the_minimum_and_compiles_once(compilations):
    def run(init):
        def shifted(x, y, h, freq_weights):
            return line(x, y, h["penalty"], freq_weights=freq_weights), h["shift"]

        return tune(
            *(shifted, x, SHRUNK),
            init=init,
            positive={"penalty": True, "shift": False},
            optimizer=optax.lbfgs(),
            steps=25,
            folds=0.3,
            loss=lambda fit, x, y: (y - fit[1] - fit[0].predict(x)) ** 2,
        )

    found = run({"penalty": 1.0, "shift": -1.0})
    theirs = optimize.minimize(lambda h: held_out_error(*h), [1, 0], method="Powell", tol=1e-12)
    assert_allclose([found.best["penalty"], found.best["shift"]], theirs.x, 1e-5)
    assert_allclose([found.history[0], found.score], [held_out_error(1, -1), theirs.fun], 1e-10)
    assert_allclose(found.fit[0].slope, x @ SHRUNK / (x @ x + found.best["penalty"]))
    compilations.clear()
    with pytest.raises(jstat.FitError, match="positive=False"):
        run({"penalty": 0.0, "shift": 1.0})
    assert not compilations


def test_tuning_ignores_units_and_a_flat_direction_but_not_a_flat_loss():
    def first(x, y, penalties, freq_weights):
        return line(x, y, penalties[0], freq_weights=freq_weights)

    @jax.jit
    def tuned(unit):
        def run(unit):
            found = tune(first, x, SHRUNK * unit, init=np.ones(2), folds=0.3, steps=5)
            return found.best, found.status

        return jax.jvp(run, (unit,), (unit,), has_aux=True)

    assert held_out_error(tuned(1.0)[0][0]) < held_out_error(1)
    assert_allclose(tuned(1e-9)[:2], [tuned(1.0)[0], [0, 0]], atol=1e-12)
    assert tuned(0.0)[2] == Status.DEGENERATE


def test_a_fit_that_fails_on_the_way_is_reported():
    options = {"init": 0.25, "folds": 0.3, "positive": False}
    with pytest.raises(jstat.FitError, match="step 3 failed: The estimator's `ok`"):
        tune(line, x, np.where(np.arange(N) < 16, y, 9 * x), **options)


def test_penalties_tuned_by_gradient_beat_the_best_single_one(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", "--features", "30", "--rows", "150", "--steps", "40"])
    runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "tune_ridge.py"))
    single, tuned, best = (float(r.split()[-1]) for r in capsys.readouterr().out.splitlines()[-3:])
    assert best < tuned < single
