"""Least squares on one column more at each stage, in a given order or a greedy one."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import check_choice, check_count
from jstat.core.result import Result, deliver, per_fit
from jstat.core.status import Fault, Status
from jstat.core.tables import table
from jstat.inference.criteria import akaike, final_prediction_error, generalized_cv, schwarz
from jstat.inference.estimate import evaluate_after
from jstat.linalg.basis import Frame
from jstat.linalg.joint import Joint
from jstat.linalg.least_squares import restore
from jstat.regression.data import Data
from jstat.regression.fit import OUT_OF_RANGE, out_of_range
from jstat.regression.linear.forward import greedy_order
from jstat.regression.noise import is_exact, log_precision, noise_checks, noise_fields

_ADDS_NOTHING = Fault(
    Status.RANK_DEFICIENT,
    "column {index} of X is constant or a linear combination of those before it, to within "
    "rounding. Remove it, or ask for fewer stages.",
)


class Stages(Result):
    """The fits of s stages. Entry j is for the model that has the columns `order[: j + 1]`.

    Attributes:
        order: The column of X that each stage adds, `(s,)`.
        params: Each stage's parameters, `(s, k)`, as from `ols`, with 0 for a column left out.
        rss: The residual sums of squares, `(s,)`.
        statistic: The partial F of the new column, on 1 and `df_resid`.
        pvalues: Its p-value. After forward selection F has no such law, and this is None.
        df_resid: The residual degrees of freedom.
        aic: As for `ols`.
        bic: As for `ols`.
        gcv: As for `ols`.
        fpe: As for `ols`.
        vif: The new column's variance inflation factor, given the earlier ones.
        triangle: R of the QR factorization of the weighted design, with its columns in that order.
    """

    order: Array
    params: Array
    rss: Array
    statistic: Array
    pvalues: Array | None
    df_resid: Array
    aic: Array
    bic: Array
    gcv: Array
    fpe: Array
    vif: Array
    triangle: Array

    def singular_values(self) -> Array:
        """Those of each stage's design, largest first, with NaN beyond its last column."""
        return self._singular_values()

    def condition_numbers(self) -> Array:
        """The largest singular value of each stage's design over its smallest, `(s,)`."""
        values = self.singular_values()
        return values[..., 0] / jnp.nanmin(values, axis=-1)

    def summary(self) -> str:
        """A row for each stage."""
        if outline := self._outline("Stagewise regression", "fits"):
            return outline
        tests = {} if self.pvalues is None else {"p-value": self.pvalues}
        columns = {"RSS": self.rss, "F": self.statistic, **tests, "AIC": self.aic, "BIC": self.bic}
        rows = table([f"+ x{j}" for j in self.order], columns | {"VIF": self.vif})
        return f"{'Stagewise regression' if tests else 'Forward selection'}\n\n{rows}"

    @per_fit
    def _singular_values(self) -> Array:
        k = len(self.triangle)
        inside = jnp.arange(k) <= jnp.arange(k - len(self.order), k)[:, None]

        def values(triangle: Array) -> Array:
            found = lax.map(lambda used: jnp.linalg.svd(triangle * used, compute_uv=False), inside)
            return jnp.where(inside, found, jnp.nan)

        return guard(self.ok, values, self.triangle)


def stagewise(
    X: ArrayLike,
    y: ArrayLike,
    *,
    forward: bool = False,
    stages: int | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Stages:
    """Fit `ols` on the first column, the first two, and so on, all from one factorization.

    The fits are differentiable in the data and the weights, with the order held as it is.

    Args:
        X: The candidate regressors, `(n, p)`.
        y: The response, `(n,)`.
        forward: Whether each stage takes the column that most lowers the RSS, not the next one.
        stages: How many columns to add. By default, all for which there are enough rows.
        intercept: As for `ols`, like the remaining options. It is in every stage.

    Raises:
        FitError: With the statuses of `ols`. If a stage has no column left that adds anything, it
            is `RANK_DEFICIENT`, and fewer `stages` will do.

    >>> from jstat import regression
    >>> X = [[1, 1], [0, 2], [1, 3], [0, 4], [1, 5]]
    >>> stages = regression.stagewise(X, [2, 4, 5, 4, 5], forward=True)
    >>> print(stages.order, stages.rss.round(2))
    [1 0] [2.4 2.4]
    """
    check_choice("forward", forward, (True, False))
    data = Data.of(
        X, y, intercept=intercept, aliased="fail", weights=weights, freq_weights=freq_weights
    )
    n, p = data.X.shape
    stages = max(min(p, n - data.intercept - 1), 1) if stages is None else stages
    check_count("stages", stages)
    if stages > p:
        raise ValueError(f"stages must be at most {p}, the columns of X, not {stages}.")
    return deliver(_stagewise(data, bool(forward), int(stages)), check)


@compiled(static_argnums=(1, 2))
def _stagewise(data: Data, forward: bool, stages: int) -> Stages:
    def prepare(data: Data) -> tuple[Array, Frame]:
        order = (greedy_order(data, stages) if forward else jnp.arange(stages)).astype(jnp.int32)
        return order, dataclasses.replace(data, X=_columns(forward, data, order)).frame()

    fields, order = evaluate_after(prepare, functools.partial(_formula, forward), data)
    return Stages(**fields, order=order)


def _columns(forward: bool, data: Data, order: Array) -> Array:
    return data.X[:, order] if forward else data.X[:, : len(order)]


def _formula(forward: bool, constants: tuple[Array, Frame], data: Data) -> tuple[Any, ...]:
    (order, frame), (weights, total), nobs = constants, data.shares(), data.nobs()
    first, X = int(data.intercept), _columns(forward, data, order)
    joint = Joint.on(frame, X, data.y[:, None], weights)
    units, response, effects = joint.units, joint.response, joint.effects[:, 0]

    # Summed from the last stage back, the squares never cancel.
    gains, unit = effects[first:] ** 2, 1 / response.scale[0]
    squares = lax.cumsum(jnp.append(gains[1:], joint.rest[0] ** 2), reverse=True)
    count = jnp.arange(first + 1, len(effects) + 1, dtype=nobs.dtype)
    df, exact = nobs - count, is_exact(squares)
    statistic = df * gains / jnp.where(exact, 1, squares)
    endless = jnp.where(is_exact(gains), jnp.nan, jnp.inf)
    pvalues = jnp.where(exact, 1 / endless, dist.F(1, df).sf(jnp.where(exact, 1, statistic)))
    loglik = noise_fields(squares, unit, total, nobs, df, None)["loglik"]
    loglik += log_precision(data.weights, data.frequencies())

    thetas = jnp.cumsum(joint.root * effects, axis=1).T[first:]
    params = jax.vmap(restore, (None, None, 0))(units, response, thetas)
    places, k = jnp.append(jnp.arange(first), order + first), data.X.shape[1] + first
    triangle, rss = joint.triangle[:-1, :-1], squares * total * unit * unit
    fields = {
        "params": jnp.zeros((len(order), k), X.dtype).at[:, places].set(params),
        "rss": rss,
        "statistic": jnp.where(exact, endless, statistic),
        "pvalues": None if forward else pvalues,
        "df_resid": df,
        "aic": akaike(loglik, count),
        "bic": schwarz(loglik, count, nobs),
        "gcv": generalized_cv(rss, nobs, df),
        "fpe": final_prediction_error(rss, nobs, df),
        "vif": (jnp.sum(triangle[first:] ** 2, axis=0) / jnp.diagonal(triangle) ** 2)[first:],
        "triangle": triangle.at[0].add(units.offsets) / units.scales * jnp.sqrt(total),
    }
    aliased = jnp.zeros(k, bool).at[places].set(joint.aliased)
    every = joint if len(order) == data.X.shape[1] and not forward else data.design()[0]
    checks = data.value_checks(every) | noise_checks(None, df[-1])
    lost = jnp.any(out_of_range(params, units.scales, unit), axis=0)
    checks |= {
        _ADDS_NOTHING: aliased[first:],
        OUT_OF_RANGE: jnp.zeros(k, bool).at[places].set(lost),
    }
    return checks, fields, order
