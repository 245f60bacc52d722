"""The two stages of least squares with instruments, and how strong the first is."""

import functools
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.derivatives import attach
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.inference.faults import non_finite
from jstat.linalg.basis import Basis, Frame, whitener
from jstat.linalg.design import Design, Units
from jstat.linalg.least_squares import loss_gradient, response_units, restore, standardize
from jstat.linalg.spectrum import largest_eigenvalue
from jstat.optim.implicit import implicit
from jstat.regression.data import Data
from jstat.regression.linear.solution import Derivation, Solution, linear_fields
from jstat.regression.noise import is_exact

UNIDENTIFIED = Fault(
    Status.RANK_DEFICIENT,
    "The instruments do not identify the model: they predict nothing of column {index} of X beyond "
    "what they predict of the earlier ones. Add instruments, the exogenous columns of X included.",
)
_SATURATED = Fault(
    Status.DEGENERATE,
    "There are as many instruments as rows, so the first stage fits X exactly and the estimate "
    "would be that of least squares. Use fewer instruments.",
)


class _Constants(NamedTuple):
    """The factors of X and of the instruments, and the solution in standard units.

    `predicted` is as in `_FirstStage`, and `spill` holds the coefficients of the residuals on the
    instruments.
    """

    own: Frame
    first: Frame
    response: Units
    predicted: Array
    theta: Array
    root: Array
    spill: Array


class _FirstStage(NamedTuple):
    """The fit of X on the instruments, in the coordinates of their `basis`.

    Attributes:
        predicted: Those of the standardized columns of X.
        T: The whitener of the cosines between the two bases.
        lost: The columns of X of which nothing new is predicted.
        root: The inverse root of the products of the fitted columns.
        directions: Those columns, made orthonormal.
    """

    basis: Basis
    predicted: Array
    T: Array
    lost: Array
    root: Array
    directions: Array

    @classmethod
    def of(cls, own: Frame, first: Frame, data: Data, instruments: Array, predicted: Array) -> Self:
        weights = data.shares()[0]
        basis = Basis.on(first, instruments, weights)
        root = own.root_for(data.X, weights)
        T, lost = whitener(root.T @ predicted)
        return cls(basis, predicted, T, lost, root @ T, (root @ T).T @ predicted)


def _predicted(own: Frame, first: Frame, data: Data, instruments: Array) -> Array:
    weights = data.shares()[0]
    root = first.root_for(instruments, weights)

    def block(Z: Array, weights: Array, instruments: Array) -> Array:
        return (Z * weights) @ (root.T @ first.units.standardize(instruments, weights)).T

    return Design.in_units(data.X, weights, own.units).sum(block, instruments)


def prepare(data: Data, instruments: Array) -> _Constants:
    weights = data.shares()[0]
    own, first = (Frame.of(columns, weights, **data.layout) for columns in (data.X, instruments))
    predicted = _predicted(own, first, data, instruments)
    stage = _FirstStage.of(own, first, data, instruments, predicted)
    response = response_units(data.y, weights, own.units)
    design, y = Design.in_units(data.X, weights, own.units), standardize(response, data.y, weights)

    def scores(Z: Array, weights: Array, instruments: Array, y: Array, theta: Array) -> Array:
        return first.units.standardize(instruments, weights) @ (weights * (y - theta @ Z))

    theta = jnp.zeros(design.width, y.dtype)
    for _ in range(2):  # the second step removes what rounding left
        effects = design.sum(functools.partial(scores, theta=theta), instruments, y) @ first.root
        step = stage.root @ (stage.directions @ effects)
        theta += step
    spill = first.root @ (effects - step @ stage.predicted)
    return _Constants(own, first, response, predicted, theta, stage.root, spill)


def _condition(
    theta: Array, design: Design, instruments: Design, y: Array, spill: Array, root: Array
) -> Array:
    """X̂ᵀ(Xθ − y), in a form whose derivatives need no product of two tall matrices."""
    spill = implicit(loss_gradient, spill, root, instruments, y - design.times(theta))
    return -design.cross(design.weights * instruments.times(spill))


def formula(constants: _Constants, data: Data, instruments: Array) -> Derivation:
    (own, frame, response, predicted, theta, root, spill), (weights, total) = (
        constants,
        data.shares(),
    )
    units, y = own.units, standardize(response, data.y, weights)
    designs = (
        Design.in_units(v, weights, f.units) for v, f in ((data.X, own), (instruments, frame))
    )
    theta = implicit(_condition, theta, root, *designs, y, spill, frame.root)
    predicted = attach(_predicted, predicted, own, frame, data, instruments)
    first, _, T, lost, root, directions = _FirstStage.of(own, frame, data, instruments, predicted)
    Z = units.standardize(data.X, weights)
    residuals = y - theta @ Z
    found = Solution(
        units,
        unit=1 / response.scale[0],
        total=total,
        params=restore(units, response, theta),
        root=root,
        aliased=own.aliased,
        mean_square=weights @ residuals**2,
        variance=data.variance(y, weights),
        vectors=directions @ first.vectors,
        residuals=residuals,
    )
    degenerate, fields = linear_fields(data, found)
    del fields["loglik"]
    fields |= _strength(data, first, Z, predicted, T) | _sargan(data, first, found, residuals)

    lost = (lost | (jnp.max(jnp.abs(T), axis=0) > eps(T, -0.6))) & ~own.aliased
    checks = data.value_checks(own) | {
        non_finite("column {index} of instruments"): jnp.isnan(first.units.scale)
    }
    checks |= data.rank_checks(own.aliased) | {UNIDENTIFIED: lost[int(data.intercept) :]}
    checks |= degenerate | {_SATURATED: data.distinct_rows() <= first.rank}
    return Derivation(checks, fields, found)


def _strength(data: Data, first: Basis, Z: Array, predicted: Array, T: Array) -> dict[str, Any]:
    """How well the instruments predict the columns Z, given their coordinates, `predicted`."""
    unexplained = (Z - predicted @ first.vectors) ** 2 @ first.weights
    size = jnp.sum(predicted**2, axis=1) + unexplained
    exogenous = lax.stop_gradient(unexplained <= eps(Z, 1.2) * size + eps(Z, 1.6))
    included = jnp.where(exogenous[:, None], predicted, 0)
    S, repeated = whitener(included)
    included = S.T @ included
    explained = jnp.sum((predicted - predicted @ included.T @ included) ** 2, axis=1)
    excluded = jnp.maximum(first.rank - jnp.sum(~repeated), 1).astype(Z.dtype)
    scale = (data.nobs() - first.rank.astype(Z.dtype)) / excluded
    statistics = scale * explained / jnp.where(exogenous, 1, unexplained)

    secant_squared = largest_eigenvalue(T @ T.T)
    perfect = jnp.all(exogenous) | (secant_squared <= 1)
    worst = jnp.where(perfect, jnp.inf, scale / jnp.where(perfect, 1, secant_squared - 1))
    return {
        "cragg_donald": worst,
        "canonical_correlation": jnp.where(perfect, 1, lax.rsqrt(secant_squared)),
        "first_stage_f": jnp.where(exogenous, jnp.nan, statistics)[int(data.intercept) :],
    }


def _sargan(data: Data, first: Basis, found: Solution, residuals: Array) -> dict[str, Any]:
    spare = (first.rank - jnp.sum(~found.aliased)).astype(residuals.dtype)
    undefined = (spare == 0) | is_exact(found.mean_square)
    explained = jnp.sum((first.vectors @ (first.weights * residuals)) ** 2)
    statistic = data.nobs() * explained / jnp.where(undefined, 1, found.mean_square)
    return {"sargan": jnp.where(undefined, jnp.nan, statistic), "sargan_df": spare}
