"""The data of a regression, and the checks that every regression makes."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.inputs import as_floats, check_choice, check_per_row
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.inference.faults import non_finite, weight_checks
from jstat.inference.sandwich import Sandwich, errors_of
from jstat.linalg.basis import Frame
from jstat.linalg.design import Design
from jstat.linalg.joint import Joint
from jstat.regression.noise import as_sigma

_NO_ROWS = Fault(Status.INVALID_INPUT, "Every row has weight 0. Give some rows a positive weight.")
_TOO_FEW_ROWS = Fault(
    Status.RANK_DEFICIENT,
    "There are fewer rows than coefficients, counting freq_weights and the intercept. "
    "Get more rows or remove columns.",
)
_ALIASED = Fault(
    Status.RANK_DEFICIENT,
    "column {index} of X is constant or a linear combination of earlier columns, to within "
    'rounding. Remove it, or pass aliased="drop". If X has its own column of ones, pass '
    "intercept=False.",
)


class Data(Record):
    """The arrays of a regression, in one dtype, and the options that say how to read them."""

    X: Array
    y: Array
    precisions: Array | None
    freq_weights: Array | None
    offset: Array | None
    sigma: Array | None
    sandwich: Sandwich | None
    intercept: bool = static()
    drop_aliased: bool = static()

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        *,
        intercept: bool,
        aliased: str,
        cov: str | None = None,
        clusters: Any = None,
        lags: int | None = None,
        sigma: Any = None,
        **vectors: Any,
    ) -> Self:
        """Convert the user's arguments and check their shapes. A vector X is one column."""
        check_choice("intercept", intercept, (True, False))
        check_choice("aliased", aliased, ("fail", "drop"))
        if X is None or y is None:
            raise ValueError(f"{'X' if X is None else 'y'} must be an array, not None.")
        X, *arrays = as_floats(X=X, y=y, **vectors)
        X = as_matrix(X)
        if len(X) == 0:
            raise ValueError("X has no rows. Give at least one observation.")
        if X.shape[1] == 0 and not intercept:
            raise ValueError("X has no columns. Give at least one, or fit an intercept.")
        per_row: dict[str, Any] = dict.fromkeys(("y", "weights", "freq_weights", "offset"))
        per_row |= zip(["y", *vectors], arrays, strict=True)
        if per_row["y"].ndim == 2 and per_row["y"].shape[1] > 1:
            raise ValueError(
                f"y must be a vector, but has shape {per_row['y'].shape}. For several responses, "
                "use jax.vmap or regression.multi_output. For counts of successes and failures, "
                "pass the proportions as y and the trials as weights."
            )
        check_per_row(len(X), per_row)
        sandwich = Sandwich.of(cov, clusters, lags, len(X))
        return cls(
            X,
            precisions=per_row.pop("weights"),
            **per_row,
            sigma=as_sigma(sigma, X.dtype, sandwich),
            sandwich=sandwich,
            intercept=bool(intercept),
            drop_aliased=aliased == "drop",
        )

    @property
    def weights(self) -> Array | None:
        """The precisions, with 1 in place of any junk in a row that `freq_weights` leaves out."""
        if self.precisions is None or self.freq_weights is None:
            return self.precisions
        ordinary = (self.precisions >= 0) & (self.precisions < jnp.inf)
        return jnp.where(ordinary | (self.freq_weights != 0), self.precisions, 1)

    def frequencies(self) -> Array:
        """How often each row counts. As in R, a row of precision zero does not."""
        counts = jnp.ones_like(self.y) if self.freq_weights is None else self.freq_weights
        return counts if self.weights is None else jnp.where(self.weights == 0, 0, counts)

    def nobs(self) -> Array:
        if not self.weighted:
            return jnp.array(len(self.y), self.y.dtype)  # one constant for a whole batch
        return jnp.sum(self.frequencies())

    def row_weights(self) -> Array:
        """The product of both kinds of weight."""
        given = (w for w in (self.weights, self.freq_weights) if w is not None)
        return math.prod(given, start=jnp.ones_like(self.y))

    def shares(self) -> tuple[Array, Array]:
        """The row weights over their sum, and that sum."""
        weights = self.row_weights()
        total = jnp.sum(weights) if self.weighted else self.nobs()
        return weights / total, total

    @property
    def weighted(self) -> bool:
        return self.weights is not None or self.freq_weights is not None

    @property
    def layout(self) -> dict[str, bool]:
        """The options of a `Design` or a `Basis` on these rows."""
        return {"intercept": self.intercept, "has_absent_rows": self.weighted}

    def frame(self, Y: Array | None = None) -> Frame:
        """The factorization of the columns with the response, or with several, `Y`, beside them."""
        Y = self.y[:, None] if Y is None else Y
        return Joint.frame(self.X, Y, self.shares()[0], **self.layout)

    def design(self) -> tuple[Design, Array]:
        """The design, and the total by which its weights were divided."""
        shares, total = self.shares()
        return Design.of(self.X, shares, **self.layout), total

    def variance(self, values: Array, weights: Array) -> Array:
        """The weighted mean square of `values`, `(..., n)`, about the intercept if there is one."""
        if self.intercept:
            values -= (values @ weights / jnp.sum(weights))[..., None]
        return values**2 @ weights

    def distinct_rows(self) -> Array:
        """The rows that count toward a rank."""
        return jnp.minimum(self.nobs(), jnp.sum(self.row_weights() != 0))

    def value_checks(
        self, design: Design | Frame | Joint, response: dict[Fault, Array] | None = None
    ) -> dict[Fault, Array]:
        """The faults that show before anything is solved. `response` comes before that of y."""
        checks = weight_checks(weights=self.weights, freq_weights=self.freq_weights)
        present = self.row_weights() != 0
        checks[_NO_ROWS] = ~jnp.any(present)
        checks[non_finite("column {index} of X")] = jnp.isnan(design.units.scale)
        checks |= response or {}
        for name, values in (("y", self.y), ("offset", self.offset)):
            if values is not None:
                checks[non_finite(name)] = jnp.any(present & ~jnp.isfinite(values))
        return checks

    def meat(
        self,
        root: Array,
        vectors: Array,
        slopes: Array,
        *,
        total: Array,
        exact: Array,
        rank: Any,
        hat: Callable[[], Array] | None = None,
    ) -> tuple[Array, dict[Fault, Array]]:
        """`Sandwich.meat` for a weighted mean of losses, each a function of one linear predictor.

        Args:
            root: T with T Tᵀ the inverse Hessian of that mean.
            vectors: The gradient of each row's predictor, in the basis T, `(k, n)`.
            slopes: The derivative of each row's loss in its predictor, at precision 1.
            total: What the weights were divided by.
            exact: Whether the residuals are all rounding error, whose pattern means nothing.
            rank: The number of estimated parameters.
            hat: Gives the leverages per unit of weight, if they are not the `vectors`' squares.
        """
        assert self.sandwich is not None
        share = (1 if self.weights is None else self.weights) / total

        def leverage() -> Array:
            return share * (jnp.sum(vectors**2, axis=0) if hat is None else hat())

        scores = vectors * (share * jnp.where(exact, 0, slopes))
        return self.sandwich.meat(root, scores, self.frequencies(), leverage, rank)

    def rank_checks(self, aliased: Array) -> dict[Fault, Array]:
        """The faults that the factorization reveals."""
        if self.drop_aliased:
            return {_TOO_FEW_ROWS: self.df_resid(aliased) < 0}
        return {
            _TOO_FEW_ROWS: self.distinct_rows() < len(aliased),
            _ALIASED: aliased[int(self.intercept) :],
        }

    def df_resid(self, aliased: Array) -> Array:
        dropped = jnp.sum(aliased).astype(self.y.dtype) if self.drop_aliased else 0
        return self.nobs() - len(aliased) + dropped

    def shape_fields(self, aliased: Array) -> dict[str, Any]:
        """The fields of a fit that count its rows and columns."""
        return {
            "nobs": self.nobs(),
            "df_resid": self.df_resid(aliased),
            "aliased": aliased,
            "errors": errors_of(self.sandwich, self.frequencies()),
            "has_intercept": self.intercept,
        }


def as_matrix(X: Array, name: str = "X") -> Array:
    """X as a matrix with one row for each observation."""
    if jnp.ndim(X) not in (1, 2):
        raise ValueError(
            f"{name} must have shape (n, p) or (n,), but has shape {jnp.shape(X)}. "
            "To fit a batch of data sets, use jax.vmap."
        )
    return X[:, None] if X.ndim == 1 else X
