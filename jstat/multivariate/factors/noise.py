"""The noise variances of a factor model, by maximum likelihood or by minimum trace.

Both work on whitened variables. Let T Tᵀ be the inverse covariance, with the rows of T brought to
length 1, and x the noise variances as shares of what the other variables leave unexplained. The
noise then has the covariance G = Tᵀ diag(x) T, and the factors at most I − G. Nothing is singular
at x = 0, so a boundary solution is reached exactly.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.status import Status
from jstat.linalg.cholesky import diagonal, plain_inverse_root
from jstat.linalg.spectrum import Spectrum
from jstat.optim.driver import Point, Problem, minimize
from jstat.optim.implicit import implicit
from jstat.optim.second_order import positive_root

_BARRIER_ROUNDS = 9


class Noise(NamedTuple):
    """A solution, which is a constant to autodiff.

    Attributes:
        shares: x.
        root: The inverse root of the Hessian there.
        spectrum: That of I − G.
        floor: The size up to which an entry of x, or an eigenvalue, is 0.
        converged: Whether the search ended.
        unique: Whether the Hessian is positive definite.
    """

    shares: Array
    root: Array
    spectrum: Spectrum
    floor: Array
    converged: Array
    unique: Array


def common_part(x: Array, T: Array) -> Array:
    """I − G."""
    return jnp.eye(len(x), dtype=x.dtype) - (T.T * x) @ T


def factor_space(spectrum: Spectrum, k: int, common: Array) -> Array:
    """An orthonormal basis of the k leading directions, moving as `common` does."""
    basis = spectrum.subspace(jnp.arange(len(common)) < k, lambda B: common @ B)[:, :k]
    return basis @ plain_inverse_root(basis.T @ basis)


def most_likely(T: Array, k: int, run: Array, **solver: Any) -> Noise:
    """Minimize the discrepancy with the loadings profiled out, by projected Newton steps."""

    def examine(x: Array, _: Point | None) -> Point:
        spectrum = Spectrum.of(common_part(x, T))
        value, grad, hessian = _expansion(spectrum, T, k)
        # A share that its own Newton step would take below 0 goes there, apart from the others.
        curvature = jnp.maximum(jnp.abs(diagonal(hessian)), eps(x, 0.5))
        held = x * curvature < grad
        root, unique = positive_root(jnp.where(held | held[:, None], jnp.diag(curvature), hessian))
        pull = jnp.where(held, x * curvature, grad) @ root
        status = jnp.int32(Status.OK.value)
        return Point(value, grad, root, jnp.linalg.norm(pull), status, (spectrum, held, unique))

    def loss(x: Array) -> Array:
        return _profile(jnp.linalg.eigvalsh(common_part(x, T))[::-1], k)[0]

    start, no = jnp.full_like(T[0], 1 - k / (2 * len(T))), jnp.array(False)
    blank = Spectrum(start, T, start), jnp.zeros(len(T), bool), no
    problem = Problem(examine, loss, project=lambda x: jnp.maximum(x, 0), memory=blank)
    x, _, status = minimize(problem, start, run=run, **solver)
    end = examine(x, None)
    spectrum, held, unique = end.memory
    root, floor = jnp.where(held[:, None], 0, end.root), jnp.zeros_like(x[0])
    return Noise(x, root, spectrum, floor, status == Status.OK.value, unique)


def moving_most_likely(found: Noise, T: Array, k: int) -> Array:
    """The shares, as smooth functions of T."""

    def score(x: Array, T: Array, spectrum: Spectrum) -> Array:
        common = common_part(x, T)
        root = _model_root(common, factor_space(spectrum, k, common))
        image = T @ root @ root.T  # by the inverse of the model's covariance
        return jnp.sum(image * (T - image), axis=1)

    return implicit(score, found.shares, found.root, T, found.spectrum)


def discrepancy(common: Array, basis: Array) -> Array:
    """log det Σ + tr Σ⁻¹ − p, for the whitened model Σ whose factors span `basis`."""
    root = _model_root(common, basis)
    return jnp.maximum(jnp.sum(root**2) - len(root) - 2 * jnp.sum(jnp.log(diagonal(root))), 0)


def _model_root(common: Array, basis: Array) -> Array:
    identity = jnp.eye(len(common), dtype=common.dtype)
    return plain_inverse_root(identity - common + common @ basis @ basis.T)


def _profile(values: Array, k: int) -> tuple[Array, Array, Array]:
    """The discrepancy, which eigenvalues of I − G the factors take, and those of G otherwise."""
    kept = (jnp.arange(len(values)) < k) & (values > 0)
    rest = jnp.where(kept, 0, values)
    return jnp.sum(jnp.log1p(-rest) + rest / (1 - rest)), kept, 1 - rest


def _expansion(spectrum: Spectrum, T: Array, k: int) -> tuple[Array, Array, Array]:
    """Σ (log g + 1/g − 1) over the other eigenvalues g of G, with its gradient and Hessian in x."""
    value, kept, g = _profile(spectrum.values, k)
    Q, slope, inverse = T @ spectrum.vectors, (g - 1) / g**2, ~kept / g
    first, second = (Q * inverse) @ Q.T, (Q * inverse**2) @ Q.T

    def add_turning(hessian: Array, factor: tuple[Array, ...]) -> tuple[Array, None]:
        q, own, taken = factor
        gaps = own - spectrum.values
        pull = jnp.where(taken & ~kept & (gaps > 0), 2 * slope / gaps, 0)
        return hessian + (Q * pull) @ Q.T * jnp.outer(q, q), None

    factors = Q.T[:k], spectrum.values[:k], kept[:k]
    return value, Q**2 @ slope, lax.scan(add_turning, first * (2 * second - first), factors)[0]


def least_trace(T: Array, gains: Array, run: Array, **solver: Any) -> Noise:
    """Maximize gainsᵀx with x ≥ 0 and I − G positive semidefinite, by a logarithmic barrier."""
    last = _barrier_weight(gains)

    def examine(x: Array, weight: Array) -> Point:
        value, grad, inverse = _barrier(x, T, gains / weight)
        root = plain_inverse_root(inverse**2 + jnp.diag(1 / x**2))
        return Point(value, grad, root, jnp.linalg.norm(grad @ root), jnp.int32(Status.OK.value))

    def descend(state: tuple[Array, Array], weight: Array) -> tuple[tuple[Array, Array], None]:
        problem = Problem(lambda x, _: examine(x, weight), lambda x: examine(x, weight).value)
        x, _, status = minimize(problem, state[0], run=state[1], **solver)
        return (x, status == Status.OK.value), None

    weights = last ** (jnp.arange(_BARRIER_ROUNDS, dtype=T.dtype) / (_BARRIER_ROUNDS - 1))
    (x, converged), _ = lax.scan(descend, (jnp.full_like(gains, 0.5 / len(T)), run), weights)
    spectrum, floor = Spectrum.of(common_part(x, T)), jnp.sqrt(last / jnp.min(gains))
    return Noise(x, examine(x, last).root, spectrum, floor, converged, jnp.array(True))


def moving_least_trace(found: Noise, T: Array, gains: Array) -> Array:
    """The shares, as smooth functions of T and the gains."""
    pull = gains / lax.stop_gradient(_barrier_weight(gains))
    return implicit(lambda *args: _barrier(*args)[1], found.shares, found.root, T, pull)


def _barrier_weight(gains: Array) -> Array:
    """The last weight, at which the barrier's bias meets rounding error. The largest gain is 1."""
    return jnp.sqrt(eps(gains) * jnp.min(gains))


def _barrier(x: Array, T: Array, pull: Array) -> tuple[Array, Array, Array]:
    """The penalized loss, its gradient, and T (I − G)⁻¹ Tᵀ."""
    root = plain_inverse_root(common_part(x, T))
    inverse = (T @ root) @ (T @ root).T
    value = jnp.sum(2 * jnp.log(diagonal(root)) - jnp.log(x) - pull * x)
    return value, diagonal(inverse) - 1 / x - pull, inverse
