"""What the results that describe a posterior share."""

from typing import Any

from jax.flatten_util import ravel_pytree

from jstat.inference.wald import Estimates


class Belief(Estimates):
    """A posterior. `params` is its centre, and `stderr` and `cov` are its spread.

    `conf_int` gives equal-tailed credible intervals. `pvalues` is twice the posterior probability
    that a parameter lies on its less likely side of 0.
    """

    def _uncertainty_columns(self) -> dict[str, Any]:
        return {"std. deviation": ravel_pytree(self.stderr)[0]}
