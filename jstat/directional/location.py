"""The posterior law of a direction, from all readings at once or after each in turn."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numeric, check_choice, check_level
from jstat.core.precision import eps
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import entry_names, table
from jstat.directional.data import Directions, check_directions
from jstat.dist import VonMisesFisher
from jstat.dist.langevin import concentration_for
from jstat.dist.parameters import nonnegative
from jstat.inference.estimate import Found, evaluate
from jstat.linalg.design import usable
from jstat.special.langevin import langevin
from jstat.special.sphere import dot, log_area, polar

_BAD_PRIOR = Fault(
    Status.INVALID_INPUT,
    "prior is not a valid law. Its direction must be a unit vector, and its concentration finite "
    "and 0 or more.",
)
_CANCELLED = Fault(
    Status.DEGENERATE,
    "The prior and the readings cancel, so the posterior is uniform and has no mode. Add a "
    "reading, or give a prior.",
)
_OVERFLOW = Fault(
    Status.INVALID_INPUT, "concentration is so large that its square overflows. Use float64."
)


class DirectionPosterior(Result):
    """What is known of a direction. For a path, each field has a first axis of n steps.

    Attributes:
        law: The posterior, a `VonMisesFisher`.
        direction: Its mode, the MAP estimate, `(d,)`. At a step where the law is uniform it is NaN.
        concentration: Its concentration.
        log_evidence: The log density of the readings so far, with the direction integrated out.
    """

    law: VonMisesFisher
    direction: Array
    concentration: Array
    log_evidence: Array

    def cap_angle(self, level: float = 0.95) -> Array:
        """The half-angle, in radians, of the credible cap about `direction`."""
        check_level(level)
        return self._derive(_cap_angle, self.law.natural, jnp.full_like(self.ok, level, float))

    def summary(self) -> str:
        """The last estimate and its 95% cap."""
        if outline := self._outline("Posterior direction"):
            return outline
        kappa, evidence = np.ravel(self.concentration), np.ravel(self.log_evidence)[-1]
        last = np.reshape(self.direction, (len(kappa), -1))[-1]
        steps = f" after {len(kappa):,} steps" if self.concentration.ndim else ""
        blind = np.count_nonzero(kappa == 0)
        return (
            f"Posterior direction{steps}\n\n{table(entry_names(last, 'direction'), {'mode': last})}"
            f"\n\nconcentration {kappa[-1]:.4g}, log evidence {evidence:.2f}, "
            f"95% within {np.degrees(np.ravel(self.cap_angle())[-1]):.4g}°"
        ) + (f"\nAt {blind:,} steps the law is uniform, and has no direction." if blind else "")


def posterior(
    y: ArrayLike,
    concentration: ArrayLike,
    *,
    prior: VonMisesFisher | None = None,
    path: bool = False,
    motion: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> DirectionPosterior:
    """The posterior of a direction x, from von Mises-Fisher readings yₜ about it.

    It is a von Mises-Fisher law too, with natural parameter η = η₀ + Σ κₜ yₜ. If the target moves,
    its law before each reading is replaced by the von Mises-Fisher law with the same mean, so the
    result is approximate. All is differentiable in the readings, the weights and the parameters.

    Args:
        y: The readings, unit vectors `(n, d)`.
        concentration: Their known κₜ, one number or `(n,)`.
        prior: The law of x before any reading or move. By default it is uniform.
        path: Whether to return the posterior after each reading, and not only the last.
        motion: The concentration of the target's von Mises-Fisher step before each reading, one
            number or `(n,)`. By default the target is fixed.
        freq_weights: How often each reading was made at its step, `(n,)`. A row with weight 0 may
            hold NaN, and the target still moves.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT` if a row is not a unit vector or a
            concentration is negative, or `DEGENERATE` if the last posterior is uniform and `path`
            is not set.

    >>> from jstat import directional
    >>> found = directional.posterior([[0, 1, 0]], 4, prior=VonMisesFisher([1, 0, 0], 3))
    >>> print(found.direction.round(6), f"{found.concentration:.1f}")
    [0.6 0.8 0. ] 5.0
    """
    y, freq_weights = as_floats(y=y, freq_weights=freq_weights)
    check_directions("y", y, freq_weights)
    check_choice("path", path, (True, False))
    if prior is not None and not (
        isinstance(prior, VonMisesFisher) and prior.natural.shape == y.shape[1:]
    ):
        raise ValueError(
            f"prior must be one dist.VonMisesFisher law in {y.shape[1]} dimensions, not {prior!r}."
        )
    kappa = _per_step("concentration", concentration, y)
    motion = None if motion is None else _per_step("motion", motion, y)
    start = np.zeros(y.shape[1], y.dtype) if prior is None else prior.natural.astype(y.dtype)
    return deliver(_posterior(y, kappa, start, motion, freq_weights, bool(path)), check)


def _per_step(name: str, value: ArrayLike, y: Array) -> Array:
    values = as_numeric(name, value)
    if values.shape not in ((), y.shape[:1]):
        raise ValueError(
            f"{name} must be one number or have shape ({len(y)},), but has shape {values.shape}."
        )
    return values.astype(y.dtype)


@compiled(static_argnums=(5,))
def _posterior(
    y: Array, kappa: Array, start: Array, motion: Array | None, weights: Array | None, path: bool
) -> DirectionPosterior:
    found = evaluate(functools.partial(_formula, path), y, kappa, start, motion, weights)
    return DirectionPosterior(**found)


def _formula(
    path: bool, y: Array, kappa: Array, start: Array, motion: Array | None, weights: Array | None
) -> Found:
    (n, d), (points, checks) = y.shape, Directions.of("y", y, weights)
    if weights is not None and kappa.ndim:
        kappa = usable(weights, kappa)
        kappa = jnp.where((weights == 0) & (kappa < 0), 0, kappa)
    checks |= _concentration_checks(concentration=kappa, motion=motion)
    checks[_BAD_PRIOR] = ~(dot(start, start) < jnp.inf)
    counts = jnp.ones(n, y.dtype) if weights is None else weights
    pulls = counts * kappa

    def loglik(x: Array) -> Array:
        return counts * (langevin(d, kappa).log_peak - log_area(d)) - pulls / 2 * points.distances(
            x
        )

    def log_evidence(before: Array, after: Array, total: Callable[[Array], Array]) -> Array:
        # Bayes' rule gives the evidence from any x. At the mode, no large terms cancel.
        x = polar(lax.stop_gradient(after))[1]
        gain = VonMisesFisher(natural=jnp.stack([before, after]))._log_prob(x)
        return total(loglik(x)) + (gain[0] - gain[1])

    mass = polar(start)[0] + jnp.cumsum(pulls)
    if path or motion is not None:
        before, natural = _recursion(start, pulls[:, None] * points.less(0), motion)
        evidence = jnp.cumsum(log_evidence(before, natural, lambda terms: terms))
        if motion is not None:  # the past fades, and with it its rounding errors
            mass = polar(before)[0] + pulls
        if not path:
            natural, evidence, mass = natural[-1], evidence[-1], mass[-1]
    else:
        natural, mass = start + points.total(pulls), polar(start)[0] + pulls.sum()
        evidence = log_evidence(start, natural, jnp.sum)
    checks[_OVERFLOW] = ~jnp.all(dot(natural, natural) < jnp.inf)
    uniform = polar(natural)[0] <= 4 * eps(y) * mass
    size, axis = polar(jnp.where(uniform[..., None], 1, natural))
    return checks | ({} if path else {_CANCELLED: uniform}), {
        "law": VonMisesFisher(natural=natural),
        "direction": jnp.where(uniform[..., None], jnp.nan, axis),
        "concentration": jnp.where(uniform, 0, size),
        "log_evidence": evidence,
    }


def _concentration_checks(**named: Array | None) -> dict[Fault, Array]:
    message = "{} is negative, NaN or infinite. It must be a finite number, 0 or more."
    return {
        Fault(Status.INVALID_INPUT, message.format(name)): ~jnp.all(nonnegative(values))
        for name, values in named.items()
        if values is not None
    }


def _recursion(start: Array, pulls: Array, motion: Array | None) -> tuple[Array, Array]:
    """η before and after each reading, `(n, d)`."""
    n, d = pulls.shape
    if motion is None:
        sums = jnp.cumsum(jnp.concatenate([start[None], pulls]), axis=0)
        return sums[:-1], sums[1:]

    def step(natural: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        pull, kept, lost = inputs
        # A move multiplies the mean by `kept`. Near 0, η is proportional to the mean.
        square = dot(natural, natural)
        weak = square < eps(square)
        kappa = jnp.sqrt(jnp.where(weak, 1, square))
        at = langevin(d, kappa)
        moved = concentration_for(d, kept * kappa * at.ratio, lost + kept * at.gap)
        before = jnp.where(weak, kept, moved / kappa) * natural
        return before + pull, before

    move = langevin(d, motion)
    kept, lost = (jnp.broadcast_to(v, n) for v in (motion * move.ratio, move.gap))
    before = lax.scan(step, start, (pulls, kept, lost))[1]
    return before, before + pulls


def _cap_angle(natural: Array, level: Array) -> Array:
    return VonMisesFisher(natural=natural).cap_angle(level.astype(natural.dtype))
