"""The result of `pca`."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.precision import eps
from jstat.core.result import Result, per_fit
from jstat.core.tables import table
from jstat.multivariate.data import heading
from jstat.regression.fit import new_rows


class Expansion(Result):
    """The k largest terms of an orthogonal expansion.

    Attributes:
        variances: Those of the terms, largest first, `(k,)`.
        total_variance: That of all terms, kept or not.
    """

    variances: Array
    total_variance: Array

    @property
    def explained(self) -> Array:
        """The fraction of the total variance in each term, `(k,)`."""
        return self._derive(jnp.divide, self.variances, self.total_variance)

    def needed_for(self, fraction: ArrayLike) -> Array:
        """The fewest terms that explain this `fraction`, or −1 if the k that were kept do not."""
        enough = jnp.cumsum(self.explained, axis=-1) >= fraction - eps(self.variances, 0.75)
        return jnp.where(enough[..., -1], 1 + jnp.sum(~enough, axis=-1), -1)

    def _table(self, term: str) -> str:
        explained = np.asarray(self.explained)
        columns = {"variance": self.variances, "share": explained, "cumulative": explained.cumsum()}
        return table([f"{term} {i}" for i in range(len(explained))], columns)


class PrincipalComponents(Expansion):
    """The k axes along which p variables vary most, with `variances` and `total_variance`.

    Attributes:
        components: Orthonormal rows, `(k, p)`. The largest entry of each is positive.
        mean: What was taken from each column, `(p,)`.
        scale: What each was then divided by: its standard deviation, or 1.
        nobs: The number of observations, counting frequency weights, if it is known.
    """

    components: Array
    mean: Array
    scale: Array
    nobs: Array | None

    @property
    def loadings(self) -> Array:
        """The components times their standard deviations, as columns, `(p, k)`."""
        return self._derive(_loadings, self.components, self.variances)

    @property
    def noise_variance(self) -> Array:
        """The mean of the p − k variances that were left out, or 0 if there are none."""
        k, p = self.components.shape[-2:]
        rest = jnp.maximum(self.total_variance - jnp.sum(self.variances, axis=-1), 0)
        return rest * (1 / (p - k) if p > k else 0)

    def transform(self, X: ArrayLike, *, whiten: bool = False) -> Array:
        """The scores of each row of `X`, `(n, k)`. With `whiten`, they have unit variance."""
        return self._transform(*new_rows(X, self.mean.shape[-1]), whiten)

    def inverse_transform(self, scores: ArrayLike) -> Array:
        """The rows, `(n, p)`, that have these scores, `(n, k)`, and no other component."""
        return self._restore(*new_rows(scores, self.variances.shape[-1], name="scores"))

    def summary(self) -> str:
        """A table of the variances."""
        title = "Principal components"
        return self._outline(title) or f"{heading(title, self.nobs)}\n\n{self._table('component')}"

    @per_fit
    def _transform(self, X: Array, whiten: Array) -> Array:
        def scores(X: Array, mean: Array, scale: Array, axes: Array, variances: Array) -> Array:
            return (X - mean) @ (axes / scale).T / jnp.where(whiten, jnp.sqrt(variances), 1)

        return guard(self.ok, scores, X, self.mean, self.scale, self.components, self.variances)

    @per_fit
    def _restore(self, scores: Array) -> Array:
        def rows(scores: Array, mean: Array, scale: Array, axes: Array) -> Array:
            return mean + scores @ (axes * scale)

        return guard(self.ok, rows, scores, self.mean, self.scale, self.components)


def _loadings(components: Array, variances: Array) -> Array:
    return components.T * jnp.sqrt(variances)
