"""The fit of Huber's regression: its values, its faults and its derivatives."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found, Solved
from jstat.inference.faults import not_converged
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design, Units, usable
from jstat.linalg.factor import factor
from jstat.linalg.least_squares import project
from jstat.linalg.products import gram
from jstat.optim.implicit import implicit
from jstat.regression.data import Data
from jstat.regression.fit import coefficient_table, uncentered
from jstat.regression.noise import noise_checks
from jstat.regression.robust.search import Sample, search

_UNFINISHED = not_converged("Raise max_steps, or a very small threshold or scale.")
_NO_SCALE = Fault(
    Status.DEGENERATE,
    "Half the rows or more are fitted to within rounding, so the median absolute residual is 0 and "
    "gives no scale. Pass a scale, get more rows, or centre a y that is far from 0.",
)
_NOT_UNIQUE = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The rows within the threshold do not determine parameter {index}, so the minimum is not "
    "unique, as when a group has two rows far apart. Raise threshold, or merge small groups.",
)


class Inputs(NamedTuple):
    """All that a fit can be differentiated in."""

    data: Data
    threshold: Array
    scale: Array | None


class Constants(NamedTuple):
    """What the solver found.

    Attributes:
        units, total, aliased: Those of the design.
        theta: The coefficients of Z.
        scale: The scale of a row of typical precision.
        middle: The rows at the median.
        root: The inverse root of the mean of z zᵀ.
        bread: That of the Hessian, which sums only the rows within the threshold.
        exact: Whether the residuals are all rounding error.
    """

    units: Units
    total: Array
    aliased: Array
    theta: Array
    scale: Array
    middle: Array
    root: Array
    bread: Array
    exact: Array


def solve(optimizer: Any, inputs: Inputs, max_steps: Array) -> Solved:
    """Check the data, and search from the least-squares fit."""
    data = inputs.data
    design, total = data.design()
    theta, _, _, columns = project(design, usable(design.weights, data.y))
    aliased = columns.aliased
    checks = data.value_checks(design) | data.rank_checks(aliased)
    checks |= noise_checks(None, data.df_resid(aliased))
    for name, number in (("threshold", inputs.threshold), ("scale", inputs.scale)):
        if number is not None:
            fault = Fault(Status.INVALID_INPUT, f"{name} must be positive and finite.")
            checks[fault] = ~((number > 0) & (number < jnp.inf))

    sample, typical = _sample(inputs, design.without(aliased) if data.drop_aliased else design)
    end = search(
        sample,
        theta,
        counts=data.frequencies() if design.units.has_absent_rows else None,
        known=None if inputs.scale is None else inputs.scale * typical,
        optimizer=optimizer,
        max_steps=max_steps,
        run=diagnose(checks).ok,
    )
    sizes = jnp.abs(sample.residuals(end.theta))
    within = sample.within(sizes, end.scale).astype(sizes.dtype)
    product = sample.design.sum(lambda Z, weights, within: gram(Z, weights * within), within)
    hessian = factor(sample.design, product, lambda _, weights, within: weights * within, within)
    checks |= {fault: end.status == fault.status.value for fault in (_NO_SCALE, _UNFINISHED)}
    checks[_NOT_UNIQUE] = hessian.aliased & ~aliased

    exact = design.weights @ sizes <= 16 * eps(sizes) * jnp.sum(jnp.abs(end.theta))
    constants = Constants(design.units, total, aliased, *end[:3], columns.root, hessian.root, exact)
    degenerate, fields = _estimates(data, sample, typical, constants)
    return Solved(diagnose(checks | degenerate), fields, constants)


def formula(inputs: Inputs, constants: Constants) -> dict[str, Array]:
    """The same estimates, for their derivatives."""
    data, (units, total, _, theta, scale, middle, root, bread, _) = inputs.data, constants
    weights = data.row_weights() / total
    sample, typical = _sample(inputs, Design.in_units(data.X, weights, units))
    if inputs.scale is None:
        scale = implicit(_scale_gap, scale, None, sample, theta, bread, middle)
    else:
        scale = inputs.scale * typical
    theta = implicit(_gradient, theta, bread, sample, scale)
    Z = units.standardize(data.X, weights)
    within = sample.within(sample.residuals(theta), scale)
    moving = constants._replace(
        theta=theta,
        scale=scale,
        root=with_derivatives(root, gram(root.T @ Z, weights)),
        bread=with_derivatives(bread, gram(bread.T @ Z, weights * within)),
    )
    return _estimates(data, sample, typical, moving)[1]


def _sample(inputs: Inputs, design: Design) -> tuple[Sample, Array]:
    """The rows, and the standard deviation of a typical one when that at precision 1 is 1."""
    data = inputs.data
    spread, typical = jnp.ones_like(data.y), jnp.ones_like(inputs.threshold)
    if data.weights is not None:
        typical = lax.stop_gradient(jnp.sqrt(data.nobs() / data.shares()[1]))
        spread = lax.rsqrt(jnp.where(data.weights == 0, 1, data.weights * typical**2))
    return Sample(design, usable(design.weights, data.y), spread, inputs.threshold), typical


def _clipped(sample: Sample, theta: Array, scale: Array) -> tuple[Array, Array]:
    """The residuals cut to their bounds, and which were within them."""
    residuals = sample.residuals(theta)
    within = sample.within(residuals, scale)
    return jnp.where(within, residuals, jnp.sign(residuals) * sample.bounds(scale)), within


def _gradient(theta: Array, sample: Sample, scale: Array) -> Array:
    return -sample.design.cross(sample.design.weights * _clipped(sample, theta, scale)[0])


def _scale_gap(scale: Array, sample: Sample, theta: Array, bread: Array, middle: Array) -> Array:
    theta = implicit(_gradient, theta, bread, sample, scale)
    return scale - sample.mad(sample.residuals(theta), middle)


def _estimates(data: Data, sample: Sample, typical: Array, constants: Constants) -> Found:
    units, total, aliased, theta, scale, _, root, bread, exact = constants
    weights, counts, rank = sample.design.weights, data.frequencies(), jnp.sum(~aliased)
    clipped, within = _clipped(sample, theta, scale)
    unit = power_of_two(lax.stop_gradient(weights @ jnp.abs(clipped)))
    # An exact fit has no noise, and the pattern of its rounding errors means nothing.
    clipped, outliers = jnp.where(exact, 0, clipped / unit), counts @ ~within
    if data.sandwich is None:
        share = 1 - outliers / data.nobs()
        correction = 1 + rank.astype(share.dtype) / data.nobs() * (1 - share) / share
        spread = (
            unit * correction / share * safe_sqrt(weights @ clipped**2 / data.df_resid(aliased))
        )
        meat, checks = None, dict[Fault, Array]()
    else:
        vectors, root, spread = bread.T @ units.standardize(data.X, weights), bread, unit
        meat, checks = data.meat(
            uncentered(units, bread),
            vectors,
            clipped,
            total=total,
            exact=exact,
            rank=rank,
            hat=lambda: within * jnp.sum(vectors**2, axis=0),
        )
    lost, table = coefficient_table(units, units.restore(theta), root, spread, aliased, meat)
    return checks | lost, table | {"scale": scale / typical, "outliers": outliers}
