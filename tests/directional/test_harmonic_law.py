"""Exponential families of spherical harmonics."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jstat
from jstat import dist
from jstat.dist import SphericalExponential
from tests.directional.grid import POINTS, POLE, WEIGHTS
from tests.dist.cases import once

COEF = np.random.default_rng(0).normal(size=(2, 15))
SCALE = (4 * np.pi / 3) ** 0.5  # of degree 1, whose harmonics are (y, z, x) over this


def table(x, degree):
    theta, phi = np.arccos(x[:, 2]), np.arctan2(x[:, 1], x[:, 0])
    columns = []
    for n in range(1, degree + 1):
        for m in range(-n, n + 1):
            value = special.sph_harm_y(n, abs(m), theta, phi) * (-1) ** m * (2**0.5 if m else 1)
            columns.append(value.imag if m < 0 else value.real)
    return np.stack(columns, axis=1)


def test_everything_matches_sums_of_scipys_harmonics():
    def summaries(coef):
        law, first = SphericalExponential(coef), SphericalExponential(coef[0])
        return (
            first.statistics(POINTS),
            law.log_prob(POINTS[:, None]),
            law.mean,
            law.cov[0],
            law.entropy,
            first.kl_divergence(law),
            jstat.fisher_information(SphericalExponential, coef[0]),
        )

    T = table(POINTS, 3)
    log_p = T @ COEF.T - np.log(WEIGHTS @ np.exp(T @ COEF.T))
    w = WEIGHTS * np.exp(log_p.T)
    cov, information = (np.cov(v.T, aweights=w[0], ddof=0) for v in (POINTS, T))
    entropy, divergence = -np.sum(w * log_p.T, 1), w[0] @ (log_p[:, :1] - log_p)
    expected = T, log_p, w @ POINTS, cov, entropy, divergence, information
    for found, oracle in zip(once(summaries, COEF), expected, strict=True):
        assert_allclose(found, oracle, atol=1e-11)


def test_draws_have_the_means_of_the_statistics():
    x, T = (
        np.asarray(SphericalExponential(COEF).sample(jax.random.key(0), 20_000)),
        table(POINTS, 4),
    )
    for coef, draws in zip(COEF, x.transpose(1, 0, 2), strict=True):
        w, found = WEIGHTS * np.exp(T[:, :15] @ coef), table(draws, 4)
        assert np.all(abs(found.mean(0) - w @ T / w.sum()) < 4 * stats.sem(found))


def test_degree_one_is_langevin_until_the_grid_is_too_coarse():
    kappas, axis = np.array([0, 2, 200, 1000, 1e4, 1e7]), np.array([2.0, -1, 2]) / 3
    coef = SCALE * kappas[:, None] * axis[[1, 2, 0]]
    expected = np.asarray(dist.VonMisesFisher(axis, kappas).log_prob(POLE))
    for nodes, resolved in ((64, 3), (128, 4)):
        found = np.asarray(SphericalExponential(coef, nodes=nodes).log_prob(POLE))
        assert_allclose(found[:resolved], expected[:resolved], 1e-11)
        assert np.isnan(found[resolved:]).all()


def test_mle_matches_the_moments_and_fails_where_there_is_no_fit():
    x = stats.vonmises_fisher(POLE, 3).rvs(50, np.random.default_rng(0))
    fit, T = jstat.mle(SphericalExponential, x, np.zeros(8)), table(POINTS, 2)
    w = WEIGHTS * np.exp(T @ np.asarray(fit.params))
    assert_allclose(w @ T / w.sum(), table(x, 2).mean(0), atol=1e-9)
    assert_allclose(np.linalg.inv(fit.cov) / 50, np.cov(T.T, aweights=w, ddof=0), atol=1e-8)
    circle = x * [1, 1, 0] / np.linalg.norm(x[:, :2], axis=1, keepdims=True)
    tight = stats.vonmises_fisher(x[0], 5000).rvs(50, np.random.default_rng(0))
    for data in (np.tile(x[0], (50, 1)), circle, tight):
        with pytest.raises(jstat.FitError, match="raise its nodes"):
            jstat.mle(SphericalExponential, data, np.zeros(8))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="coef must have"):
        SphericalExponential(np.zeros(4))
    with pytest.raises(ValueError, match="nodes must be at least 12"):
        SphericalExponential(np.zeros(8), nodes=8)
    with pytest.raises(ValueError, match="is not available"):
        dist.VonMisesFisher(natural=POLE).kl_divergence(SphericalExponential(COEF))
