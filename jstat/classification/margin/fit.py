"""The results of the classifiers that are expansions in a kernel."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.result import per_fit
from jstat.core.tables import table
from jstat.kernels import Kernel
from jstat.regression.classifier import Classifier
from jstat.regression.fit import new_rows


class Expansion(Classifier):
    """m functions g(x) = Σ aᵢ k(xᵢ, x) + b. For two classes there is one, and no axis of m.

    Attributes:
        intercept: b, `(m,)`.
        coef: Under the linear kernel, the slopes of g, `(m, p)`. Otherwise None.
        dual_coef: a, with an entry for every row of the fit, `(m, n)`.
        rows: Those rows, unless the kernel is linear.
        kernel: k.
    """

    intercept: Array
    coef: Any
    dual_coef: Any
    rows: Any
    kernel: Kernel

    def _columns(self) -> int:
        return (self.rows if self.coef is None else self.coef).shape[-1]

    def _values(self, X: Array) -> Array:
        """g at each row, `(n, m)`."""
        if self.coef is not None:
            return X @ jnp.atleast_2d(self.coef).T + self.intercept
        return self.kernel.times(X, self.rows, jnp.atleast_2d(self.dual_coef).T) + self.intercept

    def _scores(self, X: Array) -> Array:
        values = self._values(X)
        return jnp.pad(values, ((0, 0), (1, 0))) if len(self.classes) == 2 else values

    def _heading(self, title: str) -> str:
        return f"{title}: {len(self.classes)} classes, {self.kernel.name} kernel"


class SVMFit(Expansion):
    """A machine for each pair of classes, in the order (0, 1), (0, 2), …, (1, 2), ….

    Each g is positive for the later class, and a = λy. With more than two classes, a class's score
    is the number of pairs that it wins, and its sum of g breaks ties, as in scikit-learn.

    Attributes:
        margin: 1 / ‖β‖, the distance from the boundary to where g is ±1, `(m,)`.
        objective: The minimum of ½‖β‖² + C Σ hinge, `(m,)`.
        violation: By how much the values of g miss the KKT conditions, `(m,)`.
    """

    margin: Array
    objective: Array
    violation: Array

    @property
    def support(self) -> Array:
        """Which rows are support vectors of some machine, `(n,)`. In a failed fit, none."""
        support = jnp.abs(self.dual_coef) > 0
        return support if self.classes.shape[-1] == 2 else jnp.any(support, axis=-2)

    def pairwise(self, X: ArrayLike) -> Array:
        """Each machine's g at the rows of X, `(n, m)`."""
        return self._pairwise(*new_rows(X, self._columns()))

    def summary(self) -> str:
        """A line for each machine."""
        if outline := self._outline("Support vector machine", "fits"):
            return outline
        pairs = np.asarray(self.classes)[np.transpose(np.triu_indices(len(self.classes), 1))]
        counts = np.count_nonzero(np.atleast_2d(self.dual_coef), axis=1)
        columns = {"support vectors": [f"{count:,}" for count in counts], "margin": self.margin}
        rows = table(
            [f"{b} against {a}" for a, b in pairs], columns | {"objective": self.objective}
        )
        return f"{self._heading('Support vector machine')}\n\n{rows}"

    def _rule(self) -> Self:
        return dataclasses.replace(self, margin=self.intercept, objective=self.intercept)

    def _scores(self, X: Array) -> Array:
        if len(self.classes) == 2:
            return super()._scores(X)
        units = np.eye(len(self.classes), dtype=X.dtype)
        earlier, later = (units[side] for side in np.triu_indices(len(units), 1))
        values = self._values(X)
        lead = values @ (later - earlier)
        return (values > 0) @ later + (values <= 0) @ earlier + lead / (3 * (jnp.abs(lead) + 1))

    @per_fit
    def _pairwise(self, X: Array) -> Array:
        return guard(self.ok, Expansion._values, self._rule(), X)
