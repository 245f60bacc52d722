"""`linear`, the public face of this package."""

from typing import Any

import jax
from jax.typing import ArrayLike

from jstat.bayes.linear_model.fit import LinearPosterior
from jstat.bayes.linear_model.rows import Rows
from jstat.bayes.linear_model.solve import Earlier, Model, posterior
from jstat.bayes.prior import Prior
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numeric
from jstat.core.result import deliver
from jstat.regression.data import Data


def linear(
    X: ArrayLike,
    y: ArrayLike,
    *,
    noise: ArrayLike | None = None,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
    prior_precision: ArrayLike | None = None,
    prior: LinearPosterior | None = None,
    intercept: bool = True,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> LinearPosterior:
    """The posterior of θ ~ N(μ, P), given y = Xθ + noise of covariance R.

    Its covariance is Λ = (P⁻¹ + XᵀR⁻¹X)⁻¹ and its mean μ + ΛXᵀR⁻¹(y − Xμ). X may have any shape and
    rank. If R or P is left out, it is the multiple of I that maximizes the evidence, and the
    posterior takes that as known. All is differentiable in every array, through that choice too,
    but in a singular `prior_cov` only at constant rank.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        noise: R: a variance, one for each row, or a positive definite matrix.
        prior_mean: μ: a number or a vector. It is 0 by default.
        prior_cov: P: a variance, a diagonal or a matrix, which may be singular. A number, or an
            array of size p, is for the slopes, and leaves the intercept's prior flat. One of size
            p + 1 starts with the intercept.
        prior_precision: P⁻¹ in its place. Where it is 0, the prior is flat.
        prior: An earlier result, in place of those three.
        intercept: Whether to add an intercept, as the first parameter.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE`,
            `RANK_DEFICIENT` if neither the data nor the prior determine a slope, or `DEGENERATE`
            if the data do not determine a variance that was left out.

    >>> from jstat import bayes
    >>> fit = bayes.linear([0, 1, 2], [1, 2, 2], noise=1, prior_cov=[1, 1])
    >>> print(fit.params.round(4), fit.log_evidence.round(4))
    [0.8 0.6] -4.8108
    """
    data = Data.of(X, y, intercept=intercept, aliased="fail", freq_weights=freq_weights)
    rows, p = Rows(data, _as_noise(noise, data)), data.X.shape[1]
    if prior is not None:
        if not (prior_mean is prior_cov is prior_precision is None):
            raise ValueError("prior takes the place of prior_mean, prior_cov and prior_precision.")
        model = Model(rows, _as_earlier(prior, data), False, (noise is None, False))
        return deliver(_linear(model), check)
    given = Prior.of(prior_mean, prior_cov, prior_precision, data.y.dtype)
    unknown = prior_cov is None and prior_precision is None
    flat = data.intercept and (unknown or given.spread.shape[:1] != (p + 1,))
    advice = f" To include the intercept, give {given.name} the size {p + 1}." * flat
    if flat and not p:
        raise ValueError(f"X has no columns, so the prior is for nothing.{advice}")
    given.check_size(p + data.intercept - flat, advice)
    return deliver(_linear(Model(rows, given, flat, (noise is None, unknown))), check)


def _as_noise(noise: Any, data: Data) -> Any:
    if noise is None:
        return None
    noise, n = as_numeric("noise", noise).astype(data.y.dtype), len(data.y)
    if noise.shape not in ((), (n,), (n, n)):
        raise ValueError(f"noise must have shape (), ({n},) or ({n}, {n}), not {noise.shape}.")
    if noise.ndim == 2 and data.weighted:
        raise ValueError("freq_weights needs independent rows, so noise cannot be a matrix.")
    return noise


def _as_earlier(prior: Any, data: Data) -> Earlier:
    if not isinstance(prior, LinearPosterior):
        raise ValueError(
            "prior must be a result of bayes.linear. Or give prior_mean and prior_cov."
        )
    size = data.X.shape[1] + data.intercept
    if prior.params.shape != (size,) or prior.has_intercept != data.intercept:
        raise ValueError(
            f"prior must be one fit with the same columns and intercept, so {size} parameters, but "
            f"has params of shape {prior.params.shape} and intercept={prior.has_intercept}."
        )
    earlier = Earlier(prior.params, prior.factors)
    same = prior.params.dtype == data.y.dtype
    return earlier if same else jax.tree.map(lambda v: v.astype(data.y.dtype), earlier)


@compiled()
def _linear(model: Model) -> LinearPosterior:
    (diagnosis, fields), data = posterior(model), model.rows.data
    return LinearPosterior(diagnosis, **fields, nobs=data.nobs(), has_intercept=data.intercept)
