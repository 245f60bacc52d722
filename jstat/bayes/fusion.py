"""One posterior from several that share a prior."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.bayes.belief import Belief
from jstat.bayes.prior import Prior
from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import matrix_checks
from jstat.linalg.cholesky import moving_root

_BAD_MEAN = Fault(Status.NON_FINITE, "means[{index}] holds NaN or infinity. Leave it out.")
_SINGULAR = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "covs[{index}] is not positive definite, to within rounding. Correct it, or pool the data.",
)
_SINGULAR_PRIOR = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "prior_cov is not positive definite. Leave out the parameters that it fixes.",
)
_OVERCOUNTED = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The estimates are less certain than the prior, so they cannot have been built on it. Give the "
    "prior that they share, or none.",
)


class Fused(Belief):
    """The posterior given the data of all the sources."""

    def _title(self) -> str:
        return "Fused estimates"


def fuse(
    means: ArrayLike,
    covs: ArrayLike,
    *,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
    prior_precision: ArrayLike | None = None,
    check: bool = True,
) -> Fused:
    """Combine M posteriors, counting their common prior once: Λ⁻¹ = Σ Λᵢ⁻¹ − (M − 1) P⁻¹.

    The mean is Λ (Σ Λᵢ⁻¹ xᵢ − (M − 1) P⁻¹ μ). The sources' noises must be uncorrelated. With no
    prior, this weights estimates by their inverse covariances. It is differentiable in every array.

    Args:
        means: The xᵢ, `(M, k)`, or `(M,)` for one parameter.
        covs: The Λᵢ, `(M, k, k)`, or `(M,)`.
        prior_mean: μ: a number or `(k,)`. It is 0 by default.
        prior_cov: P: a number, a diagonal or a matrix.
        prior_precision: P⁻¹ in its place, which may be singular.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT` or `NOT_POSITIVE_DEFINITE`.

    >>> from jstat import bayes
    >>> print(bayes.fuse([1, 4], [1, 2]).params.round(4))
    [2.]
    """
    means, covs = as_floats(means=means, covs=covs)
    if means.ndim == 1 and covs.shape == means.shape:
        means, covs = means[:, None], covs[:, None, None]
    if means.ndim != 2 or not means.size or covs.shape != (*means.shape, means.shape[1]):
        raise ValueError(
            "means must have shape (M, k) and covs (M, k, k), or both (M,), but they have "
            f"{means.shape} and {covs.shape}."
        )
    if prior_cov is None and prior_precision is None:
        if prior_mean is not None:
            raise ValueError("prior_mean needs prior_cov or prior_precision.")
        prior_precision = 0
    prior = Prior.of(prior_mean, prior_cov, prior_precision, means.dtype)
    prior.check_size(means.shape[1])
    return deliver(_fuse(means, covs, prior), check)


@compiled()
def _fuse(means: Array, covs: Array, prior: Prior) -> Fused:
    return Fused(**evaluate(_formula, means, covs, prior))


def _formula(means: Array, covs: Array, prior: Prior) -> Found:
    (count, k), spread = means.shape, prior.spread
    checks = {_BAD_MEAN: ~jnp.all(jnp.isfinite(means), axis=1)} | prior.checks()
    checks |= jax.vmap(lambda cov: matrix_checks("covs[{index}]", cov))(covs)
    matrix = spread if spread.ndim == 2 else spread * jnp.eye(k, dtype=spread.dtype)
    matrices = covs if prior.cov is None else jnp.concatenate([covs, matrix[None]])
    roots, resolved = jax.vmap(lambda cov: moving_root(cov, 0, eps(cov, 0.4)))(matrices)
    precisions, singular = roots @ roots.mT, ~jnp.all(resolved, axis=1)
    shared = (count - 1) * (matrix if prior.cov is None else precisions[-1])
    root, definite = moving_root(precisions[:count].sum(axis=0) - shared, 0, eps(covs, 0.4))

    origin = lax.stop_gradient(means[0])
    pull = jnp.einsum("mij,mj->i", precisions[:count], means - origin)
    pull -= shared @ (prior.mean - origin)
    checks |= {_SINGULAR: singular[:count], _SINGULAR_PRIOR: jnp.any(singular[count:])}
    stderr, cov = covariance(root)
    fields = {"params": origin + root @ (pull @ root), "stderr": stderr, "cov": cov}
    return checks | {_OVERCOUNTED: ~jnp.all(definite)}, fields
