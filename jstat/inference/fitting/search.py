"""The minimum of an objective by Newton's method, and whether it is a regular one."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.control import replace_if, stored
from jstat.core.precision import eps
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.faults import not_converged
from jstat.inference.fitting.limits import Limits
from jstat.inference.fitting.objective import Objective
from jstat.linalg.cholesky import diagonal
from jstat.optim.driver import Point, Problem, Solution, minimize
from jstat.optim.second_order import positive_root

_FLAT = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The Hessian is singular or indefinite where the gradient vanishes, so the data do not "
    "identify every parameter there, or are separated. Fix or remove a parameter, centre the "
    "covariates, or try another init.",
)
_RUNAWAY = Fault(
    Status.DEGENERATE,
    "There is no regular optimum: the fit flattens out, as with separated data or a parameter "
    "that runs to infinity. Simplify the model or get more data.",
)
_UNFINISHED = not_converged(
    "The optimum may be infinite, on a kink, or on the edge of the parameter space. Give that edge "
    "as lower or upper, try another init, or raise max_steps."
)


class Minimum(NamedTuple):
    """Where an objective is least.

    Attributes:
        x: The flat parameters.
        root: T with T Tᵀ the inverse Hessian in the free parameters, and zero in the held ones.
        value: The objective there.
    """

    x: Array
    root: Array
    value: Array

    @property
    def held(self) -> Array:
        """Which parameters are fixed, or pressed against a limit."""
        return diagonal(self.root) == 0


def search(
    objective: Objective, optimizer: Any, max_steps: Array
) -> tuple[Minimum, dict[Fault, Array]]:
    """The minimum, and the checks on it. This is not differentiable."""
    checks, start, total = objective.checks(), objective.start, objective.prepared()
    scale = objective.nobs()
    if not objective.calibrated:
        size = jnp.sum(objective.weights(1) * jnp.abs(objective.terms(start)))
        scale = jnp.where(size > 0, size, scale)

    def loss(x: Array) -> Array:
        return total(x) / scale

    problem = Problem(functools.partial(_examine, objective, loss, scale), loss)
    if objective.limits is not None:
        problem = problem._replace(project=objective.limits.clip)
    if (information := objective.information()) is not None:

        def information_root(x: Array, point: Point) -> Array:
            expected = information(x, point.root) / scale
            return point.root @ free_root(expected, diagonal(point.root) == 0)[0]

        problem = problem._replace(information_root=information_root)
    run, known = diagnose(checks).ok, objective.known_minimum() if optimizer is None else None
    skip = (
        jnp.array(False) if known is None else stored(lambda: known[2] & jnp.isfinite(total(start)))
    )
    end = minimize(problem, start, optimizer=optimizer, max_steps=max_steps, run=run & ~skip)
    impossible = Fault(
        Status.INVALID_INPUT,
        f"The {objective.loss_name} or its derivatives are not finite at init. Check that the data "
        "lie in its support, that init gives valid parameters, and that the model's own data are "
        "finite.",
    )
    unfinished = objective.unfinished() or _UNFINISHED
    checks |= end.checks(impossible, _FLAT, _RUNAWAY, unfinished)
    checks[_FLAT] |= _flat(loss, end)
    x, root = end.x, end.point.root
    if known is not None:
        checks[unfinished] &= ~skip
        x, root = jnp.where(skip, known[0], x), jnp.where(skip, known[1], root)
    return Minimum(x, root / jnp.sqrt(scale), total(x)), checks


def free_root(hessian: Array, held: Array) -> tuple[Array, Array]:
    """`positive_root` of the rows and columns that are not `held`, with zeros in the others."""
    root, definite = positive_root(_decouple(hessian, held, 1))
    return jnp.where(held, 0, root), definite


def _decouple(hessian: Array, which: Array, curvature: Array | float) -> Array:
    alone = jnp.eye(len(which), dtype=hessian.dtype) * jnp.where(which, curvature, 0)
    return jnp.where(which | which[:, None], alone, hessian)


def _examine(
    objective: Objective, loss: Callable[[Array], Array], scale: Array, x: Array, previous: Point
) -> Point:
    # In units of the last standard errors, the Hessian neither overflows nor vanishes.
    last = diagonal(previous.root)
    unit = jnp.where(last != 0, last, jnp.abs(x))
    unit = jnp.where(jnp.isfinite(unit) & (unit > 0), unit, 1)

    def slope(u: Array) -> tuple[Array, tuple[Array, Array]]:
        value, grad = jax.value_and_grad(loss)(x + u * unit)
        return grad, (value, grad)

    hessian, (value, grad) = stored(lambda: jax.jacfwd(slope, has_aux=True)(0 * x))
    hessian *= unit[:, None]

    def factor(hessian: Array) -> tuple[Array, Array, Array, Array]:
        if objective.limits is None:
            return grad, *positive_root(hessian), jnp.array(False)
        return _within(objective.limits, x, grad, hessian, unit)

    free_grad, root, definite, arriving = factor(hessian)
    noise: Array | float = 1
    if not objective.calibrated:
        meat = objective.meat(x, jnp.diag(unit * objective.nobs() / scale)) / objective.nobs()
        # Where a robust loss is straight, its slopes supply the curvature, as in reweighting.
        bent = hessian + meat / jnp.maximum(jnp.abs(value), eps(x))
        root = replace_if(~definite, root, lambda bent: factor(bent)[1], bent)
        noise = _noise(x / unit, root, hessian, meat)
    grad, root = free_grad, root * unit[:, None]
    decrement = jnp.linalg.norm(grad @ root)

    # Where the loss flattens out toward infinity, the decrement vanishes too. What tells that from
    # a minimum is that the curvature keeps changing.
    now = diagonal(root)
    drift = jnp.sum(jnp.where(now == last, 0, jnp.abs(jnp.log(now / last))))
    was_level = jnp.linalg.norm(previous.grad @ previous.root) <= eps(x, 0.5) * noise
    level = (decrement <= eps(x, 0.75) * noise) & was_level & jnp.isfinite(drift)
    level &= decrement * jnp.sqrt(objective.nobs()) <= 1e-3 * noise  # one row may say very little
    status = jnp.select(
        [
            ~jnp.isfinite(value + decrement),
            ~definite & ~arriving & (decrement <= eps(x, 0.5) * noise),
            level & ~arriving & (drift > 0.05),
        ],
        [Status.INVALID_INPUT.value, _FLAT.status.value, _RUNAWAY.status.value],
    )
    error = jnp.where(definite & ~arriving, jnp.maximum(decrement / noise, drift**2), jnp.inf)
    # A trial point with no derivatives, as a limit may be, is stepped back from.
    value = jnp.where(jnp.isfinite(decrement), value, jnp.nan)
    return Point(value, grad, root, error, status.astype(jnp.int32))


def _within(
    limits: Limits, x: Array, grad: Array, hessian: Array, unit: Array
) -> tuple[Array, Array, Array, Array]:
    """The gradient and root of a projected Newton step, after Bertsekas.

    Returns:
        Those two, whether the Hessian was definite, and whether the step runs into a limit.
    """
    room = jnp.where(grad > 0, x - limits.lower, limits.upper - x) / unit
    held = limits.holds(x, grad)
    grad = jnp.where(held, 0, grad)
    # A parameter that would reach its limit alone is sent straight there, and a little beyond so
    # that it lands exactly. Left in the joint step, it could jam the others as it creeps closer.
    push = jnp.abs(grad) * unit
    arriving = ~held & (push / room > jnp.abs(diagonal(hessian)))
    root, definite = free_root(_decouple(hessian, arriving, 0.99 * push / room), held)
    return grad, root, definite, jnp.any(arriving)


def _noise(x: Array, root: Array, hessian: Array, meat: Array) -> Array:
    """The decrement that one row alone would cause, which a likelihood makes 1.

    It carries the units of the loss. For an exact fit, the rounding of x takes its place.
    """
    spread = jnp.sqrt(jnp.abs(jnp.sum(root * (meat @ root))) / len(x))
    sizes = jnp.where(diagonal(root) == 0, 0, x * jnp.sqrt(jnp.abs(diagonal(hessian))))
    return spread + eps(x, 0.4) * jnp.linalg.norm(sizes) + jnp.finfo(x.dtype).tiny ** 0.5


def _flat(loss: Callable[[Array], Array], end: Solution) -> Array:
    """Whether the curvature at a solution is rounding error, as when a parameter cancels.

    That makes a standard error dwarf its estimate. If one does, see whether the loss really rises.
    """
    x, value = end.x, end.point.value
    rise = eps(x, 0.5) * (1 + jnp.abs(value))
    probes = jnp.sqrt(2 * rise) * end.point.root.T
    suspects = (end.status == Status.OK.value) & (diagonal(probes) > jnp.abs(x))

    def test(probes: Array) -> Array:
        rises = jax.vmap(loss)(x + jnp.concatenate([probes, -probes])).reshape(2, -1) - value
        return jnp.any(suspects & (jnp.nanmax(rises, axis=0) < 0.01 * rise))

    return replace_if(jnp.any(suspects), jnp.array(False), test, probes)
