"""The support vector machine."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from jstat.classification.margin.fit import SVMFit
from jstat.classification.margin.solve import Terms, formula, solve
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, check_count
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.inference.estimate import estimate
from jstat.kernels import Kernel, as_kernel
from jstat.optim.driver import check_solver
from jstat.regression.labelled import Labelled

_LEAST_SLOTS, _MOST_SLOTS = 32, 2048


def svm(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    C: ArrayLike = 1.0,
    kernel: Kernel | Callable[[Array, Array], Any] | None = None,
    classes: int | None = None,
    freq_weights: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    working_set: int | None = None,
    max_steps: int = 1000,
    check: bool = True,
) -> SVMFit:
    """Minimize ½‖β‖² + C Σ max(0, 1 − y g(x)), where g(x) = βᵀφ(x) + b and y = ±1.

    b is not penalized. If several are as good, it is their midpoint. More than two classes get a
    machine for each pair. All is differentiable in X, C, the weights and the kernel's numbers,
    with each row kept inside, on or outside the margin.

    Args:
        X: The features, `(n, p)`, or `(n,)` for one. They are not scaled.
        labels: Integers, `(n,)`.
        C: scikit-learn's `C`. Infinity gives the hard margin.
        kernel: One of `jstat.kernels`, by default the linear one, or a function of two rows.
        classes: The number of classes, which is needed if the labels are traced.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        tolerance: The KKT violation to reach, in units of g, unless rounding in g is larger. It is
            scikit-learn's `tol`, but by default eps^0.6: 4e-10, or 7e-5 in float32.
        working_set: How many rows' kernel matrix to hold at once, by default at most 2,048. If over
            three times as many lie exactly on a margin, the derivatives are NaN.
        max_steps: The most working sets to visit. The linear kernel on few columns needs none.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `NOT_CONVERGED`, or `DEGENERATE` for an
            empty class, or for a hard margin on classes that are not separable.

    >>> import jstat
    >>> fit = jstat.svm([0, 1, 3, 5], [0, 0, 1, 1])
    >>> print(f"{fit.coef[0]:.1f} x {fit.intercept:+.1f}", fit.support, fit.predict([1.9, 2.1]))
    1.0 x -2.0 [False  True  True False] [0 1]
    """
    data = Labelled.of(X, labels, freq_weights, classes)
    check_solver(None, max_steps)
    n, tolerance = len(data.X), eps(data.X, 0.6) if tolerance is None else tolerance
    if working_set is None:  # room for two classes of a little over the average size
        working_set = min(max(5 * n // (2 * data.count), _LEAST_SLOTS), _MOST_SLOTS)
    check_count("working_set", working_set)
    if working_set < 2:
        raise ValueError("working_set must be 2 or more.")
    C, tolerance = as_numbers(data.X.dtype, C=C, tolerance=tolerance)
    terms = Terms(data, as_kernel(kernel, data.X), C)
    return deliver(_svm(terms, tolerance, max_steps, min(int(working_set), n)), check)


@compiled(static_argnums=(3,))
def _svm(terms: Terms, tolerance: Array, max_steps: Array, slots: int) -> SVMFit:
    steps = functools.partial(solve, slots), functools.partial(formula, slots)
    diagnosis, fields, constants = estimate(*steps, terms, tolerance, max_steps)
    shared = {name: fields.pop(name) for name in ("kernel", "rows")}
    if terms.data.count == 2:
        fields = jax.tree.map(lambda machines: machines[0], fields)
    return SVMFit(diagnosis, constants.classes, **fields, **shared)
