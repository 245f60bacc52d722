"""What the results of a selection share, and how a failed fit becomes their failure."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.record import static
from jstat.core.result import Result, per_fit
from jstat.core.status import Fault, Status
from jstat.core.tables import number, table
from jstat.inference.estimate import evaluate_after
from jstat.selection.contest import Checks, Contest, faults

NO_SCORE = Fault(
    Status.NON_FINITE,
    "Its score is NaN or infinite. Check the loss, and the data in the rows that are scored.",
)


class Selected(Result):
    """The best of m candidates. After a failure every number is NaN, and every integer −1.

    Attributes:
        index: Its place among them. Of equals it is the first.
        candidates: All of them, if they were traced.
        fits: The best one's fit to all rows, or for static candidates, the fit of each.
        options: The static candidates.
    """

    index: Array
    candidates: Any
    fits: tuple[Any, ...]
    options: tuple[Any, ...] | None = static()

    @property
    def best(self) -> Any:
        """The best candidate, or None if none were given. A static one needs a concrete `index`."""
        if self.options is not None:
            return (*self.options, None)[self._concrete_index()]
        return self._best()

    @property
    def fit(self) -> Any:
        """Its fit to all rows. Under `path=True` it is the whole path, to be read at `index`."""
        return self.fits[0 if self.options is None else self._concrete_index()]

    @per_fit
    def _best(self) -> Any:
        return jax.tree.map(lambda values: values[self.index], self.candidates)

    def _concrete_index(self) -> int:
        if isinstance(self.index, jax.core.Tracer) or self.index.ndim:
            raise ValueError(
                "Static candidates can differ in shape, so under jit or vmap there is no one best "
                "candidate or fit. Use index, with fits."
            )
        return int(self.index)

    def _table(self, columns: dict[str, Array]) -> str:
        """A row for each candidate, with a mark on the best."""
        m, leaves = len(next(iter(columns.values()))), jax.tree.leaves(self.candidates)
        labels = list(map(str, self.options or range(m)))
        if len(leaves) == 1 and leaves[0].ndim == 1:
            labels = [str(v) if isinstance(v, int) else number(v) for v in leaves[0].tolist()]
        marks = np.where(np.arange(m) == int(self.index), "best", "")
        return table(labels, columns | {"": marks})


def settle(formula: Callable[..., tuple[Checks, dict[str, Any]]], *arguments: Any) -> Any:
    """`evaluate`, for fields that hold integers, and in "fits", the user's own results."""

    def floating(leaf: Array) -> bool:
        return jnp.issubdtype(leaf.dtype, jnp.inexact)

    def parted(_: None, *arguments: Any) -> tuple[Any, ...]:
        checks, fields = formula(*arguments)
        fields = jax.tree.map(jnp.asarray, fields)
        return checks, {"floats": list(filter(floating, jax.tree.leaves(fields)))}, fields

    found, fields = evaluate_after(lambda *_: None, parted, *arguments)
    diagnosis, floats = found["diagnosis"], iter(found["floats"])
    fields = jax.tree.map(lambda leaf: next(floats) if floating(leaf) else leaf, fields)

    def blank(leaf: Array) -> Array:
        signed = jnp.issubdtype(leaf.dtype, jnp.signedinteger)
        return jnp.where(diagnosis.ok, leaf, -1) if signed else leaf

    def shared(fit: Any) -> Any:
        # Its numbers are NaN after any failure, so it must not claim to be ok.
        return dataclasses.replace(fit, diagnosis=diagnosis) if isinstance(fit, Result) else fit

    fits = tuple(map(shared, fields.pop("fits")))
    return jax.tree.map(blank, fields) | {"diagnosis": diagnosis, "fits": fits}


def blame(subject: str, checks: Checks) -> Checks:
    """The faults of fits, as those of a `subject` whose `{index}` the flags give."""
    blamed: Checks = {}
    for (status, cause), flags in checks.items():
        fault = Fault(status, f"{subject} failed: {cause.replace('{index}', 'j')}")
        blamed[fault] = blamed.get(fault, False) | flags
    return blamed


def blame_candidates(contest: Contest, where: str, checks: Checks) -> Checks:
    """`blame` for flags with an entry for each call of the estimator."""
    apart = contest.options is not None or contest.chunk is not None
    return blame(f"The fit {'of candidate {index} ' * apart}{where}", checks)


def refit_checks(fits: tuple[Any, ...]) -> Checks:
    """The faults of the final fits."""
    checks: Checks = {}
    for fit in fits:
        for fault, flag in faults(fit).items():
            checks[fault] = checks.get(fault, False) | flag
    return blame("The fit to all rows", checks)


def winner(contest: Contest, scores: Array) -> dict[str, Any]:
    """The fields of a `Selected` that say which candidate has the lowest of `scores`."""
    given = jax.tree.leaves(contest.candidates)
    if given and len(given[0]) != len(scores):
        raise ValueError(f"The path has {len(scores)} entries for {len(given[0])} candidates.")
    return {"index": jnp.argmin(scores).astype(jnp.int32), "candidates": contest.candidates}
