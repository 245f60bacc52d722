"""The covariance of linear combinations of estimates, and joint tests on them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat import dist
from jstat.core.precision import eps, power_of_two
from jstat.core.status import Fault, Status
from jstat.inference.covariance import covariance
from jstat.inference.wald import Estimates
from jstat.linalg.basis import whitener
from jstat.linalg.cholesky import diagonal, moving_root

_NO_ERROR = Fault(
    Status.INVALID_INPUT,
    "The function depends on parameter {index}, which has no standard error: it was dropped, or is "
    "on a boundary. Leave it out, or use a profile interval.",
)
_LOST = Fault(
    Status.DEGENERATE,
    "The variance of the function is zero or lost to rounding, or the fit's covariance is out of "
    "the dtype's range. Centre and rescale the data, so that the function is nearer to one "
    "parameter.",
)
REDUNDANT = Fault(
    Status.RANK_DEFICIENT,
    "Restriction {index} has no variance beyond that of the earlier ones. Remove it, or write it "
    "so that its slope is not zero. With clusters, test fewer restrictions than clusters.",
)


class Propagated(NamedTuple):
    """q combinations with covariance D G M Gᵀ D.

    Attributes:
        loadings: G, `(q, k)`, whose entries are at most about 1.
        meat: M, or None for the identity.
        size: The diagonal of D.
        rounding: The rounding error in each row of G.
        checks: Whether that covariance can be trusted.
    """

    loadings: Array
    meat: Array | None
    size: Array
    rounding: Array
    checks: dict[Fault, Array]

    def covariance(self) -> tuple[Array, Array]:
        """The standard errors and the covariance."""
        return covariance(self.loadings, self.size, self.meat)

    def whitener(self) -> tuple[Array, Array]:
        """T with T Tᵀ the inverse covariance, and which combinations add no variance."""
        root, redundant = whitener(self.loadings)
        redundant |= self.rounding @ jnp.abs(root) > 1
        if self.meat is not None:
            white = root.T @ self.loadings
            inner, resolved = moving_root(white @ self.meat @ white.T, 0, eps(white, 0.4))
            root, redundant = root @ inner, redundant | ~resolved
        return root / self.size[:, None], redundant


def check_fit(fit: Any) -> None:
    """Raise unless `fit` has estimates and a covariance."""
    if not isinstance(fit, Estimates):
        raise ValueError(f"fit must be the result of an estimator, not {type(fit).__name__}.")


def propagate(fit: Estimates, H: Array) -> Propagated:
    """The covariance of the combinations H, `(q, k)`, of the flat parameters."""
    factors, stderr = fit._factors(), ravel_pytree(fit.stderr)[0]
    centered = factors.centered(H)
    # A sum of magnitudes: what the loadings would be if nothing in them cancelled.
    reach = lax.stop_gradient(jnp.max(jnp.abs(centered) @ jnp.abs(factors.root), axis=1))
    size = power_of_two(reach)
    loadings, rounding = centered @ factors.root / size[:, None], eps(H, 0.8) * reach / size
    lost = jnp.linalg.norm(loadings, axis=1) < rounding
    if factors.meat is not None:
        bound = jnp.abs(loadings) @ jnp.sqrt(jnp.abs(diagonal(factors.meat)))
        lost |= covariance(loadings, meat=factors.meat)[0] < eps(H, 0.375) * bound
    if factors.unusable is not None:
        lost |= jnp.any(factors.unusable & (loadings != 0), axis=1)
    checks = {_NO_ERROR: jnp.isnan(stderr) & jnp.any(H != 0, axis=0), _LOST: jnp.any(lost)}
    return Propagated(loadings, factors.meat, size, rounding, checks)


def joint_law(count: Array, df: Array | None, nc: Array | None = None) -> dist.Law:
    """The law of a Wald statistic on `count` restrictions: F on `df`, or χ² if that is None."""
    return dist.ChiSquared(count, nc=nc) if df is None else dist.F(count, df, nc=nc)


def joint_test(squares: Array, count: Array, df: Array | None) -> dict[str, Array]:
    """The fields of a test, from the squared length of the whitened restrictions."""
    statistic = squares if df is None else squares / count
    return {
        "statistic": statistic,
        "df": count if df is None else jnp.stack([count, df]),
        "pvalue": joint_law(count, df).sf(statistic),
    }
