"""Support vector machines, against worked examples, scikit-learn and their own conditions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn import datasets
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import pairwise
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import jstat
from jstat import Status, kernels
from jstat.batch.chunks import largest_array
from jstat.classification import least_squares

FOUR, SIGNS = np.array([[1.0, 2], [2, 0], [3, 1], [2, 3]]), np.array([1, 1, -1, -1])
XOR = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]])
IRIS, SPECIES = datasets.load_iris(return_X_y=True)
X, y = IRIS[50:], np.where(SPECIES[50:] == 1, 1, -1)


def violation(fit, X, y, C, K=None):
    """The worst miss of a KKT condition, from the kernel's matrix or the slopes."""
    a = np.asarray(fit.dual_coef)
    excess = y * ((X @ np.asarray(fit.coef) if K is None else K @ a) + float(fit.intercept)) - 1
    assert np.all((a * y >= 0) & (a * y <= C))
    misses = [*-excess[a * y < C], *excess[a != 0], abs(a.sum()) / np.abs(a).sum()]
    if K is None:
        X = X - X.mean(axis=0)
        misses += [*np.abs(a @ X - fit.coef) / (np.abs(a) @ np.abs(X))]
    return max(misses)


def test_four_points_and_the_geometry_of_their_plane():
    fit = jstat.svm(FOUR, SIGNS, C=np.inf)
    for each in fit, least_squares(FOUR, SIGNS):
        assert_allclose([each.intercept, *each.coef], [11 / 3, -4 / 3, -2 / 3], 1e-12)
    assert_allclose([fit.margin, np.abs(fit.dual_coef).sum()], [3 / 20**0.5, 20 / 9], 1e-12)
    g, slopes, margin = map(np.asarray, (fit.decision_function(FOUR), fit.coef, fit.margin))
    assert_allclose(np.min(SIGNS * g * margin), margin, 1e-12)
    feet = FOUR - np.outer(g, slopes) * margin**2
    assert_allclose(fit.decision_function(feet), 0, atol=1e-14)
    assert_array_equal(fit.predict(FOUR), SIGNS)
    assert fit.predict(FOUR * np.nan)[0] == -(2**31)
    assert "1 against -1" in fit.summary()


def test_two_points_and_their_derivatives():
    @jax.jit
    def fitted(x, C):
        fit = jstat.svm(x, [0, 1], C=C)
        return jnp.stack([fit.coef[0], fit.intercept])

    both, x = jax.jit(jax.jacfwd(fitted, (0, 1))), np.array([-1.0, 1])
    for C in 0.1, 0.5, 3.0:
        assert_allclose(fitted(x, C), [min(2 * C, 1), 0], atol=1e-12)
    # With no free row, β = C (x₁ − x₀), and b is −β times their mean.
    assert_allclose(np.column_stack(both(x, 0.1)), [[-0.1, 0.1, 2], [-0.1, -0.1, 0]], atol=1e-12)
    assert_allclose(np.column_stack(both(x, np.inf)), [[0.5, -0.5, 0], [-0.5, -0.5, 0]], atol=1e-12)


def test_with_no_free_row_the_intercept_is_midway_and_a_weights_derivative_is_central():
    def slope(w):
        return jstat.svm(X, y, C=1e-3, freq_weights=w).coef[0]

    both, step = jax.jit(jax.value_and_grad(slope)), 1e-4 * (np.arange(100) == 3)
    central = (both(1 + step)[0] - both(1 - step)[0]) / 2e-4
    assert_allclose(both(np.ones(100))[1][3], central, 1e-7)
    rows, weights = np.random.default_rng(2).normal(size=(30, 2)), np.arange(30) >= 4
    fit = jstat.svm(rows, rows[:, 0] > 0, kernel=kernels.Polynomial(2, 0.9), freq_weights=weights)
    peer = SVC(kernel="poly", degree=2, gamma=0.9, coef0=1, tol=1e-9).fit(rows[4:], rows[4:, 0] > 0)
    assert_allclose(fit.intercept, peer.intercept_[0], 1e-5)


def test_float32_with_fewer_free_rows_than_columns():
    X, labels = datasets.load_breast_cancer(return_X_y=True)
    for columns in X, scale(X):
        for C in 10, 1000:
            fit = jstat.svm(columns.astype(np.float32), labels, C=C)
            a, signs = np.asarray(fit.dual_coef, float), 2 * labels - 1
            hinge = np.maximum(
                1 - signs * (columns @ np.asarray(fit.coef) + float(fit.intercept)), 0
            )
            primal = np.sum(np.square(fit.coef)) / 2 + C * hinge.sum()
            assert_allclose(primal, a @ signs - np.sum(np.square(fit.coef)) / 2, 1e-2)


def test_the_support_vectors_of_iris():
    fit = jstat.svm(X, y)
    assert_allclose(fit.coef, [0.5955, 0.9759, -2.0322, -2.0061], atol=1e-4)
    assert_allclose([fit.intercept, fit.objective], [6.781, 15.760], atol=1e-3)
    assert (np.sum(fit.support), np.sum(fit.predict(X) != y)) == (23, 1)
    hinge = np.maximum(1 - y * np.asarray(fit.decision_function(X)), 0)
    assert_allclose(fit.objective, np.sum(np.square(fit.coef)) / 2 + hinge.sum(), 1e-12)
    moved = np.where(np.asarray(fit.support)[:, None], X, X + 5 * y[:, None] * fit.coef)
    assert_allclose(jstat.svm(moved, y).coef, fit.coef, 1e-12)


AWKWARD = {
    "plain": lambda X: X,
    "scales": lambda X: X * [1e-3, 1, 30, 1e3],
    "ties": np.round,
    "copies": lambda X: X[np.arange(100) // 4],
    "collinear": lambda X: X[:, [0, 1, 2, 0]],
    "outlier": lambda X: X * np.where(np.arange(100) == 3, 1e3, 1)[:, None],
}


@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_data_are_solved_or_proved_inseparable(change):
    for seed, noise in enumerate([0, 0.1, 1, 10]):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 4))
        X, y = change(X), np.where(rng.normal(X[:, 0] + X[:, 1], noise) > seed / 3, 1, -1)
        for C in 1e-4, 1.0, 1e6:
            assert violation(jstat.svm(X, y, C=C), X, y, C) < 1e-9
        for C in 1.0, 1e4:
            fit = jstat.svm(X, y, C=C, kernel=kernels.Gaussian(1.0))
            K = np.exp(-np.sum((X[:, None] - X) ** 2, axis=2) / 2)
            assert violation(fit, X, y, C, K) < 1e-9
        Z = y[:, None] * np.column_stack([np.ones(100), X])
        hard = jstat.svm(X, y, C=np.inf, check=False)
        if optimize.linprog(np.zeros(5), -Z, -np.ones(100), bounds=(None, None)).success:
            assert violation(hard, X, y, np.inf) < 1e-9
            assert_allclose(np.abs(hard.dual_coef).sum(), hard.margin**-2, 1e-9)
        else:
            assert hard.status == Status.DEGENERATE


def test_exclusive_or():
    fit = jstat.svm(XOR, SIGNS, C=np.inf, kernel=kernels.Polynomial(2))
    assert_allclose(fit.dual_coef, SIGNS / 8, 1e-9)
    assert_allclose(fit.decision_function(FOUR), FOUR.prod(axis=1), 1e-8, 1e-8)
    fit = jstat.svm(XOR, SIGNS, C=np.inf, kernel=kernels.Gaussian(2**0.5))
    assert_allclose(fit.dual_coef, SIGNS / (1 - 1 / np.e) ** 2, 1e-9)
    for kernel, rows in (None, XOR), (kernels.Gaussian(1.0), XOR[[0, 1, 2, 0]]):
        with pytest.raises(jstat.FitError, match="not separable"):
            jstat.svm(rows, SIGNS, C=np.inf, kernel=kernel)


def test_two_rings_and_any_labels_are_separable_by_a_kernel():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 4))
    X *= (2 + y + rng.uniform(-0.3, 0.3, 100))[:, None] / np.linalg.norm(X, axis=1)[:, None]
    assert not jstat.svm(X, y, C=np.inf, check=False).ok
    assert jstat.svm(X**2, y, C=np.inf).ok
    for labels in y, rng.permutation(y):
        fit = jstat.svm(X, labels, C=np.inf, kernel=kernels.Gaussian(1.0))
        assert violation(fit, X, labels, np.inf, pairwise.rbf_kernel(X, gamma=0.5)) < 1e-9


@pytest.mark.parametrize(
    ("name", "linear"), [("iris", True), ("wine", False), ("digits", False)], ids=str
)
@pytest.mark.sweep
def test_several_classes_score_as_in_scikit_learn(name, linear):
    X, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, labels, p = scale(X), 3 * labels + 1, X.shape[1]
    fit = jstat.svm(X, labels, C=2.0, kernel=None if linear else kernels.Gaussian((p / 2) ** 0.5))
    peer = SVC(C=2, kernel="linear" if linear else "rbf", gamma=1 / p, tol=1e-9, break_ties=True)
    peer.fit(X, labels)  # libsvm keeps its kernel in float32
    assert_allclose(fit.decision_function(X), peer.decision_function(X), atol=1e-4)
    assert_array_equal(fit.predict(X), peer.predict(X))
    peer.set_params(decision_function_shape="ovo", break_ties=False)
    assert_allclose(fit.pairwise(X), -peer.decision_function(X), atol=1e-4)
    assert_array_equal(np.flatnonzero(fit.support), np.sort(peer.support_))


def test_working_sets_a_users_kernel_and_the_derivative_in_what_it_closes_over():
    @jax.jit
    def fitted(gamma):
        def fit(gamma):
            options = {"kernel": lambda x, z: jnp.exp(-gamma * jnp.sum((x - z) ** 2))}
            return jstat.svm(X, y, C=3.0, working_set=16, tolerance=1e-12, **options)

        return jax.jvp(fit, (gamma,), (1.0,))

    for gamma in 0.2, 1.5:  # the second has more free rows than one working set holds
        fit, slope = fitted(gamma)
        assert violation(fit, X, y, 3.0, pairwise.rbf_kernel(X, gamma=gamma)) < 1e-12
        assert (np.sum((fit.dual_coef != 0) & (abs(fit.dual_coef) < 3)) > 16) == (gamma > 1)
        up, down = (fitted(gamma + h)[0].intercept for h in (1e-5, -1e-5))
        assert_allclose(slope.intercept, (up - down) / 2e-5, 1e-6)
    crowded, slope = fitted(20.0)
    assert crowded.ok
    assert np.isnan(slope.intercept)


def test_more_columns_than_rows():
    X = np.random.default_rng(0).normal(5, 1, (20, 300))
    assert violation(jstat.svm(X, y[40:60], C=np.inf), X, y[40:60], np.inf) < 1e-9


def test_large_fits_and_their_gradients_keep_no_matrix_of_all_the_rows():
    def total(X, labels):  # such a matrix would take 20 GB
        return jstat.svm(X, labels, classes=2, kernel=kernels.Gaussian(3.0)).objective

    traced = jax.jit(jax.grad(total)).trace(np.ones((50_000, 20)), np.ones(50_000))
    assert largest_array(traced.jaxpr.jaxpr) < 400e6


def test_least_squares_is_a_ridge_on_signs_or_points_as_the_discriminant_does():
    peer = RidgeClassifier(0.3).fit(IRIS, SPECIES)
    for kernel in None, kernels.Polynomial(1):  # the free intercept absorbs that kernel's offset
        fit = least_squares(IRIS, SPECIES, 0.3, kernel=kernel)
        assert_allclose(fit.decision_function(IRIS), peer.decision_function(IRIS), atol=1e-10)
    fisher = np.linalg.solve(np.cov(X[:50].T) + np.cov(X[50:].T), y @ X)
    ratio = np.asarray(least_squares(X, y).coef) / fisher
    assert ratio[0] > 0
    assert_allclose(ratio, ratio[0], 1e-11)
    with pytest.raises(jstat.FitError, match="column 3 of X"):
        least_squares(X[:, [0, 1, 2, 0]], y)


def test_the_least_squares_svm_meets_its_conditions():
    fit = least_squares(X, y, 0.3, kernel=kernels.Gaussian(1.0))
    a, K = np.asarray(fit.dual_coef), pairwise.rbf_kernel(X, gamma=0.5)
    assert abs(a.sum()) < 1e-12
    assert_allclose(y - K @ a - fit.intercept, 0.3 * a, atol=1e-12)
    for penalty, cause in (0.0, "must be positive"), (1e-15, "lost in its rounding"):
        with pytest.raises(jstat.FitError, match=cause):
            least_squares(X.round(), y, penalty, kernel=kernels.Gaussian(1.0))


def test_cross_validation_counts_wrong_labels():
    def machine(X, labels, C, freq_weights):
        return jstat.svm(X, labels, C=C, classes=3, freq_weights=freq_weights)

    folds = np.arange(150) % 2
    found = jstat.selection.cross_validate(machine, IRIS, SPECIES, candidates=[0.05], labels=folds)
    for k in range(2):
        peer = SVC(C=0.05, kernel="linear").fit(IRIS[folds != k], SPECIES[folds != k])
        assert_allclose(found.scores[0, k], 1 - peer.score(IRIS[folds == k], SPECIES[folds == k]))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"C": 0}, jstat.FitError, "C must be positive"),
        ({"tolerance": -1}, jstat.FitError, "tolerance must be"),
        ({"labels": np.ones(100)}, jstat.FitError, "class 0 is empty"),
        ({"labels": np.arange(100) % 3, "classes": 2}, jstat.FitError, "more distinct values"),
        ({"labels": y * 2**30}, jstat.FitError, "must be integers below"),
        ({"labels": np.where(y > 0, np.nan, 0)}, jstat.FitError, "labels holds NaN"),
        ({"X": X * np.inf}, jstat.FitError, "X holds NaN"),
        ({"kernel": kernels.Gaussian(0.0)}, jstat.FitError, "length must be positive"),
        ({"kernel": kernels.Gaussian(1.0), "C": 1e15, "X": X.round()}, jstat.FitError, "lower C"),
        ({"labels": X[:, 0]}, ValueError, "must be integers"),
        ({"labels": ["a"] * 100}, ValueError, "factorize"),
        ({"classes": 1}, ValueError, "2 or more"),
    ],
)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        jstat.svm(**{"X": X, "labels": y} | changes)


def test_traced_labels_need_their_number():
    with pytest.raises(ValueError, match="must be given, as classes"):
        jax.jit(jstat.svm)(X, y)
