"""What the results of all classifiers share."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.result import Result, per_fit
from jstat.regression.fit import new_rows
from jstat.regression.labelled import NO_CLASS


class Classifier(Result):
    """A rule that gives each row the class with the highest score.

    Attributes:
        classes: The label of each of the K classes, in increasing order.
    """

    classes: Array

    def decision_function(self, X: ArrayLike) -> Array:
        """The scores of the rows of X, `(n, K)`. For two classes, the second's lead, `(n,)`."""
        return self._decision_function(*new_rows(X, self._columns()))

    def predict(self, X: ArrayLike) -> Array:
        """The label of each row, `(n,)`. It is −2³¹ if that is not finite, and after a failure."""
        return self._predict(*new_rows(X, self._columns()))

    def _columns(self) -> int:
        """The number of columns of X."""
        raise NotImplementedError

    def _rule(self) -> Self:
        """This without any field that the scores do not need, and whose derivative is costly."""
        return self

    def _scores(self, X: Array) -> Array:
        """The scores under one fit, `(n, K)`."""
        raise NotImplementedError

    @per_fit
    def _decision_function(self, X: Array) -> Array:
        scores = guard(self.ok, type(self)._scores, self._rule(), X)
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores

    @per_fit
    def _predict(self, X: Array) -> Array:
        scores = jax.lax.stop_gradient(self._scores(X))
        known = self.ok & ~jnp.any(jnp.isnan(scores), axis=1) & jnp.all(jnp.isfinite(X), axis=1)
        return jnp.where(known, self.classes[jnp.argmax(scores, axis=1)], NO_CLASS)


class ProbabilisticClassifier(Classifier):
    """A classifier whose scores are log probabilities, up to a constant for each row."""

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each class for each row of X, `(n, K)`."""
        return self._predict_proba(*new_rows(X, self._columns()))

    @per_fit
    def _predict_proba(self, X: Array) -> Array:
        return guard(self.ok, lambda fit, X: jax.nn.softmax(fit._scores(X)), self._rule(), X)
