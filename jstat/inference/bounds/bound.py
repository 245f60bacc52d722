"""The Cramér-Rao bound."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.program import Program
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.core.tables import choose_names, entry_names, table
from jstat.inference.bounds.rules import Rule, Simulation
from jstat.inference.bounds.scores import Decomposition, Scores
from jstat.inference.covariance import covariance, safe_sqrt
from jstat.inference.estimate import Solved, estimate
from jstat.inference.quantities import Quantities, trace_quantities

_FLAT_CONSTRAINT = Fault(
    Status.RANK_DEFICIENT,
    "A constraint has no slope at params. Write it so that it crosses zero there: x − 1, say, in "
    "place of (x − 1)².",
)


class Bound(Result):
    """The least covariance that an estimator of m quantities can have.

    Attributes:
        value: The quantities: the parameters, or `of(params)`.
        stderr: The bound on each one's standard deviation, in the same form. It is infinite for a
            quantity that the model does not identify.
        cov: The bound on their covariance, `(m, m)`. For an unidentified quantity, the variance is
            infinite and the covariances are NaN.
        mcse: The Monte Carlo error of `stderr` if it was simulated, or else None.
    """

    value: Any
    stderr: Any
    cov: Array
    mcse: Any

    @property
    def identified(self) -> Any:
        """Whether each quantity has a finite bound, in the form of `value`."""
        return jax.tree.map(jnp.isfinite, self.stderr)

    def summary(self, *, names: Sequence[str] | None = None) -> str:
        """A table of the bounds, with a label from `names` for each quantity."""
        if outline := self._outline("Cramér-Rao bound"):
            return outline
        stderr = ravel_pytree(self.stderr)[0]
        columns = {
            "value": ravel_pytree(self.value)[0],
            "std. error": stderr,
            **({} if self.mcse is None else {"its MC error": ravel_pytree(self.mcse)[0]}),
            "variance": stderr**2,
        }
        rows = table(choose_names(names, entry_names(self.value, "value")), columns)
        note = "\n\nAn infinite bound: the model does not identify that quantity."
        return f"Cramér-Rao bound\n\n{rows}{note if jnp.isinf(stderr).any() else ''}"


def cramer_rao(
    model: Callable[[Any], Any],
    params: Any,
    *,
    n: ArrayLike = 1,
    of: Callable[[Any], Any] | None = None,
    constraint: Callable[[Any], Any] | None = None,
    by: Rule | None = None,
    check: bool = True,
) -> Bound:
    """The Cramér-Rao bound G I⁻¹ Gᵀ, with I the Fisher information and G the Jacobian of `of`.

    It holds for unbiased estimators. Parameters that `of` leaves out are nuisance parameters: they
    are unknown too. If I is singular, the quantities that the model still identifies keep finite
    bounds, and the others get infinite ones. The bound is differentiable in `params`, in `n` and in
    any array that the functions close over.

    Args:
        model: Maps parameters to a law of `jstat.dist`, for one whole data set.
        params: The true parameters, as any pytree.
        n: The number of independent copies of that data set.
        of: Maps parameters to the quantities to bound. By default these are the parameters.
        constraint: Maps parameters to quantities that are known to keep the values they have at
            `params`. I⁻¹ becomes U (UᵀIU)⁻¹ Uᵀ, where U spans the directions that stay allowed.
            Redundant constraints do no harm.
        by: A `Quadrature`, `Enumeration` or `Simulation`, for a law of your own.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` or `NOT_CONVERGED`.

    >>> import jstat
    >>> model = lambda p: jstat.dist.Normal(p[0], p[1])
    >>> print(jstat.cramer_rao(model, [0.0, 2.0], n=100).stderr.round(4))
    [0.2    0.1414]
    """
    scores = Scores.of(model, params, n, by)
    programs = (
        trace_quantities(name, fn, scores.params)
        for name, fn in (("of", of), ("constraint", constraint))
    )
    return deliver(_bound((scores, *programs)), check)


_Task = tuple[Scores, Program | None, Program | None]


@compiled()
def _bound(task: _Task) -> Bound:
    diagnosis, estimates, _ = estimate(_solve, _formula, task)
    return Bound(diagnosis, **estimates)


def _solve(task: _Task) -> Solved:
    scores, of, constraint = task
    size: Any = None
    if constraint is not None:
        # The model may be irregular in directions that the constraints rule out.
        size = jnp.max(jnp.abs(scores.rows()[0]), axis=0)
        size = jnp.where(jnp.isfinite(size), size, 0)
    basis, wanted = _allowed(task, size)
    rows, checks = scores.clean_rows(basis)
    checks |= Quantities.of(of, scores.params).checks("of")
    if basis is not None:
        cancelled = jnp.max(jnp.abs(rows), axis=0) <= eps(rows, 0.85) * (size @ jnp.abs(basis))
        known = Quantities.of(constraint, scores.params)
        flat = {_FLAT_CONSTRAINT: jnp.any(jnp.all(known.slopes == 0, axis=1))}
        rows, checks = jnp.where(cancelled, 0, rows), known.checks("constraint") | flat | checks
    found = Decomposition.of(rows)
    lost = found.unidentified(wanted.slopes)
    estimates = _estimates(scores, rows, wanted, found, lost)
    return Solved(diagnose(checks), estimates, (found, lost, size))


def _formula(task: _Task, constants: tuple[Decomposition, Array, Array | None]) -> dict[str, Any]:
    scores, (found, lost, size) = task[0], constants
    basis, wanted = _allowed(task, size)
    rows = scores.rows(basis)[0]
    return _estimates(scores, rows, wanted, found.following(rows), lost)


def _estimates(
    scores: Scores, rows: Array, wanted: Quantities, found: Decomposition, lost: Array
) -> dict[str, Any]:
    root = wanted.slopes * found.scale @ found.root
    stderr, cov = covariance(root, lax.rsqrt(scores.n))
    undefined = jnp.where(jnp.eye(len(lost), dtype=bool), jnp.inf, jnp.nan)
    mcse = None
    if isinstance(scores.rule, Simulation):
        # A variance is the sum over the draws of the square of each one's influence.
        spread = covariance(root)[0]
        shares = (found.whiten(rows) @ (root.T / jnp.where(spread > 0, spread, 1))) ** 2
        error = stderr / 2 * safe_sqrt(len(rows) * jnp.var(shares, axis=0, ddof=1))
        mcse = wanted.unravel(jnp.where(lost, 0, error))
    return {
        "value": wanted.value,
        "stderr": wanted.unravel(jnp.where(lost, jnp.inf, stderr)),
        "cov": jnp.where(lost | lost[:, None], undefined, cov),
        "mcse": mcse,
    }


def _allowed(task: _Task, size: Any) -> tuple[Array | None, Quantities]:
    """U and G U. Each constraint eliminates one parameter, whose column of U becomes zero.

    `size` is that of each column of A.
    """
    scores, of, constraint = task
    wanted = Quantities.of(of, scores.params)
    if constraint is None:
        return None, wanted

    def eliminate(basis: Array, normal: Array) -> tuple[Array, None]:
        slope = _product(normal, basis)
        # The pivot is the parameter that the data say least about, for its effect on this one.
        merit = jnp.where(slope == 0, -1, jnp.abs(slope) / (size @ jnp.abs(basis)))
        pivot = jnp.arange(len(slope)) == jnp.argmax(lax.stop_gradient(merit))
        pivot &= slope != 0  # none, for a redundant constraint
        ratios = slope / jnp.where(jnp.any(pivot), slope @ pivot, 1)
        change = jnp.eye(len(slope), dtype=slope.dtype) - pivot[:, None] * ratios
        return _product(basis, jnp.where(pivot, 0, change)), None

    normals = Quantities.of(constraint, scores.params).slopes
    basis = lax.scan(eliminate, jnp.eye(len(size), dtype=size.dtype), normals)[0]
    return basis, wanted._replace(slopes=_product(wanted.slopes, basis))


def _product(a: Array, b: Array) -> Array:
    """a @ b, with exact zeros where it cancels to rounding error. Derivatives are untouched."""
    product = a @ b
    cancelled = jnp.abs(product) <= eps(a, 0.85) * (jnp.abs(a) @ jnp.abs(b))
    return product - lax.stop_gradient(jnp.where(cancelled, product, 0))
