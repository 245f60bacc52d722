"""Monte Carlo studies of estimators and tests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import as_params, check_choice, check_level, float_dtype
from jstat.core.record import Record, static
from jstat.core.result import Result
from jstat.core.status import Status, count_failures, describe_failures
from jstat.core.tables import choose_names, entry_names, table, with_error
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.wald import Estimates
from jstat.montecarlo.measures import MATRICES, MEASURES, Measured, Outcomes, measure_all
from jstat.montecarlo.replicate import replicate


class Study(Record):
    """The outcomes of a study. Measures use the replicates on which a method succeeded.

    Attributes:
        outcomes: For each method, its `estimates`, `stderr`, `covered`, `status` and `pvalue`
            by replicate.
        truth: The true values, if they were given.
        level: The confidence level of the intervals, and 1 less the size of the tests.
        methods: The methods' names, in the order given.
    """

    outcomes: dict[str, Outcomes]
    truth: Any
    level: float
    methods: tuple[str, ...] = static()

    def measure(self, name: str, method: str | None = None) -> tuple[Any, Any]:
        """A measure of each estimate and its Monte Carlo standard error, in the form of `truth`.

        Args:
            name: `"mean"`, `"bias"`, `"variance"`, `"empirical_se"`, `"model_se"` (the root mean
                square of the reported standard errors), `"mse"` or `"coverage"`. A test has one
                `"rejection_rate"`, and an ANOVA table one for each term.
                `"covariance"` and `"mse_matrix"` are `(k, k)`, in the order of
                `jax.flatten_util.ravel_pytree`.
            method: The method's name, which may be left out if there is only one.
        """
        check_choice("name", name, MEASURES | MATRICES)
        measures = self._measures(method, matrices=name in MATRICES)
        if name not in measures:
            raise ValueError(
                f"This study has no {name!r}. Bias, MSE and coverage need truth=. Model standard "
                "errors and coverage need a method that returns a fit. A method that returns a "
                "test has a rejection rate, and nothing else."
            )
        if self.truth is None or name in MATRICES or name == "rejection_rate":
            return measures[name]
        unravel = ravel_pytree(self.truth)[1]
        return unravel(measures[name][0]), unravel(measures[name][1])

    def failures(self, method: str | None = None) -> dict[Status, int]:
        """How many replicates failed, by status. Failures are never redrawn."""
        return count_failures(self._outcomes(method).status)

    def summary(self, *, names: Sequence[str] | None = None) -> str:
        """A table of measures for each method, with a label from `names` for each estimate."""
        titles = {
            **({"mean": "mean"} if self.truth is None else {"bias": "bias"}),
            "empirical_se": "empirical SE",
            "model_se": "model SE",
            "mse": "MSE",
            "coverage": f"{100 * self.level:.4g}% coverage",
            "rejection_rate": "rejection rate",
        }
        replicates = len(self._outcomes(self.methods[0]).status)
        blocks = [f"{replicates:,} replicates, with Monte Carlo standard errors in brackets"]
        for method in self.methods:
            measures = self._measures(method)
            columns = {t: with_error(*measures[m]) for m, t in titles.items() if m in measures}
            if "rejection_rate" in measures:
                rates, size = measures["rejection_rate"][0], f"size {1 - self.level:.4g}"
                rows = [f"{size}, test {i}" for i in range(rates.size)] if rates.ndim else [size]
            else:
                layout = measures["mean"][0] if self.truth is None else self.truth
                rows = choose_names(names, entry_names(layout))
            labels = [label for row in rows for label in (row, "")]
            failures = describe_failures(self.outcomes[method].status)
            lines = [f"{method} (failures: {failures})", table(labels, columns)]
            blocks.append("\n".join(lines + _boundary_note(self.outcomes[method], rows)))
        return "\n\n".join(blocks)

    def _outcomes(self, method: str | None) -> Outcomes:
        name = self.methods[0] if method is None and len(self.methods) == 1 else method
        check_choice("method", name, self.methods)
        return self.outcomes[str(name)]

    def _measures(self, method: str | None, matrices: bool = False) -> dict[str, Measured]:
        truth = None if self.truth is None else ravel_pytree(self.truth)[0]
        return measure_all(self._outcomes(method), truth, self.level, matrices=matrices)


def study(
    simulate: Callable[[Array], Any],
    methods: Mapping[str, Callable[..., Any]],
    *,
    key: Array,
    replicates: int,
    truth: Any = None,
    level: float = 0.95,
    chunk: int | None = None,
) -> Study:
    """Apply each method to the same simulated data sets, and measure how it performs.

    Replicate i has the data `simulate(jax.random.fold_in(key, i))`. It runs on `replicate`.

    Args:
        simulate: Maps a key to a data set. A tuple is unpacked into each method's arguments.
        methods: Functions of the data, by name. Each returns a fit, a test, or bare estimates as
            an array or pytree. A replicate whose estimates are not all finite counts as a failure.
        key: A key from `jax.random.key`.
        replicates: How many data sets.
        truth: The values being estimated, in the form of the estimates.
        level: The confidence level of the intervals whose coverage is measured. A test rejects
            when its p-value is at most 1 − `level`.
        chunk: How many replicates to vectorize at once.

    >>> import jax, jax.numpy as jnp, jstat
    >>> simulate = lambda key: jstat.dist.Normal(3, 1).sample(key, 25)
    >>> key = jax.random.key(0)
    >>> study = jstat.study(simulate, {"mean": jnp.mean}, key=key, replicates=10_000, truth=3)
    >>> print(f"{study.measure('empirical_se', 'mean')[0]:.2f}")
    0.20
    """
    if not (
        isinstance(methods, Mapping)
        and methods
        and all(isinstance(name, str) and callable(fn) for name, fn in methods.items())
    ):
        raise ValueError('methods must map names to functions, as in {"ols": jstat.ols}.')
    check_level(level)
    if truth is not None:
        truth = as_params("truth", truth)
        known = (leaf for leaf in jax.tree.leaves(truth) if not isinstance(leaf, jax.core.Tracer))
        if not all(np.isfinite(leaf).all() for leaf in known):
            raise ValueError("truth holds NaN or infinity. If it comes from a fit, check that fit.")

    def run(key: Array) -> dict[str, Outcomes]:
        data = simulate(key)
        args = data if isinstance(data, tuple) else (data,)
        return {name: _outcome(name, fn(*args), truth, level) for name, fn in methods.items()}

    return Study(replicate(run, key, replicates, chunk=chunk), truth, level, tuple(methods))


def _boundary_note(outcomes: Outcomes, names: list[str]) -> list[str]:
    if outcomes.stderr is None:
        return []
    counts = np.isnan(outcomes.stderr)[np.asarray(outcomes.status) == Status.OK].sum(axis=0)
    found = ", ".join(f"{n:,} of {name}" for n, name in zip(counts, names, strict=True) if n)
    return [f"On a boundary, and left out of model SE and coverage: {found}."] if found else []


def _outcome(method: str, result: Any, truth: Any, level: float) -> Outcomes:
    fitted, tested = isinstance(result, Estimates), isinstance(result, HypothesisTest)
    modelled = isinstance(result, Result) and hasattr(result, "params")
    if isinstance(result, Result) and (not (modelled or tested) or result.status.ndim):
        raise ValueError(
            f"methods[{method!r}] must return one fit, one test, or the estimates themselves."
        )
    if tested:
        lost = jnp.where(jnp.isnan(result.pvalue).any(), Status.NON_FINITE.value, Status.OK.value)
        status = jnp.where(result.ok, lost, result.status).astype(jnp.int32)
        return Outcomes(None, None, None, status, result.pvalue)
    params = result.params if modelled else result
    estimates = ravel_pytree(params)[0]
    estimates = estimates.astype(float_dtype(estimates))
    if truth is not None:
        _check_alike(method, params, truth)

    status = jnp.where(jnp.all(jnp.isfinite(estimates)), Status.OK.value, Status.NON_FINITE.value)
    status = (jnp.where(result.ok, status, result.status) if modelled else status).astype(jnp.int32)
    if not fitted:  # a penalized fit has no intervals
        return Outcomes(estimates, None, None, status)
    covered = None
    if truth is not None:
        lower, upper = ravel_pytree(result.conf_int(level))[0].reshape(-1, 2).T
        target = ravel_pytree(truth)[0]
        covered = (lower <= target) & (target <= upper)
    return Outcomes(estimates, ravel_pytree(result.stderr)[0], covered, status)


def _check_alike(method: str, params: Any, truth: Any) -> None:
    """Raise unless estimates and truth line up. Only plain sequences are matched by order alone."""

    def layout(tree: Any) -> list[str] | int:
        names = entry_names(tree)
        plain = all(
            np.ndim(leaf) <= 1 and all(isinstance(s, jax.tree_util.SequenceKey) for s in path)
            for path, leaf in jax.tree.leaves_with_path(tree)
        )
        return len(names) if plain else names

    if layout(params) != layout(truth):
        raise ValueError(
            f"truth has the entries {entry_names(truth, 'truth')}, but methods[{method!r}] "
            f"estimates {entry_names(params)}. A regression's intercept comes first."
        )
