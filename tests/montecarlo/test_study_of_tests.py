import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jstat
from jstat import Status, dist, inference
from tests.montecarlo.test_study import assert_within_error

KEY = jax.random.key(0)


def test_the_price_of_an_unknown_variance():
    def by_chi_squared(y):
        t = jstat.t_test(y).statistic
        return 10 * jnp.log1p(t**2 / 9) > stats.chi2.isf(0.05, 1)

    methods = {
        "t": jstat.t_test,
        "z": lambda y: jnp.abs(y.mean()) * 10**0.5 > stats.norm.isf(0.025),
        "χ²": by_chi_squared,
    }
    null, shifted = (
        jstat.study(dist.Normal(np.full(10, mean)).sample, methods, key=KEY, replicates=400_000)
        for mean in (0.0, 1.0)
    )
    assert_within_error(null.measure("rejection_rate", "t"), 0.05)
    assert_within_error(null.measure("mean", "χ²"), 0.0703)
    assert_within_error(shifted.measure("rejection_rate", "t"), 0.8031)
    assert_within_error(shifted.measure("mean", "z"), 0.8854)
    assert_allclose(null.measure("rejection_rate", "t")[1], (0.05 * 0.95 / 400_000) ** 0.5, 0.02)
    assert "rejection rate" in null.summary()
    assert "size 0.05" in null.summary()


def test_failed_tests_are_counted_and_left_out_of_the_rate():
    simulate = dist.Bernoulli(np.full(4, 0.7)).sample
    methods = {"t": jstat.t_test, "mean": jnp.mean}
    study = jstat.study(simulate, methods, key=KEY, replicates=1000, truth=0.7, level=0.9)
    heads = 4 * np.asarray(study.outcomes["mean"].estimates)[:, 0]
    varied = heads[(heads > 0) & (heads < 4)]
    assert study.failures("t") == {Status.DEGENERATE: 1000 - len(varied)}
    # Three heads give t = 3 and p = 0.058. Fewer give p > 0.1.
    rejected = varied == 3
    assert_allclose(study.measure("rejection_rate", "t"), [rejected.mean(), stats.sem(rejected)])
    assert "degenerate" in study.summary(names=["p"])
    with pytest.raises(ValueError, match="has a rejection rate"):
        study.measure("bias", "t")


def test_variance_divisors_and_the_mse_matrix():
    def estimates(y):
        found = [inference.moments(y, ddof=ddof) for ddof in (1, 0, -1)]
        return jnp.stack([moments.cov for moments in found])

    simulate, count = dist.Normal(np.zeros(10)).sample, 200_000
    study = jstat.study(simulate, {"s²": estimates}, key=KEY, replicates=count, truth=np.ones(3))
    assert_within_error(study.measure("mse"), [0.2222, 0.1900, 0.1818])

    divisors = np.array([9, 10, 11])
    cov, bias = 18 / np.outer(divisors, divisors), 9 / divisors - 1
    assert_within_error(study.measure("covariance"), cov)
    assert_within_error(study.measure("mse_matrix"), cov + np.outer(bias, bias))

    V, b = study.measure("covariance")[0] * (count - 1) / count, study.measure("bias")[0]
    assert_allclose(study.measure("mse_matrix")[0], V + np.outer(b, b), 1e-12)
    assert_allclose(study.measure("mse")[0].sum(), np.trace(V) + b @ b, 1e-12)
    for matrix, diagonal in (("covariance", "variance"), ("mse_matrix", "mse")):
        assert_allclose(np.diagonal(study.measure(matrix), 0, 1, 2), study.measure(diagonal), 1e-10)
    errors = np.asarray(study.outcomes["s²"].estimates) - 1
    assert_allclose(study.measure("mse_matrix")[1][0, 2], stats.sem(errors[:, 0] * errors[:, 2]))
