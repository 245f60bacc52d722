"""The rank test of Mann, Whitney and Wilcoxon."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.result import deliver
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.result import RankTest
from jstat.inference.testing.samples import TOO_FEW, Pooled, Samples
from jstat.inference.testing.sides import check_alternative, sided_pvalue

_MAX_EXACT = 49


def mann_whitney_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alternative: str = "two-sided",
    exact: bool = True,
    freq_weights: Any = None,
    check: bool = True,
) -> RankTest:
    """Test that two samples share a law, by U: the number of pairs with x > y, a tie counting ½.

    As in R, the p-value is exact if each sample has under 50 values and there are no ties.
    Otherwise U is taken as normal, with corrections for ties and for continuity. A two-sided
    p-value is twice the smaller tail. The derivative in the data is zero. The normal p-value is
    differentiable in the weights.

    Args:
        x: A sample, `(n,)`.
        y: A second, independent sample, `(m,)`.
        alternative: `"two-sided"`, or that x tends to be `"less"` or `"greater"` than y.
        exact: Whether to use the exact law where it applies. The result's `exact` tells if it did.
        freq_weights: How often each value occurs, as a pair of vectors. A weight of 2 is a tie.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if all values are equal
            to within rounding.

    >>> from jstat import inference
    >>> test = inference.mann_whitney_test([4, 6, 7], [1, 2, 3, 5], alternative="greater")
    >>> print(f"{test.statistic} {test.pvalue:.4f}")
    11.0 0.0571
    """
    check_alternative(alternative)
    if y is None:
        raise ValueError("y is missing. Give a second sample.")
    return deliver(_mann_whitney(Samples.of(x, y, freq_weights), alternative, bool(exact)), check)


@compiled(static_argnums=(1, 2))
def _mann_whitney(data: Samples, alternative: str, exact: bool) -> RankTest:
    def formula(data: Samples) -> Found:
        pooled = Pooled.of(data)
        (n, m), weights = pooled.counts, pooled.weights
        # For each value, half of what lies below it less what lies above it, in each sample.
        leads = (pooled.below + pooled.through - pooled.counts) / 2
        shift = jnp.sum(weights[:, 0] * leads[:, 1])
        squares = jnp.sum(weights.sum(axis=1) / (n + m) * leads.sum(axis=1) ** 2)
        normal = dist.Normal(0, jnp.sqrt(n * m / (n + m - 1) * squares))
        tails = normal.cdf(0.5 + jnp.stack([shift, -shift]))

        u, applies = jnp.sum(weights[:, 0] * (leads[:, 1] + m / 2)), jnp.array(False)
        sizes = _exact_sizes(data.x, data.x_weights), _exact_sizes(data.y, data.y_weights)
        if exact and all(sizes):
            repeats = (pooled.through - pooled.below).sum(axis=1)
            applies = pooled.whole & jnp.all(repeats <= 1) & (jnp.maximum(n, m) <= _MAX_EXACT)
            tails = jnp.where(applies, _exact_cdf(jnp.stack([u, n * m - u]), n, m, sizes), tails)
        pvalue = sided_pvalue(tails[0], tails[1], alternative)
        checks = pooled.checks(data) | {TOO_FEW: n + m <= 1}
        return checks, {"statistic": u, "pvalue": pvalue, "exact": applies.astype(u.dtype)}

    return RankTest.of("Mann-Whitney test", evaluate(formula, data))


def _exact_sizes(x: Any, freq_weights: Array | None) -> range:
    """The sizes that a sample without ties may have, of those for which the exact law is used."""
    return range(len(x) if freq_weights is None else 1, min(len(x), _MAX_EXACT) + 1)


def _exact_cdf(u: Array, n: Array, m: Array, sizes: tuple[range, range]) -> Array:
    """P(U ≤ u), for sample sizes n and m within `sizes`."""
    starts, tails = _lower_tails(*sizes)
    dtype = u.dtype
    u, n, m = (count.astype(jnp.int32) for count in (u, n, m))
    mirrored = 2 * u > n * m
    position = jnp.asarray(starts)[n, m] + jnp.where(mirrored, n * m - u, u + 1)
    tail = jnp.asarray(tails, dtype)[position]
    return jnp.where(mirrored, 1 - tail, tail)


@functools.lru_cache(maxsize=16)
def _lower_tails(first: range, second: range) -> tuple[np.ndarray, np.ndarray]:
    """P(U < u) up to the median, end to end for each pair of sizes, and where each pair starts."""

    @functools.cache
    def law(n: int, m: int) -> np.ndarray:
        if not n * m:
            return np.ones(1)
        # The largest value is an x, which exceeds all m of y, or else it is a y.
        return (n * np.pad(law(n - 1, m), (m, 0)) + m * np.pad(law(n, m - 1), (0, n))) / (n + m)

    starts, parts, length = np.zeros((_MAX_EXACT + 1,) * 2, np.int32), [], 0
    for n, m in sorted({(min(n, m), max(n, m)) for n in first for m in second}):
        parts.append(np.cumsum(np.append(0, law(n, m)[: n * m // 2 + 1])))
        starts[n, m] = starts[m, n] = length
        length += len(parts[-1])
    law.cache_clear()
    return starts, np.concatenate(parts)
