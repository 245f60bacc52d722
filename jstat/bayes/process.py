"""Gaussian-process regression."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import check_level
from jstat.core.result import deliver, per_fit
from jstat.dist import Normal
from jstat.inference.covariance import safe_sqrt
from jstat.kernels import Kernel
from jstat.linalg.cholesky import plain_inverse_root
from jstat.regression.kernel.ridge import KernelFit
from jstat.regression.kernel.solve import Terms, fit
from jstat.regression.kernel.system import System


class ProcessFit(KernelFit):
    """The posterior of a function f. `predict` is its mean. Its variances leave out the noise.

    Attributes:
        log_evidence: The log marginal likelihood of y.
        prior_variance: The factor on the kernel.
        noise_ratio: Each row's noise over that, `(n,)`.
        freq_weights: As given.
        lower: The Cholesky factor of the fit's system, `(n, n)`.
    """

    log_evidence: Array
    prior_variance: Array
    noise_ratio: Array
    freq_weights: Array | None
    lower: Array

    def predict_variance(self, X: ArrayLike) -> Array:
        """The variance of f at each row of X, `(m,)`."""
        return self._variance_at(self._new_rows(X))

    def predict_cov(self, X: ArrayLike) -> Array:
        """The covariance of f at the rows of X, `(m, m)`."""
        return self._cov_at(self._new_rows(X))

    def mean_interval(self, X: ArrayLike, level: float = 0.95) -> Array:
        """A credible interval for f at each row of X, `(m, 2)`."""
        check_level(level)
        return self._interval_at(self._new_rows(X), level)

    def _title(self) -> str:
        return "Gaussian process"

    def _footer(self) -> str:
        return f"log evidence {self.log_evidence:.2f}"

    def _spread(self, X: Array, whole: bool) -> Array:
        X, rows, kernel = X.astype(self.rows.dtype), self.rows, self.kernel
        lower, cross = lax.stop_gradient(self.lower), kernel.matrix(rows, X)
        system = System(kernel.matrix(rows, rows), self.noise_ratio, self.freq_weights, lower)
        prior = kernel.matrix(X, X) if whole else kernel.diagonal(X)
        spread = prior - system.explained(cross, whole=whole)
        if self.trend is not None:
            Z = self.trend.columns(rows)
            solved = system.solve(system.weigh(Z))
            doubt = (self.trend.columns(X) - cross.T @ solved) @ plain_inverse_root(Z.T @ solved)
            spread += doubt @ doubt.T if whole else jnp.sum(doubt**2, axis=1)
        return self.prior_variance * spread

    def _variance(self, X: Array) -> Array:
        variance = self._spread(X, False)
        # At a row with no noise, rounding can leave it just below 0.
        return variance - lax.stop_gradient(jnp.minimum(variance, 0))

    @per_fit
    def _variance_at(self, X: Array) -> Array:
        return guard(self.ok, ProcessFit._variance, self, X)

    @per_fit
    def _cov_at(self, X: Array) -> Array:
        return guard(self.ok, lambda fit, X: fit._spread(X, True), self, X)

    @per_fit
    def _interval_at(self, X: Array, level: Array) -> Array:
        def ends(fit: ProcessFit, X: Array) -> Array:
            reach = Normal().isf((1 - level) / 2).astype(X.dtype) * safe_sqrt(fit._variance(X))
            return fit._mean(X)[:, None] + jnp.stack([-reach, reach], axis=1)

        return guard(self.ok, ends, self, X)


def gaussian_process(
    X: ArrayLike,
    y: ArrayLike,
    *,
    kernel: Kernel | Callable[[Array, Array], Any],
    noise: ArrayLike,
    prior_variance: ArrayLike = 1.0,
    trend: str | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> ProcessFit:
    """The posterior of f, where y = f(x) + noise and f has the covariance prior_variance · k(x, z).

    Its mean is `regression.kernel_ridge` with the penalty noise / prior_variance. It takes an n × n
    matrix. The evidence and the predictions are differentiable in X, y, both variances, the weights
    and the kernel's numbers.

    Args:
        X: The inputs, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        kernel: k: one of `jstat.kernels`, or a positive semi-definite function of two rows.
        noise: The variance of the noise: one number, or `(n,)`. 0 interpolates.
        prior_variance: The factor on the kernel.
        trend: The prior mean of f is 0, or is `"constant"` or `"linear"` in x. Its coefficients
            have a flat prior of density 1, so the evidence is the restricted likelihood.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the statuses of `regression.kernel_ridge`.

    >>> from jstat import bayes, kernels
    >>> fit = bayes.gaussian_process([0, 1, 2], [1, 3, 2], kernel=kernels.Gaussian(), noise=0.1)
    >>> print(fit.predict_variance([0.5]).round(4))
    [0.0824]
    """
    terms = Terms.of(X, y, kernel, trend, freq_weights, prior_variance, noise=noise)
    return deliver(_gaussian_process(terms), check)


@compiled()
def _gaussian_process(terms: Terms) -> ProcessFit:
    diagnosis, fields, (lower, trend) = fit(terms)
    return ProcessFit(
        diagnosis,
        **fields,
        nobs=terms.data.nobs(),
        trend=trend,
        prior_variance=terms.variance,
        freq_weights=terms.data.freq_weights,
        lower=lower,
    )
