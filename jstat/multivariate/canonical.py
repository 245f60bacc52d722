"""Canonical correlation analysis."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import check_level
from jstat.core.precision import eps
from jstat.core.result import Result, deliver, inherited, over_batch, per_fit
from jstat.core.status import Fault, Status
from jstat.core.tables import number, table
from jstat.inference.estimate import Found, evaluate, evaluate_after
from jstat.inference.testing.result import HypothesisTest, rejects
from jstat.linalg.spectrum import Spectrum
from jstat.multivariate.axes import leading_of, signs
from jstat.multivariate.data import Covariance, Variables, heading, joined, sample_size, two_sets
from jstat.multivariate.triangle import Triangle, dependent
from jstat.regression.fit import new_rows

_NO_TEST = Fault(
    Status.DEGENERATE,
    "The test needs more rows than X and Y have columns together, and no correlation of 1. Get "
    "more rows, or remove what the two sets share exactly.",
)


class RankTests(HypothesisTest):
    """Test i, of r, has the null that the correlations from i on are 0: the rank is at most i."""

    def rank(self, level: float = 0.95) -> Array:
        """How many tests reject, at size 1 − `level`, before one does not. It is −1 on failure."""
        check_level(level)
        count = jnp.sum(jnp.cumprod(rejects(self.pvalue, level), axis=-1), axis=-1)
        return jnp.where(self.ok, count, -1)

    def summary(self, *, level: float = 0.95) -> str:
        """A table of the tests."""
        if outline := self._outline(self.title, "tests"):
            return outline
        columns = {
            "statistic": self.statistic,
            "df": [f"{df:.0f}" for df in np.asarray(self.df)],
            "p-value": [number(p, 3) for p in self.pvalue.tolist()],
        }
        rows = table([f"rank ≤ {i}" for i in range(len(self.pvalue))], columns)
        return f"{self.title}\n\n{rows}\n\nRank {self.rank(level)} at size {1 - level:.4g}."


class CanonicalCorrelations(Result):
    """r = min(p, m) pairs of variates, of unit variance, that are correlated only within a pair.

    Attributes:
        correlations: Largest first, `(r,)`.
        x_weights: The variates of X are (X − `x_mean`) `x_weights`, `(p, r)`.
        y_weights: The same for Y, `(m, r)`.
        x_loadings: The covariance of each column of X with each of its variates, `(p, r)`. A
            variate's largest correlation with a column of X is positive.
        y_loadings: The same for Y, `(m, r)`.
        nobs: The number of observations, counting frequency weights, if it is known.
    """

    correlations: Array
    x_weights: Array
    y_weights: Array
    x_loadings: Array
    y_loadings: Array
    x_mean: Array
    y_mean: Array
    nobs: Array | None

    def transform(self, X: ArrayLike, Y: ArrayLike) -> tuple[Array, Array]:
        """The variates of each row of `X` and of `Y`, both `(n, r)`."""
        p, m = self.x_mean.shape[-1], self.y_mean.shape[-1]
        return self._transform(*new_rows(X, p), *new_rows(Y, m, name="Y"))

    def rank_test(self, *, check: bool = True) -> RankTests:
        """Bartlett's tests of how many correlations are not 0, for large Gaussian samples.

        Statistic i is −(n − 1 − (p + m + 1) / 2) Σ log(1 − κⱼ²) over j ≥ i, on (p − i)(m − i)
        degrees of freedom. It fails as `DEGENERATE` if n ≤ p + m or a correlation is 1.
        """
        sample_size(self.nobs, "rank_test")
        return deliver(_rank_test(self), check)

    def summary(self) -> str:
        """A table of the correlations."""
        if outline := self._outline("Canonical correlations"):
            return outline
        labels = [f"pair {i}" for i in range(len(self.correlations))]
        rows = table(labels, {"correlation": self.correlations})
        return f"{heading('Canonical correlations', self.nobs)}\n\n{rows}"

    @per_fit
    def _transform(self, X: Array, Y: Array) -> tuple[Array, Array]:
        def variates(rows: Array, mean: Array, weights: Array) -> Array:
            return (rows - mean) @ weights

        return (
            guard(self.ok, variates, X, self.x_mean, self.x_weights),
            guard(self.ok, variates, Y, self.y_mean, self.y_weights),
        )


def cca(
    X: ArrayLike | Covariance,
    Y: ArrayLike,
    *,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> CanonicalCorrelations:
    """The combinations of X and of Y that are the most correlated, pair after pair.

    The correlations are the singular values of Σx^(−½) Σxy Σy^(−½), found by QR of the rows. Every
    field is differentiable in the data. A pair whose correlation is tied or 0 is not unique, and
    the derivatives of its weights are NaN.

    Args:
        X: The first set, `(n, p)`, or the `multivariate.Covariance` of both sets.
        Y: The second set, `(n, m)`, or with a covariance, m: the set is its last m variables.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE` for one observation,
            `NOT_POSITIVE_DEFINITE` for a bad covariance, or `RANK_DEFICIENT` if a column is
            constant, or a combination of others in its set.

    >>> import jstat
    >>> print(jstat.cca([1, 2, 3, 4, 5], [1, 3, 2, 5, 4]).correlations.round(6))
    [0.8]
    """
    return deliver(_cca(*two_sets(X, Y, freq_weights)), check)


@compiled()
def _cca(first: Variables, second: Variables) -> CanonicalCorrelations:
    m = second.matrix.shape[1]
    prepare, formula = functools.partial(Triangle.frame, responses=m), functools.partial(_fields, m)
    return CanonicalCorrelations(**evaluate_after(prepare, formula, joined(first, second))[0])


def _fields(m: int, frame: Any, data: Variables) -> tuple[Any, ...]:
    triangle, p = Triangle.on(frame, data), data.matrix.shape[1] - m
    R, unit, second = triangle.factor, triangle.unit[:, None], triangle.last_set(m)
    y_root = triangle.last_root(second)
    correlations, U, V = _singular_pairs(R[:p, p:] @ y_root)
    x_loadings = R[:p, :p].T @ U
    sign = signs(x_loadings / jnp.linalg.norm(R[:, :p], axis=0)[:, None])
    checks = triangle.checks | triangle.finite("X", slice(p)) | triangle.finite("Y", slice(p, None))
    checks |= {dependent("X"): triangle.aliased[:p], dependent("Y"): second.aliased}
    fields = {
        "correlations": jnp.minimum(correlations, 1),
        "x_weights": triangle.root(p) @ U * sign / unit[:p],
        "y_weights": y_root @ V * sign / unit[p:],
        "x_loadings": x_loadings * sign * unit[:p],
        "y_loadings": R[:, p:].T @ (R[:, p:] @ y_root @ V) * sign * unit[p:],
        "x_mean": triangle.mean[:p],
        "y_mean": triangle.mean[p:],
        "nobs": data.nobs,
    }
    return checks, fields, None


def _singular_pairs(H: Array) -> tuple[Array, Array, Array]:
    """The thin SVD, differentiated as the eigenpairs of [[0, H], [Hᵀ, 0]]."""
    (p, m), r = H.shape, min(H.shape)
    U, values, Vt = jnp.linalg.svd(lax.stop_gradient(H))
    rising, falling = (jnp.vstack([U[:, :r], s * Vt[:r].T]) / math.sqrt(2) for s in (1, -1))
    null = jnp.pad(U[:, r:], ((0, m), (0, 0))) if p > m else jnp.pad(Vt[r:].T, ((p, 0), (0, 0)))
    values = jnp.concatenate([values, jnp.zeros_like(null[0]), -values])
    noise = jnp.full_like(values, eps(H, 0.75))
    spectrum = Spectrum(values, jnp.hstack([rising, null, falling]), noise)
    half = jnp.pad(H, ((0, m), (p, 0)))
    values, vectors = leading_of(spectrum, r, half + half.T)
    return values, vectors[:p] * math.sqrt(2), vectors[p:] * math.sqrt(2)


@compiled()
def _rank_test(fit: CanonicalCorrelations) -> RankTests:
    p, m = fit.x_mean.shape[-1], fit.y_mean.shape[-1]

    def single(fit: CanonicalCorrelations) -> RankTests:
        formula = functools.partial(_bartlett, p, m)
        fields = evaluate(formula, fit.correlations, fit.nobs, Result(fit.diagnosis))
        return RankTests(**fields, title="Bartlett's tests of the rank")

    return over_batch(single, fit)


def _bartlett(p: int, m: int, correlations: Array, nobs: Array, fit: Result) -> Found:
    dropped = jnp.arange(len(correlations), dtype=correlations.dtype)
    log_wilks = lax.cumsum(jnp.log1p(-(correlations**2)), reverse=True)
    statistic, df = -(nobs - 1 - (p + m + 1) / 2) * log_wilks, (p - dropped) * (m - dropped)
    undefined = (nobs <= p + m) | (1 - correlations[0] < eps(nobs, 0.75))
    return inherited("fit", fit) | {_NO_TEST: undefined}, {
        "statistic": statistic,
        "df": df,
        "pvalue": dist.ChiSquared(df).sf(statistic),
    }
