"""Least squares under linear equality constraints."""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.inference.contrasts import NON_FINITE
from jstat.linalg.basis import Frame, whitener
from jstat.linalg.elimination import solutions
from jstat.linalg.joint import Joint
from jstat.regression.data import Data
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
    fields = derive(lambda data, *_: data.frame(), _formula, data, H, b)
    fields["df_resid"] += len(H)
    return LinearFit(**fields, title="Constrained least squares", constraints=len(H))


def _formula(frame: Frame, data: Data, H: Array, b: Array) -> Derivation:
    weights, total = data.shares()
    joint = Joint.on(frame, data.X, data.y[:, None], weights)
    units, response, y = joint.units, joint.response, joint.triangle[:, -1]

    # The unknowns are the coefficients of the scaled columns, before centring.
    point, directions, pivots, redundant = solutions(H * units.scales, b * response.scale[0])
    both, first = jnp.column_stack([point, directions]), jnp.arange(len(point)) == 0
    levels = both[0] + units.offsets @ both
    levels = levels.at[0].add(-response.center[0] * response.scale[0])
    if data.intercept:
        # An intercept that is free can take up the other levels, which keeps the columns centred.
        spare = jnp.where(jnp.all(H[:, 0] == 0), lax.stop_gradient(levels), 0).at[1].set(0)
        both, levels = both - both[:, 1:2] * spare, levels - levels[1] * spare
    centered = jnp.where(first[:, None], levels, both)

    columns = (joint.triangle[:, :-1] @ centered).T
    T, aliased = whitener(columns[1:])
    vectors, target = T.T @ columns[1:], y - columns[0]
    effects = vectors @ target
    effects += vectors @ (target - effects @ vectors)  # removes what rounding left
    solution, root = jnp.append(1, T @ effects), centered[:, 1:] @ T
    found = Solution(
        units,
        unit=1 / response.scale[0],
        total=total,
        params=both @ solution * units.scales / response.scale[0],
        root=root,
        aliased=jnp.zeros_like(pivots),
        mean_square=jnp.sum((target - effects @ vectors) ** 2),
        variance=jnp.sum(y[int(data.intercept) :] ** 2),
        constraints=len(H),
    ).with_rows(data, response, centered @ solution)
    degenerate, fields = linear_fields(data, found)

    # Undoing the centring would leave a fixed intercept with a tiny error.
    fixed = jnp.all(directions == 0, axis=1)
    fields["stderr"] = jnp.where(fixed, 0, fields["stderr"])
    fields["cov"] = jnp.where(fixed | fixed[:, None], 0, fields["cov"])
    rounding = eps(y, 0.8) * jnp.sum(jnp.abs(directions), axis=0)
    collinear = (aliased & ~pivots) | (rounding @ jnp.abs(T) > 1)
    checks = data.value_checks(joint) | {
        NON_FINITE: ~(jnp.all(jnp.isfinite(H)) & jnp.all(jnp.isfinite(b))),
        _REDUNDANT: redundant,
        _UNIDENTIFIED: jnp.any(collinear) | (found.df_resid(data) < 0),
    }
    return Derivation(checks | degenerate, fields, found)
