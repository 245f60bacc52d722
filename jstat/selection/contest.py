"""An estimator with its data and candidates, traced so that compiled code can be cached on it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.inputs import check_choice, check_count
from jstat.core.program import Program, trace
from jstat.core.record import Record, static
from jstat.core.result import Result
from jstat.core.status import Fault, Status
from jstat.linalg.design import substituted
from jstat.selection.arguments import as_candidates, as_static

Checks = dict[Fault, Array]
Judge = Callable[..., Array]  # maps a fit and the data to a loss for each row, or to a criterion

_NOT_OK = Fault(Status.DEGENERATE, "The estimator's `ok` was false.")
_NEEDS_VALUES = (
    "The estimator's arguments are traced, so it must use jax.numpy. For candidates that set a "
    "shape or a branch, pass static=True."
)


class Contest(Record):
    """The fits to compare.

    Attributes:
        data: The arrays, each with a row for each observation.
        counts: The rows' frequency weights.
        candidates: What the estimator is given after the data, if it is traced.
        entries: Map (data, candidate, weights) to a fit and its judge's values. There is one for
            each of `options`, or else one.
        options: The candidates, if they are not traced.
        chunk: How many candidates to vectorize, or None if the estimator takes them whole.
    """

    data: tuple[Array, ...]
    counts: Array
    candidates: Any
    entries: tuple[Program, ...]
    options: tuple[Any, ...] | None = static()
    chunk: int | None = static()

    @classmethod
    def of(
        cls,
        estimator: Callable[..., Any],
        judge: Judge,
        rows: tuple[tuple[Array, ...], Array],
        candidates: Any,
        *,
        static: bool = False,
        path: bool = False,
        whole: bool = False,
        chunk: int = 1,
    ) -> Self:
        """Trace the estimator on `rows`, which come from `as_weighted_rows`.

        A `whole` candidate is a single one, which has been converted already.
        """
        if not callable(estimator):
            raise ValueError(f"estimator must be a function, like jstat.ridge, not {estimator!r}.")
        check_choice("static", static, (True, False))
        check_choice("path", path, (True, False))
        check_count("chunk", chunk)
        data, counts = rows

        def entry(candidate: Any, *given: Any) -> Program:
            return trace(
                functools.partial(_judged, estimator, judge, given), data, candidate, counts
            )

        if static:
            options = as_static(candidates, path)
            return cls(data, counts, None, tuple(entry(None, o) for o in options), options, None)
        if candidates is None:
            return cls(data, counts, None, (entry(None),), None, None)
        candidates = candidates if whole else as_candidates(candidates, counts.dtype)
        if path or whole:
            return cls(data, counts, candidates, (entry(candidates),), None, None)
        one = jax.tree.map(lambda v: jax.ShapeDtypeStruct(v.shape[1:], v.dtype), candidates)
        return cls(data, counts, candidates, (entry(one),), None, int(chunk))

    def cleaned(self) -> Self:
        """This with a present row in place of each absent one that holds junk."""
        return dataclasses.replace(self, data=substituted(self.counts, *self.data))

    def scores(
        self, weights: Array, reduce: Callable[[Array], Array]
    ) -> tuple[Array, Checks, tuple[Any, ...]]:
        """Fit every candidate under `weights`, and `reduce` its judge's values to a number.

        Returns:
            The m numbers; the faults, with a flag for each call of the estimator; and the fits,
            unless they were vectorized.
        """

        def run(entry: Program, candidate: Any) -> tuple[Array, Checks, Any]:
            fit, values = entry(self.data, candidate, weights)
            return reduce(values).astype(weights.dtype), faults(fit), fit

        if self.chunk is not None:
            each = _map(lambda one: run(self.entries[0], one)[:2], self.candidates, self.chunk)
            return each[0], each[1], ()
        scores, checks, fits = zip(*(run(e, self.candidates) for e in self.entries), strict=True)
        kinds = dict.fromkeys(fault for found in checks for fault in found)
        flags = {kind: jnp.stack([found.get(kind, False) for found in checks]) for kind in kinds}
        return jnp.hstack(scores), flags, fits

    def pick(self, index: Array) -> Any:
        """One of the traced candidates."""
        return jax.tree.map(lambda v: v[index], self.candidates)

    def refit(self, index: Array) -> tuple[Any, ...]:
        """The fit of candidate `index` to all rows. If they are not vectorized, the fits of all."""
        candidate = self.candidates if self.chunk is None else self.pick(index)
        return tuple(entry(self.data, candidate, self.counts)[0] for entry in self.entries)


def faults(fit: Any) -> Checks:
    """Why a fit failed, as far as it tells."""
    if isinstance(fit, Result):
        return {fault: jnp.any(flags) for fault, flags in fit.diagnosis.checks().items()}
    return {_NOT_OK: ~jnp.all(fit.ok)} if hasattr(fit, "ok") else {}


def _judged(
    estimator: Callable[..., Any],
    judge: Judge,
    given: Any,
    data: Any,
    candidate: Any,
    weights: Array,
) -> tuple[Any, Array]:
    """The fit of a traced `candidate`, or else of any that is `given`, and the judge's values."""
    try:
        fit = estimator(*data, *(given if candidate is None else [candidate]), freq_weights=weights)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        error.add_note(_NEEDS_VALUES)
        raise
    if not all(map(_is_number, jax.tree.leaves(fit))):
        raise ValueError(
            "estimator must return a pytree of arrays, such as a jstat fit or a NamedTuple, not a "
            f"{type(fit).__name__}."
        )
    return fit, judge(fit, *data)


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.number | np.bool | int | float | complex)


def _map(fn: Callable[[Any], Any], candidates: Any, chunk: int) -> Any:
    """`vmap` of `fn`, in equal chunks. Copies of the last candidate fill the last one."""
    m = len(jax.tree.leaves(candidates)[0])
    if m <= chunk:
        return jax.vmap(fn)(candidates)
    turns = -(-m // chunk)
    index = np.minimum(np.arange(turns * -(-m // turns)), m - 1).reshape(turns, -1)
    body = jax.checkpoint(jax.vmap(fn), prevent_cse=False)
    values = lax.map(body, jax.tree.map(lambda v: v[index], candidates))
    return jax.tree.map(lambda v: lax.collapse(v, 0, 2)[:m], values)
