"""A model and its observations as an objective."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import as_numeric, as_params
from jstat.core.program import trace
from jstat.core.status import Fault, Status
from jstat.dist import Law
from jstat.inference.bounds.scores import whitened_jacobian
from jstat.inference.faults import checked_law, non_finite, not_converged
from jstat.inference.fitting.limits import Limits
from jstat.inference.fitting.objective import Objective, as_row_weights, check_rowwise
from jstat.inference.fitting.shortcut import applies, shortcut
from jstat.inference.fitting.sufficient import SUFFICIENT

_BAD_CODE = Fault(
    Status.INVALID_INPUT,
    "censored must be 0 for an exact value, 1 for a true value above y, or -1 for one at most y.",
)
_BAD_INTERVAL = Fault(
    Status.INVALID_INPUT,
    "until must be at least y, and equal to it in rows that are exact or marked by censored. For "
    "an interval with no lower end, let y be its upper end, with a censored of -1.",
)


class Observations(NamedTuple):
    """The data, and what they say about each true value. `mle` describes the fields."""

    y: Array
    censored: Array | None
    until: Array | None

    @property
    def exact(self) -> bool:
        return self.censored is None and self.until is None

    def log_prob(self, law: Any) -> Array:
        y, censored, until = self
        if self.exact:
            return law.log_prob(y)
        if not (hasattr(law, "log_sf") and hasattr(law, "log_cdf")):
            raise ValueError("Censored data need a univariate law with log_sf and log_cdf methods.")
        cases: list[tuple[Any, Callable[[Any], Array]]] = []
        if censored is not None:
            cases.append((censored > 0, lambda law: law.log_sf(y)))
            if censored.dtype != bool:
                cases.append((censored < 0, lambda law: law.log_cdf(y)))
        if until is not None:
            cases.append((until > y, lambda law: _log_between(law, y, until)))
        cases.append(
            (~jnp.any(jnp.stack([rows for rows, _ in cases]), axis=0), lambda law: law.log_prob(y))
        )
        return sum(jnp.where(rows, fn(_gate(law, rows)), 0) for rows, fn in cases)  # type: ignore[return-value]


class Likelihood(Objective):
    """Minus a log-likelihood. Its program also returns the law, if that is one of jstat's."""

    calibrated = True
    loss_name = "log-likelihood"

    @classmethod
    def of(
        cls,
        model: Callable[[Any], Any],
        y: Any,
        init: Any,
        *,
        freq_weights: Any = None,
        censored: Any = None,
        until: Any = None,
        lower: Any = None,
        upper: Any = None,
        fixed: Any = None,
        name: str = "init",
    ) -> Self:
        """Check and trace the arguments of `mle`. `name` is what the caller calls `init`."""
        y = as_numeric("y", y, real=False)
        if y.size == 0:
            raise ValueError("y is empty. Give at least one observation.")
        init = as_params(name, init, y)
        data = Observations(y, _like_y("censored", censored, y), _like_y("until", until, y))

        def evaluate(params: Any, data: Observations) -> tuple[Array, Law | None]:
            law = checked_law(model(params))
            return -data.log_prob(law), law if isinstance(law, Law) else None

        program = trace(evaluate, init, data)
        terms, law = program.code.output
        if terms.size * math.prod(() if law is None else law.event_shape) > y.size:
            raise ValueError(
                f"y has shape {y.shape}, but the model's law broadcasts it to {terms.shape}, which "
                "would count observations more than once. Give y the shape of the law."
            )
        weights = as_row_weights(freq_weights, terms.shape, y.shape)
        return cls(program, data, weights, init, Limits.of(init, lower, upper, fixed))

    def need_rows(self, option: str) -> None:
        """Raise unless the likelihood has a term for each row, as `option` needs."""
        check_rowwise(option, self.shape, self.data.y.shape)

    def law(self, x: Array) -> Law:
        return self.program.only(1)(self.unravel(x), self.data)

    @property
    def kind(self) -> type[Law]:
        """The class of the model's law, or for anything else with a `log_prob`, the base class."""
        law = self.program.code.output[1]
        return type(law) if isinstance(law, Law) else Law

    def nobs(self) -> Array:
        if not self.kind._allows_gaps:
            return super().nobs()
        counts = self.law(self.start)._observed(self.data.y)
        return jnp.sum(self.weights(counts.ndim) * counts)

    def sample(self) -> tuple[Array, Array | None]:
        """The observations as one vector, and their weights."""
        y = self.present().y.astype(self.start.dtype)
        weights = jnp.broadcast_to(self.weights(y.ndim), y.shape).ravel()
        return y.ravel(), None if self.freq_weights is None else weights

    def prepared(self) -> Callable[[Array], Array]:
        law = self.program.code.output[1]
        if not (type(law) in SUFFICIENT and law.batch_shape == () and self.data.exact):
            return super().prepared()
        average = SUFFICIENT[type(law)](*self.sample())
        return lambda x: -self.nobs() * average(self.law(x)).astype(x.dtype)

    def known_minimum(self) -> tuple[Array, Array, Array] | None:
        simple = self.limits is None and self.data.exact
        if not (simple and applies(self.program.code.output[1], len(self.start))):
            return None
        return shortcut(self.law, *self.sample(), self.start)

    def information(self) -> Callable[[Array, Array], Array] | None:
        law = self.program.code.output[1]
        if law is None or not self.data.exact:
            return None

        def matrix(x: Array, basis: Array) -> Array:
            rows = whitened_jacobian(lambda u: self.law(x + basis @ u), jnp.zeros_like(x))
            each = jnp.zeros(rows.shape[1:-1], x.dtype)
            gather = jax.linear_transpose(lambda v: jnp.broadcast_to(v, self.shape), each)
            (copies,) = gather(jnp.broadcast_to(self.weights(len(self.shape)), self.shape))
            return (rows * copies[..., None]).reshape(-1, len(x)).T @ rows.reshape(-1, len(x))

        return matrix

    def unfinished(self) -> Fault | None:
        advice = self.kind._search_advice
        return None if advice is None else not_converged(advice)

    def present(self) -> Observations:
        found = super().present()
        if found.until is None or self.freq_weights is None:
            return found
        # In an absent row, junk or a stand-in may leave the interval's ends out of order.
        crossed = (self.weights(found.y.ndim) == 0) & ~(found.until >= found.y)
        return found._replace(until=jnp.where(crossed, found.y, found.until))

    def data_checks(self) -> dict[Fault, Array]:
        y, censored, until = self.present()
        present = self.weights(y.ndim) != 0
        checks: dict[Fault, Array] = {}
        if censored is not None:
            checks[_BAD_CODE] = jnp.any(present & (censored != 0) & (jnp.abs(censored) != 1))
        if until is not None:
            marked = False if censored is None else censored != 0
            checks[_BAD_INTERVAL] = jnp.any(
                present
                & ((y == -jnp.inf) | (until < y) | jnp.isnan(until) | (marked & (until > y)))
            )
        if not self.kind._allows_gaps:
            checks[non_finite("y")] = ~jnp.all(jnp.isfinite(y))
        if self.kind._data_faults is not Law._data_faults:
            checks |= self.law(self.start)._data_faults(y, present)
        return checks


def _like_y(name: str, value: Any, y: Array) -> Array | None:
    if value is None:
        return None
    value = as_numeric(name, value)
    if value.shape != y.shape:
        raise ValueError(f"{name} must have the shape of y, {y.shape}, but has {value.shape}.")
    return value


def _gate(law: Any, rows: Array) -> Any:
    """The law, with no derivative outside `rows`, where an infinite term would make it NaN."""
    if not isinstance(law, Law) or any(
        np.ndim(v) > len(law.batch_shape) for v in jax.tree.leaves(law)
    ):
        return law
    return jax.tree.map(
        lambda v: (
            jnp.where(rows, v, jax.lax.stop_gradient(v)) if isinstance(v, jax.core.Tracer) else v
        ),
        law,
    )


def _log_between(law: Any, low: Array, high: Array) -> Array:
    """log P(low < Y ≤ high), from the tail in which the difference does not cancel."""
    above = law.log_sf(low) < -math.log(2)
    upper, lower = _gate(law, above), _gate(law, ~above)
    outer = jnp.where(above, upper.log_sf(low), lower.log_cdf(high))
    inner = jnp.where(above, upper.log_sf(high), lower.log_cdf(low))
    empty = (inner == -jnp.inf) | (low >= high)
    return outer + jnp.where(empty, 0, jnp.log(-jnp.expm1(jnp.where(empty, -1, inner - outer))))
