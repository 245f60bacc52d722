"""Cross-validation of any estimator that takes `freq_weights`."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import deliver
from jstat.core.tables import number
from jstat.inference.covariance import safe_sqrt
from jstat.selection.arguments import as_weighted_rows, row_losses
from jstat.selection.contest import Checks, Contest
from jstat.selection.outcome import (
    NO_SCORE,
    Selected,
    blame,
    blame_candidates,
    refit_checks,
    settle,
    winner,
)
from jstat.selection.splits import Splits


class CrossValidation(Selected):
    """The losses of m candidates on K folds. With no candidates, there is no axis of m.

    Attributes:
        scores: Each fold's mean loss, `(m, K)`. Under leave-one-out, an absent row's is NaN.
        mean: Their mean over the folds, `(m,)`.
        stderr: Their standard deviation over √K, `(m,)`, or None for one fold. The folds share
            training rows, so it is a rough guide.
    """

    scores: Array
    mean: Array
    stderr: Array | None

    @property
    def near_best(self) -> Array | None:
        """Whose `mean` is within one of the best one's standard errors of its mean, `(m,)`.

        The one-standard-error rule takes the simplest of them. None without candidates or errors.
        """
        if self.stderr is None or self.mean.ndim == self.index.ndim:
            return None
        return self.mean <= jnp.take_along_axis(self.mean + self.stderr, self.index[..., None], -1)

    def summary(self) -> str:
        """The mean loss of each candidate."""
        if outline := self._outline("Cross-validation"):
            return outline
        folds = self.scores.shape[-1]
        heading = f"Cross-validation on {folds:,} fold{'s' * (folds > 1)}"
        columns = {"mean loss": self.mean}
        columns |= {} if self.stderr is None else {"std. error": self.stderr}
        if self.mean.ndim == 0:
            return f"{heading}: " + ", ".join(f"{k} {number(v)}" for k, v in columns.items())
        return f"{heading}\n\n{self._table(columns)}"


def cross_validate(
    estimator: Callable[..., Any],
    *data: ArrayLike,
    candidates: Any = None,
    folds: int | float | str | None = None,
    labels: ArrayLike | None = None,
    key: Array | None = None,
    ordered: bool = False,
    loss: Callable[..., ArrayLike] | None = None,
    freq_weights: ArrayLike | None = None,
    static: bool = False,
    path: bool = False,
    chunk: int = 64,
    check: bool = True,
) -> CrossValidation:
    """Fit without each fold, score on it, and refit the candidate with the least mean loss.

    Each fit is `estimator(*data, candidate, freq_weights=w)`, with w = 0 on the rows held out. The
    folds run in turn, so memory does not grow with their number. The result is differentiable in
    the data, the weights, the candidates and any array that the functions close over.

    Args:
        estimator: Treats each row on its own, and returns a pytree, such as a jstat fit.
        *data: Its arrays, each with n rows.
        candidates: m values, on the first axis of an array or of each array in a tuple or dict.
            With none, the estimator gets the data alone.
        folds: K contiguous folds, 5 by default; a share between 0 and 1, to hold out that much
            from the end; or `"loo"`, to leave out one copy of each row.
        labels: Each row's fold, `(n,)`, with −1 for one that is never held out; or a boolean mask
            of the rows to hold out. Traced labels are codes from 0, and `folds` is their number.
        key: Shuffles the rows before they are split.
        ordered: Whether to train only on earlier folds, for a time series. There are then K + 1
            blocks, and the first is never scored.
        loss: `loss(fit, *data)` gives a value for each row, `(n,)`. The default, for the data X and
            y, is (y − `fit.predict(X)`)², or for a classifier, whether the label is wrong.
        freq_weights: How often each row occurs, `(n,)`. Its copies share a fold. A row with weight
            0 may hold NaN, and takes no place in a fold.
        static: Whether the candidates are Python values, which may change the fit's shapes. Each
            is then compiled apart.
        path: Whether the estimator takes all the candidates at once. Losses are then `(m, n)`.
        chunk: The most candidates to vectorize at once.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status of any fit that failed, `NON_FINITE` for a loss that is, or
            `INVALID_INPUT` for bad weights or an empty fold. No fold is ever skipped.

    >>> import jstat
    >>> x, y = [1, 2, 3, 4, 5, 6], [2, 4, 5, 4, 5, 7]
    >>> found = jstat.selection.cross_validate(jstat.ridge, x, y, candidates=[0, 2, 50], folds=3)
    >>> print(found.mean.round(2), found.best)
    [0.57 1.   3.57] 0
    """
    if path and candidates is None:
        raise ValueError("path=True needs candidates, so that all folds have the same ones.")
    rows = as_weighted_rows(data, freq_weights)
    splits = Splits.of(rows[1], folds, labels, key, ordered)
    contest = Contest.of(
        estimator, row_losses(loss, path), rows, candidates, static=static, path=path, chunk=chunk
    )
    return deliver(_cross_validate(contest, splits), check)


@compiled()
def _cross_validate(contest: Contest, splits: Splits) -> CrossValidation:
    return CrossValidation(**settle(_formula, contest, splits), options=contest.options)


def _formula(contest: Contest, splits: Splits) -> tuple[Checks, dict[str, Any]]:
    contest = contest.cleaned()
    found = splits.validate(contest)
    scores, counts, mean = found.scores, found.counts, found.mean
    folds, stderr = jnp.sum(counts), None
    if len(counts) > 1:
        stderr = safe_sqrt((scores - mean[:, None]) ** 2 @ counts / (folds * (folds - 1)))
    fields = {"scores": jnp.where(counts != 0, scores, jnp.nan), "mean": mean, "stderr": stderr}
    if contest.candidates is None and contest.options is None:
        fields = {name: None if value is None else value[0] for name, value in fields.items()}
        failures = {fault: flags[:, 0] for fault, flags in found.failures.items()}
        checks = blame("Fold {index}", failures | {NO_SCORE: ~jnp.isfinite(scores[0])})
    else:
        failures = {fault: jnp.any(flags, axis=0) for fault, flags in found.failures.items()}
        checks = blame_candidates(contest, "in some fold", failures)
        checks |= blame("Candidate {index}", {NO_SCORE: ~jnp.isfinite(mean)})
    best = winner(contest, mean)
    fits = contest.refit(best["index"])
    return found.checks | checks | refit_checks(fits), fields | best | {"fits": fits}
