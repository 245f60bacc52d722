"""The result of `glm`."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.inputs import check_level
from jstat.core.record import static
from jstat.core.status import Fault, Status
from jstat.core.tables import number
from jstat.inference.covariance import safe_sqrt
from jstat.inference.fit import Fit
from jstat.regression.fit import RegressionFit, RowFit
from jstat.regression.generalized.family import Family
from jstat.regression.generalized.links import LINKS
from jstat.regression.generalized.model import Model

_OTHER_VARIANCE = Fault(
    Status.INVALID_INPUT,
    "The fits were given different sizes or dispersions, so are not nested. Give both the same.",
)
_QUASI = Fault(
    Status.INVALID_INPUT,
    "Counts with a dispersion other than 1 have no likelihood. Use a Wald test.",
)


class GLMFit(RegressionFit, Fit):
    """A fitted generalized linear model.

    Its tests and intervals use Student's t if the dispersion was estimated, else the normal law.

    Attributes:
        deviance: Twice the log-likelihood ratio against the saturated model, at dispersion 1.
        dispersion: φ, in the variance φ V(μ) / weight.
        exact: Whether the errors are estimated from residuals that are all rounding error.
        size: The negative binomial size, or None in other families. An estimate of infinity marks
            data with no overdispersion, whose fit is Poisson's.
        size_stderr: The standard error of an estimated size, which is NaN at infinity. Else None.
        family: The family's name.
        link: The link's name.
        has_offset: Whether the fit had an offset, so that a prediction needs one too.
    """

    deviance: Array
    dispersion: Array
    exact: Array
    size: Array | None
    size_stderr: Array | None
    family: str = static()
    link: str = static()
    model: Model = static()
    has_offset: bool = static()

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Array:
        """The fitted mean for each row of `X`, `(n, p)`."""
        return self._mean_at(*self._rows_with_offset(X, offset))

    def mean_interval(
        self, X: ArrayLike, level: float = 0.95, *, offset: ArrayLike | None = None
    ) -> Array:
        """The confidence interval of the mean at each row of `X`, `(n, 2)`.

        It is the Wald interval of the linear predictor, cut to its range and mapped to the mean.
        """
        check_level(level)
        return self._mean_interval(*self._rows_with_offset(X, offset), level)

    def _rows_with_offset(self, X: ArrayLike, offset: ArrayLike | None) -> list[Any]:
        return self._new_rows(X, needs_offset=self.has_offset, offset=offset)

    def _family(self) -> Family:
        return self.model.bind(jnp.ones_like(self.deviance), self.size)

    def _inverse_link(self) -> Callable[[Array], Array]:
        return LINKS[self.link].mean

    def _mean_ends(self, eta: Array) -> Array:
        link, ends = LINKS[self.link], self._family().range(eta)
        if (link.power or 0) >= 0:
            return link.mean(eta if ends is None else jnp.clip(eta, ends.low, ends.high))
        # The mean falls as η rises, from a pole at 0.
        pole = eta <= 0 if ends else (eta[..., :1] <= 0) & (eta[..., 1:] >= 0)
        beyond = jnp.array([jnp.inf, jnp.inf if ends else -jnp.inf], eta.dtype)
        return jnp.where(pole, beyond, link.mean(jnp.where(pole, 1, eta)))[..., ::-1]

    def _row_fit(self, y: Array, eta: Array) -> RowFit:
        family = self._family()
        pearson = family.pearson(y, eta)
        deviance = jnp.sign(pearson) * safe_sqrt(family.deviance(y, eta))
        if family.dispersion_power is not None and not self.model.least_squares:
            # These weights are powers of μ, up to the fourth, so would overflow in y's own units.
            if family.link.power is None:
                eta -= lax.stop_gradient(jnp.mean(eta))
            else:
                eta /= lax.stop_gradient(jnp.mean(jnp.abs(eta)))
        return RowFit(family.weight(eta), pearson, deviance)

    def _misfit(self) -> tuple[Array, Array]:
        return self.deviance / self.dispersion, jnp.sqrt(self.dispersion)

    def _nesting_checks(self, restricted: Any) -> dict[Fault, Array]:
        if self.model._replace(free_size=False) != restricted.model._replace(free_size=False):
            raise ValueError(
                "full and restricted must have the same family, link, firth and kind of "
                "dispersion, or they are not nested in the interior of one model."
            )
        if restricted.model.free_size > self.model.free_size:
            raise ValueError("restricted estimates its size, so full must too.")
        if self.model.firth:
            raise ValueError("Firth's estimates do not maximize the likelihood. Use a Wald test.")
        differ = (
            jnp.array(False) if self.model.pearson else self.dispersion != restricted.dispersion
        )
        if self.size is not None and not self.model.free_size:
            differ |= self.size != restricted.size
        return {_OTHER_VARIANCE: differ}

    def _ratio_checks(self, restricted: Any) -> dict[Fault, Array]:
        checks = self._nesting_checks(restricted)
        if self.model.pearson and not self.model.least_squares:
            raise ValueError(
                "Pearson's dispersion does not maximize the likelihood, and differs between the "
                "fits. Use nested_f_test, or give both fits the same known dispersion."
            )
        return checks | {_QUASI: jnp.isnan(self.loglik)}

    def _deviance_checks(self, restricted: Any) -> dict[Fault, Array]:
        if self.model.free_size:
            raise ValueError(
                "Deviances at different estimated sizes cannot be compared. Use "
                "likelihood_ratio_test."
            )
        return self._nesting_checks(restricted)

    def _estimated(self) -> Array:
        return super()._estimated() + self.model.free_size

    def _wald_df(self) -> Array | None:
        return self.errors.df(self.df_resid) if self.model.pearson else None

    def _title(self) -> str:
        family, link = (name.replace("_", " ") for name in (self.family, self.link))
        family = family.capitalize().replace("gaussian", "Gaussian")
        return f"{family} regression, {link} link" + ", Firth's correction" * self.model.firth

    def _notes(self) -> list[str]:
        notes = [f"deviance {number(self.deviance)}"]
        if self.model.pearson or self.dispersion != 1:
            notes[0] += f", dispersion {number(self.dispersion)}"
        if self.size is not None:
            notes[0] += f", size {number(self.size)}"
        if self.size_stderr is not None and self.size == float("inf"):
            notes.append("The counts show no overdispersion, so this is the Poisson fit.")
        elif self.size_stderr is not None:
            notes[0] += f" (std. error {number(self.size_stderr)})"
        if self.exact:
            notes.append("The fit is exact, so its errors and tests show only rounding.")
        return [*notes, *super()._notes()]
