"""Maxima that need no search, because the model only renames the parameters of a simple law."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.dist import Law
from jstat.inference.bounds.scores import whitened_jacobian
from jstat.inference.fitting.closed_forms import CLOSED_FORMS
from jstat.linalg.cholesky import inverse_root

_MAX_STEPS = 8


def applies(law: Law, k: int) -> bool:
    """Whether k parameters of a model can stand for those of `law`, which has a closed form."""
    form = CLOSED_FORMS.get(type(law))
    if form is None or not form.regular or law.batch_shape or law.event_shape:
        return False
    return set(vars(law)) == set(form.names) and k == len(form.names)


def shortcut(
    model: Callable[[Array], Law], y: Array, weights: Array | None, start: Array
) -> tuple[Array, Array, Array]:
    """Find the parameters at which the model gives the law that fits `y` best.

    Returns:
        Those parameters, the inverse root of one observation's information, and whether they
        were found. At such a maximum, the observed information is the expected.
    """
    form = CLOSED_FORMS[type(model(start))]
    best = form.estimate(y, weights, {})
    target = jnp.stack([best.params[name] for name in form.names])

    def arguments(x: Array) -> Array:
        return jnp.stack([getattr(model(x), name) for name in form.names]).astype(x.dtype)

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, _, steps, target = state
        slopes = jax.jacfwd(arguments)(x)
        x = x + _solve(slopes, target - arguments(x))
        rounding = 4 * eps(x) * (jnp.abs(target) + jnp.sum(jnp.abs(slopes * x), axis=1))
        return x, jnp.all(jnp.abs(arguments(x) - target) <= rounding), steps + 1, target

    first: tuple[Array, ...] = start, jnp.array(False), jnp.int32(0), target
    x, matched, _, _ = lax.while_loop(lambda s: ~s[1] & (s[2] < _MAX_STEPS), advance, first)
    rows = whitened_jacobian(model, x)
    size = power_of_two(jnp.max(jnp.abs(rows), axis=0))
    rows /= size
    root, resolved = inverse_root(
        jnp.sum(rows[:, None] * rows[:, :, None], axis=0), 0, eps(x, 1 / 3)
    )
    regular = ~jnp.asarray(best.degenerate) & ~jnp.asarray(best.at_bound)
    return x, root / size[:, None], matched & regular & jnp.all(resolved)


def _solve(matrix: Array, vector: Array) -> Array:
    """One or two linear equations, by Cramer's rule."""
    if len(vector) == 1:
        return vector / matrix[0]
    (a, b), (c, d) = matrix
    return jnp.stack([d * vector[0] - b * vector[1], a * vector[1] - c * vector[0]]) / (
        a * d - b * c
    )
