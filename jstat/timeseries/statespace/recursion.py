"""The two passes of the filter: one for the gains, and one for the means."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.status import Fault, Status
from jstat.timeseries.statespace.leaks import Leak
from jstat.timeseries.statespace.spread import Spread, dot
from jstat.timeseries.statespace.start import Roots, examine, noise, start, visibility
from jstat.timeseries.statespace.steady import in_blocks
from jstat.timeseries.statespace.system import System, over_time
from jstat.timeseries.statespace.update import (
    Inputs,
    State,
    Update,
    observe,
    predict,
)

_SINGULAR = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "An innovation covariance is singular, so the model predicts some observation exactly, or it "
    "is lost in the rounding error of the state's. Add noise or drop that observation. In place of "
    "a huge initial_cov, use diffuse or float64.",
)
UNDETERMINED = Fault(
    Status.RANK_DEFICIENT,
    "The data never determine diffuse state {index}. Give it a proper prior in initial_cov, remove "
    "it, or get more observations.",
)
# A shorter series is not worth the code that looks for a steady state.
_SHORT = 64


class Plan(NamedTuple):
    """What a pass that is differentiated takes from the plain one.

    Attributes:
        roots: Those of the model's covariances.
        active: Which blocks of steps were not in the steady state, if it was looked for.
    """

    roots: Roots
    active: Array | None


class Filter(NamedTuple):
    """A model that is ready to run on a pattern of observations."""

    system: System
    plan: Plan
    mean: Array
    state: State
    inputs: Inputs
    visible: Array | None

    @classmethod
    def plain(cls, system: System, seen: Array) -> tuple[Self, dict[Fault, Array]]:
        """The filter for values, and the checks on the model."""
        mean, roots, checks = examine(system)
        return cls._of(system, seen, Plan(roots, None), mean, None), checks

    @classmethod
    def smooth(cls, system: System, seen: Array, plan: Plan) -> Self:
        """The filter for derivatives."""
        return cls._of(system, seen, plan, *start(system)[:2])

    @classmethod
    def _of(cls, system: System, seen: Array, plan: Plan, mean: Array, cov: Array | None) -> Self:
        (T, Z, Q, R), roots, smooth = system[:4], plan.roots, cov is not None
        first = noise(roots.initial_cov[0], T[0] if cov is None else cov, smooth)
        diffuse, pending, visible = np.array(system.layout.diffuse), None, None
        if diffuse.any():
            first = first._replace(vague=jnp.asarray(np.eye(len(mean))[:, diffuse], T.dtype))
            pending, visible = jnp.ones(diffuse.sum(), bool), visibility(system)
        noises = noise(roots.state_cov, Q, smooth), noise(roots.observation_cov, R, smooth)
        state = State(first, jnp.zeros_like(mean), jnp.array(False), pending, jnp.array(False))
        return cls(system, plan, mean, state, Inputs(T, Z, *noises, seen), visible)

    @property
    def tracked(self) -> int:
        """How many entries of δ follow the model's own states."""
        return len(self.mean) - len(self.system.layout.diffuse)

    def gains(
        self, record: Callable[[Inputs, Spread, Spread, Spread], Any] = lambda *_: None
    ) -> tuple[State, Update, Any, Plan]:
        """The last state, and each step's update and `record`.

        That is a function of the step's inputs and the spreads of the predicted state, of the
        filtered state and of the innovations.
        """

        def step(state: State, now: Inputs) -> tuple[State, Any]:
            after, update, innovations = observe(state, now, self.visible, self.tracked)
            found = update, record(now, state.spread, after.spread, innovations)
            return after._replace(spread=predict(after.spread, now).compressed()), found

        n = len(self.inputs.seen)
        if n <= _SHORT or any(len(v) > 1 for v in self.system[:4]):
            step = jax.checkpoint(step, prevent_cse=False)
            (last, found), active = over_time(step, self.state, self.inputs, n), None
        else:
            last, found, active = in_blocks(step, self.state, self.inputs, self.plan.active)
        return last, found[0], found[1], self.plan._replace(active=active)

    def means(self, gain: Array, y: Array) -> tuple[Array, Array]:
        """The predicted states, and the innovations, which are 0 where y is missing."""
        (T, Z, *_, seen), (c, d) = self.inputs, self.system[4:6]
        y = jnp.where(seen, y, 0) - d

        def step(mean: Array, now: Any) -> tuple[Array, Any]:
            T, Z, c, gain, y = now
            innovation = y - dot(Z, mean)
            return dot(T, mean + dot(gain, innovation)) + c, (mean, innovation)

        predicted, innovations = over_time(step, self.mean, (T, Z, c, gain, y), len(y))[1]
        return predicted, jnp.where(seen, innovations, 0)

    def checks(self, last: State) -> dict[Fault, Array]:
        """The faults that show in the last state."""
        checks = {_SINGULAR: last.lost & ~jnp.any(jnp.isinf(last.peak))}
        if last.pending is not None:
            places = np.flatnonzero(self.system.layout.diffuse)
            checks[UNDETERMINED] = jnp.zeros(len(self.mean), bool).at[places].set(last.pending)
        return checks


def likelihood(model: Filter, y: Array) -> tuple[dict[str, Any], State, Plan]:
    """The `Pass` that finds nothing else."""
    last, updates, _, plan = model.gains()
    return {"loglik": loglik(updates, *model.means(updates.gain, y), last)}, last, plan


def loglik(updates: Update, predicted: Array, innovations: Array, last: State) -> Array:
    errors = each(updates.whitener, innovations)
    value = -jnp.sum(updates.cost) - jnp.sum(errors**2) / 2
    if updates.leak is None:
        return value
    mean = predicted[-1] + dot(updates.gain[-1, : predicted.shape[1]], innovations[-1])
    return value + Leak.of(updates.leak, errors).total().log_mean(mean, last.spread.cov)


def each(matrices: Array, vectors: Array) -> Array:
    """Each step's matrix times its vector."""
    return jnp.sum(matrices * vectors[:, None], axis=-1)
