"""Closed-form fits and the method of moments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jstat
from jstat import Status, dist, inference

RNG = np.random.default_rng(0)
Y, COUNTS = RNG.gamma(2, 3, 40), RNG.binomial(9, 0.3, 40)
ROWS = RNG.normal(size=(40, 2)) @ [[1, 0.5], [0, 2]] + 3
LOGS, MAD = np.log(Y + 1), np.abs(Y - np.median(Y)).mean()
RATE, RMS = COUNTS.mean(), np.sqrt(np.mean((Y - 5) ** 2))
MAXWELL = np.sqrt(np.mean(Y**2) / 3)


def gamma(p):
    return dist.Gamma(p[0], p[1])


@pytest.mark.parametrize(
    ("family", "y", "fixed", "params", "spreads", "oracle"),
    [
        (
            dist.Normal,
            Y,
            {},
            {"loc": Y.mean(), "scale": Y.std()},
            [Y.std(), Y.std() / 2**0.5],
            stats.norm(Y.mean(), Y.std()).logpdf,
        ),
        (dist.Normal, Y, {"loc": 5}, {"scale": RMS}, [RMS / 2**0.5], stats.norm(5, RMS).logpdf),
        (
            dist.LogNormal,
            Y,
            {"shift": -1},
            {"mu": LOGS.mean(), "sigma": LOGS.std()},
            [LOGS.std(), LOGS.std() / 2**0.5],
            stats.lognorm(*stats.lognorm.fit(Y, floc=-1)).logpdf,
        ),
        (dist.Exponential, Y, {}, {"scale": Y.mean()}, [Y.mean()], stats.expon(0, Y.mean()).logpdf),
        (
            dist.Maxwell,
            Y,
            {},
            {"scale": MAXWELL},
            [MAXWELL / 6**0.5],
            stats.maxwell(0, MAXWELL).logpdf,
        ),
        (
            dist.Laplace,
            Y,
            {},
            {"loc": np.median(Y), "scale": MAD},
            [MAD, MAD],
            stats.laplace(*stats.laplace.fit(Y)).logpdf,
        ),
        (dist.Poisson, COUNTS, {}, {"rate": RATE}, [RATE**0.5], stats.poisson(RATE).logpmf),
        (
            dist.Binomial,
            COUNTS,
            {"n": 9},
            {"p": RATE / 9},
            [(RATE * (9 - RATE) / 729) ** 0.5],
            stats.binom(9, RATE / 9).logpmf,
        ),
    ],
)
def test_closed_forms(family, y, fixed, params, spreads, oracle):
    # Halved weights on doubled rows, and an absent one, take the more general path.
    weights = np.append(np.full(80, 0.5), 0)
    fit = inference.fit_law(family, [*y, *y, -7], fixed=fixed, freq_weights=weights)
    assert_allclose([fit.params[name] for name in params], list(params.values()), 1e-13)
    assert_allclose([fit.stderr[name] for name in params], np.divide(spreads, 40**0.5), 1e-12)
    assert_allclose(fit.aic, 2 * len(params) - 2 * oracle(y).sum(), 1e-13)
    assert_allclose(fit.law.log_prob(y), oracle(y), 1e-12)


def test_gamma_from_tiny_shapes_to_huge_ones():
    y = RNG.gamma([[0.02], [0.5], [3], [11], [1e4]], 3, (5, 40))
    fits = jax.vmap(lambda y: inference.fit_law(dist.Gamma, y))(y)
    for row, a, b, cov in zip(y, fits.params["shape"], fits.params["scale"], fits.cov, strict=True):
        gap = np.log(row.mean()) - np.log(row).mean()
        exact = optimize.brentq(
            lambda a, gap=gap: np.log(a) - special.digamma(a) - gap, 1e-3, 1e6, xtol=1e-15
        )
        assert_allclose([a, a * b], [exact, row.mean()], 1e-9)
        information = [[a / b**2, 1 / b], [1 / b, special.polygamma(1, a)]]
        assert_allclose(cov, np.linalg.inv(information) / 40, 1e-9)


def test_the_multivariate_normal_and_its_sufficient_statistics():
    fit = inference.fit_law(dist.MultivariateNormal, ROWS)
    mean, cov = ROWS.mean(axis=0), np.cov(ROWS.T, ddof=0)
    assert_allclose(fit.params["mean"], mean, 1e-14)
    assert_allclose(fit.params["cov"], cov, 1e-13)
    assert_allclose(fit.stderr["cov"] ** 2, (cov**2 + np.outer(np.diag(cov), np.diag(cov))) / 40)
    assert_allclose(fit.stderr["mean"] ** 2, np.diag(cov) / 40)
    assert_allclose(fit.aic, 10 - 2 * stats.multivariate_normal(mean, cov).logpdf(ROWS).sum())
    centred = inference.fit_law(dist.MultivariateNormal, ROWS, fixed={"mean": [3, 3]})
    assert_allclose(centred.params["cov"], (ROWS - 3).T @ (ROWS - 3) / 40, 1e-13)

    other = np.array([[2, 1], [1, 3]])
    scatter = np.linalg.solve(other, cov + np.outer(mean, mean))
    loglik = -20 * (2 * np.log(2 * np.pi) + np.log(5) + np.trace(scatter))
    assert_allclose(dist.MultivariateNormal([0, 0], other).log_prob(ROWS).sum(), loglik, 1e-13)


@pytest.mark.parametrize(
    ("law", "y", "from_statistics"),
    [
        (
            dist.Gamma(2.5, 2),
            Y,
            1.5 * np.log(Y).sum() - Y.sum() / 2 - 40 * np.log(2**2.5 * special.gamma(2.5)),
        ),
        (dist.Exponential(2), Y, -Y.sum() / 2 - 40 * np.log(2)),
        (dist.Bernoulli(0.2), Y > 5, np.sum(Y > 5) * np.log(0.25) + 40 * np.log(0.8)),
        (dist.Uniform(0, 50), Y, -40 * np.log(50) if Y.max() <= 50 else -np.inf),
    ],
)
def test_sufficient_statistics_give_the_summed_log_density(law, y, from_statistics):
    assert_allclose(law.log_prob(y).sum(), from_statistics, 1e-13)


def test_estimates_on_a_boundary_have_no_standard_error():
    for family, y, params in [
        (dist.Uniform, Y, [Y.max(), Y.min()]),
        (dist.Bernoulli, np.ones(40), [1]),
        (dist.Poisson, np.zeros(40), [0]),
    ]:
        fit = inference.fit_law(family, y)
        assert list(fit.params.values()) == params
        assert all(fit.at_bound.values())
        assert np.isnan(fit.cov).all()


@pytest.mark.parametrize(
    ("family", "y", "status"),
    [
        (dist.Normal, np.full(40, 0.1), Status.DEGENERATE),
        (dist.Gamma, np.full(40, 0.1), Status.DEGENERATE),
        (dist.Uniform, np.full(40, 0.1), Status.DEGENERATE),
        (dist.MultivariateNormal, ROWS[:, [0, 0]] * [1, 0.3], Status.DEGENERATE),
        (dist.Gamma, Y - 1, Status.INVALID_INPUT),
        (dist.Gamma, Y - Y.min(), Status.INVALID_INPUT),
        (dist.Poisson, Y, Status.INVALID_INPUT),
        (dist.Bernoulli, COUNTS / 9, Status.INVALID_INPUT),
    ],
)
def test_data_that_a_law_cannot_fit(family, y, status):
    assert inference.fit_law(family, y, check=False).status == status


@pytest.mark.parametrize(
    ("family", "y", "fixed", "message"),
    [
        (dist.StudentT, Y, None, "use mle"),
        (dist.Normal, ROWS, None, r"y must have shape \(n,\)"),
        (dist.Gamma, Y, {"scale": 1}, "fixed may hold only"),
        (dist.Binomial, COUNTS, None, "needs its number of trials"),
    ],
)
def test_bad_arguments_are_named(family, y, fixed, message):
    with pytest.raises(ValueError, match=message):
        inference.fit_law(family, y, fixed=fixed)


def test_moments_of_a_law_from_far_starts_and_in_any_units():
    fit = jax.vmap(lambda y, init: inference.method_of_moments(gamma, y, init))
    scales, inits = (
        np.array([1, 1, 1e3, 1e-30]),
        np.array([[1, 1], [100, 0.01], [1, 1], [1, 1e-30]]),
    )
    found = fit(np.outer(scales, [1, 2, 3, 4, 5]), inits)
    assert_allclose(found.params, np.column_stack([np.full(4, 4.5), scales * 2 / 3]), 1e-12)


def test_any_moments_and_their_covariance():
    h = np.column_stack([Y, Y**2])
    fit = inference.method_of_moments(lambda p: [p[0], p[0] ** 2 + p[1] ** 2], h, [0, 1])
    assert_allclose(fit.params, [Y.mean(), Y.std()], 1e-12)  # as by maximum likelihood
    inverse = np.linalg.inv([[1, 0], [2 * Y.mean(), 2 * Y.std()]])
    assert_allclose(fit.cov, inverse @ np.cov(h.T, ddof=0) @ inverse.T / 40, 1e-10)
    by_law = inference.method_of_moments(lambda p: dist.Normal(*p), Y, [0, 1])
    assert_allclose(by_law.cov, fit.cov, 1e-10)


def test_moments_that_no_parameters_have():
    def student(p):
        return dist.StudentT(p[0], loc=p[1])

    assert not inference.method_of_moments(student, Y / 100, [5, 0], check=False).ok
    with pytest.raises(jstat.FitError, match=r"do not identify|No valid parameters"):
        inference.method_of_moments(lambda p: dist.Normal(p[0] + p[1]), Y, [0, 0])
    with pytest.raises(ValueError, match="model must give 2 moments"):
        inference.method_of_moments(lambda p: jnp.sum(p), Y, [0, 0])
