import csv
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jstat
from jstat import Status, dist
from jstat.montecarlo.moments import Moments
from jstat.montecarlo.outcomes import Outcomes
from jstat.montecarlo.studies import run as running
from tests.montecarlo import example
from tests.montecarlo.test_study import assert_within_error

KEY = jax.random.key(0)


def test_floats_share_a_compilation_and_all_scenarios_their_random_numbers(compilations):
    traces = []

    def simulate(key, n, law, shift, scale):
        traces.append((n, law))
        return shift + scale * getattr(jax.random, law)(key, (n, 2), jnp.float32)

    def run(scales):
        levels = {"n": [2, 3], "law": "uniform", "shift": [np.float32([0, 1])], "scale": scales}
        methods = {"first": lambda y: y[0]}
        return jstat.study(simulate, methods, key=KEY, replicates=10, scenarios=levels)

    run([1.0])
    compilations.clear()
    traces.clear()
    study = run([3, 0.1 * 3, 7.0])
    assert (compilations, traces) == ([], [(2, "uniform"), (3, "uniform")])
    assert study.scenarios[4] == {"n": 3, "law": "uniform", "shift": [0, 1], "scale": 0.1 * 3}
    estimates = np.asarray(study.outcomes["first"].estimates)
    assert (estimates.shape, estimates.dtype) == ((6, 10, 2), np.float32)
    assert_allclose((estimates[0] - [0, 1]) / 3, (estimates[2] - [0, 1]) / 7, 1e-5)
    assert_array_equal(study.at(scale=0.3).outcomes["first"].estimates, estimates[[1, 4]])
    with pytest.raises(ValueError, match="No scenario has"):
        study.at(n=4)


def mean_and_median(key, scale):
    return dist.Normal(jnp.ones(9), scale).sample(key)


def as_fit(y):
    stderr = jnp.std(y, ddof=1, keepdims=True) / 3
    return jstat.inference.Estimates(
        jstat.t_test(y).diagnosis, y.mean()[None], stderr, stderr[None]
    )


@pytest.fixture(scope="module")
def studies():
    def run(keep):
        return jstat.study(
            mean_and_median,
            {"first": lambda y: y[0], "fit": as_fit, "t": jstat.t_test},
            key=KEY,
            replicates=50_000,
            truth=1.0,
            bound=lambda scale: jstat.cramer_rao(lambda m: dist.Normal(m, scale), 1.0, n=9),
            scenarios=[{"scale": 1.0}, {"scale": 3.0}],
            keep=keep,
        )

    return run(None), run(False)


def test_measures_attain_their_theory_in_each_scenario(studies):
    study, scale = studies[0], np.array([1, 3])
    mean_deviation = stats.chi(8).mean() / np.sqrt(8) * scale
    for name, method, expected in [
        ("efficiency", "fit", 1),
        ("efficiency", "first", 1 / 9),
        ("interval_length", "fit", 2 * stats.norm.isf(0.025) * mean_deviation / 3),
        ("median_bias", "first", 0),
        ("median_absolute_error", "first", stats.norm.ppf(0.75) * scale),
        ("iqr", "first", 2 * stats.norm.ppf(0.75) * scale),
    ]:
        assert_within_error(study.measure(name, method), expected)
    assert_within_error(study.measure("quantile", "first", q=0.9), stats.norm(1, scale).ppf(0.9))
    assert_within_error(study.difference("mse", "first", "fit"), scale**2 * 8 / 9)
    a, b = (np.asarray(study.outcomes[method].estimates)[1, :, 0] for method in ("fit", "first"))
    for name, gaps in {"bias": a - b, "mse": (a - 1) ** 2 - (b - 1) ** 2}.items():
        found = study.at(scale=3).difference(name, "fit", "first")
        assert_allclose(found, [gaps.mean(), stats.sem(gaps)], 1e-10)
    with pytest.raises(ValueError, match="no 'mean'"):
        study.difference("mean", "t", "fit")


def test_streamed_measures_equal_those_of_the_kept_replicates(studies):
    kept, streamed = (study.to_pandas() for study in studies)
    assert set(kept.measure) >= {"coverage", "efficiency", "model_se", "rejection_rate"}
    assert_allclose(streamed[["value", "mcse"]], kept[["value", "mcse"]], 1e-10)
    assert_allclose(*(study.difference("mse", "fit", "first") for study in studies), 1e-10)
    assert studies[0].summary() == pickle.loads(pickle.dumps(studies[1])).summary()
    for read in (lambda s: s.outcomes, lambda s: s.measure("median", "fit")):
        with pytest.raises(ValueError, match="keep=True"):
            read(studies[1])


def test_pooled_moments_keep_their_digits_at_any_scale_and_shift():
    values = np.random.default_rng(0).lognormal(size=(90, 3)) * [1e-200, 1, 1e200] + [0, 1e6, 0]
    values[:30, 0], of = 0, jax.jit(Moments.of)
    pooled = of(values[:30], np.zeros((30, 1), bool))
    for part in np.split(values, 3):
        pooled = pooled.pooled(of(part, np.ones((30, 1), bool)))
    scaled = values / pooled.unit
    assert_allclose(pooled[2:], [scaled.mean(axis=0), *stats.moment(scaled, [2, 3, 4])], 1e-8)


def test_the_errors_of_other_measures_match_repeated_studies_of_skewed_estimates():
    def run(key):
        methods = {"y": lambda y: y[0], "mean": jnp.mean}
        simulate = lambda key: jax.random.exponential(key, (2,))  # noqa: E731
        study = jstat.study(simulate, methods, key=key, replicates=400, truth=1)
        found = [study.measure(name, "y") for name in ("median", "iqr", "mse")]
        return jnp.array([*found, study.difference("mse", "y", "mean")])

    values, errors = np.asarray(jstat.replicate(run, KEY, 600)).transpose(2, 0, 1)
    assert_allclose(errors.mean(axis=0), values.std(axis=0), 0.15)


def test_the_gradient_of_a_measure_in_a_factor():
    def mse(scale):
        study = example.run(scenarios={"n": [3], "scale": [scale, 2 * scale]}, replicates=200)
        return study.measure("mse", "mean")[0]["scale"][1]  # the other method is at times NaN

    value, slope = jax.jit(jax.value_and_grad(mse))(1.25)
    assert_allclose(value, example.run(replicates=200).measure("mse", "mean")[0]["scale"][1])
    assert_allclose(slope, 2 * value / 1.25, 1e-12)


def test_failed_replicates_spare_the_gradient_of_the_others():
    def run(scale):
        simulate = lambda key: 1 + scale * jax.random.normal(key)  # noqa: E731
        return jstat.study(simulate, {"root": jnp.sqrt}, key=KEY, replicates=200, truth=0)

    y = np.asarray(run(0.6).outcomes["root"].estimates) ** 2
    assert np.isnan(y).any()
    slope = jax.jit(jax.grad(lambda scale: run(scale).measure("mse")[0]))(0.6)
    assert_allclose(slope, np.nanmean(y - 1) / 0.6)


def test_levels_that_are_arrays_stay_arrays_and_estimates_keep_their_names(tmp_path):
    def run(levels, **options):
        methods = {"m": lambda b: {"z": b[0], "a": b[1]}}
        options |= {"key": KEY, "replicates": 2, "scenarios": {"b": levels}}
        return jstat.study(lambda key, b: 2 * b, methods, **options)

    for levels in ([np.array([1, 3]), np.array([2, 4])], [[1, 3], [2.0, 4]]):
        found = run(levels).to_dict(measures=["mean"])
        assert (found["parameter"].tolist(), found["value"].tolist()) == ([*"azaz"], [6, 2, 8, 4])
    with jax.enable_x64(False):
        for _ in range(2):
            run([np.array([0.1, 0.2])], checkpoint=tmp_path / "study")


def test_replays_are_judged_by_the_spread_and_not_by_the_size():
    def outcomes(values):
        return Outcomes(np.zeros(32, np.int32), np.float32(values))

    values = np.random.default_rng(0).normal(size=(32, 2)) * [0.1, 1e-7] + [1000, 0]
    assert outcomes(values * [1 + 1e-6, -1]).agrees_with(outcomes(values))
    assert not outcomes(values + np.array([0.02, 0])).agrees_with(outcomes(values))


def test_one_call_replays_a_failed_replicate():
    settings = {"shift": 0.0}
    methods = {"fragile": lambda y: example.METHODS["fragile"](y + settings["shift"])}
    study = example.run(methods=methods)
    failed = np.flatnonzero(study.at(scale=2.5).outcomes["fragile"].status)
    data, results = study.replay(failed[3], scale=2.5)
    assert_allclose(data, example.simulate(jax.random.fold_in(study.key, failed[3]), 3, 2.5))
    assert np.isnan(results["fragile"]["scale"])
    settings["shift"] = 1.0
    with pytest.raises(ValueError, match="no longer gives"):
        study.replay(failed[3], scale=2.5)
    with pytest.raises(ValueError, match="Choose one scenario"):
        study.replay(0)


def test_the_long_table_shows_failures_and_keeps_names_as_text(tmp_path):
    study = example.run(
        methods={"=1+1": example.METHODS["mean"], "<b>": example.METHODS["fragile"]}
    )
    frame = study.to_pandas()
    rates = frame[frame.measure == "failure rate: non finite"]
    assert_within_error((rates.value, rates.mcse), 1 - np.exp(-0.1 / rates.scale))
    assert study.failures("<b>") == {Status.NON_FINITE: rates.failures.sum()}
    study.to_csv(tmp_path / "table.csv", names=['@a,"b"'])
    with open(tmp_path / "table.csv", newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == list(frame.columns)
    assert rows[0][:4] == [3, 1, "'=1+1", '\'@a,"b"']
    assert [row[5] for row in rows] == frame.value.tolist()
    assert "<td>&lt;b&gt;</td>" in study._repr_html_()
    assert "<b>" not in study._repr_html_()


def test_only_a_long_run_shows_progress(monkeypatch, capsys):
    example.run()
    monkeypatch.setattr(running, "_QUIET_SECONDS", 0)
    example.run(progress=False)
    assert not capsys.readouterr().err
    example.run()
    assert "6.00k" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scenarios": [{"n": 3}, {"scale": 1.0}]}, "same factors"),
        ({"scenarios": {"n": []}}, "at least one level"),
        ({"scenarios": {"n": [3, 3]}}, "same scenario twice"),
        ({"scenarios": {"n": [np.mean]}}, "Give it a string"),
        ({"bound": 0.1}, "result of cramer_rao"),
        ({"keep": "yes"}, "keep must be"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        example.run(**changes)
