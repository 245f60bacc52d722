"""Many independent runs of one random function."""

from collections.abc import Callable
from typing import Any

from jax import Array

from jstat.batch.pieces import map_replicates
from jstat.core.inputs import check_count, check_key
from jstat.core.program import trace

_MOST = 2**31 - 1  # `fold_in` takes 32 bits, and the last chunk runs past the end


def replicate(
    fn: Callable[[Array], Any], key: Array, replicates: int, *, chunk: int | None = None
) -> Any:
    """Stack `fn(jax.random.fold_in(key, i))` for i from 0 to `replicates` − 1.

    Replicates run in vectorized chunks, so memory holds the results and little else. An eager call
    uses every core or local device, and compiles once for each distinct computation, whatever the
    number of replicates. Under `jit`, `vmap` or `grad` it is one `lax.map` over the chunks.
    Replicate i gets the same random numbers in every case.

    Args:
        fn: Maps a key to a pytree of arrays, such as a fit. It is traced, so a fit that fails
            inside it reports its status and does not raise.
        key: A key from `jax.random.key`.
        replicates: How many runs.
        chunk: How many runs to vectorize at once. The default suits the device and the size of
            `fn`'s arrays.

    Returns:
        The pytree, with a first axis of length `replicates` on each leaf.

    >>> import jax, jstat
    >>> mean = lambda key: jstat.dist.Normal(0, 1).sample(key, 100).mean()
    >>> print(f"{jstat.replicate(mean, jax.random.key(0), 10_000).std():.2f}")
    0.10
    """
    check_replicates("replicates", replicates, key, chunk)
    return map_replicates(trace(fn, key), key, int(replicates), chunk)


def check_replicates(name: str, count: Any, key: Any, chunk: Any = None) -> None:
    """Raise unless these are valid arguments for `replicate`, whose count the user calls `name`."""
    check_count(name, count)
    if count > _MOST:
        raise ValueError(f"{name} must be at most {_MOST:,}. For more, use several keys.")
    if chunk is not None:
        check_count("chunk", chunk)
    check_key(key)
