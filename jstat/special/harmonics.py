"""Real spherical harmonics of degrees 1 to ℓ, at points and on grids.

Each is a polynomial in z, times the real or imaginary part of (x + iy)ᵐ. Unlike a formula in the
angles, that has derivatives at the poles.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


def indices(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """The degree l and the order m of each harmonic, with m from −l to l within a degree."""
    position = np.arange(1, (degree + 1) ** 2)
    degrees = np.sqrt(position).astype(int)
    return degrees, position - degrees * (degrees + 1)


def harmonics(points: Array, degree: int) -> Array:
    """The orthonormal harmonics at unit vectors `(..., 3)`, as `(..., ℓ² + 2ℓ)`."""
    x, y, z = jnp.unstack(points, axis=-1)
    return _polar(jnp, z, degree) * _azimuthal(jnp, x, y, degree)


def on_grid(coef: Array, angles: np.ndarray, azimuths: np.ndarray) -> Array:
    """Σ βₖYₖ at each pair of a polar angle and an azimuth, `(..., angles, azimuths)`."""
    degree = math.isqrt(coef.shape[-1])
    down = _polar(np, np.cos(angles), degree) * np.sin(angles)[:, None] ** abs(indices(degree)[1])
    around = _azimuthal(np, np.cos(azimuths), np.sin(azimuths), degree)
    return (coef[..., None, :] * down.astype(coef.dtype)) @ around.T.astype(coef.dtype)


def curvature_bound(coef: Array) -> Array:
    """A bound on the second derivative of Σ βₖYₖ in the angle along any circle."""
    degrees = indices(math.isqrt(coef.shape[-1]))[0]
    each = np.arange(1, degrees[-1] + 1)
    sizes = jnp.sqrt(coef**2 @ (degrees[:, None] == each).astype(coef.dtype))
    # The addition theorem bounds each degree's part, and Bernstein's inequality its derivatives.
    return sizes @ (each**2 * np.sqrt((2 * each + 1) / (4 * math.pi))).astype(coef.dtype)


def _polar(xp: Any, z: Any, degree: int) -> Any:
    """The normalized associated Legendre functions over sinᵐ θ, raising all orders at once."""
    z, m = z[..., None], np.arange(degree + 1)
    diagonal = np.sqrt(np.cumprod(np.append(1, 1 + 0.5 / m[1:])) * (1 + (m > 0)) / (4 * math.pi))
    last, this, columns = 0 * z, (diagonal * (m == 0)).astype(z.dtype) + 0 * z, []
    for n in range(1, degree + 1):
        up = np.sqrt((m < n) * (4 * n**2 - 1) / np.maximum(n**2 - m**2, 1))
        back = up * np.sqrt(np.maximum((n - 1) ** 2 - m**2, 0) / abs(4 * (n - 1) ** 2 - 1))
        up, back, start = (v.astype(z.dtype) for v in (up, back, diagonal * (m == n)))
        last, this = this, up * z * this - back * last + start
        columns += [this[..., n:0:-1], this[..., : n + 1]]
    return xp.concatenate(columns, axis=-1)


def _azimuthal(xp: Any, x: Any, y: Any, degree: int) -> Any:
    cosines, sines = [xp.ones_like(x)], [xp.zeros_like(x)]
    for _ in range(degree):
        cosine, sine = cosines[-1], sines[-1]
        cosines.append(x * cosine - y * sine)
        sines.append(x * sine + y * cosine)
    return xp.stack([cosines[m] if m >= 0 else sines[-m] for m in indices(degree)[1]], axis=-1)
