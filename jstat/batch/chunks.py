"""How many replicates to vectorize at once."""

import math
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr

# On a CPU, a chunk's few largest arrays should stay in one core's cache.
_CPU_BYTES = 2**18
_CPU_MAX_CHUNK = 256
# On a GPU, a chunk should be long enough to hide the launches and the loops' trips to the host.
_GPU_MEMORY_SHARE = 1 / 64
_GPU_MAX_CHUNK = 2**16


def chunk_size(jaxpr: Jaxpr, device: Any) -> int:
    """A power of two that suits `device`, judged by the largest array that one replicate makes."""
    if device.platform == "cpu":
        budget, most = _CPU_BYTES, _CPU_MAX_CHUNK
    else:
        budget, most = device.memory_stats()["bytes_limit"] * _GPU_MEMORY_SHARE, _GPU_MAX_CHUNK
    return min(2 ** int(math.log2(max(budget / _largest_array(jaxpr), 1))), most)


def _largest_array(jaxpr: Jaxpr) -> int:
    sizes = [1]
    for eqn in jaxpr.eqns:
        arrays = (var.aval for var in eqn.outvars if isinstance(var.aval, jax.core.ShapedArray))
        sizes += [array.size * array.dtype.itemsize for array in arrays]
        for param in jax.tree.leaves(eqn.params):
            if isinstance(param, ClosedJaxpr | Jaxpr):
                sizes.append(_largest_array(getattr(param, "jaxpr", param)))
    return max(sizes)
