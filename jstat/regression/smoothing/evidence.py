"""What the rows on one side of a point say about a smoothing spline there.

The spline is the posterior mean of a curve whose second derivative is white noise, with an
intensity, the `freedom`, of 1 / penalty. So the rows on one side bear on the other only through the
value and slope at the point. This is the two-filter Kalman smoother, in information form.

The information matrix is carried with its determinant. Every update of the two is then a sum of
positive terms, and never divides by a gap or a weight. No digit is lost to close or tied x, and
the formulas stay smooth at a gap, a weight or a freedom of 0.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

_MAX_RUN = 256


class Evidence(NamedTuple):
    """Information J = [[a, −b], [−b, c]] and J·mean = (e, −g), on the value and the onward slope.

    With no freedom, a, b and c are Σw, Σws and Σws² over rows at distance s, and e and g are Σwy
    and Σwsy. d is det J, and (u, v) is d·mean. All are to be divided by `scale`, which makes each
    update linear.
    """

    scale: Array
    a: Array
    b: Array
    c: Array
    d: Array
    e: Array
    g: Array
    u: Array
    v: Array

    def moved(self, gap: Array, freedom: Array) -> "Evidence":
        """The evidence on a point that is `gap` further on."""
        scale, a, b, c, d, e, g, u, v = self
        noise, half, third = freedom * gap, gap / 2, gap * gap / 3
        lost = noise * d
        return Evidence(
            scale + noise * (c + gap * b + third * (a + lost / 4)),
            a + lost,
            b + gap * a + half * lost,
            c + gap * (2 * b + gap * a) + third * lost,
            d,
            e + noise * (u + half * v),
            g + gap * e + noise * (half * u + third / 2 * v),
            u + gap * v,
            v,
        )

    def observed(self, weight: Array, y: Array) -> "Evidence":
        """The evidence with one more row, at the point itself."""
        scale, a, b, c, d, e, g, u, v = self
        return self._replace(
            a=a + weight * scale,
            d=d + weight * c,
            e=e + weight * y * scale,
            u=u + weight * y * c,
            v=v + weight * (y * b - g),
        )


class Meeting(NamedTuple):
    """The evidence from both sides of a point. Each method's value is to be divided by `det`."""

    left: Evidence
    right: Evidence

    def det(self) -> Array:
        L, R = self
        return L.d * R.scale + R.d * L.scale + L.a * R.c + R.a * L.c + 2 * L.b * R.b

    def curve(self, derivative: int) -> Array:
        """The spline or its slope, or its second or third derivative over the freedom."""

        def half(P: Evidence, Q: Evidence) -> Array:
            if derivative == 0:
                return P.u * Q.scale + P.c * Q.e + P.b * Q.g
            if derivative == 1:
                return P.v * Q.scale + P.b * Q.e + P.a * Q.g
            if derivative == 2:
                return P.g * Q.d - P.u * Q.b - P.v * Q.c
            return P.e * Q.d + P.u * Q.a + P.v * Q.b

        return half(self.left, self.right) + (-1) ** derivative * half(self.right, self.left)

    def variance(self, derivative: int) -> Array:
        """The posterior variance of the spline or its slope, for noise of variance 1 / weight."""
        L, R = self
        return L.a * R.scale + R.a * L.scale if derivative else L.c * R.scale + R.c * L.scale


def divider(det: Array) -> Callable[[Array], Array]:
    """Division by a determinant, whose square would overflow in the usual derivative."""
    size = lax.stop_gradient(1 / det)
    factor = 1 / (det * size)
    return lambda value: value * size * factor


def nothing(sides: int, dtype: DTypeLike) -> Array:
    """The evidence of no rows, `(9, sides)`."""
    return jnp.zeros((len(Evidence._fields), sides), dtype).at[0].set(1)


def sweep(rows: Array, freedom: Array) -> Array:
    """The evidence at each row from the rows before it, `(9, sides, n)`.

    `rows`, `(3, sides, n)`, holds the weights, the responses and the gaps to the next row. A long
    series is cut into √n runs. Each is a linear map of the evidence, and those maps give each run
    its start. So the loops make 3√n turns, which suits a GPU, and rounding builds up over no more.
    """
    _, sides, n = rows.shape
    start = nothing(sides, rows.dtype)

    def advance(evidence: Any, row: Array) -> Evidence:
        return Evidence(*evidence).observed(row[0], row[1]).moved(row[2], freedom)

    # Only ratios of the evidence matter, so what it is divided by needs no derivative.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(evidence: Array, row: Array) -> tuple[Array, Array]:
        new = advance(evidence, row)
        return jnp.stack(new) * lax.stop_gradient(1 / new.scale), evidence

    if n <= _MAX_RUN:
        return jnp.moveaxis(lax.scan(step, start, jnp.moveaxis(rows, 2, 0))[1], 0, 2)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def extend(maps: Evidence, row: Array) -> tuple[Evidence, None]:
        new = advance(maps, row)
        factor = lax.stop_gradient(1 / new.scale[0])
        return Evidence(*(part * factor for part in new)), None

    def cross(evidence: Array, run: Array) -> tuple[Array, Array]:
        new = jnp.sum(run * evidence, axis=1)
        return new / lax.stop_gradient(new[0]), evidence

    length, size = math.isqrt(n), len(start)
    runs = jnp.pad(rows, ((0, 0), (0, 0), (0, -n % length))).reshape(3, sides, -1, length)
    runs = jnp.moveaxis(runs, 3, 0)
    identity = jnp.eye(size, dtype=rows.dtype)[..., None, None] * jnp.ones_like(runs[0, 0])
    maps = jnp.stack(lax.scan(extend, Evidence(*identity), runs)[0])
    starts = lax.scan(cross, start, jnp.moveaxis(maps, 3, 0))[1]
    found = lax.scan(step, jnp.moveaxis(starts, 0, 2), runs)[1]
    return jnp.moveaxis(found, 0, 3).reshape(size, sides, -1)[..., :n]
