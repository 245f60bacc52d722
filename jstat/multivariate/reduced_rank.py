"""Least squares for several responses, with coefficients of low rank."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import check_choice, check_count
from jstat.core.precision import eps, power_of_two
from jstat.core.record import static
from jstat.core.result import Result, deliver, per_fit
from jstat.core.status import Fault, Status
from jstat.core.tables import table
from jstat.inference.estimate import evaluate_after
from jstat.linalg.cholesky import plain_inverse_root
from jstat.linalg.singular import Singular
from jstat.multivariate.data import Covariance, Variables, heading, joined, two_sets
from jstat.multivariate.triangle import Triangle, dependent
from jstat.regression.fit import coefficient_names, new_rows

_TOO_HIGH = Fault(
    Status.RANK_DEFICIENT,
    "rank is above what the data allow: direction {index} (from 0) of the fitted values is zero, "
    "or lost in rounding. Lower rank, or bring the columns of Y to like scales.",
)
_TIED = Fault(
    Status.DEGENERATE,
    "The last direction kept explains just as much as the first one dropped, so the fit is not "
    "unique. Change rank.",
)


class ReducedRankFit(Result):
    """Y ≈ `intercept` + X `coef`, for m responses.

    Attributes:
        params: The intercepts above the slopes, `(1 + p, m)`.
        error_cov: The covariance of the residuals, with divisor n − 1, `(m, m)`.
        nobs: The number of observations, counting frequency weights, if it is known.
        rank: That of `coef`.
    """

    params: Array
    error_cov: Array
    nobs: Array | None
    rank: int = static()

    @property
    def coef(self) -> Array:
        """The slopes, `(p, m)`."""
        return self.params[..., 1:, :]

    @property
    def intercept(self) -> Array:
        """`(m,)`."""
        return self.params[..., 0, :]

    def predict(self, X: ArrayLike) -> Array:
        """The fitted means for each row of `X`, `(n, m)`."""
        return self._predict(*new_rows(X, self.params.shape[-2] - 1))

    def summary(self) -> str:
        """A table of the coefficients."""
        title = f"Regression of rank {self.rank}"
        if outline := self._outline(title, "fits"):
            return outline
        columns = {f"y{j}": column for j, column in enumerate(self.params.T)}
        rows = table(coefficient_names(len(self.params), True), columns)
        return f"{heading(title, self.nobs)}\n\n{rows}"

    @per_fit
    def _predict(self, X: Array) -> Array:
        return guard(self.ok, lambda params, X: params[0] + X @ params[1:], self.params, X)


def reduced_rank(
    X: ArrayLike | Covariance,
    Y: ArrayLike,
    rank: int,
    *,
    loss: str = "trace",
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> ReducedRankFit:
    """Fit Y ≈ a + XB, where B has the given `rank`.

    Every field is differentiable in the data, even if directions that are both kept, or both
    dropped, tie.

    Args:
        X: The regressors, `(n, p)`, or the `multivariate.Covariance` of them and the responses.
        Y: The responses, `(n, m)`, or with a covariance, m: they are its last m variables.
        rank: At most min(p, m), which gives least squares.
        loss: What to minimize of the residuals' covariance. `"trace"` depends on the units of Y.
            `"determinant"` does not: it keeps the leading canonical pairs, and is the Gaussian
            maximum-likelihood fit.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the statuses of `cca`, `RANK_DEFICIENT` if the fitted values have a lower
            rank, or `DEGENERATE` if the cut falls inside a tie.

    >>> import jstat
    >>> X, Y = [[1, 0], [-1, 0], [0, 1], [0, -1]], [[3, 0], [-3, 0], [0, 1], [0, -1]]
    >>> print(abs(jstat.multivariate.reduced_rank(X, Y, 1).coef).round(6))
    [[3. 0.]
     [0. 0.]]
    """
    first, second = two_sets(X, Y, freq_weights)
    check_count("rank", rank)
    check_choice("loss", loss, ("trace", "determinant"))
    p, m = first.matrix.shape[1], second.matrix.shape[1]
    if rank > min(p, m):
        raise ValueError(f"rank is {rank}, above what {p} regressors and {m} responses allow.")
    return deliver(_reduced_rank(first, second, int(rank), loss), check)


@compiled(static_argnums=(2, 3))
def _reduced_rank(first: Variables, second: Variables, rank: int, loss: str) -> ReducedRankFit:
    m = second.matrix.shape[1]
    fields, _ = evaluate_after(
        functools.partial(Triangle.frame, responses=m),
        functools.partial(_fields, m, rank, loss),
        joined(first, second),
    )
    return ReducedRankFit(**fields, rank=rank)


def _fields(m: int, rank: int, loss: str, frame: Any, data: Variables) -> tuple[Any, ...]:
    triangle, p = Triangle.on(frame, data), data.matrix.shape[1] - m
    R, unit = triangle.factor, triangle.unit
    checks = triangle.checks | triangle.finite("X", slice(p)) | triangle.finite("Y", slice(p, None))
    checks[dependent("X")] = triangle.aliased[:p]
    if loss == "trace":
        sizes = lax.stop_gradient(jnp.linalg.norm(R[:, p:], axis=0)) * unit[p:]
        weighted = R[:p, p:] * (unit[p:] / power_of_two(jnp.max(sizes)))
    else:
        second = triangle.last_set(m)
        checks[dependent("Y")] = second.aliased
        weighted = R[:p, p:] @ triangle.last_root(second)

    # The fit keeps the part of each response that lies in the best directions of X.
    singular = Singular.of(lax.stop_gradient(weighted.T), jnp.zeros_like(unit[p:]))
    kept = jnp.arange(min(p, m)) < rank
    basis = singular.subspace(kept, lambda B: weighted @ (weighted.T @ B))[:, :rank]
    basis @= plain_inverse_root(basis.T @ basis)
    effects = basis @ (basis.T @ R[:p, p:])
    coef = triangle.root(p) @ effects * (unit[p:] / unit[:p, None])
    rest = R[:, p:].at[:p].add(-effects) * unit[p:]

    checks[_TOO_HIGH] = ~(singular.values[:rank] > eps(R, 0.75))
    checks[_TIED] = singular.splits_a_tie(kept)
    fields = {
        "params": jnp.vstack([triangle.mean[p:] - triangle.mean[:p] @ coef, coef]),
        "error_cov": rest.T @ rest,
        "nobs": data.nobs,
    }
    return checks, fields, None
