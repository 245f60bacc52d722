"""Ways to average over a law of the user's own, which may have only a `log_prob`."""

import abc
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.batch.replicates import map_traced
from jstat.core.inputs import as_numeric, check_count, check_key
from jstat.core.precision import eps
from jstat.core.program import Program, trace
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.inference.bounds.nodes import place_nodes
from jstat.inference.faults import checked_law

Rows = tuple[Array, dict[Fault, Array]]

_MOVING = Fault(
    Status.INVALID_INPUT,
    "Parameter {index} moves the law's support, or its score does not average to zero, so there is "
    "no Fisher information. The support must stay fixed, and log_prob must be normalized.",
)
_MISSING_MASS = Fault(
    Status.INVALID_INPUT,
    "The law's probability does not add up to 1 over the range or values in by. Give its whole "
    "support, or a range closer about it, and a normalized log_prob with a term for each element.",
)
_ROUGH = Fault(
    Status.NOT_CONVERGED,
    "The quadrature has not converged for parameter {index}. Raise nodes, or use a Simulation if "
    "the density has kinks away from its mode.",
)


class Rule(Record, abc.ABC):
    """A way to take expectations under a law."""

    @abc.abstractmethod
    def trace(self, model: Callable[[Any], Any], params: Any) -> Program:
        """Trace what `rows` needs of the model."""

    @abc.abstractmethod
    def rows(
        self, model: Callable[..., Array], shape: tuple[int, ...], x: Array, length: Any
    ) -> Rows:
        """Scores times the roots of their weights, with parameters on the last axis.

        Args:
            model: The traced program, for flat parameters.
            shape: The shape of what it returns.
            x: The parameters.
            length: That of the tangents, which changes only rounding errors.
        """


class Enumeration(Rule):
    """Sum over every value that a discrete law can take.

    Attributes:
        values: Those values, along the first axis. The tail of an infinite support may be left out
            where it is negligible. If `log_prob` of one value is an array, its elements are
            independent variables.
    """

    values: Any

    def trace(self, model: Callable[[Any], Any], params: Any) -> Program:
        values = as_numeric("values", self.values)
        if not values.ndim or not values.size:
            raise ValueError("values must list the support along its first axis.")
        one = jax.ShapeDtypeStruct(values.shape[1:], jax.dtypes.canonicalize_dtype(values.dtype))
        return trace(_log_prob_of(model), params, one)

    def rows(
        self, model: Callable[..., Array], shape: tuple[int, ...], x: Array, length: Any
    ) -> Rows:
        log_prob, scores, escapes = jax.vmap(lambda v: _score(model, x, length, v))(
            jnp.asarray(self.values)
        )
        return _weighted(log_prob, scores, escapes)


class Quadrature(Rule):
    """Integrate over a univariate continuous law.

    The nodes gather about each element's mode, on its own scale, so units do not matter. A kink at
    the mode is harmless to the result, though not to its derivatives. If the rule cannot vouch for
    six digits (three in float32), the result fails.

    Attributes:
        low: The lower end of the support.
        high: The upper end.
        nodes: The number of nodes on each side of the mode.
    """

    low: Any = -np.inf
    high: Any = np.inf
    nodes: int = static(default=400)

    def trace(self, model: Callable[[Any], Any], params: Any) -> Program:
        check_count("nodes", self.nodes)
        dtype, log_prob = jax.tree.leaves(params)[0].dtype, _log_prob_of(model)
        shape = trace(log_prob, params, jax.ShapeDtypeStruct((), dtype)).code.output.shape
        return trace(log_prob, params, jax.ShapeDtypeStruct(shape, dtype))

    def rows(
        self, model: Callable[..., Array], shape: tuple[int, ...], x: Array, length: Any
    ) -> Rows:
        low, high = (
            jnp.broadcast_to(jnp.asarray(v, x.dtype), shape) for v in (self.low, self.high)
        )
        values, log_weights = place_nodes(
            lambda v: model(x, v).astype(x.dtype), low, high, self.nodes
        )
        log_prob, scores, escapes = jax.vmap(lambda v: _score(model, x, length, v))(values)
        rows, checks = _weighted(log_prob + log_weights, scores, escapes)
        squares = (rows / _size(rows)) ** 2
        error = jnp.abs(squares[::2].sum(axis=0) - squares[1::2].sum(axis=0))
        rough = ~(error <= _tolerance(x) * squares.sum(axis=0))
        return rows, {_ROUGH: jnp.any(rough.reshape(-1, len(x)), axis=0)} | checks


class Simulation(Rule):
    """Average over data sets from the law's `sample(key)`, and report the Monte Carlo error.

    Derivatives reweight the draws by their likelihood, so they are right for discrete laws too.

    Attributes:
        key: A key from `jax.random.key`.
        draws: The number of data sets.
    """

    key: Array
    draws: int = static(default=10_000)

    def trace(self, model: Callable[[Any], Any], params: Any) -> Program:
        check_key(self.key)
        check_draws(self.draws)

        def log_prob_of_draw(moved: Any, key: Array) -> Array:
            law = model(lax.stop_gradient(params))
            if not hasattr(law, "sample"):
                raise ValueError(f"A Simulation needs a law with a sample method, not {law!r}.")
            return jnp.sum(_log_prob_of(model)(moved, lax.stop_gradient(law.sample(key))))

        return trace(log_prob_of_draw, params, self.key)

    def rows(
        self, model: Callable[..., Array], shape: tuple[int, ...], x: Array, length: Any
    ) -> Rows:
        def row(key: Array) -> tuple[Array, Array]:
            log_prob, score, escapes = _score(model, x, length, key)
            return score * jnp.exp(
                (log_prob - lax.stop_gradient(log_prob)) / 2
            ) * self.draws**-0.5, escapes

        rows, escapes = map_draws(row, self.key, self.draws)
        unit = rows / _size(rows)
        biased = jnp.abs(unit.sum(axis=0)) > 7 * jnp.linalg.norm(unit, axis=0)
        return rows, {_MOVING: biased | _shifts(rows, escapes)}


def check_draws(draws: Any) -> None:
    """Raise unless `draws` is enough for a Monte Carlo error to mean something."""
    check_count("draws", draws)
    if draws < 100:
        raise ValueError(f"draws must be at least 100, not {draws}.")


def map_draws(fn: Callable[[Array], Any], key: Array, draws: int) -> Any:
    """The stacked values of `fn` on that many keys, in bounded memory."""
    return map_traced(trace(fn, key), key, draws, None)


def _log_prob_of(model: Callable[[Any], Any]) -> Callable[[Any, Array], Array]:
    return lambda params, value: jnp.asarray(checked_law(model(params)).log_prob(value))


def _score(model: Callable[..., Array], x: Array, length: Any, value: Array) -> tuple[Array, ...]:
    """The log probability of `value`, its score, and whether moving each parameter rules it out."""
    identity = jnp.eye(len(x), dtype=x.dtype)
    log_prob, push = jax.linearize(lambda x: model(x, value).astype(x.dtype), x)
    moved = jax.vmap(model, (0, None), -1)(x + identity * (1 + jnp.abs(x)), value)
    escapes = (moved == -jnp.inf) & (log_prob > -jnp.inf)[..., None]
    return log_prob, jax.vmap(push, out_axes=-1)(length * identity) / length, escapes


def _shifts(rows: Array, escapes: Array) -> Array:
    """Which parameters have no score, and yet move the support, as a uniform law's centre does."""
    k = rows.shape[-1]
    return jnp.all(rows.reshape(-1, k) == 0, axis=0) & jnp.any(escapes.reshape(-1, k), axis=0)


def _weighted(log_mass: Array, scores: Array, escapes: Array) -> Rows:
    """Rows from the probabilities of some values, `(m, ...)`, and the scores there."""
    impossible = (log_mass == -jnp.inf)[..., None]
    root = jnp.where(impossible, 0, jnp.exp(jnp.where(impossible, 0, log_mass[..., None] / 2)))
    rows = root * jnp.where(impossible, 0, scores)
    unit, tolerance = rows / _size(rows), _tolerance(rows)
    biased = jnp.abs(jnp.sum(root * unit, axis=0)) > tolerance * jnp.linalg.norm(unit, axis=0)
    return rows, {
        _MISSING_MASS: jnp.any(~(jnp.abs(jnp.sum(root**2, axis=0) - 1) <= tolerance)),
        _MOVING: jnp.any(biased.reshape(-1, rows.shape[-1]), axis=0) | _shifts(rows, escapes),
    }


def _size(rows: Array) -> Array:
    size = jnp.max(jnp.abs(rows), axis=0)
    return jnp.where(size > 0, size, 1)


def _tolerance(like: Array) -> float:
    return eps(like, 0.4)
