"""A support vector machine for each pair of classes: values, faults and derivatives."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.batch.chunks import chunked_under_vmap
from jstat.classification.margin.derivative import moving
from jstat.classification.margin.search import Machine, Task, search
from jstat.classification.margin.space import Space
from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved
from jstat.kernels import NON_FINITE, Kernel, Linear
from jstat.linalg.design import Units
from jstat.regression.labelled import Labelled

_BAD_C = Fault(Status.INVALID_INPUT, "C must be positive. Infinity asks for a hard margin.")
_BAD_TOLERANCE = Fault(Status.INVALID_INPUT, "tolerance must be 0 or more, and below 1.")
_INSEPARABLE = Fault(
    Status.DEGENERATE,
    "The classes are not separable, or only by a margin that rounding hides, so there is no hard "
    "margin. Give a finite C, or a more flexible kernel.",
)
_ROUGH = Fault(
    Status.NOT_CONVERGED,
    "Rounding swamps the margin. Scale the columns of X, lower C, or use float64.",
)
_UNFINISHED = Fault(
    Status.NOT_CONVERGED,
    "The KKT conditions were not met. Use float64, lower C, scale the columns of X or remove "
    "outliers. With a kernel, check that it is positive semi-definite, or raise working_set or "
    "max_steps.",
)


class Terms(Record):
    """All that a machine can be differentiated in."""

    data: Labelled
    kernel: Kernel
    C: Array


class Constants(NamedTuple):
    """What the solver found, with a machine and its bounds for each pair."""

    classes: Array
    units: Units | None
    machines: Machine
    bounds: Array


def solve(slots: int, terms: Terms, tolerance: Array, max_steps: Array) -> Solved:
    """Check the data, and fit the machines."""
    data, C, classes = terms.data, terms.C, terms.data.classes()
    units = Space.measure(data) if isinstance(terms.kernel, Linear) else None
    space, counts = Space.of(data, terms.kernel, units), data.counts()
    lengths = space.lengths()
    size = jnp.exp(2 * jnp.mean(jnp.log(jnp.where(lengths == 0, 1, lengths))))
    checks = data.checks(classes) | terms.kernel.checks()
    checks |= {_BAD_C: ~(C > 0), _BAD_TOLERANCE: ~((tolerance >= 0) & (tolerance < 1))}
    checks[NON_FINITE] = ~jnp.isfinite(size)
    run = diagnose(checks).ok
    # A hard margin is a soft one with a C that no resolvable solution reaches.
    ceiling = jnp.where(
        jnp.inf == C, eps(C, -0.8 if space.kernel is None else -0.6) / size, jnp.inf
    )

    def one(space: Space, y: Array, limits: Array, shared: Any) -> tuple[Machine, Array]:
        *numbers, max_steps, run = shared
        bounds = jnp.stack([jnp.minimum(y, 0), jnp.maximum(y, 0)]) * limits
        return search(space, Task(y, bounds, *numbers), slots, max_steps, run), bounds

    signs, limits = (
        _signs(data, classes),
        jnp.where(counts > 0, jnp.minimum(C * counts, ceiling), 0),
    )
    shared = ceiling, lengths, tolerance, max_steps, run
    if len(signs) == 1:
        machines, bounds = jax.tree.map(lambda v: v[None], one(space, signs[0], limits, shared))
    else:
        each = jax.vmap(chunked_under_vmap(one), (None, 0, None, None))
        machines, bounds = each(space, signs, limits, shared)
    checks[NON_FINITE] |= run & jnp.any(jnp.isnan(machines.residuals) & (counts != 0))
    checks[_INSEPARABLE] = jnp.any(jnp.sum(jnp.abs(machines.a), axis=1) >= ceiling)
    checks[_ROUGH] = jnp.any(machines.allowed > jnp.maximum(tolerance, eps(C, 0.3)))
    checks[_UNFINISHED] = ~jnp.all(machines.violation <= machines.allowed)

    def fields(y: Array, machine: Machine) -> dict[str, Any]:
        a, theta = machine.a, machine.theta
        curved = (
            0
            if space.kernel is None
            else a @ jnp.where(a == 0, 0, y - machine.residuals - theta[0])
        )
        return _fields(space, y, a, theta, curved) | {"violation": machine.violation}

    found = jax.vmap(fields)(signs, machines) | _kept(terms, space)
    return Solved(diagnose(checks), found, Constants(classes, units, machines, bounds))


def formula(slots: int, terms: Terms, constants: Constants) -> dict[str, Any]:
    """The same estimates, for their derivatives, which keep each row at its bound or free."""
    space, signs = (
        Space.of(terms.data, terms.kernel, constants.units),
        _signs(terms.data, constants.classes),
    )
    limits = jnp.where(jnp.inf == terms.C, 0, terms.C) * terms.data.counts()

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def one(found: tuple[Array, Machine, Array]) -> dict[str, Any]:
        y = found[0]
        a, theta = moving(space, limits, slots, *found)
        curved = 0 if space.kernel is None else a @ space.expansion(None, a)
        return _fields(space, y, a, theta, curved) | {"violation": jnp.zeros_like(y[0])}

    found = signs, constants.machines, constants.bounds
    if len(signs) == 1:
        each = jax.tree.map(lambda v: v[None], one(jax.tree.map(lambda v: v[0], found)))
    else:
        each = lax.map(one, found)
    return each | _kept(terms, space)


def _signs(data: Labelled, classes: Array) -> Array:
    """y for each pair, which is +1 in its later class, `(pairs, n)`."""
    members, (earlier, later) = (
        data.members(classes).astype(data.X.dtype),
        np.triu_indices(data.count, 1),
    )
    return members[later] - members[earlier]


def _fields(space: Space, y: Array, a: Array, theta: Array, curved: Any) -> dict[str, Any]:
    """One machine's fields, where `curved` is aᵀKa."""
    square = curved + space.J @ theta**2
    margin = jnp.where(square > 0, lax.rsqrt(jnp.where(square > 0, square, 1)), jnp.inf)
    return space.model(a, theta) | {
        "dual_coef": a,
        "margin": margin,
        "objective": a @ y - square / 2,
    }


def _kept(terms: Terms, space: Space) -> dict[str, Any]:
    return {"kernel": terms.kernel, "rows": space.X if space.units is None else None}
