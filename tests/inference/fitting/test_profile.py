import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jstat
from jstat import dist, inference

Y = np.random.default_rng(0).gamma(2, 3, 12)
CRITICAL = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_normal_intervals_in_closed_form(dtype, tolerance):
    found = inference.profile_intervals(lambda p: dist.Normal(*p), Y.astype(dtype), [0, 1])
    reach = Y.std() * np.sqrt(np.expm1(CRITICAL / 12))

    def excess(sd):
        return 12 * (2 * np.log(sd / Y.std()) + Y.var() / sd**2 - 1) - CRITICAL

    sd = [optimize.brentq(excess, *ends) for ends in ((0.1, Y.std()), (Y.std(), 99))]
    assert_allclose(found.intervals, [[Y.mean() - reach, Y.mean() + reach], sd], tolerance)


def test_ends_where_walds_interval_leaves_the_parameter_space():
    y = Y[:3]
    found = inference.profile_intervals(
        lambda p: dist.Gamma(p["shape"], p["scale"]), y, {"shape": 1, "scale": 1}, level=0.99
    )
    peak = stats.gamma.logpdf(y, *stats.gamma.fit(y, floc=0)).sum()
    for name, option in (("shape", "fa"), ("scale", "fscale")):
        for end in found.intervals[name].tolist():
            if name == "shape":
                loglik = stats.gamma.logpdf(y, *stats.gamma.fit(y, floc=0, **{option: end})).sum()
            else:
                loglik = -optimize.minimize_scalar(
                    lambda a, end=end: -stats.gamma.logpdf(y, np.exp(a), scale=end).sum()
                ).fun
            assert_allclose(2 * (peak - loglik), stats.chi2.ppf(0.99, 1), 1e-8)
        assert found.intervals[name][0] < found.params[name] < found.intervals[name][1]


def test_an_interval_stops_at_a_limit_and_needs_to_be_told_of_it():
    def model(excess):
        return dist.Normal(0, jnp.sqrt(1 + excess) + 0 * jnp.sqrt(excess + 1e-9))

    y = np.array([1.5, -1.2, 0.9, -1.1])
    assert inference.profile_intervals(model, y, 1.0, lower=0).intervals[0] == 0
    with pytest.raises(jstat.FitError, match="give that edge as lower or upper"):
        inference.profile_intervals(model, y, 1.0)


def test_a_likelihood_that_never_falls_far_enough():
    found = inference.profile_intervals(lambda p: dist.Normal(1 / p), [0.5, 1.5], 2.0, lower=1e-9)
    assert_allclose(found.intervals, [1 / (1 + np.sqrt(CRITICAL / 2)), np.inf], 1e-9)


def test_an_end_at_which_another_parameter_runs_to_infinity():
    def student(p):
        return dist.StudentT(p[0], scale=p[1])

    y = np.random.default_rng(3).standard_t(4, 50)
    found = inference.profile_intervals(student, y, [4, 1])
    peak = stats.t.logpdf(y, found.params[0], 0, found.params[1]).sum()
    # The largest scale goes with the normal law.
    assert_allclose(
        2 * (peak - stats.norm.logpdf(y, 0, found.intervals[1, 1]).sum()), CRITICAL, 1e-6
    )
    assert found.intervals[0, 1] == np.inf
