"""Turning what users pass into arrays, and the checks that need no values."""

import functools
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_ALIGNMENT = 64
_LARGE_BYTES = 2**20


def as_numeric(name: str, value: Any, *, real: bool = True) -> Any:
    """`value` as an array that the caller cannot change. Missing entries become NaN.

    Complex numbers are refused unless `real` is False.
    """
    value = value if isinstance(value, jax.Array) else _from_host(name, value)
    return owned(value if not real and jnp.iscomplexobj(value) else _as_real(name, value))


def owned(array: Any) -> Any:
    """`array`, or a copy if it is mutable. JAX may read it in place after the call returns."""
    return array if isinstance(array, jax.Array) else _cast(np.asarray(array), array.dtype)


def as_floats(**named: Any) -> list[Any]:
    """The arguments as arrays of one floating dtype, in order. `None` stays `None`.

    The dtype is the widest among the floating inputs, and at least float32. Integers and booleans
    follow the floats beside them.
    """
    arrays = [None if value is None else _as_real(name, value) for name, value in named.items()]
    dtype = float_dtype(*(array for array in arrays if array is not None))
    return [None if array is None else _cast(array, dtype) for array in arrays]


def as_options(**named: Any) -> list[Any]:
    """As `as_floats`, but a Python number takes the dtype of the arrays beside it."""
    arrays = {name: as_numeric(name, value) for name, value in named.items()}
    dtype = float_dtype(*(arrays[k] for k, v in named.items() if type(v) not in (int, float)))
    return [array.astype(dtype) for array in arrays.values()]


def as_numbers(dtype: Any, **named: Any) -> list[Any]:
    """Options that are single numbers, in the data's `dtype`, so that no new value recompiles."""
    numbers = {name: as_numeric(name, value) for name, value in named.items()}
    for name, number in numbers.items():
        if isinstance(named[name], bool):  # it reads as a switch, but would be taken as 1 or 0
            raise ValueError(f"{name} must be a number, not {named[name]}.")
        if number.ndim:
            raise ValueError(
                f"{name} must be one number, but has shape {number.shape}. Use jax.vmap for many."
            )
    return [number.astype(dtype) for number in numbers.values()]


def float_dtype(*values: Any) -> np.dtype:
    """The real dtype in which to compute on `values`. Python scalars follow the arrays."""
    strong = (v.dtype for v in values if hasattr(v, "dtype") and not getattr(v, "weak_type", False))
    return jax.dtypes.canonicalize_dtype(_widest_float(frozenset(strong)))


def as_params(name: str, params: Any, *beside: Any) -> Any:
    """A pytree of parameters with floating leaves of one dtype. A list of numbers is an array."""

    def listed(node: Any) -> bool:
        entries = jax.tree.leaves(node, is_leaf=lambda node: not isinstance(node, list))
        return isinstance(node, list) and all(map(jnp.isscalar, entries))

    dtype = float_dtype(*jax.tree.leaves(params), *beside)
    leaves, structure = jax.tree.flatten(params, is_leaf=listed)
    leaves = [_cast(_as_real(name, leaf), dtype) for leaf in leaves]
    if not sum(leaf.size for leaf in leaves):
        raise ValueError(f"{name} is empty. Give at least one parameter.")
    return jax.tree.unflatten(structure, leaves)


def as_rows(data: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arrays for any estimator, which must have the same number of rows."""
    arrays = tuple(as_numeric(f"data[{i}]", array, real=False) for i, array in enumerate(data))
    shapes = [array.shape for array in arrays]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(
            f"data must be arrays with a row for each observation, but has the shapes {shapes}. "
            "Candidates and other options are keywords."
        )
    return arrays


def check_per_row(rows: int, vectors: Mapping[str, Array | None]) -> None:
    """Raise unless each given vector has one entry for each of `rows` rows."""
    for name, vector in vectors.items():
        if vector is not None and vector.shape != (rows,):
            raise ValueError(
                f"{name} must have one value for each row, so shape ({rows},), "
                f"but has shape {vector.shape}."
            )


def check_vector(name: str, x: Array, freq_weights: Array | None = None) -> None:
    """Raise unless `x` is a vector with at least one entry, and any weights match it."""
    if x.ndim != 1 or not x.size:
        raise ValueError(
            f"{name} must be a vector with at least one entry, but has shape {x.shape}. "
            "Use jax.vmap for a batch."
        )
    check_per_row(len(x), {"freq_weights": freq_weights})


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise unless `value` is one of `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any) -> None:
    """Raise unless `value` is a positive integer."""
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")


def check_key(key: Any) -> None:
    """Raise unless `key` is one key, from which replicates can be drawn in any chunks."""
    try:
        jax.random.fold_in(key, 0)
    except (TypeError, ValueError) as error:
        raise ValueError(f"key must be one key, such as jax.random.key(0). {error}") from None
    if "rbg" in str(jax.random.key_impl(key)):
        raise ValueError("key must be a threefry key: an rbg key's draws change with the chunks.")


def check_level(level: Any, name: str = "level") -> None:
    """Raise if `level` is known not to be a confidence level, or the size of a test."""
    if not isinstance(level, jax.core.Tracer) and (np.ndim(level) or not 0 < level < 1):
        example = 0.95 if name == "level" else 0.05
        raise ValueError(
            f"{name} must be a number between 0 and 1, such as {example}, not {level!r}."
        )


def _as_real(name: str, value: Any) -> Any:
    if not isinstance(value, jax.Array):
        value = _from_host(name, value)
    if not _is_real(value.dtype):
        raise ValueError(f"{name} must hold real numbers, but has dtype {value.dtype}.")
    return value


def _from_host(name: str, value: Any) -> Any:
    if np.ma.isMaskedArray(value):
        return np.where(np.ma.getmaskarray(value), np.nan, value.data)
    try:
        array = np.asarray(value)
        if array.dtype != object:
            return array
        if hasattr(value, "to_numpy"):  # pandas, with mixed or nullable columns
            return value.to_numpy(dtype=float, na_value=np.nan)
        return array.astype(float)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


@functools.cache
def _is_real(dtype: np.dtype) -> bool:
    return any(jnp.issubdtype(dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool))


@functools.cache
def _widest_float(dtypes: frozenset[np.dtype]) -> type:
    bits = [jnp.finfo(dtype).bits for dtype in dtypes if jnp.issubdtype(dtype, jnp.inexact)]
    return np.float32 if bits and max(bits) <= 32 else np.float64


def _cast(array: Any, dtype: np.dtype) -> Any:
    if isinstance(array, jax.Array):
        return array if array.dtype == dtype and not array.weak_type else array.astype(dtype)
    if array.nbytes < _LARGE_BYTES:
        return array.astype(dtype)
    # JAX reads an aligned buffer in place. It copies any other, five times slower than NumPy does.
    size = array.size * dtype.itemsize
    buffer = np.empty(size + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    aligned = buffer[start : start + size].view(dtype).reshape(array.shape)
    np.copyto(aligned, array, casting="unsafe")
    return aligned
