"""Orthogonal series: Legendre polynomials and sinusoids."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.bases.columns import arguments, tabulate
from jstat.core.compilation import compiled
from jstat.core.derivatives import attach
from jstat.core.result import Value, deliver
from jstat.core.status import Fault, Status

_BAD_INTERVAL = Fault(Status.INVALID_INPUT, "interval must be finite, with its lower end first.")
_BAD_PERIOD = Fault(Status.INVALID_INPUT, "period must be positive and finite.")


def legendre(
    x: ArrayLike,
    degree: int,
    interval: ArrayLike,
    *,
    derivative: int = 0,
    constant: bool = False,
    check: bool = True,
) -> Array:
    """The polynomials √(2j + 1) Pⱼ for j = 1, …, `degree`, with `interval` mapped to [−1, 1].

    They are orthogonal over the interval, with a mean square of 1, so a fit on them stays well
    conditioned where one on powers of x does not. They are differentiable in `x` and `interval`.

    Args:
        x: The positions, of any shape. They may lie outside the interval. NaN gives a row of NaN.
        degree: The highest degree.
        interval: A pair (low, high). Give the same one to fit and to predict.
        derivative: The order of the derivative in x to return.
        constant: Whether to put a column of ones first, for a fit with no intercept.
        check: Whether a bad interval raises outside `jit` and `vmap`. Otherwise it gives NaN.

    Raises:
        FitError: With status `INVALID_INPUT`.

    >>> from jstat import bases
    >>> print(bases.legendre([0.5, 1], 2, (0, 1)).round(4))
    [[ 0.     -1.118 ]
     [ 1.7321  2.2361]]
    """
    x, ends = arguments(x, "interval", interval, constant, degree=degree, derivative=derivative)
    if ends.shape != (2,):
        raise ValueError(f"interval must be a pair (low, high), but has shape {ends.shape}.")
    return deliver(_legendre(x, ends, int(degree), int(derivative), constant), check).value


def fourier(
    x: ArrayLike,
    harmonics: int,
    period: ArrayLike,
    *,
    derivative: int = 0,
    constant: bool = False,
    check: bool = True,
) -> Array:
    """sin(2πkx / period) and then cos(2πkx / period), for each k = 1, …, `harmonics` in turn.

    They are differentiable in `x` and `period`. The other arguments, and the failures, are those
    of `legendre`.

    >>> from jstat import bases
    >>> print(bases.fourier(1, 2, period=12).round(3))
    [0.5   0.866 0.866 0.5  ]
    """
    x, length = arguments(x, "period", period, constant, harmonics=harmonics, derivative=derivative)
    if length.ndim:
        raise ValueError(f"period must be one number, but has shape {length.shape}.")
    return deliver(_fourier(x, length, int(harmonics), int(derivative), constant), check).value


@compiled(static_argnums=(2, 3, 4))
def _legendre(x: Array, ends: Array, degree: int, derivative: int, constant: bool) -> Value:
    def row(x: Array, ends: Array) -> Array:
        z = ((x - ends[0]) - (ends[1] - x)) / (ends[1] - ends[0])

        def raise_degree(pair: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
            lower, this = pair
            return (this, ((2 * j + 1) * z * this - j * lower) / (j + 1)), this

        j = jnp.arange(degree + 1, dtype=x.dtype)
        values = lax.scan(raise_degree, (jnp.zeros_like(z), jnp.ones_like(z)), j)[1]
        return values * jnp.sqrt(2 * j + 1)

    valid = (ends[0] < ends[1]) & jnp.isfinite(ends[1] - ends[0])
    return tabulate(row, x, ends, {_BAD_INTERVAL: ~valid}, valid, derivative, constant)


@compiled(static_argnums=(2, 3, 4))
def _fourier(x: Array, period: Array, harmonics: int, derivative: int, constant: bool) -> Value:
    def row(x: Array, period: Array) -> Array:
        # The remainder is exact, so a large x costs the phase no digits.
        # Its own derivative can miscount the cycles, so that comes from the plain ratio.
        turns = attach(jnp.divide, lax.rem(x, period) / period, x, period)
        angles = turns * (2 * math.pi * np.arange(1, harmonics + 1)).astype(x.dtype)
        waves = jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=1)
        return jnp.pad(waves.ravel(), (1, 0), constant_values=1)

    valid = (period > 0) & (period < jnp.inf)
    return tabulate(row, x, period, {_BAD_PERIOD: ~valid}, valid, derivative, constant)
