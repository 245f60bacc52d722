"""The method of moments."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_params, check_per_row
from jstat.core.precision import eps
from jstat.core.program import Program, trace
from jstat.core.record import Record, static
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.dist import Law
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import not_converged, row_checks
from jstat.inference.sample import Sample
from jstat.inference.wald import Estimates
from jstat.linalg.cholesky import with_derivatives
from jstat.optim.driver import Point, Problem, check_solver, minimize
from jstat.optim.implicit import implicit
from jstat.optim.second_order import positive_root

_CONSTANT = Fault(
    Status.DEGENERATE,
    "y, or a column of it, is constant, so its moments say nothing of their errors.",
)
_IMPOSSIBLE = Fault(
    Status.INVALID_INPUT,
    "The moments or their derivatives are not finite at init. Start from valid parameters, at "
    "which the moments exist.",
)
_UNIDENTIFIED = Fault(
    Status.RANK_DEFICIENT,
    "The Jacobian of the moments is singular, so they do not identify the parameters. Choose other "
    "moments, or try another init.",
)
_UNFINISHED = not_converged(
    "No valid parameters may have the sample's moments. Try another init, or raise max_steps."
)


class MomentEstimates(Estimates):
    """Parameters at which a model's moments equal the sample's."""

    def _title(self) -> str:
        return "Method of moments"


def method_of_moments(
    model: Callable[[Any], Any],
    y: ArrayLike,
    init: Any,
    *,
    freq_weights: ArrayLike | None = None,
    max_steps: int = 200,
    check: bool = True,
) -> MomentEstimates:
    """Solve m(θ) = mean h, with the covariance J⁻¹ Cov(h) J⁻ᵀ / n, where J = ∂m/∂θ.

    The estimates are differentiable in `y`, the weights and any array that `model` closes over.

    Args:
        model: Maps k parameters to a univariate law, whose mean is matched and, if k is 2, its
            variance, with divisor n. Or it returns any k moments m(θ), as a vector.
        y: The data, `(n,)`, for a law. Otherwise the statistics h of each row, `(n, k)`.
        init: The starting parameters, as any pytree. A list of numbers becomes an array.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        max_steps: The most evaluations of the moments.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE`, `RANK_DEFICIENT` or
            `NOT_CONVERGED`.

    >>> import jstat
    >>> model = lambda p: jstat.dist.Gamma(p[0], p[1])
    >>> print(jstat.inference.method_of_moments(model, [1, 2, 3, 4, 5], [1, 1]).params.round(4))
    [4.5    0.6667]
    """
    check_solver(None, max_steps)
    y, freq_weights = as_floats(y=y, freq_weights=freq_weights)
    init = as_params("init", init, y)
    k = sum(leaf.size for leaf in jax.tree.leaves(init))

    def moments(params: Any) -> dict[str, Array]:
        found = model(params)
        if not isinstance(found, Law):
            return {"raw": jnp.ravel(jnp.asarray(found))}
        if k > 2 or found.batch_shape or found.event_shape:
            raise ValueError(
                "A law's mean and variance fit at most two parameters of one variable. Let model "
                "return a vector of moments, and give their statistics as the columns of y."
            )
        return {"central": jnp.stack([found.mean] if k == 1 else [found.mean, found.variance])}

    program = trace(moments, init)
    ((kind, output),) = program.code.output.items()
    columns = 1 if kind == "central" else k
    if output.size != k or y.ndim not in (1, 2) or not y.size or y.size != len(y) * columns:
        raise ValueError(
            f"For {k} parameters, model must give {k} moments and y must have {columns} column(s), "
            f"but there are {output.size} moments and y has shape {y.shape}."
        )
    check_per_row(len(y), {"freq_weights": freq_weights})
    equations = _Equations(program, y.reshape(len(y), -1), freq_weights, init, columns < k)
    return deliver(_method_of_moments(equations, max_steps), check)


class _Equations(Record):
    moments: Program
    y: Array
    freq_weights: Array | None
    init: Any
    with_variance: bool = static()

    def statistics(self) -> Sample:
        """The statistics h, whose means are to be matched."""
        dtype = jax.tree.leaves(self.init)[0].dtype
        weights = None if self.freq_weights is None else self.freq_weights.astype(dtype)
        sample = Sample.of(self.y.astype(dtype), weights)
        if not self.with_variance:
            return sample
        squares = (sample.deviations * sample.unit) ** 2
        return Sample.of(jnp.hstack([self.y.astype(dtype), squares]), weights)

    def at(self, x: Array) -> Array:
        """m(θ)."""
        (moments,) = self.moments(ravel_pytree(self.init)[1](x)).values()
        return moments.astype(x.dtype)

    def misfit(self, x: Array, sample: Sample, unit: Array) -> Array:
        """m(θ) − mean h, in the given units."""
        return (self.at(x) - sample.center - sample.excess) / unit


@compiled()
def _method_of_moments(equations: _Equations, max_steps: Array) -> MomentEstimates:
    diagnosis, estimates, _ = estimate(_solve, _formula, equations, max_steps)
    return MomentEstimates(diagnosis, **estimates)


def _solve(equations: _Equations, max_steps: Array) -> Solved:
    sample, start = equations.statistics(), ravel_pytree(equations.init)[0]
    unit = jnp.sqrt(sample.mean_square) * sample.unit
    if equations.with_variance:
        unit = jnp.stack([jnp.sqrt(sample.mean[1]), sample.mean[1]])

    # A positive moment is matched in logarithms, which leads there from afar in fewer steps.
    target = sample.mean
    positive = (equations.at(start) > 0) & (target > 0.1 * unit)

    def straightened(x: Array) -> Array:
        misfit, ratio = equations.misfit(x, sample, unit), equations.at(x) / target
        near = jnp.abs(ratio - 1) < 0.5
        logarithm = jnp.where(near, jnp.log1p(misfit * unit / target), jnp.log(ratio))
        return jnp.where(positive, target / unit * logarithm, misfit)

    def examine(x: Array, _: Point) -> Point:
        misfit, push = jax.linearize(straightened, x)
        slopes = jax.vmap(push, out_axes=1)(jnp.eye(len(x), dtype=x.dtype))
        size = jnp.max(jnp.abs(slopes), axis=0)
        size = jnp.where(size > 0, size, 1)
        root, definite = positive_root((slopes / size).T @ (slopes / size))
        grad, error = misfit @ slopes, jnp.linalg.norm(misfit)
        level = jnp.linalg.norm(grad / size @ root) <= eps(x, 0.5)
        status = jnp.select(
            [~jnp.isfinite(error + jnp.sum(root)), ~definite & level],
            [_IMPOSSIBLE.status.value, _UNIDENTIFIED.status.value],
        )
        error = jnp.where(definite, error, jnp.inf)
        return Point(
            misfit @ misfit / 2, grad, root / size[:, None], error, status.astype(jnp.int32)
        )

    checks = row_checks(equations.freq_weights, y=equations.y)
    checks[_CONSTANT] = sample.constant[0] if equations.with_variance else jnp.any(sample.constant)
    end = minimize(
        Problem(examine), start, optimizer=None, max_steps=max_steps, run=diagnose(checks).ok
    )
    checks |= end.checks(_IMPOSSIBLE, _UNIDENTIFIED, _UNFINISHED)
    constants = end.x, end.point.root, unit
    return Solved(diagnose(checks), _estimates(equations, *constants), constants)


def _gradient(x: Array, equations: _Equations, unit: Array) -> Array:
    return jax.grad(lambda x: jnp.sum(equations.misfit(x, equations.statistics(), unit) ** 2) / 2)(
        x
    )


def _formula(equations: _Equations, constants: tuple[Array, Array, Array]) -> dict[str, Any]:
    x, root, unit = constants
    return _estimates(equations, implicit(_gradient, x, root, equations, unit), root, unit)


def _estimates(equations: _Equations, x: Array, root: Array, unit: Array) -> dict[str, Any]:
    sample, unravel = equations.statistics(), ravel_pytree(equations.init)[1]
    # In the basis `root`, the Jacobian is an orthogonal matrix to within the last step.
    turn = jax.jacfwd(lambda u: equations.misfit(x + root @ u, sample, unit))(0 * x)
    correction = with_derivatives(jnp.eye(len(x), dtype=x.dtype), turn.T @ turn)
    inverse = (turn @ correction).T * (sample.unit / unit)
    meat = inverse @ sample.covariance(0) @ inverse.T
    stderr, cov = covariance(root @ correction, jax.lax.rsqrt(sample.count), meat)
    return {"params": unravel(x), "stderr": unravel(stderr), "cov": cov}
