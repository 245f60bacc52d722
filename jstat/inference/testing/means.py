"""Student's and Welch's t tests."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, float_dtype
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import row_checks
from jstat.inference.sample import Sample, rounding
from jstat.inference.testing.samples import CONSTANT, TOO_FEW, Samples
from jstat.inference.testing.sides import IntervalTest, check_alternative, symmetric_pvalue
from jstat.special.elementary import divide

_BAD_MU = Fault(Status.NON_FINITE, "mu is NaN or infinite. Give a finite null value.")


class TTest(IntervalTest):
    """A t test. Its `estimate` is the mean of x, or that less the mean of y.

    Attributes:
        stderr: The standard error of the estimate.
    """

    df: Array
    stderr: Array

    def _limits(self, tail: Array) -> Array:
        reach = dist.StudentT(self.df).isf(tail) * self.stderr
        return self.estimate + jnp.stack([-reach, reach])

    def _range(self) -> tuple[float, float]:
        return -jnp.inf, jnp.inf


def t_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    mu: ArrayLike = 0.0,
    paired: bool = False,
    equal_var: bool = False,
    alternative: str = "two-sided",
    freq_weights: Any = None,
    check: bool = True,
) -> TTest:
    """Test a mean, or a difference of means, by t = (estimate − `mu`) / stderr.

    One sample has stderr s/√n on n − 1 degrees of freedom. Two have √(s₁²/n₁ + s₂²/n₂), on the
    degrees of freedom of Welch and Satterthwaite. Every number is differentiable in the data, the
    weights and `mu`, the p-value through its degrees of freedom too.

    Args:
        x: A sample, `(n,)`.
        y: A second sample, `(m,)`.
        mu: The null value of the mean of x, or of that less the mean of y.
        paired: Whether to test the differences x − y as one sample.
        equal_var: Whether two samples pool their variances, on n + m − 2 degrees of freedom.
        alternative: `"two-sided"`, or that the mean is `"less"` or `"greater"` than `mu`.
        freq_weights: How often each value, or pair, occurs. One with weight 0 may be NaN. Two
            independent samples take a pair of vectors.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A test with `estimate`, `stderr` and `conf_int(level)`.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if the data are too few
            or are constant to within rounding.

    >>> import jstat
    >>> test = jstat.t_test([5.1, 4.9, 5.6, 5.8, 6.0, 5.3], mu=5)
    >>> print(f"{test.statistic:.6f} {test.pvalue:.6f}")
    2.605323 0.047940
    """
    check_alternative(alternative)
    data = Samples.of(x, y, freq_weights, paired=paired)
    kind = "One-sample" if y is None else "Paired" if paired else "Pooled" if equal_var else "Welch"
    # mu keeps all its digits, which matter beside float32 data with a large offset.
    return deliver(_t_test(data, *as_numbers(float_dtype(), mu=mu), kind, alternative), check)


class _Contrast(NamedTuple):
    """The estimate `center + excess`, whose variance is `unit² · variance`."""

    center: Array
    excess: Array
    unit: Array
    variance: Array
    df: Array
    checks: dict[Fault, Array]


@compiled(static_argnums=(2, 3))
def _t_test(data: Samples, mu: Array, kind: str, alternative: str) -> TTest:
    def formula(data: Samples, mu: Array) -> Found:
        independent = kind in ("Pooled", "Welch")
        found = _two_samples(data, kind == "Pooled") if independent else _one_sample(data)
        spread = jnp.sqrt(found.variance)
        t = ((found.center - mu).astype(spread.dtype) + found.excess) / found.unit / spread
        return found.checks | {_BAD_MU: ~jnp.isfinite(mu)}, {
            "statistic": t,
            "df": found.df,
            "pvalue": symmetric_pvalue(dist.StudentT(found.df), t, alternative),
            "estimate": found.center + found.excess,
            "stderr": found.unit * spread,
        }

    return TTest(title=f"{kind} t test", alternative=alternative, **evaluate(formula, data, mu))


def _one_sample(data: Samples) -> _Contrast:
    if data.y is None:
        sample = Sample.of(data.x, data.x_weights)
        checks, size = data.checks(), sample.size
    else:
        sample = Sample.of(data.x - data.y, data.x_weights)
        # A difference carries the rounding of its terms, however small it is.
        larger = jnp.maximum(jnp.abs(data.x), jnp.abs(data.y))
        checks = row_checks(data.x_weights, x=data.x, y=data.y)
        size = Sample.of(larger, data.x_weights).size
    df = sample.count - 1
    checks |= {
        TOO_FEW: df <= 0,
        CONSTANT: sample.mean_square <= (rounding(size) / sample.unit) ** 2,
    }
    return _Contrast(sample.center, sample.excess, sample.unit, sample.mean_square / df, df, checks)


def _two_samples(data: Samples, pooled: bool) -> _Contrast:
    x, y = data.each()
    counts, sizes = jnp.stack([x.count, y.count]), jnp.stack([x.size, y.size])
    unit = jnp.where(x.size > y.size, x.unit, y.unit)
    squares = jnp.stack([s.average((s.deviations * (s.unit / unit)) ** 2) for s in (x, y)])
    if pooled:
        df = jnp.sum(counts) - 2
        factors, scarce = counts / df * jnp.sum(1 / counts), df <= 0
    else:
        factors, scarce = 1 / (counts - 1), jnp.any(counts <= 1)
    variance = jnp.sum(factors * squares)
    if not pooled:
        df = 1 / jnp.sum(divide(factors * squares, variance) ** 2 * factors)
    noise = jnp.sum(factors * (rounding(sizes) / unit) ** 2)
    checks = data.checks() | {TOO_FEW: scarce, CONSTANT: variance <= noise}
    return _Contrast(x.center - y.center, x.excess - y.excess, unit, variance, df, checks)
