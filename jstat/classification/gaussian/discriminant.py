"""Linear and quadratic discriminant analysis."""

from typing import Any

from jax.typing import ArrayLike

from jstat.classification.gaussian.fit import LDAFit, QDAFit
from jstat.classification.gaussian.solve import Terms, formula, solve
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, as_numeric
from jstat.core.result import deliver
from jstat.inference.estimate import estimate
from jstat.regression.labelled import Labelled


def lda(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    priors: ArrayLike | None = None,
    shrinkage: ArrayLike | str = 0.0,
    classes: int | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> LDAFit:
    """Linear discriminant analysis: Bayes' rule for Gaussian classes that share a covariance.

    That is S = Σ (x − μ)(x − μ)ᵀ / n, with μ the mean of each row's class, whatever the priors.
    All is differentiable in X, the priors, the shrinkage and the weights.

    Args:
        X: The features, `(n, p)`, or `(n,)` for one.
        labels: Integers, `(n,)`.
        priors: Positive numbers in proportion to the prior probabilities, `(K,)`, in the order of
            the labels. By default they are the sizes of the classes.
        shrinkage: γ from 0 to 1, for (1 − γ) S + γ diag S, which is free of the columns' units.
            `"auto"` shrinks each class by Ledoit and Wolf's amount for its correlations, as
            scikit-learn does. With any shrinkage, a column that is constant is ignored, and one
            that is constant within each class shrinks toward its variance over all the rows.
        classes: The number of classes, which is needed if the labels are traced.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE` for an empty class, or
            `RANK_DEFICIENT` for a singular covariance.

    >>> import jstat
    >>> fit = jstat.lda([0, 2, 3, 5], [0, 0, 1, 1])
    >>> print(f"{fit.coef[0]:.1f} x {fit.intercept:+.1f}", fit.predict_proba([3]).round(3))
    3.0 x -7.5 [[0.182 0.818]]
    """
    data = Labelled.of(X, labels, freq_weights, classes)
    return deliver(_discriminant(_terms(data, priors, shrinkage, pooled=True)), check)


def qda(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    priors: ArrayLike | None = None,
    shrinkage: ArrayLike | str = 0.0,
    classes: int | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> QDAFit:
    """Quadratic discriminant analysis: Bayes' rule for Gaussian classes with their own covariances.

    Each has the size of its class as its divisor, and shrinks toward its own diagonal. A column
    that is constant in a class shrinks toward its pooled variance. The arguments, derivatives and
    statuses are those of `lda`.

    >>> from jstat import classification
    >>> fit = classification.qda([-1, 1, -4, 4], [0, 0, 1, 1])
    >>> print(fit.covariance.ravel(), fit.predict([-3, 0, 3]))
    [ 1. 16.] [1 0 1]
    """
    data = Labelled.of(X, labels, freq_weights, classes)
    return deliver(_discriminant(_terms(data, priors, shrinkage, pooled=False)), check)


def _terms(data: Labelled, priors: Any, shrinkage: Any, *, pooled: bool) -> Terms:
    if priors is not None:
        priors = as_numeric("priors", priors).astype(data.X.dtype)
        if priors.shape != (data.count,):
            raise ValueError(
                f"priors must have one value for each class, so shape ({data.count},), but has "
                f"shape {priors.shape}."
            )
    if shrinkage is not None and not isinstance(shrinkage, str):
        return Terms(data, priors, as_numbers(data.X.dtype, shrinkage=shrinkage)[0], pooled)
    if shrinkage != "auto":
        raise ValueError(f'shrinkage must be a number from 0 to 1, or "auto", not {shrinkage!r}.')
    return Terms(data, priors, None, pooled)


@compiled()
def _discriminant(terms: Terms) -> Any:
    diagnosis, fields, (origin, *_) = estimate(solve, formula, terms)
    return (LDAFit if terms.pooled else QDAFit)(diagnosis, origin.classes, **fields)
