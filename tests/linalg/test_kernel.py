"""The least-squares kernel, through `ols`: rank, conditioning, scale and size."""

import jax
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jstat


def by_qr(X, y, weights=1.0):
    root = np.sqrt(weights * np.ones(len(y)))
    Q, R = np.linalg.qr(np.column_stack([np.ones(len(y)), X]) * root[:, None])
    params = np.linalg.solve(R, Q.T @ (root * y))
    residual = root * y - Q @ (R @ params)
    variance = residual @ residual / (len(y) - len(R))
    return params, np.sqrt(variance * (np.linalg.inv(R) ** 2).sum(axis=1))


@pytest.mark.parametrize(("n", "p"), [(3, 1), (17, 12), (12_289, 1), (5003, 40), (700, 90)])
@pytest.mark.parametrize("common", [0, 1e3])
@pytest.mark.sweep
def test_every_size_matches_householder_qr(n, p, common):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, p)) + common * rng.normal(size=(n, 1))
    y, weights = X @ rng.normal(size=p) + rng.normal(size=n), rng.uniform(0.1, 3, n)
    fit, (params, stderr) = jstat.ols(X, y, weights=weights), by_qr(X, y, weights)
    assert_allclose(fit.params, params, 1e-9)
    assert_allclose(fit.stderr, stderr, 1e-9)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    seed=st.integers(0, 2**32),
    dependent=st.sets(st.integers(1, 6), max_size=4),
    spread=st.sampled_from([0, 3]),
    shift=st.sampled_from([0, 1e5]),
    closeness=st.sampled_from([1, 1e-3]),
)
def test_aliased_columns_are_exactly_the_dependent_ones(seed, dependent, spread, shift, closeness):
    rng = np.random.default_rng(seed)
    X = closeness * rng.normal(size=(20, 7)) + rng.normal(size=(20, 1)) + shift * rng.random(7)
    for j in sorted(dependent):
        X[:, j] = rng.normal() + X[:, :j] @ (rng.normal(size=j) * (rng.random(j) < 0.6))
    X *= 10.0 ** rng.uniform(-spread, spread, 7)
    y, kept = rng.normal(size=20), ~np.isin(np.arange(7), list(dependent))
    fit = jstat.ols(X, y, aliased="drop")
    assert_array_equal(fit.aliased[1:], ~kept)
    params, stderr = by_qr(X[:, kept] - X[0, kept], y)
    assert_allclose((np.asarray(fit.coef)[kept] - params[1:]) / stderr[1:], 0, atol=1e-9)
    assert_allclose(np.asarray(fit.stderr)[1:][kept], stderr[1:], 1e-9)


def test_aliased_columns_in_a_wide_design():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 80)), rng.normal(size=300)
    X[:, 20], X[:, 70] = X[:, 3] - X[:, 9], 0
    fit = jstat.ols(X, y, aliased="drop")
    assert_array_equal(np.flatnonzero(fit.aliased), [21, 71])
    assert_allclose(fit.params[~fit.aliased], by_qr(np.delete(X, [20, 70], 1), y)[0], 1e-9)


def test_a_small_column_is_not_cut_off_in_float32():
    i = np.arange(200_000)
    X = np.column_stack([(-1.0) ** i, 0.01 * (-1.0) ** (i // 2)]).astype(np.float32)
    assert_allclose(jstat.ols(X, X[:, 0] + 100 * X[:, 1], intercept=False).params, [1, 100], 1e-6)


def test_float32_keeps_its_digits_over_millions_of_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 4_000_000).astype(np.float32)
    y = (3 + 2 * x + rng.normal(size=len(x))).astype(np.float32)
    fit, (params, stderr) = jstat.ols(x, y), by_qr(x.astype(float), y.astype(float))
    assert_allclose(fit.params, params, 2e-5)
    assert_allclose(fit.stderr, stderr, 2e-5)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e25), (np.float64, 1e200)])
@pytest.mark.parametrize("power", [1, -1])
def test_scales_whose_squares_overflow(dtype, scale, power):
    x, y, scale = np.arange(1.0, 6), np.array([2.0, 4, 5, 4, 5]), scale**power
    fit = jstat.ols((x * scale).astype(dtype), (y * scale).astype(dtype))
    assert_allclose(fit.params, [2.2 * scale, 0.6], 1e-5)
    assert_allclose(fit.stderr, [0.938083 * scale, 0.282843], 1e-5)
    assert_allclose(fit.loglik, -5.259770 - 5 * np.log(scale), 1e-6)


def test_weights_that_differ_by_twenty_orders():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(8, 2)), rng.normal(size=8), np.array([1e20, *[1.0] * 7])
    with mp.workdps(80):
        A, W = mp.matrix(np.column_stack([np.ones(8), X])), mp.diag(weights.tolist())
        exact = [float(v) for v in mp.lu_solve(A.T * W * A, A.T * W * mp.matrix(y))]
    assert_allclose(jstat.ols(X, y, weights=weights).params, exact, 1e-9)


@pytest.mark.parametrize("absent", [False, True])
@pytest.mark.sweep
def test_derivatives_of_a_tall_fit(absent):
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 1, size=(9001, 4)), rng.normal(size=9001)
    present = np.arange(9001) % 5 >= absent
    A = np.column_stack([np.ones(9001), X])[present]
    pseudo, residual = np.linalg.pinv(A), y[present] - A @ by_qr(X[present], y[present])[0]
    in_X = np.outer(residual, pseudo @ pseudo[2]) - np.outer(pseudo[2], pseudo @ y[present])
    X[~present] = np.nan

    def slope(X, y):
        return jstat.ols(X, y, freq_weights=present if absent else None).params[2]

    found_X, found_y = jax.grad(slope, (0, 1))(X, y)
    assert_allclose(found_y[present], pseudo[2], 1e-8, 1e-16)
    assert_allclose(found_X[present], in_X[:, 1:], 1e-8, 1e-16)
    assert not found_X[~present].any()
