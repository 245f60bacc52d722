"""Tests of a model against a larger one that contains it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.precision import eps
from jstat.core.result import deliver, inherited, over_batch
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import coarse_loglik
from jstat.inference.fit import Fit
from jstat.inference.fitting.extremum import fixed_entries, follow
from jstat.inference.fitting.likelihood import Likelihood
from jstat.inference.fitting.search import Minimum, free_root, search
from jstat.inference.testing.result import HypothesisTest
from jstat.linalg.cholesky import with_derivatives
from jstat.optim.driver import check_solver

_OTHER_DATA = Fault(
    Status.INVALID_INPUT, "The fits have different numbers of observations. Fit the same rows."
)
_NOT_SMALLER = Fault(
    Status.INVALID_INPUT,
    "restricted must estimate fewer parameters than full. Give the larger model first.",
)
_NOT_NESTED = Fault(
    Status.INVALID_INPUT,
    "restricted has the higher likelihood, so the models are not nested, or full is only a local "
    "maximum. Start full from the restricted estimates.",
)
_UNBOUNDED = Fault(
    Status.DEGENERATE, "A fit is exact, so its likelihood is infinite. Use more rows."
)
_NOTHING_FIXED = Fault(Status.INVALID_INPUT, "fixed must give a value for at least one parameter.")
_NO_INFORMATION = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The information is singular, indefinite or infinite under the null hypothesis, so the score "
    "has no scale. Use a likelihood-ratio test.",
)


def likelihood_ratio_test(full: Fit, restricted: Fit, *, check: bool = True) -> HypothesisTest:
    """Refer twice the gain in log-likelihood to χ², on the number of parameters gained.

    The models must be nested and fitted to the same data, and the null hypothesis must lie inside
    the larger model's range, not on its edge. The test is differentiable wherever the fits are.

    Args:
        full: A fit of the larger model, or a batch of them.
        restricted: A fit of the smaller, by the same estimator, as from `mle(..., fixed=...)`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status of a failed fit, or `INVALID_INPUT` or `DEGENERATE`.

    >>> import jstat
    >>> y, model = [3, 1, 4, 1, 6], jstat.dist.Poisson
    >>> full, restricted = jstat.mle(model, y, 1.0), jstat.mle(model, y, 1.0, fixed=2)
    >>> print(f"{jstat.inference.likelihood_ratio_test(full, restricted).statistic:.4f}")
    2.1640
    """
    if not isinstance(full, Fit) or type(full) is not type(restricted):
        raise ValueError(
            "full and restricted must be fits of one kind, so that they count parameters alike, "
            f"not {type(full).__name__} and {type(restricted).__name__}."
        )
    if full.status.shape != restricted.status.shape:
        raise ValueError(
            f"The batches' shapes differ: {full.status.shape} and {restricted.status.shape}."
        )
    return over_batch(lambda *fits: deliver(_likelihood_ratio(*fits), check), full, restricted)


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


def _chi_squared(statistic: Array, df: Array) -> dict[str, Array]:
    df = df.astype(statistic.dtype)
    return {"statistic": statistic, "df": df, "pvalue": dist.ChiSquared(df).sf(statistic)}


@compiled()
def _likelihood_ratio(full: Fit, restricted: Fit) -> HypothesisTest:
    gain, df = full.loglik - restricted.loglik, full._estimated() - restricted._estimated()
    rounding = eps(gain, 0.75) * (jnp.abs(full.loglik) + full.nobs)
    diagnosis = diagnose(
        inherited("full", full)
        | inherited("restricted", restricted)
        | full._ratio_checks(restricted)
        | {
            _OTHER_DATA: jnp.abs(full.nobs - restricted.nobs) > 16 * eps(gain) * full.nobs,
            _NOT_SMALLER: df <= 0,
            _UNBOUNDED: ~jnp.isfinite(gain),
            _NOT_NESTED: gain < -rounding,
        }
        | coarse_loglik(full.loglik, 2 * gain)
    )

    def formula(full: Array, restricted: Array) -> dict[str, Array]:
        return _chi_squared(2 * jnp.maximum(full - restricted, 0), df)

    fields = guard(diagnosis.ok, formula, full.loglik, restricted.loglik)
    return HypothesisTest(diagnosis, **fields, title="Likelihood-ratio test")


@compiled()
def _score_test(likelihood: Likelihood, max_steps: Array) -> HypothesisTest:
    diagnosis, fields, _ = estimate(_solve, _formula, likelihood, max_steps)
    return HypothesisTest(diagnosis, **fields, title="Score test")


def _information(likelihood: Likelihood, x: Array, basis: Array) -> Array:
    expected = likelihood.information()
    return likelihood.hessian(x, basis) if expected is None else expected(x, basis)


def _statistic(likelihood: Likelihood, x: Array, root: Array) -> dict[str, Array]:
    score = jax.grad(likelihood.total)(x) @ root
    return _chi_squared(score @ score, jnp.sum(fixed_entries(likelihood)))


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
