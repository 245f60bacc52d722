import functools

import jax
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import jstat
from jstat import Status

FAMILIES = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}


def assert_matches(fit, oracle):
    for ours, theirs in [
        (fit.params, oracle.params),
        (fit.stderr, oracle.bse),
        ([fit.loglik, fit.deviance], [oracle.llf, oracle.deviance]),
        ([fit.aic, fit.bic, fit.df_resid], [oracle.aic, oracle.bic_llf, oracle.df_resid]),
    ]:
        assert_allclose(ours, theirs, 1e-8)


def statsmodels(X, y, family, **options):
    model = sm.GLM(y, sm.add_constant(X), FAMILIES[family](), **options)
    # Its covariance is that of the last iterate but one, so it is restarted at the solution.
    return model.fit(start_params=model.fit(tol=1e-12).params)


def simulate(family, rng, X):
    eta = 0.2 + X @ np.linspace(-1, 0.8, X.shape[-1]) / np.sqrt(X.shape[-1])
    return 1.0 * (rng.logistic(eta) > 0 if family == "binomial" else rng.poisson(np.exp(eta)))


@pytest.mark.parametrize(("family", "dataset"), [("binomial", "spector"), ("poisson", "cpunish")])
def test_matches_statsmodels_on_real_data(family, dataset):
    data = getattr(sm.datasets, dataset).load_pandas()
    fit, oracle = (
        jstat.glm(data.exog, data.endog, family=family),
        statsmodels(data.exog, data.endog, family),
    )
    assert_matches(fit, oracle)
    assert_allclose(fit.pvalues, oracle.pvalues, 1e-8)
    assert_allclose(fit.conf_int(), oracle.conf_int(), 1e-8)
    assert_allclose(fit.predict(data.exog), oracle.fittedvalues, 1e-9)


def test_fractions_with_no_weights_have_the_likelihood_of_one_trial():
    X, y = [0, 1, 2, 3, 4], [0, 0.5, 0.03, 1, 0.8]
    fit, oracle = jstat.glm(X, y, family="binomial"), statsmodels(X, y, "binomial")
    assert_allclose(fit.loglik, oracle.llf, 1e-13)


def test_binomial_proportions_with_trials():
    data = sm.datasets.star98.load_pandas()
    X, trials = data.exog.iloc[:, :8], data.endog.sum(axis=1)
    fit = jstat.glm(X, data.endog.iloc[:, 0] / trials, weights=trials, family="binomial")
    assert_matches(fit, statsmodels(X, data.endog, "binomial"))


@pytest.mark.parametrize("family", FAMILIES)
def test_offsets_and_frequencies(family):
    rng = np.random.default_rng(0)
    X, offset, counts = rng.normal(size=(80, 3)), rng.normal(size=80), rng.integers(1, 4, 80)
    y = simulate(family, rng, X)
    fit = jstat.glm(X, y, family=family, offset=offset, freq_weights=counts)
    oracle = statsmodels(X, y, family, offset=offset, freq_weights=counts)
    assert_matches(fit, oracle)
    assert_allclose(fit.predict(X, offset=offset), oracle.fittedvalues, 1e-9)
    with pytest.raises(ValueError, match="offset"):
        fit.predict(X)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.sweep
def test_tall_fits_with_and_without_a_usable_sample(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_001, 11))
    y = simulate(family, rng, X)
    assert_matches(jstat.glm(X, y, family=family), statsmodels(X, y, family))
    X[:, 4] = np.isin(np.arange(len(X)), range(1, 300, 5))  # every fifth row, from 0, misses it
    assert_matches(jstat.glm(X, y, family=family), statsmodels(X, y, family))
    y[X[:, 4] == 1] = 0
    assert jstat.glm(X, y, family=family, check=False).status == Status.SEPARATED
    X[:, 5] = X[:, 1] + X[:, 2]
    assert jstat.glm(X, y, family=family, check=False).status == Status.RANK_DEFICIENT


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.lbfgs(),
        optax.adam(0.05),
        optax.sgd(0.3),
        jstat.optim.newton(),
        jstat.optim.fisher_scoring(),
    ],
    ids=["lbfgs", "adam", "sgd", "newton", "scoring"],
)
@pytest.mark.sweep
def test_any_optimizer_reaches_the_same_fit_on_badly_scaled_columns(optimizer):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    y, X = simulate("binomial", rng, X), X * [1e-3, 1, 1e4] + [0, 50, 0]
    fit = jstat.glm(X, y, family="binomial", optimizer=optimizer, max_steps=2000)
    assert_matches(fit, statsmodels(X, y, "binomial"))


def test_running_out_of_steps_is_a_failure():
    with pytest.raises(jstat.FitError, match="max_steps") as error:
        jstat.glm([0, 1, 2, 3, 4], [0, 1, 0, 1, 1], family="binomial", max_steps=2)
    assert error.value.status == Status.NOT_CONVERGED


def test_dropping_an_aliased_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    y = simulate("poisson", rng, X)
    fit = jstat.glm(X[:, [0, 0, 1]], y, family="poisson", aliased="drop")
    assert_array_equal(fit.aliased, [False, False, True, False])
    assert_allclose(fit.stderr[~fit.aliased], statsmodels(X, y, "poisson").bse, 1e-8)


def test_ordinary_fits_all_converge_in_float32():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 200, 3)).astype(np.float32)
    y = simulate("binomial", rng, X).astype(np.float32)
    fits = jax.vmap(lambda X, y: jstat.glm(X, y, family="binomial"))(X, y)
    assert fits.ok.all()
    assert_allclose(
        fits.params[-1], statsmodels(X[-1].astype(float), y[-1], "binomial").params, 1e-5
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("binomial", [0, 1, 0, 1, 1, 1, 1, 1]),
        ("binomial", [0, 0, 0, 0, 1, 1, 1, 1]),
        ("binomial", [1] * 8),
        ("poisson", [3, 1, 0, 2, 0, 0, 0, 0]),
        ("poisson", [0] * 8),
    ],
)
def test_complete_and_quasi_separation(family, y, dtype):
    with pytest.raises(jstat.FitError, match="separated") as error:
        jstat.glm(np.repeat([0, 1], 4).astype(dtype), y, family=family)
    assert error.value.status == Status.SEPARATED


def separable(X, y, family):
    """Whether some direction improves a row and harms none, by linear programming."""
    Z = np.column_stack([np.ones(len(y)), X])
    edge = np.where(y == 0, -1, (y == 1) & (family == "binomial"))
    gains, pinned = Z * edge[:, None], Z * (edge == 0)[:, None]
    zero = np.zeros(len(y))
    return optimize.linprog(-gains.sum(0), -gains, zero, pinned, zero, bounds=(-1, 1)).fun < -1e-6


@functools.cache
def small_samples(family):
    rng = np.random.default_rng(0)
    X = np.concatenate([rng.normal(size=(300, 14, 2)), rng.integers(0, 3, (300, 14, 1))], axis=2)
    X[::2, :, 1] = np.arange(14) < 3
    y = simulate(family, rng, 1.5 * X - [0, 0, 4])
    expected = np.array([separable(*data, family) for data in zip(X, y, strict=True)])
    assert 30 < expected.sum() < 270
    return X, y, expected


@pytest.mark.parametrize(
    ("family", "link", "dtype"),
    [
        *((family, None, dtype) for family in FAMILIES for dtype in (np.float64, np.float32)),
        ("binomial", "probit", np.float64),
        ("binomial", "cloglog", np.float64),
    ],
)
@pytest.mark.sweep
def test_separation_is_reported_exactly_when_a_linear_program_finds_it(family, link, dtype):
    X, y, expected = small_samples(family)
    fit = functools.partial(jstat.glm, family=family, link=link)
    fits = jax.vmap(fit)(X.astype(dtype), y.astype(dtype))
    assert_array_equal(fits.status, np.where(expected, Status.SEPARATED, Status.OK))


@pytest.mark.parametrize(("family", "far"), [("binomial", 1), ("poisson", 0)])
def test_a_far_outlier_that_is_predicted_well_is_not_separation(family, far):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1))
    y = simulate(family, rng, x)
    fit = jstat.glm([*x[:, 0], -1e7 if far else 1e7], [*y, far], family=family)
    oracle = statsmodels(x, y, family)
    assert_allclose([fit.params, fit.stderr], [oracle.params, oracle.bse], 1e-7)


def test_poisson_groups_whose_means_differ_by_ten_orders():
    fit = jstat.glm([0, 0, 1, 1], [0, 1, 5e9, 5e9], family="poisson")
    assert_allclose(fit.params, np.log([0.5, 1e10]), 1e-10)
    assert_allclose(fit.stderr, 1, 1e-7)


def test_poisson_recovers_from_a_start_that_overflows():
    x, y = np.array([0, 0.1, 0.2, 0.3, 0.4, 300]), np.array([1, 30, 500, 9000, 200_000, 0])
    fit = jstat.glm(x, y, family="poisson")
    residual = y - np.exp(fit.intercept + fit.coef * x)
    assert_allclose([residual.sum(), residual @ x], 0, atol=1e-6)


def test_two_by_two_table_in_closed_form():
    fit = jstat.glm([0, 0, 1, 1], [1, 0, 1, 0], freq_weights=[3, 7, 8, 2], family="binomial")
    assert_allclose(fit.params, [special.logit(0.3), np.log(28 / 3)], 1e-13)
    assert_allclose(fit.stderr[1], np.sqrt(1 / 3 + 1 / 7 + 1 / 8 + 1 / 2), 1e-8)


def test_the_deviance_of_rare_events_in_float32():
    x, events = np.arange(6.0), np.array([10.0, 13, 19, 22, 33, 38])
    X, y, trials = (np.float32(v) for v in (x, events / 1e8, np.full(6, 1e8)))
    fit = jstat.glm(X, y, weights=trials, family="binomial")
    oracle = statsmodels(x, np.column_stack([events, 1e8 - events]), "binomial")
    assert_allclose([fit.deviance, fit.loglik], [oracle.deviance, oracle.llf], 1e-3)


def test_a_row_that_is_predicted_absurdly_badly_has_a_finite_deviance():
    x, y, trials = (
        np.array([0.0, 0, 1, 1, -900]),
        np.array([0, 1, 0, 1, 1]),
        [5e5, 5e5, 1e5, 9e5, 1],
    )
    fit = jstat.glm(x, y, weights=trials, family="binomial")
    expected = -special.log_expit((2 * y - 1) * (fit.intercept + fit.coef * x)) @ trials
    assert_allclose([fit.deviance / 2, -fit.loglik], expected, 1e-12)


def test_a_huge_offset_does_not_hide_separation():
    x, y = np.repeat([0, 1], 4), [0, 1, 0, 1, 1, 1, 1, 1]
    fit = jstat.glm(x, y, offset=np.full(8, -1e9), family="binomial", check=False)
    assert fit.status == Status.SEPARATED
