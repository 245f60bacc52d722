import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from jstat import FitError, bayes

C = np.array([[4.0, 2, 2], [2, 5, 3], [2, 3, 6]])
TWICE = np.array([[1.0, 1, 1], [1, 2, 2], [1, 2, 2]])  # x, and x + w twice
Y = np.array([1.0, 2])


def test_one_variable_given_two():
    found = bayes.condition(0, C, Y)
    assert_allclose(found.gain, [[6 / 21, 4 / 21]])
    assert_allclose([found.params[0], found.cov[0, 0]], [2 / 3, 64 / 21])
    assert_allclose(found.log_evidence, stats.multivariate_normal(cov=C[1:, 1:]).logpdf(Y))


def test_the_error_is_uncorrelated_with_the_data_under_any_law():
    draws = (np.random.default_rng(0).exponential(size=(200_000, 3)) - 1) @ linalg.cholesky(C)
    errors = draws[:, 0] - draws[:, 1:] @ np.asarray(bayes.condition(0, C, Y).gain)[0]
    assert_allclose(np.cov(errors, draws[:, 1:].T)[0], [64 / 21, 0, 0], atol=0.06)


@pytest.mark.parametrize("units", [[1, 1, 1], [1, 1e-12, 1e9]])
def test_a_singular_covariance_in_any_units(units):
    cov, units = TWICE * np.outer(units, units), np.array(units)[1:]
    found = bayes.condition(0, cov, 3.0 * units)
    assert_allclose(found.gain * units, [[1 / 4, 1 / 4]])
    assert_allclose([found.params[0], found.cov[0, 0], found.rank], [3 / 2, 1 / 2, 1])
    assert_allclose(found.log_evidence, stats.norm(0, 2**0.5 * units[0]).logpdf(3 * units[0]))
    with pytest.raises(FitError, match="entry 1 of y is determined"):
        bayes.condition(0, cov, [3, 3.001] * units)


def test_the_derivative_of_a_singular_gain_at_constant_rank():
    noise = np.outer([0, 1, 1], [0, 1, 1])  # each gain is 1 / (2 (1 + v))
    gain = jax.jit(jax.jacfwd(lambda v: bayes.condition(0, 1 + v * noise, [3.0, 3]).gain))
    assert_allclose(gain(1.0), [[-1 / 8, -1 / 8]])


def test_a_change_of_the_datas_basis():
    T, shift = np.array([[2.0, 1], [-1, 3]]), np.array([0.0, 5, -7])
    whole, before = linalg.block_diag(1, T), bayes.condition(0, C, Y)
    after = bayes.condition(shift, whole @ C @ whole.T, T @ Y + shift[1:])
    assert_allclose([after.params, after.cov[0]], [before.params, before.cov[0]])
    assert_allclose(after.gain, before.gain @ linalg.inv(T))
    apart = np.array([[4.0, 2, 2], [2, 5, 0], [2, 0, 6]])
    assert_allclose(bayes.condition(0, apart, Y).params, 2 / 5 * Y[0] + 2 / 6 * Y[1])


def test_each_on_the_others_and_the_schur_complement():
    W, B, d = linalg.inv(C), np.zeros((3, 3)), np.zeros(3)
    for i in range(3):
        others = np.delete(np.arange(3), i)[::-1]
        found = bayes.condition(0, C, Y, observed=others)
        B[i, others], d[i] = np.asarray(found.gain)[0], np.asarray(found.cov)[0, 0]
        assert_allclose(linalg.det(C), linalg.det(C[np.ix_(others, others)]) * d[i])
    assert_allclose(B, np.eye(3) - W / np.diag(W)[:, None], atol=1e-15)
    assert_allclose(linalg.inv(np.eye(3) - B) * d, C)
    assert_allclose(B[0, 1] * B[1, 2] * B[2, 0], B[1, 0] * B[2, 1] * B[0, 2])
    with pytest.raises(FitError, match="distinct positions"):
        bayes.condition(0, C, Y, observed=np.array([1, -2]))


def test_innovations_are_the_cholesky_factor():
    L, y = np.array([[2.0, 0, 0], [1, 2, 0], [1, 1, 2]]), np.array([1.0, -2, 3])
    found = bayes.condition(0, C, y)
    assert_allclose(found.innovation_variances, np.diag(L) ** 2)
    assert_allclose(L @ (np.asarray(found.innovations) / 2), y)
    assert_allclose(found.log_evidence, stats.multivariate_normal(cov=C).logpdf(y))
    assert "3 observed" in found.summary()


def test_a_block_inverse_and_determinant():
    found = bayes.condition(0, C, Y)
    A, G, D = np.asarray(found.gain), np.asarray(found.cov), C[1:, 1:]
    E = np.hstack([np.eye(1), -A])
    assert_allclose(E.T @ linalg.inv(G) @ E + linalg.block_diag(0, linalg.inv(D)), linalg.inv(C))
    assert_allclose(linalg.det(G) * np.prod(np.asarray(found.innovation_variances)), linalg.det(C))
    assert_allclose(E @ C, [[G[0, 0], 0, 0]], atol=1e-15)
    woodbury = linalg.inv(D) + A.T @ linalg.inv(G) @ A
    assert_allclose(woodbury, linalg.inv(D - np.outer(C[0, 1:], C[0, 1:]) / C[0, 0]))


def test_a_cholesky_factor_its_next_row_and_a_solve():
    def whiten(v):
        found = bayes.condition(0, C, v)
        return np.asarray(found.innovations) / np.sqrt(np.asarray(found.innovation_variances))

    L, b = np.array([whiten(row) for row in C]), np.array([1.0, -2, 3])
    assert_allclose(L, [[2, 0, 0], [1, 2, 0], [1, 1, 2]], atol=1e-15)
    last = bayes.condition(0, C, Y, observed=np.arange(2))
    row = np.append(np.asarray(last.gain) @ linalg.cholesky(C[:2, :2], lower=True), last.stderr)
    assert_allclose(row, [1, 1, 2])
    solution = linalg.solve_triangular(L.T, whiten(b))
    assert_allclose(solution, linalg.cho_solve(linalg.cho_factor(C), b))


def test_an_exponential_covariance_predicts_from_the_last_value():
    t, y = np.array([0, 1, 3, 4.5, 9]), np.array([1.0, -2, 3, 0.5])
    found = bayes.condition(0, 2 * 0.6 ** abs(t - t[:, None]), y, observed=np.arange(4))
    assert_allclose(found.innovation_variances, [2, 1.28, 1.7408, 2 * (1 - 0.6**3)])
    assert_allclose(np.asarray(found.innovations)[1:], y[1:] - 0.6 ** np.diff(t[:4]) * y[:-1])


def test_optimal_weights_for_an_integral_and_a_derivative():
    t = np.arange(1, 5) / 4
    cross = t - t**2 / 2
    cov = np.block([[np.minimum(t, t[:, None]), cross[:, None]], [cross, 1 / 3]])
    found = bayes.condition(0, cov, t, observed=np.arange(4))
    assert_allclose([*np.asarray(found.gain)[0] * 8, found.cov[0, 0]], [2, 2, 2, 1, 1 / 192])
    t = np.array([-0.5, 0, 0.5])
    cross = t * np.exp(-(t**2) / 2)
    cov = np.block([[1, cross], [cross[:, None], np.exp(-((t - t[:, None]) ** 2) / 2)]])
    found = bayes.condition(0, cov, t)
    assert_allclose(np.append(found.gain, found.cov), [-1.12143, 0, 1.12143, 0.010341], atol=5e-7)


def test_a_sinusoid_that_only_a_nonlinear_rule_predicts():
    omega = np.linspace(-np.pi, np.pi, 64, endpoint=False)
    paths, x = np.sin(np.arange(1, 5)[:, None] * omega), np.sin(0.7 * np.arange(1, 5))
    found = bayes.condition(0, (paths @ paths.T / 64)[::-1, ::-1], x[2::-1])
    assert_allclose(np.append(found.params, found.cov), [0, 1 / 2], atol=1e-15)
    assert_allclose((x[2] + x[0]) / x[1] * x[2] - x[1], x[3])


@pytest.mark.parametrize(
    ("cov", "message"),
    [
        (C - 3.9 * np.diag([1, 0, 0]), "cov is not positive semi-definite"),
        (C * [[0, 1e-20, 0], [1e-20, 1, 1], [0, 1, 1]], "cov is not positive semi-definite"),
        (np.triu(C), "cov is not symmetric"),
    ],
)
def test_an_impossible_covariance_is_named(cov, message):
    with pytest.raises(FitError, match=message):
        bayes.condition(0, cov, Y)
