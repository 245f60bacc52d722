"""Why a fit failed, in a form that survives `jit` and `vmap`."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.record import Record, static


class Status(enum.IntEnum):
    """The values of `result.status`. Every one but `OK` means that the estimates are NaN."""

    OK = 0
    NON_FINITE = 1
    INVALID_INPUT = 2
    RANK_DEFICIENT = 3
    NOT_POSITIVE_DEFINITE = 4
    SEPARATED = 5
    NOT_CONVERGED = 6
    DEGENERATE = 7

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Fault(NamedTuple):
    """One way to fail. The message gives cause and remedy, and may hold an `{index}` field."""

    status: Status
    message: str


class Diagnosis(Record):
    """The first fault that a fit ran into.

    Attributes:
        status: That fault's `Status`.
        cause: Its position in `faults`.
        culprits: Which columns or parameters are to blame, for a fault that can tell.
        faults: All that was checked.
    """

    status: Array
    cause: Array
    culprits: Array
    faults: tuple[Fault, ...] = static()

    @property
    def ok(self) -> Array:
        return self.status == Status.OK.value

    def checks(self) -> dict[Fault, Array]:
        """The checks by which a later step fails for the same cause."""
        found = {fault: ~self.ok & (self.cause == i) for i, fault in enumerate(self.faults)}
        blamed = self.culprits | ~jnp.any(self.culprits, axis=-1, keepdims=True)
        return {f: v[..., None] & blamed if "{index}" in f.message else v for f, v in found.items()}

    def message(self, member: tuple[int, ...] = ()) -> str:
        """Cause and remedy for a failed fit, or for a failed `member` of a batch."""
        fault = self.faults[np.asarray(self.cause)[member]]
        index = ", ".join(map(str, np.flatnonzero(np.asarray(self.culprits)[member])))
        return fault.message.format(index=index)


def diagnose(checks: Mapping[Fault, ArrayLike]) -> Diagnosis:
    """Find the first of `checks` that is true. A vector of flags also names the culprits."""
    size = max(np.size(flags) for flags in checks.values())
    status = cause = jnp.zeros((), jnp.int32)
    culprits = jnp.zeros(size, bool)
    for position, (fault, flags) in reversed(list(enumerate(checks.items()))):
        found = jnp.any(flags)
        status = jnp.where(found, fault.status.value, status)
        cause = jnp.where(found, position, cause)
        if np.ndim(flags) == 1:
            culprits = jnp.where(found, jnp.pad(flags, (0, size - np.size(flags))), culprits)
    return Diagnosis(status, cause, culprits, tuple(checks))


def count_failures(status: ArrayLike) -> dict[Status, int]:
    """How often each failed status occurs."""
    counts = np.bincount(np.ravel(status))
    return {Status(code): int(count) for code, count in enumerate(counts) if code and count}


def describe_failures(status: ArrayLike) -> str:
    """The failures in words: "2 separated, 1 not converged", or "none"."""
    return describe_counts(count_failures(status))


def describe_counts(counts: Mapping[Status, int]) -> str:
    """The same, from the number of each."""
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "none"
