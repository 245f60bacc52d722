"""Expected Fisher information, and what it says about identifiability."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.record import static
from jstat.core.result import Result, Value, deliver, per_fit
from jstat.core.status import diagnose
from jstat.core.tables import choose_names, entry_names, number, table, with_error
from jstat.inference.bounds.rules import Rule, Simulation
from jstat.inference.bounds.scores import Decomposition, Scores
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Solved, estimate


class Information(Result):
    """The expected information on k parameters.

    Attributes:
        matrix: `(k, k)`, in the order of `jax.flatten_util.ravel_pytree`.
        mcse: The Monte Carlo error of each entry, if it was simulated, or else None.
        rank: Its rank, which does not depend on the units of the parameters. Full rank proves that
            they are locally identified. A lower one proves that they are not, if it holds nearby.
        null_space: `(k, k)`. The first k − rank columns are unit vectors along which the law does
            not change, and the rest are zero. They are not differentiable.
        names: A label for each parameter.
    """

    matrix: Array
    mcse: Array | None
    rank: Array
    null_space: Array
    names: tuple[str, ...] = static()

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues in increasing order, `(k,)`, of which k − rank are exactly 0."""
        return self._eigenvalues()

    @property
    def identified(self) -> Array:
        """Whether each parameter stays put along every null direction, `(k,)`."""
        return jnp.all(self.null_space == 0, axis=-1)

    def summary(self, *, names: Sequence[str] | None = None) -> str:
        """The matrix, and each direction that is not identified."""
        if outline := self._outline("Fisher information"):
            return outline
        labels = choose_names(names, list(self.names))
        if self.mcse is None:
            rows = table(labels, dict(zip(labels, self.matrix, strict=True)))
        else:
            columns = dict(zip(labels, map(with_error, self.matrix, self.mcse), strict=True))
            rows = table([row for label in labels for row in (label, "")], columns)
        directions = [
            ", ".join(
                f"{label} by {number(v)}" for label, v in zip(labels, column, strict=True) if v
            )
            for column in np.asarray(self.null_space).T[: len(labels) - self.rank]
        ]
        notes = [f"Not identified: the law is unchanged by moving {d}." for d in directions]
        return "\n\n".join([f"Fisher information, rank {self.rank} of {len(labels)}", rows, *notes])

    @per_fit
    def _eigenvalues(self) -> Array:
        def spectrum(matrix: Array) -> Array:
            k = len(matrix)
            return jnp.where(jnp.arange(k) < k - self.rank, 0, jnp.linalg.eigvalsh(matrix))

        return guard(self.ok, spectrum, self.matrix)


def fisher_information(
    model: Callable[[Any], Any], params: Any, *, n: ArrayLike = 1, check: bool = True
) -> Array:
    """The expected information, n · E[s sᵀ] for the score s, computed exactly.

    It is differentiable in `params`, in `n` and in any array that `model` closes over. For a law of
    your own, or for the rank, see `jstat.inference.information`.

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
    return deliver(_matrix(Scores.of(model, params, n, None)), check).value


def information(
    model: Callable[[Any], Any],
    params: Any,
    *,
    n: ArrayLike = 1,
    by: Rule | None = None,
    check: bool = True,
) -> Information:
    """The expected information of any law, with its rank and null directions.

    The arguments are those of `jstat.fisher_information`. With `by`, which is a `Quadrature`, an
    `Enumeration` or a `Simulation`, the model may return any object with a `log_prob` method.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT` or `NOT_CONVERGED`.

    >>> import jstat
    >>> found = jstat.inference.information(lambda p: jstat.dist.Normal(p[0] + p[1]), [1, 2])
    >>> print(found.rank, found.null_space[:, 0].round(4))
    1 [ 0.7071 -0.7071]
    """
    return deliver(_information(Scores.of(model, params, n, by)), check)


def _moments(scores: Scores, rows: Array) -> dict[str, Array | None]:
    matrix, mcse = rows.T @ rows, None
    if isinstance(scores.rule, Simulation):
        size = jnp.sqrt(jnp.where(jnp.any(rows != 0, axis=0), jnp.diag(matrix), 1))
        unit, sizes = rows / size, size * size[:, None]
        spread = len(rows) * (unit**2).T @ unit**2 - (matrix / sizes) ** 2
        mcse = scores.n * sizes * safe_sqrt(jnp.maximum(spread, 0) / (len(rows) - 1))
    return {"matrix": scores.n * matrix, "mcse": mcse}


def _formula(scores: Scores, _: Any) -> dict[str, Array | None]:
    return _moments(scores, scores.rows()[0])


@compiled()
def _matrix(scores: Scores) -> Value:
    def solve(scores: Scores) -> Solved:
        rows, checks = scores.rows()
        return Solved(diagnose(checks), _moments(scores, rows), None)

    diagnosis, estimates, _ = estimate(solve, _formula, scores)
    return Value(diagnosis, estimates["matrix"])


@compiled()
def _information(scores: Scores) -> Information:
    def solve(scores: Scores) -> Solved:
        rows, checks = scores.clean_rows()
        return Solved(diagnose(checks), _moments(scores, rows), _null_space(Decomposition.of(rows)))

    diagnosis, estimates, null = estimate(solve, _formula, scores)
    return Information(
        diagnosis,
        **estimates,
        rank=jnp.where(diagnosis.ok, jnp.sum(jnp.all(null == 0, axis=0)), 0),
        null_space=jnp.where(diagnosis.ok, null, jnp.nan),
        names=tuple(entry_names(scores.params)),
    )


def _null_space(found: Decomposition) -> Array:
    """Unit null vectors in the parameters' own units, each with a positive first entry."""
    null = found.null * found.scale[:, None]
    lead = null[jnp.argmax(null != 0, axis=0), jnp.arange(len(null))]
    null /= jnp.where(lead == 0, 1, jnp.sign(lead) * jnp.max(jnp.abs(null), axis=0))
    null /= jnp.maximum(jnp.linalg.norm(null, axis=0), 1)
    return null[:, jnp.argsort(lead == 0, stable=True)]
