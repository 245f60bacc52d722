import jax
import numpy as np
import pytest
from numpy.polynomial import Legendre
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, linalg, stats

import jstat
from jstat.bases import bspline, fourier, legendre

KNOTS = np.array([-1, -0.3, 0.2, 0.2, 0.5, 1.4, 2])
rng = np.random.default_rng(0)
X = np.sort(np.append(KNOTS, rng.uniform(-1, 2, 53)))
Y = rng.normal(np.sin(2 * X), 0.1)
# NumPy's longer rules are less accurate. Padding to the length of X saves compiling.
NODES, SHARES = np.pad(np.polynomial.legendre.leggauss(24), [(0, 0), (0, 36)]) * [[1], [0.5]]


def clamped(knots, degree):
    t = np.pad(knots, degree, mode="edge")
    return interpolate.BSpline(t, np.eye(len(t) - degree - 1), degree)


@pytest.mark.parametrize("derivative", [0, 2])
def test_legendre_polynomials_match_numpy_beyond_the_interval_too(derivative):
    expected = [
        np.sqrt(2 * j + 1) * Legendre.basis(j, (0, 1.5)).deriv(derivative)(X) for j in range(11)
    ]
    found = legendre(X, 10, (0, 1.5), derivative=derivative, constant=True)
    assert_allclose(found, np.transpose(expected), 1e-11, 1e-11)


def test_legendre_polynomials_are_orthonormal_where_powers_give_the_hilbert_matrix():
    x = (NODES + 1) / 2
    P, powers = np.asarray(legendre(x, 10, (0, 1), constant=True)), x[:, None] ** np.arange(11)
    assert_allclose(P.T * SHARES @ P, np.eye(11), atol=1e-13)
    assert_allclose((SHARES * np.exp(x) @ P)[:2], [np.e - 1, np.sqrt(3) * (3 - np.e)], 1e-13)
    # The powers' coordinates in this basis are a root of their Gram matrix.
    root = P.T * SHARES @ powers
    assert_allclose(root.T @ root, linalg.hilbert(11), 1e-13)
    conditions = [np.linalg.cond(root[:k, :k]) ** 2 for k in (10, 11)]
    assert_allclose(conditions, [1.6026e13, 5.2307e14], 1e-4)


def test_the_fourier_series_of_a_sawtooth():
    t, k = np.pi * NODES, np.arange(1, 5)
    waves = np.asarray(fourier(t, 4, 2 * np.pi))
    coefficients = 2 * SHARES * t @ waves
    assert_allclose(coefficients[::2], 2 * (-1.0) ** (k + 1) / k, 1e-12)
    assert_allclose(coefficients[1::2], 0, atol=1e-13)
    assert_allclose(waves[:, 1::2], np.cos(k * t[:, None]), atol=1e-14)


def test_sinusoids_keep_their_phase_and_dtype_at_large_float32_x():
    slopes = fourier(np.float32(12_000_001), 1, 12, derivative=1, constant=True)
    assert slopes.dtype == np.float32
    assert_allclose(slopes, np.pi / 6 * np.array([0, np.sqrt(0.75), -0.5]), 1e-6)


@pytest.mark.parametrize(("degree", "derivative"), [(0, 0), (1, 1), (3, 0), (3, 2), (5, 0)])
def test_b_splines_match_scipy(degree, derivative):
    knots = KNOTS if degree else np.unique(KNOTS)
    found = np.asarray(bspline(X, knots, degree=degree, derivative=derivative, constant=True))
    assert_allclose(found, clamped(knots, degree)(X, derivative), 1e-12, 1e-13)
    assert_allclose(found.sum(axis=1), derivative == 0, atol=1e-12)
    assert derivative or found.min() >= 0


def test_uniform_cubics_at_a_knot():
    found = np.asarray(bspline(np.full_like(X, 3), np.arange(7.0), constant=True))
    assert_allclose(6 * found[0], [0, 0, 0, 1, 4, 1, 0, 0, 0], atol=1e-14)


def test_periodic_b_splines_fold_the_last_onto_the_first():
    t = np.concatenate([KNOTS[-4:-1] - 3, KNOTS, KNOTS[1:4] + 3])
    expected = interpolate.BSpline.design_matrix(X, t, 3).toarray()
    expected[:, :3] += expected[:, -3:]
    for periods in (0, -2, 5):
        found = bspline(X + 3 * periods, KNOTS, outside="periodic", constant=True)
        assert_allclose(found, expected[:, :-3], atol=1e-13)


def test_a_regression_spline_is_ols_on_the_basis():
    fit = jstat.ols(bspline(X, KNOTS), Y)
    oracle = interpolate.make_lsq_spline(X, Y, np.pad(KNOTS, 3, mode="edge"))
    new = np.linspace(-1.5, 2.5, len(X))
    at = bspline(new, KNOTS, outside="extrapolate")
    assert_allclose(fit.predict(at), oracle(new), 1e-10)
    S, rows = clamped(KNOTS, 3)(X), clamped(KNOTS, 3)(new)
    stderr = fit.sigma * np.sqrt(np.sum(rows @ np.linalg.inv(S.T @ S) * rows, axis=1))
    reach = np.diff(fit.mean_interval(at))[:, 0] / 2
    assert_allclose(reach, stats.t.isf(0.025, len(X) - 9) * stderr, 1e-9)


def test_the_slope_of_a_line_and_its_variance():
    def line(y):
        fit = jstat.ols(legendre(X, 1, (-np.sqrt(3), np.sqrt(3))), y)
        return fit.coef[0], fit

    weights, fit = jax.jit(jax.grad(line, has_aux=True))(Y)
    oracle, centred = stats.linregress(X, Y), X - X.mean()
    assert_allclose(fit.params, [oracle.intercept, oracle.slope], 1e-12)
    assert_allclose(weights, centred / (centred @ centred), 1e-10)
    assert_allclose(fit.sigma * np.linalg.norm(weights), oracle.stderr, 1e-12)
    assert_allclose(np.asarray(fit.stderr)[1], oracle.stderr, 1e-12)


def test_runges_polynomial_swings_where_the_spline_does_not():
    x, fine = np.linspace(-1, 1, 11), np.linspace(-1, 1, 2001)
    y, truth = 1 / (1 + 25 * x**2), 1 / (1 + 25 * fine**2)
    fit = jstat.ols(legendre(x, 10, (-1, 1)), y, sigma=1)
    polynomial = np.asarray(fit.predict(legendre(fine, 10, (-1, 1))))
    spline = np.asarray(jstat.smoothing_spline(x, y, penalty=1e-20).predict(fine))
    assert_allclose(abs(polynomial - truth).max(), 1.916, atol=5e-4)
    assert_allclose(abs(spline - truth).max(), 0.0220, atol=5e-5)
    assert_allclose(spline, interpolate.CubicSpline(x, y, bc_type="natural")(fine), 1e-12)


def test_derivatives_under_transforms_and_a_bad_row_spares_the_others():
    c, knots, x = np.cos(np.arange(8)), np.unique(KNOTS), np.array([0.1, 1.7, np.nan, 3.0])

    def total(x, knots):
        values = jax.vmap(lambda x: bspline(x, knots, constant=True) @ c)(x)
        return values[:2].sum(), values

    (in_x, in_knots), values = jax.jit(jax.grad(total, (0, 1), has_aux=True))(x, knots)
    assert_array_equal(np.isnan(values), [False, False, True, True])
    assert_allclose(in_x, [*clamped(knots, 3)(x[:2], 1) @ c, 0, 0], 1e-12)
    moved = [clamped(knots + h, 3)(x[:2]) - clamped(knots - h, 3)(x[:2]) for h in 1e-6 * np.eye(6)]
    assert_allclose(in_knots, np.sum(moved, axis=1) @ c / 2e-6, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda **k: bspline(X + 4, KNOTS, **k), "outside the knots"),
        (lambda **k: bspline(X, KNOTS[::-1], **k), "increasing order"),
        (lambda **k: bspline(X, [-1, 0, np.nan, 1, 1.2, 1.5, 2], **k), "finite"),
        (lambda **k: bspline(X, [-1, -1, 0, 1, 1.2, 1.5, 2], **k), "each end once"),
        (lambda **k: bspline(X, [-1, 0, 0, 0, 0, 0, 2], **k), "at most degree"),
        (lambda **k: legendre(X, 10, (1, 1), constant=True, **k), "lower end first"),
        (lambda **k: fourier(X, 4, -1, **k), "period must be positive"),
    ],
)
def test_bad_values_raise_or_give_nan(call, message):
    with pytest.raises(jstat.FitError, match=message):
        call()
    assert np.isnan(call(check=False)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bspline(X, 5), "knots must be a vector"),
        (lambda: bspline(X, KNOTS, degree=-1), "degree must be an integer"),
        (lambda: bspline(X, KNOTS, outside="clip"), "outside must be one of"),
        (lambda: legendre(X, 2.5, (0, 1)), "degree must be an integer"),
        (lambda: legendre(X, 2, 1), "interval must be a pair"),
        (lambda: fourier(X, 2, (0, 1)), "period must be one number"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_derivative_in_the_period_at_a_whole_number_of_cycles():
    slope = jax.jit(jax.grad(lambda period: fourier(1.0, 1, period)[0]))(0.2)
    assert_allclose(slope, -2 * np.pi / 0.2**2, 1e-12)
