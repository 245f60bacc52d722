"""The von Mises-Fisher and angular Gaussian laws."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.spatial.transform import Rotation

import jstat
from jstat import directional, dist
from tests.directional.grid import POINTS, POLE, WEIGHTS
from tests.dist.cases import once

KEY, AXIS = jax.random.key(0), np.array([2.0, -1, 2]) / 3
KAPPAS = np.array([0, 1e-5, 0.4, 0.99, 2, 22, 300, 1e6, 1e12])


def langevin(eta):
    return dist.VonMisesFisher(natural=eta)


@mp.workdps(60)
def bessel(d, kappa):
    """The log density at the mode, A / κ, A′ and the entropy."""
    k, b = mp.mpf(kappa), mp.mpf(d) / 2
    mgf = mp.hyp0f1(b, k * k / 4)
    ratio = mp.hyp0f1(b + 1, k * k / 4) / mgf / d
    peak = k - mp.log(mgf * 2 * mp.pi**b / mp.gamma(b))
    slope = 1 - (k * ratio) ** 2 - (d - 1) * ratio
    return [float(v) for v in (peak, ratio, slope, k * (1 - k * ratio) - peak)]


@pytest.mark.parametrize(
    ("d", "dtype", "tolerance"),
    [(2, "f8", 1e-12), (3, "f8", 1e-12), (5, "f8", 1e-12), (500, "f4", 3e-4)],
)
def test_density_moments_and_entropy_match_bessel_functions(d, dtype, tolerance):
    def summaries(axis, kappa):
        law = dist.VonMisesFisher(axis, kappa)
        return law.log_prob(axis), law.mean[:, 0], law.variance[:, :2], law.entropy

    peak, mean, variance, entropy = once(summaries, np.eye(d, dtype=dtype)[0], KAPPAS.astype(dtype))
    expected = np.array([bessel(d, kappa) for kappa in KAPPAS])
    assert peak.dtype == entropy.dtype == variance.dtype == dtype
    assert_allclose(np.c_[peak, variance[:, ::-1], entropy], expected, tolerance)
    assert_allclose(mean, KAPPAS * expected[:, 1], tolerance)
    known = {3: [-1.126244, 0.537315, 0.173978, 2.051615], 5: [-1.649803, 0.361107]}.get(d, [])
    assert_allclose([peak[4], mean[4], variance[4, 0], entropy[4]][: len(known)], known, atol=1e-6)


def test_density_matches_scipy_turns_with_its_axis_and_is_a_conditioned_normal():
    found, R = dist.VonMisesFisher(AXIS, 8.0).log_prob(POINTS), Rotation.random(rng=0).as_matrix()
    assert_allclose(found, stats.vonmises_fisher(AXIS, 8).logpdf(POINTS), atol=1e-13)
    assert_allclose(dist.VonMisesFisher(R @ AXIS, 8.0).log_prob(POINTS @ R.T), found, atol=1e-13)
    assert np.ptp(found - stats.multivariate_normal(2 * AXIS, 0.25).logpdf(POINTS)) < 1e-12


def test_angular_density_matches_parabolic_cylinder_functions_in_any_dimension():
    alphas, angles = np.array([0, 0.3, 2, 9, 40.0]), np.array([0, 0.05, 1.5, 3])
    for d in (2, 200):
        x = np.pad(np.c_[np.cos(angles), np.sin(angles)], ((0, 0), (0, d - 2)))
        law = dist.AngularGaussian(3 * alphas[:, None, None] * np.eye(d)[0], 3)
        s = np.outer(alphas, np.cos(angles))
        ray = np.vectorize(lambda s, d=d: float(mp.log(mp.pcfd(-d, -s))))(s) + s**2 / 4
        expected = ray + special.gammaln(d) - alphas[:, None] ** 2 / 2 - d / 2 * np.log(2 * np.pi)
        assert_allclose(law.log_prob(x), expected, 1e-12, 1e-13)


def test_angular_mean_and_its_matching_langevin_law():
    alphas = np.array([0.1, 2, 10, 1e3])
    found = dist.AngularGaussian(alphas[:, None] * POLE).mean[:, 2]
    tail = (2 / np.pi) ** 0.5 * np.exp(-(alphas**2) / 2) / alphas
    assert_allclose(found, (1 - alphas**-2) * special.erf(alphas / 2**0.5) + tail, 1e-11)
    density = np.exp(dist.AngularGaussian(2 * POLE).log_prob(POINTS))
    closest = directional.fit(POINTS, freq_weights=WEIGHTS * density)
    assert_allclose([closest.mean_length, closest.concentration], [0.769866, 4.338866], atol=1e-6)


def test_study_of_the_angular_gaussian_against_langevin():
    theta = np.linspace(0, np.pi, len(POINTS))
    x, found = np.c_[np.sin(theta), 0 * theta, np.cos(theta)], []
    for alpha in (1, 3, 5, 10):
        p = np.exp(dist.AngularGaussian(alpha * POLE).log_prob(x))
        q = np.exp(langevin(alpha**2 * POLE).log_prob(x))
        found.append([np.pi * np.trapezoid(abs(p - q) * x[:, 0], theta), abs(p - q).max() / q[0]])
    expected = [[0.149, 0.66], [0.0329, 0.111], [0.0123, 0.040], [0.0031, 0.010]]
    assert_allclose(found, expected, 0.015)


@pytest.mark.parametrize("make", [langevin, dist.AngularGaussian])
def test_moments_and_information_match_sums_over_the_sphere_at_zero_too(make):
    def summaries(v):
        law, scores = make(v), jax.jacfwd(lambda v: make(v).log_prob(POINTS))(v)
        curvature = jax.hessian(lambda v: make(v).log_prob(POINTS[::97]))(v)
        information = jstat.fisher_information(make, v)
        slope = jax.jacfwd(lambda v: make(v).mean)(v)
        moments = law.mean, law.cov, law.entropy, information, slope
        return law.log_prob(POINTS), scores, curvature, moments

    program = jax.jit(summaries)
    for size in (0, 1e-9, 0.49, 0.51, 3):
        log_p, scores, curvature, found = jax.device_get(program(size * AXIS))
        w = WEIGHTS * np.exp(log_p)
        cov, information = (np.cov(v.T, aweights=w, ddof=0) for v in (POINTS, scores))
        expected = w @ POINTS, cov, -w @ log_p, information, POINTS.T * w @ scores
        assert_allclose([w.sum(), *w @ scores], [1, 0, 0, 0], atol=1e-12)
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs, atol=1e-11)
        up, down = (np.asarray(program(size * AXIS + h * POLE)[1])[::97] for h in (1e-5, -1e-5))
        assert_allclose(curvature[:, 2], (up - down) / 2e-5, atol=1e-8)
        if make is langevin:
            assert_allclose(-curvature[0], cov, atol=1e-12)


def test_divergences_match_sums_over_the_sphere():
    first = np.array([2 * POLE, 0 * POLE, 0.2 * AXIS, 3 * AXIS, 3 * AXIS])
    second = np.array([[5.0, 0, 0], 2 * AXIS, 0.1 * POLE, 0 * POLE, 3 * AXIS])
    angular = dist.AngularGaussian
    for p, q in ((langevin, langevin), (angular, langevin), (langevin, angular)):
        a, b = (
            np.array([make(v).log_prob(POINTS) for v in vectors])
            for make, vectors in ((p, first), (q, second))
        )
        found = p(first).kl_divergence(q(second))
        assert_allclose(found, (np.exp(a) * (a - b)) @ WEIGHTS, atol=1e-11)
    assert_allclose(langevin(first).kl_divergence(langevin(second))[0], 3.176779, atol=1e-6)
    assert np.isnan(langevin(0.01 * first).kl_divergence(angular(1e2 * second))[0])
    solid = dist.MultivariateNormal(POLE, np.eye(3))
    assert solid.kl_divergence(langevin(POLE)) == langevin(POLE).kl_divergence(solid) == np.inf


@pytest.mark.parametrize(("d", "dtype"), [(2, "f8"), (3, "f8"), (40, "f4")])
def test_draws_have_the_right_angles_and_moments(d, dtype):
    axis = -np.arange(1.0, d + 1) / np.linalg.norm(np.arange(1.0, d + 1))
    kappas, n = np.array([1e-9, 2, 50, 1e8]), 20_000
    x = np.asarray(dist.VonMisesFisher(axis.astype(dtype), kappas.astype(dtype)).sample(KEY, n))
    assert x.dtype == dtype
    assert_allclose(np.linalg.norm(x, axis=-1), 1, 8 * np.finfo(dtype).eps)
    for kappa, draws in zip(kappas, x.astype(float).transpose(1, 0, 2), strict=True):
        grid = np.linspace(0, min(np.pi, 20 / kappa**0.5), 20_001)
        density = np.exp(-2 * kappa * np.sin(grid / 2) ** 2) * np.sin(grid) ** (d - 2)
        cdf = np.cumsum(density) - density / 2
        angles = 2 * np.arcsin(np.minimum(np.linalg.norm(draws - axis, axis=1) / 2, 1))
        assert stats.kstest(np.interp(angles, grid, cdf / cdf[-1]), "uniform").pvalue > 1e-3
        ratio, across = bessel(d, kappa)[1], np.linalg.svd(axis[None])[2][1:] @ draws.T
        assert abs(across.mean(1)).max() < 4.5 * (ratio / n) ** 0.5
        assert_allclose(across @ across.T / n / ratio, np.eye(d - 1), atol=7 / n**0.5)


def test_caps_and_the_derivatives_of_caps_and_draws():
    kappas, p = np.array([0, 10, 100, 1e9]), np.array([0, 1e-20, 0.3, 0.95, 1, 2])[:, None]
    law = dist.VonMisesFisher(AXIS, kappas)
    angles, k = np.asarray(law.cap_angle(p)), np.maximum(kappas, 1e-100)
    expected = 2 * np.arcsin(np.sqrt(-np.log1p(p[:4] * np.expm1(-2 * k)) / (2 * k)))
    assert_allclose(angles, [*expected, [np.pi] * 4, [np.nan] * 4], 1e-11)
    assert_allclose(np.degrees(angles[3, 1:3]), [45.539, 14.060], atol=5e-4)
    assert_allclose(law.cap_probability(angles)[:5], p[:5] + 0 * kappas, 1e-11)

    def angle_and_cap(kappa):
        law = dist.VonMisesFisher(POLE, kappa)
        return jnp.arccos(law.sample(KEY, 5)[:, 2]), law.cap_probability(0.7)

    (drawn, _), (moved, slope) = once(lambda k: jax.jvp(angle_and_cap, (k,), (1.0,)), 2.0)
    ends = [np.expm1(k * (np.cos([*drawn, 0.7]) - 1)) / np.expm1(-2 * k) for k in (1.9999, 2.0001)]
    change = (ends[1] - ends[0]) / 2e-4
    density = 2 * np.sin(drawn) * np.exp(2 * (np.cos(drawn) - 1)) / -np.expm1(-4)
    assert_allclose([*-moved * density, slope], change, 1e-6)


def test_a_bearing_sensor_is_angular_gaussian():
    rng, C, n = np.random.default_rng(0), Rotation.random(rng=1).as_matrix(), 40_000
    xi = rng.normal(2 * AXIS, 0.6, (n, 3))
    ranged = rng.uniform(1, 100, (n, 1)) * AXIS
    angular_noise = 0.5 * np.linalg.norm(ranged, axis=1, keepdims=True)
    law = dist.AngularGaussian(C @ (2 * AXIS), np.hypot(0.6, 0.8))
    mean, edge = np.asarray(law.mean), law.cap_probability(0.7)
    for z in (
        rng.normal(xi @ C.T, 0.8),
        rng.normal(ranged @ C.T, angular_noise),
        law.sample(KEY, n),
    ):
        y = z / np.linalg.norm(z, axis=1, keepdims=True)
        assert_allclose(y.mean(0), mean, atol=0.008)
        assert_allclose(np.mean(y @ C @ AXIS > np.cos(0.7)), edge, atol=0.008)


def test_bad_arguments_are_named():
    with pytest.raises(jstat.FitError, match="direction holds a vector that is not a unit"):
        dist.VonMisesFisher([1.0, 1, 0], 2.0)
    for arguments in ((), (POLE,)):
        with pytest.raises(ValueError, match="either direction and concentration"):
            dist.VonMisesFisher(*arguments)
    with pytest.raises(ValueError, match="does not broadcast"):
        dist.VonMisesFisher(np.eye(3), [1, 2])
    with pytest.raises(ValueError, match="loc must have shape"):
        dist.AngularGaussian([1.0])
    assert np.isnan(jax.jit(dist.VonMisesFisher)(2 * POLE, 2.0).log_prob(POINTS)).all()
    assert np.isnan(dist.VonMisesFisher(POLE, -2.0).log_prob(POINTS)).all()
    assert np.isnan(dist.AngularGaussian(POLE, -1).log_prob(POINTS)).all()
    assert np.isneginf(langevin(POLE).log_prob(1.001 * POINTS)).all()
    assert np.isfinite(langevin(POLE).log_prob(POINTS.astype("f4").astype("f8"))).all()
