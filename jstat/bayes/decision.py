"""The decision of least expected cost."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.bayes.losses import NAMED, Draws, least_risk
from jstat.bayes.panels.posterior import NodePosterior
from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, check_choice, check_per_row
from jstat.core.program import trace
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import entry_names, number, table
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.posterior import Posterior

_BAD_COST = Fault(Status.NON_FINITE, "Row {index} of cost holds NaN or infinity.")
_BAD_PROBABILITIES = Fault(
    Status.INVALID_INPUT,
    "posterior must be finite, not negative and not all zero. Give probabilities, or a result that "
    "has not failed.",
)


class Decision(Result):
    """A decision, and its expected cost under the posterior.

    Attributes:
        choice: The estimate, or the row of a cost matrix: the first if several tie, and −1 on
            failure.
        risk: Its expected cost.
        risks: That of each row of a cost matrix. Otherwise None.
    """

    choice: Array
    risk: Array
    risks: Array | None

    def summary(self) -> str:
        """The choice and its risk, with the risks of any others."""
        if outline := self._outline("Decision"):
            return outline
        if self.risks is None:
            rows = table(entry_names(self.choice, "choice"), {"estimate": self.choice})
            return f"{rows}\n\nrisk {number(self.risk)}"
        rows = table(entry_names(self.risks, "cost"), {"risk": self.risks})
        return f"{rows}\n\nchoice {self.choice}"


def decide(
    cost: ArrayLike | str | Callable[[Array, Array], Any],
    posterior: Any,
    *,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Decision:
    """Choose the z that minimizes the posterior mean of cost(z, θ).

    The risks and an estimate are differentiable in the costs, the posterior and the weights.

    Args:
        cost: For finitely many choices, a matrix: entry (i, j) is the cost of i when j is true.
            For an estimate, `"squared"`, which gives the mean; `"absolute"`, which gives each
            parameter's median; or a smooth function `cost(estimate, truth)`, whose minimum is
            sought from the mean.
        posterior: With a matrix, the probabilities of its columns, anything in proportion to them,
            or a result of `inference.hypothesis_posterior`. For an estimate, a result of
            `quadrature`, or draws, `(n,)` or `(n, d)`.
        freq_weights: The draws' weights, in any unit, `(n,)`. A draw of weight 0 may be NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE` if the risk is infinite,
            or for a function, the statuses of `inference.m_estimate`.

    >>> from jstat import bayes
    >>> found = bayes.decide([[0, 10], [1, 0]], [0.95, 0.05])
    >>> print(found.choice, found.risks.round(2))
    0 [0.5  0.95]
    """
    if not (isinstance(cost, str) or callable(cost)):
        if freq_weights is not None or isinstance(posterior, NodePosterior):
            raise ValueError("A cost matrix needs probabilities, and takes no freq_weights.")
        given = posterior.probabilities if isinstance(posterior, Posterior) else posterior
        matrix, given = as_floats(cost=cost, posterior=given)
        if matrix.ndim != 2 or not matrix.size or given.shape != matrix.shape[1:]:
            raise ValueError(
                "cost must be a matrix with a column for each probability, but the shapes are "
                f"{matrix.shape} and {given.shape}. Use jax.vmap for a batch."
            )
        return deliver(_among(matrix, given), check)
    source = _as_source(posterior, freq_weights)
    if isinstance(cost, str):
        check_choice("cost", cost, NAMED)
        return deliver(_estimate(source, None, cost), check)
    values = source.nodes
    point = jax.ShapeDtypeStruct(values.shape[1:], values.dtype)
    each = jax.vmap(lambda z, truth: jnp.sum(cost(z, truth)), (None, 0))
    return deliver(
        _estimate(source, trace(lambda *args: (each(*args),), point, values), None), check
    )


def _as_source(posterior: Any, freq_weights: Any) -> NodePosterior | Draws:
    if isinstance(posterior, NodePosterior):
        if freq_weights is not None or posterior.status.ndim:
            raise ValueError("A result of quadrature takes no freq_weights, and must be one fit.")
        return posterior
    if isinstance(posterior, Result):
        raise ValueError("For an estimate, posterior must be draws or a result of quadrature.")
    draws, weights = as_floats(posterior=posterior, freq_weights=freq_weights)
    if draws.ndim not in (1, 2) or not draws.size:
        raise ValueError(f"posterior must hold draws, (n,) or (n, d), but has shape {draws.shape}.")
    check_per_row(len(draws), {"freq_weights": weights})
    return Draws(draws, weights)


@compiled(static_argnums=(2,))
def _estimate(source: NodePosterior | Draws, loss: Any, name: str | None) -> Decision:
    diagnosis, fields = least_risk(source, loss, name)
    return Decision(diagnosis, **fields, risks=None)


@compiled()
def _among(cost: Array, probabilities: Array) -> Decision:
    fields = evaluate(_risks, cost, probabilities)
    choice = jnp.where(fields["diagnosis"].ok, jnp.argmin(fields["risks"]), -1)
    return Decision(**fields, choice=choice)


def _risks(cost: Array, probabilities: Array) -> Found:
    total = jnp.sum(probabilities)
    risks = cost @ (probabilities / total)
    valid = jnp.all(probabilities >= 0) & (total > 0) & (total < jnp.inf)
    checks = {_BAD_COST: ~jnp.all(jnp.isfinite(cost), axis=1), _BAD_PROBABILITIES: ~valid}
    return checks, {"risks": risks, "risk": jnp.min(risks)}
