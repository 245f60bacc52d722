"""`lasso` and `lasso_path`, the public face of this package."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, as_numeric, check_choice, check_count, check_level
from jstat.core.result import deliver
from jstat.inference.estimate import estimate
from jstat.optim.driver import check_solver
from jstat.optim.proximal import Proximal
from jstat.regression.data import Data
from jstat.regression.generalized.model import Model
from jstat.regression.sparse.fit import SparseFit
from jstat.regression.sparse.objective import Terms
from jstat.regression.sparse.solve import formula, solve
from jstat.regression.sparse.walk import Options

# The links under which the loss is convex and every linear predictor is valid.
_LINKS = {
    "gaussian": ("identity",),
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log",),
    "gamma": ("log",),
}
_NET_NONZERO = 2048


def lasso(
    X: ArrayLike,
    y: ArrayLike,
    penalty: ArrayLike | None = None,
    *,
    radius: ArrayLike | None = None,
    l1_ratio: ArrayLike | None = None,
    factors: ArrayLike | None = None,
    standardize: bool = False,
    family: str = "gaussian",
    link: str | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    optimizer: Proximal | None = None,
    max_nonzero: int | None = None,
    max_steps: int = 1000,
    check: bool = True,
) -> SparseFit:
    """Minimize Σ (y − β₀ − xᵀβ)² / 2n + penalty · Σ f (α |β| + (1 − α) β² / 2).

    α is `l1_ratio` and f is `factors`. The first term is half the weighted mean deviance, and so is
    it for the other families. The solution is exact to rounding, its zeros are exactly 0, and its
    duality gap certifies it. Of columns that are copies, the first takes all the weight.

    Every estimate is differentiable in the data, the weights and all the numbers below. Derivatives
    hold the support fixed, so are one-sided at a penalty where it changes.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one. p may exceed n.
        y: The response, `(n,)`.
        penalty: scikit-learn's `alpha`, and glmnet's `lambda`.
        radius: In place of a penalty, a bound on the sum that it multiplies: by default on ‖β‖₁.
        l1_ratio: α, from 0 for a ridge to 1, the default, for the lasso.
        factors: f, `(p,)`, by default all 1. A factor of 0 leaves a column unpenalized.
        standardize: Whether to penalize the slopes of columns scaled to unit variance (divisor n;
            about 0 if there is no intercept). The result is for the columns as given.
        family: `"gaussian"`, `"binomial"`, `"poisson"` or `"gamma"`.
        link: As for `glm`. The binomial family takes `"logit"`, `"probit"` or `"cloglog"`, and the
            gamma family needs `"log"`.
        offset: A known part of the linear predictor, `(n,)`.
        intercept: Whether to add an intercept, as the first parameter. It is never penalized.
        weights: Precisions, `(n,)`. For the binomial family, the trials behind each proportion.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        optimizer: `optim.proximal_gradient()` or `optim.coordinate_descent()`, to come near the
            solution before the active-set method ends it.
        max_nonzero: The most nonzero slopes to make room for. By default that is all that a lasso
            can have, and for an elastic net the larger of n and 2,048.
        max_steps: The most steps of either method at one penalty.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT` or `NOT_CONVERGED`; or `RANK_DEFICIENT`
            or `SEPARATED`, if the penalty is too weak to mend those faults.

    >>> import jstat
    >>> print(jstat.lasso([[1, 1], [1, -1], [-1, 1], [-1, -1]], [3, 1, -1, -3], 1.5).coef)
    [0.5 0. ]
    """
    if (penalty is None) == (radius is None):
        raise ValueError("Give either a penalty or a radius. For many penalties, use lasso_path.")
    if penalty is not None and as_numeric("penalty", penalty).ndim:
        raise ValueError(
            "penalty must be one number. For many, use lasso_path. For one on each column, use "
            "factors."
        )
    data = _data(X, y, intercept, weights, freq_weights, offset)
    penalties = None if penalty is None else as_numbers(data.y.dtype, penalty=penalty)[0]
    terms = _terms(data, penalties, radius, l1_ratio, factors, standardize, family, link)
    return deliver(
        _fit(terms, max_steps, _options(terms, optimizer, max_nonzero, max_steps)), check
    )


def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    penalties: ArrayLike | None = None,
    *,
    count: int = 100,
    ratio: float = 1e-3,
    l1_ratio: ArrayLike | None = None,
    factors: ArrayLike | None = None,
    standardize: bool = False,
    family: str = "gaussian",
    link: str | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    optimizer: Proximal | None = None,
    max_nonzero: int | None = None,
    max_steps: int = 1000,
    check: bool = True,
) -> SparseFit:
    """`lasso` at each of m penalties, from the largest down, each fit starting from the last.

    The fields have a row for each penalty, in the order given: `coef` is `(m, p)`. The path fails
    as a whole if any of its fits does. The other arguments, and the derivatives, are `lasso`'s.

    Args:
        penalties: `(m,)`. By default they fall geometrically from the least that leaves no slopes.
        count: The number of default penalties.
        ratio: The last default penalty over the first.

    >>> import jstat
    >>> X = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    >>> path = jstat.lasso_path(X, [3, 1, -1, -3], count=3, ratio=0.25)
    >>> print(path.penalty, path.support.sum(axis=1))
    [2.  1.  0.5] [0 1 2]
    """
    data = _data(X, y, intercept, weights, freq_weights, offset)
    if relative := penalties is None:
        check_count("count", count)
        check_level(ratio, "ratio")
        penalties = ratio ** np.linspace(0, 1, count)
    grid = as_numeric("penalties", penalties).astype(data.y.dtype)
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"penalties must be a vector, but has shape {grid.shape}.")
    terms = _terms(data, grid, None, l1_ratio, factors, standardize, family, link, relative)
    return deliver(
        _fit(terms, max_steps, _options(terms, optimizer, max_nonzero, max_steps)), check
    )


def _data(X: Any, y: Any, intercept: bool, weights: Any, freq_weights: Any, offset: Any) -> Data:
    vectors = {"weights": weights, "freq_weights": freq_weights, "offset": offset}
    return Data.of(X, y, intercept=intercept, aliased="fail", **vectors)


def _terms(
    data: Data,
    penalties: Array | None,
    radius: Any,
    l1_ratio: Any,
    factors: Any,
    standardize: bool,
    family: str,
    link: str | None,
    relative: bool = False,
) -> Terms:
    check_choice("family", family, _LINKS)
    check_choice("standardize", standardize, (True, False))
    model, dtype = Model.of(family, link, None, None, False), data.y.dtype
    check_choice(f"For a penalized {family} model, link", model.link, _LINKS[family])
    if factors is not None:
        factors = as_numeric("factors", factors).astype(dtype)
        if factors.shape != data.X.shape[1:]:
            raise ValueError(
                f"factors must have one value for each column, so shape {data.X.shape[1:]}, but "
                f"has shape {factors.shape}."
            )
    radius, l1_ratio = (
        None if value is None else as_numbers(dtype, **{name: value})[0]
        for name, value in (("radius", radius), ("l1_ratio", l1_ratio))
    )
    return Terms(data, penalties, radius, l1_ratio, factors, model, bool(standardize), relative)


def _options(terms: Terms, optimizer: Any, max_nonzero: int | None, max_steps: Any) -> Options:
    check_solver(None, max_steps)
    if optimizer is not None and not isinstance(optimizer, Proximal):
        raise ValueError(
            "optimizer must be jstat.optim.proximal_gradient() or coordinate_descent(). Other "
            "optimizers cannot make the zeros of a lasso."
        )
    (n, p), intercept = terms.data.X.shape, terms.data.intercept
    if max_nonzero is None:
        # A few more than the rank allows, since rounding can let one in for a moment.
        max_nonzero = n + 8 if terms.l1_ratio is None else max(n + 8, _NET_NONZERO)
    check_count("max_nonzero", max_nonzero)
    # Forming the Hessian pays if it is small, or is formed just once for many rounds.
    formed = p <= n and p <= (1000 if terms.model.least_squares else 64)
    return Options(min(max_nonzero, p) + intercept, formed, optimizer)


@compiled(static_argnums=(2,))
def _fit(terms: Terms, max_steps: Array, options: Options) -> SparseFit:
    single = terms.penalties is None or terms.penalties.ndim == 0
    if single and terms.penalties is not None:
        terms = dataclasses.replace(terms, penalties=terms.penalties[None])
    diagnosis, fields, _ = estimate(
        functools.partial(solve, options), functools.partial(formula, options), terms, max_steps
    )
    return SparseFit(
        diagnosis=diagnosis,
        nobs=fields.pop("nobs"),
        family=terms.model.family,
        link=terms.model.link,
        has_intercept=terms.data.intercept,
        has_offset=terms.data.offset is not None,
        **(jax.tree.map(lambda rows: rows[0], fields) if single else fields),
    )
