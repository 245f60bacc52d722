"""The past of a series, as columns to regress on."""

import numbers

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.inputs import as_floats


def lags(x: ArrayLike, order: int, *, start: int | None = None) -> Array:
    """The rows (x(t − 1), …, x(t − order)), for t from `start` to n − 1.

    Args:
        x: A series, `(n,)`, or m of them, `(n, m)`.
        order: How many lags, which may be 0.
        start: The first t, by default `order`. The rows line up with `x[start:]`.

    Returns:
        A matrix, `(n − start, order · m)`, with all m columns of lag 1 first.

    >>> from jstat import bases
    >>> print(bases.lags([1, 2, 3, 4], 2))
    [[2. 1.]
     [3. 2.]]
    """
    (series,) = as_floats(x=x)
    if series is None or series.ndim not in (1, 2):
        raise ValueError("x must have shape (n,) or (n, m). Use jax.vmap for a batch.")
    n, start = len(series), order if start is None else start
    for name, value, least in (("order", order, 0), ("start", start, order)):
        if not isinstance(value, numbers.Integral) or not least <= value < n:
            raise ValueError(
                f"{name} must be an integer from {least} to {n - 1}, for a series of {n} values, "
                f"not {value!r}."
            )
    series = series.reshape(n, -1)
    columns = [series[start - lag : n - lag] for lag in range(1, order + 1)]
    return jnp.hstack([series[start:, :0], *columns])
