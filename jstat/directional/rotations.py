"""Rotations of space from rotation vectors."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.control import stored
from jstat.core.inputs import as_floats
from jstat.special.elementary import polynomial
from jstat.special.sphere import dot

# p times this is K, with its rows end to end.
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)


def rotation(p: ArrayLike) -> Array:
    """The matrix that turns space about `p` by θ = ‖p‖ radians, by the right-hand rule.

    It is exp K = I + (sin θ / θ) K + ((1 − cos θ) / θ²) K², where K x = p × x. It is differentiable
    to any order, at p = 0 too.

    Args:
        p: Rotation vectors, `(..., 3)`. One that is not finite gives a matrix of NaN.

    Returns:
        The matrices, `(..., 3, 3)`.

    >>> from jstat import directional
    >>> print(directional.rotation([0, 0, math.pi / 6])[:, 0].round(4))
    [0.866 0.5   0.   ]
    """
    (p,) = as_floats(p=p)
    if p is None or p.shape[-1:] != (3,):
        raise ValueError(f"p must have shape (..., 3), but has {getattr(p, 'shape', None)}.")
    return _rotation(p)


@compiled()
def _rotation(p: Array) -> Array:
    square = dot(p, p)
    small = square < 1
    angle, near = jnp.sqrt(jnp.where(small, 1, square)), jnp.where(small, -square / 4, 0)
    cosine, sinc = (
        polynomial([1 / math.factorial(2 * i + k) for i in range(8)], near) for k in (0, 1)
    )
    # The unit quaternion is (w, scale · p).
    w, scale = stored(
        lambda: (
            jnp.where(small, cosine, jnp.cos(angle / 2)),
            jnp.where(small, sinc / 2, jnp.sin(angle / 2) / angle),
        )
    )
    v = scale[..., None] * p
    outer = (v[..., None] * v[..., None, :]).reshape(*p.shape[:-1], 9)
    skew = (w[..., None] * v) @ _CROSS.astype(p.dtype)
    diagonal = (w * w - 0.5)[..., None] * np.eye(3, dtype=p.dtype).ravel()
    return (2 * (outer + skew + diagonal)).reshape(*p.shape, 3)
