"""The best of several local maxima of an ARMA likelihood.

Most lesser maxima lie near the ridge on which a root of A cancels one of C. So the search fits the
model with one root less on each side, then the full model, and then, unless that is clearly the
better of the two, starts again from both ends of the ridge.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.status import Status
from jstat.linalg.cholesky import inverse_root
from jstat.optim.driver import Point, Problem, minimize
from jstat.optim.second_order import positive_root
from jstat.timeseries.moving_average.likelihood import Likelihood
from jstat.timeseries.polynomial.filters import delayed, monic, recurse, resized
from jstat.timeseries.polynomial.levinson import long_autoregression
from jstat.timeseries.polynomial.roots import inside, mirrored, shrunk

_REDUCED, _FULL, _LAST = 0, 1, 4
_RIDGE_END, _START_RADIUS = 0.9, 0.98
# Likelihood ratios, as χ². The first is about the 1% point for a pair of roots that cancel. That is
# more than for one parameter, since the pair may lie anywhere on the ridge.
SIGNIFICANT, _CLEAR = 10, 60


class Maximum(NamedTuple):
    """Where the search ended.

    Attributes:
        x: The parameters.
        point: The loss and its derivatives there. Its memory is σ².
        status: Whether that is a maximum.
        reduced: The least loss of the model with one root less on each side.
    """

    x: Array
    point: Point
    status: Array
    reduced: Array


def search(likelihood: Likelihood, optimizer: Any, max_steps: Array, run: Array) -> Maximum:
    """Run Newton's method from each start in turn, in one loop, so that it is compiled once."""
    n, k, p, q = len(likelihood.target), len(likelihood.Z), likelihood.p, likelihood.q
    in_reduced = np.concatenate([np.ones(k, bool), np.arange(p) < p - 1, np.arange(q) < q - 1])
    starts = _starts(likelihood, in_reduced[k:])
    zero, ok = jnp.zeros_like(starts[0, 0]), Status.OK.value

    def rank(found: Maximum) -> Array:
        # A run that found no maximum counts only if it is clearly better than those that did.
        value = found.point.value + jnp.where(found.status == ok, 0, SIGNIFICANT / (2 * n))
        return jnp.where(jnp.isnan(value), jnp.inf, value)

    def turn(state: tuple[Array, Maximum, Array]) -> tuple[Array, Maximum, Array]:
        stage, best, small = state
        beta, a, c = likelihood.split(small)
        root = jnp.where(stage == _FULL + 1, _RIDGE_END, -_RIDGE_END).astype(small.dtype)
        ridge = jnp.concatenate([beta, -_with_root(-a, root), _with_root(c, root)])
        init = jnp.where(stage <= _FULL, starts[jnp.minimum(stage, _FULL)], ridge)
        init = jnp.where(stage == _LAST, best.x, init)
        problem = _problem(likelihood, (stage != _REDUCED) | in_reduced)
        go = run & ((stage != _LAST) | (best.status == ok))
        found = Maximum(
            *minimize(problem, init, optimizer=optimizer, max_steps=max_steps, run=go), best.reduced
        )
        better = (stage <= _FULL) | jnp.where(stage == _LAST, go, rank(found) < rank(best))
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), found, best)
        first = stage == _REDUCED
        best = best._replace(reduced=jnp.where(first, best.point.value, best.reduced))
        gain = 2 * n * (best.reduced - best.point.value)
        clear = (stage == _FULL) & (best.status == ok) & (gain > _CLEAR) & (p + q <= 2)
        # The last turn starts at the maximum, and leaves the Hessian that belongs to it.
        stage = jnp.where(clear | ((stage == _FULL) & (q == 0)), _LAST, stage + 1)
        return stage, best, jnp.where(first, jnp.where(best.status == ok, best.x, init), small)

    x, unfinished = starts[0], jnp.int32(Status.NOT_CONVERGED.value)
    blank = Point(zero, x, jnp.outer(x, x), zero, unfinished, zero)
    start = jnp.int32(_REDUCED if q else _FULL), Maximum(x, blank, unfinished, zero), x
    return lax.while_loop(lambda state: state[0] <= _LAST, turn, start)[1]


def _problem(likelihood: Likelihood, free: Array) -> Problem:
    def slope(x: Array) -> tuple[Array, Any]:
        values, grad = jax.value_and_grad(likelihood.loss_and_variance, has_aux=True)(x)
        return grad, (values, grad)

    def examine(x: Array, _: Point) -> Point:
        hessian, ((value, variance), grad) = jax.jacfwd(slope, has_aux=True)(x)
        hessian = jnp.where(free & free[:, None], hessian, jnp.eye(len(x), dtype=x.dtype))
        (root, definite), grad = positive_root(hessian), jnp.where(free, grad, 0)
        error = jnp.linalg.norm(grad @ root)
        status = jnp.where(
            inside(likelihood.split(x)[1], 1 - eps(x, 0.7)),
            jnp.where(~definite & (error < eps(x, 0.5)), Status.NOT_POSITIVE_DEFINITE.value, 0),
            Status.DEGENERATE.value,
        )
        error = jnp.where(definite, error, jnp.inf)
        return Point(value, grad, root, error, status.astype(jnp.int32), variance)

    def project(x: Array) -> Array:
        # A root of C and its mirror image have the same likelihood, so the unit circle is no wall.
        beta, a, c = likelihood.split(lax.stop_gradient(x))
        moved = jnp.where(free, jnp.concatenate([beta, a, -mirrored(-c)]), 0)
        return moved + (x - lax.stop_gradient(x))

    zero = jnp.zeros((), likelihood.target.dtype)
    return Problem(examine, likelihood.loss, project=project, memory=zero)


def _with_root(c: Array, root: Array) -> Array:
    """(1 − root · z) C(z), for a C whose last coefficient is 0."""
    return c - root * monic(c, len(c))


def _starts(likelihood: Likelihood, in_reduced: np.ndarray) -> Array:
    """Hannan and Rissanen's estimates of the reduced and the full model.

    They regress z on its past and on that of the noise, which a long autoregression supplies. All
    the products follow from its coefficients, with no further pass over the data.
    """
    p, q = likelihood.p, likelihood.q
    r, long = long_autoregression(likelihood.target, p + q)
    size, noise = max(p, q) + 1, long.variances[-1]
    psi = noise * recurse(long.a, monic(r[:0], size))
    # The covariances of (z(t), …, z(t − p), w(t − 1), …, w(t − q)).
    own = r[np.abs(np.arange(p + 1) - np.arange(p + 1)[:, None])]
    cross = jnp.stack([resized(delayed(psi, lag), q + 1)[1:] for lag in range(p + 1)])
    gram = jnp.block([[own, cross], [cross.T, noise * jnp.eye(q, dtype=r.dtype)]])

    def solve(free: Array) -> Array:
        matrix = jnp.where(free & free[:, None], gram[1:, 1:], 0)
        root, resolved = inverse_root(matrix, 0, eps(r, 0.25))
        root = jnp.where(resolved, root, 0)
        a, c = jnp.split(root @ (gram[0, 1:] @ root), [p])
        # A series that looks like a random walk needs a start near the unit circle.
        a, c = shrunk(a, 1 - 0.1 / len(likelihood.target) - eps(r, 0.5)), -shrunk(-c, _START_RADIUS)
        return jnp.concatenate([jnp.zeros(len(likelihood.Z), r.dtype), a, c])

    if not p + q:
        return jnp.zeros((2, len(likelihood.Z)), r.dtype)
    return jax.vmap(solve)(jnp.stack([in_reduced, np.ones_like(in_reduced)]))
