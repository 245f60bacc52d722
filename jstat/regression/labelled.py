"""The data of a classifier: rows with class labels, and the checks that all classifiers make."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.inputs import as_floats, check_count, check_per_row
from jstat.core.labels import as_labels
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status
from jstat.inference.faults import non_finite, row_checks
from jstat.linalg.design import substituted
from jstat.regression.data import as_matrix

NO_CLASS = np.iinfo(np.int32).min
_LIMIT = 2**24  # float32 holds every integer below this

_NOT_WHOLE = Fault(
    Status.INVALID_INPUT,
    f"labels must be integers below {_LIMIT:,} in size. Use codes, as from pandas.factorize.",
)
_TOO_MANY = Fault(Status.INVALID_INPUT, "labels has more distinct values than `classes` says.")
_EMPTY = Fault(
    Status.DEGENERATE,
    "class {index} is empty, counting the classes from 0 in the order of their labels. Give it "
    "rows of positive weight, or if two or more have some, give their number as `classes`.",
)


class Labelled(Record):
    """Rows, each in one of `count` classes, which are numbered in the order of their labels."""

    X: Array
    labels: Array
    freq_weights: Array | None
    count: int = static()

    @classmethod
    def of(cls, X: Any, labels: Any, freq_weights: Any, classes: int | None) -> Self:
        """Convert the user's arguments and check their shapes. A vector X is one column."""
        X, freq_weights = as_floats(X=X, freq_weights=freq_weights)
        if X is None or not (X := as_matrix(X)).size:
            raise ValueError("X is empty. Give at least one row and one column.")
        check_per_row(len(X), {"freq_weights": freq_weights})
        labels = as_labels("labels", labels, len(X))
        if classes is None:
            classes = _count(labels, freq_weights)
        check_count("classes", classes)
        if classes < 2:
            raise ValueError(f"classes must be 2 or more, not {classes}.")
        return cls(X, labels.astype(X.dtype), freq_weights, int(classes))

    def counts(self) -> Array:
        """How often each row occurs, `(n,)`."""
        return jnp.ones_like(self.labels) if self.freq_weights is None else self.freq_weights

    def cleaned(self) -> Array:
        """X, with a present row in place of each absent one that holds junk."""
        return self.X if self.freq_weights is None else substituted(self.freq_weights, self.X)[0]

    def classes(self) -> Array:
        """The label of each class, `(K,)`. Labels that are all from 0 to K − 1 are its codes."""
        labels = jnp.where(self.counts() != 0, lax.stop_gradient(self.labels), jnp.nan)
        codes = jnp.arange(self.count, dtype=labels.dtype)

        def distinct(labels: Array) -> Array:
            def above(last: Array, _: None) -> tuple[Array, Array]:
                return (jnp.min(jnp.where(labels > last, labels, _LIMIT)),) * 2

            return lax.scan(above, codes[0] - _LIMIT, length=self.count)[1]

        other = jnp.any((labels < 0) | (labels >= self.count))
        return replace_if(other, codes, distinct, labels).astype(jnp.int32)

    def members(self, classes: Array) -> Array:
        """Which rows are in each of the `classes`, `(K, n)`. An absent row may be in none."""
        return self.labels == classes[:, None].astype(self.labels.dtype)

    def signs(self, classes: Array) -> Array:
        """+1 in each class and −1 outside, `(K, n)`. For two classes, the second's, `(1, n)`."""
        return 2 * self.members(classes)[int(self.count == 2) :].astype(self.X.dtype) - 1

    def codes(self, classes: Array) -> Array:
        """Each row's position among the `classes`, `(n,)`. It is 0 for a row that is in none."""
        positions = jnp.arange(self.count, dtype=jnp.int32)[:, None]
        return jnp.max(jnp.where(self.members(classes), positions, 0), axis=0)

    def sizes(self, classes: Array) -> Array:
        """How many rows each of the `classes` has, counting frequency weights, `(K,)`."""
        return jnp.sum(jnp.where(self.members(classes), self.counts(), 0), axis=1)

    def checks(self, classes: Array, spoiled: Array | None = None) -> dict[Fault, Array]:
        """The faults that show before anything is solved.

        `spoiled` says which columns of X are not finite, if that is known. It saves a pass.
        """
        finite = row_checks(self.freq_weights, X=self.X, labels=self.labels)
        if spoiled is not None:
            finite[non_finite("X")] = jnp.any(spoiled)
        present, members = self.counts() != 0, self.members(classes)
        whole = (self.labels == jnp.floor(self.labels)) & (jnp.abs(self.labels) < _LIMIT)
        return finite | {
            _NOT_WHOLE: jnp.any(present & ~whole),
            _TOO_MANY: jnp.any(present & ~jnp.any(members, axis=0)),
            _EMPTY: ~jnp.any(members & present, axis=1),
        }


def _count(labels: Any, freq_weights: Any) -> int:
    """The number of distinct labels. In an absent row, a negative one stands for none."""
    if isinstance(labels, jax.core.Tracer):
        raise ValueError(
            "labels are traced, as they are under jit, vmap and jstat.selection, so their number "
            "must be given, as classes."
        )
    labels = np.asarray(labels)
    if not isinstance(freq_weights, jax.core.Tracer | None):
        labels = labels[(labels >= 0) | (np.asarray(freq_weights) != 0)]
    distinct = np.unique(labels)
    if np.any(np.isfinite(distinct) & (distinct != np.floor(distinct * 1.0))):
        raise ValueError(_NOT_WHOLE.message)
    return max(int(np.isfinite(distinct).sum()), 2)
