"""Tests that compare the fits of a model and of a larger one that contains it."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.precision import eps
from jstat.core.result import deliver, inherited, over_batch
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.faults import coarse_loglik
from jstat.inference.fit import Fit
from jstat.inference.propagation import joint_test
from jstat.inference.testing.result import HypothesisTest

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
