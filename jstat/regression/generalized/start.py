"""Starting values for a generalized linear model."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.core.status import Status
from jstat.linalg.cholesky import inverse_root
from jstat.linalg.design import Design
from jstat.linalg.least_squares import project
from jstat.optim.driver import Point, Problem, minimize
from jstat.regression.generalized.scoring import Likelihood

# With this many sampled rows for each coefficient, a step cuts the error by a factor of about 16.
_SAMPLE_ROWS = 1000
# With fewer coefficients, or a larger share of the rows, an exact step costs little more.
_MIN_WIDTH = 12
_MIN_STRIDE = 4
_MAX_STEPS = 20


def start(likelihood: Likelihood) -> tuple[Array, Array]:
    """A starting θ, and which coefficients are aliased."""
    family, design = likelihood.family, likelihood.design
    stride = len(design.X) // (_SAMPLE_ROWS * design.width)
    unguarded = family.convex and family.range(likelihood.rows.y) is None
    if stride < _MIN_STRIDE or design.width < _MIN_WIDTH or not unguarded:
        return _first_step(likelihood)
    theta, solved = _solve_by_sample(likelihood, stride)
    return lax.cond(
        solved, lambda: (theta, jnp.zeros(design.width, bool)), lambda: _first_step(likelihood)
    )


def _first_step(likelihood: Likelihood) -> tuple[Array, Array]:
    """Regress the working response at the data's own means, as R does."""
    family, design, (y, offset) = likelihood.family, likelihood.design, likelihood.rows
    eta = family.start(y)
    weight, shift = family.weight(eta), 0 if offset is None else offset
    working = eta - family.slope(y, eta) / weight - shift
    if family.range(y) is None:
        theta, _, _, found = project(design, working, weight)
        aliased = found.aliased
    else:
        theta, aliased = _valid_step(likelihood, working, weight)
    if family.link.name in ("logit", "probit"):
        return theta, aliased
    # Extrapolating to an outlying row can put its mean astronomically high, from where Newton's
    # method comes down one unit of η at a time. A constant is then the better start.
    level = family.start(family.level) - jnp.sum(design.weights * shift)
    constant = jnp.zeros_like(theta).at[0].set(level * design.units.intercept)
    loss = likelihood.loss(theta)
    return jnp.where(jnp.isnan(loss) | (loss > likelihood.loss(constant)), constant, theta), aliased


def _valid_step(likelihood: Likelihood, working: Array, weight: Array) -> tuple[Array, Array]:
    """The regression, repeated with more weight on the rows whose means it makes impossible."""
    family, design, (y, offset) = likelihood.family, likelihood.design, likelihood.rows
    shift = 0 if offset is None else offset

    def again(state: tuple[Array, ...]) -> tuple[Array, ...]:
        working, weight, _, aliased, count, _ = state
        theta, _, _, found = project(design, working, weight)
        invalid = jnp.isinf(family.terms(y, design.times(theta) + shift).loss)
        invalid &= design.weights != 0
        return (
            jnp.where(invalid, family.start(y) - shift, working),
            jnp.where(invalid, 4 * weight, weight),
            theta,
            jnp.where(count == 0, found.aliased, aliased),
            count + 1,
            jnp.any(invalid) & (count < 2 * _MAX_STEPS),
        )

    blank = jnp.zeros(design.width, y.dtype)
    first: tuple[Array, ...] = working, weight, blank, blank != 0, jnp.int32(0), jnp.array(True)
    _, _, theta, aliased, _, _ = lax.while_loop(lambda state: state[-1], again, first)
    return theta, aliased


def _solve_by_sample(likelihood: Likelihood, stride: int) -> tuple[Array, Array]:
    """Newton's method with the score of all rows, but the information of every `stride`-th.

    A step costs two matrix-vector products, and the exact solver is left only to confirm the
    result. If the sample misleads, as when it misses a rare dummy, this reports that it failed.
    """
    family, design, rows = likelihood.family, likelihood.design, likelihood.rows
    X, weights, rows = jax.tree.map(lambda v: v[::stride], (design.X, design.weights, rows))
    sample = Likelihood(family, Design.in_units(X, weights / jnp.sum(weights), design.units), rows)
    init, aliased = _first_step(sample)
    unit = lax.rsqrt(likelihood.typical_weight())

    def sample_root(theta: Array) -> Array:
        return inverse_root(sample.hessian(theta, None), 0, eps(theta, 0.25))[0]

    def examine(theta: Array, previous: Point) -> Point:
        grad = likelihood.gradient(theta)
        root = replace_if(previous.error > 0.1, previous.root, sample_root, theta)
        error = 2 * unit * jnp.linalg.norm(grad @ root)
        lost = ~(error < jnp.maximum(previous.error, eps(theta, 0.25)))
        status = jnp.where(lost, Status.DEGENERATE.value, Status.OK.value).astype(jnp.int32)
        return Point(jnp.zeros_like(error), grad, root, error, status)

    run = ~jnp.any(aliased)
    end = minimize(Problem(examine), init, optimizer=None, max_steps=_MAX_STEPS, run=run)
    return end.x, end.status == Status.OK.value
