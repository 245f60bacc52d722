"""The fit of a generalized linear model: its values, its faults and its derivatives."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved
from jstat.inference.faults import not_converged
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design, Units
from jstat.optim.driver import Solution, minimize
from jstat.optim.implicit import implicit
from jstat.regression.generalized import firth, scoring, size
from jstat.regression.generalized.estimates import Fitting, estimates, scatter
from jstat.regression.generalized.model import Inputs, Model, standardize
from jstat.regression.generalized.scoring import Likelihood
from jstat.regression.generalized.start import start
from jstat.regression.noise import noise_checks

_UNFINISHED = not_converged(
    "The data may be nearly separated, or the columns too nearly collinear for this dtype. "
    "Look for extreme values, use float64, or raise max_steps."
)
_NO_START = Fault(
    Status.DEGENERATE,
    "No coefficients were found that give every row a mean in the family's range. Add an "
    "intercept, or use the log or logit link, under which all do.",
)
_ON_THE_EDGE = Fault(
    Status.DEGENERATE,
    "The maximum is on the edge of the mean's range: some fitted mean is 0, 1 or infinite, so "
    "standard errors do not apply. Use a link that cannot reach the edge: logit for proportions, "
    "and otherwise log.",
)
_OUT_OF_SCALE = Fault(
    Status.INVALID_INPUT,
    "Under this link the coefficients have the units of 1 / y², which this dtype cannot hold. "
    "Rescale y, or use the log link.",
)
_FLAT = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The likelihood is level here but has no strict maximum, so the data do not determine every "
    "coefficient under this link. Use the family's default link, or remove columns.",
)


class Constants(NamedTuple):
    """What the solver found.

    Attributes:
        units: Those of the design.
        total: The sum of the rows' weights.
        aliased: Which coefficients were dropped.
        x: θ, and then the overdispersion if it was estimated.
        root: The inverse root of the Hessian in x.
        exact: Whether the covariance rests on residuals that are all rounding error.
    """

    units: Units
    total: Array
    aliased: Array
    x: Array
    root: Array
    exact: Array


def solve(model: Model, optimizer: Any, inputs: Inputs, max_steps: Array) -> Solved:
    """Check the data, find a start, and maximize the likelihood."""
    data, (family, rows, unit) = inputs.data, standardize(model, inputs)
    design, total = data.design()
    checks = data.value_checks(design) | {family.out_of_range: ~jnp.all(family.allows(rows.y))}
    checks |= _number_checks(inputs)
    if family.link.power == -2:
        checks[_OUT_OF_SCALE] = jnp.maximum(unit, 1 / unit) ** 2 > jnp.finfo(unit.dtype).max * 1e-4
    theta, aliased = start(Likelihood(family, design, rows))
    checks |= data.rank_checks(aliased)
    if model.pearson:
        checks |= noise_checks(None, data.df_resid(aliased))
    likelihood = Likelihood(family, design.without(aliased) if data.drop_aliased else design, rows)
    if family.range(rows.y) is not None:
        checks[_NO_START] = ~jnp.isfinite(likelihood.loss(theta))

    if model.free_size:
        problem, init = size.problem(likelihood, aliased), size.start(likelihood, theta)
    elif model.firth:
        problem, init = firth.problem(likelihood, aliased, total), theta
    else:
        problem, init = scoring.problem(likelihood, aliased), theta
    end = minimize(problem, init, optimizer=optimizer, max_steps=max_steps, run=diagnose(checks).ok)

    likelihood, theta, root = _split(model, likelihood, end.x, end.point.root)
    # The last Hessian is one step of under √eps behind, which is near enough for these fits.
    if model.firth or not (family.canonical and (model.least_squares or not family.link.power)):
        root = with_derivatives(root, likelihood.information(theta, root))
    mean_square, exact = scatter(model, data, likelihood, theta)
    fitting = Fitting(likelihood, theta, root, aliased, total, unit, mean_square, exact)
    degenerate, fields = estimates(model, inputs, fitting)
    return Solved(
        diagnose(checks | _end_checks(likelihood, theta, end) | degenerate),
        fields,
        Constants(design.units, total, aliased, end.x, end.point.root, exact),
    )


def formula(model: Model, inputs: Inputs, constants: Constants) -> dict[str, Array]:
    """The same estimates, for their derivatives."""
    (family, rows, unit), (units, total, aliased, x, root, _) = (
        standardize(model, inputs),
        constants,
    )
    X, weights = inputs.data.X, inputs.data.row_weights() / total
    likelihood = Likelihood(family, Design(X, weights, units, units.standardize(X, weights)), rows)
    # This design never forms a tall Z, which a gradient of the coefficients does not need.
    lean = Likelihood(family, Design.in_units(X, weights, units), rows)
    if model.free_size:
        x = implicit(jax.grad(size.loss), x, root, likelihood)
    elif model.firth:
        # The solver may have done without the penalty's Hessian, which derivatives need.
        fixed = lax.stop_gradient(lean)
        whitener = with_derivatives(root, fixed.information(x, root))
        root = firth.hessian_root(fixed, x, whitener, total)[0]
        x = implicit(firth.gradient, x, root, likelihood, root, total)
    else:
        x = implicit(_gradient, x, root, lean)
    likelihood, theta, root = _split(model, likelihood, x, root)
    root = with_derivatives(root, likelihood.information(theta, root))
    noise = scatter(model, inputs.data, likelihood, theta)
    fitting = Fitting(likelihood, theta, root, aliased, total, unit, *noise)
    return estimates(model, inputs, fitting)[1]


def _gradient(theta: Array, likelihood: Likelihood) -> Array:
    return likelihood.gradient(theta)


def _split(
    model: Model, likelihood: Likelihood, x: Array, root: Array
) -> tuple[Likelihood, Array, Array]:
    """The likelihood at any estimated size, θ, and the inverse root of the Hessian in θ alone."""
    if model.free_size:
        return size.at(likelihood, x[-1]), x[:-1], root[:-1, :-1]
    return likelihood, x, root


def _number_checks(inputs: Inputs) -> dict[Fault, Array]:
    checks = {}
    if (dispersion := inputs.dispersion) is not None:
        fault = Fault(Status.INVALID_INPUT, "dispersion must be positive and finite.")
        checks[fault] = ~((dispersion > 0) & (dispersion < jnp.inf))
    if inputs.size is not None:
        fault = Fault(Status.INVALID_INPUT, "size must be positive. Omit it to estimate it.")
        checks[fault] = ~(inputs.size > 0)
    return checks


def _end_checks(likelihood: Likelihood, theta: Array, end: Solution) -> dict[Fault, Array]:
    family = likelihood.family
    checks = end.checks(family.separated, _UNFINISHED)
    if family.range(likelihood.rows.y) is not None:
        checks[_ON_THE_EDGE] = likelihood.outside(theta)
    return checks | end.checks(_FLAT)
