"""The user's mean function, as it is traced for a fit and kept for predictions."""

import pickle
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jstat.core.inputs import as_numeric
from jstat.core.program import Program, trace

Mean = Callable[[Any, Any], Any]


def input_arrays(x: Any) -> dict[str, Any]:
    """The arrays in `x`, by the names that an error should give them."""
    return {f"x[{i}]": v for i, v in enumerate(x)} if isinstance(x, tuple) else {"x": x}


def as_inputs(x: Any, dtype: Any = None) -> Any:
    """`x` as an array or a tuple of arrays, with the same rows, and if it is given, in `dtype`.

    Within a tuple, integers and booleans stay as they are, so that they can index.
    """
    if isinstance(x, tuple) and x and all(np.isscalar(v) for v in x):
        x = list(x)
    arrays = [as_numeric(name, v) for name, v in input_arrays(x).items()]
    if len({v.shape[:1] for v in arrays}) != 1 or not all(v.ndim and len(v) for v in arrays):
        shapes = ", ".join(str(v.shape) for v in arrays)
        raise ValueError(
            "x must be an array with a row for each observation, or a tuple of such arrays, but "
            f"has shape {shapes}."
        )
    if dtype is not None:
        kept = [isinstance(x, tuple) and v.dtype.kind in "biu" for v in arrays]
        arrays = [
            v if keep or v.dtype == dtype else v.astype(dtype)
            for v, keep in zip(arrays, kept, strict=True)
        ]
    return tuple(arrays) if isinstance(x, tuple) else arrays[0]


def trace_mean(f: Mean, params: Any, x: Any) -> Program:
    """Trace `f` into a program that returns a tuple with the mean of each row."""
    if not callable(f):
        raise ValueError(f"f must be a function f(params, x), not {f!r}.")
    rows, dtype = len(jax.tree.leaves(x)[0]), jax.tree.leaves(params)[0].dtype

    def mean(params: Any, x: Any) -> tuple[Any]:
        values = as_numeric("the value of f", f(params, x))
        if values.shape not in ((), (rows,)):
            raise ValueError(
                f"f must return one value for each row, so shape ({rows},), not {values.shape}."
            )
        return (jnp.broadcast_to(values, rows).astype(dtype),)

    try:
        return trace(mean, params, x)
    except jax.errors.TracerArrayConversionError as error:
        raise ValueError("f must compute with jax.numpy, not with NumPy.") from error


class Model:
    """What a fit keeps of `f`. It is part of the fit's structure, so it holds no estimate.

    A traced program serves one shape of x only, so a prediction traces `f` anew. The program of
    the fit is kept to prove that `f` has not changed since, and to let fits with like functions
    share compiled code. A pickle keeps `f` if it can, which rules out lambdas and closures. An
    `f` that closes over a traced value is never kept, since the fit may outlive the trace.
    """

    def __init__(self, f: Mean | None, shapes: tuple[Any, Any], program: Program | None) -> None:
        self._f, self._shapes, self._program = f, shapes, program

    @classmethod
    def of(cls, f: Mean, params: Any, x: Any, program: Program) -> "Model":
        shapes = jax.tree.map(lambda v: jax.ShapeDtypeStruct(v.shape, v.dtype), (params, x))
        traced = any(isinstance(v, jax.core.Tracer) for v in program.constants)
        return cls(None, shapes, None) if traced else cls(f, shapes, program)

    def at(self, x: Any, f: Mean | None) -> tuple[Program, Any]:
        """The program for new inputs, by `f` or else by the fit's function, and those inputs."""
        params, old = self._shapes
        x = as_inputs(x, jax.tree.leaves(params)[0].dtype)
        expected, found = (jax.tree.map(lambda v: str(v.shape[1:]), each) for each in (old, x))
        if found != expected:
            raise ValueError(f"A row of x must have shape {expected}, as in the fit, not {found}.")
        return trace_mean(self._unchanged() if f is None else f, params, x), x

    def _unchanged(self) -> Mean:
        if self._f is None:
            raise ValueError(
                "f could not be pickled with this fit, or it reads a value that is traced by jit, "
                "vmap or grad. Pass it again, as f=."
            )
        now = Model.of(self._f, *self._shapes, trace_mean(self._f, *self._shapes))
        if self._program is not None and now != self:
            raise ValueError(
                "f reads a variable that has changed since the fit. Pass the function to predict "
                "with, as f=."
            )
        return self._f

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return False
        ours, theirs = self._program, other._program
        if ours is None or theirs is None:
            return ours is theirs and self._f is other._f and self._shapes == other._shapes
        return ours.code == theirs.code and all(map(_same, ours.constants, theirs.constants))

    def __hash__(self) -> int:
        return hash(None if self._program is None else self._program.code)

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickle.dumps(self._f)
        except (pickle.PicklingError, AttributeError, TypeError):
            return Model, (None, self._shapes, None)
        return Model, (self._f, self._shapes, None)

    def __repr__(self) -> str:
        return f"Model({self._f!r})"


def _same(a: Any, b: Any) -> bool:
    return a is b or np.asarray(a).tobytes() == np.asarray(b).tobytes()
