import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, Ridge

from jstat import FitError, bayes

S, Y = np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([1.0, 2, 2])
P, MU, R = np.array([[2, 0.5], [0.5, 1]]), np.array([0.3, -1]), 0.5 ** abs(S[:, 1] - S[:, 1:])


def fit(X=S, y=Y, noise=R, mean=MU, **prior):
    """Most tests share this one program."""
    return bayes.linear(X, y, noise=noise, prior_mean=mean, intercept=False, **prior)


def dense(X, y, noise, mean, cov):
    """The covariance form."""
    total = X @ cov @ X.T + noise
    gain = cov @ X.T @ linalg.inv(total)
    evidence = stats.multivariate_normal(X @ mean, total).logpdf(y)
    return np.hstack([mean + gain @ (y - X @ mean), (cov - gain @ X @ cov).ravel(), evidence])


def flat(found):
    return np.hstack([found.params, np.ravel(found.cov), found.log_evidence])


def test_a_line_through_three_points():
    expected = [0.8, 0.6, 6 / 15, -3 / 15, -3 / 15, 4 / 15, -4.810841]
    assert_allclose(flat(fit(noise=np.eye(3), mean=0 * MU, prior_cov=np.eye(2))), expected, 1e-7)


@pytest.mark.parametrize("cov", [P, np.outer([1, 2], [1, 2]), np.diag([0.0, 3])])
def test_the_covariance_form_with_a_prior_of_any_rank(cov):
    assert_allclose(flat(fit(prior_cov=cov)), dense(S, Y, R, MU, cov), 1e-12, 1e-15)


def test_a_precision_gives_the_same_and_a_flat_one_gives_gls():
    assert_allclose(flat(fit(prior_precision=linalg.inv(P))), dense(S, Y, R, MU, P))
    J = S.T @ linalg.inv(R) @ S
    for Q in (np.zeros((2, 2)), np.outer([1.0, -1], [1, -1])):
        found = fit(prior_precision=Q)
        assert_allclose(found.cov, linalg.inv(J + Q))
        assert_allclose(found.params, linalg.solve(J + Q, S.T @ linalg.solve(R, Y) + Q @ MU))
    with pytest.raises(FitError, match="column 1 of X is constant or"):
        fit(S[:, [0, 0]], prior_precision=np.zeros((2, 2)))


def test_a_model_from_moments_agrees_with_conditioning():
    root = np.random.default_rng(0).normal(size=(5, 8))
    cov, mean = root @ root.T, np.arange(5.0)
    X = cov[2:, :2] @ linalg.inv(cov[:2, :2])
    noise, offset = cov[2:, 2:] - X @ cov[:2, 2:], mean[2:] - X @ mean[:2]
    found = fit(X, Y - offset, noise, mean[:2], prior_cov=cov[:2, :2])
    assert_allclose(flat(found), flat(bayes.condition(mean, cov, Y)))


def test_predictions_and_the_moments_of_the_residuals():
    found, X = fit(prior_cov=P), S + 1
    cov = np.asarray(found.cov)
    assert_allclose(found.predict_cov(X), X @ cov @ X.T)
    assert_allclose(found.predict_variance(X), np.diag(X @ cov @ X.T))
    spread = np.sqrt(np.diag(X @ cov @ X.T) + 0.3)
    ends = stats.norm.interval(0.9, np.asarray(found.predict(X)), spread)
    assert_allclose(found.prediction_interval(X, 0.9, noise=0.3), np.transpose(ends))
    gain = np.transpose([fit(y=y, mean=0 * MU, prior_cov=P).params for y in np.eye(3)])
    total, left = S @ P @ S.T + R, np.eye(3) - S @ gain
    assert_allclose(left @ total @ left.T, R @ linalg.inv(total) @ R)
    assert_allclose(left @ total @ gain.T, S @ cov, atol=1e-14)


def test_fewer_rows_than_columns():
    found = bayes.linear([[1, 0]], [3], noise=1, prior_cov=1, intercept=False)
    assert_allclose(found.cov, np.diag([0.5, 1]))
    # One observation of the first coefficient: shrinkage wins for |θ| < √3.
    gain = float(found.params[0]) / 3
    error = lambda theta: ((gain - 1) * theta) ** 2 + gain**2  # noqa: E731
    assert_allclose([error(0), error(1), error(3**0.5)], [1 / 4, 1 / 2, 1])


def test_many_columns_with_almost_no_noise():
    rng = np.random.default_rng(0)
    X, y, mean = rng.normal(size=(5, 40)), rng.normal(size=5), np.zeros(40)
    for noise in (1.0, 1e-20):
        found = fit(X, y, noise, mean, prior_precision=np.ones(40))
        assert_allclose(flat(found), dense(X, y, noise * np.eye(5), mean, np.eye(40)), 0, 1e-7)
    X[:, 2] = X[:, 0] - X[:, 1]
    with pytest.raises(FitError, match="column 2 of X"):
        fit(X, y, 1.0, mean, prior_precision=1.0 * (np.arange(40) > 2))


def test_three_instruments_at_once_in_turn_and_fused():
    y, noise, none = np.array([101.2, 100.6, 102]), np.array([1, 0.25, 4]), np.zeros((3, 0))
    prior, only = {"prior_mean": 100, "prior_cov": [6.25]}, np.eye(3)
    each = [bayes.linear(none, y, noise=noise, freq_weights=w, **prior) for w in [*only, 1 + 0 * y]]
    whole, turn, evidence = each.pop(), each[2], float(each[2].log_evidence)
    for weights in only[:2]:
        turn = bayes.linear(none, y, noise=noise, freq_weights=weights, prior=turn)
        evidence += float(turn.log_evidence)
    means, covs = np.ravel([v.params for v in each]), np.ravel([v.cov for v in each])
    for found in (whole, turn, bayes.fuse(means, covs, **prior)):
        assert_allclose(np.append(found.params, found.stderr), [100.757856, 0.429934], atol=5e-7)
    assert_allclose(evidence, whole.log_evidence)
    plain = bayes.fuse(y, noise)
    assert_allclose(np.append(plain.params, plain.stderr), [100.780952, 0.436436], atol=5e-7)

    rng, gain = np.random.default_rng(0), float(whole.cov[0, 0]) / noise
    truth = rng.normal(0, 2.5, (100_000, 1))
    errors = rng.normal(truth, noise**0.5) @ gain - truth[:, 0]
    assert abs(np.mean(abs(errors) < 2 * float(whole.stderr[0])) - 0.9545) < 0.002

    # Four readings of variance 1 count as their mean with variance 1/4.
    repeated = bayes.linear(none, y, noise=1 + 0 * y, freq_weights=4 * only[1], **prior)
    assert_allclose(repeated.params, 100 + 4 * 0.6 / (4 + 1 / 6.25))
    assert_allclose(repeated.cov, each[1].cov)


def test_fusing_vectors_equals_pooling():
    fits = [fit(X, prior_cov=P) for X in (S, S**2 - 1)]
    means, covs = np.array([v.params for v in fits]), np.array([v.cov for v in fits])
    pooled = dense(np.vstack([S, S**2 - 1]), np.tile(Y, 2), linalg.block_diag(R, R), MU, P)
    found = bayes.fuse(means, covs, prior_mean=MU, prior_cov=P)
    assert_allclose(np.append(found.params, found.cov), pooled[:-1])
    with pytest.raises(FitError, match="less certain than the prior"):
        bayes.fuse(means, covs, prior_mean=MU, prior_cov=P / 100)
    with pytest.raises(FitError, match=r"covs\[1\] is not positive definite"):
        bayes.fuse(means, np.array([P, np.ones((2, 2))]), prior_mean=MU, prior_cov=P)


def test_radar_phase():
    k, rng = np.arange(1, 201), np.random.default_rng(0)
    X, theta = np.c_[np.sin(0.7 * k), np.cos(0.7 * k)], rng.uniform(0, 2 * np.pi, 20_000)
    errors = {}
    for sigma in (1, 8):
        cov = np.asarray(bayes.linear(X, k, noise=sigma**2, prior_cov=0.5, intercept=False).cov)
        x = rng.normal(np.sin(0.7 * k - theta[:, None]), sigma) @ X @ cov
        errors[sigma] = np.mean(np.angle(np.exp(-1j * theta) * (x[:, 0] - 1j * x[:, 1])) ** 2)
        if sigma == 1:
            assert_allclose(np.diag(cov), [0.009747, 0.009862], atol=5e-7)
    assert_allclose(errors[1], 0.0102, 0.03)
    assert errors[8] > 1.25 * 2 * 8**2 / 200


def test_empirical_bayes_on_the_diabetes_data():
    X, y = load_diabetes(return_X_y=True)
    y = y - y.mean()
    found = bayes.linear(X, y, intercept=False)
    noise, spread = float(found.noise), float(found.prior_variance)
    summary = [noise**0.5, spread**0.5, found.log_evidence]
    assert_allclose(summary, [54.151, 295.37, -2405.771], 2e-5)
    zeros = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(tol=1e-12, fit_intercept=False, **zeros).fit(X, y)
    assert_allclose([noise, spread], [1 / peer.alpha_, 1 / peer.lambda_], 1e-9)
    assert_allclose(found.cov, peer.sigma_, 1e-8)
    assert_allclose(found.params, Ridge(noise / spread, fit_intercept=False).fit(X, y).coef_)


def wide(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8, 10))
    return X, 5 + X @ rng.normal(size=10) + 2 * rng.normal(size=8)


def restricted(variances, X, y):
    """Minus the log evidence of the contrasts, as a flat intercept of density 1 makes it."""
    H = linalg.null_space(np.ones((1, len(y)))).T
    cov = variances[0] * np.eye(len(H)) + variances[1] * H @ X @ X.T @ H.T
    return np.log(len(y)) / 2 - stats.multivariate_normal(cov=cov).logpdf(H @ y)


def test_empirical_bayes_finds_the_global_maximum_on_a_boundary_too():
    kinds = set()
    for X, y in map(wide, range(8)):
        found = bayes.linear(X, y)
        best = np.array([found.noise, found.prior_variance])
        kinds.add(tuple(best == 0))
        assert found.at_bound == any(best == 0)
        assert_allclose(-float(found.log_evidence), restricted(best, X, y))
        for start in ([3.0, -3], [-3.0, 1]):
            peer = optimize.minimize(lambda v, *d: restricted(np.exp(v), *d), start, (X, y))
            assert -float(found.log_evidence) <= peer.fun + 1e-8
    assert len(kinds) == 3
    with pytest.raises(FitError, match="fitted exactly"):
        bayes.linear(X, 0 * y + 1)
    with pytest.raises(FitError, match="every column of X is constant"):
        bayes.linear(0 * X + 0.1, y)


def test_the_derivative_goes_through_the_fitted_variances():
    def read(X, y):
        found = bayes.linear(X, y)
        return found.params[1] + found.noise + found.prior_variance

    gradient, step = jax.jit(jax.grad(read)), 1e-5 * np.random.default_rng(0).normal(size=(8, 10))
    for X, y in map(wide, range(8)):
        difference = (float(read(X + step, y)) - float(read(X - step, y))) / 2
        assert_allclose(np.vdot(gradient(X, y), step), difference, 1e-5, 1e-13)  # some are 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_cov": P - np.eye(2)}, "prior_cov is not positive semi-definite"),
        ({"prior_precision": -P}, "prior_precision is not positive semi-definite"),
        ({"prior_cov": P, "noise": np.ones((3, 3))}, "noise is not positive definite"),
        ({"prior_cov": P, "prior_precision": P}, "not both"),
        ({"prior_cov": np.ones(3)}, r"have shape \(2,\)"),
        ({"prior_cov": P, "noise": MU}, "noise must have shape"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)
