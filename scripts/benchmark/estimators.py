"""The four ways to time an estimator: one small call, a batch, one large fit, and its gradient."""

import functools
import importlib
from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from harness import Contender, Row

Size = tuple[int, int]  # rows and columns. A single sample has 0 columns.

_BATCH, _PEER_FITS = 1000, 20


class Task(NamedTuple):
    """An estimator, by jstat and by its peers.

    Attributes:
        draw: Maps a NumPy generator, n and p to the arrays of one data set.
        ours: Maps those arrays to a tuple of answers, such as estimates and standard errors.
        peers: Like functions, which may give only the first few answers. They import what they
            need themselves, so that it is not counted in jstat's memory.
        small: The size of the eager call, and of each member of the batch.
        large: The size of the large fit and of the gradient.
        differentiable: Whether to time the gradient.
        agree: Whether two tuples of answers agree, if that is not for `close` to say.
    """

    draw: Callable[[np.random.Generator, int, int], tuple[Any, ...]]
    ours: Callable[..., tuple[Any, ...]]
    peers: dict[str, Callable[..., Any]]
    small: Size = (200, 5)
    large: Size = (500_000, 50)
    differentiable: bool = True
    agree: Callable[[Any, Any], bool] | None = None


def rows(tasks: dict[str, Task]) -> dict[str, Callable[[Namespace], Row]]:
    """The benchmark's rows for these tasks."""
    kinds = {
        "eager": lambda task, options: _single(task, task.small, options),
        "1,000 under `vmap`": _batch,
        "large": lambda task, options: _single(task, task.large, options),
        "gradient": _gradient,
    }
    return {
        f"{name}, {kind}": functools.partial(make, task)
        for name, task in tasks.items()
        for kind, make in kinds.items()
        if task.differentiable or kind != "gradient"
    }


@functools.cache
def statsmodels() -> Any:
    """`statsmodels.api`, imported when a peer first needs it."""
    return importlib.import_module("statsmodels.api")


def answer(fit: Any) -> tuple[Any, Any]:
    """The estimates and standard errors of a fit by jstat or by statsmodels."""
    return fit.params, fit.bse if hasattr(fit, "bse") else fit.stderr


def coefficients(estimator: Any, X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    """The intercept and slopes that a scikit-learn estimator finds."""
    return (np.append(estimator.fit(X, y).intercept_, estimator.coef_),)


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def close(ours: Any, theirs: Any) -> bool:
    """Whether each answer that the peer gives agrees with jstat's, beside its largest entry."""
    tolerance = 1e-6 if ours[0].dtype == np.float64 else 1e-3
    return all(
        np.allclose(a, b, rtol=0, atol=tolerance * np.max(np.abs(b)))
        for a, b in zip(ours, theirs, strict=False)
    )


def _draw(task: Task, size: Size, options: Namespace, count: int = 1) -> tuple[list[Any], str]:
    n, p = options.n or size[0], size[1] and (options.p or size[1])
    rng = np.random.default_rng(options.seed)

    def cast(array: np.ndarray) -> Any:
        return (array.astype(options.dtype, copy=False) if array.dtype == float else array)[()]

    datasets = [[cast(np.asarray(v)) for v in task.draw(rng, n, p)] for _ in range(count)]
    return datasets, f"{n:,} × {p}" if p else f"n={n:,}"


def _single(task: Task, size: Size, options: Namespace) -> Row:
    (data,), label = _draw(task, size, options)
    peers = {name: Contender(functools.partial(fit, *data)) for name, fit in task.peers.items()}
    return Row(label, Contender(lambda: task.ours(*data)), lambda: peers, task.agree or close)


def _batch(task: Task, options: Namespace) -> Row:
    datasets, label = _draw(task, task.small, options, _BATCH)
    batch, fits = [*map(np.stack, zip(*datasets, strict=True))], jax.jit(jax.vmap(task.ours))

    def loop(fit: Callable[..., Any]) -> Contender:
        return Contender(lambda: [fit(*data) for data in datasets[:_PEER_FITS]], _PEER_FITS)

    def agree(ours: Any, theirs: Any) -> bool:
        same = task.agree or close
        return all(same([v[i] for v in ours], answers) for i, answers in enumerate(theirs))

    peers = {f"{name}, in a loop": loop(fit) for name, fit in task.peers.items()}
    return Row(label, Contender(lambda: fits(*batch), _BATCH), lambda: peers, agree)


def _gradient(task: Task, options: Namespace) -> Row:
    """Value and gradient of one estimate in all the data, against the fit alone, under `jit`."""
    (data,), label = _draw(task, task.large, options)
    data = [*map(jnp.asarray, data)]
    floats = [i for i, v in enumerate(data) if jnp.issubdtype(v.dtype, jnp.floating)]

    def one(*data: jax.Array) -> jax.Array:
        return task.ours(*data)[0].ravel()[-1]

    both, alone = jax.jit(jax.value_and_grad(one, floats)), jax.jit(one)
    peers = {"the fit alone": Contender(lambda: [alone(*data)])}
    return Row(label, Contender(lambda: both(*data)), lambda: peers, close)
