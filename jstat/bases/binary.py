"""Binary test signals."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import check_choice, check_count

# For a register of k bits, the j for which x^k + x^j + 1 is primitive, or three where none is.
_TAPS = {
    2: (1,), 3: (2,), 4: (3,), 5: (3,), 6: (5,), 7: (6,), 8: (7, 6, 1), 9: (5,), 10: (7,), 11: (9,),
    12: (11, 10, 4), 13: (12, 11, 8), 14: (13, 12, 2), 15: (14,), 16: (15, 13, 4), 17: (14,),
    18: (11,), 19: (18, 17, 14), 20: (17,),
}  # fmt: skip


def binary_sequence(bits: int, *, length: int | None = None) -> Array:
    """A maximum-length sequence of ±1, with the period P = 2^`bits` − 1.

    Its circular autocovariance about 0 is 1 at lag 0 and −1/P at the others, so it is nearly white.
    It starts with `bits` ones, as `scipy.signal.max_len_seq` does.

    Args:
        bits: The length of the shift register, from 2 to 20.
        length: How many values, by default one period.

    >>> from jstat import bases
    >>> print(bases.binary_sequence(3))
    [ 1.  1.  1. -1.  1. -1. -1.]
    """
    check_choice("bits", bits, _TAPS)
    length = 2**bits - 1 if length is None else length
    check_count("length", length)
    s, stride = np.ones(bits, bool), 1
    while len(s) < length:
        # Squaring the polynomial modulo 2 doubles every lag, so ever longer runs follow at once.
        stride *= 1 + (len(s) >= 2 * bits * stride)
        lags = [stride * (bits - tap) for tap in (0, *_TAPS[bits])]
        s = np.append(s, np.logical_xor.reduce([s[-lag:][: min(lags)] for lag in lags]))
    return jnp.asarray(2.0 * s[:length] - 1)
