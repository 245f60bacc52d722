"""Experimental designs that minimize the Cramér-Rao bound."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_params, check_choice
from jstat.core.precision import eps
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.core.tables import number, table
from jstat.dist import Law
from jstat.inference.bounds.experiment import Experiment
from jstat.inference.bounds.scores import BAD_PARAMS, IRREGULAR, Decomposition, trace_law
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import not_converged
from jstat.inference.quantities import Quantities, trace_quantities
from jstat.optim.descent import descend
from jstat.optim.driver import check_solver
from jstat.optim.implicit import implicit

_LBFGS = optax.lbfgs(memory_size=20)

_BAD_POINTS = Fault(
    Status.INVALID_INPUT,
    "points must be finite and lie between lower and upper, which must differ.",
)
_UNIDENTIFIED = Fault(
    Status.RANK_DEFICIENT,
    "The starting design does not identify parameter {index}. Start from more distinct points.",
)
_DEPENDENT = Fault(
    Status.RANK_DEFICIENT,
    "The criterion is zero: the quantities in of are constant, or for D depend on one another.",
)
_UNFINISHED = not_converged(
    "The best points may be at infinity: give lower and upper. Otherwise raise max_steps."
)


class OptimalDesign(Result):
    """Where to observe, and how often.

    Attributes:
        points: The design points, shaped like the starting ones. Several may coincide.
        weights: The share of the observations at each, `(n,)`.
        cov: The Cramér-Rao bound for one observation shared out in this way. Divide it by the
            number of observations.
        criterion: For D, det(cov)^(1/m), where cov is `(m, m)`. For A and c, its trace.
    """

    points: Array
    weights: Array
    cov: Array
    criterion: Array

    def summary(self) -> str:
        """A table of the points whose weight is not negligible."""
        if outline := self._outline("Optimal design"):
            return outline
        used = np.flatnonzero(self.weights > 1e-4 * self.weights.max())
        points = np.asarray(self.points)[used].reshape(len(used), -1).T
        columns = {f"x{j}": column for j, column in enumerate(points)}
        rows = table([f"point {i}" for i in used], columns | {"weight": self.weights[used]})
        return f"Optimal design, criterion {number(self.criterion)}\n\n{rows}"


def optimal_design(
    model: Callable[[Any, Array], Law],
    params: Any,
    points: ArrayLike,
    *,
    criterion: str = "D",
    over: str = "points",
    of: Callable[[Any], Any] | None = None,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    optimizer: optax.GradientTransformation = _LBFGS,
    max_steps: int = 5000,
    check: bool = True,
) -> OptimalDesign:
    """Minimize a criterion of the bound G (Σ wᵢ Iᵢ)⁻¹ Gᵀ, where Iᵢ is the information at point i.

    Over weights the problem is convex, and the design is optimal among the given points. Over
    points it is a local optimum. It is differentiable in `params`, the limits and any array that
    the functions close over, wherever the optimal design is unique and nonsingular.

    Args:
        model: Maps the parameters and the points to a law of `jstat.dist`. For weights, its first
            axis must be that of the points.
        params: The parameters at which the design is to be best.
        points: The starting or candidate points, `(n,)` or `(n, d)`.
        criterion: `"D"` for the bound's determinant, `"A"` for its trace, or `"c"` for the variance
            of the one quantity that `of` gives.
        over: What to choose: `"points"`, with equal weights, or `"weights"`, or `"both"`.
        of: Maps parameters to the quantities of interest. By default these are the parameters.
        lower: The least value of each coordinate of a point.
        upper: The greatest.
        optimizer: Any optax optimizer. The default is L-BFGS.
        max_steps: The most steps that it may take.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` or `NOT_CONVERGED`.

    >>> import jstat
    >>> model = lambda p, dose: jstat.dist.Bernoulli(logits=p[0] + p[1] * dose)
    >>> print(jstat.inference.optimal_design(model, [0, 1], [-1, 2]).points.round(4))
    [-1.5434  1.5434]
    """
    check_solver(optimizer, max_steps)
    check_choice("criterion", criterion, ("D", "A", "c"))
    check_choice("over", over, ("points", "weights", "both"))
    (points,) = as_floats(points=points)
    if points.ndim not in (1, 2) or not points.size:
        raise ValueError(f"points must have shape (n,) or (n, d), but has shape {points.shape}.")
    params = as_params("params", params, points)
    dtype = jax.tree.leaves(params)[0].dtype
    points, low, high = (
        v.astype(dtype) for v in as_floats(points=points, lower=lower, upper=upper)
    )
    for name, limit in (("lower", low), ("upper", high)):
        if limit.shape not in ((), points.shape[1:], points.shape):
            raise ValueError(f"{name} must be a number or have a point's shape, not {limit.shape}.")
    program, quantities = trace_law(model, params, points), trace_quantities("of", of, params)
    if over != "points" and program.code.output.batch_shape[:1] != points.shape[:1]:
        raise ValueError("To choose weights, model must return a law with one row for each point.")
    wanted = params if quantities is None else quantities.code.output
    if criterion == "c" and sum(leaf.size for leaf in jax.tree.leaves(wanted)) != 1:
        raise ValueError('criterion="c" needs an of that gives one quantity. For several, use "A".')
    experiment = Experiment(program, params, quantities, points, low, high, over, criterion == "D")
    return deliver(_optimal_design(experiment, max_steps, optimizer or _LBFGS), check)


@compiled(static_argnums=(2,))
def _optimal_design(experiment: Experiment, max_steps: Array, optimizer: Any) -> OptimalDesign:
    solve = functools.partial(_solve, optimizer)
    diagnosis, estimates, _ = estimate(solve, _formula, experiment, max_steps)
    return OptimalDesign(diagnosis, **estimates)


def _solve(optimizer: Any, experiment: Experiment, max_steps: Array) -> Solved:
    start, rows = experiment.start(), experiment.rows(*experiment.decode(experiment.start()))
    found = Decomposition.of(rows)
    basis = found.root * found.scale[:, None]
    checks = {
        BAD_PARAMS: ~jnp.all(jnp.isfinite(Quantities.of(None, experiment.params).flat)),
        _BAD_POINTS: ~experiment.valid(),
        IRREGULAR: ~jnp.all(jnp.isfinite(rows), axis=0),
        _UNIDENTIFIED: jnp.any(found.null != 0, axis=1),
    } | Quantities.of(experiment.of, experiment.params).checks("of")
    checks[_DEPENDENT] = ~experiment.well_posed(basis)
    end = descend(
        lambda u: experiment.loss(u, basis),
        start,
        optimizer=optimizer,
        tolerances=(eps(start, 0.75), eps(start, 0.33)),
        max_steps=max_steps,
        run=diagnose(checks).ok,
    )
    outcome = experiment.outcome(end.x, basis)
    checks[_UNFINISHED] = ~(end.error <= eps(start, 0.25)) | jnp.isnan(outcome["criterion"])
    checks[_UNFINISHED] |= experiment.escapes(end.x, basis)
    return Solved(diagnose(checks), outcome, (end.x, basis))


def _gradient(u: Array, experiment: Experiment, basis: Array) -> Array:
    return jax.grad(experiment.loss)(u, basis)


def _formula(experiment: Experiment, constants: tuple[Array, Array]) -> dict[str, Array]:
    u, basis = constants
    # The Hessian is flat along changes that do not matter, such as moving a point with no weight.
    values, vectors = jnp.linalg.eigh(
        jax.jacfwd(_gradient)(u, *lax.stop_gradient((experiment, basis)))
    )
    curved = values > eps(u, 0.45) * values[-1]
    root = jnp.where(curved, vectors * lax.rsqrt(jnp.where(curved, values, 1)), 0)
    return experiment.outcome(implicit(_gradient, u, root, experiment, basis), basis)
