"""The t-test study as hand-written numba `prange` loops, which keep each p-value.

The plain form is NumPy code under `njit` that calls SciPy's compiled t law. The tuned form
allocates nothing, gives each thread a ziggurat generator, and sums the finite series for a whole
number of degrees of freedom, which is fast but has no relative accuracy in a far tail.
"""

import ctypes
import math

import numba
import numpy as np
from harness import Contender
from numba.extending import get_cython_function_address
from scipy.special import cython_special

_NAME = next(
    name
    for name, capsule in cython_special.__pyx_capi__.items()
    if name.endswith("stdtr") and "float" not in repr(capsule)
)
_stdtr = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double, ctypes.c_int)(
    get_cython_function_address("scipy.special.cython_special", _NAME)
)


@numba.njit(parallel=True, fastmath=True)
def _plain(n: int, shift: float, replicates: int) -> np.ndarray:
    pvalues = np.empty(replicates)
    for replicate in numba.prange(replicates):
        y = shift + np.random.standard_normal(n)
        pvalues[replicate] = 2 * _stdtr(n - 1.0, -abs(y.mean()) / y.std() * math.sqrt(n - 1), 0)
    return pvalues


def plain(n: int, shift: float, replicates: int) -> Contender:
    return Contender(lambda: _plain(n, shift, replicates), replicates)


@numba.njit(fastmath=True)
def _pvalue(t: float, df: int) -> float:
    cos2, odd = df / (df + t * t), df % 2
    term, total = 1.0, 0.0
    for j in range(1 + odd, df, 2):
        total += term
        term *= cos2 * j / (j + 1)
    inside = total * math.sqrt(1 - cos2)
    if odd:
        inside = (math.atan(abs(t) / math.sqrt(df)) + inside * math.sqrt(cos2)) * 2 / math.pi
    return 1 - inside


@numba.njit(parallel=True, fastmath=True)
def _tuned(rngs: list, each: int, n: int, shift: float) -> np.ndarray:
    pvalues = np.empty(len(rngs) * each)
    for thread in numba.prange(len(rngs)):
        rng, y = rngs[np.int64(thread)], np.empty(n)
        for replicate in range(thread * each, (thread + 1) * each):
            mean = squares = 0.0
            for i in range(n):
                y[i] = shift + rng.standard_normal()
                mean += y[i] / n
            for i in range(n):
                squares += (y[i] - mean) ** 2
            pvalues[replicate] = _pvalue(mean * math.sqrt(n * (n - 1) / squares), n - 1)
    return pvalues


def tuned(n: int, shift: float, replicates: int, seed: int) -> Contender:
    threads = numba.get_num_threads()
    rngs, each = numba.typed.List(np.random.default_rng(seed).spawn(threads)), replicates // threads
    return Contender(lambda: _tuned(rngs, each, n, shift), each * threads)
