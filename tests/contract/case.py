"""What the contract suite needs to know about one way to call an estimator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

import jstat
from jstat.inference import Estimates

POINTS = {"result", "failure", "derivatives", "units", "weights", "memory", "modes"}


def floats(tree):
    return [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]


def numbers(result):
    """Everything that an estimator found, as one vector."""
    if isinstance(result, Estimates):
        names = ("loglik", "bic", "sigma", "deviance", "loss")
        extras = [getattr(result, name) for name in names if hasattr(result, name)]
        return ravel_pytree([result.params, result.stderr, result.cov, extras])[0]
    return ravel_pytree(floats(result))[0]


def with_wald(result):
    """`numbers`, with the p-values and intervals.

    All estimates share the code for those, and it is slow to compile, so a few cases stand for all.
    """
    return ravel_pytree([numbers(result), result.pvalues, result.conf_int()])[0]


class Units(NamedTuple):
    """After `change` to the data, `read` of the result is `factor` times what it was."""

    change: Callable
    read: Callable
    factor: Any = 1
    tolerance: float = 1e-8


@dataclass(frozen=True)
class Case:
    """One way to call an estimator.

    Attributes:
        estimator: Its public name below `jstat`, such as "ols" or "inference.roc".
        call: Maps a dict of float arrays, and the estimator's options, to the result. Unless it is
            exempt from "weights", it passes on the entry "freq_weights" if there is one.
        draw: Maps a NumPy generator and a number of rows to such a dict.
        spoil: Makes such a dict unusable, keeping its shapes.
        status: What the spoiled data give.
        units: How the result answers to changes of units.
        numbers: Maps the result to a vector of all its estimates.
        fixed: The entries, such as counts, that finite differences must leave alone.
        unmasked: The entries that may not hold junk in absent rows.
        binary: An entry that may hold zeros and ones.
        exempt: The `POINTS` of the contract that have no meaning here, with the reasons. Bare
            arrays are exempt from "result".
    """

    estimator: str
    call: Callable
    draw: Callable
    spoil: Callable | None = None
    status: jstat.Status | None = None
    units: tuple[Units, ...] = ()
    numbers: Callable = numbers
    fixed: tuple[str, ...] = ()
    unmasked: tuple[str, ...] = ()
    binary: str | None = None
    exempt: dict = field(default_factory=dict)

    def __post_init__(self):
        assert self.exempt.keys() <= POINTS
        assert self.units or "units" in self.exempt
        assert self.spoil or "failure" in self.exempt
