"""The options of training, converted and checked."""

import numbers
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jstat.core.inputs import (
    as_numbers,
    as_numeric,
    check_choice,
    check_count,
    check_key,
    check_per_row,
)
from jstat.core.record import Record, static
from jstat.neural.feed_forward import FeedForward
from jstat.neural.network import Layers, Network, as_layers

_PENALIZED = {
    "offset": ("weight", "shift"),
    "shifts": ("weight",),
    "none": ("weight", "shift", "offset"),
}


class Plan(Record):
    """What to train, and how. `penalized` lists the roles that the penalties act on."""

    network: Network
    key: Array
    penalty: Array | None
    l1_penalty: Array | None
    held_out: Array | None
    init: Layers | None
    mask: Layers | None
    penalized: tuple[str, ...] = static()
    standardize: bool = static()
    epochs: int = static()
    batches: int = static()

    @classmethod
    def of(
        cls,
        X: Array,
        outputs: tuple[int, ...],
        key: Any,
        network: Any,
        penalty: Any,
        l1_penalty: Any,
        unpenalized: str,
        standardize: bool,
        epochs: int,
        batch_size: int | None,
        held_out: Any,
        init: Any,
        mask: Any,
    ) -> Self:
        if not isinstance(network, Network | None):
            raise ValueError(f"network must be a FeedForward or a RadialBasis, not {network!r}.")
        network = (network or FeedForward()).suited_to(X)
        check_choice("unpenalized", unpenalized, _PENALIZED)
        check_choice("standardize", standardize, (True, False))
        if not isinstance(epochs, numbers.Integral) or epochs < 0:
            raise ValueError(f"epochs must be an integer, 0 or more, not {epochs!r}.")
        batch_size = len(X) if batch_size is None else batch_size
        check_count("batch_size", batch_size)
        batches, shapes = -(-len(X) // int(batch_size)), network.shapes(X.shape[1], outputs)
        if held_out is not None:
            held_out = _as_held_out(held_out, X)
        draws = batches > 1 or (held_out is not None and not held_out.ndim)
        if key is None and not draws and (init is not None or not network.is_random()):
            key = jax.random.key(0)  # nothing is drawn from it
        check_key(key)
        return cls(
            network,
            key,
            None if penalty is None else as_numbers(X.dtype, penalty=penalty)[0],
            None if l1_penalty is None else as_numbers(X.dtype, l1_penalty=l1_penalty)[0],
            held_out,
            None if init is None else as_layers("init", init, shapes, X.dtype),
            None if mask is None else as_layers("mask", mask, shapes, X.dtype, fill=True),
            _PENALIZED[unpenalized],
            bool(standardize),
            int(epochs),
            batches,
        )


def _as_held_out(held_out: Any, X: Array) -> Array:
    rows = as_numeric("held_out", held_out)
    if not rows.ndim:
        return as_numbers(X.dtype, held_out=held_out)[0]
    check_per_row(len(X), {"held_out": rows})
    if rows.dtype != np.bool_:
        raise ValueError(f"held_out must be a fraction or booleans, but has dtype {rows.dtype}.")
    return rows
