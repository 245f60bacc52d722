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
from jstat.linalg.products import gram
from jstat.optim.driver import Point, Problem, minimize
from jstat.regression.families import Family
from jstat.regression.scoring import Rows, gradient, loss

# With this many sampled rows for each coefficient, a step cuts the error by a factor of about 16.
_SAMPLE_ROWS = 1000
# With fewer coefficients, or a larger share of the rows, an exact step costs little more.
_MIN_WIDTH = 12
_MIN_STRIDE = 4
_MAX_STEPS = 20


def start(family: Family, design: Design, rows: Rows) -> tuple[Array, Array]:
    """A starting θ, and which coefficients are aliased."""
    stride = len(design.X) // (_SAMPLE_ROWS * design.width)
    if stride < _MIN_STRIDE or design.width < _MIN_WIDTH:
        return _first_step(family, design, rows)
    theta, solved = _solve_by_sample(family, design, rows, stride)
    return lax.cond(
        solved,
        lambda: (theta, jnp.zeros(design.width, bool)),
        lambda: _first_step(family, design, rows),
    )


def _first_step(family: Family, design: Design, rows: Rows) -> tuple[Array, Array]:
    """Regress the working response at the data's own means, as R does."""
    eta = family.start(rows.y)
    variance = family.variance(eta)
    working = eta + family.residual(rows.y, eta) / variance
    if rows.offset is not None:
        working -= rows.offset
    theta, _, _, found = project(design, working, variance)
    if not family.bounded:
        # Extrapolating to an outlying row can put its mean astronomically high, from where Newton's
        # method comes down one unit of η at a time. A constant is then the better start.
        weights = design.weights * variance
        level = weights @ working / jnp.sum(weights) * design.units.intercept
        constant = jnp.zeros_like(theta).at[0].set(level)
        better = loss(family, theta, design, rows) <= loss(family, constant, design, rows)
        theta = jnp.where(better, theta, constant)
    return theta, found.aliased


def _solve_by_sample(
    family: Family, design: Design, rows: Rows, stride: int
) -> tuple[Array, Array]:
    """Newton's method with the score of all rows, but the information of every `stride`-th.

    A step costs two matrix-vector products, and the exact solver is left only to confirm the
    result. If the sample misleads, as when it misses a rare dummy, this reports that it failed.
    """
    units, X, weights = design.units, design.X, design.weights
    few_X, few_weights, few_rows = jax.tree.map(lambda v: v[::stride], (X, weights, rows))
    sample = Design.in_units(few_X, few_weights / jnp.sum(few_weights), units)
    init, aliased = _first_step(family, sample, few_rows)
    unit = lax.rsqrt(weights @ family.variance(family.start(rows.y)))

    def information_root(theta: Array) -> Array:
        def block(Z: Array, weights: Array, rows: Rows) -> Array:
            return gram(Z, weights * family.variance(rows.predictor(theta @ Z, weights)))

        return inverse_root(sample.sum(block, few_rows), 0, eps(theta, 0.25))[0]

    def examine(theta: Array, previous: Point) -> Point:
        grad = gradient(family, theta, design, rows)
        root = replace_if(previous.error > 0.1, previous.root, information_root, theta)
        error = 2 * unit * jnp.linalg.norm(grad @ root)
        lost = ~(error < jnp.maximum(previous.error, eps(theta, 0.25)))
        status = jnp.where(lost, Status.DEGENERATE.value, Status.OK.value).astype(jnp.int32)
        return Point(jnp.zeros_like(error), grad, root, error, status)

    run = ~jnp.any(aliased)
    end = minimize(Problem(examine), init, optimizer=None, max_steps=_MAX_STEPS, run=run)
    return end.x, end.status == Status.OK.value
