"""Far tails, huge degrees of freedom and derivatives, against mpmath."""

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jstat import dist

PRECISIONS = [
    (np.float64, [1e-300, 1e-40, 1e-5, 0.1, 0.17, 0.49], 1e-10),
    (np.float32, [1e-10, 1e-5, 0.1, 0.17, 0.49], 1e-4),
]


@pytest.fixture(autouse=True)
def _digits():
    with mp.workdps(30):
        yield


def student_sf(df, t):
    """The integral of the density, over r = log(s / t) and scaled to where it decays."""
    df, t = mp.mpf(float(df)), mp.mpf(float(t))
    rate = 1 + (df + 1) * t**2 / (df + t**2)

    def log_density(s):
        return -(df + 1) / 2 * mp.log1p(s * s / df) - mp.log(mp.sqrt(df) * mp.beta(df / 2, 0.5))

    def integrand(r):
        return mp.exp(log_density(t * mp.exp(r / rate)) - log_density(t) + r / rate)

    return float(t / rate * mp.exp(log_density(t)) * mp.quad(integrand, [0, 2, 6, 20, 100, 600]))


def gamma_tail(a, x, upper):
    a, x = mp.mpf(float(a)), mp.mpf(float(x))
    if a < 1e4:
        return float(mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True))
    step = (1 if upper else -1) * x / (abs(x - a) + mp.sqrt(a))
    ratio = mp.quad(lambda u: mp.exp((a - 1) * mp.log1p(u * step / x) - u * step), [0, 3, 12, 99])
    return float(mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a)) * abs(step) * ratio)


@pytest.mark.parametrize(("dtype", "levels", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("df", [0.5, 1, 2.5, 30, 1e4, 1e8])
def test_student_tails_and_quantiles(df, dtype, levels, tolerance):
    law, levels = dist.StudentT(dtype(df)), np.array(levels, dtype)
    points = np.asarray(law.isf(levels))
    overflows = levels < student_sf(df, np.finfo(dtype).max)
    assert (np.isinf(points) == overflows).all()
    exact = [student_sf(df, t) for t in points[~overflows]]
    assert_allclose(np.asarray(law.sf(points))[~overflows], exact, tolerance)
    assert_allclose(levels[~overflows], exact, tolerance)


@pytest.mark.parametrize(("dtype", "levels", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("a", [0.25, 1, 1.5, 9.9, 500, 5e7])
def test_gamma_tails_and_quantiles(a, upper, dtype, levels, tolerance):
    law, levels = dist.Gamma(dtype(a)), np.array(levels, dtype)
    points = np.asarray(law.isf(levels) if upper else law.ppf(levels))
    found = np.asarray(law.sf(points) if upper else law.cdf(points))
    for level, x, tail in zip(levels, points, found, strict=True):
        if x == 0:
            assert gamma_tail(dtype(a), 4 * np.finfo(dtype).tiny, upper) >= level
            continue
        assert_allclose(tail, gamma_tail(dtype(a), x, upper), tolerance)
        ends = [gamma_tail(dtype(a), float(x) * (1 + s * tolerance), upper) for s in (-1, 1)]
        assert min(ends) < level < max(ends)


def test_two_sided_p_value_at_a_million_df_in_float32():
    assert_allclose(2 * dist.StudentT(np.float32(1e6)).sf(2), 0.04550, atol=5e-6)


def test_normal_far_tail():
    assert_allclose(dist.Normal().isf(1e-300), stats.norm.isf(1e-300), 1e-14)
    assert_allclose(dist.Normal().sf(37), float(mp.ncdf(-37)), 1e-12)


@pytest.mark.parametrize(
    ("law", "exact", "points"),
    [
        (
            dist.StudentT,
            lambda df, t: (
                0.5
                - t
                * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)
                / (mp.sqrt(df) * mp.beta(df / 2, 0.5))
            ),
            [(3.0, 0.0), (3.0, 0.4), (0.7, -2.0), (40.0, 3.0)],
        ),
        (
            dist.Gamma,
            lambda a, x: mp.gammainc(a, x, mp.inf, regularized=True),
            [(0.5, 0.2), (3.0, 3.0), (3.0, 1.0), (1.0, 9.0), (60.0, 70.0)],
        ),
    ],
)
def test_first_and_second_derivatives_in_point_and_shape(law, exact, points):
    def sf(v):
        return law(v[0]).sf(v[1])

    both = jax.jit(lambda v: (jax.grad(sf)(v), jax.hessian(sf)(v)))
    for point in points:
        gradient, hessian = both(np.array(point))
        orders = [(1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
        expected = [float(mp.diff(exact, point, order)) for order in orders]
        assert_allclose([*gradient, *hessian.ravel()], expected, 1e-8, 1e-13)


@pytest.mark.parametrize(("law", "oracle"), [(dist.StudentT, stats.t), (dist.Gamma, stats.gamma)])
def test_derivatives_of_quantiles(law, oracle):
    gradient = jax.jit(jax.grad(lambda shape, p: law(shape).ppf(p), (0, 1)))
    for shape, p in [(2.5, 0.1), (2.5, 0.5), (30.0, 0.975)]:
        in_shape = (oracle.ppf(p, shape + 1e-4) - oracle.ppf(p, shape - 1e-4)) / 2e-4
        in_p = 1 / oracle.pdf(oracle.ppf(p, shape), shape)
        assert_allclose(gradient(shape, p), [in_shape, in_p], 1e-6, 1e-12)
