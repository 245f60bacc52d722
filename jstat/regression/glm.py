"""Generalized linear models."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import check_choice
from jstat.core.record import static
from jstat.core.result import deliver
from jstat.core.status import diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import not_converged
from jstat.inference.fit import Fit
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design, Units
from jstat.linalg.products import gram
from jstat.optim.driver import check_solver, minimize
from jstat.optim.implicit import implicit
from jstat.regression import scoring
from jstat.regression.data import Data
from jstat.regression.families import FAMILIES, Family
from jstat.regression.fit import RegressionFit, coefficient_table
from jstat.regression.scoring import Rows
from jstat.regression.start import start

_UNFINISHED = not_converged(
    "The data may be nearly separated, or the columns too nearly collinear for this dtype. "
    "Look for extreme values, use float64, or raise max_steps."
)


class GLMFit(RegressionFit, Fit):
    """A fitted generalized linear model. Its tests and intervals use the normal law.

    Attributes:
        deviance: Twice the log-likelihood ratio against the saturated model.
        family: The family's name.
        has_offset: Whether the fit had an offset, so that a prediction needs one too.
    """

    deviance: Array
    family: str = static()
    has_offset: bool = static()

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Array:
        """The fitted mean (a probability or a rate) for each row of `X`, `(n, p)`."""
        if self.has_offset and offset is None:
            raise ValueError("The fit had an offset, so predict needs one. Pass zeros to omit it.")
        return self._mean_at(*self._new_rows(X, offset=offset))

    def _inverse_link(self) -> Callable[[Array], Array]:
        return FAMILIES[self.family].mean

    def _title(self) -> str:
        return f"{self.family.capitalize()} regression, {FAMILIES[self.family].link} link"

    def _notes(self) -> list[str]:
        return [f"deviance {self.deviance:.2f}", *super()._notes()]


def glm(
    X: ArrayLike,
    y: ArrayLike,
    *,
    family: str,
    link: str | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    freq_weights: ArrayLike | None = None,
    aliased: str = "fail",
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 100,
    check: bool = True,
) -> GLMFit:
    """Fit link(E y) = β₀ + xᵀβ + offset by maximum likelihood, with covariance (XᵀWX)⁻¹.

    Every estimate is differentiable in `X`, `y`, `offset` and both kinds of weight.

    Args:
        X: The regressors, `(n, p)`, or `(n,)` for one.
        y: The response, `(n,)`: between 0 and 1 for the binomial family, and 0 or more for the
            Poisson family.
        family: `"binomial"` or `"poisson"`.
        link: The family's canonical link, `"logit"` or `"log"`, which is the default.
        offset: A known part of the linear predictor, `(n,)`, such as a log exposure.
        intercept: Whether to add an intercept, as the first parameter.
        weights: Precisions, `(n,)`. For the binomial family, the trials behind each proportion.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        aliased: What to do with a column that is a combination of earlier ones: `"fail"`, or
            `"drop"` it as R does.
        optimizer: An optax optimizer to use in place of Fisher scoring, which under a canonical
            link is Newton's method.
        max_steps: The most evaluations of the likelihood.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT`, `NOT_CONVERGED`, or
            `SEPARATED` if the likelihood has no maximum.

    >>> import jstat
    >>> fit = jstat.glm([0, 1], [0.3, 0.8], weights=[10, 10], family="binomial")
    >>> print(fit.params.round(4), fit.stderr.round(4))
    [-0.8473  2.2336] [0.6901 1.0494]
    """
    check_choice("family", family, FAMILIES)
    check_choice("link", link, (None, FAMILIES[family].link))
    check_solver(optimizer, max_steps)
    data = Data.of(
        X,
        y,
        intercept=intercept,
        aliased=aliased,
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
    )
    return deliver(_glm(data, max_steps, family, optimizer), check)


class _Constants(NamedTuple):
    units: Units
    total: Array
    aliased: Array
    theta: Array
    root: Array


@compiled(static_argnums=(2, 3))
def _glm(data: Data, max_steps: Array, name: str, optimizer: Any) -> GLMFit:
    solve = functools.partial(_solve, FAMILIES[name], optimizer)
    formula = functools.partial(_formula, FAMILIES[name])
    diagnosis, estimates, constants = estimate(solve, formula, data, max_steps)
    return GLMFit(
        diagnosis=diagnosis,
        family=name,
        has_offset=data.offset is not None,
        **data.shape_fields(constants.aliased),
        **estimates,
    )


def _solve(family: Family, optimizer: Any, data: Data, max_steps: Array) -> Solved:
    (design, total), rows = data.design(), Rows.of(data, family)
    checks = data.value_checks(design) | {family.out_of_range: ~jnp.all(family.allows(rows.y))}
    init, aliased = start(family, design, rows)
    checks |= data.rank_checks(aliased)
    if data.drop_aliased:
        design = design.without(aliased)
    problem = scoring.problem(family, design, rows, aliased)
    end = minimize(problem, init, optimizer=optimizer, max_steps=max_steps, run=diagnose(checks).ok)
    checks |= end.checks(family.separated, _UNFINISHED)
    constants = _Constants(design.units, total, aliased, end.x, end.point.root)
    return Solved(diagnose(checks), _estimates(family, data, design, constants), constants)


def _estimates(
    family: Family, data: Data, design: Design, constants: _Constants
) -> dict[str, Array]:
    units, total, aliased, theta, root = constants

    def sums(Z: Array, weights: Array, rows: Rows, precisions: Array | None) -> dict[str, Array]:
        eta, counts = rows.predictor(theta @ Z, weights), weights * total
        # Beyond this limit a mean or its complement may underflow, and the loss is linear in η.
        limit = math.log(jnp.finfo(eta.dtype).max) / 2
        near = jnp.clip(eta, -limit, limit if family.bounded else None)
        beyond = counts @ (family.residual(rows.y, near) * (near - eta))
        deviance = counts @ family.deviance(rows.y, near) + 2 * beyond
        if precisions is not None:
            precisions = jnp.where(precisions == 0, 1, precisions)
            counts /= precisions
        loglik = counts @ family.loglik(rows.y, near, precisions) - beyond
        return {"loglik": loglik, "deviance": deviance}

    table = coefficient_table(units, units.restore(theta), root, lax.rsqrt(total), aliased)
    return table | design.sum(sums, Rows.of(data, family), data.weights)


def _formula(family: Family, data: Data, constants: _Constants) -> dict[str, Array]:
    units, total, _, theta, root = constants
    weights, rows = data.row_weights() / total, Rows.of(data, family)
    gradient = functools.partial(scoring.gradient, family)
    theta = implicit(gradient, theta, root, Design.in_units(data.X, weights, units), rows)
    Z = units.standardize(data.X, weights)
    information = gram(root.T @ Z, weights * family.variance(rows.predictor(theta @ Z, weights)))
    moving = constants._replace(theta=theta, root=with_derivatives(root, information))
    return _estimates(family, data, Design(data.X, weights, units, Z), moving)
