"""Classification by regression on ±1, in the features or in a kernel's."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.classification.margin.fit import Expansion
from jstat.core.compilation import compiled
from jstat.core.derivatives import guard
from jstat.core.inputs import as_numbers
from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.core.result import deliver
from jstat.core.status import Diagnosis, Fault, Status, diagnose
from jstat.inference.estimate import Solved, estimate
from jstat.kernels import NON_FINITE, Kernel, Linear, as_kernel
from jstat.linalg.saddle import Saddle
from jstat.regression.labelled import Labelled
from jstat.regression.shrinkage.ridge import ridge

_BAD_PENALTY = Fault(Status.INVALID_INPUT, "With a kernel, penalty must be positive and finite.")
_INDEFINITE = Fault(
    Status.NOT_POSITIVE_DEFINITE,
    "The kernel is not positive semi-definite, or the penalty is lost in its rounding. Raise the "
    "penalty, scale the columns of X, or use float64.",
)


class LeastSquaresFit(Expansion):
    """A function for each class, fitted to +1 in it and −1 outside. For two, only the second's.

    Under the linear kernel, `dual_coef` is None.
    """

    def summary(self) -> str:
        """The number of classes, and the kernel."""
        title = "Least-squares classifier"
        return self._outline(title, "fits") or self._heading(title)


class _Terms(Record):
    data: Labelled
    kernel: Kernel
    penalty: Array


def least_squares(
    X: ArrayLike,
    labels: ArrayLike,
    penalty: ArrayLike | None = None,
    *,
    kernel: Kernel | Callable[[Array, Array], Any] | None = None,
    classes: int | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> LeastSquaresFit:
    """Minimize Σ (y − g(x))² + penalty · ‖β‖², where g(x) = βᵀφ(x) + b and y = ±1.

    With a kernel this is the least-squares SVM, which solves one system with an n × n matrix. All
    is differentiable in X, the penalty, the weights and the kernel's numbers.

    Args:
        penalty: The `alpha` of scikit-learn's `RidgeClassifier`. It is 0 by default, but must be
            positive with a kernel. The other arguments are those of `svm`.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE` for an empty class,
            `RANK_DEFICIENT` for collinear columns with no penalty, or `NOT_POSITIVE_DEFINITE`.

    >>> from jstat import classification
    >>> fit = classification.least_squares([0, 1, 3, 4], [0, 0, 1, 1])
    >>> print(fit.decision_function([0, 4]).round(2))
    [-1.2  1.2]
    """
    data = Labelled.of(X, labels, freq_weights, classes)
    (amount,) = as_numbers(data.X.dtype, penalty=0 if penalty is None else penalty)
    return deliver(_least_squares(_Terms(data, as_kernel(kernel, data.X), amount)), check)


@compiled()
def _least_squares(terms: _Terms) -> LeastSquaresFit:
    classes = terms.data.classes()
    if isinstance(terms.kernel, Linear):
        diagnosis, fields = _by_ridge(terms, classes)
    else:
        diagnosis, fields, _ = estimate(_solve, _formula, terms, classes)
    return LeastSquaresFit(diagnosis, classes, **fields)


def _targets(data: Labelled, classes: Array) -> Array:
    y = data.signs(classes)
    return y[0] if data.count == 2 else y


def _each(fn: Callable[[Array], Any], y: Array) -> Any:
    return fn(y) if y.ndim == 1 else jax.vmap(fn)(y)


def _by_ridge(terms: _Terms, classes: Array) -> tuple[Diagnosis, dict[str, Any]]:
    data = terms.data

    def regress(y: Array) -> tuple[Diagnosis, Array]:
        fit = ridge(data.X, y, terms.penalty, freq_weights=data.freq_weights, check=False)
        return fit.diagnosis, fit.params

    faults, params = _each(regress, _targets(data, classes))
    faults = faults if data.count == 2 else jax.tree.map(lambda each: each[0], faults)
    diagnosis = diagnose(data.checks(classes) | faults.checks())
    params = guard(diagnosis.ok, lambda params, _: params, params, terms)
    model = {"intercept": params[..., 0], "coef": params[..., 1:]}
    return diagnosis, model | {"dual_coef": None, "rows": None, "kernel": terms.kernel}


def _fields(terms: _Terms, X: Array, x: Array) -> dict[str, Any]:
    model = {"intercept": x[..., -1], "dual_coef": x[..., :-1], "coef": None}
    return model | {"rows": X, "kernel": terms.kernel}


def _solve(terms: _Terms, classes: Array) -> Solved:
    data, X = terms.data, terms.data.cleaned()
    K, W, none = terms.kernel.matrix(X, X), data.counts() / terms.penalty, jnp.zeros(1, X.dtype)
    saddle = Saddle.of(K, jnp.ones_like(W)[None], none, W)
    x = _each(lambda y: jnp.concatenate(saddle.step(y, none)), _targets(data, classes))
    checks = data.checks(classes) | terms.kernel.checks()
    checks[_BAD_PENALTY] = ~((terms.penalty > 0) & (terms.penalty < jnp.inf))
    checks[NON_FINITE] = ~jnp.all(jnp.isfinite(K @ jnp.ones_like(W)))
    # The decision values lose about as many digits as the coefficients have beside them.
    noise = eps(x) * jnp.linalg.norm(x[..., :-1] * jnp.diagonal(K), axis=-1)
    checks[_INDEFINITE] = ~jnp.all(noise < eps(x, 0.4))
    return Solved(diagnose(checks), _fields(terms, X, x), classes)


def _formula(terms: _Terms, classes: Array) -> dict[str, Any]:
    """This takes no root of a weight, which has no derivative at 0."""
    X, w = terms.data.cleaned(), terms.data.counts()
    top = w[:, None] * jnp.pad(terms.kernel.matrix(X, X), ((0, 0), (0, 1)), constant_values=1)
    top += terms.penalty * jnp.eye(len(w), len(w) + 1, dtype=w.dtype)
    system = jnp.vstack([top, jnp.pad(jnp.ones_like(w), (0, 1))])
    y = _targets(terms.data, classes)
    return _fields(terms, X, _each(lambda y: jnp.linalg.solve(system, jnp.pad(w * y, (0, 1))), y))
