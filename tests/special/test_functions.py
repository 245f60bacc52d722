"""The special functions against mpmath."""

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jstat.special import elementary, stirling

mp.mp.dps = 50
SPREAD = np.geomspace(1e-30, 1e30, 201)
SIGNED = np.concatenate([-np.geomspace(1e-12, 80, 60), [0], np.geomspace(1e-12, 80, 60)])

FUNCTIONS = {
    "log": (elementary.log, mp.log, np.concatenate([SPREAD, np.linspace(0.5, 2, 301)]), 3),
    "softplus": (elementary.softplus, lambda x: mp.log1p(mp.exp(x)), SIGNED, 4),
    "sigmoid": (lambda x: elementary.sigmoids(x)[0], mp.sigmoid, SIGNED, 4),
    "complement": (lambda x: elementary.sigmoids(x)[1], lambda x: mp.sigmoid(-x), SIGNED, 4),
    "log1p_excess": (elementary.log1p_excess, lambda x: mp.log1p(x) - x, SIGNED[SIGNED > -1], 16),
    "log1p": (elementary.log1p, mp.log1p, SIGNED[SIGNED > -1], 4),
    "expm1_excess": (elementary.expm1_excess, lambda x: mp.expm1(x) - x, SIGNED, 16),
    "log_complement": (
        elementary.log_complement,
        lambda x: mp.log1p(-mp.exp(x)),
        SIGNED[SIGNED < 0],
        6,
    ),
    "cos": (lambda x: elementary.cos_sin(x)[0], mp.cos, np.linspace(-1, 1, 99) * np.pi / 4, 2),
    "sin": (lambda x: elementary.cos_sin(x)[1], mp.sin, np.linspace(-1, 1, 99) * np.pi / 4, 2),
    "digamma": (stirling.digamma_deficit, lambda a: mp.log(a) - mp.psi(0, a), SPREAD[70:140], 64),
    "trigamma": (stirling.trigamma_excess, lambda a: mp.psi(1, a) - 1 / a, SPREAD[70:140], 8),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_a_few_ulps(name, dtype):
    ours, exact, points, ulps = FUNCTIONS[name]
    points = points.astype(dtype)
    expected = [float(exact(mp.mpf(float(x)))) for x in points]
    assert_allclose(jax.jit(ours)(points), expected, ulps * np.finfo(dtype).eps)


def test_log_at_the_edges():
    found = elementary.log(np.array([0, -0.0, np.inf, -1, -np.inf, np.nan]))
    assert_array_equal(found, [-np.inf, -np.inf, np.inf, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("x", [np.float32(1e-42), np.float64(1e-315)])
def test_log_of_a_subnormal_number(x):
    assert_allclose(jax.jit(elementary.log)(x), float(mp.log(float(x))), 4 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-14), (np.float32, 5e-6)])
def test_poisson_terms_do_not_cancel(dtype, tolerance):
    k = np.array([0, 0.3, 1, 9.9, 10, 11, 250, 1e6, 1e6 + 2000, 3], dtype)
    rate = np.array([1e-9, 2, 1, 10, 10, 1e-3, 200, 1e6, 1e6, 1e30], dtype)
    pairs = [(mp.mpf(float(a)), mp.mpf(float(b))) for a, b in zip(k, rate, strict=True)]
    expected = [float(a * mp.log(b) - b - mp.loggamma(a + 1)) for a, b in pairs]
    assert_allclose(jax.jit(stirling.log_poisson_term)(k, rate), expected, tolerance)
