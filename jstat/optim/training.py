"""The loop of fixed length that trains a model, and that autodiff can follow."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jstat.core.program import Program, trace
from jstat.core.record import Record, static
from jstat.core.rules import custom_jvp
from jstat.optim.proximal import soft_threshold

_CPU_BLOCK, _GPU_BLOCK = 2**9, 2**16


def sum_over_rows(fn: Callable[..., Any], shares: Array, *rows: Array) -> Any:
    """`fn(shares, *rows)`, which is a weighted sum, from blocks of rows that fit the cache."""
    blocks = len(shares) // (_CPU_BLOCK if jax.default_backend() == "cpu" else _GPU_BLOCK)
    if blocks <= 1:
        return fn(shares, *rows)

    def split(v: Array, mode: str) -> Array:
        v = jnp.pad(v, [(0, -len(v) % blocks), *[(0, 0)] * (v.ndim - 1)], mode)
        return v.reshape(blocks, -1, *v.shape[1:])

    def add(total: Any, block: list[Array]) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, part(*block)), None

    part = jax.checkpoint(fn, prevent_cse=False)
    zero = jax.tree.map(lambda v: jnp.zeros(v.shape, v.dtype), jax.eval_shape(fn, shares, *rows))
    return lax.scan(add, zero, [split(shares, "constant"), *(split(v, "edge") for v in rows)])[0]


class Cost(Record):
    """Σ shares · losses(x, *rows) + ½ Σ l2 x² + Σ l1 |x|, over a pytree x.

    `losses` is a pytree too. `l2` is a pytree like x, and so are `l1` and `mask` unless they are
    None. Where `mask` is 0, x is held as it is.
    """

    losses: Any
    rows: tuple[Array, ...]
    shares: Array
    l2: Any
    l1: Any
    mask: Any

    def misfit(self, x: Any, shares: Array) -> Array:
        """The weighted sum of the losses alone."""
        return sum_over_rows(lambda w, *rows: w @ self.losses(x, *rows), shares, *self.rows)

    def penalty(self, x: Any) -> Array:
        terms = jax.tree.map(lambda x, l2: l2 * x * x / 2, x, self.l2)
        if self.l1 is not None:
            terms = terms, jax.tree.map(lambda x, l1: l1 * jnp.abs(x), x, self.l1)
        return sum(map(jnp.sum, jax.tree.leaves(terms)))  # type: ignore[return-value]

    def slope(self, x: Any) -> tuple[Array, Any]:
        """The value, and the subgradient of least norm, which is 0 at a minimum."""
        misfit = jax.value_and_grad(lambda x, w, *rows: jnp.sum(w * self.losses(x, *rows)))
        value, grad = sum_over_rows(lambda *block: misfit(x, *block), self.shares, *self.rows)
        grad = jax.tree.map(lambda g, x, l2: g + l2 * x, grad, x, self.l2)
        if self.l1 is not None:
            grad = jax.tree.map(_subgradient, grad, x, self.l1)
        return value + self.penalty(x), self.masked(grad)

    def masked(self, tree: Any) -> Any:
        if self.mask is None:
            return tree
        return jax.tree.map(lambda v, mask: jnp.where(mask == 0, 0, v), tree, self.mask)

    def confined(self, new: Any, x: Any, grad: Any) -> Any:
        """A step from x that stops at each kink, so that any optimizer makes exact zeros."""
        new = jax.tree.map(lambda new, x: new.astype(x.dtype), new, x)  # a line search widens
        return self.masked(new if self.l1 is None else jax.tree.map(_stop, new, x, grad, self.l1))

    def dealt(self, key: Array, batches: int) -> tuple[Array, tuple[Array, ...]]:
        """The shares and rows, at random in batches whose costs average to the whole.

        Each run of `batches` rows gives one to each batch. A shuffle would need a long sort.
        """
        n, (first, second) = len(self.shares), jax.random.split(key)
        runs = jnp.arange(0, n, batches, dtype=jnp.int32)
        order = jax.random.permutation(first, jnp.arange(batches, dtype=jnp.int32))
        turns = jax.random.randint(second, runs.shape, 0, batches, jnp.int32)
        index = runs + (order[:, None] + turns) % batches
        shares, *rows = (jnp.take(v, index, 0, mode="clip") for v in (self.shares, *self.rows))
        return jnp.where(index < n, batches * shares, 0), tuple(rows)


def _subgradient(grad: Array, x: Array, l1: Array) -> Array:
    return jnp.where(x == 0, soft_threshold(grad, l1), grad + l1 * jnp.sign(x))


def _stop(new: Array, x: Array, grad: Array, l1: Array) -> Array:
    side = jnp.sign(jnp.where(x == 0, -grad, x))
    return jnp.where((l1 > 0) & (new * side <= 0), 0, new)


class Trainer(Record):
    """An optax optimizer as traced programs, so that an equal one compiles nothing new."""

    start: Program
    step: Program
    searches: bool = static()

    @classmethod
    def of(cls, optimizer: optax.GradientTransformation, cost: Cost, x: Any, batches: int) -> Self:
        """Trace it for a cost and a point of these shapes."""
        solver, trials = optax.with_extra_args_support(optimizer), []

        def step(cost: Cost, x: Any, state: Any, value: Array, grad: Any) -> tuple[Any, Any]:
            def value_fn(new: Any) -> Array:
                trials.append(True)
                new = cost.confined(new, x, grad)
                return cost.misfit(new, cost.shares) + cost.penalty(new)

            changes, after = solver.update(
                grad, state, x, value=value, grad=grad, value_fn=value_fn
            )
            after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, state)
            return cost.confined(optax.apply_updates(x, changes), x, grad), after

        def cut(v: Array) -> Any:
            return jax.ShapeDtypeStruct((-(-v.shape[0] // batches), *v.shape[1:]), v.dtype)

        batch = dataclasses.replace(cost, rows=tuple(map(cut, cost.rows)), shares=cut(cost.shares))
        start, value = trace(solver.init, x), jax.ShapeDtypeStruct((), cost.shares.dtype)
        return cls(start, trace(step, batch, x, start.code.output, value, x), bool(trials))


class Trained(NamedTuple):
    """The point that was kept, and the way there.

    Attributes:
        x: The last point, or the one with the least held-out loss.
        epoch: How many epochs led to it.
        history: The cost in each epoch, as the mean over its batches before their steps.
        held_out: The held-out loss at the start and after each epoch, or None.
    """

    x: Any
    epoch: Array
    history: Array
    held_out: Array | None


def train(
    trainer: Trainer, cost: Cost, x: Any, *, epochs: int, batches: int, key: Any, held_out: Any
) -> Trained:
    """Pass over the rows `epochs` times. `held_out`, unless None, weights the rows that judge.

    Reverse mode keeps x and the optimizer's state for each epoch, and for one epoch's batches.
    """

    def step(now: tuple[Any, Any], batch: tuple[Array, Any]) -> tuple[Any, Array]:
        part = dataclasses.replace(cost, shares=batch[0], rows=batch[1])
        value, grad = part.slope(now[0])
        return trainer.step(part, *now, value, grad), value

    def judge(best: Any, x: Any, epoch: Array) -> tuple[Any, Any]:
        if held_out is None:
            return best, None
        loss = cost.misfit(x, held_out)
        return jax.tree.map(
            lambda a, b: jnp.where(loss < best[0], a, b), (loss, x, epoch), best
        ), loss

    def advance(carry: tuple[Any, Any], epoch: Array) -> tuple[Any, Any]:
        now, best = carry
        best, loss = judge(best, now[0], epoch)
        if batches == 1:
            now, values = step(now, (cost.shares, cost.rows))
        else:
            dealt = cost.dealt(jax.random.fold_in(key, epoch), batches)
            now, values = lax.scan(jax.checkpoint(step, prevent_cse=False), now, dealt)
        return (now, best), (jnp.mean(values), loss)

    last = jnp.int32(epochs)
    best = None if held_out is None else (jnp.full((), jnp.inf, held_out.dtype), x, last)
    ((x, _), best), (history, losses) = lax.scan(
        jax.checkpoint(advance, prevent_cse=False),
        ((x, trainer.start(x)), best),
        jnp.arange(epochs, dtype=jnp.int32),
    )
    x = _no_derivative(x) if trainer.searches else x
    if held_out is None:
        return Trained(x, last, history, None)
    (_, x, last), loss = judge(best, x, last)
    return Trained(x, last, history, jnp.append(losses, loss))


@custom_jvp
def _no_derivative(x: Any) -> Any:
    return x


@_no_derivative.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    # Reverse mode cannot follow a search, and near a minimum forward mode follows rounding errors.
    raise ValueError(
        "optimizer searches along a line, so its fit has no reliable derivative. Use one that does "
        "not, such as the default, or polish the fit with jstat.nls."
    )
