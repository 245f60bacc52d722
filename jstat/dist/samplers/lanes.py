"""Random bits for a whole batch of keys at once.

The bits of a draw are the Threefry cipher of its key and a counter: its position, its purpose and
the number of its attempt. So draws do not depend on how they are batched, and no key is ever split.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import stored
from jstat.special.elementary import cos_sin, log_of_normal

Shape = tuple[int, ...]

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


class Lanes(NamedTuple):
    """The keys and counters of many draws, in flat arrays: XLA vectorizes short rows badly.

    Attributes:
        key: The two words of each draw's key.
        position: Its place among the draws of that key.
        stream: The other word of its counter. The last two bits tell a proposal's numbers apart.
        dtype: That of the draws.
        words: The keys `(b, 2)`, if the lanes are all their draws in order.
    """

    key: tuple[Array, Array]
    position: Array
    stream: Any
    dtype: Any
    words: Array | None = None

    @classmethod
    def in_order(cls, words: Array, size: int, stream: Any, dtype: Any) -> "Lanes":
        """The first `size` draws of each of the keys `words`."""
        count = len(words) * size
        if len(words) == 1:
            return cls((words[0, 0], words[0, 1]), lax.iota(np.uint32, size), stream, dtype, words)
        high, low, position = stored(
            lambda: [
                jnp.broadcast_to(v, (len(words), size)).reshape(count)
                for v in (words[:, :1], words[:, 1:], lax.iota(np.uint32, size))
            ]
        )
        return cls((high, low), position, stream, dtype, words)

    @property
    def shape(self) -> Shape:
        return self.position.shape

    def bits(self, word: int, dtype: Any = None) -> Array:
        """Unsigned integers as wide as `dtype`. Each `word` from 0 to 3 is independent."""

        def compute() -> Array:
            high, low = threefry(self.key, self.stream + np.uint32(word), self.position)
            if jnp.finfo(dtype or self.dtype).bits == 32:
                return high ^ low
            return (high.astype(jnp.uint64) << 32) | low.astype(jnp.uint64)

        return stored(compute)

    def uniform(self, word: int) -> Array:
        """Uniform draws strictly between 0 and 1."""
        return open_unit(self.bits(word), self.dtype)

    def normal(self) -> Array:
        """Standard normal draws from words 0 and 1, by the Box-Muller transform."""
        if self.words is None:
            return self._normal_pair()[0]
        keys = len(self.words)
        size = len(self.position) // keys
        pair = stored(
            Lanes.in_order(self.words, -(-size // 2), self.stream, self.dtype)._normal_pair
        )
        rows = [half.reshape(keys, -1) for half in pair]
        return stored(lambda: jnp.concatenate(rows, axis=1))[:, :size].ravel()

    def _normal_pair(self) -> tuple[Array, Array]:
        radius, angular = jnp.sqrt(-2 * log_of_normal(self.uniform(0))), self.bits(1)
        # The angle covers one quadrant. Its two lowest bits pick a reflection and a swap of axes.
        cosine, sine = cos_sin((4 * open_unit(angular >> 2, self.dtype) - 0.5) * (math.pi / 2))
        cosine = jnp.where(angular & 1 == 0, cosine, -cosine)
        swap = angular & 2 == 0
        return radius * jnp.where(swap, sine, cosine), radius * jnp.where(swap, cosine, sine)


def draw(
    kernel: Callable[..., Array], key: Array, shape: Shape, dtype: Any, part: int, *params: Array
) -> Array:
    """`kernel(lanes, *params)`, as an array of `shape`. It has no derivatives.

    Under `vmap` the kernel still runs once, on the whole batch, so it can branch and loop on what
    any member needs. Samplers that share a key are independent if they differ in `part`.
    """
    size = math.prod(shape)
    if size >= 2**31:
        raise ValueError(f"shape asks for {size:,} draws. Take fewer than 2³¹ from one key.")
    if size == 0:
        return jnp.zeros(shape, dtype)
    words = jax.random.key_data(key)
    if words.shape != (2,):  # a key of another generator
        words = jax.random.bits(key, (2,), jnp.uint32)
    rows = [p if p.size == 1 else jnp.broadcast_to(p, shape) for p in lax.stop_gradient(params)]
    sampler = _batched(kernel, size, np.dtype(dtype), part)
    return sampler(*(v.reshape(1, -1) for v in (words, *rows))).reshape(shape)


@functools.lru_cache(maxsize=256)
def _batched(kernel: Callable[..., Array], size: int, dtype: Any, part: int) -> Any:
    """Maps keys `(b, 2)` and parameters `(b or 1, size or 1)` to draws `(b, size)`."""

    @jax.custom_batching.custom_vmap
    def sampler(words: Array, *params: Array) -> Array:
        # JAX's `split` and `fold_in` use the counters of stream 0.
        lanes = Lanes.in_order(words, size, np.uint32((part + 1) << 24), dtype)
        shape = len(words), size
        flat = (
            v.reshape(()) if v.size == 1 else stored(lambda v=v: jnp.broadcast_to(v, shape).ravel())
            for v in params
        )
        return kernel(lanes, *flat).reshape(shape)

    @sampler.def_vmap
    def _(count: int, batched: list[bool], *args: Array) -> tuple[Array, bool]:
        inner = args[0].shape[-2]

        def merge(v: Array) -> Array:
            return jnp.broadcast_to(v, (count, inner, v.shape[-1])).reshape(-1, v.shape[-1])

        if count == 0:
            return jnp.zeros((0, inner, size), dtype), True
        params = (v if v.shape[:-1] == (1,) else merge(v) for v in args[1:])
        return sampler(merge(args[0]), *params).reshape(count, inner, size), True

    return sampler


def threefry(key: tuple[Array, Array], x: Any, y: Any) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds. On a CPU, JAX's is a loop that makes ten passes over memory."""
    schedule = *key, key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    x, y = key[0] + x, key[1] + y
    for i in range(1, 6):
        for bits in _ROTATIONS[1 - i % 2]:
            x = x + y
            y = ((y << bits) | (y >> (32 - bits))) ^ x
        x, y = x + schedule[i % 3], y + (schedule[(i + 1) % 3] + np.uint32(i))
    return x, y


def open_unit(bits: Array, dtype: Any) -> Array:
    """A uniform number strictly between 0 and 1. Near 0 it uses all the bits, for the tails."""
    scale = 2.0 ** -(8 * bits.dtype.itemsize)
    return jnp.minimum((bits.astype(dtype) + 0.5) * scale, 1 - jnp.finfo(dtype).epsneg)
