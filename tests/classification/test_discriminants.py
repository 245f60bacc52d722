"""Discriminant analysis and error rates, against scikit-learn, SciPy and exact arithmetic."""

import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.metrics import confusion_matrix
from sklearn.naive_bayes import GaussianNB

import jstat
from jstat import Status, lda
from jstat.classification import confusion, qda

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
WINE, DIGITS = datasets.load_wine(return_X_y=True), datasets.load_digits(return_X_y=True)
SUBNORMAL = np.finfo(float).tiny  # XLA flushes what is below this to 0
BOTH = pytest.mark.parametrize("estimator", [lda, qda])


def exact_posteriors(X, labels, pooled, points):
    """Bayes' rule in 60 digits, on the floats as they are."""
    with mpmath.workdps(60):
        X, points = (np.vectorize(mpmath.mpf)(np.asarray(v, float)) for v in (X, points))
        groups = [X[labels == c] for c in np.unique(labels)]
        means = [rows.mean(axis=0) for rows in groups]
        sums = [(rows - mean).T @ (rows - mean) for rows, mean in zip(groups, means, strict=True)]
        densities = []
        for rows, mean, own in zip(groups, means, sums, strict=True):
            cov = mpmath.matrix((sum(sums) / len(X) if pooled else own / len(rows)).tolist())
            distances = np.sum((points - mean) @ (cov**-1).tolist() * (points - mean), axis=1)
            level = len(rows) / mpmath.sqrt(mpmath.det(cov))
            densities.append([level * mpmath.exp(-d / 2) for d in distances])
        return (densities / np.sum(densities, axis=0)).T.astype(float)


@pytest.mark.parametrize(("X", "labels"), [(IRIS, SPECIES), WINE])
def test_scores_and_posteriors_are_those_of_scikit_learn(X, labels):
    fit, centered = lda(X, labels), X - X.mean(axis=0)
    peer = LDA(solver="eigen").fit(centered, labels)
    assert_allclose(fit.decision_function(X), peer.decision_function(centered), atol=1e-9)
    assert_allclose(fit.predict_proba(X), LDA(solver="lsqr").fit(X, labels).predict_proba(X), 1e-7)
    assert_allclose(fit.coef, peer.coef_, 1e-9)
    assert_allclose(X @ fit.coef.T + fit.intercept, fit.decision_function(X), atol=1e-11)
    assert_allclose(fit.covariance, peer.covariance_, 1e-11)
    assert_allclose(fit.priors, peer.priors_, 1e-14)

    fit, peer = qda(X, labels), QDA(store_covariance=True).fit(X, labels)
    assert_allclose(fit.decision_function(X), peer._decision_function(X), atol=1e-9)
    assert_allclose(fit.predict_proba(X), peer.predict_proba(X), 1e-9)
    assert_allclose(fit.means, peer.means_, 1e-14)
    assert_allclose(fit.covariance, peer.covariance_, atol=1e-9)


def test_automatic_shrinkage_is_that_of_scikit_learn():
    for estimator, peer in (lda, LDA), (qda, QDA):
        expected = peer(solver="eigen", shrinkage="auto").fit(IRIS, SPECIES).predict_proba(IRIS)
        assert_allclose(estimator(IRIS, SPECIES, shrinkage="auto").predict_proba(IRIS), expected)


def test_full_shrinkage_is_naive_bayes():
    expected = GaussianNB(var_smoothing=0).fit(IRIS, SPECIES).predict_proba(IRIS)
    assert_allclose(qda(IRIS, SPECIES, shrinkage=1).predict_proba(IRIS), expected, 1e-10, SUBNORMAL)


def test_digits_needs_shrinkage_and_then_ignores_its_constant_columns():
    X, labels = DIGITS
    with pytest.raises(jstat.FitError, match=r"column 0, 32, 39 of X.*shrinkage"):
        lda(X, labels)
    varies = X.std(axis=0) > 0
    own = np.array([X[labels == c][:, varies].var(axis=0) for c in range(10)])
    pooled = np.bincount(labels) @ own / len(X)
    moved = X + 0.1 * ~varies * np.arange(len(X))[:, None]

    Z, fit = X[:, varies] / np.sqrt(pooled), lda(X + 0.1, labels, shrinkage=0.2)
    peer = LDA(solver="lsqr", shrinkage=0.2).fit(Z, labels)
    assert_allclose(fit.predict_proba(moved + 0.1), peer.predict_proba(Z), 1e-9)
    assert "column 0, 32, 39" in fit.summary()

    scores = []
    for c, target in enumerate(np.where(own > 0, own, pooled)):
        rows = X[labels == c][:, varies]
        cov = 0.8 * np.cov(rows.T, ddof=0) + 0.2 * np.diag(target)
        density = stats.multivariate_normal(rows.mean(axis=0), cov).logpdf(X[:, varies])
        scores.append(density + np.log(len(rows) / len(X)) + 61 / 2 * np.log(2 * np.pi))
    found = qda(X, labels, shrinkage=0.2).decision_function(moved)
    assert_allclose(found, np.transpose(scores), 1e-9, 1e-8)


@BOTH
def test_iris_has_three_errors_under_any_affine_map(estimator):
    fit = estimator(IRIS, SPECIES)
    assert np.sum(fit.predict(IRIS) != SPECIES) == 3
    X = (IRIS @ np.random.default_rng(0).normal(size=(4, 4)) + 50) * [1e-200, 1, 1e200, 1e9]
    assert_allclose(estimator(X, SPECIES).predict_proba(X), fit.predict_proba(IRIS), 1e-8)


def test_with_equal_priors_the_nearest_centroid_wins():
    X, labels = WINE
    means = np.array([X[labels == c].mean(axis=0) for c in range(3)])
    points, residuals = X[::-1] * 0.5 + X * 0.5, X - means[labels]
    gaps = points[:, None] - means
    distances = np.sum(gaps @ np.linalg.inv(residuals.T @ residuals / len(X)) * gaps, axis=2)
    fit = lda(X, labels, priors=[2, 2, 2])
    assert_array_equal(fit.predict(points), distances.argmin(axis=1))
    assert_allclose(fit.predict_proba(points), special.softmax(-distances / 2, axis=1), 1e-9)


@BOTH
@pytest.mark.parametrize(
    ("X", "tolerance"),
    [
        (IRIS + 1e11, 1e-11),
        (IRIS + 1e9 * (SPECIES == 0)[:, None], 1e-5),
        (IRIS @ (np.ones((4, 4)) + 1e-8 * np.eye(4)), 1e-5),
        ((IRIS + 1e4).astype(np.float32), 1e-4),
    ],
    ids=["shifted", "one remote class", "nearly collinear", "float32"],
)
def test_posteriors_keep_their_digits(estimator, X, tolerance):
    expected = exact_posteriors(X, SPECIES, estimator is lda, X[::5])
    assert_allclose(estimator(X, SPECIES).predict_proba(X)[::5], expected, atol=tolerance)


def test_failures_name_their_cause():
    with pytest.raises(jstat.FitError, match="class 1 is empty"):
        lda(IRIS, 2 * (SPECIES > 0), classes=3)
    with pytest.raises(jstat.FitError, match="column 3 of X"):
        lda(np.column_stack([IRIS[:, :3], IRIS[:, 0] + 0.1 * SPECIES]), SPECIES)
    with pytest.raises(jstat.FitError, match="class 2 is singular"):
        qda(IRIS, np.where(np.arange(150) < 146, SPECIES % 2, 2))
    with pytest.raises(jstat.FitError, match="class 2 is singular"):
        qda(IRIS, np.where(np.arange(150) < 148, SPECIES % 2, 2), shrinkage="auto")
    assert qda(IRIS, np.where(np.arange(150) < 145, SPECIES % 2, 2)).ok
    with pytest.raises(jstat.FitError, match="column 1 of X is too large"):
        lda(IRIS * [1, 1e307, 1, 1], SPECIES)
    for shrinkage in -0.1, 1.1, np.nan:
        assert lda(IRIS, SPECIES, shrinkage=shrinkage, check=False).status == Status.INVALID_INPUT
    with pytest.raises(jstat.FitError, match="priors"):
        lda(*WINE, priors=[1, 0, 1])
    for name, value in ("priors", [1, 1]), ("shrinkage", "best"), ("shrinkage", None):
        with pytest.raises(ValueError, match=name):
            lda(IRIS, SPECIES, **{name: value})


@BOTH
def test_a_column_that_gives_away_the_class_counts_when_shrunk(estimator):
    X = np.column_stack([IRIS[:, :3], 0.1 * SPECIES + 7])
    assert_array_equal(estimator(X, SPECIES, shrinkage=0.01).predict(X), SPECIES)


def exact_rows(mean, cov):
    """Four rows whose mean and covariance are exactly these."""
    return mean + np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) @ np.linalg.cholesky(cov).T


def linear_errors(fit):
    spread = np.sqrt(fit.coef @ fit.covariance @ fit.coef)
    return stats.norm.cdf(np.array([1, -1]) * fit.decision_function(fit.means) / spread)


def test_quadratic_against_linear_with_known_laws():
    means = np.array([[1.0, 3], [3, -1]])
    covs = np.array([[[100.0, 24], [24, 20]], [[40, -10], [-10, 80]]])
    X, labels = np.vstack([*map(exact_rows, means, covs)]), np.repeat([-1, 1], 4)
    options = {"freq_weights": np.repeat([125, 200], 4), "priors": [1, 1]}
    fit = lda(X, labels, **options)
    assert_allclose(-fit.coef, [-0.035228, 0.072174], atol=5e-7)
    spreads = np.sqrt(covs @ fit.coef @ fit.coef)
    exact = stats.norm.cdf(np.array([1, -1]) * fit.decision_function(means) / spreads)
    assert_allclose(exact, [0.2908, 0.4014], atol=5e-5)

    normal = stats.norm.ppf(stats.qmc.Sobol(2, seed=0).random(2**17))
    draws = np.vstack(means[:, None] + normal @ np.linalg.cholesky(covs).mT)
    truth = np.repeat([-1, 1], len(normal))
    assert_allclose(confusion(truth, fit.predict(draws)).errors, exact, atol=5e-4)
    for priors, errors in ([1, 1], [0.142, 0.362]), ([5, 8], [0.329, 0.219]):
        rule = qda(X, labels, **options | {"priors": priors})
        assert_allclose(confusion(truth, rule.predict(draws)).errors, errors, atol=1e-3)

    # With one covariance, and means two Mahalanobis units apart, each error is Φ(−1).
    apart = np.vstack([X[:4], X[:4] + 2 * np.linalg.cholesky(covs[0]) @ [0.6, 0.8]])
    assert_allclose(linear_errors(lda(apart, labels, **options)), 0.158655, atol=5e-7)


def test_confusion_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    labels, predicted = rng.choice([-3, 1, 8], 60), rng.choice([-3, 1, 5, 8], 60)
    found, counts = confusion(labels, predicted), confusion_matrix(labels, predicted)
    assert_array_equal(found.counts, counts)
    assert_array_equal(found.classes, [-3, 1, 5, 8])
    wrong = [predicted[labels == c] != c for c in (-3, 1, 8)] + [predicted != labels]
    errors = np.append(np.delete(found.errors, 2), found.error)
    assert_allclose(errors, [*map(np.mean, wrong)])
    stderr = np.append(np.delete(found.stderr, 2), found.error_stderr)
    assert_allclose(stderr, [stats.sem(each, ddof=0) for each in wrong])
    assert np.isnan(found.errors[2])
    assert_array_equal(jax.jit(lambda: confusion(labels, predicted).counts)(), counts)
    assert confusion(0 * labels, 0 * labels, classes=4).error == 0
    with pytest.raises(jstat.FitError, match="failed fit"):
        confusion(labels, np.where(predicted == 5, -(2**31), predicted))


def test_a_class_with_no_variance_has_its_derivative_under_any_shrinkage():
    x, labels = np.array([0.0, 0, 0, 4, 1, 2, 6]), np.arange(7) // 4
    weights, row = 1.0 * (np.arange(7) != 3), np.arange(7) == 3

    def slope(w):  # with one column, shrinkage changes nothing
        means = np.array([np.average(x, weights=w * (labels == k)) for k in range(2)])
        return (means[1] - means[0]) / np.average((x - means[labels]) ** 2, weights=w)

    found = jax.jit(jax.grad(lambda w: jstat.lda(x, labels, shrinkage=0.5, freq_weights=w).coef[0]))
    expected = (slope(weights + 1e-6 * row) - slope(weights - 1e-6 * row)) / 2e-6
    assert_allclose(found(weights)[3], expected, 1e-7)
    assert jstat.lda(x, np.where(row, -1, labels), freq_weights=weights).ok


def test_shrinkage_never_ignores_a_column_that_varies():
    x = np.float32(1e6 + np.array([0, 1, 2, 3, 4, 5]) / 2)
    fit = jstat.lda(x, [0, 0, 0, 1, 1, 1], shrinkage=0.5, check=False)
    assert fit.status == jstat.Status.RANK_DEFICIENT or np.isclose(fit.coef[0], 9)
