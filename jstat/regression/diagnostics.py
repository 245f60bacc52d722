"""Residuals, leverage, influence and collinearity of a fitted regression."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.result import Result, deliver, inherited
from jstat.core.status import Fault, Status
from jstat.core.tables import number, table
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found, evaluate
from jstat.linalg.basis import Basis
from jstat.regression.data import Data
from jstat.regression.fit import RegressionFit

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


def _formula(fit: RegressionFit, data: Data) -> Found:
    counts = data.frequencies()
    present, stand_in = counts != 0, jnp.argmax(counts)

    def mend(values: Array) -> Array:
        usable = present if values.ndim == 1 else present[:, None]
        return jnp.where(usable, values, values[stand_in]) if data.weighted else values

    X, y = mend(data.X), mend(data.y)
    precision = jnp.ones_like(y) if data.weights is None else mend(data.weights)
    eta = fit._predictor(X, None if data.offset is None else mend(data.offset))
    rows, (misfit, sigma) = fit._row_fit(y, eta), fit._misfit()
    share = precision * rows.weights / (counts @ (precision * rows.weights))
    basis = Basis.of(X, counts * share, intercept=data.intercept)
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
    mean = fit._inverse_link()(eta)
    influence = {
        "standardized": standardized,
        "studentized": studentized,
        "cooks_distance": standardized**2 * leverage / (room * basis.rank.astype(y.dtype)),
    }
    fields = {name: jnp.where(full, jnp.nan, value) for name, value in influence.items()}
    fields |= {"fitted": mean, "residuals": y - mean, "leverage": leverage}
    fields |= {"pearson": pearson, "deviance": deviance}
    fields = {name: jnp.where(present, value, jnp.nan) for name, value in fields.items()}

    Z = basis.units.standardize(X, basis.weights)
    inflation = data.variance(Z, basis.weights) * jnp.sum(basis.root**2, axis=1)
    fields["vif"] = jnp.where(basis.aliased, jnp.nan, inflation)[int(data.intercept) :]

    same = jnp.abs(counts @ scaled**2 - misfit) <= eps(y, 0.3) * (misfit + 1)
    same &= jnp.abs(data.nobs() - fit.nobs) <= eps(y, 0.75) * fit.nobs
    checks = inherited("fit", fit) | {
        _EXACT: jnp.asarray(getattr(fit, "exact", False) & (fit._wald_df() is not None))
    }
    return checks | {_OTHER_DATA: ~same}, fields
