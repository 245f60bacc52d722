"""`perceptron`, and its result."""

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.classification.margin.fit import Expansion
from jstat.classification.perceptrons.train import Terms, formula, solve
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, check_choice
from jstat.core.result import deliver
from jstat.core.tables import table
from jstat.inference.estimate import estimate
from jstat.kernels import as_kernel
from jstat.optim.driver import check_solver
from jstat.regression.labelled import Labelled


class PerceptronFit(Expansion):
    """A function for each class against the rest. For two classes, only the second's.

    Attributes:
        converged: Whether it puts every row beyond the margin, `(m,)`.
        updates: How often it was changed, `(m,)`.
        passes: The number of passes over the rows that changed it, `(m,)`.
    """

    converged: Array
    updates: Array
    passes: Array

    def summary(self) -> str:
        """A line for each function."""
        if outline := self._outline("Perceptron", "fits"):
            done = np.reshape(self.converged, (self.ok.size, -1)).all(axis=1)
            kept = np.count_nonzero(np.ravel(self.ok) & ~done)
            return outline + f", kept unfinished: {kept:,}" * bool(kept)
        columns = {
            "updates": [f"{count:,}" for count in np.ravel(self.updates)],
            "passes": [f"{count:,}" for count in np.ravel(self.passes)],
            "converged": ["yes" if done else "NO" for done in np.ravel(self.converged)],
        }
        labels = [f"class {label}" for label in self.classes[-self.passes.size :]]
        return f"Perceptron: {len(self.classes)} classes\n\n{table(labels, columns)}"


def perceptron(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    online: bool = True,
    margin: ArrayLike = 0.0,
    learning_rate: ArrayLike = 1.0,
    max_steps: int = 1000,
    unfinished: str = "fail",
    classes: int | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> PerceptronFit:
    """From a = 0, add η y (1, x) to a = (b, β) for each row with y (b + βᵀx) ≤ `margin`.

    y is ±1, and more than two classes are each fitted against the rest. It ends if and only if a
    plane separates them. The coefficients are differentiable in X, η and the weights, with the
    sequence of mistakes held fixed. They depend on the units of X.

    Args:
        X: The features, `(n, p)`, or `(n,)` for one.
        labels: Integers, `(n,)`.
        online: Whether to update after each row, in their order, or once in each pass.
        margin: What each row's score must exceed.
        learning_rate: η.
        max_steps: The most passes over the rows.
        unfinished: What to do if rows are still wrong then: `"fail"`, or `"keep"` the last
            coefficients, with `converged` False.
        classes: The number of classes, which is needed if the labels are traced.
        freq_weights: How often each row is repeated, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_CONVERGED`, or `DEGENERATE` for an
            empty class.

    >>> from jstat import classification
    >>> fit = classification.perceptron([[1, 2], [2, 0], [3, 1], [2, 3]], [1, 1, -1, -1])
    >>> print(fit.intercept, fit.coef, fit.updates)
    12.0 [-5. -2.] 52
    """
    check_choice("online", online, (True, False))
    check_choice("unfinished", unfinished, ("fail", "keep"))
    check_solver(None, max_steps)
    data = Labelled.of(X, labels, freq_weights, classes)
    rate, margin = as_numbers(data.X.dtype, learning_rate=learning_rate, margin=margin)
    terms = Terms(data, rate, margin, bool(online), unfinished == "keep")
    return deliver(_perceptron(terms, max_steps), check)


@compiled()
def _perceptron(terms: Terms, max_steps: Array) -> PerceptronFit:
    diagnosis, fields, (classes, runs) = estimate(solve, formula, terms, max_steps)
    converged = ~runs.moving & diagnosis.ok
    fields |= {"converged": converged, "updates": runs.updates, "passes": runs.passes}
    if terms.data.count == 2:
        fields = jax.tree.map(lambda functions: functions[0], fields)
    return PerceptronFit(
        diagnosis, classes, rows=None, kernel=as_kernel(None, terms.data.X), **fields
    )
