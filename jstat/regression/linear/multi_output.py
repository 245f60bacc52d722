"""Least squares for several responses on one design."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats
from jstat.core.record import static
from jstat.core.result import deliver, per_fit
from jstat.inference.covariance import covariance, safe_sqrt, unknown_where
from jstat.inference.estimate import evaluate_after
from jstat.inference.faults import non_finite
from jstat.inference.fit import Fit
from jstat.linalg.basis import Frame
from jstat.linalg.cholesky import diagonal
from jstat.linalg.joint import Joint
from jstat.regression.data import Data
from jstat.regression.fit import OUT_OF_RANGE, coefficient_names, new_rows, out_of_range, uncentered
from jstat.regression.linear.solution import r_squared
from jstat.regression.noise import is_exact, log_precision, noise_checks


class MultiOutputFit(Fit):
    """A fit of m responses. `params` and `stderr` are `(k, m)`, with a column for each.

    Attributes:
        noise_cov: Σ, `(m, m)`: the residuals' products over `df_resid`.
        unscaled_cov: (XᵀWX)⁻¹, `(k, k)`.
        r_squared: `(m,)`.
        exact: Which responses have residuals that are all rounding error, `(m,)`.
        aliased: Which rows of `params` were dropped, `(k,)`.
        has_intercept: Whether the first row is an intercept.
    """

    noise_cov: Array
    unscaled_cov: Array
    r_squared: Array
    exact: Array
    aliased: Array
    has_intercept: bool = static()

    # (XᵀWX)⁻¹ ⊗ Σ has (km)² entries, so it is formed only on request.
    cov: ClassVar[Any] = property(lambda self: self._kronecker())  # type: ignore[misc]

    @property
    def coef(self) -> Array:
        """The slopes, `(p, m)`."""
        return self.params[..., int(self.has_intercept) :, :]

    @property
    def intercept(self) -> Array:
        """The intercepts, `(m,)`, which are 0 if the model has none."""
        return self.params[..., 0, :] if self.has_intercept else 0 * self.noise_cov[..., 0]

    def predict(self, X: ArrayLike) -> Array:
        """The fitted means for each row of `X`, `(n, m)`."""
        return self._predict(*new_rows(X, self.aliased.shape[-1] - self.has_intercept))

    @per_fit
    def _predict(self, X: Array) -> Array:
        def means(params: Array, X: Array) -> Array:
            params = jnp.where(self.aliased[:, None], 0, params)
            return X @ params[1:] + params[0] if self.has_intercept else X @ params

        return guard(self.ok, means, self.params, X)

    @per_fit
    def _kronecker(self) -> Array:
        def product(unscaled: Array, noise: Array) -> Array:
            known = jnp.kron(jnp.nan_to_num(unscaled, posinf=jnp.inf, neginf=-jnp.inf), noise)
            return unknown_where(jnp.repeat(self.aliased, len(noise)), known[0], known)[1]

        return guard(self.ok, product, self.unscaled_cov, self.noise_cov)

    def _title(self) -> str:
        return "Multi-output least squares"

    def _wald_df(self) -> Array:
        return self.df_resid

    def _notes(self) -> list[str]:
        exact = ", ".join(f"y{j}" for j in jnp.flatnonzero(self.exact))
        return [f"Fitted exactly, so with errors that show only rounding: {exact}."] * bool(exact)

    def _names(self, params: Array) -> list[str]:
        names = coefficient_names(len(params), self.has_intercept)
        return [f"y{j} {name}" for name in names for j in range(params.shape[1])]


def multi_output(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    aliased: str = "fail",
    check: bool = True,
) -> MultiOutputFit:
    """Fit Y = XB + noise, whose rows are independent with an unknown covariance Σ.

    Each column of B is `ols` of that response, and `cov` is (XᵀWX)⁻¹ ⊗ Σ. `loglik` is the Gaussian
    maximum, which is infinite if Σ is singular. Every estimate is differentiable in the data.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one.
        Y: The responses, `(n, m)`.
        intercept: As for `ols`, like the remaining options.

    Raises:
        FitError: With the statuses of `ols`.

    >>> from jstat import regression
    >>> Y = [[2, 1], [4, 0], [5, 2], [4, 2], [5, 5]]
    >>> print(regression.multi_output([1, 2, 3, 4, 5], Y).params.round(2))
    [[ 2.2 -1. ]
     [ 0.6  1. ]]
    """
    X, Y, weights, freq_weights = as_floats(X=X, Y=Y, weights=weights, freq_weights=freq_weights)
    if Y is None or Y.ndim != 2 or not Y.size or Y.shape[:1] != jnp.shape(X)[:1]:
        raise ValueError(f"Y must be a matrix with a row for each row of X, not {jnp.shape(Y)}.")
    data = Data.of(
        X, Y[:, 0], intercept=intercept, aliased=aliased, weights=weights, freq_weights=freq_weights
    )
    return deliver(_multi_output(data, Y), check)


@compiled()
def _multi_output(data: Data, Y: Array) -> MultiOutputFit:
    fields, (aliased, exact) = evaluate_after(Data.frame, _formula, data, Y)
    return MultiOutputFit(
        **fields, exact=exact & fields["diagnosis"].ok, **data.shape_fields(aliased)
    )


def _formula(frame: Frame, data: Data, Y: Array) -> tuple[Any, dict[str, Array], Any]:
    weights, total = data.shares()
    joint = Joint.on(frame, data.X, Y, weights)
    units, aliased, response, effects = joint.units, joint.aliased, joint.response, joint.effects
    products, unit, df = joint.rest.T @ joint.rest, 1 / response.scale, data.df_resid(aliased)
    root, squares = uncentered(units, joint.root), diagonal(products)

    params = (units.scales[:, None] * (root @ effects) * unit).at[0].add(response.center)
    unscaled_stderr, unscaled_cov = unknown_where(
        aliased, *covariance(root, units.scales / jnp.sqrt(total))
    )
    sigma = safe_sqrt(squares * (total / df)) * unit
    stderr = jnp.where(aliased, 0, unscaled_stderr)[:, None] * sigma

    nobs, m = data.nobs(), len(unit)
    resolved = diagonal(joint.rest) > 0
    log_sizes = jnp.log(unit * jnp.where(resolved, diagonal(joint.rest), 1))
    loglik = -nobs * (m / 2 * (math.log(2 * math.pi) + 1 + jnp.log(total / nobs)) + log_sizes.sum())
    loglik += m * log_precision(data.weights, data.frequencies())

    checks = {non_finite("column {index} of Y"): jnp.isnan(response.scale)}
    checks = data.value_checks(joint, response=checks) | data.rank_checks(aliased)
    explained = jnp.sum(effects[int(data.intercept) :] ** 2, axis=0)
    fields = {
        "params": jnp.where(aliased[:, None], jnp.nan, params),
        "stderr": jnp.where(aliased[:, None], jnp.nan, stderr),
        "noise_cov": products * (total / df) * unit * unit[:, None],
        "unscaled_cov": unscaled_cov,
        "r_squared": r_squared(squares, squares + explained),
        "loglik": jnp.where(jnp.all(resolved), loglik, jnp.inf),
    }
    lost = jnp.any(out_of_range(params, units.scales[:, None], unit), axis=1) & ~aliased
    return (
        checks | noise_checks(None, df) | {OUT_OF_RANGE: lost},
        fields,
        (aliased, is_exact(squares)),
    )
