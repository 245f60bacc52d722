import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats import power as oracle

import jstat
from jstat.inference import detectable_effect, power, sample_size

EFFECTS, N = np.array([0, 0.05, 0.3, 0.8]), np.array([[5], [20.5], [40]])


def test_the_power_of_the_t_test_and_of_the_z_test():
    assert_allclose([power(1.0, 10), power(1.0, 10, test="z")], [0.8031, 0.8854], atol=5e-5)
    c, law = stats.t.isf(0.025, 9), stats.nct(9, 10**0.5)
    assert_allclose(power(1.0, 10), law.sf(c) + law.cdf(-c), 1e-10)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"test": "two-sample t", "ratio": 2.5, "alternative": "greater"},
            lambda d, n: oracle.TTestIndPower().power(d, n, 0.01, 2.5, alternative="larger"),
        ),
        (
            {"test": "two-sample z", "ratio": 0.5},
            lambda d, n: oracle.NormalIndPower().power(d, n, 0.01, 0.5),
        ),
        (
            {"test": "chi-squared", "df": 3},
            lambda w, n: oracle.GofChisquarePower().power(w, n, 0.01, 4),
        ),
        ({"test": "F", "df": 2}, lambda f, n: oracle.FTestAnovaPower().power(f, n, 0.01, 3)),
    ],
    ids=["t", "z", "chi-squared", "F"],
)
def test_power_curves_match_statsmodels(options, expected):
    found = power(EFFECTS, N, size=0.01, **options)
    assert_allclose(found[:, 0], 0.01, 1e-9)
    assert_allclose(found[:, 1:], expected(EFFECTS[1:], N), 1e-8)


def test_sample_sizes_and_effects_of_the_two_sample_t_test():
    def exact(d, n):
        c = stats.t.isf(0.025, 2 * n - 2)
        return sum(stats.nct.sf(c, 2 * n - 2, sign * d * (n / 2) ** 0.5) for sign in (1, -1))

    assert_allclose(sample_size(0.5, 0.8, test="two-sample t"), 63.77, atol=0.005)
    for d, target in itertools.product((-1e-3, 0.5, 1.2), (0.2, 0.8, 0.999999)):
        n = float(sample_size(d, target, test="two-sample t"))
        assert_allclose(exact(d, n), target, 1e-9)
        assert_allclose(detectable_effect(n, target, test="two-sample t"), abs(d), 1e-7)
    assert_allclose(exact(7, float(sample_size(7.0, 0.8, test="two-sample t"))), 0.8, 1e-9)
    # Here one degree of freedom is more than enough.
    assert sample_size(50.0, 0.8, test="two-sample t") == 1.5


def test_the_sample_size_of_a_chi_squared_test():
    n = float(sample_size(0.3, 0.9, test="chi-squared", df=3))
    assert_allclose(stats.ncx2.sf(stats.chi2.isf(0.05, 3), 3, 0.09 * n), 0.9, 1e-10)


def test_the_one_sided_z_test_has_closed_forms_with_their_derivatives():
    options, shift = {"test": "z", "alternative": "less"}, stats.norm.ppf([0.95, 0.8]).sum()
    n, slope = jax.value_and_grad(lambda d: sample_size(d, 0.8, **options))(-0.5)
    assert_allclose([n, slope], [4 * shift**2, 16 * shift**2], 1e-11)
    assert_allclose(detectable_effect(25, 0.8, **options), -shift / 5, 1e-12)


@pytest.mark.parametrize(
    ("options", "exact"),
    [
        (
            {},
            lambda d, n: (
                1 - np.diff(stats.nct.cdf(stats.t.ppf([0.025, 0.975], n - 1), n - 1, d * n**0.5))[0]
            ),
        ),
        (
            {"test": "chi-squared", "df": 3},
            lambda w, n: stats.ncx2.sf(stats.chi2.isf(0.05, 3), 3, n * w**2),
        ),
        (
            {"test": "F", "df": 3},
            lambda f, n: stats.ncf.sf(stats.f.isf(0.05, 3, n - 4), 3, n - 4, n * f**2),
        ),
    ],
    ids=["t", "chi-squared", "F"],
)
@pytest.mark.sweep
def test_the_gradient_of_power_in_the_effect_and_the_sample_size(options, exact):
    at = np.array([0.5, 20.0])
    expected = [(exact(*at + h) - exact(*at - h)) / 2e-4 for h in 1e-4 * np.eye(2)]
    assert_allclose(jax.jit(jax.grad(lambda v: power(*v, **options)))(at), expected, 1e-6)


def test_a_power_that_cannot_be_reached_is_flagged():
    options = {"test": "z", "alternative": "less"}
    with pytest.raises(jstat.FitError, match="the one-sided test does not look for"):
        sample_size(0.5, 0.8, **options)
    with pytest.raises(jstat.FitError, match="The effect is zero"):
        sample_size(0.0, 0.8, test="two-sample t")
    for target in (0.05, 0.01, 1.0, np.nan):
        with pytest.raises(jstat.FitError, match="power must be above size"):
            sample_size(0.5, target, test="two-sample t")
    with pytest.raises(jstat.FitError, match="leave some degrees of freedom"):
        power(0.5, 1)
    with pytest.raises(jstat.FitError, match="does not look for"):
        sample_size([-0.5, 0.5], 0.8, **options)
    assert np.isnan(sample_size([-0.5, 0.5], 0.8, **options, check=False)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "anova"}, "test must be one of"),
        ({"test": "F"}, "df must be given"),
        ({"df": 3}, "df must be given"),
        ({"ratio": 2}, "ratio is for"),
        ({"test": "F", "df": 2, "alternative": "less"}, "alternative has no meaning"),
        ({"size": [0.1, 0.2, 0.3]}, "do not broadcast"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        power(EFFECTS, 10, **options)
