"""The multilayer perceptron."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import check_choice, check_count
from jstat.core.program import Program, trace
from jstat.core.record import static
from jstat.core.status import Fault
from jstat.neural.network import Layer, Layers, Network, Shapes
from jstat.neural.scaling import Scaling
from jstat.optim.training import Cost

_ACTIVATIONS: dict[str, Any] = {
    "tanh": jnp.tanh,
    "logistic": jax.lax.logistic,
    "relu": lambda x: jnp.where(x <= 0, 0, x),
    "gaussian": lambda x: jnp.exp(-x * x),
    "identity": lambda x: x,
}


class FeedForward(Network):
    """Layers z ↦ σ(zW + b), of which the last has no σ.

    Its `params` are a list with a pair (W, b) for each layer, of shapes `(inputs, units)` and
    `(units,)`, as in scikit-learn. `network(params, X)` is the forward map.

    Attributes:
        sizes: The number of units in each hidden layer, or in the only one. `()` is linear.
        activation: σ: "tanh", "logistic", "relu", "gaussian" for exp(−x²), "identity", or a
            function of one number. Fits are differentiable in any array that it closes over.

    >>> from jstat import neural
    >>> params = [([[1, -2]], [0, 0.5]), ([1, 0.5], 0.25)]
    >>> print(neural.FeedForward(2)(params, [0.5]).round(6))
    [0.481059]
    """

    sizes: Any = static(default=32)
    activation: Any = static(default="tanh")
    _program: Program | None = None

    def suited_to(self, X: Array) -> Network:
        sizes = tuple(self.sizes) if np.ndim(self.sizes) else (self.sizes,)
        for size in sizes:
            check_count("each of sizes", size)
        sizes = tuple(map(int, sizes))
        if self._program is not None:
            return self
        if not callable(self.activation):
            check_choice("activation", self.activation, _ACTIVATIONS)
            return FeedForward(sizes, self.activation)
        program = trace(self.activation, jax.ShapeDtypeStruct((), X.dtype))
        if getattr(program.code.output, "shape", None) != ():
            raise ValueError(f"activation must give one number, not {program.code.output}.")
        return FeedForward(sizes, "custom", program)

    def describe(self) -> str:
        sizes = " + ".join(map(str, self.sizes))
        return f"{sizes} {self.activation} units" if sizes else "linear"

    def shapes(self, inputs: int, outputs: tuple[int, ...]) -> Shapes:
        widths = (inputs, *self.sizes)
        hidden: Shapes = [((a, b), (b,)) for a, b in itertools.pairwise(widths)]
        return [*hidden, ((widths[-1], *outputs), outputs)]

    def roles(self) -> list[tuple[str, str]]:
        return [("weight", "shift")] * len(self.sizes) + [("weight", "offset")]

    def start(
        self, key: Any, cost: Cost, shapes: Shapes, inputs: Scaling
    ) -> tuple[Layers, dict[Fault, Array]]:
        """Each unit's input gets a variance of about 1, and the outputs are small."""
        sizes = [math.prod(shape) for pair in shapes for shape in pair]
        # Draws in float32 give both dtypes the same start.
        draws = jax.random.uniform(key, (sum(sizes),), jnp.float32, -1, 1)
        parts = iter(jnp.split(draws.astype(cost.shares.dtype), np.cumsum(sizes)[:-1]))
        *hidden, (weights, offset) = (
            (next(parts).reshape(w) * math.sqrt(3 / w[0]), next(parts).reshape(b))
            for w, b in shapes
        )
        return [*hidden, (weights / 4, 0 * offset)], {}

    def hidden(self, layers: Layers, X: Array) -> Array:
        for weights, shifts in layers:
            X = self._activate(X @ weights + shifts)
        return X

    def absorb(self, first: Layer, inputs: Scaling) -> Layer:
        weights, shifts = first
        return (weights.T * inputs.rate).T, shifts + inputs.inverse().center @ weights

    def _activate(self, x: Array) -> Array:
        if self._program is None:
            return _ACTIVATIONS[self.activation](x)
        traced: Any = self._program.code.jaxpr.invars[-1].aval
        return jax.vmap(jax.vmap(self._program))(x.astype(traced.dtype)).astype(x.dtype)
