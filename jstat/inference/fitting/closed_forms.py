"""Maximum-likelihood estimates that need no search."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat import dist
from jstat.core.precision import eps
from jstat.inference.covariance import safe_sqrt
from jstat.inference.fitting.sufficient import gamma_statistics, weighted_mean
from jstat.inference.sample import Sample, rounding
from jstat.linalg.cholesky import inverse_root
from jstat.special.elementary import log
from jstat.special.stirling import digamma_deficit, trigamma_excess

Params = dict[str, Array]


class Best(NamedTuple):
    """The estimates, whether the data have no spread, and whether they put them on a boundary."""

    params: Params
    degenerate: Array | bool = False
    at_bound: Array | bool = False


class ClosedForm(NamedTuple):
    """How to fit one law.

    Attributes:
        estimate: Maps the data, their weights and the known parameters to the estimates.
        names: The parameters that are estimated, unless they are known.
        may_fix: Those that may be known.
        regular: Whether the likelihood is smooth at its maximum.
    """

    estimate: Callable[[Array, Array | None, Params], Best]
    names: tuple[str, ...]
    may_fix: tuple[str, ...] = ()
    regular: bool = True


def _absent(y: Array, weights: Array | None) -> Array:
    return jnp.zeros(y.shape, bool) if weights is None else weights == 0


def _normal(y: Array, weights: Array | None, known: Params) -> Best:
    sample = Sample.of(y, weights)
    loc = known.get("loc", sample.mean)
    miss = (sample.center - loc + sample.excess) / sample.unit if "loc" in known else 0
    scale = safe_sqrt(sample.mean_square + miss**2) * sample.unit
    return Best(
        {"loc": loc, "scale": scale}, "scale" not in known and scale <= rounding(sample.size)
    )


def _log_normal(y: Array, weights: Array | None, known: Params) -> Best:
    above = y - known.get("shift", 0)
    logs = log(jnp.where(_absent(y, weights) & (above <= 0), 1, above))
    names = {"mu": "loc", "sigma": "scale"}
    found = _normal(logs, weights, {new: known[old] for old, new in names.items() if old in known})
    # Rounding in y is an absolute error in its logarithm.
    flat = "sigma" not in known and found.params["scale"] <= 2 * eps(y)
    return Best({old: found.params[new] for old, new in names.items()}, found.degenerate | flat)


def _multivariate_normal(y: Array, weights: Array | None, known: Params) -> Best:
    sample = Sample.of(y, weights)
    mean, scatter = known.get("mean", sample.mean), sample.covariance(0)
    if "mean" in known:
        miss = (sample.center - mean + sample.excess) / sample.unit
        scatter += miss * miss[:, None]
    floor = rounding(sample.size) / sample.unit
    resolved = inverse_root(lax.stop_gradient(scatter), floor, eps(y, 0.4))[1]
    return Best(
        {"mean": mean, "cov": scatter * sample.unit * sample.unit[:, None]}, ~jnp.all(resolved)
    )


def _gamma(y: Array, weights: Array | None, known: Params) -> Best:
    mean, gap, least = gamma_statistics(y, weights)
    if "shape" in known:
        return Best({"scale": mean / known["shape"]}, mean == 0)
    gap = jnp.where(least > 0, gap, jnp.nan)

    def refine(_: int, a: Array) -> Array:
        # Newton's method for log a − ψ(a) = gap, which is nearly linear in 1/a.
        return a / (1 - (digamma_deficit(a) - gap) / (a * trigamma_excess(a)))

    start = (3 - gap + jnp.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # within 1.5%
    shape = lax.fori_loop(0, 3, refine, start)
    return Best({"shape": shape, "scale": mean / shape}, gap <= 8 * eps(y, 2))


def _exponential(y: Array, weights: Array | None, known: Params) -> Best:
    mean = weighted_mean(y, weights)
    return Best({"scale": mean}, mean == 0)


def _maxwell(y: Array, weights: Array | None, known: Params) -> Best:
    found = _normal(y, weights, {"loc": jnp.zeros((), y.dtype)})
    return Best({"scale": found.params["scale"] * 3**-0.5}, found.degenerate)


def _poisson(y: Array, weights: Array | None, known: Params) -> Best:
    mean = weighted_mean(y, weights)
    return Best({"rate": mean}, at_bound=mean == 0)


def _binomial(y: Array, weights: Array | None, known: Params) -> Best:
    successes, failures = weighted_mean(y, weights), weighted_mean(known.get("n", 1) - y, weights)
    return Best({"p": successes / (successes + failures)}, at_bound=successes * failures == 0)


def _uniform(y: Array, weights: Array | None, known: Params) -> Best:
    absent = _absent(y, weights)
    low = known.get("low", jnp.min(jnp.where(absent, jnp.inf, y)))
    high = known.get("high", jnp.max(jnp.where(absent, -jnp.inf, y)))
    return Best({"low": low, "high": high}, low == high, at_bound=True)


def _laplace(y: Array, weights: Array | None, known: Params) -> Best:
    loc = known["loc"] if "loc" in known else _median(y, weights)
    scale = weighted_mean(jnp.abs(y - loc), weights)
    return Best(
        {"loc": loc, "scale": scale}, "scale" not in known and scale <= rounding(jnp.abs(loc))
    )


def _median(y: Array, weights: Array | None) -> Array:
    if weights is None:
        return jnp.median(y)
    y, weights = lax.sort_key_val(y, lax.stop_gradient(weights))
    below, above = jnp.cumsum(weights), lax.cumsum(weights, reverse=True)
    beyond = jnp.append(above[1:], 0)
    return (y[jnp.argmax(below >= beyond)] + y[jnp.argmax(below > beyond)]) / 2


CLOSED_FORMS: dict[type, ClosedForm] = {
    dist.Normal: ClosedForm(_normal, ("loc", "scale"), ("loc", "scale")),
    dist.LogNormal: ClosedForm(_log_normal, ("mu", "sigma"), ("mu", "sigma", "shift")),
    dist.MultivariateNormal: ClosedForm(_multivariate_normal, ("mean", "cov"), ("mean",)),
    dist.Gamma: ClosedForm(_gamma, ("shape", "scale"), ("shape",)),
    dist.Exponential: ClosedForm(_exponential, ("scale",)),
    dist.Maxwell: ClosedForm(_maxwell, ("scale",)),
    dist.Laplace: ClosedForm(_laplace, ("loc", "scale"), ("loc", "scale"), regular=False),
    dist.Uniform: ClosedForm(_uniform, ("low", "high"), ("low", "high"), regular=False),
    dist.Bernoulli: ClosedForm(_binomial, ("p",)),
    dist.Binomial: ClosedForm(_binomial, ("p",), ("n",)),
    dist.Poisson: ClosedForm(_poisson, ("rate",)),
}
