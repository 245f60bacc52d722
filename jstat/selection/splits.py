"""Training and validation sets, as frequency weights on rows that never move."""

import numbers
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.inputs import check_choice, check_key
from jstat.core.labels import MISSING, as_labels, encode
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.inference.faults import weight_checks
from jstat.selection.contest import Checks, Contest

_DEFAULT_FOLDS = 5
_BAD_LABEL = Fault(
    Status.INVALID_INPUT,
    "labels holds NaN, or more folds than `folds` says. Under jit or vmap, use the codes from 0 "
    "to folds − 1, and −1 for rows that are never held out.",
)
_NO_TEST = Fault(
    Status.INVALID_INPUT, "Fold {index} has no rows of positive weight. Use fewer or larger folds."
)
_NO_TRAINING = Fault(
    Status.INVALID_INPUT,
    "Fold {index} leaves no rows to train on. Hold out fewer, or with ordered=True, give the "
    "first rows the label −1.",
)


class Validation(NamedTuple):
    """The losses on K folds, of m candidates.

    Attributes:
        scores: Each fold's mean loss, `(m, K)`.
        counts: How often each fold counts, `(K,)`.
        checks: The faults of the weights and the folds.
        failures: Those of the fits, with flags `(K, calls of the estimator)`.
    """

    scores: Array
    counts: Array
    checks: Checks
    failures: Checks

    @property
    def mean(self) -> Array:
        return self.scores @ self.counts / jnp.sum(self.counts)


class Splits(Record):
    """A rule that gives each row a fold, or −1 if it is only trained on.

    Attributes:
        labels: The folds, if they were given.
        unknown: Which of those were NaN.
        share: The part of the rows in the only fold, if that was given.
        key: What shuffles the rows, if anything.
        count: The number of folds, or None for one for each row.
        ordered: Whether a fold is predicted from earlier ones alone.
    """

    labels: Array | None
    unknown: Any
    share: Array | None
    key: Array | None
    count: int | None = static()
    ordered: bool = static()

    @classmethod
    def of(cls, counts: Array, folds: Any, labels: Any, key: Any, ordered: bool) -> Self:
        """From the options of `cross_validate`, for rows with these `counts`."""
        check_choice("ordered", ordered, (True, False))
        whole = isinstance(folds, numbers.Integral) and not isinstance(folds, bool)
        if key is not None:
            check_key(key)
            if ordered or labels is not None or isinstance(folds, str):
                raise ValueError(
                    'key shuffles rows, so it cannot go with ordered, labels or "loo".'
                )
        if labels is not None:
            if not (folds is None or (whole and folds > 0)):
                raise ValueError(f"With labels, folds must be their number, not {folds!r}.")
            codes, unknown, count = _as_folds(labels, len(counts), folds)
            return cls(codes, unknown, None, None, count, bool(ordered))
        if isinstance(folds, str) and folds == "loo" and not ordered:
            return cls(None, None, None, None, None, False)
        if isinstance(folds, float | np.floating) and 0 < folds < 1:
            return cls(None, None, np.asarray(folds, counts.dtype), key, 1, False)  # type: ignore[arg-type]
        count = _DEFAULT_FOLDS if folds is None else folds
        least, most = 2 - ordered, len(counts) - ordered
        if not ((whole or folds is None) and least <= count <= most):
            raise ValueError(
                f"folds must be an integer from {least} to {most}, a share between 0 and 1 to hold "
                f'out, or "loo" (without ordered), not {count!r}. To assign the rows, pass labels.'
            )
        return cls(None, None, None, key, int(count), bool(ordered))

    def validate(self, contest: Contest) -> Validation:
        """Fit without each fold in turn, and score on it."""
        counts = contest.counts
        checks, present = weight_checks(freq_weights=counts), counts != 0
        labels = None if self.count is None else self._labels(present)

        def weights(fold: Array) -> tuple[Array, Array]:
            if labels is None:  # one copy of a row, or all that there is of it
                own = jnp.arange(len(counts)) == fold
                return jnp.where(own & (counts < 1), 0, counts - own), own.astype(counts.dtype)
            trains = labels < fold if self.ordered else labels != fold
            return jnp.where(trains, counts, 0), jnp.where(labels == fold, counts, 0)

        # With the checkpoint, a gradient keeps one fold's intermediate values at a time.
        @jax.checkpoint
        def run(fold: Array) -> tuple[Any, ...]:
            train, test = weights(fold)

            def average(losses: Array) -> Array:
                losses = jnp.where(jnp.isfinite(losses) | ((test != 0) & present), losses, 0)
                return losses.astype(test.dtype) @ test / jnp.sum(test)

            return *contest.scores(train, average)[:2], ~jnp.any(test != 0), ~jnp.any(train != 0)

        scores, failures, no_test, no_training = lax.map(run, jnp.arange(self.count or len(counts)))
        if self.labels is not None:
            checks[_BAD_LABEL] = jnp.any(present & (self.unknown | (self.labels >= len(scores))))
        checks |= {_NO_TEST: no_test, _NO_TRAINING: no_training}
        repeats = counts if labels is None else jnp.ones(len(scores), counts.dtype)
        return Validation(scores.T, repeats, checks, failures)

    def _labels(self, present: Array) -> Array:
        """Only the rows that are `present` are dealt out, so padding changes no fold."""
        if self.labels is not None:
            return self.labels
        assert self.count is not None
        n, before = jnp.sum(present), jnp.cumsum(present) - present
        if self.key is not None:
            order = jax.random.permutation(self.key, len(present))
            before = before.at[order].set(jnp.cumsum(present[order]) - present[order])
        place = jnp.minimum(before, n - 1)
        if self.share is not None:
            return jnp.where(place >= n - jnp.round(self.share * n), 0, MISSING)
        if self.ordered:  # the first block, which is never scored, takes the remainder
            size = jnp.maximum(n // (self.count + 1), 1)
            return jnp.maximum(self.count + (place - n) // size, MISSING)
        size, longer = jnp.divmod(n, self.count)
        late = (place - longer) // jnp.maximum(size, 1)
        return jnp.where(place < longer * (size + 1), place // (size + 1), late)


def _as_folds(labels: Any, rows: int, folds: int | None) -> tuple[Any, Any, int]:
    """The codes of `labels`, which of them are NaN, and the number of folds."""
    labels = as_labels("labels", labels, rows)
    xp: Any = jnp if isinstance(labels, jax.core.Tracer) else np
    labels = xp.asarray(labels)
    if labels.dtype == bool:
        codes, count = xp.where(labels, 0, MISSING).astype(np.int32), 1
    else:
        codes, count = encode(xp.where(labels < 0, np.nan, labels))  # type: ignore[assignment]
    if not (folds or count):
        raise ValueError("labels are traced, so their number must be given, as folds.")
    return codes, labels != labels, int(folds or count)
