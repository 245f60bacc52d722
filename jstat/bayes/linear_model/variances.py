"""The variances of the noise and of the prior that maximize the evidence.

In the basis of the design's singular vectors the data are independent, with variances σ² + τ² s².
So one decomposition serves a global search along ρ = τ² / σ².
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps, power_of_two
from jstat.core.status import Fault, Status
from jstat.linalg.basis import Basis
from jstat.linalg.cholesky import inverse_root
from jstat.regression.smoothing.search import minimum

_EXACT = Fault(
    Status.DEGENERATE,
    "y is fitted exactly, so the evidence grows without limit as the noise vanishes. Give noise.",
)
_UNDETERMINED = Fault(
    Status.DEGENERATE,
    "The data do not determine the variances that were left out: there are too few rows, or every "
    "column of X is constant. Give noise and prior_cov.",
)
_UNSETTLED = Fault(
    Status.NOT_CONVERGED, "The search for the variances failed. Give noise and prior_cov."
)


class Choice(NamedTuple):
    """What the search found.

    Attributes:
        logs: log σ² and log τ², as factors on the variances that were given.
        vanishing: Which of the two are at the limit 0. Their `logs` are then finite stand-ins.
        root: An inverse root of the Hessian in the `logs`, along the directions that are free.
    """

    logs: Array
    vanishing: Array
    root: Array


class Rotated(NamedTuple):
    """The data, less what the flat parameters fit, in units that bring the largest terms near 1.

    Attributes:
        gains: The s², with 0 for those that are rounding error.
        effects: The squares of the data's coordinates along the same vectors.
        rest: The sum of squares in the other directions.
        total: That of the data before anything was taken out.
        logs: The logarithms of the units of σ² and τ².
    """

    gains: Array
    effects: Array
    rest: Array
    total: Array
    logs: Array

    @classmethod
    def of(cls, A: Array, y: Array, flat: Array, leading: int) -> Self:
        """From the whitened rows. Only so many `leading` columns may be `flat`."""
        unit, size = power_of_two(jnp.max(jnp.abs(y))), power_of_two(jnp.max(jnp.abs(A * ~flat)))
        free, A, y = (A * flat)[:, :leading], A * ~flat / size, y / unit
        lengths, total = jnp.linalg.norm(A, axis=0), y @ y
        if leading:
            left = Basis.of(free).project(jnp.column_stack([A, y]).T)[1].T
            A, y = left[:, :-1], left[:, -1]
        # With the longest column first, the small singular values keep their digits.
        order = jnp.argsort(-lengths)
        U, s, Vt = jnp.linalg.svd(A[:, order], full_matrices=False)
        real = s > eps(s, 0.8) * (jnp.abs(Vt) @ lengths[order])
        effects = jnp.where(real, y @ U, 0)
        logs = 2 * jnp.log(jnp.stack([unit, unit / size]))
        rest = jnp.sum((y - U @ effects) ** 2)
        return cls(jnp.where(real, s**2, 0), effects**2, rest, total, logs)


def choose(
    rotated: Rotated, df: Array, free: tuple[bool, bool]
) -> tuple[Choice, dict[Fault, Array]]:
    """Search those of σ² and τ² that are `free`. `df` is the rows less the flat parameters."""
    gains, effects, rest, total, logs = rotated
    real, tiny = gains > 0, eps(df, 0.6)
    rank, least = jnp.sum(real).astype(df.dtype), jnp.min(gains, where=real, initial=1)
    saturated = (df <= rank) & free[0]  # no direction shows the noise alone, which may then be 0
    rest = jnp.where(df <= rank, 0, rest)
    whole = rest + jnp.sum(effects)

    def noise(ratio: Array) -> Array:
        """The σ² that goes with a ratio."""
        if all(free):
            return (rest + jnp.sum(effects / (1 + ratio * gains))) / df
        return jnp.exp(-logs[1]) / ratio if free[0] else jnp.exp(-logs[0])

    def deviance(t: Array) -> tuple[Array, Array]:
        """−2 log evidence at ρ = eᵗ, less as much as is constant, for its digits."""
        ratio = jnp.exp(t)
        value, left = jnp.sum(jnp.log1p(ratio * gains)), jnp.sum(effects / (1 + ratio * gains))
        if all(free):
            share = jnp.sum(effects * (ratio * gains) / (1 + ratio * gains)) / whole
            value += df * jnp.where(share < 0.5, jnp.log1p(-share), jnp.log((rest + left) / whole))
        elif free[0]:
            value += (rest + left) / noise(ratio) + df * jnp.log(noise(ratio) * df / whole)
        else:
            value += left / noise(ratio)
        return value, value

    # Beyond these ends the deviance only rises, or has reached its limit.
    smallest = rest / df if free[0] else noise(df)
    if free[1]:
        low = jnp.log(eps(df, 0.5) / jnp.max(gains))
        high = jnp.max(jnp.log((1 + effects / smallest) / gains), where=real, initial=0) + 2
    else:
        low, high = -logs[1] - jnp.log(whole) - 2, -logs[1] - jnp.log(smallest) + 2
    high = jnp.where(saturated, -jnp.log(tiny * least), high)
    t, height, settled = minimum(deviance, jnp.minimum(low, high - 2), high, jnp.isnan)

    slack = 64 * eps(df) * (jnp.abs(height) + rank * (1 + jnp.abs(jnp.log(tiny)) * saturated))
    noiseless = saturated & (deviance(high)[0] <= height + slack)
    fixed = free[1] & (deviance(jnp.full_like(t, -jnp.inf))[0] <= height + slack)
    t = jnp.where(fixed, low, jnp.where(noiseless, high, t))
    variance = noise(jnp.where(fixed, 0, jnp.exp(t)))
    found = jnp.where(jnp.array(free), logs + jnp.log(variance) + jnp.stack([0 * t, t]), 0)

    parts = jnp.stack([jnp.ones_like(gains), jnp.where(fixed, 0, jnp.exp(t)) * gains])
    parts, z = parts / parts.sum(axis=0), effects / variance / parts.sum(axis=0)
    hessian = (parts * (2 * z - 1)) @ parts.T + jnp.diag(parts @ (1 - z))
    hessian = hessian.at[0, 0].add(rest / variance)
    axes = jnp.diag(jnp.array(free) & ~jnp.stack([noiseless, fixed])).astype(df.dtype)
    axes = axes.at[0, 1].set((noiseless & free[1]).astype(df.dtype))
    root, resolved = inverse_root(axes.T @ hessian @ axes / 2, 0, 0)
    checks = {
        _UNDETERMINED: (noiseless & fixed) | ((df <= 0) & free[0]) | ((rank == 0) & free[1]),
        _EXACT: free[0] & (jnp.where(saturated, whole, rest) <= eps(df, 1.6) * total),
        _UNSETTLED: ~(settled | noiseless | fixed),
    }
    vanishing = jnp.stack([noiseless, fixed])
    return Choice(found, vanishing, axes @ jnp.where(resolved, root, 0)), checks
