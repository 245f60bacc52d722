"""Kernel ridge regression."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.result import Result, deliver, per_fit
from jstat.core.tables import number
from jstat.kernels import Kernel
from jstat.regression.fit import new_rows
from jstat.regression.kernel.solve import Terms, Trend, fit


class KernelFit(Result):
    """The function f(x) = Σ aᵢ k(xᵢ, x), with any trend added.

    Attributes:
        dual_coef: a, `(n,)`.
        rows: The xᵢ, `(n, p)`.
        kernel: k.
        squared_norm: aᵀKa, the square of the sum's norm in the kernel's Hilbert space.
        nobs: The number of observations, counting frequency weights.
        trend: The trend's columns, or None.
        theta: Their coefficients. `trend_coef` has them in the units of X.
    """

    dual_coef: Array
    rows: Array
    kernel: Kernel
    squared_norm: Array
    nobs: Array
    trend: Trend | None
    theta: Any

    @property
    def trend_coef(self) -> Array | None:
        """The intercept, and then any slopes. None if there is no trend."""
        return None if self.trend is None else self._trend_coef()

    def predict(self, X: ArrayLike) -> Array:
        """f at each row of X."""
        return self._predict(self._new_rows(X))

    def summary(self) -> str:
        """The size of the fit, its kernel and its norm."""
        return self._outline(self._title(), "fits") or (
            f"{self._title()}: {self.nobs:,.10g} observations, {self.kernel.name} kernel\n"
            f"{self._footer()}"
        )

    def _title(self) -> str:
        return "Kernel ridge regression"

    def _footer(self) -> str:
        return f"squared norm {number(self.squared_norm)}"

    def _new_rows(self, X: ArrayLike) -> Array:
        return new_rows(X, self.rows.shape[-1])[0]

    def _mean(self, X: Array) -> Array:
        X = X.astype(jnp.result_type(X, self.rows))
        values = self.kernel.times(X, self.rows.astype(X.dtype), self.dual_coef)
        return values if self.trend is None else values + self.trend.columns(X) @ self.theta

    @per_fit
    def _predict(self, X: Array) -> Array:
        return guard(self.ok, KernelFit._mean, self, X)

    @per_fit
    def _trend_coef(self) -> Array:
        return guard(self.ok, lambda t, v: t.units.restore(t.axes @ v), self.trend, self.theta)


def kernel_ridge(
    X: ArrayLike,
    y: ArrayLike,
    penalty: ArrayLike,
    *,
    kernel: Kernel | Callable[[Array, Array], Any],
    trend: str | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> KernelFit:
    """Minimize Σ (y − f(x))² + penalty · ‖f‖² over the Hilbert space of a kernel.

    The solution is f(x) = Σ aᵢ k(xᵢ, x) with a = (K + penalty · I)⁻¹ y. It takes an n × n matrix.
    All is differentiable in X, y, the penalty, the weights and the kernel's numbers.

    Args:
        X: The inputs, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`. It is not centred, unless there is a trend.
        penalty: scikit-learn's `alpha`. 0 interpolates. For rows of precision q, give penalty / q,
            `(n,)`.
        kernel: One of `jstat.kernels`, or a positive semi-definite function of two rows.
        trend: `"constant"` or `"linear"` adds that function of x to f, with no penalty.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` for a linear trend in
            collinear columns, or `NOT_POSITIVE_DEFINITE`.

    >>> from jstat import kernels, regression
    >>> fit = regression.kernel_ridge([0, 1, 2], [1, 3, 2], 0.1, kernel=kernels.Gaussian())
    >>> print(fit.predict([0.5]).round(4))
    [2.054]
    """
    terms = Terms.of(X, y, kernel, trend, freq_weights, 1, penalty=penalty)
    return deliver(_kernel_ridge(terms), check)


@compiled()
def _kernel_ridge(terms: Terms) -> KernelFit:
    diagnosis, fields, (_, trend) = fit(terms)
    del fields["log_evidence"], fields["noise_ratio"]
    return KernelFit(diagnosis, **fields, nobs=terms.data.nobs(), trend=trend)
