"""Sandwich covariances, for a likelihood and for a loss of the user's own."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize

import jstat
from jstat import Status, dist, inference

RNG = np.random.default_rng(0)
X = sm.add_constant(RNG.normal(size=(50, 2)))
Y = X @ [1, 2, 0] + RNG.standard_t(3, 50) * np.exp(X[:, 1] / 2)


def squares(b, X, y):
    return (y - X @ b) ** 2


def huber(b, X, y):
    return optax.huber_loss(y - X @ b)


def test_the_sandwich_of_a_wrong_likelihood():
    counts = RNG.negative_binomial(2, 0.4, 50)
    fit = jstat.mle(lambda b: dist.Poisson(jnp.exp(X @ b)), counts, np.zeros(3), cov="HC0")
    assert_allclose(fit.cov, sm.Poisson(counts, X).fit(disp=0, cov_type="HC0").cov_params(), 1e-7)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e40])
def test_least_squares_in_any_units(scale):
    fit, oracle = inference.m_estimate(squares, (X, scale * Y), np.zeros(3)), sm.OLS(Y, X).fit()
    assert_allclose(
        [fit.params, fit.stderr], scale * np.array([oracle.params, oracle.HC0_se]), 1e-9
    )
    assert_allclose(fit.loss, scale**2 * oracle.ssr, 1e-12)


def test_an_exact_fit_is_an_answer():
    fit = inference.m_estimate(squares, (X, X @ [1, 2, 0]), np.zeros(3))
    assert_allclose([fit.params, fit.stderr], [[1, 2, 0], [0, 0, 0]], atol=1e-14)


@pytest.mark.parametrize("shift", [0, 1e4])
def test_huber_regression_even_from_where_the_hessian_is_zero(shift):
    fit = inference.m_estimate(huber, (X, Y + shift), np.zeros(3))
    b = optimize.root(lambda b: X.T @ np.clip(Y - X @ b, -1, 1), [1, 2, 0], tol=1e-14).x
    residuals = Y - X @ b
    bread = np.linalg.inv(X.T * (np.abs(residuals) < 1) @ X)
    assert_allclose(fit.params, np.add(b, [shift, 0, 0]), 1e-9)
    assert_allclose(fit.cov, bread @ (X.T * np.clip(residuals, -1, 1) ** 2 @ X) @ bread, 1e-8)


@pytest.mark.parametrize(
    ("loss", "data", "statuses"),
    [
        (squares, (X[:, [0, 1, 1]], Y), {Status.NOT_POSITIVE_DEFINITE}),
        (squares, (X[:3], Y[:3]), {Status.DEGENERATE}),
        (lambda b, X, y: jnp.abs(y - X @ b), (X, Y), {Status.NOT_CONVERGED}),
        (
            lambda b, X, y: jnp.exp(-y * (X @ b)),
            (X, np.sign(X[:, 1])),
            {Status.NOT_CONVERGED, Status.DEGENERATE},
        ),
    ],
)
def test_losses_without_a_regular_minimum_fail(loss, data, statuses):
    assert inference.m_estimate(loss, data, np.zeros(3), check=False).status.item() in statuses


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="one value for each row"):
        inference.m_estimate(lambda *args: squares(*args).sum(), (X, Y), np.zeros(3))
    with pytest.raises(ValueError, match="same, positive number of rows"):
        inference.m_estimate(squares, (X, Y[1:]), np.zeros(3))
    with pytest.raises(ValueError, match="cov must be one of"):
        jstat.mle(dist.Normal, Y, 0.0, cov="robust")


def test_zero_padding_where_the_loss_is_not_finite():
    y, weights = [1, 3, 0], [10, 5, 0]
    fit = inference.m_estimate(lambda m, y: (jnp.log(y) - m) ** 2, y, 0, freq_weights=weights)
    logs = np.log(np.repeat(y, weights))
    assert_allclose([fit.params, fit.stderr], [logs.mean(), logs.std() / 15**0.5], 1e-12)
