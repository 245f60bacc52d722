import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import jstat
from jstat import dist


@pytest.mark.parametrize(
    ("model", "params", "expected"),
    [
        (lambda p: dist.Normal(p[0], jnp.sqrt(p[1])), [1, 4], np.diag([1 / 4, 1 / 32])),
        (dist.Bernoulli, 0.2, [[1 / 0.16]]),
        (lambda p: dist.Bernoulli(logits=p), special.logit(0.2), [[0.16]]),
        (dist.Poisson, 5, [[0.2]]),
        (lambda p: dist.Poisson(p * np.array([0, 1, 2])), 5, [[0.6]]),
        (lambda p: dist.Gamma(1, p), 3, [[1 / 9]]),
        (lambda p: dist.Gamma(*p), (2, 3), [[special.polygamma(1, 2), 1 / 3], [1 / 3, 2 / 9]]),
        (lambda p: dist.Normal(np.zeros((2, 3)), p), 2, [[6 * 2 / 4]]),
    ],
)
def test_closed_forms(model, params, expected):
    assert_allclose(jstat.fisher_information(model, params, n=7), 7 * np.array(expected), 1e-13)


@pytest.mark.parametrize("df", [0.8, 5, 300])
def test_student_t_against_the_variance_of_its_score(df):
    def log_density(x, df, loc, scale):
        kernel = -(df + 1) / 2 * mp.log1p(((x - loc) / scale) ** 2 / df)
        return kernel - mp.log(scale * mp.sqrt(df) * mp.beta(df / 2, 0.5))

    def expected(i, j):
        def integrand(u):
            x, at = mp.sinh(u), (df, 0, 2)
            scores = [
                mp.diff(lambda *p: log_density(x, *p), at, np.eye(3, dtype=int)[k].tolist())
                for k in (i, j)
            ]
            return scores[0] * scores[1] * mp.exp(log_density(x, *at)) * mp.cosh(u)

        return float(2 * mp.quad(integrand, [0, 2, 5, 15, 60], method="gauss-legendre"))

    found = jstat.fisher_information(
        lambda p: dist.StudentT(p[0], loc=p[1], scale=p[2]), [df, 0, 2]
    )
    with mp.workdps(15):
        for i, j in [(0, 0), (1, 1), (2, 2), (0, 2)]:
            assert_allclose(found[i, j], expected(i, j), 1e-10)
    assert found[0, 1] == found[1, 2] == 0


def test_the_bound_of_a_two_exponential_decay():
    t, truth = np.linspace(0, 10, 101), np.array([2, 0.5, 1, 3])
    a, b = np.exp(-t / 0.5), np.exp(-t / 3)
    jacobian = np.column_stack([a, 2 * t * a / 0.25, b, t * b / 9])

    def model(p):
        return dist.Normal(p[0] * jnp.exp(-t / p[1]) + p[2] * jnp.exp(-t / p[3]), 0.02)

    bound = jstat.cramer_rao(model, truth)
    assert_allclose(bound.cov, 0.02**2 * np.linalg.inv(jacobian.T @ jacobian), 1e-10)


def test_a_tones_frequency_with_unknown_phase_and_amplitude():
    def model(p):
        phase = 2 * jnp.pi * p["frequency"] * jnp.arange(16) + p["phase"]
        return dist.Normal(p["amplitude"] * jnp.stack([jnp.cos(phase), jnp.sin(phase)]), 0.5**0.5)

    bound = jstat.cramer_rao(model, {"frequency": 0.1, "phase": 0.3, "amplitude": 1})
    assert_allclose(bound.stderr["frequency"] ** 2, 6 / (4 * np.pi**2 * 16 * 255), 1e-12)


def test_a_function_of_the_parameters():
    bound = jstat.cramer_rao(lambda p: dist.Normal(*p), (1, 2), n=10, of=lambda p: p[1] ** 2)
    assert_allclose([bound.value, bound.cov[0, 0]], [4, 2 * 2**4 / 10], 1e-13)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("second", [3, 3e-7])
def test_singular_information_gives_infinite_bounds_only_where_it_must(second, dtype):
    def model(p):
        return dist.Normal(p[0] * p[1] * np.linspace(1, 1, 4, dtype=dtype), p[2])

    def of(p):
        return jnp.stack([p[0], p[0] * p[1], p[2], p[2] + 1e-20 * p[3]])

    bound = jstat.cramer_rao(model, np.array([2, second, 1, 5], dtype), of=of)
    assert bound.ok
    assert_allclose(bound.stderr, [np.inf, 0.5, 8**-0.5, np.inf], 1e-6)
    assert_array_equal(bound.identified, [False, True, True, False])
    assert "does not identify" in bound.summary()


def test_an_ill_conditioned_model_is_not_called_unidentified():
    x = 2.0**27 + np.arange(5)  # the information's condition number is beyond 1 / eps
    bound = jstat.cramer_rao(lambda p: dist.Normal(p[0] + p[1] * x), [0, 0])
    assert_allclose(bound.stderr[1], 10**-0.5, 1e-7)


def test_the_gradient_in_the_design_and_the_sample_size():
    def variance(spread, n):
        x = spread * jnp.array([-1, 1])
        return jstat.cramer_rao(lambda p: dist.Normal(p[0] + p[1] * x), [0, 1], n=n).cov[1, 1]

    assert_allclose(jax.grad(variance, (0, 1))(2.0, 5.0), [-1 / (5 * 2**3), -1 / (2 * 4 * 25)])


@pytest.mark.parametrize("function", [jstat.fisher_information, jstat.cramer_rao])
@pytest.mark.parametrize(
    ("model", "params", "n", "message"),
    [
        (lambda p: dist.Uniform(0, p), 1, 1, "support does not depend"),
        (lambda p: dist.Normal(0, p), -1, 1, "valid parameters"),
        (dist.Bernoulli, 0, 1, "edge of their range"),
        (dist.Poisson, np.nan, 1, "params holds NaN"),
        (dist.Poisson, 1, 0, "n must be positive"),
        (dist.Poisson, 1, [1, 2], "n must be one number"),
        (lambda p: p, 1, 1, "model must return a law"),
    ],
)
def test_bad_input_is_named(function, model, params, n, message):
    with pytest.raises(ValueError, match=message):
        function(model, params, n=n)


def test_a_parameter_that_cancels_to_rounding_error_is_unidentified():
    t = np.array([1.0, 2, 3])

    def model(p):
        shares = p[1] * jnp.exp(-p[0] * t)
        return dist.Poisson(100 * shares / shares.sum())

    params = np.random.default_rng(0).uniform(0.1, 3, (500, 2))
    shares = special.softmax(-params[:, :1] * t, axis=1)
    variance = shares @ t**2 - (shares @ t) ** 2
    stderr = jax.vmap(lambda p: jstat.cramer_rao(model, p).stderr)(params)
    assert_allclose(stderr[:, 0], (100 * variance) ** -0.5, 1e-10)
    assert np.isinf(stderr[:, 1]).all()


def test_a_probit_model_whose_probabilities_round_to_one():
    A = np.column_stack([np.ones(50), np.linspace(0, 10, 50)])
    eta = A @ [-1, 1]
    weights = stats.norm.pdf(eta) ** 2 / (stats.norm.cdf(eta) * stats.norm.sf(eta))
    bound = jstat.cramer_rao(lambda p: dist.Bernoulli(dist.Normal().cdf(A @ p)), [-1, 1])
    assert_allclose(bound.cov, np.linalg.inv(A.T * weights @ A), 1e-9)


def test_the_gradient_of_a_bound_whose_rates_underflow():
    t = np.linspace(-15, 15, 301)

    def stderr(width):
        def peak(center):
            return dist.Poisson(100 * jnp.exp(-0.5 * ((t - center) / width) ** 2))

        return jstat.cramer_rao(peak, 0.0).stderr

    # The bound is width / √(total count), and the count grows in proportion to the width.
    assert_allclose(jax.grad(stderr)(0.3), 0.5 / np.sqrt(1000 * np.sqrt(2 * np.pi) * 0.3), 1e-9)


@pytest.mark.parametrize(("dtype", "rate"), [(np.float64, 1.0001), (np.float32, 1.02)])
def test_parameters_that_rounding_cannot_tell_apart_get_no_small_bound(dtype, rate):
    t = np.linspace(0, 5, 50, dtype=dtype)

    def decays(p):
        return dist.Normal(p[0] * jnp.exp(-p[1] * t) + p[2] * jnp.exp(-p[3] * t), 0.01)

    assert np.isinf(jstat.cramer_rao(decays, np.array([1, 1, 1, rate], dtype)).stderr).all()
