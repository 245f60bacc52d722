"""Linear hypotheses about any estimates, and their power."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numeric, check_level
from jstat.core.result import deliver, inherited, over_batch, per_fit
from jstat.core.status import Fault, Status
from jstat.inference.covariance import Factored
from jstat.inference.estimate import Found, evaluate
from jstat.inference.propagation import REDUNDANT, check_fit, joint_law, joint_test, propagate
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.wald import Estimates

NON_FINITE = Fault(Status.NON_FINITE, "H or b holds NaN or infinity. Give finite values.")


class LinearHypothesis(HypothesisTest):
    """A test of Hθ = b.

    Attributes:
        estimate: Hθ̂, `(q,)`.
        stderr: Its standard errors.
        whitener: T, `(q, q)`, with T Tᵀ the inverse of its covariance.
    """

    estimate: Array
    stderr: Array
    whitener: Array

    def power(self, effect: ArrayLike, *, size: float = 0.05) -> Array:
        """The probability of rejecting at `size`, if Hθ − b is truly `effect`, `(q,)`.

        The fit's covariance stands for the true one. For least squares with a true noise level σ,
        multiply `effect` by `fit.sigma / σ`.
        """
        check_level(size, "size")
        effect = along("effect", effect, self.estimate)
        return self._power(effect, size)

    @per_fit
    def _power(self, effect: Array, size: Array) -> Array:
        def rejection(df: Array, whitener: Array, effect: Array, size: Array) -> Array:
            count, rest = (df[0], df[1]) if df.ndim else (df, None)
            shift = jnp.sum((effect @ whitener) ** 2, axis=-1)
            return joint_law(count, rest, shift).sf(joint_law(count, rest).isf(size))

        size = size.astype(effect.dtype)
        return guard(self.ok, rejection, self.df, self.whitener, effect, size)


def linear_hypothesis(
    fit: Estimates, H: ArrayLike, *, b: ArrayLike = 0, check: bool = True
) -> LinearHypothesis:
    """Test Hθ = b by W = eᵀ (H Σ Hᵀ)⁻¹ e, where e = Hθ̂ − b and Σ is the fit's covariance.

    For a fit on Student's t, such as least squares, the statistic is W / q and its law is F.
    Otherwise W is referred to χ²(q). The test is differentiable in the fit, `H` and `b`.

    Args:
        fit: Any fit or estimates, or a batch of them.
        H: `(q, k)`, or `(k,)` for one restriction. The columns follow the flattened `params`, so in
            a regression the intercept's is first.
        b: `(q,)`, or one number for all.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status of a failed `fit`, `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE`,
            or `RANK_DEFICIENT` for redundant rows.

    >>> import jstat
    >>> fit = jstat.ols([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> print(jstat.inference.linear_hypothesis(fit, [0, 1], b=1).summary())
    Linear hypothesis
    statistic 2.000, df 1 and 3, p-value 0.252
    """
    H, b = as_restrictions(H, b, *extent(fit))
    return over_batch(lambda fit: deliver(_hypothesis(fit, H, b), check), fit)


def as_restrictions(H: Any, b: Any, k: int, dtype: Any) -> tuple[Any, Any]:
    """H as a matrix with `k` columns, and b as one number or one for each of its rows."""
    H, b = (as_numeric(name, v).astype(dtype) for name, v in (("H", H), ("b", b)))
    H = H[None] if H.ndim == 1 else H
    if H.ndim != 2 or H.shape[1] != k or not 0 < len(H) <= k:
        raise ValueError(
            f"H must have a column for each of the {k} parameters, any intercept first, and at "
            f"most as many rows, but has shape {H.shape}."
        )
    if b.shape not in ((), H.shape[:1]):
        raise ValueError(f"b must have one value for each row of H, but has shape {b.shape}.")
    return H, b


def extent(fit: Estimates) -> tuple[int, Any]:
    """The number of parameters in each member of a batch, and their dtype."""
    check_fit(fit)
    leaves = jax.tree.leaves(fit.stderr)
    return sum(leaf.size for leaf in leaves) // fit.status.size, leaves[0].dtype


def along(name: str, values: Any, like: Array) -> Any:
    """`values`, with a last axis as long as that of `like`. If that is 1, the axis is optional."""
    values, q = as_numeric(name, values).astype(like.dtype), like.shape[-1]
    values = values[..., None] if q == 1 and values.shape[-1:] != (1,) else values
    if values.shape[-1:] != (q,):
        raise ValueError(f"{name} must have a last axis of {q}, but has shape {values.shape}.")
    return values


def combine(fit: Estimates, H: Array, b: Array) -> Found:
    """Hθ̂ and its covariance in several forms, with the checks on them."""
    spread, params = propagate(fit, H), ravel_pytree(fit.params)[0]
    whitener, redundant = spread.whitener()
    stderr, cov = spread.covariance()
    finite = jnp.all(jnp.isfinite(H)) & jnp.all(jnp.isfinite(b))
    checks = inherited("fit", fit) | {NON_FINITE: ~finite} | spread.checks
    return checks | {REDUNDANT: redundant}, {
        "estimate": H @ jnp.where(jnp.isnan(params), 0, params),
        "stderr": stderr,
        "cov": cov,
        "whitener": whitener,
        "factors": Factored(spread.size[:, None] * spread.loadings, spread.meat, None),
    }


@compiled()
def _hypothesis(fit: Estimates, H: Array, b: Array) -> LinearHypothesis:
    def formula(fit: Estimates, H: Array, b: Array) -> Found:
        checks, found = combine(fit, H, b)
        squares = jnp.sum(((found["estimate"] - b) @ found["whitener"]) ** 2)
        test = joint_test(squares, jnp.full_like(squares, len(H)), fit._wald_df())
        return checks, test | {name: found[name] for name in ("estimate", "stderr", "whitener")}

    return LinearHypothesis(**evaluate(formula, fit, H, b), title="Linear hypothesis")
