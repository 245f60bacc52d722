"""Expected Fisher information and the Cramér-Rao bound."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numeric, as_params
from jstat.core.precision import eps
from jstat.core.program import Program, trace
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status, describe_failures, diagnose
from jstat.core.tables import choose_names, entry_names, table
from jstat.dist import Law
from jstat.inference.fit import covariance
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design
from jstat.linalg.factor import factor
from jstat.linalg.products import gram

_BAD_PARAMS = Fault(Status.NON_FINITE, "params holds NaN or infinity. Give finite values.")
_BAD_COUNT = Fault(Status.INVALID_INPUT, "n must be positive and finite.")
_IRREGULAR = Fault(
    Status.INVALID_INPUT,
    "The information on parameter {index} is not finite. Check that params gives valid parameters, "
    "off the edge of their range, and that the law's support does not depend on them.",
)
_BAD_FUNCTION = Fault(
    Status.NON_FINITE, "of, or its derivative, is not finite at params. Check its domain."
)


class Bound(Result):
    """The least covariance that an unbiased estimator of m quantities can have.

    Attributes:
        value: The quantities: the parameters, or `of(params)`.
        stderr: The bound on each one's standard deviation, in the same form. It is infinite for a
            quantity that the model does not identify.
        cov: The bound on their covariance, `(m, m)`. For an unidentified quantity, the variance is
            infinite and the covariances are NaN.
    """

    value: Any
    stderr: Any
    cov: Array

    @property
    def identified(self) -> Any:
        """Whether each quantity has a finite bound, in the form of `value`."""
        return jax.tree.map(jnp.isfinite, self.stderr)

    def summary(self, *, names: Sequence[str] | None = None) -> str:
        """A table of the bounds, with a label from `names` for each quantity."""
        if self.status.ndim:
            failures = describe_failures(self.status)
            return f"{self.status.size:,} Cramér-Rao bounds, failures: {failures}"
        if not self.ok:
            return f"Cramér-Rao bound failed: {self.diagnosis.message()}"
        stderr = ravel_pytree(self.stderr)[0]
        columns = {
            "value": ravel_pytree(self.value)[0],
            "std. error": stderr,
            "variance": stderr**2,
        }
        rows = table(choose_names(names, entry_names(self.value, "value")), columns)
        note = "\n\nAn infinite bound: the model does not identify that quantity."
        return f"Cramér-Rao bound\n\n{rows}{note if jnp.isinf(stderr).any() else ''}"


class _Information(Result):
    matrix: Array


def fisher_information(
    model: Callable[[Any], Law], params: Any, *, n: ArrayLike = 1, check: bool = True
) -> Array:
    """The expected information, n · E[s sᵀ] for the score s, computed exactly.

    It is differentiable in `params`, in `n` and in any array that `model` closes over.

    Args:
        model: Maps parameters to a law of `jstat.dist`, for one whole data set.
        params: The k parameters, as any pytree.
        n: The number of independent copies of that data set.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise the matrix is NaN.

    Returns:
        A `(k, k)` matrix, in the order of `jax.flatten_util.ravel_pytree`.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> import jstat
    >>> print(jstat.fisher_information(jstat.dist.Poisson, 4.0, n=10))
    [[2.5]]
    """
    return deliver(_information(*_prepare(model, params, n)), check).matrix


def cramer_rao(
    model: Callable[[Any], Law],
    params: Any,
    *,
    n: ArrayLike = 1,
    of: Callable[[Any], Any] | None = None,
    check: bool = True,
) -> Bound:
    """The Cramér-Rao bound G I⁻¹ Gᵀ, with I the Fisher information and G the Jacobian of `of`.

    If I is singular, the quantities that the model still identifies keep finite bounds, and the
    others get infinite ones. The bound is differentiable in `params`, in `n` and in any array that
    `model` or `of` closes over.

    Args:
        model: Maps parameters to a law of `jstat.dist`, for one whole data set.
        params: The true parameters, as any pytree.
        n: The number of independent copies of that data set.
        of: Maps parameters to the quantities to bound. By default these are the parameters.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> import jstat
    >>> model = lambda p: jstat.dist.Normal(p[0], p[1])
    >>> print(jstat.cramer_rao(model, [0.0, 2.0], n=100).stderr.round(4))
    [0.2    0.1414]
    """
    program, params, n = _prepare(model, params, n)
    quantities = None if of is None else trace(lambda p: as_params("of", of(p)), params)
    return deliver(_bound(program, params, n, quantities), check)


def whitened_jacobian(model: Callable[[Array], Law], x: Array, length: float = 1) -> Array:
    """A matrix A with one column for each parameter, such that AᵀA is the information.

    `length` is that of the tangents used to find it, and changes only its rounding errors.
    """
    law, push = jax.linearize(model, x)
    columns = jax.vmap(lambda direction: law.whiten(push(direction)).ravel(), out_axes=1)
    return columns(length * jnp.eye(len(x), dtype=x.dtype)) / length


def _prepare(model: Callable[[Any], Law], params: Any, n: Any) -> tuple[Program, Any, Array]:
    params, n = as_params("params", params), as_numeric("n", n)
    if n.ndim:
        raise ValueError(f"n must be one number, but has shape {n.shape}.")

    def law(params: Any) -> Law:
        found = model(params)
        if not isinstance(found, Law):
            raise ValueError(
                f"model must return a law of jstat.dist, whose information is known, not {found!r}."
            )
        return jax.tree.map(lambda leaf: leaf * 1.0, found)

    return trace(law, params), params, n


def _jacobian(model: Program, params: Any, length: float = 1) -> Array:
    x, unravel = ravel_pytree(params)
    return whitened_jacobian(lambda x: model(unravel(x)), x, length).astype(x.dtype)


def _checks(params: Any, n: Array, jacobian: Array) -> dict[Fault, Array]:
    return {
        _BAD_PARAMS: ~jnp.all(jnp.isfinite(ravel_pytree(params)[0])),
        _BAD_COUNT: ~((n > 0) & (n < jnp.inf)),
        _IRREGULAR: ~jnp.all(jnp.isfinite(jacobian), axis=0),
    }


@compiled()
def _information(model: Program, params: Any, n: Array) -> _Information:
    def formula(model: Program, params: Any, n: Array) -> Array:
        jacobian = _jacobian(model, params)
        return n.astype(jacobian.dtype) * (jacobian.T @ jacobian)

    diagnosis = diagnose(_checks(params, n, _jacobian(model, params)))
    return _Information(diagnosis, guard(diagnosis.ok, formula, model, params, n))


def _quantities(of: Program | None, params: Any) -> tuple[Any, Array]:
    """The quantities to bound, and their Jacobian G."""
    x, unravel = ravel_pytree(params)
    if of is None:
        return params, jnp.eye(len(x), dtype=x.dtype)
    slopes = jax.jacfwd(lambda x: ravel_pytree(of(unravel(x)))[0].astype(x.dtype))(x)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, x.dtype), of(params)), slopes


@compiled()
def _bound(model: Program, params: Any, n: Array, of: Program | None) -> Bound:
    jacobian, (value, slopes) = lax.stop_gradient(
        (_jacobian(model, params), _quantities(of, params))
    )
    finite = jnp.all(jnp.isfinite(slopes)) & jnp.all(jnp.isfinite(ravel_pytree(value)[0]))
    diagnosis = diagnose(_checks(params, n, jacobian) | {_BAD_FUNCTION: ~finite})

    # The column of a parameter that cancels out of the model is zero, or rounding error. Scaled
    # up, that error would pass for information. Unlike information, it does not repeat.
    repeats = (lax.stop_gradient(_jacobian(model, params, length)) for length in (0.7, 1.3))
    noise = sum(jnp.max(jnp.abs(repeat - jacobian), axis=0) for repeat in repeats)
    blind = jnp.max(jnp.abs(jacobian), axis=0) <= 16 * noise

    # Factoring A, not AᵀA, keeps an ill-conditioned model apart from an unidentified one.
    weights = jnp.full(len(jacobian), 1 / len(jacobian), jacobian.dtype)
    design = Design.of(
        jnp.where(blind, 0, jacobian), weights, intercept=False, has_absent_rows=False
    )
    found, scale = factor(design, design.sum(gram), lambda _, weights: weights), design.units.scale

    # A quantity is identified if it does not move along any null vector of the information.
    null = jnp.where(found.aliased, found.basis, 0)
    scaled = jnp.where(blind, 0, slopes * scale)
    rounding = eps(scale, 0.8) * jnp.maximum(1, jnp.max(jnp.abs(found.root)))
    reach = jnp.max(jnp.abs(scaled), axis=1, keepdims=True) * jnp.sum(jnp.abs(null), axis=0)
    moves = jnp.abs(scaled @ null) > rounding * reach
    lost = jnp.any(moves | (blind & (slopes != 0)), axis=1)

    def formula(model: Program, params: Any, n: Array, of: Program | None) -> dict[str, Any]:
        value, slopes = _quantities(of, params)
        whitened = found.root.T @ (_jacobian(model, params) * scale).T
        root = with_derivatives(found.root, gram(whitened, weights))
        copies = len(jacobian) * n.astype(scale.dtype)
        stderr, cov = covariance(slopes * scale @ root, lax.rsqrt(copies))
        undefined = jnp.where(jnp.eye(len(lost), dtype=bool), jnp.inf, jnp.nan)
        return {
            "value": value,
            "stderr": ravel_pytree(value)[1](jnp.where(lost, jnp.inf, stderr)),
            "cov": jnp.where(lost | lost[:, None], undefined, cov),
        }

    return Bound(diagnosis, **guard(diagnosis.ok, formula, model, params, n, of))
