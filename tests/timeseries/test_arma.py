"""ARMA and ARMAX fits."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, signal
from statsmodels.tools.numdiff import approx_hess3

import jstat
from jstat import FitError, timeseries

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N = 100
NILE = sm.datasets.nile.load_pandas().data.volume.to_numpy()
SUNSPOTS = sm.datasets.sunspots.load_pandas().data.SUNACTIVITY.to_numpy()
MACRO = sm.datasets.macrodata.load_pandas().data[-N:]
W, U = np.random.default_rng(0).normal(size=(2, N))


def against_statsmodels(fit, model):
    """The fit is a maximum of the model's likelihood, and at least as high as statsmodels gets."""
    params, stderr = np.append(fit.params, np.square(fit.sigma)), np.asarray(fit.stderr)
    peer = model.filter(params)
    assert_allclose(fit.loglik, peer.llf, 1e-9)
    assert_allclose([fit.aic, fit.bic], [peer.aic, peer.bic], 1e-9)
    assert fit.loglik >= model.fit().llf - 1e-7
    unit = np.append(stderr, params[-1] / 7)
    hessian = approx_hess3(0 * unit, lambda z: -model.loglike(params + unit * z), 1e-3)
    assert_allclose(np.diag(np.linalg.inv(hessian))[:-1], 1, 2e-3)
    assert np.abs(model.score(params) * unit).max() < 1e-4
    return peer


@pytest.mark.parametrize(
    ("y", "p", "q"),
    [(NILE, 1, 1), (MACRO.infl, 1, 1), (MACRO.unemp, 1, 1), (SUNSPOTS, 4, 2)],
)
def test_arma_matches_statsmodels_on_real_series(y, p, q):
    y = np.asarray(y)
    fit = jstat.arma(y, p, q)
    peer = against_statsmodels(fit, sm.tsa.ARIMA(y, order=(p, 0, q)))
    if p == 1:
        assert_allclose(fit.residuals, peer.resid, atol=1e-7 * y.std())
        assert_allclose(fit.forecast(4).interval, peer.get_forecast(4).conf_int(), 1e-7)
        white = peer.standardized_forecasts_error[0]
        expected = sm.stats.acorr_ljungbox(white, [8], model_df=2).lb_pvalue
        assert_allclose(fit.ljung_box(8).pvalue, expected, 1e-6)


def test_the_search_finds_the_highest_maximum_of_white_noise():
    # There the likelihood has most maxima. The oracle is its dense form, on a grid.
    a, c = (v.ravel() for v in np.meshgrid(np.linspace(-0.97, 0.97, 21), np.linspace(-1, 1, 21)))
    y = np.random.default_rng(1).normal(size=(40, N))
    lag, best = np.abs(np.arange(N) - np.arange(N)[:, None]), -np.inf
    for r in (sm.tsa.ArmaProcess([1, -i], [1, j]).acovf(N) for i, j in zip(a, c, strict=True)):
        lower = np.linalg.cholesky(r[lag])
        white = np.linalg.solve(lower, np.vstack([np.ones(N), y]).T)
        rss = np.linalg.lstsq(white[:, :1], white[:, 1:])[1]
        value = -N / 2 * (np.log(2 * np.pi * rss / N) + 1) - np.log(np.diag(lower)).sum()
        best = np.maximum(best, value)
    fits = [jstat.arma(series, 1, 1) for series in y]
    short = best - np.array([fit.loglik for fit in fits])
    assert np.sum(short > 1e-9) <= 2
    assert short.max() < 0.5
    assert sum(bool(fit.cancelling) for fit in fits) >= 36


def test_a_unit_moving_average_root_is_a_marked_answer():
    y = signal.lfilter([1, -1], [1, 0.5], W)
    fit, model = jstat.arma(y, 1, 1), sm.tsa.ARIMA(y, order=(1, 0, 1))
    held = optimize.minimize(
        lambda x: -model.loglike([x[0], x[1], -1, x[2]]),
        [0, -0.5, 1],
        method="Nelder-Mead",
        tol=1e-9,
    )
    assert_allclose(fit.params, [*held.x[:2], -1], atol=1e-6)
    assert fit.at_bound
    assert not fit.cancelling
    assert np.isnan(fit.stderr).tolist() == [False, False, True]
    assert "unit circle" in fit.summary()
    assert not jstat.arma(NILE, 1, 1).at_bound


def test_armax_is_the_regression_on_lags_with_moving_average_noise():
    y = signal.lfilter([0, 1], [1, -0.7], U) + signal.lfilter([1, 0.6], [1, -0.7], W)
    fit, X = timeseries.armax(y, U, 1, 1, 1), np.column_stack([y, U])
    peer = against_statsmodels(fit, sm.tsa.ARIMA(y[1:], X[:-1], order=(0, 0, 1)))
    first = peer.forecast(1, exog=X[-1:])[0]
    expected = peer.forecast(2, exog=[X[-1], [first, 3]])
    assert_allclose(fit.forecast(2, [3, 9]).mean, expected, 1e-8)
    with pytest.raises(FitError, match="Input 0 does not excite"):
        timeseries.armax(y, np.ones(N), 1, 1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jstat.arma(W[:3], 1, 1), "too short for its order"),
        (lambda: jstat.arma(np.full(N, 0.1), 1, 1), "constant"),
        (lambda: jstat.arma((-1.0) ** np.arange(N), 1, 1), "unit circle"),
        (lambda: jstat.arma(NILE, 1, 1, max_steps=2), "did not converge"),
        (lambda: jstat.arma(NILE, 1, 0.5), "q must be an integer"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
