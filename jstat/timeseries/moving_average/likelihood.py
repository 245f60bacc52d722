"""The exact Gaussian likelihood of a regression with ARMA noise, by one linear filter.

In the terms of `polynomial.stationary`, e = A z / C from rest is w + H ξ, where the columns of H
come from the response of 1 / C. So e is a regression on ξ with a normal prior, and the likelihood
needs only the products of r + 1 columns. It is smooth at a unit root of C.
"""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.record import Record, static
from jstat.timeseries.polynomial.filters import delays, monic, past_sum, recurse
from jstat.timeseries.polynomial.stationary import inner, presample


class Likelihood(Record):
    """target − βᵀZ is ARMA(p, q). The parameters are x = (β, a, c), and σ is maximized out.

    Attributes:
        Z: The regressors, `(k, n)`, orthonormal in the mean.
        target: The residuals of least squares, with a mean square of 1.
    """

    Z: Array
    target: Array
    p: int = static()
    q: int = static()

    def split(self, x: Array) -> list[Array]:
        """β, a and c."""
        return jnp.split(x, [len(self.Z), len(self.Z) + self.p])

    def loss(self, x: Array) -> Array:
        """Minus the log-likelihood of one value, less a constant. It is NaN if `a` is unstable."""
        return self.loss_and_variance(x)[0]

    def loss_and_variance(self, x: Array) -> tuple[Array, Array]:
        """The loss, and the σ² that attains it."""
        (beta, a, c), n = self.split(x), len(self.target)
        z = self.target - jnp.sum(beta[:, None] * self.Z, axis=0)
        e, h = recurse(-c, jnp.stack([past_sum(-a, z, z), monic(c[:0], n)]))
        effect, precision = presample(a, c)
        H = effect * h if len(effect) == 1 else effect @ delays(h, len(effect))
        columns = jnp.vstack([H, e])
        prior = lax.pad(precision, jnp.zeros((), x.dtype), [(0, 1, 0)] * 2)
        pivots = _pivots(inner(columns, columns) + prior)
        variance, spread = pivots[-1] / n, jnp.log(pivots[:-1]) - jnp.log(_pivots(precision))
        return (jnp.log(variance) + jnp.sum(spread) / n) / 2, variance


def _pivots(matrix: Array) -> Array:
    """D of the factors L D Lᵀ. A small matrix is written out, where LAPACK would not vectorize."""
    if len(matrix) > 4:
        return jnp.diagonal(jnp.linalg.cholesky(matrix)) ** 2
    pivots = [matrix[0, :1]]
    while len(matrix) > 1:
        matrix = matrix[1:, 1:] - matrix[1:, :1] * (matrix[:1, 1:] / pivots[-1])
        pivots.append(matrix[0, :1])
    return jnp.concatenate(pivots)
