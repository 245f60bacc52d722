"""The law of a finite table."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.expectation import Nodes, table_nodes
from jstat.dist.law import Shape
from jstat.dist.parameters import divergence_term, leeway, optional, standardized, unmoved
from jstat.dist.quantiles import smaller_tail
from jstat.dist.univariate import Discrete, Support
from jstat.special.elementary import log
from jstat.special.tails import Side, either_tail

_FEW = 32  # up to this many outcomes, a draw is compared with every threshold


class Categorical(Discrete):
    """One of k outcomes, with the probabilities `p` or `softmax(logits)` along the last axis.

    The outcomes are 0, …, k − 1, or else `values`, which may be in any order and may repeat.
    Probabilities that do not sum to 1, to half the digits of their dtype, are invalid. Others are
    divided by their sum.

    >>> from jstat import dist
    >>> print(dist.Categorical([0.5, 0.25, 0.25], values=[-1, 2, 10]).mean)
    2.5
    """

    p: Array
    logits: Array
    values: Array | None = None
    _own_axes: ClassVar = {"p": 1, "logits": 1, "values": 1}

    def __init__(
        self,
        p: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
        values: ArrayLike | None = None,
    ) -> None:
        if (p is None) == (logits is None):
            raise ValueError("Categorical needs exactly one of p and logits.")
        super().__init__(**optional(p=p, logits=logits, values=values))
        shapes = {name: np.shape(value) for name, value in vars(self).items()}
        lengths = {shape[-1] if shape else 0 for shape in shapes.values()}
        if len(lengths) > 1 or 0 in lengths:
            raise ValueError(f"The last axis must have one entry for each outcome, but {shapes}.")

    def _chances(self) -> Array:
        if "p" in vars(self):
            return self.p / jnp.sum(self.p, axis=-1, keepdims=True)
        return jax.nn.softmax(self.logits)

    def _log_chances(self) -> Array:
        """The logarithms of `_chances`, with finite derivatives where those are 0."""
        if "p" in vars(self):
            return jnp.where(self.p > 0, log(jnp.where(self.p > 0, self._chances(), 1)), -jnp.inf)
        return jax.nn.log_softmax(self.logits)

    def _margins(self) -> Array:
        return self.p if "p" in vars(self) else jnp.ones_like(self.logits)

    def _outcomes(self) -> Array:
        p = self._chances()
        return jnp.arange(p.shape[-1], dtype=p.dtype) if self.values is None else self.values

    def _possible(self) -> Array:
        return self.p > 0 if "p" in vars(self) else self.logits > -jnp.inf

    def _log_chance(self, chosen: Array) -> Array:
        """The log probability of the `chosen` outcomes together."""
        some = jnp.any(chosen & self._possible(), axis=-1)
        chosen |= ~some[..., None]  # for finite derivatives
        if "p" in vars(self):
            value = log(jnp.sum(jnp.where(chosen, self._chances(), 0), axis=-1))
        else:
            logs = jnp.where(chosen, self._log_chances(), -jnp.inf)
            value = jax.nn.logsumexp(logs, axis=-1)
        return jnp.where(some, value, -jnp.inf)

    def _valid(self) -> Array:
        p = self.p if "p" in vars(self) else self._chances()
        entries = jnp.all((p >= 0) & jnp.isfinite(self._outcomes()), axis=-1)
        return entries & (jnp.abs(jnp.sum(p, axis=-1) - 1) <= leeway(p, -1))

    def _support(self) -> Support:
        outcomes, possible = self._outcomes(), self._possible()
        low = jnp.min(jnp.where(possible, outcomes, jnp.inf), axis=-1)
        return low, jnp.max(jnp.where(possible, outcomes, -jnp.inf), axis=-1)

    def _checked_log_prob(self, x: Array) -> Array:
        return self._log_prob(x)

    def _log_prob(self, x: Array) -> Array:
        return self._log_chance(self._outcomes() == x[..., None])

    def _tail(self, x: Array, upper: bool) -> Array:
        chosen = (self._outcomes() > x[..., None]) == upper
        tail, rest = (jnp.sum(jnp.where(c, self._chances(), 0), -1) for c in (chosen, ~chosen))
        return jnp.where(tail > 0.5, 1 - rest, tail)

    def _onset(self, x: Array) -> Array:
        return self._onset_of_tail(x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        side = self._tail(x, True) < 0.5
        smaller = self._log_chance((self._outcomes() > x[..., None]) == side[..., None])
        return either_tail(smaller, side == upper)

    def _inner_quantile(self, p: Array, upper: bool) -> Array:
        outcomes, chances = jnp.broadcast_arrays(self._outcomes(), self._chances())
        order = jnp.argsort(outcomes, axis=-1)
        outcomes, chances = (jnp.take_along_axis(v, order, -1) for v in (outcomes, chances))
        side, level = (v[..., None] for v in smaller_tail(p, upper))
        # Each outcome is reached unless the one before it is enough.
        below = jnp.cumsum(jnp.roll(chances, 1, -1).at[..., 0].set(0), -1)
        onward = lax.cumsum(chances, chances.ndim - 1, reverse=True)
        rounding = jnp.where(p > 0.5, eps(p) / 4, 0)[..., None]  # of p itself
        before = jnp.where(side, onward > level + rounding, below < level - rounding)
        reached = jnp.max(jnp.where(before & (chances > 0), outcomes, -jnp.inf), axis=-1)
        return jnp.where(reached > -jnp.inf, reached, self._support()[0])

    def _mean(self) -> Array:
        return jnp.sum(self._chances() * self._outcomes(), axis=-1)

    def _variance(self) -> Array:
        return jnp.sum(self._chances() * (self._outcomes() - self._mean()[..., None]) ** 2, axis=-1)

    def _nodes(self, batch: Shape, kink: Array | None) -> Nodes:
        return table_nodes(*(_rows(v, batch) for v in (self._outcomes(), self._chances())))

    def _draw(self, key: Array, shape: Shape) -> Array:
        outcomes, total = self._outcomes(), jnp.cumsum(lax.stop_gradient(self._chances()), axis=-1)
        u, count = samplers.uniform(key, shape, total.dtype) * total[..., -1], total.shape[-1]
        if count <= _FEW:
            draws = jnp.broadcast_to(outcomes[..., 0], shape)
            for i in range(1, count):
                draws = jnp.where(u > total[..., i - 1], outcomes[..., i], draws)
            return draws
        index = jnp.zeros(shape, jnp.int32)
        for step in 2 ** np.arange((count - 1).bit_length(), dtype=np.int32)[::-1]:
            index += jnp.where(u > _pick(total, index + (step - 1)), step, 0)
        return _pick(outcomes, index)

    def _whiten(self, change: Self) -> Array:
        p, dot = jax.jvp(Categorical._chances, (self,), (change,))
        given = vars(change).get("p", dot)
        leaves = jnp.abs(jnp.sum(given, -1)) > eps(p, 0.5) * jnp.sum(jnp.abs(given), -1)
        fixed = unmoved(leaves & ("p" in vars(self)))[..., None]  # p must keep summing to 1
        if self.values is None or change.values is None:
            return _rows(standardized(dot, p) + fixed, self.batch_shape)
        # Equal values are one outcome, whose row is shared out among its copies.
        same = (self.values[..., None] == self.values[..., None, :]).astype(p.dtype)
        p, dot = (jnp.einsum("...ij,...j->...i", same, v) for v in (p, dot))
        rows = standardized(dot, p * same.sum(-1)) + unmoved(change.values)
        return _rows(rows + fixed, self.batch_shape)

    def _closed_divergence(self, other: Self) -> Array | None:
        p, q = self._chances(), other._chances()
        if self.values is not None or other.values is not None or p.shape[-1] != q.shape[-1]:
            return None
        terms = divergence_term(p, q - p, self._log_chances() - other._log_chances())
        return jnp.sum(jnp.where(self._possible() & ~other._possible(), jnp.inf, terms), axis=-1)


def _rows(table: Array, batch: Shape) -> Array:
    """`table`, over the whole batch and with the outcomes along the first axis."""
    return jnp.moveaxis(jnp.broadcast_to(table, (*batch, table.shape[-1])), -1, 0)


def _pick(table: Array, index: Array) -> Array:
    """Each element's entry of its own table. An index beyond the end picks the last."""
    count = table.shape[-1]
    starts = jnp.arange(0, table.size, count, dtype=jnp.int32).reshape(table.shape[:-1])
    return table.ravel().at[starts + jnp.minimum(index, count - 1)].get(mode="promise_in_bounds")
