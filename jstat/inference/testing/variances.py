"""Tests of a Gaussian variance, and of a ratio of two."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.dist.parameters import positive
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.samples import CONSTANT, TOO_FEW, Samples
from jstat.inference.testing.sides import IntervalTest, check_alternative, sided_pvalue
from jstat.special.elementary import divide

_BAD_NULL = Fault(
    Status.INVALID_INPUT, "null is not positive and finite. Give a variance or ratio."
)


class VarianceTest(IntervalTest):
    """A test whose `estimate` is the variance of x, or that over the variance of y."""

    df: Array

    def _limits(self, tail: Array) -> Array:
        law = _ratio_law(self.df)
        return self.estimate / jnp.stack([law.isf(tail), law.ppf(tail)])

    def _range(self) -> tuple[float, float]:
        return 0, jnp.inf


def variance_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    null: ArrayLike = 1.0,
    alternative: str = "two-sided",
    freq_weights: Any = None,
    check: bool = True,
) -> VarianceTest:
    """Test one variance by χ² = (n − 1) s² / `null`, or two by F = s₁² / (s₂² `null`).

    A two-sided p-value is twice the smaller tail. The data must be Gaussian: unlike the t test,
    this one does not become right as n grows. It is differentiable in every number.

    Args:
        x: A sample, `(n,)`.
        y: A second, independent sample, `(m,)`. Then `df` is (n − 1, m − 1).
        null: The null value of the variance of x, or of that over the variance of y.
        alternative: `"two-sided"`, or that the true value is `"less"` or `"greater"` than `null`.
        freq_weights: How often each value occurs. Two samples take a pair of vectors.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A test with `estimate` and `conf_int(level)`.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if a sample has one
            value or is constant to within rounding.

    >>> from jstat import inference
    >>> test = inference.variance_test([1, 5, 9], [2, 3, 4], alternative="greater")
    >>> print(f"{test.statistic:.0f} {test.pvalue:.4f}")
    16 0.0588
    """
    check_alternative(alternative)
    data = Samples.of(x, y, freq_weights)
    return deliver(_variance_test(data, *as_numbers(data.x.dtype, null=null), alternative), check)


def _ratio_law(df: Array) -> dist.Law:
    """The law of the estimate over the true value."""
    return dist.F(df[0], df[1]) if df.ndim else dist.Gamma(df / 2, 2 / df)


@compiled(static_argnums=(2,))
def _variance_test(data: Samples, null: Array, alternative: str) -> VarianceTest:
    def formula(data: Samples, null: Array) -> Found:
        samples = data.each()
        df = jnp.stack([sample.count - 1 for sample in samples]).squeeze()
        variance, unit = samples[0].variance(), samples[0].unit
        if df.ndim:
            variance, unit = divide(variance, samples[1].variance()), unit / samples[1].unit
        ratio, law = variance * divide(unit, null) * unit, _ratio_law(df)
        checks = data.checks() | {
            _BAD_NULL: ~positive(null),
            TOO_FEW: jnp.any(df <= 0),
            CONSTANT: jnp.any(jnp.stack([sample.constant for sample in samples])),
        }
        return checks, {
            "statistic": ratio if df.ndim else ratio * df,
            "df": df,
            "pvalue": sided_pvalue(law.cdf(ratio), law.sf(ratio), alternative),
            "estimate": variance * unit * unit,
        }

    title = "χ² test of a variance" if data.y is None else "F test of two variances"
    return VarianceTest(title=title, alternative=alternative, **evaluate(formula, data, null))
