"""The choice among candidates by a criterion that their fits carry."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.record import static
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.faults import weight_checks
from jstat.selection.arguments import as_weighted_rows, criterion_of
from jstat.selection.contest import Checks, Contest
from jstat.selection.outcome import Selected, blame_candidates, refit_checks, settle, winner

_NAN = Fault(Status.NON_FINITE, "The criterion of candidate {index} is NaN. Check its fit alone.")
_UNDEFINED = Fault(
    Status.DEGENERATE,
    "The criterion is infinite for every candidate, as when each fits some row exactly. Use "
    "another criterion, or simpler candidates.",
)


class Choice(Selected):
    """A criterion for each of m candidates.

    Attributes:
        scores: Its values, `(m,)`. One that is undefined, because the fit interpolates, is +∞.
        criterion: Its name.
    """

    scores: Array
    criterion: str = static()

    def summary(self) -> str:
        """The criterion of each candidate."""
        name = self.criterion.upper()
        heading = f"Choice by {name}"
        return self._outline(heading) or f"{heading}\n\n{self._table({name: self.scores})}"


def choose(
    estimator: Callable[..., Any],
    *data: ArrayLike,
    candidates: Any = None,
    criterion: str = "loo",
    freq_weights: ArrayLike | None = None,
    static: bool = False,
    path: bool = False,
    chunk: int = 64,
    check: bool = True,
) -> Choice:
    """Fit `estimator(*data, candidate, freq_weights=w)` to all rows, and take the least criterion.

    The result is differentiable as that of `cross_validate` is, with the choice held as it is.

    Args:
        estimator: Returns a fit that has the criterion as an attribute.
        *data: Its arrays, each with n rows.
        candidates: As for `cross_validate`, like the remaining options. They may be left out for
            a `path` that makes its own, as `regression.stagewise` does.
        criterion: `"loo"`, the exact leave-one-out mean square; `"gcv"`; `"fpe"`; `"aic"` or
            `"bic"`.

    Raises:
        FitError: With the status of any fit that failed, `NON_FINITE` for a criterion that is NaN,
            or `DEGENERATE` if all are infinite.

    >>> import jstat
    >>> x, y = [1, 2, 3, 4, 5, 6], [2, 4, 5, 4, 5, 7]
    >>> found = jstat.selection.choose(jstat.ridge, x, y, candidates=[0, 2, 50])
    >>> print(found.scores.round(2), found.best)
    [1.16 1.29 2.63] 0
    """
    if candidates is None and not path:
        raise ValueError("Give candidates, or path=True for an estimator that makes its own.")
    judge, rows = criterion_of(criterion, path), as_weighted_rows(data, freq_weights)
    contest = Contest.of(estimator, judge, rows, candidates, static=static, path=path, chunk=chunk)
    return deliver(_choose(contest, criterion), check)


@compiled(static_argnums=(1,))
def _choose(contest: Contest, criterion: str) -> Choice:
    return Choice(**settle(_formula, contest), options=contest.options, criterion=criterion)


def _formula(contest: Contest) -> tuple[Checks, dict[str, Any]]:
    contest = contest.cleaned()
    scores, failures, fits = contest.scores(contest.counts, lambda value: value)
    best, checks = winner(contest, scores), weight_checks(freq_weights=contest.counts)
    checks |= blame_candidates(contest, "to all rows", failures)
    checks |= {_NAN: jnp.isnan(scores), _UNDEFINED: jnp.all(scores == jnp.inf)}
    if not fits:
        fits = contest.refit(best["index"])
        checks |= refit_checks(fits)
    return checks, best | {"scores": scores, "fits": fits}
