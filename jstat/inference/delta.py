"""Functions of estimates, and tests on them, by linearization."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.precision import eps, power_of_two
from jstat.core.program import Program
from jstat.core.result import deliver, inherited, over_batch
from jstat.core.status import Fault, Status, diagnose
from jstat.core.tables import entry_names
from jstat.inference.covariance import safe_sqrt
from jstat.inference.quantities import Quantities, trace_quantities
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.wald import Estimates
from jstat.linalg.cholesky import diagonal, inverse_root, with_derivatives

_NO_ERROR = Fault(
    Status.INVALID_INPUT,
    "The function depends on parameter {index}, which has no standard error: it was dropped, or is "
    "on a boundary. Leave it out, or use a profile interval.",
)
_LOST = Fault(
    Status.DEGENERATE,
    "The variance of the function is lost to rounding, or the fit's covariance is out of the "
    "dtype's range. Centre and rescale the data, so that the function is nearer to one parameter.",
)
_REDUNDANT = Fault(
    Status.RANK_DEFICIENT,
    "Restriction {index} has no variance beyond that of the earlier ones. Remove it, or write it "
    "so that its slope is not zero.",
)


class Derived(Estimates):
    """Functions of another result's estimates.

    Attributes:
        df: The degrees of freedom of its Wald statistics, or None if they are normal.
    """

    df: Array | None

    def _title(self) -> str:
        return "Delta method"

    def _names(self, params: Any) -> list[str]:
        return entry_names(params, "value")

    def _tested_stderr(self) -> Any:
        return jax.tree.map(lambda stderr: jnp.where(stderr == 0, jnp.nan, stderr), self.stderr)

    def _notes(self) -> list[str]:
        flat = bool(jnp.any(ravel_pytree(self.stderr)[0] == 0))
        return ["A standard error of 0: that quantity has no slope in the estimates."] * flat

    def _wald_df(self) -> Array | None:
        return self.df


def delta_method(fit: Estimates, of: Callable[[Any], Any], *, check: bool = True) -> Derived:
    """Estimate `of(params)`, with the covariance G Σ Gᵀ, where G is the Jacobian of `of`.

    The result has `params`, `stderr`, `cov`, `pvalues` and `conf_int` as a fit does, on Student's t
    if the fit's are. It is differentiable in the fit and in any array that `of` closes over.

    Args:
        fit: Any fit or estimates, or a batch of them.
        of: Maps the parameters to a pytree of quantities.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status of a failed `fit`, or `NON_FINITE`, `INVALID_INPUT` or
            `DEGENERATE`.

    >>> import jstat
    >>> fit = jstat.mle(jstat.dist.Bernoulli, [1, 0, 0, 0, 1, 0, 0, 0], 0.5)
    >>> odds = jstat.inference.delta_method(fit, lambda p: p / (1 - p))
    >>> print(f"{odds.params:.4f} ± {odds.stderr:.4f}")
    0.3333 ± 0.2722
    """
    return _apply(_delta_method, fit, "of", of, check)


def wald_test(
    fit: Estimates, restriction: Callable[[Any], Any], *, check: bool = True
) -> HypothesisTest:
    """Test that the q values r = `restriction(params)` are all 0, by W = rᵀ (G Σ Gᵀ)⁻¹ r.

    W is referred to χ²(q). For a fit on Student's t, such as least squares, the statistic is W / q,
    and is referred to F(q, df). The arguments and failures are those of `delta_method`, and
    redundant restrictions fail as `RANK_DEFICIENT`.

    >>> import jstat
    >>> fit = jstat.mle(jstat.dist.Poisson, [3, 1, 4, 1, 6], 1.0)
    >>> print(f"{jstat.inference.wald_test(fit, lambda rate: rate - 2).statistic:.4f}")
    1.6667
    """
    return _apply(_wald_test, fit, "restriction", restriction, check)


def _apply(method: Callable[..., Any], fit: Any, name: str, fn: Any, check: bool) -> Any:
    if not isinstance(fit, Estimates):
        raise ValueError(f"fit must be the result of an estimator, not {type(fit).__name__}.")

    if fn is None:
        raise ValueError(f"{name} must be a function of the parameters, not None.")

    def single(fit: Estimates) -> Any:
        program = trace_quantities(name, fn, fit.params)
        return deliver(method(fit, program), check)

    return over_batch(single, fit)


class _Propagated(NamedTuple):
    """Quantities whose covariance is `cov` in units of `size`, and the checks on it."""

    found: Quantities
    size: Array
    cov: Array
    checks: dict[Fault, Array]


def _propagate(fit: Estimates, fn: Program) -> _Propagated:
    stderr = ravel_pytree(fit.stderr)[0]
    absent = jnp.isnan(stderr)
    # Any finite value will do for a dropped parameter, since nothing may depend on it.
    found = Quantities.of(fn, jax.tree.map(lambda v: jnp.where(jnp.isnan(v), 1, v), fit.params))
    varies = stderr > 0
    unit = jnp.where(varies, stderr, 1)
    correlation = jnp.where(varies & varies[:, None], fit.cov, 0) / unit / unit[:, None]
    slopes = found.slopes * jnp.where(varies, stderr, 0)
    size = power_of_two(lax.stop_gradient(jnp.max(jnp.abs(slopes), axis=1)))
    slopes /= size[:, None]
    cov = slopes @ correlation @ slopes.T
    cancelled = diagonal(cov) < eps(cov, 0.75) * jnp.sum(jnp.abs(slopes), axis=1) ** 2
    out_of_range = varies & ~(jnp.abs(diagonal(correlation) - 1) < 1e-3)
    checks = {
        _NO_ERROR: absent & jnp.any(found.slopes != 0, axis=0),
        _LOST: jnp.any(cancelled) | jnp.any(out_of_range & (slopes != 0)),
    }
    return _Propagated(found, size, cov, checks)


@compiled()
def _delta_method(fit: Estimates, of: Program) -> Derived:
    def formula(fit: Estimates, of: Program) -> dict[str, Any]:
        found, size, cov, _ = _propagate(fit, of)
        stderr = found.unravel(safe_sqrt(diagonal(cov)) * size)
        return {"params": found.value, "stderr": stderr, "cov": cov * size * size[:, None]}

    found, _, _, checks = _propagate(fit, of)
    diagnosis = diagnose(inherited("fit", fit) | found.checks("of") | checks)
    return Derived(diagnosis, **guard(diagnosis.ok, formula, fit, of), df=fit._wald_df())


@compiled()
def _wald_test(fit: Estimates, restriction: Program) -> HypothesisTest:
    found, _, cov, checks = _propagate(*lax.stop_gradient((fit, restriction)))
    root, resolved = inverse_root(cov, 0, eps(cov, 0.4))
    checks = found.checks("restriction") | checks | {_REDUNDANT: ~resolved}
    diagnosis = diagnose(inherited("fit", fit) | checks)

    def formula(fit: Estimates, restriction: Program) -> dict[str, Array]:
        found, size, cov, _ = _propagate(fit, restriction)
        statistic = jnp.sum((found.flat / size @ with_derivatives(root, root.T @ cov @ root)) ** 2)
        q, df = jnp.full_like(statistic, len(cov)), fit._wald_df()
        if df is None:
            return {"statistic": statistic, "df": q, "pvalue": dist.ChiSquared(q).sf(statistic)}
        return {
            "statistic": statistic / q,
            "df": jnp.stack([q, df]),
            "pvalue": dist.F(q, df).sf(statistic / q),
        }

    return HypothesisTest(
        diagnosis, **guard(diagnosis.ok, formula, fit, restriction), title="Wald test"
    )
