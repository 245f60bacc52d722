"""ARMA and ARMAX models."""

import optax
from jax.typing import ArrayLike

from jstat.core.result import deliver
from jstat.optim.driver import check_solver
from jstat.timeseries.moving_average.solve import MovingAverageFit, maximize
from jstat.timeseries.series import Series, check_order


def arma(
    y: ArrayLike,
    p: int,
    q: int,
    *,
    intercept: bool = True,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 100,
    check: bool = True,
) -> MovingAverageFit:
    """Maximize the exact Gaussian likelihood of a stationary series y = μ + z.

    Here z(t) = Σ aₖ z(t − k) + w(t) + Σ cₖ w(t − k), over k from 1. The fit is the best local
    maximum from up to three starts, and its covariance is the inverse of the observed information.
    Every estimate is differentiable in `y`. Time and memory are linear in n.

    Args:
        y: The series, `(n,)`.
        p: The number of coefficients a.
        q: The number of coefficients c.
        intercept: Whether to fit the mean μ. If not, it is 0.
        optimizer: An optax optimizer to use in place of Newton's method.
        max_steps: The most evaluations of the likelihood from each start.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A fit whose `params` are (μ, a, c), with the fields of `arx`, `at_bound` and `cancelling`.

    Raises:
        ValueError: If the series is too short for its order.
        FitError: With status `NON_FINITE`, `NOT_POSITIVE_DEFINITE`, `NOT_CONVERGED`, or
            `DEGENERATE` if y is constant or an autoregressive root reaches the unit circle.

    >>> import jax, jstat
    >>> y = jstat.timeseries.Process(a=[0.7], c=[0.4], mean=5).sample(jax.random.key(0), 20_000)
    >>> print(jstat.arma(y, 1, 1).params.round(1))
    [5.  0.7 0.4]
    """
    check_solver(optimizer, max_steps)
    p, q = check_order("p", p), check_order("q", q)
    series = Series.of(y, None, 0, 0, intercept=intercept)
    series.require(series.width + p + q)
    return deliver(maximize(series, max_steps, p, q, True, optimizer), check)


def armax(
    y: ArrayLike,
    u: ArrayLike | None,
    na: int,
    nb: int,
    nc: int,
    *,
    intercept: bool = True,
    start: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 100,
    check: bool = True,
) -> MovingAverageFit:
    """Fit the model of `arx`, with the noise w(t) + Σ cₖ w(t − k), by its prediction errors.

    The loss is the Gaussian likelihood of the errors one step ahead, given the first values as
    lags. The predictor is the exact one for a finite record, so it has no transient from taking the
    earlier noise as 0. The fit need not be stable. Every estimate is differentiable in `y` and `u`.

    Args:
        y: The series, `(n,)`.
        u: The input, `(n,)` or `(n, m)`, or None if `nb` is 0.
        na: The number of lags of y.
        nb: The number of lags of each input.
        nc: The number of coefficients c. They come last in `params`.
        intercept: As for `arx`, like `start`. The remaining options are those of `arma`.

    Raises:
        FitError: With the statuses of `arx` and `arma`.

    >>> import jax, jstat
    >>> u, noise = jax.random.normal(jax.random.key(0), (2, 20_000))
    >>> y = jstat.timeseries.Process(a=[0.7], b=[1], c=[0.8]).simulate(noise, u)
    >>> print(jstat.timeseries.armax(y, u, 1, 1, 1).params[1:].round(1))
    [0.7 1.  0.8]
    """
    check_solver(optimizer, max_steps)
    na, nb, nc = check_order("na", na), check_order("nb", nb), check_order("nc", nc)
    series = Series.of(y, u, na, nb, intercept=intercept, start=start)
    series.require(series.width + nc)
    return deliver(maximize(series, max_steps, 0, nc, False, optimizer), check)
