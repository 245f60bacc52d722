"""What is kept of a method's result on one data set."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat.core.derivatives import attach, guard
from jstat.core.inputs import float_dtype
from jstat.core.program import Program, trace
from jstat.core.record import Record, static
from jstat.core.result import Result
from jstat.core.status import Status
from jstat.core.tables import entry_names
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.wald import Estimates

_ENOUGH = 1000  # replicates, to judge their spread


class Outcomes(Record):
    """What one method gave on each of R replicates, for k flattened estimates.

    Attributes:
        status: `(R,)`.
        estimates: `(R, k)`, unless the method returned a test.
        stderr: `(R, k)`, if the method returned a fit.
        length: That of its intervals, `(R, k)`.
        covered: Whether they held the truth, `(R, k)`, if that was given.
        pvalue: `(R,)`, if the method returned a test, or `(R, t)` for a table of them.
        names: Those of the k estimates.
    """

    status: Array
    estimates: Array | None = None
    stderr: Array | None = None
    length: Array | None = None
    covered: Array | None = None
    pvalue: Array | None = None
    names: tuple[str, ...] = static(default=())

    @classmethod
    def bare(cls, name: str, result: Any) -> Self:
        """The status of one replicate, and its estimates or p-values. `name` gave the `result`."""
        tested = isinstance(result, HypothesisTest)
        if isinstance(result, Result) and (
            not (tested or hasattr(result, "params")) or result.status.ndim
        ):
            raise ValueError(
                f"{name} must return one fit, one test, or the estimates themselves, such as a "
                f"field of its {type(result).__name__}."
            )
        values = result.pvalue if tested else ravel_pytree(params_of(result))[0]
        if jnp.iscomplexobj(values) or not values.size:
            raise ValueError(f"{name} must return one or more real numbers.")
        values = values.astype(float_dtype(values))
        status = jnp.where(jnp.all(jnp.isfinite(values)), Status.OK.value, Status.NON_FINITE.value)
        if isinstance(result, Result):
            status = jnp.where(result.ok, status, result.status)
        status = status.astype(jnp.int32)
        return cls(status, pvalue=values) if tested else cls(status, values)

    @classmethod
    def of(cls, name: str, result: Any, truth: Array | None, level: float) -> Self:
        """`bare`, with names, and the errors and intervals of a fit. A penalized one has none."""
        bare = cls.bare(name, result)
        if bare.estimates is not None:
            bare = dataclasses.replace(bare, names=tuple(entry_names(params_of(result))))
        if not isinstance(result, Estimates):
            return bare
        lower, upper = ravel_pytree(result.conf_int(level))[0].reshape(-1, 2).T
        covered = None if truth is None else (lower <= truth) & (truth <= upper)
        stderr = ravel_pytree(result.stderr)[0]
        return dataclasses.replace(bare, stderr=stderr, length=upper - lower, covered=covered)

    @property
    def ok(self) -> Array:
        return self.status == Status.OK.value

    def agrees_with(self, other: Self, replicate: int | None = None) -> bool:
        """Whether these are the `other`, or one `replicate` of it, to within a fit's rounding."""
        if jax.tree.structure(self) != jax.tree.structure(other):  # type: ignore[operator]
            return False
        # Rounding may move the end of an interval past the truth, so `covered` is left out.
        fields = ("status", "estimates", "stderr", "length", "pvalue")
        pairs = jax.device_get([(getattr(self, name), getattr(other, name)) for name in fields])
        return all(_close(new, old, replicate) for new, old in pairs if old is not None)


def _close(new: np.ndarray, stored: np.ndarray, replicate: int | None) -> bool:
    """Whether they differ by little beside the spread of the replicates, or by their last bits."""
    old = stored if replicate is None else stored[replicate]
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        return False
    if old.dtype.kind != "f":
        return np.array_equal(new, old)
    some, precision = np.ma.masked_invalid(stored[:_ENOUGH]), np.finfo(old.dtype).eps
    center = np.ma.median(some, axis=0)
    spread = np.ma.filled(np.ma.median(np.abs(some - center), axis=0), 0)
    center, known = np.ma.filled(center, 0), np.where(np.isfinite(old), old, 0)
    size = np.maximum(np.where(spread > 0, spread, np.abs(center)), np.abs(known - center))
    slack = precision**0.4 * size + 32 * precision * np.max(np.abs(center))
    return np.allclose(new, old, 0, slack, equal_nan=True)


def spared(fn: Callable[[], Any]) -> Any:
    """`fn()`, where bare estimates that are not finite add nothing to the others' gradient."""
    program = trace(fn)
    if isinstance(program.code.output, Result):  # it does that for itself
        return program()
    values = _as_floats(lax.stop_gradient(program))
    finite = jnp.all(jnp.isfinite(ravel_pytree(values)[0]))
    return guard(finite, lambda program: attach(_as_floats, values, program), program)


def _as_floats(program: Program) -> Any:
    values = program()
    dtype = float_dtype(*jax.tree.leaves(values))
    return jax.tree.map(lambda v: v if jnp.iscomplexobj(v) else jnp.asarray(v, dtype), values)


def params_of(result: Any) -> Any:
    """The estimates in what a method returned."""
    return result.params if isinstance(result, Result) else result  # type: ignore[attr-defined]


def as_arguments(data: Any) -> tuple[Any, ...]:
    """A simulated data set as the arguments of a method."""
    return data if isinstance(data, tuple) else (data,)
