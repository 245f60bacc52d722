"""The result of `glm`."""

from collections.abc import Callable

from jax import Array
from jax.typing import ArrayLike

from jstat.core.record import static
from jstat.core.tables import number
from jstat.regression.fit import RegressionFit
from jstat.regression.generalized.links import LINKS
from jstat.regression.generalized.model import Model


class GLMFit(RegressionFit):
    """A fitted generalized linear model.

    Its tests and intervals use Student's t if the dispersion was estimated, and else the normal law.

    Attributes:
        deviance: Twice the log-likelihood ratio against the saturated model, at dispersion 1.
        dispersion: φ, in the variance φ V(μ) / weight.
        exact: Whether an estimated dispersion is all rounding error.
        size: The negative binomial size, or None in other families. An estimate of infinity marks
            data with no overdispersion, whose fit is Poisson's.
        size_stderr: The standard error of an estimated size, which is NaN at infinity. Else None.
        has_offset: Whether the fit had an offset, so that a prediction needs one too.
    """

    deviance: Array
    dispersion: Array
    exact: Array
    size: Array | None
    size_stderr: Array | None
    model: Model = static()
    has_offset: bool = static()

    @property
    def family(self) -> str:
        """The family's name."""
        return self.model.family

    @property
    def link(self) -> str:
        """The link's name."""
        return self.model.link

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Array:
        """The fitted mean for each row of `X`, `(n, p)`."""
        if self.has_offset and offset is None:
            raise ValueError("The fit had an offset, so predict needs one. Pass zeros to omit it.")
        return self._predict(X, offset)

    def _inverse_link(self) -> Callable[[Array], Array]:
        return LINKS[self.link].mean

    def _estimated(self) -> Array:
        return super()._estimated() + self.model.free_size

    def _wald_df(self) -> Array | None:
        return self.df_resid if self.model.pearson else None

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
