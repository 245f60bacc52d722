"""What all networks share: layers of two arrays each, of which the last is affine."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numeric, float_dtype
from jstat.core.record import Record
from jstat.core.status import Fault
from jstat.neural.scaling import Scaling
from jstat.optim.training import Cost
from jstat.regression.data import as_matrix

Layer = tuple[Array, Array]
Layers = list[Layer]
Shapes = list[tuple[tuple[int, ...], tuple[int, ...]]]


class Network(Record):
    """The form of a network, without its weights."""

    def __call__(self, params: Any, X: ArrayLike) -> Array:
        """The outputs for the rows of X: `(n,)` if the last shift is a number, else `(n, m)`."""
        rows = as_matrix(*as_floats(X=X))
        rows = rows.astype(float_dtype(rows, *jax.tree.leaves(params)))
        network, outputs = self.suited_to(rows), np.shape(_pairs("params", params)[-1][1])
        layers = as_layers("params", params, network.shapes(rows.shape[1], outputs), rows.dtype)
        return _forward(network, layers, rows)

    def suited_to(self, X: Array) -> "Network":
        """This network as a pytree of arrays in X's dtype. It raises if it does not fit X."""
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def shapes(self, inputs: int, outputs: tuple[int, ...]) -> Shapes:
        raise NotImplementedError

    def roles(self) -> list[tuple[str, str]]:
        """Whether each array is a "weight", a "shift", the last "offset" or a bump's "shape"."""
        raise NotImplementedError

    def is_random(self) -> bool:
        """Whether `start` needs a key."""
        return True

    def start(
        self, key: Any, cost: Cost, shapes: Shapes, inputs: Scaling
    ) -> tuple[Layers, dict[Fault, Array]]:
        """Weights for the standardized rows of `cost`, and what may have gone wrong."""
        raise NotImplementedError

    def hidden(self, layers: Layers, X: Array) -> Array:
        """The last hidden layer's values, from all the layers but the affine one."""
        raise NotImplementedError

    def absorb(self, first: Layer, inputs: Scaling) -> Layer:
        """The first layer for x that does what `first` does for `inputs.apply(x)`."""
        raise NotImplementedError

    def forward(self, layers: Layers, X: Array) -> Array:
        weights, offset = layers[-1]
        return self.hidden(layers[:-1], X) @ weights + offset

    def rescaled(self, layers: Layers, inputs: Scaling, outputs: Scaling) -> Layers:
        """The layers of x ↦ `outputs.undo(forward(layers, inputs.apply(x)))`."""
        *hidden, (weights, offset) = self.absorb(layers[0], inputs), *layers[1:]
        return [*hidden, (weights * outputs.spread, outputs.undo(offset))]

    def by_role(self, value: Callable[[str], Any]) -> list[tuple[Any, Any]]:
        return [(value(first), value(second)) for first, second in self.roles()]


def as_layers(name: str, given: Any, shapes: Shapes, dtype: Any, *, fill: bool = False) -> Layers:
    """A user's layers as arrays. Axes of length 1 are optional. With `fill`, a number will do."""
    layers = [[as_numeric(name, v).astype(dtype) for v in pair] for pair in _pairs(name, given)]
    found = [tuple(v.shape for v in pair) for pair in layers]
    error = ValueError(f"{name} must have the shapes {shapes}, but has {found}.")

    def shaped(v: Any, shape: tuple[int, ...]) -> Array:
        if fill and not v.ndim:
            return jnp.broadcast_to(v, shape)
        if [size for size in v.shape if size != 1] != [size for size in shape if size != 1]:
            raise error
        return v.reshape(shape)

    if len(layers) != len(shapes):
        raise error
    return [(shaped(a, s), shaped(b, t)) for (a, b), (s, t) in zip(layers, shapes, strict=True)]


def _pairs(name: str, given: Any) -> Any:
    listed = isinstance(given, list | tuple) and len(given) > 0
    if not listed or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in given):
        raise ValueError(f"{name} must be a list with a pair of arrays for each layer.")
    return given


@compiled()
def _forward(network: Network, layers: Layers, X: Array) -> Array:
    return network.forward(layers, X)
