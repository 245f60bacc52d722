"""The score test, which needs only the smaller of two nested models to be fitted."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.result import deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.inference.fitting.extremum import fixed_entries, follow
from jstat.inference.fitting.likelihood import Likelihood
from jstat.inference.fitting.search import Minimum, free_root, search
from jstat.inference.propagation import joint_test
from jstat.inference.testing.result import HypothesisTest
from jstat.linalg.cholesky import with_derivatives
from jstat.optim.driver import check_solver

_NOTHING_FIXED = Fault(Status.INVALID_INPUT, "fixed must give a value for at least one parameter.")
_NO_INFORMATION = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The information is singular, indefinite or infinite under the null hypothesis, so the score "
    "has no scale. Use a likelihood-ratio test.",
)


def score_test(
    model: Callable[[Any], Any],
    y: ArrayLike,
    init: Any,
    *,
    fixed: Any,
    max_steps: int = 200,
    check: bool = True,
    **options: Any,
) -> HypothesisTest:
    """Test that some parameters have the values in `fixed`, by sᵀ I⁻¹ s, on χ².

    The score s and the information I are taken at the fit with those values, so the larger model is
    never fitted. I is the expected information for a law of `jstat.dist` with no censoring, and
    otherwise the observed. The test is differentiable as `jstat.mle` is, and in `fixed`.

    Args:
        model: As for `jstat.mle`.
        y: The data.
        init: The starting parameters.
        fixed: The null hypothesis: a pytree like `init`, with None or no key for a free parameter.
            A parameter whose `lower` and `upper` are equal is part of it too.
        max_steps: The most evaluations of the likelihood.
        check: Whether a failure outside `jit` and `vmap` raises.
        **options: `freq_weights`, `censored`, `until`, `lower` and `upper`, as for `mle`.

    Raises:
        FitError: With the statuses of `jstat.mle`.

    >>> import jstat
    >>> test = jstat.inference.score_test(jstat.dist.Poisson, [3, 1, 4, 1, 6], 1.0, fixed=2)
    >>> print(f"{test.statistic:.4f}")
    2.5000
    """
    check_solver(None, max_steps)
    likelihood = Likelihood.of(model, y, init, fixed=fixed, **options)
    return deliver(_score_test(likelihood, max_steps), check)


@compiled()
def _score_test(likelihood: Likelihood, max_steps: Array) -> HypothesisTest:
    diagnosis, fields, _ = estimate(_solve, _formula, likelihood, max_steps)
    return HypothesisTest(diagnosis, **fields, title="Score test")


def _information(likelihood: Likelihood, x: Array, basis: Array) -> Array:
    expected = likelihood.information()
    return likelihood.hessian(x, basis) if expected is None else expected(x, basis)


def _statistic(likelihood: Likelihood, x: Array, root: Array) -> dict[str, Array]:
    score = jax.grad(likelihood.total)(x) @ root
    return joint_test(score @ score, jnp.sum(fixed_entries(likelihood), dtype=x.dtype), None)


def _solve(likelihood: Likelihood, max_steps: Array) -> Solved:
    null, checks = search(likelihood, None, max_steps)
    fixed = fixed_entries(likelihood)
    # In these units the information neither overflows nor vanishes.
    unit = jnp.where(null.x == 0, 1, jnp.abs(null.x))
    basis = jnp.where(fixed, jnp.diag(unit), null.root)
    root, definite = free_root(_information(likelihood, null.x, basis), null.held & ~fixed)
    checks |= {_NOTHING_FIXED: ~jnp.any(fixed), _NO_INFORMATION: ~definite}
    return Solved(
        diagnose(checks), _statistic(likelihood, null.x, basis @ root), (null, basis @ root)
    )


def _formula(likelihood: Likelihood, constants: tuple[Minimum, Array]) -> dict[str, Array]:
    null, root = constants
    x = follow(likelihood, null)
    return _statistic(likelihood, x, with_derivatives(root, _information(likelihood, x, root)))
