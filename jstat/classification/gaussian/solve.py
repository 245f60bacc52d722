"""The means and covariances of a discriminant: their values, faults and derivatives."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.classification.gaussian.rows import Origin, Rows, Sums
from jstat.classification.gaussian.shrinkage import Variances, ledoit_wolf
from jstat.core.derivatives import attach
from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved
from jstat.linalg.cholesky import diagonal, with_derivatives
from jstat.linalg.factor import Factor, factor_of
from jstat.linalg.products import gram
from jstat.regression.labelled import Labelled

_BAD_PRIORS = Fault(Status.INVALID_INPUT, "priors must be positive and finite.")
_BAD_SHRINKAGE = Fault(Status.INVALID_INPUT, 'shrinkage must be from 0 to 1, or "auto".')
_SINGULAR_POOL = Fault(
    Status.RANK_DEFICIENT,
    "The pooled covariance is singular: within the classes, column {index} of X is constant or a "
    "linear combination of earlier columns, as some must be if the rows are fewer than the columns "
    "and classes together. Remove it, or raise shrinkage.",
)
_SINGULAR_CLASS = Fault(
    Status.RANK_DEFICIENT,
    "The covariance of class {index} is singular, counting the classes from 0 in the order of "
    "their labels. It has no more rows than columns, or a column that is constant in it or a "
    "linear combination of others. Raise shrinkage, remove columns, or use lda.",
)
_OUT_OF_RANGE = Fault(
    Status.INVALID_INPUT,
    "column {index} of X is too large or too small for this dtype. Rescale it.",
)


class Terms(Record):
    """The arguments of a discriminant. No `shrinkage` stands for Ledoit and Wolf's."""

    data: Labelled
    priors: Any
    shrinkage: Any
    pooled: bool = static()


class _Moments(NamedTuple):
    """G covariances, each Σ mixing · (a class's covariance) + diag(ridge). G is 1 or K."""

    sums: Sums
    cov: Array  # (G, p, p)
    mixing: Array  # (G, K)
    ridge: Array  # (G, p)
    amounts: Array  # each class's shrinkage, (K,)
    ignored: Array  # the columns that are constant, if there is any shrinkage


def solve(terms: Terms) -> Solved:
    """Find the moments, and factor each covariance."""
    origin = Origin.of(terms.data)
    rows = Rows.of(terms.data, origin)
    moments = _moments(terms, rows)

    def factor(cov: Array, mixing: Array, ridge: Array) -> Factor:
        def products(basis: Array) -> Array:
            def block(R: Array, weights: Array, code: Array) -> tuple[None, Array]:
                return None, gram(
                    ((R - moments.sums.excess[code]) @ basis).T, weights * mixing[code]
                )

            return rows.sum(block)[1] + gram(basis.T, ridge)

        return factor_of(cov, mixing @ origin.centers**2, products)

    found = jax.vmap(factor)(moments.cov, moments.mixing, moments.ridge)
    dropped, singular = found.aliased | moments.ignored, found.aliased & ~moments.ignored
    roots = jnp.where(dropped[:, None] | dropped[:, :, None], 0, found.basis)

    checks = terms.data.checks(origin.classes, jnp.isnan(origin.units.scale))
    if terms.priors is not None:
        checks[_BAD_PRIORS] = ~jnp.all((terms.priors > 0) & (terms.priors < jnp.inf))
    if terms.shrinkage is not None:
        checks[_BAD_SHRINKAGE] = ~((terms.shrinkage >= 0) & (terms.shrinkage <= 1))
    # Near the ends of the dtype's range, small entries of the result would be flushed to zero.
    scale = origin.units.scale
    checks[_OUT_OF_RANGE] = jnp.minimum(scale, 1 / scale) < jnp.finfo(scale.dtype).tiny / eps(scale)
    checks[_OUT_OF_RANGE] |= jnp.any(jnp.isinf(roots * scale[:, None]), axis=(0, 2))
    if terms.pooled:
        checks[_SINGULAR_POOL] = singular[0]
    else:
        checks[_SINGULAR_CLASS] = jnp.any(singular, axis=1)
    return Solved(
        diagnose(checks), _fields(terms, rows, moments, roots), (origin, moments.sums, roots)
    )


def formula(terms: Terms, constants: tuple[Origin, Sums, Array]) -> dict[str, Array]:
    """The same estimates, for their derivatives."""
    origin, sums, roots = constants
    rows = Rows.of(terms.data, origin)
    moments = _moments(terms, rows, sums)

    def moving(root: Array, cov: Array) -> Array:
        # The product's value is known, and would be inaccurate if the covariance is near singular.
        identity = jnp.diag(diagonal(root) != 0).astype(root.dtype)
        return with_derivatives(root, attach(jnp.positive, identity, root.T @ cov @ root))

    return _fields(terms, rows, moments, jax.vmap(moving)(roots, moments.cov))


def _moments(terms: Terms, rows: Rows, known: Sums | None = None) -> _Moments:
    """Sums that are `known` save a derivative a pass over the rows."""
    if terms.shrinkage is None:
        amounts = ledoit_wolf(rows)
    else:
        amounts = terms.shrinkage * jnp.ones_like(rows.shares)
    kept = rows.shares * (1 - amounts) if terms.pooled else 1 - amounts
    pooling = kept if terms.pooled else None
    sums = rows.sums(pooling) if known is None else attach(Rows.sums, known, rows, pooling)
    variances, cov = Variances.of(rows, sums), sums.covariances()
    if terms.pooled:
        mixing, ridge = kept[None], variances.pooled_target(rows.shares * amounts)[None]
    else:
        mixing, ridge = jnp.diag(kept), amounts[:, None] * variances.own_targets()
        cov *= kept[:, None, None]
    cov = (cov + cov.mT) / 2 + jax.vmap(jnp.diag)(ridge)
    return _Moments(sums, cov, mixing, ridge, amounts, variances.constant & jnp.any(amounts > 0))


def _fields(terms: Terms, rows: Rows, moments: _Moments, roots: Array) -> dict[str, Array]:
    units, centers = rows.origin.units, rows.origin.centers
    means, unit = centers + moments.sums.excess, 1 / units.scale
    which = 0 if terms.pooled else slice(None)
    return {
        "priors": rows.shares if terms.priors is None else terms.priors / jnp.sum(terms.priors),
        "means": means * unit,
        "remainders": (moments.sums.excess - (means - centers)) * unit,
        "covariance": moments.cov[which] * unit * unit[:, None],
        "root": roots[which] * units.scale[:, None],
        "shrinkage": moments.amounts,
    }
