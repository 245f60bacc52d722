"""The choice among several simple hypotheses."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numeric, check_per_row
from jstat.core.result import Result, deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import entry_names, table
from jstat.dist import Law
from jstat.dist.parameters import as_float
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import row_checks
from jstat.inference.testing.laws import check_law

_BAD_PRIOR = Fault(
    Status.INVALID_INPUT, "prior must be finite, not negative and not all zero. Give probabilities."
)
_BAD_LAW = Fault(
    Status.INVALID_INPUT,
    "A law has invalid parameters, or an infinite density at y. Check their ranges.",
)
_IMPOSSIBLE = Fault(
    Status.DEGENERATE,
    "y is impossible under every hypothesis that has prior probability. Add one that allows it.",
)


class Posterior(Result):
    """The probabilities of k hypotheses, given the data.

    Attributes:
        probabilities: `(k,)`.
        log_probabilities: Their logarithms, which do not underflow.
    """

    probabilities: Array
    log_probabilities: Array

    @property
    def choice(self) -> Array:
        """The position of the most probable hypothesis, or −1 on failure."""
        return jnp.where(self.ok, jnp.argmax(self.log_probabilities, axis=-1), -1)

    def summary(self) -> str:
        """A table of the probabilities."""
        if outline := self._outline("Posterior"):
            return outline
        return table(entry_names(self.probabilities, "laws"), {"probability": self.probabilities})


def hypothesis_posterior(
    laws: Sequence[Law],
    y: ArrayLike,
    *,
    prior: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> Posterior:
    """The probability πₖ fₖ(y) / Σⱼ πⱼ fⱼ(y) of each of several laws for the data.

    To choose the most probable makes an error least often. With equal priors it is the likeliest.
    It is differentiable in `y`, `prior`, `freq_weights` and the laws' parameters.

    Args:
        laws: The hypotheses. The likelihood of each is the sum of its `log_prob(y)`.
        y: The data, with rows along the first axis.
        prior: The prior probabilities, or anything in proportion to them. By default, equal.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, or `DEGENERATE` if no hypothesis allows
            the data.

    >>> from jstat import dist, inference
    >>> found = inference.hypothesis_posterior([dist.Bernoulli(0.25), dist.Bernoulli(0.75)], [1, 1])
    >>> print(found.probabilities.round(3), found.choice)
    [0.1 0.9] 1
    """
    if not isinstance(laws, Sequence) or not laws:
        raise ValueError("laws must be a list with one law for each hypothesis.")
    for law in laws:
        check_law("Each of laws", law)
    y = as_numeric("y", y, real=False)
    prior, freq_weights = as_floats(prior=prior, freq_weights=freq_weights)
    if not y.size:
        raise ValueError("y is empty. Give at least one observation.")
    if prior is not None and prior.shape != (len(laws),):
        raise ValueError(f"prior must have shape ({len(laws)},), but has shape {prior.shape}.")
    y = y.reshape(y.shape or 1)
    check_per_row(len(y), {"freq_weights": freq_weights})
    return deliver(_posterior(list(laws), y, prior, freq_weights), check)


@compiled()
def _posterior(
    laws: list[Law], y: Array, prior: Array | None, freq_weights: Array | None
) -> Posterior:
    return Posterior(**evaluate(_formula, *as_float((laws, y, prior, freq_weights))))


def _formula(laws: list[Law], y: Array, prior: Array | None, freq_weights: Array | None) -> Found:
    checks = row_checks(freq_weights, y=y)
    if freq_weights is not None:
        kept = (freq_weights != 0).reshape(-1, *[1] * (y.ndim - 1)) | jnp.isfinite(y)
        y = jnp.where(kept, y, y[jnp.argmax(freq_weights)])
    terms = jnp.stack([_by_row(law, y, freq_weights is not None) for law in laws])
    possible = terms != -jnp.inf
    if freq_weights is not None:
        possible = jnp.where(freq_weights == 0, jnp.isfinite(terms), possible)
    # Taking out what all hypotheses share keeps the digits of their differences in a long sum.
    shared = lax.stop_gradient(jnp.max(jnp.where(possible, terms, -jnp.inf), axis=0))
    weights = jnp.ones((), terms.dtype) if freq_weights is None else freq_weights
    loglik = jnp.sum(weights * jnp.where(possible, terms - shared, 0), axis=1)

    prior = jnp.ones_like(loglik) if prior is None else prior
    allowed = jnp.all(possible | (weights == 0), axis=1) & (prior > 0)
    log_joint = jnp.where(allowed, loglik + jnp.log(jnp.where(allowed, prior, 1)), -jnp.inf)
    log_probabilities = jax.nn.log_softmax(log_joint)
    checks |= {
        _BAD_PRIOR: ~(jnp.all((prior >= 0) & (prior < jnp.inf)) & jnp.any(prior > 0)),
        _BAD_LAW: jnp.any(jnp.isnan(loglik)),
        _IMPOSSIBLE: ~jnp.any(allowed),
    }
    return checks, {
        "probabilities": jnp.exp(log_probabilities),
        "log_probabilities": log_probabilities,
    }


def _by_row(law: Law, y: Array, weighted: bool) -> Array:
    """The log density of each row of y, or of all of it if the law is one of whole vectors."""
    terms = law.log_prob(y)
    if terms.shape + law.event_shape != y.shape or (weighted and not terms.ndim):
        raise ValueError(
            f"y has shape {y.shape}, but a law's log_prob of it has shape {terms.shape}. Give y "
            "the shape of the laws, with any independent rows along a first axis."
        )
    return terms.reshape(math.prod(terms.shape[:1]), -1).sum(axis=1)
