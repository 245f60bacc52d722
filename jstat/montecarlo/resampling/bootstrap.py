"""The bootstrap."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from jstat.batch.pieces import map_replicates
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numbers, check_choice
from jstat.core.precision import eps
from jstat.core.program import trace
from jstat.core.result import deliver, per_fit
from jstat.core.status import Fault, Status, describe_failures
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Found, evaluate
from jstat.inference.sample import Sample
from jstat.inference.wald import Estimates
from jstat.montecarlo.outcomes import Outcomes, as_arguments
from jstat.montecarlo.replicate import check_replicates, replicate
from jstat.montecarlo.resampling.jackknife import left_out
from jstat.montecarlo.resampling.rows import Original, Resampler

_FAILURES = Fault(
    Status.DEGENERATE,
    "The estimator fails on over max_failures of the resamples, and the others would give biased "
    "intervals. Use one that always exists, such as a penalized fit, or raise max_failures.",
)
_ONE_SIDED = Fault(
    Status.DEGENERATE,
    "Every resample puts estimate {index} on the same side of its value, so the BCa correction is "
    "infinite. The bootstrap does not suit this estimator.",
)


class Bootstrap(Estimates):
    """The estimates from all the data, with errors and intervals from B resamples.

    `pvalues` are Wald's, from `stderr`.

    Attributes:
        bias: The mean of the `draws` less `params`.
        draws: The resamples' estimates, in the form of `params` with a first axis. NaN if failed.
        statuses: Those of the resamples, `(B,)`.
        correction: For BCa intervals, the bias correction z₀ above the acceleration, `(2, k)`.
    """

    bias: Any
    draws: Any
    statuses: Array
    correction: Array | None

    def _title(self) -> str:
        return "Bootstrap"

    def _heading(self) -> str:
        kind = "percentile" if self.correction is None else "BCa"
        failures = describe_failures(self.statuses)
        return (
            f"Bootstrap: {len(self.statuses):,} resamples, {kind} intervals, failures: {failures}"
        )

    @per_fit
    def _conf_int(self, level: Array) -> Any:
        def limits(draws: Any, correction: Array | None, level: Array) -> Any:
            flat = jax.vmap(lambda draw: ravel_pytree(draw)[0])(draws)
            tails = jnp.stack([1 - level, 1 + level]).astype(flat.dtype) / 2
            if correction is None:
                ends = jnp.nanquantile(flat, tails, axis=0)
            else:
                z, acceleration = correction[0] + ndtri(tails)[:, None], correction[1]
                # Past the pole of the correction, the limit is the most extreme draw.
                slack = jnp.maximum(1 - acceleration * z, eps(z))
                ends = jax.vmap(jnp.nanquantile, 1, 1)(flat, ndtr(correction[0] + z / slack))
            return jax.vmap(ravel_pytree(self.params)[1], out_axes=-1)(ends)

        return guard(
            self.ok & (level > 0) & (level < 1), limits, self.draws, self.correction, level
        )


def bootstrap(
    estimator: Callable[..., Any],
    *data: ArrayLike,
    key: Array,
    resamples: int = 2000,
    interval: str = "percentile",
    clusters: ArrayLike | None = None,
    simulate: Callable[[Array, Any], Any] | None = None,
    max_failures: ArrayLike = 0.01,
    check: bool = True,
) -> Bootstrap:
    """Refit on rows drawn with replacement, on whole clusters, or on simulated data.

    Resample i has the key `jax.random.fold_in(key, i)`. It is differentiable in the data.

    Args:
        estimator: Any function of the data that returns a fit, or estimates as a pytree.
        *data: Its arrays. Each has one row for each observation.
        key: A key from `jax.random.key`.
        resamples: B.
        interval: What `conf_int` gives: `"percentile"`, or `"bca"`, which corrects for bias and
            skewness. Its acceleration takes a jackknife of the rows or clusters.
        clusters: A label for each row, to resample whole clusters. The estimator must then take
            `freq_weights`.
        simulate: For the parametric bootstrap, a function from a key and the estimates to new
            data. A tuple is unpacked.
        max_failures: The share of resamples that may fail. They are counted, and left out.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status and cause of a failed fit, or `DEGENERATE` if too many refits
            fail or BCa is undefined.

    >>> import jax, jax.numpy as jnp, jstat
    >>> found = jstat.montecarlo.bootstrap(jnp.mean, jnp.arange(100.0), key=jax.random.key(0))
    >>> print(found.stderr.round())
    3.0
    """
    check_replicates("resamples", resamples, key)
    check_choice("interval", interval, ("percentile", "bca"))
    if resamples < 2:
        raise ValueError("resamples must be 2 or more.")
    if simulate is not None and (clusters is not None or not callable(simulate)):
        raise ValueError(
            "simulate must be a function of a key and the estimates, without clusters."
        )
    resampler = Resampler.of(estimator, data, clusters)
    original = resampler.original()
    dtype = jax.tree.leaves(original.params)[0].dtype
    if simulate is None:
        outcomes = replicate(resampler.drawn, key, resamples)
    else:

        def refit(params: Any, key: Array) -> Outcomes:
            return resampler.on(as_arguments(simulate(key, params)))

        program = trace(refit, original.params, key).bound(original.params)
        outcomes = map_replicates(program, key, int(resamples), None)
    deleted = resampler.each_left_out() if interval == "bca" else None
    found = _bootstrap(original, outcomes, deleted, *as_numbers(dtype, max_failures=max_failures))
    return deliver(found, check)


@compiled()
def _bootstrap(original: Original, outcomes: Outcomes, deleted: Any, limit: Array) -> Bootstrap:
    fields = evaluate(_formula, original, outcomes, deleted, limit)
    return Bootstrap(**fields, statuses=outcomes.status)


def _formula(original: Original, outcomes: Outcomes, deleted: Any, limit: Array) -> Found:
    (estimates, unravel), ok = ravel_pytree(original.params), outcomes.ok[:, None]
    assert outcomes.estimates is not None
    draws = jnp.where(ok, outcomes.estimates, estimates)
    sample = Sample.of(draws, outcomes.ok.astype(draws.dtype))
    spread = sample.deviations * lax.stop_gradient(jnp.sqrt(ok / (sample.count - 1)))
    stderr, cov = covariance(spread.T, sample.unit)
    enough = (sample.count >= 2) & (len(ok) - sample.count <= limit * len(ok))
    checks, correction = original.checks() | {_FAILURES: ~enough}, None
    if deleted is not None:
        # A draw within rounding of the estimate counts half to each side.
        gaps = draws - estimates
        sides = jnp.sign(jnp.where(jnp.abs(gaps) > 8 * eps(gaps) * jnp.abs(estimates), gaps, 0))
        balance = lax.stop_gradient(jnp.sum(sides, axis=0) / sample.count)
        failed, refits = left_out(original, deleted)
        squares = jnp.where(refits.constant, 1, refits.mean_square)
        skewness = refits.average((refits.deviations * lax.rsqrt(squares)) ** 3)
        correction = jnp.stack([ndtri((1 - balance) / 2), -skewness / (6 * jnp.sqrt(refits.count))])
        checks |= failed | {_ONE_SIDED: jnp.abs(balance) == 1}
    return checks, {
        "params": original.params,
        "stderr": unravel(stderr),
        "cov": cov,
        "bias": unravel(sample.center - estimates + sample.excess),
        "draws": jax.vmap(unravel)(jnp.where(ok, draws, jnp.nan)),
        "correction": correction,
    }
