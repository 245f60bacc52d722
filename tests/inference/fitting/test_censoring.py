import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jstat
from jstat import dist

TIMES = 3 * np.random.default_rng(0).weibull(1.5, 60)


def weibull(p):
    return dist.Weibull(p[0], p[1])


def test_right_censored_exponential_in_closed_form():
    y, censored = np.minimum(TIMES, 3), TIMES > 3
    fit = jstat.mle(dist.Exponential, y, 1.0, censored=censored)
    mean = y.sum() / np.sum(~censored)
    assert_allclose([fit.params, fit.stderr], [mean, mean / np.sqrt(np.sum(~censored))], 1e-8)


def test_all_kinds_of_censoring_together_and_their_gradient():
    kind = np.arange(60) % 4
    y = np.select([kind == 1, kind == 2, kind == 3], [TIMES / 2, 2 * TIMES, np.floor(TIMES)], TIMES)
    y[1] = 0  # censored at the start, where the density is zero or infinite
    codes, width = np.select([kind == 1, kind == 2], [1, -1]), 1.0 * (kind == 3)

    def fit(y):
        return jstat.mle(weibull, y, [1, 1], censored=codes, until=y + width)

    def loss(p, y):
        law = stats.weibull_min(p[0], scale=p[1])
        terms = [law.pdf(y), law.sf(y), law.cdf(y), law.cdf(y + 1) - law.cdf(y)]
        return -np.log(np.choose(kind, terms)).sum()

    oracle = optimize.minimize(loss, [1.5, 3], (y,), "Nelder-Mead", tol=1e-11)
    assert_allclose(fit(y).params, oracle.x, 1e-7)
    assert_allclose(fit(y).loglik, -oracle.fun, 1e-13)
    step = 1e-6 * (y > 0)
    slope = (loss(oracle.x, y - step) - loss(oracle.x, y + step)) / 2
    assert_allclose(jax.grad(lambda y: fit(y).loglik)(y) @ step, slope, 1e-6)


def test_a_censored_point_far_beyond_underflow():
    y = np.append(np.random.default_rng(0).normal(size=99), 60)
    fit = jstat.mle(dist.Normal, y, 0.0, censored=y == 60)
    oracle = optimize.brentq(
        lambda m: np.sum(y[:-1] - m) + np.exp(stats.norm.logpdf(60 - m) - stats.norm.logsf(60 - m)),
        -5,
        5,
    )
    assert_allclose(fit.params, oracle, 1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censored": [0, 1]}, "censored must have the shape of y"),
        ({"censored": [0, 2, 0]}, "censored must be 0 for an exact value"),
        ({"until": [1, 1, 3]}, "until must be at least y"),
        ({"until": [1, np.nan, 3]}, "until must be at least y"),
        ({"censored": [1, 1, 1]}, "no regular optimum|did not converge"),
    ],
)
def test_bad_censoring_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jstat.mle(dist.Exponential, [1, 2, 3], 1.0, **options)
