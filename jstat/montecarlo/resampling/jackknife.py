"""The jackknife."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Found, evaluate
from jstat.inference.sample import Sample
from jstat.inference.wald import Estimates
from jstat.montecarlo.outcomes import Outcomes
from jstat.montecarlo.resampling.rows import Original, Resampler

_INDISPENSABLE = Fault(
    Status.DEGENERATE,
    "The estimator fails without row or cluster {index} (from 0), so there is no jackknife. "
    "Simplify the model, or use the bootstrap with percentile intervals.",
)
_COARSE = Fault(
    Status.DEGENERATE,
    "One row changes estimate {index} by little more than its rounding error. Use float64.",
)


class Jackknife(Estimates):
    """The estimates from all the data, with errors from leaving out each of g rows or clusters.

    Attributes:
        bias: (g − 1) times the mean of the `values` less `params`. `params − bias` corrects for it.
        values: The estimates without each, in the form of `params` with a first axis. For traced
            clusters that axis has the length of the data, and repeats `params` after the first g.
        units: g. Intervals and p-values use Student's law on g − 1 degrees of freedom.
    """

    bias: Any
    values: Any
    units: Array

    def _title(self) -> str:
        return "Jackknife"

    def _heading(self) -> str:
        return f"Jackknife over {self.units:,.0f} rows or clusters"

    def _wald_df(self) -> Array:
        return self.units - 1


def jackknife(
    estimator: Callable[..., Any],
    *data: ArrayLike,
    clusters: ArrayLike | None = None,
    check: bool = True,
) -> Jackknife:
    """Refit without each row in turn. The covariance is (g − 1)/g Σ (θᵢ − θ̄)(θᵢ − θ̄)ᵀ.

    That suits a smooth estimator, and not a median. It is differentiable in the data.

    Args:
        estimator: Any function of the data that returns a fit, or estimates as a pytree.
        *data: Its arrays. Each has one row for each observation.
        clusters: A label for each row, to leave out whole clusters. The estimator must then take
            `freq_weights`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status and cause of a failed fit, or `DEGENERATE` if a refit fails,
            or rounding hides the effect of one row.

    >>> import jax.numpy as jnp, jstat
    >>> found = jstat.montecarlo.jackknife(jnp.var, [1, 2, 3, 4, 5])
    >>> print(f"{found.params:.2f} {found.params - found.bias:.2f}")
    2.00 2.50
    """
    resampler = Resampler.of(estimator, data, clusters)
    return deliver(_jackknife(resampler.original(), resampler.each_left_out()), check)


def left_out(original: Original, outcomes: Outcomes) -> tuple[dict[Fault, Array], Sample]:
    """The check on the refits, and their estimates as a sample."""
    assert outcomes.estimates is not None
    present = jnp.arange(len(outcomes.status)) < original.units
    sample = Sample.of(outcomes.estimates, present.astype(outcomes.estimates.dtype))
    return {_INDISPENSABLE: present & ~outcomes.ok}, sample


@compiled()
def _jackknife(original: Original, outcomes: Outcomes) -> Jackknife:
    return Jackknife(**evaluate(_formula, original, outcomes))


def _formula(original: Original, outcomes: Outcomes) -> Found:
    (estimates, unravel), (checks, sample) = (
        ravel_pytree(original.params),
        left_out(original, outcomes),
    )
    g = sample.count
    stderr, cov = covariance((sample.deviations * jnp.sqrt(sample.shares * (g - 1))).T, sample.unit)
    # The bias is g times a difference of estimates, and so has g times their rounding error.
    lost = g * eps(g) * jnp.abs(estimates)
    checks[_COARSE] = lost > jnp.maximum(stderr / 4, eps(g, 0.6) * jnp.abs(estimates))
    return original.checks() | checks, {
        "params": original.params,
        "stderr": unravel(stderr),
        "cov": cov,
        "bias": unravel((g - 1) * (sample.center - estimates + sample.excess)),
        "values": jax.vmap(unravel)(outcomes.estimates),  # type: ignore[arg-type]
        "units": g,
    }
