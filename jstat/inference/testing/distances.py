"""The Kolmogorov-Smirnov tests."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import deliver
from jstat.dist import Law
from jstat.dist.univariate import Discrete
from jstat.inference.estimate import Found, evaluate
from jstat.inference.order import argsort, frequencies, sort
from jstat.inference.testing.kolmogorov import MAX_TWO_SAMPLES, one_sample_tail, two_sample_tail
from jstat.inference.testing.laws import BAD_LAW, check_univariate
from jstat.inference.testing.result import RankTest
from jstat.inference.testing.samples import CONSTANT, TOO_FEW, Pooled, Samples
from jstat.inference.testing.sides import check_alternative

_SIDES = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}


def ks_test(
    x: ArrayLike,
    y: ArrayLike | Law,
    *,
    alternative: str = "two-sided",
    freq_weights: Any = None,
    check: bool = True,
) -> RankTest:
    """Test by the largest gap D between the distribution function of `x` and that of `y`.

    Against a law, the p-value is exact up to n = 140 if two-sided, and n = 10⁶ if one-sided. The
    law must be continuous, and not fitted to `x`. For two samples it is exact, given their ties,
    up to 10,000 values each. Larger samples get expansions, and the result's `exact` is False.
    Against a law, D and its p-value are differentiable in `x` and in the law's parameters.

    Args:
        x: A sample, `(n,)`.
        y: A law of one variable from `jstat.dist`, or a second sample, `(m,)`.
        alternative: `"two-sided"`, or that the distribution function of x is somewhere `"less"` or
            `"greater"` than that of y. As in R, `"greater"` thus means that x tends to be smaller.
        freq_weights: How often each value occurs. Two samples take a pair of vectors. The null law
            is that of the nearest whole sample size.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if all values are equal
            to within rounding.

    >>> from jstat import dist, inference
    >>> test = inference.ks_test([0.1, 0.2, 0.3], dist.Uniform(0, 1))
    >>> print(f"{test.statistic:.1f} {test.pvalue:.3f}")
    0.7 0.054
    """
    check_alternative(alternative)
    if y is None:
        raise ValueError("y is missing. Give a law or a second sample.")
    if not isinstance(y, Law):
        return deliver(_two_samples(Samples.of(x, y, freq_weights), alternative), check)
    check_univariate("y", y)
    if isinstance(y, Discrete):
        raise ValueError(
            f"y must be a continuous law, but {type(y).__name__} is discrete, which would make the "
            "p-value wrong. Use chi_squared_test."
        )
    return deliver(_one_sample(Samples.of(x, None, freq_weights), y, alternative), check)


@compiled(static_argnums=(2,))
def _one_sample(data: Samples, law: Law, alternative: str) -> RankTest:
    def formula(data: Samples, law: Law) -> Found:
        (sample,), x = data.each(), data.x
        if data.x_weights is None:
            x, totals, most = sort(x), jnp.arange(len(x) + 1, dtype=x.dtype), len(x)
        else:
            order, most = argsort(x), None
            totals = jnp.cumulative_sum(frequencies(x, data.x_weights)[order], include_initial=True)
            x = jnp.where(jnp.isnan(x), jnp.copysign(jnp.inf, lax.stop_gradient(x)), x)[order]
        steps, cdf = totals / totals[-1], law.cdf(x).astype(x.dtype)
        # An absent value lies on a step that a present one ends, so its gap is not the largest.
        gaps = {1: steps[1:] - cdf, -1: cdf - steps[:-1]}
        d = jnp.max(jnp.stack([jnp.max(gaps[side]) for side in _SIDES[alternative]]))
        n = jnp.round(sample.count)
        pvalue, exact = one_sample_tail(d, n, alternative == "two-sided", most)
        checks = data.checks() | {BAD_LAW: jnp.any(jnp.isnan(cdf)), TOO_FEW: n <= 1}
        numbers = {"statistic": d, "pvalue": pvalue, "exact": exact.astype(d.dtype)}
        return checks | {CONSTANT: sample.constant}, numbers

    return RankTest.of("One-sample Kolmogorov-Smirnov test", evaluate(formula, data, law))


@compiled(static_argnums=(1,))
def _two_samples(data: Samples, alternative: str) -> RankTest:
    def formula(data: Samples) -> Found:
        pooled, sides = Pooled.of(data), _SIDES[alternative]
        differences = (
            pooled.through[:, 0] / pooled.counts[0] - pooled.through[:, 1] / pooled.counts[1]
        )
        d = jnp.max(jnp.stack([jnp.max(side * differences) for side in sides]))
        exact = pooled.whole & (jnp.max(pooled.counts) <= MAX_TWO_SAMPLES)
        # A sample without weights is too large for the exact law, or is not, whatever its values.
        pairs = (data.x, data.x_weights), (data.y, data.y_weights)
        known = [len(values) for values, weights in pairs if values is not None and weights is None]
        pvalue = jnp.zeros_like(d)
        if max(known, default=0) <= MAX_TWO_SAMPLES:
            pvalue = _exact_pvalue(data, lax.stop_gradient(pooled), sides, exact)
        if len(known) < 2 or max(known) > MAX_TWO_SAMPLES:
            effective = jnp.maximum(jnp.round(1 / jnp.sum(1 / pooled.counts)), 1)
            rough, _ = one_sample_tail(jnp.where(exact, 1, d), effective, len(sides) == 2, None)
            pvalue = jnp.where(exact, pvalue, rough)
        numbers = {"statistic": d, "pvalue": pvalue, "exact": exact.astype(d.dtype)}
        return pooled.checks(data), numbers

    return RankTest.of("Two-sample Kolmogorov-Smirnov test", evaluate(formula, data))


def _exact_pvalue(data: Samples, pooled: Pooled, sides: tuple[int, ...], run: Array) -> Array:
    # Whole numbers decide which paths are as extreme as the observed one, where rounding could not.
    through = jnp.where(run, pooled.through, 0).astype(jnp.int32)
    lengths = len(data.x), len(pooled.values) - len(data.x)
    if lengths[1] < lengths[0]:
        through, sides = through[:, ::-1], tuple(-side for side in sides)
    (n, m), weighted = through[-1], data.x_weights is not None or data.y_weights is not None
    gap = jnp.max(jnp.stack([side * (through[:, 0] * m - through[:, 1] * n) for side in sides]))
    most = 2 * MAX_TWO_SAMPLES if weighted else sum(lengths)
    stops = jnp.zeros(most + 1, bool).at[through.sum(axis=1)].set(True)

    def tail(run: Array, width: int) -> Array:
        return two_sample_tail(gap, run * n, run * m, stops, sides, width, pooled.values)

    # Weights can make a sample longer than its array, but the usual masks and resamples do not.
    short = n <= min(*lengths, MAX_TWO_SAMPLES)
    pvalue = tail(short, min(*lengths, MAX_TWO_SAMPLES) + 1)
    return pvalue + tail(~short, MAX_TWO_SAMPLES + 1) if weighted else pvalue
