"""From the data and the options to a cost in standard units, and the weights to start from."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.inference.faults import row_checks
from jstat.linalg.design import substituted, usable
from jstat.neural.network import Layers, Network
from jstat.neural.pilot import default_penalty
from jstat.neural.plan import Plan
from jstat.neural.scaling import Scaling
from jstat.optim.training import Cost
from jstat.regression.labelled import Labelled
from jstat.special.elementary import softplus

_BAD_PENALTY = Fault(Status.INVALID_INPUT, "penalty and l1_penalty must be finite, and 0 or more.")
_BAD_MASK = Fault(
    Status.INVALID_INPUT, "mask must hold booleans, and be True for centres and lengths."
)
_BAD_SPLIT = Fault(
    Status.INVALID_INPUT,
    "held_out must leave rows on both sides, and every class among the training rows. Give a "
    "fraction between 0 and 1 that does, or a boolean for each row.",
)


class Responses(Record):
    """The data of a regression. `y` is `(n,)` or `(n, m)`."""

    X: Array
    y: Array
    freq_weights: Array | None

    def counts(self) -> Array:
        return (
            jnp.ones(len(self.X), self.X.dtype) if self.freq_weights is None else self.freq_weights
        )


class Losses(Record):
    """Each row's ½‖y − f‖², or its cross-entropy, where y marks the class."""

    network: Network
    labelled: bool = static()

    def __call__(self, layers: Layers, X: Array, y: Array) -> Array:
        f = self.network.forward(layers, X)
        if not self.labelled:
            return jnp.sum((y - f).reshape(len(y), -1) ** 2, axis=1) / 2
        if f.ndim == 1:
            return softplus((1 - 2 * y) * f)
        f = f.T - jax.lax.stop_gradient(jnp.max(f.T, axis=0))  # rows last, so that they vectorize
        return jnp.log(jnp.sum(jnp.exp(f), axis=0)) - jnp.sum(y.T * f, axis=0)


class Problem(NamedTuple):
    """A cost per training row, of which there are `total`. `held_out` has the others' shares."""

    cost: Cost
    start: Layers
    inputs: Scaling
    outputs: Scaling
    total: Array
    penalty: Array
    held_out: Array | None
    checks: dict[Fault, Array]


def pose(data: Responses | Labelled, plan: Plan, classes: Array | None) -> Problem:
    """Split the rows, standardize them by those that train, and find the first weights."""
    network, labelled = plan.network, classes is not None
    X, y, checks = _rows(data, classes)
    counts, held_out = data.counts(), None
    if plan.held_out is not None:
        held = plan.held_out if plan.held_out.ndim else _drawn(plan, len(X))
        counts, held_out = jnp.where(held, 0, counts), jnp.where(held, counts, 0)
        sides = [jnp.sum(counts), jnp.sum(held_out)]
        sides += [counts @ y, counts @ (1 - y)] if labelled else []
        checks[_BAD_SPLIT] = ~jnp.all(jnp.hstack(sides) > 0)
        held_out /= sides[1]
    inputs = Scaling.of(X, counts) if plan.standardize else Scaling.none(X)
    outputs = Scaling.of(y, counts) if plan.standardize and not labelled else Scaling.none(y)
    rows = inputs.apply(X), outputs.apply(y)
    if data.freq_weights is not None:  # what was ordinary in the data's units may not be in these
        rows = usable(data.freq_weights, rows[0].T).T, usable(data.freq_weights, rows[1].T).T

    def spread(amount: Any) -> Any:
        if amount is None:
            return None
        return network.by_role(lambda role: amount / count * (role in plan.penalized))

    penalty = default_penalty(X, rows[1], counts) if plan.penalty is None else plan.penalty
    count, amounts = jnp.sum(counts), (penalty, plan.l1_penalty)
    l2, l1 = map(spread, amounts)
    cost = Cost(Losses(network, labelled), rows, counts / count, l2, l1, plan.mask)
    checks[_BAD_PENALTY] = _any(lambda v: ~((v >= 0) & (v < jnp.inf)), amounts)
    if plan.mask is not None:
        fixed = network.by_role(lambda role: role == "shape")
        checks[_BAD_MASK] = _any(lambda v, fixed: (v != 1) & ((v != 0) | fixed), plan.mask, fixed)
    if plan.init is None:
        shapes = network.shapes(X.shape[1], y.shape[1:])
        start, faults = network.start(part_of(plan.key, "start"), cost, shapes, inputs)
    else:
        start, faults = network.rescaled(plan.init, inputs.inverse(), outputs.inverse()), {}
    start, checks = cost.masked(start), checks | faults
    return Problem(cost, start, inputs, outputs, count, penalty, held_out, checks)


def part_of(key: Array, use: str) -> Array:
    """The key for one use, which leaves the other uses' draws alone."""
    return jax.random.fold_in(key, ("start", "split", "batches").index(use))


def _rows(data: Responses | Labelled, classes: Any) -> tuple[Array, Array, dict[Fault, Array]]:
    if isinstance(data, Labelled):
        y = data.members(classes).astype(data.X.dtype)
        return data.cleaned(), y[1] if data.count == 2 else y.T, data.checks(classes)
    rows = data.X, data.y
    X, y = rows if data.freq_weights is None else substituted(data.freq_weights, *rows)
    return X, y, row_checks(data.freq_weights, X=data.X, y=data.y)


def _drawn(plan: Plan, n: int) -> Array:
    places = jax.random.permutation(part_of(plan.key, "split"), jnp.arange(n, dtype=jnp.int32))
    return places < jnp.round(n * jnp.asarray(plan.held_out))


def _any(flags: Any, *trees: Any) -> Array:
    found = jax.tree.leaves(jax.tree.map(lambda *v: jnp.any(flags(*v)), *trees))
    return jnp.any(jnp.stack(found))
