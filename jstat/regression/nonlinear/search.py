"""The least sum of squares, and whether it is a regular minimum.

Levenberg-Marquardt gets close. It converges only linearly unless the residuals vanish, and cannot
tell a minimum from a saddle, so the last steps are Newton's, with the observed Hessian.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.control import replace_if
from jstat.core.precision import eps, power_of_two
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.faults import not_converged
from jstat.inference.fitting.search import Minimum
from jstat.linalg.cholesky import inverse_root
from jstat.linalg.design import usable
from jstat.optim.driver import Point, Problem, Solution, minimize
from jstat.optim.linearization import Linearization, length, linearize
from jstat.regression.nonlinear.squares import Squares

_PATIENCE = 30

_IMPOSSIBLE = Fault(
    Status.INVALID_INPUT,
    "f or its first two derivatives are not finite at init, or at the solution. Check its domain. "
    "Where x can be 0, write (x / c)**h as x**h / c**h, which has derivatives there.",
)
_UNIDENTIFIED = Fault(
    Status.RANK_DEFICIENT,
    "Where the fit ended, parameter {index} has no effect on f, or only one that earlier "
    "parameters have too. Try another init, or fix or remove a parameter.",
)
_SADDLE = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The fit ended on a saddle, a maximum or a shelf of the sum of squares. Try another init.",
)
_RUNAWAY = Fault(
    Status.DEGENERATE,
    "The sum of squares has stopped falling, but not at a regular minimum. A parameter may run to "
    "infinity, two may merge, or f may have a kink or lose its derivatives, as (x / c)**h does at "
    "x = 0. Try another init, or rewrite or simplify the model.",
)
_UNFINISHED = not_converged("A parameter may run to infinity. Try another init, or more max_steps.")


class Least(NamedTuple):
    """A minimum of `Squares` whose residuals are in `unit`s, and T with T Tᵀ = (JᵀWJ)⁻¹ there."""

    minimum: Minimum
    root: Array
    unit: Array


class _Memory(NamedTuple):
    linear: Linearization
    unit: Array  # that of the residuals in the point's gradient and root
    least: Array  # the least norm of the residuals so far, to within rounding
    idle: Array  # how many evaluations have only equalled it


def search(
    squares: Squares, checks: dict[Fault, Array], optimizer: Any, max_steps: Array
) -> tuple[Least, dict[Fault, Array]]:
    """Minimize unless one of `checks` has failed, and add to them. This is not differentiable."""
    start, size = squares.start, squares.size()
    blank = Linearization.blank(start)
    first = length(jnp.sqrt(squares.shares()) * squares.terms(start)) + eps(start) * size
    problem = Problem(
        functools.partial(_examine, squares, size, None if optimizer is None else first),
        loss=lambda x: squares.shares() @ (squares.terms(x) / first) ** 2 / 2,
        information_root=lambda _, point: point.memory.linear.root * point.memory.unit,
        memory=_Memory(blank, blank.norm, blank.norm, jnp.int32(0)),
        linearization=lambda point: point.memory.linear,
    )
    if squares.limits is not None:
        problem = problem._replace(project=squares.limits.clip)
    run = diagnose(checks).ok
    end = minimize(problem, start, optimizer=optimizer, max_steps=max_steps, run=run)
    linear = end.point.memory.linear
    found = end.checks(_IMPOSSIBLE, _UNIDENTIFIED, _SADDLE, _RUNAWAY, _UNFINISHED)
    found[_UNIDENTIFIED] &= linear.aliased & ~linear.held
    found[_UNIDENTIFIED] |= _unresolved(squares, end)
    unit = power_of_two(linear.size + linear.norm)
    # The last step removes the part of the residuals that J explains.
    left = (linear.norm / unit) ** 2 * jnp.maximum(1 - jnp.sum(linear.cosines**2), 0)
    minimum = Minimum(end.x, end.point.root * (unit / end.point.memory.unit), left / 2)
    return Least(minimum, linear.root * unit, unit), checks | found


def _examine(
    squares: Squares, size: Array, first: Array | None, x: Array, previous: Point
) -> Point:
    """The point `x`, for data of this `size`.

    A poor start may be off by any factor, so the loss is the logarithm of the norm. An optimizer of
    the user's may need a quadratic, and gets the square, in units of the `first` norm.
    """
    hold = None if squares.limits is None else functools.partial(squares.limits.holds, x)
    shares = None if squares.freq_weights is None else squares.shares()
    linear = linearize(squares.terms, x, shares, size, hold)
    _, _, least, idle = previous.memory
    tight, loose = eps(x, 0.5), eps(x, 0.25)
    noise = linear.norm + tight * linear.size  # so an exact fit ends when only rounding is left

    # Bates and Watts's relative offset: the step, in the standard errors of one observation.
    grad, root = linear.slope / noise * (linear.norm / noise), linear.root * noise
    offset, singular = jnp.linalg.norm(grad @ root), jnp.any(linear.aliased & ~linear.held)
    near = (offset <= loose) & ~singular
    root, definite = replace_if(
        near, (root, jnp.array(False)), lambda at: _newton_root(squares, *at), (x, root, noise)
    )

    better = linear.norm < least - linear.rounding
    equal = jnp.abs(linear.norm - least) <= linear.rounding
    least, idle = jnp.where(better, linear.norm, least), jnp.where(better, 0, idle + equal)
    stuck = idle >= _PATIENCE
    status = jnp.select(
        [
            ~jnp.isfinite(linear.norm + jnp.sum(root)),
            singular & ((offset <= tight) | stuck),
            near & ~definite & (offset <= tight),
            stuck,
        ],
        [fault.status.value for fault in (_IMPOSSIBLE, _UNIDENTIFIED, _SADDLE, _RUNAWAY)],
    )
    error = jnp.where(definite, jnp.maximum(offset, jnp.linalg.norm(grad @ root)), jnp.inf)
    # The driver puts a step that gains nothing down to rounding. This far out, as it may be in
    # float32, the cause is a curved valley.
    error = jnp.where((error >= previous.error) & (error > 1e-3), jnp.inf, error)
    # The driver must not take rounding for a step uphill.
    norm = jnp.where(equal, least, linear.norm)
    value, unit = jnp.log(norm + jnp.finfo(x.dtype).tiny), noise
    if first is not None:
        value, unit = (norm / first) ** 2 / 2, first
        grad, root = grad * (noise / first) ** 2, root * (first / noise)
    memory = _Memory(linear, unit, least, idle)
    return Point(value, grad, root, error, status.astype(jnp.int32), memory)


def _unresolved(squares: Squares, end: Solution) -> Array:
    """Which columns of J change when the parameters move by no more than rounding leaves open.

    That marks a rate whose amplitude is 0, and a curve that fits only as a parameter runs away.
    """
    linear = end.point.memory.linear
    blur = 16 * eps(end.x) * linear.size * jax.vmap(length)(linear.root)
    suspects = (end.status == Status.OK.value) & ~(blur <= jnp.abs(end.x) / 100)

    def changed(x: Array) -> Array:
        J = usable(squares.shares(), jax.jacfwd(squares.terms)(x).T)
        ratio = jax.vmap(length)(J * jnp.sqrt(squares.shares())) / linear.columns
        return ~linear.held & ~((ratio > 0.5) & (ratio < 2))

    moved = end.x + jnp.where(suspects, blur, 0)
    return replace_if(jnp.any(suspects), jnp.zeros_like(suspects), changed, moved)


def _newton_root(squares: Squares, x: Array, root: Array, noise: Array) -> tuple[Array, Array]:
    """The root of the observed Hessian from that of JᵀWJ, and whether it is safely definite."""
    residuals = squares.terms(x) / noise
    pull = jnp.where(squares.shares() != 0, squares.shares() * residuals, 0)
    bend = jax.hessian(lambda u: pull @ (squares.terms(x + root @ u) / noise))(jnp.zeros_like(x))
    hessian = jnp.eye(len(x), dtype=x.dtype) + bend
    correction, resolved = inverse_root(hessian, eps(x, 0.125), 0)
    # A Hessian that is not finite must show in the root.
    keep = jnp.all(resolved) | ~jnp.all(jnp.isfinite(hessian))
    return jnp.where(keep, root @ correction, root), jnp.all(resolved)
