"""The maximum-likelihood direction and concentration."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats
from jstat.core.precision import eps
from jstat.core.result import deliver, per_fit
from jstat.core.status import Fault, Status
from jstat.directional.data import Directions, check_directions
from jstat.dist import VonMisesFisher
from jstat.dist.langevin import concentration_for
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found, evaluate
from jstat.inference.fit import Fit
from jstat.special.langevin import langevin
from jstat.special.sphere import dot, log_area, polar, tangent_projector

_BALANCED = Fault(
    Status.DEGENERATE,
    "The rows of x average to zero, so they have no mean direction, and the closest law is the "
    "uniform one. For axes or several modes, fit a dist.SphericalExponential with mle.",
)
_COINCIDENT = Fault(
    Status.DEGENERATE,
    "The rows of x coincide to within rounding, so the concentration is infinite. Give at least "
    "two distinct directions, in float64 if they are very close.",
)


class DirectionFit(Fit):
    """A fitted von Mises-Fisher law. `params` and `stderr` have "concentration" and "direction".

    The direction moves only along the sphere, so `cov`, `(d + 1, d + 1)`, has rank d. A Wald test
    does not hold at a concentration of 0, so that p-value is NaN.

    Attributes:
        law: The fitted law.
        mean_length: r, the length of the average row.
        angular_stderr: The root mean squared angle between the direction and the truth, in radians.
    """

    law: VonMisesFisher
    mean_length: Array
    angular_stderr: Array

    @property
    def direction(self) -> Array:
        """The mode, `(d,)`."""
        return self.params["direction"]

    @property
    def concentration(self) -> Array:
        """κ."""
        return self.params["concentration"]

    def _title(self) -> str:
        return "Von Mises-Fisher fit"

    def _tested_stderr(self) -> dict[str, Array]:
        return self.stderr | {"concentration": jnp.full_like(self.concentration, jnp.nan)}

    @per_fit
    def _estimated(self) -> Array:
        return jnp.asarray(len(self.direction), self.cov.dtype)


def fit(x: ArrayLike, *, freq_weights: ArrayLike | None = None, check: bool = True) -> DirectionFit:
    """Fit a von Mises-Fisher law by maximum likelihood: μ = x̄ / ‖x̄‖ and A(κ) = ‖x̄‖.

    A(κ) is the length of the law's mean. The variance of κ is 1 / (n A′), and that of μ is
    1 / (n κ A) along each tangent. With the weights of a quadrature rule times a density, the fit
    is the law closest to that density in divergence. All is differentiable in `x` and the weights.

    Args:
        x: Unit vectors, `(n, d)`.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT` if a row is not a unit vector, or
            `DEGENERATE` if the rows coincide or average to zero.

    >>> from jstat import directional
    >>> found = directional.fit(jnp.eye(3))
    >>> print(found.direction.round(4), f"{found.concentration:.6f}")
    [0.5774 0.5774 0.5774] 2.245581
    """
    x, freq_weights = as_floats(x=x, freq_weights=freq_weights)
    check_directions("x", x, freq_weights)
    return deliver(_fit(x, freq_weights), check)


@compiled()
def _fit(x: Array, freq_weights: Array | None) -> DirectionFit:
    return DirectionFit(**evaluate(_formula, x, freq_weights))


def _formula(x: Array, freq_weights: Array | None) -> Found:
    d, (points, checks) = x.shape[1], Directions.of("x", x, freq_weights)
    weights = jnp.ones(len(x), x.dtype) if freq_weights is None else freq_weights
    n = jnp.sum(weights)
    center = lax.stop_gradient(points.total(weights) / n)
    excess = points.total(weights, center) / n  # what the first sum rounded away
    length, direction = polar(center + excess)
    # For unit vectors the total variance is 1 − r², and it keeps its digits when r is near 1.
    spread = jnp.sum(weights * points.distances(center)) / n - dot(excess, excess)
    checks |= {_COINCIDENT: spread <= (32 * eps(x)) ** 2, _BALANCED: length <= 32 * eps(x)}
    gap = spread / (1 + length)
    kappa = concentration_for(d, length, gap)
    at, projector = langevin(d, kappa), tangent_projector(direction)
    radial, across = lax.rsqrt(n * at.slope), lax.rsqrt(n * kappa * length)
    return checks, {
        "params": {"concentration": kappa, "direction": direction},
        "stderr": {"concentration": radial, "direction": across * safe_sqrt(jnp.diag(projector))},
        "cov": jnp.pad(across**2 * projector, (1, 0)).at[0, 0].set(radial**2),
        "nobs": n,
        "df_resid": n - d,
        "loglik": n * (at.log_peak - log_area(d) - kappa * gap),
        "law": VonMisesFisher(natural=kappa * direction),
        "mean_length": length,
        "angular_stderr": (d - 1) ** 0.5 * across,
    }
