"""The orders of differentiation that the contract suite leaves out, on the shared rules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jstat

X, Y = np.arange(5.0), np.array([1.0, 3, 2, 5, 9])


def test_reverse_over_reverse_matches_the_closed_form():
    def ours(w):
        return jstat.mle(jstat.dist.Exponential, Y, 1.0, freq_weights=w).stderr

    def exact(w):
        return w @ Y / w.sum() ** 1.5

    found, expected = (jax.jit(jax.jacrev(jax.grad(fn)))(1 + X) for fn in (ours, exact))
    assert_allclose(found, expected, 1e-7)


def test_a_failure_raises_under_plain_grad():
    with pytest.raises(jstat.FitError, match="constant"):
        jax.grad(lambda y: jstat.ols(np.ones(5), y).params[1])(Y)


def test_second_derivatives_through_a_loop():
    def in_a_scan(log_prob):
        def total(scale):
            return jax.lax.scan(lambda s, y: (s * 0.9, log_prob(y, s)), scale, Y)[1].sum()

        return jax.jit(jax.hessian(total))(2.0)

    ours = in_a_scan(lambda y, s: jstat.dist.Gamma(s, s).log_prob(y))
    assert_allclose(ours, in_a_scan(lambda y, s: jax.scipy.stats.gamma.logpdf(y, s, 0, s)), 1e-12)


def test_second_derivatives_through_replicated_fits():
    def curvature(estimator):
        def total(sd):
            def run(key):
                return estimator(jstat.dist.Normal(1, sd).sample(key, 5))

            return jnp.sum(jstat.replicate(run, jax.random.key(0), 4, chunk=2) ** 3)

        return jax.jit(jax.hessian(total))(2.0)

    assert_allclose(
        curvature(lambda y: jstat.mle(jstat.dist.Normal, y, 0.0).params), curvature(jnp.mean), 1e-9
    )
