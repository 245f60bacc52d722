"""Logistic regression, binary and multinomial, against statsmodels and scikit-learn."""

import jax
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import jstat
from jstat import Status
from jstat.classification import multinomial

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
GRADES, PASSED = map(
    np.asarray, (sm.datasets.spector.load().exog, sm.datasets.spector.load().endog)
)
DESIGN = sm.add_constant(GRADES)


def peer(X, labels, penalty):
    return LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-13).fit(X, labels)


def overlapping(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 4))
    return X, np.argmax(X[:, :3] + rng.gumbel(size=(150, 3)), axis=1)


def test_inference_is_that_of_statsmodels():
    data = sm.datasets.anes96.load()
    X, labels = np.asarray(data.exog), np.asarray(data.endog)
    fit, oracle = multinomial(X, labels), sm.MNLogit(labels, sm.add_constant(X)).fit(disp=0)
    assert_allclose(fit.params, oracle.params.T, 1e-9)
    assert_allclose(fit.stderr, oracle.bse.T, 1e-7)
    assert_allclose(fit.pvalues, oracle.pvalues.T, 1e-5)
    assert_allclose(fit.cov, oracle.cov_params(), 1e-6, 1e-10)
    assert_allclose([fit.loglik, fit.aic, fit.bic], [oracle.llf, oracle.aic, oracle.bic], 1e-12)
    assert_allclose(fit.predict_proba(X), oracle.predict(), 1e-9)
    assert fit.df_resid == oracle.df_resid
    assert "class 6: x4" in fit.summary()


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_digits])
def test_a_penalized_fit_is_that_of_scikit_learn(load):
    X, labels = load(return_X_y=True)
    with threadpool_limits(1):  # on a busy machine, LAPACK's threads spin for many seconds
        fit, oracle = multinomial(X, labels, 2.0), peer(X, labels, 2.0)
    scores = oracle.decision_function(X)
    assert_allclose(fit.decision_function(X), scores - scores[:, :1], atol=1e-7)
    assert_allclose(fit.predict_proba(X), oracle.predict_proba(X), atol=1e-8)
    assert_allclose(fit.coef, oracle.coef_[1:] - oracle.coef_[0], atol=1e-8)
    assert_array_equal(fit.predict(X), oracle.predict(X))
    assert "penalty 2.000" in fit.summary()


def test_nested_fits_can_be_compared():
    X, labels = overlapping()
    full, part = (sm.MNLogit(labels, sm.add_constant(v)).fit(disp=0) for v in (X, X[:, 1]))
    fits = multinomial(X, labels), multinomial(X[:, 1], labels)
    found = jstat.inference.likelihood_ratio_test(*fits)
    assert_allclose([found.statistic, found.df], [2 * (full.llf - part.llf), 6])


def test_the_derivatives_of_a_penalized_fit():
    def chance(penalty, X=IRIS):
        return multinomial(X, SPECIES, penalty).predict_proba(IRIS)[70, 1]

    direction, h = np.random.default_rng(0).normal(size=IRIS.shape), 1e-5
    ends = [chance(2 + step, IRIS + step * direction) for step in (-h, h)]
    in_penalty, in_X = jax.jit(jax.grad(chance, (0, 1)))(2.0, IRIS)
    assert_allclose(in_penalty + np.vdot(in_X, direction), (ends[1] - ends[0]) / (2 * h), 1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_separation_is_flagged_exactly_when_a_linear_program_finds_it(dtype):
    rng, units = np.random.default_rng(0), np.eye(3)
    labels = np.arange(12) % 3
    X = rng.integers(3, size=(200, 12, 2)) + rng.integers(3, size=(200, 1, 2)) * units[labels, 1:]

    def separated(X):
        gaps = (units[labels, None] - units)[:, :, 1:, None] * sm.add_constant(X)[:, None, None]
        gaps = gaps.reshape(36, 6)
        return optimize.linprog(-gaps.sum(axis=0), -gaps, np.zeros(36), bounds=(-1, 1)).fun < -1e-6

    expected = np.where([*map(separated, X)], Status.SEPARATED, Status.OK)
    assert 40 < np.count_nonzero(expected) < 160
    fits = jax.vmap(lambda X: multinomial(X, labels))(X.astype(dtype))
    assert_array_equal(fits.status, expected)


def test_failures_name_their_cause():
    for penalty in None, 0.0:
        with pytest.raises(jstat.FitError, match="no maximum"):
            multinomial(IRIS, SPECIES, penalty)
    X, labels = overlapping()
    assert multinomial(X, labels, max_steps=2, check=False).status == Status.NOT_CONVERGED
    assert multinomial(X, labels, -1.0, check=False).status == Status.INVALID_INPUT
    X[:, 2] = X[:, 0] - 3 * X[:, 1] + 1
    with pytest.raises(jstat.FitError, match="column 2 of X"):
        multinomial(X, labels)
    assert_allclose(
        multinomial(X, labels, 1.0).predict_proba(X), peer(X, labels, 1).predict_proba(X)
    )


def test_shifts_near_collinearity_and_an_outlier_cost_no_digits():
    X, labels = overlapping()
    X = np.round(X * 64) / 64
    fit = multinomial(X, labels)
    for moved in X + 2.0**36, X @ (np.ones((4, 4)) + 2.0**-20 * np.eye(4)):
        assert_allclose(multinomial(moved, labels).predict_proba(moved), fit.predict_proba(X), 1e-7)
    X[0], labels[0] = [0, 1e7, 0, 0], 1
    oracle = sm.MNLogit(labels[1:], sm.add_constant(X[1:])).fit(disp=0)
    fit = multinomial(X, labels)
    assert_allclose([fit.params, fit.stderr], [oracle.params.T, oracle.bse.T], 1e-6)


def test_the_spector_data_by_every_route():
    params = [-13.021347, 2.826113, 0.095158, 2.378688]
    stderr = [4.931324, 1.262941, 0.141554, 1.064564]
    binary = jstat.glm(GRADES, PASSED, family="binomial")
    other = multinomial(DESIGN, 2 * PASSED - 1, intercept=False, optimizer=optax.lbfgs())
    for fit in binary, other:
        assert_allclose([np.ravel(fit.params), np.ravel(fit.stderr)], [params, stderr], atol=5e-7)
        assert_allclose(fit.loglik, -12.889634, atol=5e-7)
    assert_allclose(np.sum(binary.predict(GRADES)), PASSED.sum(), 1e-12)
    assert_array_equal(other.predict(DESIGN), np.sign(DESIGN @ params))

    def law(theta):
        return jstat.dist.Bernoulli(logits=DESIGN @ theta)

    assert_allclose(np.linalg.inv(jstat.fisher_information(law, binary.params)), binary.cov, 1e-7)

    def loss(theta):
        return -law(theta).log_prob(PASSED).sum()

    @jax.jit
    def advance(theta, state):
        value, grad = jax.value_and_grad(loss)(theta)
        return newton.update(grad, state, theta, value=value, value_fn=loss)

    newton, theta, lengths = jstat.optim.newton(), np.zeros(4), []
    state = newton.init(theta)
    for _ in range(6):
        step, state = advance(theta, state)
        theta, lengths = theta + np.asarray(step), [*lengths, float(f"{np.linalg.norm(step):.2g}")]
    assert lengths == [8.3, 3.6, 1.4, 0.19, 2.7e-3, 5.5e-7]


def test_one_binary_feature_gives_the_log_odds_ratio():
    fit = multinomial([0, 0, 1, 1], [1, 0, 1, 0], freq_weights=[3, 7, 8, 2])
    assert_allclose(fit.params, np.log([[3 / 7, 28 / 3]]), 1e-12)
    assert_allclose(fit.stderr[0, 1], np.sqrt(1 / 3 + 1 / 7 + 1 / 8 + 1 / 2), 1e-8)


def test_for_gaussian_classes_the_slopes_tend_to_the_discriminant():
    rng, root, gap = np.random.default_rng(0), np.array([[1, 0.5], [0, 2]]), np.array([1.0, -1])
    labels = rng.integers(2, size=200_000)
    fit = multinomial(rng.normal(size=(len(labels), 2)) @ root + np.outer(labels, gap), labels)
    assert np.all(np.abs(fit.coef - np.linalg.solve(root.T @ root, gap)) < 3 * fit.stderr[:, 1:])
    assert np.all(fit.stderr < 0.01)


def test_penalized_binary_fits_meet_their_conditions():
    def score(params, labels=PASSED):
        return DESIGN.T @ (labels - special.expit(DESIGN @ params))

    def lasso(penalty, labels=PASSED, l1_ratio=1.0):
        return jstat.lasso(GRADES, labels, penalty, family="binomial", l1_ratio=l1_ratio).params

    for labels in PASSED, 1.0 * (GRADES[:, 0] > 3):  # the second are separated
        oracle = peer(GRADES, labels, 3)
        for params in lasso(3 / 32, labels, 0.0), multinomial(GRADES, labels, 3).params[0]:
            assert_allclose(score(params, labels), [0, *3 * params[1:]], atol=1e-8)
            assert_allclose(params, [*oracle.intercept_, *oracle.coef_[0]], 1e-7)

    params = np.asarray(lasso(0.06))
    assert_allclose(score(params)[params != 0] / 32, 0.06 * (params > 0)[params != 0], atol=1e-9)
    assert np.all(np.abs(score(params)) / 32 <= 0.06 + 1e-9)
    most = np.abs(GRADES.T @ (PASSED - PASSED.mean())).max() / 32
    assert not np.any(lasso(most * (1 + 1e-9))[1:])
    assert np.any(lasso(most * (1 - 1e-6))[1:])
