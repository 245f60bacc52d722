import json
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.tsa.stattools import acovf

import jstat
from jstat import Status, dist
from jstat.inference import autocovariance, ecdf, histogram, moments
from tests.linalg.test_nist import digits

KEY = jax.random.key(0)
REFERENCE = Path(__file__).parents[4] / "shared" / "reference"
NIST = ["Lew", "Lottery", "Mavro", "Michelso", "PiDigits", *(f"NumAcc{i}" for i in range(1, 5))]
X = np.random.default_rng(0).normal(size=(100, 3)) @ np.tri(3) + [1, 20, 300]


def assert_mean(draws, expected):
    assert np.all(np.abs(np.mean(draws, axis=0) - expected) < 4 * stats.sem(draws))


@pytest.mark.parametrize("ddof", [0, 1])
def test_moments_match_numpy(ddof):
    counts = np.arange(100) % 4
    for weights in (None, counts):
        found = moments(X, ddof=ddof, freq_weights=weights)
        cov = np.cov(X.T, ddof=ddof, fweights=weights)
        assert_allclose(found.mean, np.average(X, axis=0, weights=weights), 1e-14)
        assert_allclose(found.cov, cov, 1e-13)
        assert_allclose(found.std, np.sqrt(np.diag(cov)), 1e-13)
        assert_array_equal(found.cov, found.cov.T)
    assert "150 observations" in found.summary()


def test_squares_about_any_point_split_into_variance_and_offset():
    found = moments(X[:, 0], ddof=0)
    assert_allclose(np.sum((X[:, 0] - 3) ** 2), 100 * (found.cov + (found.mean - 3) ** 2), 1e-14)


def test_the_sampling_variances_of_the_variance_and_of_the_ecdf():
    def run(key):
        y = dist.Normal(1, 2).sample(key, 10)
        return moments(y, ddof=0).cov, ecdf(y, 2.0)

    variance, share = map(np.asarray, jstat.replicate(run, KEY, 100_000))
    assert_mean((variance - 3.6) ** 2, 2 * 2**4 * 9 / 100)
    p = stats.norm.cdf(0.5)
    assert_mean((share - p) ** 2, p * (1 - p) / 10)


def test_moments_of_constant_extreme_and_too_few_data():
    assert moments(np.full(100, 0.1)).std == 0
    for scale in np.float32([1e-30, 1e30, 5e37]):
        found = moments(np.float32([1, 2, 6]) * scale)
        assert_allclose([found.mean / scale, found.std / scale], [3, 7**0.5], 1e-6)
    assert moments(X[:, 0], ddof=100, check=False).status == Status.DEGENERATE


def test_float32_sums_keep_their_digits_over_many_rows():
    x = np.random.default_rng(0).normal(1000, 1, 2_000_000).astype(np.float32)
    found = moments(x)
    assert_allclose([found.mean, found.std], [x.mean(dtype=float), x.std(dtype=float)], 1e-6)


@pytest.mark.skipif(not REFERENCE.is_dir(), reason=f"NIST's data sets are not in {REFERENCE}")
@pytest.mark.parametrize("name", NIST)
def test_certified_digits_are_level_with_numpy(name):
    problem = json.loads((REFERENCE / "nist" / "univariate" / f"{name}.json").read_text())
    (y,) = (np.array(column, float) for column in problem["data"].values())
    found, lagged, z = moments(y), autocovariance(y, max_lag=1), y - y.mean()
    for quantity, ours, numpy in (
        ("mean", found.mean, y.mean()),
        ("sd", found.std, y.std(ddof=1)),
        ("autocorr1", lagged[1] / lagged[0], z[1:] @ z[:-1] / (z @ z)),
    ):
        certified = problem["certified"][quantity]
        assert digits(ours, certified) >= digits(numpy, certified) - 0.5


def test_ecdf_matches_scipy_with_ties_and_points_in_any_order():
    x, at = X[:, 0].round(1), np.array([[1, -9, 0.5, np.inf], [0.5, -np.inf, -0.0, np.nan]])
    expected = np.where(np.isnan(at), np.nan, stats.ecdf(x).cdf.evaluate(at))
    assert_allclose(ecdf(x, at), expected, 1e-14)
    assert ecdf(np.float32([0.1, 0.2]), 0.1) == 0.5


def test_bins_are_closed_on_the_right_and_the_first_on_both_sides():
    x = np.arange(1.0, 6)
    assert_allclose(histogram(x, [1.0, 3, 5]), [3 / 5, 2 / 5])
    assert_allclose(histogram(x, [-np.inf, 3, np.inf]), [3 / 5, 2 / 5])
    assert_allclose(histogram(x, [1.5, 2, 4], density=True), [1 / 5 / 0.5, 2 / 5 / 2])
    assert not jax.grad(lambda x: histogram(x, [1.0, 3, 5])[0] + ecdf(x, 3.0))(x).any()
    assert np.isnan(histogram(x, [1.0, 3, 3], check=False)).all()
    # NumPy's left-closed bins are the mirror image.
    y, edges = X[:, 0].round(), np.arange(-6.0, 9)
    assert_allclose(histogram(y, edges), np.histogram(-y, -edges[::-1])[0][::-1] / 100)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("max_lag", [3, 60, None])
def test_autocovariance_matches_statsmodels(center, max_lag):
    expected = acovf(X[:, 1], demean=center, nlag=max_lag, fft=False)
    assert_allclose(autocovariance(X[:, 1], max_lag=max_lag, center=center), expected, 1e-12, 1e-14)


def test_white_noise_has_no_lagged_covariance():
    def run(key):
        return autocovariance(dist.Normal(0, 2).sample(key, 400), max_lag=2, center=False)

    lagged = np.asarray(jstat.replicate(run, KEY, 5000))
    assert_mean(lagged, [4, 0, 0])
    assert_allclose(lagged[:, 1:].std(axis=0), 4 / 400**0.5, 0.04)


def test_chebyshev_bounds_the_error_of_a_mean_which_tends_to_normal():
    law, epsilon, risk = dist.Uniform(0, 6), 0.25, 0.2
    n = int(np.ceil(law.variance / (risk * epsilon**2)))
    means = jstat.replicate(lambda key: moments(law.sample(key, n)).mean, KEY, 20_000)
    errors = np.asarray(means) - 3
    assert n == 240
    assert 0 < np.mean(np.abs(errors) >= epsilon) <= risk
    assert stats.kstest(errors * np.sqrt(n / 3), "norm").pvalue > 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: moments(np.ones((2, 2, 2))), "x must have shape"),
        (lambda: moments(X, freq_weights=[1, 2]), "freq_weights must have one value"),
        (lambda: moments(X, ddof=[0, 1]), "ddof must be one number"),
        (lambda: ecdf(X, 0), "x must be a vector"),
        (lambda: histogram(X[:, 0], 10), "edges must be a vector"),
        (lambda: histogram(np.arange(1.0, 6), [1.0, 3, 2]), "edges must increase"),
        (lambda: autocovariance(X[:, 0], max_lag=100), "max_lag must be an integer from 0 to 99"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
