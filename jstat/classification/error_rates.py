"""The confusion matrix, and the error rates that follow from it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, check_per_row, check_vector
from jstat.core.labels import as_labels
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import number, table
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import evaluate_after
from jstat.regression.labelled import NO_CLASS, Labelled

_UNPREDICTED = Fault(
    Status.INVALID_INPUT,
    "predicted holds −2³¹, which stands for a row of NaN or a failed fit. Check the fit, or remove "
    "those rows.",
)


class Confusion(Result):
    """How the rows of each of K classes were classified.

    Attributes:
        classes: The labels, true or predicted, in increasing order.
        counts: The number of rows of class i that were given class j, `(K, K)`.
        errors: The share of each class that was misclassified, `(K,)`. NaN if it has no rows.
        stderr: Their standard errors, `(K,)`.
        error: The share of all the rows that was misclassified.
        error_stderr: Its standard error.
    """

    classes: Array
    counts: Array
    errors: Array
    stderr: Array
    error: Array
    error_stderr: Array

    def summary(self) -> str:
        """The matrix, with each class's error beside its row."""
        if outline := self._outline("Confusion"):
            return outline
        columns = {
            f"as {label}": [f"{count:,.10g}" for count in column]
            for label, column in zip(self.classes, np.transpose(self.counts), strict=True)
        }
        columns |= {"error": [*map(number, self.errors)], "std. error": [*map(number, self.stderr)]}
        rows = table([f"class {label}" for label in self.classes], columns)
        return f"Confusion: error {number(self.error)} ± {number(self.error_stderr, 2)}\n\n{rows}"


def confusion(
    labels: ArrayLike,
    predicted: ArrayLike,
    *,
    classes: int | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Confusion:
    """The confusion matrix, and each error rate e with its standard error √(e(1 − e) / n).

    n counts the rows behind that rate. The rates are honest only on rows that the classifier was
    not fitted to. All is differentiable in the weights.

    Args:
        labels: The true labels, integers, `(n,)`.
        predicted: The labels that were given, `(n,)`.
        classes: The number of classes in both together, which is needed if either is traced.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if a class occurs in
            neither, unless the labels are codes from 0, which tell what its label is.

    >>> from jstat import classification
    >>> found = classification.confusion([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1])
    >>> print(found.counts.tolist(), found.errors, found.stderr.round(3))
    [[3.0, 1.0], [0.0, 2.0]] [0.25 0.  ] [0.217 0.   ]
    """
    truth, given, weights = as_floats(
        labels=as_labels("labels", labels),
        predicted=as_labels("predicted", predicted),
        freq_weights=freq_weights,
    )
    check_vector("labels", truth, weights)
    check_per_row(len(truth), {"predicted": given})
    both = _joined(truth, given)
    data = Labelled.of(both, both, None if weights is None else _joined(weights, weights), classes)
    return deliver(_confusion(data), check)


def _joined(*parts: Array) -> ArrayLike:
    """The parts end to end. Concrete ones stay so, and their classes can be counted."""
    traced = any(isinstance(part, jax.core.Tracer) for part in parts)
    return jnp.concatenate(parts) if traced else np.concatenate(parts)


@compiled()
def _confusion(data: Labelled) -> Confusion:
    fields, classes = evaluate_after(Labelled.classes, _formula, data)
    return Confusion(classes=classes, **fields)


def _formula(classes: Array, data: Labelled) -> tuple[dict[Fault, Array], dict[str, Array], Array]:
    """The rows of `data` are the true labels, and then the predicted ones."""
    (truth, given), n = jnp.split(data.members(classes), 2, axis=1), len(data.labels) // 2
    counts = jnp.where(truth, data.counts()[:n], 0) @ given.T.astype(data.X.dtype)
    wrong = jnp.sum(jnp.where(jnp.eye(data.count, dtype=bool), 0, counts), axis=1)
    errors, stderr = _rate(wrong, jnp.diagonal(counts))
    error, error_stderr = _rate(jnp.sum(wrong), jnp.trace(counts))

    checks = {_UNPREDICTED: jnp.any((data.labels == NO_CLASS) & (data.counts() != 0))}
    missing = Fault(Status.NON_FINITE, "labels or predicted holds NaN or infinity.")
    checks[missing] = jnp.any(~jnp.isfinite(data.labels) & (data.counts() != 0))
    coded = jnp.all(classes == jnp.arange(data.count))
    for fault, found in data.checks(classes).items():
        checks[fault] = found & ~coded if fault.status == Status.DEGENERATE else found
    rates = {"errors": errors, "stderr": stderr, "error": error, "error_stderr": error_stderr}
    return checks, rates | {"counts": counts}, classes


def _rate(wrong: Array, right: Array) -> tuple[Array, Array]:
    empty = wrong + right == 0
    size = jnp.where(empty, 1, wrong + right)
    stderr = safe_sqrt((wrong / size) * (right / size) / size)
    return jnp.where(empty, jnp.nan, wrong / size), jnp.where(empty, jnp.nan, stderr)
