"""Residuals, leverage, influence and collinearity of a fitted regression."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.result import Result, deliver, inherited
from jstat.core.status import Fault, Status
from jstat.core.tables import number, table
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found, evaluate
from jstat.linalg.basis import Basis
from jstat.linalg.design import harmless
from jstat.regression.data import Data
from jstat.regression.fit import RegressionFit
from jstat.regression.linear.fit import LinearFit
from jstat.regression.smoother import Totals

_SHOWN = 5
_EXACT = Fault(
    Status.DEGENERATE, "The fit is exact, so its residuals are rounding errors and show nothing."
)
_OTHER_DATA = Fault(
    Status.INVALID_INPUT,
    "These data do not give the fit's deviance. Pass the same X, y, weights and offset as to the "
    "fit. If they are the same, centre the columns, which rounding has swamped.",
)


class Diagnostics(Result):
    """How each row sits in a fit, `(n,)`. A repeated row's figures are those of one copy.

    An absent row has NaN throughout, and one of leverage 1 has NaN for the last three.

    Attributes:
        fitted: The mean μ.
        residuals: y − μ.
        pearson: The residuals over their standard deviation at dispersion 1.
        deviance: The signed roots of the rows' deviances. For least squares they equal `pearson`.
        leverage: h, the diagonal of the hat matrix.
        standardized: r = `pearson` / (σ √(1 − h)).
        studentized: R's `rstudent`. For least squares it is r with σ estimated without that row.
        cooks_distance: r² h / (k (1 − h)).
        vif: The variance inflation factor of each column of X, `(p,)`.
        loo: The mean of (`pearson` / (1 − h))². For least squares it is the exact leave-one-out
            mean square. It is infinite if a row has leverage 1.
    """

    fitted: Array
    residuals: Array
    pearson: Array
    deviance: Array
    leverage: Array
    standardized: Array
    studentized: Array
    cooks_distance: Array
    vif: Array
    loo: Array

    def summary(self) -> str:
        """The rows with the most influence, and the variance inflation."""
        if outline := self._outline("Diagnostics", "fits"):
            return outline
        rows = np.argsort(-np.asarray(self.cooks_distance))[:_SHOWN]
        columns = {
            "residual": self.residuals[rows],
            "studentized": self.studentized[rows],
            "leverage": self.leverage[rows],
            "Cook's distance": self.cooks_distance[rows],
        }
        inflation = ", ".join(map(number, self.vif.tolist())) or "none"
        worst = table([f"row {i}" for i in rows], columns)
        return f"Diagnostics\n\n{worst}\n\nvariance inflation: {inflation}"


def diagnostics(
    fit: RegressionFit,
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    check: bool = True,
) -> Diagnostics:
    """Residuals, leverages, Cook's distances and variance inflation for a fit by `ols` or `glm`.

    A fit keeps none of its rows, so they are passed again, and checked against it. For a GLM the
    leverages and inflation are under the working weights. All are differentiable in the data.

    Args:
        fit: One fit. For a batch, use `jax.vmap`.
        X: The regressors that it was fitted to. The other arguments are the fit's too.

    Raises:
        FitError: With the status of a failed `fit`, `INVALID_INPUT` for other data, or
            `DEGENERATE` for an exact fit.

    >>> import jstat
    >>> x, y = [1, 2, 3, 4, 5], [2, 4, 5, 4, 5]
    >>> print(jstat.regression.diagnostics(jstat.ols(x, y), x, y).cooks_distance.round(3))
    [1.5   0.138 0.195 0.138 0.094]
    """
    if not isinstance(fit, RegressionFit) or fit.status.ndim:
        raise ValueError("fit must be one fit by ols or glm. For a batch, use jax.vmap.")
    data = Data.of(
        fit._new_rows(X)[0],
        y,
        intercept=fit.has_intercept,
        aliased="drop",
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
    )
    return deliver(_diagnostics(fit, data), check)


@compiled()
def _diagnostics(fit: RegressionFit, data: Data) -> Diagnostics:
    return Diagnostics(**evaluate(_formula, fit, data))


def _usable_rows(fit: RegressionFit, data: Data) -> Any:
    """X, y, the offset and the precisions, with a present row in place of any that is junk.

    An ordinary absent row stays, because the derivative in its weight needs it.
    """
    precision = jnp.ones_like(data.y) if data.weights is None else data.weights
    arrays, counts = (data.X, data.y, data.offset, precision), data.frequencies()
    if not data.weighted:
        return arrays
    fit, X, y, offset = lax.stop_gradient((fit, *arrays[:3]))
    columns = jnp.column_stack([X, y, *fit._row_fit(y, fit._predictor(X, offset))])
    size = jnp.max(jnp.where(counts[:, None] != 0, jnp.abs(columns), 0), axis=0)
    keep = jnp.all(harmless(counts[:, None], columns / jnp.where(size > 0, size, 1)), axis=1)
    row = jnp.where(keep & (precision != 0), jnp.arange(len(y)), jnp.argmax(counts))
    return jax.tree.map(lambda values: values[row], arrays)


def _formula(fit: RegressionFit, data: Data) -> Found:
    counts, (misfit, sigma) = data.frequencies(), fit._misfit()
    present, (X, y, offset, precision) = counts != 0, _usable_rows(fit, data)
    eta = fit._predictor(X, offset)
    rows, mean = fit._row_fit(y, eta), fit._inverse_link()(eta)
    share = precision * rows.weights / (counts @ (precision * rows.weights))
    basis = Basis.of(X, counts * share, intercept=data.intercept)
    residuals = y - mean
    if isinstance(fit, LinearFit):  # whose intercept has lost digits if X or y is far from 0
        level = lax.stop_gradient(basis.weights @ y) * data.intercept
        residuals = basis.project(y - level)[1]
        rows, mean = rows._replace(pearson=residuals, deviance=residuals), y - residuals
    leverage = share * jnp.sum(basis.vectors**2, axis=0)
    full = 1 - leverage < eps(y, 0.6)
    room = jnp.where(full, 1, 1 - leverage)

    pearson, deviance = (jnp.sqrt(precision) * r for r in (rows.pearson, rows.deviance))
    standardized, scaled = pearson / sigma / jnp.sqrt(room), deviance / sigma
    studentized = jnp.sign(scaled) * safe_sqrt(scaled**2 + leverage * standardized**2)
    if fit._wald_df() is not None:
        left = (misfit - scaled**2 / room) / jnp.where(fit.df_resid > 1, fit.df_resid - 1, 1)
        alone = left <= eps(y, 0.8) * misfit  # without this row the fit would be exact
        studentized /= jnp.sqrt(jnp.where(alone, 1, left))
        studentized = jnp.where(alone, jnp.where(scaled < 0, -jnp.inf, jnp.inf), studentized)
        studentized = jnp.where(fit.df_resid > 1, studentized, jnp.nan)
    influence = {
        "standardized": standardized,
        "studentized": studentized,
        "cooks_distance": standardized**2 * leverage / (room * basis.rank.astype(y.dtype)),
    }
    fields = {name: jnp.where(full, jnp.nan, value) for name, value in influence.items()}
    fields |= {"fitted": mean, "residuals": residuals, "leverage": leverage}
    fields |= {"pearson": pearson, "deviance": deviance}
    fields = {name: jnp.where(present, value, jnp.nan) for name, value in fields.items()}
    fields["loo"] = Totals.of(pearson, leverage, counts).loo(data.nobs())

    Z = basis.units.standardize(X, basis.weights)
    inflation = data.variance(Z, basis.weights) * jnp.sum(basis.root**2, axis=1)
    fields["vif"] = jnp.where(basis.aliased, jnp.nan, inflation)[int(data.intercept) :]

    same = jnp.abs(counts @ scaled**2 - misfit) <= eps(y, 0.3) * (misfit + 1)
    same &= jnp.abs(data.nobs() - fit.nobs) <= eps(y, 0.75) * fit.nobs
    checks = inherited("fit", fit) | {
        _EXACT: jnp.asarray(getattr(fit, "exact", False) & (fit._wald_df() is not None))
    }
    return checks | {_OTHER_DATA: ~same}, fields
