"""Tests of Pearson's and Spearman's correlations."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import check_choice
from jstat.core.record import static
from jstat.core.result import deliver
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import row_checks
from jstat.inference.order import ranks
from jstat.inference.sample import Sample
from jstat.inference.testing.samples import CONSTANT, TOO_FEW, Samples
from jstat.inference.testing.sides import (
    IntervalTest,
    check_alternative,
    sided_pvalue,
    symmetric_pvalue,
)
from jstat.special.elementary import divide

_MAX_EXACT = 9


class CorrelationTest(IntervalTest):
    """A test whose `estimate` is a correlation r, and whose `statistic` is t.

    Attributes:
        method: `"pearson"` or `"spearman"`.
    """

    df: Array
    method: str = static()

    def _limits(self, tail: Array) -> Array:
        # This is atanh(r), with the digits that r has lost near ±1.
        z, informative = jnp.arcsinh(self.statistic / jnp.sqrt(self.df)), self.df > 1
        excess = self.estimate**2 / 2 if self.method == "spearman" else 0
        variance = (1 + excess) / jnp.where(informative, self.df - 1, 1)
        sides = jnp.array([-1, 1], z.dtype)
        reach = sides * dist.Normal().isf(tail) * jnp.sqrt(variance)
        return jnp.where(informative, jnp.tanh(z + reach), sides)

    def _range(self) -> tuple[float, float]:
        return -1, 1


def correlation_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    method: str = "pearson",
    alternative: str = "two-sided",
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> CorrelationTest:
    """Test for zero correlation by t = r √((n − 2) / (1 − r²)), on n − 2 degrees of freedom.

    For Pearson's r that is exact with Gaussian data. Spearman's r is Pearson's of the ranks, where
    ties share their mean rank. Up to nine pairs without ties, its p-value counts permutations, as
    in R. Otherwise it uses the t law as an approximation, as SciPy does. The interval takes
    atanh(r) as normal, with variance 1 / (n − 3), or for Spearman's r (1 + r²/2) / (n − 3). It is
    differentiable in the data and the weights. Ranks have derivative zero in the data.

    Args:
        x: One variable, `(n,)`.
        y: The other, `(n,)`.
        method: `"pearson"` or `"spearman"`.
        alternative: `"two-sided"`, or that the correlation is `"less"` or `"greater"` than 0.
        freq_weights: How often each pair occurs, `(n,)`. One with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A test with the `estimate` r and `conf_int(level)`.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if n ≤ 2 or a variable
            is constant to within rounding.

    >>> from jstat import inference
    >>> test = inference.correlation_test([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> print(f"{test.estimate:.4f} {test.pvalue:.3f}")
    0.7746 0.124
    """
    check_choice("method", method, ("pearson", "spearman"))
    check_alternative(alternative)
    data = Samples.of(x, y, freq_weights, paired=True)
    return deliver(_correlation_test(data.x, data.y, data.x_weights, method, alternative), check)


@compiled(static_argnums=(3, 4))
def _correlation_test(
    x: Array, y: Array, freq_weights: Array | None, method: str, alternative: str
) -> CorrelationTest:
    def formula(x: Array, y: Array, freq_weights: Array | None) -> Found:
        first, second = (Sample.of(v, freq_weights) for v in (x, y))
        df = first.count - 2
        checks = row_checks(freq_weights) | first.checks("x") | second.checks("y")
        checks |= {TOO_FEW: df <= 0, CONSTANT: first.constant | second.constant}
        if method == "spearman":
            first, second = (Sample.of(ranks(v, freq_weights), freq_weights) for v in (x, y))
        u, v = (divide(s.deviations, jnp.sqrt(s.mean_square)) for s in (first, second))
        r = first.average(u * v)
        # From the residuals, 1 − r² keeps its digits when it is small.
        unexplained = first.average((v - r * u) ** 2)
        perfect = unexplained == 0
        t = r * jnp.sqrt(divide(df, jnp.where(perfect, 1, unexplained)))
        t = jnp.where(perfect, jnp.sign(r) * jnp.inf, t)
        pvalue = symmetric_pvalue(dist.StudentT(df), t, alternative)
        if method == "spearman" and (freq_weights is not None or len(x) <= _MAX_EXACT):
            exact = (first.count <= _MAX_EXACT) & _untied(first) & _untied(second)
            if freq_weights is not None:
                exact &= jnp.all(freq_weights == jnp.floor(freq_weights))
            pvalue = jnp.where(exact, _permutation_pvalue(r, first.count, alternative), pvalue)
        return checks, {"statistic": t, "df": df, "pvalue": pvalue, "estimate": jnp.clip(r, -1, 1)}

    fields = evaluate(formula, x, y, freq_weights)
    title = f"Test of {method.title()}'s correlation"
    return CorrelationTest(title=title, alternative=alternative, method=method, **fields)


def _untied(ranked: Sample) -> Array:
    """Whether a few ranks are all different. Any tie takes at least ½ from their sum of squares."""
    n = ranked.count
    return n * ranked.mean_square * ranked.unit**2 > (n**3 - n) / 12 - 0.25


def _permutation_pvalue(r: Array, n: Array, alternative: str) -> Array:
    """Spearman's r is 1 − 6 S / (n³ − n), for the sum S of squared differences of ranks."""
    sums = jnp.round(jnp.stack([1 + r, 1 - r]) * (n**3 - n) / 6).astype(jnp.int32)
    lower, upper = jnp.asarray(_permutation_laws(), r.dtype)[n.astype(jnp.int32), sums]
    return sided_pvalue(lower, upper, alternative)


@functools.cache
def _permutation_laws() -> np.ndarray:
    """P(S ≤ s) at [n, s]."""
    # For each set of k ranks, how many ways of giving them to the first k rows have each S.
    ways = np.zeros((2**_MAX_EXACT, (_MAX_EXACT**3 - _MAX_EXACT) // 3 + 1))
    ways[0, 0] = 1
    for used in range(1, len(ways)):
        for rank in (rank for rank in range(_MAX_EXACT) if used >> rank & 1):
            ways[used] += np.roll(ways[used - 2**rank], (rank + 1 - used.bit_count()) ** 2)
    totals = ways[2 ** np.arange(_MAX_EXACT + 1) - 1].cumsum(axis=1)
    return totals / totals[:, -1:]
