"""AR and ARX fits: least squares, Yule-Walker, instruments, the order, and the recursion."""

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats
from statsmodels.sandbox.regression.gmm import IV2SLS

import jstat
from jstat import FitError, timeseries

SUNSPOTS = sm.datasets.sunspots.load_pandas().data.SUNACTIVITY.to_numpy()
N = len(SUNSPOTS)
T = np.arange(N)
W, U, V = np.random.default_rng(0).normal(size=(3, N))
A = [1, -1.5, 0.7]
Y = signal.lfilter([0, 1, 0.5], A, U) + signal.lfilter([1], A, W)


def rows(*series):
    """The lags 1 and 2 of each series."""
    return np.column_stack([x[2 - lag : -lag] for x in series for lag in (1, 2)])


def draws(replicates, n, b, a, c=(1,)):
    w, u = np.random.default_rng(1).normal(size=(2, replicates, n + 100))
    return (signal.lfilter(b, a, u) + signal.lfilter(c, a, w))[:, 100:], u[:, 100:]


def each(fit, *batches):
    """A loop of eager calls, which compiles no more than one of them."""
    fits = [fit(*data) for data in zip(*batches, strict=True)]
    return (np.array([getattr(f, name) for f in fits]) for name in ("params", "cov", "sigma"))


@pytest.mark.parametrize("y", [SUNSPOTS, np.cumsum(np.cumsum(W)), np.append(1e7, Y[1:])])
def test_ar_matches_statsmodels(y):
    fit, peer = jstat.ar(y, 2), sm.tsa.AutoReg(y, 2).fit()
    assert_allclose(np.array([fit.params, fit.stderr]), [peer.params, peer.bse], 1e-7)
    assert_allclose([fit.loglik, fit.aic, fit.bic], [peer.llf, peer.aic, peer.bic], 1e-9)
    assert_allclose(fit.residuals, peer.resid, atol=1e-7)
    assert_allclose(fit.forecast(3).interval, peer.get_prediction(N, N + 2).conf_int(), 1e-7)


def test_the_sunspot_study():
    y = SUNSPOTS - SUNSPOTS.mean()
    fit = jstat.ar(y, 2, intercept=False)
    assert_allclose(fit.params, [1.391812, -0.690282], 1e-6)
    assert_allclose(fit.stderr, 0.0413, 1e-3)
    assert_allclose(np.square(fit.sigma), 275.4396, 1e-6)
    root = np.roots([1, *-np.asarray(fit.params)])[0]
    assert_allclose(2 * np.pi / abs(np.angle(root)), 10.87, 1e-3)

    walker = jstat.ar(SUNSPOTS, 2, method="yule-walker")
    a, sigma, inverse = sm.regression.yule_walker(SUNSPOTS, 2, method="mle", inv=True)
    assert_allclose(walker.process.a, [1.375227, -0.676694], 1e-6)
    assert_allclose(walker.params, [SUNSPOTS.mean() * (1 - a.sum()), *a])
    change = linalg.block_diag(1, np.eye(2)) - np.outer([1, 0, 0], [0, 1, 1]) * SUNSPOTS.mean()
    assert_allclose(walker.cov, sigma**2 / N * change @ linalg.block_diag(1, inverse) @ change.T)


def test_noiseless_data_give_the_coefficients_and_a_sinusoid_its_frequency():
    fit = jstat.ar(np.cos(0.7 * T + 1), 2, intercept=False)
    assert_allclose(fit.params, [2 * np.cos(0.7), -1], 1e-13)
    fit = jstat.arx(signal.lfilter([0, 1, 0.5], A, U), U, 2, 2, intercept=False)
    assert_allclose(fit.params, [1.5, -0.7, 1, 0.5], 1e-13)
    assert fit.exact


def test_an_unstable_fit_is_returned_and_marked():
    fit = jstat.ar(signal.lfilter([1], [1, -1.03], W), 2)
    assert fit.ok
    assert not fit.stable
    assert "unstable" in fit.summary()


def test_several_inputs_with_weights_and_a_missing_value():
    weights, counts, u = np.exp(V), 1.0 * ((T < 50) | (T > 52)), np.column_stack([U, V])
    options = {"weights": weights, "freq_weights": counts}
    fit = jstat.arx(np.where(T == 50, np.nan, Y), u, 2, 2, **options)
    kept = counts[2:] > 0
    peer = sm.WLS(Y[2:][kept], sm.add_constant(rows(Y, u))[kept], weights[2:][kept]).fit()
    assert_allclose(fit.params, peer.params, 1e-10)
    assert_allclose(fit.stderr, peer.bse * (peer.df_resid / peer.nobs) ** 0.5, 1e-10)
    assert_allclose(fit.loglik, peer.llf, 1e-12)
    assert_allclose(fit.process.b, peer.params[3:].reshape(2, 2), 1e-10)
    errors = np.zeros(N - 2)
    errors[kept] = peer.wresid - peer.wresid.mean()
    r, pairs = (np.correlate(v, v, "full")[N - 3 :][:7] for v in (errors, 1.0 * kept))
    statistic = peer.nobs * (peer.nobs + 2) * np.sum((r[1:] / r[0]) ** 2 / pairs[1:])
    assert_allclose(fit.ljung_box(6).statistic, statistic, 1e-9)
    with pytest.raises(FitError, match="Input 1 does not excite"):
        jstat.arx(Y, np.column_stack([U, T**0]), 2, 2, **options)
    with pytest.raises(FitError, match="too short"):
        jstat.arx(Y, u, 2, 2, weights=weights, freq_weights=1.0 * (T < 9))
    with pytest.raises(FitError, match="y holds NaN"):
        jstat.arx(np.where(T == 51, np.nan, Y), u, 2, 2, **options)


def test_least_squares_attains_the_bound():
    y, u = draws(1500, N, [0, 1, 0.5], A)
    params, cov, _ = each(lambda y, u: jstat.arx(y, u, 2, 2, intercept=False), y, u)
    bound = [0.2165, 0.2087, 1, 1.2165]
    assert_allclose((N - 2) * params.var(axis=0), bound, 0.15)
    assert_allclose((N - 2) * np.diag(cov.mean(axis=0)), bound, 0.04)
    with pytest.raises(FitError, match="Input 0 does not excite"):
        jstat.arx(Y, np.ones(N), 2, 2, intercept=False)


def test_the_bias_of_an_autoregression_and_its_limit_under_a_wrong_order():
    fit = jax.jit(jax.vmap(lambda y: jstat.ar(y, 1, intercept=False)))
    a = np.asarray(fit(draws(4000, 501, [0], [1, -0.8])[0]).params)
    assert_allclose(a.mean() - 0.8, -0.0031, atol=3 * a.std() / 4000**0.5)
    assert_allclose(500 * a.var(), 1 - 0.8**2, 0.1)
    a = np.asarray(fit(draws(4000, 51, [0], [1, -0.8])[0]).params)
    assert_allclose(a.mean() - 0.8, -0.029, atol=3 * a.std() / 4000**0.5)
    wrong = fit(draws(4000, 501, [0], A)[0])
    assert_allclose(np.mean(np.asarray(wrong.params)), 0.882353, 3e-3)
    assert_allclose(np.mean(np.square(wrong.sigma)), 1.960784, 1e-2)


def test_instruments_remove_the_bias_of_coloured_noise():
    def fit(y, u):
        return jstat.arx(y, u, 1, 1, intercept=False, instruments="inputs")

    y, u = draws(600, 2002, [0, 1], [1, -0.7], [1, 0.8])
    params, cov, _ = each(fit, y, u)
    X, Z = np.column_stack([y[0, 1:-1], u[0, 1:-1]]), rows(u[0])
    assert_allclose(params[0], IV2SLS(y[0, 2:], X, Z).fit().params, 1e-10)
    assert_allclose(params.mean(axis=0), [0.7, 1], atol=0.005)
    assert_allclose(2000 * cov.mean(axis=0), [[1.64, 0.8], [0.8, 1.64]], 0.04)
    assert_allclose(2000 * np.cov(params.T), [[1.64, 0.8], [0.8, 1.64]], 0.2)
    assert_allclose(jstat.arx(y.ravel(), u.ravel(), 1, 1).params[1:], [0.808511, 1], atol=0.005)
    assert "Cragg-Donald" in fit(y[0], u[0]).summary()

    # A sinusoid meets the noise at one frequency, where the residuals have been made 0.
    u = np.broadcast_to(2 * np.sin(0.5 * np.arange(2002)), u.shape)
    y = draws(600, 2002, [0], [1, -0.7], [1, 0.8])[0] + signal.lfilter([0, 1], [1, -0.7], u)
    params, cov, _ = each(fit, y, u)
    assert_allclose(np.diag(cov.mean(axis=0)), params.var(axis=0), 0.2)
    with pytest.raises(FitError, match="do not excite"):
        fit(y[0], np.ones(2002))


def test_the_regressors_as_their_own_instruments_give_least_squares():
    fit = jstat.arx(Y, U, 2, 2, instruments=np.pad(rows(Y, U), ((2, 0), (0, 0))))
    assert_allclose(fit.params, sm.OLS(Y[2:], sm.add_constant(rows(Y, U))).fit().params, 1e-10)


def test_the_order_is_chosen_on_common_rows():
    found = timeseries.select_order(SUNSPOTS, 12)
    peers = [sm.tsa.AutoReg(SUNSPOTS, k, hold_back=12).fit() for k in range(13)]
    assert_allclose(np.array([found.aic, found.bic]).T, [[p.aic, p.bic] for p in peers], 1e-12)
    assert found.order == 9
    found = timeseries.select_order(Y, 2, u=U, criterion="aic")
    X = sm.add_constant(rows(np.column_stack([Y, U])))
    assert_allclose(found.aic, [sm.OLS(Y[2:], X[:, :k]).fit().aic + 2 for k in (1, 3, 5)], 1e-12)


@pytest.mark.parametrize("forgetting", [0.97, 1])
def test_the_recursive_posterior_is_the_batch_one(forgetting):
    X, mean, cov = sm.add_constant(rows(Y, U)), np.linspace(0, 1, 5), np.eye(5) + 0.5
    prior = {"sigma": 2, "prior_mean": mean, "prior_cov": cov}
    fit = timeseries.recursive_arx(Y, U, 2, 2, forgetting=forgetting, **prior)
    for t in (2, N - 2):
        weighted = X[:t].T * forgetting ** np.arange(t)[::-1] / 4
        precision = forgetting**t * np.linalg.inv(cov)
        P = np.linalg.inv(precision + weighted @ X[:t])
        assert_allclose(np.asarray(fit.path.cov)[t - 1], P, 1e-9)
        theta = P @ (precision @ mean + weighted @ Y[2 : t + 2])
        assert_allclose(np.asarray(fit.path.params)[t - 1], theta, 1e-9)
    if forgetting == 1:
        joint = X @ cov @ X.T + 4 * np.eye(N - 2)
        assert_allclose(fit.log_evidence, stats.multivariate_normal(X @ mean, joint).logpdf(Y[2:]))
        assert_allclose(fit.path.variance, np.diag(np.linalg.cholesky(joint)) ** 2, 1e-9)
    assert timeseries.recursive_arx(Y, np.ones(N), 2, 2, **prior).ok
    with pytest.raises(FitError, match="do not excite"):
        timeseries.recursive_arx(Y, np.ones(N), 2, 2, forgetting=0.5, **prior)
    with pytest.raises(FitError, match="sigma must be positive"):
        timeseries.recursive_arx(Y, U, 2, 2, **prior | {"sigma": -1})


def test_forgetting_tracks_a_parameter_jump():
    y = np.random.default_rng(0).normal(size=(1001, 300))
    for t in range(1, 1001):
        y[t] += (0.8 if t <= 500 else -0.8) * y[t - 1]

    def final(forgetting):
        options = {"sigma": 1, "prior_cov": 1, "intercept": False, "forgetting": forgetting}
        return next(each(lambda y: timeseries.recursive_arx(y, None, 1, 0, **options), y.T))

    assert_allclose(final(1).mean(), 0, atol=0.02)
    assert_allclose([final(0.98).mean(), final(0.98).std()], [-0.78, 0.06], atol=0.013)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jstat.ar(Y[:5], 2), "too short for its order: this model needs at least 6"),
        (lambda: jstat.ar(np.full(N, 0.1), 2), "y is constant"),
        (lambda: jstat.ar(np.where(T == 0, np.inf, Y), 2), "y holds NaN"),
        (lambda: jstat.ar(Y, -1), "order must be an integer"),
        (lambda: jstat.ar(Y, 2, start=1), "start must be an integer of at least 2"),
        (lambda: jstat.ar(Y, 0, intercept=False), "no coefficients"),
        (lambda: jstat.ar(Y, 2, method="yule-walker", weights=T), "least squares only"),
        (lambda: jstat.arx(Y, U[1:], 1, 1), "u must have shape"),
        (lambda: jstat.arx(Y, U, 1, 1, instruments=U), "needs 2 columns"),
        (lambda: jstat.ar(Y, 2).forecast(2, U[:2]), "no input"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
