"""The matched filter."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numbers, check_vector
from jstat.core.precision import power_of_two
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.dist.parameters import positive
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import row_checks
from jstat.inference.sample import Sample
from jstat.inference.testing.result import HypothesisTest
from jstat.linalg.design import usable
from jstat.special.elementary import divide

_BAD_SCALE = Fault(Status.INVALID_INPUT, "sigma and step must be positive and finite.")
_SILENT = Fault(
    Status.DEGENERATE, "signal is all zero, so it cannot be detected. Give its samples."
)


class Detection(HypothesisTest):
    """The output of a matched filter.

    Attributes:
        energy: The signal's energy, E.
        deflection: d = √E / σ. At size α, the power is Φ(d − z_α).
        log_ratio: The log likelihood ratio of signal to no signal, (T − E/2) / σ².
    """

    energy: Array
    deflection: Array
    log_ratio: Array

    def _notes(self, level: float) -> list[str]:
        deflection, log_ratio = number(float(self.deflection)), number(float(self.log_ratio))
        return [f"deflection {deflection}, log likelihood ratio {log_ratio}"]


def matched_filter(
    y: ArrayLike,
    signal: ArrayLike,
    *,
    sigma: ArrayLike = 1.0,
    step: ArrayLike = 1.0,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Detection:
    """Test for a known `signal` s in white Gaussian noise, by T = Δ Σ y s.

    With no signal, T is N(0, σ²E) for E = Δ Σ s², and the p-value is its upper tail. No test of the
    same size has more power. It is differentiable in every number.

    Args:
        y: The received samples, `(n,)`.
        signal: The samples of the signal alone, `(n,)`.
        sigma: σ, the root of the noise's intensity. Each sample has noise of variance σ² / Δ.
        step: Δ, the time between samples.
        freq_weights: How often each sample occurs, `(n,)`. One with weight 0 may be NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` for a zero signal.

    >>> from jstat import inference
    >>> found = inference.matched_filter([1.5, -0.5, 1, -1], [1, -1, 1, -1])
    >>> print(f"{found.statistic} {found.deflection} {found.pvalue:.4f}")
    4.0 2.0 0.0228
    """
    y, signal, freq_weights = as_floats(y=y, signal=signal, freq_weights=freq_weights)
    check_vector("y", y, freq_weights)
    if signal.shape != y.shape:
        raise ValueError(f"signal must have the shape of y, {y.shape}, but has {signal.shape}.")
    scales = as_numbers(y.dtype, sigma=sigma, step=step)
    return deliver(_matched_filter(y, signal, freq_weights, *scales), check)


@compiled()
def _matched_filter(*data: Array | None) -> Detection:
    return Detection(title="Matched filter", df=None, **evaluate(_formula, *data))


def _formula(
    y: Array, signal: Array, freq_weights: Array | None, sigma: Array, step: Array
) -> Found:
    checks, rows = row_checks(freq_weights, y=y, signal=signal), Sample.of(signal, freq_weights)
    unit = power_of_two(lax.stop_gradient(sigma))
    s, received = signal / rows.unit, y / unit
    if freq_weights is not None:
        s, received = usable(freq_weights, s), usable(freq_weights, received)
    duration, mean_square = step * rows.count, rows.average(s * s)
    root_energy = jnp.sqrt(duration * mean_square) * rows.unit
    z = rows.average(s * received) * jnp.sqrt(duration / mean_square) / (sigma / unit)
    d = divide(root_energy, sigma)
    checks |= {_BAD_SCALE: ~(positive(sigma) & positive(step)), _SILENT: rows.size == 0}
    return checks, {
        "statistic": z * sigma * root_energy,
        "pvalue": dist.Normal().sf(z),
        "energy": root_energy**2,
        "deflection": d,
        "log_ratio": d * (z - d / 2),
    }
