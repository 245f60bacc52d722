"""The mode of a posterior, and Laplace's approximation about it."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.bayes.belief import Belief
from jstat.bayes.joint import Joint
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.result import deliver
from jstat.inference.fitting.extremum import extremum
from jstat.inference.fitting.likelihood import Likelihood
from jstat.inference.fitting.limits import Limited
from jstat.optim.driver import check_solver


class LaplaceFit(Belief, Limited):
    """A Gaussian at the posterior's mode, whose precision H is the log posterior's curvature.

    Attributes:
        log_joint: The log-likelihood plus the log prior, at the mode.
        log_evidence: `log_joint` + ½ log det(2π H⁻¹). It is NaN if the mode is on a boundary.
        nobs: The number of observations, counting frequency weights.
    """

    log_joint: Array
    log_evidence: Array
    nobs: Array

    def _title(self) -> str:
        return "Laplace approximation"

    def _heading(self) -> str:
        return f"{self._title()}: {self.nobs:,.10g} observations"

    def _footer(self) -> list[str]:
        return [f"log evidence {self.log_evidence:.2f}"]


def laplace(
    model: Callable[[Any], Any],
    y: ArrayLike,
    init: Any,
    *,
    prior: Any,
    freq_weights: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    until: ArrayLike | None = None,
    lower: Any = None,
    upper: Any = None,
    fixed: Any = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 200,
    check: bool = True,
) -> LaplaceFit:
    """Maximize Σ `model(params).log_prob(y)` + log prior(params), and fit a Gaussian there.

    The mode is a local one, and depends on how the model is parametrized. All is differentiable as
    for `jstat.mle`, and in the prior's numbers.

    Args:
        model: As for `jstat.mle`, like all arguments but the next.
        prior: A law, for every parameter; a function from the parameters to their log density;
            None, for a density of 1; or a pytree of those in the form of `init`. It must be smooth
            at the mode: for `dist.Laplace` on a linear model, use `jstat.lasso`.

    Raises:
        FitError: With the statuses of `jstat.mle`.

    >>> from jstat import bayes, dist
    >>> fit = bayes.laplace(dist.Normal, [1, 2, 5], 0.0, prior=dist.Normal(0, 1))
    >>> print(f"{fit.params:.4f} {fit.stderr:.4f}")
    2.0000 0.5000
    """
    check_solver(optimizer, max_steps)
    rows = {"freq_weights": freq_weights, "censored": censored, "until": until}
    likelihood = Likelihood.of(model, y, init, **rows, lower=lower, upper=upper, fixed=fixed)  # type: ignore[arg-type]
    return deliver(_laplace(Joint.with_prior(likelihood, prior), max_steps, optimizer), check)


@compiled(static_argnums=(2,))
def _laplace(joint: Joint, max_steps: Array, optimizer: Any) -> LaplaceFit:
    fields, value = extremum(joint, max_steps, optimizer, None)
    stderr = ravel_pytree(fields["stderr"])[0]
    volume = guard(fields["diagnosis"].ok, _log_volume, stderr, fields["cov"])
    return LaplaceFit(**fields, log_joint=-value, log_evidence=volume - value, nobs=joint.nobs())


def _log_volume(stderr: Array, cov: Array) -> Array:
    """½ log det(2π cov), over the parameters that are not fixed."""
    free = stderr > 0
    unit = jnp.where(free, stderr, 1)
    correlation = jnp.where(free & free[:, None], cov, jnp.diag(~free)) / unit / unit[:, None]
    sizes = math.sqrt(2 * math.pi) * unit * jnp.diagonal(jnp.linalg.cholesky(correlation))
    volume = jnp.sum(jnp.where(free, jnp.log(sizes), 0))
    return volume + jnp.where(jnp.any(jnp.isnan(stderr)), jnp.nan, 0)
