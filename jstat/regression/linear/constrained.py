"""Least squares under linear equality constraints."""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.inference.contrasts import NON_FINITE
from jstat.linalg.basis import Basis, whitener
from jstat.linalg.cholesky import moving_root
from jstat.linalg.least_squares import response_units, restore, standardize
from jstat.linalg.products import gram
from jstat.regression.data import Data
from jstat.regression.fit import uncentered
from jstat.regression.linear.fit import LinearFit
from jstat.regression.linear.solution import Derivation, Solution, derive, linear_fields

_REDUNDANT = Fault(
    Status.RANK_DEFICIENT,
    "Row {index} of the constraints is zero or a combination of earlier ones. Remove it.",
)
_UNIDENTIFIED = Fault(
    Status.RANK_DEFICIENT,
    "The columns of X are collinear, or there are too few rows, and the constraints do not make up "
    "for it. Remove a column, or add a constraint.",
)


@compiled()
def constrained(data: Data, H: Array, b: Array) -> LinearFit:
    """Least squares over the parameters θ with Hθ = b."""
    fields = derive(_formula, data, H, b)
    fields["df_resid"] += len(H)
    return LinearFit(**fields, title="Constrained least squares", constraints=len(H))


def _formula(data: Data, H: Array, b: Array) -> Derivation:
    weights, total = data.shares()
    basis = Basis.of(data.X, weights, **data.layout)
    units, response = basis.units, response_units(data.y, weights, basis.units)
    y = standardize(response, data.y, weights)

    # In these coordinates the design is orthonormal, apart from any directions in which it is 0.
    frame = basis.complete
    columns = frame.T @ units.standardize(data.X, weights)
    to_params = units.scales[:, None] * uncentered(units, frame)
    G, target = H @ to_params, (b - H[:, 0] * response.center[0]) * response.scale[0]
    T, redundant = whitener(G)
    normals = T.T @ G
    across = normals.T @ normals
    along = jnp.eye(len(across), dtype=y.dtype) - across
    curvature = along @ gram(columns, weights) @ along + across
    inner, resolved = moving_root(curvature, eps(y, 0.4), eps(y, 0.25))
    free = along @ inner

    vectors, point = free.T @ columns, (target @ T) @ normals
    for _ in range(2):  # the second step removes what rounding left
        point += free @ (vectors @ (weights * (y - point @ columns)))
    residuals = y - point @ columns
    found = Solution(
        units,
        unit=1 / response.scale[0],
        total=total,
        params=restore(units, response, frame @ point),
        root=frame @ free,
        aliased=jnp.zeros_like(resolved),
        mean_square=weights @ residuals**2,
        variance=data.variance(y, weights),
        vectors=vectors,
        residuals=residuals,
        constraints=len(H),
    )
    degenerate, fields = linear_fields(data, found)

    # A parameter that the constraints fix has no error, where rounding would leave a tiny one.
    sizes = (jnp.max(jnp.abs(lax.stop_gradient(m)), axis=1) for m in (to_params @ free, to_params))
    fixed = next(sizes) <= eps(y, 0.8) * next(sizes)
    fields["stderr"] = jnp.where(fixed, 0, fields["stderr"])
    fields["cov"] = jnp.where(fixed | fixed[:, None], 0, fields["cov"])
    rounding = eps(y, 0.8) * jnp.max(jnp.abs(H) @ jnp.abs(to_params), axis=1)
    checks = data.value_checks(basis) | {
        NON_FINITE: ~(jnp.all(jnp.isfinite(H)) & jnp.all(jnp.isfinite(b))),
        _REDUNDANT: redundant | (rounding @ jnp.abs(T) > 1),
        _UNIDENTIFIED: ~jnp.all(resolved) | (found.df_resid(data) < 0),
    }
    return Derivation(checks | degenerate, fields, found)
