"""Means, covariances and lagged covariances."""

import numbers

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numbers, check_per_row, check_vector
from jstat.core.result import Result, Value, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import entry_names, table
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import row_checks
from jstat.inference.sample import Sample

_NO_DIVISOR = Fault(
    Status.DEGENERATE,
    "The number of observations less ddof is not positive. Get more rows, or lower ddof.",
)
# Up to here a sum for each lag is faster than the FFT, and keeps the digits of a small covariance.
_MAX_DIRECT_LAG = 32


class Moments(Result):
    """The first two moments of a sample. For a vector of data, each is one number.

    Attributes:
        mean: `(p,)`.
        std: The standard deviations, `(p,)`. They are right even where their squares overflow.
        cov: `(p, p)`.
        nobs: The number of observations, counting frequency weights.
    """

    mean: Array
    std: Array
    cov: Array
    nobs: Array

    def summary(self) -> str:
        """A table of the means and standard deviations."""
        if outline := self._outline("Moments"):
            return outline
        rows = table(entry_names(self.mean, "x"), {"mean": self.mean, "std. deviation": self.std})
        return f"Moments: {self.nobs:,.10g} observations\n\n{rows}"


def moments(
    x: ArrayLike, *, ddof: ArrayLike = 1, freq_weights: ArrayLike | None = None, check: bool = True
) -> Moments:
    """The mean x̄ and the covariance Σ (x − x̄)(x − x̄)ᵀ / (n − `ddof`).

    All are differentiable in `x` and `freq_weights`.

    Args:
        x: The data, `(n, p)`, or `(n,)` for one variable.
        ddof: 1 for the unbiased covariance, 0 for the Gaussian maximum-likelihood one.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if n ≤ `ddof`.

    >>> from jstat import inference
    >>> found = inference.moments([1, 2, 3, 4, 5])
    >>> print(found.mean, found.cov)
    3.0 2.5
    """
    x, freq_weights = as_floats(x=x, freq_weights=freq_weights)
    if x.ndim not in (1, 2) or not x.size:
        raise ValueError(f"x must have shape (n,) or (n, p) and not be empty, but has {x.shape}.")
    check_per_row(len(x), {"freq_weights": freq_weights})
    return deliver(_moments(x, freq_weights, *as_numbers(x.dtype, ddof=ddof)), check)


@compiled()
def _moments(x: Array, freq_weights: Array | None, ddof: Array) -> Moments:
    return Moments(**evaluate(_moments_formula, x, freq_weights, ddof))


def _moments_formula(x: Array, freq_weights: Array | None, ddof: Array) -> Found:
    sample = Sample.of(x, freq_weights)
    if x.ndim == 1:
        cov = variance = sample.variance(ddof)
    else:
        cov = sample.covariance(ddof)
        variance = jnp.diagonal(cov)
    divisor = sample.count - ddof
    checks = (
        row_checks(freq_weights)
        | sample.checks("x")
        | {_NO_DIVISOR: ~((divisor > 0) & (divisor < jnp.inf))}
    )
    return checks, {
        "mean": sample.mean,
        "std": safe_sqrt(variance) * sample.unit,
        "cov": (cov * sample.unit).T * sample.unit,
        "nobs": sample.count,
    }


def autocovariance(
    x: ArrayLike,
    *,
    max_lag: int | None = None,
    other: ArrayLike | None = None,
    center: bool = True,
    check: bool = True,
) -> Array:
    """r(τ) = Σ (xₜ − x̄)(xₜ₋τ − x̄) / n, for τ from 0 to `max_lag`.

    The divisor is n at every lag, as in R, so the sequence is positive semidefinite. The
    autocorrelation is `r / r[0]`. Many lags take O(n log n) time. It is differentiable in `x`.

    Args:
        x: One series, `(n,)`.
        max_lag: The last lag, by default n − 1.
        other: A second series u, `(n,)`, for the cross-covariance Σ (xₜ − x̄)(uₜ₋τ − ū) / n. Swap
            the two for the negative lags.
        center: Whether to subtract the mean. If not, x̄ is taken as 0.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise it gives NaN.

    Raises:
        FitError: With status `NON_FINITE`.

    >>> from jstat import inference
    >>> print(inference.autocovariance([1, 2, 3, 4], max_lag=2))
    [ 1.25    0.3125 -0.375 ]
    """
    x, other = as_floats(x=x, other=other)
    check_vector("x", x)
    check_per_row(len(x), {"other": other})
    max_lag = len(x) - 1 if max_lag is None else max_lag
    if not isinstance(max_lag, numbers.Integral) or not 0 <= max_lag < len(x):
        raise ValueError(f"max_lag must be an integer from 0 to {len(x) - 1}, not {max_lag!r}.")
    return deliver(_autocovariance(x, other, int(max_lag), bool(center)), check).value


@compiled(static_argnums=(2, 3))
def _autocovariance(x: Array, other: Array | None, max_lag: int, center: bool) -> Value:
    def formula(series: dict[str, Array]) -> Found:
        checks, z, units = {}, {}, []
        for name, values in series.items():
            sample = Sample.of(values)
            z[name] = sample.deviations if center else values / sample.unit
            message = f"{name} holds NaN or infinity. Fill in or cut out the gaps."
            checks[Fault(Status.NON_FINITE, message)] = ~jnp.isfinite(sample.center)
            units.append(sample.unit)
        sums = lagged_sums(z["x"], z.get("other"), max_lag)
        return checks, {"value": sums / len(x) * units[0] * units[-1]}

    return Value(**evaluate(formula, {"x": x} | ({} if other is None else {"other": other})))


def lagged_sums(x: Array, other: Array | None, max_lag: int) -> Array:
    """Σ x(t + τ) other(t), for τ from 0 to `max_lag`. None stands for x itself."""
    n, earlier = len(x), x if other is None else other
    if max_lag <= _MAX_DIRECT_LAG:
        return jnp.stack([jnp.sum(x[lag:] * earlier[: n - lag]) for lag in range(max_lag + 1)])
    length = _fft_length(n + max_lag)
    spectrum = jnp.fft.rfft(x, length)
    if other is None:
        product = spectrum.real**2 + spectrum.imag**2
    else:
        product = spectrum * jnp.fft.rfft(other, length).conj()
    return jnp.fft.irfft(product, length)[: max_lag + 1]


def _fft_length(least: int) -> int:
    """A length from `least` on that has only small factors."""
    return min(odd * 2 ** ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
