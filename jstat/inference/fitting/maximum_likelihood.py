"""Maximum likelihood for any model."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import deliver
from jstat.inference.fitting.extremum import extremum, fixed_entries
from jstat.inference.fitting.likelihood import Likelihood
from jstat.inference.fitting.limits import LikelihoodFit
from jstat.inference.sandwich import Sandwich
from jstat.optim.driver import check_solver


def mle(
    model: Callable[[Any], Any],
    y: ArrayLike,
    init: Any,
    *,
    freq_weights: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    until: ArrayLike | None = None,
    lower: Any = None,
    upper: Any = None,
    fixed: Any = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 200,
    check: bool = True,
) -> LikelihoodFit:
    """Maximize Σ `model(params).log_prob(y)`.

    A step to invalid parameters is cut back, so a scale or a rate needs no transformation. The fit
    is a local maximum. It is differentiable in `y`, the weights, the limits and any array that
    `model` closes over.

    Args:
        model: Maps parameters to the law of the data: one of `jstat.dist`, or any object with a
            `log_prob` method, and for censored data `log_sf` and `log_cdf`.
        y: The data, with rows along the first axis.
        init: The starting parameters, as any pytree. A list of numbers becomes an array.
        freq_weights: How often each row occurs, `(n,)`. A row of `y` with weight 0 may hold NaN.
        censored: Shaped like `y`. 1 or True where the true value is above `y`, −1 where it is at
            most `y`, and 0 where it is `y`.
        until: Shaped like `y`. Where it is greater, the true value lies in (`y`, `until`].
        lower: The least value of each parameter: one number for all, or a pytree like `init` in
            which None, or a key left out, means no limit.
        upper: The greatest value of each, in the same form.
        fixed: The values of the parameters that are not to be estimated, in the same form.
        cov: `"classical"`, the default, for the inverse of the observed information H. `"HC0"` is
            the sandwich H⁻¹ (Σ s sᵀ) H⁻¹ over the rows' scores, which holds if the law is wrong.
            The others are those of `ols`. HC2 and HC3 need a law with one linear predictor.
        clusters: As for `ols`.
        lags: As for `ols`.
        optimizer: An optax optimizer to use in place of Newton's method.
        max_steps: The most evaluations of the likelihood.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A fit whose `params`, `stderr`, `at_bound` and `fixed` are pytrees like `init`.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE`, `DEGENERATE`
            or `NOT_CONVERGED`.

    >>> import jstat
    >>> model = lambda p: jstat.dist.Gamma(p["shape"], p["scale"])
    >>> fit = jstat.mle(model, [1, 2, 3, 4, 5], {"shape": 1.0, "scale": 1.0})
    >>> print(f"{fit.params['shape']:.6f} {fit.params['scale']:.6f}")
    3.701644 0.810451
    """
    check_solver(optimizer, max_steps)
    likelihood = Likelihood.of(
        model,
        y,
        init,
        freq_weights=freq_weights,
        censored=censored,
        until=until,
        lower=lower,
        upper=upper,
        fixed=fixed,
    )
    sandwich = Sandwich.of(cov, clusters, lags, likelihood.rows())
    if sandwich is not None:
        likelihood.need_rows("A sandwich covariance")
    return deliver(_mle(likelihood, max_steps, optimizer, sandwich), check)


@compiled(static_argnums=(2,))
def _mle(
    likelihood: Likelihood, max_steps: Array, optimizer: Any, sandwich: Sandwich | None
) -> LikelihoodFit:
    fields, value = extremum(likelihood, max_steps, optimizer, sandwich)
    nobs = likelihood.nobs()
    df_resid = nobs - jnp.sum(~fixed_entries(likelihood)).astype(nobs.dtype)
    return LikelihoodFit(**fields, loglik=-value, nobs=nobs, df_resid=df_resid)
