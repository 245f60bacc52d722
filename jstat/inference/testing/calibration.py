"""The threshold, size and power of a likelihood-ratio test: in closed form, or from a table."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jstat import dist
from jstat.batch.replicates import map_traced
from jstat.core.precision import eps
from jstat.core.program import trace
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.dist.univariate import Discrete
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found
from jstat.inference.order import argsort, sort
from jstat.inference.testing.laws import complete, is_finite, outcomes, repeat_outcomes
from jstat.special.elementary import divide, log

_NOT_EXACT = "These hypotheses have no exact test here. Give key= to calibrate it by simulation."
_NEEDS_KEY = Fault(Status.INVALID_INPUT, _NOT_EXACT)
_TOO_RARE = Fault(
    Status.INVALID_INPUT,
    "size · replicates is below 10, too few false alarms to place a threshold. Raise replicates.",
)
_UNDEFINED = Fault(
    Status.NON_FINITE, "The likelihood ratio of a simulated data set is NaN. Check the parameters."
)


class Hypotheses(Record):
    """Two laws for data that are `n` independent copies of one array."""

    null: Any
    alternative: Any
    n: int = static()

    @property
    def batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.null.batch_shape, self.alternative.batch_shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the data."""
        return self.n, *self.batch, *self.null.event_shape

    def log_ratio(self, y: Array) -> Array:
        return jnp.sum(self.alternative.log_prob(y) - self.null.log_prob(y))


def exactly(pair: Hypotheses, size: Array) -> Found:
    """The test of this size, for the pairs of laws whose likelihood ratio has a known law."""
    kind = type(pair.null) if type(pair.null) is type(pair.alternative) else None
    if kind in (dist.Normal, dist.MultivariateNormal):
        return _gaussian(pair, size)
    if kind is dist.Uniform:
        return {}, _from_table(pair, *_uniform_table(pair), size)
    if isinstance(pair.null, Discrete):
        return _enumerated(pair, kind, size)
    raise ValueError(_NOT_EXACT)


def simulated(pair: Hypotheses, size: Array, key: Array, replicates: int) -> Found:
    """The test of this size on draws from each law, with its Monte Carlo errors."""

    def ratios(key: Array) -> Array:
        laws = (_broadcast(law, pair.batch) for law in (pair.null, pair.alternative))
        draws = (law.sample(k, pair.n) for law, k in zip(laws, jax.random.split(key), strict=True))
        return jnp.stack([pair.log_ratio(y) for y in draws])

    values = map_traced(trace(ratios, key), key, replicates, None)
    threshold = sort(values[:, 0])[(replicates - 1 - jnp.floor(size * replicates)).astype(int)]
    test = _at_threshold(pair, values, 1 / jnp.asarray(replicates, size.dtype), threshold, size)
    rejected = rejection(values, threshold, test["gamma"], test["tolerance"])
    errors = safe_sqrt(jnp.var(rejected, axis=0) / replicates)
    # An error in the size moves the power along the ROC curve, whose slope is the ratio itself.
    carried = jnp.where(errors[0] == 0, 0, jnp.exp(threshold) * errors[0])
    checks = {_TOO_RARE: size * replicates < 10, _UNDEFINED: jnp.any(jnp.isnan(values))}
    return checks, test | {"size_error": errors[0], "power_error": jnp.hypot(errors[1], carried)}


def rejection(log_ratio: Array, threshold: Array, gamma: Array, tolerance: Array) -> Array:
    """The probability of rejecting: 1 above the threshold, `gamma` at it, and 0 below."""
    above, reached = log_ratio > threshold + tolerance, log_ratio >= threshold - tolerance
    return jnp.where(above, 1, jnp.where(reached, gamma, 0))


def _broadcast(law: dist.Law, batch: tuple[int, ...]) -> dist.Law:
    """`law` with an independent variable for each entry of `batch`."""
    flat, structure = jax.tree.flatten(law)
    own = (np.shape(v)[np.ndim(v) - law._own_axes.get(name, 0) :] for name, v in vars(law).items())
    return jax.tree.unflatten(
        structure, map(jnp.broadcast_to, flat, (batch + shape for shape in own))
    )


def _at_threshold(
    pair: Hypotheses, values: Array, masses: Array, threshold: Array, size: Array
) -> dict[str, Array]:
    """The test, from log ratios and their probabilities, with a column for each hypothesis."""
    # The same ratio, summed in another order, rounds differently.
    reach = math.prod(pair.shape) + jnp.where(jnp.isinf(threshold), 0, jnp.abs(threshold))
    tolerance, zero = 32 * eps(size) * reach, jnp.zeros_like(size)
    strict, loose = (rejection(values, threshold, zero + gamma, tolerance) for gamma in (0, 1))
    above, at = (jnp.sum(masses * part, axis=0) for part in (strict, loose - strict))
    # To reject what the alternative rules out would add to the size and not to the power.
    gamma = jnp.where(threshold == -jnp.inf, 0, jnp.clip(divide(size - above[0], at[0]), 0, 1))
    size, power = jnp.minimum(above + gamma * at, 1)
    return _fields(threshold, gamma, size, power, tolerance)


def _fields(
    threshold: Array, gamma: Array, size: Array, power: Array, tolerance: Array
) -> dict[str, Array]:
    test = {"threshold": threshold, "gamma": gamma, "size": size, "power": power}
    zero = jnp.zeros_like(size)
    return test | {"tolerance": tolerance, "size_error": zero, "power_error": zero}


def _from_table(pair: Hypotheses, values: Array, masses: Array, size: Array) -> dict[str, Array]:
    order = argsort(-values)
    null = lax.stop_gradient(masses[order, 0])
    passed = (jnp.cumsum(null) > jnp.minimum(size, jnp.sum(null) * (1 - 16 * eps(size)))) & (
        null > 0
    )
    return _at_threshold(pair, values[:, None], masses, values[order[jnp.argmax(passed)]], size)


def _enumerated(pair: Hypotheses, kind: type | None, size: Array) -> Found:
    laws, alike = (pair.null, pair.alternative), jnp.array(True)
    if all(map(is_finite, laws)):
        log_masses = repeat_outcomes(outcomes(*laws)[1], pair.n)
    elif pair.batch or (pair.n > 1 and kind not in (dist.Poisson, dist.Binomial)):
        log_masses = None
    elif pair.n == 1:
        log_masses = outcomes(*laws)[1]
    else:
        # The total is sufficient, and has the law of one copy with n times the rate or the trials.
        name = "rate" if kind is dist.Poisson else "n"
        totals = (type(law)(**vars(law) | {name: pair.n * getattr(law, name)}) for law in laws)
        log_masses = outcomes(*totals)[1]
        alike = alike if kind is dist.Poisson else laws[0].n == laws[1].n
    if log_masses is None:
        raise ValueError(_NOT_EXACT)
    null, alternative = log_masses.T
    values, masses = (
        jnp.where(alternative == -jnp.inf, -jnp.inf, alternative - null),
        jnp.exp(log_masses),
    )
    return {_NEEDS_KEY: ~(alike & complete(masses))}, _from_table(pair, values, masses, size)


def _uniform_table(pair: Hypotheses) -> tuple[Array, Array]:
    """The data lie outside the alternative's support, inside both, or outside the null's."""
    laws = pair.null, pair.alternative
    shared = jnp.minimum(laws[0].high, laws[1].high) - jnp.maximum(laws[0].low, laws[1].low)
    widths = [jnp.broadcast_to(law.high - law.low, pair.batch) for law in laws]
    null, other = (jnp.prod(divide(jnp.maximum(shared, 0), width)) ** pair.n for width in widths)
    values = jnp.array([-jnp.inf, pair.n * jnp.sum(log(divide(*widths))), jnp.inf])
    return values, jnp.array([[1 - null, 0], [null, other], [0, 1 - other]])


def _gaussian(pair: Hypotheses, size: Array) -> Found:
    """Test on a sufficient statistic: a projection if the means differ, else a sum of squares.

    Each statistic's law follows the other parameters too, so that first derivatives in them hold.
    """
    null, alternative = pair.null, pair.alternative
    gap = jnp.broadcast_to(alternative.loc - null.loc, pair.shape[1:])
    if isinstance(null, dist.Normal):
        shift, spreads = divide(gap, null.scale), (null.scale, alternative.scale)
        relative = jnp.broadcast_to(divide(alternative.scale, null.scale), gap.shape)
        carried = shift * relative
    else:
        spreads, shape = (null.cov, alternative.cov), gap.shape + gap.shape[-1:]
        first, second = (jnp.broadcast_to(jnp.linalg.cholesky(cov), shape) for cov in spreads)
        shift = solve_triangular(first, gap[..., None], lower=True)
        relative = solve_triangular(first, second, lower=True)
        carried = relative.mT @ shift
    factor = spreads[1].ravel()[0] / spreads[0].ravel()[0]
    mismatch = jnp.abs(spreads[1] - factor * spreads[0])
    proportional = jnp.all(mismatch <= 8 * eps(size) * jnp.abs(spreads[1]))
    by_means = jnp.abs(factor - 1) <= 8 * eps(size)

    squares, same = jnp.sum(shift**2), jnp.all(gap == 0)
    d = safe_sqrt(pair.n * squares)
    spread = jnp.sqrt(jnp.where(same, 1, jnp.sum(carried**2)) / jnp.where(same, 1, squares))
    z = dist.Normal().isf(size)
    # The terms of z² − ((z − d)/spread)² are paired so that a small d keeps its digits.
    beyond = (z - d) / spread
    means = (
        (z * (spread - 1) + d) / spread * (z + beyond) / 2 - log(spread),
        dist.Normal().sf(beyond),
    )

    count, ratio = math.prod(pair.shape), jnp.sum(relative**2) / gap.size
    law, wider = dist.ChiSquared(jnp.asarray(count, size.dtype)), ratio > 1
    q = jnp.where(wider, law.isf(size), law.ppf(size))
    power = jnp.where(wider, law.sf(q / ratio), law.cdf(q / ratio))
    variances = (q * (ratio - 1) / ratio - count * log(ratio)) / 2, power

    threshold, power = (jnp.where(by_means, a, b) for a, b in zip(means, variances, strict=True))
    gamma = jnp.where(by_means & same, size, 0)
    tolerance = jnp.where(by_means & same, 32 * eps(size) * count, 0).astype(size.dtype)
    checks = {_NEEDS_KEY: ~(proportional & (by_means | same))}
    return checks, _fields(threshold, gamma, size, power, tolerance)
