"""`multinomial`, the public face of this package."""

import functools
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.classification.logistic.fit import MultinomialFit, PenalizedMultinomialFit
from jstat.classification.logistic.solve import Terms, formula, solve
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, check_choice
from jstat.core.result import deliver
from jstat.inference.estimate import estimate
from jstat.optim.driver import check_solver
from jstat.regression.labelled import Labelled


def multinomial(
    X: ArrayLike,
    labels: ArrayLike,
    penalty: ArrayLike | None = None,
    *,
    intercept: bool = True,
    classes: int | None = None,
    freq_weights: ArrayLike | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 100,
    check: bool = True,
) -> MultinomialFit | PenalizedMultinomialFit:
    """Fit P(class c | x) ∝ exp(b_c + xᵀβ_c), by maximizing loglik − penalty · Σ ‖β_c‖² / 2.

    `params` has a row for each class but the first, which holds (b_c − b_0, β_c − β_0). With no
    penalty the result is a `Fit`, with standard errors. All is differentiable in X, the penalty
    and the weights. Newton's method holds a Hessian whose side is (K − 1)(p + 1).

    Args:
        X: The features, `(n, p)`, or `(n,)` for one. The penalty is on them as they are.
        labels: Integers, `(n,)`.
        penalty: scikit-learn's 1 / `C`. As there, with two classes β_0 is held at 0, which gives
            the usual penalized logistic regression. With more, all classes are treated alike.
        intercept: Whether to add intercepts, which are not penalized.
        classes: The number of classes, which is needed if the labels are traced.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        optimizer: An optax optimizer to use in place of Newton's method.
        max_steps: The most evaluations of the likelihood.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_CONVERGED` or `DEGENERATE` for an
            empty class; and with no positive penalty, `RANK_DEFICIENT` or `SEPARATED`.

    >>> from jstat import classification
    >>> x, labels = [0, 0, 0, 1, 1, 1], [0, 1, 2, 0, 1, 2]
    >>> fit = classification.multinomial(x, labels, freq_weights=[4, 2, 2, 1, 3, 4])
    >>> print(fit.coef.ravel().round(3), fit.predict_proba([1]).round(3))
    [1.792 2.079] [[0.125 0.375 0.5  ]]
    """
    check_choice("intercept", intercept, (True, False))
    check_solver(optimizer, max_steps)
    data = Labelled.of(X, labels, freq_weights, classes)
    if penalty is not None:
        (penalty,) = as_numbers(data.X.dtype, penalty=penalty)
    return deliver(_multinomial(Terms(data, penalty, bool(intercept)), max_steps, optimizer), check)


@compiled(static_argnums=(2,))
def _multinomial(terms: Terms, max_steps: Array, optimizer: Any) -> Any:
    diagnosis, fields, found = estimate(
        functools.partial(solve, optimizer), formula, terms, max_steps
    )
    fields |= {"diagnosis": diagnosis, "classes": found.classes, "has_intercept": terms.intercept}
    if terms.penalty is not None:
        return PenalizedMultinomialFit(**fields)
    nobs = jnp.sum(terms.data.counts())
    return MultinomialFit(nobs=nobs, df_resid=nobs - found.x.size, **fields)
