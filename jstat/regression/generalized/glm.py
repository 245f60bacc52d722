"""`glm`, the public face of this package."""

import functools
from typing import Any

import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers
from jstat.core.result import deliver
from jstat.inference.estimate import estimate
from jstat.optim.driver import check_solver
from jstat.regression.data import Data
from jstat.regression.generalized.fit import GLMFit
from jstat.regression.generalized.model import Inputs, Model
from jstat.regression.generalized.solve import formula, solve


def glm(
    X: ArrayLike,
    y: ArrayLike,
    *,
    family: str,
    link: str | None = None,
    offset: ArrayLike | None = None,
    dispersion: ArrayLike | str | None = None,
    size: ArrayLike | None = None,
    firth: bool = False,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    aliased: str = "fail",
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 100,
    check: bool = True,
) -> GLMFit:
    """Fit link(μ) = β₀ + xᵀβ + offset, where y has mean μ and variance φ V(μ) / weight.

    The estimates maximize the likelihood. Their classical covariance is φ (XᵀWX)⁻¹, from the
    expected information. Every estimate is differentiable in `X`, `y`, `offset`, `dispersion`,
    `size` and both kinds of weight.

    | `family` | y | V(μ) | `link`, with the default first |
    |---|---|---|---|
    | `"binomial"` | 0 to 1 | μ(1 − μ) | `"logit"`, `"probit"`, `"cloglog"`, `"log"`, `"identity"` |
    | `"poisson"` | 0 or more | μ | `"log"`, `"identity"` |
    | `"negative_binomial"` | 0 or more | μ + μ² / size | `"log"`, `"identity"` |
    | `"gaussian"` | any | 1 | `"identity"`, `"log"`, `"inverse"` |
    | `"gamma"` | positive | μ² | `"inverse"`, `"log"`, `"identity"` |
    | `"inverse_gaussian"` | positive | μ³ | `"inverse_squared"`, and those of the gamma |

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        family: The law of the response.
        link: The link.
        offset: A known part of the linear predictor, `(n,)`, such as a log exposure.
        dispersion: φ, or `"pearson"` to estimate it as Pearson's χ² over `df_resid`. By default it
            is 1 for counts and proportions, and is estimated for the other families.
        size: The negative binomial size. By default it is estimated by maximum likelihood.
        firth: Whether to add ½ log det XᵀWX to the log-likelihood, which removes most of the bias
            and gives finite estimates under separation. For logistic and log-linear Poisson fits.
        intercept: Whether to add an intercept, as the first parameter.
        weights: Precisions, `(n,)`. For the binomial family, the trials behind each proportion.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        cov: As for `ols`. The bread of a sandwich is the observed Hessian, and its leverages are
            those of W.
        clusters: As for `ols`.
        lags: As for `ols`.
        aliased: What to do with a column that is a combination of earlier ones: `"fail"`, or
            `"drop"` it as R does.
        optimizer: An optax optimizer to use in place of Newton's method.
        max_steps: The most evaluations of the likelihood.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` or `NOT_CONVERGED`;
            `SEPARATED` if the likelihood has no maximum; `NOT_POSITIVE_DEFINITE` if it has no
            strict one; or `DEGENERATE` if the maximum is on the edge of the mean's range, or the
            rows are too few for the dispersion or the covariance.

    >>> import jstat
    >>> fit = jstat.glm([0, 1], [0.3, 0.8], weights=[10, 10], family="binomial")
    >>> print(fit.params.round(4), fit.stderr.round(4))
    [-0.8473  2.2336] [0.6901 1.0494]
    """
    model = Model.of(family, link, dispersion, size, firth)
    check_solver(optimizer, max_steps)
    data = Data.of(
        X,
        y,
        intercept=intercept,
        aliased=aliased,
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
        cov=cov,
        clusters=clusters,
        lags=lags,
    )
    if firth and data.sandwich is not None:
        raise ValueError("firth=True has only the classical covariance. Omit cov and clusters.")

    def number(name: str, value: Any) -> Array | None:
        return None if value is None else as_numbers(data.y.dtype, **{name: value})[0]

    known = None if model.pearson else dispersion
    inputs = Inputs(data, number("dispersion", known), number("size", size))
    return deliver(_glm(inputs, max_steps, model, optimizer), check)


@compiled(static_argnums=(2, 3))
def _glm(inputs: Inputs, max_steps: Array, model: Model, optimizer: Any) -> GLMFit:
    diagnosis, estimates, constants = estimate(
        functools.partial(solve, model, optimizer),
        functools.partial(formula, model),
        inputs,
        max_steps,
    )
    return GLMFit(
        diagnosis=diagnosis,
        exact=constants.exact & diagnosis.ok,
        family=model.family,
        link=model.link,
        model=model,
        has_offset=inputs.data.offset is not None,
        **inputs.data.shape_fields(constants.aliased),
        **estimates,
    )
