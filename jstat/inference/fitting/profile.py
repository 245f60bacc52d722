"""Confidence intervals from the profile likelihood."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import check_level
from jstat.core.precision import eps
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.core.tables import choose_names, entry_names, table
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import coarse_loglik
from jstat.inference.fitting.extremum import follow
from jstat.inference.fitting.likelihood import Likelihood
from jstat.inference.fitting.limits import Limits
from jstat.inference.fitting.search import Minimum, search
from jstat.optim.driver import check_solver
from jstat.optim.implicit import implicit

_NO_END = Fault(
    Status.NOT_CONVERGED,
    "An end of the interval for parameter {index} was not found. If it is at the edge of the "
    "parameter's range, give that edge as lower or upper. Otherwise raise max_steps.",
)
_BETTER = Fault(
    Status.NOT_CONVERGED,
    "Profiling parameter {index} found a higher likelihood, so the fit is only a local maximum. "
    "Try another init.",
)
_BAD_LEVEL = Fault(Status.INVALID_INPUT, "level must be between 0 and 1.")


class Profile(Result):
    """Profile-likelihood intervals.

    Attributes:
        params: The maximum-likelihood estimates.
        intervals: In the form of `params`, with a last axis of (lower, upper).
    """

    params: Any
    intervals: Any

    def summary(self, *, names: Sequence[str] | None = None) -> str:
        """A table of the intervals, with a label from `names` for each parameter."""
        if outline := self._outline("Profile likelihood"):
            return outline
        lower, upper = ravel_pytree(self.intervals)[0].reshape(-1, 2).T
        columns = {"estimate": ravel_pytree(self.params)[0], "lower": lower, "upper": upper}
        return (
            f"Profile likelihood\n\n{table(choose_names(names, entry_names(self.params)), columns)}"
        )


def profile_intervals(
    model: Callable[[Any], Any],
    y: ArrayLike,
    init: Any,
    *,
    level: float = 0.95,
    max_steps: int = 200,
    check: bool = True,
    **options: Any,
) -> Profile:
    """For each parameter, the values that a likelihood-ratio test would not reject.

    At each end, the likelihood maximized over the other parameters is χ²₁(level)/2 below its peak.
    An interval stops at `lower` or `upper` if it gets there first, and is infinite if the
    likelihood never falls that far. The ends are differentiable as the fit is, and in `level`.

    Args:
        model: As for `jstat.mle`.
        y: The data.
        init: The starting parameters. Those of an earlier fit will save time.
        level: The confidence level.
        max_steps: The most evaluations in each fit, and the most fits for each end.
        check: Whether a failure outside `jit` and `vmap` raises.
        **options: `freq_weights`, `censored`, `until`, `lower`, `upper` and `fixed`, as for `mle`.

    Raises:
        FitError: With the statuses of `jstat.mle`.

    >>> import jstat
    >>> found = jstat.inference.profile_intervals(jstat.dist.Poisson, [0, 0, 0, 0], 1.0, lower=0)
    >>> print(found.intervals.round(4))
    [0.     0.4802]
    """
    check_level(level)
    check_solver(None, max_steps)
    return deliver(_profile(Likelihood.of(model, y, init, **options), level, max_steps), check)


class _Hunt(NamedTuple):
    """The search for one end. Distances are from the estimate, toward that end."""

    distance: Array  # the next to try
    inside: Array  # the furthest known to be in the interval
    outside: Array  # the nearest known to be out of it, or at which the fit failed
    anchor: Array  # the parameters at `inside`
    last: Minimum
    crossed: Array  # whether the likelihood has fallen just enough at `last`
    stopped: Array  # whether the interval reaches the limit
    better: Array
    steps: Array


_Task = tuple[Likelihood, Array]


@compiled()
def _profile(likelihood: Likelihood, level: Array, max_steps: Array) -> Profile:
    x = likelihood.start
    likelihood = dataclasses.replace(likelihood, limits=likelihood.limits or Limits.none(x))
    reach = dist.Normal().isf(((1 - level) / 2).astype(x.dtype))
    diagnosis, estimates, _ = estimate(_solve, _formula, (likelihood, reach), max_steps)
    return Profile(diagnosis, **estimates)


def _ends(k: int) -> tuple[Array, Array]:
    """For each of the 2k ends, which parameter it belongs to, and whether it is the upper."""
    return jnp.repeat(jnp.eye(k, dtype=bool), 2, axis=0), jnp.tile(jnp.array([False, True]), k)


def _pinned(likelihood: Likelihood, which: Array, value: Array) -> Likelihood:
    limits = jax.tree.map(lambda limit: jnp.where(which, value, limit), likelihood.limits)
    return dataclasses.replace(likelihood, limits=limits)


def _limit(likelihood: Likelihood, which: Array, upper: Array) -> Array:
    limits = likelihood.limits or Limits.none(likelihood.start)
    return jnp.sum(jnp.where(which, jnp.where(upper, limits.upper, limits.lower), 0))


def _solve(task: _Task, max_steps: Array) -> Solved:
    likelihood, reach = task
    best, checks = search(likelihood, None, max_steps)
    checks[_BAD_LEVEL] = ~((reach > 0) & (reach < jnp.inf))
    checks |= coarse_loglik(best.value, reach**2)
    run = diagnose(checks).ok
    ends, hunts = lax.map(
        lambda end: _hunt(likelihood, best, reach, max_steps, run, *end), _ends(len(best.x))
    )
    checks[_BETTER] = hunts.better.reshape(-1, 2).any(axis=1)
    checks[_NO_END] = ~(hunts.crossed | hunts.stopped).reshape(-1, 2).all(axis=1)
    constants = best, ends, hunts.last, hunts.stopped
    return Solved(diagnose(checks), _estimates(likelihood, best.x, ends), constants)


def _hunt(
    likelihood: Likelihood,
    best: Minimum,
    reach: Array,
    max_steps: Array,
    run: Array,
    which: Array,
    upper: Array,
) -> tuple[Array, _Hunt]:
    """Newton's method on the root of the likelihood-ratio statistic, kept within a bracket."""
    sign, center = jnp.where(upper, 1, -1).astype(reach.dtype), best.x @ which
    limit, total = _limit(likelihood, which, upper), likelihood.prepared()
    room, stderr = sign * (limit - center), covariance(best.root)[0]
    # The first try is Wald's end. From a boundary, it is where the slope alone would lead.
    slope = jnp.abs(jax.grad(total)(best.x) @ which)
    first = jnp.where(best.held @ which, reach**2 / (2 * slope), reach * stderr @ which)
    noise = 16 * eps(reach) * (jnp.abs(best.value) + likelihood.nobs())

    def advance(hunt: _Hunt) -> _Hunt:
        at_limit = hunt.distance >= room
        distance = jnp.minimum(hunt.distance, room)
        trial = _pinned(likelihood, which, jnp.where(at_limit, limit, center + sign * distance))
        last, checks = search(
            dataclasses.replace(trial, init=trial.unravel(hunt.anchor)), None, max_steps
        )
        regular, drop, grad = diagnose(checks).ok, last.value - best.value, jax.grad(total)(last.x)
        # If another parameter runs to infinity, the likelihood still reaches its supremum.
        far = jnp.any(~which & (jnp.abs(last.x) > 1e4 * (jnp.abs(best.x) + stderr)))
        fitted = regular | (far & (jnp.linalg.norm(grad @ last.root) < eps(reach, 0.25)))
        size = jnp.sqrt(2 * jnp.maximum(drop, 0))
        within = fitted & (size < reach)
        inside = jnp.where(within, distance, hunt.inside)
        outside = jnp.where(within, hunt.outside, distance)
        newton = distance + (reach - size) * size / (sign * grad @ which)
        usable = fitted & (newton > inside) & (newton < jnp.minimum(outside, 16 * distance))
        tight = outside - inside <= eps(reach, 0.5) * inside
        slack = eps(reach, 0.7) + jnp.where(tight, noise, noise / 16) / reach
        crossed = fitted & (jnp.abs(size - reach) <= slack)
        crossed |= fitted & (jnp.abs(newton - distance) <= 2 * eps(reach) * jnp.abs(last.x @ which))
        fallback = jnp.where(outside < jnp.inf, (inside + outside) / 2, 16 * distance)
        # A likelihood that has levelled off to within rounding stays above the mark for ever.
        level = (distance > 1e3 * first) & (
            jnp.abs(last.value - hunt.last.value) <= noise + eps(reach, 0.5)
        )
        return _Hunt(
            distance=jnp.where(usable, newton, jnp.where(crossed, distance, fallback)),
            inside=inside,
            outside=outside,
            anchor=jnp.where(within & regular, last.x, hunt.anchor),
            last=last,
            crossed=crossed,
            stopped=within & ~crossed & (at_limit | (level & (outside == jnp.inf))),
            better=fitted & (drop < -(noise + eps(reach, 0.5))),
            steps=hunt.steps + 1,
        )

    def running(hunt: _Hunt) -> Array:
        closed = hunt.outside - hunt.inside <= eps(reach) * hunt.inside
        return (
            run & ~(hunt.crossed | hunt.stopped | hunt.better | closed) & (hunt.steps < max_steps)
        )

    no = jnp.array(False)
    start = _Hunt(first, 0 * reach, reach + jnp.inf, best.x, best, no, room == 0, no, jnp.int32(0))
    hunt = lax.while_loop(running, advance, start)
    return jnp.where(hunt.stopped, limit, center + sign * hunt.distance), hunt


def _estimates(likelihood: Likelihood, x: Array, ends: Array) -> dict[str, Any]:
    intervals = jax.vmap(likelihood.unravel, 1, -1)(ends.reshape(-1, 2))
    return {"params": likelihood.unravel(x), "intervals": intervals}


def _excess(
    end: Array, likelihood: Likelihood, mark: Array, which: Array, at: Minimum, stopped: Array
) -> Array:
    x = follow(_pinned(likelihood, which, end), at)
    return jnp.where(stopped, end, likelihood.total(x) - mark)


def _formula(task: _Task, constants: tuple[Minimum, Array, Minimum, Array]) -> dict[str, Any]:
    (likelihood, reach), (best, *hunts) = task, constants
    x = follow(likelihood, best)
    mark = likelihood.total(x) + reach**2 / 2

    def end(which: Array, upper: Array, value: Array, at: Minimum, stopped: Array) -> Array:
        value = jnp.where(stopped, at.x @ which, value)
        crossing = implicit(_excess, value, None, likelihood, mark, which, at, stopped)
        return jnp.where(stopped, _limit(likelihood, which, upper), crossing)

    return _estimates(likelihood, x, lax.map(lambda args: end(*args), (*_ends(len(x)), *hunts)))
