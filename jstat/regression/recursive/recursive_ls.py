"""Recursive least squares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers
from jstat.core.precision import power_of_two
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Found, Solved, estimate
from jstat.linalg.design import Units
from jstat.regression.data import Data
from jstat.regression.fit import coefficient_table, uncentered
from jstat.regression.linear.solution import r_squared
from jstat.regression.noise import is_exact, noise_checks
from jstat.regression.recursive.factors import inverse, unresolved
from jstat.regression.recursive.fit import Path, RecursiveFit
from jstat.regression.recursive.start import Prior, State
from jstat.regression.recursive.stream import Stream

_UNDETERMINED = Fault(
    Status.RANK_DEFICIENT,
    "After the last row, column {index} of X is constant or a linear combination of earlier ones, "
    "to within rounding. Remove it, get more rows, forget less, or give a tighter prior_cov.",
)


def recursive_ls(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    forgetting: ArrayLike = 1.0,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
    start: RecursiveFit | None = None,
    check: bool = True,
) -> RecursiveFit:
    """The least-squares fit after each row in turn, and the error in predicting the next.

    After row t, θ minimizes Σ λ^(t−s) wₛ (yₛ − xₛᵀθ)² + λᵗ (θ − θ₀)ᵀP₀⁻¹(θ − θ₀). Its covariance
    is s²P, with P = (Σ λ^(t−s) wₛ xₛxₛᵀ + λᵗP₀⁻¹)⁻¹. s² is that least sum over the number of
    prediction errors, discounted likewise: for λ = 1, t − k, or with a prior, t. For λ < 1, s²P
    suits parameters that drift, and is about twice the variance if they do not. Every estimate is
    differentiable in the data, the weights, λ, the prior and `start`.

    Args:
        X: The regressors in order of time, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`.
        intercept: Whether to add an intercept, as the first of the k parameters.
        weights: Precisions, `(n,)`: a row's variance is σ² / weight.
        freq_weights: How many times in succession each row occurs, `(n,)`. A row with a weight of
            0, of either kind, may hold NaN, and nothing is forgotten while it passes.
        forgetting: λ, in (0, 1]. The fit remembers about 1 / (1 − λ) rows.
        prior_mean: θ₀, `(k,)`. It is 0 by default.
        prior_cov: P₀, in units of σ²: a number α for αI, a diagonal `(k,)`, or `(k, k)`. With none,
            the start is exact: the path is that of `ols`, and NaN until the rows have full rank.
        start: An earlier result, to go on from with these rows.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE` for a bad
            prior, or if the last row leaves θ or σ undetermined, `RANK_DEFICIENT` or `DEGENERATE`.

    >>> import jstat
    >>> fit = jstat.regression.recursive_ls([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> print(fit.path.params[:, 1].round(4), fit.path.rss[2:].round(4))
    [nan 2.  1.5 0.7 0.6] [0.1667 2.3    2.4   ]
    """
    data = Data.of(
        X, y, intercept=intercept, aliased="fail", weights=weights, freq_weights=freq_weights
    )
    k, dtype = data.X.shape[1] + data.intercept, data.y.dtype
    prior, earlier = Prior.of(prior_mean, prior_cov, k, dtype), None
    if start is not None:
        if prior is not None:
            raise ValueError("start already holds any prior. Leave out prior_cov and prior_mean.")
        if not isinstance(start, RecursiveFit):
            raise ValueError(f"start must be a result of recursive_ls, not {type(start).__name__}.")
        if (start.params.shape, start.has_intercept) != ((k,), data.intercept):
            raise ValueError(
                f"start must be one fit with {k} parameters and intercept={data.intercept}, but "
                f"has params of shape {start.params.shape} and intercept={start.has_intercept}."
            )
        earlier = jax.tree.map(lambda v: v.astype(dtype), start.state)
    stream = Stream(data, as_numbers(dtype, forgetting=forgetting)[0], prior, earlier)
    return deliver(_recursive_ls(stream), check)


class _Constants(NamedTuple):
    center: Array
    factors: Array
    full_rank: Array


@compiled()
def _recursive_ls(stream: Stream) -> RecursiveFit:
    diagnosis, estimates, (center, factors, _) = estimate(solve, formula, stream)
    nobs = stream.before().nobs + stream.data.nobs()
    return RecursiveFit(
        diagnosis=diagnosis,
        state=State(estimates.pop("factor"), center, nobs, estimates["df_resid"]),
        nobs=nobs,
        aliased=jnp.zeros(stream.width, bool),
        has_intercept=stream.data.intercept,
        exact=diagnosis.ok & is_exact(_squares(factors[-1], center)[-1]),
        chi_squared=None,
        **estimates,
    )


def solve(stream: Stream) -> Solved:
    """The path of fits, without derivatives."""
    center = stream.center()
    factors = stream.series(center).factors()
    roots = jax.vmap(inverse)(factors[:, :-1, :-1])
    aliased = jax.vmap(unresolved, (0, 0, None))(factors[:, :-1, :-1], roots, center[:-1])
    constants = _Constants(center, factors, ~jnp.any(aliased, axis=1))
    lost, estimates = _estimates(stream, constants, roots)
    culprit = aliased[-1] & (jnp.cumsum(aliased[-1]) == 1)  # it spoils the columns after it
    checks = stream.checks() | {_UNDETERMINED: culprit[int(stream.data.intercept) :]}
    checks |= noise_checks(None, estimates["df_resid"])
    return Solved(diagnose(checks | lost), estimates, constants)


def formula(stream: Stream, constants: _Constants) -> dict[str, Any]:
    """The same as smooth functions of the stream."""
    center, factors, full_rank = constants
    factors = stream.series(center).with_derivatives(factors, full_rank)
    roots = jax.vmap(inverse)(factors[:, :-1, :-1])
    return _estimates(stream, constants._replace(factors=factors), roots)[1]


def _squares(factor: Array, center: Array) -> Array:
    """The sum of squares of y that each column explains, and the rest, in units of its size."""
    size = jnp.max(jnp.abs(factor[:, -1])) + jnp.abs(factor[0, 0] * center[-1])
    return (factor[:, -1] / power_of_two(jax.lax.stop_gradient(size))) ** 2


def _estimates(stream: Stream, constants: _Constants, roots: Array) -> Found:
    (center, factors, full_rank), data = constants, stream.data
    first = int(data.intercept)
    units = Units(center[first:-1], jnp.ones_like(center[first:-1]), data.intercept, False)
    theta = jnp.sum(roots * factors[:, None, :-1, -1], axis=-1)
    params = units.uncenter(theta[1:]).at[:, 0].add(center[-1])
    spread, P = jax.vmap(lambda root: covariance(uncentered(units, root)))(roots[1:])
    df, norm = stream.df(), factors[1:, -1, -1]
    sigma = norm / jnp.sqrt(jnp.where(df > 0, df, 1))

    rows, present = stream.series(center).rows, data.row_weights() != 0
    leverage = jnp.sum(jnp.sum(rows[:, :-1, None] * roots[:-1], axis=1) ** 2, axis=1)
    noise = 1 if data.weights is None else 1 / jnp.where(present, data.weights, 1)

    def where(known: Array, values: Array) -> Array:
        return jnp.where(known, values.T, jnp.nan).T

    before, after = full_rank[:-1] & present, full_rank[1:]
    path = Path(
        params=where(after, params),
        stderr=where(after & (df > 0), spread * sigma[:, None]),
        P=where(after, P),
        error=where(before, rows[:, -1] - jnp.sum(rows[:, :-1] * theta[:-1], axis=1)),
        beta=where(before, noise + leverage / stream.forgetting),
        rss=where(after, norm**2),
        variance=where(after & (df > 0), sigma**2),
    )
    squares, none = _squares(factors[-1], center), jnp.zeros(stream.width, bool)
    lost, table = coefficient_table(units, params[-1], roots[-1], sigma[-1], none)
    return lost, table | {
        "path": path,
        "factor": factors[-1],
        "sigma": sigma[-1],
        "df_resid": df[-1],
        "r_squared": r_squared(squares[-1], jnp.sum(squares[first:])),
    }
