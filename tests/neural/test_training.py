"""Training, against scikit-learn and against the linear fits that it must reach."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.linear_model import Lasso, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

import jstat
from jstat import Status, neural
from jstat.neural import FeedForward, RadialBasis

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X = RNG.normal(size=(50, 3))
Y = X @ [1, -2, 0] + np.sin(2 * X[:, 0]) + RNG.normal(1, 0.5, 50)
LINEAR = {"network": FeedForward(()), "standardize": False, "key": KEY}
SMALL = {"network": FeedForward(4), "key": KEY, "epochs": 20}


def flat(tree):
    return np.asarray(ravel_pytree(tree)[0])


def layers(peer):
    return [(w.copy(), b.copy()) for w, b in zip(peer.coefs_, peer.intercepts_, strict=True)]


def fitted(peer, X, y):
    with warnings.catch_warnings(action="ignore"):
        return peer.fit(X, y)


def descent(rate):
    return optax.sgd(jnp.array(rate))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_gradient_descent_follows_scikit_learns_step_for_step(classes):
    kind, train = (MLPClassifier, neural.classify) if classes else (MLPRegressor, neural.regress)
    y = np.argsort(np.argsort(Y)) * classes // 50 * 10 + 3 if classes else Y
    peer = kind(hidden_layer_sizes=(5, 4), solver="sgd", momentum=0, alpha=0.3, random_state=0)
    peer.set_params(learning_rate_init=0.05, max_iter=30, warm_start=True, n_iter_no_change=99)
    init = layers(fitted(peer, X, y))
    options = {"penalty": 0.3, "unpenalized": "shifts", "standardize": False, "epochs": 30}
    fit = train(
        X, y, network=FeedForward((5, 4), "relu"), init=init, optimizer=descent(0.05), **options
    )
    assert_allclose(flat(fit.params), flat(layers(fitted(peer, X, y))), 1e-10)
    assert_allclose(fit.history / 50, peer.loss_curve_[30:], 1e-10)
    assert_allclose(fit.predict(X), peer.predict(X), 1e-10)
    if classes:
        assert_allclose(fit.predict_proba(X), peer.predict_proba(X), 1e-10)
    assert fit.used_budget
    assert "used its budget" in fit.summary()


@pytest.mark.parametrize("name", ["iris", "wine", "digits"])
def test_the_default_classifier_is_as_accurate_as_scikit_learns(name):
    X, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    Z = StandardScaler().fit(X[::2]).transform(X)
    peer = fitted(MLPClassifier(32, random_state=0, max_iter=500), Z[::2], labels[::2])
    fit = neural.classify(X[::2], labels[::2], key=KEY)
    errors = np.sum(np.asarray(fit.predict(X[1::2])) != labels[1::2])
    assert errors <= np.sum(peer.predict(Z[1::2]) != labels[1::2]) + 1


def test_the_default_regression_neither_overfits_noise_nor_flattens_a_signal():
    X, y = datasets.load_diabetes(return_X_y=True)
    for target, share in ((y, 1.05), (np.sin(40 * X[:, 0]) + 400 * X[:, 2] ** 2, 0.25)):
        fits = neural.regress(X[::2], target[::2], key=KEY), Ridge(0.01).fit(X[::2], target[::2])
        ours, linear = (np.mean((fit.predict(X[1::2]) - target[1::2]) ** 2) for fit in fits)
        assert ours < share * linear


def test_a_linear_network_reaches_least_squares_or_diverges():
    S = np.column_stack([X, np.ones(50)])
    limit = 2 / np.linalg.eigvalsh(S.T @ S / 50)[-1]
    fit = neural.regress(X, Y, penalty=0, optimizer=descent(0.95 * limit), **LINEAR)
    assert_allclose(flat(fit.params), np.linalg.lstsq(S, Y)[0], 1e-10)
    assert not fit.used_budget
    for factor in (1.02, 50):  # the first stays finite
        with pytest.raises(jstat.FitError, match=r"diverged.*learning rate"):
            neural.regress(X, Y, penalty=0, optimizer=descent(factor * limit), **LINEAR)
    fit, peer = (
        neural.regress(X, Y, penalty=9, optimizer=descent(0.5), **LINEAR),
        Ridge(9).fit(X, Y),
    )
    assert_allclose(flat(fit.params), [*peer.coef_, peer.intercept_], 1e-10)


@pytest.mark.parametrize("optimizer", [descent(0.5), None])
def test_the_l1_penalty_gives_the_lasso_with_its_zeros(optimizer):
    fit = neural.regress(X, Y, penalty=0, l1_penalty=10, optimizer=optimizer, **LINEAR)
    peer = Lasso(10 / 50, tol=1e-14).fit(X, Y)
    assert_allclose(flat(fit.params), [*peer.coef_, peer.intercept_], 1e-8)
    assert fit.params[0][0][2] == 0


def test_weight_decay_against_overfitting(compilations):
    u = np.linspace(-3, 3, 30)
    samples = np.random.default_rng(0).normal(np.sin(u), 0.3, (3, 30))

    def train(y, penalty):
        options = {"standardize": False, "optimizer": optax.lbfgs(), "epochs": 1500, "key": KEY}
        return neural.regress(u, y, network=FeedForward(20), penalty=penalty, **options)

    def rms(fits, targets):
        return np.median(
            np.sqrt(np.mean(([np.asarray(f.predict(u)) for f in fits] - targets) ** 2, 1))
        )

    fits = [[train(y, penalty) for y in samples] for penalty in (1e-6, 0.01, 1, 100)]
    assert np.all(np.diff([rms(each, samples) for each in fits]) > 0)
    assert list(np.sign(np.diff([rms(each, np.sin(u)) for each in fits]))) == [-1, 1, 1]
    compilations.clear()
    assert_allclose(train(samples[0], 1e4).predict(u), samples[0].mean(), atol=1e-8)
    assert not compilations

    (B, b), (C, c) = jax.tree.map(np.asarray, fits[2][0].params)
    z = np.tanh(u[:, None] * B + b)
    e, slope = samples[0] - z @ C - c, C * (1 - z**2)
    assert_allclose([(e * u) @ slope, e @ slope, e @ z], [B[0], b, C], atol=1e-6)
    assert_allclose(e.sum(), 0, atol=1e-6)


def test_mini_batches_use_each_row_once_in_an_epoch():
    weights = RNG.uniform(0.5, 2, 50)
    options = {"penalty": 2, "batch_size": 8, "freq_weights": weights, **LINEAR}

    def train(rate):
        return neural.regress(X, Y, optimizer=optax.sgd(lambda k: rate / (1 + k / 20)), **options)

    still, peer = train(jnp.array(0.0)), Ridge(2).fit(X, Y, weights)
    assert_allclose(still.history, still.cost, 1e-12)
    assert_allclose(flat(train(jnp.array(0.2)).params), [*peer.coef_, peer.intercept_], atol=2e-3)


def test_early_stopping_keeps_the_weights_that_predict_best():
    held, options = (
        np.arange(50) % 3 == 0,
        {"penalty": 0, "optimizer": optax.adam(0.03), "key": KEY},
    )
    fit = neural.regress(X, Y, held_out=held, epochs=300, **options)
    assert 0 < fit.epoch == np.argmin(fit.held_out_loss) < 300
    assert not fit.used_budget
    short = neural.regress(X[~held], Y[~held], epochs=int(fit.epoch), **options)
    assert_allclose(flat(fit.params), flat(short.params), 1e-6)
    loss = np.mean((short.predict(X[held]) - Y[held]) ** 2) / 2 / np.var(Y[~held])
    assert_allclose(np.min(fit.held_out_loss), loss, 1e-6)


def test_restarts_differ_but_share_their_penalty_and_bad_fractions_fail():
    def train(key, fraction):
        return neural.regress(X, Y, **SMALL | {"key": key}, held_out=fraction)

    keys = jax.random.split(KEY, 4)
    fits = jax.vmap(lambda key: neural.regress(X, Y, **SMALL | {"key": key}))(keys)
    assert len(set(np.asarray(fits.cost))) == 4
    assert_array_equal(fits.penalty, fits.penalty[0])
    assert "40 training rows" in train(KEY, 0.2).summary()
    for fraction in (0, 1, np.nan):
        with pytest.raises(jstat.FitError, match="both sides"):
            train(KEY, fraction)


def test_several_outputs_constant_columns_and_a_warm_start():
    X2, Y2 = (
        np.column_stack([X * [1e-9, 1, 1e9], np.full(50, 0.1)]),
        np.c_[Y, 1e6 * X[:, 1], 0 * Y + 3],
    )
    for network in (FeedForward(4), RadialBasis(6)):
        fit = neural.regress(X2, Y2, **SMALL | {"network": network})
        expected = np.asarray(fit.predict(X2))
        assert_allclose(expected[:, 2], 3, 1e-15)
        assert_allclose(fit.predict(X2 + np.array([0, 0, 0, 5])), expected, 1e-15)
        again = neural.regress(X2, Y2, network=network, init=fit.params, epochs=0, penalty=1)
        assert_allclose(again.predict(X2), expected, 1e-10)
        assert_allclose(network(fit.params, X2), expected, 1e-10)


def test_derivatives_pass_through_batches_early_stopping_and_what_functions_close_over():
    def prediction(v):
        network = FeedForward(3, lambda x: jnp.tanh(v[0] * x))
        options = {
            "optimizer": optax.sgd(v[1] / 10),
            "l1_penalty": v[2],
            "penalty": 0.1,
            "key": KEY,
        }
        fit = neural.regress(
            X, Y, network=network, epochs=5, batch_size=16, held_out=0.2, **options
        )
        return fit.predict(X[:1])[0]

    both, v = jax.jit(jax.value_and_grad(prediction)), np.ones(3)
    differences = [(both(v + h)[0] - both(v - h)[0]) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(both(v)[1], differences, 1e-6)


def test_a_line_search_refuses_to_be_differentiated():
    def cost(penalty):
        return neural.regress(X, Y, penalty=penalty, optimizer=optax.lbfgs(), **SMALL).cost

    with pytest.raises(ValueError, match="searches along a line"):
        jax.eval_shape(jax.jacfwd(cost), 1.0)


@pytest.mark.parametrize(
    "option",
    [
        {"key": None},
        {"network": (3, 3)},
        {"epochs": -1},
        {"batch_size": 0},
        {"optimizer": "adam"},
        {"unpenalized": "biases"},
        {"held_out": np.arange(50)},
        {"init": [(np.ones((4, 3)), np.ones(4)), (np.ones(4), 0)]},
        {"mask": True},
        {"penalty": [1, 2]},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        neural.regress(X, Y, **SMALL | option)


def test_missing_data_fail():
    for name, data in (
        ("X", (np.where(X > 2, np.nan, X), Y)),
        ("y", (X, np.where(Y > 2, np.inf, Y))),
    ):
        with pytest.raises(jstat.FitError, match=f"^{name} holds NaN") as error:
            neural.regress(*data, **SMALL)
        assert error.value.status == Status.NON_FINITE
