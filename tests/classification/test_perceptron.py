"""The perceptron, against a worked example, its mistake bound and scikit-learn."""

import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.linear_model import Perceptron

import jstat
from jstat import Status
from jstat.classification import perceptron

FOUR, SIGNS = np.array([[1.0, 2], [2, 0], [3, 1], [2, 3]]), np.array([1, 1, -1, -1])
Z = SIGNS[:, None] * np.column_stack([np.ones(4), FOUR])


def test_four_points():
    batch, online = perceptron(FOUR, SIGNS, online=False), perceptron(FOUR, SIGNS)
    assert [batch.intercept, *batch.coef, batch.updates] == [15, -5, -2, 34]
    assert [online.intercept, *online.coef, online.updates] == [12, -5, -2, 52]
    assert online.updates <= np.max(np.sum(Z**2, axis=1)) * (11**2 + 4**2 + 2**2) / 9
    assert_array_equal(online.predict(FOUR), SIGNS)
    assert_array_equal(online.dual_coef @ FOUR, online.coef)
    assert perceptron(FOUR, SIGNS, max_steps=int(online.passes)).converged
    assert not perceptron(FOUR, SIGNS, max_steps=int(online.passes) - 1, check=False).ok


def test_the_rule_runs_as_any_optax_optimizer():
    rule, params = optax.chain(jstat.optim.perceptron(2.0), optax.scale(0.5)), np.zeros(3)
    state = rule.init(params)
    for _ in range(40):
        updates, state = rule.update(Z, state, params)
        params = optax.apply_updates(params, updates)
    assert_array_equal(params, [15, -5, -2])


@pytest.mark.parametrize("online", [True, False])
def test_every_row_ends_beyond_the_margin(online):
    fit = perceptron(FOUR, SIGNS, online=online, margin=3, learning_rate=0.5)
    assert np.all(SIGNS * fit.decision_function(FOUR) > 3)
    twice = perceptron(FOUR, SIGNS, online=online, margin=6)
    assert_array_equal(twice.coef, 2 * fit.coef)


def test_digits_for_a_fixed_budget_is_scikit_learn():
    X, labels = datasets.load_digits(return_X_y=True)
    fit = perceptron(X, labels, max_steps=20, unfinished="keep")
    peer = Perceptron(shuffle=False, tol=None, max_iter=20).fit(X, labels)
    assert_allclose(fit.decision_function(X), peer.decision_function(X), 0)
    signs = np.where(labels[:, None] == np.arange(10), 1, -1)
    assert_array_equal(fit.converged, np.all(signs * peer.decision_function(X) > 0, axis=0))
    assert "NO" in fit.summary()


def test_failures_name_their_cause():
    with pytest.raises(jstat.FitError, match="still wrong") as error:
        perceptron(FOUR, np.array([1, -1, 1, -1]))
    assert error.value.status == Status.NOT_CONVERGED
    for name, value in ("margin", -1), ("learning_rate", 0):
        with pytest.raises(jstat.FitError, match=name):
            perceptron(FOUR, SIGNS, **{name: value})
    with pytest.raises(jstat.FitError, match="overflow"):
        perceptron(FOUR * 1e200, SIGNS)
