"""Tests of a model against a larger one that contains it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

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
from jstat.inference.propagation import joint_test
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
    "restricted fits better, so the models are not nested, or full is only a local "
    "optimum. Start full from the restricted estimates.",
)
_UNBOUNDED = Fault(
    Status.DEGENERATE, "A fit is exact, so there is no noise to test against. Use more rows."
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
    the larger model's range, not on its edge. It takes the law to be right, whatever `cov` the fits
    have. The test is differentiable wherever the fits are.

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
    return _compare(_likelihood_ratio, full, restricted, check)


def nested_f_test(full: Fit, restricted: Fit, *, check: bool = True) -> HypothesisTest:
    """Refer F = (fall in the RSS or deviance / q) / (dispersion of `full`) to F(q, its `df_resid`).

    q is the number of parameters gained. The test is exact for linear least squares, and is R's
    `anova(restricted, full)`. If the dispersion is known, the statistic is q F, on χ²(q). The
    arguments and failures are those of `likelihood_ratio_test`, for fits by `ols`, `gls`, `glm` or
    `nls` with the classical covariance.

    >>> import jstat
    >>> x, y = [1, 2, 3, 4, 5], [2, 4, 5, 4, 5]
    >>> full, restricted = jstat.ols(x, y), jstat.ols([[]] * 5, y)
    >>> print(f"{jstat.inference.nested_f_test(full, restricted).statistic:.2f}")
    4.50
    """
    return _compare(_deviance_ratio, full, restricted, check)


def _compare(method: Callable[..., Any], full: Any, restricted: Any, check: bool) -> Any:
    if not isinstance(full, Fit):
        raise ValueError(
            f"full must be a fit with a likelihood, not {type(full).__name__}. Use "
            "linear_hypothesis or wald_test."
        )
    if type(full) is not type(restricted):
        raise ValueError(
            "full and restricted must be fits of one kind, so that they count parameters alike, "
            f"not {type(full).__name__} and {type(restricted).__name__}."
        )
    if full.status.shape != restricted.status.shape:
        raise ValueError(
            f"The batches' shapes differ: {full.status.shape} and {restricted.status.shape}."
        )
    if method is _deviance_ratio and full.errors.kind != "classical":
        raise ValueError(
            "Sums of squares take no account of a sandwich covariance. Use linear_hypothesis."
        )
    return over_batch(lambda *fits: deliver(method(*fits), check), full, restricted)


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
def _likelihood_ratio(full: Fit, restricted: Fit) -> HypothesisTest:
    def gain(full: Fit, restricted: Fit) -> Array:
        return 2 * (full.loglik - restricted.loglik)

    checks = full._ratio_checks(restricted)
    fields = _gain_test(gain, full, restricted, full.loglik, checks, studentized=False)
    return HypothesisTest(**fields, title="Likelihood-ratio test")


@compiled()
def _deviance_ratio(full: Fit, restricted: Fit) -> HypothesisTest:
    def gain(full: Fit, restricted: Fit) -> Array:
        (misfit, sigma), (more, other_sigma) = full._misfit(), restricted._misfit()
        return more * (other_sigma / sigma) ** 2 - misfit

    checks = full._deviance_checks(restricted)
    fields = _gain_test(gain, full, restricted, full._misfit()[0] / 2, checks, studentized=True)
    return HypothesisTest(**fields, title="Nested F test" if fields["df"].ndim else "Deviance test")


def _gain_test(
    gain: Callable[[Fit, Fit], Array],
    full: Fit,
    restricted: Fit,
    size: Array,
    checks: dict[Fault, Array],
    *,
    studentized: bool,
) -> dict[str, Any]:
    """The fields of a test on `gain`, which is twice a difference of terms of about this `size`."""
    found, count = gain(full, restricted), full._estimated() - restricted._estimated()
    exact = getattr(full, "exact", False) & (full._wald_df() is not None)
    diagnosis = diagnose(
        inherited("full", full)
        | inherited("restricted", restricted)
        | checks
        | {
            _OTHER_DATA: jnp.abs(full.nobs - restricted.nobs) > 16 * eps(found) * full.nobs,
            _NOT_SMALLER: count <= 0,
            _UNBOUNDED: exact | ~jnp.isfinite(found),
            _NOT_NESTED: found < -2 * eps(found, 0.75) * (jnp.abs(size) + full.nobs),
        }
        | coarse_loglik(size, found)
    )

    def formula(full: Fit, restricted: Fit) -> dict[str, Array]:
        df = full._wald_df() if studentized else None
        return joint_test(jnp.maximum(gain(full, restricted), 0), count, df)

    return {"diagnosis": diagnosis, **guard(diagnosis.ok, formula, full, restricted)}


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
