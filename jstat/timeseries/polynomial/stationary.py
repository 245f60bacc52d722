"""What the infinite past of a stable ARMA series adds to a record that starts at time 0.

With filters that start at rest, A y = C w + s, where s is 0 after its first r = max(p, q) values
and is independent of the noise from time 0 on. Write y = C x with A x = w. Then s = M ξ, where ξ
holds the r values of the autoregression x before time 0.
"""

import jax.numpy as jnp
from jax import Array

from jstat.linalg.cholesky import plain_inverse_root
from jstat.timeseries.polynomial.filters import delays, monic


def presample(a: Array, c: Array) -> tuple[Array, Array]:
    """Mᵀ, and the inverse covariance of ξ at unit noise, by Gohberg and Semencul's formula.

    Both are polynomials in the coefficients. The second is positive definite just if `a` is stable.
    """
    r = max(len(a), len(c), 1)
    both = jnp.stack([monic(-a, r + 1), monic(c, r + 1)])
    (A, C), (A_back, C_back) = delays(both[:, :-1], r), delays(both[:, :0:-1], r)
    effect = inner(C_back[:, ::-1], A.T) - inner(A_back[:, ::-1], C.T)
    return effect, inner(A, A) - inner(A_back, A_back)


def state_root(a: Array, c: Array) -> Array:
    """K, `(r, r)`, with K Kᵀ the covariance of s at unit noise. It may be singular."""
    effect, precision = presample(a, c)
    return effect.T @ plain_inverse_root(precision)


def inner(left: Array, right: Array) -> Array:
    """left rightᵀ. For a few rows, sums that XLA can fuse are faster than a batch of products."""
    return jnp.sum(left[:, None] * right, axis=-1) if len(left) <= 3 else left @ right.T
