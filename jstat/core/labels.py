"""Group labels, as codes that count from zero."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.inputs import as_numeric, check_per_row

MISSING = -1


def as_labels(name: str, labels: Any, rows: int | None = None) -> Any:
    """`labels` as numbers, with one for each of `rows` rows if that is given."""
    try:
        labels = as_numeric(name, labels)
    except ValueError as error:
        raise ValueError(f"{error} Use integer codes, as from pandas.factorize.") from None
    if rows is not None:
        check_per_row(rows, {name: labels})
    return labels


def encode(labels: Any) -> tuple[Any, int | None]:
    """Codes below the number of rows, in the labels' order, and their number if that is known.

    A NaN becomes `MISSING`. Concrete labels are read on the host, where large ones are still whole.
    """
    if isinstance(labels, jax.core.Tracer):
        return _encode_traced(lax.stop_gradient(labels)), None
    labels = np.asarray(labels)
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < len(labels):
        used = np.bincount(labels) > 0  # far quicker than sorting
        codes = labels if used.all() else (np.cumsum(used) - 1)[labels]
        return codes.astype(np.int32), int(used.sum())
    values, codes = np.unique(labels, return_inverse=True)
    codes = np.where(labels == labels, codes, MISSING).astype(np.int32)
    return codes, max(int(np.sum(values == values)), 1)


def group_sums(values: Array, codes: Array, count: int) -> Array:
    """The sum of the `values`, `(n,)`, that have each of the codes from 0 to `count` − 1."""
    # One running sum for each group would cost float32 several digits, and jam a GPU's atomics.
    n = len(values)
    lanes = 2 ** int(math.log2(max(min(math.isqrt(n), n // (16 * count)), 1)))
    slots = codes * lanes + (jnp.arange(n, dtype=codes.dtype) & (lanes - 1))
    return jax.ops.segment_sum(values, slots, count * lanes).reshape(count, lanes).sum(axis=1)


def _encode_traced(labels: Array) -> Array:
    def rank(labels: Array) -> Array:
        return jnp.unique(labels, size=len(labels), return_inverse=True)[1].astype(jnp.int32)

    codes = jnp.clip(labels.astype(jnp.int32), 0, len(labels) - 1)
    known = labels == labels
    codes = replace_if(jnp.any(known & (codes != labels)), codes, rank, labels)
    return jnp.where(known, codes, MISSING)
