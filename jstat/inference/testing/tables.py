"""Pearson's χ² test for a table of counts."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numbers
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.dist.parameters import positive
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.result import HypothesisTest
from jstat.special.elementary import divide

_MISSING = Fault(Status.NON_FINITE, "counts holds NaN or infinity. An empty cell has the count 0.")
_NEGATIVE = Fault(
    Status.INVALID_INPUT, "counts has a negative entry. Give counts, not differences."
)
_BAD_EXPECTED = Fault(
    Status.INVALID_INPUT, "expected must be positive and finite. Leave out impossible categories."
)
_BAD_DDOF = Fault(
    Status.INVALID_INPUT, "ddof leaves no degree of freedom. Use more categories, or fit less."
)
_EMPTY = Fault(Status.DEGENERATE, "A whole row or column of counts is zero. Remove it.")


class TableTest(HypothesisTest):
    """A χ² test of counts.

    Attributes:
        expected: The counts that the null hypothesis expects, shaped like the observed ones.
    """

    expected: Array

    def _notes(self, level: float) -> list[str]:
        sparse = bool(jnp.min(self.expected) < 5)
        return ["Some expected counts are below 5, so the χ² law is a rough guide."] * sparse


def chi_squared_test(
    counts: ArrayLike,
    *,
    expected: ArrayLike | None = None,
    ddof: ArrayLike = 0,
    correction: bool = True,
    check: bool = True,
) -> TableTest:
    """Test counts by χ² = Σ (observed − expected)² / expected.

    A vector is tested for goodness of fit, on k − 1 − `ddof` degrees of freedom. A matrix is tested
    for independence of its rows and columns, on (r − 1)(c − 1) − `ddof`. It is differentiable in
    `counts` and `expected`.

    Args:
        counts: The observed counts, `(k,)` or `(r, c)`.
        expected: For a vector, the null probabilities or anything in proportion to them, `(k,)`.
            By default they are equal.
        ddof: How many parameters were fitted to find `expected`.
        correction: Whether a 2 × 2 table gets Yates's correction, which moves each count ½ toward
            its expected value but not past it. It is on by default, as in R and SciPy.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A test with the `expected` counts.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` for an empty row or
            column.

    >>> from jstat import inference
    >>> test = inference.chi_squared_test([[30, 10], [20, 20]])
    >>> print(f"{test.statistic:.2f} {test.pvalue:.4f}")
    4.32 0.0377
    """
    counts, expected = as_floats(counts=counts, expected=expected)
    if counts.ndim not in (1, 2) or min(counts.shape) < 2:
        raise ValueError(
            f"counts must be a vector or a matrix with two or more entries along each axis, but "
            f"has shape {counts.shape}. Use jax.vmap for a batch."
        )
    if expected is not None and (counts.ndim == 2 or expected.shape != counts.shape):
        raise ValueError(
            "expected needs a vector of counts, and one entry for each. To test a whole table "
            "against given probabilities, ravel both."
        )
    corrected = bool(correction) and counts.shape == (2, 2)
    (ddof,) = as_numbers(counts.dtype, ddof=ddof)
    return deliver(_chi_squared_test(counts, expected, ddof, corrected), check)


@compiled(static_argnums=(3,))
def _chi_squared_test(
    counts: Array, shares: Array | None, ddof: Array, corrected: bool
) -> TableTest:
    def formula(counts: Array, shares: Array | None, ddof: Array) -> Found:
        df = math.prod(length - 1 for length in counts.shape) - ddof
        shares = jnp.ones_like(counts) if shares is None else shares
        weights = counts.sum(axis=0) if counts.ndim == 2 else shares
        expected = counts.sum(axis=-1, keepdims=True) * divide(weights, weights.sum())
        gaps = counts - expected
        if corrected:
            gaps = jnp.maximum(jnp.abs(gaps) - 0.5, 0)
        statistic = jnp.sum(gaps * divide(gaps, expected))
        checks = {
            _MISSING: ~jnp.all(jnp.isfinite(counts)),
            _NEGATIVE: jnp.any(counts < 0),
            _BAD_EXPECTED: ~jnp.all(positive(shares)),
            _BAD_DDOF: ~positive(df),
            _EMPTY: ~jnp.all(expected > 0),
        }
        pvalue = dist.ChiSquared(df).sf(statistic)
        return checks, {"statistic": statistic, "df": df, "pvalue": pvalue, "expected": expected}

    title = "χ² test of " + ("goodness of fit" if counts.ndim == 1 else "independence")
    title += ", with Yates's correction" * corrected
    return TableTest(title=title, **evaluate(formula, counts, shares, ddof))
