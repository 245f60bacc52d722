"""Fisher information in square-root form: a matrix A with AᵀA = I.

Factoring A, not AᵀA, keeps an ill-conditioned model apart from an unidentified one.
"""

import collections
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import as_numbers, as_params
from jstat.core.precision import eps
from jstat.core.program import Program, trace
from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.dist import Law
from jstat.inference.bounds.rules import Rule
from jstat.inference.covariance import covariance
from jstat.linalg.cholesky import with_derivatives
from jstat.linalg.design import Design
from jstat.linalg.factor import factor
from jstat.linalg.products import gram

BAD_PARAMS = Fault(Status.NON_FINITE, "params holds NaN or infinity. Give finite values.")
BAD_COUNT = Fault(Status.INVALID_INPUT, "n must be positive and finite.")
IRREGULAR = Fault(
    Status.INVALID_INPUT,
    "The information on parameter {index} is not finite. Check that params gives valid parameters, "
    "off the edge of their range, and that the law's support does not depend on them.",
)


def whitened_jacobian(model: Callable[[Array], Law], x: Array, length: Any = 1) -> Array:
    """A for each element of a law, `(r, *batch_shape, k)`.

    `length` is that of the tangents used to find it, and changes only its rounding errors.
    """
    law, push = jax.linearize(model, x)
    columns = jax.vmap(lambda direction: law.whiten(push(direction)), out_axes=-1)
    return (columns(length * jnp.eye(len(x), dtype=x.dtype)) / length).astype(x.dtype)


def trace_law(model: Callable[..., Any], *args: Any, remedy: str = "") -> Program:
    """Trace a model whose information must be known exactly."""

    def law(*args: Any) -> Law:
        found = model(*args)
        if not isinstance(found, Law):
            raise ValueError(
                f"model must return a law of jstat.dist, whose information is known, not {found!r}."
                + remedy
            )
        return jax.tree.map(lambda leaf: leaf * 1.0, found)

    return trace(law, *args)


class Scores(Record):
    """A model at some parameters, for n copies of its data, and how to average over them."""

    model: Program
    params: Any
    n: Array
    rule: Rule | None

    @classmethod
    def of(cls, model: Callable[[Any], Any], params: Any, n: Any, by: Rule | None) -> Self:
        params = as_params("params", params)
        (n,) = as_numbers(jax.tree.leaves(params)[0].dtype, n=n)
        if by is None:
            remedy = " For a law of your own, pass by= a Quadrature, Enumeration or Simulation."
            return cls(trace_law(model, params, remedy=remedy), params, n, None)
        if not isinstance(by, Rule):
            raise ValueError(f"by must be a Quadrature, Enumeration or Simulation, not {by!r}.")
        return cls(by.trace(model, params), params, n, by)

    @property
    def x(self) -> Array:
        return ravel_pytree(self.params)[0]

    def rows(self, basis: Array | None = None, length: Any = 1) -> tuple[Array, dict[Fault, Array]]:
        """A for one copy, `(R, k)`, or A U for a `basis` U, and the checks on it."""
        center, unravel = ravel_pytree(self.params)
        x = center if basis is None else jax.lax.stop_gradient(center)

        def model(z: Array, *args: Any) -> Any:
            return self.model(unravel(z if basis is None else center + basis @ (z - x)), *args)

        checks: dict[Fault, Array] = {}
        if self.rule is None:
            rows = whitened_jacobian(model, x, length)
        else:
            rows, checks = self.rule.rows(model, self.model.code.output.shape, x, length)
        rows = rows.reshape(-1, len(x))
        return rows, {
            BAD_PARAMS: ~jnp.all(jnp.isfinite(x)),
            BAD_COUNT: ~((self.n > 0) & (self.n < jnp.inf)),
            IRREGULAR: ~jnp.all(jnp.isfinite(rows), axis=0),
        } | checks

    def clean_rows(self, basis: Array | None = None) -> tuple[Array, dict[Fault, Array]]:
        """`rows`, with exact zeros for a parameter that cancels out of the model.

        Its column may be rounding error, which scaled up would pass for information. Unlike
        information, that error does not repeat with tangents of another length.
        """
        lengths = jnp.array([1, 0.7, 1.3], self.x.dtype)
        repeats, checks = jax.vmap(lambda length: _listed(self.rows(basis, length)))(lengths)
        noise = jnp.sum(jnp.max(jnp.abs(repeats - repeats[0]), axis=1), axis=0)
        blind = jnp.max(jnp.abs(repeats[0]), axis=0) <= 16 * noise
        return jnp.where(blind, 0, repeats[0]), {fault: v[0] for fault, v in checks.items()}


def _listed(pair: tuple[Array, dict[Fault, Array]]) -> tuple[Array, Any]:
    # A pytree sorts the keys of a plain dict, and the order of the checks matters.
    return pair[0], collections.OrderedDict(pair[1])


class Decomposition(NamedTuple):
    """What an information matrix I = AᵀA determines, and what it leaves open.

    Attributes:
        scale: The diagonal of D, which brings the columns of A to about one size.
        root: T, such that D T Tᵀ D is a generalized inverse of I.
        null: Columns N, of which those that are not zero make D N a basis of the null space.
        blind: Which columns of A are zero.
    """

    scale: Array
    root: Array
    null: Array
    blind: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        weights = jnp.full(len(rows), 1 / len(rows), rows.dtype)
        design = Design.of(rows, weights, intercept=False, has_absent_rows=False)
        found = factor(design, design.sum(gram), lambda _, weights: weights)
        null = jnp.where(found.aliased, found.basis, 0)
        identity = jnp.eye(len(null), dtype=rows.dtype)
        null = jnp.where(_moves(identity, found.root, null), null, 0)
        scale = design.units.scale * len(rows) ** -0.5
        return cls(scale, found.root, null, jnp.all(rows == 0, axis=0))

    def unidentified(self, slopes: Array) -> Array:
        """Which of the quantities with these slopes, `(m, k)`, move along a null vector."""
        scaled = jnp.where(self.blind, 0, slopes * self.scale)
        return jnp.any(_moves(scaled, self.root, self.null) | (self.blind & (slopes != 0)), axis=1)

    def whiten(self, rows: Array) -> Array:
        """A D T, whose columns are orthonormal or zero."""
        return rows * self.scale @ self.root

    def following(self, rows: Array) -> Self:
        """This decomposition, with the derivatives that `rows` give its root."""
        whitened = self.whiten(rows)
        return self._replace(root=with_derivatives(self.root, whitened.T @ whitened))


def _moves(slopes: Array, root: Array, null: Array) -> Array:
    """Whether each quantity moves along each null vector by more than that vector's rounding.

    Rounding shifts a null vector as noise in the data would shift an estimate.
    """
    noise = covariance(slopes @ root)[0][:, None] * jnp.sum(jnp.abs(null), axis=0)
    return jnp.abs(slopes @ null) > eps(root, 0.8) * (noise + jnp.abs(slopes) @ jnp.abs(null))
