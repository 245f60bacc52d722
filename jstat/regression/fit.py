"""What the fits of all regressions on a design matrix share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats, check_per_row
from jstat.core.record import static
from jstat.core.result import per_fit
from jstat.core.status import Diagnosis, Fault, Status
from jstat.inference.covariance import Factored, covariance, unknown_where
from jstat.inference.estimate import Found
from jstat.inference.fit import Fitted
from jstat.linalg.design import Units
from jstat.regression.data import as_matrix

OUT_OF_RANGE = Fault(
    Status.INVALID_INPUT,
    "Parameter {index} is too large or too small for this dtype. Rescale X or y, or use float64.",
)


class RowFit(NamedTuple):
    """How a model fits each row, at precision 1 and dispersion 1.

    Attributes:
        weights: The working weights, (dμ/dη)² / V(μ), up to a common factor.
        pearson: (y − μ) / √V(μ).
        deviance: The root of the row's deviance, with the sign of y − μ.
    """

    weights: Array
    pearson: Array
    deviance: Array


class Coefficients:
    """The views of a result whose `params` are the intercept, if any, and then the slopes."""

    params: Array
    has_intercept: bool
    diagnosis: Diagnosis

    @property
    def coef(self) -> Array:
        """The slopes, `(p,)`."""
        return self.params[..., int(self.has_intercept) :]

    @property
    def intercept(self) -> Array:
        """The intercept, which is 0 if the model has none."""
        first = self.params[..., 0]
        if self.has_intercept:
            return first
        return jnp.where(self.diagnosis.ok.T, jnp.zeros_like(first.T), jnp.nan).T

    def _new_rows(self, X: Any, needs_offset: bool = False, **vectors: Any) -> list[Any]:
        return new_rows(X, self.params.shape[-1] - self.has_intercept, needs_offset, **vectors)

    def _labels(self) -> list[str]:
        return coefficient_names(self.params.shape[-1], self.has_intercept)

    def _linear(self, params: Array, X: Array, offset: Array | None = None) -> Array:
        """The linear predictor at each row of X, for `params` with any leading axes."""
        eta = params[..., 1:] @ X.T + params[..., :1] if self.has_intercept else params @ X.T
        return eta if offset is None else eta + offset


class RegressionFit(Coefficients, Fitted):
    """A fit with standard errors, and one slope for each column of X.

    Attributes:
        aliased: Which parameters were dropped under `aliased="drop"`, `(k,)`. They are NaN.
        factors: `cov` in factors, from which intervals and tests are found.
        has_intercept: Whether the first parameter is an intercept.
    """

    aliased: Array
    factors: Factored
    has_intercept: bool = static()

    @property
    def rank(self) -> Array:
        """The number of parameters that were not dropped."""
        return jnp.sum(~self.aliased, axis=-1)

    def _inverse_link(self) -> Callable[[Array], Array]:
        return lambda eta: eta

    def _mean_ends(self, eta: Array) -> Array:
        """Intervals of the linear predictor, `(n, 2)`, as intervals of the mean."""
        return eta

    def _row_fit(self, y: Array, eta: Array) -> RowFit:
        """What `diagnostics` needs of the model. It needs `_misfit` too."""
        raise ValueError(f"Diagnostics are for fits by ols and glm, not for: {self._title()}.")

    def _predictor(self, X: Array, offset: Array | None) -> Array:
        return self._linear(jnp.where(self.aliased, 0, self.params), X, offset)

    def _predictor_stderr(self, X: Array) -> Array:
        ones = ((0, 0), (int(self.has_intercept), 0))
        return self.factors.stderr(jnp.pad(X, ones, constant_values=1))

    @per_fit
    def _mean_at(self, X: Array, offset: Array | None) -> Array:
        def mean(fit: RegressionFit, X: Array, offset: Array | None) -> Array:
            return fit._inverse_link()(fit._predictor(X, offset))

        return guard(self.ok, mean, self, X, offset)

    @per_fit
    def _mean_interval(self, X: Array, offset: Array | None, level: Array) -> Array:
        """The Wald interval of the linear predictor, mapped to the mean."""

        def ends(fit: RegressionFit, X: Array, offset: Array | None) -> Array:
            eta = fit._interval(fit._predictor(X, offset), fit._predictor_stderr(X), level)
            return fit._mean_ends(eta)

        return guard(self.ok, ends, self, X, offset)

    def _factors(self) -> Factored:
        return self.factors

    def _names(self, params: Any) -> list[str]:
        return self._labels()

    def _notes(self) -> list[str]:
        dropped = int(jnp.sum(self.aliased))
        notes = [f"Dropped as aliased, and shown as nan: {dropped}."] if dropped else []
        return notes + super()._notes()


def new_rows(
    X: Any, columns: int, needs_offset: bool = False, *, name: str = "X", **vectors: Any
) -> list[Any]:
    """Check the rows to predict, and any vectors that go with them."""
    if needs_offset and vectors["offset"] is None:
        raise ValueError("The fit had an offset, so this needs one. Pass zeros to omit it.")
    X, *given = as_floats(**{name: X}, **vectors)
    X = as_matrix(X, name)
    if X.shape[1] != columns:
        raise ValueError(
            f"{name} must have shape (n, {columns}), as in the fit, but has shape {X.shape}."
        )
    check_per_row(len(X), dict(zip(vectors, given, strict=True)))
    return [X, *given]


def coefficient_names(count: int, intercept: bool) -> list[str]:
    """The labels of a summary's rows."""
    return ["intercept"] * intercept + [f"x{j}" for j in range(count - intercept)]


def coefficient_table(
    units: Units,
    params: Array,
    root: Array,
    spread: Array,
    aliased: Array,
    meat: Array | None = None,
) -> Found:
    """The fields of a fit whose coefficients on Z have the covariance spread² · root meat rootᵀ.

    They come with the check that the dtype can hold them.
    """
    scales = spread * units.scales
    stderr, cov = unknown_where(aliased, *covariance(uncentered(units, root), scales, meat))
    center = jnp.pad(units.center, (1, 0)) if units.intercept else None
    return {OUT_OF_RANGE: out_of_range(params, units.scales, spread) & ~aliased}, {
        "params": jnp.where(aliased, jnp.nan, params),
        "stderr": stderr,
        "cov": cov,
        "factors": Factored(scales[:, None] * root, meat, center),
    }


def out_of_range(params: Array, scales: Array, unit: Array) -> Array:
    """Which coefficients, of about `scales` times `unit` in size, overflow or vanish."""
    return jnp.isinf(params) | jnp.isinf(scales * unit) | ((scales * unit == 0) & (unit != 0))


def uncentered(units: Units, root: Array) -> Array:
    """A root for the coefficients on Z, as one for those on the uncentred columns."""
    return units.uncenter(root.T).T
