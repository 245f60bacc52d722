"""Densities, tails, quantiles and moments against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jstat import dist
from tests.dist.cases import INF, NAN, each, log_prob, once

POINTS = np.array([-7, -1, -0.2, 0, 0.5, 0.99, 1, 2, 2.5, 3, 12, 380, 1e3])
# SciPy finds some upper quantiles from 1 − p, which is exact for these.
LEVELS = np.array([2.0**-20, 2.0**-7, 0.3125, 0.5, 0.8125, 1 - 2.0**-10])


@each()
def test_against_scipy_and_at_the_edges(case):
    def everything(params, x, p):
        law = case.law(*params[..., None])
        tails = law.cdf(x), law.sf(x), law.log_cdf(x), law.log_sf(x)
        return law.log_prob(x), *tails, law.ppf(p), law.mean, law.variance

    x, p = np.r_[POINTS, -INF, INF, NAN], np.r_[LEVELS, 0, 1, -0.1, 1.1, NAN]
    found = once(everything, np.array(case.valid + case.invalid, float).T, x, p)
    assert all(np.isnan(values[len(case.valid) :]).all() for values in found)
    for params, density, cdf, sf, log_cdf, log_sf, ppf, *moments in zip(
        case.valid, *found, strict=False
    ):
        oracle = case.oracle(*params)
        expected = log_prob(oracle, POINTS)
        if oracle.dist.name in ("ncx2", "ncf"):  # SciPy's far densities are inexact, or underflow
            density, expected = np.exp(density), np.exp(expected)
            assert_allclose(density, [*expected, 0, 0, NAN], 1e-10, 1e-30)
        else:
            assert_allclose(density, [*expected, -INF, -INF, NAN], 1e-11, 1e-14)
        for tail, log_tail, exact in [
            (cdf, log_cdf, [*oracle.cdf(POINTS), 0, 1, NAN]),
            (sf, log_sf, [*oracle.sf(POINTS), 1, 0, NAN]),
        ]:
            floor = 1e-15 if oracle.dist.name in ("ncx2", "ncf", "nct") else 1e-250
            assert_allclose([tail, np.exp(log_tail)], [exact, exact], 1e-10, floor)
        assert_allclose(ppf, [*oracle.ppf(LEVELS), *oracle.support(), NAN, NAN, NAN], 1e-9)
        assert_allclose(np.ravel(moments), [oracle.mean(), oracle.var()], 1e-12)


@each("Normal", "Laplace", "Uniform", "LogNormal", "Weibull", "Exponential", "Bernoulli")
def test_upper_quantiles(case):
    found = once(lambda p: case.law(*case.valid[0]).isf(p), np.r_[LEVELS, 1, 0])
    oracle = case.oracle(*case.valid[0])
    assert_allclose(found, [*oracle.isf(LEVELS), *oracle.support()], 1e-12)


def test_count_quantiles_undo_the_tails():
    law, k = dist.Poisson(20), np.arange(50.0)
    assert_array_equal(once(lambda k: (law.ppf(law.cdf(k)), law.isf(law.sf(k))), k), [k, k])


def test_degenerate_and_limiting_laws():
    def logs(k):
        laws = [
            dist.Poisson(0),
            dist.Bernoulli(1.0),
            dist.Bernoulli(logits=-INF),
            dist.NegativeBinomial(0, 2),
        ]
        binomial = dist.Binomial(np.array([[2], [2], [0]]), np.array([[0], [1], [0.5]]))
        limit = dist.NegativeBinomial(3, np.array([[1e18], [INF]]))
        certain = jnp.vstack([*(law.log_prob(k) for law in laws), binomial.log_prob(k)])
        return certain, binomial.cdf(k), limit.log_prob(k), limit.sf(k)

    k = np.arange(3.0)
    certain, cdf, limit, sf = once(logs, k)
    assert_array_equal(np.exp(certain), np.eye(3)[[0, 1, 0, 0, 0, 2, 0]])
    assert_array_equal(cdf, [[1, 1, 1], [0, 0, 1], [1, 1, 1]])
    assert_allclose(limit, [stats.poisson(3).logpmf(k)] * 2, 1e-13)
    assert_allclose(sf, [stats.poisson(3).sf(k)] * 2, 1e-12)


def test_a_table_in_any_order_with_repeats():
    def everything(x, p):
        law = dist.Categorical([0.2, 0.1, 0, 0.4, 0.3], values=[2, -1, 9, 0.5, 2])
        tails = law.cdf(x), jnp.exp(law.log_cdf(x)), 1 - law.sf(x), -jnp.expm1(law.log_sf(x))
        return jnp.exp(law.log_prob(x)), tails, law.ppf(p), law.isf(1 - p), law.variance

    p = np.array([0, 0.05, 0.11, 0.5, 0.51, 1])
    mass, tails, ppf, isf, variance = once(everything, np.array([-2, -1, 0, 0.5, 2, 9]), p)
    assert_allclose(mass, [0, 0.1, 0, 0.4, 0.5, 0])
    assert_allclose(tails, [[0, 0.1, 0.1, 0.5, 1, 1]] * 4)
    assert_array_equal([ppf, isf], [[-1, -1, 0.5, 0.5, 2, 2]] * 2)
    assert_allclose(variance, 2.2 - 1.1**2)


def test_invalid_tables_and_far_logits():
    assert np.isnan(dist.Categorical([[0.5, 0.4], [1.5, -0.5], [NAN, 1]]).mean).all()
    found = once(dist.Categorical(logits=[0, -2000, -INF]).log_prob, np.arange(4))
    assert_array_equal(found, [0, -2000, -INF, -INF])


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="do not broadcast"):
        dist.Normal(np.zeros(3), np.ones(2))
    with pytest.raises(ValueError, match="exactly one of p and logits"):
        dist.Bernoulli(0.5, logits=0.0)
    with pytest.raises(ValueError, match="rate must hold real numbers"):
        dist.Poisson("3")
    with pytest.raises(ValueError, match="one entry for each outcome"):
        dist.Categorical([0.5, 0.5], values=[1, 2, 3])
    with pytest.raises(ValueError, match="x has the batch shape"):
        dist.Normal(np.zeros(3)).cdf(np.zeros(2))
    with pytest.raises(ValueError, match="shape must hold whole numbers"):
        dist.Normal().sample(jax.random.key(0), -1)
    with pytest.raises(ValueError, match="Only laws of one real number"):
        dist.ComplexNormal().ppf(0.5)
    with pytest.raises(AttributeError, match="cannot be changed"):
        dist.Normal().loc = 1


@each()
def test_shapes_and_dtypes(case):
    def everything(params):
        law = case.law(*params)
        methods = law.log_prob, law.sf, law.log_cdf, law.isf
        assert (law.batch_shape, law.event_shape) == ((3,), ())
        return [*(method(0.5) for method in methods), law.mean, law.variance]

    params = np.ones((len(case.valid[0]), 3), np.float32)
    assert {(v.shape, v.dtype.name) for v in jax.eval_shape(everything, params)} == {
        ((3,), "float32")
    }


def test_python_numbers_follow_the_arrays():
    assert jax.eval_shape(dist.Poisson(2.0).log_prob, np.float32(1)).dtype == np.float32
    assert jax.eval_shape(dist.Poisson(2).log_prob, np.arange(3)).dtype == np.float64


def test_a_law_keeps_its_values_when_the_callers_array_changes():
    loc = np.zeros(2)
    law = dist.Normal(loc)
    loc += 1
    assert_array_equal(law.mean, [0, 0])


@each()
@pytest.mark.sweep
def test_draws_and_tails_lower_for_cuda_with_no_host_call(case):
    def run(key, params):
        law = case.law(*params)
        return law.sf(law.sample(key, 3))

    keys, params = jax.random.split(jax.random.key(0), 2), np.float32(case.valid[0])
    traced = jax.jit(jax.vmap(run, (0, None))).trace(keys, params)
    assert "custom_call" not in traced.lower(lowering_platforms=("cuda",)).as_text()
