import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import interpolate, optimize, stats

import jstat
from jstat import Status, smoothing_spline
from tests.regression.spline_oracle import reinsch

N = 100
rng = np.random.default_rng(0)
X = np.sort(rng.uniform(0, 3, N))
Y = rng.normal(np.sin(3 * X), 0.2)
EVEN, ONES = np.linspace(0, 3, N), np.ones(N)


def spline(x=X, y=Y, weights=ONES, freq_weights=ONES, **options):
    """Always with both kinds of weight and N rows, so that the tests share their programs."""
    x, y, weights, freq_weights = (
        np.pad(v, (0, N - len(x))) for v in (x, y, weights[: len(x)], freq_weights[: len(x)])
    )
    return smoothing_spline(x, y, weights=weights, freq_weights=freq_weights, **options)


def at(method, x, **options):
    return np.asarray(method(np.resize(np.asarray(x, float), N), **options))[: len(x)]


def test_the_worked_example():
    fit = spline(np.arange(5.0), [0.0, 1, 0, 1, 0], penalty=1)
    assert_allclose(23 * at(fit.predict, range(5)), [6, 11, 12, 11, 6], 1e-13)


@pytest.mark.parametrize("derivative", range(4))
def test_unsorted_weighted_rows_match_scipy_and_continue_as_a_line(derivative):
    weights, order = np.linspace(0.2, 5, N), np.argsort(np.sin(np.arange(N)))
    x = EVEN + 0.01 * np.sin(np.arange(N))
    fit = spline(x[order], Y[order], weights[order], penalty=0.01)
    oracle = interpolate.make_smoothing_spline(x, Y, weights, lam=0.01)
    inside, ends, beyond = np.linspace(0.01, 2.95, 77), x[[0, -1]], np.array([-50.0, 7])
    assert_allclose(
        at(fit.predict, inside, derivative=derivative), oracle(inside, derivative), 1e-7
    )
    line = [oracle(ends) + beyond * oracle(ends, 1), oracle(ends, 1), 0, 0][derivative]
    assert_allclose(at(fit.predict, ends + beyond, derivative=derivative), line, 1e-9, 1e-12)
    if derivative == 2:
        assert_allclose(at(fit.predict, ends, derivative=2), 0, atol=1e-12)


def test_the_normal_equations_in_b_splines_give_the_fit_and_its_band():
    knots, penalty, new = np.arange(12.0), 0.7, np.linspace(0, 11, 24)
    nodes = (knots[:-1, None] + 0.5 + np.array([-1, 1]) / np.sqrt(12)).ravel()

    def basis(x, derivative=0):
        return at(jstat.bases.bspline, x, knots=knots, derivative=derivative, constant=True)

    B, roughness = basis(knots), basis(nodes, 2).T @ basis(nodes, 2) / 2
    assert_allclose(6 * roughness[6, 3:10], [1, 0, -9, 16, -9, 0, 1], atol=1e-12)
    assert np.linalg.matrix_rank(roughness) == len(knots)
    cov, fit = np.linalg.inv(B.T @ B + penalty * roughness), spline(knots, Y[:12], penalty=penalty)
    A = B @ cov @ B.T
    sigma = np.linalg.norm(Y[:12] - A @ Y[:12]) / np.sqrt(12 - np.trace(A))
    assert_allclose([fit.edf, fit.sigma], [np.trace(A), sigma], 1e-12)
    # At the knots, the finite basis and the Gaussian process have the same posterior.
    for derivative in (0, 1):
        assert_allclose(
            at(fit.predict, new, derivative=derivative),
            basis(new, derivative) @ cov @ B.T @ Y[:12],
            1e-10,
        )
    reach = stats.t.isf(0.05, 12 - np.trace(A)) * sigma * np.sqrt(np.diag(A))
    band = (A @ Y[:12])[:, None] + np.outer(reach, [-1, 1])
    assert_allclose(at(fit.mean_interval, knots, level=0.9), band, 1e-10)


def test_standard_errors_anywhere_are_those_of_the_gaussian_process():
    x, new, fit = X[::10] + 1, np.linspace(0.5, 4.5, 17), spline(X[::10] + 1, Y[::10], penalty=0.1)
    s, t = np.minimum.outer(x, x), np.maximum.outer(x, x)
    K, T = s**2 * (3 * t - s) / 0.6 + np.eye(10), sm.add_constant(x)
    system = np.block([[K, T], [T.T, np.zeros((2, 2))]])
    s, t, left = np.minimum.outer(new, x), np.maximum.outer(new, x), new[:, None] < x
    values = np.column_stack([s**2 * (3 * t - s) / 0.6, np.ones(17), new])
    slopes = np.column_stack([np.where(left, s * (2 * t - s), s**2) / 0.2, np.zeros(17), ONES[:17]])
    for derivative, (prior, cross) in enumerate([(new**3 / 0.3, values), (new / 0.1, slopes)]):
        variance = prior - np.sum(cross * np.linalg.solve(system, cross.T).T, axis=1)
        found = at(fit.mean_stderr, new, derivative=derivative)
        assert_allclose(found, fit.sigma * np.sqrt(variance), 1e-9)


@pytest.mark.parametrize("option", [{"penalty": np.inf}, {"penalty": 1e18}, {"df": 2}])
def test_the_smoothest_spline_is_the_least_squares_line(option):
    weights = np.linspace(0.5, 3, N)
    fit, oracle = spline(weights=weights, **option), sm.WLS(Y, sm.add_constant(X), weights).fit()
    assert_allclose(fit.mean_interval(X), oracle.get_prediction().conf_int(), 1e-11)
    assert_allclose([fit.edf, fit.rss, fit.aic], [2, oracle.ssr, oracle.aic], 1e-12)


def test_a_tiny_penalty_interpolates_and_its_criteria_keep_their_digits():
    fit = spline(penalty=1e-30)
    assert_allclose(fit.predict(X), Y, 1e-12)
    assert_allclose([fit.edf, fit.gcv], [N, reinsch(X, Y, 1e-30).gcv], 1e-12)


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-9])
def test_ties_are_weighted_means_and_near_ties_lose_no_digits(gap):
    x = X[::2].repeat(2) + gap * (np.arange(N) % 2)
    fit = spline(x, penalty=0.01)
    if gap:
        exact = reinsch(x, Y, 0.01)
    else:
        x, exact = X[::2], reinsch(X[::2], (Y[::2] + Y[1::2]) / 2, 0.01, 2 * ONES[::2])
    assert_allclose(at(fit.predict, x), exact.fitted, 1e-12, 1e-14)
    assert_allclose(fit.edf, exact.leverage.sum(), 1e-13)


def test_leave_one_out_equals_refits():
    rests = 1 - np.eye(N)
    errors = [
        Y[i] - at(spline(freq_weights=rests[i], penalty=0.01).predict, X)[i] for i in range(N)
    ]
    assert_allclose(spline(penalty=0.01).loo, np.mean(np.square(errors)), 1e-12)


@pytest.mark.parametrize(
    ("penalty", "df", "risk"), [(1e-5, 46.19, 0.01412), (3e-3, 11.96, 0.00456), (1, 3.57, 0.02815)]
)
def test_under_and_oversmoothing(penalty, df, risk):
    truth = 4.26 * (np.exp(-EVEN) - 4 * np.exp(-2 * EVEN) + 3 * np.exp(-3 * EVEN))
    fits = [spline(EVEN, y, penalty=penalty) for y in np.eye(N)]
    A = np.column_stack([fit.predict(EVEN) for fit in fits])
    assert_allclose(fits[0].edf, df, atol=5e-3)
    assert_allclose(np.mean((A @ truth - truth) ** 2) + 0.04 * np.sum(A**2) / N, risk, atol=5e-6)


@pytest.mark.parametrize("df", [2.000001, 7.5, 60, 99.999])
@pytest.mark.parametrize("x", [X, np.exp(7 * X)], ids=["uniform", "nine decades"])
def test_a_df_is_met(x, df):
    fit = spline(x, df=df)
    assert_allclose([fit.edf, reinsch(x, Y, fit.penalty).leverage.sum()], df, 1e-11)


@pytest.mark.parametrize(("ripple", "edf"), [(0.105, (3, 12)), (0.11, (20, 30))])
def test_gcv_finds_the_lower_of_two_minima(ripple, edf):
    y = np.sin(1.5 * EVEN) + ripple * np.sin(22 * EVEN) + (Y - np.sin(3 * X))
    fit, grid = spline(EVEN, y), np.linspace(-16, 4, 41)
    values = np.array([reinsch(EVEN, y, np.exp(t)).gcv for t in grid])
    assert len(np.flatnonzero(np.diff(np.sign(np.diff(values))) > 0)) == 2
    best = optimize.minimize_scalar(
        lambda t: reinsch(EVEN, y, np.exp(t)).gcv, grid[values.argmin() + np.array([-1, 0, 1])]
    )
    assert_allclose(fit.penalty, np.exp(best.x), 1e-5)
    assert_allclose(fit.gcv, best.fun, 1e-12)
    assert edf[0] < fit.edf < edf[1]
    assert not fit.boundary


@pytest.mark.parametrize(
    ("y", "edf", "words"),
    [
        (EVEN + 0.1 * (-1) ** np.arange(N), 2, "straight line"),
        (1 - 3 * EVEN, 2, "straight line"),
        (ONES, 2, "straight line"),
        (np.sin(3 * EVEN), 2 + 0.99 * 98, "interpolation"),
    ],
)
def test_a_minimum_at_an_end_is_marked(y, edf, words):
    fit = spline(EVEN, y)
    assert fit.boundary
    assert_allclose(fit.edf, edf, 1e-10)
    assert words in fit.summary()


def test_small_weights_do_not_pull_gcv_to_interpolation():
    generator = np.random.default_rng(3)
    for weights in np.where(np.arange(N) == 5, 1e-3, 1), generator.uniform(size=N):
        for y in generator.normal(np.sin(2 * EVEN), 0.3, (10, N)):
            assert spline(EVEN, y, weights).edf < 30


def test_integer_times_keep_their_digits_beside_float32_readings():
    y, ones = Y.astype(np.float32), ONES.astype(np.float32)
    late, early = (spline(start + np.arange(N), y, ones, ones) for start in (1_700_000_000, 0.0))
    assert_allclose(late.edf, early.edf, 1e-9)


def test_three_points_have_a_flat_gcv_and_get_the_line():
    for start in range(20):
        fit = spline(X[start : start + 3], Y[start : start + 3])
        assert fit.boundary
        assert fit.penalty == np.inf


def test_the_gradient_follows_gcv_inside_its_range_and_at_both_ends_with_ties():
    def total(x, y, counts):
        fit = smoothing_spline(x, y, weights=ONES, freq_weights=counts)
        return fit.edf + jnp.sum(fit.predict(EVEN) ** 2)

    both, x = jax.jit(jax.value_and_grad(total, (0, 1, 2))), np.append(EVEN[:-1], EVEN[-2])
    for y, moves in ((Y, 1), (x + 0.1 * (-1) ** np.arange(N), 1), (np.sin(3 * x), 0)):
        # Parting the tie would add to the different x, on which the rough end depends.
        point, direction = np.stack([x, y, ONES]), np.cos(np.arange(3 * N)).reshape(3, N)
        direction[0] *= 0.01 * moves
        up, down = (both(*(point + h * direction))[0] for h in (1e-5, -1e-5))
        assert_allclose(np.vdot(both(*point)[1], direction), (up - down) / 2e-5, 1e-6)


@pytest.mark.thorough
def test_gcv_on_100_000_random_points_against_70_digits():
    generator = np.random.default_rng(1)
    x = generator.uniform(size=100_000)
    y, order = generator.normal(np.sin(7 * x), 0.3), np.argsort(x)
    fit = smoothing_spline(x, y)
    below, exact, above = (
        reinsch(x[order], y[order], float(fit.penalty) * np.exp(step)) for step in (-1e-3, 0, 1e-3)
    )
    assert_allclose(fit.predict(x[order]), exact.fitted, 0, 1e-13)
    assert_allclose(fit.mean_stderr(x[order]), fit.sigma * np.sqrt(exact.leverage), 1e-12)
    assert_allclose([fit.edf, fit.gcv], [exact.leverage.sum(), exact.gcv], 1e-12)
    assert abs(above.gcv - below.gcv) < 0.01 * (above.gcv + below.gcv - 2 * exact.gcv)


def test_a_long_float32_series_and_its_gradient_are_right():
    generator = np.random.default_rng(2)
    x = np.unique(generator.uniform(size=20_000).astype(np.float32))
    y = generator.normal(np.sin(7 * x), 0.3).astype(np.float32)

    def middle(y):
        fitted = smoothing_spline(x, y, penalty=5.0).predict(x)
        return fitted[10_000], fitted

    row, fitted = jax.jit(jax.grad(middle, has_aux=True))(y)
    assert fitted.dtype == np.float32
    assert_allclose(fitted, reinsch(x, y, 5).fitted, 0, 2e-5)
    column = reinsch(x, np.arange(len(x)) == 10_000, 5).fitted
    assert_allclose(row, column, 0, 1e-4 * column.max())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ({"x": np.append(X[1:], np.nan)}, Status.NON_FINITE, "x holds NaN"),
        ({"y": np.append(Y[1:], np.inf)}, Status.NON_FINITE, "y holds NaN"),
        ({"weights": X - 1}, Status.INVALID_INPUT, "weights has a negative"),
        ({"x": ONES}, Status.RANK_DEFICIENT, "two different values"),
        ({"x": X[:2], "y": Y[:2]}, Status.DEGENERATE, "more than two rows"),
        ({"freq_weights": ONES / 10, "df": 20}, Status.DEGENERATE, "as many degrees"),
        ({"penalty": 0}, Status.INVALID_INPUT, "must be positive"),
        ({"penalty": np.nan}, Status.INVALID_INPUT, "must be positive"),
        ({"penalty": 1e-200}, Status.INVALID_INPUT, "too small or too large"),
        ({"x": 1e150 * X}, Status.INVALID_INPUT, "too small or too large"),
        ({"df": 1.5}, Status.INVALID_INPUT, "at least 2"),
        ({"x": X.round(), "df": 4}, Status.INVALID_INPUT, "number of different x"),
        ({"x": np.append(1e-60 * X[1:], 1), "df": 9}, Status.NOT_CONVERGED, "too close"),
    ],
)
def test_bad_values_fail_with_their_cause(arguments, status, message):
    with pytest.raises(jstat.FitError, match=message) as error:
        spline(**arguments)
    assert error.value.status == status
    assert np.isnan(spline(**arguments, check=False).predict(X)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: smoothing_spline(X, Y, penalty=1, df=3), "only one"),
        (lambda: smoothing_spline(X[:, None], Y), "x must be a vector"),
        (lambda: smoothing_spline(X, Y[1:]), "y must have one value"),
        (lambda: smoothing_spline(X, Y, penalty=[1, 2]), "penalty must be one number"),
        (lambda: spline().predict(X, 4), "derivative must be one of"),
        (lambda: spline().mean_interval(X, derivative=2), "derivative must be one of"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
