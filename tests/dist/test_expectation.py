"""`expect` is right, or it is NaN."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jstat import dist
from tests.dist.cases import NAN, once


def test_what_cannot_be_trusted_is_nan():
    def several(x):
        smooth = [jnp.exp(x), jnp.cos(3 * x)]
        return jnp.stack([*smooth, abs(x), x > 1, abs(x) < 2, jnp.cos(900 * x), jnp.exp(x * x)])

    found = once(lambda: dist.Normal(0.25, 1).expect(several))
    assert_allclose(found, [np.exp(0.75), np.cos(0.75) * np.exp(-4.5), *[NAN] * 5], 1e-12)
    assert np.isnan(once(lambda: dist.Normal(2, 1).expect(jnp.log)))
    assert np.isnan(once(lambda: dist.Normal(0, -1).expect(jnp.ones_like)))


def test_a_kink_never_passes_by_the_luck_of_its_position():
    c = np.linspace(-6, 6, 2001)
    found = once(lambda: dist.Normal().expect(lambda x: abs(x - c)))
    assert np.nanmax(abs(found / stats.foldnorm(abs(c)).mean() - 1)) < 1.5e-8


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-5)])
def test_counts_of_any_spread(dtype, tolerance):
    mean, size = np.array([(3, 2), (1e3, 0.3), (1e5, 5), (1e6, np.inf), (0, 1)], dtype).T

    def moments(mean):
        law = dist.NegativeBinomial(mean, size)
        return law.expect(lambda k: jnp.stack([k, (k - mean) ** 2, k % 3 == 0]))

    first, second, thirds = once(moments, mean)
    assert_allclose([first, second], [mean, mean + mean**2 / size], tolerance)
    # A short range is summed count by count. On a wide one, a rough function must not pass.
    assert_allclose(thirds[0], stats.nbinom(2, 0.4).pmf(np.arange(0, 200, 3)).sum(), tolerance)
    assert np.isnan(thirds[2:4]).all()


def test_a_divergent_sum_is_nan():
    found = once(lambda: dist.NegativeBinomial(1, 1).expect(lambda k: jnp.array([1.5, 2, 3]) ** k))
    assert_allclose(found, [2, NAN, NAN], 1e-12)


def test_derivatives_in_the_law_and_in_the_function():
    def transforms(v):
        gamma = dist.Gamma(v[0]).expect(lambda x: v[1] * jnp.log(x))
        return gamma + dist.Poisson(v[2]).expect(lambda k: k * k)

    found = once(jax.grad(transforms), np.array([0.3, 2, 4]))
    assert_allclose(found, [2 * special.polygamma(1, 0.3), special.digamma(0.3), 9], 1e-9)


def test_a_result_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="must end in the batch shape"):
        jax.eval_shape(lambda: dist.Normal(np.zeros(3)).expect(lambda x: x[:2]))
