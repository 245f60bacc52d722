"""The Karhunen-Loève expansion of a random process, by Nyström's method."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_floats, check_count, check_per_row
from jstat.core.result import deliver, per_fit
from jstat.core.status import Fault, Status
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import semidefinite_checks
from jstat.kernels import Kernel, as_kernel
from jstat.multivariate.axes import of_covariance, signs
from jstat.multivariate.data import observations
from jstat.multivariate.principal.fit import Expansion
from jstat.regression.fit import new_rows

_BAD_RULE = Fault(Status.INVALID_INPUT, "nodes must be finite, and weights finite and positive.")


class KarhunenLoeve(Expansion):
    """y(t) ≈ Σ √λᵢ xᵢ φᵢ(t), with `variances` λ, orthonormal modes φ and uncorrelated xᵢ.

    Attributes:
        modes: φ at the m nodes, `(k, m)`. The largest value of each is positive.
        nodes: `(m, d)`.
        weights: `(m,)`.
        kernel: The covariance function.
    """

    modes: Array
    nodes: Array
    weights: Array
    kernel: Kernel

    def modes_at(self, t: ArrayLike) -> Array:
        """φ at any n points, `(k, n)`."""
        return self._modes_at(*new_rows(t, self.nodes.shape[-1], name="t"))

    def transform(self, paths: ArrayLike) -> Array:
        """The coefficients x, `(n, k)`, of n paths that are given at the nodes, `(n, m)`."""
        return self._transform(*new_rows(paths, self.modes.shape[-1], name="paths"))

    def inverse_transform(self, coefficients: ArrayLike) -> Array:
        """The paths at the nodes. Standard normal `coefficients`, `(n, k)`, simulate them."""
        return self._restore(*new_rows(coefficients, self.modes.shape[-2], name="coefficients"))

    def summary(self) -> str:
        """A table of the variances."""
        title = "Karhunen-Loève expansion"
        return (
            self._outline(title) or f"{title}: {len(self.nodes):,} nodes\n\n{self._table('mode')}"
        )

    @per_fit
    def _modes_at(self, t: Array) -> Array:
        def extend(t: Array, kernel: Kernel, nodes: Array, w: Array, phi: Array, v: Array) -> Array:
            return (kernel.times(t, nodes, (phi * w).T) / v).T

        fields = self.kernel, self.nodes, self.weights, self.modes, self.variances
        return guard(self.ok, extend, t, *fields)

    @per_fit
    def _transform(self, paths: Array) -> Array:
        def analyse(paths: Array, weights: Array, modes: Array, variances: Array) -> Array:
            return paths @ (modes * weights).T / jnp.sqrt(variances)

        return guard(self.ok, analyse, paths, self.weights, self.modes, self.variances)

    @per_fit
    def _restore(self, x: Array) -> Array:
        return guard(
            self.ok, lambda x, phi, v: x * jnp.sqrt(v) @ phi, x, self.modes, self.variances
        )


def karhunen_loeve(
    kernel: Kernel | Callable[[Array, Array], Any],
    nodes: ArrayLike,
    weights: ArrayLike,
    k: int,
    *,
    check: bool = True,
) -> KarhunenLoeve:
    """The k leading solutions of ∫ R(t, s) φ(s) ds = λ φ(t), under a rule for the integral.

    They are as accurate as that rule. All are differentiable in the kernel's parameters, the nodes
    and the weights, except for a mode whose variance is tied. It holds an m × m matrix.

    Args:
        kernel: The covariance function R: one of `jstat.kernels`, or a function of two nodes.
        nodes: The rule's nodes, `(m,)`, or `(m, d)` for a field.
        weights: Its weights, `(m,)`.
        k: How many modes to keep.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_POSITIVE_DEFINITE` if the kernel
            is not a covariance, or `RANK_DEFICIENT` if it has fewer than k modes above rounding.

    >>> import jax.numpy as jnp, jstat
    >>> t = (jnp.arange(100) + 0.5) / 100
    >>> brownian = jstat.multivariate.karhunen_loeve(jnp.minimum, t, [0.01] * 100, 2)
    >>> print(brownian.variances.round(3))
    [0.405 0.045]
    """
    nodes, weights = as_floats(nodes=nodes, weights=weights)
    nodes = observations("nodes", nodes)
    check_per_row(len(nodes), {"weights": weights})
    check_count("k", k)
    if k > len(nodes):
        raise ValueError(f"k is {k}, which is above the rank that {len(nodes)} nodes allow.")
    return deliver(_karhunen_loeve(as_kernel(kernel, nodes), nodes, weights, int(k)), check)


@compiled(static_argnums=(3,))
def _karhunen_loeve(kernel: Kernel, nodes: Array, weights: Array, k: int) -> KarhunenLoeve:
    fields = evaluate(functools.partial(_formula, k), kernel, nodes, weights)
    return KarhunenLoeve(**fields, nodes=nodes, weights=weights, kernel=kernel)


def _formula(k: int, kernel: Kernel, nodes: Array, weights: Array) -> Found:
    root = jnp.sqrt(weights)
    matrix = kernel.matrix(nodes, nodes) * root * root[:, None]
    checks, values, vectors = of_covariance(matrix, k)
    modes = vectors / root[:, None]
    rule = {_BAD_RULE: ~jnp.all(jnp.isfinite(nodes) & jnp.isfinite(jnp.log(weights))[:, None])}
    return rule | kernel.checks() | semidefinite_checks("The kernel's matrix", matrix) | checks, {
        "variances": values,
        "total_variance": jnp.trace(matrix),
        "modes": (modes * signs(modes)).T,
    }
