"""Regression and classification by a network."""

from typing import Any

import optax
from jax import Array
from jax.typing import ArrayLike

from jstat.core.inputs import as_floats, check_per_row
from jstat.core.result import deliver
from jstat.neural.fit import ClassificationFit, RegressionFit
from jstat.neural.network import Network
from jstat.neural.plan import Plan
from jstat.neural.problem import Responses
from jstat.neural.solve import fields_of
from jstat.regression.data import as_matrix
from jstat.regression.labelled import Labelled


def regress(
    X: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    network: Network | None = None,
    penalty: ArrayLike | None = None,
    l1_penalty: ArrayLike | None = None,
    unpenalized: str = "offset",
    standardize: bool = True,
    optimizer: optax.GradientTransformation | None = None,
    epochs: int = 500,
    batch_size: int | None = None,
    held_out: ArrayLike | None = None,
    init: Any = None,
    mask: Any = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> RegressionFit:
    """Train a network f to lower the cost ½ Σ ‖y − f(x)‖² + ½ penalty Σ θ² + l1_penalty Σ |θ|.

    Each column of X and y is first brought to mean 0 and variance 1. The cost, the θ in it and the
    optimizer's steps are in those units, while `params` and `init` are in the data's. The optimizer
    sees the cost divided by the number of training rows. Derivatives in the data, the weights, the
    penalties and `init` go through every step. They are refused after a line search.

    Args:
        X: The inputs, `(n, p)`, or `(n,)` for one. A constant column is ignored.
        y: The outputs, `(n,)` or `(n, m)`.
        key: For the first weights, the mini-batches and a held-out fraction, if any is needed.
        network: A `FeedForward` or a `RadialBasis`. The default has 32 tanh units.
        penalty: The weight decay λ, which is scikit-learn's `alpha` in a full batch. By default
            it is 10 times the variance of the noise, as a quick ridge regression estimates it.
        l1_penalty: The weight of the term that makes exact zeros.
        unpenalized: What both penalties leave out: the last layer's "offset", all "shifts" as
            in scikit-learn, or "none".
        standardize: If False, everything is in the data's units.
        optimizer: Any optax optimizer. The default is Adam, with a rate that falls along a cosine
            from 0.03, or from 0.01 with mini-batches.
        epochs: How many passes to make over the rows. In a full batch, each is one step.
        batch_size: The most rows in a step, absent and held-out ones included. By default all.
        held_out: Rows not to train on: booleans, `(n,)`, or a fraction to draw. The weights that
            predict them best are kept, which is early stopping.
        init: The first weights, in the form of `params`.
        mask: False for each θ to hold at 0, in that form. One boolean can stand for an array. To
            hold a first or last shift at 0 in the data's units, pass `standardize=False`.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_CONVERGED` if training diverged,
            or `RANK_DEFICIENT` for collinear bumps. Using up the epochs is no failure.

    >>> import jax, numpy as np
    >>> from jstat import neural
    >>> x = np.linspace(-3, 3, 200)
    >>> print(neural.regress(x, np.sin(x), key=jax.random.key(0)).predict([1.0]).round(1))
    [0.8]
    """
    if X is None or y is None:
        raise ValueError(f"{'X' if X is None else 'y'} must be an array, not None.")
    rows, targets, counts = as_floats(X=X, y=y, freq_weights=freq_weights)
    if not (rows := as_matrix(rows)).size:
        raise ValueError("X is empty. Give at least one row and one column.")
    if targets.ndim not in (1, 2) or len(targets) != len(rows) or not targets.size:
        raise ValueError(
            f"y must have shape ({len(rows)},) or ({len(rows)}, m), but has shape {targets.shape}."
        )
    check_per_row(len(rows), {"freq_weights": counts})
    options = key, network, penalty, l1_penalty, unpenalized, standardize, epochs, batch_size
    plan = Plan.of(rows, targets.shape[1:], *options, held_out, init, mask)
    fields = fields_of(Responses(rows, targets, counts), plan, optimizer)
    return deliver(RegressionFit(**fields, sparse=l1_penalty is not None), check)


def classify(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    classes: int | None = None,
    key: Array | None = None,
    network: Network | None = None,
    penalty: ArrayLike | None = None,
    l1_penalty: ArrayLike | None = None,
    unpenalized: str = "offset",
    standardize: bool = True,
    optimizer: optax.GradientTransformation | None = None,
    epochs: int = 500,
    batch_size: int | None = None,
    held_out: ArrayLike | None = None,
    init: Any = None,
    mask: Any = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> ClassificationFit:
    """Train a network to lower the cross-entropy −Σ log p(label | x), with the same penalties.

    p is the softmax of K outputs. For two classes there is one output, the second's log odds.

    Args:
        X: The inputs, `(n, p)`, or `(n,)` for one.
        labels: Integers, `(n,)`.
        classes: K, which is needed if the labels are traced. The rest is as for `regress`.

    Raises:
        FitError: With the statuses of `regress`, or `DEGENERATE` for an empty class.

    >>> import jax
    >>> from jstat import neural
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> fit = neural.classify(corners, [0, 1, 1, 0], key=jax.random.key(0), penalty=0.01)
    >>> print(fit.predict(corners))
    [0 1 1 0]
    """
    data = Labelled.of(X, labels, freq_weights, classes)
    options = key, network, penalty, l1_penalty, unpenalized, standardize, epochs, batch_size
    plan = Plan.of(data.X, () if data.count == 2 else (data.count,), *options, held_out, init, mask)
    return deliver(ClassificationFit(**fields_of(data, plan, optimizer)), check)
