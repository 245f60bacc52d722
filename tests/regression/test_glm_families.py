"""Families, links and dispersions, against statsmodels on its data sets."""

import functools

import jax
import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import jstat
from jstat import Status
from jstat.inference import likelihood_ratio_test
from jstat.regression.generalized.links import LINKS
from jstat.regression.generalized.model import FAMILIES, Model
from tests.regression.test_glm import assert_matches

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")

SIZE = 2.5
ORACLE_LINKS = {
    "identity": sm.families.links.Identity,
    "inverse": sm.families.links.InversePower,
    "inverse_squared": sm.families.links.InverseSquared,
    "log": sm.families.links.Log,
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
}
ORACLE_FAMILIES = {
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "negative_binomial": functools.partial(sm.families.NegativeBinomial, alpha=1 / SIZE),
    "gaussian": sm.families.Gaussian,
    "gamma": sm.families.Gamma,
    "inverse_gaussian": sm.families.InverseGaussian,
}


def load(name, *columns):
    data = getattr(sm.datasets, name).load_pandas()
    return np.array(data.exog[list(columns)], float), np.array(data.endog, float)


SCOTLAND = load("scotland", "COUTAX", "UNEMPF", "MOR")
STRIKES = load("strikes", "iprod")
SPECTOR = load("spector", "GPA", "TUCE", "PSI")
SCHOOLS, PUPILS = load("star98", "LOWINC", "PERASIAN")
ELSEWHERE = {
    ("binomial", "logit"),
    ("poisson", "log"),
    ("gaussian", "log"),
    ("gamma", "identity"),
    ("inverse_gaussian", "inverse"),
}
GROUPS = np.repeat([0.0, 1], 4)


def statsmodels(X, y, family, link, fit=(), **options):
    law = ORACLE_FAMILIES[family](ORACLE_LINKS[link]())
    model = sm.GLM(y, sm.add_constant(X), law, **options)
    found = model.fit(tol_criterion="params", atol=0, rtol=1e-13, **dict(fit))
    if found.converged:
        return found
    # Under the log-binomial model, its scoring leaves the range of the mean and cycles for ever.
    rough = optimize.minimize(
        lambda beta: -model.loglike(beta) if model.predict(beta).max() < 1 else np.inf,
        [-1, 0, 0],
        method="Nelder-Mead",
    )
    return model.fit(optimize.root(model.score, rough.x, tol=1e-14).x, 1)


@pytest.mark.parametrize(
    ("family", "link"),
    [
        (name, link)
        for name, kind in FAMILIES.items()
        for link in kind.links
        if (name, link) not in ELSEWHERE
    ],
)
@pytest.mark.sweep
def test_a_family_and_link_match_statsmodels(family, link):
    (X, y), options = STRIKES if family in ("poisson", "negative_binomial") else SCOTLAND, {}
    response = y
    if family == "binomial":
        X, response, options = SCHOOLS, PUPILS, {"weights": PUPILS.sum(axis=1)}
        y = PUPILS[:, 0] / options["weights"]
    if family == "negative_binomial":
        options = {"size": SIZE}
    fit = jstat.glm(X, y, family=family, link=link, **options)
    oracle = statsmodels(X, response, family, link)
    assert_matches(fit, oracle)
    assert_allclose(fit.dispersion, oracle.scale, 1e-9)
    assert_allclose(fit.params, oracle.params, 1e-11)


def test_an_estimated_dispersion_gives_t_inference_and_intervals_in_range():
    X, y = SCOTLAND
    fit = jstat.glm(X, y, family="gamma")
    oracle = statsmodels(X, y, "gamma", "inverse", {"use_t": True})
    assert_allclose(fit.pvalues, oracle.pvalues, 1e-8)
    assert "Gamma regression, inverse link" in fit.summary()
    edge = X[0] - [0, 0, oracle.params @ [1, *X[0]] / oracle.params[3]]  # where η is 0
    new = np.array([X[0], edge])
    Z = sm.add_constant(new, has_constant="add")
    reach = stats.t.isf(0.025, 28) * np.sqrt(np.diag(Z @ oracle.cov_params() @ Z.T))
    high, low = Z @ oracle.params + reach, Z @ oracle.params - reach
    assert_allclose(
        fit.mean_interval(new), [[1 / high[0], 1 / low[0]], [1 / high[1], np.inf]], 1e-8
    )


@pytest.mark.parametrize(
    ("family", "link", "power", "dtype", "tolerance"),
    [
        ("gaussian", "log", 0, np.float64, 1e-8),
        ("gamma", "identity", 1, np.float32, 1e-3),
        ("inverse_gaussian", "inverse", -1, np.float64, 1e-8),
    ],
)
def test_weights_and_offsets_in_any_units_of_y(family, link, power, dtype, tolerance):
    (X, y), rng = SCOTLAND, np.random.default_rng(0)
    weights, counts = rng.uniform(0.5, 2, 32), rng.integers(1, 4, 32)
    offset = rng.uniform(0, 0.1, 32) * 60.0**power
    oracle = statsmodels(
        X, y, family, link, offset=offset, var_weights=weights, freq_weights=counts
    )
    for unit in (1, 1e-25, 1e25):
        rows = {"X": X, "y": y * unit, "offset": offset * unit**power, "weights": weights}
        rows = {name: values.astype(dtype) for name, values in rows.items()}
        fit = jstat.glm(**rows, freq_weights=counts, family=family, link=link)
        shift = np.log(unit) * (power == 0) * (np.arange(4) == 0)
        assert_allclose(fit.params - shift, oracle.params * unit**power, tolerance)
        assert_allclose(fit.stderr, oracle.bse * unit**power, tolerance)
        assert_allclose(fit.loglik, oracle.llf - counts.sum() * np.log(unit), tolerance)


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_leverages_in_units_where_the_working_weights_overflow(unit):
    X, y = SCOTLAND
    fit = jstat.glm(X, y * unit, family="inverse_gaussian")
    oracle = statsmodels(X, y, "inverse_gaussian", "inverse_squared")
    found = jstat.regression.diagnostics(fit, X, y * unit)
    assert_allclose(found.leverage, oracle.get_hat_matrix_diag(False), 1e-8)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_coefficients_that_the_dtype_cannot_hold_are_flagged(unit):
    with pytest.raises(jstat.FitError, match="Rescale y"):
        jstat.glm(SCOTLAND[0], SCOTLAND[1] * unit, family="inverse_gaussian")


@pytest.mark.parametrize("option", ["dispersion", "size"])
def test_true_is_not_taken_as_a_known_value_of_1(option):
    with pytest.raises(ValueError, match=f"{option} must be a number"):
        jstat.glm(*STRIKES, family="negative_binomial", **{"size": SIZE, option: True})


def test_quasi_poisson_has_no_likelihood():
    fit = jstat.glm(*STRIKES, family="poisson", dispersion="pearson")
    oracle = statsmodels(*STRIKES, "poisson", "log", {"scale": "X2"})
    assert_allclose([*fit.stderr, fit.dispersion], [*oracle.bse, oracle.scale], 1e-8)
    assert np.isnan(fit.aic)


def test_a_known_dispersion_and_its_likelihood_ratio():
    X, y = SCOTLAND
    full, restricted = (jstat.glm(Z, y, family="gamma", dispersion=0.01) for Z in (X, X[:, :1]))
    oracles = [statsmodels(Z, y, "gamma", "inverse", {"scale": 0.01}) for Z in (X, X[:, :1])]
    assert_matches(full, oracles[0])
    test = likelihood_ratio_test(full, restricted)
    assert_allclose(test.statistic, (oracles[1].deviance - oracles[0].deviance) / 0.01, 1e-8)
    with pytest.raises(jstat.FitError, match="different sizes or dispersions"):
        likelihood_ratio_test(jstat.glm(X, y, family="gamma", dispersion=0.02), restricted)
    with pytest.raises(jstat.FitError, match="dispersion must be positive"):
        jstat.glm(X, y, family="gamma", dispersion=0)


def test_likelihoods_that_cannot_be_compared_are_refused():
    gamma, other = (jstat.glm(*SCOTLAND, family="gamma", link=link) for link in ("log", None))
    with pytest.raises(ValueError, match="Pearson's dispersion"):
        likelihood_ratio_test(gamma, gamma)
    with pytest.raises(ValueError, match="same family, link"):
        likelihood_ratio_test(gamma, other)


def test_an_exact_fit_is_marked():
    X, y = SCOTLAND
    assert jstat.glm(X, np.exp(X @ [1e-3, 0.02, 0.01]), family="gamma", link="log").exact
    assert not jstat.glm(X, y, family="gamma", link="log").exact


def test_the_size_is_estimated_by_maximum_likelihood():
    X, y = STRIKES
    fit = jstat.glm(X, y, family="negative_binomial")
    oracle = sm.NegativeBinomial(y, sm.add_constant(X)).fit(method="newton", tol=1e-13, disp=0)
    assert_allclose([*fit.params, 1 / fit.size], oracle.params, 1e-9)
    assert_allclose([fit.loglik, fit.aic], [oracle.llf, oracle.aic], 1e-10)
    # The errors are those of MASS::glm.nb.
    size, mean = 1 / oracle.params[-1], oracle.predict()
    fixed = sm.GLM(y, sm.add_constant(X), sm.families.NegativeBinomial(alpha=1 / size))
    assert_allclose(fit.stderr, fixed.fit(oracle.params[:-1]).bse, 1e-8)
    information = special.polygamma(1, size) - special.polygamma(1, size + y) - 1 / size
    information += 2 / (mean + size) - (y + size) / (mean + size) ** 2
    assert_allclose(fit.size_stderr, information.sum() ** -0.5, 1e-8)

    given = jstat.glm(X, y, family="negative_binomial", link="log", size=SIZE)
    test, restricted = likelihood_ratio_test(fit, given), statsmodels(X, y, given.family, "log")
    assert_allclose([test.statistic, test.df], [2 * (oracle.llf - restricted.llf), 1], 1e-8)


def test_counts_with_no_overdispersion_give_the_poisson_fit_and_an_infinite_size():
    X, y = STRIKES[0], 3.0 + np.arange(62) % 3
    fit = jstat.glm(X, y, family="negative_binomial")
    oracle = statsmodels(X, y, "poisson", "log")
    assert_allclose(
        [*fit.params, *fit.stderr, fit.loglik], [*oracle.params, *oracle.bse, oracle.llf]
    )
    assert fit.size == np.inf
    assert np.isnan(fit.size_stderr)
    assert "no overdispersion" in fit.summary()


def test_firths_estimates_are_finite_under_separation():
    # In a saturated model, the correction adds ½ to each count.
    logistic = jstat.glm(GROUPS, [0, 1, 0, 1, 1, 1, 1, 1], family="binomial", firth=True)
    assert_allclose(logistic.params, [0, np.log(9)], 1e-12, 1e-14)
    poisson = jstat.glm(GROUPS, [3, 1, 0, 2, 0, 0, 0, 0], family="poisson", firth=True)
    assert_allclose(poisson.params, np.log([6.5 / 4, 0.5 / 6.5]), 1e-12)
    with pytest.raises(ValueError, match="Firth"):
        likelihood_ratio_test(logistic, logistic)


def test_firths_estimates_solve_his_modified_score():
    X, y = SPECTOR
    Z = sm.add_constant(X)

    def covariance(p):
        return np.linalg.inv(Z.T * (p * (1 - p)) @ Z)

    def score(beta):
        p = special.expit(Z @ beta)
        return Z.T @ (y - p + p * (1 - p) * np.sum(Z @ covariance(p) * Z, axis=1) * (0.5 - p))

    beta = optimize.root(score, sm.Logit(y, Z).fit(disp=0).params, tol=1e-13).x
    fit = jstat.glm(X, y, family="binomial", firth=True)
    assert_allclose(fit.params, beta, 1e-9)
    assert_allclose(fit.cov, covariance(special.expit(Z @ beta)), 1e-8)


@pytest.mark.parametrize(
    ("family", "link", "y"),
    [
        ("binomial", "log", [0, 1, 0, 1, 1, 1, 1, 1]),
        ("poisson", "identity", [3, 1, 0, 2, 0, 0, 0, 0]),
    ],
)
def test_a_maximum_on_the_edge_is_flagged_and_one_inside_is_found(family, link, y):
    with pytest.raises(jstat.FitError, match="edge of the mean's range") as error:
        jstat.glm(GROUPS, y, family=family, link=link)
    assert error.value.status == Status.DEGENERATE
    y = np.array([*y[:-1], 1 - y[-1]])
    means = y.reshape(2, 4).mean(axis=1)
    expected = np.diff(np.log(means) if link == "log" else means, prepend=0)
    assert_allclose(jstat.glm(GROUPS, y, family=family, link=link).params, expected, 1e-12)


def test_edges_are_flagged_exactly_when_a_constrained_solver_ends_on_one():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(60, 20, 2))
    y = rng.poisson(0.1 + X @ [3, 1])
    fits = jax.vmap(lambda X, y: jstat.glm(X, y, family="poisson", link="identity"))(X, y)

    def least_mean(X, y):
        Z = sm.add_constant(X)
        found = optimize.minimize(
            lambda beta: np.sum(Z @ beta - y * np.log(np.maximum(Z @ beta, 1e-300))),
            [y.mean(), 0, 0],
            method="SLSQP",
            constraints=optimize.LinearConstraint(Z, 0),
            tol=1e-13,
        )
        return np.min(Z @ found.x)

    on_edge = np.array([least_mean(*data) < 1e-6 for data in zip(X, y, strict=True)])
    assert 10 < on_edge.sum() < 50
    assert_array_equal(fits.status, np.where(on_edge, Status.DEGENERATE, Status.OK))


def test_a_valid_start_is_found_with_no_intercept_to_fall_back_on():
    X = np.column_stack([np.ones(8), [0, 1, 2, 3, 4, 5, 6, 30]])
    y = np.array([40.0, 30, 22, 11, 4, 2, 1, 60])
    fit = jstat.glm(X, y, family="gamma", link="identity", intercept=False)
    mean = X @ fit.params
    assert mean.min() > 0
    assert_allclose(X.T @ ((y - mean) / mean**2), 0, atol=1e-12)
    opposed = np.vstack([X[:4], -X[:4]])
    with pytest.raises(jstat.FitError, match="No coefficients were found"):
        jstat.glm(opposed, y, family="gamma", link="identity", intercept=False)


@pytest.mark.parametrize(
    ("link", "cdf", "etas"),
    [
        ("probit", mpmath.ncdf, [-100, -13, -5.9, -1, 0, 2, 6.1, 12]),
        ("cloglog", lambda eta: -mpmath.expm1(-mpmath.exp(eta)), [-200, -30, -2.4, -2, 0, 2, 4]),
    ],
)
def test_tails_in_float32(link, cdf, etas):
    family = Model.of("binomial", link, None, None, False).bind(np.float32(1), None)
    etas = np.float32(etas)
    found = jax.jit(family.terms)(np.ones_like(etas), etas)
    with mpmath.workdps(150):
        exact = [[*mpmath.diffs(lambda x: -mpmath.log(cdf(x)), float(eta), 2)] for eta in etas]
        means = [cdf(mpmath.mpf(float(eta))) for eta in etas]
    assert_allclose(np.transpose(found), np.array(exact, float), 1e-4, 1e-37)
    assert_allclose(jax.jit(LINKS[link].mean)(etas), np.array(means, float), 1e-4, 1e-37)


@pytest.mark.parametrize(("cov", "slope"), [("HC0", 0.2379), ("HC1", 0.3365), ("HC3", 0.6462)])
def test_a_gaussian_glm_has_the_robust_errors_of_least_squares(cov, slope):
    fit = jstat.glm([0, 1, 2, 3], [1, 3, 2, 5], family="gaussian", cov=cov)
    assert_allclose(fit.stderr[1], slope, atol=5e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"clusters": np.arange(32) % 8}, ("cluster", {"groups": np.arange(32) % 8})),
        ({"cov": "HAC", "lags": 2}, ("HAC", {"maxlags": 2})),
    ],
)
def test_sandwiches_use_the_observed_hessian(ours, theirs):
    fit = jstat.glm(*SPECTOR, family="binomial", link="probit", **ours)
    options = {"cov_type": theirs[0], "cov_kwds": theirs[1]}
    oracle = sm.Probit(SPECTOR[1], sm.add_constant(SPECTOR[0])).fit(disp=0, tol=1e-13, **options)
    assert_allclose(fit.cov, oracle.cov_params(), 1e-8)


def test_leverages_are_those_of_the_working_weights():
    (X, y), oracle = SCOTLAND, statsmodels(*SCOTLAND, "gamma", "identity")
    model, beta = oracle.model, oracle.params
    scores = model.score_obs(beta, scale=1) / (1 - oracle.get_hat_matrix_diag(False))[:, None]
    half = scores @ np.linalg.inv(model.hessian(beta, scale=1, observed=True))
    fit = jstat.glm(X, y, family="gamma", link="identity", cov="HC3")
    assert_allclose(fit.cov, half.T @ half, 1e-8)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([0, 0, 0, 0, 1], [1, 2, 3, 4, 9], {"cov": "HC3"}, "leverage 1"),
        (GROUPS, [1, 2, 3, 4, 9, 5, 6, 8], {"clusters": GROUPS.astype(int)}, "vanishes"),
    ],
)
def test_a_degenerate_sandwich_is_flagged(x, y, options, message):
    with pytest.raises(jstat.FitError, match=message) as error:
        jstat.glm(x, y, family="poisson", **options)
    assert error.value.status == Status.DEGENERATE
