import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jstat
from jstat import Status, dist

KEY = jax.random.key(0)


def assert_within_error(measured, expected):
    value, error = measured
    assert np.all(np.abs(value - np.array(expected)) < 4 * error)


def test_least_squares_attains_its_exact_theory():
    x, truth = np.arange(6.0), np.array([1.0, -0.5])
    A = np.column_stack([np.ones(6), x])
    variance = 4 * np.diag(np.linalg.inv(A.T @ A))
    study = jstat.study(
        lambda key: (x, dist.Normal(A @ truth, 2).sample(key)),
        {"ols": jstat.ols},
        key=KEY,
        replicates=100_000,
        truth=truth,
        level=0.9,
    )
    expected = {"mean": truth, "bias": 0, "variance": variance, "mse": variance, "coverage": 0.9}
    for name, value in (
        expected | dict.fromkeys(["empirical_se", "model_se"], variance**0.5)
    ).items():
        assert_within_error(study.measure(name, "ols"), value)
    assert_allclose(study.measure("coverage")[1], np.sqrt(0.09 / 100_000), 0.02)
    assert_allclose(study.measure("bias")[1], np.sqrt(variance / 100_000), 0.02)
    assert "90% coverage" in study.summary()
    assert pickle.loads(pickle.dumps(study)).summary() == study.summary()


def test_a_penalized_fit_has_its_bias_measured_but_no_coverage():
    x, law = np.array([1.0, 1, -1, -1]), dist.Normal(np.array([2.0, 2, -2, -2]), 1)
    methods = {"ridge": lambda y: jstat.ridge(x, y, 4.0)}
    options = {"key": jax.random.key(0), "replicates": 4000, "truth": np.array([0.0, 2])}
    study = jstat.study(law.sample, methods, **options)
    bias, error = study.measure("bias")
    assert np.all(np.abs(bias - np.array([0, -1])) < 4 * error)  # the slope is halved
    with pytest.raises(ValueError, match="coverage"):
        study.measure("coverage")


def test_methods_see_the_same_data_and_keep_their_order():
    methods = {f"n - {d}": lambda y, d=d: jnp.var(y) * 10 / (10 - d) for d in (1, 0, -1)}
    simulate = dist.Normal(np.zeros(10)).sample
    study = jstat.study(simulate, methods, key=KEY, replicates=200_000, truth=1)
    for method, divisor in zip(methods, (9, 10, 11), strict=True):
        assert_within_error(study.measure("mse", method), 18 / divisor**2 + (9 / divisor - 1) ** 2)
    assert_allclose(study.outcomes["n - 1"].estimates * 0.9, study.outcomes["n - 0"].estimates)
    assert study.summary().index("n - 1") < study.summary().index("n - 0")


def test_failures_are_counted_by_cause_and_left_out_of_the_measures():
    def simulate(key):
        return dist.Bernoulli(np.full(5, 0.7)).sample(key)

    methods = {
        "glm": lambda y: jstat.glm(np.empty((5, 0)), y, family="binomial"),
        "logit": lambda y: jnp.log(y.mean() / (1 - y.mean())),
    }
    study = jstat.study(simulate, methods, key=KEY, replicates=2000, truth=np.log(7 / 3))
    shares = np.asarray(jstat.replicate(simulate, KEY, 2000)).mean(axis=1)
    kept = shares[(shares > 0) & (shares < 1)]
    assert study.failures("glm") == {Status.SEPARATED: 2000 - len(kept)}
    assert study.failures("logit") == {Status.NON_FINITE: 2000 - len(kept)}
    assert f"{2000 - len(kept)} separated" in study.summary()
    errors = stats.logistic.ppf(kept) - np.log(7 / 3)
    for method in methods:
        assert_allclose(study.measure("bias", method), [errors.mean(), stats.sem(errors)], 1e-10)
        assert_allclose(study.measure("empirical_se", method)[0], errors.std(ddof=1), 1e-10)


def test_a_method_that_always_fails_has_no_measures():
    study = jstat.study(
        jax.random.uniform, {"bad": lambda u: u * jnp.nan}, key=KEY, replicates=5, truth=0
    )
    assert np.isnan([study.measure(name) for name in ("bias", "empirical_se", "mse")]).all()


def test_monte_carlo_errors_match_the_spread_of_repeated_studies_for_skewed_estimates():
    def run(key):
        study = jstat.study(
            dist.Normal().sample, {"exp": jnp.exp}, key=key, replicates=10_000, truth=1
        )
        return jnp.array([study.measure(name) for name in ("bias", "empirical_se")])

    values, errors = np.asarray(jstat.replicate(run, KEY, 1000)).transpose(2, 0, 1)
    assert_allclose(errors.mean(axis=0), values.std(axis=0), 0.2)


def test_named_parameters_and_extreme_scales_in_float32():
    def simulate(key):
        return dist.Normal(np.float32(1e25), np.float32(1e22)).sample(key)

    methods = {"m": lambda y: {"big": y, "small": 1 / y}}
    study = jstat.study(
        simulate, methods, key=KEY, replicates=50_000, truth={"small": 1e-25, "big": 1e25}
    )
    value, error = study.measure("empirical_se")
    assert value["big"].dtype == np.float32
    assert_within_error((value["big"], error["big"]), 1e22)
    assert_within_error((value["small"], error["small"]), 1e-28)
    assert_array_equal([0 < error[k] < 0.01 * value[k] for k in value], True)


def test_the_gradient_of_a_measure():
    def spread(scale):
        simulate = dist.Normal(0, scale).sample
        return jstat.study(simulate, {"y": lambda y: y}, key=KEY, replicates=500).measure(
            "variance"
        )[0][0]

    assert_allclose(jax.grad(spread)(3.0), 6 * spread(1.0), 1e-12)


def test_bad_arguments_are_named():
    def run(methods, **options):
        return jstat.study(
            dist.Normal(np.zeros(3)).sample, methods, key=KEY, replicates=4, **options
        )

    with pytest.raises(ValueError, match="methods must map names to functions"):
        run(jnp.mean)
    with pytest.raises(ValueError, match="intercept comes first"):
        run({"ols": lambda y: jstat.ols([0, 1, 2], y)}, truth=[0.0])
    with pytest.raises(ValueError, match="truth has the entries"):
        run({"m": lambda y: {"b": y[0], "a": y[1]}}, truth=[0, 0])
    with pytest.raises(ValueError, match="truth has the entries"):
        run({"m": lambda y: jnp.stack([y, y])}, truth=np.zeros((3, 2)))
    with pytest.raises(ValueError, match="truth holds NaN"):
        run({"mean": jnp.mean}, truth=np.nan)
    with pytest.raises(ValueError, match="level must be"):
        run({"mean": jnp.mean}, level=95)
    study = run({"mean": jnp.mean, "max": jnp.max})
    assert "mean" in study.summary()
    with pytest.raises(ValueError, match="need truth="):
        study.measure("bias", "mean")
    with pytest.raises(ValueError, match="method must be one of 'mean', 'max'"):
        study.measure("mean")
    with pytest.raises(ValueError, match="name must be one of"):
        study.measure("power", "mean")
