"""The result of `factor_analysis`."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.record import static
from jstat.core.result import Result, deliver, inherited, over_batch, per_fit
from jstat.core.tables import entry_names, table
from jstat.inference.criteria import akaike, schwarz
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.result import HypothesisTest
from jstat.multivariate.data import heading, sample_size
from jstat.regression.fit import new_rows


class FactorFit(Result):
    """The model x = `mean` + Af + noise, whose covariance is AAᵀ + Δ, in the units of the data.

    Attributes:
        loadings: A, `(p, k)`. A factor's largest correlation with a variable is positive.
        noise_variances: The diagonal of Δ, `(p,)`.
        at_bound: Which of those are 0: the Heywood cases.
        mean: `(p,)`.
        score_weights: The factors' best linear estimates are (x − `mean`) times this, `(p, k)`.
        score_cov: The covariance of those estimates' errors, `(k, k)`.
        rank: That of the covariance less Δ. By minimum trace it may be above k.
        discrepancy: log det Σ − log det C + tr Σ⁻¹C − p, for the model's Σ and the sample's C. It
            is None by minimum trace.
        loglik: The Gaussian log-likelihood. It is None by minimum trace, or without `nobs`.
        nobs: The number of observations, counting frequency weights, if it is known.
        title: How it was fitted.
    """

    loadings: Array
    noise_variances: Array
    at_bound: Array
    mean: Array
    score_weights: Array
    score_cov: Array
    rank: Array
    discrepancy: Array | None
    loglik: Array | None
    nobs: Array | None
    title: str = static()

    @property
    def communalities(self) -> Array:
        """The variance that the factors give to each variable, `(p,)`."""
        return self._derive(_communalities, self.loadings)

    @property
    def aic(self) -> Array | None:
        """2k − 2 loglik, where k counts the means, the noise and the loadings up to rotation."""
        return None if self.loglik is None else akaike(self.loglik, self._estimated())

    @property
    def bic(self) -> Array | None:
        """k log(nobs) − 2 loglik."""
        if self.loglik is None or self.nobs is None:
            return None
        return self._derive(schwarz, self.loglik, self._estimated(), self.nobs)

    def transform(self, X: ArrayLike) -> Array:
        """The factor scores of each row of `X`, `(n, k)`."""
        return self._transform(*new_rows(X, self.mean.shape[-1]))

    def fit_test(self, *, check: bool = True) -> HypothesisTest:
        """The likelihood-ratio test that k factors are enough, with Bartlett's correction."""
        sample_size(self.nobs, "fit_test")
        if self.discrepancy is None or spare_moments(*self.loadings.shape[-2:]) == 0:
            raise ValueError(
                "fit_test needs a maximum-likelihood fit with fewer parameters than the covariance "
                "has entries."
            )
        return deliver(_fit_test(self), check)

    def summary(self) -> str:
        """A table of the loadings and noise variances."""
        if outline := self._outline(self.title, "fits"):
            return outline
        names, k = entry_names(self.mean, "x"), self.loadings.shape[1]
        columns = {f"factor {j}": self.loadings[:, j] for j in range(k)}
        lines = [heading(self.title, self.nobs), ""]
        lines.append(table(names, columns | {"noise variance": self.noise_variances}))
        if self.at_bound.any():
            which = ", ".join(names[j] for j in np.flatnonzero(self.at_bound))
            lines.append(f"On the boundary, with no noise (a Heywood case): {which}.")
        if self.rank > k:
            lines.append(f"The common part has rank {self.rank}, and these are its first {k}.")
        return "\n".join(lines)

    def _estimated(self) -> Array:
        p, k = self.loadings.shape[-2:]
        return jnp.full_like(self.mean[..., 0], p * (p + 3) // 2 - spare_moments(p, k))

    @per_fit
    def _transform(self, X: Array) -> Array:
        return guard(self.ok, lambda X, mean, W: (X - mean) @ W, X, self.mean, self.score_weights)


def spare_moments(p: int, k: int) -> int:
    """By how many the entries of a covariance outnumber the parameters of k factors."""
    return ((p - k) ** 2 - (p + k)) // 2


def _communalities(loadings: Array) -> Array:
    return jnp.sum(loadings**2, axis=1)


@compiled()
def _fit_test(fit: FactorFit) -> HypothesisTest:
    p, k = fit.loadings.shape[-2:]

    def single(fit: FactorFit) -> HypothesisTest:
        formula = functools.partial(_bartlett, p, k)
        fields = evaluate(formula, fit.discrepancy, fit.nobs, Result(fit.diagnosis))
        return HypothesisTest(**fields, title=f"Test that {k} factors are enough")

    return over_batch(single, fit)


def _bartlett(p: int, k: int, discrepancy: Array, nobs: Array, fit: Result) -> Found:
    statistic = (nobs - 1 - (2 * p + 5) / 6 - 2 * k / 3) * discrepancy
    df = jnp.full_like(nobs, spare_moments(p, k))
    pvalue = dist.ChiSquared(df).sf(statistic)
    return inherited("fit", fit), {"statistic": statistic, "df": df, "pvalue": pvalue}
