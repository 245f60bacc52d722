"""Running a nonlinear autoregression on its own outputs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, check_count
from jstat.core.program import Program, trace


def simulate(
    predict: Callable[[Array], Any],
    past: ArrayLike,
    steps: int,
    *,
    inputs: ArrayLike | None = None,
    noise: ArrayLike | None = None,
) -> Array:
    """Run y(t) = F(y(t − 1), …, y(t − k), inputs(t)) + noise(t), feeding back its own outputs.

    A run may grow without bound, however well F predicts one step ahead. That is no failure: it
    overflows, as a NaN spreads, from that step on. It is differentiable in the arrays, and in any
    that `predict` closes over.

    Args:
        predict: F, on a matrix of such rows, ordered as by `bases.lags`, like a fit's `predict`.
        past: The k values before the run, oldest first: `(k,)`, or `(k, m)` for m series.
        steps: How many values to make.
        inputs: The other regressors at each step, such as lags of a control: `(steps, q)`.
        noise: What to add at each step, in the shape of the result.

    Returns:
        The values after `past`, `(steps,)` or `(steps, m)`.

    >>> from jstat import neural
    >>> print(neural.simulate(lambda rows: rows[:, 0] + rows[:, 1], [0, 1], 5))
    [1. 2. 3. 5. 8.]
    """
    check_count("steps", steps)
    start, others, shocks = as_floats(past=past, inputs=inputs, noise=noise)
    if start is None or start.ndim not in (1, 2) or not start.size:
        raise ValueError("past must have shape (k,) or (k, m), and at least one value.")
    shape = (steps, *start.shape[1:])
    others = jnp.zeros((steps, 0), start.dtype) if others is None else others
    if others.ndim not in (1, 2) or len(others) != steps:
        raise ValueError(f"inputs must have a row for each of {steps} steps, not {others.shape}.")
    if shocks is not None and shocks.shape != shape:
        raise ValueError(f"noise must have shape {shape}, but has shape {shocks.shape}.")
    others = others[:, None] if others.ndim == 1 else others
    program = trace(predict, jax.ShapeDtypeStruct((1, start.size + others.shape[1]), start.dtype))
    if getattr(program.code.output, "size", None) != start[0].size:
        raise ValueError(
            f"predict must map one row to one value for each series, not to {program.code.output}."
        )
    return _simulate(program, start, others, shocks)


@compiled()
def _simulate(predict: Program, past: Array, inputs: Array, noise: Array | None) -> Array:
    def step(window: Array, now: tuple[Array, Array | None]) -> tuple[Array, Array]:
        y = predict(jnp.append(window, now[0])[None]).reshape(past.shape[1:]).astype(past.dtype)
        y = y if now[1] is None else y + now[1]
        return jnp.concatenate([y[None], window[:-1]]), y

    return lax.scan(step, past[::-1], (inputs, noise))[1]
