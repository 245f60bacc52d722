"""Box constraints and fixed parameters."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import jstat
from jstat import dist

Y = np.random.default_rng(0).normal(-1, 2, 30)
INIT = {"mean": 3.0, "sd": 1.0}


def normal(p):
    return dist.Normal(p["mean"], p["sd"])


@pytest.mark.parametrize("optimizer", [None, optax.lbfgs(), jstat.optim.fisher_scoring()])
def test_a_maximum_on_the_boundary_is_an_answer_and_is_marked(optimizer):
    fit = jstat.mle(normal, Y, INIT, lower=0, optimizer=optimizer)
    sd = np.sqrt(np.mean(Y**2))
    assert fit.params["mean"] == 0
    assert_allclose([fit.params["sd"], fit.stderr["sd"]], [sd, sd / 60**0.5], 1e-8)
    assert fit.at_bound == {"mean": True, "sd": False}
    assert np.isnan([fit.stderr["mean"], fit.pvalues["mean"], *fit.conf_int()["mean"]]).all()
    assert "On a boundary, so with no standard error: mean" in fit.summary()


def test_a_limit_that_does_not_bind_changes_nothing():
    fit = jstat.mle(normal, Y, INIT, lower={"sd": 0}, upper={"mean": 3})
    assert_allclose([*fit.params.values()], [Y.mean(), Y.std()], 1e-13)
    assert_allclose([*fit.stderr.values()], Y.std() / np.sqrt([30, 60]), 1e-8)
    assert not any(fit.at_bound.values())


def test_a_fixed_parameter_is_neither_counted_nor_tested():
    fit = jstat.mle(normal, Y, INIT, fixed={"sd": 2})
    assert_allclose(fit.cov, [[4 / 30, 0], [0, 0]], 1e-12)
    assert fit.df_resid == 29
    assert_allclose(fit.aic, 2 - 2 * fit.loglik)
    assert np.isnan(fit.pvalues["sd"])
    assert "Fixed: sd" in fit.summary()


def test_bounded_least_squares_with_correlated_columns():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 40, 6)) + 3 * rng.normal(size=(200, 40, 1))
    y = np.einsum("bnp,bp->bn", X, rng.normal(size=(200, 6))) + rng.normal(size=(200, 40))
    lower, upper = [0, 0, -0.5, None, None, 0], [None, 1, 0.5, 0, None, None]

    def fit(X, y):
        return jstat.mle(lambda b: dist.Normal(X @ b), y, np.zeros(6), lower=lower, upper=upper)

    fits = jax.vmap(fit)(X, y)
    box = np.nan_to_num(np.array([lower, upper], float), nan=np.array([[-np.inf], [np.inf]]))
    oracle = [optimize.lsq_linear(*data, box, "bvls", 1e-14) for data in zip(X, y, strict=True)]
    assert_allclose(fits.params, [found.x for found in oracle], atol=1e-10)
    assert_array_equal(fits.at_bound, [found.active_mask != 0 for found in oracle])


@pytest.mark.parametrize(
    ("model", "y", "limits", "expected"),
    [
        (dist.Poisson, [0, 0, 0], {"lower": 0}, 0),
        (dist.Bernoulli, [1, 1, 1], {"lower": 0, "upper": 1}, 1),
        (lambda high: dist.Uniform(0, high), [0.1, 0.4, 0.2], {"lower": 0.4}, 0.4),
    ],
)
def test_edges_of_a_laws_own_range(model, y, limits, expected):
    fit = jstat.mle(model, y, 0.5, **limits)
    assert fit.params == expected
    assert fit.at_bound


def test_a_limit_at_which_the_model_has_no_derivative_is_only_passed_by():
    def model(p):
        return dist.Normal(0, 1 + jnp.sqrt(p))

    assert_allclose(jstat.mle(model, [1.1, -1.1], 1.0, lower=0).params, 0.01, 1e-10)


def test_derivatives_in_the_data_and_in_a_limit_that_binds():
    def ours(y, least):
        fit = jstat.mle(normal, y, INIT, lower={"mean": least})
        return fit.params["mean"] + fit.params["sd"] + fit.stderr["sd"]

    def exact(y, least):
        return least + jnp.sqrt(jnp.mean((y - least) ** 2)) * (1 + 60**-0.5)

    found, expected = (jax.jit(jax.grad(fn, (0, 1)))(Y, 0.5) for fn in (ours, exact))
    assert_allclose(np.hstack(found), np.hstack(expected), 1e-7)


def test_the_bias_of_a_mean_that_cannot_be_negative():
    methods = {"ml": lambda y: jstat.mle(lambda mean: dist.Normal(mean, 2), y, 1.0, lower=0)}
    study = jstat.study(
        lambda key: dist.Normal(0, 2).sample(key, 10),
        methods,
        key=jax.random.key(0),
        replicates=20_000,
        truth=0,
    )
    bias, error = study.measure("bias")
    assert not study.failures()
    assert abs(bias - 2 / np.sqrt(2 * np.pi * 10)) < 4 * error
    # Half the estimates are on the boundary. Of the others, 5% are more than 1.96 errors above it.
    coverage, error = study.measure("coverage")
    assert abs(coverage - 0.95) < 4 * error
    assert_allclose(study.measure("model_se")[0], 2 / np.sqrt(10))
    assert "On a boundary, and left out" in study.summary()


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"lower": {"scale": 0}}, r"lower names \['scale'\]"),
        ({"upper": [1, 2]}, "upper must be a number, or have the form"),
        ({"fixed": {"sd": [1, 2]}}, r"fixed\['sd'\] must be a number or have shape"),
        ({"fixed": {"sd": True}}, "not flags"),
        ({"lower": 1, "upper": {"sd": 0.5}}, "No finite value of entry 1"),
        ({"lower": 0, "fixed": {"mean": -1}}, "No finite value of entry 0"),
        ({"fixed": {"mean": np.nan}}, "No finite value of entry 0"),
    ],
)
def test_bad_limits_are_named(limits, message):
    with pytest.raises(ValueError, match=message):
        jstat.mle(normal, Y, INIT, **limits)


def test_limits_find_nested_parameters_by_name():
    Pair = collections.namedtuple("Pair", "sd means")

    def model(p):
        return dist.Normal(np.ones(2) @ p["pair"].means, p["pair"].sd)

    fit = jstat.mle(
        model, Y, {"pair": Pair(1, [0, 0])}, fixed={"pair": {"means": [None, 2], "sd": 3}}
    )
    assert_allclose(np.hstack(fit.params["pair"]), [3, Y.mean() - 2, 2], 1e-13)


def test_a_rare_event_near_its_limit_in_float32():
    y, counts = np.float32([1, 0]), np.float32([3, 1e6])
    assert_allclose(
        jstat.mle(dist.Poisson, y, 1, freq_weights=counts, lower=0).params, 3 / 1000003, 1e-4
    )
