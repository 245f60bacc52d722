import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jstat
from jstat import Status

RNG = np.random.default_rng(0)
T = np.linspace(0, 4, 30)
TRUTH, INIT = np.array([3.0, 0.8, 1.0]), np.array([1.0, 1.0, 0.0])
WEIGHTS = RNG.uniform(0.5, 2, 30)


def decay(p, t, xp=jnp):
    return p[0] * xp.exp(-p[1] * t) + p[2]


def jacobian(p, t):
    return np.column_stack([np.exp(-p[1] * t), -p[0] * t * np.exp(-p[1] * t), np.ones_like(t)])


def curve_fit(y, init=INIT, **options):
    tight = {"method": "trf", "xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "x_scale": "jac"}
    return optimize.curve_fit(
        lambda t, *p: decay(p, t, np),
        T,
        y,
        init,
        jac=lambda t, *p: jacobian(p, t),
        **tight,
        **options,
    )


Y = RNG.normal(decay(TRUTH, T, np), 0.1)


@pytest.mark.parametrize("noise", [1e-6, 0.1, 0.5])
def test_random_data_sets_agree_with_curve_fit(noise):
    for y in np.random.default_rng(1).normal(decay(TRUTH, T, np), noise, (20, 30)):
        fit, (params, cov) = jstat.nls(decay, T, y, INIT), curve_fit(y)
        assert_allclose(
            fit.params, params, atol=1e-6 * np.sqrt(cov.diagonal().max()) + 1e-14, rtol=0
        )
        assert_allclose(fit.cov, cov, 1e-5)


def test_known_errors_give_curve_fits_absolute_sigma():
    fit = jstat.nls(decay, T, Y, INIT, weights=WEIGHTS, sigma=0.2)
    errors = 0.2 / np.sqrt(WEIGHTS)
    params, cov = curve_fit(Y, sigma=errors, absolute_sigma=True)
    assert_allclose(fit.params, params, 1e-7)
    assert_allclose(fit.cov, cov, 1e-6)
    assert_allclose(fit.loglik, stats.norm.logpdf(Y, decay(params, T, np), errors).sum())
    assert_allclose(fit.pvalues, 2 * stats.norm.sf(params / np.sqrt(cov.diagonal())), 1e-3)


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"cov": "HC3"}, {"cov_type": "HC3"}),
        (
            {"clusters": np.arange(30) % 7},
            {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(30) % 7}},
        ),
    ],
)
def test_sandwiches_are_those_of_the_linearized_model(options, theirs):
    fit = jstat.nls(decay, T, Y, INIT, weights=WEIGHTS, **options)
    params = curve_fit(Y, sigma=WEIGHTS**-0.5)[0]
    J = jacobian(params, T)
    linear = sm.WLS(Y - decay(params, T, np) + J @ params, J, WEIGHTS).fit(use_t=True, **theirs)
    assert_allclose(fit.cov, linear.cov_params(), 1e-6)
    assert_allclose(fit.conf_int(), linear.conf_int(), 1e-6)
    assert_allclose([fit.loglik, fit.rss], [linear.llf, linear.ssr])


def test_intervals_are_those_of_the_linearized_model():
    fit, params, new = jstat.nls(decay, T, Y, INIT), curve_fit(Y)[0], np.array([0.5, 9.0])
    linear = sm.OLS(Y - decay(params, T, np), jacobian(params, T)).fit()
    theirs = linear.get_prediction(jacobian(params, new), weights=np.array([1, 4.0]))
    mean = decay(params, new, np)
    assert_allclose(fit.predict(new), mean, 1e-7)
    assert_allclose(fit.mean_interval(new, 0.9), mean[:, None] + theirs.conf_int(alpha=0.1), 1e-7)
    assert_allclose(
        fit.prediction_interval(new, weights=[1, 4]),
        mean[:, None] + theirs.conf_int(obs=True),
        1e-7,
    )


def test_a_linear_model_takes_one_step_even_on_shifted_columns():
    def line(p, x):
        return p["level"] + p["slopes"][0] * x[0] + p["slopes"][1] * x[1]

    X = np.column_stack([T + 1e7, np.cos(T)])
    init = {"level": 0.0, "slopes": [0.0, 0.0]}
    linear = sm.WLS(Y, sm.add_constant(X - [1e7, 0]), WEIGHTS).fit()
    # One evaluation gives the step. The next two find that nothing but rounding is left.
    fit = jstat.nls(line, tuple(X.T), Y, init, weights=WEIGHTS, max_steps=3)
    assert_allclose(fit.params["slopes"], linear.params[1:], 1e-6)
    assert_allclose(fit.stderr["slopes"], linear.bse[1:], 1e-6)


def test_two_exponentials_attain_the_cramer_rao_bound():
    def discharge(p, t):
        return p[0] * jnp.exp(-t / p[1]) + p[2] * jnp.exp(-t / p[3])

    t = np.linspace(0, 10, 101)
    fits = jax.jit(jax.vmap(lambda y, p: jstat.nls(discharge, t, y, p, sigma=0.02)))
    truth = np.tile([2, 0.5, 1, 3], (1000, 1))
    truth[1, 1], truth[2, 1] = 2, 3
    y = np.array(discharge(truth.T[..., None], t))
    y[3:] += np.random.default_rng(2).normal(0, 0.02, (997, 101))
    found, bound = fits(y, truth), [0.0269, 0.0117, 0.0268, 0.0645]
    assert_allclose(found.stderr[0], bound, atol=5e-5)
    assert_allclose(found.stderr[1], [2.14, 0.47, 2.14, 1.25], atol=5e-3)
    assert found.status[2] == Status.RANK_DEFICIENT  # the two time constants coincide
    assert_allclose(np.std(found.params[3:], axis=0), bound, 4 / np.sqrt(2 * 997))


@pytest.mark.parametrize("truth", [TRUTH, [3, 0.8, 0], [3e-200, 0.8, 1e-200]])
def test_an_exact_fit_converges(truth):
    fit = jstat.nls(decay, T, decay(truth, T, np), np.array([truth[0], 2, truth[0]]))
    assert fit.exact
    assert_allclose(fit.params, truth, 1e-13, 1e-14 * truth[0])


def test_large_residuals_converge_where_gauss_newton_diverges():
    def brown_dennis(p, t):
        return (p[0] + t * p[1] - jnp.exp(t)) ** 2 + (p[2] + p[3] * jnp.sin(t) - jnp.cos(t)) ** 2

    fit = jstat.nls(brown_dennis, np.arange(1, 21) / 5, np.zeros(20), [25.0, 5, -5, -1])
    # Moré, Garbow and Hillstrom (1981), problem 16
    assert_allclose(fit.rss, 85822.2, 1e-6)
    assert_allclose(fit.params, [-11.59444, 13.20363, -0.4034395, 0.2367788], 1e-6)


def test_float32_converges_at_any_scale():
    for y in np.random.default_rng(3).normal(decay(TRUTH, T, np), 0.1, (20, 30)):
        expected = jstat.nls(decay, T, y, INIT)
        for scale in (1e-25, 1, 1e25):
            unit = np.array([scale, 1, scale])
            fit = jstat.nls(decay, *(np.float32(v) for v in (T, y * scale, INIT * unit)))
            assert_allclose(fit.params / unit, expected.params, 1e-5)
            assert_allclose(fit.stderr / unit, expected.stderr, 1e-3)


@pytest.mark.parametrize(
    ("y", "init", "status"),
    [
        (Y, [1, 1e4, 0], Status.RANK_DEFICIENT),
        (Y, [1, -1e4, 0], Status.INVALID_INPUT),
        (np.append(Y[1:], np.nan), INIT, Status.NON_FINITE),
    ],
    ids=["plateau", "overflow", "NaN"],
)
def test_a_hopeless_start_is_flagged(y, init, status):
    assert jstat.nls(decay, T, y, np.array(init, float), check=False).status == status


@pytest.mark.parametrize(
    "y",
    [np.ones(30), np.eye(30)[0], np.eye(30)[0] - 0.1 * np.eye(30)[1], 5 - T],
    ids=["any rate", "exact at an infinite rate", "best at an infinite rate", "infinite size"],
)
def test_data_with_no_regular_minimum_are_flagged_from_any_start(y):
    for init in np.random.default_rng(4).uniform(0.2, 3, (40, 3)):
        assert not jstat.nls(decay, T, y, init, check=False).ok


def test_a_stationary_point_that_is_no_minimum_is_flagged():
    def parabola(p, x):
        return jnp.where(x == 0, p, p**2)

    with pytest.raises(jstat.FitError, match="saddle"):
        jstat.nls(parabola, [0, 1], [0, 2], 0.0)
    assert_allclose(jstat.nls(parabola, [0, 1], [0, 2], 0.1).params, np.sqrt(1.5))


def test_limits_agree_with_curve_fit_and_pass_their_derivative_on():
    def fit(most):
        return jstat.nls(decay, T, Y, INIT, upper=[None, most, None], fixed=[None, None, 0.9])

    found, shape = fit(0.6), np.exp(-0.6 * T)
    assert_allclose(found.params, [shape @ (Y - 0.9) / (shape @ shape), 0.6, 0.9])
    assert_allclose(found.stderr, [found.sigma / np.linalg.norm(shape), np.nan, 0])
    assert found.at_bound.tolist() == [False, True, False]
    assert found.df_resid == 28
    assert_allclose(fit(2.0).params, curve_fit(Y, TRUTH - 0.1, bounds=(0, [9, 2, 0.9]))[0], 1e-7)
    difference = (fit(0.60001).params - fit(0.59999).params) / 2e-5
    assert_allclose(jax.jit(jax.jacfwd(lambda most: fit(most).params))(0.6), difference, 1e-7)


@pytest.mark.parametrize(
    "optimizer", [jstat.optim.levenberg_marquardt(), optax.adam(0.02), optax.lbfgs()]
)
def test_other_optimizers_reach_the_same_minimum(optimizer):
    assert_allclose(
        jstat.nls(decay, T, Y, INIT, optimizer=optimizer, max_steps=5000).params,
        curve_fit(Y)[0],
        1e-7,
    )


def test_second_derivatives_in_what_f_closes_over():
    def rate(level):
        return jstat.nls(lambda b, t: 3 * jnp.exp(-b * t) + level, T, Y, 1.0).params

    h = 1e-3  # The level is wrong, so the residuals are large and Gauss-Newton's Hessian is off.
    low, middle, high = (rate(jnp.float64(0.5 + step * h)) for step in (-1, 0, 1))
    first, second = jax.jit(jax.value_and_grad(jax.grad(rate)))(0.5)
    assert_allclose(
        [first, second], [(high - low) / (2 * h), (high - 2 * middle + low) / h**2], 1e-4
    )


def test_predictions_never_use_a_lost_or_changed_function(compilations):
    factor = np.ones(1)

    def scaled(p, t):
        return factor[0] * decay(p, t)

    fit = jstat.nls(scaled, T, Y, INIT)
    expected, copy = fit.predict(T), pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.predict(T, f=scaled), expected)
    with pytest.raises(ValueError, match="could not be pickled"):
        copy.predict(T)
    compilations.clear()
    jstat.nls(lambda p, t: scaled(p, t), T, Y, INIT).predict(T)
    assert not compilations
    factor[0] = 2
    with pytest.raises(ValueError, match="has changed"):
        fit.predict(T)


def test_a_fit_keeps_no_traced_value():
    def fit(factor):
        return jstat.nls(lambda p, t: factor * decay(p, t), T, Y, INIT)

    with jax.checking_leaks():
        fits = jax.eval_shape(lambda v: jax.lax.map(fit, v, batch_size=2), np.ones(3))
    assert fits.sigma.shape == (3,)
    with pytest.raises(ValueError, match="Pass it again"):
        fits.predict(T)


def test_an_interval_that_rests_on_a_parameter_on_its_bound_is_unknown():
    def line(p, t):
        return p[0] + p[1] * t

    fit = jstat.nls(line, T, Y, [1.0, 1.0], lower=[None, 0])
    intervals = fit.mean_interval([0, 1])
    assert_allclose(intervals[0], fit.conf_int()[0])
    assert np.isnan(intervals[1]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": lambda p, t: decay(p, t)[:, None]}, "one value for each row"),
        ({"f": lambda p, t: decay(p, t, np)}, "jax.numpy"),
        ({"f": None}, "f must be a function"),
        ({"x": (T, T[1:])}, "x must be an array"),
        ({"y": Y[1:]}, "y must have one value"),
        ({"init": []}, "init is empty"),
        ({"max_steps": 2}, "did not converge"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        jstat.nls(**{"f": decay, "x": T, "y": Y, "init": INIT} | change)
