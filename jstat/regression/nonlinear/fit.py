"""The result of a nonlinear regression."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats, check_level, check_per_row
from jstat.core.program import Program
from jstat.core.record import static
from jstat.core.result import per_fit
from jstat.inference.covariance import Factored, hypot
from jstat.inference.fitting.limits import LikelihoodFit
from jstat.regression.noise import NoisyFit
from jstat.regression.nonlinear.model import Mean, Model


class NonlinearFit(NoisyFit, LikelihoodFit):
    """A fit of y = f(params, x) + noise. Its intervals take f to be linear in the parameters.

    An interval is NaN where f depends on a parameter that is on a bound.

    The methods that predict call the fit's own f. They need it again, as `f=`, if the fit was
    pickled and f could not be, or if f reads a value that was traced or has since changed.

    Attributes:
        factors: `cov` in factors, from which intervals and tests are found.
        model: What the fit keeps of f.
    """

    factors: Factored
    model: Model = static()

    def predict(self, x: Any, *, f: Mean | None = None) -> Array:
        """The fitted mean for each row of `x`, which has the form that it had in the fit."""
        return self._mean_at(*self.model.at(x, f))

    def mean_interval(self, x: Any, level: float = 0.95, *, f: Mean | None = None) -> Array:
        """The confidence interval of the mean at each row of `x`, `(n, 2)`."""
        check_level(level)
        return self._interval_at(*self.model.at(x, f), None, level)

    def prediction_interval(
        self,
        x: Any,
        level: float = 0.95,
        *,
        weights: ArrayLike | None = None,
        f: Mean | None = None,
    ) -> Array:
        """The interval for a new y at each row of `x`, `(n, 2)`.

        Its noise is independent of the fitted rows', with variance σ² / `weights`, by default σ².
        """
        check_level(level)
        program, x = self.model.at(x, f)
        (given,), rows = as_floats(weights=weights), len(jax.tree.leaves(x)[0])
        check_per_row(rows, {"weights": given})
        precision = jnp.asarray(1 if given is None else given, self.sigma.dtype)
        return self._interval_at(program, x, precision, level)

    @per_fit
    def _mean_at(self, program: Program, x: Any) -> Array:
        return guard(self.ok, lambda f, params, x: f(params, x)[0], program, self.params, x)

    @per_fit
    def _interval_at(
        self, program: Program, x: Any, precision: Array | None, level: Array
    ) -> Array:
        def ends(fit: NonlinearFit, program: Program, x: Any, precision: Array | None) -> Array:
            flat, unravel = ravel_pytree(fit.params)
            J, mean = jax.jacfwd(lambda v: program(unravel(v), x) * 2, has_aux=True)(flat)
            stderr = fit.factors.stderr(J)
            if precision is not None:
                stderr = hypot(stderr, fit.sigma / jnp.sqrt(precision))
            unknown = jnp.any(ravel_pytree(fit.at_bound)[0] & (J != 0), axis=1, keepdims=True)
            return jnp.where(unknown, jnp.nan, fit._interval(mean, stderr, level))

        return guard(self.ok, ends, self, program, x, precision)

    def _factors(self) -> Factored:
        return self.factors

    def _title(self) -> str:
        return "Nonlinear least squares"
