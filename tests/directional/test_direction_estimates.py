"""Maximum-likelihood, MAP and recursive estimates of a direction, and rotations."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.spatial.transform import Rotation

import jstat
from jstat import Status, directional, dist
from tests.directional.grid import POINTS, POLE, WEIGHTS
from tests.dist.cases import once

RNG = np.random.default_rng(0)
Y = stats.vonmises_fisher([0.6, 0, 0.8], 5).rvs(30, RNG)
ONES, PRIOR = np.ones(30), dist.VonMisesFisher(natural=2 * POLE)


def mean_length(kappa):
    return 1 / np.tanh(kappa) - 1 / kappa


def inverse(r):
    return optimize.brentq(lambda k: mean_length(k) - r, 1e-3, 1e6, xtol=1e-14)


def log_c(kappa):
    return np.log(kappa / (4 * np.pi * np.sinh(kappa)))


def readings(rng, modes, kappa):
    """A von Mises-Fisher draw about each mode, by inversion."""
    u = rng.random((*modes.shape[:-1], 1))
    w = 1 + np.log(u + (1 - u) * np.exp(-2 * kappa)) / kappa
    v = np.cross(modes, rng.normal(size=modes.shape))
    return w * modes + np.sqrt(1 - w * w) * v / np.linalg.norm(v, axis=-1, keepdims=True)


def angle(a, b):
    return np.arccos(np.minimum(np.sum(np.asarray(a) * b, axis=-1), 1))


def rms_degrees(angles):
    return np.degrees(np.sqrt(np.mean(angles**2, axis=0)))


@pytest.mark.parametrize("d", [2, 3, 60])
def test_fit_matches_scipy(d):
    x = stats.vonmises_fisher(np.ones(d) / d**0.5, 2 * d).rvs(30, np.random.default_rng(d))
    fit, (mu, kappa) = directional.fit(x), stats.vonmises_fisher.fit(x)
    r, loglik = np.linalg.norm(x.mean(0)), stats.vonmises_fisher(mu, kappa).logpdf(x).sum()
    assert_allclose([*fit.direction, fit.concentration, fit.loglik], [*mu, kappa, loglik], 1e-9)
    variances = np.r_[1 / (1 - r * r - (d - 1) * r / kappa), (1 - mu**2) / (kappa * r)] / 30
    assert_allclose(np.diag(fit.cov), variances, 1e-8)
    assert_allclose(np.r_[fit.stderr["concentration"], fit.stderr["direction"]] ** 2, variances)
    assert_allclose(fit.aic, 2 * d - 2 * loglik)


def test_the_three_axes_and_the_closest_law_to_a_hemisphere():
    fit = directional.fit(np.tile(np.eye(3), (10, 1)))
    assert_allclose([*fit.direction, fit.concentration], [*[3**-0.5] * 3, 2.245581], atol=1e-6)
    closest = directional.fit(POINTS, freq_weights=WEIGHTS * (POINTS[:, 2] > 0))
    found = closest.mean_length, closest.concentration, closest.law.entropy - np.log(2 * np.pi)
    assert_allclose(found, [0.5, 1.796756, 0.284508], atol=1e-6)


@pytest.mark.parametrize(("dtype", "kappa", "tolerance"), [("f8", 1e20, 1e-6), ("f4", 1e8, 1e-3)])
def test_a_tight_cluster_keeps_its_digits(dtype, kappa, tolerance):
    offsets = np.random.default_rng(1).normal(size=(30, 2)) / kappa**0.5
    x = np.c_[offsets, np.sqrt(1 - np.sum(offsets**2, 1))] @ Rotation.random(rng=0).as_matrix()
    fit, expected = directional.fit(x.astype(dtype)), 2 / offsets.var(0).sum()
    found = fit.concentration, fit.stderr["concentration"] * 30**0.5
    assert_allclose(found, expected, tolerance)


def test_a_million_float32_rows_sum_without_drift():
    z = np.random.default_rng(0).normal(3**-0.5, 1e-4, (10**6, 3))
    x = (z / np.linalg.norm(z, axis=1, keepdims=True)).astype("f4")
    assert_allclose(directional.fit(x).concentration, 2 / x.astype("f8").var(0).sum(), 1e-4)


def test_mle_and_the_bound_agree_with_the_fit():
    def model(eta):
        return dist.VonMisesFisher(natural=eta)

    junk, weights = Y.copy(), np.r_[0, 0, ONES[2:]]
    junk[0, 0], junk[1] = np.nan, 0
    fit = directional.fit(junk, freq_weights=weights)
    general = jstat.mle(model, junk, np.zeros(3), freq_weights=weights)
    assert_allclose([*general.params, general.loglik], [*fit.law.natural, fit.loglik], 1e-8)

    def polar(eta):
        return jax.numpy.append(model(eta).concentration, model(eta).direction)

    bound = jstat.cramer_rao(model, general.params, n=28, of=polar)
    assert_allclose(bound.cov, fit.cov, atol=1e-9)
    with pytest.raises(jstat.FitError, match="y holds a vector that is not a unit vector"):
        jstat.mle(model, junk, np.zeros(3), freq_weights=np.r_[0, ONES[1:]])


def test_study_of_the_efficiency_of_the_fit():
    x = readings(np.random.default_rng(0), np.broadcast_to(POLE, (4000, 200, 3)), 10)
    fits = jax.jit(jax.vmap(lambda x, w: directional.fit(x, freq_weights=w).params, (0, None)))
    known = {10: [0.022, 12.5, 22], 50: [0.00443, 10.42, 2.3], 200: [0.00112, 10.1, 0.51]}
    for n, expected in known.items():
        found = jax.device_get(fits(x, 1.0 * (np.arange(200) < n)))
        kappa = found["concentration"]
        terms = np.array([angle(found["direction"], POLE) ** 2, kappa, (kappa - kappa.mean()) ** 2])
        assert np.all(abs(terms.mean(1) - expected) < 4 * stats.sem(terms, axis=1))


def test_a_product_of_two_densities_and_the_evidence():
    prior, weights = dist.VonMisesFisher([1.0, 0, 0], 3.0), np.eye(30)[0]
    product = directional.posterior(np.tile(POLE, (30, 1)), 4, prior=prior, freq_weights=weights)
    assert_allclose([product.concentration, np.exp(product.log_evidence)], [5, 0.0518378], 1e-6)
    flat = directional.posterior(Y, 5, freq_weights=ONES)
    assert_allclose(flat.direction, directional.fit(Y).direction, 1e-12)
    assert "95% within" in flat.summary()


def test_the_path_is_the_posterior_of_every_prefix():
    kappas = np.linspace(0.5, 6, 30)
    path = directional.posterior(Y, kappas, prior=PRIOR, path=True)
    eta = 2 * POLE + np.cumsum(kappas[:, None] * Y, axis=0)
    sizes = np.linalg.norm(eta, axis=1)
    assert_allclose(path.direction, eta / sizes[:, None], 1e-12)
    assert_allclose(path.concentration, sizes, 1e-12)
    assert_allclose(path.log_evidence, log_c(2) + np.cumsum(log_c(kappas)) - log_c(sizes), 1e-12)
    last = directional.posterior(Y, kappas, prior=PRIOR)
    assert_allclose(last.log_evidence, np.asarray(path.log_evidence)[-1], 1e-12)
    opposed = directional.posterior(-np.tile(POLE, (30, 1)), 2 * ONES, prior=PRIOR, path=True)
    assert np.isnan(opposed.direction).any(axis=1).tolist() == [True] + 29 * [False]


def test_tracking_and_its_derivatives_match_a_plain_recursion():
    def plain(motion):
        eta, evidence = 5 * Y[1], -np.log(4 * np.pi)
        for y in Y[2:]:
            size = np.linalg.norm(eta)
            moved = inverse(mean_length(size) * mean_length(motion))
            eta = moved * eta / size + 5 * y
            evidence += log_c(moved) + log_c(5) - log_c(np.linalg.norm(eta))
        return np.r_[eta, evidence]

    def ours(motion):  # from a uniform law, with the first reading missing
        y, weights = np.r_[np.nan * Y[:1], Y[1:]], np.r_[0, ONES[1:]]
        found = directional.posterior(y, 5, motion=motion, freq_weights=weights)
        return jax.numpy.append(found.law.natural, found.log_evidence)

    found, slope = once(lambda motion: (ours(motion), jax.jacrev(ours)(motion)), 40.0)
    assert_allclose(found, plain(40), 1e-10)
    assert_allclose(slope, (plain(40.001) - plain(39.999)) / 0.002, 1e-6)


def test_study_of_a_fixed_target():
    rng, n = np.random.default_rng(0), 3000
    target = readings(rng, np.tile(POLE, (n, 1)), 2)[:, None]
    y, steps = readings(rng, np.repeat(target, 100, axis=1), 5), np.array([0, 9, 99])

    def locate(y):
        path = directional.posterior(y, 5, prior=PRIOR, path=True)
        caps = dist.VonMisesFisher(natural=path.law.natural[steps]).cap_angle(0.95)
        return path.direction[steps], path.concentration[-1], caps

    modes, kappa, caps = once(jax.vmap(locate), y)
    assert_allclose(rms_degrees(angle(modes, target)), [34, 12.6, 4.05], 0.04)
    assert_allclose(np.mean(angle(modes, target) < caps, axis=0), 0.95, atol=0.014)
    assert_allclose(kappa.mean() / 100, 4.0005, 0.01)


def test_study_of_tracking():
    rng = np.random.default_rng(0)
    target, y = readings(rng, np.tile(POLE, (2000, 1)), 20), []
    for _ in range(200):
        target = readings(rng, target, 500)
        y.append(readings(rng, target, 20))

    def both(y):
        prior = dist.VonMisesFisher(natural=20 * POLE)
        moving, fixed = (directional.posterior(y, 20, prior=prior, motion=m) for m in (500, None))
        return moving.direction, fixed.direction, moving.concentration, moving.cap_angle()

    moving, fixed, kappa, cap = once(jax.vmap(both), np.stack(y, axis=1))
    errors = [rms_degrees(angle(v, target)) for v in (moving, y[-1], fixed)]
    assert_allclose([*errors, kappa.mean()], [7.8, 18.3, 29, 108], 0.04)
    assert_allclose(np.mean(angle(moving, target) < cap), 0.95, atol=0.016)


def test_failures_are_named():
    long, missing, opposed = Y.copy(), Y.copy(), np.r_[Y[:15], -Y[:15]]
    long[3] *= 1.001
    missing[3, 1] = np.inf
    invalid = dist.VonMisesFisher(natural=np.nan * POLE)
    for call, status, message in (
        (lambda: directional.fit(long), Status.INVALID_INPUT, "x holds a vector that is not a un"),
        (lambda: directional.fit(missing), Status.NON_FINITE, "x holds NaN"),
        (lambda: directional.fit(opposed), Status.DEGENERATE, "average to zero"),
        (lambda: directional.fit(np.tile(Y[0], (30, 1))), Status.DEGENERATE, "coincide"),
        (lambda: directional.posterior(long, ONES), Status.INVALID_INPUT, "y holds a vector that"),
        (lambda: directional.posterior(opposed, ONES), Status.DEGENERATE, "cancel"),
        (lambda: directional.posterior(Y, -ONES), Status.INVALID_INPUT, "concentration is neg"),
        (lambda: directional.posterior(Y, ONES, prior=invalid), Status.INVALID_INPUT, "prior is"),
    ):
        with pytest.raises(jstat.FitError, match=message) as error:
            call()
        assert error.value.status == status
    for call, message in (
        (lambda: directional.fit(ONES), "x must have shape"),
        (lambda: directional.posterior(Y, [1, 2]), "concentration must be one number or"),
        (lambda: directional.posterior(Y, 1, prior=POLE), "prior must be one"),
        (lambda: directional.rotation([1, 2]), "p must have shape"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_rotations_match_scipy_and_the_cross_product_at_zero():
    p = Y * np.r_[0, 1e-200, np.geomspace(1e-3, 20, 28)][:, None]
    assert_allclose(directional.rotation(p), Rotation.from_rotvec(p).as_matrix(), atol=1e-14)
    slope = once(jax.jacrev(lambda p: directional.rotation(p) @ Y[0]), np.zeros(3))
    assert_allclose(slope, np.cross(np.eye(3), Y[0]).T, atol=1e-15)


def test_random_rotations_as_noise():
    nodes, weights = np.polynomial.hermite_e.hermegauss(8)
    p = 0.1 * np.stack(np.meshgrid(nodes, nodes, nodes), axis=-1).reshape(-1, 3)
    weights = np.einsum("i,j,k->ijk", weights, weights, weights).ravel()
    fit = directional.fit(np.asarray(directional.rotation(p)) @ POLE, freq_weights=weights)
    assert_allclose([fit.mean_length, fit.concentration], [0.990042, 100.417], 5e-6)
