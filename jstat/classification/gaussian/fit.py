"""The results of discriminant analysis."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.derivatives import guard
from jstat.core.result import per_fit
from jstat.core.tables import table
from jstat.linalg.cholesky import diagonal
from jstat.regression.classifier import ProbabilisticClassifier


class Discriminant(ProbabilisticClassifier):
    """A Gaussian law for each of K classes.

    Attributes:
        priors: π, `(K,)`, which sum to 1.
        means: μ, `(K, p)`.
        remainders: What rounding took from each mean, which matters in data far from 0.
        covariance: Σ after any shrinkage: `(p, p)` if it is pooled, and else `(K, p, p)`.
        root: Upper-triangular T with T Tᵀ = Σ⁻¹, of the same shape. It is 0 in ignored columns.
        shrinkage: The amount in each class, `(K,)`.
    """

    priors: Array
    means: Array
    remainders: Array
    covariance: Array
    root: Array
    shrinkage: Array
    _title: ClassVar[str]

    def summary(self) -> str:
        """A line for each class."""
        if outline := self._outline(self._title, "fits"):
            return outline
        count, p = self.means.shape
        columns = {"prior": self.priors, "shrinkage": self.shrinkage}
        rows = table([f"class {label}" for label in self.classes], columns)
        ignored = np.flatnonzero(np.atleast_2d(np.diagonal(self.root, 0, -2, -1))[0] == 0)
        note = f"\n\nIgnored as constant: column {', '.join(map(str, ignored))}."
        return f"{self._title}: {count} classes, {p} columns\n\n{rows}{note * bool(len(ignored))}"

    def _columns(self) -> int:
        return self.means.shape[-1]

    def _about(self, X: Array, code: Array | int) -> Array:
        """X less the mean of a class."""
        return (X - self.means[code]) - self.remainders[code]


class QDAFit(Discriminant):
    """A `Discriminant` with the scores −½ (x − μ)ᵀΣ⁻¹(x − μ) − ½ log det Σ + log π."""

    _title = "Quadratic discriminant"

    def _scores(self, X: Array) -> Array:
        def log_density(code: Array) -> Array:
            root, sizes = self.root[code], diagonal(self.root[code])
            distances = jnp.sum((self._about(X, code) @ root) ** 2, axis=1)
            return jnp.sum(jnp.log(jnp.where(sizes == 0, 1, sizes))) - distances / 2

        return lax.map(log_density, jnp.arange(len(self.classes))).T + jnp.log(self.priors)


class LDAFit(Discriminant):
    """A `Discriminant` with the scores (μ − m)ᵀΣ⁻¹(x − (μ + m)/2) + log π, where m is Σ πμ."""

    _title = "Linear discriminant"

    @property
    def coef(self) -> Array:
        """The slopes of `decision_function`, `(K, p)`. For two classes, `(p,)`."""
        return self._line()[0]

    @property
    def intercept(self) -> Array:
        """Its value at 0, `(K,)`. For two classes, one number."""
        return self._line()[1]

    def _whitened(self) -> tuple[Array, Array]:
        """Tᵀ(μ − m) for each class, and m less the first mean."""
        gaps = self._about(self.means, 0) + self.remainders
        middle = self.priors @ gaps
        return (gaps - middle) @ self.root, middle

    def _linear(self, X: Array) -> Array:
        means, middle = self._whitened()
        levels = jnp.log(self.priors) - jnp.sum(means**2, axis=1) / 2
        return (self._about(X, 0) - middle) @ (self.root @ means.T) + levels

    def _scores(self, X: Array) -> Array:
        # One remote class makes every linear score huge. Those of a row's near rivals keep their
        # digits when they are measured from the best class.
        best, means = jnp.argmax(self._linear(X), axis=1), self._whitened()[0]
        distances = jnp.sum((means[:, None] - means) ** 2, axis=2)
        pulls = self._about(X, best) @ (self.root @ means.T)
        pulls -= jnp.take_along_axis(pulls, best[:, None], axis=1)
        return pulls - distances[best] / 2 + jnp.log(self.priors)

    @per_fit
    def _decision_function(self, X: Array) -> Array:
        return guard(self.ok, lambda fit, X: _lead(fit._linear(X).T).T, self, X)

    @per_fit
    def _line(self) -> tuple[Array, Array]:
        def line(fit: LDAFit) -> tuple[Array, Array]:
            at_zero = fit._linear(jnp.zeros_like(fit.means[0]))
            return _lead(fit._whitened()[0] @ fit.root.T), _lead(at_zero)

        return guard(self.ok, line, self)


def _lead(values: Array) -> Array:
    """A value for each class, or with two classes, the second's less the first's."""
    return values[1] - values[0] if len(values) == 2 else values
