"""A model, its observations and a prior as an objective."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import as_numeric
from jstat.core.program import Program, trace
from jstat.dist import Law
from jstat.dist.univariate import Discrete
from jstat.inference.fitting.likelihood import Likelihood


class Joint(Likelihood):
    """Minus the log density of the data and the parameters together."""

    log_prior: Program
    laws: list[Law | None]

    loss_name = "log posterior"

    @classmethod
    def with_prior(cls, likelihood: Likelihood, prior: Any) -> Self:
        """Trace a prior, in any of the forms that `laplace` takes."""
        parts, structure = jax.tree.flatten(prior, is_leaf=_is_whole)
        # The laws' numbers are arguments, so that new values do not recompile.
        dtype = jax.tree.leaves(likelihood.init)[0].dtype
        laws = [part if isinstance(part, Law) else None for part in parts]
        laws = jax.tree.map(lambda leaf: as_numeric("prior", leaf).astype(dtype), laws)

        def log_prior(params: Any, laws: list[Any]) -> Array:
            merged = [part if law is None else law for part, law in zip(parts, laws, strict=True)]
            return _log_prior(merged, structure, params)

        return cls(**vars(likelihood), log_prior=trace(log_prior, likelihood.init, laws), laws=laws)

    def prepared(self) -> Callable[[Array], Array]:
        misfit = super().prepared()
        return lambda x: (
            misfit(x) - jnp.asarray(self.log_prior(self.unravel(x), self.laws), x.dtype)
        )

    def known_minimum(self) -> None:
        return None

    def information(self) -> None:
        return None


def _is_whole(node: Any) -> bool:
    return node is None or hasattr(node, "log_prob") or callable(node)


def _log_prior(parts: list[Any], structure: Any, params: Any) -> Array:
    def term(part: Any, values: Any) -> Any:
        if not _is_whole(part) or isinstance(part, Discrete | type):
            raise ValueError(
                "prior must be a continuous law, a function that gives the log density, or a "
                f"pytree of those in the form of the parameters, but holds {part!r}. For finitely "
                "many values, use inference.hypothesis_posterior."
            )
        if part is None:
            return 0.0
        if not hasattr(part, "log_prob"):
            return jnp.sum(part(values))
        return sum(jnp.sum(_once(part, leaf)) for leaf in jax.tree.leaves(values))

    kind = (structure.node_data() or [None])[0]
    if kind in (list, tuple) and getattr(params, "shape", None) == (len(parts),):
        params = kind(params)
    try:
        branches = structure.flatten_up_to(params)
    except (TypeError, ValueError) as error:
        raise ValueError(f"prior must have the form of the parameters. {error}") from None
    return jnp.asarray(sum(map(term, parts, branches)))


def _once(law: Any, values: Array) -> Array:
    terms = law.log_prob(values)
    if np.size(terms) > values.size:
        raise ValueError(
            f"A prior of shape {np.shape(terms)} is for parameters of shape {values.shape}, which "
            "it would count more than once. Give it their shape."
        )
    return terms
