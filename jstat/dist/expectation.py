"""Expectations by fixed rules that check themselves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr

from jstat.core.precision import eps
from jstat.special.quadrature import in_front, unit_interval

_DENSITY = 48  # nodes per unit of the double-exponential variable
_CONSECUTIVE = 2048  # counts that are summed one by one
_LEVELS, _PER_LEVEL = 13, 192


class Nodes(NamedTuple):
    """A rule, with its nodes in order along the first axis and the batch's axes behind.

    Attributes:
        points: Where to evaluate.
        weights: Their probabilities.
        probes: Rapidly alternating factors. Against each, terms that the rule resolves sum to 0.
        ends: Whether a node is the last before a part of the law that the rule leaves out.
    """

    points: Array
    weights: Array
    probes: tuple[Array, ...]
    ends: Array


def expect(fn: Callable[[Array], Any], nodes: Nodes, floor: float = 0) -> Array:
    """Σ weight · fn(point), or NaN if its error is not small beside `floor` + E |fn|."""
    points, weights = nodes.points, nodes.weights
    batch = points.shape[1:]
    shape = np.shape(jax.eval_shape(lambda x: jnp.asarray(fn(x)), points[0]))
    try:
        shape = np.broadcast_shapes(shape, batch)
    except ValueError:
        raise ValueError(
            f"The shape of fn's result must end in the batch shape {batch}, but is {shape}."
        ) from None
    extra = tuple(range(1, 1 + len(shape) - len(batch)))
    spread = tuple(i for i in range(-len(batch), 0) if batch[i] != shape[i])
    values = jax.vmap(lambda x: jnp.broadcast_to(jnp.asarray(fn(x)), shape))

    # Far out, a point may overflow or round to the end of the support. Such a node is left out, and
    # a typical point stands in for it, since even a derivative that is not used must be finite.
    fixed = lax.stop_gradient(points)
    finite = jnp.isfinite(lax.stop_gradient(values(fixed)))
    kept = jnp.all(jnp.all(finite, spread, keepdims=True), extra)
    typical = jnp.take_along_axis(fixed, jnp.argmax(weights * kept, axis=0, keepdims=True), axis=0)
    found = values(jnp.where(kept, points, typical))
    terms = jnp.expand_dims(jnp.where(kept, weights, 0), extra) * found
    return jnp.sum(terms, axis=0) * jnp.where(
        _trusted(lax.stop_gradient(terms), kept, nodes, extra, floor), 1, jnp.nan
    )


def _trusted(
    terms: Array, kept: Array, nodes: Nodes, extra: tuple[int, ...], floor: float
) -> Array:
    lost = ~kept & (nodes.weights > 0)
    beside = jnp.pad(lost, [(1, 1)] + [(0, 0)] * (lost.ndim - 1))
    last = jnp.expand_dims(nodes.ends | beside[2:] | beside[:-2], extra)
    gap = sum(abs(jnp.sum(jnp.expand_dims(probe, extra) * terms, axis=0)) for probe in nodes.probes)
    tolerance = eps(nodes.points, 0.5)
    allowed = tolerance * (floor + jnp.sum(jnp.abs(terms), axis=0))
    cut = jnp.sum(jnp.where(last, jnp.abs(terms), 0), axis=0)
    missing = jnp.sum(jnp.where(lost, nodes.weights, 0), axis=0)
    return (gap <= allowed) & (8 * cut <= allowed) & (missing <= tolerance)


def quantile_nodes(
    quantile: Callable[[Array, Array], Array],
    below: Array,
    above: Array,
    density: int = _DENSITY,
    smallest: float | None = None,
) -> Nodes:
    """The rule for ∫ fn(quantile(p)) dp, in two pieces of probability `below` and `above`."""
    smallest = smallest or 1e4 * float(jnp.finfo(below.dtype).tiny)
    rule = unit_interval(density, smallest)
    share, rest, weights = (in_front(np.concatenate([v, v[::-1]]), below) for v in rule)
    index = np.arange(len(share))
    upper = in_front(index >= len(index) // 2, below) > 0
    own, other = jnp.where(upper, above, below), jnp.where(upper, below, above)
    outer, inner = own * share, other + own * rest
    p = jnp.maximum(jnp.where(outer <= inner, outer, inner), jnp.finfo(below.dtype).tiny)
    ends = in_front((index == 0) | (index == index[-1]), below) > 0
    # At any one frequency and phase, the trace of a kink vanishes for some positions of it.
    waves = np.cos(np.pi * index), np.cos(0.9 * np.pi * index), np.sin(0.9 * np.pi * index)
    probes = tuple(in_front(wave, below) for wave in waves)
    points, weights = quantile(p, upper == (outer <= inner)), own * weights
    # A law narrower than the spacing of the floats puts its nodes on one point, where any function
    # looks smooth. If they spread over a few points, the probes see the steps.
    fixed, mass = lax.stop_gradient((points, weights))
    centre = jnp.take_along_axis(fixed, jnp.argmax(mass, axis=0, keepdims=True), axis=0)
    piled = jnp.sum(jnp.where((fixed == centre) & (centre != 0), mass, 0), axis=0)
    return Nodes(points, weights * jnp.where(piled > 0.9, jnp.nan, 1), probes, ends)


def count_nodes(mass: Callable[[Array], Array], mean: Array, variance: Array) -> Nodes:
    """A rule on the whole numbers: one by one at first, then at strides near 3, 9, 27 and so on.

    Smooth windows that sum to 1 share the terms out among the strides. A smooth term that is
    windowed so has the same sum, times the stride, on every grid.
    """
    scale, start = 3.0 ** np.arange(1, _LEVELS + 1)[:, None], _CONSECUTIVE - _PER_LEVEL
    # Each level has two grids. They are out of step, which shows a bump that they do not resolve,
    # and their strides have no common factor, which shows a periodic function.
    index, second = np.divmod(np.arange(2 * _PER_LEVEL), 2)
    stride = scale + 2 * second
    offsets = np.r_[np.arange(_CONSECUTIVE) - start, np.ravel(stride * index + scale // 2 * second)]
    sizes = np.r_[np.ones(_CONSECUTIVE), np.repeat(scale, len(index))]
    offset, size = in_front(offsets, mean), in_front(sizes, mean)
    share = in_front(np.r_[np.ones(_CONSECUTIVE), stride.ravel() / 2], mean)

    def fall(size: Array) -> Array:
        return ndtr(8.5 - offset / (_PER_LEVEL / 51 * size))

    window = share * (fall(3 * size) - jnp.where(size == 1, 0, fall(size)))
    # Below this, every count law here has next to nothing. If that is not so, `ends` tells.
    first = jnp.maximum(jnp.floor(mean - 14 * jnp.sqrt(variance) - 60), 0)
    points = first + start + offset
    weights = window * mass(points)
    signs = in_front(np.where(sizes == 1, 0, (-1.0) ** np.arange(len(sizes))), mean)
    # The ends are where the probabilities underflow, and where the nodes begin and run out.
    faint = (weights > 0) & (weights < jnp.finfo(mean.dtype).tiny ** 0.8 * window)
    ends = faint | ((points == first) & (first > 0)) | (offset > scale.max() * _PER_LEVEL / 3)
    whole = jnp.abs(jnp.sum(lax.stop_gradient(weights), axis=0) - 1) <= eps(mean, 0.5)
    return Nodes(points, weights * jnp.where(whole, 1, jnp.nan), (signs,), ends)


def table_nodes(points: Array, weights: Array) -> Nodes:
    """The exact rule of a finite table."""
    points = jnp.broadcast_to(points, weights.shape)
    return Nodes(points, weights, (), jnp.zeros(weights.shape, bool))
