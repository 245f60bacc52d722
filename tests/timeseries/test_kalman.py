"""The filter, smoother and likelihood, against the dense joint Gaussian and statsmodels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, stats
from statsmodels.tsa.statespace.initialization import Initialization

import jstat
from jstat import Status
from jstat.timeseries import StateSpace

N = 12


def joint(arrays, n, diffuse):
    """The mean, covariance and loadings on the diffuse states of all x, and then all y."""
    T, Z, Q, R = (
        np.broadcast_to(arrays[k], (n, *np.shape(arrays[k])[-2:]))
        for k in ("transition", "observation", "state_cov", "observation_cov")
    )
    p, m = Z.shape[1:]
    c = np.broadcast_to(arrays.get("state_intercept", 0), (n, m))
    d = np.broadcast_to(arrays.get("observation_intercept", 0), (n, p))
    proper = ~np.array(diffuse)
    paths = np.eye(n * m, dtype=np.result_type(T, float))
    for t in range(1, n):
        paths[t * m : (t + 1) * m] += T[t - 1] @ paths[(t - 1) * m : t * m]
    paths = np.vstack([paths, linalg.block_diag(*Z) @ paths])
    mean = paths @ np.append(arrays.get("initial_mean", np.zeros(m)), c[:-1])
    mean[n * m :] += d.ravel()
    first = arrays["initial_cov"] * np.outer(proper, proper)
    cov = paths @ linalg.block_diag(first, *Q[:-1]) @ paths.T
    cov[n * m :, n * m :] += linalg.block_diag(*R)
    return mean, cov, paths[:, :m][:, ~proper]


def dense(arrays, y, diffuse):
    """The log-likelihood and the states' means and covariances, by universal kriging."""
    n, m = len(y), len(diffuse)
    mean, cov, A = joint(arrays, n, diffuse)
    seen = np.flatnonzero(~np.isnan(y.ravel()))
    rows, d = n * m + seen, A.shape[1]
    system = np.block([[cov[np.ix_(rows, rows)], A[rows]], [A[rows].T, np.zeros((d, d))]])
    cross, gap = np.hstack([cov[:, rows], A]), np.append(y.ravel()[seen] - mean[rows], np.zeros(d))
    weights = np.linalg.solve(system, gap)
    loglik = -(len(seen) * np.log(2 * np.pi) + np.linalg.slogdet(system)[1] + gap @ weights) / 2
    mean, cov = mean + cross @ weights, cov - cross @ np.linalg.solve(system, cross.T)
    blocks = cov[: n * m, : n * m].reshape(n, m, n, m)[np.arange(n), :, np.arange(n)]
    return loglik, mean[: n * m].reshape(n, m), blocks


def general(seed=0, singular=False):
    """Three states and two observations, all varying in time, with gaps."""
    rng = np.random.default_rng(seed)
    Q, R, P = rng.normal(size=(N, 3, 3)), rng.normal(size=(N, 2, 2)), rng.normal(size=(3, 3))
    if singular:
        Q[..., 1:], R[..., 1:], R[::3], P[:] = 0, 0, 0, 0
    y = rng.normal(size=(N, 2))
    y[0, 0] = y[3] = y[6, 1] = y[-1, 0] = np.nan
    if singular:
        y[1, 1] = np.nan
    return {
        "transition": rng.normal(0, 0.6, (N, 3, 3)),
        "observation": rng.normal(size=(N, 2, 3)),
        "state_cov": Q @ Q.mT,
        "observation_cov": R @ R.mT,
        "state_intercept": rng.normal(size=(N, 3)),
        "observation_intercept": rng.normal(size=(N, 2)),
        "initial_mean": rng.normal(size=3),
        "initial_cov": P @ P.T,
    }, y


SOME = (True, False, True)


def run(arrays, y, **options):
    return jstat.kalman_filter(StateSpace(**arrays, diffuse=SOME), y, **options)


@pytest.mark.parametrize("singular", [False, True])
def test_filter_and_smoother_match_the_dense_joint_gaussian(singular):
    arrays, y = general(singular=singular)
    found = run(arrays, y)
    for ours, theirs in zip((found.loglik, *found.smooth()), dense(arrays, y, SOME), strict=True):
        assert_allclose(ours, theirs, 1e-8, 1e-9)
    found = jax.tree.map(np.asarray, found)
    for t in range(2, N):
        for shift, name in enumerate(("predicted", "filtered")):
            _, mean, cov = dense(arrays, np.where(np.c_[:N] < t + shift, y, np.nan), SOME)
            assert_allclose(getattr(found, f"{name}_mean")[t], mean[t], 1e-8, 1e-9)
            assert_allclose(getattr(found, f"{name}_cov")[t], cov[t], 1e-8, 1e-9)
        Z, seen = arrays["observation"][t], ~np.isnan(y[t])
        S = Z @ found.predicted_cov[t] @ Z.T + arrays["observation_cov"][t]
        v = y[t] - Z @ found.predicted_mean[t] - arrays["observation_intercept"][t]
        K = found.predicted_cov[t] @ Z.T @ np.linalg.pinv(S * np.outer(seen, seen))
        for name, value in {"innovation_cov": S, "innovations": v, "gains": K}.items():
            assert_allclose(getattr(found, name)[t], value, 1e-8, 1e-9)
    assert np.isinf(np.diag(found.predicted_cov[0])).tolist() == list(SOME)
    assert np.isnan(found.predicted_mean[0]).tolist() == list(SOME)


def test_derivatives_at_singular_covariances_and_unseen_diffuse_states_match_the_dense_ones():
    direction, h, t = general(1)[0], 1e-6, 8

    def ours(arrays, y):
        found = run(arrays, y)
        now = found.filtered_mean, found.filtered_cov, found.fitted, found.innovation_cov
        return found.loglik, *found.smooth(), *(v[t] for v in (*now, found.gains))

    def theirs(arrays, y, step):
        arrays = {k: v + step * h * direction[k] for k, v in arrays.items()}
        (mean, cov), now = (
            [v[t] for v in dense(arrays, np.where(np.c_[:N] < end, y, np.nan), SOME)[1:]]
            for end in (t, t + 1)
        )
        Z, R, d = (arrays[f"observation{k}"][t] for k in ("", "_cov", "_intercept"))
        S = Z @ cov @ Z.T + R
        return *dense(arrays, y, SOME), *now, Z @ mean + d, S, np.linalg.solve(S, Z @ cov).T

    late = general()
    late[0]["transition"][:4, :2, 2] = late[0]["observation"][:5, :, 2] = 0
    slopes = jax.jit(lambda arrays, y: jax.jvp(lambda v: ours(v, y), (arrays,), (direction,))[1])
    for data in (general(singular=True), late):
        nearby = (theirs(*data, step) for step in (-2, -1, 1, 2))
        for slope, *values in zip(slopes(*data), *nearby, strict=True):
            expected = np.tensordot([1, -8, 8, -1], values, 1) / (12 * h)
            assert_allclose(slope, expected, 0, 1e-6 * np.abs(expected).max())


def test_units_do_not_matter():
    arrays, y = general()
    x, u = np.array([1e-40, 1, 1e30]), np.array([1e25, 1e-20])
    factors = (
        x[:, None] / x,
        u[:, None] / x,
        np.outer(x, x),
        np.outer(u, u),
        x,
        u,
        x,
        np.outer(x, x),
    )
    scaled = run({k: arrays[k] * f for k, f in zip(arrays, factors, strict=True)}, y * u)
    found = run(arrays, y)
    assert_allclose(np.asarray(scaled.smooth().mean) / x, found.smooth().mean, 1e-10)
    assert_allclose(np.asarray(scaled.filtered_cov) / np.outer(x, x), found.filtered_cov, 1e-10)
    shift = np.log(x[list(SOME)]).sum() - np.sum(~np.isnan(y) * np.log(u))
    assert_allclose(scaled.loglik, float(found.loglik) + shift, 1e-12)


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"state_cov": [[1, 2, 1], [2, 1, 1], [1, 1, 1]]}, 4, "state_cov is not symmetric and"),
        ({"observation_cov": [[1, 0.5], [0, 1]]}, 4, "observation_cov is not"),
        ({"initial_cov": -1}, 4, "initial_cov is not"),
        ({"transition": np.nan}, 1, "transition holds NaN"),
        ({"y": np.inf}, 1, "y holds infinity"),
        ({"state_cov": 0, "observation_cov": 0}, 4, "innovation covariance is singular"),
        ({"observation": 0.3, "observation_cov": 0.7}, 4, "innovation covariance is singular"),
        ({"transition": np.eye(3), "observation": [[1, 1, 0], [2, 1, 0]]}, 3, "diffuse state 2"),
        ({"transition": 0.3, "observation": [[1, 1, 1], [2, 1, 2]]}, 3, "never determine"),
        ({"y": 1e200}, 7, "overflows"),
    ],
)
def test_faults_are_named(change, status, message):
    arrays, y = general()
    data = arrays | {"y": y}
    data |= {k: np.full(data[k].shape, v, float) for k, v in change.items()}
    with pytest.raises(jstat.FitError, match=message) as error:
        run({k: data[k] for k in arrays}, data["y"])
    assert error.value.status == Status(status)


def test_bad_shapes_are_named():
    level = StateSpace(1, 1, 1, 1, diffuse=True)
    for message, call in {
        "transition must have shape": lambda: StateSpace([1, 1], [1, 0], 1, 1),
        "observation must have shape": lambda: StateSpace(np.eye(2), [1, 0, 0], 1, 1),
        "initial_mean must have shape": lambda: StateSpace(1, 1, 1, 1, initial_mean=[1, 2]),
        "one length": lambda: StateSpace(1, 1, np.ones(4), np.ones(5)),
        "diffuse must be": lambda: StateSpace(np.eye(2), [1, 0], 1, 1, diffuse=[0, 1]),
        r"shape \(4,\)": lambda: StateSpace(1, 1, np.ones(4), 1).log_prob(np.ones(5)),
        "one series": lambda: jstat.kalman_filter(level, np.ones((5, 2))),
        "model must be": lambda: jstat.kalman_filter(None, [1]),
        "a length": lambda: level.mean,
        "varies in time": lambda: run(*general()).forecast(2),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def scalar(y, state_cov, observation_cov, dtype=float, **options):
    return jstat.kalman_filter(StateSpace(1, 1, state_cov, observation_cov, **options), dtype(y))


def test_a_diffuse_level_starts_at_the_first_observation_in_any_units():
    found = scalar(1e5 * np.array([1, 3, 2, 5, 4, 6]), 1e10, 1e10, np.array, diffuse=True)
    assert_allclose(np.asarray(found.filtered_mean)[0], 1e5, 1e-15)


def test_tiny_variances_and_the_golden_gain():
    found = scalar(np.zeros(30), 1e-10, 1e-10, np.array, initial_cov=1e-10)
    assert_allclose(np.ravel(found.gains)[[0, -1]], [0.5, (5**0.5 - 1) / 2], 1e-14)


def test_constant_coefficients_give_the_bayesian_regression():
    model = StateSpace(1, np.reshape([1, 2], (2, 1, 1)), 0, 1, initial_cov=1)
    found = jstat.kalman_filter(model, [2, 3])
    last = np.ravel(found.filtered_mean)[-1], np.ravel(found.filtered_cov)[-1], found.loglik
    evidence = stats.multivariate_normal(cov=[[2, 2], [2, 5]]).logpdf([2, 3])
    assert_allclose(last, [4 / 3, 1 / 6, evidence], 1e-14)


TREND = {"transition": np.array([[1, 1], [0, 1]]), "observation": np.array([[1, 0]])}


def test_float32_survives_a_vague_prior_or_says_that_it_cannot():
    y = np.random.default_rng(0).normal(size=N).cumsum().astype(np.float32)

    def trend(prior):
        return StateSpace(**TREND, state_cov=0.1, observation_cov=1, initial_cov=prior)

    found = jstat.kalman_filter(trend(1e8), y)
    assert found.filtered_cov.dtype == np.float32
    assert_allclose(np.asarray(found.filtered_cov)[0, 0, 0], 1, 1e-5)
    arrays = TREND | {"state_cov": 0.1 * np.eye(2), "observation_cov": [[1]], "initial_cov": 0}
    for ours, limit in zip(found.smooth(), dense(arrays, y, [True] * 2)[1:], strict=True):
        assert_allclose(ours, limit, 0, 2e-3)
    assert np.linalg.eigvalsh(found.filtered_cov).min() > 0
    with pytest.raises(jstat.FitError, match="rounding error"):
        jstat.kalman_filter(trend(1e16), y)


def test_the_steady_state_keeps_the_likelihood_and_its_derivatives():
    y = np.random.default_rng(0).normal(size=160)
    y[90] = np.nan

    def arrays(x):
        return {
            "transition": x[0] * np.array([[1.0, 0], [0, 0]]) + np.array([[0, 1], [0, 0]]),
            "observation": np.array([[1, 0]]),
            "state_cov": x[1] * np.outer([1, 0.4], [1, 0.4]),
            "observation_cov": x[2] * np.ones((1, 1)),
            "initial_cov": x[3] * np.eye(2),
        }

    def observed(x):
        return joint(arrays(x), len(y), [False] * 2)[1][-len(y) :, -len(y) :][np.ix_(seen, seen)]

    seen = ~np.isnan(y)
    ours = jax.jit(jax.value_and_grad(lambda x: StateSpace(**arrays(x)).log_prob(y)))
    # In the second, the covariance is 0 from the start, but its derivatives keep growing.
    for x in np.array([[0.5, 1, 0, 1], [1, 0, 1, 0]]):
        value, gradient = ours(x)
        assert_allclose(value, dense(arrays(x), y, [False] * 2)[0], 1e-13)
        precision = np.linalg.inv(observed(x))
        weights = precision @ y[seen]
        slopes = [observed(x + 1e-30j * e).imag * 1e30 for e in np.eye(4)]
        expected = [np.sum((np.outer(weights, weights) - precision) * v) / 2 for v in slopes]
        assert_allclose(gradient, expected, 1e-10, 1e-10)


def test_a_batch_of_series_is_the_same_with_and_without_gaps():
    y, law = np.random.default_rng(0).normal(size=(3, N)), StateSpace(0.5, 1, 0.75, 0)
    cov = linalg.toeplitz(0.5 ** np.arange(N))
    assert_allclose(law.log_prob(y), stats.multivariate_normal(cov=cov).logpdf(y), 1e-13)
    y[1, 0], y[2, 0] = np.nan, np.inf
    expected = [stats.multivariate_normal(cov=cov[i:, i:]).logpdf(y[i, i:]) for i in range(2)]
    assert_allclose(law.log_prob(y), [*expected, np.nan], 1e-13)


def test_many_states_match_statsmodels_exact_diffuse_filter_and_forecasts():
    y = np.random.default_rng(0).normal(size=70).cumsum()
    y[[1, 30]] = np.nan
    peer = sm.tsa.UnobservedComponents(
        y, "lltrend", freq_seasonal=[{"period": 12, "harmonics": 3}], autoregressive=1
    )
    peer.ssm.initialize(Initialization(9))
    peer.ssm.initialization.set((0, 8), "diffuse")
    peer.ssm.initialization.set((8, 9), "stationary")
    peer.loglikelihood_burn = 0
    theirs = peer.filter([1, 0.5, 0.1, 0.2, 0.8, 0.6], cov_type="none")
    Q = peer["selection"] @ peer["state_cov"] @ peer["selection"].T
    model = StateSpace(peer["transition"], peer["design"], Q, 1, diffuse=[True] * 8 + [False])
    found = jstat.kalman_filter(model, y)
    assert_allclose(found.loglik, theirs.llf, 1e-9)
    assert_allclose(np.asarray(found.filtered_mean)[12:], theirs.filtered_state.T[12:], 1e-6, 1e-8)
    ahead, expected = found.forecast(3), theirs.get_forecast(3)
    assert_allclose(np.ravel(ahead.mean), expected.predicted_mean, 1e-8)
    assert_allclose(np.ravel(ahead.cov), expected.var_pred_mean, 1e-8)


def test_mle_of_the_nile_level_with_gaps_matches_statsmodels():
    def level(variances):
        return StateSpace(1, 1, variances[1], variances[0], diffuse=True)

    flow = sm.datasets.nile.load_pandas().data["volume"].to_numpy()
    for y in (np.where(np.arange(100) // 20 % 2, np.nan, flow), flow):
        fit = jstat.mle(level, y, [1e4, 1e4], lower=0)
        peer = sm.tsa.UnobservedComponents(y, "llevel", use_exact_diffuse=True)
        params = np.asarray(fit.params)
        assert_allclose(fit.loglik, peer.loglike(params), 1e-11)
        n = np.sum(~np.isnan(y))
        assert_allclose([fit.nobs, fit.bic], [n, 2 * np.log(n) - 2 * peer.loglike(params)], 1e-11)
        assert_allclose(peer.score(params) * params, 0, atol=1e-5)
        assert_allclose(fit.cov, np.linalg.inv(-100 * peer.hessian(params)), 1e-3)
    assert_allclose(params, [15099, 1469.1], 1e-4)
    with pytest.raises(jstat.FitError, match="y holds infinity"):
        jstat.mle(level, flow * np.inf, [1e4, 1e4], lower=0)
    with pytest.raises(jstat.FitError, match="never determine diffuse state 0"):
        jstat.mle(level, flow * np.nan, [1e4, 1e4], lower=0)


def test_information_matches_the_dense_formula_on_the_contrasts():
    arrays, _ = general()
    arrays["transition"][:, 1:, 0] = 0
    directions = [general(seed)[0] for seed in (1, 2, 3)]
    for direction in directions:
        direction["transition"][..., 0] = direction["observation"][..., 0] = 0
    diffuse, h = (True, False, False), 1e-5

    def moved(x, directions):
        return {k: v + sum(x[i] * directions[i][k] for i in range(3)) for k, v in arrays.items()}

    contrasts = linalg.null_space(joint(arrays, N, diffuse)[2][3 * N :].T)

    def moments(x):
        mean, cov, _ = joint(moved(x, directions), N, diffuse)
        return contrasts.T @ np.column_stack([mean[3 * N :], cov[3 * N :, 3 * N :] @ contrasts])

    slopes = np.array([(moments(e) - moments(-e)) / (2 * h) for e in h * np.eye(3)])
    solved = np.linalg.solve(moments(np.zeros(3))[:, 1:], slopes)
    expected = slopes[..., 0] @ solved[..., 0].T
    expected += np.einsum("aij,bji->ab", solved[..., 1:], solved[..., 1:]) / 2

    def model(x):
        return StateSpace(**moved(x, directions), diffuse=diffuse)

    assert_allclose(jstat.fisher_information(model, np.zeros(3)), expected, 1e-7)
    directions[1]["observation"][..., 0] = 1  # now it depends on the diffuse state's value
    with pytest.raises(jstat.FitError, match="parameter 1 is not finite"):
        jstat.fisher_information(model, np.zeros(3))


def test_the_bound_for_an_autoregression_is_the_closed_form():
    n, a, v = 200, 0.6, 2.0

    def model(x):
        return StateSpace(x[0], 1, x[1], 0, length=n)

    cross = a / (v * (1 - a**2))
    first = (n - 1) / (1 - a**2) + 2 * a**2 / (1 - a**2) ** 2
    expected = np.linalg.inv([[first, cross], [cross, n / (2 * v**2)]])
    assert_allclose(jstat.cramer_rao(model, [a, v]).cov, expected, 1e-11)
    with pytest.raises(jstat.FitError, match="the model is not"):
        jstat.kalman_filter(model([1.0, v]), np.zeros(n))


def test_the_information_is_differentiable_through_a_singular_start():
    def model(x):
        return StateSpace(jnp.array([[x[0], 1], [0.2, 0]]), [1, 0], [1, 0], x[1], length=N)

    def information(x):
        return jax.jvp(lambda x: jstat.fisher_information(model, x), (x,), (np.ones(2),))

    both, x = jax.jit(information), np.array([0.5, 0.3])
    up, down = (np.asarray(both(x + h)[0]) for h in (1e-6, -1e-6))
    assert_allclose(both(x)[1], (up - down) / 2e-6, 1e-7)


def test_rounding_does_not_pass_a_unit_root_for_a_stationary_one():
    bases = np.random.default_rng(0).normal(size=(1000, 2, 2))
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    loglik = jax.jit(jax.vmap(lambda T: StateSpace(T, [1, 0], 1, 1).log_prob([1.0])))
    for T, stationary in ((turn, False), (TREND["transition"], False), (0.999 * turn, True)):
        assert np.all(np.isfinite(loglik(bases @ T @ np.linalg.inv(bases))) == stationary)


def test_random_oscillations_have_a_cosine_covariance_and_are_not_ergodic():
    w, variance, n, draws = 0.7, 2.0, 200, 4000
    F = np.array([[np.cos(w), -np.sin(w)], [np.sin(w), np.cos(w)]])
    law = StateSpace(F, [1, 0], 0, 0, initial_cov=variance, length=n)
    z = np.asarray(law.sample(jax.random.key(0), draws))
    assert_allclose(z[:, 2:], 2 * np.cos(w) * z[:, 1:-1] - z[:, :-2], atol=1e-12)
    lagged = np.array([np.mean(z[:, lag:] * z[:, : n - lag], axis=1) for lag in range(4)])
    assert_allclose(lagged.mean(1), variance * np.cos(w * np.arange(4)), atol=8 / draws**0.5)
    assert_allclose(lagged[0].std(), variance, 0.1)  # R² / 2 is exponential
    assert_allclose(law.variance, jnp.full(n, variance), 1e-12)
