"""The result of `quadrature`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.bayes.belief import Belief
from jstat.bayes.panels.marginal import Marginal, rough
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numeric
from jstat.core.program import Program, trace
from jstat.core.record import static
from jstat.core.result import per_fit
from jstat.dist import Law


class NodePosterior(Belief):
    """A posterior of d parameters, as masses on N nodes. For one number, there is no axis of d.

    `params` is its mean. A moment that the tails leave in doubt, as when it is infinite, is NaN.
    Probabilities and quantiles are those of each parameter alone.

    Attributes:
        nodes: `(N, d)`.
        masses: Their probabilities, `(N,)`.
        log_evidence: The log of the integral of the likelihood times the prior.
        marginals: The law of each parameter.
        prior: The prior, if it is a law and there is one parameter.
        support: The ends of the parameters' range, `(2, d)`.
    """

    nodes: Array
    masses: Array
    log_evidence: Array
    marginals: Marginal
    prior: Law | None
    support: Array
    dimensions: tuple[int, ...] = static()

    def cdf(self, x: ArrayLike) -> Array:
        """P(θ ≤ x). The shape of x broadcasts against that of `params`."""
        return self.probability(upper=x)

    def probability(self, lower: ArrayLike = -jnp.inf, upper: ArrayLike = jnp.inf) -> Array:
        """P(lower < θ ≤ upper)."""
        return self._probability(self._operand("lower", lower), self._operand("upper", upper))

    def quantile(self, p: ArrayLike) -> Array:
        """The x with `cdf(x)` = p, of shape `(*p.shape, d)`. It is NaN unless 0 < p < 1."""
        return self._quantile(self._operand("p", p))

    def bayes_factor(self, lower: ArrayLike = -jnp.inf, upper: ArrayLike = jnp.inf) -> Array:
        """The posterior odds that lower < θ ≤ upper, over the prior odds.

        It is NaN if either side has no prior mass, or too little posterior mass for three digits.
        """
        if self.prior is None:
            raise ValueError(
                "bayes_factor needs one parameter, with a law of jstat.dist as its prior. Divide "
                "the odds of probability() by the prior odds."
            )
        return self._bayes_factor(self._operand("lower", lower), self._operand("upper", upper))

    def expect(self, fn: Callable[[Array], Any]) -> Array:
        """The posterior mean of `fn(params)`, which may be an array.

        It is NaN unless the nodes resolve `fn` and the far tails add nothing: so for a divergent
        mean, and for a jump or a kink that matters.
        """
        return self._expect(trace(fn, jax.ShapeDtypeStruct(self.dimensions, self.nodes.dtype)))

    def _operand(self, name: str, value: ArrayLike) -> Array:
        return as_numeric(name, value).astype(self.nodes.dtype)

    def _each(self, method: Callable[..., Array], *args: Array) -> Array:
        """A method of the marginals, on arguments that broadcast against the parameters."""

        def apply(marginals: Marginal, *args: Array) -> Array:
            shape = jnp.broadcast_shapes(self.dimensions, *(arg.shape for arg in args))
            flat = [jnp.broadcast_to(arg, shape).reshape(-1, len(marginals.low)) for arg in args]
            each = functools.partial(jax.vmap(method), marginals)
            return jax.vmap(each)(*flat).reshape(shape)

        return guard(self.ok, apply, self.marginals, *args)

    @per_fit
    def _probability(self, lower: Array, upper: Array) -> Array:
        return self._each(Marginal.probability, lower, upper)

    @per_fit
    def _quantile(self, p: Array) -> Array:
        return self._each(Marginal.quantile, p.reshape(p.shape + (1,) * len(self.dimensions)))

    @per_fit
    def _bayes_factor(self, lower: Array, upper: Array) -> Array:
        low, high = self.support[:, 0]
        lower, upper = jnp.clip(lower, low, high), jnp.clip(upper, low, high)
        ends = jnp.stack(jnp.broadcast_arrays(low, lower, upper, high))
        below, above = self.prior.cdf(ends), self.prior.sf(ends)  # type: ignore[union-attr]
        shares = jnp.where(below[:-1] < 0.5, jnp.diff(below, axis=0), -jnp.diff(above, axis=0))
        return self._each(Marginal.odds, lower, upper) * (shares[0] + shares[2]) / shares[1]

    @per_fit
    def _expect(self, fn: Program) -> Array:
        def mean(nodes: Array, masses: Array, fn: Program) -> Array:
            terms = jnp.moveaxis(jax.vmap(fn)(nodes), 0, -1) * masses
            unsure = rough(terms, len(self.marginals.low))
            return jnp.sum(terms, axis=-1) * jnp.where(unsure, jnp.nan, 1).astype(masses.dtype)

        return guard(self.ok, mean, self.nodes, self.masses, fn)

    @per_fit
    def _conf_int(self, level: Array) -> Array:
        tails = (1 + jnp.stack([-level, level])) / 2
        return jnp.moveaxis(self._quantile(tails.astype(self.nodes.dtype)), 0, -1)

    @per_fit
    def _pvalues(self) -> Array:
        zero, far = jnp.zeros((), self.nodes.dtype), jnp.full((), jnp.inf, self.nodes.dtype)
        return 2 * jnp.minimum(self._probability(-far, zero), self._probability(zero, far))

    def _title(self) -> str:
        return "Posterior by quadrature"

    def _footer(self) -> list[str]:
        return [f"log evidence {self.log_evidence:.2f}"]

    def _notes(self) -> list[str]:
        heavy = bool(jnp.any(jnp.isnan(self.stderr)))
        return ["The tails are too heavy for the moments that are shown as nan."] * heavy
