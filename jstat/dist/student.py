"""Student's t law."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.law import Shape
from jstat.dist.located import Located
from jstat.dist.parameters import capped, nan_unless, optional
from jstat.dist.quantiles import follow_shapes, positive_quantile
from jstat.special.elementary import divide, log, log1p, log1p_excess, polynomial
from jstat.special.noncentral import noncentral_student_log_density, noncentral_student_log_tail
from jstat.special.normal import normal_log_density
from jstat.special.stirling import stirling_error
from jstat.special.student import student_log_density, student_log_tail
from jstat.special.tails import Side


class StudentT(Located):
    """The law of `loc + scale · T`, where T is Student's t on `df` > 0 degrees of freedom.

    T is (Z + nc) / √(V / df), for a standard normal Z and an independent χ² variable V. Without the
    noncentrality `nc` it is central. `df` may be fractional or infinite.

    >>> from jstat import dist
    >>> print(f"{dist.StudentT(9).isf(0.025):.6f} {dist.StudentT(9, nc=1).cdf(2):.6f}")
    2.262157 0.804144
    """

    df: Array
    nc: Array | None = None

    def __init__(
        self,
        df: ArrayLike,
        *,
        nc: ArrayLike | None = None,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
    ) -> None:
        super().__init__(df=df, **optional(nc=nc), loc=loc, scale=scale)

    def _valid(self) -> Array:
        return super()._valid() & (self.df > 0) & (self.nc is None or jnp.isfinite(self.nc))

    def _beyond_the_cap(self, t: Array) -> Array:
        """Whether `df` is infinite, and t so far out that a `capped` one would show."""
        return (self.df == jnp.inf) & (jnp.abs(t) > eps(t, -0.5))

    def _log_prob(self, x: Array) -> Array:
        df, t = capped(self.df), self._standard(x)
        if self.nc is None:
            normal = self._beyond_the_cap(t)
            limit = normal_log_density(jnp.where(normal, t, 0))
            return jnp.where(normal, limit, student_log_density(df, t)) - log(self.scale)
        value = noncentral_student_log_density(df, self.nc, jnp.where(jnp.isinf(t), 0, t))
        # The quadrature's nodes are rounded by eps · nc of the integrand's width.
        value = nan_unless(jnp.abs(self.nc) < eps(t, -2 / 3), value)
        return jnp.where(jnp.isinf(t), -jnp.inf, value) - log(self.scale)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        df, t = capped(self.df), self._standard(x)
        if self.nc is None:
            normal = self._beyond_the_cap(t) & ((t > 0) == upper)
            size = jnp.where(normal, jnp.abs(t), 1)
            limit = normal_log_density(size) - jnp.log(size)
            return jnp.where(normal, limit, student_log_tail(df, t, upper))
        return noncentral_student_log_tail(df, self.nc, t, upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        df, sign = capped(self.df), jnp.where(upper, 1, -1)
        # The lower tail is the upper tail of −T.
        t = _central(df, p) if self.nc is None else _noncentral(df, sign * self.nc, p)
        return self.loc + self.scale * sign * t

    def _mean(self) -> Array:
        shift = 0 if self.nc is None else self.nc * jnp.exp(_log_inflation(self.df))
        return jnp.where(self.df > 1, self.loc + self.scale * shift, jnp.nan)

    def _variance(self) -> Array:
        df = jnp.where(self.df > 2, capped(self.df), 3)
        variance = 1 / (1 - 2 / df)
        if self.nc is not None:
            variance *= 1 - self.nc**2 * jnp.expm1(2 * _log_inflation(df) + log1p(-2 / df))
        missing = jnp.where(self.df > 1, jnp.inf, jnp.nan)
        return jnp.where(self.df > 2, self.scale**2 * variance, missing)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.loc + self.scale * samplers.student(key, capped(self.df), self.nc, shape)

    def _whiten(self, change: Self) -> list[Array] | Array:
        if self.nc is not None:
            return self._summed_whiten(change)
        df = capped(self.df)
        spread = divide(change.scale, self.scale) - change.df / (df * (df + 1))
        return [
            jnp.sqrt((df + 1) / (df + 3)) * divide(change.loc, self.scale),
            jnp.sqrt(2 * df / (df + 3)) * spread,
            _root_df_information(df) * change.df,
        ]


def _guess(df: Array, p: Array) -> Array:
    """Wallace's approximation to the central point whose upper tail is p."""
    df, p = lax.stop_gradient((df, p))
    z = ndtri(p) * (1 + 2 / (8 * df + 1))
    return jnp.sqrt(df * jnp.expm1(z * z / df))


def _central(df: Array, p: Array) -> Array:
    # Beside the median the tail has too few digits of t. There its series is inverted.
    near = 0.5 - p < eps(p, 0.25) * jnp.minimum(df, 1)
    s = jnp.where(near, 0.5 - p, 0) * jnp.exp(-student_log_density(df, jnp.zeros_like(df)))
    p = jnp.where(near, 0.25, p)
    t = positive_quantile(student_log_tail, p, jnp.array(True), _guess(df, p), df)
    return jnp.where(near, s + (1 + 1 / df) / 6 * s**3, t)


def _noncentral(df: Array, nc: Array, p: Array) -> Array:
    # The search is for |t|. A negative t is the point of −T with the lower tail p.
    fixed_df, fixed_nc, fixed_p = lax.stop_gradient((df, nc, p))
    above = fixed_p < ndtr(fixed_nc)
    sign = jnp.where(above, 1, -1)
    start = jnp.maximum(jnp.abs(fixed_nc + _guess(df, p)), 0.1)
    size = positive_quantile(
        noncentral_student_log_tail, fixed_p, above, start, fixed_df, sign * fixed_nc
    )
    finite = size < jnp.inf
    t = follow_shapes(
        _log_tail_ratio, jnp.where(finite, sign * size, 0), jnp.array(True), df, nc, p
    )
    return jnp.where(finite, t, sign * size)


def _log_tail_ratio(df: Array, nc: Array, p: Array, t: Array, upper: Side) -> Array:
    return noncentral_student_log_tail(df, nc, t, upper) - log(p)


def _log_inflation(df: Array) -> Array:
    """log E √(df / V) = log(√a Γ(a − ½) / Γ(a)) for a = df / 2, in Stirling's form."""
    a = jnp.where(df > 1, capped(df), 2) / 2
    r = -0.5 / a
    return a * log1p_excess(r) - log1p(r) + stirling_error(a - 0.5) - stirling_error(a)


def _root_df_information(df: Array) -> Array:
    """The root of the information on ν when the scale is unknown.

    That information is (ψ′(ν/2) − ψ′((ν + 1)/2))/4 − (ν + 3)/(2ν(ν + 1)²), which cancels to
    1.5/ν⁴. So it is summed by its recurrence, and then by its asymptotic series.
    """
    series = (1.5, -3, 3.5, -3, 5.5, -15, 7.5, 69, 9.5, -1047, 11.5, 19101, 13.5, -464799)
    total = (df / (df + 40)) ** 4 * polynomial(series, 1 / (df + 40))
    for v in (df + step for step in range(0, 40, 2)):
        total += (df / v) ** 2 * (df / (v + 3)) ** 2 * (6 / (v + 1) + 6 / (v + 2))
    return jnp.sqrt(total) / df**2
