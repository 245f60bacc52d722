"""A set of coordinates, with the inverse root of the Hessian on it, kept as they come and go."""

import functools
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.precision import eps
from jstat.linalg.cholesky import inverse_root
from jstat.linalg.products import irregular
from jstat.optim.quadratic import Quadratic, pick

_MANY_SLOTS = 400


class Border(NamedTuple):
    """Coordinates that would join a support.

    Attributes:
        members: Which they are, `(b,)`.
        shadow: The combination of the support that each is nearest to, `(b, slots)`.
        rest: The Hessian of what that leaves of them, `(b, b)`.
        floor: The length of the rounding noise in each such remainder.
    """

    members: Array
    shadow: Array
    rest: Array
    floor: Array


class Support(NamedTuple):
    """Coordinates in a fixed number of slots.

    Attributes:
        members: The coordinate in each slot, or None if each coordinate has a slot of its own.
        used: Which slots hold one.
        root: R with RᵀR the inverse Hessian of the used slots. The rest of it is 0.
    """

    members: Array | None
    used: Array
    root: Array

    @classmethod
    def empty(cls, theta: Array, slots: int) -> Self:
        index = None if slots == len(theta) else jnp.zeros(slots, jnp.int32)
        return cls(index, jnp.zeros(slots, bool), jnp.zeros((slots, slots), theta.dtype))

    @classmethod
    def of(cls, problem: Quadratic, priority: Array, like: "Support") -> Self:
        """The coordinates of positive `priority`, as far as they fit and are independent."""
        slots = len(like.used)
        index = None if like.members is None else largest(priority, slots)

        def factored(size: int) -> tuple[Array, Array]:
            first = None if index is None else index[:size]
            hessian = restricted(problem, first, pick(priority, first) > 0)
            root, used = inverse_root(hessian, 0, eps(hessian, 0.5))
            more = 0, slots - size
            return jnp.pad(used, more), jnp.pad(jnp.where(used, root, 0).T, more)

        if index is None or slots < _MANY_SLOTS:
            return cls(index, *factored(slots))
        # The cost is the cube of the size, and the slots in use come first.
        sizes = [int(share * slots) for share in (0.4, 0.63, 1)]
        least = jnp.sum(jnp.sum(priority > 0) > np.array(sizes[:-1]))
        return cls(index, *lax.switch(least, [functools.partial(factored, s) for s in sizes]))

    def emptied(self) -> Self:
        return self._replace(used=jnp.zeros_like(self.used), root=jnp.zeros_like(self.root))

    def widened(self, slots: int) -> Self:
        """The same support in more slots."""
        assert self.members is not None
        more = 0, slots - len(self.used)
        return type(self)(*(jnp.pad(part, more) for part in (self.members, self.used, self.root)))

    def take(self, v: Array) -> Array:
        """The entries of a vector, `(k,)`, by slot."""
        return jnp.where(self.used, pick(v, self.members), jnp.zeros((), v.dtype))

    def put(self, values: Array, into: Array) -> Array:
        """`into`, `(k,)`, with the used slots' values in their places."""
        if self.members is None:
            return jnp.where(self.used, values, into)
        return into.at[jnp.where(self.used, self.members, len(into))].set(values, mode="drop")

    def solve(self, v: Array) -> Array:
        """H⁻¹v, by slot."""
        return (self.root @ v) @ self.root

    def inflation(self, problem: Quadratic) -> Array:
        """About the sum of the variance inflation factors, from one product with the root."""
        probe = irregular(self.root) * (1 - 2 * (np.arange(len(self.used)) % 2))
        return jnp.sum((self.root @ (probe.astype(self.root.dtype) * self.take(problem.size))) ** 2)

    def border(self, problem: Quadratic, index: Array) -> Border:
        """Project some other coordinates on the support."""
        effects = problem.hessian.block(index, self.members) @ self.root.T
        own = problem.hessian.block(index, index) + jnp.diag(problem.l2[index])
        shadow, size = effects @ self.root, problem.size
        parts = jnp.sum((shadow * self.take(size)) ** 2, axis=1) + size[index] ** 2
        return Border(index, shadow, own - effects @ effects.T, 2 * jnp.sqrt(eps(size) * parts))

    def add(self, border: Border, wanted: Array) -> tuple[Self, Array, Array]:
        """The support with the `wanted` ones, which were independent, and which found a slot."""
        rest = jnp.where(wanted & wanted[:, None], border.rest, 0)
        root, independent = inverse_root(rest, border.floor, 0)
        slots = border.members if self.members is None else largest(~self.used, len(wanted))
        free = ~self.used[slots]
        joins = independent & free
        corner = jnp.where(joins, root, 0).T
        placed = (slots[:, None] == jnp.arange(len(self.used))).astype(root.dtype)
        rows, to = corner @ (placed - border.shadow), jnp.where(joins, slots, len(self.used))
        index = (
            None if self.members is None else self.members.at[to].set(border.members, mode="drop")
        )
        used, root = (
            self.used.at[to].set(True, mode="drop"),
            self.root.at[to].set(rows, mode="drop"),
        )
        return type(self)(index, used, root), independent, free

    def drop(self, slot: Array) -> tuple[Self, Array]:
        """The support without a slot, and that slot's column of the inverse Hessian as it was.

        A reflection gathers the slot's whole part in one row of the root, which is then removed.
        """
        own, column = jnp.arange(len(self.used)) == slot, self.root[:, slot]
        length = jnp.sqrt(column @ column)
        mirror = column + jnp.where(own, jnp.where(column < 0, -length, length), 0)
        inverse, image = jnp.stack([column, mirror]) @ self.root
        root = self.root - jnp.outer(mirror / (length * jnp.abs(mirror[slot])), image)
        root = jnp.where(own | own[:, None], 0, root)
        return self._replace(used=self.used & ~own, root=root), inverse


def restricted(problem: Quadratic, index: Array | None, used: Array) -> Array:
    """The Hessian on the used slots, with zeros in the others."""
    hessian = problem.hessian.block(index, index) + jnp.diag(pick(problem.l2, index))
    return jnp.where(used & used[:, None], hessian, 0)


def largest(scores: Array, count: int) -> Array:
    """The positions of the highest scores, the earlier first among equals."""
    return lax.top_k(scores.astype(jnp.float32), count)[1]  # in float64 it would sort them all
