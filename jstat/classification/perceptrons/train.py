"""The passes of a perceptron over its rows, their faults and their derivatives."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.record import Record, static
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved
from jstat.optim import perceptron_rule
from jstat.optim.perceptron_rule import shortfall
from jstat.regression.labelled import Labelled

_BAD_RATE = Fault(Status.INVALID_INPUT, "learning_rate must be positive and finite.")
_BAD_MARGIN = Fault(Status.INVALID_INPUT, "margin must be finite, and 0 or more.")
_OVERFLOW = Fault(Status.INVALID_INPUT, "The scores overflow this dtype. Rescale X.")
_UNFINISHED = Fault(
    Status.NOT_CONVERGED,
    "Some rows were still wrong after max_steps passes. If no plane separates the classes, that "
    'will always be so: use svm or multinomial, or pass unfinished="keep". If one does, centre '
    "and scale X, or raise max_steps.",
)


class Terms(Record):
    """The arguments of a perceptron. `keep` is whether an unfinished one is an answer."""

    data: Labelled
    learning_rate: Array
    margin: Array
    online: bool = static()
    keep: bool = static()


class _Run(NamedTuple):
    """Each row has been added `whole` times its weight, and `part` more."""

    params: Array
    whole: Array
    part: Array
    updates: Array
    passes: Array
    moving: Array


def _rows_and_signs(data: Labelled, classes: Array) -> tuple[Array, Array]:
    return jnp.pad(data.cleaned(), ((0, 0), (1, 0)), constant_values=1), data.signs(classes)


def solve(terms: Terms, max_steps: Array) -> Solved:
    """Train a function for each class, or one for two."""
    classes, rate, margin = terms.data.classes(), terms.learning_rate, terms.margin
    rows, signs = _rows_and_signs(terms.data, classes)
    checks = terms.data.checks(classes) | {
        _BAD_RATE: ~((rate > 0) & (rate < jnp.inf)),
        _BAD_MARGIN: ~((margin >= 0) & (margin < jnp.inf)),
    }
    limit = jnp.where(diagnose(checks).ok, max_steps, 0)
    runs = jax.vmap(lambda y: _train(terms, rows, y, limit))(signs)
    checks[_OVERFLOW] = ~jnp.all(jnp.isfinite(runs.params @ rows.T))
    checks[_UNFINISHED] = jnp.any(runs.moving) & (not terms.keep)
    fields = _fields(runs.params, _dual(terms, runs, signs))
    return Solved(diagnose(checks), fields, (classes, runs))


def formula(terms: Terms, constants: tuple[Array, _Run]) -> dict[str, Array]:
    """The coefficients as a sum of the rows that were added, for their derivatives."""
    classes, runs = constants
    rows, signs = _rows_and_signs(terms.data, classes)
    dual = _dual(terms, runs, signs)
    return _fields(dual @ rows, dual)


def _dual(terms: Terms, runs: _Run, signs: Array) -> Array:
    return terms.learning_rate * signs * (runs.whole * terms.data.counts() + runs.part)


def _fields(params: Array, dual: Array) -> dict[str, Array]:
    return {"intercept": params[:, 0], "coef": params[:, 1:], "dual_coef": dual}


def _train(terms: Terms, rows: Array, signs: Array, limit: Array) -> _Run:
    rule = perceptron_rule.perceptron(terms.learning_rate, terms.margin)
    weights = terms.data.counts()

    def visit(params: Array, seen: tuple[Array, ...]) -> tuple[Array, Array]:
        """The new parameters, and how many copies of each row would have been added."""
        rows, signs, weights = seen
        Z = signs[..., None] * rows
        gap, copies = shortfall(Z, params, terms.margin), jnp.full_like(weights, jnp.inf)
        if terms.online and terms.data.freq_weights is not None:  # they stop once the row is right
            copies = jnp.floor(gap / (terms.learning_rate * jnp.sum(Z**2))) + 1
        step, _ = rule.update(Z, rule.init(params), params, weights=jnp.minimum(weights, copies))
        return params + step, jnp.where(gap < 0, 0, copies)

    def sweep(run: _Run) -> _Run:
        seen = (rows, signs, weights)
        params, copies = (
            lax.scan(visit, run.params, seen) if terms.online else visit(run.params, seen)
        )
        added = jnp.ceil(jnp.minimum(weights, copies))
        moving, whole = jnp.any(added > 0), copies > weights
        return _Run(
            params,
            whole=run.whole + whole,
            part=run.part + jnp.where(whole, 0, copies),
            updates=run.updates + (jnp.sum(added, dtype=int) if terms.online else moving),
            passes=run.passes + moving,
            moving=moving,
        )

    none, zero = jnp.zeros_like(weights), jnp.zeros((), int)
    start = _Run(jnp.zeros_like(rows[0]), none, none, zero, zero, jnp.array(True))
    end = lax.while_loop(lambda run: run.moving & (run.passes < limit), sweep, start)
    right = shortfall(signs[:, None] * rows, end.params, terms.margin) < 0
    return end._replace(moving=end.moving & jnp.any((weights != 0) & ~right))
