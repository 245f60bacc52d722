import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jstat
from jstat import Status, dist

Y = np.random.default_rng(0).gamma(2, 3, 40)


def normal(p):
    return dist.Normal(p[0], p[1])


def gamma(p):
    return dist.Gamma(p["shape"], p["scale"])


@pytest.mark.parametrize("init", [[0, 1], [6, 1e3], [-500, 0.01], [Y.mean(), Y.std()]])
def test_normal_in_closed_form_from_any_start(init):
    fit = jstat.mle(normal, Y, init)
    assert_allclose(fit.params, [Y.mean(), Y.std()], 1e-13)
    assert_allclose(fit.stderr, Y.std() / np.sqrt([40, 80]), 1e-8)
    assert_allclose(fit.aic, 4 - 2 * stats.norm(Y.mean(), Y.std()).logpdf(Y).sum(), 1e-13)


@pytest.mark.parametrize(
    "optimizer",
    [None, optax.lbfgs(), optax.adam(0.05), jstat.optim.fisher_scoring()],
    ids=["default", "lbfgs", "adam", "scoring"],
)
@pytest.mark.sweep
def test_gamma_with_named_parameters(optimizer):
    fit = jstat.mle(gamma, Y, {"shape": 1, "scale": 4}, optimizer=optimizer, max_steps=3000)
    a, _, b = stats.gamma.fit(Y, floc=0)
    assert_allclose([fit.params["shape"], fit.params["scale"]], [a, b], 1e-10)
    information = 40 * np.array([[a / b**2, 1 / b], [1 / b, special.polygamma(1, a)]])
    assert_allclose(fit.cov, np.linalg.inv(information), 1e-7)  # "scale" sorts first
    assert fit.conf_int()["shape"].shape == (2,)
    assert "shape" in fit.summary()


def test_student_t_with_unknown_degrees_of_freedom():
    y = 3 + 2 * np.random.default_rng(0).standard_t(4, 300)
    fit = jstat.mle(lambda p: dist.StudentT(p[0], loc=p[1], scale=p[2]), y, [10.0, 0.0, 1.0])
    oracle = optimize.minimize(stats.t.nnlf, [4, 3, 2], (y,), "Nelder-Mead", tol=1e-10)
    assert_allclose(fit.params, oracle.x, 1e-6)
    assert_allclose(fit.loglik, -oracle.fun, 1e-12)


def test_a_users_own_law_with_integer_data():
    class Categorical:
        def __init__(self, logits):
            self.logits = jnp.append(logits, 0)

        def log_prob(self, y):
            return jax.nn.log_softmax(self.logits)[y]

    y = np.repeat([0, 1, 2], [2, 6, 4])
    assert_allclose(jstat.mle(Categorical, y, np.zeros(2)).params, np.log([2 / 4, 6 / 4]), 1e-12)
    with pytest.raises(ValueError, match="needs the expected information"):
        jstat.mle(Categorical, y, np.zeros(2), optimizer=jstat.optim.fisher_scoring())


def test_a_logistic_model_matches_statsmodels():
    data = sm.datasets.spector.load_pandas()
    X = sm.add_constant(data.exog).to_numpy()
    fit = jstat.mle(lambda p: dist.Bernoulli(logits=X @ p), data.endog, np.zeros(4))
    oracle = sm.Logit(data.endog, X).fit(disp=0, tol=1e-14)
    assert_allclose([fit.params, fit.stderr], [oracle.params, oracle.bse], 1e-8)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_units_of_the_data(scale, shift):
    y = Y * scale + shift
    fit = jstat.mle(normal, y, [shift, scale])
    assert_allclose(fit.params, [y.mean(), y.std()], 1e-9)


def test_the_gradient_ignores_a_masked_nan():
    def loglik(m):
        y, weights = [1, np.nan, 3], [1, 0, 1]
        return jstat.mle(lambda s: dist.Normal(m, s), y, 1.0, freq_weights=weights).params ** 2

    assert_allclose(2 * jax.grad(loglik)(0.0), -8)  # twice the variance is the sum of squares


def test_a_changed_variable_is_seen_by_the_next_call():
    settings = {"sd": 1.0}

    def model(mean):
        return dist.Normal(mean, settings["sd"])

    for settings["sd"] in (1.0, 2.0):
        assert_allclose(jstat.mle(model, Y, 0.0).stderr, settings["sd"] / np.sqrt(40))


X8 = np.repeat([0.0, 1], 4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("model", "y", "init", "statuses"),
    [
        (normal, [1, np.nan], [0, 1], {Status.NON_FINITE}),
        (normal, Y, [np.nan, 1], {Status.NON_FINITE}),
        (normal, Y, [0, -1], {Status.INVALID_INPUT}),
        (lambda p: dist.Gamma(*p), [0, 1, 3], [1, 1], {Status.NOT_CONVERGED}),
        (dist.Poisson, [1, 2.5], 1, {Status.INVALID_INPUT}),
        (lambda p: dist.Normal(p[0] + p[1]), Y, [0, 1], {Status.NOT_POSITIVE_DEFINITE}),
        (lambda p: dist.Normal(p[0]), Y, [0, 1], {Status.NOT_POSITIVE_DEFINITE}),
        (
            lambda p: dist.Normal(p[0] * p[1]),
            Y,
            [1, 2],
            {Status.NOT_POSITIVE_DEFINITE, Status.DEGENERATE},
        ),
        (lambda p: dist.Normal(p**2), Y, 0, {Status.NOT_POSITIVE_DEFINITE}),
        (lambda p: dist.Bernoulli(logits=p), np.ones(5), 0, {Status.DEGENERATE}),
        (lambda p: dist.Bernoulli(logits=p), np.ones(5), 40, {Status.DEGENERATE}),
        (
            lambda p: dist.Bernoulli(logits=p[0] + p[1] * X8.astype(p.dtype)),
            [0, 1, 0, 1, 1, 1, 1, 1],
            [0, 0],
            {Status.DEGENERATE, Status.NOT_CONVERGED},
        ),
        (normal, [2, 2, 2], [0, 1], {Status.NOT_CONVERGED}),
        (lambda p: dist.Uniform(0, p), Y, 50, {Status.NOT_CONVERGED}),
    ],
)
def test_likelihoods_without_a_regular_maximum_fail(model, y, init, statuses, dtype):
    with pytest.raises(jstat.FitError) as error:
        jstat.mle(model, np.array(y, dtype), np.array(init, dtype))
    assert error.value.status in statuses


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": []}, "y is empty"),
        ({"init": {}}, "init is empty"),
        ({"model": lambda p: p}, "model must return a law"),
        ({"model": lambda p: dist.Normal(p[0] * Y), "y": Y[:, None]}, "broadcasts it to"),
        ({"freq_weights": np.ones(3)}, "freq_weights must have one value for each row"),
        ({"freq_weights": -np.ones(40)}, "freq_weights has a negative value"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        jstat.mle(**{"model": normal, "y": Y, "init": [0, 1]} | arguments)


@pytest.mark.parametrize("scale", [1e-25, 1e-13, 1.3e12, 1e19, 1e25])
def test_standard_errors_at_extreme_scales_in_float32(scale):
    y = (scale * Y).astype(np.float32)
    fit = jstat.mle(normal, y, [scale, scale])
    assert_allclose(fit.stderr, scale * Y.std() / np.sqrt([40, 80]), 1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_peak_whose_tails_underflow(dtype):
    t = np.linspace(-10, 10, 101, dtype=dtype)
    y = np.random.default_rng(0).poisson(100 * np.exp(-0.5 * (t / 0.3) ** 2))

    def peak(p):
        return dist.Poisson(p[0] * jnp.exp(-0.5 * ((t - p[1]) / p[2]) ** 2))

    center = np.average(t, weights=y)
    width = np.sqrt(np.average((t - center) ** 2, weights=y))
    fit = jstat.mle(peak, y, np.array([100, 0, 0.3], dtype))
    assert_allclose(fit.params[1:], [center, width], 1e-4)


def test_grouped_data_with_infinite_edges():
    edges, counts = np.array([-np.inf, -1, 1, np.inf]), np.array([25.0, 50, 25])

    class Grouped:
        def __init__(self, p):
            self.shares = jnp.diff(normal(p).cdf(edges))

        def log_prob(self, counts):
            return counts * jnp.log(self.shares)

    fit = jstat.mle(Grouped, counts, [0.3, jnp.std(counts) / 10])
    assert_allclose(fit.params, [0, 1 / stats.norm.ppf(0.75)], atol=1e-12)


def test_a_parameter_that_cancels_is_a_failure():
    def model(p):
        shares = p[1] * jnp.exp(-p[0] * np.arange(3))
        return dist.Poisson(100 * shares / shares.sum())

    inits = np.random.default_rng(0).uniform(0.1, 3, (5000, 2))
    assert not jax.vmap(lambda init: jstat.mle(model, [50, 30, 20], init))(inits).ok.any()


def test_the_search_and_the_shortcut_agree_in_other_coordinates():
    def by_logs(p):
        return dist.Gamma(jnp.exp(p[0]), jnp.exp(p[1] - p[0]))

    a, _, b = stats.gamma.fit(Y, floc=0)
    variances = [1 / (a * (a * special.polygamma(1, a) - 1)), 1 / a]
    # The first start is near enough to solve for the closed form. The second is not.
    fits = jax.vmap(lambda init: jstat.mle(by_logs, Y, init))(np.array([[1.0, 2], [-3, -4]]))
    assert_allclose(fits.params, [np.log([a, a * b])] * 2, 1e-10)
    assert_allclose(fits.cov, [np.diag(variances) / 40] * 2, 1e-7, 1e-9)


def test_a_narrow_dtype_with_a_line_search():
    fit = jstat.mle(normal, Y.astype(np.float32), [0, 1], optimizer=optax.lbfgs())
    assert_allclose(fit.params, [Y.mean(), Y.std()], 1e-5)
