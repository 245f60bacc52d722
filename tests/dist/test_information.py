"""Fisher information and divergences, against SciPy's densities and quadrature."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from jstat import dist
from tests.dist.cases import INF, each, information, log_prob, once


def expectation(oracle, fn):
    if hasattr(oracle, "pmf"):
        k = np.arange(min(oracle.support()[1], 20_000) + 1)
        return fn(k) @ oracle.pmf(k)
    p, weights = special.roots_legendre(150)
    p, weights = ((p + 1) / 2) ** 4 / 2, weights * ((p + 1) / 2) ** 3
    kept = p > 1e-13
    return sum(fn(x) @ weights[kept] for x in (oracle.ppf(p[kept]), oracle.isf(p[kept])))


@each(apart_from=["Uniform", "Binomial", "Beta"])
@pytest.mark.sweep
def test_information_is_the_variance_of_the_score(case):
    params = np.array(case.valid[0], float)

    def products(x):
        def at(step):
            return log_prob(case.oracle(*params + step), x)

        score = np.array([(at(h) - at(-h)) / 2e-5 for h in 1e-5 * np.eye(len(params))])
        return score * score[:, None]

    found = once(lambda v: information(lambda v: case.law(*v), v), params)
    # The Laplace score jumps at the median, which the differences smear.
    tolerance = 1e-4 if case.law is dist.Laplace else 1e-7
    assert_allclose(found, expectation(case.oracle(*params), products), tolerance, 1e-9)


def test_information_where_the_textbook_formulas_cancel():
    def both(v):
        size = information(lambda r: dist.NegativeBinomial(v[0], r[0]), v[1:])
        return information(lambda v: dist.Beta(*v), v), size[0, 0]

    rows = np.array([(2, 0.7), (0.01, 1e8), (3e4, 5), (50, 1e6), (1e3, 0.02)])
    betas, sizes = once(jax.vmap(both), rows)
    with mp.workdps(40):
        for (a, b), beta in zip(rows, betas, strict=True):
            exact = np.diag([mp.psi(1, a), mp.psi(1, b)]) - mp.psi(1, mp.mpf(a) + b)
            assert_allclose(beta, exact.astype(float), 1e-10)
    for (mean, size), found in zip(rows, sizes, strict=True):
        j = np.arange(2.0, 2e6)
        terms = np.cumprod(mean / (mean + size) * (j - 1) / (size + j - 1)) / j
        assert_allclose(found, mean / (mean + size) / size * terms.sum(), 1e-10)


def test_there_is_no_information_where_the_support_moves():
    def moved(v):
        laws = [
            lambda v: dist.Uniform(0, v[0]),
            lambda v: dist.LogNormal(0, 1, shift=v[0]),
            lambda v: dist.Binomial(v[0], 0.5),
            lambda v: dist.Categorical([0.5, 0.5], values=[0, v[0]]),
            lambda v: dist.Categorical([v[0] / 4, 0.5]),
        ]
        return [information(law, v) for law in laws]

    assert not np.isfinite(once(moved, np.array([2.0]))).any()


def test_whiten_keeps_the_batch_and_merges_equal_values():
    def rows(logits):
        law, change = jax.jvp(
            lambda z: dist.Categorical(logits=z, values=[1, 5, 1]), (logits,), (jnp.eye(3),)
        )
        return law.whiten(change)

    found = once(rows, np.zeros((3, 3)))
    assert_allclose((found**2).sum(0), np.array([1, 4, 1]) / 81 / (2 / 9))


@each(
    "Normal",
    "Laplace",
    "LogNormal",
    "Weibull",
    "Gamma",
    "Maxwell",
    "Beta",
    "Bernoulli",
    "Poisson",
)
@pytest.mark.sweep
def test_divergence_and_its_hessian_at_equality(case):
    params = np.array(case.valid[0], float)
    other = 1.3 * params - 0.2

    def everything(v):
        def divergence(w):
            return case.law(*v).kl_divergence(case.law(*w))

        (value, _), (_, hessian) = jax.vmap(
            lambda w: (divergence(w), jax.jacfwd(jax.jacfwd(divergence))(w)), out_axes=0
        )(jnp.stack([other, v]))
        return value, hessian, information(lambda v: case.law(*v), v)

    value, hessian, expected = once(everything, params)
    p, q = case.oracle(*params), case.oracle(*other)
    if hasattr(p, "pmf"):
        exact = expectation(p, lambda x: log_prob(p, x) - log_prob(q, x))
    else:
        ends = np.sort([*p.support(), p.median(), q.median()])
        pieces = integrate.tanhsinh(
            lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), ends[:-1], ends[1:]
        )
        exact = pieces.integral.sum()
    assert_allclose(value, exact, 1e-8)
    assert_allclose(hessian, expected, 1e-9, 1e-12)


def test_divergence_between_families():
    def divergences(one):
        table = dist.Categorical([0.5, 0, 0.5])
        finite = [
            dist.Normal(one, 1).kl_divergence(dist.Laplace(0, 2)),
            dist.Exponential(one).kl_divergence(dist.Gamma(2)),
            dist.LogNormal(0, one, shift=1).kl_divergence(dist.LogNormal(0, 1)),
            table.kl_divergence(dist.Poisson(one)),
            dist.Binomial(9, one / 2).kl_divergence(dist.Binomial(12, 0.2)),
            jax.hessian(lambda s: dist.Weibull(1, one).kl_divergence(dist.Exponential(s)))(one),
        ]
        infinite = [
            dist.Normal(one).kl_divergence(dist.Exponential()),
            dist.Uniform(0, 2).kl_divergence(dist.Uniform(0, one)),
            dist.Bernoulli(one / 2).kl_divergence(dist.Bernoulli(1)),
            dist.Bernoulli(one / 2).kl_divergence(table),
            dist.Poisson(one).kl_divergence(dist.Poisson(0)),
            dist.Poisson(one).kl_divergence(dist.Normal()),
        ]
        return finite, infinite

    finite, infinite = once(divergences, 1.0)
    shifted, plain = stats.lognorm(1, 1), stats.lognorm(1)
    expected = [
        np.log(4) + stats.foldnorm(1).mean() / 2 - stats.norm.entropy(),
        np.euler_gamma,
        -shifted.entropy() - shifted.expect(plain.logpdf),
        stats.entropy([0.5, 0, 0.5, 0], [*stats.poisson(1).pmf([0, 1, 2]), stats.poisson(1).sf(2)]),
        stats.entropy(stats.binom(9, 0.5).pmf(range(13)), stats.binom(12, 0.2).pmf(range(13))),
        1,  # the information on the mean of an exponential law
    ]
    assert_allclose(finite, expected, 1e-8)
    assert_array_equal(infinite, INF)
    with pytest.raises(ValueError, match="other must be a law"):
        dist.Normal().kl_divergence(dist.MultivariateNormal([0], [[1]]))
