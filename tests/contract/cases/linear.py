import operator

import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import jstat
from jstat import Status, inference, regression
from jstat.core.inputs import as_floats
from tests.contract.case import Case, Units, numbers
from tests.contract.cases.regression import collinear, column_units, gaussian, missing, rescale

H = np.array([[0.0, 1, 1], [1, 0, 2]])
NO_ROWS = {"weights": "It takes no rows one by one."}


def _also(*names):
    return lambda result: ravel_pytree([numbers(result), *(getattr(result, n) for n in names)])[0]


def _only(*names):
    return lambda result: ravel_pytree(operator.attrgetter(*names)(result))[0]


def _invariant(*names, change=rescale):
    return tuple(Units(change, operator.attrgetter(name)) for name in names)


def _of_y(*names):
    return _invariant(*names, change=lambda data: data | {"y": 1e-100 * data["y"]})


def _labelled(rng, n):
    return gaussian(rng, n) | {
        "clusters": 1e3 * (np.arange(n) % 7),
        "weights": rng.uniform(1, 2, n),
    }


def _correlated(rng, n):
    return gaussian(rng, n) | {"rho": rng.uniform(0.3, 0.6)}


def _gls(data, **options):
    t = np.arange(len(data["y"]))
    R = data["rho"] ** jnp.asarray(abs(t - t[:, None]), jnp.asarray(data["rho"]).dtype)
    return jstat.gls(data["X"], data["y"], R, **options)


def _instrumented(rng, n):
    data = gaussian(rng, n)
    return data | {"instruments": data["X"] @ [[1, 1, 0], [0, 1, 2]] + rng.normal(size=(n, 3))}


def _sums(rng, n):
    X, y = gaussian(rng, n).values()
    return {"xy": X.T @ y, "yy": y @ y, "nobs": 1.0 * n, "X": X[:3]}


def _from_sums(data, **options):
    (X,) = as_floats(X=data["X"])
    sums = 20 * (X[:, None] * X[..., None]).sum(axis=0), data["xy"], data["yy"], data["nobs"]
    return regression.ols_from_sums(*sums, means=(X.mean(axis=0), data["yy"] / 50), **options)


def _cells(rng, n):
    return {"y": rng.normal(size=n), "a": 1.0 * (np.arange(n) % 2), "b": 1.0 * (np.arange(n) % 5)}


def _anova(*factors, **fixed):
    def call(data, **options):
        groups = tuple(data[name] for name in factors)
        weights = data.get("freq_weights")
        return jstat.anova(data["y"], groups, freq_weights=weights, **fixed, **options)

    def draw(rng, n):
        return {k: v for k, v in _cells(rng, n).items() if k in ("y", *factors)}

    shifted = Units(lambda data: data | {"y": data["y"] + 1e6}, lambda test: test.pvalue)
    units = (shifted, *_of_y("pvalue"))
    return Case(
        "anova",
        call,
        draw,
        lambda d: d | {"y": 0 * d["y"]},
        Status.DEGENERATE,
        units,
        fixed=factors,
    )


def _after_fit(name, then, units, sigma=None, **fields):
    def call(data, **options):
        return then(jstat.ols(**data, sigma=sigma, check=False), data, **options)

    return Case(name, call, gaussian, collinear, Status.RANK_DEFICIENT, units, **fields)


def _nested(fit, data, **options):
    restricted = jstat.ols(**data | {"X": np.empty((len(data["y"]), 0), np.float32)})
    return inference.nested_f_test(fit, restricted, **options)


CASES = {
    "weighted and clustered ols": Case(
        "ols",
        lambda data, **options: jstat.ols(**data, **options),
        _labelled,
        lambda data: data | {"clusters": 0 * data["clusters"]},
        Status.DEGENERATE,
        column_units(2.0**30, 1e-6),
        _also("r_squared"),
        fixed=("clusters",),
    ),
    "constrained ols": Case(
        "ols",
        lambda data, **options: jstat.ols(**data, constraints=(H[0], 0.2), cov="HC3", **options),
        gaussian,
        collinear,
        Status.RANK_DEFICIENT,
        column_units(2.0**30, 1e-6)[3:],
    ),
    "gls": Case(
        "gls",
        _gls,
        _correlated,
        lambda data: data | {"rho": 1.0},
        Status.NOT_POSITIVE_DEFINITE,
        column_units(2.0**30, 1e-6),
        _also("r_squared"),
        exempt={
            "weights": "Its rows are not independent.",
            "memory": "It is about an n × n matrix.",
        },
    ),
    "iv": Case(
        "iv",
        lambda data, **options: jstat.iv(**data, **options),
        _instrumented,
        lambda data: data | {"instruments": data["instruments"][:, [0, 0, 0]]},
        Status.RANK_DEFICIENT,
        (
            *column_units(2.0**30, 1e-6)[:2],
            *column_units(2.0**30, 1e-6)[3:5],
            *_invariant("cragg_donald"),
        ),
        _also("cragg_donald", "first_stage_f", "sargan"),
    ),
    "multi_output": Case(
        "regression.multi_output",
        lambda data, **options: regression.multi_output(**data, **options),
        lambda rng, n: {"X": gaussian(rng, n)["X"], "Y": rng.normal(size=(n, 2))},
        missing,
        Status.NON_FINITE,
        _invariant("pvalues", "loglik"),
        _also("r_squared"),
    ),
    "ols_from_sums": Case(
        "regression.ols_from_sums",
        _from_sums,
        _sums,
        lambda data: data | {"yy": 0 * data["yy"]},
        Status.INVALID_INPUT,
        _invariant("r_squared", change=lambda d: d | {"X": 1e100 * d["X"], "xy": 1e100 * d["xy"]}),
        exempt=NO_ROWS,
    ),
    "forward selection": Case(
        "regression.stagewise",
        lambda data, **options: regression.stagewise(**data, forward=True, **options),
        gaussian,
        collinear,
        Status.RANK_DEFICIENT,
        _invariant("statistic", "bic", "vif"),
        _only("params", "rss", "statistic", "bic", "vif"),
    ),
    "one-way anova": _anova("b", levels=5),
    "factorial anova": _anova("a", "b", levels=(2, 5)),
    "diagnostics": _after_fit(
        "regression.diagnostics",
        lambda fit, data, **options: regression.diagnostics(fit, **data, **options),
        _invariant("cooks_distance", "vif") + _of_y("studentized"),
        exempt={"weights": "It has a value for each row. test_diagnostics.py repeats them."},
    ),
    "linear_hypothesis": _after_fit(
        "inference.linear_hypothesis",
        lambda fit, _, **options: inference.linear_hypothesis(fit, H, **options),
        _of_y("pvalue"),
    ),
    "confidence_region": _after_fit(
        "inference.confidence_region",
        lambda fit, _, **options: inference.confidence_region(fit, H=H, **options),
        _of_y("radius"),
        sigma=2,  # F's quantiles are slow to differentiate, and are tested with the law
        numbers=lambda region: jnp.append(region.intervals(), region.semi_axes),
    ),
    "nested_f_test": _after_fit("inference.nested_f_test", _nested, _of_y("pvalue")),
}
