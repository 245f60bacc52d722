import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

import jstat
from jstat import Status
from jstat.regression import deming

N = 64
UNIT = hadamard(N)[:, 1:4] * np.sqrt((N - 1) / N)  # columns whose sample covariance is I


def with_covariance(cov):
    return UNIT[:, : len(cov)] @ np.linalg.cholesky(cov).T


def draw(rng, *shape):
    true = np.linspace(-2, 3, N)
    return rng.normal(true, 0.7, (*shape, N)), rng.normal(1 + 1.5 * true, 1.4, (*shape, N))


def by_svd(X, y, ratio=1.0):
    columns = np.column_stack([X * np.sqrt(ratio), y])
    normal = np.linalg.svd(columns - columns.mean(axis=0))[2][-1]
    slopes = -normal[:-1] / normal[-1] * np.sqrt(ratio)
    return np.append(y.mean() - np.atleast_1d(X.mean(axis=0)) @ slopes, slopes)


def test_known_ratios_pick_members_of_the_family_that_fits_exactly():
    x, y = (with_covariance([[2, 1.5], [1.5, 3]]) + np.array([1, 5])).T
    fit = deming(x, y)
    assert_allclose(fit.params, [5 - 1.387426, 1.387426], 1e-6)
    assert_allclose([fit.x_noise[0], fit.y_noise], 0.918861, 1e-6)
    assert_allclose(deming(x, y, ratio=2).coef, 1.119633, 1e-6)
    assert_allclose(fit.slope_range(), [0.75, 2])
    assert_allclose(deming(x, -y).slope_range(), [-2, -0.75])
    assert_allclose([deming(x, y, ratio=r).coef[0] for r in (np.inf, 1e-300)], [0.75, 2])

    slopes = np.array([0.75, 1.2, 2, 0.7, 2.1, -1])
    signal, x_noise, y_noise = np.array(fit.split(slopes))
    assert_allclose(signal[:3], 1.5 / slopes[:3])
    assert_allclose(((2 - x_noise) * (3 - y_noise))[:3], 1.5**2)
    assert_allclose([x_noise[0], y_noise[2]], 0, atol=1e-14)
    assert np.isnan([signal[3:], x_noise[3:], y_noise[3:]]).all()
    assert_allclose(deming(x, y, ratio=y_noise[1] / x_noise[1]).coef, 1.2)


@pytest.mark.parametrize("ratio", [1e-20, 1e-3, 4, 1e20])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_the_slope_and_fullers_error_at_any_scale(scale, ratio):
    x, y = draw(np.random.default_rng(0))
    fit = deming(x * scale, y, ratio=ratio)
    with mpmath.workdps(100):
        vx, c, _, vy = map(mpmath.mpf, np.cov(x * scale, y).ravel())
        g = vy - ratio * vx
        slope = (g + mpmath.sqrt(g**2 + 4 * ratio * c**2)) / (2 * c)
        signal, noise = c / slope, vx - c / slope
        # Fuller (1987), equation 1.3.12, with n − 2 as the divisor throughout
        vertical = (ratio + slope**2) * noise
        variance = (vx * vertical - (slope * noise) ** 2) / signal**2 / (N - 2)
        expected = [slope, mpmath.sqrt(variance), noise, ratio * noise]
    found = [fit.coef[0], fit.stderr[1], fit.x_noise[0], fit.y_noise]
    assert_allclose(found, np.array(expected, float), 1e-12)


def test_intervals_cover_the_true_line():
    fits = jax.vmap(lambda x, y: deming(x, y, ratio=4))(*draw(np.random.default_rng(1), 4000))
    low, high = np.moveaxis(np.array(fits.conf_int()), -1, 0)
    assert_allclose(np.mean((low < [1, 1.5]) & (high > [1, 1.5]), axis=0), 0.95, atol=0.014)


def test_hc3_is_close_to_the_jackknife():
    x, y = draw(np.random.default_rng(2))
    y += x * np.random.default_rng(3).normal(size=N)
    without = np.array([by_svd(np.delete(x, i), np.delete(y, i), 4) for i in range(N)])
    jackknife = np.sqrt((N - 1) * without.var(axis=0))
    assert_allclose(deming(x, y, ratio=4, cov="HC3").stderr, jackknife, 0.03)


def test_several_regressors_agree_with_the_svd():
    rng = np.random.default_rng(4)
    for _ in range(20):
        X, ratio = rng.normal(size=(N, 2)) @ rng.normal(size=(2, 2)), rng.lognormal(size=2)
        y = rng.normal(X @ rng.normal(size=2))
        assert_allclose(deming(X, y, ratio=ratio).params, by_svd(X, y, ratio), 1e-9)
    # A column with no noise is partialled out.
    fit, rest = deming(X, y, ratio=[1, np.inf]), np.column_stack([np.ones(N), X[:, 1]])
    u, v = (w - rest @ np.linalg.lstsq(rest, w)[0] for w in (X[:, 0], y))
    assert_allclose(fit.coef[0], by_svd(u, v)[1])
    assert_allclose(deming(X, 1 + X @ [2, 3], ratio=ratio).params, [1, 2, 3], 1e-13)
    with pytest.raises(ValueError, match="one regressor"):
        fit.slope_range()


def test_derivatives_where_the_discarded_eigenvalues_tie():
    normal = np.array([1, 2, -2]) / 3
    data, h = with_covariance(3 * np.eye(3) - 2 * np.outer(normal, normal)), 1e-4
    direction = np.random.default_rng(5).normal(size=data.shape)

    def slope(step, fit=lambda X, y: deming(X, y).params):
        moved = data + step * direction
        return fit(moved[:, :2], moved[:, 2])[1]

    low, middle, high = (slope(step, by_svd) for step in (-h, 0, h))
    found = jax.jit(lambda step: jax.jvp(jax.grad(slope), (step,), (1.0,)))(0.0)
    assert_allclose(found, [(high - low) / (2 * h), (high - 2 * middle + low) / h**2], 1e-5)


@pytest.mark.parametrize(
    ("cov", "ratio", "status"),
    [
        ([[1, 0], [0, 2]], 1, Status.DEGENERATE),
        ([[2, 0], [0, 1]], 1, Status.DEGENERATE),
        ([[2, 1], [1, 2]], 0, Status.INVALID_INPUT),
        ([[1, 0, 0], [0, 2, 1], [0, 1, 2]], [1, 1], Status.NOT_POSITIVE_DEFINITE),
        ([[0.5, 0, 0], [0, 2, 1], [0, 1, 2]], [1, 1], Status.NOT_POSITIVE_DEFINITE),
    ],
    ids=["vertical", "level", "ratio", "tie", "vertical plane"],
)
def test_no_covariance_or_no_unique_fit_is_flagged(cov, ratio, status):
    data = with_covariance(cov) + 0.1
    with pytest.raises(jstat.FitError) as error:
        deming(data[:, :-1], data[:, -1], ratio=ratio)
    assert error.value.status == status
