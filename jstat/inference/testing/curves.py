"""The receiver operating characteristic: power against size, as a threshold moves."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.dist import Law
from jstat.dist.parameters import as_float
from jstat.dist.univariate import Discrete
from jstat.inference.estimate import Found, evaluate
from jstat.inference.order import pool, sort, tally
from jstat.inference.testing.laws import (
    BAD_LAW,
    check_comparable,
    check_univariate,
    complete,
    invalid,
    outcomes,
)
from jstat.inference.testing.samples import Samples

_TOO_WIDE = Fault(
    Status.INVALID_INPUT, "A law has too many outcomes to list. Give draws from both laws instead."
)
# Each law adds its quantiles at these normal scores to the thresholds.
_SCORES = np.linspace(-8, 8, 513)


class Curve(Result):
    """The tests that reject when a statistic is at least a threshold, from (0, 0) to (1, 1).

    Points repeat where values tie, so that the shapes do not depend on the values. Between two
    points lie the tests that randomize: `jnp.interp(0.05, size, power)` is the power at size 0.05.

    Attributes:
        thresholds: Decreasing. The first is +∞, for the test that never rejects.
        size: The probability of a false alarm at each.
        power: The probability of a detection at each.
        area: The area under the curve: P(T₁ > T₀) + P(T₁ = T₀) / 2.
    """

    thresholds: Array
    size: Array
    power: Array
    area: Array

    def summary(self) -> str:
        """The area, in words."""
        if outline := self._outline("ROC"):
            return outline
        return f"ROC: {len(self.size):,} points, area {number(float(self.area))}"


def roc(
    null: ArrayLike | Law,
    alternative: ArrayLike | Law,
    *,
    freq_weights: Any = None,
    check: bool = True,
) -> Curve:
    """The ROC curve of a statistic whose large values favour the alternative.

    From draws of the statistic, the curve has a point for each draw and one more, and is
    differentiable in the weights. From its two laws, every point is exact and is differentiable in
    their parameters. Discrete laws give each outcome a point. Continuous ones give about a thousand
    points, and an area that is good to about eight digits.

    Args:
        null: The statistic under the null: draws `(n,)`, which may be infinite, or its law.
        alternative: The same under the alternative: draws `(m,)`, or its law.
        freq_weights: How often each draw occurs, as a pair of vectors.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> from jstat import dist, inference
    >>> print(inference.roc([1, 2, 3, 4], [3, 5]).area)
    0.8125
    >>> print(f"{inference.roc(dist.Normal(0, 1), dist.Normal(2, 1)).area:.6f}")
    0.921350
    """
    if not isinstance(null, Law) and not isinstance(alternative, Law):
        data = Samples.of(null, alternative, freq_weights, names=("null", "alternative"))
        if data.y is None:
            raise ValueError("alternative is missing. Give draws of the statistic.")
        return deliver(_of_draws(data), check)
    if not isinstance(null, Law) or not isinstance(alternative, Law) or freq_weights is not None:
        raise ValueError(
            "null and alternative must both be draws, or both be laws without weights."
        )
    check_univariate("null", null)
    check_univariate("alternative", alternative)
    check_comparable(null, alternative)
    return deliver(_of_laws(null, alternative), check)


@compiled()
def _of_draws(data: Samples) -> Curve:
    def formula(data: Samples) -> Found:
        assert data.y is not None
        values, weights = pool(-data.x, -data.y, data.x_weights, data.y_weights)
        # An infinite statistic, such as a log likelihood ratio, has its place in the order.
        signs = Samples(jnp.sign(data.x), jnp.sign(data.y), data.x_weights, data.y_weights)
        # An absent NaN is sorted to an end, where it repeats that end's point.
        ends = jnp.where(jnp.cumsum(~jnp.isnan(values)) == 0, -jnp.inf, jnp.inf)
        thresholds = -jnp.where(jnp.isnan(values), ends, values)
        return signs.checks(("null", "alternative")), _curve(thresholds, tally(values, weights)[1])

    return Curve(**evaluate(formula, data))


@compiled()
def _of_laws(null: Law, alternative: Law) -> Curve:
    def formula(*laws: Law) -> Found:
        checks = {BAD_LAW: invalid(*laws)}
        if not isinstance(laws[0], Discrete):
            return checks, _continuous(*laws)
        points, log_masses = outcomes(*laws)
        masses = jnp.exp(log_masses[::-1])
        curve = _curve(points[::-1], tally(points[::-1], masses)[1])
        return checks | {_TOO_WIDE: ~complete(masses)}, curve

    return Curve(**evaluate(formula, *as_float((null, alternative))))


def _continuous(*laws: Law) -> dict[str, Array]:
    dtype = jax.tree.leaves(laws)[0].dtype
    lower, upper = (ndtr(-jnp.abs(jnp.asarray(half, dtype))) for half in np.array_split(_SCORES, 2))
    points = sort(jnp.concatenate([v for law in laws for v in (law.ppf(lower), law.isf(upper))]))
    halves = jnp.stack([points, jnp.append(points[:-1] / 2 + points[1:] / 2, jnp.inf)], axis=1)
    fine = jnp.append(-jnp.inf, halves.ravel()[:-1])[::-1]
    tails = jnp.stack([law.sf(fine) for law in laws], axis=1)
    coarse = np.append(np.arange(0, len(fine), 2), len(fine) - 1)
    curve = _curve(fine[coarse], tails[coarse])
    # Halving each step takes three quarters off the error of the trapezoids.
    return curve | {"area": (4 * _curve(fine, tails)["area"] - curve["area"]) / 3}


def _curve(thresholds: Array, reached: Array) -> dict[str, Array]:
    """The curve, from the weight in each hypothesis that reaches each decreasing threshold."""
    size, power = jnp.pad(reached / reached[-1], ((1, 0), (0, 0))).T
    area = jnp.sum(jnp.diff(size) * (power[1:] + power[:-1])) / 2
    return {
        "thresholds": jnp.append(jnp.inf, thresholds),
        "size": size,
        "power": power,
        "area": area,
    }
