"""A design problem as a smooth loss with no constraints and no units."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat.core.precision import eps
from jstat.core.program import Program
from jstat.core.record import Record, static
from jstat.inference.bounds.scores import whitened_jacobian
from jstat.inference.covariance import covariance
from jstat.inference.quantities import Quantities
from jstat.linalg.cholesky import inverse_root, plain_inverse_root


class Experiment(Record):
    """The arguments of `optimal_design`.

    The optimizer moves a vector u. Weights are squares of its entries, and limited points are
    squares or squared sines. So a weight of 0, or a point on its limit, is an ordinary minimum.
    """

    model: Program
    params: Any
    of: Program | None
    points: Array
    lower: Array
    upper: Array
    over: str = static()
    determinant: bool = static()

    def valid(self) -> Array:
        inside = (self.points >= self.lower) & (self.points <= self.upper)
        return jnp.all(inside & jnp.isfinite(self.points) & (self.lower < self.upper))

    def start(self) -> Array:
        """The u of the starting design, moved a little off its limits and out of any symmetry."""
        n, (v, center, reach) = len(self.points), self._chart()
        u = ((v - center) / reach).ravel()
        u += 0.01 + 0.01 * (0.618 * jnp.arange(u.size, dtype=u.dtype) % 1)
        roots = jnp.full(n, n**-0.5, u.dtype)
        return {"points": u, "weights": roots, "both": jnp.concatenate([u, roots])}[self.over]

    def decode(self, u: Array) -> tuple[Array, Array]:
        """The points, and the roots of the weights."""
        n, points = len(self.points), self.points
        if self.over != "weights":
            (_, center, reach), (origin, span, ends) = self._chart(), self._range()
            v = center + reach * u[: points.size].reshape(points.shape)
            points = origin + span * jnp.select([ends == 0, ends == 1], [v, v**2], jnp.sin(v) ** 2)
            points = points - lax.stop_gradient(points - jnp.clip(points, self.lower, self.upper))
        return points, jnp.full((), n**-0.5, u.dtype) if self.over == "points" else u[-n:]

    def escapes(self, u: Array, basis: Array) -> Array:
        """Whether the far points, or the furthest, would do no worse twice as far away."""
        if self.over == "weights":
            return jnp.array(False)
        used = jnp.broadcast_to(
            self.decode(u)[1] ** 2 > 1e-4 / len(self.points), self.points.T.shape
        ).T
        free = (used & (self._range()[2] < 2)).ravel()
        distance = jnp.where(free, jnp.abs(u[: free.size]), 0)
        outward = [jnp.where(distance >= least, 2, 1) for least in (4, distance.max())]
        trials = u * jnp.pad(
            jnp.stack(outward), ((0, 0), (0, len(u) - free.size)), constant_values=1
        )
        rises = jax.vmap(self.loss, (0, None))(trials, basis) - self.loss(u, basis)
        # Beyond the range of a model the loss is NaN, which is a rise unless it is an overflow.
        flat = jnp.any(rises <= eps(u, 0.75)) | (distance.max() > 1 / eps(u))
        return (distance.max() > 4) & flat

    def rows(self, points: Array, roots: Array) -> Array:
        """The matrix A whose Gram matrix is the design's information."""
        x, unravel = ravel_pytree(self.params)
        rows = whitened_jacobian(lambda x: self.model(unravel(x), points), x)
        return (rows * roots.reshape(roots.shape + (1,) * (rows.ndim - 2))).reshape(-1, len(x))

    def loss(self, u: Array, basis: Array) -> Array:
        """The criterion's logarithm, plus the sum of the weights, which that makes 1 at a minimum.

        `basis` whitens the information of the starting design.
        """
        points, roots = self.decode(u)
        return self._log_criterion(self._root(points, roots, basis), basis) + jnp.sum(roots**2)

    def well_posed(self, basis: Array) -> Array:
        """Whether the criterion is positive."""
        stderr = covariance(self._slopes(basis))[0]
        unit = self._slopes(basis) / stderr[:, None]
        independent = jnp.all(inverse_root(unit @ unit.T, 0, eps(unit, 0.4))[1])
        return independent if self.determinant and self.of is not None else jnp.any(stderr > 0)

    def outcome(self, u: Array, basis: Array) -> dict[str, Array]:
        """The fields of the result."""
        points, roots = self.decode(u)
        roots = roots if self.over == "points" else roots / jnp.linalg.norm(roots)
        root = self._root(points, roots, basis)
        return {
            "points": points,
            "weights": jnp.broadcast_to(roots**2, len(points)),
            "cov": covariance(self._slopes(basis) @ root)[1],
            "criterion": jnp.exp(self._log_criterion(root, basis, absolute=True)),
        }

    def _range(self) -> tuple[Array, Array, Array]:
        """Each coordinate's origin and signed span, and how many of its limits are finite."""
        low, high = jnp.isfinite(self.lower), jnp.isfinite(self.upper)
        lower, upper = jnp.where(low, self.lower, 0), jnp.where(high, self.upper, 0)
        span = jnp.select([low & high, high], [upper - lower, -jnp.ones_like(upper)], 1)
        return jnp.where(low, lower, upper), span, 1 * low + high

    def _chart(self) -> tuple[Array, Array, Array]:
        """The starting points before they are squared, with the centre and unit of their u."""
        origin, span, ends = lax.stop_gradient(self._range())
        share = (lax.stop_gradient(self.points) - origin) / span
        v = jnp.select(
            [ends == 0, ends == 1], [share, jnp.sqrt(share)], jnp.arcsin(jnp.sqrt(share))
        )
        center = v.mean(axis=0)
        reach = jnp.max(jnp.abs(v - center), axis=0)
        alike = reach <= eps(v, 0.75) * jnp.abs(center)
        return v, center, jnp.where(alike, jnp.where(center == 0, 1, jnp.abs(center)), reach)

    def _slopes(self, basis: Array) -> Array:
        return Quantities.of(self.of, self.params).slopes @ basis

    def _root(self, points: Array, roots: Array, basis: Array) -> Array:
        whitened = self.rows(points, roots) @ basis
        matrix = whitened.T @ whitened
        # The best design for a few quantities may be singular. So it is mixed with a trace of the
        # starting design, and with just enough of its own diagonal to outweigh rounding.
        ridge = eps(matrix, 2 / 3) + 4 * len(matrix) * eps(matrix) * jnp.diag(matrix)
        return plain_inverse_root(matrix + jnp.diag(ridge))

    def _log_criterion(self, root: Array, basis: Array, absolute: bool = False) -> Array:
        if self.determinant and self.of is None:
            return 2 * jnp.mean(
                jnp.log(jnp.abs(jnp.diag(root) * (jnp.diag(basis) if absolute else 1)))
            )
        slopes = self._slopes(basis)
        size = lax.stop_gradient(
            jnp.max(jnp.abs(slopes), axis=1 if self.determinant else None, keepdims=True)
        )
        scaled = slopes / size @ root
        if self.determinant:
            value = 2 * jnp.mean(jnp.log(jnp.diag(jnp.linalg.cholesky(scaled @ scaled.T))))
        else:
            value = jnp.log(jnp.sum(scaled**2))
        return value + 2 * jnp.mean(jnp.log(size)) * absolute
