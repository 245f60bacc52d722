"""The function Σ aᵢ k(xᵢ, x) + trend that fits some rows: its values, faults and derivatives."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.inputs import as_numbers, as_numeric, check_choice
from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.inference.faults import semidefinite_checks
from jstat.kernels import NON_FINITE, Custom, Kernel, as_kernel
from jstat.linalg.basis import Frame
from jstat.linalg.cholesky import plain_inverse_root
from jstat.linalg.design import Units, substituted
from jstat.regression.data import Data
from jstat.regression.kernel.system import System, factorize

_BAD_VARIANCE = Fault(Status.INVALID_INPUT, "prior_variance must be positive and finite.")
_ALIASED = Fault(
    Status.RANK_DEFICIENT,
    "column {index} of X is constant or a linear combination of earlier columns, so the data do "
    'not determine a linear trend. Remove it, or pass trend="constant".',
)


class Terms(Record):
    """A kernel regression. The kernel is multiplied by `variance`, and `name` is the noise's."""

    data: Data
    kernel: Kernel
    noise: Array
    variance: Array
    trend: str | None = static()
    name: str = static()

    @classmethod
    def of(
        cls, X: Any, y: Any, kernel: Any, trend: Any, freq_weights: Any, variance: Any, **noise: Any
    ) -> Self:
        """Convert the user's arguments. The noise comes under the name that the user knows."""
        check_choice("trend", trend, (None, "constant", "linear"))
        data = Data.of(X, y, intercept=True, aliased="fail", freq_weights=freq_weights)
        if not data.X.shape[1]:
            raise ValueError("X has no columns. Give at least one.")
        ((name, value),) = noise.items()
        value = as_numeric(name, value).astype(data.y.dtype)
        if value.shape not in ((), data.y.shape):
            raise ValueError(
                f"{name} must be one number, or one for each of the {len(data.y)} rows, but has "
                f"shape {value.shape}. Use jax.vmap for many."
            )
        (variance,) = as_numbers(data.y.dtype, prior_variance=variance)
        return cls(data, as_kernel(kernel, data.X), value, variance, trend, name)

    def rows(self) -> tuple[Array, Array, Array]:
        """X, y and the noises over `variance`, with harmless stand-ins in the absent rows."""
        X, y, weights = self.data.X, self.data.y, self.data.freq_weights
        noise = jnp.broadcast_to(self.noise / self.variance, y.shape)
        if weights is None:
            return X, y, noise
        X, y, noise = substituted(weights, X, y, noise)
        return X, y, jnp.where((weights == 0) & ~(noise > 0), 1, noise)


class Trend(NamedTuple):
    """The unpenalized part of the fit, in columns that are orthonormal on the data.

    Attributes:
        units: How the columns of X are standardized. A constant trend uses none of them.
        axes: What makes the standardized columns orthonormal.
    """

    units: Units
    axes: Array

    def columns(self, X: Array) -> Array:
        """Their values at the rows of X, `(n, k)`."""
        return self.units.standardize(X[:, : len(self.axes) - 1], X[:, 0]).T @ self.axes


def fit(terms: Terms) -> Solved:
    """The estimates, and as constants the system's factor and the `Trend`, if there is one."""
    return estimate(_solve, _formula, terms)


def _solve(terms: Terms) -> Solved:
    data, (X, y, noise), name = terms.data, terms.rows(), terms.name
    K, counts, trend = terms.kernel.matrix(X, X), data.frequencies(), None
    checks = data.value_checks(data.design()[0]) | terms.kernel.checks()
    checks[_BAD_VARIANCE] = ~((terms.variance > 0) & (terms.variance < jnp.inf))
    bad_noise = Fault(Status.INVALID_INPUT, f"{name} must be finite, and 0 or more.")
    checks[bad_noise] = ~jnp.all((noise >= 0) & (noise < jnp.inf))
    checks[NON_FINITE] = ~jnp.all(jnp.isfinite(K @ jnp.ones_like(y)))
    if isinstance(terms.kernel, Custom):
        checks |= semidefinite_checks("The kernel's matrix", K)
    if terms.trend is not None:
        columns = X if terms.trend == "linear" else X[:, :0]
        frame = Frame.of(columns, data.shares()[0], intercept=True)
        trend, checks[_ALIASED] = Trend(frame.units, frame.axes), frame.aliased[1:]
    system = System(K, noise, data.freq_weights, factorize(K, noise, data.freq_weights))
    fields, size = _estimates(terms, system, trend)

    # The fitted values lose as many digits as their terms have beside them.
    diagonal = jnp.diagonal(K)
    cancelled = eps(y, 0.6) * jnp.sum(jnp.abs(fields["dual_coef"] * diagonal)) / len(y) ** 0.5
    clear = jnp.diagonal(system.lower) ** 2 > eps(y, 2 / 3) * (counts * diagonal + noise)
    singular = Fault(
        Status.NOT_POSITIVE_DEFINITE,
        f"The kernel's matrix is singular to within rounding, and {name} is too small to make up "
        "for it. Raise that, remove rows that repeat others, shorten the kernel, or use float64.",
    )
    checks[singular] = ~(jnp.all(clear) & (cancelled <= size))
    return Solved(diagnose(checks), fields, (system.lower, trend))


def _formula(terms: Terms, constants: tuple[Array, Trend | None]) -> dict[str, Any]:
    (X, _, noise), (lower, trend) = terms.rows(), constants
    system = System(terms.kernel.matrix(X, X), noise, terms.data.freq_weights, lower)
    return _estimates(terms, system, trend)[0]


def _estimates(terms: Terms, system: System, trend: Trend | None) -> tuple[dict[str, Any], Array]:
    """The fields, and the size of the response."""
    (X, y, noise), counts = terms.rows(), terms.data.frequencies()
    df, size = terms.data.nobs(), jnp.max(jnp.where(counts == 0, 0, jnp.abs(y)))
    # Each further copy of a row adds the density of its noise alone.
    lone = (counts == 1) & (noise == 0)
    log_det = system.log_det() + (counts - 1) @ jnp.log(jnp.where(lone, 1, noise))
    if trend is None:
        dual, theta = system.solve(system.weigh(y[:, None]))[:, 0], None
    else:
        Z, level = trend.columns(X), lax.stop_gradient(counts @ y / df)
        solved = system.solve(system.weigh(jnp.column_stack([Z, y - level])))
        root = plain_inverse_root(Z.T @ solved[:, :-1])
        theta = root @ (solved[:, -1] @ Z @ root)
        dual, y = solved[:, -1] - solved[:, :-1] @ theta, y - level - Z @ theta
        theta = theta.at[0].add(level / trend.axes[0, 0])
        volumes = jnp.diagonal(root) * jnp.diagonal(trend.axes) * trend.units.scales
        df, log_det = df - len(root), log_det - 2 * jnp.sum(jnp.log(volumes))
    deviance = df * jnp.log(2 * math.pi * terms.variance) + log_det + y @ dual / terms.variance
    fields = {
        "dual_coef": dual,
        "rows": X,
        "kernel": terms.kernel,
        "theta": theta,
        "squared_norm": dual @ (system.K @ dual),
        "log_evidence": -deviance / 2,
        "noise_ratio": noise,
    }
    return fields, size
