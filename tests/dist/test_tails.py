"""Far tails and their quantiles, at any degrees of freedom, against mpmath."""

import itertools

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jstat import dist
from tests.dist import oracles
from tests.dist.cases import once

DF = [0.5, 2, 21, 3001, 1e8]
CENTRAL = {
    "t": (dist.StudentT, oracles.student_tail, [DF]),
    "χ²": (dist.ChiSquared, oracles.chi_squared_tail, [DF]),
    "F": (dist.F, oracles.f_tail, [DF, DF]),
}
NONCENTRAL = {
    "t": (dist.StudentT, oracles.student_tail, [[0.5, 30, 1e8], [-0.5, 9]]),
    "χ²": (dist.ChiSquared, oracles.chi_squared_tail, [[0.5, 1e8], [0, 0.7, 44, 400]]),
    "F": (dist.F, oracles.f_tail, [[0.5, 1e8], [0.5, 1e8], [1.5, 130]]),
}


@pytest.fixture(autouse=True)
def _digits():
    with mp.workdps(oracles.DIGITS):
        yield


def check(make, exact, rows, tolerance, run):
    """Each row holds parameters and a probability. Checks both quantiles, and the tails there."""

    def both_sides(*columns):
        law, p = make(*columns[:-1]), columns[-1]
        x = jax.numpy.stack([law.ppf(p), law.isf(p)])
        return x, (law.cdf(x)[0], law.sf(x)[1])

    info = np.finfo(rows.dtype)
    for upper, (points, tails) in enumerate(zip(*run(both_sides, *rows.T), strict=True)):
        for row, x, tail in zip(rows, points, tails, strict=True):
            *params, p = oracles.exact(*row)
            if x == 0 or np.isinf(x):  # the true quantile must be beyond the floats too
                edge = np.sign(x) * info.max / 2 if x else 2 * info.tiny
                assert (exact(params, *oracles.exact(edge), upper) > p) == (upper == (x > 0))
                continue
            (x,) = oracles.exact(x)
            truth = exact(params, x, upper)
            assert_allclose(tail, float(truth), tolerance, err_msg=str(row))
            if abs(truth / p - 1) < tolerance / 100:  # no tail here is flatter than x^(1/100)
                continue
            ends = [exact(params, x * (1 + side * tolerance), upper) for side in (-1, 1)]
            assert min(ends) < p < max(ends), row


@pytest.mark.parametrize(
    ("dtype", "levels", "tolerance"),
    [(np.float64, [1e-300, 1e-20, 0.01, 0.42], 1e-10), (np.float32, [1e-10, 0.01, 0.42], 1e-4)],
)
@pytest.mark.parametrize("name", CENTRAL)
def test_central_tails_and_quantiles(name, dtype, levels, tolerance):
    law, tail, grid = CENTRAL[name]
    rows = np.array(list(itertools.product(*grid, levels)), dtype)
    check(
        law,
        lambda params, x, upper: tail(*params, x, upper),
        rows,
        tolerance,
        # The optimizer has a say in the rounding, which matters most in float32.
        once if dtype == np.float64 else lambda fn, *args: jax.device_get(jax.jit(fn)(*args)),
    )


@pytest.mark.parametrize("name", NONCENTRAL)
def test_noncentral_tails_and_quantiles(name):
    law, tail, grid = NONCENTRAL[name]
    check(
        lambda *params: law(*params[:-1], nc=params[-1]),
        lambda params, x, upper: tail(*params[:-1], x, upper, params[-1]),
        np.array(list(itertools.product(*grid, [1e-12, 0.3]))),
        1e-8,
        once,
    )


def test_logarithms_far_beyond_underflow_and_next_to_zero():
    def logs(x):
        return [
            dist.Normal().log_sf(x),
            dist.Normal().log_cdf(x / 250),
            dist.StudentT(500).log_cdf(-x),
            dist.ChiSquared(3).log_sf(x),
            dist.F(900, 700).log_cdf(1 / x),
            dist.Weibull(200).log_cdf(1 / x),
            dist.Binomial(3 * x, 0.25).log_sf(x + 999),
        ]

    x, one = oracles.exact(2000, 1)
    tails = [
        mp.ncdf(-x),
        mp.ncdf(8),
        oracles.student_tail(500 * one, x, True),
        oracles.chi_squared_tail(3 * one, x, True),
        oracles.f_tail(900 * one, 700 * one, 1 / x, False),
        x**-200,
        oracles.beta_tail(x + 1000, 2 * x - 999, one / 3, False),
    ]
    assert_allclose(once(logs, 2000.0), [float(mp.log(tail)) for tail in tails], 1e-13)


def test_float32_at_large_parameters():
    def tails(million, p):
        return 2 * dist.StudentT(million).sf(2), dist.Binomial(10 * million, p).sf(3_008_000)

    two_sided, binomial = once(tails, np.float32(1e6), np.float32(0.3))
    assert_allclose(two_sided, 0.04550, atol=5e-6)
    a, b, p = oracles.exact(3_008_001, 6_992_000, np.float32(0.3))
    assert_allclose(binomial, float(oracles.beta_tail(a, b, p / (1 - p), False)), 1e-4)


def test_t_quantiles_beside_the_median():
    gaps = 2.0 ** -np.array([10, 13, 14, 40])
    found = once(dist.StudentT(1).ppf, 0.5 + gaps)
    assert_allclose(found, np.tan(np.pi * gaps), 1e-10)
