"""A Gaussian vector, given some of its entries."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.bayes.belief import Belief
from jstat.core.compilation import compiled
from jstat.core.control import replace_if
from jstat.core.derivatives import attach
from jstat.core.inputs import as_floats, as_numbers, as_numeric
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import evaluate_after
from jstat.inference.faults import semidefinite_checks
from jstat.linalg.cholesky import diagonal, following, inverse_root, unit_scale

_NON_FINITE = "{} holds NaN or infinity. List only the entries that are known in observed."
_BAD_POSITIONS = Fault(
    Status.INVALID_INPUT, "observed must hold distinct positions among the entries of mean."
)
_BAD_TOLERANCE = Fault(Status.INVALID_INPUT, "tolerance must lie between 0 and 1.")
_CONTRADICTED = Fault(
    Status.DEGENERATE,
    "Under cov, entry {index} of y is determined by the earlier ones, and has another value. Add "
    "the variance of the noise to cov, or lower tolerance.",
)


class Conditional(Belief):
    """The law of the k entries that were not observed, in their order, given the m that were.

    Attributes:
        gain: A, `(k, m)`, with `params` = μx + A (y − μy).
        innovations: The error in predicting each entry of y from the earlier ones, `(m,)`.
        innovation_variances: Their variances. Both are 0 for an entry that is determined.
        rank: The number of entries of y that the earlier ones do not determine.
        log_evidence: The Gaussian log density of those entries.
    """

    gain: Array
    innovations: Array
    innovation_variances: Array
    rank: Array
    log_evidence: Array

    def _title(self) -> str:
        return "Gaussian conditioning"

    def _footer(self) -> list[str]:
        count = self.innovations.shape[-1]
        return [f"{count} observed, of rank {self.rank}; log evidence {self.log_evidence:.2f}"]


def condition(
    mean: ArrayLike,
    cov: ArrayLike,
    y: ArrayLike,
    *,
    observed: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    check: bool = True,
) -> Conditional:
    """The mean μx + A (y − μy) and covariance Σx − A Σyx of x given y, where A = Σxy Σy⁻¹.

    For a law that is not Gaussian, these are the best affine estimate and its error's covariance.
    If Σy is singular, the inverse is the pseudoinverse of its correlation matrix, scaled back, so
    that units do not matter. All is differentiable in `mean`, `cov` and `y`, at constant rank.

    Args:
        mean: The mean of x and y together, `(k + m,)`, or one number for all.
        cov: Their covariance, which must be positive semi-definite.
        y: The values that were observed, `(m,)`. k may be 0.
        observed: Their positions in `mean`, `(m,)`. By default they are the last.
        tolerance: An entry of y counts as determined if its innovation's standard deviation is
            less than this share of the sum of those of its terms. The default is eps^0.4.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE`, or
            `DEGENERATE` if y − μy lies outside the range of Σy.

    >>> from jstat import bayes
    >>> found = bayes.condition(0, [[4, 2, 2], [2, 5, 3], [2, 3, 6]], [1, 2])
    >>> print(found.params.round(4), found.cov.round(4))
    [0.6667] [[3.0476]]
    """
    weak = type(mean) in (int, float)
    cov, y, center = as_floats(cov=cov, y=y, mean=None if weak else mean)
    center, y = np.asarray(mean, y.dtype) if weak else center, y.reshape(y.shape or 1)
    if cov.ndim != 2 or len(cov) != cov.shape[1] or center.shape not in ((), cov.shape[1:]):
        raise ValueError(
            f"cov must be square, and mean must match it, but they have the shapes {cov.shape} and "
            f"{center.shape}."
        )
    if y.ndim != 1 or not 0 < len(y) <= len(cov):
        raise ValueError(
            f"y must be a vector with 1 to {len(cov)} entries, but has shape {y.shape}. Use "
            "jax.vmap for a batch."
        )
    positions = None if observed is None else as_numeric("observed", observed).reshape(-1)
    if positions is not None and (positions.shape != y.shape or positions.dtype.kind not in "iu"):
        raise ValueError(f"observed must hold an integer position for each of y's {len(y)} values.")
    (share,) = as_numbers(y.dtype, tolerance=eps(y, 0.4) if tolerance is None else tolerance)
    return deliver(_condition(center, cov, y, positions, share), check)


@compiled()
def _condition(mean: Array, cov: Array, y: Array, observed: Any, tolerance: Array) -> Conditional:
    mean, size, valid = jnp.broadcast_to(mean, len(cov)), len(cov), jnp.array(True)
    if observed is not None:
        places = jnp.full(size, -1).at[observed].set(jnp.arange(len(y)), mode="drop")
        valid, order = jnp.sum(places >= 0) == len(y), jnp.argsort(places, stable=True)
        mean, cov = mean[order], cov[order][:, order]
    fields, rank = evaluate_after(_factor, _formula, mean, cov, y, valid, tolerance)
    return Conditional(**fields, rank=rank)


def _factor(_: Array, cov: Array, y: Array, __: Array, tolerance: Any) -> tuple[Array, Array]:
    return inverse_root(cov[-len(y) :, -len(y) :], 0, tolerance)


def _formula(
    factor: tuple[Array, Array], mean: Array, cov: Array, y: Array, valid: Array, tolerance: Array
) -> tuple[dict[Fault, Array], dict[str, Array], Array]:
    (axes, resolved), k = factor, len(cov) - len(y)
    checks = {_BAD_POSITIONS: ~valid, _BAD_TOLERANCE: ~((tolerance > 0) & (tolerance < 1))}
    for name, values in (("mean", mean), ("y", y)):
        checks[Fault(Status.NON_FINITE, _NON_FINITE.format(name))] = ~jnp.isfinite(values).all()
    checks |= semidefinite_checks("cov", cov)

    own, cross, gap = cov[k:, k:], (cov[:k, k:] + cov[k:, :k].T) / 2, y - mean[k:]
    root = following(jnp.where(resolved, axes, 0), own)
    white, loadings = gap @ root, cross @ root
    gain, parts = loadings @ root.T, (axes, resolved, root, own)
    fixed = lax.stop_gradient((gain, *parts))
    shared = replace_if(~jnp.all(resolved), fixed[0], lambda args: _share(*args), fixed)
    left = (cov[:k, :k] + cov[:k, :k].T) / 2 - loadings @ loadings.T
    left = jnp.where(jnp.eye(k, dtype=bool) & (left < 0), 0, left)
    deviations = jnp.where(resolved, 1 / jnp.where(resolved, diagonal(root), 1), 0)
    terms = white**2 / 2 + jnp.log(math.sqrt(2 * math.pi) * jnp.where(resolved, deviations, 1))

    # A determined entry may stray by many of the standard deviations that count as none.
    sizes = 10 * tolerance * jnp.sqrt(diagonal(own)) + 16 * eps(y) * (jnp.abs(y) + jnp.abs(gap))
    checks[_CONTRADICTED] = ~resolved & (jnp.abs(gap @ axes) > sizes @ jnp.abs(axes))
    fields = {
        "params": mean[:k] + cross @ _divide(gap, own, jnp.where(resolved, axes, 0)),
        "stderr": safe_sqrt(diagonal(left)),
        "cov": left,
        "gain": attach(_share, shared, gain, *parts),
        "innovations": white * deviations,
        "innovation_variances": deviations**2,
        "log_evidence": -jnp.sum(jnp.where(resolved, terms, 0)),
    }
    return checks, fields, jnp.sum(resolved)


def _divide(v: Array, own: Array, root: Array) -> Array:
    """Σy⁻¹ v. Its derivatives take m² steps, where those of the root take m³."""
    return lax.custom_linear_solve(
        lambda v: (own @ v + v @ own) / 2, v, lambda _, v: root @ (v @ root), symmetric=True
    )


def _share(gain: Array, axes: Array, resolved: Array, root: Array, own: Array) -> Array:
    """The gain of least norm in standard units, from one that ignores the determined entries."""
    null, scale = jnp.where(resolved, 0, axes), unit_scale(own)
    null = (null - root @ (root.T @ own @ null)) / scale[:, None]
    weights = jnp.linalg.solve(null.T @ null + jnp.diag(resolved), null.T)
    return gain - (gain / scale) @ null @ weights * scale
