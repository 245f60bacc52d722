import operator

import jax.numpy as jnp
import numpy as np

import jstat
from jstat import Status, dist, inference
from tests.contract.case import Case, Units, numbers
from tests.contract.cases.summaries import BARE, missing, on_grid, scaled, shifted

pvalue = operator.attrgetter("pvalue")


def _with_interval(test):
    return jnp.append(numbers(test), test.conf_int())


def _two_samples(rng, n):
    x, noise = rng.normal(size=(2, n))
    return {"x": on_grid(x), "y": on_grid(0.3 + 0.2 * x + 1.2 * noise)}


def _constant(data):
    return data | {"x": 0 * data["x"] + 0.1, "y": 0 * data["y"] + 0.1}


def _on_two_samples(estimator, *, independent=True, options=None, **fields):
    def call(data, **more):
        if independent and "freq_weights" in data:
            data = data | {"freq_weights": (data["freq_weights"],) * 2}
        return operator.attrgetter(estimator)(jstat)(**data, **options or {}, **more)

    changes = scaled(1e-200, "x", "y"), scaled(1e200, "x", "y"), shifted("x", "y")
    units = tuple(Units(change, pvalue, tolerance=1e-12) for change in changes)
    return Case(
        estimator, call, _two_samples, _constant, Status.DEGENERATE, units, binary="x", **fields
    )


def _case(name, draw, spoil, status, units=(), call=None, **fields):
    function = getattr(inference, name)

    def plain(data, **options):
        return function(**data, **options)

    return Case(f"inference.{name}", call or plain, draw, spoil, status, units, **fields)


def _numbers(**ranges):
    return lambda rng, n: {name: rng.uniform(*limits) for name, limits in ranges.items()}


def _set(name, value):
    return lambda data: data | {name: 0 * data[name] + value}


def _planning(name, bad, **ranges):
    """A z test stands in for the others, whose noncentral laws take minutes to differentiate."""
    return _case(
        name,
        _numbers(**ranges, size=(0.01, 0.1), ratio=(1, 2)),
        _set(bad, -1),
        Status.INVALID_INPUT,
        call=lambda data, **options: getattr(inference, name)(
            **data, test="two-sample z", **options
        ),
        exempt=BARE | NO_ROWS | NO_UNITS,
    )


def _against_a_law(data, **options):
    law = dist.Laplace(data["loc"], data["scale"])
    return inference.ks_test(data["x"], law, freq_weights=data.get("freq_weights"), **options)


def _detector(data, **options):
    laws = (dist.Bernoulli(data[name]) for name in ("null", "alternative"))
    return inference.neyman_pearson(*laws, n=10, size=data["size"], **options)


def _roc(data, **options):
    weights = (data["freq_weights"],) * 2 if "freq_weights" in data else None
    return inference.roc(data["x"], data["y"], freq_weights=weights, **options)


def _posterior(data, **options):
    laws = [dist.Normal(0, data["scale"]), dist.Laplace(0, 0.8 * data["scale"])]
    rest = {name: value for name, value in data.items() if name != "scale"}
    return inference.hypothesis_posterior(laws, **rest, **options)


def _with(draw, **constants):
    return lambda rng, n: draw(rng, n) | constants


NO_ROWS = {"weights": "It takes a few numbers and no rows.", "memory": "Its input has one size."}
NO_UNITS = {"units": "Its inputs are counts, probabilities or ratios."}

CASES = {
    "t_test": _on_two_samples("t_test"),
    "variance_test": _case(
        "variance_test",
        lambda rng, n: {"x": on_grid(rng.normal(size=n)), "null": 1.2},
        _set("x", 0.1),
        Status.DEGENERATE,
        (
            Units(lambda d: scaled(1e200, "null")(scaled(1e100, "x")(d)), pvalue, tolerance=1e-12),
            Units(shifted("x"), pvalue, tolerance=1e-12),
        ),
    ),
    "binomial_test": _case(
        "binomial_test",
        _with(_numbers(p=(0.3, 0.5)), k=9.0, n=30.0),
        _set("p", 2),
        Status.INVALID_INPUT,
        call=lambda data, **options: inference.binomial_test(**data, alternative="less", **options),
        fixed=("k", "n"),
        exempt=NO_ROWS | NO_UNITS,
    ),
    "chi_squared_test": _case(
        "chi_squared_test",
        lambda rng, n: {"counts": 1.0 + rng.poisson(20, (n, 2))},
        _set("counts", 0),
        Status.DEGENERATE,
        exempt=NO_UNITS | {"weights": "The counts are the weights."},
    ),
    "correlation_test": _on_two_samples(
        "inference.correlation_test", independent=False, numbers=_with_interval
    ),
    "spearman correlation_test": _on_two_samples(
        "inference.correlation_test", independent=False, options={"method": "spearman"}
    ),
    # A small weight makes a tie, and with it a jump from the exact law to the normal one.
    "mann_whitney_test": _on_two_samples("inference.mann_whitney_test", options={"exact": False}),
    "ks_test": _case(
        "ks_test",
        lambda rng, n: {"x": on_grid(rng.normal(size=n)), "loc": 0.25, "scale": 1.0},
        _set("scale", -1),
        Status.INVALID_INPUT,
        (
            Units(scaled(1e-200, "x", "loc", "scale"), pvalue, tolerance=1e-12),
            Units(shifted("x", "loc"), pvalue, tolerance=1e-12),
        ),
        _against_a_law,
    ),
    "two-sample ks_test": _on_two_samples(
        "inference.ks_test",
        exempt={"derivatives": "It is a step in the data and in whole weights."},
    ),
    "adjust_pvalues": _case(
        "adjust_pvalues",
        lambda rng, n: {"pvalues": rng.permutation(np.linspace(0.1, 0.9, n) ** 2)},
        _set("pvalues", 2),
        Status.INVALID_INPUT,
        call=lambda data, **options: inference.adjust_pvalues(
            **data, method="benjamini-hochberg", **options
        ),
        exempt=BARE | NO_UNITS | {"weights": "A NaN leaves a p-value out."},
    ),
    "neyman_pearson": _case(
        "neyman_pearson",
        _numbers(null=(0.4, 0.5), alternative=(0.7, 0.8), size=(0.05, 0.1)),
        _set("null", 2),
        Status.INVALID_INPUT,
        call=_detector,
        numbers=lambda test: jnp.stack([test.threshold, test.gamma, test.size, test.power]),
        exempt=NO_ROWS | NO_UNITS,
    ),
    "roc": _case(
        "roc",
        _two_samples,
        missing("x"),
        Status.NON_FINITE,
        (Units(scaled(1e-200, "x", "y"), lambda curve: curve.power),),
        _roc,
        # The points of the curve repeat, or do not, as the rows do.
        numbers=lambda curve: curve.area[None],
        binary="x",
    ),
    "matched_filter": _case(
        "matched_filter",
        lambda rng, n: {"y": rng.normal(size=n), "signal": rng.normal(size=n), "sigma": 1.5},
        _set("signal", 0),
        Status.DEGENERATE,
        (Units(scaled(1e-200, "y", "signal", "sigma"), lambda test: test.log_ratio),),
        binary="signal",
    ),
    "hypothesis_posterior": _case(
        "hypothesis_posterior",
        lambda rng, n: {"y": rng.normal(size=n), "scale": 1.0, "prior": np.array([1.0, 2])},
        _set("scale", -1),
        Status.INVALID_INPUT,
        (Units(scaled(1e-200, "y", "scale"), lambda found: found.probabilities),),
        _posterior,
        binary="y",
    ),
    "power": _planning("power", "n", effect=(0.3, 0.6), n=(20, 40)),
    "sample_size": _planning("sample_size", "power", effect=(0.3, 0.6), power=(0.6, 0.9)),
    "detectable_effect": _planning("detectable_effect", "n", n=(20, 40), power=(0.6, 0.9)),
}
