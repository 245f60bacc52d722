"""Least squares on the lags of a series."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.compilation import compiled
from jstat.core.control import replace_if
from jstat.core.precision import eps, power_of_two
from jstat.core.status import diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.inference.summaries.covariances import lagged_sums
from jstat.linalg.cholesky import diagonal, inverse_root
from jstat.linalg.design import Units
from jstat.linalg.factor import Factor
from jstat.linalg.least_squares import LeastSquares, is_rough, least_squares, restore
from jstat.regression.fit import OUT_OF_RANGE
from jstat.regression.linear import ols
from jstat.regression.noise import is_exact
from jstat.timeseries.fit import AutoregressionFit
from jstat.timeseries.polynomial.filters import delays
from jstat.timeseries.polynomial.process import Process
from jstat.timeseries.series import Series


@compiled()
def conditional(series: Series) -> AutoregressionFit:
    """The fit that takes the first values as given."""
    diagnosis, estimates, constants = estimate(_solve, _formula, series)
    nobs = series.regression().nobs()
    orders = f"ARX({series.na}, {series.nb})" if series.inputs else f"AR({series.na})"
    return AutoregressionFit(
        diagnosis=diagnosis,
        nobs=nobs,
        df_resid=nobs - series.width,
        series=series,
        title=f"{orders} by least squares",
        stationary=False,
        exact=diagnosis.ok & is_exact(constants.solution.mean_square),
        **estimates,
    )


def _solve(series: Series) -> Solved:
    data = series.regression()
    if data.weighted or series.inputs or not series.na:
        constants, checks = _by_rows(series), series.value_checks()
    else:
        quick, rough = _by_sums(series)
        # The sums show a missing value without another pass over the data.
        missing = ~jnp.isfinite(quick.solution.variance)
        constants = replace_if(rough & ~missing, quick, _by_rows, series)
        checks = dict.fromkeys(series.value_checks(), missing)
    factor = constants.solution.factor
    lost, fields = ols.estimates_at(data, constants, factor.root)
    checks |= series.rank_checks(factor.aliased) | {OUT_OF_RANGE: lost[OUT_OF_RANGE]}
    return Solved(diagnose(checks), _estimates(series, fields), constants)


def _formula(series: Series, constants: ols.Constants) -> dict[str, Any]:
    return _estimates(series, ols.formula(series.regression(), constants))


def _estimates(series: Series, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of `ols`, with the divisor N for N − k."""
    ratio, params = 1 - series.width / series.regression().nobs(), fields["params"]
    return {
        "params": params,
        "stderr": fields["stderr"] * jnp.sqrt(ratio),
        "cov": fields["cov"] * ratio,
        "loglik": fields["loglik"],
        "process": Process(**series.coefficients(params), sigma=fields["sigma"] * jnp.sqrt(ratio)),
    }


def _by_rows(series: Series) -> ols.Constants:
    design, total = (data := series.regression()).design()
    return ols.Constants(design.units, total, least_squares(design, data.y))


def _by_sums(series: Series) -> tuple[ols.Constants, Array]:
    """The solution in O(np) time, and whether it needs the accuracy of `_by_rows`."""
    p, y = series.na, series.y[series.start - series.na :]
    rows, intercept = len(y) - p, series.intercept
    center = jnp.mean(y) if intercept else jnp.zeros_like(y[0])
    scale = 1 / power_of_two(jnp.mean(jnp.abs(y)))
    z = (y - center) * scale

    # With zeros around z the products would be Toeplitz. Take away the rows that use those zeros.
    order = np.append(np.arange(1, p + 1), 0)
    head, tail = delays(z[:p], p + 1), delays(z[::-1][:p], p + 1)[::-1]
    ends = jnp.hstack([head, tail])[order]
    whole = lagged_sums(z, None, p)[np.abs(order - order[:, None])]
    product = whole - jnp.sum(ends[:, None] * ends, axis=-1)
    if intercept:
        sums = jnp.sum(z) - jnp.sum(ends, axis=1)
        product = jnp.block(
            [[jnp.full((1, 1), rows, z.dtype), sums[None]], [sums[:, None], product]]
        )
    product /= rows

    root, resolved = inverse_root(product[:-1, :-1], eps(y, 0.5), eps(y, 0.25))
    effects, total = jnp.sum(product[-1, :-1, None] * root, axis=0), whole[0, 0] / rows
    theta, rest = jnp.sum(root * effects, axis=1), product[-1, -1] - jnp.sum(effects**2)
    # Rounding follows the sums before the ends were taken away.
    sizes = jnp.pad(diagonal(whole)[:-1] / rows, (int(intercept), 0), constant_values=1)
    inflation = jnp.max(sizes * jnp.sum(root**2, axis=1))
    units, response = (
        Units(jnp.full(k, center), jnp.full(k, scale), intercept, False) for k in (p, 1)
    )
    factor = Factor(root, ~resolved, inflation)
    solution = LeastSquares(restore(units, response, theta), theta, rest, total, factor, response)
    rough = is_rough(inflation, rest, total) | ~jnp.all(resolved)
    return ols.Constants(units, jnp.asarray(rows, y.dtype), solution), rough
