"""Least squares from sums of squares and products."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_options
from jstat.core.precision import eps, power_of_two
from jstat.core.record import Record
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.estimate import evaluate_after
from jstat.inference.faults import matrix_checks
from jstat.linalg.cholesky import diagonal, moving_root
from jstat.linalg.design import Units
from jstat.regression.fit import coefficient_table
from jstat.regression.linear.fit import LinearFit
from jstat.regression.linear.solution import r_squared
from jstat.regression.noise import noise_checks, noise_fields

_NON_FINITE = Fault(Status.NON_FINITE, "xy, yy, nobs or a mean is NaN or infinite.")
_SINGULAR = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "xx is not positive definite, to within rounding, from column {index} on. Remove that column, "
    "or give sums that are centred, or fit the rows themselves.",
)
_IMPOSSIBLE = Fault(
    Status.INVALID_INPUT,
    "No data have these sums: they leave a negative residual sum of squares. Check that all three "
    "are centred alike, and give more digits.",
)


class _Sums(Record):
    xx: Array
    xy: Array
    yy: Array
    nobs: Array
    means: tuple[Array, Array] | None


def ols_from_sums(
    xx: ArrayLike,
    xy: ArrayLike,
    yy: ArrayLike,
    nobs: ArrayLike,
    *,
    means: tuple[ArrayLike, ArrayLike] | None = None,
    check: bool = True,
) -> LinearFit:
    """The fit that `ols` gives on any data with these sums. It is differentiable in them.

    Rounding in the sums costs twice the digits that it would in the rows.

    Args:
        xx: XᵀX, `(p, p)`.
        xy: Xᵀy, `(p,)`.
        yy: yᵀy.
        nobs: The number of rows.
        means: The means of X, `(p,)`, and of y. If they are given, the sums must be about them, and
            the fit has an intercept. Otherwise it has none.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE` or
            `DEGENERATE`.

    >>> from jstat import regression
    >>> fit = regression.ols_from_sums([[10]], [6], 6, 5, means=([3], 4))
    >>> print(fit.params.round(4), fit.stderr.round(4))
    [2.2 0.6] [0.9381 0.2828]
    """
    given = {"xx": xx, "xy": xy, "yy": yy, "nobs": nobs}
    if means is not None:
        if not isinstance(means, tuple | list) or len(means) != 2:
            raise ValueError("means must be a pair: the means of the columns of X, and that of y.")
        given |= {"means[0]": means[0], "means[1]": means[1]}
    arrays = as_options(**given)
    p = max(arrays[1].size, 1)
    for name, array, shape in zip(given, arrays, [(p, p), (p,), (), (), (p,), ()], strict=False):
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, but has shape {array.shape}.")
    xx, xy, yy, nobs, *pair = arrays
    return deliver(_fit(_Sums(xx, xy, yy, nobs, (pair[0], pair[1]) if pair else None)), check)


@compiled()
def _fit(sums: _Sums) -> LinearFit:
    fields, exact = evaluate_after(lambda _: None, lambda _, sums: _formula(sums), sums)
    k = len(fields["params"])
    return LinearFit(
        **fields,
        nobs=sums.nobs,
        df_resid=sums.nobs - k,
        exact=exact & fields["diagnosis"].ok,
        aliased=jnp.zeros(k, bool),
        has_intercept=sums.means is not None,
    )


def _formula(sums: _Sums) -> tuple[Any, dict[str, Any], Array]:
    n, intercept = sums.nobs, sums.means is not None
    x_mean, y_mean = sums.means or (jnp.zeros_like(sums.xy), jnp.zeros_like(n))
    scale, unit = (
        power_of_two(lax.stop_gradient(jnp.sqrt(jnp.abs(squares / n))))
        for squares in (diagonal(sums.xx), sums.yy)
    )
    units = Units(x_mean, 1 / scale, intercept, False)
    xx = (sums.xx + sums.xx.T) / (2 * n) / scale / scale[:, None]
    root, resolved = moving_root(xx, 0, eps(xx, 1 / 3))
    effects, variance = sums.xy / n / scale / unit @ root, sums.yy / n / unit / unit
    slopes, rest = root @ effects, variance - effects @ effects
    rounding = 16 * eps(xx) * (jnp.sqrt(jnp.abs(variance)) + 2 * jnp.sum(jnp.abs(slopes))) ** 2
    mean_square = jnp.where(rest > rounding, rest, 0)

    params = slopes * unit / scale
    if intercept:
        params = jnp.append(y_mean - x_mean @ params, params)
        root = block_diag(jnp.ones((1, 1), root.dtype), root)
    df, aliased = n - len(params), jnp.zeros(len(params), bool)
    fields = noise_fields(mean_square, unit, n, n, df, None)
    lost, table = coefficient_table(units, params, root, fields["sigma"] / jnp.sqrt(n), aliased)
    fields["r_squared"] = r_squared(mean_square, variance)
    others = jnp.hstack([sums.xy, sums.yy, n, x_mean, y_mean])
    checks = matrix_checks("xx", sums.xx) | {_NON_FINITE: ~jnp.all(jnp.isfinite(others))}
    checks |= noise_checks(None, df) | {_SINGULAR: ~resolved, _IMPOSSIBLE: rest < -rounding}
    return checks | lost, fields | table, mean_square == 0
