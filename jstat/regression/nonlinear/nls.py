"""Nonlinear least squares."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import deliver
from jstat.core.status import Fault, diagnose
from jstat.inference.covariance import Factored, covariance, unknown_where
from jstat.inference.estimate import Found, Solved, estimate
from jstat.inference.fitting.extremum import fixed_entries, follow
from jstat.inference.fitting.limits import marks
from jstat.inference.sandwich import errors_of
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import usable
from jstat.linalg.products import gram
from jstat.optim.driver import check_solver
from jstat.regression.noise import is_exact, log_precision, noise_fields
from jstat.regression.nonlinear.fit import NonlinearFit
from jstat.regression.nonlinear.model import Mean, Model
from jstat.regression.nonlinear.search import Least, search
from jstat.regression.nonlinear.squares import Curve, Squares


def nls(
    f: Mean,
    x: Any,
    y: ArrayLike,
    init: Any,
    *,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    cov: str | None = None,
    clusters: ArrayLike | None = None,
    lags: int | None = None,
    lower: Any = None,
    upper: Any = None,
    fixed: Any = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 1000,
    check: bool = True,
) -> NonlinearFit:
    """Minimize Σ w (y − f(params, x))², with covariance s² (JᵀWJ)⁻¹ and s² = RSS / (n − k).

    J is the Jacobian of f in its k parameters, by autodiff. The fit is a local minimum, at which J
    has full rank and the Hessian is positive definite. An exact fit is allowed. Every estimate is
    differentiable in `x`, `y`, the weights, the limits and any array that `f` closes over.

    Args:
        f: Maps the parameters and `x` to the mean of each row, `(n,)`, with `jax.numpy`.
        x: An array with n rows, or a tuple of them. They become floats, except for integers and
            booleans within a tuple, which can then index the parameters.
        y: The response, `(n,)`.
        init: The starting parameters, as any pytree. A list of numbers becomes an array.
        weights: Precisions, `(n,)`: a row's variance is σ² / weight.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        sigma: σ, if it is known. For known errors of each row, give 1, and their inverse squares
            as `weights`.
        cov: As for `jstat.ols`, with J in place of X.
        clusters: As for `jstat.ols`.
        lags: As for `jstat.ols`.
        lower: The least value of each parameter, as for `jstat.mle`.
        upper: The greatest value of each.
        fixed: The values of those that are not to be estimated.
        optimizer: An optax optimizer to use in place of `jstat.optim.levenberg_marquardt()`.
            `fisher_scoring()` is Gauss-Newton with step halving.
        max_steps: The most evaluations of f and J.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A fit whose `params`, `stderr`, `at_bound` and `fixed` are pytrees like `init`.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`; `RANK_DEFICIENT` if J is singular
            where the fit ends, as on a plateau; `NOT_POSITIVE_DEFINITE` at a saddle; `DEGENERATE`
            if it stalls or has no residual degrees of freedom; or `NOT_CONVERGED`.

    >>> import jax.numpy as jnp, jstat
    >>> decay = lambda p, t: p["size"] * jnp.exp(-p["rate"] * t)
    >>> fit = jstat.nls(decay, [0, 1, 2, 3], [8.1, 3.9, 2.1, 0.9], {"size": 5.0, "rate": 1.0})
    >>> print(f"{fit.params['rate']:.4f} ± {fit.stderr['rate']:.4f}")
    0.7074 ± 0.0220
    """
    check_solver(optimizer, max_steps)
    curve = Curve.of(
        f,
        x,
        y,
        init,
        (lower, upper, fixed),
        weights=weights,
        freq_weights=freq_weights,
        sigma=sigma,
        cov=cov,
        clusters=clusters,
        lags=lags,
    )
    model = Model.of(f, curve.init, curve.x, curve.program)
    return deliver(NonlinearFit(**_nls(curve, max_steps, optimizer), model=model), check)


@compiled(static_argnums=(2,))
def _nls(curve: Curve, max_steps: Array, optimizer: Any) -> dict[str, Any]:
    solve = functools.partial(_solve, optimizer)
    diagnosis, estimates, least = estimate(solve, _formula, curve, max_steps)
    rows, fixed = curve.rows, fixed_entries(curve.squares())
    return estimates | {
        "diagnosis": diagnosis,
        "nobs": rows.nobs(),
        "df_resid": curve.df_resid(),
        "errors": errors_of(rows.sandwich, rows.frequencies()),
        "exact": diagnosis.ok & is_exact(2 * least.minimum.value),
        "at_bound": marks(curve.init, least.minimum.held & ~fixed & diagnosis.ok),
        "fixed": marks(curve.init, fixed),
    }


def _solve(optimizer: Any, curve: Curve, max_steps: Array) -> Solved:
    least, checks = search(curve.squares(), curve.checks(), optimizer, max_steps)
    x, _, value = least.minimum
    degenerate, estimates = _estimates(curve, least, x, least.root, 2 * value)
    return Solved(diagnose(checks | degenerate), estimates, least)


def _formula(curve: Curve, least: Least) -> dict[str, Any]:
    squares = curve.squares(least.unit)
    x = follow(squares, least.minimum)
    root = with_derivatives(least.root, gram(_slopes(squares, x, least.root), squares.shares()))
    return _estimates(curve, least, x, root, 2 * squares.total(x))[1]


def _slopes(squares: Squares, x: Array, root: Array) -> Array:
    """(J root)ᵀ, `(k, n)`."""
    slopes = jax.vmap(lambda step: jax.jvp(squares.residuals, (x,), (step,))[1])(root.T)
    return slopes if squares.freq_weights is None else usable(squares.freq_weights, slopes)


def _estimates(curve: Curve, least: Least, x: Array, root: Array, mean_square: Array) -> Found:
    rows, squares, held = curve.rows, curve.squares(least.unit), least.minimum.held
    total, counts = rows.shares()[1], rows.frequencies()
    fields = noise_fields(mean_square, least.unit, total, rows.nobs(), curve.df_resid(), rows.sigma)
    fields["loglik"] += log_precision(rows.weights, counts)
    spread, meat = fields["sigma"] / least.unit / jnp.sqrt(total), None
    checks: dict[Fault, Array] = {}
    if rows.sandwich is not None:
        meat, checks = rows.meat(
            root,
            _slopes(squares, x, root),
            squares.residuals(x),
            total=total,
            exact=is_exact(mean_square),
            rank=jnp.sum(~held),
        )
        spread = 1
    stderr, cov = unknown_where(held & ~fixed_entries(squares), *covariance(root, spread, meat))
    return checks, fields | {
        "params": squares.unravel(x),
        "stderr": squares.unravel(stderr),
        "cov": cov,
        "factors": Factored(spread * root, meat, None),
    }
