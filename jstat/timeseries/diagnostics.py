"""What a series shows without a model: its power by frequency, its whiteness and its richness."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat import dist
from jstat.bases.lagged import lags as lagged
from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numbers, check_vector
from jstat.core.precision import eps
from jstat.core.result import Result, Value, deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Found, evaluate
from jstat.inference.sample import Sample
from jstat.inference.summaries.covariances import lagged_sums
from jstat.inference.testing.result import HypothesisTest
from jstat.linalg.basis import Frame
from jstat.timeseries.series import as_inputs, check_order, gaps

CONSTANT = Fault(Status.DEGENERATE, "y is constant to within rounding. Give a series that varies.")
_NO_PAIRS = Fault(
    Status.INVALID_INPUT, "At some lag, no two rows both have a weight above 0. Use fewer lags."
)
_BAD_TOLERANCE = Fault(Status.INVALID_INPUT, "tolerance must be at least 0 and below 1.")


def periodogram(y: ArrayLike, *, center: bool = True, check: bool = True) -> Array:
    """|Σ (y(t) − ȳ) exp(−iωt)|² / n at ω = 2πk/n, for k from 0 to n − 1.

    It is the transform of `inference.autocovariance`, in the units of `Process.spectrum`. It is
    differentiable in `y`.

    Args:
        y: One series, `(n,)`.
        center: Whether to subtract the mean. If not, ȳ is taken as 0.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise it gives NaN.

    Raises:
        FitError: With status `NON_FINITE`.

    >>> from jstat import timeseries
    >>> print(timeseries.periodogram([1, 2, 3, 4]))
    [0. 2. 1. 2.]
    """
    (y,) = as_floats(y=y)
    check_vector("y", y)
    return deliver(_periodogram(y, bool(center)), check).value


@compiled(static_argnums=(1,))
def _periodogram(y: Array, center: bool) -> Value:
    def formula(y: Array) -> Found:
        n, sample = len(y), Sample.of(y)
        half = jnp.fft.rfft(sample.deviations)[1:]
        half = (half.real**2 + half.imag**2) / n * sample.unit * sample.unit
        level = jnp.zeros_like(y[0]) if center else n * sample.mean**2
        value = jnp.concatenate([level[None], half, half[: (n - 1) // 2][::-1]])
        return {gaps("y"): ~jnp.isfinite(sample.center)}, {"value": value}

    return Value(**evaluate(formula, y))


def ljung_box(y: ArrayLike, lags: int, *, fitted: int = 0, check: bool = True) -> HypothesisTest:
    """Test that a series is white noise, by Q = n (n + 2) Σ ρ(τ)² / (n − τ) over τ from 1.

    For a long series Q is χ² on `lags` − `fitted` degrees of freedom. It is differentiable in `y`.

    Args:
        y: One series, `(n,)`. For the residuals of a fit, `fit.ljung_box(lags)` is shorter.
        lags: How many sample autocorrelations ρ to use.
        fitted: How many coefficients a and c were estimated to get `y`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, or `DEGENERATE` for a constant series.

    >>> from jstat import timeseries
    >>> test = timeseries.ljung_box([1, 2, 3, 4], 2)
    >>> print(f"{test.statistic:.2f} {test.pvalue:.3f}")
    1.58 0.454
    """
    (y,) = as_floats(y=y)
    check_vector("y", y)
    return deliver(whiteness(y, None, lags, fitted), check)


def whiteness(y: Array, present: Array | None, lags: int, fitted: int) -> HypothesisTest:
    """`ljung_box` of the `present` values, with the number of their pairs at lag τ for n − τ."""
    lags = check_order("lags", lags, check_order("fitted", fitted) + 1)
    if lags >= len(y):
        raise ValueError(f"y is too short for {lags} lags: it has {len(y)} values. Use fewer.")
    return _ljung_box(y, present, lags, int(fitted))


@compiled(static_argnums=(2, 3))
def _ljung_box(y: Array, present: Array | None, lags: int, fitted: int) -> HypothesisTest:
    def formula(y: Array, present: Array | None) -> Found:
        counts: Any = len(y) - np.arange(lags + 1)
        if present is not None:
            counts = jnp.round(lagged_sums(present.astype(y.dtype), None, lags))
            y = jnp.where(present, y, jnp.sum(jnp.where(present, y, 0)) / counts[0])
        n, sample, df = counts[0], Sample.of(y), jnp.asarray(lags - fitted, y.dtype)
        r = lagged_sums(sample.deviations, None, lags)
        weights = (n * (n + 2.0) / counts[1:]).astype(y.dtype)
        statistic = jnp.sum(weights * (r[1:] / r[0]) ** 2)
        checks = {gaps("y"): ~jnp.isfinite(sample.center), CONSTANT: sample.constant}
        if present is not None:
            checks[_NO_PAIRS] = jnp.any(counts == 0)
        return checks, {
            "statistic": statistic,
            "df": df,
            "pvalue": dist.ChiSquared(df).sf(statistic),
        }

    return HypothesisTest(title="Ljung-Box test of white noise", **evaluate(formula, y, present))


class Excitation(Result):
    """How rich an input is.

    Attributes:
        order: Its order of persistent excitation, up to the cap. It is −1 after a failure.
        tolerance: The share below which a lag counted as dependent.
    """

    order: Array
    tolerance: Array

    def summary(self) -> str:
        """The order in words."""
        return self._outline("Excitation") or f"Persistently exciting of order {self.order}"


def excitation(
    u: ArrayLike, max_order: int, *, tolerance: ArrayLike | None = None, check: bool = True
) -> Excitation:
    """The largest k for which k successive lags of u are linearly independent.

    A constant has order 1, K sinusoids have 2K, and white noise has every order. The lags are not
    centred or padded with zeros, so the record need not hold whole periods.

    Args:
        u: The input, `(n,)`, or m of them, `(n, m)`, which must then be independent together.
        max_order: The cap on k.
        tolerance: A lag is dependent if the earlier ones leave at most this share of its mean
            square. The default is eps^¾.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> import numpy as np
    >>> from jstat import timeseries
    >>> print(timeseries.excitation(1 + np.sin(np.arange(50)), 10).order)
    3
    """
    (u,) = as_floats(u=u)
    u, max_order = as_inputs("u", u, (*np.shape(u), 1)[0]), check_order("max_order", max_order, 1)
    if len(u) < (least := max_order * (u.shape[1] + 1) - 1):
        raise ValueError(f"u is too short for this max_order: it needs {least} values. Lower it.")
    tolerance = eps(u, 0.75) if tolerance is None else tolerance
    return deliver(_excitation(u, *as_numbers(u.dtype, tolerance=tolerance), max_order), check)


@compiled(static_argnums=(2,))
def _excitation(u: Any, tolerance: Any, max_order: int) -> Excitation:
    u, tolerance = lax.stop_gradient((u, tolerance))
    X = lagged(jnp.pad(u, ((0, 1), (0, 0))), max_order)
    frame = Frame.of(X, jnp.full(len(X), 1 / len(X), X.dtype))
    inflation = jnp.mean((X * frame.units.scale) ** 2, axis=0) * jnp.diagonal(frame.root) ** 2
    independent = ~frame.aliased & (inflation * tolerance < 1)
    order = jnp.sum(jnp.cumprod(independent), dtype=jnp.int32) // u.shape[1]
    valid = (tolerance >= 0) & (tolerance < 1)
    diagnosis = diagnose({gaps("u"): ~jnp.all(jnp.isfinite(u)), _BAD_TOLERANCE: ~valid})
    return Excitation(diagnosis, jnp.where(diagnosis.ok, order, -1), tolerance)
