"""Ridge regression against scikit-learn, dense formulas and exact arithmetic."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax.interpreters.partial_eval import dce_jaxpr
from numpy.testing import assert_allclose
from scipy import linalg, optimize
from sklearn.linear_model import Ridge, RidgeCV

import jstat
from jstat import Status
from jstat.batch.chunks import largest_array

rng = np.random.default_rng(0)
N, P, WIDE = 12, 6, 17
ROWS, y = rng.normal(2, 1, (N, WIDE)), rng.normal(size=N)
X, ONES = ROWS[:, :P], np.ones(N)
WEIGHTS, COUNTS = rng.uniform(1, 2, N), np.arange(N) % 3 * 1.0
DIFFERENCES = np.diff(np.eye(P), 2, axis=0)
ILL = np.linspace(1, 2, N)[:, None] ** np.arange(1, P + 1)


def ridge(X, y, penalty=None, weights=ONES, counts=ONES, **options):
    """Every test gives both weights, so that they share their programs."""
    return jstat.ridge(X, y, penalty, weights=weights, freq_weights=counts, **options)


def dense(X, y, penalty, weights, counts):
    """The textbook formulas on [1, X], with no penalty on the intercept."""
    S, W = jnp.column_stack([ONES, X]), weights * counts
    P = jnp.pad(penalty * jnp.eye(X.shape[1]) if jnp.ndim(penalty) < 2 else penalty, (1, 0))
    inverse = jnp.linalg.inv(S.T * W @ S + P)
    params = inverse @ (S.T @ (W * y))
    residuals, leverage = y - S @ params, weights * jnp.sum(S @ inverse * S, axis=1)
    rss, edf = W @ residuals**2, counts @ leverage
    cov = rss / (counts.sum() - edf) * inverse @ (S.T * W @ S) @ inverse
    loo = W @ (residuals / (1 - leverage)) ** 2 / counts.sum()
    return params, cov, -inverse @ P @ np.cos(np.arange(len(P))), edf, rss, loo


def found(fit):
    truth = np.cos(np.arange(fit.params.shape[-1]))
    return fit.params, fit.cov, fit.bias(truth), fit.edf, fit.rss, fit.loo


def agree(ours, theirs, tolerance=1e-10):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(a, b, 0, tolerance * np.abs(b).max(), equal_nan=False)


def exact(X, y, P):
    with mpmath.workdps(80):
        S = mpmath.matrix(np.column_stack([ONES, X]).tolist())
        M = S.T * S + mpmath.matrix(np.pad(P, (1, 0)).tolist())
        return np.array(mpmath.lu_solve(M, S.T * mpmath.matrix(y.tolist())).tolist(), float)[:, 0]


@pytest.mark.parametrize("X", [X, ROWS], ids=["tall", "wide"])
def test_scikit_learn_and_the_svd_give_the_same(X):
    fit, theirs = ridge(X, y, 0.7, WEIGHTS), Ridge(0.7).fit(X, y, WEIGHTS)
    agree((fit.coef, fit.intercept), (theirs.coef_, theirs.intercept_))
    agree(fit.predict(X), theirs.predict(X))
    fit, (U, d, Vt) = ridge(X, y, 0.7), linalg.svd(X - X.mean(axis=0), full_matrices=False)
    agree((fit.coef, fit.edf), (Vt.T @ (d / (d**2 + 0.7) * (y @ U)), 1 + sum(d**2 / (d**2 + 0.7))))
    assert "penalty 0.7000" in fit.summary()
    assert not hasattr(fit, "pvalues")


PENALTIES = {
    "number": (X, 0.7),
    "singular matrix": (X, DIFFERENCES.T @ DIFFERENCES),
    "wide, number": (ROWS, 0.7),
    "wide, some zeros": (ROWS, np.arange(WIDE) % 6 * 0.5),
}


@pytest.mark.parametrize(("X", "penalty"), PENALTIES.values(), ids=PENALTIES)
def test_covariance_bias_and_criteria_follow_their_formulas(X, penalty):
    junk = np.where(COUNTS[:, None] == 0, np.nan, X)
    fit = ridge(junk, y, penalty, WEIGHTS, COUNTS)
    agree(found(fit), jax.jit(dense)(X, y, penalty, WEIGHTS, COUNTS))


@pytest.mark.parametrize(("X", "penalty"), PENALTIES.values(), ids=PENALTIES)
def test_leave_one_out_equals_refits_without_one_copy(X, penalty):
    def error(i):
        params = np.asarray(ridge(X, y, penalty, WEIGHTS, COUNTS - np.eye(N)[i]).params)
        return WEIGHTS[i] * (y[i] - params[0] - X[i] @ params[1:]) ** 2

    expected = sum(COUNTS[i] * error(i) for i in np.flatnonzero(COUNTS)) / COUNTS.sum()
    agree(ridge(X, y, penalty, WEIGHTS, COUNTS).loo, expected)


def test_a_wide_fit_has_derivatives_in_zero_weights_and_zero_penalties():
    at = (ROWS, y, PENALTIES["wide, some zeros"][1], WEIGHTS, COUNTS)
    along = tuple(np.random.default_rng(1).normal(size=v.shape) for v in at)

    def twice(fn):
        return jax.jit(lambda *at: jax.jvp(lambda *at: jax.jvp(fn, at, along)[1], at, along))(*at)

    agree(twice(lambda *at: found(ridge(*at))), twice(dense), 1e-9)


def test_a_very_wide_fit_and_its_gradient_make_no_square_matrix():
    def total(X):
        fit = ridge(X, y, jnp.ones(50_000))
        return fit.loo + fit.stderr[1]

    jaxpr = jax.jit(jax.grad(total)).trace(np.ones((N, 50_000))).jaxpr.jaxpr
    assert largest_array(dce_jaxpr(jaxpr, [True])[0]) < 3 * N * 50_000 * 8


@pytest.mark.parametrize("X", [X, ROWS], ids=["tall", "wide"])
def test_a_batch_of_penalties_agrees_with_single_fits(X):
    sweep = jax.jit(jax.vmap(lambda X, penalty: ridge(X, y, penalty, WEIGHTS, COUNTS), (None, 0)))
    penalties = np.array([1e-3, 1e3, -1])
    for columns in (X, X * np.logspace(-7, 2, X.shape[1])):  # the shared basis fails the second
        batch = sweep(columns, penalties)
        assert batch.status.tolist() == [0, 0, Status.INVALID_INPUT]
        for i in range(2):
            member = jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], batch)
            agree(found(member), found(ridge(columns, y, penalties[i], WEIGHTS, COUNTS)), 1e-9)


def test_no_penalty_is_least_squares_and_a_vanishing_one_the_pseudoinverse():
    fit, theirs = ridge(X, y, 0.0), jstat.ols(X, y)
    for name in ("params", "stderr", "gcv", "fpe", "aic", "bic"):
        agree(getattr(fit, name), getattr(theirs, name))
    wide = ridge(ROWS, y, 1e-14)
    agree(wide.coef, linalg.pinv(ROWS - ROWS.mean(axis=0), rtol=1e-12) @ y)
    agree(wide.loo, -RidgeCV([1e-6]).fit(ROWS, y).best_score_, 1e-5)


def test_a_vanishing_matrix_penalty_gives_the_weighted_pseudoinverse():
    A = X[:, [0, 1, 2, 0, 1, 2]] - X[:, [0, 1, 2, 0, 1, 2]].mean(axis=0)
    A, W = A - WEIGHTS @ A / WEIGHTS.sum(), linalg.toeplitz(0.5 ** np.arange(P))
    K, L = linalg.cholesky(W, lower=True), np.sqrt(WEIGHTS)
    expected = linalg.solve(K.T, linalg.pinv(L[:, None] * A @ linalg.inv(K.T)) @ (L * y))
    agree(ridge(A, y, 1e-7 * W, WEIGHTS).coef, expected, 1e-6)


@pytest.mark.parametrize("penalty", [1e-20, 1e-12, 1.0])
def test_ill_conditioned_columns_lose_no_more_than_qr_would(penalty):
    response = np.sin(3 * ILL[:, 0])  # the normal equations get 3 digits at the least penalty
    agree(ridge(ILL, response, penalty).params, exact(ILL, response, penalty * np.eye(P)), 1e-9)
    wide = np.linspace(0.5, 1, N)[:, None] ** np.arange(1, WIDE + 1)
    expected = exact(wide, response, penalty * np.eye(WIDE))
    agree(ridge(wide, response, penalty).params, expected, 1e-15 / penalty**0.5 + 1e-14)


def test_a_huge_singular_penalty_leaves_its_null_space_alone():
    matrix = 1e14 * DIFFERENCES.T @ DIFFERENCES
    agree(ridge(X, y, matrix).params, exact(X, y, matrix))


def test_rows_in_several_blocks():
    X, y = rng.normal(3, 1, (1001, 60)), rng.normal(size=1001)
    fit, theirs = jstat.ridge(X, y, 5.0), RidgeCV([5.0]).fit(X, y)
    agree((fit.coef, fit.loo), (theirs.coef_, -theirs.best_score_))


def test_a_radius_on_standardized_columns():
    @jax.jit
    def bounded(X, radius):
        def fit(X, radius):
            fit = ridge(X, y, radius=radius, standardize=True)
            return (fit.params, fit.penalty), fit.status

        return jax.jvp(fit, (X, radius), (ROWS[:, -P:], 0.1), has_aux=True)

    def oracle(X, radius):
        def coef(penalty):
            return Ridge(penalty).fit(X / X.std(axis=0), y).coef_

        penalty = optimize.brentq(lambda v: linalg.norm(coef(v)) - radius, 0, 1e4, xtol=1e-13)
        slopes = coef(penalty) / X.std(axis=0)
        return np.r_[y.mean() - X.mean(axis=0) @ slopes, slopes, penalty]

    value, slope, _ = bounded(X, 0.2)
    above, below = (oracle(X + h * ROWS[:, -P:], 0.2 + h * 0.1) for h in (1e-5, -1e-5))
    agree(value, np.split(oracle(X, 0.2), [-1]))
    agree(slope, np.split((above - below) / 2e-5, [-1]), 1e-7)
    value, slope, _ = bounded(X, np.inf)
    agree(value[0], ridge(X, y, 0.0).params)
    assert value[1] == slope[1] == 0
    assert bounded(X, 0.0)[2] == Status.INVALID_INPUT
    (params, _), slope, _ = bounded(X * (np.arange(P) > 0) + 0.1, 0.2)  # one column is constant
    agree(params, np.insert(oracle(X[:, 1:] + 0.1, 0.2)[:-1], 1, 0))


def test_the_intercept_and_its_bias():
    fit, truth = ridge(X, y, 3.0), np.arange(P + 1.0)
    agree(fit.intercept, y.mean() - X.mean(axis=0) @ np.asarray(fit.coef))
    agree(fit.bias(truth)[0], -X.mean(axis=0) @ np.asarray(fit.bias(truth))[1:])
    fit = ridge(X - X.mean(axis=0), y, 3.0)
    agree((fit.intercept, fit.cov[0, 0]), (y.mean(), fit.sigma**2 / N))


def test_an_interpolating_fit_says_what_is_undefined():
    fit = ridge(X, y, 0.0, counts=1.0 * (np.arange(N) <= P))
    assert fit.loo == fit.gcv == fit.fpe == np.inf
    assert np.isnan(fit.stderr).all()
    assert "interpolates" in fit.summary()


def test_differentiating_noisy_data():
    A, x = 0.01 * np.tri(100), np.sin(2 * np.pi * 0.01 * np.arange(1, 101))

    def error(penalty):
        fit = jstat.ridge(A, A @ x, penalty, intercept=False, sigma=0.01)
        return np.sqrt(np.mean(np.square(fit.bias(x)) + np.square(fit.stderr)))

    errors = [error(penalty) for penalty in (0, 1e-4, 1e-3, 1e-2)]
    assert np.all(
        np.abs(np.subtract(errors, [1.411, 0.423, 0.0941, 0.193])) < [5e-4, 5e-4, 5e-5, 5e-4]
    )


@pytest.mark.parametrize(
    ("X", "penalty", "status", "message"),
    [
        (X, -1.0, Status.INVALID_INPUT, "0 or more"),
        (X, np.nan, Status.NON_FINITE, "penalty holds NaN"),
        (X * 1e-200, 1.0, Status.INVALID_INPUT, "too large beside"),
        (X[:, [0, 1, 2, 3, 1, 5]], 0.0, Status.RANK_DEFICIENT, "column 4 of X"),
        (X, np.tri(P), Status.INVALID_INPUT, "not symmetric"),
        (X, 1 - np.eye(P), Status.NOT_POSITIVE_DEFINITE, "negative eigenvalue"),
        (ROWS, 0.0, Status.RANK_DEFICIENT, "more columns than rows"),
        (ROWS, 1.0 * (np.arange(WIDE) >= N), Status.RANK_DEFICIENT, "more columns than rows"),
    ],
)
def test_bad_values_fail_with_their_cause(X, penalty, status, message):
    with pytest.raises(jstat.FitError, match=message) as error:
        ridge(X, y, penalty)
    assert error.value.status == status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of penalty and radius"),
        ({"penalty": 1, "radius": 1}, "one of penalty and radius"),
        ({"penalty": [1, 2]}, "use jax.vmap"),
        ({"radius": [1, 2]}, "radius must be one number"),
        ({"penalty": 1, "standardize": "yes"}, "standardize"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jstat.ridge(X, y, **options)
