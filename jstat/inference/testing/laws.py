"""Laws as hypotheses: the checks on them, and the outcomes of discrete ones."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat import dist
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.dist.univariate import Discrete, Univariate

BAD_LAW = Fault(Status.INVALID_INPUT, "A law has invalid parameters. Check their ranges.")
_WINDOW = 2**13
_MAX_OUTCOMES = 2**20


def check_law(name: str, law: Any) -> None:
    """Raise unless `law` is one."""
    if not isinstance(law, dist.Law):
        raise ValueError(f"{name} must be a law from jstat.dist, not {type(law).__name__}.")


def check_univariate(name: str, law: Any) -> None:
    """Raise unless `law` is that of one real number."""
    if not isinstance(law, Univariate) or law.batch_shape:
        raise ValueError(f"{name} must be the law of one real number. Use jax.vmap for a batch.")


def check_comparable(null: dist.Law, alternative: dist.Law) -> None:
    """Raise unless the two are laws of the same kind of data."""
    if isinstance(null, Discrete) != isinstance(alternative, Discrete):
        raise ValueError("null and alternative must both be discrete, or both be continuous.")
    if null.event_shape != alternative.event_shape:
        raise ValueError("null and alternative must be laws of vectors of the same length.")
    try:
        np.broadcast_shapes(null.batch_shape, alternative.batch_shape)
    except ValueError:
        raise ValueError(
            f"null has the shape {null.batch_shape}, which does not broadcast against that of "
            f"alternative, {alternative.batch_shape}."
        ) from None


def invalid(*laws: dist.Law) -> Array:
    """Whether any of the laws has an invalid parameter."""
    return jnp.any(
        jnp.stack([jnp.isnan(law.log_prob(np.ones(law.event_shape, int))).any() for law in laws])
    )


def is_finite(law: dist.Law) -> bool:
    """Whether the number of outcomes is fixed by the law's shapes."""
    return isinstance(law, dist.Bernoulli | dist.Categorical)


def outcomes(*laws: dist.Law) -> tuple[Array, Array]:
    """The K outcomes of discrete laws, `(K, *batch)`, and their log probabilities under each.

    A repeated outcome has probability 0. A law of counts gives a window about its mean, so check
    that the probabilities are `complete`.
    """
    batch = np.broadcast_shapes(*(law.batch_shape for law in laws))
    if all(is_finite(law) and getattr(law, "values", None) is None for law in laws):
        lists = [max((_listed(law) for law in laws), key=lambda v: v.shape[-1])]
    else:
        lists = [_listed(law) for law in laws]
    points = jnp.concatenate([jnp.broadcast_to(v, batch + v.shape[-1:]) for v in lists], axis=-1)
    points = jnp.moveaxis(jnp.sort(points), -1, 0)
    fresh = jnp.diff(points, axis=0, prepend=-jnp.inf) > 0
    return points, jnp.stack([jnp.where(fresh, law.log_prob(points), -jnp.inf) for law in laws], -1)


def _listed(law: Any) -> Array:
    dtype = jax.tree.leaves(law)[0].dtype
    if isinstance(law, dist.Categorical):
        length = jax.tree.leaves(law)[0].shape[-1]
        return jnp.arange(length, dtype=dtype) if law.values is None else law.values
    if isinstance(law, dist.Bernoulli):
        return jnp.arange(2, dtype=dtype)
    start = jnp.maximum(jnp.round(lax.stop_gradient(law.mean)) - _WINDOW // 2, 0)
    return start + jnp.arange(_WINDOW, dtype=dtype)


def complete(masses: Array) -> Array:
    """Whether each column of probabilities sums to 1."""
    return jnp.all(jnp.abs(jnp.sum(masses, axis=0) - 1) <= eps(masses, 0.7))


def repeat_outcomes(log_masses: Array, n: int) -> Array | None:
    """The log probabilities of the outcomes of n copies of a whole array, if they are few enough.

    `log_masses` is as from `outcomes`. The order of the copies is ignored.
    """
    kinds, laws = len(log_masses), log_masses.shape[-1]
    log_masses = log_masses.reshape(kinds, -1, laws)
    each, entries = math.comb(n + kinds - 1, n), log_masses.shape[1]
    if entries * math.log2(each) > math.log2(_MAX_OUTCOMES) or (
        n > 1 and each * kinds > 4 * _MAX_OUTCOMES
    ):
        return None
    if n > 1:
        bars = np.array(list(itertools.combinations(range(n + kinds - 1), kinds - 1)), int)
        counts = np.diff(bars, prepend=-1, append=n + kinds - 1)[..., None, None] - 1
        # A multinomial is Poisson counts given their total, a form that does not cancel.
        terms = dist.Poisson(n * jnp.exp(log_masses)).log_prob(counts).sum(axis=1)
        log_masses = terms - dist.Poisson(jnp.asarray(n, terms.dtype)).log_prob(n)
    joint = log_masses[:, 0]
    for entry in range(1, entries):
        joint = (joint[:, None] + log_masses[:, entry]).reshape(-1, laws)
    return joint
