"""Functions of estimates, and tests on them, by linearization."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.compilation import compiled
from jstat.core.program import Program
from jstat.core.result import deliver, inherited, over_batch
from jstat.core.tables import entry_names
from jstat.inference.estimate import Found, evaluate
from jstat.inference.propagation import REDUNDANT, Propagated, check_fit, joint_test, propagate
from jstat.inference.quantities import Quantities, trace_quantities
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.wald import Estimates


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
    check_fit(fit)
    if fn is None:
        raise ValueError(f"{name} must be a function of the parameters, not None.")

    def single(fit: Estimates) -> Any:
        program = trace_quantities(name, fn, fit.params)
        return deliver(method(fit, program), check)

    return over_batch(single, fit)


def _linearize(fit: Estimates, fn: Program) -> tuple[Quantities, Propagated]:
    # Any finite value will do for a dropped parameter, since nothing may depend on it.
    found = Quantities.of(fn, jax.tree.map(lambda v: jnp.where(jnp.isnan(v), 1, v), fit.params))
    return found, propagate(fit, found.slopes)


@compiled()
def _delta_method(fit: Estimates, of: Program) -> Derived:
    def formula(fit: Estimates, of: Program) -> Found:
        found, spread = _linearize(fit, of)
        stderr, cov = spread.covariance()
        checks = inherited("fit", fit) | found.checks("of") | spread.checks
        return checks, {"params": found.value, "stderr": found.unravel(stderr), "cov": cov}

    return Derived(**evaluate(formula, fit, of), df=fit._wald_df())


@compiled()
def _wald_test(fit: Estimates, restriction: Program) -> HypothesisTest:
    def formula(fit: Estimates, restriction: Program) -> Found:
        found, spread = _linearize(fit, restriction)
        root, redundant = spread.whitener()
        checks = inherited("fit", fit) | found.checks("restriction") | spread.checks
        squares = jnp.sum((found.flat @ root) ** 2)
        test = joint_test(squares, jnp.full_like(squares, len(root)), fit._wald_df())
        return checks | {REDUNDANT: redundant}, test

    return HypothesisTest(**evaluate(formula, fit, restriction), title="Wald test")
