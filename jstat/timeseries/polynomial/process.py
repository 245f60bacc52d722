"""The ARMAX model, with all that its coefficients imply."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import (
    as_numeric,
    check_choice,
    check_count,
    check_key,
    check_level,
    float_dtype,
)
from jstat.core.result import FitError
from jstat.core.status import Status
from jstat.dist.parameters import as_float, nan_unless
from jstat.timeseries.polynomial import formulas
from jstat.timeseries.polynomial.innovations import Forecast, Innovations
from jstat.timeseries.series import as_inputs, as_series, check_order


@jax.tree_util.register_pytree_node_class
class Process:
    """y(t) = intercept + Σ aₖ y(t − k) + Σ bₖ u(t − k) + w(t) + Σ cₖ w(t − k), over k from 1.

    The noise w is white and normal, with standard deviation `sigma`. Every method can be
    differentiated in the coefficients and the data. One that needs a stationary series raises
    `FitError` for an unstable model, or under a transform gives NaN. The process of a batch of fits
    is a batch too, whose members share the arguments of a method.

    Args:
        a: The coefficients of the series' own past, `(p,)`.
        b: Those of the input, `(nb,)`, or of m inputs, `(nb, m)`.
        c: Those of the past noise, `(q,)`.
        sigma: The noise's standard deviation.
        intercept: The constant term, by default 0.
        mean: In place of `intercept`, the mean of y when the input is 0.

    >>> from jstat import timeseries
    >>> process = timeseries.Process(a=[1.5, -0.7])
    >>> print(process.stable, process.autocovariance(2).round(4))
    True [8.8542 7.8125 5.5208]
    """

    a: Array
    b: Array
    c: Array
    sigma: Array
    intercept: Array

    def __init__(
        self,
        a: Any = (),
        *,
        b: Any = (),
        c: Any = (),
        sigma: ArrayLike = 1.0,
        intercept: ArrayLike | None = None,
        mean: ArrayLike | None = None,
    ) -> None:
        if intercept is not None and mean is not None:
            raise ValueError("mean and intercept each fix the other. Give only one.")
        level = next((v for v in (mean, intercept) if v is not None), 0.0)
        given = {"a": a, "b": b, "c": c, "sigma": sigma, "intercept or mean": level}
        arrays = {name: as_numeric(name, value) for name, value in given.items()}
        for (name, array), most in zip(arrays.items(), (1, 2, 1, 0, 0), strict=True):
            if array.ndim > most:
                raise ValueError(
                    f"{name} cannot have shape {array.shape}. Use jax.vmap for a batch."
                )
        if not isinstance(arrays["sigma"], jax.core.Tracer) and arrays["sigma"] < 0:
            raise ValueError(f"sigma must not be negative, but is {sigma}.")
        # Python numbers and empty defaults follow the dtype of the arrays beside them.
        typed = [v for k, v in arrays.items() if v.size and type(given[k]) not in (int, float)]
        dtype = float_dtype(*typed)
        a, b, c, sigma, level = (v.astype(dtype) for v in arrays.values())
        a, b, c = (v.reshape(v.shape or 1) for v in (a, b, c))
        level = level if mean is None else level * (1 - a.sum())
        vars(self).update(a=a, b=b, c=c, sigma=sigma, intercept=level)

    def tree_flatten(self) -> tuple[tuple[Array, ...], tuple[str, ...]]:
        return tuple(vars(self).values()), tuple(vars(self))

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: Any) -> "Process":
        process = object.__new__(cls)
        vars(process).update(zip(names, values, strict=True))
        return process

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A process cannot be changed. Make one with the {name} you want.")

    def __repr__(self) -> str:
        return f"Process({', '.join(f'{name}={value}' for name, value in vars(self).items())})"

    @property
    def stable(self) -> Array:
        """Whether every root of λᵖ − Σ aₖ λᵖ⁻ᵏ is inside the unit circle."""
        return self._apply(formulas.stable)

    @property
    def reflections(self) -> Array:
        """The reflection coefficients of `a`, `(p,)`. All are within ±1 just if it is stable."""
        return self._apply(formulas.reflection_coefficients)

    @property
    def mean(self) -> Array:
        """The mean of y when the input is 0."""
        return self._stationary(formulas.mean)

    def impulse_response(self, n: int, *, source: str = "noise") -> Array:
        """y at the times 0 to n − 1 after a unit pulse at time 0 in the `"noise"` or `"input"`.

        For m inputs the result is `(n, m)`.
        """
        check_count("n", n)
        check_choice("source", source, ("noise", "input"))
        return self._apply(formulas.response, static=(int(n), source == "input"))

    def autocovariance(self, max_lag: int) -> Array:
        """The covariance of y(t + τ) and y(t) for τ from 0 to `max_lag`, given the input."""
        return self._stationary(formulas.autocovariance, static=(check_order("max_lag", max_lag),))

    def partial_autocorrelation(self, max_lag: int) -> Array:
        """The partial autocorrelations at the lags from 1 to `max_lag`, given the input."""
        return self._stationary(formulas.partial, static=(check_order("max_lag", max_lag),))

    def spectrum(self, frequencies: ArrayLike) -> Array:
        """Σ r(τ) exp(−iωτ) = σ² |C|² / |A|² at each ω, in radians a step. White noise has σ²."""
        return self._stationary(formulas.spectrum, as_numeric("frequencies", frequencies))

    def simulate(
        self,
        noise: ArrayLike,
        u: ArrayLike | None = None,
        *,
        past_y: Any = (),
        past_u: Any = (),
        past_noise: Any = (),
    ) -> Array:
        """The y that follows from the `noise` w, `(n,)`, which is not scaled by `sigma`.

        The values before the start are in order of time, and are 0 as far as they are not given.
        """
        noise, pasts = as_series("noise", noise), {"past_y": past_y, "past_noise": past_noise}
        before = [as_series(k, v) if np.size(v) else None for k, v in pasts.items()]
        before.append(self._inputs(past_u, len(past_u), "past_u") if np.size(past_u) else None)
        return self._apply(formulas.simulate, noise, self._inputs(u, len(noise)), *before)

    def sample(self, key: Array, n: int, u: ArrayLike | None = None) -> Array:
        """n values, with the noise exactly stationary from the first. Before it, the input is 0."""
        check_key(key)
        check_count("n", n)
        return self._stationary(formulas.sample, key, self._inputs(u, n), static=(int(n),))

    def innovations(
        self, y: ArrayLike, u: ArrayLike | None = None, *, start: int | None = None
    ) -> Innovations:
        """The errors of the best predictions of y from its past, and their standard deviations.

        With no input, y is taken as stationary, and all n values have errors. With an input or a
        `start`, only `y[start:]` has them, and the model may be unstable. The earlier values then
        serve as lags alone, and `start` is max(p, nb) by default.
        """
        return self._observed(formulas.innovations, y, u, start)

    def log_prob(
        self, y: ArrayLike, u: ArrayLike | None = None, *, start: int | None = None
    ) -> Array:
        """The log density of each of the `innovations`. Their sum is the exact log density of y."""
        return self._observed(formulas.log_prob, y, u, start)

    def forecast(
        self,
        y: ArrayLike,
        steps: int,
        u: ArrayLike | None = None,
        *,
        level: float = 0.95,
        start: int | None = None,
    ) -> Forecast:
        """The `steps` values after y. `u` covers those times too, and `start` is as above."""
        check_count("steps", steps)
        check_level(level)
        y, p = as_series("y", y), self.a.shape[-1]
        if start is None and not self.c.size + self.b.size and len(y) >= p:
            start = p  # the last p values say everything, even if the model is unstable
        return self._observed(formulas.forecast, y, u, start, int(steps), level)

    def _inputs(self, u: Any, n: int, name: str = "u") -> Array | None:
        """The input as a matrix that suits `b`."""
        shape = self.b.shape[self.sigma.ndim :]
        if not shape[0]:
            if u is not None:
                raise ValueError(f"The model has no input, so leave out {name}.")
            return None
        return as_inputs(name, u, n, (*shape, 1)[1])

    def _observed(
        self, formula: Any, y: Any, u: Any, start: Any, steps: int = 0, *more: Any
    ) -> Any:
        y, lags = as_series("y", y), max(self.a.shape[-1], self.b.shape[self.sigma.ndim])
        u = self._inputs(u, len(y) + steps)
        if start is None and u is None:
            return self._stationary(formula, y, u, *more, static=(None, steps))
        start = check_order("start", lags if start is None else start, lags)
        if len(y) < start:
            raise ValueError(f"y is too short: {start} values are lags, and it has {len(y)}.")
        return self._apply(formula, y, u, *more, static=(start, steps))

    def _apply(self, formula: Any, *args: Any, static: tuple[Any, ...] = ()) -> Any:
        return _evaluate(formula, static, False, self, args)

    def _stationary(self, formula: Any, *args: Any, static: tuple[Any, ...] = ()) -> Any:
        stable = self.stable
        known = not isinstance(stable, jax.core.Tracer) and not stable.ndim
        if known and not stable and not np.isnan(jax.lax.stop_gradient(self.a)).any():
            raise FitError(
                "The model is unstable, so it has no stationary series. Run it with simulate from "
                "given values, or start= to condition on the first values of y.",
                Status.INVALID_INPUT,
            )
        return _evaluate(formula, static, True, self, args)


@compiled(static_argnums=(0, 1, 2))
def _evaluate(formula: Any, static: Any, stationary: bool, process: Process, args: Any) -> Any:
    key = args[:1] if formula is formulas.sample else ()
    process, args = as_float((process, args[len(key) :]))

    def single(process: Process) -> Any:
        found = formula(process, *key, *args, *static)
        if not stationary:
            return found
        return jax.tree.map(functools.partial(nan_unless, formulas.stable(process)), found)

    return functools.reduce(lambda fn, _: jax.vmap(fn), process.sigma.shape, single)(process)
