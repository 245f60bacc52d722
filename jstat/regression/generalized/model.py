"""The choice of a family and link, and a data set's response as they see it."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.inputs import check_choice
from jstat.core.precision import power_of_two
from jstat.dist.parameters import capped
from jstat.linalg.design import usable
from jstat.regression.data import Data
from jstat.regression.generalized.continuous import Gamma, Gaussian, InverseGaussian
from jstat.regression.generalized.counts import Binomial, NegativeBinomial, Poisson
from jstat.regression.generalized.family import Family
from jstat.regression.generalized.links import LINKS

FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "gaussian": Gaussian,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
}


class Model(NamedTuple):
    """The options that shape the computation.

    Attributes:
        family, link: Their names.
        pearson: Whether the dispersion is estimated.
        free_size: Whether a negative binomial size is estimated.
        firth: Whether the likelihood is penalized.
    """

    family: str
    link: str
    pearson: bool
    free_size: bool
    firth: bool

    @classmethod
    def of(cls, family: str, link: str | None, dispersion: Any, size: Any, firth: bool) -> Self:
        """Check the user's options."""
        check_choice("family", family, FAMILIES)
        check_choice("firth", firth, (True, False))
        kind = FAMILIES[family]
        link = kind.links[0] if link is None else link
        check_choice(f"For the {family} family, link", link, kind.links)
        if isinstance(dispersion, str) and dispersion != "pearson":
            raise ValueError(f'dispersion must be a number, "pearson" or None, not {dispersion!r}.')
        if size is not None and kind is not NegativeBinomial:
            raise ValueError(f'size is only for family="negative_binomial", not {family!r}.')
        free_size = size is None and kind is NegativeBinomial
        if free_size and dispersion is not None:
            raise ValueError("dispersion cannot be combined with an estimated size. Give a size.")
        if firth and (family, link) not in (("binomial", "logit"), ("poisson", "log")):
            raise ValueError(
                "firth=True needs the binomial family with the logit link, or the Poisson family "
                "with the log link. Elsewhere its penalty does not remove the bias."
            )
        measured = dispersion is None and kind.dispersion_power is not None
        return cls(family, link, measured or isinstance(dispersion, str), free_size, bool(firth))

    def bind(self, level: Array, size: Array | None) -> Family:
        """The family under its link. A size that is not yet known starts at 1."""
        kind, link = FAMILIES[self.family], LINKS[self.link]
        if kind is not NegativeBinomial:
            return kind(link, level)
        return NegativeBinomial(link, level, jnp.ones_like(level) if size is None else capped(size))

    @property
    def least_squares(self) -> bool:
        return (self.family, self.link) == ("gaussian", "identity")


class Inputs(NamedTuple):
    """All that a fit can be differentiated in. The numbers are None unless they were given."""

    data: Data
    dispersion: Array | None
    size: Array | None


class Rows(NamedTuple):
    """The response and offset in standard units, with harmless values in absent rows."""

    y: Array
    offset: Array | None

    def predictor(self, family: Family, linear: Array, weights: Array) -> Array:
        """η from θᵀZ."""
        eta = linear if self.offset is None else linear + self.offset
        return family.tame(self.y, eta, weights != 0)


def standardize(model: Model, inputs: Inputs) -> tuple[Family, Rows, Array]:
    """The family, the rows, and the unit by which a measured y was divided."""
    data, kind, link = inputs.data, FAMILIES[model.family], LINKS[model.link]
    weights, unit = data.row_weights(), jnp.ones((), data.y.dtype)
    y, offset = data.y, None if data.offset is None else usable(weights, data.offset)
    level = lax.stop_gradient(weights / jnp.sum(weights) @ jnp.where(weights != 0, jnp.abs(y), 0))
    level = jnp.where(level > 0, level, 1)
    if kind.dispersion_power is not None:
        unit = power_of_two(level)
        y, level = y / unit, level / unit
        if link.power is None:
            offset = (jnp.zeros_like(y) if offset is None else offset) - jnp.log(unit)
        elif data.offset is not None:
            offset = usable(weights, data.offset * unit**-link.power)
    ordinary = kind.allows(y) & (usable(weights, y) == y)
    rows = Rows(jnp.where((weights != 0) | ordinary, y, 1), offset)
    return model.bind(level, inputs.size), rows, unit
