"""Estimates with a covariance, and the Wald inference and summary that follow from them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat import dist
from jstat.core.derivatives import guard
from jstat.core.inputs import check_level
from jstat.core.result import Result, per_fit
from jstat.core.tables import choose_names, entry_names, number, table
from jstat.inference.covariance import Factored
from jstat.inference.sandwich import Errors
from jstat.special.elementary import divide


class Estimates(Result):
    """Estimates of k quantities. If the estimator failed, every number is NaN.

    Attributes:
        params: The estimates: `(k,)`, or a pytree like the starting value.
        stderr: Their standard errors, in the same form.
        cov: Their covariance, `(k, k)`, in the order of `jax.flatten_util.ravel_pytree`.
        errors: Which kind of covariance that is.
    """

    params: Any
    stderr: Any
    cov: Array
    errors: Errors = dataclasses.field(default_factory=Errors, kw_only=True)

    @property
    def statistic(self) -> Any:
        """Each estimate over its standard error."""
        return self._statistic()

    @property
    def pvalues(self) -> Any:
        """Two-sided Wald p-values against zero, in the form of `params`."""
        return self._pvalues()

    def conf_int(self, level: float = 0.95) -> Any:
        """Wald intervals, in the form of `params` with a last axis of (lower, upper)."""
        check_level(level)
        return self._conf_int(level)

    def summary(self, *, names: Sequence[str] | None = None, level: float = 0.95) -> str:
        """A table of the estimates, or for a batch, of their mean and spread.

        Args:
            names: A label for each parameter.
            level: The confidence level of the intervals.
        """
        if outline := self._outline(self._title(), "fits"):
            return outline + self._batch_table(names) if self.ok.any() else outline
        intervals = ravel_pytree(self.conf_int(level))[0].reshape(-1, 2)
        columns = {
            "estimate": ravel_pytree(self.params)[0],
            **self._uncertainty_columns(),
            f"{50 - 50 * level:.4g}%": intervals[:, 0],
            f"{50 + 50 * level:.4g}%": intervals[:, 1],
        }
        rows = table(choose_names(names, self._names(self.params)), columns)
        return "\n".join([self._heading(), "", rows, "", *self._footer(), *self._notes()]).rstrip()

    def _uncertainty_columns(self) -> dict[str, Any]:
        return {
            "std. error": ravel_pytree(self.stderr)[0],
            "z" if self._wald_df() is None else "t": ravel_pytree(self.statistic)[0],
            "p-value": [number(p, 3) for p in ravel_pytree(self.pvalues)[0].tolist()],
        }

    def _batch_table(self, names: Sequence[str] | None) -> str:
        ok = np.asarray(self.ok)
        params, stderr = jax.tree.map(lambda x: x[ok], (self.params, self.stderr))
        flatten = jax.vmap(lambda tree: ravel_pytree(tree)[0])
        columns = {
            "mean estimate": flatten(params).mean(axis=0),
            "std. deviation": flatten(params).std(axis=0, ddof=1),
            "mean std. error": flatten(stderr).mean(axis=0),
        }
        labels = choose_names(names, self._names(jax.tree.map(lambda x: x[0], params)))
        return f"\n\n{table(labels, columns)}"

    def _title(self) -> str:
        return "Estimates"

    def _heading(self) -> str:
        return self._title()

    def _names(self, params: Any) -> list[str]:
        return entry_names(params)

    def _footer(self) -> list[str]:
        return []

    def _notes(self) -> list[str]:
        return self.errors.notes()

    def _factors(self) -> Factored:
        """The covariance, in the most accurate form that this result has."""
        return Factored.of(ravel_pytree(self.stderr)[0], self.cov)

    def _wald_df(self) -> Array | None:
        """The degrees of freedom of the Wald statistics, or None if they are normal."""
        return None

    def _wald_law(self) -> dist.Law:
        df = self._wald_df()
        if df is None:
            return dist.Normal(jnp.zeros((), self.cov.dtype))
        return dist.StudentT(jnp.where(df > 0, df, 1))

    def _tested_stderr(self) -> Any:
        """`stderr`, with NaN for the entries that a Wald test says nothing about."""
        return self.stderr

    def _entrywise(self, fn: Callable[[Array, Array], Array], stderr: Any) -> Any:
        """`fn(estimate, stderr)` on each leaf, where a NaN spoils no other derivative."""

        def leaf(estimate: Array, stderr: Array) -> Array:
            known = ~(jnp.isnan(estimate) | jnp.isnan(stderr))
            value = fn(jnp.where(known, estimate, 0), jnp.where(known, stderr, 1))
            return jnp.where(
                known.reshape(known.shape + (1,) * (value.ndim - known.ndim)), value, jnp.nan
            )

        return guard(self.ok, lambda *trees: jax.tree.map(leaf, *trees), self.params, stderr)

    @per_fit
    def _statistic(self) -> Any:
        return self._entrywise(divide, self._tested_stderr())

    @per_fit
    def _pvalues(self) -> Any:
        law = self._wald_law()
        return self._entrywise(
            lambda estimate, stderr: 2 * law.sf(jnp.abs(divide(estimate, stderr))),
            self._tested_stderr(),
        )

    @per_fit
    def _conf_int(self, level: Array) -> Any:
        return self._entrywise(functools.partial(self._interval, level=level), self.stderr)

    def _interval(self, estimate: Array, stderr: Array, level: Array) -> Array:
        """estimate ± c · stderr on a new last axis, for the critical value c of one result."""
        critical = self._wald_law().isf(((1 - level) / 2).astype(self.cov.dtype))
        reach = jnp.stack([-critical, critical]) * jnp.where(level >= 0, 1, jnp.nan)
        return estimate[..., None] + reach * stderr[..., None]
