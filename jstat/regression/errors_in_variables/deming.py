"""Deming regression and total least squares.

With r the vertical residuals and D the noise variances of the columns over that of y, the fit
minimizes λ = mean(r²) / (1 + θᵀDθ). Its Hessian is proportional to H = Z W Zᵀ − λD.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numeric
from jstat.core.precision import eps, power_of_two
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found, Solved, estimate
from jstat.linalg.cholesky import inverse_root, with_derivatives
from jstat.linalg.design import Design, Units
from jstat.linalg.least_squares import least_squares, restore, standardize
from jstat.linalg.products import gram
from jstat.optim.implicit import implicit
from jstat.regression.data import Data
from jstat.regression.errors_in_variables.fit import DemingFit
from jstat.regression.fit import coefficient_table, uncentered
from jstat.regression.noise import is_exact, noise_checks

_BAD_RATIO = Fault(
    Status.INVALID_INPUT, "ratio must be positive. If y has no noise, regress x on y with ols."
)
_UNRELATED = Fault(
    Status.DEGENERATE, "y has no covariance with X, so the data show no relation to estimate."
)
_NOT_UNIQUE = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The best fit is vertical or not unique: in some direction X varies by no more than its "
    "noise. Remove a column, or check ratio.",
)


def deming(
    X: ArrayLike,
    y: ArrayLike,
    *,
    ratio: ArrayLike = 1.0,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    check: bool = True,
) -> DemingFit:
    """Fit y = β₀ + xᵀβ when x is noisy too: minimize Σ w (y − β₀ − xᵀβ)² / (1 + Σ βⱼ² / ratioⱼ).

    The noises are independent. A ratio of 1 is total least squares, or orthogonal regression. The
    covariance is Fuller's (1987, §2.3), s² H⁻¹ (X̂ᵀWX̂) H⁻¹, where X̂ holds the estimated true x, H
    is XᵀWX less the noise's part, and s² is the vertical RSS over n − k. It takes the noise, but
    not the true x, to be normal. `cov="HC3"` does not, and is close to the jackknife of R's deming
    and mcr. Every estimate is differentiable in `X`, `y`, the weights and `ratio`.

    Args:
        X: The noisy regressors, `(n, p)`, or `(n,)` for one.
        y: The noisy response, `(n,)`.
        ratio: The variance of the noise in y over that in x: a number, or one for each column,
            `(p,)`. It is `inf` for a column with no noise.
        intercept: Whether to add an intercept, as the first of the k parameters.
        weights: Precisions, `(n,)`, which divide all the noise variances of a row.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        cov: As for `jstat.ols`, with X̂ in the scores.
        clusters: As for `jstat.ols`.
        lags: As for `jstat.ols`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the statuses of `jstat.ols`; `DEGENERATE` if y has no covariance with X; or
            `NOT_POSITIVE_DEFINITE` if the best fit is vertical or not unique.

    >>> import jstat
    >>> fit = jstat.regression.deming([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> print(fit.params.round(4), fit.slope_range().round(4))
    [1.8377 0.7208] [0.6 1. ]
    """
    data = Data.of(
        X,
        y,
        intercept=intercept,
        aliased="fail",
        weights=weights,
        freq_weights=freq_weights,
        cov=cov,
        clusters=clusters,
        lags=lags,
    )
    ratio, columns = as_numeric("ratio", ratio).astype(data.y.dtype), data.X.shape[1]
    if columns == 0:
        raise ValueError("X has no columns. Give at least one.")
    if ratio.shape not in ((), (columns,)):
        raise ValueError(f"ratio must be a number or have shape ({columns},), not {ratio.shape}.")
    return deliver(_deming(data, ratio), check)


class _Fit(NamedTuple):
    """A solution in standard units. `root` is T with T Tᵀ = H⁻¹, and `level` is λ."""

    units: Units
    response: Units
    theta: Array
    root: Array
    level: Array


@compiled()
def _deming(data: Data, ratio: Array) -> DemingFit:
    diagnosis, estimates, fit = estimate(_solve, _formula, (data, ratio))
    return DemingFit(diagnosis, **data.shape_fields(jnp.zeros(len(fit.theta), bool)), **estimates)


def _noise(ratio: Array, units: Units, response: Units) -> tuple[Array, Array]:
    """The noise's standard deviation in each row of Z, and in y, up to a common factor."""
    x = jnp.pad(units.scale / response.scale * lax.rsqrt(ratio), (int(units.intercept), 0))
    common = power_of_two(lax.stop_gradient(jnp.maximum(jnp.max(x), 1)))
    return x / common, 1 / common


def _spread(theta: Array, noise: tuple[Array, Array]) -> Array:
    """The variance of a vertical residual, over λ."""
    return jnp.sum((noise[0] * theta) ** 2) + noise[1] ** 2


def _solve(problem: tuple[Data, Array]) -> Solved:
    (data, ratio), design = problem, problem[0].design()[0]
    _, theta, mean_square, _, factor, response = least_squares(design, data.y)
    x_noise, y_noise = _noise(ratio, design.units, response)
    # In the coordinates that whiten the data, the answer is the direction of the most noise. The
    # greatest eigenvalue is accurate at any scales, where the covariance's least is not.
    blur, scatter = x_noise[:, None] * factor.root, jnp.sqrt(mean_square)
    C = jnp.block([[scatter * blur, (x_noise * theta)[:, None]], [0 * theta, y_noise]])
    values, vectors = jnp.linalg.eigh(C.T @ C)
    level, step = mean_square / values[-1], scatter * vectors[:-1, -1] / vectors[-1, -1]
    hessian = jnp.eye(len(theta), dtype=theta.dtype) - level * blur.T @ blur
    correction, resolved = inverse_root(hessian, eps(theta, 1 / 3), 0)

    fit = _Fit(design.units, response, theta + factor.root @ step, factor.root @ correction, level)
    degenerate, estimates = _estimates(data, ratio, fit)
    unrelated = jnp.abs(theta) <= 8 * eps(theta) * jnp.linalg.norm(factor.root, axis=1)
    checks = data.value_checks(design) | {_BAD_RATIO: ~jnp.all(ratio > 0)}
    checks |= data.rank_checks(factor.aliased) | noise_checks(None, data.df_resid(factor.aliased))
    checks[_UNRELATED] = jnp.all(unrelated[int(data.intercept) :])
    checks[_NOT_UNIQUE] = ~jnp.all(resolved)
    return Solved(diagnose(checks | degenerate), estimates, fit)


def _condition(theta: Array, design: Design, y: Array, noise: tuple[Array, Array]) -> Array:
    residuals = design.times(theta) - y
    level = design.weights @ residuals**2 / _spread(theta, noise)
    return design.cross(design.weights * residuals) - level * noise[0] ** 2 * theta


def _formula(problem: tuple[Data, Array], fit: _Fit) -> dict[str, Any]:
    (data, ratio), shares = problem, problem[0].shares()[0]
    design, y = (
        Design.in_units(data.X, shares, fit.units),
        standardize(fit.response, data.y, shares),
    )
    noise = _noise(ratio, fit.units, fit.response)
    theta = implicit(_condition, fit.theta, fit.root, design, y, noise)
    level = shares @ (design.times(theta) - y) ** 2 / _spread(theta, noise)
    vectors, blur = fit.root.T @ fit.units.standardize(data.X, shares), noise[0][:, None] * fit.root
    root = with_derivatives(fit.root, gram(vectors, shares) - level * blur.T @ blur)
    return _estimates(data, ratio, fit._replace(theta=theta, root=root, level=level))[1]


def _estimates(data: Data, ratio: Array, fit: _Fit) -> Found:
    (units, response, theta, root, level), (shares, total) = fit, data.shares()
    noise, none = _noise(ratio, units, response), jnp.zeros(len(theta), bool)
    spread, unit = _spread(theta, noise), 1 / response.scale[0]
    # The estimated true x is the observed one less `shift` times the residual, in the basis `root`.
    shift, blur = (noise[0] ** 2 * theta / spread) @ root, noise[0][:, None] * root
    Z, y = units.standardize(data.X, shares), standardize(response, data.y, shares)
    checks: dict[Fault, Array] = {}
    if data.sandwich is None:
        scale = unit * safe_sqrt(level * spread / data.df_resid(none))
        extra = level * (blur.T @ blur - spread * jnp.outer(shift, shift))
        meat = jnp.eye(len(theta), dtype=theta.dtype) + extra
    else:
        scale, residuals = unit, theta @ Z - y
        meat, checks = data.meat(
            uncentered(units, root),
            root.T @ Z - shift[:, None] * residuals,
            residuals,
            total=total,
            exact=is_exact(level * spread),
            rank=len(theta),
        )
    sample, scatter = total / (data.nobs() - data.intercept), None
    if len(units.scale) == 1:
        u, v = (w - data.intercept * jnp.sum(shares * w) for w in (Z[-1], y))
        uu, vv, uv = (jnp.sum(shares * w) for w in (u * u, v * v, u * v))
        sizes = jnp.sqrt(sample * uu) / units.scale[0], jnp.sqrt(sample * vv) * unit
        scatter = *sizes, uv / jnp.sqrt(uu * vv)
    y_noise = sample * level * (noise[1] * unit) ** 2
    lost, table = coefficient_table(units, restore(units, response, theta), root, scale, none, meat)
    x_noise = jnp.broadcast_to(y_noise / ratio, units.scale.shape)
    return checks | lost, table | {"x_noise": x_noise, "y_noise": y_noise, "scatter": scatter}
