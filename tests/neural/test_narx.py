"""Lagged regressors, and runs on a model's own outputs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import AutoReg

from jstat import bases, neural

U, NOISE = np.random.default_rng(0).normal(0, [[1], [0.1]], (2, 2000))
TRAINING = {"key": jax.random.key(0), "penalty": 0, "epochs": 1500}


def test_lags():
    series = np.arange(8).reshape(4, 2)
    assert_array_equal(bases.lags(series, 2), [[2, 3, 0, 1], [4, 5, 2, 3]])
    assert_array_equal(bases.lags(series[:, 0], 1, start=3), [[4]])
    assert bases.lags(series, 0, start=1).shape == (3, 0)
    for order, start, name in ((4, None, "order"), (1.5, None, "order"), (2, 1, "start")):
        with pytest.raises(ValueError, match=name):
            bases.lags(series, order, start=start)


def test_a_linear_network_is_the_arx_fit_and_runs_as_its_filter():
    y = lfilter([1], [1, -0.5, 0.3], np.roll(U, 1) + NOISE)
    V = np.hstack([bases.lags(y, 2), bases.lags(U, 1, start=2)])
    fit = neural.regress(V, y[2:], network=neural.FeedForward(()), **TRAINING)
    c, a1, a2, b = AutoReg(y, 2, exog=np.roll(U, 1)).fit().params
    assert_allclose([*fit.params[0][0], fit.params[0][1]], [a1, a2, b, c], 1e-6)
    run = neural.simulate(fit.predict, [0, 0], 50, inputs=U[:50], noise=NOISE[:50])
    assert_allclose(run, lfilter([1], [1, -a1, -a2], c + b * U[:50] + NOISE[:50]), atol=1e-6)


def test_fixed_points_and_several_series():
    run = neural.simulate(lambda rows: jnp.tanh(2 * rows), [[0, 1e-6, -1e-6]], 50)
    assert_allclose(run[-1], [0, 0.957504, -0.957504], atol=5e-7)
    run = neural.simulate(lambda rows: rows[:, 2:], [[1, 2], [3, 4]], 2)
    assert_array_equal(run, [[1, 2], [3, 4]])


def test_narx_against_arx():
    y = np.zeros(2000)
    for t in range(1, 2000):
        y[t] = 1.5 * np.tanh(0.5 * y[t - 1] + U[t - 1]) + NOISE[t]
    V = bases.lags(np.column_stack([y, U]), 1)
    fit = neural.regress(V, y[1:], network=neural.FeedForward(1), **TRAINING)
    (B, _), (C, _) = fit.params
    assert_allclose(np.sign(C) * np.append(B, C), [0.5, 1, 1.5], atol=0.015)
    assert_allclose(np.var(y[1:] - fit.predict(V)), 0.010, 0.05)
    assert_allclose(AutoReg(y, 1, exog=np.roll(U, 1)).fit().sigma2, 0.09, 0.1)
