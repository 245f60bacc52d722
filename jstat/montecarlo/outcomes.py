"""What is kept of a method's result on one data set."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import float_dtype
from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.core.result import Result
from jstat.core.status import Status
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.wald import Estimates


class Outcomes(Record):
    """What one method gave on each of R replicates, for k flattened estimates.

    Attributes:
        status: `(R,)`.
        estimates: `(R, k)`, unless the method returned a test.
        stderr: `(R, k)`, if the method returned a fit.
        length: That of its intervals, `(R, k)`.
        covered: Whether they held the truth, `(R, k)`, if that was given.
        pvalue: `(R,)`, if the method returned a test, or `(R, t)` for a table of them.
    """

    status: Array
    estimates: Array | None = None
    stderr: Array | None = None
    length: Array | None = None
    covered: Array | None = None
    pvalue: Array | None = None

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
        return cls(status.astype(jnp.int32), **{"pvalue" if tested else "estimates": values})

    @classmethod
    def of(cls, name: str, result: Any, truth: Array | None, level: float) -> Self:
        """`bare`, with the errors and intervals of a fit. A penalized fit has none."""
        bare = cls.bare(name, result)
        if not isinstance(result, Estimates):
            return bare
        lower, upper = ravel_pytree(result.conf_int(level))[0].reshape(-1, 2).T
        covered = None if truth is None else (lower <= truth) & (truth <= upper)
        stderr = ravel_pytree(result.stderr)[0]
        return cls(bare.status, bare.estimates, stderr, upper - lower, covered)

    @property
    def ok(self) -> Array:
        return self.status == Status.OK.value

    def agrees_with(self, other: Self, replicate: int | None = None) -> bool:
        """Whether these are the `other`, or one `replicate` of it, to within a fit's rounding."""

        def close(a: np.ndarray, whole: np.ndarray) -> bool:
            b = whole if replicate is None else whole[replicate]
            if (a.shape, a.dtype) != (b.shape, b.dtype):
                return False
            if a.dtype.kind != "f":  # rounding may move an interval's end past the truth
                return a.dtype == bool or np.array_equal(a, b)
            spread = np.median(np.where(np.isfinite(whole), np.abs(whole), 0)[:1000], axis=0)
            return np.allclose(a, b, eps(b, 0.4), eps(b, 0.4) * spread, equal_nan=True)  # type: ignore[arg-type]

        (ours, form), (theirs, other_form) = map(jax.tree.flatten, jax.device_get((self, other)))
        return form == other_form and all(map(close, ours, theirs))  # type: ignore[operator]


def params_of(result: Any) -> Any:
    """The estimates in what a method returned."""
    return result.params if isinstance(result, Result) else result  # type: ignore[attr-defined]


def as_arguments(data: Any) -> tuple[Any, ...]:
    """A simulated data set as the arguments of a method."""
    return data if isinstance(data, tuple) else (data,)
