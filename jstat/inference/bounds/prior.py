"""The van Trees bound, for parameters that have a prior."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, check_key, float_dtype
from jstat.core.precision import eps
from jstat.core.program import Program
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.dist import Law
from jstat.inference.bounds.bound import Bound
from jstat.inference.bounds.rules import check_draws, map_draws
from jstat.inference.bounds.scores import BAD_COUNT, trace_law, whitened_jacobian
from jstat.inference.covariance import covariance, safe_sqrt
from jstat.inference.estimate import Solved, estimate
from jstat.inference.quantities import Quantities, trace_quantities
from jstat.linalg.cholesky import inverse_root, with_derivatives

_ROUGH_PRIOR = Fault(
    Status.INVALID_INPUT,
    "The prior of parameter {index} is invalid, or has no finite information. Its density must "
    "fall smoothly to zero at the ends of its support, unlike a uniform or exponential one.",
)
_IRREGULAR = Fault(
    Status.INVALID_INPUT,
    "The information or `of` is not finite at some draws from the prior. Choose a prior that stays "
    "within the parameters' range.",
)
_SWAMPED = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The data leave parameter {index} unidentified, and beside their information the prior's is "
    "lost to rounding. Narrow the prior, or reparametrize.",
)


def van_trees(
    model: Callable[[Any], Law],
    prior: Any,
    *,
    key: Array,
    draws: int = 10_000,
    n: ArrayLike = 1,
    of: Callable[[Any], Any] | None = None,
    check: bool = True,
) -> Bound:
    """The Bayesian Cramér-Rao bound Ḡ (n Ī + J)⁻¹ Ḡᵀ on the mean squared error of any estimator.

    Ī is the Fisher information and Ḡ the Jacobian of `of`, each averaged over draws from the prior.
    J is the prior's own information. The bound's `value` is the quantities' prior mean, and its
    `mcse` is 0 if neither I nor G depends on the parameters. It is differentiable in the prior, in
    `n` and in any array that the functions close over.

    Args:
        model: Maps parameters to a law of `jstat.dist`, for one whole data set.
        prior: A continuous law of `jstat.dist`, or a pytree of independent ones, in the form of the
            parameters.
        key: A key from `jax.random.key`.
        draws: The number of draws from the prior.
        n: The number of independent copies of the data set.
        of: Maps parameters to the quantities to bound. By default these are the parameters.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `INVALID_INPUT` or `NOT_POSITIVE_DEFINITE`.

    >>> import jax, jstat
    >>> from jstat.dist import Normal
    >>> bound = jstat.inference.van_trees(Normal, Normal(0, 0.5), key=jax.random.key(0), n=21)
    >>> print(f"{bound.stderr:.4f}")
    0.2000
    """
    check_key(key)
    check_draws(draws)
    laws = jax.tree.leaves(prior, is_leaf=_is_law)
    if not laws or not all(map(_is_law, laws)):
        raise ValueError(f"prior must be a law of jstat.dist or a pytree of them, not {prior!r}.")
    params = jax.eval_shape(_draw, prior, key)
    (n,) = as_numbers(jax.tree.leaves(params)[0].dtype, n=n)
    task = trace_law(model, params), prior, n, trace_quantities("of", of, params), key
    return deliver(_van_trees(task, draws), check)


_Task = tuple[Program, Any, Array, Program | None, Array]


def _is_law(node: Any) -> bool:
    return isinstance(node, Law)


def _draw(prior: Any, key: Array) -> Any:
    laws, structure = jax.tree.flatten(prior, is_leaf=_is_law)
    draws = [law.sample(k) for law, k in zip(laws, jax.random.split(key, len(laws)), strict=True)]
    return jax.tree.unflatten(structure, [draw.astype(float_dtype(*draws)) for draw in draws])


def _own_information(law: Law) -> tuple[Array, Array]:
    """A prior's information on its own variables, and which of them have none that counts."""
    if law.event_shape:
        mean = law.mean
        curvature = -jax.hessian(lambda x: jnp.sum(law.log_prob(x)))(mean).reshape(mean.size, -1)
        return curvature, ~jnp.all(jnp.isfinite(curvature), axis=0)

    def score(x: Array) -> Array:
        return jax.jvp(law.log_prob, (x,), (jnp.ones_like(x),))[1]

    # Integration by parts makes this −1 exactly when the density vanishes at both ends.
    median = lax.stop_gradient(law.ppf(0.5))
    by_parts, found = (
        law.expect(lambda x: (x - median) * score(x)),
        law.expect(lambda x: score(x) ** 2),
    )
    smooth = (jnp.abs(by_parts + 1) < eps(found, 0.3)) & jnp.isfinite(found)
    return jnp.diag(found.ravel()), ~smooth.ravel()


def _averages(task: _Task, draws: int) -> tuple[Array, Array, Quantities, Array]:
    """Each draw's total information and quantities, and which priors are unusable."""
    model, prior, n, of, key = task

    def at_draw(key: Array) -> tuple[Array, Quantities]:
        params = _draw(prior, key)
        x, unravel = ravel_pytree(params)
        rows = whitened_jacobian(lambda x: model(unravel(x)), x).reshape(-1, len(x))
        return n * (rows.T @ rows), Quantities.of(of, params)

    matrices, wanted = map_draws(at_draw, key, draws)
    own, rough = zip(*map(_own_information, jax.tree.leaves(prior, is_leaf=_is_law)), strict=True)
    matrices += block_diag(*own).astype(matrices.dtype)
    return matrices.mean(axis=0), matrices, wanted, jnp.concatenate(rough)


def _estimates(matrices: Array, wanted: Quantities, root: Array) -> dict[str, Any]:
    mean = Quantities(*jax.tree.map(lambda v: v.mean(axis=0), tuple(wanted)))
    stderr, cov = covariance(mean.slopes @ root)
    # To first order, each variance is an average over the draws of these shares of it.
    unit = jnp.where(stderr > 0, stderr, 1)[:, None]
    reach = mean.slopes @ root / unit @ root.T
    shares = jnp.sum((2 * wanted.slopes / unit - reach @ matrices) * reach, axis=2)
    error = stderr / 2 * safe_sqrt(jnp.var(shares - shares[0], axis=0, ddof=1) / len(shares))
    return {
        "value": mean.value,
        "stderr": mean.unravel(stderr),
        "cov": cov,
        "mcse": mean.unravel(error),
    }


@compiled(static_argnums=(1,))
def _van_trees(task: _Task, draws: int) -> Bound:
    def solve(task: _Task) -> Solved:
        total, matrices, wanted, rough = _averages(task, draws)
        root, resolved = inverse_root(total, 0, eps(total, 0.35))
        finite = jnp.all(jnp.isfinite(ravel_pytree((total, wanted))[0]))
        n = task[2]
        checks = {
            BAD_COUNT: ~((n > 0) & (n < jnp.inf)),
            _ROUGH_PRIOR: rough,
            _IRREGULAR: ~finite,
            _SWAMPED: ~resolved,
        }
        return Solved(diagnose(checks), _estimates(matrices, wanted, root), root)

    def formula(task: _Task, root: Array) -> dict[str, Any]:
        total, matrices, wanted, _ = _averages(task, draws)
        return _estimates(matrices, wanted, with_derivatives(root, root.T @ total @ root))

    diagnosis, estimates, _ = estimate(solve, formula, task)
    return Bound(diagnosis, **estimates)
