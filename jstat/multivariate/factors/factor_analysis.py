"""Factor analysis."""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import check_choice, check_count
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import evaluate_after
from jstat.inference.faults import not_converged
from jstat.linalg.cholesky import diagonal
from jstat.multivariate.axes import signs
from jstat.multivariate.data import OUT_OF_RANGE, Covariance, Variables, one_set
from jstat.multivariate.factors import noise, rotation
from jstat.multivariate.factors.fit import FactorFit, spare_moments
from jstat.multivariate.triangle import Triangle, dependent
from jstat.optim.driver import check_solver

_TITLES = {"ml": "maximum likelihood", "min_trace": "minimum trace"}
_UNLIKE_SCALES = Fault(
    Status.INVALID_INPUT,
    "column {index} of X varies too little beside the others to count in a trace. Standardize the "
    "columns.",
)
_TOO_MANY = Fault(
    Status.RANK_DEFICIENT,
    "k is above the rank that the data allow: factor {index} (from 0) has no loadings. Lower k.",
)
_UNIDENTIFIED = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The data do not tell the noise from the factors, as when fewer factors fit exactly, or one "
    "touches only two variables. Lower k.",
)
_NO_VARIMAX = Fault(Status.NOT_CONVERGED, "The varimax rotation did not settle. Pass rotate=None.")


class _Plan(NamedTuple):
    k: int
    method: str
    rotate: str | None
    optimizer: Any


def factor_analysis(
    X: ArrayLike | Covariance,
    k: int,
    *,
    method: str = "ml",
    rotate: str | None = None,
    freq_weights: ArrayLike | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 200,
    check: bool = True,
) -> FactorFit:
    """Write the covariance of X, with divisor n, as AAᵀ + Δ, for k factors and a diagonal Δ ≥ 0.

    A noise variance of 0 is an answer, and is marked in `at_bound`. Every estimate is
    differentiable in the data, with those held at 0.

    Args:
        X: The data, `(n, p)`, or their `multivariate.Covariance`.
        k: How many factors.
        method: `"ml"` climbs the Gaussian likelihood to a maximum, which may be a local one, and
            needs (p − k)² ≥ p + k. `"min_trace"` minimizes the trace of the covariance less Δ,
            which stays positive semidefinite. That is convex, and depends on the columns' units.
        rotate: None makes AᵀΔ⁻¹A diagonal and decreasing. `"varimax"` has Kaiser's normalization.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        optimizer: Any optax optimizer, in place of Newton's method.
        max_steps: How many evaluations to allow, or by minimum trace, to each of nine rounds.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE` for one observation,
            `NOT_CONVERGED`, `RANK_DEFICIENT` for a constant or collinear column or a factor with no
            loadings, or `NOT_POSITIVE_DEFINITE` for a bad covariance or an unidentified model.

    >>> import jstat
    >>> cov = jstat.multivariate.Covariance([[1, 0.72, 0.63], [0.72, 1, 0.56], [0.63, 0.56, 1]])
    >>> print(jstat.factor_analysis(cov, 1).loadings.T.round(6))
    [[0.9 0.8 0.7]]
    """
    data = one_set(X, freq_weights)
    check_count("k", k)
    check_choice("method", method, _TITLES)
    check_choice("rotate", rotate, (None, "varimax"))
    check_solver(optimizer, max_steps)
    p = data.matrix.shape[1]
    most = p - 1 if method == "min_trace" else sum(spare_moments(p, j) >= 0 for j in range(1, p))
    if k > most:
        raise ValueError(
            f"k is {k}, which is above the rank that {p} variables allow: by {_TITLES[method]} "
            f"they identify at most {most} factors."
        )
    return deliver(
        _factor_analysis(data, max_steps, _Plan(int(k), method, rotate, optimizer)), check
    )


@compiled(static_argnums=(2,))
def _factor_analysis(data: Variables, max_steps: Array, plan: _Plan) -> FactorFit:
    fields, (at_bound, rank) = evaluate_after(
        functools.partial(_search, plan), functools.partial(_fields, plan), data, max_steps
    )
    ok, title = fields["diagnosis"].ok, f"Factor analysis by {_TITLES[plan.method]}"
    return FactorFit(**fields, at_bound=at_bound & ok, rank=jnp.where(ok, rank, -1), title=title)


class _Whitened(NamedTuple):
    """The covariance RᵀR with divisor n, and R⁻¹ as unit rows T over their `spread`."""

    triangle: Triangle
    R: Array
    T: Array
    spread: Array

    @classmethod
    def on(cls, frame: Any, data: Variables) -> "_Whitened":
        triangle = Triangle.on(frame, data)
        shrink = 1 if data.nobs is None else jnp.sqrt(1 - 1 / data.nobs)
        root = triangle.root(len(triangle.mean)) / shrink
        spread = lax.stop_gradient(1 / jnp.linalg.norm(root, axis=1))
        return cls(triangle, triangle.factor * shrink, root * spread[:, None], spread)

    @property
    def gains(self) -> Array:
        """What each share of noise takes from the trace, beside the largest."""
        spread = self.spread * self.triangle.unit
        return (spread / jnp.max(spread)) ** 2

    def checks(self, plan: _Plan) -> dict[Fault, Array]:
        checks = self.triangle.checks | self.triangle.finite("X")
        checks[dependent("X")] = self.triangle.aliased
        if plan.method == "min_trace":
            checks[_UNLIKE_SCALES] = self.gains < eps(self.T, 1 / 3)
        return checks


def _search(plan: _Plan, data: Variables, max_steps: Array) -> tuple[Any, noise.Noise]:
    frame = Triangle.frame(data)
    white = _Whitened.on(frame, data)
    run = diagnose(white.checks(plan)).ok
    solver = {"optimizer": plan.optimizer, "max_steps": max_steps}
    if plan.method == "ml":
        return frame, noise.most_likely(white.T, plan.k, run, **solver)
    return frame, noise.least_trace(white.T, white.gains, run, **solver)


def _fields(plan: _Plan, constants: Any, data: Variables, _: Array) -> tuple[Any, ...]:
    (frame, found), k, likelihood = constants, plan.k, plan.method == "ml"
    triangle, R, T, spread = white = _Whitened.on(frame, data)
    if likelihood:
        shares = noise.moving_most_likely(found, T, k)
    else:
        shares = noise.moving_least_trace(found, T, white.gains)
    at_bound, common = found.shares <= found.floor, noise.common_part(shares, T)
    basis = noise.factor_space(found.spectrum, k, common)
    factors = basis @ jnp.linalg.cholesky(basis.T @ common @ basis)

    deviations, unit = jnp.linalg.norm(R, axis=0)[:, None], triangle.unit
    standardized, settled = R.T @ factors / deviations, jnp.array(True)
    if plan.rotate is None or k == 1:
        turn = rotation.canonical(factors, jnp.where(at_bound[:, None], standardized, 0))
    else:
        turn, settled = rotation.varimax(standardized)
    factors @= turn * signs(standardized @ turn)

    identity = jnp.eye(len(T), dtype=T.dtype)
    fields = {
        "loadings": R.T @ factors * unit[:, None],
        "noise_variances": jnp.where(at_bound, 0, shares) * (spread * unit) ** 2,
        "mean": triangle.mean,
        "score_weights": T @ factors / (spread * unit)[:, None],
        "score_cov": identity[:k, :k] - factors.T @ factors,
        "discrepancy": None,
        "loglik": None,
        "nobs": data.nobs,
    }
    if likelihood:
        fields["discrepancy"] = discrepancy = noise.discrepancy(common, basis)
        if data.nobs is not None:
            log_det = 2 * jnp.sum(jnp.log(diagonal(R) * unit))
            saturated = len(T) * (math.log(2 * math.pi) + 1) + log_det
            fields["loglik"] = -data.nobs / 2 * (saturated + discrepancy)

    present = found.spectrum.values > jnp.maximum(found.floor, eps(T, 0.5))
    variances = (deviations[:, 0] * unit) ** 2
    checks = white.checks(plan) | {
        OUT_OF_RANGE: ~jnp.all((variances > 0) & (variances < jnp.inf)),
        not_converged("Raise it, or lower k."): ~found.converged,
        _TOO_MANY: ~present[:k],
        _UNIDENTIFIED: ~found.unique,
        _NO_VARIMAX: ~settled,
    }
    return checks, fields, (at_bound, jnp.int32(k if likelihood else jnp.sum(present)))
