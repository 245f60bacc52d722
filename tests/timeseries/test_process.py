"""What the coefficients of a model imply, and what a series shows without one."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, signal, stats
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.arima_process import arma_acovf, arma_pacf
from statsmodels.tsa.stattools import ccovf, levinson_durbin

import jstat
from jstat import FitError, bases, inference
from jstat.timeseries import Process, excitation, levinson, ljung_box, periodogram
from jstat.timeseries.polynomial.roots import mirrored

N = 60
T = np.arange(N)
W, U = np.random.default_rng(0).normal(size=(2, N))
A = np.array([1, -1.5, 0.7])
AR2, ARX = Process([1.5, -0.7]), Process([1.5, -0.7], b=[1, 0.5])
C = np.array([1, 0.4, -2, 0.3])  # not invertible
ARMA = Process([1.5, -0.7], c=C[1:], sigma=2, mean=3)
SIGMA = linalg.toeplitz(arma_acovf(A, C, N + 3, sigma2=4))


def test_convolution_is_bounded_and_commutes_with_shifts():
    y = np.asarray(Process(c=C[1:]).simulate(W))
    assert_allclose(y, np.convolve(C, W)[:N], atol=1e-14)
    for order in (2, np.inf):
        assert np.linalg.norm(y, order) <= np.abs(C).sum() * np.linalg.norm(W, order)
    assert_array_equal(Process(c=C[1:]).simulate(np.append(0, W[:-1])), np.append(0, y[:-1]))


def test_simulation_matches_lfilter_and_goes_on_from_given_lags():
    b, u = np.array([[1, 2], [0.5, -1]]), np.column_stack([U, U**2])
    process = Process([1.5, -0.7], b=b, c=C[1:], intercept=2)
    expected = signal.lfilter(C, A, W) + signal.lfilter([2], A, np.ones(N))
    expected += sum(signal.lfilter([0, *b[:, j]], A, u[:, j]) for j in range(2))
    assert_allclose(process.simulate(W, u), expected, atol=1e-12)
    past = {"past_y": expected[:9], "past_u": u[:9], "past_noise": W[:9]}
    assert_allclose(process.simulate(W[9:], u[9:], **past), expected[9:], atol=1e-12)


def test_impulse_responses_causal_and_anticausal():
    t = T[:5]
    assert_allclose(Process([0.8, 0]).impulse_response(5), 0.8**t)
    found = Process([0, -0.25]).impulse_response(5)
    assert_allclose(found, 0.5**t * np.cos(np.pi * t / 2), atol=1e-16)
    assert_allclose(ARX.impulse_response(5, source="input"), [0, 1, 2, 2.3, 2.05])
    # Backward in time, y(t) = 2 y(t − 1) + w(t) is y(t − 1) = (y(t) − w(t)) / 2.
    assert_allclose(-Process([0.5, 0]).impulse_response(5) / 2, -(2.0 ** -(t + 1)))


def test_stability_agrees_with_the_roots():
    assert_allclose(AR2.reflections, [15 / 17, -0.7])
    assert_allclose(np.abs(np.roots(np.append(1, -AR2.a))), 0.7**0.5)
    coefficients = np.random.default_rng(1).uniform(-0.7, 0.7, (300, 4))
    roots = np.array([np.roots([1, *-a]) for a in coefficients])
    stable, flipped = jax.jit(jax.vmap(lambda a: (Process(a).stable, mirrored(a))))(coefficients)
    assert_array_equal(stable, np.abs(roots).max(axis=1) < 1)
    roots = np.where(np.abs(roots) > 1, 1 / roots.conj(), roots)
    assert_allclose(flipped, [-np.poly(z).real[1:] for z in roots], atol=1e-12)
    assert not any(Process(a).stable for a in ([2, -1], [0, 1], [0.5, 0.5], [np.nan, 0]))


def test_the_free_response_is_a_sum_of_modes():
    y = np.append([0, 1], Process([1, 1]).simulate(np.zeros(8), past_y=[0, 1]))
    assert_array_equal(y, [0, 1, 1, 2, 3, 5, 8, 13, 21, 34])
    modes = np.roots([1, -1, -1]) ** T[:10, None]
    assert_allclose(modes @ np.linalg.solve(modes[:2], y[:2]), y, atol=1e-13)


def test_sample_moments_and_cross_covariances():
    assert_allclose(inference.autocovariance([1, 2, 3, 4]), [1.25, 0.3125, -0.375, -0.5625])
    for max_lag in (3, N - 1):
        expected = ccovf(W, U, adjusted=False, fft=False)[: max_lag + 1]
        assert_allclose(inference.autocovariance(W, other=U, max_lag=max_lag), expected, atol=1e-15)


def covariances(x, other):
    """Those of one path about 0, at the first lags."""
    return np.asarray(inference.autocovariance(x, other=other, max_lag=3, center=False))


def test_modulated_white_noise_is_uncorrelated():
    draws, w = 2000, 0.7
    noise = np.random.default_rng(1).normal(0, 2, (draws, N))
    real, imaginary = np.cos(w * T) * noise, np.sin(w * T) * noise
    rr, ii, ir, ri = (
        np.mean([covariances(*pair) for pair in zip(a, b, strict=True)], axis=0)
        for a, b in ((real, real), (imaginary, imaginary), (imaginary, real), (real, imaginary))
    )
    spike, error = np.array([1, 0, 0, 0]), 4 * 4 * np.sqrt(2 / (draws * N))
    assert_allclose(rr + ii + 1j * (ir - ri), 4 * spike, atol=error)
    assert_allclose(ii, 4 * np.mean(np.sin(w * T) ** 2) * spike, atol=error)
    assert_allclose(imaginary.var(axis=0), 4 * np.sin(w * T) ** 2, 4 * np.sqrt(2 / draws))


def test_one_path_of_random_oscillations_has_the_covariance_of_its_own_amplitudes():
    w, variances, lags = np.array([0.7, 2.0]), np.array([2.0, 0.5]), np.arange(4)
    t, draws = np.arange(3000), 400
    x, y = np.random.default_rng(2).normal(0, np.sqrt(variances), (2, draws, 2))
    paths = x @ np.cos(np.outer(w, t)) - y @ np.sin(np.outer(w, t))
    found = np.array([covariances(z, z) for z in paths])
    powers, cosines = (x**2 + y**2) / 2, np.cos(np.outer(w, lags))
    assert np.all(np.abs(found - powers @ cosines) < 8 / len(t) * powers.sum(1, keepdims=True))
    spread = np.linalg.norm(variances)  # each power is exponential, however long the path
    assert_allclose(found[:, 0].std(), spread, 0.2)
    assert_allclose(found.mean(0), variances @ cosines, atol=4 * spread / draws**0.5)


def test_autocovariances_and_partial_autocorrelations():
    assert_allclose(AR2.autocovariance(2), [8.854167, 7.8125, 5.520833], 1e-7)
    assert_allclose(Process([0.8, 0], sigma=2).autocovariance(2), 4 * 0.8 ** T[:3] / 0.36)
    assert_allclose(Process([0, 0], c=[0.5, 0, 0]).autocovariance(9)[:3], [1.25, 0.5, 0])
    assert_allclose(ARMA.autocovariance(9), SIGMA[0, :10], 1e-12)
    assert_allclose(ARMA.partial_autocorrelation(9), arma_pacf(A, C, 10)[1:], 1e-11)
    assert_allclose(AR2.partial_autocorrelation(3), [15 / 17, -0.7, 0])


def test_a_sample_is_stationary_from_its_first_value():
    def draw(key):
        return ARMA.sample(key, 4), 1000**0.5 * Process([0.8]).sample(key, 1000).mean()

    y, means = map(np.asarray, jstat.replicate(draw, jax.random.key(0), 20_000))
    white = np.linalg.solve(np.linalg.cholesky(SIGMA[:4, :4]), y.T - 3)
    assert_allclose(white @ white.T / len(y), np.eye(4), atol=0.04)
    assert_allclose(white.mean(axis=1), 0, atol=0.03)
    assert_allclose(means.var(), 25, 0.04)


def test_the_spectrum_and_the_periodogram_transform_the_covariances():
    omega = 2 * np.pi * np.arange(512) / 512
    found = np.asarray(ARMA.spectrum(omega))
    assert_allclose(found, 4 * np.abs(signal.freqz(C, A, omega)[1]) ** 2, 1e-12)
    assert_allclose(np.fft.ifft(found).real[:9], SIGMA[0, :9], 1e-12)
    assert_allclose(Process([0, 0], c=[0, 0, 0], sigma=3).spectrum(omega), 9)
    expected = signal.periodogram(W[1:], return_onesided=False, detrend=False)[1]
    assert_allclose(periodogram(W[1:], center=False), expected, 1e-11)
    assert_allclose(np.mean(np.asarray(periodogram(W))), W.var())


def test_levinson_gives_the_finite_memory_predictors():
    r = arma_acovf(A, [1], 4)
    assert_allclose(levinson(r).variances, [8.854167, 1.960784, 1, 1], 1e-6)
    found, (variance, a, partial, *_) = levinson(SIGMA[0, :4]), levinson_durbin(SIGMA[0], 3, True)
    assert_allclose(np.array([found.a, found.reflections]), [a, partial[1:]])
    assert_allclose(variance, np.linalg.det(SIGMA[:4, :4]) / np.linalg.det(SIGMA[:3, :3]))
    assert_allclose(np.asarray(found.variances)[-1], variance)
    line = levinson(np.cos(0.7 * T[:4]))
    assert_allclose(line.a, [2 * np.cos(0.7), -1, 0])
    assert_array_equal(np.asarray(line.variances)[2:], 0)
    assert not any(levinson(r, check=False).ok for r in ([1.0, 1, 0, 0], [0.0, 1, 0, 0]))


def test_innovations_density_and_forecast_are_those_of_the_joint_normal_law():
    lower = np.linalg.cholesky(SIGMA)
    y = 3 + lower[:N, :N] @ W
    found = ARMA.innovations(y)
    assert_allclose(found.std, np.diag(lower)[:N], 1e-11)
    assert_allclose(np.divide(found.errors, found.std), W, atol=1e-10)
    expected = stats.multivariate_normal(np.full(N, 3), SIGMA[:N, :N]).logpdf(y)
    assert_allclose(np.sum(np.asarray(ARMA.log_prob(y))), expected, 1e-12)
    ahead = ARMA.forecast(y, 3, level=0.9)
    law = stats.norm(3 + lower[N:, :N] @ W, np.linalg.norm(lower[N:, N:], axis=1))
    assert_allclose(ahead.interval, np.transpose(law.interval(0.9)), 1e-10)
    variances = np.square(Process([0, 0], c=[2, 0, 0]).innovations(y).std)
    assert_allclose(variances[[0, 1, 2, -1]], [5, 4.2, 4.047619, 4], 1e-7)


def test_an_arx_forecast_iterates_the_model():
    y = signal.lfilter([0, 1, 0.5], A, U) + signal.lfilter([1], A, W * (T < N - 3))
    ahead = ARX.forecast(y[:-3], 3, U)
    assert_allclose(ahead.mean, y[-3:], 1e-12)
    assert_allclose(np.square(ahead.std), [1, 3.25, 5.6525])


def test_a_process_is_a_law_for_mle():
    y = signal.lfilter([1], [1, -0.6], W)
    fit = jstat.mle(lambda a: Process(a), y, [0.1])
    # The score of a stationary AR(1) with unit noise is 0 at a root of this cubic.
    inner, cross = y[1:-1] @ y[1:-1], y[1:] @ y[:-1]
    roots = np.roots([inner, -cross, -inner - 1, cross])
    assert_allclose(fit.params, roots[np.abs(roots) < 1], 1e-10)
    assert fit.nobs == N


def test_the_order_of_excitation_counts_spectral_lines():
    lines = np.sin(0.7 * T + 1) + 2 * np.sin(2 * T)
    periodic = np.asarray(bases.binary_sequence(3, length=N))
    for u, order in ((0 * T, 0), (T**0, 1), ((-1) ** T, 1), (lines, 4), (periodic, 7), (W, 16)):
        assert excitation(1.0 * u, 16).order == order
    assert excitation(lines + 1e-4 * W, 16, tolerance=1e-5).order == 4
    assert excitation(np.asarray(bases.binary_sequence(4, length=N)), 16).order == 15
    assert excitation(np.column_stack([W, np.roll(W, 2)]), 4).order == 2


@pytest.mark.parametrize("bits", range(2, 21))
def test_a_binary_sequence_has_the_maximum_length(bits):
    u = np.asarray(bases.binary_sequence(bits))
    assert_array_equal(u, 2 * signal.max_len_seq(bits)[0] - 1)
    if bits <= 15:
        r = np.fft.irfft(np.abs(np.fft.rfft(u)) ** 2, len(u))
        assert_allclose(r, np.append(len(u), -np.ones(len(u) - 1)), 1e-9)


def test_ljung_box_matches_statsmodels():
    test = ljung_box(W, 8, fitted=2)
    assert_allclose([test.statistic, test.pvalue], acorr_ljungbox(W, [8], model_df=2).iloc[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Process([1, 1]).autocovariance(2), "unstable"),
        (lambda: Process([1, 1]).sample(jax.random.key(0), 5), "unstable"),
        (lambda: Process(mean=1, intercept=1), "only one"),
        (lambda: Process(np.eye(2)), "a cannot have shape"),
        (lambda: Process(sigma=-1), "sigma must not be negative"),
        (lambda: ARX.simulate(W), "needs u"),
        (lambda: AR2.simulate(W, U), "no input"),
        (lambda: ARX.forecast(W, 3, U), r"u must have shape \(63,\)"),
        (lambda: ljung_box(W, N), "too short"),
        (lambda: ljung_box(W, 2, fitted=2), "lags must be an integer of at least 3"),
        (lambda: ljung_box(T**0 * 0.1, 8, fitted=2), "constant"),
        (lambda: excitation(W, 31), "too short"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, FitError), match=message):
        call()
