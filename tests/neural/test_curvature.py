"""Pruning and Laplace's intervals, which are exact for a linear network."""

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal

import jstat
from jstat import neural
from jstat.neural import FeedForward

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
# Enough rows for the sums to go by blocks, with some left over.
X = RNG.normal(size=(1101, 3)) @ [[1, 0.5, 0], [0, 1, 0.7], [0, 0, 1]] + 2
Y = RNG.normal(X @ [1, 0.1, -2])
LINEAR = {"network": FeedForward(()), "penalty": 0}


def flat(tree):
    return np.asarray(ravel_pytree(tree)[0])


def ols(y, columns=(0, 1, 2)):
    return sm.OLS(y, sm.add_constant(X[:, columns], prepend=False)).fit()


def at_least_squares(y):
    params = ols(y).params
    return neural.regress(X, y, init=[(params[:3], params[3])], epochs=0, **LINEAR)


def test_both_saliencies_are_the_exact_rise_in_a_linear_cost():
    fit, full, unit = at_least_squares(Y), ols(Y), 2 * np.var(Y)
    assert not fit.used_budget
    surgeon, damage = fit.prune(1), fit.prune(2, method="damage")
    for j in range(3):
        assert_allclose(
            surgeon.saliency[0][0][j], (ols(Y, np.arange(3) != j).ssr - full.ssr) / unit
        )
        without = full.resid + full.params[j] * (X[:, j] - X[:, j].mean())
        assert_allclose(damage.saliency[0][0][j], (without @ without - full.ssr) / unit)
    assert_array_equal(flat(damage.mask), [False, False, True, True])
    assert_allclose(damage.params[0][0], [0, 0, full.params[2]])
    reduced = np.insert(ols(Y, (0, 2)).params, 1, 0)
    assert_allclose(flat(surgeon.params), reduced)
    assert "3 of 4" in surgeon.summary()

    refit = neural.regress(X, Y, mask=surgeon.mask, key=KEY, **LINEAR)
    assert_allclose(flat(refit.params), reduced)
    assert_allclose(flat(refit.prune(1).params), [0, 0, *ols(Y, [2]).params])
    with pytest.raises(jstat.FitError, match="count"):
        refit.prune(3)


def test_a_classifiers_saliency_is_half_the_wald_statistic():
    labels = RNG.random(len(X)) < 1 / (1 + np.exp(X[:, 0] - X[:, 2]))
    oracle = sm.Logit(labels, sm.add_constant(X, prepend=False)).fit(disp=0)
    fit = neural.classify(
        X, labels, init=[(oracle.params[:3], oracle.params[3])], epochs=0, **LINEAR
    )
    assert_allclose(fit.prune(0).saliency[0][0], oracle.tvalues[:3] ** 2 / 2)
    three = neural.classify(
        X, np.digitize(Y, [-3, -1]), key=KEY, epochs=5, **LINEAR | {"penalty": 1}
    )
    assert flat(three.prune(2).mask).sum() == 10


def test_the_linear_case_in_closed_form():
    options = {"penalty": 1, "unpenalized": "none", "standardize": False, "key": KEY}
    fit = neural.regress([0, 1, 2], [1, 2, 4], epochs=2000, **LINEAR | options)
    assert_allclose(flat(fit.params), [19 / 15, 0.8], 1e-8)
    law = fit.predictive([3], sigma=1)
    assert_allclose([law.mean[0], law.stderr[0] ** 2], [4.6, 2.6], 1e-8)
    assert_allclose(law.interval(0.95)[0], 4.6 + 1.959964 * 2.6**0.5 * np.array([-1, 1]), 1e-6)
    with pytest.raises(jstat.FitError, match="sigma"):
        fit.predictive([3], sigma=0)


def test_each_output_has_its_own_noise():
    both = np.column_stack([Y, 1e5 * RNG.normal(X[:, 0], 0.01)])
    law = at_least_squares(both).predictive(X[:4])
    for k in range(2):
        oracle = ols(both[:, k]).get_prediction()
        assert_allclose(law.mean_stderr[:, k], oracle.se_mean[:4], 1e-8)
        assert_allclose(law.stderr[:, k], oracle.se_obs[:4], 1e-8)


def test_a_hidden_layers_variance_is_laplaces_unless_it_is_singular():
    u, options = X[:60, 0], {"network": FeedForward(2), "standardize": False, "epochs": 0}
    init = [(np.array([1.0, 1]), np.array([-2.0, -2])), (np.array([1, 0.5]), 0)]

    def law(penalty):
        fit = neural.regress(u, np.sin(u), init=init, penalty=penalty, **options)
        return fit.predictive(u, sigma=0.3)

    z = np.tanh(u[:, None] - [2, 2])
    G = np.column_stack([u[:, None] * (1 - z**2) * [1, 0.5], (1 - z**2) * [1, 0.5], z, u**0])
    P = 0.09 * np.linalg.inv(G.T @ G + 0.2 * np.diag([1] * 6 + [0]))
    assert_allclose(law(0.2).stderr ** 2, 0.09 + np.sum(G @ P * G, axis=1), 1e-10)
    with pytest.raises(jstat.FitError, match="undetermined"):
        law(0)
