"""Confidence ellipsoids: the values that a linear hypothesis test does not reject."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import check_level
from jstat.core.result import Result, deliver, over_batch, per_fit
from jstat.core.status import Fault, Status
from jstat.core.tables import number, table
from jstat.inference.contrasts import along, as_restrictions, combine, extent
from jstat.inference.covariance import Factored
from jstat.inference.estimate import Found, evaluate
from jstat.inference.propagation import joint_law
from jstat.inference.wald import Estimates

_BAD_LEVEL = Fault(Status.INVALID_INPUT, "level must be between 0 and 1.")


class ConfidenceRegion(Result):
    """The ellipsoid of the b with (`center` − b)ᵀ `cov`⁻¹ (`center` − b) ≤ `radius`².

    Attributes:
        center: Hθ̂, `(q,)`.
        cov: Its covariance.
        radius: √(q F) or √χ², at the level's quantile.
        whitener: T with T Tᵀ = `cov`⁻¹.
        factors: `cov` in factors.
    """

    center: Array
    cov: Array
    radius: Array
    whitener: Array
    factors: Factored

    @property
    def semi_axes(self) -> Array:
        """Half the length of each axis, the longest first."""
        return self._semi_axes()

    def contains(self, points: ArrayLike) -> Array:
        """Whether each of the `points`, `(..., q)`, is inside. A failed region holds none."""
        return self._contains(along("points", points, self.center))

    def intervals(self, directions: ArrayLike | None = None) -> Array:
        """Scheffé's intervals for aᵀHθ, `(m, 2)`, which hold for all a at once.

        `directions` has a row for each a, `(m, q)`. By default they are the axes.
        """
        rows = jnp.eye(self.center.shape[-1]) if directions is None else directions
        return self._intervals(jnp.atleast_2d(along("directions", rows, self.center)))

    def summary(self) -> str:
        """The centre, and the region's extent along each axis."""
        if outline := self._outline("Confidence region", "regions"):
            return outline
        lower, upper = self.intervals().T
        labels = [f"row {i}" for i in range(len(lower))]
        rows = table(labels, {"center": self.center, "lower": lower, "upper": upper})
        return f"Confidence region, of radius {number(self.radius)} standard errors\n\n{rows}"

    @per_fit
    def _semi_axes(self) -> Array:
        def lengths(radius: Array, whitener: Array) -> Array:
            return radius / jnp.linalg.svd(whitener, compute_uv=False)[::-1]

        return guard(self.ok, lengths, self.radius, self.whitener)

    @per_fit
    def _contains(self, points: Array) -> Array:
        return jnp.linalg.norm((points - self.center) @ self.whitener, axis=-1) <= self.radius

    @per_fit
    def _intervals(self, directions: Array) -> Array:
        def ends(region: ConfidenceRegion, directions: Array) -> Array:
            middle = directions @ region.center
            reach = region.radius * region.factors.stderr(directions)
            return jnp.stack([middle - reach, middle + reach], axis=-1)

        return guard(self.ok, ends, self, directions)


def confidence_region(
    fit: Estimates, *, H: ArrayLike | None = None, level: float = 0.95, check: bool = True
) -> ConfidenceRegion:
    """The values b of Hθ that `linear_hypothesis` does not reject at size 1 − `level`.

    By default H is the identity. The other arguments and the failures are those of the test.

    >>> import jstat
    >>> region = jstat.inference.confidence_region(jstat.ols([1, 2, 3, 4, 5], [2, 4, 5, 4, 5]))
    >>> print(region.contains([[0, 1], [0, 0]]))
    [ True False]
    """
    check_level(level)
    k, dtype = extent(fit)
    H, b = as_restrictions(jnp.eye(k) if H is None else H, 0, k, dtype)
    size = jnp.asarray(1 - level, dtype)
    return over_batch(lambda fit: deliver(_region(fit, H, b, size), check), fit)


@compiled()
def _region(fit: Estimates, H: Array, b: Array, size: Array) -> ConfidenceRegion:
    def formula(fit: Estimates, H: Array, b: Array, size: Array) -> Found:
        (checks, found), count, df = (
            combine(fit, H, b),
            jnp.full_like(size, len(H)),
            fit._wald_df(),
        )
        radius = jnp.sqrt(joint_law(count, df).isf(size) * (1 if df is None else count))
        shape = {name: found[name] for name in ("cov", "whitener", "factors")}
        checks[_BAD_LEVEL] = ~((size > 0) & (size < 1))
        return checks, shape | {"center": found["estimate"], "radius": radius}

    return ConfidenceRegion(**evaluate(formula, fit, H, b, size))
