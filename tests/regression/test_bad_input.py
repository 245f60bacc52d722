"""Bad input names its cause, or under a trace gives the matching status."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest

import jstat
from jstat import Status

X = np.column_stack([np.arange(6.0), [2, 1, 4, 3, 7, 5]])
Y = np.array([0.0, 1, 1, 0, 1, 0])
GOOD = {"X": X, "y": Y, "weights": np.ones(6), "freq_weights": np.ones(6)}
logistic = functools.partial(jstat.glm, family="binomial")
poisson = functools.partial(jstat.glm, family="poisson")
both = pytest.mark.parametrize("fit", [jstat.ols, logistic], ids=["ols", "glm"])


def changed(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


def assert_fails(fit, arguments, status, message):
    with pytest.raises(jstat.FitError, match=message) as error:
        fit(**GOOD | arguments)
    assert error.value.status == status
    assert jax.jit(fit)(**GOOD | arguments).status == status


@both
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:5]}, r"y must have one value for each row, so shape \(6,\)"),
        ({"y": Y[:, None]}, r"y must .* has shape \(6, 1\)"),
        ({"X": X.T}, "y must have one value for each row"),
        ({"X": X[None]}, "X must have shape .* use jax.vmap"),
        ({"X": X[:0], "y": Y[:0]}, "X has no rows"),
        ({"X": X[:, :0], "intercept": False}, "X has no columns"),
        ({"X": None}, "X must be an array"),
        ({"X": [[1, 2], [3]]}, "X must be a rectangular array"),
        ({"X": pd.DataFrame({"a": list("abcdef")})}, "X must be a rectangular array of real"),
        ({"y": Y * 1j}, "y must hold real numbers"),
        ({"weights": 2.0}, "weights must have one value for each row"),
        ({"aliased": "keep"}, "aliased must be one of 'fail', 'drop'"),
    ],
)
def test_shapes_and_options(fit, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**GOOD | arguments)


@both
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ({"X": changed(X, (2, 1), np.nan)}, Status.NON_FINITE, "column 1 of X holds NaN.*Remove"),
        ({"X": changed(X, (2, 0), np.inf)}, Status.NON_FINITE, "column 0 of X holds NaN"),
        ({"y": changed(Y, 0, np.nan)}, Status.NON_FINITE, "y holds NaN"),
        ({"weights": changed(np.ones(6), 0, np.nan)}, Status.NON_FINITE, "weights holds NaN"),
        ({"weights": changed(np.ones(6), 0, -1)}, Status.INVALID_INPUT, "^weights has a negative"),
        ({"freq_weights": -np.ones(6)}, Status.INVALID_INPUT, "freq_weights has a negative"),
        ({"freq_weights": np.zeros(6)}, Status.INVALID_INPUT, "freq_weights is all zero"),
        ({"weights": Y, "freq_weights": 1 - Y}, Status.INVALID_INPUT, "Every row has weight 0"),
        ({"freq_weights": np.full(6, 0.25)}, Status.RANK_DEFICIENT, "fewer rows than coeff"),
        ({"X": np.eye(6)}, Status.RANK_DEFICIENT, "fewer rows than coefficients.*remove columns"),
        ({"X": changed(X, np.s_[:, 0], 0.1)}, Status.RANK_DEFICIENT, "column 0 of X is constant"),
        ({"X": X[:, [0, 0]] * [1, 0.3]}, Status.RANK_DEFICIENT, 'column 1 .* aliased="drop"'),
        ({"X": X * 0}, Status.RANK_DEFICIENT, "column 0, 1 of X"),
    ],
)
def test_values(fit, arguments, status, message):
    assert_fails(fit, arguments, status, message)


def test_responses_outside_the_range():
    assert_fails(logistic, {"y": 2 * Y - 1}, Status.INVALID_INPUT, "between 0 and 1")
    assert_fails(logistic, {"y": Y + 1}, Status.INVALID_INPUT, "between 0 and 1")
    assert_fails(poisson, {"y": Y - 1}, Status.INVALID_INPUT, "y must be 0 or more")
    with pytest.raises(jstat.FitError, match="y must be positive"):
        jstat.glm(X, Y, family="gamma")


def test_faults_of_one_estimator():
    assert_fails(poisson, {"offset": changed(Y, 0, -np.inf)}, Status.NON_FINITE, "offset holds")
    assert_fails(jstat.ols, {"X": np.eye(6)[:, 1:]}, Status.DEGENERATE, "only as many rows")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "logistic"}, "family must be one of 'binomial', 'poisson'"),
        ({"link": "inverse"}, "For the binomial family, link must be one of"),
        ({"family": "poisson", "link": "logit"}, "poisson family, link must be one of 'log'"),
        ({"dispersion": "deviance"}, 'dispersion must be a number, "pearson" or None'),
        ({"dispersion": [1, 2]}, "dispersion must be one number"),
        ({"size": 2}, 'size is only for family="negative_binomial"'),
        ({"family": "negative_binomial", "dispersion": "pearson"}, "with an estimated size"),
        ({"firth": True, "link": "probit"}, "firth=True needs the binomial family with the logit"),
        ({"firth": True, "cov": "HC0"}, "firth=True has only the classical covariance"),
        ({"optimizer": "lbfgs"}, "optimizer must be an optax optimizer"),
        ({"max_steps": 0}, "max_steps must be a positive integer"),
    ],
)
def test_glm_options(options, message):
    with pytest.raises(ValueError, match=message):
        logistic(X, Y, **options)


@pytest.mark.parametrize(
    "y",
    [
        np.ma.masked_equal([0, 1, 9, 0, 1, 0], 9),
        pd.array([0, 1, None, 0, 1, 0]),
        [0, 1, None, 0, 1, 0],
    ],
    ids=["masked", "nullable", "None"],
)
def test_every_kind_of_missing_value_is_seen(y):
    with pytest.raises(jstat.FitError, match="y holds NaN"):
        jstat.ols(X, y)


def test_arguments_of_a_fits_methods():
    fit = jstat.ols(X, Y)
    with pytest.raises(ValueError, match=r"X must have shape \(n, 2\)"):
        fit.predict([1.0, 2.0])
    with pytest.raises(ValueError, match="level must be a number between 0 and 1"):
        fit.conf_int(95)
    with pytest.raises(ValueError, match="names needs one entry for each"):
        fit.summary(names=["a", "b"])
