"""Maximum likelihood for any model."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.control import replace_if
from jstat.core.inputs import as_floats, as_numeric, as_params, check_per_row
from jstat.core.precision import eps
from jstat.core.program import Program, trace
from jstat.core.record import Record
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.dist import Law
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import non_finite, not_converged, weight_checks
from jstat.inference.fit import Fit, covariance
from jstat.inference.information import whitened_jacobian
from jstat.linalg.cholesky import diagonal, with_derivatives
from jstat.optim.driver import Point, Problem, Solution, check_solver, minimize
from jstat.optim.implicit import implicit
from jstat.optim.second_order import positive_root

_BAD_INIT = Fault(Status.NON_FINITE, "init holds NaN or infinity. Start from finite values.")
_IMPOSSIBLE = Fault(
    Status.INVALID_INPUT,
    "The log-likelihood or its derivatives are not finite at init. Check that y lies in the law's "
    "support, that init gives valid parameters, and that the model's own data are finite.",
)
_FLAT = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The observed information is singular or indefinite where the score vanishes, so the data do "
    "not identify every parameter there, or are separated. Fix or remove a parameter, centre the "
    "covariates, or try another init.",
)
_RUNAWAY = Fault(
    Status.DEGENERATE,
    "The likelihood has no regular maximum: it flattens out, as with separated data or a parameter "
    "that runs to infinity. Simplify the model or get more data.",
)
_UNFINISHED = not_converged(
    "The maximum may be on the edge of the parameter space, or the likelihood unbounded. "
    "Try another init, or raise max_steps."
)


def mle(
    model: Callable[[Any], Any],
    y: ArrayLike,
    init: Any,
    *,
    freq_weights: ArrayLike | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 200,
    check: bool = True,
) -> Fit:
    """Maximize Σ `model(params).log_prob(y)`, with covariance from the observed information.

    A step to invalid parameters is cut back, so a scale or a rate needs no transformation. The fit
    is a local maximum. It is differentiable in `y`, in `freq_weights` and in any array that `model`
    closes over.

    Args:
        model: Maps parameters to the law of the data: one of `jstat.dist`, or any object with a
            `log_prob` method.
        y: The data, with rows along the first axis.
        init: The starting parameters, as any pytree. A list of numbers becomes an array.
        freq_weights: How often each row occurs, `(n,)`. A row of `y` with weight 0 may hold NaN.
        optimizer: An optax optimizer to use in place of Newton's method.
        max_steps: The most evaluations of the likelihood.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A fit whose `params` and `stderr` are pytrees like `init`.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE`, `DEGENERATE`
            or `NOT_CONVERGED`.

    >>> import jstat
    >>> model = lambda p: jstat.dist.Gamma(p["shape"], p["scale"])
    >>> fit = jstat.mle(model, [1, 2, 3, 4, 5], {"shape": 1.0, "scale": 1.0})
    >>> print(f"{fit.params['shape']:.6f} {fit.params['scale']:.6f}")
    3.701644 0.810451
    """
    check_solver(optimizer, max_steps)
    y = as_numeric("y", y)
    if y.size == 0:
        raise ValueError("y is empty. Give at least one observation.")
    init = as_params("init", init, y)
    (freq_weights,) = as_floats(freq_weights=freq_weights)

    def evaluate(params: Any, y: Array) -> tuple[Array, Law | None]:
        law = model(params)
        if not hasattr(law, "log_prob"):
            raise ValueError(f"model must return a law, with a log_prob method, not {law!r}.")
        return law.log_prob(y), law if isinstance(law, Law) else None

    program = trace(evaluate, init, y)
    shape = program.code.output[0].shape
    if math.prod(shape) > y.size:
        raise ValueError(
            f"y has shape {y.shape}, but the model's law broadcasts it to {shape}, which would "
            "count observations more than once. Give y the shape of the law."
        )
    if freq_weights is not None:
        if not shape or shape[0] != y.shape[0]:
            raise ValueError("freq_weights needs a log_prob with one entry for each row of y.")
        check_per_row(shape[0], {"freq_weights": freq_weights})
    return deliver(_mle(_Likelihood(program, y, freq_weights, init), max_steps, optimizer), check)


class _Likelihood(Record):
    """A model and its data, as functions of a flat vector of parameters."""

    program: Program
    y: Array
    freq_weights: Array | None
    init: Any

    def unravel(self, x: Array) -> Any:
        return ravel_pytree(self.init)[1](x)

    def per_row(self, like: Array) -> Array:
        """The weights, shaped to broadcast along the rows of `like`."""
        if self.freq_weights is None:
            return jnp.ones((), like.dtype)
        return self.freq_weights.reshape(-1, *[1] * (like.ndim - 1))

    def present(self) -> Array:
        """y, with a copy of a present row standing in for the non-finite entries of absent ones."""
        if self.freq_weights is None:
            return self.y
        stand_in = self.y[jnp.argmax(self.freq_weights)]
        return jnp.where((self.per_row(self.y) != 0) | jnp.isfinite(self.y), self.y, stand_in)

    def loglik(self, x: Array) -> Array:
        terms = self.program(self.unravel(x), self.present())[0]
        weights = self.per_row(terms)
        usable = jnp.where((weights != 0) | jnp.isfinite(terms), terms, 0)
        return jnp.sum(weights * usable).astype(x.dtype)

    def nobs(self) -> Array:
        terms = self.program.code.output[0]
        if self.freq_weights is not None:
            return jnp.sum(self.freq_weights) * math.prod(terms.shape[1:])
        return jnp.array(terms.size if terms.ndim else math.prod(self.y.shape[:1]), float)

    def information(self, x: Array) -> Array:
        """The expected information of the whole sample."""
        terms = self.program.code.output[0]

        def law(x: Array) -> Law:
            found = self.program(self.unravel(x), self.y)[1]
            return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, terms.shape), found)

        rows = whitened_jacobian(law, x).reshape(-1, terms.size, len(x))
        weights = jnp.broadcast_to(self.per_row(terms), terms.shape).reshape(-1, 1)
        return jnp.einsum("rni,rnj->ij", rows * weights, rows).astype(x.dtype)


@compiled(static_argnums=(2,))
def _mle(data: _Likelihood, max_steps: Array, optimizer: Any) -> Fit:
    solve = functools.partial(_solve, optimizer)
    diagnosis, estimates, (x, _) = estimate(solve, _formula, data, max_steps)
    nobs = data.nobs().astype(x.dtype)
    return Fit(diagnosis=diagnosis, nobs=nobs, df_resid=nobs - len(x), **estimates)


def _solve(optimizer: Any, data: _Likelihood, max_steps: Array) -> Solved:
    init = ravel_pytree(data.init)[0]
    total = data.nobs().astype(init.dtype)
    checks = weight_checks(freq_weights=data.freq_weights) | {
        non_finite("y"): ~jnp.all(jnp.isfinite(data.present())),
        _BAD_INIT: ~jnp.all(jnp.isfinite(init)),
    }
    problem = _problem(data, total)
    end = minimize(problem, init, optimizer=optimizer, max_steps=max_steps, run=diagnose(checks).ok)
    checks |= end.checks(_IMPOSSIBLE, _FLAT, _RUNAWAY, _UNFINISHED)
    checks[_FLAT] |= _flat(problem.loss, end)
    root = end.point.root / jnp.sqrt(total)
    return Solved(diagnose(checks), _estimates(data, end.x, root), (end.x, root))


def _problem(data: _Likelihood, total: Array) -> Problem:
    def loss(x: Array) -> Array:
        return -data.loglik(x) / total

    def slope(x: Array) -> tuple[Array, tuple[Array, Array]]:
        value, grad = jax.value_and_grad(loss)(x)
        return grad, (value, grad)

    def examine(x: Array, previous: Point) -> Point:
        # In units of the last standard errors, the Hessian neither overflows nor vanishes.
        unit = jnp.where(jnp.any(previous.root != 0), diagonal(previous.root), jnp.abs(x))
        unit = jnp.where(jnp.isfinite(unit) & (unit > 0), unit, 1)
        hessian, (value, grad) = jax.jacfwd(lambda u: slope(x + u * unit), has_aux=True)(0 * x)
        root, definite = positive_root(hessian * unit[:, None])
        root *= unit[:, None]
        decrement = jnp.linalg.norm(grad @ root)
        # Where the likelihood flattens out toward infinity, the decrement vanishes too. What tells
        # that from a maximum is that the curvature keeps changing.
        drift = jnp.sum(jnp.abs(jnp.log(diagonal(root) / diagonal(previous.root))))
        was_level = jnp.linalg.norm(previous.grad @ previous.root) <= eps(x, 0.5)
        level = (decrement <= eps(x, 0.75)) & was_level & jnp.isfinite(drift)
        status = jnp.select(
            [
                ~jnp.isfinite(value + decrement),
                ~definite & (decrement <= eps(x, 0.5)),
                level & (drift > 0.05),
            ],
            [_IMPOSSIBLE.status.value, _FLAT.status.value, _RUNAWAY.status.value],
        )
        error = jnp.where(definite, jnp.maximum(decrement, drift**2), jnp.inf)
        return Point(value, grad, root, error, status.astype(jnp.int32))

    def information_root(x: Array, _: Point) -> Array:
        return positive_root(data.information(x) / total)[0]

    has_information = data.program.code.output[1] is not None
    return Problem(examine, loss, information_root if has_information else None)


def _flat(loss: Callable[[Array], Array], end: Solution) -> Array:
    """Whether the curvature at a solution is rounding error, as when a parameter cancels.

    That makes a standard error dwarf its estimate. If one does, see whether the loss really rises.
    """
    x, value = end.x, end.point.value
    rise = eps(x, 0.5) * (1 + jnp.abs(value))
    probes = jnp.sqrt(2 * rise) * end.point.root.T
    suspects = (end.status == Status.OK.value) & (diagonal(probes) > jnp.abs(x))

    def test(probes: Array) -> Array:
        rises = jax.vmap(loss)(x + jnp.concatenate([probes, -probes])).reshape(2, -1) - value
        return jnp.any(suspects & (jnp.nanmax(rises, axis=0) < 0.01 * rise))

    return replace_if(jnp.any(suspects), jnp.array(False), test, probes)


def _estimates(data: _Likelihood, x: Array, root: Array) -> dict[str, Any]:
    stderr, cov = covariance(root)
    return {
        "params": data.unravel(x),
        "stderr": data.unravel(stderr),
        "cov": cov,
        "loglik": data.loglik(x),
    }


def _score(x: Array, data: _Likelihood) -> Array:
    return -jax.grad(data.loglik)(x)


def _formula(data: _Likelihood, solution: tuple[Array, Array]) -> dict[str, Any]:
    x, root = solution
    x = implicit(_score, x, root, data)
    information = root.T @ jax.jacfwd(lambda u: _score(x + root @ u, data))(0 * x)
    return _estimates(data, x, with_derivatives(root, information))
