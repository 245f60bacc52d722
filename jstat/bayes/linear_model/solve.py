"""The posterior of a linear model: its values, its faults and its derivatives.

With θ = mean + root · u it is a small least-squares problem in u. That is factored once, and all
that is differentiated is stated in the factor's basis, where it is well conditioned.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.bayes.linear_model.root import stacked_root
from jstat.bayes.linear_model.rows import Rows, Squares
from jstat.bayes.linear_model.variances import Choice, Rotated, choose
from jstat.bayes.prior import Prior, Standard
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import Factored, covariance
from jstat.inference.estimate import Solved, estimate
from jstat.linalg.cholesky import diagonal, with_derivatives
from jstat.optim.implicit import implicit

# The first step's rounding error grows as the prior's variance over the noise's. Each cuts it.
_STEPS = 5

_UNDETERMINED = Fault(
    Status.RANK_DEFICIENT,
    "column {index} of X is constant or a linear combination of earlier columns, and its prior is "
    "flat, or too vague to count beside the data's rounding. Remove it, or narrow the prior.",
)
_FAILED_PRIOR = Fault(Status.NON_FINITE, "prior had failed. jstat.check(prior) gives the cause.")
_OUT_OF_RANGE = Fault(
    Status.INVALID_INPUT,
    "The posterior is out of this dtype's range. Rescale X or y, or use float64.",
)


class Earlier(NamedTuple):
    """A posterior that serves as the prior."""

    params: Array
    factors: Factored


class Model(Record):
    """The rows, the prior, whether that leaves the intercept flat, and which variances to fit."""

    rows: Rows
    prior: Prior | Earlier
    flat_intercept: bool = static()
    free: tuple[bool, bool] = static()

    def standard(self, center: Array) -> Standard:
        """The prior of the coefficients of the data less their `center`."""
        data, prior = self.rows.data, self.prior
        origin: Any = 0
        if isinstance(prior, Earlier):
            found = Standard.proper(prior.params, prior.factors.root)
            origin = prior.factors.center
        else:
            found = prior.standard(data.X.shape[1] + data.intercept - self.flat_intercept)
        if self.flat_intercept:
            return found.with_flat_first()
        if not data.intercept:
            return found
        shift = jnp.pad(center[:-1], (1, 0))
        return found._replace(
            mean=found.mean.at[0].add(shift @ found.mean - center[-1]),
            root=found.root.at[0].add((shift - origin) @ found.root),
        )


class _Constants(NamedTuple):
    """The factor of the rows, the variances, and the root and solution of the problem in u."""

    frame: Any
    choice: Choice | None
    root: Array
    u: Array


class _Problem(NamedTuple):
    """Minimize rᵀ · metric · r + uᵀ · precision · u, where r = A u − b."""

    squares: Squares
    prior: Standard
    A: Array
    b: Array


def posterior(model: Model) -> tuple[Any, dict[str, Any]]:
    """The diagnosis, and the fields of the result."""
    diagnosis, fields, constants = estimate(_solve, _formula, model)
    vanishing = jnp.array(False) if constants.choice is None else constants.choice.vanishing
    return diagnosis, fields | {"at_bound": jnp.any(vanishing) & diagnosis.ok}


def _problem(model: Model, frame: Any, choice: Choice | None = None) -> _Problem:
    squares = Squares.of(model.rows, frame)
    prior, matrix = model.standard(squares.center), squares.matrix
    if choice is not None:
        noise, spread = jnp.exp(choice.logs / 2)
        spread = jnp.where(prior.flat, 1, jnp.where(choice.vanishing[1], 0, spread))
        prior, matrix = prior._replace(root=prior.root * spread), matrix / noise
        squares = squares._replace(
            log_det=squares.log_det + model.rows.data.nobs() * choice.logs[0]
        )
    X, y = matrix[:, :-1], matrix[:, -1]
    return _Problem(squares, prior, X @ prior.root, y - X @ prior.mean)


def _solve(model: Model) -> Solved:
    (frame, checks), data, choice = model.rows.prepare(), model.rows.data, None
    if isinstance(model.prior, Earlier):
        checks[_FAILED_PRIOR] = ~jnp.all(jnp.isfinite(model.prior.params))
    else:
        checks |= model.prior.checks()
    searched: dict[Fault, Array] = {}
    if any(model.free):
        squares, prior, A, b = _problem(model, frame)
        any_flat = isinstance(model.prior, Prior) and model.prior.precision is not None
        leading = len(prior.flat) if any_flat else int(model.flat_intercept)
        white = squares.whiten(jnp.column_stack([A, b]))
        rotated = Rotated.of(white[:, :-1], white[:, -1], prior.flat, leading)
        choice, searched = choose(rotated, data.nobs() - jnp.sum(prior.flat), model.free)
    problem = _problem(model, frame, choice)
    root, aliased = stacked_root(problem.squares.whiten(problem.A), problem.prior.precision)
    u = lax.fori_loop(0, _STEPS, lambda _, u: _step(problem, root, u), jnp.zeros_like(root[0]))
    fields = _fields(model, problem, choice, root, u)
    checks |= searched | {_UNDETERMINED: aliased[int(data.intercept) :]}
    checks[_OUT_OF_RANGE] = ~jnp.isfinite(fields["log_evidence"] + jnp.sum(0 * fields["params"]))
    return Solved(diagnose(checks), fields, _Constants(frame, choice, root, u))


def _formula(model: Model, constants: _Constants) -> dict[str, Any]:
    if (choice := constants.choice) is not None:
        logs = implicit(_slopes, choice.logs, choice.root, model, constants)
        constants = constants._replace(choice=choice._replace(logs=logs))
    problem, root, u = _follow(model, constants)
    return _fields(model, problem, constants.choice, root, u)


def _follow(model: Model, constants: _Constants) -> tuple[_Problem, Array, Array]:
    """The problem, its root and its solution, as smooth functions."""
    frame, choice, root, u = lax.stop_gradient(constants)
    problem = _problem(model, frame, None if choice is None else constants.choice)
    B = problem.A @ root
    root = with_derivatives(
        root, B.T @ problem.squares.weigh(B) + root.T @ problem.prior.precision @ root
    )
    return problem, root, _step(problem, root, u)


def _step(problem: _Problem, root: Array, u: Array) -> Array:
    """Newton's step from u. It ends at the solution, but for rounding error."""
    squares, prior, A, b = problem
    return u + root @ (squares.weigh(b - A @ u) @ (A @ root) - u @ prior.precision @ root)


def _sums(problem: _Problem, root: Array, u: Array) -> tuple[Array, Array, Array]:
    """The two terms of the problem at u, and the effective number of parameters."""
    squares, prior, A, b = problem
    residuals, B = A @ u - b, A @ root
    misfit = residuals @ squares.weigh(residuals)
    return misfit, u @ prior.precision @ u, jnp.sum(B * squares.weigh(B))


def _slopes(logs: Array, model: Model, constants: _Constants) -> Array:
    """The gradient of minus the log evidence in log σ² and log τ²."""
    assert constants.choice is not None
    moved = constants._replace(choice=constants.choice._replace(logs=logs))
    problem, root, u = _follow(model, moved)
    misfit, size, edf = _sums(problem, root, u)
    flats = jnp.sum(problem.prior.flat).astype(edf.dtype)
    return jnp.stack([model.rows.data.nobs() - edf - misfit, edf - flats - size]) / 2


def _fields(
    model: Model, problem: _Problem, choice: Choice | None, root: Array, u: Array
) -> dict[str, Any]:
    (squares, prior, _, _), data = problem, model.rows.data
    misfit, size, edf = _sums(problem, root, u)
    df = data.nobs() - jnp.sum(prior.flat).astype(edf.dtype)
    deviance = df * math.log(2 * math.pi) + squares.log_det + misfit + size
    params, factors = prior.mean + prior.root @ u, Factored(prior.root @ root, None, None)
    uncentred = factors.root
    if data.intercept:
        factors = Factored(factors.root, None, jnp.pad(squares.center[:-1], (1, 0)))
        uncentred = uncentred.at[0].add(-squares.center[:-1] @ uncentred[1:])
        params = params.at[0].add(squares.center[-1] - params[1:] @ squares.center[:-1])
    stderr, cov = covariance(uncentred)
    noise, spread = model.rows.noise, None
    if choice is not None:
        found = jnp.where(choice.vanishing, 0, jnp.exp(choice.logs))
        noise, spread = found[0] if model.free[0] else noise, found[1] if model.free[1] else None
    return {
        "params": params,
        "stderr": stderr,
        "cov": cov,
        "factors": factors,
        "log_evidence": jnp.sum(jnp.log(diagonal(root))) - deviance / 2,
        "edf": edf,
        "noise": None if noise is None or noise.ndim else noise,
        "prior_variance": spread,
    }
