"""The two forms in which the variables come: rows of data, or their covariance."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import as_floats, as_numbers, check_per_row
from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.inference.faults import semidefinite_checks, weight_checks
from jstat.regression.data import as_matrix

OUT_OF_RANGE = Fault(
    Status.INVALID_INPUT, "A variance is too large or too small for this dtype. Rescale the data."
)
_FEW_ROWS = Fault(Status.DEGENERATE, "A covariance needs more than one observation. Get more rows.")


class Covariance(Record):
    """A covariance matrix, to pass in place of the data. The means are taken as 0.

    Attributes:
        matrix: `(p, p)`, with divisor `nobs` − 1 if it comes from a sample.
        nobs: The size of that sample, which likelihoods and tests need.

    >>> import jstat
    >>> print(jstat.pca(jstat.multivariate.Covariance([[2, 1], [1, 2]]), 2).variances.round(6))
    [3. 1.]
    """

    matrix: Any
    nobs: Any = None

    @property
    def symmetric(self) -> Array:
        return self.matrix / 2 + self.matrix.T / 2

    def checks(self) -> dict[Fault, Array]:
        few = {} if self.nobs is None else {_FEW_ROWS: ~((self.nobs > 1) & (self.nobs < jnp.inf))}
        return semidefinite_checks("The covariance", self.matrix) | few


class Rows(Record):
    """Observations, `(n, p)`, and how often each occurs."""

    matrix: Array
    freq_weights: Array | None

    @property
    def nobs(self) -> Array:
        if self.freq_weights is None:
            return jnp.asarray(len(self.matrix), self.matrix.dtype)
        return jnp.sum(self.freq_weights)

    @property
    def shares(self) -> Array:
        """The weights over their sum."""
        ones = jnp.ones(len(self.matrix), self.matrix.dtype)
        return (ones if self.freq_weights is None else self.freq_weights) / self.nobs

    @property
    def layout(self) -> dict[str, bool]:
        """The options of a `Design` or a `Frame` on these rows."""
        return {"intercept": True, "has_absent_rows": self.freq_weights is not None}

    def checks(self) -> dict[Fault, Array]:
        return weight_checks(freq_weights=self.freq_weights) | {_FEW_ROWS: self.nobs <= 1}


Variables = Covariance | Rows


def one_set(X: Any, freq_weights: Any) -> Variables:
    """The arguments of an estimator for one set of variables."""
    if not isinstance(X, Covariance):
        X, freq_weights = as_floats(X=X, freq_weights=freq_weights)
        X = observations("X", X)
        check_per_row(len(X), {"freq_weights": freq_weights})
        return Rows(X, freq_weights)
    if freq_weights is not None:
        raise ValueError("freq_weights needs rows of data, and X is a Covariance.")
    (matrix,) = as_floats(matrix=X.matrix)
    if matrix.ndim != 2 or matrix.shape != matrix.shape[::-1] or not matrix.size:
        raise ValueError(f"A Covariance must be a square matrix, but has shape {matrix.shape}.")
    return Covariance(matrix, None if X.nobs is None else as_numbers(matrix.dtype, nobs=X.nobs)[0])


def two_sets(X: Any, Y: Any, freq_weights: Any) -> tuple[Variables, Variables]:
    """The arguments of an estimator for two sets, for `joined` to put side by side.

    Of a covariance, the second holds only the columns of Y.
    """
    if not isinstance(X, Covariance):
        X, Y, freq_weights = as_floats(X=X, Y=Y, freq_weights=freq_weights)
        X, Y = observations("X", X), observations("Y", Y)
        if len(X) != len(Y):
            raise ValueError(f"X and Y must have the same rows, but have {len(X)} and {len(Y)}.")
        check_per_row(len(X), {"freq_weights": freq_weights})
        return Rows(X, freq_weights), Rows(Y, None)
    whole = one_set(X, freq_weights)
    size = len(whole.matrix)
    if np.ndim(Y) or not np.issubdtype(type(Y), np.integer) or not 0 < Y < size:
        raise ValueError(
            "With a Covariance for X, Y must be the number of its last variables that form the "
            f"second set, from 1 to {size - 1}, not {Y!r}."
        )
    return Covariance(whole.matrix[:, :-Y], whole.nobs), Covariance(whole.matrix[:, -Y:])


def joined(first: Variables, second: Variables) -> Variables:
    """Both sets as one."""
    matrix = jnp.hstack([first.matrix, second.matrix])
    if isinstance(first, Rows):
        return Rows(matrix, first.freq_weights)
    return Covariance(matrix, first.nobs)


def sample_size(nobs: Array | None, purpose: str) -> Array:
    """`nobs`, which a `Covariance` may lack."""
    if nobs is None:
        raise ValueError(f"{purpose} needs the sample size. Pass Covariance(matrix, nobs).")
    return nobs


def heading(title: str, nobs: Array | None) -> str:
    """The first line of a summary."""
    return title if nobs is None else f"{title}: {nobs:,.10g} observations"


def observations(name: str, values: Array) -> Array:
    """`values` as a matrix with a row for each observation."""
    values = as_matrix(values, name)
    if not values.size:
        raise ValueError(f"{name} is empty: it has shape {values.shape}.")
    return values
