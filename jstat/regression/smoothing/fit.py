"""The result of a smoothing spline."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats, check_choice, check_level
from jstat.core.record import Record, static
from jstat.core.result import over_batch
from jstat.core.tables import number
from jstat.regression.smoother import Smoother
from jstat.regression.smoothing.evidence import Evidence, Meeting, divider


class Curve(Record):
    """A fitted spline, in the form that gives its values and their variances anywhere.

    Attributes:
        knots: The sorted x, `(n,)`.
        sides: The evidence at both ends of each interval, `(2, 9, n + 1)`.
        scales: The freedom, the unit of x, the centre and unit of y, and σ in the weights' unit.
    """

    knots: Array
    sides: Array
    scales: Array

    def at(self, x: Array, derivative: int) -> tuple[Array, Array]:
        """The spline or a derivative, and for the first two of those, its standard error."""
        freedom, x_unit, center, y_unit, sigma = self.scales
        i = jnp.searchsorted(self.knots, x, side="right")
        # Beyond the last knot there is no evidence, and none is left after any gap.
        before = x - self.knots[jnp.maximum(i - 1, 0)]
        after = self.knots[jnp.minimum(i, len(self.knots) - 1)] - x
        left, right = self.sides[:, :, i]
        both = Meeting(
            Evidence(*left).moved(before / x_unit, freedom),
            Evidence(*right).moved(after / x_unit, freedom),
        )
        share = divider(both.det())
        value = share(both.curve(derivative)) * (freedom if derivative > 1 else 1) * y_unit
        stderr = sigma * jnp.sqrt(share(both.variance(derivative)))
        for _ in range(derivative):  # a power of the unit may overflow
            value, stderr = value / x_unit, stderr / x_unit
        return value if derivative else value + center, stderr


class SplineFit(Smoother):
    """A cubic smoothing spline, with the fields and criteria of a `Smoother`.

    Attributes:
        penalty: The penalty λ, as given or chosen. It is infinite for the straight line.
        sigma: The noise's standard deviation at precision 1, √(rss / df_resid).
        boundary: Whether GCV was least at an end of its range: the line, or near interpolation.
        curve: What the methods work from.
        chosen_by: `"penalty"`, `"df"` or `"GCV"`.
    """

    penalty: Array
    sigma: Array
    boundary: Array
    curve: Curve
    chosen_by: str = static()

    def predict(self, x: ArrayLike, derivative: int = 0) -> Array:
        """The spline at `x`, of any shape, or its derivative of order 1, 2 or 3.

        It is a straight line beyond the data. At a knot, the third derivative is that to the right.
        """
        check_choice("derivative", derivative, range(4))
        return _evaluate(self, *as_floats(x=x), int(derivative), 0)

    def mean_stderr(self, x: ArrayLike, derivative: int = 0) -> Array:
        """The Bayesian standard error of the spline at `x`, or with `derivative=1`, of its slope.

        It is the posterior standard deviation under the prior that the penalty stands for, so it
        allows for the bias of smoothing. At a row it is σ √(Aᵢᵢ / weight).
        """
        check_choice("derivative", derivative, range(2))
        return _evaluate(self, *as_floats(x=x), int(derivative), 1)

    def mean_interval(self, x: ArrayLike, level: float = 0.95, *, derivative: int = 0) -> Array:
        """The pointwise Bayesian band, with a last axis of (lower, upper).

        It is `predict` ± t · `mean_stderr`, on `df_resid` degrees of freedom. Its coverage is about
        `level` on average over the curve, and less at sharp bends. The penalty is taken as known.
        """
        check_level(level)
        return _band(self, self.predict(x, derivative), self.mean_stderr(x, derivative), level)

    def summary(self) -> str:
        """The penalty, the noise level and the criteria, or for a batch, its failures."""
        if outline := self._outline("Smoothing spline", "fits"):
            return outline
        how = "" if self.chosen_by == "penalty" else f", chosen by {self.chosen_by}"
        lines = [
            f"Smoothing spline: {self.nobs:,.10g} observations",
            f"penalty {number(self.penalty)}{how}",
            f"residual standard deviation {number(self.sigma)}",
            self._criteria(),
        ]
        if self.boundary:
            end = "the straight line" if jnp.isinf(self.penalty) else "nearly interpolation"
            lines.append(f"GCV is least at the boundary of its range: {end}.")
        return "\n".join(lines)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _evaluate(fit: SplineFit, x: Array, derivative: int, which: int) -> Array:
    def single(fit: SplineFit) -> Array:
        return guard(fit.ok, lambda curve, x: curve.at(x, derivative)[which], fit.curve, x)

    return over_batch(single, fit)


@jax.jit
def _band(fit: SplineFit, value: Any, stderr: Any, level: Array) -> Array:
    def ends(df: Array, value: Array, stderr: Array) -> Array:
        critical = dist.StudentT(jnp.where(df > 0, df, 1)).isf(((1 - level) / 2).astype(df.dtype))
        reach = jnp.where(level >= 0, critical, jnp.nan) * stderr
        return jnp.stack([value - reach, value + reach], axis=-1)

    def single(fit: SplineFit, *estimate: Array) -> Array:
        return guard(fit.ok, ends, fit.df_resid, *estimate)

    return over_batch(single, fit, value, stderr)
