"""The results of multinomial logistic regression."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.record import static
from jstat.core.status import Fault
from jstat.core.tables import number, table
from jstat.inference.fit import Fit
from jstat.regression.classifier import ProbabilisticClassifier
from jstat.regression.fit import Coefficients

_TITLE = "Multinomial logistic regression"


class Logits(Coefficients, ProbabilisticClassifier):
    """Scores that are each class's log odds against the first, and linear in x.

    Attributes:
        params: A row for each later class, with the intercept first, `(K − 1, 1 + p)`. `coef`,
            `(K − 1, p)`, and `intercept`, `(K − 1,)`, are views.
        center: A point among the rows, from which scores lose no digits to a shift in X.
        levels: The log odds there, `(K − 1,)`.
        loglik: The log-likelihood, without any penalty.
        has_intercept: Whether the first parameter of each row is an intercept.
    """

    params: Array
    center: Array
    levels: Array
    loglik: Array
    has_intercept: bool = static()

    def _columns(self) -> int:
        return self.center.shape[-1]

    def _scores(self, X: Array) -> Array:
        return jnp.pad((X - self.center) @ self.coef.T + self.levels, ((0, 0), (1, 0)))


class MultinomialFit(Logits, Fit):
    """`Logits` by maximum likelihood. `stderr` is shaped like `params`, and `cov` goes by rows."""

    def _title(self) -> str:
        return _TITLE

    def _nesting_checks(self, restricted: Any) -> dict[Fault, Array]:
        if self.classes.shape != restricted.classes.shape:
            raise ValueError("Fits with different numbers of classes are not nested.")
        return super()._nesting_checks(restricted)

    def _names(self, params: Any) -> list[str]:
        classes = np.reshape(self.classes, (-1, len(params) + 1))[np.argmax(self.ok)]
        return [f"class {label}: {name}" for label in classes[1:] for name in self._labels()]

    def _notes(self) -> list[str]:
        return [f"The log odds are against class {self.classes[0]}."]


class PenalizedMultinomialFit(Logits):
    """`Logits` under a ridge `penalty`. They are biased, so there are no standard errors."""

    penalty: Array

    def summary(self) -> str:
        """A column of coefficients for each class but the first."""
        if outline := self._outline(_TITLE, "fits"):
            return outline
        titles = [f"class {label}" for label in self.classes[1:]]
        rows = table(self._labels(), dict(zip(titles, np.asarray(self.params), strict=True)))
        footer = f"log-likelihood {self.loglik:.2f}\nThe log odds are against class "
        return f"{_TITLE}: penalty {number(self.penalty)}\n\n{rows}\n\n{footer}{self.classes[0]}."
