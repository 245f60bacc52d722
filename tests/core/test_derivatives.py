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
        return jstat.mle(jstat.dist.Poisson, Y, 1.0, freq_weights=w).stderr

    def exact(w):
        return jnp.sqrt(w @ Y) / w.sum()

    found, expected = (jax.jit(jax.jacrev(jax.grad(fn)))(1 + X) for fn in (ours, exact))
    assert_allclose(found, expected, 1e-7)


def test_a_failure_raises_under_plain_grad():
    with pytest.raises(jstat.FitError, match="constant"):
        jax.grad(lambda y: jstat.ols(np.ones(5), y).params[1])(Y)
