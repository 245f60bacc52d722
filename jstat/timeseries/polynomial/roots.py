"""Where the roots of λᵖ − Σ aₖ λᵖ⁻ᵏ lie. An eigenvalue solver would leave a GPU for the host."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.control import replace_if
from jstat.core.precision import eps

_MAX_SWEEPS = 200


def reflections(a: Array) -> Array:
    """The reflection coefficients κ₁ to κₚ, by undoing Levinson's recursion.

    Those before a κ of ±1 are undefined, and not finite.
    """
    found = [a[:0]]
    while len(a):
        a, last = a[:-1], a[-1:]
        a = (a + last * a[::-1]) / ((1 - last) * (1 + last))
        found.insert(0, last)
    return jnp.concatenate(found)


def scaled(a: Array, factor: Array | float) -> Array:
    """The coefficients whose roots are `factor` times those of `a`."""
    return a * factor ** np.arange(1, len(a) + 1, dtype=a.dtype)


def inside(a: Array, radius: float = 1) -> Array:
    """Whether every root is smaller than `radius`."""
    return jnp.all(jnp.abs(reflections(scaled(a, 1 / radius))) < 1)


def shrunk(a: Array, radius: float) -> Array:
    """`a`, with its roots drawn in until they are `inside` the radius. NaN becomes 0."""
    a = jnp.where(jnp.isfinite(a), a, 0)
    return lax.while_loop(lambda a: ~inside(a, radius), lambda a: scaled(a, 0.98), a)


def mirrored(a: Array) -> Array:
    """`a`, with each root λ outside the unit circle moved to 1/λ̄. It is not differentiable.

    That changes the polynomial's gain by the same factor at every frequency.
    """
    if len(a) < 2:
        return jnp.where(jnp.abs(a) > 1, 1 / a, a)

    def flip(a: Array) -> Array:
        roots = _roots(a)
        outside = jnp.abs(roots) > 1
        flipped = -jnp.poly(jnp.where(outside, 1 / roots.conj(), roots)).real[1:]
        return jnp.where(jnp.any(outside), flipped, a)

    return replace_if(~inside(a) & jnp.all(jnp.isfinite(a)), a, flip, a)


def _roots(a: Array) -> Array:
    """All the roots at once, by Weierstrass's iteration."""
    p, polynomial = len(a), jnp.append(1, -a)

    def unsettled(state: tuple[Array, Array]) -> Array:
        z, sweeps = state
        noise = 2 * p * eps(a) * jnp.polyval(jnp.abs(polynomial), jnp.maximum(jnp.abs(z), 1))
        return jnp.any(jnp.abs(jnp.polyval(polynomial, z)) > noise) & (sweeps < _MAX_SWEEPS)

    def sweep(state: tuple[Array, Array]) -> tuple[Array, Array]:
        z, sweeps = state
        gaps = jnp.prod(z[:, None] - z + jnp.eye(p, dtype=a.dtype), axis=1)
        return z - jnp.polyval(polynomial, z) / gaps, sweeps + 1

    # A start that is symmetric about the real axis could never leave that symmetry.
    start = np.exp(2j * np.pi * (np.arange(p) + 0.2) / p).astype(np.result_type(a.dtype, 1j))
    return lax.while_loop(unsettled, sweep, (jnp.asarray(start), jnp.array(0)))[0]
