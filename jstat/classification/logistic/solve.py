"""The fit of a multinomial logistic regression: its values, its faults and its derivatives."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.classification.logistic.likelihood import Likelihood, problem
from jstat.core.control import replace_if
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Solved
from jstat.inference.faults import not_converged
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design, Units
from jstat.linalg.factor import factor
from jstat.linalg.products import gram
from jstat.optim.driver import minimize
from jstat.optim.implicit import implicit
from jstat.regression.fit import OUT_OF_RANGE, out_of_range
from jstat.regression.labelled import Labelled

_TALL, _ROWS_PER_PARAMETER = 50_000, 50

_BAD_PENALTY = Fault(Status.INVALID_INPUT, "penalty must be finite, and 0 or more.")
_OVERFLOW = Fault(
    Status.INVALID_INPUT,
    "The penalty is too large beside column {index} of X for this dtype. Rescale X.",
)
_TOO_FEW_ROWS = Fault(
    Status.RANK_DEFICIENT,
    "There are fewer rows than columns, counting freq_weights and the intercept. Give a positive "
    "penalty, or remove columns.",
)
_ALIASED = Fault(
    Status.RANK_DEFICIENT,
    "column {index} of X is constant or a linear combination of earlier columns, to within "
    "rounding. Remove it, or give a positive penalty. If X has its own column of ones, pass "
    "intercept=False.",
)
_SINGULAR = Fault(
    Status.RANK_DEFICIENT,
    "The columns of X are so nearly collinear that rounding hides the maximum. Raise the penalty, "
    "remove columns, or use float64.",
)
_SEPARATED = Fault(
    Status.SEPARATED,
    "The likelihood has no maximum: a plane separates some classes from others, though rows may "
    "lie on it, so some coefficients are infinite. Give a positive penalty, or remove columns.",
)
_UNFINISHED = not_converged(
    "The classes may be nearly separated, or the columns too nearly collinear for this dtype. "
    "Raise the penalty or max_steps, or use float64."
)


class Terms(Record):
    """The arguments of a fit. Only one with no `penalty` has standard errors."""

    data: Labelled
    penalty: Any
    intercept: bool = static()


class Constants(NamedTuple):
    """What the solver found. `root` is the inverse root of the Hessian at `x`."""

    classes: Array
    units: Units
    total: Array
    x: Array
    root: Array


def solve(optimizer: Any, terms: Terms, max_steps: Array) -> Solved:
    """Check the data, and maximize the likelihood from the fit that has no slopes."""
    data, first = terms.data, int(terms.intercept)
    classes, total = data.classes(), jnp.sum(data.counts())
    layout = {"intercept": terms.intercept, "has_absent_rows": data.freq_weights is not None}
    design = Design.of(data.X, data.counts() / total, **layout)
    likelihood = _likelihood(terms, design, classes, total)

    checks, penalized = data.checks(classes, jnp.isnan(design.units.scale)), jnp.array(False)
    if terms.penalty is not None:
        penalized = terms.penalty > 0
        checks[_BAD_PENALTY] = ~((terms.penalty >= 0) & (terms.penalty < jnp.inf))
        checks[_OVERFLOW] = ~jnp.isfinite(likelihood.strength[first:])
    aliased = replace_if(~penalized, jnp.zeros(design.width, bool), _aliased, design)
    checks[_TOO_FEW_ROWS] = ~penalized & (total < design.width)
    checks[_ALIASED] = aliased[first:]

    sizes, run = data.sizes(classes), diagnose(checks).ok
    init = jnp.where(jnp.arange(design.width) < first, jnp.log(sizes[1:, None] / sizes[0]), 0)
    end = minimize(
        problem(likelihood, penalized),
        _start(likelihood, penalized, init.ravel(), run),
        optimizer=optimizer,
        max_steps=max_steps,
        run=run,
    )
    # The last Hessian is one step of under √eps behind, which is near enough.
    fields = _fields(terms, likelihood, total, end.x, end.point.root)
    lost = out_of_range(fields["params"], design.units.scales, jnp.ones_like(total))
    checks |= end.checks(_SEPARATED, _SINGULAR, _UNFINISHED) | {OUT_OF_RANGE: lost.any(axis=0)}
    constants = Constants(classes, design.units, total, end.x, end.point.root)
    return Solved(diagnose(checks), fields, constants)


def formula(terms: Terms, constants: Constants) -> dict[str, Array]:
    """The same estimates, for their derivatives."""
    classes, units, total, x, root = constants
    X, weights = terms.data.X, terms.data.counts() / total
    design = Design(X, weights, units, units.standardize(X, weights))
    likelihood = _likelihood(terms, design, classes, total)
    x = implicit(_gradient, x, root, likelihood)
    if terms.penalty is None:
        root = with_derivatives(root, likelihood.hessian(x, root))
    return _fields(terms, likelihood, total, x, root)


def _aliased(design: Design) -> Array:
    return factor(design, design.sum(gram), lambda _, weights: weights).aliased


def _start(likelihood: Likelihood, penalized: Array, init: Array, run: Array) -> Array:
    """`init`, or for tall data the fit to a few of the rows, if that is better on all."""
    design, n = likelihood.design, len(likelihood.codes)
    rows = max(_ROWS_PER_PARAMETER * len(init), n // 16)
    if n < max(8 * rows, _TALL):
        return init
    # An even stride could fall in step with the order of the classes.
    index = (np.arange(rows) * 0.618033988749895 % 1 * n).astype(int)
    weights = design.weights[index]
    few = Design.in_units(design.X[index], weights / jnp.sum(weights), design.units)
    part = dataclasses.replace(likelihood, design=few, codes=likelihood.codes[index])
    end = minimize(problem(part, penalized), init, optimizer=None, max_steps=15, run=run)
    better = (end.status == Status.OK.value) & (likelihood.loss(end.x) < likelihood.loss(init))
    return jnp.where(better, end.x, init)


def _gradient(x: Array, likelihood: Likelihood) -> Array:
    return likelihood.gradient(x)


def _likelihood(terms: Terms, design: Design, classes: Array, total: Array) -> Likelihood:
    scale, penalty = design.units.scale, 0 if terms.penalty is None else terms.penalty
    strength = jnp.pad(penalty * scale / total * scale, (int(terms.intercept), 0))
    return Likelihood(design, terms.data.codes(classes), strength, terms.data.count)


def _fields(
    terms: Terms, likelihood: Likelihood, total: Array, x: Array, root: Array
) -> dict[str, Array]:
    units, theta = likelihood.design.units, x.reshape(likelihood.count - 1, -1)
    fields = {
        "params": units.restore(theta),
        "center": units.center,
        "levels": theta[:, 0] * terms.intercept,
        "loglik": -total * likelihood.misfit(x),
    }
    if terms.penalty is not None:
        return fields | {"penalty": terms.penalty}
    root = units.uncenter(root.T.reshape(-1, *theta.shape)).reshape(root.shape).T
    stderr, cov = covariance(root, jnp.tile(units.scales, len(theta)) * lax.rsqrt(total))
    return fields | {"stderr": stderr.reshape(theta.shape), "cov": cov}
