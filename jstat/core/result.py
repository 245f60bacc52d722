"""The base of every result, and the error that a failed one raises."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from jstat.core.derivatives import guard
from jstat.core.precision import full_precision
from jstat.core.record import Record
from jstat.core.status import Diagnosis, Fault, Status, describe_failures


class FitError(ValueError):
    """A fit failed on the values it was given. The message has the cause and the remedy.

    Attributes:
        status: The kind of failure.
    """

    def __init__(self, message: str, status: Status) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return self.args[0]


class Result(Record):
    """What every estimator returns. Under `vmap`, every field gains the batch's axes."""

    diagnosis: Diagnosis

    @property
    def status(self) -> Array:
        """An integer array of `Status` values."""
        return self.diagnosis.status

    @property
    def ok(self) -> Array:
        """Whether the fit succeeded."""
        return self.diagnosis.ok

    def _derive(self, formula: Callable[..., Array], *fields: Array) -> Array:
        """`formula(*fields)`, in which a failed member of a batch spares the others' gradients.

        It is compiled once for each `formula`, so that must not be a local function.
        """
        return _derive(formula, self.ok, *fields)

    def _outline(self, title: str, members: str = "results") -> str | None:
        """The summary of a batch or of a failure. None for one result that succeeded."""
        if self.status.ndim:
            count, failures = self.status.size, describe_failures(self.status)
            return f"{title}: {count:,} {members}, failures: {failures}"
        return None if self.ok else f"{title} failed: {self.diagnosis.message()}"


class Value(Result):
    """A bare array on its way to `deliver`, which raises if it is known to have failed."""

    value: Array


R = TypeVar("R", bound=Result)


def over_batch(fn: Callable[..., Any], *results: Result) -> Any:
    """Apply `fn`, written for single results, to each member of a batch."""
    return _mapped(fn, results[0].status)(*results)


def per_fit(method: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a method written for one result, and map it over the axes of a batch."""

    @jax.jit
    @functools.wraps(method)
    @full_precision
    def mapped(self: Result, *args: Any) -> Any:
        return over_batch(lambda result: method(result, *args), self)

    return mapped


@functools.partial(jax.jit, static_argnums=0)
def _derive(formula: Callable[..., Array], ok: Array, *fields: Array) -> Array:
    def single(ok: Array, *fields: Array) -> Array:
        return guard(ok, formula, *fields)

    return _mapped(single, ok)(ok, *fields)


def _mapped(fn: Callable[..., Any], status: Array) -> Callable[..., Any]:
    return functools.reduce(lambda fn, _: jax.vmap(fn), status.shape, fn)


def inherited(name: str, result: Result) -> dict[Fault, Array]:
    """The checks by which what is computed from a failed `result` fails in the same way."""
    kinds = dict.fromkeys(fault.status for fault in result.diagnosis.faults)
    message = f"{name} had failed. jstat.check({name}) gives the cause."
    return {Fault(kind, message): result.status == kind.value for kind in kinds}


def check(result: R) -> R:
    """Return `result`, or raise `FitError` if it, or any member of a batch, failed.

    Call it outside `jit` and `vmap`, where the status has a value.

    >>> import jax, jstat
    >>> jstat.check(jax.jit(jstat.ols)(jax.numpy.ones(3), jax.numpy.arange(3.0)))
    Traceback (most recent call last):
    jstat.core.result.FitError: column 0 of X is constant or a linear combination of ...
    """
    if result.status.ndim == 0 and int(result.status) == Status.OK:
        return result
    status = np.asarray(result.status)
    if not status.any():
        return result
    first = tuple(np.argwhere(status)[0].tolist())
    message = result.diagnosis.message(first)
    if first:
        message = (
            f"{np.count_nonzero(status):,} of {status.size:,} fits failed "
            f"({describe_failures(status)}). The first is at {list(first)}: {message}"
        )
    raise FitError(message, Status(status[first]))


def deliver(result: R, checked: bool) -> R:
    """Hand a result to the caller: raise if `checked` and it is one, known to have failed."""
    if checked and not result.status.ndim and is_known(result.status) and int(result.status):
        check(result)
    return result


def is_known(value: Array) -> bool:
    """Whether an array has a value now. To let `int` fail would cost a long message each trace."""
    return not isinstance(value, jax.core.Tracer) or value.to_concrete_value() is not None
