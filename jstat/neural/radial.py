"""The radial-basis network."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import as_numeric, check_count
from jstat.core.record import static
from jstat.core.status import Fault, Status
from jstat.kernels import Gaussian, Matern
from jstat.neural.network import Layer, Layers, Network, Shapes
from jstat.neural.scaling import Scaling
from jstat.optim.training import Cost
from jstat.regression.data import as_matrix
from jstat.regression.shrinkage.ridge import ridge

_BAD_CENTERS = Fault(Status.NON_FINITE, "centers holds NaN or infinity.")
_SINGULAR = Fault(
    Status.RANK_DEFICIENT,
    "The bumps are collinear, because centres repeat or the kernel is wide. Raise the penalty, or "
    "use fewer centres or a shorter length.",
)


class RadialBasis(Network):
    """f(x) = c₀ + Σ cₖ k(x, τₖ), for a radial kernel k with a length for each column.

    Its `params` are `[(τ, 1 / length), (c, c₀)]`, and `network(params, X)` is the forward map. A
    fit starts from the ridge regression on the bumps, which is all that `epochs=0` does. Training
    then refines c, τ and the lengths. Only c and c₀ can be penalized.

    Attributes:
        centers: τ, `(K, p)`, in the units of X. Or K, for one row drawn from each K-th of the data.
        kernel: A `kernels.Gaussian` or `kernels.Matern`, with its length in the units of X. The
            default is Gaussian, with a length that follows the gaps between the centres.

    >>> from jstat import kernels, neural
    >>> bumps = neural.RadialBasis([0, 1, 2], kernels.Gaussian(0.5))
    >>> print(bumps([([0, 1, 2], 2.0), ([1, 0, 0], 0)], [0.5]).round(4))
    [0.6065]
    """

    centers: Any = 32
    kernel: Any = None
    _count: int = static(default=0)

    def suited_to(self, X: Array) -> Network:
        if not isinstance(self.kernel, Gaussian | Matern | None):
            raise ValueError(
                f"kernel must be a kernels.Gaussian or a kernels.Matern, not {self.kernel!r}. For "
                "any other, use ridge on kernel(X, centers)."
            )
        kernel = None if self.kernel is None else self.kernel.suited_to(X)
        if not np.ndim(self.centers):
            count = self._count or self.centers
            check_count("centers, unless it is an array,", count)
            return RadialBasis(None, kernel, int(count))
        centers = as_matrix(as_numeric("centers", self.centers).astype(X.dtype), "centers")
        if centers.shape[1] != X.shape[1] or not len(centers):
            raise ValueError(
                f"centers must have shape (K, {X.shape[1]}), like rows of X, not {centers.shape}."
            )
        return RadialBasis(centers, kernel, len(centers))

    def describe(self) -> str:
        return f"{self._count} {self._bump().name} bumps"

    def shapes(self, inputs: int, outputs: tuple[int, ...]) -> Shapes:
        return [((self._count, inputs), (inputs,)), ((self._count, *outputs), outputs)]

    def roles(self) -> list[tuple[str, str]]:
        return [("shape", "shape"), ("weight", "offset")]

    def is_random(self) -> bool:
        return self.centers is None

    def start(
        self, key: Any, cost: Cost, shapes: Shapes, inputs: Scaling
    ) -> tuple[Layers, dict[Fault, Array]]:
        X, y = cost.rows
        centers = self._drawn(key, cost) if self.is_random() else inputs.apply(self.centers)
        if self.kernel is None:
            checks, rates = {}, jnp.full(X.shape[1], 1 / (1.5 * _gap(centers)))
        else:
            checks, rates = self.kernel.checks(), inputs.spread / self.kernel.length
        design = jnp.pad(self.hidden([(centers, rates)], X), ((0, 0), (0, 1)), constant_values=1)

        def by_output(layer: Layer) -> Array:
            weights, offset = map(jnp.broadcast_to, layer, shapes[-1])
            return jnp.concatenate([weights, offset[None]]).reshape(self._count + 1, -1)

        def regress(y: Array, l2: Array, kept: Any) -> tuple[Array, Array]:
            columns, l2 = (design, l2) if kept is None else (design * kept, l2 + (1 - kept))
            fit = ridge(columns, y, l2, intercept=False, freq_weights=cost.shares, check=False)
            return fit.params, fit.ok

        l2, kept = by_output(cost.l2[-1])[:, 0], cost.mask and by_output(cost.mask[-1])
        coef, ok = jax.vmap(regress, (1, None, 1), (1, 0))(y.reshape(len(y), -1), l2, kept)
        last = coef[:-1].reshape(shapes[-1][0]), coef[-1].reshape(shapes[-1][1])
        checks |= {_BAD_CENTERS: ~jnp.all(jnp.isfinite(centers)), _SINGULAR: ~jnp.all(ok)}
        return [(centers, rates), last], checks

    def hidden(self, layers: Layers, X: Array) -> Array:
        ((centers, rates),) = layers
        return self._bump().matrix(X * rates, centers * rates)

    def absorb(self, first: Layer, inputs: Scaling) -> Layer:
        return inputs.undo(first[0]), first[1] * inputs.rate

    def _bump(self) -> Gaussian | Matern:
        return dataclasses.replace(self.kernel or Gaussian(), length=1.0)

    def _drawn(self, key: Any, cost: Cost) -> Array:
        """One row from each of K equal parts of the total weight."""
        draws = jax.random.uniform(key, (self._count,), jnp.float32, 0.001, 0.999)
        reach = jnp.cumsum(cost.shares)
        places = (jnp.arange(self._count, dtype=draws.dtype) + draws) / self._count * reach[-1]
        return cost.rows[0][jnp.searchsorted(reach, places)]


def _gap(centers: Array) -> Array:
    """The root mean square distance from a centre to the nearest that differs, or else 1."""
    squares = jnp.sum((centers[:, None] - centers) ** 2, axis=2)
    nearest = jnp.min(jnp.where(squares > 0, squares, jnp.inf), axis=1)
    return jnp.sqrt(jnp.mean(jnp.where(nearest < jnp.inf, nearest, 1)))
