"""Principal component analysis."""

import functools

import jax.numpy as jnp
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import check_count
from jstat.core.result import deliver
from jstat.inference.estimate import Found, estimate, evaluate
from jstat.multivariate.axes import of_covariance, signs
from jstat.multivariate.data import Covariance, Variables, one_set
from jstat.multivariate.principal.fit import PrincipalComponents
from jstat.multivariate.principal.solve import CONSTANT, formula, solve


def pca(
    X: ArrayLike | Covariance,
    k: int,
    *,
    scale: bool = False,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> PrincipalComponents:
    """The k leading eigenpairs of the covariance of X, with divisor n − 1.

    Tall, wide and large matrices each take a way of their own, and all are solved to rounding.
    Every field is differentiable in the data, even if discarded variances tie. A component whose
    own variance ties with another is not unique, and its derivative is NaN.

    Args:
        X: The data, `(n, p)`, or their `multivariate.Covariance`.
        k: How many components to keep.
        scale: Whether to divide each column by its standard deviation first.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE` for one observation,
            `NOT_POSITIVE_DEFINITE` for a bad covariance, or `RANK_DEFICIENT` if k is above the
            rank or a column to be scaled is constant.

    >>> import jstat
    >>> fit = jstat.pca([[3, 4], [-3, -4], [0.8, -0.6], [-0.8, 0.6]], 1)
    >>> print(fit.components.round(3), fit.explained.round(3))
    [[0.6 0.8]] [0.962]
    """
    data = one_set(X, freq_weights)
    check_count("k", k)
    if k > min(data.matrix.shape):
        raise ValueError(
            f"k is {k}, which is above the rank that the shape {data.matrix.shape} of X allows."
        )
    return deliver(_pca(data, int(k), bool(scale)), check)


@compiled(static_argnums=(1, 2))
def _pca(data: Variables, k: int, scale: bool) -> PrincipalComponents:
    if isinstance(data, Covariance):
        return PrincipalComponents(**evaluate(functools.partial(_of_covariance, k, scale), data))
    diagnosis, fields, _ = estimate(
        functools.partial(solve, k, scale), functools.partial(formula, k, scale), data
    )
    return PrincipalComponents(diagnosis, **fields)


def _of_covariance(k: int, scale: bool, data: Covariance) -> Found:
    variances = jnp.diagonal(data.matrix)
    spread = jnp.sqrt(jnp.where(variances > 0, variances, 1)) if scale else jnp.ones_like(variances)
    matrix = data.symmetric / spread / spread[:, None]
    checks, values, vectors = of_covariance(matrix, k)
    return data.checks() | ({CONSTANT: variances == 0} if scale else {}) | checks, {
        "variances": values,
        "total_variance": jnp.trace(matrix),
        "components": (vectors * signs(vectors)).T,
        "mean": jnp.zeros_like(spread),
        "scale": spread,
        "nobs": data.nobs,
    }
