"""The data, candidates, losses and criteria that a user gives, converted and checked."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.inputs import as_numeric, as_rows, check_choice, check_per_row, float_dtype
from jstat.regression.classifier import Classifier
from jstat.regression.labelled import NO_CLASS

_CRITERIA = ("loo", "gcv", "fpe", "aic", "bic")


def as_weighted_rows(data: tuple[Any, ...], freq_weights: Any) -> tuple[tuple[Array, ...], Array]:
    """The data as arrays with the same number of rows, and their frequencies."""
    arrays = as_rows(data)
    if freq_weights is None:
        return arrays, np.ones(len(arrays[0]), float_dtype(*arrays))  # type: ignore[return-value]
    counts = as_numeric("freq_weights", freq_weights)
    check_per_row(len(arrays[0]), {"freq_weights": counts})
    return arrays, counts.astype(float_dtype(*arrays, counts))


def as_candidates(candidates: Any, dtype: Any) -> Any:
    """A pytree of arrays with the candidates on the first axis. A list is an array."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, list) and leaf and isinstance(leaf[0], dict):
            raise ValueError("candidates must be a dict of arrays, not a list of dicts.")
        array = as_numeric("candidates (unless static=True)", leaf)
        return array.astype(dtype) if jnp.issubdtype(array.dtype, jnp.floating) else array

    tree = jax.tree.map(convert, candidates, is_leaf=lambda node: isinstance(node, list))
    shapes = [leaf.shape for leaf in jax.tree.leaves(tree)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(
            "candidates must be a list or an array, or a tuple or dict of those, with an entry "
            f"for each candidate on the first axis, but has the shapes {shapes}."
        )
    return tree


def as_static(candidates: Any, path: bool) -> tuple[Any, ...]:
    """Candidates that the estimator gets as they are."""
    if path or candidates is None or isinstance(candidates, dict | str):
        raise ValueError("static=True needs a sequence of candidates, and cannot go with path.")
    try:
        options = tuple(candidates.tolist() if hasattr(candidates, "tolist") else candidates)
        hash(options)
    except TypeError:
        raise ValueError("Static candidates must be hashable, like ints or strings.") from None
    if not options:
        raise ValueError("candidates is empty. Give at least one.")
    return options


def row_losses(loss: Callable[..., Any] | None, path: bool = False) -> Callable[..., Array]:
    """The user's loss, or the usual one, with a check that it has an entry for each row."""
    if loss is not None and not callable(loss):
        raise ValueError(f"loss must be a function of the fit and the data, not {loss!r}.")

    def judge(fit: Any, *data: Array) -> Array:
        n = len(data[0])
        losses = jnp.asarray(_usual_loss(fit, data, path) if loss is None else loss(fit, *data))
        if losses.shape[int(path) :] != (n,):
            raise ValueError(
                f"loss must give a value for each row, so shape ({f'm, {n}' if path else f'{n},'})"
                f", but gives shape {losses.shape}."
            )
        return losses

    return judge


def criterion_of(name: str, path: bool = False) -> Callable[..., Array]:
    """What reads the criterion `name` from a fit."""
    check_choice("criterion", name, _CRITERIA)

    def judge(fit: Any, *_: Array) -> Array:
        if getattr(fit, name, None) is None:
            others = [repr(other) for other in _CRITERIA if getattr(fit, other, None) is not None]
            raise ValueError(
                f"criterion {name!r} is not one that a {type(fit).__name__} has. It has "
                f"{', '.join(others) or 'none'}. cross_validate works with any fit."
            )
        value = jnp.asarray(getattr(fit, name))
        if value.ndim != path:
            raise ValueError(
                f"The fit's {name} has shape {value.shape}. It must be one number, or with "
                "path=True, one for each candidate."
            )
        return value

    return judge


def _usual_loss(fit: Any, data: tuple[Array, ...], path: bool) -> Array:
    if len(data) < 2 or not hasattr(fit, "predict"):
        raise ValueError("The default loss needs the data X, y and a fit with predict. Give loss.")
    predicted, y = fit.predict(data[0]), data[1]
    if jnp.shape(predicted)[int(path) :] != y.shape:
        raise ValueError(
            f"predict gives shape {jnp.shape(predicted)} for a y of shape {y.shape}. The two must "
            "agree, but for a first axis of candidates under path=True. Or give a loss."
        )
    if isinstance(fit, Classifier):
        return jnp.where(predicted == NO_CLASS, jnp.nan, predicted != y)
    errors = y - predicted
    return jnp.sum((errors * errors.conj()).real, axis=tuple(range(1 - y.ndim, 0)))
